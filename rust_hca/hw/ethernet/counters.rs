// SPDX-License-Identifier: GPL-2.0

//! What an Ethernet port counts.

use crate::hw::{
    command::{Command, Destination, Opcode, Reply},
    layout::{layout, Field},
};
use kernel::prelude::*;

layout! {
    /// Eight 64-bit words for each priority.
    #[doc(alias = "mlx4_en_stat_out_flow_control_mbox")]
    struct PauseDump[0x200] {}
}

/// The reply to DUMP_ETH_STATS: 64-bit counters, and then a few of 32 bits.
///
/// It is too large for the stack, so it has no room until [`Self::new`] gives it some.
#[derive(Default)]
#[doc(alias = "mlx4_en_stat_out_mbox")]
pub(crate) struct CounterDump(KVec<u8>);

impl Reply for CounterDump {
    fn destination(&mut self) -> Destination<'_> {
        Destination::Mailbox(&mut self.0)
    }
}

/// Frames are counted by their tag's priority, and after those come the ones without a tag.
pub(crate) const CLASSES: usize = 9;
pub(crate) const PRIORITIES: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Direction {
    Receive,
    Send,
}

/// What is counted for each direction and class.
#[derive(Clone, Copy)]
pub(crate) enum Traffic {
    /// Frames of up to 64, 127, 255, 511, 1023, 1518, 1522 and 1548 bytes, and up to the MTU.
    #[doc(alias("R64_prio_0", "T64_prio_0"))]
    BySize(usize),
    #[doc(alias("RGIANT_prio_0", "TGIANT_prio_0"))]
    Giants,
    #[doc(alias("RBCAST_prio_0", "TBCAST_prio_0"))]
    Broadcasts,
    #[doc(alias("MCAST_prio_0", "TMCAST_prio_0"))]
    Multicasts,
    #[doc(alias("ROCT_prio_0", "TOCT_prio_0"))]
    Bytes,
    #[doc(alias("RTOT_prio_0", "TTOT_prio_0"))]
    Frames,
}

/// What is counted once, by its index in the dump. All but the last are of received frames.
#[derive(Clone, Copy)]
pub(crate) enum Trouble {
    #[doc(alias = "RInRangeLengthErr")]
    WrongLengthField = 175,
    #[doc(alias = "ROutRangeLengthErr")]
    LengthFieldOutOfRange = 176,
    #[doc(alias = "RFrmTooLong")]
    TooLong = 177,
    #[doc(alias = "PCS")]
    BadSymbols = 178,
    #[doc(alias = "RJBBR")]
    Jabbers = 369,
    #[doc(alias = "RCRC")]
    BadFcs = 370,
    #[doc(alias = "RRUNT")]
    Runts = 371,
    #[doc(alias = "RSHORT")]
    TooShort = 372,
    #[doc(alias = "RDROP")]
    Dropped = 373,
    #[doc(alias = "RdropOvflw")]
    NoBuffer = 374,
    #[doc(alias = "RdropLength")]
    DroppedForLength = 375,
    #[doc(alias = "TDROP")]
    NotSent = 377,
}

impl Traffic {
    pub(crate) const SIZES: usize = 9;

    /// Its index in the dump.
    pub(crate) fn index(self, direction: Direction, class: usize) -> usize {
        // What is sent has one more class, for loopback.
        let (start, classes) = match direction {
            Direction::Receive => (0, CLASSES),
            Direction::Send => (179, CLASSES + 1),
        };
        // Thirteen rows have one counter for each class, and the last two have three.
        let (row, column) = match self {
            Self::BySize(size) => (size, class),
            Self::Giants => (9, class),
            Self::Broadcasts => (10, class),
            Self::Multicasts => (11, class),
            Self::Bytes => (13, 3 * class + 2),
            Self::Frames => (16, 3 * class),
        };
        start + row * classes + column
    }
}

impl CounterDump {
    const WIDE: usize = Trouble::Jabbers as usize;
    pub(crate) const COUNTERS: usize = Trouble::NotSent as usize + 1;

    pub(crate) fn new() -> Result<Self> {
        const SIZE: usize = 0xbb0;
        Ok(Self(KVec::from_elem(0, SIZE, GFP_KERNEL)?))
    }

    /// Counter `index`, which is below [`Self::COUNTERS`], and the mask of its bits.
    pub(crate) fn counter(&self, index: usize) -> (u64, u64) {
        match index.checked_sub(Self::WIDE) {
            None => (u64::load(&self.0, 8 * index), u64::MAX),
            Some(narrow) => {
                let value = u32::load(&self.0, 8 * Self::WIDE + 4 * narrow);
                (value.into(), u32::MAX.into())
            }
        }
    }
}

impl PauseDump {
    pub(crate) const COUNTERS: usize = Self::SIZE / 8;

    /// Where the count of pause frames is. The time spent paused and the number of pauses follow.
    pub(crate) fn index(direction: Direction, priority: usize) -> usize {
        8 * priority + if direction == Direction::Send { 3 } else { 0 }
    }

    /// As [`CounterDump::counter`].
    pub(crate) fn counter(&self, index: usize) -> (u64, u64) {
        (u64::load(&self.0, 8 * index), u64::MAX)
    }
}

fn command<R>(port: u8, flags: u32, reset: bool) -> Command<'static, R> {
    Command::new(Opcode::DumpEthStats)
        .input_modifier(flags | (u32::from(reset) << 8) | u32::from(port))
}

pub(crate) fn dump(port: u8, reset: bool) -> Command<'static, CounterDump> {
    command(port, 0, reset)
}

pub(crate) fn dump_pauses(port: u8, reset: bool) -> Command<'static, PauseDump> {
    #[doc(alias = "MLX4_DUMP_ETH_STATS_FLOW_CONTROL")]
    const FLOW_CONTROL: u32 = 1 << 12;
    command(port, FLOW_CONTROL, reset)
}
