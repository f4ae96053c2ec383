// SPDX-License-Identifier: GPL-2.0

//! Sends on QP0 and QP1, whose packet headers the driver builds.

use crate::{
    hw::{
        layout::{low_bits, Fit},
        packet::{
            GlobalRouteHeader, LocalRouteHeader, TransportHeaders, CHECKSUM_SIZE, MAX_PAYLOAD,
        },
        wqe::{opcode, Descriptor},
    },
    kernel_ext::rdma::{
        qp_attr::{QpAttr, QpType},
        request::{SendFlag, SendRequest, Sge, UdWr},
    },
    verbs::{address::Ah, provider::IbDevice, scatter::push_gather_list, subnet::IbPorts},
};
use kernel::{num::Bounded, prelude::*};

/// What the card would keep in its context, if it built the headers.
pub(super) struct SpecialQp {
    is_smi: bool,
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

impl SpecialQp {
    pub(super) fn new(kind: QpType, port: u32) -> Self {
        Self {
            is_smi: kind == QpType::Smi,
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
        let (ah, vector) = (datagram.ah, &datagram.ah.vector);
        let padded = payload.next_multiple_of(size_of::<u32>());

        let immediate = datagram.immediate.map(u32::to_be_bytes);
        let immediate = immediate.as_ref().map_or(&[][..], |bytes| bytes);
        let transport = self.transport(request, datagram, padded - payload)?;
        let length = TransportHeaders::SIZE + immediate.len() + padded + CHECKSUM_SIZE;
        let global = vector
            .global()
            .then(|| global_route(ah, length))
            .transpose()?;
        let global = global.as_ref().map_or(&[][..], |header| header.as_bytes());
        let local = self.local_route(ports, ah, global.len() + length)?;

        descriptor
            .control
            .set_opcode(
                datagram
                    .immediate
                    .map_or(opcode::SEND, |_| opcode::SEND_IMMEDIATE)
                    .fit()?,
            )
            .set_management_lane(self.is_smi)
            .set_keep_source_lid(vector.lid() == LocalRouteHeader::PERMISSIVE_LID)
            .set_service_level(vector.service_level().fit()?)
            .set_lid(vector.lid());
        descriptor
            .push_inline([local.as_bytes(), global, transport.as_bytes(), immediate].into_iter())?;
        push_gather_list(descriptor, pieces)?;
        descriptor.push_inline([&[0; CHECKSUM_SIZE][..]].into_iter())?;

        self.psn = self.psn.wrapping_add(1);
        Ok(())
    }
}
