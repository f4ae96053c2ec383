// SPDX-License-Identifier: MIT OR Apache-2.0

//! The send queue: fetching, executing, retrying and completing requests.

use super::completion::Completion;
use super::descriptor::{self, descriptor_size, Action, Buffer, Data, Request};
use super::in_flight::{InFlight, ReadReply, Started};
use super::prefetch::Prefetcher;
use super::roce::Awaited;
use super::{Engine, Qp, QpState, Transmission};
use crate::clock::Timer;
use crate::memory::{Access, AccessError, Accessor};
use crate::packet::{Operation, Packet, Response, Service, Syndrome};
use crate::violation::Checked;
use std::time::Duration;

#[derive(Default)]
pub struct Requester {
    /// The descriptor at the head of the queue, from its fetch to its completion.
    current: Option<Vec<u8>>,
    /// The message in flight: its length, the PSN after it, and where its reply goes.
    length: usize,
    next_psn: u32,
    reply_buffers: Option<Vec<Buffer>>,
    /// Empty between the QP's turns.
    pub(super) in_flight: InFlight,
    pub(super) awaited: Option<Awaited>,
    /// When to try again. An infinite timeout waits until `Duration::MAX`.
    waiting_until: Option<Duration>,
    retries: u32,
    rnr_retries: u32,
    /// A doorbell has come since the queue was last found empty. Without one the card never looks
    /// at the ring, which the C driver leaves uninitialised for an XRC target.
    rung: bool,
    queued: bool,
}

impl Requester {
    pub fn is_idle(&self) -> bool {
        self.current.is_none()
    }

    pub fn abandon(&mut self) {
        self.rung |= !self.is_idle();
        self.forget_current();
    }

    /// An answer has come, so the silence before it is no retry.
    pub(super) fn stop_awaiting(&mut self) {
        self.awaited = None;
        if self.waiting_until.take().is_some() {
            self.retries = self.retries.saturating_sub(1);
        }
    }

    fn forget_current(&mut self) {
        *self = Self {
            in_flight: std::mem::take(&mut self.in_flight),
            rung: self.rung,
            queued: self.queued,
            ..Self::default()
        };
    }
}

pub enum Step {
    /// Nothing more until a doorbell or a timer.
    Idle,
    /// A request finished without leaving the card.
    Finished,
    /// The fabric must carry these, and pass the last response to [`Engine::handle_response`].
    Transmit(Vec<Packet>),
    /// A request has finished, and the fabric must carry its frames.
    Frames(Transmission),
    /// The fabric must carry the RoCE frames, and then call [`Engine::end_roce_message`].
    Roce,
}

/// The wait that an RNR timer code stands for.
fn rnr_delay(code: u8) -> Duration {
    let code = if code == 0 { 32 } else { code };
    let base = if code % 2 == 1 && code > 1 { 15 } else { 10 };
    Duration::from_micros(base << (code / 2))
}

impl Engine {
    /// Takes a doorbell.
    pub fn wake(&mut self, number: u32) {
        if let Some(qp) = self.qp_mut(number) {
            qp.requester.rung = true;
        }
        self.schedule(number);
    }

    /// Gives a QP a turn in the engine.
    pub fn schedule(&mut self, number: u32) {
        if self
            .qp_mut(number)
            .is_some_and(|qp| !std::mem::replace(&mut qp.requester.queued, true))
        {
            self.runnable.push_back(number);
        }
    }

    pub fn next_runnable(&mut self) -> Option<u32> {
        let number = self.runnable.pop_front()?;
        if let Some(qp) = self.qp_mut(number) {
            qp.requester.queued = false;
        }
        Some(number)
    }

    /// The send descriptor with that counter, if the host has handed it over.
    pub fn peek_descriptor(&self, qp: &Qp, counter: u16) -> Checked<Option<Vec<u8>>> {
        let queue = qp.send;
        let word = self
            .queues
            .memory
            .read_buffer(qp.pages, queue.offset_of(counter), 1)?;
        if !queue.is_handed_over(counter, &word) {
            return Ok(None);
        }
        let mut descriptor =
            self.queues
                .memory
                .read_buffer(qp.pages, queue.offset_of(counter), queue.stride)?;
        let size = descriptor_size(&descriptor);
        for block in 1..size.div_ceil(queue.stride) as u16 {
            descriptor.extend(self.queues.memory.read_buffer(
                qp.pages,
                queue.offset_of(counter.wrapping_add(block)),
                queue.stride,
            )?);
        }
        descriptor.truncate(size);
        Ok(Some(descriptor))
    }

