// SPDX-License-Identifier: MIT OR Apache-2.0

//! A map from disjoint ranges of addresses to values.

use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Clone)]
struct Piece<T> {
    end: u64,
    /// Where the range began when it was inserted, so that offsets survive a split.
    origin: u64,
    value: T,
}

pub struct Ranges<T> {
    pieces: BTreeMap<u64, Piece<T>>,
    covered: u64,
}

/// What an address maps to.
pub struct Hit<'a, T> {
    pub value: &'a T,
    /// The distance from the start of the range as it was inserted.
    pub offset: u64,
    /// The distance to the end of the range.
    pub remaining: u64,
}

impl<T> Default for Ranges<T> {
    fn default() -> Self {
        Self {
            pieces: BTreeMap::new(),
            covered: 0,
        }
    }
}

/// The range of `length` addresses from `start`, cut off at the end of the address space.
pub fn span(start: u64, length: u64) -> Range<u64> {
    start..start.saturating_add(length)
}

impl<T: Clone> Ranges<T> {
    /// The total length of all ranges.
    pub fn covered(&self) -> u64 {
        self.covered
    }

    pub fn find(&self, address: u64) -> Option<Hit<'_, T>> {
        let (_, piece) = self.pieces.range(..=address).next_back()?;
        (address < piece.end).then(|| Hit {
            value: &piece.value,
            offset: address - piece.origin,
            remaining: piece.end - address,
        })
    }

    /// The value of some range that overlaps `range`.
    pub fn overlap(&self, range: &Range<u64>) -> Option<&T> {
        let (_, piece) = self.pieces.range(..range.end).next_back()?;
        (piece.end > range.start && !range.is_empty()).then_some(&piece.value)
    }

    pub fn covers(&self, range: &Range<u64>) -> bool {
        let mut address = range.start;
        while address < range.end {
            match self.find(address) {
                Some(hit) => address += hit.remaining,
                None => return false,
            }
        }
        true
    }

    /// Maps `range` to `value`, in place of whatever was there.
    pub fn insert(&mut self, range: Range<u64>, value: T) {
        if !range.is_empty() {
            self.remove(&range);
            self.covered += range.end - range.start;
            let piece = Piece {
                end: range.end,
                origin: range.start,
                value,
            };
            self.pieces.insert(range.start, piece);
        }
    }

    /// Unmaps `range`, and returns each removed part as its value and its offsets in that value.
    pub fn remove(&mut self, range: &Range<u64>) -> Vec<(T, Range<u64>)> {
        if range.is_empty() {
            return Vec::new();
        }
        self.split_at(range.start);
        self.split_at(range.end);
        let starts: Vec<u64> = self
            .pieces
            .range(range.clone())
            .map(|(start, _)| *start)
            .collect();
        let mut removed = Vec::new();
        for (start, piece) in starts
            .iter()
            .filter_map(|start| self.pieces.remove_entry(start))
        {
            self.covered -= piece.end - start;
            removed.push((piece.value, start - piece.origin..piece.end - piece.origin));
        }
        removed
    }

    fn split_at(&mut self, address: u64) {
        if let Some((_, piece)) = self.pieces.range_mut(..address).next_back() {
            if piece.end > address {
                let upper = piece.clone();
                piece.end = address;
                self.pieces.insert(address, upper);
            }
        }
    }
}
