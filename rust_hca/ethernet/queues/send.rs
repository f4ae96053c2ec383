// SPDX-License-Identifier: GPL-2.0

//! Sends frames, and completes them.

use super::parts::{start, Alarm, Site};
use crate::{
    device::queues::{Cq, CqRing, FrameRing, FrameWriter, Qp},
    ethernet::{
        config::{Delay, INLINE_SIZES},
        counters::SendCounters,
        traffic::Traffic,
    },
    hw::{
        cq::Cqe,
        layout::Fit,
        qp::QpUpdate,
        wqe::{opcode, Control, Data, Descriptor},
    },
    kernel_ext::{
        net::{
            Completing, Mapped, Outgoing, Segmentation, Sending, Transmit, Trigger, VlanTag,
            MAX_PIECES,
        },
        ordering::InlineAtomic,
        revoker::ReadSide,
        ring_index::RingIndex,
    },
};
use kernel::{
    prelude::*,
    sync::{rcu, Arc},
};

/// With the word before them, they fill four blocks.
pub(in crate::ethernet) const MAX_TSO_HEADERS: usize = 252;
const MAX_DESCRIPTOR_SIZE: usize = Control::SIZE + 4 + MAX_TSO_HEADERS + MAX_PIECES * Data::SIZE;
pub(in crate::ethernet) const MIN_SEND_ENTRIES: u32 = FrameRing::min_blocks(MAX_DESCRIPTOR_SIZE);

const MIN_INLINE_SIZE: usize = *INLINE_SIZES.start() as usize;
const MAX_INLINE_SIZE: usize = *INLINE_SIZES.end() as usize;
/// Without its FCS. The card pads a shorter frame.
const MIN_WIRE_SIZE: usize = 60;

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
    loopback: bool,
    offloads_vxlan: bool,
    counters: Arc<SendCounters>,
    traffic: Arc<Traffic>,
    alarm: Arc<dyn Alarm>,
}

