// SPDX-License-Identifier: MIT OR Apache-2.0

//! Event, completion and shared receive queues, multicast groups, and their commands.

mod cq;
mod eq;
mod event;
mod multicast;
mod ring;
mod srq;

pub use event::{Event, EventKind};
pub use multicast::Member;
pub use srq::Srq;

use crate::board::Board;
use crate::memory::{LentMemory, Memory};
use cq::Cq;
use eq::EventQueues;
use multicast::MulticastTable;
use std::collections::BTreeMap;

pub struct Queues {
    board: Board,
    pub memory: Memory,
    pub events: EventQueues,
    pub cqs: BTreeMap<u32, Cq>,
    pub srqs: BTreeMap<u32, Srq>,
    pub multicast: MulticastTable,
    pub cq_overruns: u32,
    /// After a catastrophic error.
    pub is_halted: bool,
}

impl Queues {
    pub fn new(board: &Board, lent: LentMemory) -> Self {
        Self {
            board: board.clone(),
            memory: Memory::new(board, lent),
            events: EventQueues::default(),
            cqs: BTreeMap::new(),
            srqs: BTreeMap::new(),
            multicast: MulticastTable::default(),
            cq_overruns: 0,
            is_halted: false,
        }
    }

    /// Whether the card can move data and write to its queues.
    pub fn is_running(&self) -> bool {
        !self.is_halted && self.board.bus.is_master()
    }
}
