// SPDX-License-Identifier: GPL-2.0

//! The ring of a completion queue that the kernel polls.

use crate::{
    device::{
        hca::Hca,
        resources::{EntryReader, EntryRing, KernelUar, QueueBuffer, QueueSite, RingMemory},
    },
    hw::cq::{self, Cqe},
    kernel_ext::{
        dma::Span,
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
        rcu, Arc,
    },
};

/// An entry that the card has written.
#[derive(Clone, Copy)]
pub(crate) struct Completion<'a>(Span<'a>);

impl Completion<'_> {
    #[inline(always)]
    pub(crate) fn read(self) -> Cqe {
        Cqe::from_bytes(self.0.read(0))
    }

    #[inline(always)]
    pub(crate) fn qp(self) -> u32 {
        let mut bytes = [0; Cqe::SIZE];
        bytes[..4].copy_from_slice(&self.0.read32(0).to_ne_bytes());
        Cqe::from_bytes(bytes).qp()
    }

    /// Only the last eight bytes, which have the opcode and the descriptor.
    #[inline(always)]
    pub(crate) fn read_end(self) -> Cqe {
        let mut bytes = [0; Cqe::SIZE];
        for offset in [Cqe::SIZE - 8, Cqe::SIZE - 4] {
            bytes[offset..][..4].copy_from_slice(&self.0.read32(offset).to_ne_bytes());
        }
        Cqe::from_bytes(bytes)
    }
}

/// Empty once the card has been stopped. Only one thread at a time may read or purge it.
pub(crate) struct CqRing {
    buffer: QueueBuffer,
    ring: EntryRing,
    /// The index of the first entry that the card wrote.
    origin: RingIndex,
    /// The index of the next entry to consume.
    consumed: Atomic<u32>,
    /// Where it is armed.
    pub(super) uar: Arc<KernelUar>,
}

impl CqRing {
    pub(crate) fn new(hca: &Hca, entries: u32) -> Result<Self> {
        let format = hca.facts.profile.cqe_format;
        let size = entries as usize * format.stride();
        let buffer = hca.alloc_queue(size)?;
        if hca.capabilities().software_cq_init() {
            for offset in (0..size).step_by(Cqe::SIZE) {
                let guard = rcu::read_lock();
                let entry = buffer.memory(ReadSide::new(&guard))?.at(offset);
                entry.write(0, &[Cqe::INITIAL_BYTE; Cqe::SIZE]);
            }
        }
        let guard = rcu::read_lock();
        let ring = EntryRing::new(
            buffer.memory(ReadSide::new(&guard))?.ring(),
            entries,
            format,
        )?;
        drop(guard);
        Ok(Self {
            buffer,
            ring,
            origin: RingIndex::first(entries),
            consumed: Atomic::new(RingIndex::first(entries).0),
            uar: hca.kernel_uar.clone(),
        })
    }

    pub(crate) fn site(&self) -> QueueSite {
        self.buffer.site()
    }

    #[inline(always)]
    pub(super) fn memory<'a>(&'a self, reading: ReadSide<'a>) -> Option<RingMemory<'a>> {
        self.buffer.memory(reading).ok()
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

    /// Lets the card reuse the entries that `reader` has passed.
    #[inline(always)]
    fn release(&self, memory: RingMemory<'_>, reader: EntryReader<'_>) {
        let index = reader.index;
        reader.finish();
        self.consumed.store_release(index.0);
        let consumed = index.since(self.origin) & cq::INDEX_MASK;
        memory.write_record(cq::RECORD_CONSUMED, consumed);
    }

    /// Reads entry `index`, if the card has written it.
    fn entry(&self, memory: RingMemory<'_>, index: RingIndex) -> Option<Cqe> {
        Some(Completion(self.ring.read_at(memory.ring(), index).entry()?).read())
    }

    pub(crate) fn is_empty(&self, reading: ReadSide<'_>) -> bool {
        let memory = self.memory(reading);
        memory.is_none_or(|memory| self.entry(memory, self.front()).is_none())
    }

    pub(crate) fn entries(&self) -> u32 {
        self.ring.entries
    }

    /// Hands completions to `take`, oldest first, until it returns false. It must do so in time,
    /// since a broken card can write for ever.
    #[inline(always)]
    pub(crate) fn consume_while(
        &self,
        reading: ReadSide<'_>,
        mut take: impl FnMut(Completion<'_>) -> bool,
    ) {
        let Some(memory) = self.memory(reading) else {
            return;
        };
        let mut reader = self.ring.read_on(memory.ring(), self.front());
        let Some(mut entry) = reader.entry() else {
            return;
        };
        loop {
            reader.advance();
            match take(Completion(entry)).then(|| reader.entry()) {
                Some(Some(next)) => entry = next,
                _ => break,
            }
        }
        // The entries must have been read before the card may overwrite them.
        dma_rmb();
        self.release(memory, reader);
    }

    /// Hands up to `limit` completions to `take`, oldest first. Returns how many there were.
    #[inline(always)]
    pub(crate) fn consume_up_to(
        &self,
        reading: ReadSide<'_>,
        limit: u32,
        mut take: impl FnMut(Completion<'_>),
    ) -> u32 {
        let mut left = limit;
        if left != 0 {
            self.consume_while(
                reading,
                #[inline(always)]
                |completion| {
                    take(completion);
                    left = left.wrapping_sub(1);
                    left != 0
                },
            );
        }
        limit.wrapping_sub(left)
    }

    /// Removes the completions that `discard` picks, which are of a QP that the card has let go of.
    pub(crate) fn purge(&self, reading: ReadSide<'_>, mut discard: impl FnMut(&Cqe) -> bool) {
        let Some(memory) = self.memory(reading) else {
            return;
        };
        let first = self.front();
        // What the card adds from here on belongs to other QPs.
        let written = (0..self.ring.entries)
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
                entry.set_owner(place.is_on_odd_pass(self.ring.entries));
                memory
                    .at(self.ring.offset(place))
                    .write(0, entry.as_bytes());
            }
        }
        if removed != 0 {
            // The moves must be done before the card may overwrite their sources.
            mb(Write);
            self.release(
                memory,
                self.ring.read_at(memory.ring(), first.plus(removed)),
            );
        }
    }
}
