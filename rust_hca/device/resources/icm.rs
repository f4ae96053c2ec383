// SPDX-License-Identifier: GPL-2.0

//! Backs the card's tables with host memory, a chunk at a time, as objects need it.

use super::{
    loan::Loan,
    profile::{Placement, Profile, Table, TABLE_COUNT},
};
use crate::{
    device::{commands::Commands, failure::Outcome},
    hw::firmware::Purpose,
    kernel_ext::dma::DmaBuffer,
};
use core::ops::Range;
use kernel::{
    fmt,
    prelude::*,
    sizes::SZ_256K,
    sync::{new_mutex, Arc, Mutex},
};

pub(super) const CHUNK_SIZE: usize = SZ_256K;
/// Unused chunks that a table keeps mapped, so that creating and destroying one object after
/// another does not map and unmap a chunk each time.
const IDLE_CHUNKS: usize = 2;

struct Chunk {
    loan: Loan,
    users: u32,
}

#[derive(Default)]
struct Chunks {
    /// Empty once the table has been unmapped for good.
    all: KVVec<Option<KBox<Chunk>>>,
    /// The mapped chunks that have no users, oldest first.
    idle: KVec<usize>,
}

impl Chunks {
    #[inline(always)]
    fn release(&mut self, chunks: Range<usize>) {
        for index in chunks {
            let Some(Some(chunk)) = self.all.get_mut(index) else {
                continue;
            };
            chunk.users -= 1;
            if chunk.users > 0 {
                continue;
            }
            if self.idle.len() == IDLE_CHUNKS {
                if let Ok(oldest) = self.idle.remove(0) {
                    self.all[oldest] = None;
                }
            }
            if self.idle.push_within_capacity(index).is_err() {
                self.all[index] = None;
            }
        }
    }
}

#[pin_data]
pub(super) struct IcmTable {
    placement: Placement,
    /// The entries before this share their chunks with the resident ones, and need no counting.
    pub(super) always_mapped: u32,
    commands: Arc<Commands>,
    #[pin]
    chunks: Mutex<Chunks>,
}

impl IcmTable {
    fn new(commands: &Arc<Commands>, placement: Placement) -> Outcome<Arc<Self>> {
        let count = placement.size().div_ceil(CHUNK_SIZE as u64) as usize;
        let mut all = KVVec::with_capacity(count, GFP_KERNEL)?;
        for _ in 0..count {
            all.push_within_capacity(None).map_err(Error::from)?;
        }
        let chunks = Chunks {
            all,
            idle: KVec::with_capacity(IDLE_CHUNKS, GFP_KERNEL)?,
        };
        let entry_size = u64::from(placement.entry_size);
        let resident_bytes =
            (u64::from(placement.resident) * entry_size).next_multiple_of(CHUNK_SIZE as u64);
        let always_mapped = resident_bytes.checked_div(entry_size).unwrap_or(0);
        let table = pin_init!(Self {
            placement,
            always_mapped: u32::try_from(always_mapped).unwrap_or(u32::MAX),
            commands: commands.clone(),
            chunks <- new_mutex!(chunks),
        });
        let table = Arc::pin_init(table, GFP_KERNEL)?;
        table.use_chunks(0..placement.resident)?;
        Ok(table)
    }

    fn chunks_of(&self, entries: Range<u32>) -> Range<usize> {
        let offset = |entry| entry as usize * self.placement.entry_size as usize;
        offset(entries.start) / CHUNK_SIZE..offset(entries.end).div_ceil(CHUNK_SIZE)
    }

    /// Keeps `entries` mapped until the matching [`Self::release`].
    #[inline(always)]
    pub(super) fn acquire(&self, entries: Range<u32>) -> Result {
        if entries.end > self.always_mapped {
            self.use_chunks(entries)?;
        }
        Ok(())
    }

