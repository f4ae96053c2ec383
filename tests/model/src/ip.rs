// SPDX-License-Identifier: MIT OR Apache-2.0

//! Checksums and segmentation of IP datagrams, on either kind of link.

use crate::bytes::Fields;

pub const TCP: u8 = 6;
pub const UDP: u8 = 17;

/// Bits of a completion entry's status.
const STATUS_IPV4: u16 = 1 << 6;
const STATUS_IPV6: u16 = 1 << 8;
const STATUS_TCP: u16 = 1 << 10;
const STATUS_UDP: u16 = 1 << 11;
const STATUS_IP_OK: u16 = 1 << 12;

/// Where the headers of an IP datagram lie in a frame.
#[derive(Clone, Copy)]
pub struct Datagram {
    pub is_v4: bool,
    /// The protocol, unless the datagram is an IPv4 fragment.
    pub protocol: Option<u8>,
    pub start: usize,
    pub transport: usize,
}

/// Which checksums a send descriptor asks for.
#[derive(Clone, Copy)]
pub struct Checksums {
    pub header: bool,
    pub transport: bool,
}

impl Checksums {
    pub const ALL: Self = Self {
        header: true,
        transport: true,
    };
}

/// The ones' complement sum of `bytes`, on top of `sum`.
pub fn add(sum: u16, bytes: &[u8]) -> u16 {
    let pairs = bytes.chunks_exact(2);
    let mut total = u64::from(sum) + (u64::from(pairs.remainder().byte(0)) << 8);
    for pair in pairs {
        total += (u64::from(pair[0]) << 8) | u64::from(pair[1]);
    }
    while total > 0xffff {
        total = (total & 0xffff) + (total >> 16);
    }
    total as u16
}

impl Datagram {
    pub fn parse(frame: &[u8], ethertype: u16, start: usize) -> Option<Self> {
        let (is_v4, protocol, length) = match (ethertype, frame.byte(start) >> 4) {
            (0x0800, 4) if frame.byte(start) & 0xf >= 5 => (
                true,
                (frame.be16(start + 6) & 0x3fff == 0).then(|| frame.byte(start + 9)),
                4 * usize::from(frame.byte(start) & 0xf),
            ),
            (0x86dd, 6) => (false, Some(frame.byte(start + 6)), 40),
            _ => return None,
        };
        (start + length <= frame.len()).then_some(Self {
            is_v4,
            protocol,
            start,
            transport: start + length,
        })
    }

    /// Where its own header says that it ends, if the frame holds that much.
    pub fn end(&self, frame: &[u8]) -> Option<usize> {
        let end = if self.is_v4 {
            self.start + usize::from(frame.be16(self.start + 2))
        } else {
            self.transport + usize::from(frame.be16(self.start + 4))
        };
        (self.transport..=frame.len()).contains(&end).then_some(end)
    }

    /// Where the checksum of TCP or UDP lies.
    pub fn checksum_offset(&self) -> Option<usize> {
        match self.protocol? {
            TCP => Some(self.transport + 16),
            UDP => Some(self.transport + 6),
            _ => None,
        }
    }

    /// The source address, and then the destination.
    pub fn addresses<'a>(&self, frame: &'a [u8]) -> &'a [u8] {
        if self.is_v4 {
            &frame[self.start + 12..self.start + 20]
        } else {
            &frame[self.start + 8..self.start + 40]
        }
    }

    fn header_sum(&self, frame: &[u8]) -> u16 {
        add(0, &frame[self.start..self.transport])
    }

    pub fn has_good_header(&self, frame: &[u8]) -> bool {
        !self.is_v4 || self.header_sum(frame) == 0xffff
    }

    /// Over the pseudo-header, with that protocol in it, and all that follows the IP header.
    pub fn payload_sum(&self, frame: &[u8], protocol: u8) -> u16 {
        let packet = &frame[self.transport..];
        let pseudo = add(protocol.into(), &(packet.len() as u32).to_be_bytes());
        add(add(pseudo, self.addresses(frame)), packet)
    }

    /// 0xffff if the checksum of TCP or UDP is right. `frame` ends with the datagram.
    pub fn transport_sum(&self, frame: &[u8]) -> Option<u16> {
        self.checksum_offset()?;
        Some(self.payload_sum(frame, self.protocol?))
    }

    /// `frame` ends with the datagram. What the checksum fields held does not matter.
    pub fn fill_checksums(&self, frame: &mut [u8], wanted: Checksums) {
        if self.is_v4 && wanted.header {
            frame.put16(self.start + 10, 0);
            frame.put16(self.start + 10, !self.header_sum(frame));
        }
        if let Some(offset) = self.checksum_offset().filter(|_| wanted.transport) {
            frame.put16(offset, 0);
            let checksum = !self.transport_sum(frame).unwrap_or(0);
            // In UDP, zero means that there is no checksum.
            let is_ambiguous = checksum == 0 && self.protocol == Some(UDP);
            frame.put16(offset, if is_ambiguous { 0xffff } else { checksum });
        }
    }

    /// Puts what the card found out into a completion entry. `frame` ends with the datagram.
    pub fn report_checksums(&self, frame: &[u8], entry: &mut [u8]) {
        const TRANSPORT_OK: u8 = 1 << 2;
        let header_ok = self.has_good_header(frame);
        let mut status = if self.is_v4 { STATUS_IPV4 } else { STATUS_IPV6 };
        status |= if header_ok { STATUS_IP_OK } else { 0 };
        if let Some(sum) = self.transport_sum(frame) {
            let is_tcp = self.protocol == Some(TCP);
            status |= if is_tcp { STATUS_TCP } else { STATUS_UDP };
            entry.put16(26, sum);
            if header_ok && sum == 0xffff {
                entry.put8(19, TRANSPORT_OK);
            }
        }
        entry.put16(16, status);
    }

    /// Cuts a TCP payload into frames that each carry `headers`.
    pub fn segment(
        &self,
        headers: &[u8],
        payload: &[u8],
        segment_size: usize,
        checksums: Checksums,
    ) -> Option<Vec<Vec<u8>>> {
        const FIN_AND_PUSH: u8 = 0x09;
        const WINDOW_REDUCED: u8 = 0x80;
        let (ip, tcp) = (self.start, self.transport);
        let count = payload.len().div_ceil(segment_size).max(1);
        let build = |index: usize| {
            let start = index * segment_size;
            let end = payload.len().min(start + segment_size);
            let mut frame = [headers, &payload[start..end]].concat();
            let length = frame.len();
            if self.is_v4 {
                frame.put16(ip + 2, (length - ip) as u16);
                frame.put16(ip + 4, headers.be16(ip + 4).wrapping_add(index as u16));
            } else {
                frame.put16(ip + 4, (length - tcp) as u16);
            }
            frame.put32(tcp + 4, headers.be32(tcp + 4).wrapping_add(start as u32));
            let only_last = if index + 1 < count { FIN_AND_PUSH } else { 0 };
            let only_first = if index > 0 { WINDOW_REDUCED } else { 0 };
            frame.put8(tcp + 13, headers.byte(tcp + 13) & !only_last & !only_first);
            self.fill_checksums(&mut frame, checksums);
            frame
        };
        (self.protocol == Some(TCP)).then(|| (0..count).map(build).collect())
    }
}
