// SPDX-License-Identifier: GPL-2.0

//! The memory translation table, through which the card finds the pages of queues and regions.

use super::{
    bookkeeping::{
        buddy::{Block, Buddy},
        sizing::MttGeometry,
    },
    host_memory::zeroed_words,
    icm::{IcmTable, MappedIcm, CHUNK_SIZE},
    profile::{Profile, Table},
};
use crate::{
    device::{
        admission::{Ticket, Uses},
        failure::{failure, Outcome},
    },
    hw::hca::{MTT_ENTRY_SIZE, MTT_PRESENT},
};
use core::ops::Range;
use kernel::{
    fmt,
    page::{PAGE_SHIFT, PAGE_SIZE},
    prelude::*,
    sync::{new_mutex, Arc, Mutex},
};

/// The free segments. The block that was freed last is kept whole, since the next request is often
/// of its size, and would split again all that it had merged with.
struct Segments {
    buddy: Buddy<KVVec<u64>>,
    spare: Option<Block>,
}

impl Segments {
    #[inline(always)]
    fn allocate(&mut self, order: u32) -> Option<Block> {
        let spare = self.spare.take_if(|block| block.order() == order);
        spare.or_else(|| self.merged().allocate(order))
    }

    #[inline(always)]
    fn release(&mut self, block: Block) {
        if let Some(earlier) = self.spare.replace(block) {
            self.buddy.release(earlier);
        }
    }

    #[inline(always)]
    fn merged(&mut self) -> &mut Buddy<KVVec<u64>> {
        if let Some(block) = self.spare.take() {
            self.buddy.release(block);
        }
        &mut self.buddy
    }
}

pub(in crate::device) struct MttAllocator {
    geometry: MttGeometry,
    reserved_segments: u32,
    segments: Pin<KBox<Mutex<Segments>>>,
    table: Arc<IcmTable>,
    uses: Arc<Uses>,
}

impl MttAllocator {
    pub(super) fn new(profile: &Profile, icm: &MappedIcm, uses: &Arc<Uses>) -> Outcome<Arc<Self>> {
        let (geometry, reserved_segments) = (profile.mtt, profile.reserved_mtt_segments);
        let log_segments = geometry.log_segments;
        let buddy = Buddy::new(log_segments, reserved_segments, zeroed_words).map_err(|error| {
            failure!(
                error,
                "no memory to keep track of 2^{log_segments} segments; \
                 lower log_num_mtt and raise log_mtts_per_seg"
            )
        })?;
        let allocator = Self {
            geometry,
            reserved_segments,
            segments: KBox::pin_init(new_mutex!(Segments { buddy, spare: None }), GFP_KERNEL)?,
            table: icm.table(Table::Mtt).clone(),
            uses: uses.clone(),
        };
        Ok(Arc::new(allocator, GFP_KERNEL)?)
    }

    /// A range for at least `pages` pages. The core's own ranges have no `ticket`.
    #[inline(always)]
    pub(in crate::device) fn allocate(
        self: &Arc<Self>,
        pages: usize,
        ticket: Option<Ticket<'_>>,
    ) -> Result<Mtt> {
        let order = self.geometry.order_for(pages as u64);
        let block = self.segments.lock().allocate(order).ok_or(ENOMEM)?;

        let log_segment_entries = self.geometry.log_segment_entries;
        let first = block.first_segment() << log_segment_entries;
        let entries = first..first + (1 << (order + log_segment_entries));
        if let Err(error) = self.table.acquire(entries.clone()) {
            self.segments.lock().release(block);
            return Err(error);
        }
        Ok(Mtt {
            allocator: self.clone(),
            block,
            entries,
            is_of_client: ticket.map(Ticket::keep).is_some(),
        })
    }

    /// The memory that small pages can map, all told.
    pub(in crate::device) fn registrable_bytes(&self) -> u64 {
        let segments = (1 << self.geometry.log_segments) - u64::from(self.reserved_segments);
        segments << self.geometry.log_segment_entries << PAGE_SHIFT
    }

    pub(in crate::device) fn show(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut segments = self.segments.lock();
        let buddy = segments.merged();
        writeln!(
            f,
            "entries_per_segment: {}",
            1u32 << self.geometry.log_segment_entries
        )?;
        writeln!(f, "segments: {}", 1u32 << self.geometry.log_segments)?;
        writeln!(f, "reserved_segments: {}", self.reserved_segments)?;
        writeln!(f, "free_segments: {}", buddy.free_segments())?;
        writeln!(f, "registrable_bytes: {}", self.registrable_bytes())?;
        for (order, census) in buddy.census().iter().enumerate() {
            writeln!(
                f,
                "order {order}: {} used, {} free",
                census.used, census.free
            )?;
        }
        Ok(())
    }
}

/// A range of translation entries. Drop it only once no context of the card points to it.
pub(crate) struct Mtt {
    allocator: Arc<MttAllocator>,
    block: Block,
    entries: Range<u32>,
    is_of_client: bool,
}

impl Mtt {
    /// The range's offset in the table, as contexts hold it.
    pub(crate) fn address(&self) -> u64 {
        u64::from(self.entries.start) * MTT_ENTRY_SIZE as u64
    }

    /// Fills the range from its start. Fails if there are more addresses than entries.
    #[inline(always)]
    pub(crate) fn write(&self, addresses: impl Iterator<Item = u64>) -> Result {
        let table = &*self.allocator.table;
        let mut entries = addresses.map(|address| (address | MTT_PRESENT).to_be());
        let Some(mut entry) = entries.next() else {
            return Ok(());
        };

        let mut position = self.entries.start as usize * MTT_ENTRY_SIZE;
        let end = self.entries.end as usize * MTT_ENTRY_SIZE;
        while position < end {
            let memory = table.chunk_memory(position / CHUNK_SIZE).ok_or(EFAULT)?;
            let mut page = memory
                .span(position % CHUNK_SIZE)
                .word_writer((end - position) / MTT_ENTRY_SIZE);
            while page.push(entry) {
                let Some(next) = entries.next() else {
                    return Ok(());
                };
                entry = next;
            }
            position = (position | (PAGE_SIZE - 1)) + 1;
        }
        Err(EINVAL)
    }
}

impl Drop for Mtt {
    #[inline(always)]
    fn drop(&mut self) {
        let allocator = &*self.allocator;
        allocator.table.release(self.entries.clone());
        allocator.segments.lock().release(self.block);
        if self.is_of_client {
            allocator.uses.end();
        }
    }
}
