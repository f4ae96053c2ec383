// SPDX-License-Identifier: MIT OR Apache-2.0

//! QPs and the data path. A whole message moves at once: the requester turns a descriptor into a
//! packet, the fabric carries it to a responder, and a response comes straight back.

mod addressing;
mod completion;
mod counters;
mod datagram;
mod descriptor;
mod ethernet;
mod in_flight;
mod migration;
mod offload;
mod prefetch;
mod qp;
mod qp_commands;
mod recorder;
mod requester;
mod responder;
mod roce;
mod rules;
mod tuning;

pub use descriptor::descriptor_size;
pub use ethernet::Transmission;
pub use qp::{Qp, QpState};
pub use requester::Step;
pub use roce::RoceFrame;

use crate::board::Board;
use crate::management::{Notice, Ports};
use crate::memory::LentMemory;
use crate::queues::Queues;
use completion::FlushPoll;
use counters::Counters;
use qp::{Migration, Path};
use rules::RuleTable;
use std::collections::{BTreeMap, VecDeque};

pub struct Engine {
    board: Board,
    pub queues: Queues,
    pub ports: Ports,
    /// By table index. A QP in the RESET state has no entry.
    pub qps: BTreeMap<u32, Qp>,
    pub special_qps: Option<u32>,
    /// QPs whose send queues may have work.
    runnable: VecDeque<u32>,
    flush_poll: FlushPoll,
    counters: Counters,
    pub rules: RuleTable,
    /// As CONFIG_DEV has set them.
    pub roce_udp_port: u16,
    pub vxlan_udp_port: u16,
    roce_frames: VecDeque<RoceFrame>,
}

impl Engine {
    pub fn new(board: &Board) -> Self {
        Self {
            board: board.clone(),
            queues: Queues::new(board, LentMemory::default()),
            ports: Ports::new(board),
            qps: BTreeMap::new(),
            special_qps: None,
            runnable: VecDeque::new(),
            flush_poll: FlushPoll::default(),
            counters: Counters::default(),
            rules: RuleTable::default(),
            roce_udp_port: 0,
            vxlan_udp_port: 4789, // chosen
            roce_frames: VecDeque::new(),
        }
    }

    /// Forgets all that lives from INIT_HCA to CLOSE_HCA.
    pub fn close(&mut self) {
        let lent = std::mem::take(&mut self.queues.memory.lent);
        self.queues = Queues::new(&self.board, lent);
        self.ports.close();
        self.qps.clear();
        self.special_qps = None;
        self.runnable.clear();
        (self.flush_poll, self.counters, self.rules) = Default::default();
    }

    /// How many QPs wait for a turn that they can have.
    pub fn runnable(&self) -> usize {
        if self.queues.is_running() {
            self.runnable.len()
        } else {
            0
        }
    }

    /// Passes the ports' events and traps on to the host.
    pub fn deliver_notices(&mut self) {
        while let Some(notice) = self.ports.take_notice() {
            match notice {
                Notice::Event(event) => {
                    self.queues.raise(event);
                }
                Notice::Smp(packet) if self.queues.is_running() => {
                    self.receive_datagram(&packet, false)
                }
                Notice::Smp(_) => {}
            }
        }
    }
}
