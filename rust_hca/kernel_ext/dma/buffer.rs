// SPDX-License-Identifier: GPL-2.0

//! Coherent buffers that need no contiguous allocation.

use crate::kernel_ext::{bindings, pci::Function};
use core::{marker::PhantomData, ptr, ptr::NonNull};
use kernel::{
    alloc::Flags,
    dma::{Coherent, DmaAddress},
    page::{page_align, PAGE_SIZE},
    prelude::*,
    sync::atomic::Atomic,
};

/// Reclaims, and then fails. Plain `GFP_KERNEL` kills processes until a single page is free.
pub(super) const MAY_FAIL: u32 = bindings::GFP_KERNEL | (1 << bindings::___GFP_RETRY_MAYFAIL_BIT);

/// Zeroed coherent memory, in blocks that are each aligned to their size on the bus.
///
/// An access outside the buffer reads zeros or is lost, with a warning.
///
/// # Invariants
///
/// Every block but the last has 2^`block_shift` bytes, and all are whole pages. `pages` has the
/// start of each of those, in order and aligned to its size. `bookmark` is in one, and is
/// aligned to 32.
pub(crate) struct DmaBuffer {
    pages: KVVec<NonNull<u8>>,
    blocks: KVVec<Coherent<[u8]>>,
    pub(super) bookmark: Atomic<*mut u8>,
    block_shift: u32,
    size: usize,
    _function: Function,
}

// SAFETY: The pointers are into `blocks`, which any thread may use.
unsafe impl Send for DmaBuffer {}
// SAFETY: As above. The memory is shared with a device, so no reference to it is ever made.
unsafe impl Sync for DmaBuffer {}

impl DmaBuffer {
    /// Allocates `size` bytes, rounded up to pages, in blocks of at most `max_block` bytes.
    ///
    /// Large blocks are taken only if they are free already. Single pages may wait for reclaim,
    /// but never start the OOM killer.
    pub(crate) fn new(function: &Function, size: usize, max_block: usize) -> Result<Self> {
        let whole = size.checked_next_power_of_two().ok_or(ENOMEM)?;
        let mut block = whole.min(max_block);
        // Otherwise what may not wait comes from the kernel's small reserve for atomic callers.
        // SAFETY: The device is valid.
        let is_coherent = unsafe { bindings::dev_is_dma_coherent(function.raw_device()) };
        while is_coherent && block > PAGE_SIZE {
            if let Ok(buffer) = Self::allocate(function, size, block.ilog2(), GFP_NOWAIT) {
                return Ok(buffer);
            }
            block /= 2;
        }
        Self::with_block_size(function, size, PAGE_SIZE)
    }

    /// Allocates `size` bytes in blocks of `block` bytes, both rounded up to pages.
    pub(crate) fn with_block_size(function: &Function, size: usize, block: usize) -> Result<Self> {
        let block = block.checked_next_power_of_two().ok_or(ENOMEM)?;
        // SAFETY: `Flags` is nothing but the C flags, and these are a valid set.
        let may_fail = unsafe { core::mem::transmute::<u32, Flags>(MAY_FAIL) };
        Self::allocate(function, size, block.max(PAGE_SIZE).ilog2(), may_fail)
    }

    fn allocate(function: &Function, size: usize, block_shift: u32, flags: Flags) -> Result<Self> {
        let size = page_align(size.max(1)).ok_or(ENOMEM)?;
        let block_size = 1 << block_shift;
        let mut blocks =
            KVVec::with_capacity(size.div_ceil(block_size), GFP_KERNEL | __GFP_NOWARN)?;
        let mut pages = KVVec::with_capacity(size / PAGE_SIZE, GFP_KERNEL | __GFP_NOWARN)?;
        for offset in (0..size).step_by(block_size) {
            let length = block_size.min(size - offset);
            let block: Coherent<[u8]> =
                Coherent::zeroed_slice(function.device(), length, flags | __GFP_NOWARN)?;
            for inner in (0..length).step_by(PAGE_SIZE) {
                let page = block.as_mut_ptr().cast::<u8>().wrapping_add(inner);
                let page = NonNull::new(page).filter(|_| page.addr() % PAGE_SIZE == 0);
                pages.push_within_capacity(page.ok_or(ENOMEM)?)?;
            }
            blocks.push_within_capacity(block)?;
        }
        Ok(Self {
            bookmark: Atomic::new(pages.first().ok_or(EINVAL)?.as_ptr()),
            pages,
            blocks,
            block_shift,
            size,
            _function: function.clone(),
        })
    }

