// SPDX-License-Identifier: MIT OR Apache-2.0

//! Completion entries, the error state, and flushing.

use super::descriptor::{self, Buffer};
use super::{Engine, Qp, QpState};
use crate::bytes::Fields;
use crate::clock::Timer;
use crate::memory::{Access, AccessError, Accessor};
use crate::packet::Syndrome;
use crate::queues::{Event, EventKind};
use crate::violation::{Checked, Violation};
use std::collections::BTreeSet;
use std::time::Duration;

const IS_SEND: u8 = 0x40;
const OPCODE_ERROR: u8 = 0x1e;
const FIRST_POLL: Duration = Duration::from_millis(1);
const SLOWEST_POLL: Duration = Duration::from_millis(64);

/// A completion entry.
#[derive(Clone, Copy)]
pub struct Completion {
    pub entry: [u8; 32],
    pub solicited: bool,
}

impl Completion {
    pub fn new(qp: u32, index: u16, opcode: u8, length: usize) -> Self {
        let mut entry = [0; 32];
        entry.put32(0, qp);
        entry.put32(20, length as u32);
        entry.put16(24, index);
        entry.put8(31, opcode);
        Self {
            entry,
            solicited: false,
        }
    }

    pub fn failure(qp: u32, index: u16, syndrome: Syndrome) -> Self {
        let mut completion = Self::new(qp, index, OPCODE_ERROR, 0);
        completion.entry.put8(27, syndrome as u8);
        completion.solicited = true;
        completion
    }

    pub fn of_send(mut self) -> Self {
        self.entry[31] |= IS_SEND;
        self
    }

    pub fn is_send(&self) -> bool {
        self.entry[31] & IS_SEND != 0
    }

    /// The syndrome of an error completion.
    pub fn syndrome(&self) -> Option<u8> {
        (self.entry[31] & 0x1f == OPCODE_ERROR).then_some(self.entry[27])
    }
}

/// A receive descriptor that the card has taken.
pub struct Receive {
    pub index: u16,
    pub buffers: Vec<Buffer>,
    pub cq: u32,
    pub who: Accessor,
}

/// Posting a receive rings no doorbell, so firmware polls the QPs that are in error.
#[derive(Default)]
pub struct FlushPoll {
    qps: BTreeSet<u32>,
    interval: Duration,
    deadline: Duration,
}

impl Engine {
    /// A QP whose completion is lost cannot go on.
    pub(super) fn complete(&mut self, qp: u32, cq: u32, completion: Completion) {
        self.counters.count_completion(&completion);
        let result = self
            .queues
            .push_completion(cq, completion.entry, completion.solicited);
        if self.board.journal.note(result) != Some(true) {
            self.fail_qp_with(qp, EventKind::QpFatal);
        }
    }

    /// The syndrome for a failed memory access. Broken tables are a violation as well.
    pub(super) fn blame(&mut self, error: AccessError, syndrome: Syndrome) -> Syndrome {
        if let AccessError::Violated(violation) = error {
            self.board.journal.violate(violation);
        }
        syndrome
    }

    /// Writes `data` to `buffers`, after skipping their first `skip` bytes.
    pub(super) fn scatter(
        &mut self,
        who: Accessor,
        buffers: &[Buffer],
        mut skip: usize,
        data: &[u8],
    ) -> Result<(), Syndrome> {
        if skip + data.len() > buffers.iter().map(|buffer| buffer.length).sum() {
            return Err(Syndrome::LocalLength);
        }
        let (mut extents, mut remaining) = (Vec::new(), data.len());
        let mut resolve = |buffer: &Buffer| {
            let skipped = skip.min(buffer.length);
            let length = remaining.min(buffer.length - skipped);
            (skip, remaining) = (skip - skipped, remaining - length);
            match length {
                0 => Ok(()),
                _ => self.queues.memory.resolve(
                    who,
                    Access::LocalWrite,
                    buffer.key,
                    buffer.address.wrapping_add(skipped as u64),
                    length,
                    &mut extents,
                ),
            }
        };
        let result = buffers.iter().try_for_each(&mut resolve);
        let result = result.and_then(|()| Ok(self.queues.memory.write_extents(&extents, data)?));
        result.map_err(|error| self.blame(error, Syndrome::LocalProtection))
    }