    /// Starts the request at the head of the queue from a copy that came through BlueFlame.
    pub fn start_pushed(&mut self, number: u32, descriptor: Vec<u8>) {
        if let Some(qp) = self.qp_mut(number) {
            qp.requester.current = Some(descriptor);
        }
        self.prefetch(number);
        self.schedule(number);
    }

    fn prefetch(&mut self, number: u32) {
        let result = match self.qp(number) {
            Some(qp) if !qp.is_kernels() || !qp.may_prefetch() => Ok(()),
            Some(qp) if qp.is_netdevs => self.prefetch_blocks(number),
            Some(qp) => self.prefetch_descriptors(qp),
            None => Ok(()),
        };
        if let Err(mut violation) = result {
            violation.detail = format!("QP {number:#x}: {}", violation.detail);
            self.board.journal.violate(violation);
        }
    }

    fn prefetch_descriptors(&self, qp: &Qp) -> Checked {
        let prefetcher = Prefetcher {
            size: qp.send.size,
            stride: qp.send.stride,
            read: |counter, length| {
                self.queues
                    .memory
                    .read_buffer(qp.pages, qp.send.offset_of(counter), length)
            },
        };
        prefetcher.advance_to(qp.send.next)
    }

    fn fetch(&mut self, number: u32) -> Option<Vec<u8>> {
        let qp = self.qp(number).filter(|qp| qp.requester.rung)?;
        let fetched = self.peek_descriptor(qp, qp.send.next);
        self.qp_mut(number)?.requester.rung = matches!(fetched, Ok(Some(_)));
        let descriptor = fetched
            .map_err(|violation| self.fail_qp_for(number, violation))
            .ok()??;
        self.board.journal.stats().descriptor_fetches += 1;
        Some(descriptor)
    }

    /// The descriptor to work on next, if the QP's state lets it.
    fn current_descriptor(&mut self, number: u32) -> Option<Vec<u8>> {
        let qp = self.qp_mut(number)?;
        if qp.requester.waiting_until.is_some() {
            return None;
        }
        if let Some(descriptor) = &qp.requester.current {
            return Some(descriptor.clone());
        }
        match qp.state {
            QpState::Error | QpState::SendError => {
                self.flush_sends(number);
                None
            }
            QpState::ReadyToSend => {
                let descriptor = self.fetch(number)?;
                self.qp_mut(number)?.requester.current = Some(descriptor.clone());
                self.prefetch(number);
                Some(descriptor)
            }
            _ => None,
        }
    }

    pub fn step(&mut self, number: u32) -> Step {
        let Some(descriptor) = self.current_descriptor(number) else {
            return Step::Idle;
        };
        if self.qp(number).is_some_and(Qp::is_ethernet) {
            return self.step_ethernet(number, &descriptor);
        }
        if !self.wait_for_earlier(number, &descriptor) {
            return Step::Idle;
        }
        match self.start(number, &descriptor) {
            Ok(packets) if !packets.is_empty() && self.qp(number).is_some_and(Qp::is_roce) => {
                for packet in &packets {
                    self.send_roce_message(number, packet);
                }
                return Step::Roce;
            }
            Ok(packets) if !packets.is_empty() => return Step::Transmit(packets),
            result => self.finish_request(number, result.map(|_| None)),
        }
        Step::Finished
    }

    fn step_ethernet(&mut self, number: u32, descriptor: &[u8]) -> Step {
        let Some(result) = self.send_frames(number, descriptor) else {
            return Step::Idle;
        };
        self.finish_request(
            number,
            result.as_ref().map(|_| None).map_err(|error| *error),
        );
        result.map_or(Step::Finished, Step::Frames)
    }

    /// Lands the reads that the descriptor must not overtake. Returns whether the QP survived.
    fn wait_for_earlier(&mut self, number: u32, descriptor: &[u8]) -> bool {
        let Some(qp) = self.qp(number) else {
            return false;
        };
        let (depth, is_ordered) = (
            qp.requester_depth(),
            descriptor::is_strongly_ordered(descriptor),
        );
        // Both `mlx4_ib` and rdma-core set the bit on every request that changes a key.
        if qp.is_kernels() && descriptor::changes_key(descriptor) && !is_ordered {
            self.board.journal.violate(violation!(
                Descriptor,
                "QP {number:#x} changes a key without strong ordering"
            ));
        }
        if is_ordered || descriptor::is_fenced(descriptor) {
            self.land(number, 0);
        } else if descriptor::expects_data(descriptor) {
            self.land(number, depth - 1);
        }
        self.qp(number).is_some_and(|qp| !qp.requester.is_idle())
    }

