// SPDX-License-Identifier: MIT OR Apache-2.0

//! Send doorbells that wait for the engine: first on the chip, then in the link table's pages,
//! and when those are full or absent, in the stalled writer.

use super::Doorbells;
use crate::command::{Command, Outcome, Reply};
use crate::memory::Memory;
use crate::transport::Engine;
use crate::violation::Checked;
use std::collections::VecDeque;

/// Each holds QP numbers, oldest first.
#[derive(Default)]
pub struct DoorbellQueue {
    fifo: VecDeque<u32>,
    stalled: VecDeque<u32>,
}

impl DoorbellQueue {
    /// Doorbells move up as soon as there is room, so an empty FIFO has nothing behind it.
    pub fn is_empty(&self) -> bool {
        self.fifo.is_empty()
    }
}

impl Doorbells {
    pub(super) fn enqueue_doorbell(&mut self, engine: &mut Engine, qp: u32) -> Checked {
        if !self.is_paused && self.queue.is_empty() {
            engine.wake(qp);
        } else if !self.queue.stalled.is_empty() || !self.place_doorbell(qp)? {
            self.board.journal.stats().doorbells_stalled += 1;
            self.queue.stalled.push_back(qp);
        }
        Ok(())
    }

    /// Returns whether there was room.
    fn place_doorbell(&mut self, qp: u32) -> Checked<bool> {
        if self.queue.fifo.len() < self.board.profile.doorbell_fifo {
            self.queue.fifo.push_back(qp);
            return Ok(true);
        }
        self.link_table.spill(qp)
    }

    /// Hands up to `limit` waiting doorbells to the engine.
    pub fn serve_doorbells(&mut self, engine: &mut Engine, limit: usize) {
        for _ in 0..limit {
            let Some(qp) = engine
                .queues
                .is_running()
                .then(|| self.queue.fifo.pop_front())
                .flatten()
            else {
                return;
            };
            engine.wake(qp);
            let result = self.refill_fifo();
            self.board.journal.note(result);
        }
    }

    fn refill_fifo(&mut self) -> Checked {
        if let Some(qp) = self.link_table.drain()? {
            self.queue.fifo.push_back(qp);
        }
        while let Some(&qp) = self.queue.stalled.front() {
            if !self.place_doorbell(qp)? {
                break;
            }
            self.queue.stalled.pop_front();
        }
        Ok(())
    }

    pub fn config_link_table(&mut self, memory: &mut Memory, command: &Command) -> Outcome {
        let mut recalled = self.link_table.configure(memory, command)?;
        recalled.append(&mut self.queue.stalled);
        self.queue.stalled = recalled;
        Ok(Reply::Done)
    }
}
