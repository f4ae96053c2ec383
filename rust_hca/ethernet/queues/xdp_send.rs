// SPDX-License-Identifier: GPL-2.0

//! The send ring of a receive queue, for `XDP_TX` and for an AF_XDP socket.
//!
//! The receive queue's poll has both of its ends. It posts its frames in one batch, of which only
//! the last asks for a completion.

use super::parts::{Alarm, Site, NOP, SEND};
use crate::{
    device::queues::{ControlWords, Cq, CqRing, FrameRing, FrameWriter, Qp},
    ethernet::{
        config::{ETHERNET_HEADER, FCS_SIZE, MAX_BUFFERS_PER_FRAME, MIN_WIRE_SIZE},
        counters::SendCounters,
    },
    hw::{
        cq::Cqe,
        wqe::{Control, Data},
    },
    kernel_ext::{
        net::{Outbound, Receiving, Trigger},
        ordering::InlineAtomic,
        revoker::ReadSide,
    },
};
use core::ops::RangeInclusive;
use kernel::{
    num::Bounded,
    prelude::*,
    sync::{atomic::Atomic, Arc},
};

const MAX_PIECES: usize = MAX_BUFFERS_PER_FRAME as usize;
const MAX_DESCRIPTOR_SIZE: usize = Control::SIZE + MAX_PIECES * Data::SIZE;

/// The poll's part of an [`XdpSender`].
pub(super) struct XdpWriter {
    ring: FrameWriter,
    /// For each block that starts the last descriptor of a batch, where that ends in the outbox.
    marks: KVVec<u32>,
    /// Those that have not completed.
    batches: u32,
}

pub(super) struct XdpSender {
    qp: Qp<FrameRing>,
    cq: Cq<CqRing>,
    key: u32,
    /// Without an opcode, and for a frame that asks for no completion.
    control: ControlWords,
    /// Of the frames that the port takes.
    lengths: RangeInclusive<u32>,
    wants_interrupt: Atomic<bool>,
    alarm: Arc<dyn Alarm>,
}

impl XdpSender {
    /// How many pieces a ring of so many blocks takes. No frame has more blocks than pieces.
    pub(super) fn capacity(blocks: u32) -> u32 {
        FrameRing::capacity(blocks, MAX_DESCRIPTOR_SIZE)
    }

    pub(super) fn new(site: &Site<'_>, index: u32, trigger: Trigger) -> Result<(Self, XdpWriter)> {
        let entries = site.shape.send_entries;
        let delay = site.traffic.moderation.lock().send;
        let cq = site.open_cq(index, entries, false, delay, trigger)?;
        let doorbell = site.hca.plain_frame_doorbell();
        let (qp, ring) = site.start_send_qp(&cq, MAX_DESCRIPTOR_SIZE, doorbell, None)?;
        let sender = Self {
            qp,
            cq,
            key: site.domain.key(),
            control: site.send_control(),
            lengths: ETHERNET_HEADER..=site.shape.frame_size() - FCS_SIZE,
            wants_interrupt: Atomic::new(false),
            alarm: site.alarm.clone(),
        };
        let writer = XdpWriter {
            ring,
            marks: KVVec::from_elem(0, entries as usize, GFP_KERNEL)?,
            batches: 0,
        };
        Ok((sender, writer))
    }

    pub(super) fn cq(&self) -> &Cq<CqRing> {
        &self.cq
    }

    #[cold]
    fn fail(&self, counters: &SendCounters) {
        counters.errors.increment();
        self.alarm.raise("an XDP send has failed");
    }

    /// Frees the frames that have been sent.
    #[inline(never)]
    pub(super) fn complete(
        &self,
        writer: &mut XdpWriter,
        queue: &mut Receiving<'_>,
        counters: &SendCounters,
    ) {
        if writer.batches == 0 {
            return;
        }
        let (ring, reading) = (self.qp.memory(), queue.reading());
        let mut newest = None;
        self.cq.memory().consume(reading, |completion| {
            match completion.opcode() {
                Cqe::ERROR => self.fail(counters),
                _ => newest = Some(completion.descriptor()),
            }
            writer.batches = writer.batches.saturating_sub(1);
            true
        });
        let (Some(newest), Ok(memory)) = (newest, ring.memory(reading)) else {
            return;
        };
        let mark = |start| writer.marks.get(ring.slot(start)).copied();
        match ring.find(newest) {
            Some(start) if mark(start).is_some_and(|mark| queue.complete_sends(mark)) => {
                ring.release_before(memory, start);
            }
            _ => self.fail(counters),
        }
    }

