// SPDX-License-Identifier: GPL-2.0

//! Memory that is lent to the card: a program's buffers and doorbell records.

use super::{context::Context, Hca};
use crate::{
    device::{Card, Mtt, QueueBuffer},
    hw::translation::Translation,
    kernel_ext::rdma::{access::Access, context::Caller, umem::Umem},
};
use kernel::{
    new_mutex,
    page::PAGE_SIZE,
    prelude::*,
    rbtree::RBTree,
    sync::{Arc, Mutex},
};

/// Allocates a kernel queue. One of up to two pages is contiguous if it can be.
pub(super) fn kernel_queue(card: &Arc<Card>, size: usize) -> Result<QueueBuffer> {
    card.alloc_queue(size, 2 * PAGE_SIZE)
}

/// A program's memory, pinned and entered into the translation table.
pub(super) struct UserBuffer {
    pub(super) translation: Translation,
    _entries: Mtt,
    memory: Umem,
}

impl UserBuffer {
    /// Presents `memory` at `iova`, in the largest of `page_sizes` that it allows.
    pub(super) fn new(
        card: &Arc<Card>,
        mut memory: Umem,
        page_sizes: usize,
        iova: u64,
    ) -> Result<Self> {
        let pages = memory.blocks(page_sizes, iova)?;
        let page_shift = pages.shift();
        let entries = card.alloc_mtt(pages.len())?;
        entries.write(pages)?;
        Ok(Self {
            translation: Translation {
                address: entries.address(),
                page_shift,
            },
            _entries: entries,
            memory,
        })
    }

    /// Takes the memory of a queue, which must start on a page.
    pub(super) fn queue(card: &Arc<Card>, memory: Umem) -> Result<Self> {
        Self::new(card, memory, Translation::PAGE_SIZES, 0)
    }

    pub(super) fn is_writable(&self) -> bool {
        self.memory.is_writable()
    }
}

struct RecordPage {
    _memory: Umem,
    dma_address: u64,
    records: usize,
}

/// The pages with a context's doorbell records, by their address in the program.
///
/// Providers pack hundreds of records into a page, which is pinned, and charged, only once.
#[pin_data]
pub(super) struct RecordPages {
    #[pin]
    pages: Mutex<RBTree<u64, RecordPage>>,
}

impl RecordPages {
    pub(super) fn new() -> Result<Arc<Self>> {
        Arc::pin_init(
            pin_init!(Self {
                pages <- new_mutex!(RBTree::new()),
            }),
            GFP_KERNEL,
        )
    }
}

/// A doorbell record in a program's memory.
pub(super) struct UserRecord {
    pub(super) dma_address: u64,
    page: u64,
    owner: Arc<RecordPages>,
}

impl UserRecord {
    /// Pins the record of `size` bytes at `address`, which must be aligned to its size.
    pub(super) fn new(caller: &Caller<'_, Hca>, address: u64, size: u64) -> Result<Self> {
        if address % size != 0 {
            return Err(EINVAL);
        }
        let offset = address % PAGE_SIZE as u64;
        let page = address - offset;
        let Context { record_pages, .. } = caller.context;

        let mut pages = record_pages.pages.lock();
        let dma_address = match pages.get_mut(&page) {
            Some(pinned) => {
                pinned.records += 1;
                pinned.dma_address
            }
            None => {
                let mut memory = caller.udata.pin(page, PAGE_SIZE as u64, Access::empty())?;
                let dma_address = memory.page_address()?;
                let pinned = RecordPage {
                    _memory: memory,
                    dma_address,
                    records: 1,
                };
                pages.try_create_and_insert(page, pinned, GFP_KERNEL)?;
                dma_address
            }
        };
        Ok(Self {
            dma_address: dma_address + offset,
            page,
            owner: record_pages.clone(),
        })
    }
}

impl Drop for UserRecord {
    fn drop(&mut self) {
        let mut pages = self.owner.pages.lock();
        if let Some(pinned) = pages.get_mut(&self.page) {
            pinned.records -= 1;
            if pinned.records == 0 {
                pages.remove(&self.page);
            }
        }
    }
}
