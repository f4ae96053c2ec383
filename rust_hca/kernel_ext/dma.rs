// SPDX-License-Identifier: GPL-2.0

//! Coherent DMA memory that needs no contiguous allocation, and pools of small records.
//!
//! The device may write this memory at any time, so no reference to it is ever formed.

use super::{bindings, pci::Function};
use core::{marker::PhantomData, ptr::NonNull};
use kernel::{
    dma::{Coherent, DmaAddress},
    page::{page_align, PAGE_SIZE},
    prelude::*,
    sync::Arc,
};

/// Zeroed coherent memory, in blocks that are each aligned to their size on the bus.
///
/// An access outside the buffer reads zeros or is lost, with a warning.
///
/// # Invariants
///
/// Every block but the last has 2^`block_shift` bytes, and all are whole pages.
pub(crate) struct DmaBuffer {
    blocks: KVVec<Coherent<[u8]>>,
    block_shift: u32,
    size: usize,
    _function: Function,
}

impl DmaBuffer {
    /// Allocates `size` bytes, rounded up to pages, in blocks of at most `max_block` bytes.
    ///
    /// Large blocks are taken only if they are free already. Single pages may wait for reclaim.
    pub(crate) fn new(function: &Function, size: usize, max_block: usize) -> Result<Self> {
        let whole = size.checked_next_power_of_two().ok_or(ENOMEM)?;
        let mut block = whole.min(max_block);
        while block > PAGE_SIZE {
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
        Self::allocate(function, size, block.max(PAGE_SIZE).ilog2(), GFP_KERNEL)
    }

    fn allocate(
        function: &Function,
        size: usize,
        block_shift: u32,
        flags: kernel::alloc::Flags,
    ) -> Result<Self> {
        let size = page_align(size).ok_or(ENOMEM)?;
        let block_size = 1 << block_shift;
        let mut blocks =
            KVVec::with_capacity(size.div_ceil(block_size), GFP_KERNEL | __GFP_NOWARN)?;
        for offset in (0..size).step_by(block_size) {
            let length = block_size.min(size - offset);
            let block = Coherent::zeroed_slice(function.device(), length, flags | __GFP_NOWARN)?;
            blocks.push_within_capacity(block)?;
        }
        Ok(Self {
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

    /// The block that holds `offset`, and the offset in it.
    #[inline]
    fn locate(&self, offset: usize) -> Option<(&Coherent<[u8]>, usize)> {
        let block = self.blocks.get(offset >> self.block_shift)?;
        let inner = offset & ((1 << self.block_shift) - 1);
        (inner < block.len()).then_some((block, inner))
    }

    pub(crate) fn address_at(&self, offset: usize) -> Option<DmaAddress> {
        let (block, inner) = self.locate(offset)?;
        Some(block.dma_address() + inner as DmaAddress)
    }

    /// The memory from `offset`, which must be a multiple of `align`, to the end of its block.
    #[inline]
    fn run(&self, offset: usize, align: usize) -> Option<(*mut u8, usize)> {
        match self.locate(offset) {
            Some((block, inner)) if offset % align == 0 => Some((
                block.as_mut_ptr().cast::<u8>().wrapping_add(inner),
                block.len() - inner,
            )),
            _ => {
                warn_of_stray_access();
                None
            }
        }
    }

    /// The memory from `offset`, a multiple of 8, to the end of its page at least.
    #[inline]
    pub(crate) fn span(&self, offset: usize) -> Span<'_> {
        let (start, size) = self.run(offset, 8).unwrap_or((core::ptr::null_mut(), 0));
        // INVARIANT: Blocks are whole pages, and live as long as `self`.
        Span {
            start,
            size,
            _buffer: PhantomData,
        }
    }

    /// [`Span::read32`], anywhere in the buffer.
    #[inline]
    pub(crate) fn read32(&self, offset: usize) -> u32 {
        self.span(offset & !7).read32(offset & 7)
    }

    /// [`Span::write32`], anywhere in the buffer.
    #[inline]
    pub(crate) fn write32(&self, offset: usize, value: u32) {
        self.span(offset & !7).write32(offset & 7, value);
    }

    /// Copies bytes out, in no particular order.
    #[inline]
    pub(crate) fn read(&self, mut offset: usize, mut bytes: &mut [u8]) {
        while !bytes.is_empty() {
            let Some((source, available)) = self.run(offset, 1) else {
                return bytes.fill(0);
            };
            let (now, later) = bytes.split_at_mut(available.min(bytes.len()));
            // SAFETY: Both are valid for `now.len()` bytes, and `now` cannot be DMA memory. C's
            // `memcpy` is what the kernel uses on memory that a device shares.
            unsafe { bindings::memcpy(now.as_mut_ptr().cast(), source.cast(), now.len()) };
            offset += now.len();
            bytes = later;
        }
    }

    /// Copies bytes in, in no particular order.
    #[inline]
    pub(crate) fn write(&self, mut offset: usize, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let Some((target, available)) = self.run(offset, 1) else {
                return;
            };
            let (now, later) = bytes.split_at(available.min(bytes.len()));
            // SAFETY: As in `read`.
            unsafe { bindings::memcpy(target.cast(), now.as_ptr().cast(), now.len()) };
            offset += now.len();
            bytes = later;
        }
    }

    /// Writes aligned 64-bit words from `offset` on, until `words` or the range ends.
    ///
    /// Returns the number of bytes written.
    #[inline]
    pub(crate) fn write_words(
        &self,
        range: core::ops::Range<usize>,
        words: &mut impl Iterator<Item = u64>,
    ) -> usize {
        let mut offset = range.start;
        while offset < range.end {
            let Some((target, available)) = self.run(offset, 8) else {
                break;
            };
            for index in 0..available.min(range.end - offset).div_ceil(8) {
                let Some(word) = words.next() else {
                    return offset - range.start;
                };
                // SAFETY: `target` is aligned, and `available` is whole words inside the block.
                unsafe { target.cast::<u64>().add(index).write_volatile(word) };
                offset += 8;
            }
        }
        offset - range.start
    }
}

#[cold]
#[inline(never)]
fn warn_of_stray_access() {
    kernel::pr_warn_once!("access outside a DMA buffer\n");
}

/// A contiguous part of a [`DmaBuffer`], which is quicker to reach than the whole.
///
/// Each access is to one aligned word, as it lies in memory.
///
/// # Invariants
///
/// `start` is aligned to 8 and valid, during `'a`, for `size` bytes, a multiple of 8.
#[derive(Clone, Copy)]
pub(crate) struct Span<'a> {
    start: *mut u8,
    size: usize,
    _buffer: PhantomData<&'a DmaBuffer>,
}

impl Span<'_> {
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
}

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
        let flags = bindings::GFP_KERNEL | bindings::__GFP_ZERO;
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
    #[inline]
    pub(crate) fn write32(&self, offset: usize, value: u32) {
        // SAFETY: The record is aligned, and the index is inside it.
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
