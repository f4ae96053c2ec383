// SPDX-License-Identifier: GPL-2.0

//! The memory of a queue that the kernel owns: its ring, and its doorbell record.

use super::mtt::Mtt;
use crate::{
    device::chip::Chip,
    hw::translation::Translation,
    kernel_ext::{
        dma::{DmaBuffer, DmaPool, DmaRecord, Span},
        revoker::{ReadSide, UntilRevoked},
    },
};
use kernel::prelude::*;

/// A CQ's record has two words, and any other has one.
const RECORD_SIZE: usize = 8;

pub(super) type RecordPool = DmaPool<RECORD_SIZE>;
/// The few queues that need no record have one too, so that the others need not ask.
type RingAndRecord = (DmaBuffer, DmaRecord<RECORD_SIZE>);

/// Where the card finds a queue, the kernel's or a program's.
#[derive(Clone, Copy)]
pub(crate) struct QueueSite {
    pub(crate) translation: Translation,
    /// Zero for a queue that has none.
    pub(crate) doorbell_record: u64,
}

/// Lets the card find `ring`, whose blocks are whole pages of `page_size` bytes, a power of two.
pub(super) fn translate(
    ring: &DmaBuffer,
    page_size: usize,
    alloc_mtt: impl FnOnce(usize) -> Result<Mtt>,
) -> Result<(Mtt, Translation)> {
    let offsets = (0..ring.size()).step_by(page_size);
    let mtt = alloc_mtt(offsets.len())?;
    mtt.write(offsets.filter_map(|offset| ring.address_at(offset)))?;
    let translation = Translation {
        address: mtt.address(),
        page_shift: page_size.trailing_zeros(),
    };
    Ok((mtt, translation))
}

/// The memory of an event queue, which the card's owner drops.
pub(in crate::device) struct EventBuffer {
    pub(in crate::device) memory: DmaBuffer,
    pub(in crate::device) translation: Translation,
    pub(super) _mtt: Mtt,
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
    /// See [`translate`].
    pub(super) fn new(
        chip: &Chip,
        memory: RingAndRecord,
        page_size: usize,
        alloc_mtt: impl FnOnce(usize) -> Result<Mtt>,
    ) -> Result<Self> {
        let (ring, record) = &memory;
        let (mtt, translation) = translate(ring, page_size, alloc_mtt)?;
        let site = QueueSite {
            translation,
            doorbell_record: record.dma_address(),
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
    #[inline(always)]
    pub(in crate::device) fn ring(self) -> &'a DmaBuffer {
        &self.memory.0
    }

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

    /// Writes a word of the doorbell record.
    #[inline(always)]
    pub(in crate::device) fn write_record(self, offset: usize, value: u32) {
        self.memory.1.write32(offset, value.to_be());
    }
}