    /// Does a local request, or builds the packets of a remote one.
    fn start(&mut self, number: u32, descriptor: &[u8]) -> Result<Vec<Packet>, Syndrome> {
        let qp = self.qp(number).ok_or(Syndrome::LocalOperation)?;
        let (who, request) = (qp.accessor(), Request::parse(descriptor, qp.service)?);
        let result = match &request.action {
            Action::Nothing => Ok(()),
            Action::Register(_) if !qp.may_fast_register() => return Err(Syndrome::LocalOperation),
            Action::Register(registration) => self.queues.memory.fast_register(who, registration),
            Action::Bind(bind) => self.queues.memory.bind_window(who, bind),
            Action::Invalidate { key } => self.queues.memory.invalidate(who, *key, false),
            Action::Transmit(_) | Action::Segment { .. } => {
                return self.start_message(number, descriptor, &request)
            }
        };
        result
            .map(|()| Vec::new())
            .map_err(|error| self.blame(error, Syndrome::Bind))
    }

    pub(super) fn gather(&self, who: Accessor, request: &Request) -> Result<Vec<u8>, AccessError> {
        let mut payload = Vec::new();
        for data in &request.data {
            match data {
                Data::Inline(bytes) => payload.extend_from_slice(bytes),
                Data::Memory(buffer) => {
                    let mut extents = Vec::new();
                    self.queues.memory.resolve(
                        who,
                        Access::LocalRead,
                        buffer.key,
                        buffer.address,
                        buffer.length,
                        &mut extents,
                    )?;
                    payload.reserve(buffer.length);
                    self.queues.memory.read_extents(&extents, &mut payload)?;
                }
            }
        }
        Ok(payload)
    }

    fn start_message(
        &mut self,
        number: u32,
        descriptor: &[u8],
        request: &Request,
    ) -> Result<Vec<Packet>, Syndrome> {
        let qp = self.qp(number).ok_or(Syndrome::LocalOperation)?;
        let (who, length) = (qp.accessor(), request.length());
        let is_atomic = matches!(request.action, Action::Transmit(Operation::Atomic { .. }));
        if length as u64 > qp.max_message() || (is_atomic && length != 8) {
            return Err(Syndrome::LocalLength);
        }
        let expects_data = descriptor::expects_data(descriptor);
        let payload = if expects_data {
            Ok(Vec::new())
        } else {
            self.gather(who, request)
        };
        let payload = payload.map_err(|error| self.blame(error, Syndrome::LocalProtection))?;

        if self
            .qp(number)
            .is_some_and(|qp| qp.service == Service::Raw && qp.is_roce())
        {
            let sent = self.send_roce_frame(number, descriptor, payload);
            return sent.map(|()| Vec::new()).ok_or(Syndrome::LocalOperation);
        }
        let mut packets = self
            .address(number, descriptor, request, payload)
            .ok_or(Syndrome::LocalOperation)?;
        if let (Some(qp), Some(last)) = (self.qp_mut(number), packets.last_mut()) {
            last.requested = if expects_data { length } else { 0 };
            qp.requester.length = length;
            qp.requester.next_psn = last.next_psn();
            qp.requester.reply_buffers = expects_data.then(|| request.buffers());
            last.earlier_reads = qp.requester.in_flight.reads();
            let counter = qp.path().counter();
            packets
                .iter()
                .for_each(|packet| self.counters.count_sent(counter, packet));
        }
        Ok(packets)
    }

    pub fn handle_response(&mut self, number: u32, response: Response) {
        // A message to itself can have failed the QP.
        let Some(qp) = self.qp_mut(number).filter(|qp| !qp.requester.is_idle()) else {
            return;
        };
        let next_psn = qp.requester.next_psn;
        if !qp.service.is_reliable() {
            qp.set_send_psn(next_psn);
            return self.finish_request(number, Ok(None));
        }
        match response {
            Response::Acknowledge { data, migrated } => {
                qp.set_send_psn(next_psn);
                qp.hear_migration_state(migrated);
                let buffers = qp.requester.reply_buffers.take();
                self.finish_request(
                    number,
                    Ok(buffers.map(|buffers| ReadReply { buffers, data })),
                );
            }
            Response::Refuse(syndrome) => self.finish_request(number, Err(syndrome)),
            Response::NotReady { timer } => {
                let attempts = qp.requester.rnr_retries;
                qp.requester.rnr_retries = attempts.saturating_add(1);
                let exhausted = qp.rnr_retry_limit().is_some_and(|limit| attempts >= limit);
                self.counters.count_not_ready(true);
                if exhausted {
                    return self.finish_request(number, Err(Syndrome::RnrRetriesExceeded));
                }
                // Waiting longer than asked is allowed, and keeps the model from spinning.
                let backoff = Duration::from_micros(100 << attempts.min(7));
                self.wait(number, Some(rnr_delay(timer).max(backoff)));
            }
            Response::OutOfSequence => {
                qp.requester.retries += 1;
                self.counters.count_out_of_sequence(true);
                self.wait(number, Some(Duration::ZERO));
            }
            Response::Silence => {
                qp.requester.retries += 1;
                let log_timeout = Some(qp.path().log_ack_timeout()).filter(|log| *log != 0);
                self.wait(
                    number,
                    log_timeout.map(|log| Duration::from_nanos(4096 << log)),
                );
            }
        }
    }

