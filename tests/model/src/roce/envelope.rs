// SPDX-License-Identifier: MIT OR Apache-2.0

//! What surrounds the transport headers: Ethernet, then a GRH or IP and UDP, and the invariant CRC.

use crate::bytes::Fields;
use crate::frame::{Frame, Tag, C_TAG};
use crate::ip::{self, UDP};
use crate::packet::{Gid, RoceRoute, GRH_SIZE};
use std::net::{Ipv4Addr, Ipv6Addr};
use std::ops::Range;

pub const CRC_SIZE: usize = 4;
const ROCE: u16 = 0x8915;
const IPV4: u16 = 0x0800;
const IPV6: u16 = 0x86dd;
const IPV4_SIZE: usize = 20;
const UDP_SIZE: usize = 8;
const BTH_SIZE: usize = 12;
const TRANSPORT_FOLLOWS: u8 = 0x1b;

/// Where the parts of a RoCE frame lie.
pub struct Envelope {
    pub route: RoceRoute,
    network: Range<usize>,
    /// From the BTH to the CRC, without that.
    pub transport: Range<usize>,
}

fn mapped(address: [u8; 4]) -> Gid {
    Ipv4Addr::from(address).to_ipv6_mapped().octets()
}

impl Envelope {
    /// `udp_port` is that of version 2, if the card takes it.
    pub fn parse(frame: &Frame, udp_port: Option<u16>) -> Option<Self> {
        let (bytes, tag) = (&frame.bytes, frame.outer_tag());
        let start = if tag.is_some() { 18 } else { 14 };
        let (ethertype, header) = (bytes.be16(start - 2), bytes.get(start..)?);
        let mut route = RoceRoute {
            source_mac: bytes.array(6),
            destination_mac: frame.destination(),
            tag: tag.map(|tag| tag.control),
            ..RoceRoute::default()
        };
        let (size, length, protocol) = match (ethertype, header.byte(0)) {
            (IPV4, 0x45) if ip::add(0, header.get(..IPV4_SIZE)?) == 0xffff => {
                route.source = mapped(header.array(12));
                route.destination = mapped(header.array(16));
                let length = usize::from(header.be16(2)).checked_sub(IPV4_SIZE)?;
                let is_whole = header.be16(6) & 0x3fff == 0;
                (IPV4_SIZE, length, is_whole.then(|| header.byte(9))?)
            }
            (ROCE | IPV6, 0x60..=0x6f) => {
                (route.source, route.destination) = (header.array(8), header.array(24));
                (GRH_SIZE, header.be16(4).into(), header.byte(6))
            }
            _ => return None,
        };
        let mut transport = start + size..(start + size + length).checked_sub(CRC_SIZE)?;
        if ethertype != ROCE {
            let udp = header.get(size..)?;
            (protocol == UDP
                && Some(udp.be16(2)) == udp_port
                && length == usize::from(udp.be16(4)))
            .then_some(())?;
            route.udp_source = Some(udp.be16(0));
            transport.start += UDP_SIZE;
        }
        let is_whole = transport.len() >= BTH_SIZE && transport.end + CRC_SIZE <= bytes.len();
        (is_whole && (ethertype != ROCE || protocol == TRANSPORT_FOLLOWS)).then_some(Self {
            route,
            network: start..start + size,
            transport,
        })
    }

    /// The fields that a router may change count as ones, and so does the LRH that is not there.
    fn crc(&self, frame: &Frame) -> [u8; CRC_SIZE] {
        let mut covered = frame.bytes[self.network.start..self.transport.end].to_vec();
        if self.network.len() == IPV4_SIZE {
            covered.put8(1, 0xff);
            covered.put8(8, 0xff);
            covered.put16(10, 0xffff);
        } else {
            covered.put32(0, 0x6fff_ffff);
            covered.put8(7, 0xff);
        }
        let bth = self.transport.start - self.network.start;
        if self.route.udp_source.is_some() {
            covered.put16(bth - 2, 0xffff);
        }
        covered.put8(bth + 4, 0xff);
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(&[0xff; 8]);
        hasher.update(&covered);
        hasher.finalize().to_le_bytes()
    }

    pub fn has_good_crc(&self, frame: &Frame) -> bool {
        frame.bytes.array(self.transport.end) == self.crc(frame)
    }

    pub fn fill_crc(&self, frame: &mut Frame) {
        let crc = self.crc(frame);
        frame.bytes.put(self.transport.end, &crc);
    }

    /// What a datagram's buffer begins with. An IPv4 header takes the second half.
    pub fn grh(&self, frame: &Frame) -> [u8; GRH_SIZE] {
        let (mut grh, header) = ([0; GRH_SIZE], &frame.bytes[self.network.clone()]);
        grh.put(GRH_SIZE - header.len(), header);
        grh
    }
}

/// The ethertype, and the header of a packet with `length` bytes after it.
fn network_header(route: &RoceRoute, length: usize) -> (u16, Vec<u8>) {
    const DO_NOT_FRAGMENT: u16 = 1 << 14;
    let is_v4 = Ipv6Addr::from(route.source).to_ipv4_mapped().is_some();
    if is_v4 && route.udp_source.is_some() {
        let mut header = vec![0; IPV4_SIZE];
        header.put(0, &[0x45, (route.class_and_label >> 20) as u8]);
        header.put16(2, (IPV4_SIZE + length) as u16);
        header.put16(6, DO_NOT_FRAGMENT);
        header.put(8, &[route.hop_limit, UDP]);
        header.put(12, &route.source[12..]);
        header.put(16, &route.destination[12..]);
        let checksum = !ip::add(0, &header);
        header.put16(10, checksum);
        return (IPV4, header);
    }
    let (ethertype, next) = match route.udp_source {
        Some(_) => (IPV6, UDP),
        None => (ROCE, TRANSPORT_FOLLOWS),
    };
    let mut header = vec![0; GRH_SIZE];
    header.put32(0, (6 << 28) | route.class_and_label);
    header.put16(4, length as u16);
    header.put(6, &[next, route.hop_limit]);
    header.put(8, &route.source);
    header.put(24, &route.destination);
    (ethertype, header)
}

/// The frame that carries `transport`, which is from the BTH to the padding.
pub fn seal(route: &RoceRoute, udp_port: u16, transport: &[u8]) -> Option<Frame> {
    let mut packet = [transport, &[0; CRC_SIZE]].concat();
    if let Some(source) = route.udp_source {
        let header = [source, udp_port, (UDP_SIZE + packet.len()) as u16, 0];
        packet.splice(..0, header.map(u16::to_be_bytes).concat());
    }
    let (ethertype, network) = network_header(route, packet.len());
    let parts: [&[u8]; 5] = [
        &route.destination_mac,
        &route.source_mac,
        &ethertype.to_be_bytes(),
        &network,
        &packet,
    ];
    let tag = route.tag.map(|control| Tag {
        protocol: C_TAG,
        control,
    });
    let mut frame = Frame::new(parts.concat(), tag);
    Envelope::parse(&frame, Some(udp_port))?.fill_crc(&mut frame);
    Some(frame)
}
