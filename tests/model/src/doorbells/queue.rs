// SPDX-License-Identifier: MIT OR Apache-2.0

//! Send doorbells that wait for the engine: first on the chip, then in the link table's pages,
//! and when those are full or absent, in the stalled writer.

use crate::card::Card;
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

impl Card {
    pub(super) fn enqueue_doorbell(&mut self, qp: u32) -> Checked {
        if !self.engine_paused && self.hca.doorbells.is_empty() {
            self.wake(qp);
        } else if !self.hca.doorbells.stalled.is_empty() || !self.place_doorbell(qp)? {
            self.stats.doorbells_stalled += 1;
            self.hca.doorbells.stalled.push_back(qp);
        }
        Ok(())
    }

    /// Returns whether there was room.
    fn place_doorbell(&mut self, qp: u32) -> Checked<bool> {
        if self.hca.doorbells.fifo.len() < self.profile.doorbell_fifo {
            self.hca.doorbells.fifo.push_back(qp);
            return Ok(true);
        }
        self.spill(qp)
    }

    /// Hands up to `limit` waiting doorbells to the engine.
    pub fn serve_doorbells(&mut self, limit: usize) {
        for _ in 0..limit {
            let Some(qp) = self
                .is_running()
                .then(|| self.hca.doorbells.fifo.pop_front())
                .flatten()
            else {
                return;
            };
            self.wake(qp);
            let result = self.refill_fifo();
            self.note(result);
        }
    }

    fn refill_fifo(&mut self) -> Checked {
        if let Some(qp) = self.drain()? {
            self.hca.doorbells.fifo.push_back(qp);
        }
        while let Some(&qp) = self.hca.doorbells.stalled.front() {
            if !self.place_doorbell(qp)? {
                break;
            }
            self.hca.doorbells.stalled.pop_front();
        }
        Ok(())
    }

    /// Takes back what is spilled, so that the pages can go.
    pub(super) fn recall_spilled(&mut self) -> Checked {
        let mut recalled = VecDeque::new();
        while let Some(qp) = self.drain()? {
            recalled.push_back(qp);
        }
        recalled.append(&mut self.hca.doorbells.stalled);
        self.hca.doorbells.stalled = recalled;
        Ok(())
    }
}
