// SPDX-License-Identifier: MIT OR Apache-2.0

//! VXLAN offload: finding the frame within a frame, and its checksums and segments.

use crate::bytes::Fields;
use crate::frame::datagram_in;
use crate::ip::{Checksums, Datagram, UDP};
use crate::transport::Engine;

/// Those of UDP and of VXLAN.
const HEADERS: usize = 16;

#[derive(Clone, Copy)]
pub struct Tunnel {
    outer: Datagram,
    pub network: u32,
    /// Where the inner frame begins.
    pub start: usize,
    /// Its offsets count from there.
    pub inner: Option<Datagram>,
}

impl Engine {
    /// The card knows one UDP port, and only IPv4 on the outside.
    pub(super) fn tunnel_in(&self, port: u8, frame: &[u8]) -> Option<Tunnel> {
        const HAS_NETWORK: u8 = 1 << 3;
        let settings = &self.ports.port(port.into()).ok()?.ethernet.settings;
        let outer = datagram_in(frame).filter(|_| settings.parses_vxlan)?;
        let (udp, start) = (outer.transport, outer.transport + HEADERS);
        let is_vxlan = outer.is_v4
            && outer.protocol == Some(UDP)
            && self.vxlan_udp_port != 0
            && frame.be16(udp + 2) == self.vxlan_udp_port
            && frame.byte(udp + 8) & HAS_NETWORK != 0;
        let inner = frame.get(start..).filter(|_| is_vxlan)?;
        Some(Tunnel {
            outer,
            network: frame.be32(udp + 12) >> 8,
            start,
            inner: datagram_in(inner),
        })
    }
}

impl Tunnel {
    pub fn fill_inner_checksums(&self, frame: &mut [u8], wanted: Checksums) {
        let frame = &mut frame[self.start..];
        if let Some((inner, end)) = self.inner.and_then(|it| Some((it, it.end(frame)?))) {
            inner.fill_checksums(&mut frame[..end], wanted);
        }
    }

    /// Puts the outer headers of an LSO descriptor before each inner segment. UDP's checksum stays:
    /// Linux leaves it zero, or works it out for segments of one size.
    pub fn wrap(&self, headers: &[u8], segments: Vec<Vec<u8>>, wanted: Checksums) -> Vec<Vec<u8>> {
        let (ip, udp) = (self.outer.start, self.outer.transport);
        let wrap = |(index, segment): (usize, Vec<u8>)| {
            let mut frame = [&headers[..self.start], &segment].concat();
            let length = frame.len();
            frame.put16(ip + 2, (length - ip) as u16);
            frame.put16(ip + 4, headers.be16(ip + 4).wrapping_add(index as u16));
            frame.put16(udp + 4, (length - udp) as u16);
            self.outer.fill_checksums(&mut frame, wanted);
            frame
        };
        segments.into_iter().enumerate().map(wrap).collect()
    }

    /// Describes the inner packet if all checksums are right, which `mlx4_en` takes the tunnel bit
    /// to mean. Returns whether it has.
    pub fn report_checksums(&self, frame: &[u8], entry: &mut [u8]) -> bool {
        const OUTER_HEADER_OK: u32 = 1 << 31;
        const TUNNEL: u32 = 1 << 27;
        const CHECKSUM_OK: u32 = 1 << 26;
        const OUTER_IPV4: u32 = 1 << 25;
        let verified = || {
            let outer = &frame[..self.outer.end(frame)?];
            let has_no_sum = outer.be16(self.outer.checksum_offset()?) == 0;
            let (inner, bytes) = (self.inner?, outer.get(self.start..)?);
            let bytes = &bytes[..inner.end(bytes)?];
            let is_right = self.outer.has_good_header(outer)
                && (has_no_sum || self.outer.transport_sum(outer) == Some(0xffff))
                && inner.has_good_header(bytes)
                && inner.transport_sum(bytes) == Some(0xffff);
            is_right.then_some((inner, bytes))
        };
        let Some((inner, bytes)) = verified() else {
            return false;
        };
        inner.report_checksums(bytes, entry);
        let bits = OUTER_HEADER_OK | TUNNEL | CHECKSUM_OK | OUTER_IPV4;
        entry.put32(0, entry.be32(0) | bits);
        true
    }
}
