// SPDX-License-Identifier: GPL-2.0

//! Goes through the entries of a ring in order, and looks up only the first of each page.

use super::buffer::{DmaBuffer, Span};
use crate::kernel_ext::ordering::InlineAtomic;
use kernel::page::PAGE_SIZE;

/// How much of an entry a [`Walk`] reaches.
const LINE: usize = 32;

/// The distance from one entry to the next.
///
/// # Invariants
///
/// `bytes` is a power of two from [`LINE`] on. `run` has only bits from that up to [`PAGE_SIZE`],
/// which it has not.
#[derive(Clone, Copy)]
pub(crate) struct Stride {
    bytes: usize,
    /// The bits that count the entries in a page, or in a ring that is smaller.
    run: usize,
}

impl Stride {
    /// Both are powers of two.
    pub(crate) fn new(bytes: usize, entries: u32) -> Self {
        let bytes = bytes.clamp(LINE, PAGE_SIZE).next_power_of_two();
        let run = bytes.saturating_mul(entries as usize).clamp(bytes, PAGE_SIZE);
        Self {
            bytes,
            run: run.next_power_of_two() - bytes,
        }
    }
}

/// # Invariants
///
/// `line` is aligned to [`LINE`], and is in a page of `buffer`.
pub(crate) struct Walk<'a> {
    buffer: &'a DmaBuffer,
    line: *mut u8,
}

impl DmaBuffer {
    /// From where the last walk has left its bookmark, or else from the start.
    #[inline(always)]
    pub(crate) fn walk(&self) -> Walk<'_> {
        // INVARIANT: Follows from ours.
        Walk {
            buffer: self,
            line: self.bookmark.load_acquire(),
        }
    }
}

impl<'a> Walk<'a> {
    #[inline(always)]
    pub(crate) fn line(&self) -> Span<'a> {
        Span::new(self.line, LINE)
    }

    /// Goes to the next entry. At the end of a page or of the ring it stays, and returns false.
    #[inline(always)]
    pub(crate) fn step(&mut self, stride: &Stride) -> bool {
        let next = self.line.wrapping_add(stride.bytes);
        let is_inside = next.addr() & stride.run != 0;
        if is_inside {
            // INVARIANT: A carry into the next page would have cleared all the bits of `run`.
            self.line = next;
        }
        is_inside
    }

    /// An `offset` outside the buffer is ignored, with a warning.
    #[cold]
    #[inline(always)]
    pub(crate) fn go_to(&mut self, offset: usize) {
        if let Some(line) = self.buffer.line::<LINE>(offset) {
            self.line = line.start;
        }
    }

    #[inline(always)]
    pub(crate) fn leave_bookmark(self) {
        self.buffer.bookmark.store_release(self.line);
    }
}