    fn wait(&mut self, number: u32, delay: Option<Duration>) {
        let deadline = delay.map_or(Duration::MAX, |delay| {
            self.board
                .clock
                .start_timer(delay, Timer::Retry { qp: number })
        });
        if let Some(qp) = self.qp_mut(number) {
            qp.requester.waiting_until = Some(deadline);
        }
    }

    pub fn retry_expired(&mut self, number: u32, deadline: Duration) {
        let is_running = self.queues.is_running();
        let Some(qp) = self
            .qp_mut(number)
            .filter(|qp| is_running && qp.requester.waiting_until == Some(deadline))
        else {
            return;
        };
        qp.requester.waiting_until = None;
        if qp.requester.retries > qp.retry_limit() {
            qp.requester.retries = 0;
            if !self.migrate_if_armed(number) {
                return self.finish_request(number, Err(Syndrome::RetriesExceeded));
            }
        }
        self.schedule(number);
    }

    /// Moves the queue past a descriptor, and returns the descriptor's counter and the send CQ.
    fn retire(&mut self, number: u32, descriptor: &[u8]) -> Option<(u16, u32)> {
        self.record_descriptor("send", number, descriptor);
        let qp = self.qp_mut(number)?;
        let (index, blocks) = (
            qp.send.next,
            descriptor.len().div_ceil(qp.send.stride).max(1),
        );
        qp.send.next = index.wrapping_add(blocks as u16);
        qp.sends_retired += blocks as i64;
        Some((index, qp.send_cq()))
    }

    fn finish_request(&mut self, number: u32, result: Result<Option<ReadReply>, Syndrome>) {
        if result.is_err() {
            self.land(number, 0);
        }
        // If an earlier request failed the QP, this one has been flushed.
        let Some(qp) = self.qp_mut(number) else {
            return;
        };
        let Some(descriptor) = qp.requester.current.take() else {
            return;
        };
        let (length, is_reliable) = (qp.requester.length, qp.service.is_reliable());
        qp.requester.forget_current();
        let Some((index, cq)) = self.retire(number, &descriptor) else {
            return;
        };

        let syndrome = match result {
            Err(syndrome) => syndrome,
            Ok(reply) => {
                let completion = descriptor::is_signaled(&descriptor).then(|| {
                    let index = self.reported_index(number, index);
                    Completion::new(number, index, descriptor::opcode(&descriptor), length)
                        .of_send()
                });
                if let Some(qp) = self.qp_mut(number) {
                    qp.requester.in_flight.push(Started {
                        index,
                        completion,
                        reply,
                    });
                }
                return self.land(number, usize::MAX);
            }
        };
        self.complete(
            number,
            cq,
            Completion::failure(number, index, syndrome).of_send(),
        );
        if is_reliable {
            self.fail_qp(number);
        } else if let Some(qp) = self.qp_mut(number).filter(|qp| qp.state != QpState::Error) {
            qp.state = QpState::SendError;
            self.flush_sends(number);
        }
    }

    pub fn end_turn(&mut self, number: u32) {
        self.land(number, 0);
        self.finish_draining(number);
    }

    pub(super) fn flush_sends(&mut self, number: u32) {
        self.flush_in_flight(number);
        for _ in 0..self.qp(number).map_or(0, |qp| qp.send.size) {
            let Some((index, cq)) = self
                .fetch(number)
                .and_then(|descriptor| self.retire(number, &descriptor))
            else {
                return;
            };
            self.complete(
                number,
                cq,
                Completion::failure(number, index, Syndrome::Flushed).of_send(),
            );
        }
    }
}
