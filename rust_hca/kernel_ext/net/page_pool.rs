// SPDX-License-Identifier: GPL-2.0

//! A pool of pages that stay mapped while they are recycled.

use super::{device::Allocation, napi::Napi};
use crate::kernel_ext::bindings;
use core::{mem::ManuallyDrop, ptr::NonNull};
use kernel::{dma::DataDirection, error::from_err_ptr, page::PAGE_SIZE, prelude::*};

/// The pool of a receive queue. Its pages are unmapped when it is dropped.
pub(super) struct PagePool(NonNull<bindings::page_pool>);

impl PagePool {
    /// # Safety
    ///
    /// `device` is registered and locked. The pool is dropped before `napi`, and while that is
    /// disabled.
    pub(super) unsafe fn new(
        device: &Allocation,
        napi: &Napi,
        (index, pages): (u32, usize),
        direction: DataDirection,
    ) -> Result<Self> {
        const MAX_PAGES: usize = 16384;
        let fast = bindings::page_pool_params__bindgen_ty_1_page_pool_params_fast {
            pool_size: pages.min(MAX_PAGES) as u32,
            nid: bindings::NUMA_NO_NODE,
            dev: device.function().raw_device(),
            napi: napi.as_raw(),
            dma_dir: direction.into(),
            max_len: PAGE_SIZE as u32,
            ..Default::default()
        };
        let slow = bindings::page_pool_params__bindgen_ty_2_page_pool_params_slow {
            netdev: device.as_raw(),
            queue_idx: index,
            flags: bindings::PAGE_POOL_MAPS_AND_SYNCS,
            ..Default::default()
        };
        let mut parameters = bindings::page_pool_params::default();
        parameters.__bindgen_anon_1.fast = ManuallyDrop::new(fast);
        parameters.__bindgen_anon_2.slow = slow;
        // SAFETY: By the contract, the NAPI and the device last while the pool knows them.
        let raw = from_err_ptr(unsafe { bindings::page_pool_create(&parameters) })?;
        Ok(Self(NonNull::new(raw).ok_or(ENOMEM)?))
    }

    #[inline]
    pub(super) fn as_raw(&self) -> *mut bindings::page_pool {
        self.0.as_ptr()
    }
}

impl Drop for PagePool {
    fn drop(&mut self) {
        // SAFETY: By the contract of `new`. The pool's last page frees it.
        unsafe { bindings::page_pool_destroy(self.as_raw()) };
    }
}
