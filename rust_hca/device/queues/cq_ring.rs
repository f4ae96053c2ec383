// SPDX-License-Identifier: GPL-2.0

//! The ring of a completion queue that the kernel polls.

use crate::{
    device::{
        hca::Hca,
        resources::{QueueBuffer, QueueSite, RingMemory},
    },
    hw::{
        cq::{self, Cqe},
        entry_format::EntryFormat,
    },
    kernel_ext::{
        ordering::{dma_rmb, InlineAtomic},
        revoker::ReadSide,
        ring_index::RingIndex,
    },
};
use kernel::{
    prelude::*,
    sync::{
        atomic::Atomic,
        barrier::{mb, Write},
        rcu,
    },
};

/// Empty once the card has been stopped. Only one thread at a time may read or purge it.
pub(crate) struct CqRing {
    pub(super) buffer: QueueBuffer,
    /// A power of two.
    entries: u32,
    format: EntryFormat,
    /// The index of the first entry that the card wrote.
    origin: RingIndex,
    /// The index of the next entry to consume.
    consumed: Atomic<u32>,
}

impl CqRing {
    pub(crate) fn new(hca: &Hca, entries: u32) -> Result<Self> {
        let format = hca.facts.profile.cqe_format;
        let size = entries as usize * format.stride();
        let buffer = hca.alloc_queue(size, true)?;
        if hca.capabilities().software_cq_init() {
            for offset in (0..size).step_by(Cqe::SIZE) {
                let guard = rcu::read_lock();
                let entry = buffer.memory(ReadSide::new(&guard))?.at(offset);
                entry.write(0, &[Cqe::INITIAL_BYTE; Cqe::SIZE]);
            }
        }
        Ok(Self {
            buffer,
            entries,
            format,
            origin: RingIndex::first(entries),
            consumed: Atomic::new(RingIndex::first(entries).0),
        })
    }

    pub(crate) fn site(&self) -> QueueSite {
        self.buffer.site()
    }

    /// Where the completion in entry `index` starts.
    #[inline]
    fn offset(&self, index: RingIndex) -> usize {
        self.format.offset(index.slot(self.entries))
    }

    /// Reads entry `index`, if the card has written it.
    #[inline(always)]
    fn entry(&self, memory: RingMemory<'_>, index: RingIndex) -> Option<Cqe> {
        let entry = memory.line::<{ Cqe::SIZE }>(self.offset(index))?;
        let owner = u32::from_be(entry.read32(Cqe::OWNER_OFFSET)) & Cqe::OWNER_BIT != 0;
        if owner != index.is_on_odd_pass(self.entries) {
            return None;
        }
        // The card writes the ownership bit last.
        dma_rmb();
        Some(Cqe::from_bytes(entry.read(0)))
    }

    /// The next entry to consume.
    #[inline]
    fn front(&self) -> RingIndex {
        RingIndex(self.consumed.load_acquire())
    }

    /// How many entries were ever consumed, which is the index as the card counts it.
    #[inline]
    pub(crate) fn total_consumed(&self) -> u32 {
        self.front().since(self.origin)
    }

    /// Lets the card reuse the entries before `index`.
    #[inline]
    fn release(&self, memory: RingMemory<'_>, index: RingIndex) {
        self.consumed.store_release(index.0);
        let consumed = index.since(self.origin) & cq::INDEX_MASK;
        memory.write_record(cq::RECORD_CONSUMED, consumed);
    }

    pub(crate) fn is_empty(&self, reading: ReadSide<'_>) -> bool {
        let memory = self.buffer.memory(reading).ok();
        memory.is_none_or(|memory| self.entry(memory, self.front()).is_none())
    }

    /// Hands completions to `take`, oldest first, until it says that it has no room for another.
    #[inline(always)]
    pub(crate) fn consume(&self, reading: ReadSide<'_>, mut take: impl FnMut(&Cqe) -> bool) {
        let Ok(memory) = self.buffer.memory(reading) else {
            return;
        };
        let first = self.front();
        let mut index = first;
        // Entries that complete nothing take no room, so bound the work by the ring too.
        while index.since(first) < self.entries {
            let Some(entry) = self.entry(memory, index) else {
                break;
            };
            index = index.plus(1);
            if !take(&entry) {
                break;
            }
        }
        if index != first {
            // The entries must have been read before the card may overwrite them.
            dma_rmb();
            self.release(memory, index);
        }
    }

    /// As [`Self::consume`], for a caller that takes many at a time, but no more than the ring
    /// has. Returns how many there were.
    #[inline(always)]
    pub(crate) fn consume_up_to(
        &self,
        reading: ReadSide<'_>,
        limit: u32,
        mut take: impl FnMut(&Cqe),
    ) -> u32 {
        let Ok(memory) = self.buffer.memory(reading) else {
            return 0;
        };
        let first = self.front();
        let (mut index, end) = (first, first.plus(limit));
        // Each turn goes as far as the end of a page or of the ring.
        'ring: while index != end {
            let wanted = end.since(index).min(index.before_wrap(self.entries));
            let (offset, doublings) = (self.offset(index), self.format.doublings());
            let Some(entries) = memory.lines::<{ Cqe::SIZE }>(offset, doublings, wanted) else {
                break;
            };
            let owner = match index.is_on_odd_pass(self.entries) {
                true => Cqe::OWNER_BIT.to_be(),
                false => 0,
            };
            for entry in entries {
                if (entry.read32(Cqe::OWNER_OFFSET) ^ owner) & Cqe::OWNER_BIT.to_be() != 0 {
                    break 'ring;
                }
                // The card writes the ownership bit last.
                dma_rmb();
                take(&Cqe::from_bytes(entry.read(0)));
                index = index.plus(1);
            }
        }
        if index != first {
            // The entries must have been read before the card may overwrite them.
            dma_rmb();
            self.release(memory, index);
        }
        index.since(first)
    }

    /// Removes the completions that `discard` picks, which are of a QP that the card has let go of.
    pub(crate) fn purge(&self, reading: ReadSide<'_>, mut discard: impl FnMut(&Cqe) -> bool) {
        let Ok(memory) = self.buffer.memory(reading) else {
            return;
        };
        let first = self.front();
        // What the card adds from here on belongs to other QPs.
        let written = (0..self.entries)
            .take_while(|distance| self.entry(memory, first.plus(*distance)).is_some())
            .count() as u32;

        // Close each gap by moving the older entries up.
        let mut removed = 0;
        for index in (0..written).rev().map(|distance| first.plus(distance)) {
            let Some(mut entry) = self.entry(memory, index) else {
                continue;
            };
            if discard(&entry) {
                removed += 1;
            } else if removed != 0 {
                let place = index.plus(removed);
                entry.set_owner(place.is_on_odd_pass(self.entries));
                memory.at(self.offset(place)).write(0, entry.as_bytes());
            }
        }
        if removed != 0 {
            // The moves must be done before the card may overwrite their sources.
            mb(Write);
            self.release(memory, first.plus(removed));
        }
    }
}
