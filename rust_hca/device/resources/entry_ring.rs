// SPDX-License-Identifier: GPL-2.0

//! A ring of CQEs or EQEs, in which the card flips each entry's last bit from pass to pass.

use crate::{
    hw::entry_format::{EntryFormat, CONTENT},
    kernel_ext::{
        dma::{DmaBuffer, Span, Stride, Walk},
        hint::cold_path,
        ordering::dma_rmb,
        ring_index::RingIndex,
    },
};
use kernel::prelude::*;

/// The big-endian word whose lowest byte starts with the ownership bit.
#[doc(alias("owner", "MLX4_CQE_OWNER_MASK"))]
const OWNER_OFFSET: usize = 0x1c;

/// Its shape. The methods take the memory that it was made for.
pub(in crate::device) struct EntryRing {
    /// A power of two.
    pub(in crate::device) entries: u32,
    format: EntryFormat,
    stride: Stride<CONTENT>,
    /// An index times this has the parity of its pass in the top bit.
    pass_scale: u32,
}

impl EntryRing {
    pub(in crate::device) fn new(
        memory: &DmaBuffer,
        entries: u32,
        format: EntryFormat,
    ) -> Result<Self> {
        let ring = Self {
            entries,
            format,
            stride: Stride::new(format.stride(), entries),
            pass_scale: (1u32 << 31).checked_div(entries).ok_or(EINVAL)?,
        };
        ring.read_at(memory, RingIndex(0)).finish();
        Ok(ring)
    }

    /// Where the content of entry `index` starts.
    #[inline(always)]
    pub(in crate::device) fn offset(&self, index: RingIndex) -> usize {
        self.format.offset(index.slot(self.entries))
    }

    /// Goes on at `index`, which is where the last reader has finished.
    #[inline(always)]
    pub(in crate::device) fn read_on<'a>(
        &'a self,
        memory: &'a DmaBuffer,
        index: RingIndex,
    ) -> EntryReader<'a> {
        EntryReader {
            ring: self,
            walk: memory.walk(),
            index,
        }
    }

    pub(in crate::device) fn read_at<'a>(
        &'a self,
        memory: &'a DmaBuffer,
        index: RingIndex,
    ) -> EntryReader<'a> {
        let mut reader = self.read_on(memory, index);
        reader.walk.go_to(self.offset(index));
        reader
    }
}

pub(in crate::device) struct EntryReader<'a> {
    ring: &'a EntryRing,
    walk: Walk<'a, CONTENT>,
    pub(in crate::device) index: RingIndex,
}

impl<'a> EntryReader<'a> {
    /// The present entry, if the card has written it.
    #[inline(always)]
    pub(in crate::device) fn entry(&self) -> Option<Span<'a>> {
        let entry = self.walk.line();
        // Read the other way round, the word has the ownership bit on top.
        let owner = u32::from_le(entry.read32(OWNER_OFFSET));
        if (owner ^ self.index.0.wrapping_mul(self.ring.pass_scale)) >> 31 != 0 {
            return None;
        }
        // The card writes the ownership bit last.
        dma_rmb();
        Some(entry)
    }

    #[inline(always)]
    pub(in crate::device) fn advance(&mut self) {
        self.index = self.index.plus(1);
        if !self.walk.step(&self.ring.stride) {
            cold_path();
            self.walk.go_to(self.ring.offset(self.index));
        }
    }

    /// Makes the present entry the one at which [`EntryRing::read_on`] goes on.
    #[inline(always)]
    pub(in crate::device) fn finish(self) {
        self.walk.leave_bookmark();
    }
}