    #[inline(never)]
    fn use_chunks(&self, entries: Range<u32>) -> Outcome {
        let wanted = self.chunks_of(entries);
        let mut chunks = self.chunks.lock();
        for index in wanted.clone() {
            if let Err(failure) = self.use_chunk(&mut chunks, index) {
                chunks.release(wanted.start..index);
                return Err(failure);
            }
        }
        Ok(())
    }

    fn use_chunk(&self, chunks: &mut Chunks, index: usize) -> Outcome {
        match chunks.all.get_mut(index).ok_or(ENODEV)? {
            Some(chunk) => {
                chunk.users += 1;
                if chunk.users == 1 {
                    chunks.idle.retain(|idle| *idle != index);
                }
            }
            vacant => *vacant = Some(self.map_chunk(index)?),
        }
        Ok(())
    }

    #[cold]
    #[inline(never)]
    fn map_chunk(&self, index: usize) -> Outcome<KBox<Chunk>> {
        let offset = (index * CHUNK_SIZE) as u64;
        let size = CHUNK_SIZE.min((self.placement.size() - offset) as usize);
        let purpose = Purpose::Icm(self.placement.base + offset);
        let loan = Loan::new(&self.commands, purpose, size)?;
        Ok(KBox::new(Chunk { loan, users: 1 }, GFP_KERNEL)?)
    }

    #[inline(always)]
    pub(super) fn release(&self, entries: Range<u32>) {
        if entries.end > self.always_mapped {
            self.release_chunks(entries);
        }
    }

    #[inline(never)]
    fn release_chunks(&self, entries: Range<u32>) {
        self.chunks.lock().release(self.chunks_of(entries));
    }

    /// The memory of a chunk that the caller has acquired.
    #[inline(always)]
    pub(super) fn chunk_memory(&self, index: usize) -> Option<Arc<DmaBuffer>> {
        let chunks = self.chunks.lock();
        Some(chunks.all.get(index)?.as_ref()?.loan.memory().clone())
    }

    fn show(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let chunks = self.chunks.lock();
        let mapped = || chunks.all.iter().flatten();
        let bytes: usize = mapped().map(|chunk| chunk.loan.memory().size()).sum();
        let (name, idle, total) = (self.placement.name, chunks.idle.len(), chunks.all.len());
        writeln!(f, "{name} {} {idle} {total} {bytes}", mapped().count())
    }
}

/// All tables, in the order of [`Table`].
pub(in crate::device) struct Icm(KVec<Arc<IcmTable>>);

impl Icm {
    fn unmap_all(&self) {
        // The control tables were mapped first, and go last.
        for table in self.0.iter().rev() {
            *table.chunks.lock() = Chunks::default();
        }
    }

    pub(in crate::device) fn show(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "table mapped_chunks idle_chunks total_chunks mapped_bytes"
        )?;
        self.0.iter().try_for_each(|table| table.show(f))
    }
}

impl Drop for Icm {
    fn drop(&mut self) {
        self.unmap_all();
    }
}

/// Takes all context memory back when dropped, whoever still counts on a chunk.
pub(in crate::device) struct MappedIcm(pub(super) Arc<Icm>);

impl MappedIcm {
    /// Maps what firmware needs before INIT_HCA.
    pub(in crate::device) fn new(commands: &Arc<Commands>, profile: &Profile) -> Outcome<Self> {
        let mut icm = Icm(KVec::with_capacity(TABLE_COUNT, GFP_KERNEL)?);
        for placement in &profile.tables {
            icm.0
                .push(IcmTable::new(commands, *placement)?, GFP_KERNEL)?;
        }
        Ok(Self(Arc::new(icm, GFP_KERNEL)?))
    }

    pub(super) fn table(&self, table: Table) -> &Arc<IcmTable> {
        &self.0 .0[table as usize]
    }
}

impl Drop for MappedIcm {
    fn drop(&mut self) {
        self.0.unmap_all();
    }
}
