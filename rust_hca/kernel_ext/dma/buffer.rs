// SPDX-License-Identifier: GPL-2.0

//! Coherent buffers that need no contiguous allocation.

use crate::kernel_ext::{bindings, pci::Function};
use core::{marker::PhantomData, ops::Range, ptr};
use kernel::{
    alloc::Flags,
    dma::{Coherent, DmaAddress},
    io::{io_project, Io, SysMem},
    page::{page_align, PAGE_SIZE},
    prelude::*,
};

/// Reclaims, and then fails. Plain `GFP_KERNEL` kills processes until a single page is free.
pub(super) const MAY_FAIL: u32 = bindings::GFP_KERNEL | (1 << bindings::___GFP_RETRY_MAYFAIL_BIT);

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
    /// Large blocks are taken only if they are free already. Single pages may wait for reclaim,
    /// but never start the OOM killer.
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
        // SAFETY: `Flags` is nothing but the C flags, and these are a valid set.
        let may_fail = unsafe { core::mem::transmute::<u32, Flags>(MAY_FAIL) };
        Self::allocate(function, size, block.max(PAGE_SIZE).ilog2(), may_fail)
    }

    fn allocate(function: &Function, size: usize, block_shift: u32, flags: Flags) -> Result<Self> {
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

    /// The memory from `offset` to the end of its block.
    #[inline]
    fn rest_of_block(&self, offset: usize) -> Result<SysMem<'_, [u8]>> {
        let (block, inner) = self.locate(offset).ok_or(ERANGE)?;
        Ok(io_project!(block, [try: inner..]).as_sys_mem())
    }

    /// The memory from `offset` to the end of its page at least.
    #[inline]
    pub(crate) fn span(&self, offset: usize) -> Span<'_> {
        let place = self.locate(offset).filter(|_| offset % 8 == 0);
        let (start, size) = place.map_or((ptr::null_mut(), 0), |(block, inner)| {
            let start = block.as_mut_ptr().cast::<u8>();
            (start.wrapping_add(inner), block.len() - inner)
        });
        // INVARIANT: A block is whole pages, and `inner` is a multiple of 8 inside it.
        Span {
            start,
            size,
            _buffer: PhantomData,
        }
    }

    /// Calls `copy` for each contiguous run of `length` bytes at `offset`, with its place in them.
    #[inline]
    fn for_each_run(
        &self,
        offset: usize,
        length: usize,
        mut copy: impl FnMut(SysMem<'_, [u8]>, Range<usize>),
    ) -> Result {
        let mut done = 0;
        while done < length {
            let rest = self.rest_of_block(offset.saturating_add(done))?;
            let count = rest.len().min(length - done);
            copy(io_project!(rest, [try: ..count]), done..done + count);
            done += count;
        }
        Ok(())
    }

    /// Copies bytes out, in no particular order.
    #[inline]
    pub(crate) fn read(&self, offset: usize, bytes: &mut [u8]) {
        let copied = self.for_each_run(offset, bytes.len(), |run, part| {
            run.copy_to_slice(&mut bytes[part]);
        });
        if warn_if_stray(copied).is_none() {
            bytes.fill(0);
        }
    }

    /// Copies bytes in, in no particular order.
    #[inline]
    pub(crate) fn write(&self, offset: usize, bytes: &[u8]) {
        warn_if_stray(self.for_each_run(offset, bytes.len(), |run, part| {
            run.copy_from_slice(&bytes[part]);
        }));
    }

    /// Writes aligned 64-bit words from the start of `range` on, until `words` or the range ends.
    ///
    /// Returns the number of bytes written.
    #[inline]
    pub(crate) fn write_words(
        &self,
        range: Range<usize>,
        words: &mut impl Iterator<Item = u64>,
    ) -> usize {
        let mut written = 0;
        warn_if_stray(self.for_each_run(range.start, range.len(), |_, part| {
            let run = self.span(range.start + part.start);
            for (offset, word) in (0..part.len()).step_by(8).zip(&mut *words) {
                run.write(offset, &word.to_ne_bytes());
                written += 8;
            }
        }));
        written
    }
}

#[cold]
#[inline(never)]
fn warn_of_stray_access() {
    kernel::pr_warn_once!("access outside a DMA buffer\n");
}

#[inline(always)]
fn warn_if_stray<T>(access: Result<T>) -> Option<T> {
    access.inspect_err(|_| warn_of_stray_access()).ok()
}

/// A contiguous part of a [`DmaBuffer`], which is quicker to reach than the whole.
///
/// Each access is to one aligned word, as it lies in memory. The kernel crate's accessors check
/// every word by itself, which makes posts in batches take a quarter longer in `make bench`.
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
