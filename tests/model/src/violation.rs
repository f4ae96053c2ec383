// SPDX-License-Identifier: MIT OR Apache-2.0

//! What silicon would punish a driver for.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// The command register was misused: GO, toggle, token, or too many commands at once.
    CommandProtocol,
    /// A command came in the wrong firmware state.
    CommandState,
    UnknownCommand,
    /// A field is outside what the card reported that it can do.
    BadParameter,
    /// A DMA address is misaligned, unmapped or read-only, or bus mastering is off.
    DmaAddress,
    /// An object number is reserved for firmware, or beyond its table.
    ReservedObject,
    /// An object was created twice, is missing, or was destroyed while in use.
    ObjectState,
    /// A context's or an MTT entry's ICM is not mapped.
    IcmUnmapped,
    /// ICM was unmapped under a live object.
    IcmInUse,
    /// A host page or an ICM address was lent twice.
    IcmOverlap,
    /// The host unmapped memory that the card still owns.
    MemoryInUse,
    MttOverlap,
    /// An MTT entry is not present, is misaligned for its page size, or changed while in use.
    MttEntry,
    /// Objects or lent memory were left behind at a closing command.
    LiveObjects,
    /// A port, the special QPs or an EQ was opened or closed out of order.
    Order,
    /// A control register was touched before a reset had ended and config space was restored.
    ResetAccess,
    /// The ownership word or the reset semaphore was not respected.
    Ownership,
    /// There is no such register, or it does not take that width.
    Register,
    /// A doorbell came through a UAR that does not own the queue.
    ForeignDoorbell,
    /// A kernel queue's doorbell or doorbell record is malformed, or its index is impossible.
    Doorbell,
    /// BlueFlame writes were interleaved, out of turn, or differ from the descriptor in the ring.
    BlueFlame,
    /// A kernel send ring lacks headroom, or has old descriptors within the prefetcher's reach.
    Prefetch,
    /// A kernel descriptor lacks a bit that the card needs, or has a wrong packet header.
    Descriptor,
    /// A QP's scheduling queue, static rate or flow control is not one that cards are given.
    Tuning,
    /// Frames are steered to a QP that cannot take them, a rule outlives its QP, or RSS QPs are
    /// misaligned.
    Steering,
    /// An EQ's consumer index is impossible, an EQ overflows, or an event has nowhere to go.
    EventQueue,
    /// INTx was left asserted, with only the INTx-disable bit to hold it back.
    Interrupt,
    LinkTable,
}

#[derive(Clone, Debug)]
pub struct Violation {
    pub rule: Rule,
    pub detail: String,
}

pub type Checked<T = ()> = Result<T, Violation>;

impl fmt::Display for Violation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}: {}", self.rule, self.detail)
    }
}

macro_rules! violation {
    ($rule:ident, $($detail:tt)+) => {
        $crate::violation::Violation {
            rule: $crate::violation::Rule::$rule,
            detail: format!($($detail)+),
        }
    };
}

/// Returns a violation of `$rule` unless `$condition` holds.
macro_rules! require {
    ($condition:expr, $rule:ident, $($detail:tt)+) => {
        if !$condition {
            return Err(violation!($rule, $($detail)+).into());
        }
    };
}
