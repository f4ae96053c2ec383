// SPDX-License-Identifier: GPL-2.0

//! Sends frames, and completes them.

use super::parts::{Alarm, Site, SEGMENTED_SEND, SEND};
use crate::{
    device::{
        queues::{AfterHeaders, ControlWords, Cq, CqRing, Drafted, FrameRing, FrameWriter, Qp},
        FrameDoorbell, RingMemory,
    },
    ethernet::{
        config::{Delay, INLINE_SIZES, MIN_WIRE_SIZE},
        counters::SendCounters,
        traffic::Traffic,
    },
    hw::{
        cq::Cqe,
        qp::QpUpdate,
        wqe::{Control, Data, SEGMENTATION_HEADER},
    },
    kernel_ext::{
        net::{
            Completing, Forwarded, Outgoing, Piece, Segmentation, Sending, Transmit, Trigger,
            VlanTag, MAX_PIECES,
        },
        ordering::InlineAtomic,
        revoker::ReadSide,
        ring_index::RingIndex,
    },
};
use core::num::NonZero;
use kernel::{prelude::*, sync::Arc};

/// With the word before them, they fill four blocks.
pub(in crate::ethernet) const MAX_TSO_HEADERS: usize = 252;
const MAX_DESCRIPTOR_SIZE: usize =
    Control::SIZE + SEGMENTATION_HEADER + MAX_TSO_HEADERS + MAX_PIECES * Data::SIZE;
pub(in crate::ethernet) const MIN_SEND_ENTRIES: u32 = FrameRing::min_blocks(MAX_DESCRIPTOR_SIZE);

const MAX_INLINE_SIZE: usize = *INLINE_SIZES.end() as usize;

/// What is remembered of a frame that the card has.
#[derive(Clone, Copy)]
pub(in crate::ethernet) struct Posted {
    /// The low bits of its descriptor's index.
    start: u16,
    wants_time: bool,
}

pub(in crate::ethernet) struct SendQueue {
    qp: Qp<FrameRing>,
    cq: Cq<CqRing>,
    key: u32,
    timestamps: bool,
    /// What the descriptors of all frames start from. It has no opcode.
    control: ControlWords,
    offloads_vxlan: bool,
    counters: Arc<SendCounters>,
    traffic: Arc<Traffic>,
    alarm: Arc<dyn Alarm>,
}

impl SendQueue {
    #[inline(never)] // For the stack.
    pub(in crate::ethernet) fn new(
        site: &Site<'_>,
        index: u32,
        doorbell: FrameDoorbell,
        trigger: Trigger,
    ) -> Result<(Self, FrameWriter)> {
        let (entries, timestamps) = (site.shape.send_entries, site.shape.timestamping.send);
        let delay = site.traffic.moderation.lock().send;
        let cq = site.open_cq(index, entries, timestamps, delay, trigger)?;

        let priority = index.checked_div(site.shape.send_queues);
        let priority = priority.filter(|_| site.shape.priorities > 1);
        let (qp, writer) = site.start_send_qp(&cq, MAX_DESCRIPTOR_SIZE, doorbell, priority)?;
        if let Some(megabits @ 1..) = site.queue_limits.get(&index) {
            qp.update(&QpUpdate::rate_limit(*megabits)?)?;
        }

        let queue = Self {
            qp,
            cq,
            key: site.domain.key(),
            timestamps,
            control: site
                .send_control()
                .with(|control| control.set_completion(Control::SIGNALED)),
            offloads_vxlan: site.facts.offloads_vxlan,
            counters: site.traffic.counters.send.of(index)?,
            traffic: site.traffic.clone(),
            alarm: site.alarm.clone(),
        };
        Ok((queue, writer))
    }

    pub(in crate::ethernet) fn moderate(&self, delay: Delay) -> Result {
        self.cq.moderate(delay.frames, delay.microseconds)
    }

