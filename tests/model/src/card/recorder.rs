// SPDX-License-Identifier: MIT OR Apache-2.0

//! An exact record of what a driver tells the card, for comparing one driver with another.

use super::Card;
use crate::bytes::Fields;
use crate::firmware::Command;
use crate::pci::Region;
use crate::queues::Qp;
use crate::transport::PREFETCH_REACH;
use std::time::Duration;

const MAX_LINES: usize = 1 << 20;

#[derive(Default)]
pub struct Recording {
    pub lines: Vec<(Duration, String)>,
    pub overflowed: bool,
}

impl Card {
    pub fn record(&mut self, line: impl FnOnce(&Self) -> String) {
        if let Some(mut recording) = self.recording.take() {
            if recording.lines.len() < MAX_LINES {
                recording.lines.push((self.now, line(self)));
            } else {
                recording.overflowed = true;
            }
            self.recording = Some(recording);
        }
    }

    pub fn record_command(&mut self, command: &Command, status: u8) {
        // What the driver has restored after reset, and what it has added since.
        if matches!(command.name(), "RUN_FW" | "MAP_EQ" | "CLOSE_HCA") {
            self.record(|card| {
                let mut header = [0; 256];
                card.config.read(0, &mut header, false);
                format!("config {}", hex::encode(header))
            });
        }
        self.record(|_| {
            let used = command
                .inbox
                .iter()
                .rposition(|byte| *byte != 0)
                .unwrap_or(0)
                + 1;
            let inbox = command.inbox.get(..used).unwrap_or_default();
            let (words, order) = (
                hex::encode(command.register),
                hex::encode(&command.write_order),
            );
            format!(
                "command {} {status} {words} {order} {}",
                command.name(),
                hex::encode(inbox)
            )
        });
    }

    pub fn record_write(&mut self, region: Region, offset: u64, data: &[u8]) {
        let bar = if region == Region::Registers { 0 } else { 2 };
        self.record(|_| format!("write {bar} {offset} {}", hex::encode(data)));
    }

    fn kernel_qp(&self, number: u32) -> Option<&Qp> {
        self.qp(number).filter(|qp| qp.is_kernels())
    }

    /// User programs build their own descriptors, which say nothing about the driver.
    pub fn record_descriptor(&mut self, kind: &str, number: u32, descriptor: &[u8]) {
        if self.recording.is_some() && self.kernel_qp(number).is_some() {
            self.record(|_| format!("{kind} {number} {}", hex::encode(descriptor)));
        }
    }

    /// The first word of each cache line that the card could prefetch. A control segment is
    /// reduced to whether it belongs to the card.
    pub fn record_headroom(&mut self, number: u32) {
        let Some(qp) = self.kernel_qp(number).filter(|_| self.recording.is_some()) else {
            return;
        };
        let (queue, mut words) = (qp.send, Vec::new());
        for ahead in 0..(PREFETCH_REACH / queue.stride) as u16 {
            let counter = queue.next.wrapping_add(ahead);
            let mut slot = self
                .read_buffer(qp.pages, queue.offset_of(counter), queue.stride)
                .unwrap_or_default();
            let is_handed_over = queue.is_handed_over(counter, &slot);
            slot.put32(0, is_handed_over.into());
            words.extend(slot.chunks(64).flat_map(|line| line.array::<4>(0)));
        }
        self.record_descriptor("headroom", number, &words);
    }
}
