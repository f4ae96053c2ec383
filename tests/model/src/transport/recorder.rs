// SPDX-License-Identifier: MIT OR Apache-2.0

//! The kernel's descriptors, for the exact record.

use super::prefetch::REACH as PREFETCH_REACH;
use super::{Engine, Qp};
use crate::bytes::Fields;

impl Engine {
    fn kernel_qp(&self, number: u32) -> Option<&Qp> {
        self.qp(number).filter(|qp| qp.is_kernels())
    }

    /// User programs build their own descriptors, which say nothing about the driver.
    pub fn record_descriptor(&mut self, kind: &str, number: u32, descriptor: &[u8]) {
        if self.board.journal.is_recording() && self.kernel_qp(number).is_some() {
            self.board
                .journal
                .record(|| format!("{kind} {number} {}", hex::encode(descriptor)));
        }
    }

    /// The first word of each cache line that the card could prefetch. A control segment is
    /// reduced to whether it belongs to the card.
    pub fn record_headroom(&mut self, number: u32) {
        let Some(qp) = self
            .kernel_qp(number)
            // `mlx4_en` stamps a new ring only after its QP is ready.
            .filter(|qp| self.board.journal.is_recording() && !qp.is_ethernet())
        else {
            return;
        };
        let (queue, mut words) = (qp.send, Vec::new());
        for ahead in 0..(PREFETCH_REACH / queue.stride) as u16 {
            let counter = queue.next.wrapping_add(ahead);
            let mut slot = self
                .queues
                .memory
                .read_buffer(qp.pages, queue.offset_of(counter), queue.stride)
                .unwrap_or_default();
            let is_handed_over = queue.is_handed_over(counter, &slot);
            slot.put32(0, is_handed_over.into());
            words.extend(slot.chunks(64).flat_map(|line| line.array::<4>(0)));
        }
        self.record_descriptor("headroom", number, &words);
    }
}