    pub(in crate::ethernet) fn update(&self, update: &QpUpdate) -> Result {
        self.qp.update(update)
    }

    /// Adds what `frame` asks of the card, and says whether that leaves room for BlueFlame's fields.
    #[inline(always)]
    fn add_offloads(&self, mut control: ControlWords, frame: &Outgoing) -> (ControlWords, bool) {
        if frame.needs_checksum() {
            control = match self.offloads_vxlan && frame.is_tunnelled() {
                // The stack has filled in the tunnel's UDP checksum, or left it zero.
                true => control.with(|control| {
                    control
                        .set_checksums(Control::IP_CHECKSUM)
                        .set_inner_checksums(Control::BOTH_CHECKSUMS)
                }),
                false => control.with(|control| control.set_checksums(Control::BOTH_CHECKSUMS)),
            };
            self.counters.checksummed.increment();
        }
        if self.traffic.awaits_test_frame.load_acquire() {
            let destination = frame.head().first_chunk().copied().unwrap_or_default();
            control = control.with(|control| control.set_destination(destination));
        }
        let tagged = match frame.vlan_tag() {
            None => return (control, true),
            Some(VlanTag::Customer(tag)) => {
                control.with(|control| control.set_vlan_tag(tag).set_insert_customer_tag(true))
            }
            Some(VlanTag::Service(tag)) => {
                control.with(|control| control.set_vlan_tag(tag).set_insert_service_tag(true))
            }
        };
        (tagged, false)
    }

    /// Counts a frame that is not cut up, and returns its bytes on the wire.
    #[inline(always)]
    fn count(&self, length: usize) -> u32 {
        let (counters, bytes) = (&*self.counters, (length as u32).max(MIN_WIRE_SIZE));
        counters.packets.increment();
        counters.bytes.add(bytes);
        bytes
    }

    #[inline(always)]
    fn count_segments(&self, length: usize, Segmentation { headers, size }: Segmentation) -> u32 {
        let (counters, headers) = (&*self.counters, headers as u32);
        let last_byte = (length as u32).saturating_sub(headers.wrapping_add(1));
        let repeats = last_byte / NonZero::<u32>::from(size);
        let bytes = (length as u32).wrapping_add(repeats.wrapping_mul(headers));
        counters.segmented.increment();
        counters.segments.add(u64::from(repeats) + 1);
        counters.packets.add(u64::from(repeats) + 1);
        counters.bytes.add(bytes);
        bytes
    }

