// SPDX-License-Identifier: GPL-2.0

//! Sends on QP0 and QP1, whose packet headers the driver builds.

use crate::{
    hw::{
        ethernet::roce::{FIRST_SOURCE_PORT, UDP_PORT},
        layout::{low_bits, Fit},
        packet::{
            ethertype, GlobalRouteHeader, Ipv4Header, LocalRouteHeader, TransportHeaders,
            UdpHeader, CHECKSUM_SIZE, MAX_PAYLOAD,
        },
        wqe::{opcode, Descriptor},
    },
    kernel_ext::rdma::{
        path::EthernetRoute,
        qp_attr::{QpAttr, QpType},
        request::{SendFlag, SendRequest, Sge, UdWr},
    },
    verbs::{address::Ah, provider::IbDevice, scatter::push_gather_list, subnet::IbPorts},
};
use core::net::Ipv6Addr;
use kernel::{num::Bounded, prelude::*};

/// The card sums a packet up by its QP's version of RoCE, so QP1 has a twin for version 2. Each
/// refuses the other's packets with this.
pub(super) const OTHER_VERSION: Error = EXDEV;

/// What the card would keep in its context, if it built the headers.
pub(super) struct SpecialQp {
    is_smi: bool,
    is_twin: bool,
    port: u32,
    pkey_index: u16,
    qkey: u32,
    psn: u32,
}

/// The header of a packet that leaves its subnet, with `length` bytes after it.
fn global_route(ah: &Ah, length: usize) -> Result<GlobalRouteHeader> {
    let vector = &ah.vector;
    Ok(*GlobalRouteHeader::default()
        .set_version(Bounded::from_expr(GlobalRouteHeader::VERSION))
        .set_traffic_class(vector.traffic_class().fit()?)
        .set_flow_label(vector.flow_label().fit()?)
        .set_length(length.try_into()?)
        .set_next_header(GlobalRouteHeader::TRANSPORT_FOLLOWS)
        .set_hop_limit(vector.hop_limit())
        .set_source(ah.source_gid)
        .set_destination(vector.gid()))
}

/// Between addresses that are mapped from IPv4, with `length` bytes after it.
fn ipv4_header(ah: &Ah, length: usize) -> Result<Option<Ipv4Header>> {
    let Some(source) = Ipv6Addr::from(ah.source_gid).to_ipv4_mapped() else {
        return Ok(None);
    };
    let [.., a, b, c, d] = ah.vector.gid();
    Ok(Some(
        *Ipv4Header::default()
            .set_version_and_words(Ipv4Header::WITHOUT_OPTIONS)
            .set_traffic_class(ah.vector.traffic_class() as u8)
            .set_length((Ipv4Header::SIZE + length).try_into()?)
            .set_do_not_fragment(true)
            .set_hop_limit(ah.vector.hop_limit())
            .set_protocol(UdpHeader::PROTOCOL)
            .set_source(source.octets())
            .set_destination([a, b, c, d])
            .fill_checksum(),
    ))
}

/// Appends the headers of a frame. `length` counts from the `transport` headers to the checksum.
fn push_roce_headers(
    descriptor: &mut Descriptor<'_>,
    (ah, route): (&Ah, EthernetRoute),
    transport: [&[u8]; 2],
    length: usize,
) -> Result {
    let mut udp = UdpHeader::default();
    udp.set_source(FIRST_SOURCE_PORT)
        .set_destination(UDP_PORT)
        .set_length((UdpHeader::SIZE + length).try_into()?);
    let udp: &[u8] = if route.is_v2 { udp.as_bytes() } else { &[] };
    let length = udp.len() + length;
    let (mut global, ipv4) = (global_route(ah, length)?, ipv4_header(ah, length)?);
    let (protocol, network): (_, &[u8]) = match &ipv4 {
        _ if !route.is_v2 => (ethertype::ROCE, global.as_bytes()),
        Some(header) => (ethertype::IPV4, header.as_bytes()),
        None => (
            ethertype::IPV6,
            global.set_next_header(UdpHeader::PROTOCOL).as_bytes(),
        ),
    };
    let tag = ah
        .vlan_tag()
        .map(|tag| [ethertype::VLAN, tag].map(u16::to_be_bytes));
    let tag = tag.as_ref().map_or(&[][..], |words| words.as_flattened());

    descriptor
        .control
        .set_priority(ah.vector.priority().fit()?)
        .set_destination(route.destination)
        .set_force_loopback(route.source == route.destination);
    let protocol = protocol.to_be_bytes();
    let outer = [
        &route.destination,
        &route.source,
        tag,
        &protocol,
        network,
        udp,
    ];
    descriptor.push_inline(Iterator::chain(outer.into_iter(), transport))
}

impl SpecialQp {
    pub(super) fn new(kind: QpType, port: u32, is_twin: bool) -> Self {
        Self {
            is_smi: kind == QpType::Smi,
            is_twin,
            port,
            pkey_index: 0,
            qkey: 0,
            psn: 0,
        }
    }

    pub(super) fn note_step(&mut self, attr: &QpAttr) {
        self.pkey_index = attr.pkey_index.unwrap_or(self.pkey_index);
        self.qkey = attr.qkey.unwrap_or(self.qkey);
        self.psn = attr.send_psn.unwrap_or(self.psn);
    }

