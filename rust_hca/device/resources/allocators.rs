// SPDX-License-Identifier: GPL-2.0

//! The allocators of one card.

use super::{
    icm::{Icm, MappedIcm},
    loan::MAX_BLOCK_SIZE,
    mtt::MttAllocator,
    numbers::Numbers,
    profile::Profile,
    queue_buffer::{translate, EventBuffer, QueueBuffer, RecordPool},
    uar::UarAllocator,
};
use crate::{
    device::{
        admission::{Ticket, Uses},
        chip::Chip,
        failure::Outcome,
    },
    hw::capabilities::Capabilities,
    kernel_ext::{dma::DmaBuffer, revoker::UntilRevoked},
};
use kernel::{page::PAGE_SIZE, prelude::*, sync::Arc};

pub(in crate::device) struct Allocators {
    pub(in crate::device) icm: Arc<Icm>,
    pub(in crate::device) numbers: Numbers,
    pub(in crate::device) uses: Arc<Uses>,
    pub(in crate::device) mtt: Arc<MttAllocator>,
    pub(in crate::device) uars: Arc<UarAllocator>,
    records: UntilRevoked<Arc<RecordPool>>,
    chip: Arc<Chip>,
}

impl Allocators {
    pub(in crate::device) fn new(
        chip: &Arc<Chip>,
        capabilities: &Capabilities,
        profile: &Profile,
        icm: &MappedIcm,
        uars: Arc<UarAllocator>,
    ) -> Outcome<Arc<Self>> {
        let records = RecordPool::new(&chip.function()?, c"rust_hca_doorbells")?;
        let uses = Uses::new()?;
        let allocators = Self {
            icm: icm.0.clone(),
            numbers: Numbers::new(capabilities, profile, icm, &uses)?,
            mtt: MttAllocator::new(profile, icm, &uses)?,
            uses,
            uars,
            records: chip.until_stopped(records)?,
            chip: chip.clone(),
        };
        Ok(Arc::new(allocators, GFP_KERNEL)?)
    }

    /// The ring of an event queue, in the host's pages.
    pub(in crate::device) fn event_ring(&self, size: usize) -> Result<EventBuffer> {
        let memory = DmaBuffer::new(&self.chip.function()?, size, MAX_BLOCK_SIZE)?;
        let (_mtt, translation) =
            translate(&memory, PAGE_SIZE, |pages| self.mtt.allocate(pages, None))?;
        Ok(EventBuffer {
            memory,
            translation,
            _mtt,
        })
    }

    /// The ring of a client's queue. One of up to two pages is one large page, if such is free.
    pub(in crate::device) fn ring(&self, size: usize, ticket: Ticket<'_>) -> Result<QueueBuffer> {
        let ring = DmaBuffer::new(&self.chip.function()?, size, MAX_BLOCK_SIZE)?;
        let page_size = match ring.blocks().next() {
            Some((_, first)) if ring.size() <= 2 * PAGE_SIZE => first,
            _ => PAGE_SIZE,
        };
        let record = self.records.with(Arc::clone).ok_or(ENODEV)?.alloc()?;
        QueueBuffer::new(&self.chip, (ring, record), page_size, |pages| {
            self.mtt.allocate(pages, Some(ticket))
        })
    }
}
