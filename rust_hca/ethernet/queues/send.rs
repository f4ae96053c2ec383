// SPDX-License-Identifier: GPL-2.0

//! Sends frames, and completes them.

use super::parts::{Alarm, Site, SEGMENTED_SEND, SEND};
use crate::{
    device::{
        queues::{Body, ControlWords, Cq, CqRing, Draft, FrameRing, FrameWriter, Qp},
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
        hint::cold_path,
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

/// What most frames do not have.
struct Extras {
    /// It lies where BlueFlame's fields would.
    has_tag: bool,
    wants_time: bool,
}

impl Extras {
    const NONE: Self = Self {
        has_tag: false,
        wants_time: false,
    };
}

pub(in crate::ethernet) struct SendQueue {
    qp: Qp<FrameRing>,
    cq: Cq<CqRing>,
    /// What all data segments start from.
    segment: Data,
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
            segment: *Data::default().set_key(site.domain.key()),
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

    #[inline(always)]
    fn add_checksums(&self, control: ControlWords, frame: &Outgoing) -> ControlWords {
        if !frame.needs_checksum() {
            return control;
        }
        self.counters.checksummed.increment();
        if self.offloads_vxlan && frame.is_tunnelled() {
            cold_path();
            // The stack has filled in the tunnel's UDP checksum, or left it zero.
            return control.with(|control| {
                control
                    .set_checksums(Control::IP_CHECKSUM)
                    .set_inner_checksums(Control::BOTH_CHECKSUMS)
            });
        }
        control.with(|control| control.set_checksums(Control::BOTH_CHECKSUMS))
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

    /// Posts a frame whose descriptor has its `body`.
    #[inline(always)]
    fn post(
        &self,
        writer: &mut FrameWriter,
        mut sending: Sending<'_, Self, Outgoing>,
        (control, body): (ControlWords, Body<'_>),
        bytes: u32,
    ) {
        let mut control = self.add_checksums(control, sending.frame());
        let is_test = || self.traffic.awaits_test_frame.load_acquire();
        if !sending.frame().has_vlan_tag() && !self.timestamps && !is_test() {
            return self.commit(writer, sending, (control, body), bytes, Extras::NONE);
        }
        cold_path();
        let tag = sending.frame().vlan_tag();
        if is_test() {
            let destination = sending
                .frame()
                .head()
                .first_chunk()
                .copied()
                .unwrap_or_default();
            control = control.with(|control| control.set_destination(destination));
        }
        control = control.with(|control| match tag {
            None => control,
            Some(VlanTag::Customer(tag)) => control.set_vlan_tag(tag).set_insert_customer_tag(true),
            Some(VlanTag::Service(tag)) => control.set_vlan_tag(tag).set_insert_service_tag(true),
        });
        let extras = Extras {
            has_tag: tag.is_some(),
            wants_time: self.timestamps && sending.promise_timestamp(),
        };
        self.commit(writer, sending, (control, body), bytes, extras);
    }

    #[inline(always)]
    fn commit(
        &self,
        writer: &mut FrameWriter,
        sending: Sending<'_, Self, Outgoing>,
        (control, body): (ControlWords, Body<'_>),
        bytes: u32,
        Extras {
            has_tag,
            wants_time,
        }: Extras,
    ) {
        let (ring, reading, start) = (self.qp.memory(), sending.reading(), body.start.low_bits());
        let descriptor = body.with_control(ring, control);
        if !sending.commit(bytes, Posted { start, wants_time }) {
            writer.post(descriptor);
            self.counters.batched.increment();
        } else if !has_tag && self.traffic.uses_blueflame.load_acquire() {
            writer.post_urgently(ring, reading, descriptor);
        } else {
            writer.post(descriptor);
            writer.flush(reading);
        }
    }

    #[inline(always)]
    fn is_to_be_copied(&self, frame: &Outgoing) -> bool {
        frame.len() <= self.traffic.inline_limit.load_acquire() as usize
    }

    #[cold]
    fn write_inline_from_pieces<'a>(
        &self,
        writer: &mut FrameWriter,
        memory: RingMemory<'a>,
        frame: &Outgoing,
    ) -> Option<Body<'a>> {
        writer.write_inline(
            self.qp.memory(),
            memory,
            frame.gather(&mut [0; MAX_INLINE_SIZE])?,
        )
    }

    /// Takes the pieces of a frame into `draft`, as they are mapped.
    #[inline(always)]
    fn gatherer<'a>(&'a self, draft: &'a mut Draft<'_>) -> Option<impl FnMut(usize, Piece) + 'a> {
        let places = draft.pieces::<MAX_PIECES>()?;
        Some(
            #[inline(always)]
            move |index: usize, Piece { address, length }| {
                places[index] = *{ self.segment }
                    .set_length(length)
                    .set_address(address)
                    .as_bytes();
            },
        )
    }

    /// Writes the body of a descriptor that gathers the frame.
    #[inline(always)]
    fn write_pieces<'a>(
        &'a self,
        writer: &mut FrameWriter,
        sending: &mut Sending<'_, Self, Outgoing>,
        reading: ReadSide<'a>,
        segmentation: Option<Segmentation>,
    ) -> Option<Body<'a>> {
        let (ring, mut draft) = (self.qp.memory(), writer.draft());
        if let Some(Segmentation { headers, size }) = segmentation {
            let head = sending.frame().head();
            if headers > head.len() || headers > MAX_TSO_HEADERS {
                cold_path();
                return None;
            }
            draft.set_headers(&head[..headers], size.get())?;
        }
        let headers = segmentation.map_or(0, |segmentation| segmentation.headers);
        let pieces = sending.map(headers, self.gatherer(&mut draft)?).ok()?;
        draft.write(ring, ring.memory(reading).ok()?, pieces)
    }

    #[cold]
    #[inline(never)]
    fn drop_frame(&self, writer: &mut FrameWriter, reading: ReadSide<'_>) {
        self.counters.dropped.increment();
        // The frames before it may have been waiting for its doorbell.
        writer.flush(reading);
    }

    /// For a frame that is long or in pieces, and is not cut up.
    #[inline(never)]
    fn transmit_pieces(&self, writer: &mut FrameWriter, mut sending: Sending<'_, Self, Outgoing>) {
        let reading = sending.reading();
        let copied = match self.qp.memory().memory(reading) {
            Ok(memory) if self.is_to_be_copied(sending.frame()) => {
                self.write_inline_from_pieces(writer, memory, sending.frame())
            }
            _ => None,
        };
        let Some(body) = copied.or_else(|| self.write_pieces(writer, &mut sending, reading, None))
        else {
            return self.drop_frame(writer, reading);
        };
        let control = self.control.with(|control| control.set_opcode(SEND));
        let bytes = self.count(sending.frame().len());
        self.post(writer, sending, (control, body), bytes);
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

    /// Takes up to `limit` completions, and returns whether there were so many.
    #[inline(always)]
    fn complete_together(
        &self,
        queue: &mut Completing<'_, Self>,
        reading: ReadSide<'_>,
        limit: u32,
    ) -> bool {
        let (mut last, mut has_failed) = (None, false);
        let count = self
            .cq
            .memory()
            .consume_up_to(reading, limit, |completion| {
                let end = completion.read_end();
                if end.opcode() == Cqe::ERROR {
                    cold_path();
                    has_failed = true;
                }
                last = Some(end.descriptor());
            });
        let Some(last) = last else {
            return false;
        };
        match self.complete_up_to(last, || None, queue) {
            Some(newest) => self.release_before(reading, newest),
            None => has_failed = true,
        }
        if has_failed {
            self.fail();
        }
        count == limit
    }

    /// As [`Self::complete_together`], but each frame can have the time of its own completion.
    #[inline(never)]
    fn complete_one_by_one(
        &self,
        mut queue: Completing<'_, Self>,
        reading: ReadSide<'_>,
        limit: u32,
    ) -> u32 {
        let mut newest = None;
        let count = self
            .cq
            .memory()
            .consume_up_to(reading, limit, |completion| {
                let completion = &completion.read();
                let time = || self.traffic.time_of(completion);
                let completed = self.complete_up_to(completion.descriptor(), time, &mut queue);
                if completion.opcode() == Cqe::ERROR || completed.is_none() {
                    self.fail();
                }
                newest = completed.or(newest);
            });
        newest.inspect(|newest| self.release_before(reading, *newest));
        count
    }

    /// Only once the CQ has its entries back may the ring take as many new frames.
    #[inline(always)]
    fn release_before(&self, reading: ReadSide<'_>, newest: RingIndex) {
        let ring = self.qp.memory();
        if let Ok(memory) = ring.memory(reading) {
            ring.release_before(memory, newest);
        }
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
        let (ring, frame) = (self.qp.memory(), sending.frame());
        if self.is_to_be_copied(frame) && frame.is_in_one_piece() {
            let (head, memory) = (frame.head(), ring.memory(sending.reading()).ok());
            if let Some(body) = memory.and_then(
                #[inline(always)]
                |memory| writer.write_inline(ring, memory, head),
            ) {
                let control = self.control.with(|control| control.set_opcode(SEND));
                let bytes = self.count(head.len());
                return self.post(writer, sending, (control, body), bytes);
            }
        }
        self.transmit_pieces(writer, sending);
    }

    #[inline(always)]
    fn transmit_segments(
        &self,
        writer: &mut FrameWriter,
        mut sending: Sending<'_, Self, Outgoing>,
        segmentation: Segmentation,
    ) {
        let reading = sending.reading();
        let Some(body) = self.write_pieces(writer, &mut sending, reading, Some(segmentation))
        else {
            return self.drop_frame(writer, reading);
        };
        let bytes = self.count_segments(sending.frame().len(), segmentation);
        // `mlx4_en` calls the headers large whatever their size.
        let control = self
            .control
            .with(|control| control.set_opcode(SEGMENTED_SEND).set_large_headers(true));
        self.post(writer, sending, (control, body), bytes);
    }

    fn forward(&self, writer: &mut FrameWriter, mut sending: Sending<'_, Self, Forwarded>) {
        let (ring, mut draft) = (self.qp.memory(), writer.draft());
        let write = || {
            let pieces = sending.map(self.gatherer(&mut draft)?).ok()?;
            draft.write(ring, ring.memory(sending.reading()).ok()?, pieces)
        };
        let Some(body) = write() else {
            return self.counters.dropped.increment();
        };
        self.count(sending.frame().len());
        sending.commit(Posted {
            start: body.start.low_bits(),
            wants_time: false,
        });
        let control = self.control.with(|control| control.set_opcode(SEND));
        writer.post(body.with_control(ring, control));
    }

    fn flush(&self, writer: &mut FrameWriter, reading: ReadSide<'_>) {
        writer.flush(reading);
    }

    #[inline(always)]
    fn complete(&self, mut queue: Completing<'_, Self>, reading: ReadSide<'_>) -> bool {
        let ring = self.qp.memory();
        let limit = self
            .traffic
            .completion_limit
            .load_acquire()
            .min(ring.layout().entries);
        if self.timestamps {
            cold_path();
            return self.complete_one_by_one(queue, reading, limit) == limit;
        }
        self.complete_together(&mut queue, reading, limit)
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
