// SPDX-License-Identifier: GPL-2.0

//! The record of every mapped range of the card, and of its caching attribute.
//!
//! When a page is mapped with two attributes, the first silently wins. So every mapping, the
//! kernel's or a process's, starts as a [`Claim`], and a claim that conflicts is refused.

use crate::{
    device::failure::{failure, Outcome},
    hw::registers::Location,
    kernel_ext::{
        io::{BarRange, Caching, IoMap},
        pci::Function,
    },
};
use core::ops::{Deref, Range};
use kernel::{
    fmt,
    io::PhysAddr,
    page::PAGE_SHIFT,
    prelude::*,
    sync::{new_mutex, Arc, Mutex},
};

#[derive(Clone, PartialEq)]
struct Record {
    name: &'static str,
    bar: u32,
    physical: Range<PhysAddr>,
    write_combining: bool,
}

impl Record {
    fn attribute(&self) -> &'static str {
        if self.write_combining {
            "write-combining"
        } else {
            "uncached"
        }
    }

    fn conflicts_with(&self, other: &Self) -> bool {
        let starts_by_end_of = |a: &Self, b: &Self| {
            a.physical.start >> PAGE_SHIFT <= (b.physical.end - 1) >> PAGE_SHIFT
        };
        self.write_combining != other.write_combining
            && starts_by_end_of(self, other)
            && starts_by_end_of(other, self)
    }
}

#[pin_data]
pub(super) struct Regions {
    #[pin]
    records: Mutex<KVVec<Record>>,
}

impl Regions {
    pub(super) fn new() -> Result<Arc<Self>> {
        let regions = pin_init!(Self {
            records <- new_mutex!(KVVec::new()),
        });
        Arc::pin_init(regions, GFP_KERNEL)
    }

    pub(super) fn claim<C: Caching>(
        self: &Arc<Self>,
        function: &Function,
        name: &'static str,
        Location { bar, offset, size }: Location,
    ) -> Outcome<Claim<C>> {
        let range = BarRange::new(function, bar, offset, size).map_err(|error| {
            failure!(
                error,
                "{name} ({size} bytes at {offset:#x}) is not inside BAR {bar}"
            )
        })?;
        let record = Record {
            name,
            bar,
            physical: range.physical(),
            write_combining: C::WRITE_COMBINING,
        };

        let mut records = self.records.lock();
        if let Some(other) = records.iter().find(|other| other.conflicts_with(&record)) {
            return Err(failure!(
                EBUSY,
                "{} cannot be {}: it shares a page with {}, which is {}",
                name,
                record.attribute(),
                other.name,
                other.attribute()
            ));
        }
        records.push(record.clone(), GFP_KERNEL)?;
        Ok(Claim {
            range,
            record,
            regions: self.clone(),
        })
    }

    pub(super) fn map<C: Caching, const SIZE: usize>(
        self: &Arc<Self>,
        function: &Function,
        name: &'static str,
        location: Location,
    ) -> Outcome<Mapping<C, SIZE>> {
        let claim = self.claim(function, name, location)?;
        let io = IoMap::new(&claim)
            .map_err(|error| failure!(error, "cannot map {}: {:?}", name, error))?;
        Ok(Mapping { io, _claim: claim })
    }

    pub(super) fn show(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.records.lock().iter().try_for_each(|record| {
            let Range { start, end } = record.physical;
            let (name, bar, attribute) = (record.name, record.bar, record.attribute());
            writeln!(f, "{name} bar{bar} {start:#x}-{:#x} {attribute}", end - 1)
        })
    }
}

/// The right to map a range with the attribute `C`.
pub(in crate::device) struct Claim<C: Caching> {
    range: BarRange<C>,
    record: Record,
    regions: Arc<Regions>,
}

impl<C: Caching> Deref for Claim<C> {
    type Target = BarRange<C>;

    fn deref(&self) -> &BarRange<C> {
        &self.range
    }
}

impl<C: Caching> Drop for Claim<C> {
    fn drop(&mut self) {
        let mut records = self.regions.records.lock();
        if let Some(index) = records.iter().rposition(|record| *record == self.record) {
            let _ = records.remove(index);
        }
    }
}

/// A claimed range, mapped into the kernel.
pub(in crate::device) struct Mapping<C: Caching, const SIZE: usize = 0> {
    io: IoMap<C, SIZE>,
    _claim: Claim<C>,
}

impl<C: Caching, const SIZE: usize> Deref for Mapping<C, SIZE> {
    type Target = IoMap<C, SIZE>;

    fn deref(&self) -> &Self::Target {
        &self.io
    }
}
