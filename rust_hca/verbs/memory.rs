// SPDX-License-Identifier: GPL-2.0

//! A program's memory that is lent to the card: its buffers and its doorbell records.

use crate::{
    device::{Hca, Mtt},
    hw::translation::Translation,
    kernel_ext::{
        rdma::{access::Access, udata::UData, umem::Umem},
        revoker::UntilRevoked,
    },
};
use kernel::{
    new_mutex,
    page::PAGE_SIZE,
    prelude::*,
    rbtree::RBTree,
    sync::{Arc, LockedBy, Mutex, MutexGuard},
};

/// A program's memory, pinned and entered into the translation table.
pub(super) struct UserBuffer {
    pub(super) translation: Translation,
    pub(super) is_writable: bool,
    _entries: Mtt,
    _memory: UntilRevoked<Umem>,
}

impl UserBuffer {
    /// Presents `memory` at `iova`, in the largest of `page_sizes` that it allows.
    #[inline(always)]
    pub(super) fn new(hca: &Hca, mut memory: Umem, page_sizes: usize, iova: u64) -> Result<Self> {
        let (entries, page_shift) = memory.with_blocks(
            page_sizes,
            iova,
            #[inline(always)]
            |pages| {
                let (entries, shift) = (hca.alloc_mtt(pages.len())?, pages.shift());
                entries.write(pages)?;
                Ok((entries, shift))
            },
        )?;
        Ok(Self {
            translation: Translation {
                address: entries.address(),
                page_shift,
            },
            is_writable: memory.is_writable(),
            _entries: entries,
            _memory: hca.until_stopped(memory)?,
        })
    }

    /// Takes the memory of a queue, which must start on a page.
    #[inline(always)]
    pub(super) fn queue(hca: &Hca, memory: Umem) -> Result<Self> {
        Self::new(hca, memory, Translation::PAGE_SIZES, 0)
    }
}

pub(super) struct RecordPage {
    _memory: UntilRevoked<Umem>,
    dma_address: u64,
    records: usize,
}

/// The pages with a context's doorbell records, by their address in the program.
///
/// Providers pack hundreds of records into a page, which is pinned, and charged, only once.
#[pin_data]
pub(super) struct RecordPages {
    hca: Arc<Hca>,
    #[pin]
    pages: Mutex<RBTree<u64, RecordPage>>,
    #[pin]
    resizes: Mutex<Resizes>,
}

/// Stands for the rings of a context's CQs, which seldom change and are not worth a lock each.
pub(super) struct Resizes {
    /// [`LockedBy`] tells its owners apart by their addresses.
    _address: u8,
}

impl RecordPages {
    pub(super) fn new(hca: &Arc<Hca>) -> Result<Arc<Self>> {
        let pages = pin_init!(Self {
            hca: hca.clone(),
            pages <- new_mutex!(RBTree::new()),
            resizes <- new_mutex!(Resizes { _address: 0 }),
        });
        Arc::pin_init(pages, GFP_KERNEL)
    }

    /// Pins the caller's record of `size` bytes at `address`, which must be aligned to its size.
    pub(super) fn pin(
        self: &Arc<Self>,
        udata: &UData<'_>,
        address: u64,
        size: u64,
    ) -> Result<UserRecord> {
        if address % size != 0 {
            return Err(EINVAL);
        }
        let offset = address % PAGE_SIZE as u64;
        let page = address - offset;

        let mut pages = self.pages.lock();
        let dma_address = match pages.get_mut(&page) {
            Some(pinned) => {
                pinned.records += 1;
                pinned.dma_address
            }
            None => {
                let mut memory = udata.pin(page, PAGE_SIZE as u64, Access::empty())?;
                let dma_address = memory.page_address()?;
                let pinned = RecordPage {
                    _memory: self.hca.until_stopped(memory)?,
                    dma_address,
                    records: 1,
                };
                pages.try_create_and_insert(page, pinned, GFP_KERNEL)?;
                dma_address
            }
        };
        Ok(UserRecord {
            dma_address: dma_address + offset,
            page,
            pages: self.clone(),
        })
    }
}

/// A doorbell record in a program's memory.
pub(super) struct UserRecord {
    pub(super) dma_address: u64,
    page: u64,
    pages: Arc<RecordPages>,
}

pub(super) type Resizable<T> = LockedBy<T, Resizes>;

impl UserRecord {
    #[inline]
    pub(super) fn resizable<T>(&self, value: T) -> Resizable<T> {
        LockedBy::new(&self.pages.resizes, value)
    }

    pub(super) fn lock_resizes(&self) -> MutexGuard<'_, Resizes> {
        self.pages.resizes.lock()
    }
}

impl Drop for UserRecord {
    fn drop(&mut self) {
        let mut pages = self.pages.pages.lock();
        if let Some(pinned) = pages.get_mut(&self.page) {
            pinned.records -= 1;
            if pinned.records == 0 {
                pages.remove(&self.page);
            }
        }
    }
}