    pub(crate) fn size(&self) -> usize {
        self.size
    }

    /// The bus address and the size of each block.
    pub(crate) fn blocks(&self) -> impl Iterator<Item = (DmaAddress, usize)> + '_ {
        self.blocks
            .iter()
            .map(|block| (block.dma_address(), block.len()))
    }

    pub(crate) fn address_at(&self, offset: usize) -> Option<DmaAddress> {
        let block = self.blocks.get(offset >> self.block_shift)?;
        let inner = offset & ((1 << self.block_shift) - 1);
        (inner < block.len()).then(|| block.dma_address() + inner as DmaAddress)
    }

    /// The memory from `offset`, a multiple of 8, to the end of its page.
    #[inline(always)]
    pub(crate) fn span(&self, offset: usize) -> Span<'_> {
        let inner = offset % PAGE_SIZE;
        match self.pages.get(offset / PAGE_SIZE) {
            // INVARIANT: `inner` is a multiple of 8 inside the page.
            Some(page) if offset % 8 == 0 => {
                Span::new(page.as_ptr().wrapping_add(inner), PAGE_SIZE - inner)
            }
            _ => Span::new(ptr::null_mut(), 0),
        }
    }

    /// The aligned `N` bytes that hold `offset`. Accesses at constant places in them need no check.
    #[inline(always)]
    pub(crate) fn line<const N: usize>(&self, offset: usize) -> Option<Span<'_>> {
        const_assert!(N.is_power_of_two() && N >= 8 && N <= PAGE_SIZE);
        let Some(page) = self.pages.get(offset / PAGE_SIZE) else {
            warn_of_stray_access();
            return None;
        };
        // INVARIANT: A page is made of such lines.
        let start = page.as_ptr().wrapping_add(offset % PAGE_SIZE / N * N);
        Some(Span::new(start, N))
    }

    /// Copies bytes out, in no particular order.
    pub(crate) fn read(&self, mut offset: usize, mut bytes: &mut [u8]) {
        while !bytes.is_empty() {
            let (now, later) = bytes.split_at_mut(bytes.len().min(PAGE_SIZE - offset % PAGE_SIZE));
            match self.line::<PAGE_SIZE>(offset) {
                Some(page) => page.copy_out(offset % PAGE_SIZE, now),
                None => now.fill(0),
            }
            (offset, bytes) = (offset.saturating_add(now.len()), later);
        }
    }

    /// Copies bytes in, in no particular order.
    pub(crate) fn write(&self, mut offset: usize, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let (now, later) = bytes.split_at(bytes.len().min(PAGE_SIZE - offset % PAGE_SIZE));
            if let Some(page) = self.line::<PAGE_SIZE>(offset) {
                page.copy_in(offset % PAGE_SIZE, now);
            }
            (offset, bytes) = (offset.saturating_add(now.len()), later);
        }
    }
}

#[cold]
#[inline(never)]
fn warn_of_stray_access() {
    kernel::pr_warn_once!("access outside a DMA buffer\n");
}

/// A contiguous part of a [`DmaBuffer`], which is quicker to reach than the whole.
///
/// Words are aligned, and taken as they lie in memory. The kernel crate's accessors would check
/// every word by itself.
///
/// # Invariants
///
/// `start` is aligned to 8 and valid, during `'a`, for `size` bytes, a multiple of 8.
#[derive(Clone, Copy)]
pub(crate) struct Span<'a> {
    pub(in crate::kernel_ext) start: *mut u8,
    pub(in crate::kernel_ext) size: usize,
    _buffer: PhantomData<&'a DmaBuffer>,
}

impl<'a> Span<'a> {
    #[inline(always)]
    pub(super) fn new(start: *mut u8, size: usize) -> Self {
        Self {
            start,
            size,
            _buffer: PhantomData,
        }
    }

