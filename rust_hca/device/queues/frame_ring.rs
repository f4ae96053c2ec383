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
        resources::{FrameDoorbell, QueueBuffer, QueueSite, RingMemory},
    },
    hw::{
        layout::{low_bits, Fit},
        wqe::{self, Control, Data, CHUNK, INLINE, INLINE_HEADER, SEGMENTATION_HEADER},
    },
    kernel_ext::{
        dma::{Span, Stride, Walk},
        ordering::{dma_wmb, InlineAtomic},
        revoker::ReadSide,
        ring_index::RingIndex,
    },
};
use core::ops::BitOr;
use kernel::{
    num::Bounded,
    prelude::*,
    sync::{atomic::Atomic, rcu},
};

#[doc(alias = "LOG_TXBB_SIZE")]
const LOG_BLOCK: u32 = CHUNK.trailing_zeros();
const WORDS_PER_BLOCK: usize = CHUNK / size_of::<u64>();
const MAX_BLOCKS: usize = Control::MAX_DESCRIPTOR_SIZE.div_ceil(CHUNK);

/// The card takes no shorter frame in a descriptor.
#[doc(alias = "MIN_PKT_LEN")]
const MIN_INLINE_SIZE: usize = 17;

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
    pub(crate) fn new(
        hca: &Hca,
        qp: u32,
        blocks: u32,
        size: usize,
        doorbell: FrameDoorbell,
    ) -> Result<(Self, FrameWriter)> {
        let layout = RingLayout::opaque(blocks, LOG_BLOCK);
        let first = RingIndex::first(blocks);
        let ring = Self {
            buffer: hca.alloc_queue(layout.size(), true)?,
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

        let number = qp.fit()?;
        let writer = FrameWriter {
            draft: KBox::new([0; MAX_BLOCKS * WORDS_PER_BLOCK], GFP_KERNEL)?,
            max_size: size.next_multiple_of(wqe::UNIT),
            qp,
            blueflame_qp: ControlWords::default().with(|control| control.set_blueflame_qp(number)),
            doorbell,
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
        let (mut walk, mut left) = (memory.walk(), end.since(start));
        while left != 0 {
            // The stamp is the same as far as the end of a page or of the ring.
            let stamp = stamp_for(RingIndex(end.0.wrapping_sub(left)));
            loop {
                walk.line().write32(0, stamp);
                left = left.wrapping_sub(1);
                if !walk.step(&self.stride) {
                    walk.go_to(self.slot(RingIndex(end.0.wrapping_sub(left))) << LOG_BLOCK);
                    break;
                } else if left == 0 {
                    break;
                }
            }
        }
        walk.leave_bookmark();
    }

    #[inline(always)]
    fn walk_from<'a>(&self, memory: RingMemory<'a>, index: RingIndex) -> Option<Walk<'a, CHUNK>> {
        memory.walk_from(self.slot(index) << LOG_BLOCK)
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

    /// Goes on to the block at `index`, and writes all of that but its first word.
    #[inline(always)]
    fn copy_body<'a>(
        &self,
        walk: &mut Walk<'a, CHUNK>,
        index: RingIndex,
        chunk: &[u8],
    ) -> Span<'a> {
        if !walk.step(&self.stride) {
            walk.go_to(self.slot(index) << LOG_BLOCK);
        }
        write_body(walk.line(), 0, chunk);
        walk.line()
    }

    /// Copies so many `blocks` to `start`, so that the card never trusts a part too early.
    #[inline(always)]
    fn copy(
        &self,
        memory: RingMemory<'_>,
        start: RingIndex,
        draft: &[u8],
        blocks: usize,
    ) -> Option<()> {
        let mut walk = self.walk_from(memory, start)?;
        let first = walk.line();
        write_body(first, 0, &draft[..CHUNK]);
        if blocks > 1 {
            let second = self.copy_body(&mut walk, start.plus(1), &draft[CHUNK..2 * CHUNK]);
            for distance in 2..blocks {
                let chunk = draft.get(distance * CHUNK..)?.first_chunk::<CHUNK>()?;
                let block = self.copy_body(&mut walk, start.plus(distance as u32), chunk);
                // The card trusts a block as soon as its stamp is gone.
                dma_wmb();
                block.write32(0, word(chunk, 0));
            }
            // Headers may run on from the second block, so its stamp goes after all later ones.
            dma_wmb();
            second.write32(0, word(draft, CHUNK));
        }
        // The card may send the frame as soon as it owns the descriptor.
        dma_wmb();
        first.write32(0, word(draft, 0));
        Some(())
    }
}

