// SPDX-License-Identifier: GPL-2.0

//! The send ring of an Ethernet QP.
//!
//! A descriptor takes as many 64-byte blocks as it needs, and may wrap around the ring's end. Any
//! block may start one, so a block that the card is done with is stamped as not valid for its next
//! pass. The order of writes is that of [`SendRing`](super::SendRing).

use super::{
    layout::{headroom, RingLayout},
    send_ring::{word, write_body},
};
use crate::{
    device::{
        hca::Hca,
        resources::{KernelUar, QueueBuffer, QueueSite, RingMemory},
    },
    hw::{
        layout::Fit,
        wqe::{self, Control, Descriptor, CHUNK},
    },
    kernel_ext::{
        ordering::{dma_wmb, InlineAtomic},
        revoker::ReadSide,
        ring_index::RingIndex,
    },
};
use kernel::{
    num::Bounded,
    prelude::*,
    sync::{atomic::Atomic, rcu, Arc},
};

#[doc(alias = "LOG_TXBB_SIZE")]
const LOG_BLOCK: u32 = CHUNK.trailing_zeros();
/// The largest descriptor that another driver has been seen to send through BlueFlame.
#[doc(alias = "MAX_BF")]
const MAX_BLUEFLAME_SIZE: usize = 256;

/// What the sender and the reader of completions share.
pub(crate) struct FrameRing {
    buffer: QueueBuffer,
    layout: RingLayout,
    qp: Bounded<u32, 24>,
    /// The most blocks in a descriptor.
    largest: u32,
    /// The next block to write.
    head: Atomic<u32>,
    /// The blocks before this one are stamped.
    tail: Atomic<u32>,
    uar: Arc<KernelUar>,
}

impl FrameRing {
    /// The fewest blocks with which a ring takes descriptors of `size` bytes for ever.
    pub(crate) const fn min_blocks(size: usize) -> u32 {
        (headroom(LOG_BLOCK) + 2 * size.div_ceil(CHUNK) as u32).next_power_of_two()
    }

    /// A ring for descriptors of up to `size` bytes. `blocks` is a power of two.
    pub(crate) fn new(hca: &Hca, qp: u32, blocks: u32, size: usize) -> Result<(Self, FrameWriter)> {
        let layout = RingLayout::opaque(blocks, LOG_BLOCK);
        let first = RingIndex::first(blocks);
        let ring = Self {
            buffer: hca.alloc_queue(layout.size(), true)?,
            layout,
            qp: qp.fit()?,
            largest: size.div_ceil(CHUNK) as u32,
            head: Atomic::new(first.0),
            tail: Atomic::new(first.0),
            uar: hca.kernel_uar.clone(),
        };
        let guard = rcu::read_lock();
        let memory = ring.memory(ReadSide::new(&guard))?;
        ring.stamp(memory, RingIndex(first.0.wrapping_sub(blocks)), first);
        drop(guard);

        let words = ring.largest as usize * CHUNK / size_of::<u64>();
        let writer = FrameWriter {
            draft: KVec::from_elem(0, words, GFP_KERNEL)?,
            owes_doorbell: false,
        };
        Ok((ring, writer))
    }

    pub(crate) fn site(&self) -> QueueSite {
        self.buffer.site()
    }

    pub(crate) fn layout(&self) -> &RingLayout {
        &self.layout
    }

    /// `EIO` once the card has been stopped.
    #[inline]
    pub(crate) fn memory<'a>(&'a self, reading: ReadSide<'a>) -> Result<RingMemory<'a>> {
        self.buffer.memory(reading)
    }

    /// Where the next descriptor will start.
    #[inline]
    pub(crate) fn head(&self) -> RingIndex {
        RingIndex(self.head.load_acquire())
    }

    /// Whether the largest descriptor fits, and leaves the prefetcher its headroom.
    #[inline]
    pub(crate) fn has_room(&self) -> bool {
        let used = self.head().since(RingIndex(self.tail.load_acquire()));
        used + self.largest + headroom(LOG_BLOCK) <= self.layout.entries
    }

