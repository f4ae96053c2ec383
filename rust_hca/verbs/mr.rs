// SPDX-License-Identifier: GPL-2.0

//! Memory regions and memory windows.

use super::{memory::UserBuffer, Hca};
use crate::{
    device::{Kind, Mtt, Number, Undo},
    hw::{
        mpt::{self, Mpt},
        translation::Translation,
    },
    kernel_ext::{
        dma::DmaBuffer,
        rdma::{
            access::{Access, Right},
            mr::{Mapped, MrOps, MwOps, Reregistration, ScatterList, UserRange, WindowType},
            restrack::Details,
        },
    },
};
use kernel::{new_mutex, page::PAGE_SIZE, prelude::*, sync::Mutex};

/// A memory region. It is dropped only after [`MrOps::deregister_mr`] has succeeded.
pub(super) struct Mr {
    backing: Backing,
    number: Number,
}

enum Backing {
    AllMemory,
    User(Pin<KBox<Mutex<UserRegion>>>),
    Fast(FastRegion),
}

struct UserRegion {
    /// What the card was last given.
    entry: Mpt,
    buffer: UserBuffer,
    access: Access,
    /// False once a reregistration has taken the region back and failed to return it.
    lent: bool,
}

struct FastRegion {
    /// The card copies the page list into `_entries` when it executes the registration.
    page_list: DmaBuffer,
    max_pages: u32,
    _entries: Mtt,
}

impl Mr {
    /// Where a fast registration finds its pages, or `EINVAL` for another kind of region.
    pub(super) fn page_list_address(&self) -> Result<u64> {
        match &self.backing {
            Backing::Fast(region) => region.page_list.address_at(0).ok_or(EINVAL),
            _ => Err(EINVAL),
        }
    }
}

fn grant(entry: &mut Mpt, access: Access) {
    entry
        .set_local_write(access.contains(Right::LocalWrite))
        .set_remote_read(access.contains(Right::RemoteRead))
        .set_remote_write(access.contains(Right::RemoteWrite))
        .set_remote_atomic(access.contains(Right::RemoteAtomic))
        .set_bind_windows(access.contains(Right::BindWindow));
}

fn cover(entry: &mut Mpt, range: &UserRange<'_>, buffer: &UserBuffer) {
    entry
        .set_start(range.iova)
        .set_length(range.length)
        .set_translation(buffer.translation);
}

impl Hca {
    /// Pins `range` for writing if it can be, so that a reregistration may add that right.
    fn user_buffer(&self, range: &UserRange<'_>, access: Access) -> Result<UserBuffer> {
        let memory = match range.pin(access | Right::LocalWrite) {
            Err(error) if error == EFAULT && !access.is_writable() => range.pin(access),
            pinned => pinned,
        }?;
        UserBuffer::new(&self.card, memory, Translation::PAGE_SIZES, range.iova)
    }

    /// Gives the card a region. Nothing may fail after this: a region has no [`Undo`].
    fn open_mr(&self, number: Number, entry: &Mpt, backing: Backing) -> Result<Mr> {
        let mr = Mr { backing, number };
        self.card.execute(mpt::open(mr.number.index(), entry))?;
        Ok(mr)
    }
}

impl MrOps for Hca {
    type Mr = Mr;

    fn mr_key(mr: &Mr) -> u32 {
        Mpt::key(mr.number.get())
    }

    fn dma_mr(&self, pd: &Number, access: Access) -> Result<Mr> {
        let number = self.card.alloc_number(Kind::Mpt)?;
        let mut entry = Mpt::all_memory(number.get(), pd.get());
        grant(&mut entry, access);
        self.open_mr(number, &entry, Backing::AllMemory)
    }

    fn register_mr(&self, pd: &Number, range: UserRange<'_>, access: Access) -> Result<Mr> {
        let buffer = self.user_buffer(&range, access)?;
        let number = self.card.alloc_number(Kind::Mpt)?;
        let mut entry = Mpt::translated(number.get(), pd.get());
        grant(&mut entry, access);
        cover(&mut entry, &range, &buffer);
        let region = UserRegion {
            entry,
            buffer,
            access,
            lent: true,
        };
        let region = KBox::pin_init(new_mutex!(region), GFP_KERNEL)?;
        self.open_mr(number, &entry, Backing::User(region))
    }

