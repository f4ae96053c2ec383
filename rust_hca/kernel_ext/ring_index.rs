// SPDX-License-Identifier: GPL-2.0

//! A position in a ring. This uses only `core`, so `tests/unit` runs it on the host.

/// Runs freely and wraps at 2^32, which is a multiple of every ring's size, a power of two.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct RingIndex(pub(crate) u32);

impl RingIndex {
    /// Where a ring with `entries` entries starts.
    ///
    /// As with `jiffies`, that is shortly before the wrap, so that a test can reach it. Its slot,
    /// its pass and its low 16 bits are those of zero.
    #[inline]
    pub(crate) fn first(entries: u32) -> Self {
        Self((entries << 1).max(1 << 16).wrapping_neg())
    }

    #[inline]
    #[must_use]
    pub(crate) fn plus(self, distance: u32) -> Self {
        Self(self.0.wrapping_add(distance))
    }

    #[inline]
    pub(crate) fn since(self, earlier: Self) -> u32 {
        self.0.wrapping_sub(earlier.0)
    }

    /// How many entries have come before this one, modulo 2^32.
    #[inline]
    pub(crate) fn count(self, entries: u32) -> u32 {
        self.since(Self::first(entries))
    }

    #[inline]
    pub(crate) fn slot(self, entries: u32) -> usize {
        (self.0 & entries.wrapping_sub(1)) as usize
    }

    /// False on the first pass through the ring, true on the second, and so on.
    #[inline]
    pub(crate) fn is_on_odd_pass(self, entries: u32) -> bool {
        self.0 & entries != 0
    }

    #[inline]
    pub(crate) fn low_bits(self) -> u16 {
        self.0 as u16
    }

    /// The distance to the next index that has these [`Self::low_bits`].
    #[inline]
    pub(crate) fn distance_to(self, low_bits: u16) -> u32 {
        low_bits.wrapping_sub(self.low_bits()).into()
    }
}