    /// Posts a frame of any kind, from its `first` piece on, and returns its length if it is sent.
    #[inline(never)]
    fn post_frame(
        &self,
        writer: &mut FrameWriter,
        queue: &mut Receiving<'_>,
        first: Outbound,
    ) -> Result<Option<u32>> {
        let (mut pieces, mut count) = ([first; MAX_PIECES], 1);
        let mut last = first;
        while !last.ends_frame {
            last = queue.next_to_send().ok_or(EINVAL)?;
            *pieces.get_mut(count).ok_or(EINVAL)? = last;
            count += 1;
        }
        let pieces = || pieces.iter().take(count).filter(|piece| piece.length != 0);
        let length = pieces().fold(0u32, |sum, piece| sum.saturating_add(piece.length));
        let is_sent = self.lengths.contains(&length);
        // One that is not sent must still complete in its turn.
        let opcode = if is_sent { SEND } else { NOP };
        let control = self.control_for_next(opcode, queue);
        let drafted = writer.draft(|descriptor| {
            let mut pieces = pieces().filter(|_| is_sent);
            pieces
                .try_for_each(|piece| descriptor.push_gather(piece.address, piece.length, self.key))
        })?;
        let ring = self.qp.memory();
        let memory = ring.memory(queue.reading())?;
        let reserved = writer.reserve(ring, drafted);
        writer.post(ring, memory, reserved, control, false);
        Ok(is_sent.then_some(length))
    }

    /// For the frame whose last piece has just been taken.
    #[inline(always)]
    fn control_for_next(&self, opcode: Bounded<u8, 5>, queue: &Receiving<'_>) -> ControlWords {
        let control = self.control.with(|control| control.set_opcode(opcode));
        match queue.has_more_to_send() {
            true => control,
            false => control.with(|control| control.set_completion(Control::SIGNALED)),
        }
    }

    #[inline(never)]
    fn post_batch(
        &self,
        writer: &mut XdpWriter,
        queue: &mut Receiving<'_>,
        counters: &SendCounters,
    ) -> Result {
        let ring = self.qp.memory();
        let Ok(memory) = ring.memory(queue.reading()) else {
            return Ok(());
        };
        let (mut start, mut packets, mut bytes) = (ring.head(), 0u32, 0u32);
        while let Some(piece) = queue.next_to_send() {
            start = ring.head();
            let length = if piece.ends_frame && self.lengths.contains(&piece.length) {
                let data = *Data::default()
                    .set_length(piece.length)
                    .set_key(self.key)
                    .set_address(piece.address);
                writer
                    .ring
                    .post_piece(ring, memory, self.control_for_next(SEND, queue), &data);
                piece.length
            } else if let Some(length) = self.post_frame(&mut writer.ring, queue, piece)? {
                length
            } else {
                counters.dropped.increment();
                continue;
            };
            packets = packets.wrapping_add(1);
            bytes = bytes.wrapping_add(length.max(MIN_WIRE_SIZE));
        }
        *writer.marks.get_mut(ring.slot(start)).ok_or(EINVAL)? = queue.mark();
        writer.batches = writer.batches.saturating_add(1);
        writer.ring.flush(memory);
        counters.packets.add(packets);
        counters.bytes.add(bytes);
        Ok(())
    }

    /// Sends all that is in the outbox, which the ring has room for.
    #[inline]
    pub(super) fn send(
        &self,
        writer: &mut XdpWriter,
        queue: &mut Receiving<'_>,
        counters: &SendCounters,
    ) {
        if queue.has_more_to_send() && self.post_batch(writer, queue, counters).is_err() {
            self.fail(counters);
        }
        self.wants_interrupt
            .store_release(queue.awaits_completion());
    }

    #[inline]
    pub(super) fn arm(&self, reading: ReadSide<'_>) {
        if self.wants_interrupt.load_acquire() {
            self.cq.arm_under(reading, self.cq.memory(), false);
        }
    }
}