    /// Posts a frame whose data segments have been drafted.
    #[inline(always)]
    fn post(
        &self,
        (writer, memory): (&mut FrameWriter, RingMemory<'_>),
        mut sending: Sending<'_, Self, Outgoing>,
        (control, drafted): (ControlWords, Drafted),
        bytes: u32,
    ) {
        let ring = self.qp.memory();
        let (control, suits_blueflame) = self.add_offloads(control, sending.frame());
        let reserved = writer.reserve(ring, drafted);
        let posted = Posted {
            start: reserved.start.low_bits(),
            wants_time: self.timestamps && sending.promise_timestamp(),
        };
        let is_due = sending.commit(bytes, posted);
        let urgent = is_due && suits_blueflame && self.traffic.uses_blueflame.load_acquire();
        writer.post(ring, memory, reserved, control, urgent);
        match is_due {
            true => writer.flush(memory),
            false => self.counters.batched.increment(),
        }
    }

    #[inline(always)]
    fn is_to_be_copied(&self, frame: &Outgoing) -> bool {
        frame.len() <= self.traffic.inline_limit.load_acquire() as usize
    }

    #[cold]
    fn draft_inline_from_pieces(writer: &mut FrameWriter, frame: &Outgoing) -> Option<Drafted> {
        writer.draft_inline(frame.gather(&mut [0; MAX_INLINE_SIZE])?)
    }

    #[inline(always)]
    fn draft_pieces(
        &self,
        writer: &mut FrameWriter,
        start: AfterHeaders,
        pieces: impl ExactSizeIterator<Item = Piece>,
    ) -> Option<Drafted> {
        let key = *Data::default().set_key(self.key);
        let entry = |piece: Piece| *{ key }.set_length(piece.length).set_address(piece.address);
        writer.draft_pieces(start, pieces.map(entry))
    }

    #[cold]
    #[inline(never)]
    fn drop_frame(&self, writer: &mut FrameWriter, memory: RingMemory<'_>) {
        self.counters.dropped.increment();
        // The frames before it may have been waiting for its doorbell.
        writer.flush(memory);
    }

    /// For a frame that is long or in pieces, and is not cut up.
    #[inline(never)]
    fn transmit_pieces(
        &self,
        writer: &mut FrameWriter,
        memory: RingMemory<'_>,
        mut sending: Sending<'_, Self, Outgoing>,
    ) {
        let copied = match self.is_to_be_copied(sending.frame()) {
            true => Self::draft_inline_from_pieces(writer, sending.frame()),
            false => None,
        };
        let gather = || self.draft_pieces(writer, AfterHeaders::NONE, sending.map(0).ok()?);
        let Some(drafted) = copied.or_else(gather) else {
            return self.drop_frame(writer, memory);
        };
        let control = self.control.with(|control| control.set_opcode(SEND));
        let bytes = self.count(sending.frame().len());
        self.post((writer, memory), sending, (control, drafted), bytes);
    }

    #[inline(always)]
    fn draft_segments(
        &self,
        writer: &mut FrameWriter,
        sending: &mut Sending<'_, Self, Outgoing>,
        Segmentation { headers, size }: Segmentation,
    ) -> Option<Drafted> {
        let start = writer.draft_headers(sending.frame().head().get(..headers)?, size.get())?;
        self.draft_pieces(writer, start, sending.map(headers).ok()?)
    }

    /// Completes the frames up to the one whose `descriptor` a completion names, and returns where
    /// that starts.
    #[inline(always)]
    fn complete_up_to(
        &self,
        descriptor: u16,
        nanoseconds: impl Fn() -> Option<u64>,
        queue: &mut Completing<'_, Self>,
    ) -> Option<RingIndex> {
        let completed = self.qp.memory().find(descriptor)?;
        let place =
            |posted: &Posted| (posted.start.wrapping_sub(completed.low_bits()) as i16).cmp(&0);
        let time = |posted: &Posted| posted.wants_time.then(&nanoseconds)?;
        queue.complete_through(place, time).then_some(completed)
    }

    #[cold]
    fn fail(&self) {
        self.counters.errors.increment();
        self.alarm.raise("a send has failed");
    }

    /// Takes up to `limit` completions, and returns how many, and where the last one's frame starts.
    #[inline(always)]
    fn complete_together(
        &self,
        queue: &mut Completing<'_, Self>,
        reading: ReadSide<'_>,
        limit: u32,
    ) -> (u32, Option<RingIndex>) {
        let (mut last, mut has_failed) = (Cqe::default(), false);
        let count = self
            .cq
            .memory()
            .consume_up_to(reading, limit, |completion| {
                last = completion.read_end();
                has_failed |= last.opcode() == Cqe::ERROR;
                true
            });
        if count == 0 {
            return (0, None);
        }
        let newest = self.complete_up_to(last.descriptor(), || None, queue);
        if has_failed || newest.is_none() {
            self.fail();
        }
        (count, newest)
    }

    /// As [`Self::complete_together`], but each frame can have the time of its own completion.
    #[inline(never)]
    fn complete_one_by_one(
        &self,
        queue: &mut Completing<'_, Self>,
        reading: ReadSide<'_>,
        limit: u32,
    ) -> (u32, Option<RingIndex>) {
        let mut newest = None;
        let count = self
            .cq
            .memory()
            .consume_up_to(reading, limit, |completion| {
                let completion = &completion.read();
                let time = || self.traffic.time_of(completion);
                let completed = self.complete_up_to(completion.descriptor(), time, queue);
                if completion.opcode() == Cqe::ERROR || completed.is_none() {
                    self.fail();
                }
                newest = completed.or(newest);
                true
            });
        (count, newest)
    }
}

impl Transmit for SendQueue {
    type Writer = FrameWriter;
    type Note = Posted;

