// SPDX-License-Identifier: GPL-2.0

//! Goes through the entries of a ring in order, and looks up only the first of each page.

use super::buffer::{DmaBuffer, Span};
use crate::kernel_ext::ordering::InlineAtomic;
use kernel::{page::PAGE_SIZE, prelude::*};

const BOOKMARK_ALIGNMENT: usize = 32;

/// The distance from one entry to the next, where `LINE` bytes of each are used.
///
/// # Invariants
///
/// `bytes` is a power of two from `LINE` on. `run` has only bits from that up to [`PAGE_SIZE`],
/// which it has not.
#[derive(Clone, Copy)]
pub(crate) struct Stride<const LINE: usize> {
    bytes: usize,
    /// The bits that count the entries in a page, or in a ring that is smaller.
    run: usize,
}

impl<const LINE: usize> Stride<LINE> {
    /// Both are powers of two.
    pub(crate) fn new(bytes: usize, entries: u32) -> Self {
        let bytes = bytes.clamp(LINE, PAGE_SIZE).next_power_of_two();
        let run = bytes
            .saturating_mul(entries as usize)
            .clamp(bytes, PAGE_SIZE);
        Self {
            bytes,
            run: run.next_power_of_two() - bytes,
        }
    }
}

/// # Invariants
///
/// `LINE` is a power of two from 8 to [`PAGE_SIZE`]. `line` is aligned to that, and is in a page of `buffer`.
#[derive(Clone, Copy)]
pub(crate) struct Walk<'a, const LINE: usize> {
    buffer: &'a DmaBuffer,
    line: *mut u8,
}

impl DmaBuffer {
    /// From where the last walk has left its bookmark, or else from the start.
    #[inline(always)]
    pub(crate) fn walk<const LINE: usize>(&self) -> Walk<'_, LINE> {
        const_assert!(LINE.is_power_of_two() && LINE >= 8 && LINE <= PAGE_SIZE);
        let mut line = self.bookmark.load_acquire();
        if LINE > BOOKMARK_ALIGNMENT {
            line = line.map_addr(|address| address & !(LINE - 1));
        }
        // INVARIANT: Follows from ours.
        Walk { buffer: self, line }
    }

    #[inline(always)]
    pub(crate) fn walk_from<const LINE: usize>(&self, offset: usize) -> Option<Walk<'_, LINE>> {
        let line = self.line::<LINE>(offset)?.start;
        Some(Walk { buffer: self, line })
    }
}

impl<'a, const LINE: usize> Walk<'a, LINE> {
    #[inline(always)]
    pub(crate) fn line(&self) -> Span<'a> {
        Span::new(self.line, LINE)
    }

    /// This line and so many `more`, unless the end of a page or of the ring comes between them.
    #[inline(always)]
    pub(crate) fn row(&self, stride: &Stride<LINE>, more: u8) -> Option<Span<'a>> {
        let (first, distance) = (self.line.addr(), usize::from(more) * LINE);
        let is_inside = first ^ first.wrapping_add(distance) <= stride.run;
        // INVARIANT: The first and the last differ in no bit above `run`, so they are in one page.
        is_inside.then(|| Span::new(self.line, distance + LINE))
    }

    /// Goes to the next entry. At the end of a page or of the ring it stays, and returns false.
    #[inline(always)]
    pub(crate) fn step(&mut self, stride: &Stride<LINE>) -> bool {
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
        const_assert!(LINE >= BOOKMARK_ALIGNMENT);
        self.buffer.bookmark.store_release(self.line);
    }
}