    fn reregister_mr(&self, mr: &Mr, changes: Reregistration<'_, Self>) -> Result {
        let Backing::User(region) = &mr.backing else {
            return Err(EINVAL);
        };
        let mut region = region.lock();

        // Prepare everything first, so that a bad request leaves the region as it was.
        let access = changes.access.unwrap_or(region.access);
        let mut entry = region.entry;
        grant(&mut entry, access);
        if let Some(pd) = changes.pd {
            entry.set_pd(pd.get());
        }
        let buffer = match &changes.range {
            Some(range) => {
                let buffer = self.user_buffer(range, access)?;
                cover(&mut entry, range, &buffer);
                Some(buffer)
            }
            None if access.is_writable() && !region.buffer.is_writable() => return Err(EACCES),
            None => None,
        };

        if region.lent {
            self.card.execute(mpt::close(mr.number.index()))?;
            region.lent = false;
        }
        self.card.execute(mpt::open(mr.number.index(), &entry))?;
        region.lent = true;
        region.entry = entry;
        region.access = access;
        if let Some(buffer) = buffer {
            region.buffer = buffer;
        }
        Ok(())
    }

    fn fast_mr(&self, pd: &Number, pages: u32) -> Result<Mr> {
        if !(1..=mpt::MAX_FAST_PAGES).contains(&pages) {
            return Err(EINVAL);
        }
        let number = self.card.alloc_number(Kind::Mpt)?;
        let room = pages.next_power_of_two();
        let entries = self.card.alloc_mtt(room as usize)?;
        let entry = Mpt::fast(number.get(), pd.get(), entries.address(), room);
        let region = FastRegion {
            page_list: DmaBuffer::new(self.card.function(), PAGE_SIZE, PAGE_SIZE)?,
            max_pages: pages,
            _entries: entries,
        };
        self.open_mr(number, &entry, Backing::Fast(region))
    }

    fn map_mr(&self, mr: &Mr, list: ScatterList<'_>) -> Result<Mapped> {
        let Backing::Fast(region) = &mr.backing else {
            return Err(EINVAL);
        };
        let mut offsets = (0..region.max_pages as usize).map(|page| page * size_of::<u64>());
        list.for_each_page(|address| {
            let entry = (address | mpt::PAGE_PRESENT).to_be_bytes();
            region
                .page_list
                .write(offsets.next().ok_or(ENOMEM)?, &entry);
            Ok(())
        })
    }

    fn deregister_mr(&self, mr: &Mr) -> Result {
        match &mr.backing {
            Backing::User(region) if !region.lock().lent => Ok(()),
            _ => self.card.execute(mpt::close(mr.number.index())),
        }
    }

    fn describe_mr(&self, mr: &Mr, details: &mut Details<'_>) -> Result {
        details.number(c"mpt", mr.number.index())?;
        match &mr.backing {
            Backing::AllMemory => details.text(c"kind", c"dma"),
            Backing::User(region) => {
                let translation = region.lock().buffer.translation;
                details.text(c"kind", c"user")?;
                details.hex(c"mtt_address", translation.address)?;
                details.number(c"page_shift", translation.page_shift)
            }
            Backing::Fast(region) => {
                details.text(c"kind", c"fast")?;
                details.number(c"max_pages", region.max_pages)
            }
        }
    }
}

pub(super) struct Mw {
    _open: Undo,
    _number: Number,
}

impl MwOps for Hca {
    type Mw = Mw;

    fn alloc_mw(&self, pd: &Number, kind: WindowType) -> Result<(Mw, u32)> {
        let capabilities = self.card.capabilities();
        let new_entry = match kind {
            WindowType::One if capabilities.memory_windows() => Mpt::type_1_window,
            WindowType::Two if capabilities.type_2_windows() => Mpt::type_2_window,
            _ => return Err(EOPNOTSUPP),
        };
        let number = self.card.alloc_number(Kind::Mpt)?;
        let entry = new_entry(number.get(), pd.get());
        let (index, key) = (number.index(), Mpt::key(number.get()));
        let window = Mw {
            _open: self
                .card
                .execute_guarded(mpt::open(index, &entry), mpt::close(index))?,
            _number: number,
        };
        Ok((window, key))
    }
}
