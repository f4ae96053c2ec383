// SPDX-License-Identifier: GPL-2.0

//! The send ring of a receive queue, for `XDP_TX` and for an AF_XDP socket.
//!
//! The receive queue's poll has both of its ends. It posts its frames in one batch, of which only
//! the last asks for a completion, as in DPDK's driver.

use super::parts::{Alarm, Site, SEND};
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
        net::{Outbound, Receiving, SendLimits, Trigger},
        ordering::InlineAtomic,
        revoker::ReadSide,
    },
};
use kernel::{
    prelude::*,
    sync::{atomic::Atomic, rcu, Arc},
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
    /// The place in `marks` of the newest of those.
    newest: usize,
}

pub(super) struct XdpSender {
    qp: Qp<FrameRing>,
    cq: Cq<CqRing>,
    key: u32,
    /// For a frame that asks for no completion.
    control: ControlWords,
    wants_interrupt: Atomic<bool>,
    alarm: Arc<dyn Alarm>,
}

impl XdpSender {
    pub(super) fn limits(site: &Site<'_>) -> SendLimits {
        SendLimits {
            // No frame has more blocks than pieces.
            capacity: FrameRing::capacity(site.shape.send_entries, MAX_DESCRIPTOR_SIZE),
            pieces_in_a_frame: MAX_BUFFERS_PER_FRAME,
            shortest: ETHERNET_HEADER,
            longest: site.shape.frame_size() - FCS_SIZE,
        }
    }

    #[inline(never)] // For the stack.
    pub(super) fn new(
        site: &Site<'_>,
        index: u32,
        trigger: Trigger,
    ) -> Result<(KBox<Self>, XdpWriter)> {
        let entries = site.shape.send_entries;
        let delay = site.traffic.moderation.lock().send;
        let cq = site.open_cq(index, entries, false, delay, trigger)?;
        let doorbell = site.hca.plain_frame_doorbell();
        let (qp, ring) = site.start_send_qp(&cq, MAX_DESCRIPTOR_SIZE, doorbell, None)?;
        // Pages wait for whatever brings the next poll, but a failure must not.
        cq.arm(ReadSide::new(&rcu::read_lock()), cq.memory(), true);
        let sender = Self {
            qp,
            cq,
            key: site.domain.key(),
            control: site.send_control().with(|control| control.set_opcode(SEND)),
            wants_interrupt: Atomic::new(false),
            alarm: site.alarm.clone(),
        };
        let writer = XdpWriter {
            ring,
            marks: KVVec::from_elem(0, entries as usize, GFP_KERNEL)?,
            batches: 0,
            newest: 0,
        };
        Ok((KBox::new(sender, GFP_KERNEL)?, writer))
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
        self.cq
            .memory()
            .consume_up_to(reading, ring.layout().entries, |completion| {
                let completion = completion.read_end();
                match completion.opcode() {
                    Cqe::ERROR => self.fail(counters),
                    _ => newest = Some(completion.descriptor()),
                }
                writer.batches = writer.batches.saturating_sub(1);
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

    #[inline(always)]
    fn data_segment(&self, piece: Outbound) -> Data {
        *Data::default()
            .set_length(piece.length)
            .set_key(self.key)
            .set_address(piece.address)
    }

    /// Posts a frame of any kind, from its `first` piece on, and returns its length if it is sent.
    #[inline(never)]
    fn post_frame(
        &self,
        writer: &mut FrameWriter,
        queue: &mut Receiving<'_>,
        first: Outbound,
    ) -> Result<Option<u32>> {
        let (mut piece, mut length, mut draft) = (first, 0u32, writer.draft());
        let (places, mut count) = (draft.pieces::<MAX_PIECES>().ok_or(EINVAL)?, 0);
        loop {
            if piece.length != 0 {
                *places.get_mut(count).ok_or(EINVAL)? = *self.data_segment(piece).as_bytes();
                (count, length) = (count + 1, length.saturating_add(piece.length));
            }
            if piece.ends_frame {
                break;
            }
            piece = queue.next_to_send().ok_or(EINVAL)?;
        }
        if length == 0 {
            return Ok(None);
        }
        let ring = self.qp.memory();
        let body = draft
            .write(ring, ring.memory(queue.reading())?, count)
            .ok_or(EINVAL)?;
        writer.post(body.with_control(ring, self.control_for_next(queue)));
        Ok(Some(length))
    }

    /// For the frame whose last piece has just been taken.
    #[inline(always)]
    fn control_for_next(&self, queue: &Receiving<'_>) -> ControlWords {
        match queue.has_given_last_frame() {
            true => self
                .control
                .with(|control| control.set_completion(Control::SIGNALED)),
            false => self.control,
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
            let head = ring.head();
            let length = if piece.ends_frame && piece.length != 0 {
                let data = self.data_segment(piece);
                let body = writer.ring.write_piece(ring, memory, &data).ok_or(EINVAL)?;
                writer
                    .ring
                    .post(body.with_control(ring, self.control_for_next(queue)));
                piece.length
            } else if let Some(length) = self.post_frame(&mut writer.ring, queue, piece)? {
                length
            } else {
                counters.dropped.increment();
                continue;
            };
            start = head;
            packets = packets.wrapping_add(1);
            bytes = bytes.wrapping_add(length.max(MIN_WIRE_SIZE));
        }
        if packets != 0 {
            writer.newest = ring.slot(start);
            writer.batches = writer.batches.saturating_add(1);
        }
        // Frames that are not sent complete with those before them.
        if writer.batches != 0 {
            *writer.marks.get_mut(writer.newest).ok_or(EINVAL)? = queue.mark();
        } else if queue.complete_sends(queue.mark()) {
            // No completion will bring the poll that posts their buffers again.
            queue.ask_for_another_poll();
        } else {
            return Err(EINVAL);
        }
        writer.ring.flush(queue.reading());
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
            self.cq.arm(reading, self.cq.memory(), false);
        }
    }
}
