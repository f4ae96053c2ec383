// SPDX-License-Identifier: GPL-2.0

//! A set of small integers that finds its next member without scanning.
//!
//! The kernel's `Bitmap` scans, and needs physically contiguous memory.

use core::ops::DerefMut;

const WORD_BITS: usize = u64::BITS as usize;
/// Enough for 2^36 members.
const MAX_LEVELS: usize = 6;

/// The words of a set. Whoever allocates them chooses how.
pub(crate) trait Storage: DerefMut<Target = [u64]> {}

impl<S: DerefMut<Target = [u64]>> Storage for S {}

/// A bitmap, above which each level has one bit for every word that is not zero below.
pub(crate) struct BitTree<S> {
    words: S,
    /// Where each level starts in `words`, and where the last one ends.
    starts: [usize; MAX_LEVELS + 1],
    levels: usize,
}

fn lay_out(capacity: usize) -> ([usize; MAX_LEVELS + 1], usize) {
    let mut starts = [0; MAX_LEVELS + 1];
    let mut levels = 0;
    let mut bits = capacity;
    while levels == 0 || (bits > 1 && levels < MAX_LEVELS) {
        bits = bits.div_ceil(WORD_BITS);
        starts[levels + 1] = starts[levels] + bits;
        levels += 1;
    }
    (starts, levels)
}

impl<S: Storage> BitTree<S> {
    /// An empty set for the integers below `capacity`, in the zeroed words that `allocate` gives.
    pub(crate) fn new<E>(
        capacity: usize,
        allocate: impl FnOnce(usize) -> Result<S, E>,
    ) -> Result<Self, E> {
        let (starts, levels) = lay_out(capacity);
        Ok(Self {
            words: allocate(starts[levels])?,
            starts,
            levels,
        })
    }

    #[inline(always)]
    fn word(&self, level: usize, index: usize) -> Option<u64> {
        self.words[self.starts[level]..self.starts[level + 1]]
            .get(index)
            .copied()
    }

    pub(crate) fn contains(&self, member: usize) -> bool {
        self.word(0, member / WORD_BITS)
            .is_some_and(|word| word & (1 << (member % WORD_BITS)) != 0)
    }

    pub(crate) fn insert(&mut self, mut member: usize) {
        for start in &self.starts[..self.levels] {
            let word = &mut self.words[start + member / WORD_BITS];
            let was_empty = *word == 0;
            *word |= 1 << (member % WORD_BITS);
            if !was_empty {
                break;
            }
            member /= WORD_BITS;
        }
    }

    pub(crate) fn remove(&mut self, mut member: usize) {
        for start in &self.starts[..self.levels] {
            let word = &mut self.words[start + member / WORD_BITS];
            *word &= !(1 << (member % WORD_BITS));
            if *word != 0 {
                break;
            }
            member /= WORD_BITS;
        }
    }

    /// The smallest member that is at least `from`.
    pub(crate) fn next(&self, from: usize) -> Option<usize> {
        let mut position = from;
        for level in 0..self.levels {
            let later = self.word(level, position / WORD_BITS)? >> (position % WORD_BITS);
            if later != 0 {
                position += later.trailing_zeros() as usize;
                return (0..level).rev().try_fold(position, |index, below| {
                    Some(index * WORD_BITS + self.word(below, index)?.trailing_zeros() as usize)
                });
            }
            position = position / WORD_BITS + 1;
        }
        None
    }
}
