// SPDX-License-Identifier: GPL-2.0

//! Object numbers.
//!
//! The card indexes a table by a number's low bits, and compares all of them. The bits above the
//! index hold a generation, so that a stale number or key does not reach the slot's next object.

use super::bit_tree::{BitTree, Storage};

/// When a freed index is used again.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reuse {
    /// At once, which keeps the table dense.
    Soon,
    /// After all others, for numbers that packets still in the fabric may carry.
    Late,
}

/// The shape of a [`NumberPool`].
#[derive(Clone, Copy)]
pub(crate) struct Numbering {
    pub(crate) index_bits: u32,
    /// The width of a whole number, up to 32.
    pub(crate) number_bits: u32,
    /// The lowest index to hand out.
    pub(crate) first: u32,
    pub(crate) reuse: Reuse,
}

impl Numbering {
    /// The bits of a number that are its index.
    pub(crate) fn index_mask(&self) -> u32 {
        !u32::MAX.wrapping_shl(self.index_bits)
    }

    /// How many numbers can be in use at once.
    pub(crate) fn capacity(&self) -> u32 {
        (1u32 << self.index_bits).saturating_sub(self.first)
    }
}

pub(crate) struct NumberPool<S> {
    numbering: Numbering,
    freed: BitTree<S>,
    freed_count: u32,
    /// Indices from here on are free too, and not in `freed`.
    fresh: u32,
    /// Where the search for a freed index starts.
    cursor: u32,
    generation: u32,
    index_mask: u32,
    number_mask: u32,
}

impl<S: Storage> NumberPool<S> {
    pub(crate) fn new<E>(
        numbering: Numbering,
        allocate: impl FnOnce(usize) -> Result<S, E>,
    ) -> Result<Self, E> {
        Ok(Self {
            numbering,
            freed: BitTree::new(1 << numbering.index_bits, allocate)?,
            freed_count: 0,
            fresh: numbering.first,
            cursor: 0,
            generation: 0,
            index_mask: numbering.index_mask(),
            number_mask: u32::MAX >> (u32::BITS - numbering.number_bits.max(numbering.index_bits)),
        })
    }

    #[inline(always)]
    fn take_freed(&mut self, from: u32) -> Option<u32> {
        if self.freed_count == 0 || from >= self.fresh {
            return None;
        }
        let index = self.freed.next(from as usize)? as u32;
        self.remove_freed(index);
        Some(index)
    }

    fn insert_freed(&mut self, index: u32) {
        self.freed.insert(index as usize);
        self.freed_count += 1;
    }

    fn remove_freed(&mut self, index: u32) {
        self.freed.remove(index as usize);
        self.freed_count -= 1;
    }

    #[inline(always)]
    fn take_fresh(&mut self) -> Option<u32> {
        let index = self.fresh;
        (index <= self.index_mask).then(|| {
            self.fresh += 1;
            index
        })
    }

    #[inline(always)]
    fn next_generation(&mut self) {
        let step = self.index_mask.wrapping_add(1);
        self.generation = self.generation.wrapping_add(step) & self.number_mask;
    }

    #[inline(always)]
    pub(crate) fn allocate(&mut self) -> Option<u32> {
        let index = match self.take_freed(self.cursor).or_else(|| self.take_fresh()) {
            Some(index) => index,
            None => {
                let index = self.take_freed(0)?;
                self.next_generation();
                index
            }
        };
        if self.numbering.reuse == Reuse::Late {
            self.cursor = index + 1;
        }
        Some(self.generation | index)
    }

    /// Takes the lowest run of `count` indices whose first one `suits`, and returns that.
    ///
    /// The numbers have no generation, and each is released by itself.
    pub(crate) fn allocate_run(&mut self, count: u32, suits: impl Fn(u32) -> bool) -> Option<u32> {
        let is_free = |index| index >= self.fresh || self.freed.contains(index as usize);
        let last_start = (1u32 << self.numbering.index_bits).checked_sub(count)?;
        let start = (self.numbering.first..=last_start)
            .find(|&start| suits(start) && (start..start + count).all(is_free))?;

        let end = start + count;
        (start..end.min(self.fresh)).for_each(|index| self.remove_freed(index));
        (self.fresh..start).for_each(|index| self.insert_freed(index));
        self.fresh = self.fresh.max(end);
        Some(start)
    }

    /// Takes back a number that was allocated.
    #[inline(always)]
    pub(crate) fn release(&mut self, number: u32) {
        let index = number & self.index_mask;
        let is_soon = self.numbering.reuse == Reuse::Soon;
        if is_soon && index + 1 == self.fresh {
            self.fresh = index;
        } else {
            self.insert_freed(index);
        }
        if is_soon {
            self.next_generation();
        }
    }
}
