// SPDX-License-Identifier: MIT OR Apache-2.0

//! The translation table: who holds which entries, and DMA through them.

use super::{Holding, Memory, Table};
use crate::bytes::Fields;
use crate::ranges::{span, total_length};
use crate::violation::Checked;
use rangemap::RangeMap;
use std::ops::Range;

const PRESENT: u64 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Owner {
    pub table: Table,
    pub number: u32,
}

/// By MTT index.
#[derive(Default)]
pub struct MttClaims(RangeMap<u64, Owner>);

impl MttClaims {
    pub fn entries(&self) -> u64 {
        total_length(self.0.iter().map(|(entries, _)| entries))
    }

    /// The owner of any of `entries`.
    pub fn owner(&self, entries: &Range<u64>) -> Option<Owner> {
        self.0.overlapping(entries).next().map(|(_, owner)| *owner)
    }
}

/// Contiguous bytes on the bus.
#[derive(Clone, Copy)]
pub struct Extent {
    pub address: u64,
    pub length: usize,
}

/// A run of MTT entries that map equally large pages.
#[derive(Clone, Copy, Default)]
pub struct Pages {
    pub first: u64,
    pub count: u64,
    pub shift: u32,
    /// The offsets of the first byte in use and of the end. A large page can reach beyond both.
    pub used: (u64, u64),
}

impl Pages {
    /// The pages for `bytes` bytes, whose entries begin `offset` bytes into the table.
    pub fn new(offset: u64, shift: u32, bytes: u64) -> Checked<Self> {
        require!(
            offset % 8 == 0,
            BadParameter,
            "MTT offset {offset:#x} is misaligned"
        );
        require!(
            (9..64).contains(&shift),
            BadParameter,
            "pages of 2^{shift} bytes"
        );
        Ok(Self {
            first: offset / 8,
            count: bytes.div_ceil(1 << shift),
            shift,
            used: (0, bytes),
        })
    }

    /// Reads the page size and MTT offset, which all queue contexts lay out alike.
    pub fn of_queue(context: &[u8], offset: usize, bytes: u64) -> Checked<Self> {
        let shift = 12 + u32::from(context.byte(offset) & 0x3f);
        Self::new(context.be64(offset) & 0xff_ffff_ffff, shift, bytes)
    }

    pub fn entries(&self) -> Range<u64> {
        span(self.first, self.count)
    }
}

impl Memory {
    pub fn check_mtts(&self, pages: Pages) -> Checked {
        let (entries, table) = (pages.entries(), self.layout.table(Table::Mtt));
        if pages.count == 0 {
            return Ok(());
        }
        require!(
            entries.start >= self.board.profile.reserved_mtts.into()
                && entries.end <= table.entries,
            ReservedObject,
            "MTT entries {entries:?} are reserved or beyond the table"
        );
        require!(
            self.lent.icm_covers(&table.addresses(entries.clone())),
            IcmUnmapped,
            "MTT entries {entries:?} are not mapped"
        );
        match self.mtts.owner(&entries) {
            Some(Owner { table, number }) => Err(violation!(
                MttOverlap,
                "MTT entries {entries:?} overlap those of {table:?} {number:#x}"
            )),
            None => Ok(()),
        }
    }

    pub fn claim_mtts(&mut self, pages: Pages, table: Table, number: u32) -> Checked {
        self.check_mtts(pages)?;
        if pages.count > 0 {
            let ranges = self.bus_ranges(pages)?;
            for range in &ranges {
                self.board
                    .bus
                    .check("a page", range.start, range.end - range.start, 1)?;
            }
            self.holdings.hold(Holding::Buffer(table, number), ranges);
            self.mtts.0.insert(pages.entries(), Owner { table, number });
        }
        Ok(())
    }

    pub fn release_mtts(&mut self, pages: Pages) {
        let entries = pages.entries();
        let Some(Owner { table, number }) = self.mtts.owner(&entries).filter(|_| pages.count > 0)
        else {
            return;
        };
        let holding = Holding::Buffer(table, number);
        let held = self.holdings.release(holding);
        if self.bus_ranges(pages).is_ok_and(|ranges| ranges != held) {
            self.board.journal.violate(violation!(
                MttEntry,
                "the entries for {holding} changed while the card owned them"
            ));
        }
        self.mtts.0.remove(entries);
    }