    /// Takes a descriptor from the QP's own receive queue, or from `srq`.
    pub(super) fn take_receive(&mut self, number: u32, srq: Option<u32>) -> Option<Receive> {
        let qp = self.qp(number)?;
        let (mut who, mut cq) = (qp.accessor(), qp.receive_cq());
        let is_kernels = qp.is_kernels() && qp.srq().is_some();
        let taken = match srq {
            None => self.take_own_receive(number),
            Some(srq) => {
                let shared = self.queues.srqs.get(&srq)?;
                who.pd = shared.pd();
                if qp.srq().is_none() {
                    cq = shared.xrc()?.1;
                }
                self.queues.take_shared_receive(srq, is_kernels)
            }
        };
        let (index, list) = self.board.journal.note(taken)??;
        self.record_descriptor("receive", number, &list);
        Some(Receive {
            index,
            buffers: descriptor::scatter_list(&list),
            cq,
            who,
        })
    }

    pub(super) fn posted_receives(&self, qp: &Qp) -> Checked<u16> {
        let (number, queue) = (qp.number, qp.receive);
        let posted =
            (self.board.bus.read_record(qp.receive_record())? as u16).wrapping_sub(queue.next);
        require!(
            posted <= queue.size || !qp.is_kernels(),
            Doorbell,
            "QP {number:#x} has {posted} receives posted to a ring of {}",
            queue.size
        );
        Ok(posted)
    }

    /// The next descriptor of the QP's own receive queue.
    pub(super) fn peek_receive(&self, qp: &Qp) -> Checked<Option<Vec<u8>>> {
        let (queue, memory) = (qp.receive, &self.queues.memory);
        (queue.size > 0 && self.posted_receives(qp)? > 0)
            .then(|| memory.read_buffer(qp.pages, queue.offset_of(queue.next), queue.stride))
            .transpose()
    }

    fn take_own_receive(&mut self, number: u32) -> Checked<Option<(u16, Vec<u8>)>> {
        let Some(qp) = self.qp(number) else {
            return Ok(None);
        };
        let (queue, Some(list)) = (qp.receive, self.peek_receive(qp)?) else {
            return Ok(None);
        };
        if let Some(qp) = self.qp_mut(number) {
            qp.receive.next = queue.next.wrapping_add(1);
        }
        Ok(Some((queue.next, list)))
    }

    /// Tells the owner through an event, unless the QP has failed already.
    pub(super) fn fail_qp_with(&mut self, number: u32, event: EventKind) {
        if self.qp(number).is_some_and(|qp| qp.state != QpState::Error) {
            self.queues.raise(Event::about(event, number));
            self.fail_qp(number);
        }
    }

    pub(super) fn fail_qp_for(&mut self, number: u32, violation: Violation) {
        self.board.journal.violate(violation);
        self.fail_qp_with(number, EventKind::QpFatal);
    }

    /// Moves a QP to the error state, and flushes its queues.
    pub fn fail_qp(&mut self, number: u32) {
        let Some(qp) = self.qp_mut(number).filter(|qp| qp.state != QpState::Error) else {
            return;
        };
        qp.state = QpState::Error;
        qp.requester.abandon();
        let (has_srq, has_receive_queue) = (qp.srq().is_some(), qp.receive.size > 0);
        self.flush_sends(number);
        if has_srq {
            self.queues
                .raise(Event::about(EventKind::LastReceive, number));
        }
        if has_receive_queue {
            self.flush_receives(number);
            self.flush_poll.qps.insert(number);
            self.schedule_flush_poll(FIRST_POLL);
        }
    }

    /// Returns whether there was anything to flush.
    fn flush_receives(&mut self, number: u32) -> bool {
        let size = self.qp(number).map_or(0, |qp| qp.receive.size);
        let flush_one = |_: &u16| {
            let receive = self.take_receive(number, None);
            receive
                .map(|receive| {
                    self.complete(
                        number,
                        receive.cq,
                        Completion::failure(number, receive.index, Syndrome::Flushed),
                    )
                })
                .is_some()
        };
        (0..size).take_while(flush_one).count() > 0
    }

    fn schedule_flush_poll(&mut self, interval: Duration) {
        self.flush_poll.interval = interval;
        let deadline = self.flush_poll.deadline;
        if deadline <= self.board.clock.now() || deadline > self.board.clock.now() + interval {
            self.flush_poll.deadline = self.board.clock.start_timer(interval, Timer::FlushPoll);
        }
    }

    pub fn poll_failed_qps(&mut self, deadline: Duration) {
        if deadline != self.flush_poll.deadline || !self.queues.is_running() {
            return;
        }
        let mut interval = SLOWEST_POLL.min(self.flush_poll.interval * 2);
        for number in self.flush_poll.qps.clone() {
            if self.qp(number).is_none_or(|qp| qp.state != QpState::Error) {
                self.flush_poll.qps.remove(&number);
            } else if self.flush_receives(number) {
                interval = FIRST_POLL;
            }
        }
        if !self.flush_poll.qps.is_empty() {
            self.schedule_flush_poll(interval);
        }
    }
}
