// SPDX-License-Identifier: GPL-2.0

//! Receive buffers, which are parts of pages that stay mapped while they are recycled.

use super::{device::Allocation, napi::Napi};
use crate::kernel_ext::bindings;
use core::{mem::ManuallyDrop, ptr::NonNull};
use kernel::{
    dma::{DataDirection, DmaAddress},
    error::from_err_ptr,
    page::PAGE_SIZE,
    prelude::*,
};

/// The pool of a receive queue. Its pages are unmapped when it is dropped.
pub(super) struct OwnedPool {
    raw: NonNull<bindings::page_pool>,
    buffer_size: u32,
}

impl OwnedPool {
    /// # Safety
    ///
    /// `device` is registered, and the RTNL is held. The pool is dropped before `napi`, and while
    /// that is disabled.
    pub(super) unsafe fn new(
        device: &Allocation,
        napi: &Napi,
        buffers: u32,
        buffer_size: u32,
    ) -> Result<Self> {
        const MAX_PAGES: usize = 16384;
        let size = buffer_size as usize;
        if !size.is_power_of_two() || !(Buffer::OVERHEAD as usize * 2..=PAGE_SIZE).contains(&size) {
            return Err(EINVAL);
        }
        let fast = bindings::page_pool_params__bindgen_ty_1_page_pool_params_fast {
            pool_size: (buffers as usize).div_ceil(PAGE_SIZE / size).min(MAX_PAGES) as u32,
            nid: bindings::NUMA_NO_NODE,
            dev: device.function().raw_device(),
            napi: napi.as_raw(),
            dma_dir: DataDirection::FromDevice.into(),
            max_len: PAGE_SIZE as u32,
            ..Default::default()
        };
        let slow = bindings::page_pool_params__bindgen_ty_2_page_pool_params_slow {
            netdev: device.as_raw(),
            flags: bindings::PAGE_POOL_MAPS_AND_SYNCS,
            ..Default::default()
        };
        let mut parameters = bindings::page_pool_params::default();
        parameters.__bindgen_anon_1.fast = ManuallyDrop::new(fast);
        parameters.__bindgen_anon_2.slow = slow;
        // SAFETY: By the contract, the NAPI and the device last while the pool knows them.
        let raw = from_err_ptr(unsafe { bindings::page_pool_create(&parameters) })?;
        Ok(Self {
            raw: NonNull::new(raw).ok_or(ENOMEM)?,
            buffer_size,
        })
    }

    /// # Safety
    ///
    /// While the result lives, this thread is the NAPI's poll, or the NAPI is disabled and no
    /// other thread uses the pool. The context allows `flags`.
    #[inline]
    pub(super) unsafe fn borrow(&self, flags: bindings::gfp_t) -> PagePool<'_> {
        PagePool { pool: self, flags }
    }
}

impl Drop for OwnedPool {
    fn drop(&mut self) {
        // SAFETY: By the contract of `new`. The pool's last page frees it.
        unsafe { bindings::page_pool_destroy(self.raw.as_ptr()) };
    }
}

/// The right to take buffers from a queue's pool.
pub(crate) struct PagePool<'a> {
    pool: &'a OwnedPool,
    flags: bindings::gfp_t,
}

impl PagePool<'_> {
    #[inline]
    pub(crate) fn take(&mut self) -> Option<Buffer> {
        let (raw, size, mut offset) = (self.pool.raw.as_ptr(), self.pool.buffer_size, 0);
        // SAFETY: By the contract of `OwnedPool::borrow`.
        let page = unsafe { bindings::page_pool_take(raw, &mut offset, size, self.flags) };
        Some(Buffer {
            page: NonNull::new(page)?,
            offset,
            size,
        })
    }
}

/// Memory for the device to write a frame to, or a later part of one.
///
/// Like anything that frees memory, it must not be dropped with interrupts off.
///
/// # Invariants
///
/// It owns `size` bytes at `offset` of a pool's page, more than [`Self::OVERHEAD`].
pub(crate) struct Buffer {
    pub(super) page: NonNull<bindings::page>,
    pub(super) offset: u32,
    pub(super) size: u32,
}

// SAFETY: A page may be given back from any thread.
unsafe impl Send for Buffer {}

impl Buffer {
    pub(super) const HEADROOM: u32 = bindings::SKB_RX_HEADROOM;
    /// What the stack needs of a frame's first buffer.
    pub(crate) const OVERHEAD: u32 = Self::HEADROOM + bindings::SKB_RX_TAILROOM;

    /// Where in the page the device's part is, and its length.
    #[inline]
    pub(super) fn data(&self, is_first: bool) -> (u32, u32) {
        match is_first {
            true => (self.offset + Self::HEADROOM, self.size - Self::OVERHEAD),
            false => (self.offset, self.size),
        }
    }

    /// The address and the length to give the device.
    #[inline]
    pub(crate) fn for_device(&self, is_first: bool) -> (DmaAddress, u32) {
        let (offset, length) = self.data(is_first);
        // SAFETY: The page is a pool's.
        let page = unsafe { bindings::page_pool_get_dma_addr(self.page.as_ptr()) };
        (page + DmaAddress::from(offset), length)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: The page is a pool's, which lasts as long as any of its pages.
        unsafe { bindings::page_pool_give_back(self.page.as_ptr()) };
    }
}
