// SPDX-License-Identifier: GPL-2.0

//! Pools of small coherent records.

use super::buffer::MAY_FAIL;
use crate::kernel_ext::{bindings, pci::Function};
use core::ptr::NonNull;
use kernel::{dma::DmaAddress, prelude::*, sync::Arc};

/// A source of coherent records of `SIZE` bytes, each aligned to its size.
///
/// # Invariants
///
/// `raw` is a live pool for a device that `_function` keeps bound.
pub(crate) struct DmaPool<const SIZE: usize> {
    raw: NonNull<bindings::dma_pool>,
    _function: Function,
}

// SAFETY: A `dma_pool` has its own lock, and belongs to no thread.
unsafe impl<const SIZE: usize> Send for DmaPool<SIZE> {}
// SAFETY: As above.
unsafe impl<const SIZE: usize> Sync for DmaPool<SIZE> {}

impl<const SIZE: usize> DmaPool<SIZE> {
    pub(crate) fn new(function: &Function, name: &'static CStr) -> Result<Arc<Self>> {
        const_assert!(SIZE.is_power_of_two() && SIZE >= size_of::<u32>());

        // SAFETY: The device is valid and bound, and `name` is a C string.
        let raw = unsafe {
            let device = &raw mut (*function.as_raw()).dev;
            bindings::dma_pool_create(name.as_char_ptr(), device, SIZE, SIZE, 0)
        };
        let pool = Self {
            raw: NonNull::new(raw).ok_or(ENOMEM)?,
            _function: function.clone(),
        };
        Ok(Arc::new(pool, GFP_KERNEL)?)
    }

    /// Takes a zeroed record.
    pub(crate) fn alloc(self: &Arc<Self>) -> Result<DmaRecord<SIZE>> {
        let mut dma_address = 0;
        let flags = MAY_FAIL | bindings::__GFP_ZERO;
        // SAFETY: By the invariant, the pool is live.
        let raw = unsafe { bindings::dma_pool_alloc(self.raw.as_ptr(), flags, &mut dma_address) };
        Ok(DmaRecord {
            words: NonNull::new(raw.cast()).ok_or(ENOMEM)?,
            dma_address,
            pool: self.clone(),
        })
    }
}

impl<const SIZE: usize> Drop for DmaPool<SIZE> {
    fn drop(&mut self) {
        // SAFETY: The pool is live, and empty because each record holds a reference to it.
        unsafe { bindings::dma_pool_destroy(self.raw.as_ptr()) };
    }
}

/// A record of a [`DmaPool`].
///
/// # Invariants
///
/// `words` and `dma_address` are one allocation from `pool`.
pub(crate) struct DmaRecord<const SIZE: usize> {
    words: NonNull<u32>,
    dma_address: DmaAddress,
    pool: Arc<DmaPool<SIZE>>,
}

// SAFETY: The record belongs to no thread.
unsafe impl<const SIZE: usize> Send for DmaRecord<SIZE> {}
// SAFETY: The only shared access is a volatile write of an aligned word.
unsafe impl<const SIZE: usize> Sync for DmaRecord<SIZE> {}

impl<const SIZE: usize> DmaRecord<SIZE> {
    pub(crate) fn dma_address(&self) -> DmaAddress {
        self.dma_address
    }

    /// Writes the word that holds `offset`, as it is to lie in memory. Offsets wrap at `SIZE`.
    #[inline(always)]
    pub(crate) fn write32(&self, offset: usize, value: u32) {
        // SAFETY: The record is aligned and lives as long as `self`, and the index is inside it.
        unsafe { self.words.add(offset % SIZE / 4).write_volatile(value) };
    }
}

impl<const SIZE: usize> Drop for DmaRecord<SIZE> {
    fn drop(&mut self) {
        let words = self.words.as_ptr().cast();
        // SAFETY: By the invariant, this is an allocation from that pool.
        unsafe { bindings::dma_pool_free(self.pool.raw.as_ptr(), words, self.dma_address) };
    }
}
