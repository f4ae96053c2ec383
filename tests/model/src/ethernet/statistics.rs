// SPDX-License-Identifier: MIT OR Apache-2.0

//! The counters of DUMP_ETH_STATS.

use crate::bytes::Fields;
use crate::frame::{Frame, BROADCAST};

/// The longest frame of each size class. After these come all that fit the port, and giants.
const SIZE_CLASSES: [usize; 8] = [64, 127, 255, 511, 1023, 1518, 1522, 1548];
const GIANTS: usize = 9;
const BROADCASTS: usize = 10;
const MULTICASTS: usize = 11;
const UNICASTS: usize = 12;
/// These two have three counters for each column.
const OCTETS: usize = 13;
const TOTALS: usize = 16;

/// Columns 0 to 7 are the priorities of tagged frames.
const UNTAGGED: usize = 8;
const LOOPBACK: usize = 9;
const PREAMBLE: usize = 8;
const WIDE_COUNTERS: usize = 369;

/// Rows of 64-bit counters for one direction.
struct Block {
    first: usize,
    columns: usize,
}

const RECEIVED: Block = Block {
    first: 0,
    columns: 9,
};
const SENT: Block = Block {
    first: 179,
    columns: 10,
};

/// The values are places among the 32-bit counters at the end.
#[derive(Clone, Copy)]
pub enum Discard {
    Jabber = 0,
    BadFcs = 1,
    Fragment = 2,
    Runt = 3,
    NoBuffer = 5,
    TooLong = 6,
    NotSent = 8,
}

const GOOD_FRAMES: usize = 7;

pub struct Statistics {
    wide: Vec<u64>,
    narrow: [u32; 9],
}

impl Default for Statistics {
    fn default() -> Self {
        Self {
            wide: vec![0; WIDE_COUNTERS],
            narrow: [0; 9],
        }
    }
}

fn column_of(frame: &Frame) -> usize {
    let tag = frame.outer_tag();
    tag.map_or(UNTAGGED, |tag| usize::from(tag.control >> 13))
}

impl Statistics {
    fn count(&mut self, block: &Block, column: usize, frame: &Frame, is_giant: bool, good: bool) {
        let row = |row: usize| block.first + row * block.columns;
        let length = frame.wire_length();
        let class = match SIZE_CLASSES.partition_point(|longest| *longest < length) {
            _ if is_giant => GIANTS,
            class => class,
        };
        let kind = match frame.destination() {
            BROADCAST => BROADCASTS,
            _ if frame.is_multicast() => MULTICASTS,
            _ => UNICASTS,
        };
        let (octets, totals) = (row(OCTETS) + 3 * column, row(TOTALS) + 3 * column);
        for (counter, amount) in [
            (row(class) + column, (length >= 64).into()),
            (row(kind) + column, good.into()),
            (octets, length + PREAMBLE),
            (octets + 1, length),
            (octets + 2, if good { length } else { 0 }),
            (totals, 1),
            (totals + 1, frame.outer_tag().is_some().into()),
        ] {
            self.wide[counter] += amount as u64;
        }
    }

    fn bump(&mut self, counter: usize) {
        self.narrow[counter] = self.narrow[counter].wrapping_add(1);
    }

    pub fn count_discard(&mut self, reason: Discard) {
        self.bump(reason as usize);
    }

    /// `flaw` is what the MAC has found wrong with the frame.
    pub fn count_received(&mut self, frame: &Frame, flaw: Option<Discard>) {
        let is_giant = matches!(flaw, Some(Discard::TooLong));
        self.count(&RECEIVED, column_of(frame), frame, is_giant, flaw.is_none());
        self.bump(flaw.map_or(GOOD_FRAMES, |flaw| flaw as usize));
    }

    pub fn count_sent(&mut self, frame: &Frame, is_giant: bool) {
        self.count(&SENT, column_of(frame), frame, is_giant, !is_giant);
    }

    pub fn count_looped(&mut self, frame: &Frame) {
        self.count(&SENT, LOOPBACK, frame, false, true);
    }

    pub fn mailbox(&self) -> Vec<u8> {
        let mut outbox = vec![0; 8 * WIDE_COUNTERS + 4 * self.narrow.len()];
        for (index, count) in self.wide.iter().enumerate() {
            outbox.put64(8 * index, *count);
        }
        for (index, count) in self.narrow.iter().enumerate() {
            outbox.put32(8 * WIDE_COUNTERS + 4 * index, *count);
        }
        outbox
    }
}