    /// Where the bytes in use lie on the bus. A bad entry is left for an access to find.
    fn bus_ranges(&self, pages: Pages) -> Checked<Vec<Range<u64>>> {
        const ENTRIES_PER_ICM_PAGE: u64 = 512;
        let (page_size, (first_byte, end)) = (1 << pages.shift, pages.used);
        let (mut ranges, mut page) = (Vec::<Range<u64>>::new(), 0);
        while page < end.div_ceil(page_size) {
            let index = pages.first + page;
            let count =
                (ENTRIES_PER_ICM_PAGE - index % ENTRIES_PER_ICM_PAGE).min(pages.count - page);
            let mut entries = vec![0; 8 * count as usize];
            self.board
                .bus
                .read(self.entry_address(Table::Mtt, index)?, &mut entries)?;
            for entry in entries.chunks(8).map(|entry| entry.be64(0)) {
                let offset = page << pages.shift;
                page += 1;
                if entry % page_size != PRESENT {
                    continue;
                }
                let skipped = first_byte.saturating_sub(offset);
                let range = span(
                    entry - PRESENT + skipped,
                    page_size.min(end - offset) - skipped,
                );
                match ranges.last_mut() {
                    Some(last) if last.end == range.start => last.end = range.end,
                    _ if range.is_empty() => {}
                    _ => ranges.push(range),
                }
            }
        }
        Ok(ranges)
    }

    fn page_address(&self, pages: Pages, page: u64) -> Checked<u64> {
        require!(
            page < pages.count,
            MttEntry,
            "page {page} of a buffer of {} pages",
            pages.count
        );
        let index = pages.first + page;
        let entry = u64::from_be_bytes(
            self.board
                .bus
                .read_array(self.entry_address(Table::Mtt, index)?)?,
        );
        require!(
            entry & PRESENT != 0,
            MttEntry,
            "MTT entry {index} is not present"
        );
        let address = entry & !PRESENT;
        require!(
            address % (1 << pages.shift) == 0,
            MttEntry,
            "MTT entry {index} holds {address:#x}, which is no page of 2^{} bytes",
            pages.shift
        );
        Ok(address)
    }

    /// Appends the bus addresses of `length` bytes at `offset` in a buffer.
    pub fn translate(
        &self,
        pages: Pages,
        mut offset: u64,
        mut length: usize,
        extents: &mut Vec<Extent>,
    ) -> Checked {
        let page_size = 1 << pages.shift;
        while length > 0 {
            let within = offset % page_size;
            let address = self.page_address(pages, offset >> pages.shift)? + within;
            let count = (page_size - within).min(length as u64) as usize;
            extents.push(Extent {
                address,
                length: count,
            });
            offset = offset.saturating_add(count as u64);
            length -= count;
        }
        Ok(())
    }

    /// Appends the bytes of `extents` to `data`.
    pub fn read_extents(&self, extents: &[Extent], data: &mut Vec<u8>) -> Checked {
        for extent in extents {
            let start = data.len();
            data.resize(start + extent.length, 0);
            self.board.bus.read(extent.address, &mut data[start..])?;
        }
        Ok(())
    }

    pub fn write_extents(&self, extents: &[Extent], mut data: &[u8]) -> Checked {
        for extent in extents {
            let (part, rest) = data.split_at(extent.length.min(data.len()));
            self.board.bus.write(extent.address, part)?;
            data = rest;
        }
        Ok(())
    }

    pub fn read_buffer(&self, pages: Pages, offset: u64, length: usize) -> Checked<Vec<u8>> {
        let (mut extents, mut data) = (Vec::new(), Vec::with_capacity(length));
        self.translate(pages, offset, length, &mut extents)?;
        self.read_extents(&extents, &mut data)?;
        Ok(data)
    }

    pub fn write_buffer(&self, pages: Pages, offset: u64, data: &[u8]) -> Checked {
        let mut extents = Vec::new();
        self.translate(pages, offset, data.len(), &mut extents)?;
        self.write_extents(&extents, data)
    }
}
