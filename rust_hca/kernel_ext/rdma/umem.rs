// SPDX-License-Identifier: GPL-2.0

//! User memory that is pinned and mapped for a device.
//!
//! C header: [`include/rdma/ib_umem.h`](srctree/include/rdma/ib_umem.h)

use super::{
    super::{bindings, pci::Function},
    access::Access,
    lifeline::{embedded_device, Lifeline},
};
use core::ptr;
use kernel::{device::Device, error::from_err_ptr, page::PAGE_SIZE, prelude::*, sync::aref::ARef};

/// Pinned user memory. The device must have let go of it before it is dropped.
///
/// It keeps the PCI function bound, so unbinding waits until it is dropped.
///
/// # Invariants
///
/// `raw` is a valid `ib_umem` that this value owns.
pub(crate) struct Umem {
    raw: *mut bindings::ib_umem,
    /// The release finds the function through the RDMA device.
    _device: ARef<Device>,
    _function: Function,
}

// SAFETY: An `ib_umem` remembers its address space, so any thread may release it.
unsafe impl Send for Umem {}
// SAFETY: Methods that take `&self` only read.
unsafe impl Sync for Umem {}

/// # Safety
///
/// As for [`Umem::pin`].
#[inline(always)]
unsafe fn pin_range(
    device: *mut bindings::ib_device,
    address: u64,
    length: usize,
    access: c_int,
) -> *mut bindings::ib_umem {
    // SAFETY: Guaranteed by the caller. Without attributes this pins the given range.
    unsafe { bindings::ib_umem_get_attr_or_va(device, ptr::null(), 0, address, length, access) }
}

impl Umem {
    /// Pins `length` bytes at `address` in the current task.
    ///
    /// # Safety
    ///
    /// `device` must be a [`Device`](super::Device) in a verb, and the current task must have an
    /// address space.
    #[inline(always)]
    pub(super) unsafe fn pin(
        device: *mut bindings::ib_device,
        address: u64,
        length: u64,
        access: Access,
    ) -> Result<Self> {
        // SAFETY: Guaranteed by the caller.
        unsafe {
            Self::get(
                device,
                length,
                access,
                #[inline(always)]
                |length, access| pin_range(device, address, length, access),
            )
        }
    }

    /// Pins the buffer of at least `length` bytes that the attributes of a new CQ name. If they name
    /// none, this is [`Self::pin`]. Returns also whether it was.
    ///
    /// # Safety
    ///
    /// As for [`Self::pin`], and `attrs` must be the bundle of a call that creates a CQ.
    #[inline(always)]
    pub(super) unsafe fn pin_cq_buffer(
        device: *mut bindings::ib_device,
        attrs: *const bindings::uverbs_attr_bundle,
        address: u64,
        length: u64,
        access: Access,
    ) -> Result<(Self, bool)> {
        let mut is_at_address = false;
        // SAFETY: Guaranteed by the caller.
        let memory = unsafe {
            Self::get(
                device,
                length,
                access,
                #[inline(always)]
                |length, access| {
                    let named = bindings::ib_umem_get_cq_buf(device, attrs, length, access);
                    is_at_address = named.is_null();
                    match is_at_address {
                        true => pin_range(device, address, length, access),
                        false => named,
                    }
                },
            )
        };
        Ok((memory?, is_at_address))
    }

    /// # Safety
    ///
    /// As for [`Self::pin`]. `pin` must return new memory of `device`, an error or null.
    #[inline(always)]
    unsafe fn get(
        device: *mut bindings::ib_device,
        length: u64,
        access: Access,
        pin: impl FnOnce(usize, c_int) -> *mut bindings::ib_umem,
    ) -> Result<Self> {
        // SAFETY: Guaranteed by the caller.
        let _function = unsafe { Lifeline::of(device) }.function()?;
        let length = length.try_into().map_err(|_| EINVAL)?;
        // CAST: The flags are a bit mask in an `int`.
        let raw = from_err_ptr(pin(length, u32::from(access) as c_int))?;
        if raw.is_null() {
            return Err(EINVAL);
        }
        // SAFETY: The device is alive during the verb.
        let _device = unsafe { Device::get_device(embedded_device(device)) };
        // INVARIANT: `raw` was just created.
        Ok(Self {
            raw,
            _device,
            _function,
        })
    }

    /// Whether the device may write to it.
    pub(crate) fn is_writable(&self) -> bool {
        // SAFETY: By the type invariant.
        unsafe { (*self.raw).writable() != 0 }
    }

    /// Passes `walk` the largest blocks that the device can use to present it at `iova`.
    ///
    /// `sizes` has a bit for each block size of the device. `EINVAL` if none fits.
    #[inline(always)]
    pub(crate) fn with_blocks<R>(
        &mut self,
        sizes: usize,
        iova: u64,
        walk: impl FnOnce(Blocks<'_>) -> Result<R>,
    ) -> Result<R> {
        // SAFETY: `raw` is valid, and borrowed exclusively while this records `iova` in it.
        let size = unsafe { bindings::umem_best_block_size(self.raw, sizes, iova) };
        if size == 0 {
            return Err(EINVAL);
        }
        let mut cursor = bindings::ib_block_iter::default();
        // SAFETY: `raw` is valid, and `size` was chosen for it.
        unsafe { bindings::rdma_umem_block_iter_start(&mut cursor, self.raw, size) };
        // INVARIANT: The cursor was started on memory that stays borrowed.
        walk(Blocks {
            left: cursor.__sg_numblocks,
            cursor: &mut cursor,
            mask: !(size as u64 - 1),
        })
    }

    /// The DMA address of memory that is exactly one aligned page.
    pub(crate) fn page_address(&mut self) -> Result<u64> {
        self.with_blocks(PAGE_SIZE, 0, |mut blocks| {
            match (blocks.next(), blocks.len()) {
                (Some(address), 0) => Ok(address),
                _ => Err(EINVAL),
            }
        })
    }
}

impl Drop for Umem {
    fn drop(&mut self) {
        // SAFETY: `raw` is ours, its RDMA device is alive, and its function is bound.
        unsafe { bindings::ib_umem_release(self.raw) };
    }
}

/// The DMA addresses of the aligned, equally sized blocks that cover a [`Umem`].
///
/// # Invariants
///
/// `cursor` walks the scatter list of a [`Umem`] that lives for `'a`.
pub(crate) struct Blocks<'a> {
    cursor: &'a mut bindings::ib_block_iter,
    left: usize,
    /// The bits of an address that name its block.
    mask: u64,
}

impl Blocks<'_> {
    /// The base-2 logarithm of the block size.
    pub(crate) fn shift(&self) -> u32 {
        self.mask.trailing_zeros()
    }
}

impl Iterator for Blocks<'_> {
    type Item = u64;

    #[inline(always)]
    fn next(&mut self) -> Option<u64> {
        self.left = self.left.checked_sub(1)?;
        // SAFETY: By the type invariant.
        unsafe { bindings::__rdma_block_iter_next(self.cursor) }
            .then_some(self.cursor.__dma_addr & self.mask)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Blocks<'_> {}
