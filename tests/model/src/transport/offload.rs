// SPDX-License-Identifier: MIT OR Apache-2.0

//! IPoIB checksum and segmentation offload.

use crate::bytes::Fields;

/// The IP header follows the four-byte IPoIB header.
const IP: usize = 4;
const TCP: u8 = 6;
const UDP: u8 = 17;

/// Where the headers of an IP datagram are.
struct Datagram {
    is_v4: bool,
    /// The protocol, unless the datagram is a fragment.
    protocol: Option<u8>,
    transport: usize,
}

/// The ones' complement sum of `bytes`, on top of `sum`.
fn add(sum: u16, bytes: &[u8]) -> u16 {
    let words = bytes
        .chunks(2)
        .map(|pair| u64::from(u16::from_be_bytes([pair.byte(0), pair.byte(1)])));
    let mut total = u64::from(sum) + words.sum::<u64>();
    while total > 0xffff {
        total = (total & 0xffff) + (total >> 16);
    }
    total as u16
}

impl Datagram {
    fn parse(frame: &[u8]) -> Option<Self> {
        let datagram = match (frame.be16(0), frame.byte(IP) >> 4) {
            (0x0800, 4) if frame.byte(IP) & 0xf >= 5 => Self {
                is_v4: true,
                protocol: (frame.be16(IP + 6) & 0x3fff == 0).then(|| frame.byte(IP + 9)),
                transport: IP + 4 * usize::from(frame.byte(IP) & 0xf),
            },
            (0x86dd, 6) => Self {
                is_v4: false,
                protocol: Some(frame.byte(IP + 6)),
                transport: IP + 40,
            },
            _ => return None,
        };
        (datagram.transport <= frame.len()).then_some(datagram)
    }

    fn checksum_offset(&self) -> Option<usize> {
        match self.protocol? {
            TCP => Some(self.transport + 16),
            UDP => Some(self.transport + 6),
            _ => None,
        }
    }

    fn header_sum(&self, frame: &[u8]) -> u16 {
        add(0, &frame[IP..self.transport])
    }

    /// Over the pseudo-header and the whole TCP or UDP packet.
    fn transport_sum(&self, frame: &[u8]) -> u16 {
        let addresses = if self.is_v4 {
            IP + 12..IP + 20
        } else {
            IP + 8..IP + 40
        };
        let packet = &frame[self.transport..];
        let pseudo = add(
            self.protocol.unwrap_or(0).into(),
            &(packet.len() as u32).to_be_bytes(),
        );
        add(add(pseudo, &frame[addresses]), packet)
    }
}

pub fn fill_checksums(frame: &mut [u8]) {
    let Some(datagram) = Datagram::parse(frame) else {
        return;
    };
    if datagram.is_v4 {
        frame.put16(IP + 10, 0);
        frame.put16(IP + 10, !datagram.header_sum(frame));
    }
    if let Some(offset) = datagram.checksum_offset() {
        frame.put16(offset, 0);
        let checksum = !datagram.transport_sum(frame);
        // In UDP, zero means that there is no checksum.
        frame.put16(
            offset,
            if checksum == 0 && datagram.protocol == Some(UDP) {
                0xffff
            } else {
                checksum
            },
        );
    }
}

/// Puts what the card found out about a received frame into its completion entry.
pub fn report_checksums(frame: &[u8], entry: &mut [u8]) {
    const IPV4: u16 = 1 << 6;
    const IPV6: u16 = 1 << 8;
    const IP_OK: u16 = 1 << 12;
    const TRANSPORT_OK: u8 = 1 << 2;
    let Some(datagram) = Datagram::parse(frame) else {
        return;
    };
    let header_ok = !datagram.is_v4 || datagram.header_sum(frame) == 0xffff;
    let mut status = if datagram.is_v4 { IPV4 } else { IPV6 } | if header_ok { IP_OK } else { 0 };
    if datagram.checksum_offset().is_some() {
        let sum = datagram.transport_sum(frame);
        status |= if datagram.protocol == Some(TCP) {
            1 << 10
        } else {
            1 << 11
        };
        entry.put16(26, sum);
        entry.put8(
            19,
            if header_ok && sum == 0xffff {
                TRANSPORT_OK
            } else {
                0
            },
        );
    }
    entry.put16(16, status);
}

/// Cuts a TCP payload into frames that each carry `headers`.
pub fn segment(headers: &[u8], payload: &[u8], segment_size: usize) -> Option<Vec<Vec<u8>>> {
    const FIN_AND_PUSH: u8 = 0x09;
    const WINDOW_REDUCED: u8 = 0x80;
    let datagram = Datagram::parse(headers).filter(|datagram| datagram.protocol == Some(TCP))?;
    let (tcp, count) = (
        datagram.transport,
        payload.len().div_ceil(segment_size).max(1),
    );
    let build = |index: usize| {
        let start = index * segment_size;
        let mut frame = [
            headers,
            &payload[start..payload.len().min(start + segment_size)],
        ]
        .concat();
        let length = frame.len();
        if datagram.is_v4 {
            frame.put16(IP + 2, (length - IP) as u16);
            frame.put16(IP + 4, headers.be16(IP + 4).wrapping_add(index as u16));
        } else {
            frame.put16(IP + 4, (length - tcp) as u16);
        }
        frame.put32(tcp + 4, headers.be32(tcp + 4).wrapping_add(start as u32));
        let only_last = if index + 1 < count { FIN_AND_PUSH } else { 0 };
        let only_first = if index > 0 { WINDOW_REDUCED } else { 0 };
        frame.put8(tcp + 13, headers.byte(tcp + 13) & !only_last & !only_first);
        fill_checksums(&mut frame);
        frame
    };
    Some((0..count).map(build).collect())
}
