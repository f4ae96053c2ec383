// SPDX-License-Identifier: GPL-2.0

//! One thing that a driver told the card, as bytes with named fields.

use crate::recording::field;
use std::collections::BTreeMap;
use std::ops::Range;

/// Offset, width and name.
pub type Layout = &'static [(usize, usize, &'static str)];

#[derive(Clone)]
pub struct Item {
    pub label: String,
    pub bytes: Vec<u8>,
    fields: Vec<(Range<usize>, &'static str)>,
}

impl Item {
    pub fn new(label: impl Into<String>, name: &'static str, bytes: &[u8]) -> Self {
        Self {
            label: label.into(),
            bytes: bytes.to_vec(),
            fields: vec![(0..usize::MAX, name)],
        }
    }

    /// Names the fields of a structure that begins at `base`.
    pub fn describe(&mut self, base: usize, layout: Layout) {
        self.fields.extend(
            layout
                .iter()
                .map(|(offset, width, name)| (base + offset..base + offset + width, *name)),
        );
    }

    pub fn get(&self, offset: usize, width: usize) -> u64 {
        field(&self.bytes, offset, width)
    }

    pub fn set(&mut self, offset: usize, width: usize, value: u64) {
        if self.bytes.len() < offset + width {
            self.bytes.resize(offset + width, 0);
        }
        self.bytes[offset..offset + width].copy_from_slice(&value.to_be_bytes()[8 - width..]);
    }

    pub fn replace(&mut self, offset: usize, width: usize, change: impl FnOnce(u64) -> u64) {
        self.set(offset, width, change(self.get(offset, width)));
    }

    /// The narrowest field around a byte. Within a large one, each word is a field of its own.
    fn field_at(&self, offset: usize) -> (String, Range<usize>) {
        let around = self
            .fields
            .iter()
            .rev()
            .filter(|(range, _)| range.contains(&offset));
        let (range, name) = around
            .min_by_key(|(range, _)| range.len())
            .unwrap_or(&self.fields[0]);
        if range.len() <= 8 {
            return ((*name).into(), range.clone());
        }
        let word = (offset - range.start) & !3;
        (
            format!("{name}+{word:#x}"),
            range.start + word..range.start + word + 4,
        )
    }

    /// The name and both values of each field that differs.
    pub fn differences(&self, other: &Self) -> BTreeMap<String, (u64, u64)> {
        let offsets = 0..self.bytes.len().max(other.bytes.len());
        let differing = offsets.filter(|offset| self.get(*offset, 1) != other.get(*offset, 1));
        let values = |range: Range<usize>| {
            (
                self.get(range.start, range.len()),
                other.get(range.start, range.len()),
            )
        };
        differing
            .map(|offset| self.field_at(offset))
            .map(|(name, range)| (name, values(range)))
            .collect()
    }

    /// Trailing zeros make no difference.
    pub fn trim(&mut self) {
        self.bytes.truncate(
            self.bytes
                .iter()
                .rposition(|byte| *byte != 0)
                .map_or(0, |last| last + 1),
        );
    }
}
