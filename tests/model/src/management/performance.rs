// SPDX-License-Identifier: MIT OR Apache-2.0

//! The performance management agent, and the port counters behind it.

use super::{Mad, MadError, Ports, DATA, SET};
use crate::bytes::Fields;
use crate::packet::Packet;

const CLASS_PORT_INFO: u16 = 0x01;
const PORT_COUNTERS: u16 = 0x12;
const PORT_COUNTERS_EXTENDED: u16 = 0x1d;

pub const ATTRIBUTES: &[(u16, &str)] = &[
    (CLASS_PORT_INFO, "ClassPortInfo"),
    (PORT_COUNTERS, "PortCounters"),
    (PORT_COUNTERS_EXTENDED, "PortCountersExtended"),
];

/// LRH, BTH and ICRC.
const HEADER_BYTES: u64 = 8 + 12 + 4;

#[derive(Default)]
pub struct Flow {
    /// Data is counted in units of four bytes.
    words: u64,
    packets: u64,
    unicast: u64,
    multicast: u64,
}

impl Flow {
    /// Counts `bytes` bytes of a message or of its response.
    pub fn add(&mut self, packet: &Packet, bytes: usize) {
        let frames = u64::from(packet.frames_for(bytes));
        self.words += (bytes as u64 + frames * HEADER_BYTES).div_ceil(4);
        self.packets += frames;
        if packet.route.is_multicast() {
            self.multicast += frames;
        } else {
            self.unicast += frames;
        }
    }
}

#[derive(Default)]
pub struct PortCounters {
    pub sent: Flow,
    pub received: Flow,
    pub discards: u64,
    pub link_downs: u64,
}

/// A counter, the select bit that clears it, and its offset and width in the attribute.
type Field<'a> = (&'a mut u64, u8, usize, usize);

impl PortCounters {
    fn basic(&mut self) -> Vec<Field<'_>> {
        vec![
            (&mut self.link_downs, 2, 7, 1),
            (&mut self.discards, 6, 14, 2),
            (&mut self.sent.words, 12, 24, 4),
            (&mut self.received.words, 13, 28, 4),
            (&mut self.sent.packets, 14, 32, 4),
            (&mut self.received.packets, 15, 36, 4),
        ]
    }

    fn extended(&mut self) -> Vec<Field<'_>> {
        let (sent, received) = (&mut self.sent, &mut self.received);
        let counters = [
            &mut sent.words,
            &mut received.words,
            &mut sent.packets,
            &mut received.packets,
            &mut sent.unicast,
            &mut received.unicast,
            &mut sent.multicast,
            &mut received.multicast,
        ];
        counters
            .into_iter()
            .zip(0..)
            .map(|(counter, bit)| (counter, bit, 8 + 8 * usize::from(bit), 8))
            .collect()
    }
}

impl Ports {
    pub(super) fn performance_agent(&mut self, mad: &Mad) -> Result<Vec<u8>, MadError> {
        const EXTENDED_WIDTH: u16 = 1 << 9;
        let mut data = vec![0; mad.len() - DATA];
        let (port, select) = (mad.byte(DATA + 1), mad.be16(DATA + 2));
        let fields = match mad.be16(16) {
            CLASS_PORT_INFO => {
                data.put(0, &[1, 1]);
                data.put16(2, EXTENDED_WIDTH);
                data.put8(7, 18); // response time
                return Ok(data);
            }
            PORT_COUNTERS => self.managed_port(port)?.counters.basic(),
            PORT_COUNTERS_EXTENDED => self.managed_port(port)?.counters.extended(),
            _ => return Err(MadError::Unsupported),
        };
        data.put8(1, port);
        data.put16(2, select);
        for (counter, bit, offset, width) in fields {
            if mad.byte(3) == SET && select & (1 << bit) != 0 {
                *counter = 0;
            }
            // Narrow counters stick at their largest value.
            let value = (*counter).min(u64::MAX >> (64 - 8 * width));
            data.put(offset, &value.to_be_bytes()[8 - width..]);
        }
        Ok(data)
    }
}
