// SPDX-License-Identifier: GPL-2.0

//! The memory of a queue that the kernel owns: its ring, and its doorbell record.

use super::mtt::Mtt;
use crate::{
    device::chip::Chip,
    hw::translation::Translation,
    kernel_ext::{
        dma::{DmaBuffer, DmaPool, DmaRecord, Span, Walk},
        revoker::{ReadSide, UntilRevoked},
    },
};
use kernel::prelude::*;

/// A CQ's record has two words, and any other has one.
const RECORD_SIZE: usize = 8;

pub(super) type RecordPool = DmaPool<RECORD_SIZE>;
type RingAndRecord = (DmaBuffer, Option<DmaRecord<RECORD_SIZE>>);

/// Where the card finds a queue, the kernel's or a program's.
#[derive(Clone, Copy)]
pub(crate) struct QueueSite {
    pub(crate) translation: Translation,
    /// Zero for a queue that has none.
    pub(crate) doorbell_record: u64,
}

/// Zeroed DMA memory, and the translation entries by which the card finds it.
///
/// Stopping the card frees the memory, whoever holds this.
pub(crate) struct QueueBuffer {
    site: QueueSite,
    memory: UntilRevoked<RingAndRecord>,
    _mtt: Mtt,
}

impl QueueBuffer {
    /// The ring's blocks are whole pages of `page_size` bytes, a power of two.
    pub(super) fn new(
        chip: &Chip,
        memory: RingAndRecord,
        page_size: usize,
        alloc_mtt: impl FnOnce(usize) -> Result<Mtt>,
    ) -> Result<Self> {
        let (ring, record) = &memory;
        let offsets = (0..ring.size()).step_by(page_size);
        let mtt = alloc_mtt(offsets.len())?;
        mtt.write(offsets.filter_map(|offset| ring.address_at(offset)))?;
        let site = QueueSite {
            translation: Translation {
                address: mtt.address(),
                page_shift: page_size.trailing_zeros(),
            },
            doorbell_record: record.as_ref().map_or(0, DmaRecord::dma_address),
        };
        Ok(Self {
            site,
            memory: chip.until_stopped(memory)?,
            _mtt: mtt,
        })
    }

    pub(crate) fn site(&self) -> QueueSite {
        self.site
    }

    /// `EIO` once the card has been stopped.
    #[inline(always)]
    pub(crate) fn memory<'a>(&'a self, reading: ReadSide<'a>) -> Result<RingMemory<'a>> {
        let memory = self.memory.get(reading).ok_or(EIO)?;
        Ok(RingMemory { memory, reading })
    }
}

/// A [`QueueBuffer`]'s memory, while it cannot be freed. Only the core reads and writes it.
#[derive(Clone, Copy)]
pub(crate) struct RingMemory<'a> {
    memory: &'a RingAndRecord,
    pub(in crate::device) reading: ReadSide<'a>,
}

impl<'a> RingMemory<'a> {
    /// The ring from `offset` on. No entry or descriptor crosses a page.
    #[inline(always)]
    pub(in crate::device) fn at(self, offset: usize) -> Span<'a> {
        self.memory.0.span(offset)
    }

    /// An entry or a chunk of `N` bytes, a power of two. `offset` is aligned to that.
    #[inline(always)]
    pub(in crate::device) fn line<const N: usize>(self, offset: usize) -> Option<Span<'a>> {
        self.memory.0.line::<N>(offset)
    }

    /// See [`DmaBuffer::walk`].
    #[inline(always)]
    pub(in crate::device) fn walk<const N: usize>(self) -> Walk<'a, N> {
        self.memory.0.walk()
    }

    #[inline(always)]
    pub(in crate::device) fn walk_from<const N: usize>(self, offset: usize) -> Option<Walk<'a, N>> {
        self.memory.0.walk_from(offset)
    }

    /// Writes a word of the doorbell record.
    #[inline(always)]
    pub(in crate::device) fn write_record(self, offset: usize, value: u32) {
        if let Some(record) = &self.memory.1 {
            record.write32(offset, value.to_be());
        }
    }
}
