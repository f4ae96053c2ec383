// SPDX-License-Identifier: MIT OR Apache-2.0

//! Ranges of addresses. The guest can make them empty, and `rangemap` takes no empty range.

use std::collections::BTreeMap;
use std::ops::Range;

/// The range of `length` addresses from `start`, cut off at the end of the address space.
pub fn span(start: u64, length: u64) -> Range<u64> {
    start..start.saturating_add(length)
}

pub fn total_length<'a>(ranges: impl Iterator<Item = &'a Range<u64>>) -> u64 {
    ranges.map(|range| range.end - range.start).sum()
}

/// The first of `objects` whose number lies in `numbers`.
pub fn first_in<T>(objects: &BTreeMap<u32, T>, numbers: &Range<u64>) -> Option<u32> {
    objects
        .range(numbers.start as u32..numbers.end as u32)
        .next()
        .map(|(number, _)| *number)
}
