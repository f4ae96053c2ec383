// SPDX-License-Identifier: GPL-2.0

//! The send ring of an Ethernet QP.
//!
//! A descriptor takes as many 64-byte blocks as it needs, and may wrap around the ring's end. Any
//! block may start one, so a block that the card is done with is stamped as not valid for its next
//! pass.

use super::layout::{headroom, RingLayout};
use crate::{
    device::{
        hca::Hca,
        resources::{QueueBuffer, QueueSite, RingMemory},
    },
    hw::wqe::{self, CHUNK},
    kernel_ext::{
        dma::{Span, Stride, Walk},
        hint::cold_path,
        ordering::InlineAtomic,
        revoker::ReadSide,
        ring_index::RingIndex,
    },
};
use kernel::{
    prelude::*,
    sync::{atomic::Atomic, rcu},
};

#[doc(alias = "LOG_TXBB_SIZE")]
const LOG_BLOCK: u32 = CHUNK.trailing_zeros();

/// What the sender and the reader of completions share.
pub(crate) struct FrameRing {
    buffer: QueueBuffer,
    layout: RingLayout,
    stride: Stride<CHUNK>,
    /// The most blocks in a descriptor.
    largest: u32,
    /// The next block to write.
    head: Atomic<u32>,
    /// The blocks before this one are stamped.
    tail: Atomic<u32>,
}

impl FrameRing {
    /// The fewest blocks with which a ring takes descriptors of `size` bytes for ever.
    pub(crate) const fn min_blocks(size: usize) -> u32 {
        (headroom(LOG_BLOCK) + 2 * size.div_ceil(CHUNK) as u32).next_power_of_two()
    }

    /// How many of its blocks may be posted and not completed. The last descriptor that has
    /// completed keeps its place.
    pub(crate) const fn capacity(blocks: u32, size: usize) -> u32 {
        blocks.saturating_sub(headroom(LOG_BLOCK) + size.div_ceil(CHUNK) as u32)
    }

    /// A ring for descriptors of up to `size` bytes. `blocks` is a power of two.
    pub(crate) fn new(hca: &Hca, blocks: u32, size: usize) -> Result<Self> {
        let layout = RingLayout::opaque(blocks, LOG_BLOCK);
        let first = RingIndex::first(blocks);
        let ring = Self {
            buffer: hca.alloc_queue(layout.size())?,
            layout,
            stride: Stride::new(CHUNK, blocks),
            largest: size.div_ceil(CHUNK) as u32,
            head: Atomic::new(first.0),
            tail: Atomic::new(first.0),
        };
        let guard = rcu::read_lock();
        let memory = ring.memory(ReadSide::new(&guard))?;
        ring.stamp(memory, RingIndex(first.0.wrapping_sub(blocks)), first);
        drop(guard);
        Ok(ring)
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

    #[inline]
    pub(crate) fn slot(&self, index: RingIndex) -> usize {
        index.slot(self.layout.entries)
    }

    #[inline]
    fn used(&self, head: RingIndex) -> u32 {
        head.since(RingIndex(self.tail.load_acquire()))
    }

    /// How many of the largest descriptors fit, and leave the prefetcher its headroom.
    pub(crate) fn room(&self) -> u32 {
        let spare = self.layout.entries.saturating_sub(headroom(LOG_BLOCK));
        let free = spare.saturating_sub(self.used(self.head()));
        free.checked_div(self.largest).unwrap_or(0)
    }

    /// The block in use that a completion names, which it does by its place in the ring.
    #[inline]
    pub(crate) fn find(&self, descriptor: u16) -> Option<RingIndex> {
        let head = self.head();
        let age = self.slot(RingIndex(head.0.wrapping_sub(descriptor.into()))) as u32;
        (age != 0 && age <= self.used(head)).then_some(RingIndex(head.0.wrapping_sub(age)))
    }

    /// Goes on at `start`, which is where the last call has ended.
    #[inline(always)]
    fn stamp(&self, memory: RingMemory<'_>, start: RingIndex, end: RingIndex) {
        const OWNER: u32 = 1 << 31;
        let stamp_for = |index: RingIndex| match index.is_on_odd_pass(self.layout.entries) {
            true => wqe::STAMP.to_be(),
            false => (wqe::STAMP & !OWNER).to_be(),
        };
        let (mut walk, mut left) = (memory.ring().walk(), end.since(start));
        while left != 0 {
            // The stamp is the same as far as the end of a page or of the ring.
            let stamp = stamp_for(RingIndex(end.0.wrapping_sub(left)));
            loop {
                walk.line().write32(0, stamp);
                left = left.wrapping_sub(1);
                if !walk.step(&self.stride) {
                    cold_path();
                    walk.go_to(self.slot(RingIndex(end.0.wrapping_sub(left))) << LOG_BLOCK);
                    break;
                } else if left == 0 {
                    break;
                }
            }
        }
        walk.leave_bookmark();
    }

    /// Frees the blocks before the descriptor at `completed`, which the card may still look at.
    ///
    /// Only one thread at a time may call it.
    #[inline(always)]
    pub(crate) fn release_before(&self, memory: RingMemory<'_>, completed: RingIndex) {
        self.stamp(memory, RingIndex(self.tail.load_acquire()), completed);
        // The stamps and the CQ's record must be seen before a sender reuses the blocks.
        self.tail.store_release(completed.0);
    }

    /// Moves the head past so many `blocks`, for which there must be room, and returns the first.
    #[inline(always)]
    pub(super) fn reserve<'a>(
        &self,
        memory: RingMemory<'a>,
        blocks: u32,
    ) -> Option<(RingIndex, Walk<'a, CHUNK>)> {
        let start = self.head();
        let first = memory.ring().walk_from(self.slot(start) << LOG_BLOCK)?;
        self.head.store_release(start.plus(blocks).0);
        Some((start, first))
    }

    /// Goes on to the next block, which is that of `index`.
    #[inline(always)]
    pub(super) fn step<'a>(&self, walk: &mut Walk<'a, CHUNK>, index: RingIndex) -> Span<'a> {
        if !walk.step(&self.stride) {
            cold_path();
            walk.go_to(self.slot(index) << LOG_BLOCK);
        }
        walk.line()
    }

    /// The `first` block and so many `more`, if they lie in a row.
    #[inline(always)]
    pub(super) fn row<'a>(&self, first: &Walk<'a, CHUNK>, more: u8) -> Option<Span<'a>> {
        first.row(&self.stride, more)
    }
}
