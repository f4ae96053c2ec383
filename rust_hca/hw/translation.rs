// SPDX-License-Identifier: GPL-2.0

//! How a context names its memory.

/// A run of the translation table, and the size of the pages in it.
#[derive(Clone, Copy)]
#[doc(alias = "mlx4_mtt")]
pub(crate) struct Translation {
    /// The byte offset of the first entry.
    #[doc(alias = "mlx4_mtt_addr")]
    pub(crate) address: u64,
    pub(crate) page_shift: u32,
}

impl Translation {
    /// The page sizes that queues and regions can have, one bit each.
    pub(crate) const PAGE_SIZES: usize = 0xffff_f000;

    /// The page size as queue contexts have it: counted from 4 KiB.
    pub(crate) fn queue_page_size(self) -> u8 {
        self.page_shift.saturating_sub(12) as u8
    }
}
