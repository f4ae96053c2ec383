// SPDX-License-Identifier: MIT OR Apache-2.0

//! The host memory behind live objects, by bus address.
//!
//! The card may touch it at any time. `mlx4_ib` and `mlx4_core` free a buffer only after the
//! command that takes it back: see `mlx4_ib_destroy_cq`, `destroy_qp_common` and `mlx4_free_eq`.

use super::Table;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holding {
    LinkTable,
    /// The pages that an object's MTT entries name.
    Buffer(Table, u32),
    Record(Table, u32),
}

impl fmt::Display for Holding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LinkTable => write!(formatter, "the link table"),
            Self::Buffer(table, number) => write!(formatter, "the buffer of {table:?} {number:#x}"),
            Self::Record(table, number) => {
                write!(formatter, "the doorbell record of {table:?} {number:#x}")
            }
        }
    }
}

/// Holdings may overlap: records share a page, and a page can be in many regions.
#[derive(Default)]
pub struct Holdings {
    ranges: BTreeMap<Holding, Vec<Range<u64>>>,
    /// By the log2 of a range's length, which bounds a search, and then by its start: its end.
    ends: BTreeMap<u32, BTreeMap<(u64, Holding), u64>>,
}

fn log_length(range: &Range<u64>) -> u32 {
    (range.end - range.start).checked_ilog2().unwrap_or(0)
}

impl Holdings {
    pub fn hold(&mut self, holding: Holding, ranges: impl IntoIterator<Item = Range<u64>>) {
        for range in ranges {
            let ends = self.ends.entry(log_length(&range)).or_default();
            ends.insert((range.start, holding), range.end);
            self.ranges.entry(holding).or_default().push(range);
        }
    }

    /// Returns what was held.
    pub fn release(&mut self, holding: Holding) -> Vec<Range<u64>> {
        let ranges = self.ranges.remove(&holding).unwrap_or_default();
        for range in &ranges {
            if let Some(ends) = self.ends.get_mut(&log_length(range)) {
                ends.remove(&(range.start, holding));
            }
        }
        ranges
    }

    pub fn any_in(&self, range: &Range<u64>) -> Option<Holding> {
        // It sorts before every other holding.
        let at = |address| (address, Holding::LinkTable);
        self.ends.iter().find_map(|(log_length, ends)| {
            let earliest = range.start.saturating_sub(u64::MAX >> (63 - log_length));
            let mut nearby = ends.range(at(earliest)..at(range.end));
            let ((_, holding), _) = nearby.find(|(_, end)| **end > range.start)?;
            Some(*holding)
        })
    }
}