/// A control segment as it lies in memory, so that adding a field takes one OR.
#[derive(Clone, Copy, Default)]
pub(crate) struct ControlWords([u64; 2]);

impl ControlWords {
    /// Adds the fields that `set` sets, which must be zero so far.
    #[inline(always)]
    #[must_use]
    pub(crate) fn with(self, set: impl FnOnce(&mut Control) -> &mut Control) -> Self {
        let mut fields = Control::default();
        let fields = set(&mut fields).as_bytes();
        let word = |bytes: Option<&[u8; 8]>| bytes.map_or(0, |bytes| u64::from_ne_bytes(*bytes));
        self | Self([word(fields.first_chunk()), word(fields.last_chunk())])
    }
}

impl BitOr for ControlWords {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, Self([first, second]): Self) -> Self {
        Self([self.0[0] | first, self.0[1] | second])
    }
}

/// The size in units of the descriptor that is ready in a [`FrameWriter`], but for its control
/// segment.
#[derive(Clone, Copy)]
pub(crate) struct Drafted(Bounded<u32, 6>);

impl Drafted {
    #[inline(always)]
    fn new(size: usize) -> Option<Self> {
        let units = size.wrapping_add(wqe::UNIT - 1) / wqe::UNIT;
        units.fit().ok().map(Self)
    }

    #[inline(always)]
    fn units(self) -> u32 {
        self.0.get() & u32::from(Control::MAX_UNITS.get())
    }

    #[inline(always)]
    fn blocks(self) -> u32 {
        const PER_BLOCK: u32 = (CHUNK / wqe::UNIT) as u32;
        self.units().wrapping_add(PER_BLOCK - 1) / PER_BLOCK
    }
}

/// How many bytes of a draft come before its pieces.
#[derive(Clone, Copy)]
pub(crate) struct AfterHeaders(usize);

impl AfterHeaders {
    pub(crate) const NONE: Self = Self(Control::SIZE);
}

/// The blocks that have been set aside for a [`Drafted`] descriptor, which must now be posted.
#[must_use]
pub(crate) struct Reserved {
    pub(crate) start: RingIndex,
    drafted: Drafted,
}

/// The sender's end of a [`FrameRing`].
pub(crate) struct FrameWriter {
    /// Room for one descriptor, in the words that BlueFlame copies.
    draft: KBox<[u64; MAX_BLOCKS * WORDS_PER_BLOCK]>,
    max_size: usize,
    qp: u32,
    blueflame_qp: ControlWords,
    doorbell: FrameDoorbell,
    /// Whether the card has yet to hear of a descriptor.
    owes_doorbell: bool,
}

impl FrameWriter {
    /// Starts the draft of a frame that the card cuts into segments of `size` bytes, each with these
    /// `headers`.
    #[inline(always)]
    pub(crate) fn draft_headers(&mut self, headers: &[u8], size: u16) -> Option<AfterHeaders> {
        const START: usize = Control::SIZE + SEGMENTATION_HEADER;
        let draft = self.draft.as_mut_bytes();
        draft[START..]
            .get_mut(..headers.len())?
            .copy_from_slice(headers);
        let sizes = wqe::segmentation_header(headers.len() as u16, size);
        draft[Control::SIZE..START].copy_from_slice(&sizes);
        Some(AfterHeaders(
            (START + headers.len() + wqe::UNIT - 1) & !(wqe::UNIT - 1),
        ))
    }

    /// Ends a draft with `pieces` of memory to gather, none of which is empty.
    #[inline(always)]
    pub(crate) fn draft_pieces(
        &mut self,
        AfterHeaders(start): AfterHeaders,
        mut pieces: impl ExactSizeIterator<Item = Data>,
    ) -> Option<Drafted> {
        let size = start.wrapping_add(pieces.len().wrapping_mul(Data::SIZE));
        if size > self.max_size {
            return None;
        }
        let room =
            self.draft.as_mut_bytes()[..Control::MAX_DESCRIPTOR_SIZE].get_mut(start..size)?;
        for place in room.chunks_exact_mut(Data::SIZE) {
            place.copy_from_slice(pieces.next()?.as_bytes());
        }
        Drafted::new(size)
    }