    /// The place of `count` words of type `W`, which has at most 8 bytes.
    #[inline(always)]
    fn words<W>(self, offset: usize, count: usize) -> Option<*mut W> {
        let room = self.size.saturating_sub(offset) / size_of::<W>();
        if offset % size_of::<W>() != 0 || count > room {
            warn_of_stray_access();
            return None;
        }
        Some(self.start.wrapping_add(offset).cast())
    }

    #[inline(always)]
    pub(crate) fn read32(self, offset: usize) -> u32 {
        let word = self.words::<u32>(offset, 1);
        // SAFETY: By the invariant, what `words` gives is valid and aligned.
        word.map_or(0, |word| unsafe { word.read_volatile() })
    }

    #[inline(always)]
    pub(crate) fn write32(self, offset: usize, value: u32) {
        if let Some(word) = self.words::<u32>(offset, 1) {
            // SAFETY: As in `read32`.
            unsafe { word.write_volatile(value) };
        }
    }

    /// Reads `N` bytes, a multiple of 8.
    #[inline(always)]
    pub(crate) fn read<const N: usize>(self, offset: usize) -> [u8; N] {
        const_assert!(N % 8 == 0);
        let mut bytes = [0; N];
        if let Some(first) = self.words::<u64>(offset, N / 8) {
            for (index, word) in bytes.chunks_exact_mut(8).enumerate() {
                // SAFETY: As in `read32`, for each of the `N / 8` words.
                word.copy_from_slice(&unsafe { first.add(index).read_volatile() }.to_ne_bytes());
            }
        }
        bytes
    }

    /// Writes the whole 64-bit words of `bytes`.
    #[inline(always)]
    pub(crate) fn write(self, offset: usize, bytes: &[u8]) {
        if let Some(first) = self.words::<u64>(offset, bytes.len() / 8) {
            for (index, word) in bytes.chunks_exact(8).enumerate() {
                let word = u64::from_ne_bytes(word.try_into().unwrap_or_default());
                // SAFETY: As in `read32`, for each of the `bytes.len() / 8` words.
                unsafe { first.add(index).write_volatile(word) };
            }
        }
    }

    /// Copies bytes in, in no particular order.
    #[inline(always)]
    pub(crate) fn copy_in(self, offset: usize, bytes: &[u8]) {
        if let Some(target) = self.words::<u8>(offset, bytes.len()) {
            // SAFETY: As in `read32`. No reference, such as `bytes`, points into the buffer.
            unsafe { bindings::memcpy(target.cast(), bytes.as_ptr().cast(), bytes.len()) };
        }
    }

    /// Copies bytes out, in no particular order.
    #[inline(always)]
    pub(crate) fn copy_out(self, offset: usize, bytes: &mut [u8]) {
        match self.words::<u8>(offset, bytes.len()) {
            // SAFETY: As in `copy_in`.
            Some(source) => unsafe {
                bindings::memcpy(bytes.as_mut_ptr().cast(), source.cast(), bytes.len());
            },
            None => bytes.fill(0),
        }
    }

    #[inline(always)]
    pub(crate) fn zero(self, offset: usize, length: usize) {
        if let Some(target) = self.words::<u8>(offset, length) {
            // SAFETY: As in `read32`.
            unsafe { bindings::memset(target.cast(), 0, length) };
        }
    }

    /// Writes at most `limit` 64-bit words, from the start on.
    #[inline(always)]
    pub(crate) fn word_writer(self, limit: usize) -> WordWriter<'a> {
        let next = self.start.cast::<u64>();
        // INVARIANT: Follows from ours.
        WordWriter {
            next,
            end: next.wrapping_add(limit.min(self.size / 8)),
            _buffer: PhantomData,
        }
    }
}

/// Fills a [`Span`] word by word.
///
/// # Invariants
///
/// The words from `next` up to `end` are aligned, and valid during `'a`.
pub(crate) struct WordWriter<'a> {
    next: *mut u64,
    end: *mut u64,
    _buffer: PhantomData<&'a DmaBuffer>,
}

impl WordWriter<'_> {
    /// Returns false, and writes nothing, if it is full.
    #[inline(always)]
    pub(crate) fn push(&mut self, word: u64) -> bool {
        let place = self.next;
        if place == self.end {
            return false;
        }
        self.next = place.wrapping_add(1);
        // SAFETY: By the invariant.
        unsafe { place.write_volatile(word) };
        true
    }
}
