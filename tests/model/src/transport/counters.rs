// SPDX-License-Identifier: MIT OR Apache-2.0

//! The transport's error counters, and the traffic counters that QPs are assigned to.

use super::completion::Completion;
use super::Engine;
use crate::bytes::Fields;
use crate::command::{Command, Outcome, Reply};
use crate::frame::Frame;
use crate::packet::Packet;
use crate::profile::COUNTERS;
use std::collections::BTreeMap;

#[derive(Clone, Copy, Default)]
struct Traffic {
    frames: u64,
    bytes: u64,
}

impl Traffic {
    fn add_frame(&mut self, frame: &Frame) {
        self.frames += 1;
        self.bytes += frame.wire_length() as u64;
    }

    fn add(&mut self, packet: &Packet) {
        self.frames += u64::from(packet.frames_for(packet.payload.len()));
        self.bytes += packet.payload.len() as u64;
    }
}

#[derive(Default)]
pub struct Counters {
    /// By offset in the DIAG_RPRT mailbox.
    errors: BTreeMap<usize, u32>,
    /// Received and sent, by counter index.
    traffic: BTreeMap<u8, (Traffic, Traffic)>,
}

impl Counters {
    fn bump(&mut self, offset: usize) {
        let count = self.errors.entry(offset).or_default();
        *count = count.wrapping_add(1);
    }

    pub(super) fn count_error(&mut self, is_requester: bool, syndrome: u8) {
        self.bump(match (syndrome, is_requester) {
            (0x01, false) => 0x00,
            (0x01, true) => 0x04,
            (0x02, false) => 0x08,
            (0x02, true) => 0x0c,
            (0x04, false) => 0x18,
            (0x04, true) => 0x1c,
            (0x05, false) => 0x20,
            (0x05, true) => 0x24,
            (0x06, true) => 0x2c,
            (0x12, true) => 0x44,
            (0x12, false) => 0x48,
            (0x13, true) => 0x4c,
            (0x13, false) => 0x50,
            (0x14, true) => 0x54,
            (0x15, true) => 0x5c,
            (0x16, true) => 0x64,
            _ => return,
        });
    }

    pub(super) fn count_completion(&mut self, completion: &Completion) {
        if let Some(syndrome) = completion.syndrome() {
            self.count_error(completion.is_send(), syndrome);
        }
    }

    pub(super) fn count_not_ready(&mut self, is_requester: bool) {
        self.bump(if is_requester { 0x6c } else { 0x68 });
    }

    pub(super) fn count_out_of_sequence(&mut self, is_requester: bool) {
        self.bump(if is_requester { 0x104 } else { 0x100 });
    }

    pub(super) fn count_dropped_datagram(&mut self) {
        self.bump(0x118);
    }

    pub(super) fn count_received(&mut self, counter: u8, packet: &Packet) {
        self.traffic.entry(counter).or_default().0.add(packet);
    }

    pub(super) fn count_received_frame(&mut self, counter: u8, frame: &Frame) {
        self.traffic.entry(counter).or_default().0.add_frame(frame);
    }

    pub(super) fn count_sent_frame(&mut self, counter: u8, frame: &Frame) {
        self.traffic.entry(counter).or_default().1.add_frame(frame);
    }

    pub(super) fn count_sent(&mut self, counter: u8, packet: &Packet) {
        self.traffic.entry(counter).or_default().1.add(packet);
    }
}

impl Engine {
    pub fn diag_rprt(&mut self, command: &Command) -> Outcome {
        const TRANSPORT_ERRORS: u8 = 2;
        require!(
            command.op_modifier == TRANSPORT_ERRORS,
            UnknownCommand,
            "opcode modifier {}",
            command.op_modifier
        );
        let mut outbox = vec![0; 0x200];
        outbox.put32(0x1a0, self.queues.cq_overruns);
        for (offset, count) in &self.counters.errors {
            outbox.put32(*offset, *count);
        }
        Ok(Reply::Mailbox(outbox))
    }

    pub fn query_if_stat(&mut self, command: &Command) -> Outcome {
        const RESET: u32 = 1 << 31;
        require!(
            self.board.profile.third_generation,
            UnknownCommand,
            "this card has no counters"
        );
        let index = command.in_modifier & !RESET;
        require!(index < COUNTERS, ReservedObject, "there is no such counter");
        let counter = self.counters.traffic.entry(index as u8).or_default();
        let (received, sent) = if command.in_modifier & RESET != 0 {
            std::mem::take(counter)
        } else {
            *counter
        };
        let mut outbox = vec![0; 48];
        for (offset, value) in
            (16..)
                .step_by(8)
                .zip([received.frames, received.bytes, sent.frames, sent.bytes])
        {
            outbox.put64(offset, value);
        }
        Ok(Reply::Mailbox(outbox))
    }
}