    fn lane(&self, ports: &IbPorts, service_level: u8) -> Result<u8> {
        if self.is_smi {
            return Ok(LocalRouteHeader::MANAGEMENT_LANE);
        }
        match ports.get(self.port)?.lane(service_level) {
            // That is how the subnet manager says that a service level is to be dropped.
            LocalRouteHeader::MANAGEMENT_LANE => Err(EINVAL),
            lane => Ok(lane),
        }
    }

    /// The first header of a packet with `length` bytes after it.
    fn local_route(&self, ports: &IbPorts, ah: &Ah, length: usize) -> Result<LocalRouteHeader> {
        let vector = &ah.vector;
        Ok(*LocalRouteHeader::default()
            .set_lane(self.lane(ports, vector.service_level())?.fit()?)
            .set_service_level(vector.service_level().fit()?)
            .set_next_header(match vector.global() {
                true => Bounded::from_expr(LocalRouteHeader::GLOBAL_ROUTE_FOLLOWS),
                false => Bounded::from_expr(LocalRouteHeader::TRANSPORT_FOLLOWS),
            })
            .set_destination(vector.lid())
            .set_words(((LocalRouteHeader::SIZE + length) / size_of::<u32>()).fit()?)
            // The card adds the port's base LID to the path bits.
            .set_source(match vector.lid() {
                LocalRouteHeader::PERMISSIVE_LID => LocalRouteHeader::PERMISSIVE_LID,
                _ => vector.path_bits().into(),
            }))
    }

    /// As [`push_roce_headers`], for an InfiniBand packet.
    fn push_headers(
        &self,
        descriptor: &mut Descriptor<'_>,
        (ah, ports): (&Ah, &IbPorts),
        transport: [&[u8]; 2],
        length: usize,
    ) -> Result {
        let vector = &ah.vector;
        let global = vector
            .global()
            .then(|| global_route(ah, length))
            .transpose()?;
        let global = global.as_ref().map_or(&[][..], |header| header.as_bytes());
        let local = self.local_route(ports, ah, global.len() + length)?;
        descriptor
            .control
            .set_management_lane(self.is_smi)
            .set_keep_source_lid(vector.lid() == LocalRouteHeader::PERMISSIVE_LID)
            .set_service_level(vector.service_level().fit()?)
            .set_lid(vector.lid());
        descriptor.push_inline(
            [[local.as_bytes(), global], transport]
                .into_iter()
                .flatten(),
        )
    }

    fn transport(
        &self,
        request: &SendRequest<'_, IbDevice>,
        datagram: &UdWr<'_, IbDevice>,
        padding: usize,
    ) -> Result<TransportHeaders> {
        let pkey_index = if self.is_smi {
            self.pkey_index
        } else {
            datagram.pkey_index
        };
        Ok(*TransportHeaders::default()
            .set_opcode(
                datagram
                    .immediate
                    .map_or(TransportHeaders::SEND, |_| TransportHeaders::SEND_IMMEDIATE),
            )
            .set_solicited(request.flags().contains(SendFlag::Solicited))
            .set_padding(padding.fit()?)
            .set_pkey(request.cached_pkey(self.port, pkey_index)?)
            .set_destination_qp(datagram.remote_qp.fit()?)
            .set_psn(low_bits(self.psn))
            .set_qkey(
                match datagram.remote_qkey & TransportHeaders::USE_OWN_QKEY {
                    0 => datagram.remote_qkey,
                    _ => self.qkey,
                },
            )
            .set_source_qp((!self.is_smi).into()))
    }

    /// Appends a whole packet: the headers inline, the data, and room for the card's checksum.
    pub(super) fn encode(
        &mut self,
        ports: &IbPorts,
        request: &SendRequest<'_, IbDevice>,
        datagram: &UdWr<'_, IbDevice>,
        pieces: &[Sge],
        descriptor: &mut Descriptor<'_>,
    ) -> Result {
        let payload = pieces.iter().fold(0usize, |sum, piece| {
            sum.saturating_add(piece.length as usize)
        });
        if payload > MAX_PAYLOAD || datagram.segmentation.is_some() {
            return Err(EINVAL);
        }
        let ah = datagram.ah;
        let padded = payload.next_multiple_of(size_of::<u32>());

        let immediate = datagram.immediate.map(u32::to_be_bytes);
        let immediate = immediate.as_ref().map_or(&[][..], |bytes| bytes);
        let transport = self.transport(request, datagram, padded - payload)?;
        let length = TransportHeaders::SIZE + immediate.len() + padded + CHECKSUM_SIZE;
        let transport = [transport.as_bytes(), immediate];

        let opcode = datagram
            .immediate
            .map_or(opcode::SEND, |_| opcode::SEND_IMMEDIATE);
        descriptor.control.set_opcode(opcode.fit()?);
        match ah.ethernet {
            None => self.push_headers(descriptor, (ah, ports), transport, length),
            Some(_) if u32::from(ah.vector.port()) != self.port => Err(EINVAL),
            Some(route) if route.is_v2 != self.is_twin => Err(OTHER_VERSION),
            Some(route) => push_roce_headers(descriptor, (ah, route), transport, length),
        }?;
        push_gather_list(descriptor, pieces)?;
        descriptor.push_inline([&[0; CHECKSUM_SIZE][..]].into_iter())?;

        self.psn = self.psn.wrapping_add(1);
        Ok(())
    }
}