    #[inline]
    fn stamp(&self, memory: RingMemory<'_>, start: RingIndex, end: RingIndex) {
        const OWNER: u32 = 1 << 31;
        for index in (0..end.since(start)).map(|distance| start.plus(distance)) {
            let is_odd = index.is_on_odd_pass(self.layout.entries);
            let stamp = if is_odd {
                wqe::STAMP
            } else {
                wqe::STAMP & !OWNER
            };
            memory
                .at(self.layout.offset(index))
                .write32(0, stamp.to_be());
        }
    }

    /// Frees the blocks before the descriptor at `completed`, which the card may still look at.
    ///
    /// Only one thread at a time may call it.
    #[inline]
    pub(crate) fn release_before(&self, memory: RingMemory<'_>, completed: RingIndex) {
        self.stamp(memory, RingIndex(self.tail.load_acquire()), completed);
        self.tail.store_release(completed.0);
    }

    /// Copies a descriptor to `start`, so that the card never trusts a part too early.
    #[inline(always)]
    fn copy(&self, memory: RingMemory<'_>, start: RingIndex, descriptor: &[u8]) {
        let block = |distance| memory.at(self.layout.offset(start.plus(distance)));
        let chunks = || descriptor.chunks(CHUNK).zip(0..);
        for (chunk, distance) in chunks() {
            write_body(block(distance), 0, chunk);
        }
        if descriptor.len() > CHUNK {
            dma_wmb();
            for (chunk, distance) in chunks().skip(2) {
                block(distance).write32(0, word(chunk, 0));
            }
            dma_wmb();
            block(1).write32(0, word(descriptor, CHUNK));
        }
        dma_wmb();
        block(0).write32(0, word(descriptor, 0));
    }
}

/// The sender's end of a [`FrameRing`].
pub(crate) struct FrameWriter {
    /// Room for one descriptor, in whole blocks, and in the words that BlueFlame copies.
    draft: KVec<u64>,
    /// Whether the card has yet to hear of a descriptor.
    owes_doorbell: bool,
}

impl FrameWriter {
    /// Posts the descriptor that `build` puts together. The ring must have room.
    ///
    /// `accept` runs when nothing can fail any more, and before the descriptor can complete. It
    /// returns whether the card should hear of it now. If `build` has returned that it may, that
    /// is done through BlueFlame.
    #[inline(always)]
    pub(crate) fn post<T>(
        &mut self,
        ring: &FrameRing,
        memory: RingMemory<'_>,
        mut frame: T,
        build: impl FnOnce(&mut Descriptor<'_>, &mut T) -> Result<bool>,
        accept: impl FnOnce(T) -> bool,
    ) -> Result {
        let mut descriptor = Descriptor::new(self.draft.as_mut_bytes());
        let may_use_blueflame = build(&mut descriptor, &mut frame)?;
        if descriptor.size() > Control::MAX_DESCRIPTOR_SIZE {
            return Err(EINVAL);
        }
        let size = descriptor.size().next_multiple_of(CHUNK);
        let (start, blocks) = (ring.head(), (size / CHUNK) as u32);
        ring.head.store_release(start.plus(blocks).0);
        let is_due = accept(frame);

        let entries = ring.layout.entries;
        let by_blueflame = is_due
            && may_use_blueflame
            && size <= MAX_BLUEFLAME_SIZE.min(ring.uar.blueflame_size())
            && start.slot(entries) + blocks as usize <= entries as usize;
        let control = &mut descriptor.control;
        control.set_owner(start.is_on_odd_pass(entries));
        if by_blueflame {
            control
                .set_blueflame_index(start.low_bits().into())
                .set_blueflame_qp(ring.qp);
        }
        ring.copy(memory, start, descriptor.finish()?);

        let copy = self
            .draft
            .get(..size / size_of::<u64>())
            .filter(|_| by_blueflame);
        let send = |words| {
            ring.uar
                .blueflame_send(memory.reading, ring.qp.get(), words)
        };
        self.owes_doorbell = !copy.is_some_and(send);
        if is_due {
            self.flush(ring, memory);
        }
        Ok(())
    }

    /// Tells the card of the descriptors that it has not heard of.
    #[inline]
    pub(crate) fn flush(&mut self, ring: &FrameRing, memory: RingMemory<'_>) {
        if core::mem::take(&mut self.owes_doorbell) {
            let doorbell = wqe::doorbell(ring.qp.get());
            ring.uar.ring(memory.reading, wqe::DOORBELL, doorbell);
        }
    }
}
