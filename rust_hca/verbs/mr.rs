// SPDX-License-Identifier: GPL-2.0

//! Memory regions and memory windows.

use super::{memory::UserBuffer, provider::IbDevice};
use crate::{
    device::{
        queues::{Mpt, PageList},
        Number,
    },
    hw::{layout::Fit, mpt::MptEntry, translation::Translation},
    kernel_ext::rdma::{
        access::{Access, Right},
        mr::{Mapped, MrOps, MwOps, Reregistration, ScatterList, UserRange, WindowType},
        restrack::Details,
    },
};
use kernel::{new_mutex, prelude::*, sync::Mutex};

/// A memory region. It is dropped only after [`MrOps::deregister_mr`] has succeeded.
#[pin_data]
pub(super) struct IbMr {
    key: u32,
    #[pin]
    state: Mutex<Region>,
    /// Of a fast region. It is outside the lock for the data path's sake, and outlives the entry.
    pages: Option<PageList>,
}

struct Region {
    /// With a buffer if the region is a program's.
    mpt: Mpt<Option<UserBuffer>>,
    /// What the card was last given.
    entry: MptEntry,
    access: Access,
}

impl IbMr {
    /// `EINVAL` unless it is a fast region.
    pub(super) fn page_list(&self) -> Result<&PageList> {
        self.pages.as_ref().ok_or(EINVAL)
    }
}

fn grant(entry: &mut MptEntry, access: Access) {
    entry
        .set_local_write(access.contains(Right::LocalWrite))
        .set_remote_read(access.contains(Right::RemoteRead))
        .set_remote_write(access.contains(Right::RemoteWrite))
        .set_remote_atomic(access.contains(Right::RemoteAtomic))
        .set_bind_windows(access.contains(Right::BindWindow));
}

fn cover(entry: &mut MptEntry, range: &UserRange<'_>, buffer: &UserBuffer) {
    entry
        .set_start(range.iova)
        .set_length(range.length)
        .set_translation(buffer.translation);
}

impl IbDevice {
    /// Pins `range` for writing if it can be, so that a reregistration may add that right.
    #[inline(always)]
    fn user_buffer(&self, range: &UserRange<'_>, access: Access) -> Result<UserBuffer> {
        let memory = match range.pin(access | Right::LocalWrite) {
            Err(error) if error == EFAULT && !access.is_writable() => range.pin(access),
            pinned => pinned,
        }?;
        UserBuffer::new(&self.hca, memory, Translation::PAGE_SIZES, range.iova)
    }

    #[inline(always)]
    fn open_mr(
        &self,
        mut entry: MptEntry,
        access: Access,
        buffer: Option<UserBuffer>,
        pages: Option<PageList>,
    ) -> Result<impl PinInit<IbMr>> {
        grant(&mut entry, access);
        let mpt = Mpt::open(&self.hca, &entry, buffer)?;
        let key = mpt.key();
        let region = Region { mpt, entry, access };
        Ok(pin_init!(IbMr {
            key,
            state <- new_mutex!(region, "IbMr::state"),
            pages,
        }))
    }
}

impl MrOps for IbDevice {
    type Mr = IbMr;

    fn mr_key(mr: &IbMr) -> u32 {
        mr.key
    }

    fn dma_mr(&self, pd: &Number, access: Access) -> Result<impl PinInit<IbMr>> {
        self.open_mr(MptEntry::all_memory(pd.get().fit()?), access, None, None)
    }

    #[inline(always)]
    fn register_mr(
        &self,
        pd: &Number,
        range: UserRange<'_>,
        access: Access,
    ) -> Result<impl PinInit<IbMr>> {
        let buffer = self.user_buffer(&range, access)?;
        let mut entry = MptEntry::translated(pd.get().fit()?);
        cover(&mut entry, &range, &buffer);
        self.open_mr(entry, access, Some(buffer), None)
    }

    fn reregister_mr(&self, mr: &IbMr, changes: Reregistration<'_, Self>) -> Result {
        let mut region = mr.state.lock();
        let is_writable = region.mpt.memory().as_ref().ok_or(EINVAL)?.is_writable;

        // Prepare everything first, so that a bad request leaves the region as it was.
        let access = changes.access.unwrap_or(region.access);
        let mut entry = region.entry;
        grant(&mut entry, access);
        if let Some(pd) = changes.pd {
            entry.set_pd(pd.get().fit()?);
        }
        let buffer = match &changes.range {
            Some(range) => {
                let buffer = self.user_buffer(range, access)?;
                cover(&mut entry, range, &buffer);
                Some(buffer)
            }
            None if access.is_writable() && !is_writable => return Err(EACCES),
            None => None,
        };

        region.mpt.replace(&entry, buffer.map(Some))?;
        region.entry = entry;
        region.access = access;
        Ok(())
    }

    fn fast_mr(&self, pd: &Number, pages: u32) -> Result<impl PinInit<IbMr>> {
        let pages = PageList::new(&self.hca, pages)?;
        self.open_mr(
            pages.mpt_entry(pd.get())?,
            Access::empty(),
            None,
            Some(pages),
        )
    }

    #[inline(always)]
    fn map_mr(&self, mr: &IbMr, list: ScatterList<'_>) -> Result<Mapped> {
        mr.page_list()?
            .rewrite(|mut pages| list.for_each_page(move |address| pages.push(address)))
    }

    #[inline(always)]
    fn deregister_mr(&self, mr: &IbMr) -> Result {
        mr.state.lock().mpt.close()
    }

    fn describe_mr(&self, mr: &IbMr, details: &mut Details<'_>) -> Result {
        let region = mr.state.lock();
        details.number(c"mpt", region.mpt.index())?;
        match (region.mpt.memory(), &mr.pages) {
            (Some(UserBuffer { translation, .. }), _) => {
                details.text(c"kind", c"user")?;
                details.hex(c"mtt_address", translation.address)?;
                details.number(c"page_shift", translation.page_shift)
            }
            (None, Some(pages)) => {
                details.text(c"kind", c"fast")?;
                details.number(c"max_pages", pages.max_pages())
            }
            (None, None) => details.text(c"kind", c"dma"),
        }
    }
}

impl MwOps for IbDevice {
    type Mw = Mpt<()>;

    fn alloc_mw(&self, pd: &Number, kind: WindowType) -> Result<(Mpt<()>, u32)> {
        let capabilities = self.hca.capabilities();
        let entry = match kind {
            WindowType::One if capabilities.memory_windows() => {
                MptEntry::type_1_window(pd.get().fit()?)
            }
            WindowType::Two if capabilities.type_2_windows() => {
                MptEntry::type_2_window(pd.get().fit()?)
            }
            _ => return Err(EOPNOTSUPP),
        };
        let window = Mpt::open(&self.hca, &entry, ())?;
        let key = window.key();
        Ok((window, key))
    }
}
