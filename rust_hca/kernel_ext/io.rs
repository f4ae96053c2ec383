// SPDX-License-Identifier: GPL-2.0

//! Parts of a PCI BAR, and mappings of them, with the caching attribute in their type.

use super::{bindings, dma::Span, hint::cold_path, pci::Function};
use core::{marker::PhantomData, ops::Range};
use kernel::{io::PhysAddr, page::PAGE_SHIFT, prelude::*};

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
    /// Whether the kernel maps it so, and not silently uncached. On arm64 it always does, and has no
    /// way to ask whether the hardware then combines.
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
/// An access outside it acts as one outside a BAR: reads give all ones, and writes are lost. A
/// `SIZE` is all that can be reached, and accesses at constant places in it need no check.
///
/// # Invariants
///
/// `address` starts a live mapping of `size` bytes, and both are multiples of 4. If `SIZE` is not
/// zero, the mapping has at least so many bytes and is aligned to 8.
pub(crate) struct IoMap<C: Caching, const SIZE: usize = 0> {
    address: usize,
    size: usize,
    _function: Function,
    _caching: PhantomData<C>,
}

impl<C: Caching, const SIZE: usize> IoMap<C, SIZE> {
    /// Fails with `EINVAL` unless the range is as the invariant needs it.
    pub(crate) fn new(range: &BarRange<C>) -> Result<Self> {
        let alignment = if SIZE == 0 { 4 } else { 8 };
        if range.start % alignment != 0 || range.size % 4 != 0 || range.size < SIZE {
            return Err(EINVAL);
        }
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
        // INVARIANT: A mapping keeps the offset in the page.
        Ok(Self {
            address: address as usize,
            size: range.size,
            _function: range._function.clone(),
            _caching: PhantomData,
        })
    }
}

#[cold]
#[inline(never)]
fn warn_of_stray_access() {
    kernel::pr_warn_once!("register access outside its mapping\n");
}

/// `writel()` and its kin, without the call of a helper where they are one instruction.
macro_rules! write_register {
    ($helper:ident, $operand:literal, $register:expr, $value:expr) => {{
        #[cfg(CONFIG_X86_64)]
        core::arch::asm!(
            concat!("mov [{}], ", $operand),
            in(reg) $register,
            in(reg) $value,
            options(nostack, preserves_flags),
        );
        #[cfg(not(CONFIG_X86_64))]
        bindings::$helper($value, $register.cast());
    }};
}

// The kernel's accessors are little-endian on every host, hence the unconditional swaps.
impl<const SIZE: usize> IoMap<Uncached, SIZE> {
    /// The register at `offset`, if it is aligned and inside. `W` is `u32` or `u64`.
    #[inline(always)]
    fn register<W>(&self, offset: usize) -> Option<*mut W> {
        Self::register_in(self.address, self.size, offset)
    }

    #[inline(always)]
    fn register_in<W>(address: usize, size: usize, offset: usize) -> Option<*mut W> {
        let (size, alignment) = if SIZE == 0 { (size, 4) } else { (SIZE, 8) };
        let is_aligned = size_of::<W>() <= alignment && offset % size_of::<W>() == 0;
        if !is_aligned || offset.saturating_add(size_of::<W>()) > size {
            warn_of_stray_access();
            return None;
        }
        Some(address.wrapping_add(offset) as *mut W)
    }

    #[inline(always)]
    pub(crate) fn read32(&self, offset: usize) -> u32 {
        self.register::<u32>(offset).map_or(u32::MAX, |register| {
            // SAFETY: By the invariant, what `register` gives is mapped and aligned.
            unsafe { bindings::readl(register.cast()) }.swap_bytes()
        })
    }

    /// Writes after all earlier writes to memory.
    #[inline(always)]
    pub(crate) fn write32(&self, offset: usize, value: u32) {
        if let Some(register) = self.register::<u32>(offset) {
            // SAFETY: As in `read32`.
            unsafe { write_register!(writel, "{:e}", register, value.swap_bytes()) };
        }
    }

    /// Writes in no particular order with writes to memory.
    #[inline(always)]
    pub(crate) fn write32_relaxed(&self, offset: usize, value: u32) {
        self.write_all_relaxed([(offset, value)].into_iter());
    }

    /// As [`Self::write32_relaxed`], for each offset and value in turn.
    #[inline(always)]
    pub(crate) fn write_all_relaxed(&self, words: impl Iterator<Item = (usize, u32)>) {
        // Each write would make the compiler load these again.
        let (address, size) = (self.address, self.size);
        for (offset, value) in words {
            if let Some(register) = Self::register_in::<u32>(address, size, offset) {
                // SAFETY: As in `read32`.
                unsafe { write_register!(writel_relaxed, "{:e}", register, value.swap_bytes()) };
            }
        }
    }

    /// As [`Self::write32_relaxed`], in one 64-bit access. The mapping must have a `SIZE`.
    #[inline(always)]
    pub(crate) fn write64_relaxed(&self, offset: usize, value: u64) {
        if let Some(register) = self.register::<u64>(offset) {
            // SAFETY: As in `read32`.
            unsafe { write_register!(writeq_relaxed, "{:r}", register, value.swap_bytes()) };
        }
    }
}

impl<const SIZE: usize> IoMap<WriteCombining, SIZE> {
    /// Copies `words` as they lie in memory, in ascending 64-bit writes, with no barrier.
    #[inline(always)]
    pub(crate) fn copy(&self, offset: usize, words: &[u64]) -> Result {
        // SAFETY: They are a slice.
        unsafe { self.copy_words(offset, words.as_ptr(), size_of_val(words)) }
    }

    /// As [`Self::copy`].
    #[inline(always)]
    pub(crate) fn copy_span(&self, offset: usize, span: Span<'_>) -> Result {
        // SAFETY: By the span's invariant.
        unsafe { self.copy_words(offset, span.start.cast(), span.size) }
    }

    /// # Safety
    ///
    /// `words` is aligned, and valid for `size` bytes.
    #[inline(always)]
    unsafe fn copy_words(&self, offset: usize, words: *const u64, size: usize) -> Result {
        const_assert!(SIZE.is_power_of_two() && SIZE >= 8);
        // One test finds an offset that is too large, or is not aligned.
        if offset & !(SIZE - 8) != 0 || offset + size > SIZE {
            cold_path();
            return Err(ERANGE);
        }
        let target = self.address.wrapping_add(offset);
        // SAFETY: By the invariant and the check above, the target is aligned and is mapped.
        unsafe { bindings::iowrite64_copy(target as *mut c_void, words, size / 8) };
        Ok(())
    }
}

impl<C: Caching, const SIZE: usize> Drop for IoMap<C, SIZE> {
    fn drop(&mut self) {
        // SAFETY: By the invariant this is a live mapping, and it is not used again.
        unsafe { bindings::iounmap(self.address as *mut c_void) };
    }
}