impl SendQueue {
    pub(in crate::ethernet) fn new(
        site: &Site<'_>,
        index: u32,
        trigger: Trigger,
    ) -> Result<(Self, FrameWriter)> {
        let (entries, timestamps) = (site.shape.send_entries, site.shape.timestamping.send);
        let delay = site.traffic.moderation.lock().send;
        let cq = site.open_cq(index, entries, timestamps, delay, trigger)?;

        let number = site.hca.alloc_frame_qp(true, false)?;
        let (ring, writer) = FrameRing::new(site.hca, number.get(), entries, MAX_DESCRIPTOR_SIZE)?;
        let mut context = site.context(ring.site(), cq.number(), true)?;
        context.set_log_send_entries(ring.layout().geometry().0.fit()?);
        if site.shape.priorities > 1 {
            let mut path = context.primary();
            let priority = index.checked_div(site.shape.send_queues).ok_or(EINVAL)?;
            path.set_priority(priority.fit()?).set_force_priority(true);
            context.set_primary_bytes(*path.as_bytes());
        }
        let mut qp = site.new_qp(number, ring)?;
        start(&mut qp, &mut context)?;
        if let Some(megabits @ 1..) = site.queue_limits.get(&index) {
            qp.update(&QpUpdate::rate_limit(*megabits)?)?;
        }

        let queue = Self {
            qp,
            cq,
            key: site.domain.key(),
            timestamps,
            loopback: site.shape.offloads.loopback,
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

    /// Fills in all of the control segment that does not depend on the data segments.
    #[inline(always)]
    fn set_control(&self, control: &mut Control, frame: &Outgoing) {
        control
            .set_completion(Control::SIGNALED)
            .set_solicited(true)
            .set_force_loopback(self.loopback);
        if frame.needs_checksum() {
            match self.offloads_vxlan && frame.is_tunnelled() {
                // The stack has filled in the tunnel's UDP checksum, or left it zero.
                true => control
                    .set_checksums(Control::IP_CHECKSUM)
                    .set_inner_checksums(Control::BOTH_CHECKSUMS),
                false => control.set_checksums(Control::BOTH_CHECKSUMS),
            };
            self.counters.checksummed.increment();
        }
        match frame.vlan_tag() {
            Some(VlanTag::Customer(tag)) => {
                _ = control.set_vlan_tag(tag).set_insert_customer_tag(true)
            }
            Some(VlanTag::Service(tag)) => {
                _ = control.set_vlan_tag(tag).set_insert_service_tag(true)
            }
            None => (),
        }
        let is_testing = self.traffic.awaits_test_frame.load_acquire();
        if let (true, Some(destination)) = (is_testing, frame.head().first_chunk()) {
            control.set_destination(*destination);
        }
    }

    /// Returns whether the descriptor may go through BlueFlame.
    #[inline(always)]
    fn build(
        &self,
        descriptor: &mut Descriptor<'_>,
        mapped: &mut Mapped<'_, Self>,
        segmentation: Option<Segmentation>,
    ) -> Result<bool> {
        let (control, frame) = (&mut descriptor.control, mapped.frame());
        self.set_control(control, frame);
        // BlueFlame needs the place of the tag.
        let is_untagged = !control.insert_customer_tag() && !control.insert_service_tag();
        let may_use_blueflame = is_untagged && self.traffic.uses_blueflame.load_acquire();

        if let Some(Segmentation { headers, size, .. }) = segmentation {
            control.set_opcode(opcode::SEGMENTED_SEND.fit()?);
            descriptor.push_segmentation(frame.head().get(..headers).ok_or(EINVAL)?, size)?;
            // `mlx4_en` says so whatever their size.
            descriptor.control.set_large_headers(true);
            mapped.map(headers)?;
        } else {
            control.set_opcode(opcode::SEND.fit()?);
            if frame.len() <= self.traffic.inline_limit.load_acquire() as usize {
                if let Some(bytes) = frame.contents(&mut [0; MAX_INLINE_SIZE]) {
                    let padding = &[0; MIN_INLINE_SIZE][bytes.len().min(MIN_INLINE_SIZE)..];
                    descriptor.push_inline([bytes, padding].into_iter())?;
                    return Ok(may_use_blueflame);
                }
            }
            mapped.map(0)?;
        }
        for piece in mapped.pieces() {
            descriptor.push_gather(piece.address, piece.length, self.key)?;
        }
        Ok(may_use_blueflame)
    }

    /// Counts a frame, and returns its bytes on the wire.
    #[inline(always)]
    fn count(&self, length: usize, segmentation: Option<Segmentation>) -> u32 {
        let counters = &self.counters;
        let (packets, bytes) = match segmentation {
            Some(Segmentation { headers, size, .. }) => {
                let segments = length.saturating_sub(headers).div_ceil(size.into()).max(1);
                counters.segmented.increment();
                counters.segments.add(segments as u64);
                (segments, length + (segments - 1) * headers)
            }
            None => (1, length.max(MIN_WIRE_SIZE)),
        };
        counters.packets.add(packets as u64);
        counters.bytes.add(bytes as u64);
        bytes as u32
    }

    /// Completes the frames up to the one that `completion` is for, and returns where that starts.
    #[inline(always)]
    fn complete_up_to(
        &self,
        completion: &Cqe,
        queue: &mut Completing<'_, Self>,
    ) -> Option<RingIndex> {
        let ring = self.qp.memory();
        let (head, entries) = (ring.head(), ring.layout().entries);
        // How far a descriptor lies behind the head. The card names it by its place in the ring.
        let age = |start: u16| u32::from(head.low_bits().wrapping_sub(start)) & (entries - 1);
        let completed = age(completion.descriptor());
        let is_done = |posted: &Posted| {
            // One that was posted since the head was read is ahead of it, and cannot be done.
            let behind = u32::from(head.low_bits().wrapping_sub(posted.start));
            completed != 0 && (completed..entries).contains(&behind)
        };
        let time = |posted: &Posted| {
            posted
                .wants_time
                .then(|| self.traffic.time_of(completion))?
        };
        loop {
            if age(queue.complete_if(is_done, time)?.start) == completed {
                return Some(RingIndex(head.0.wrapping_sub(completed)));
            }
        }
    }
}

impl Transmit for SendQueue {
    type Writer = FrameWriter;
    type Note = Posted;

    #[inline]
    fn has_room(&self) -> bool {
        self.qp.memory().has_room()
    }

    #[inline]
    fn transmit(&self, writer: &mut FrameWriter, mut frame: Outgoing, queue: Sending<'_, Self>) {
        let (ring, guard) = (self.qp.memory(), rcu::read_lock());
        let Ok(memory) = ring.memory(ReadSide::new(&guard)) else {
            return self.counters.dropped.increment();
        };
        let (length, segmentation) = (frame.len(), frame.segmentation());
        let posted = Posted {
            start: ring.head().low_bits(),
            wants_time: self.timestamps && frame.promise_timestamp(),
        };
        let build = |descriptor: &mut Descriptor<'_>, mapped: &mut _| {
            self.build(descriptor, mapped, segmentation)
        };
        let accept = |mapped: Mapped<'_, Self>| {
            let is_due = mapped.commit(self.count(length, segmentation), posted);
            self.counters.batched.add(!is_due);
            is_due
        };
        if writer
            .post(ring, memory, queue.take(frame), build, accept)
            .is_err()
        {
            self.counters.dropped.increment();
            // The frames before it may have been waiting for its doorbell.
            writer.flush(ring, memory);
        }
    }

    #[inline]
    fn complete(&self, queue: &mut Completing<'_, Self>) -> bool {
        let (ring, guard) = (self.qp.memory(), rcu::read_lock());
        let reading = ReadSide::new(&guard);
        let mut allowance = self.traffic.completion_limit.load_acquire();
        let mut newest = None;
        self.cq.memory().consume(reading, |completion| {
            let completed = self.complete_up_to(completion, queue);
            if completion.opcode() == Cqe::ERROR || completed.is_none() {
                self.counters.errors.increment();
                self.alarm.raise("a send has failed");
            }
            newest = completed.or(newest);
            allowance = allowance.saturating_sub(1);
            allowance > 0
        });
        // Only now that the CQ has its entries back may the ring take as many new frames.
        if let (Some(newest), Ok(memory)) = (newest, ring.memory(reading)) {
            ring.release_before(memory, newest);
        }
        allowance == 0
    }

    fn arm(&self) {
        self.cq.arm(self.cq.memory(), false);
    }

    fn stopped(&self) {
        self.counters.stops.increment();
    }

    fn woken(&self) {
        self.counters.wakes.increment();
    }
}
