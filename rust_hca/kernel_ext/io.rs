// SPDX-License-Identifier: GPL-2.0

//! Parts of a PCI BAR, and mappings of them, with the caching attribute in their type.

use super::{bindings, pci::Function};
use core::{marker::PhantomData, ops::Range};
use kernel::{
    io::{Io, Mmio, MmioRaw, PhysAddr, Region},
    page::PAGE_SHIFT,
    prelude::*,
};

/// How the CPU treats accesses to a range.
pub(crate) trait Caching: Send + Sync + 'static {
    const WRITE_COMBINING: bool;
}

/// Every access reaches the device, in order.
pub(crate) enum Uncached {}

impl Caching for Uncached {
    const WRITE_COMBINING: bool = false;
}

/// Writes may be merged and reordered until the next write barrier.
pub(crate) enum WriteCombining {}

impl Caching for WriteCombining {
    const WRITE_COMBINING: bool = true;
}

impl WriteCombining {
    /// Whether such a mapping really combines. If not, the kernel silently maps it uncached.
    pub(crate) fn is_available() -> bool {
        // SAFETY: The shim only compares two page protections.
        unsafe { bindings::has_write_combining() }
    }
}

/// A range of a memory BAR, and the attribute with which it is to be mapped.
///
/// # Invariants
///
/// `start..start + size` is not empty, and lies in a memory BAR of `function`.
pub(crate) struct BarRange<C: Caching> {
    _function: Function,
    start: PhysAddr,
    size: usize,
    _caching: PhantomData<C>,
}

impl<C: Caching> BarRange<C> {
    /// Fails with `ERANGE` unless the range lies inside a memory BAR.
    pub(crate) fn new(function: &Function, bar: u32, offset: u64, size: usize) -> Result<Self> {
        let length = function.pci().resource_len(bar)?;
        // SAFETY: The device is valid, and `resource_len` has checked the BAR's number.
        let is_memory = unsafe { bindings::pci_bar_is_memory(function.as_raw(), bar) };
        let fits = offset
            .checked_add(size as u64)
            .is_some_and(|end| end <= length);
        if size == 0 || !is_memory || !fits {
            return Err(ERANGE);
        }
        Ok(Self {
            _function: function.clone(),
            start: function.pci().resource_start(bar)? + offset,
            size,
            _caching: PhantomData,
        })
    }

    pub(crate) fn physical(&self) -> Range<PhysAddr> {
        self.start..self.start + self.size as PhysAddr
    }

    /// The page frame in which the range starts.
    pub(crate) fn pfn(&self) -> usize {
        (self.start >> PAGE_SHIFT) as usize
    }

    pub(crate) fn size(&self) -> usize {
        self.size
    }
}

/// The kernel's mapping of a [`BarRange`] that holds big-endian registers.
///
/// An access outside it acts as one outside a BAR: reads give all ones, and writes are lost.
///
/// # Invariants
///
/// `raw` is a live mapping of the whole range.
pub(crate) struct IoMap<C: Caching> {
    raw: MmioRaw<Region>,
    _function: Function,
    _caching: PhantomData<C>,
}

impl<C: Caching> IoMap<C> {
    /// Fails with `EINVAL` unless the range is made of aligned 32-bit words.
    pub(crate) fn new(range: &BarRange<C>) -> Result<Self> {
        // SAFETY: By its invariant, the range is I/O memory of a device that this driver owns.
        let address = unsafe {
            if C::WRITE_COMBINING {
                bindings::ioremap_wc(range.start, range.size)
            } else {
                bindings::ioremap(range.start, range.size)
            }
        };
        if address.is_null() {
            return Err(ENOMEM);
        }
        let raw = MmioRaw::new_region(address as usize, range.size).inspect_err(|_| {
            // SAFETY: `address` was mapped above, and nothing else knows it.
            unsafe { bindings::iounmap(address) }
        })?;
        Ok(Self {
            raw,
            _function: range._function.clone(),
            _caching: PhantomData,
        })
    }

    #[inline]
    fn view(&self) -> Mmio<'_, Region> {
        // SAFETY: By the invariant, the mapping lives as long as `self`.
        unsafe { Mmio::from_raw(self.raw) }
    }
}

#[inline]
fn warn_if_outside<T>(access: Result<T>) -> Option<T> {
    if access.is_err() {
        kernel::pr_warn_once!("register access outside its mapping\n");
    }
    access.ok()
}

// The kernel's accessors are little-endian on every host, hence the unconditional swaps.
impl IoMap<Uncached> {
    #[inline]
    pub(crate) fn read32(&self, offset: usize) -> u32 {
        warn_if_outside(self.view().try_read32(offset)).map_or(u32::MAX, u32::swap_bytes)
    }

    /// Writes after all earlier writes to memory.
    #[inline]
    pub(crate) fn write32(&self, offset: usize, value: u32) {
        warn_if_outside(self.view().try_write32(value.swap_bytes(), offset));
    }

    /// Writes in no particular order with writes to memory.
    #[inline]
    pub(crate) fn write32_relaxed(&self, offset: usize, value: u32) {
        warn_if_outside(
            self.view()
                .relaxed()
                .try_write32(value.swap_bytes(), offset),
        );
    }

    /// As [`Self::write32_relaxed`], in one 64-bit access.
    #[inline]
    pub(crate) fn write64_relaxed(&self, offset: usize, value: u64) {
        warn_if_outside(
            self.view()
                .relaxed()
                .try_write64(value.swap_bytes(), offset),
        );
    }
}

impl IoMap<WriteCombining> {
    /// Copies `words` as they lie in memory, in ascending 64-bit writes, with no barrier.
    #[inline]
    pub(crate) fn copy(&self, offset: usize, words: &[u64]) -> Result {
        let end = offset.checked_add(size_of_val(words)).ok_or(ERANGE)?;
        let target = self.raw.addr().wrapping_add(offset);
        if end > self.raw.size() || target % align_of::<u64>() != 0 {
            return Err(ERANGE);
        }
        // SAFETY: The target is aligned and, as checked above, lies inside the mapping.
        unsafe { bindings::iowrite64_copy(target as *mut c_void, words.as_ptr(), words.len()) };
        Ok(())
    }
}

impl<C: Caching> Drop for IoMap<C> {
    fn drop(&mut self) {
        // SAFETY: By the invariant this is a live mapping, and no view of it outlives `self`.
        unsafe { bindings::iounmap(self.raw.addr() as *mut c_void) };
    }
}