    /// Drafts a copy of `frame`. `None` if that takes more than two blocks.
    #[inline(always)]
    pub(crate) fn draft_inline(&mut self, frame: &[u8]) -> Option<Drafted> {
        const FIRST: usize = Control::SIZE + INLINE_HEADER;
        const SECOND: usize = CHUNK + INLINE_HEADER;
        let header = |length: usize| (INLINE | length as u32).to_be_bytes();
        let draft = &mut self.draft.as_mut_bytes()[..2 * CHUNK];
        // Each block has a length of its own.
        match frame.split_first_chunk::<{ CHUNK - FIRST }>() {
            Some((first, rest)) if !rest.is_empty() => {
                draft[Control::SIZE..FIRST].copy_from_slice(&header(first.len()));
                draft[FIRST..CHUNK].copy_from_slice(first);
                draft[CHUNK..SECOND].copy_from_slice(&header(rest.len()));
                draft[SECOND..].get_mut(..rest.len())?.copy_from_slice(rest);
                Drafted::new(SECOND + rest.len())
            }
            _ => {
                let length = frame.len().max(MIN_INLINE_SIZE);
                draft[Control::SIZE..FIRST].copy_from_slice(&header(length));
                draft[FIRST..CHUNK].fill(0);
                draft[FIRST..CHUNK]
                    .get_mut(..frame.len())?
                    .copy_from_slice(frame);
                Drafted::new(FIRST + length)
            }
        }
    }

    /// Moves the ring's head past the descriptor that has just been drafted. There must be room.
    #[inline(always)]
    pub(crate) fn reserve(&mut self, ring: &FrameRing, drafted: Drafted) -> Reserved {
        let start = ring.head();
        ring.head.store_release(start.plus(drafted.blocks()).0);
        Reserved { start, drafted }
    }

    /// Gives the card the descriptor, which may complete from here on. If it is `urgent`, the card
    /// hears of it through BlueFlame if that can be. Otherwise it does with the next flush.
    #[inline(always)]
    pub(crate) fn post(
        &mut self,
        ring: &FrameRing,
        memory: RingMemory<'_>,
        Reserved { start, drafted }: Reserved,
        control: ControlWords,
        urgent: bool,
    ) {
        let (blocks, entries) = (drafted.blocks() as usize, ring.layout.entries);
        let by_blueflame = urgent
            && blocks * CHUNK <= self.doorbell.blueflame_limit()
            && ring.slot(start) + blocks <= entries as usize;
        let mut control = control.with(|control| {
            control
                .set_units(low_bits::<6>(drafted.units()).cast())
                .set_owner(start.is_on_odd_pass(entries))
        });
        if by_blueflame {
            control = control.with(|control| control.set_blueflame_index(start.low_bits().into()));
            control = control | self.blueflame_qp;
        }
        [self.draft[0], self.draft[1]] = control.0;
        ring.copy(memory, start, self.draft.as_bytes(), blocks);

        let words = &self.draft[..blocks * WORDS_PER_BLOCK];
        self.owes_doorbell = !(by_blueflame && self.doorbell.push(memory.reading, words));
    }

    /// Posts a frame in one piece of memory, straight into the ring, which must have room.
    #[inline(always)]
    pub(crate) fn post_piece(
        &mut self,
        ring: &FrameRing,
        memory: RingMemory<'_>,
        control: ControlWords,
        data: &Data,
    ) {
        const UNITS: u8 = ((Control::SIZE + Data::SIZE) / wqe::UNIT) as u8;
        let start = ring.head();
        let ControlWords(control) = control.with(|control| {
            control
                .set_units(Bounded::<u8, 6>::new::<UNITS>())
                .set_owner(start.is_on_odd_pass(ring.layout.entries))
        });
        if let Some(walk) = ring.walk_from(memory, start) {
            let (block, control) = (walk.line(), control.as_bytes());
            block.write(Control::SIZE, data.as_bytes());
            write_body(block, 0, control);
            // The card may send the frame as soon as it owns the descriptor.
            dma_wmb();
            block.write32(0, word(control, 0));
        }
        ring.head.store_release(start.plus(1).0);
        self.owes_doorbell = true;
    }

    /// Tells the card of the descriptors that it has not heard of.
    #[inline(always)]
    pub(crate) fn flush(&mut self, memory: RingMemory<'_>) {
        if core::mem::take(&mut self.owes_doorbell) {
            self.doorbell.ring(memory.reading, self.qp);
        }
    }
}
