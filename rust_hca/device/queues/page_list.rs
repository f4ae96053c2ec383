// SPDX-License-Identifier: GPL-2.0

//! The memory of a region that is registered by a work request.

use crate::{
    device::{hca::Hca, resources::Mtt},
    hw::{
        layout::Fit,
        mpt::{self, MptEntry},
    },
    kernel_ext::{
        dma::{DmaBuffer, WordWriter},
        revoker::UntilRevoked,
    },
};
use kernel::{page::PAGE_SIZE, prelude::*};

/// A list of pages, which the card copies into translation entries when it executes the request.
pub(crate) struct PageList {
    list: UntilRevoked<DmaBuffer>,
    address: u64,
    max_pages: u32,
    entries: Mtt,
}

impl PageList {
    pub(crate) fn new(hca: &Hca, max_pages: u32) -> Result<Self> {
        if !(1..=mpt::MAX_FAST_PAGES).contains(&max_pages) {
            return Err(EINVAL);
        }
        let entries = hca.alloc_mtt(max_pages.next_power_of_two() as usize)?;
        let list = DmaBuffer::new(&hca.chip.function()?, PAGE_SIZE, PAGE_SIZE)?;
        Ok(Self {
            address: list.address_at(0).ok_or(EFAULT)?,
            list: hca.until_stopped(list)?,
            max_pages,
            entries,
        })
    }

    /// The protection table's entry for the region, in domain `pd`.
    pub(crate) fn mpt_entry(&self, pd: u32) -> Result<MptEntry> {
        let room = self.max_pages.next_power_of_two();
        Ok(MptEntry::fast(pd.fit()?, self.entries.address(), room))
    }

    /// Where the work request finds the list.
    pub(crate) fn address(&self) -> u64 {
        self.address
    }

    pub(crate) fn max_pages(&self) -> u32 {
        self.max_pages
    }

    /// Lets `fill`, which must not sleep, write the list from its start.
    #[inline(always)]
    pub(crate) fn rewrite<R>(&self, fill: impl FnOnce(PageWriter<'_>) -> Result<R>) -> Result<R> {
        let write = |list: &DmaBuffer| {
            let list = list.line::<PAGE_SIZE>(0).ok_or(EFAULT)?;
            fill(PageWriter(list.word_writer(self.max_pages as usize)))
        };
        self.list.with(write).ok_or(EIO)?
    }
}

pub(crate) struct PageWriter<'a>(WordWriter<'a>);

impl PageWriter<'_> {
    /// `ENOMEM` if the list is full.
    #[inline(always)]
    pub(crate) fn push(&mut self, address: u64) -> Result {
        let entry = (address | mpt::PAGE_PRESENT).to_be();
        self.0.push(entry).then_some(()).ok_or(ENOMEM)
    }
}
