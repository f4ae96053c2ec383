// SPDX-License-Identifier: GPL-2.0

//! A block of coherent DMA memory.

use crate::methods::raw;
use core::{mem::transmute, ptr::NonNull};
use kernel::{
    alloc::Flags,
    bindings,
    device::{Bound, Device},
    dma::DmaAddress,
    prelude::*,
    sync::aref::ARef,
};

/// # Invariants
///
/// `memory` and `address` are one allocation for `device`.
pub struct Coherent<T: ?Sized> {
    memory: NonNull<T>,
    size: usize,
    address: DmaAddress,
    device: ARef<Device>,
}

// SAFETY: The allocation belongs to no thread.
unsafe impl<T: ?Sized + Send> Send for Coherent<T> {}

impl Coherent<[u8]> {
    pub fn zeroed_slice(device: &Device<Bound>, size: usize, flags: Flags) -> Result<Self> {
        if size == 0 {
            return Err(EINVAL);
        }
        let mut address = 0;
        // SAFETY: The device is bound, and `Flags` is nothing but the C flags. The memory of this
        // function is always zeroed.
        let start = unsafe {
            let flags = transmute::<Flags, bindings::gfp_t>(flags);
            bindings::dma_alloc_attrs(raw(device), size, &mut address, flags, 0)
        };
        let start = NonNull::new(start.cast()).ok_or(ENOMEM)?;
        Ok(Self {
            memory: NonNull::slice_from_raw_parts(start, size),
            size,
            address,
            device: device.into(),
        })
    }

    #[inline]
    #[expect(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.size
    }

    #[inline]
    pub fn dma_address(&self) -> DmaAddress {
        self.address
    }

    #[inline]
    pub fn as_mut_ptr(&self) -> *mut [u8] {
        self.memory.as_ptr()
    }
}

impl<T: ?Sized> Drop for Coherent<T> {
    fn drop(&mut self) {
        let (device, start) = (raw(&self.device), self.memory.as_ptr().cast());
        // SAFETY: By the type invariant.
        unsafe { bindings::dma_free_attrs(device, self.size, start, self.address, 0) };
    }
}