    #[inline]
    fn room(&self) -> u32 {
        self.qp.memory().room()
    }

    #[inline(always)]
    fn transmit(&self, writer: &mut FrameWriter, sending: Sending<'_, Self, Outgoing>) {
        let Ok(memory) = self.qp.memory().memory(sending.reading()) else {
            return self.counters.dropped.increment();
        };
        let frame = sending.frame();
        if self.is_to_be_copied(frame) && frame.is_in_one_piece() {
            let head = frame.head();
            if let Some(drafted) = writer.draft_inline(head) {
                let control = self.control.with(|control| control.set_opcode(SEND));
                let bytes = self.count(head.len());
                return self.post((writer, memory), sending, (control, drafted), bytes);
            }
        }
        self.transmit_pieces(writer, memory, sending);
    }

    #[inline(always)]
    fn transmit_segments(
        &self,
        writer: &mut FrameWriter,
        mut sending: Sending<'_, Self, Outgoing>,
        segmentation: Segmentation,
    ) {
        let drafted = self.draft_segments(writer, &mut sending, segmentation);
        let Ok(memory) = self.qp.memory().memory(sending.reading()) else {
            return self.counters.dropped.increment();
        };
        let Some(drafted) = drafted else {
            return self.drop_frame(writer, memory);
        };
        let bytes = self.count_segments(sending.frame().len(), segmentation);
        // `mlx4_en` calls the headers large whatever their size.
        let control = self
            .control
            .with(|control| control.set_opcode(SEGMENTED_SEND).set_large_headers(true));
        self.post((writer, memory), sending, (control, drafted), bytes);
    }

    fn forward(&self, writer: &mut FrameWriter, mut sending: Sending<'_, Self, Forwarded>) {
        let ring = self.qp.memory();
        let pieces = sending.map().ok();
        let drafted =
            pieces.and_then(|pieces| self.draft_pieces(writer, AfterHeaders::NONE, pieces));
        let (Some(drafted), Ok(memory)) = (drafted, ring.memory(sending.reading())) else {
            return self.counters.dropped.increment();
        };
        self.count(sending.frame().len());
        let reserved = writer.reserve(ring, drafted);
        sending.commit(Posted {
            start: reserved.start.low_bits(),
            wants_time: false,
        });
        let control = self.control.with(|control| control.set_opcode(SEND));
        writer.post(ring, memory, reserved, control, false);
    }

    fn flush(&self, writer: &mut FrameWriter, reading: ReadSide<'_>) {
        if let Ok(memory) = self.qp.memory().memory(reading) {
            writer.flush(memory);
        }
    }

    #[inline(always)]
    fn complete(&self, queue: &mut Completing<'_, Self>, reading: ReadSide<'_>) -> bool {
        let ring = self.qp.memory();
        let limit = self
            .traffic
            .completion_limit
            .load_acquire()
            .min(ring.layout().entries);
        let (count, newest) = match self.timestamps {
            true => self.complete_one_by_one(queue, reading, limit),
            false => self.complete_together(queue, reading, limit),
        };
        // Only now that the CQ has its entries back may the ring take as many new frames.
        if let (Some(newest), Ok(memory)) = (newest, ring.memory(reading)) {
            ring.release_before(memory, newest);
        }
        count == limit
    }

    #[inline(always)]
    fn arm(&self, reading: ReadSide<'_>) {
        self.cq.arm(reading, self.cq.memory(), false);
    }

    fn stopped(&self) {
        self.counters.stops.increment();
    }

    fn woken(&self) {
        self.counters.wakes.increment();
    }
}
