// SPDX-License-Identifier: MIT OR Apache-2.0

//! The extended-doorbell link table, which chains the host pages that doorbells spill into.
//!
//! No real ConnectX has one. The card follows the table anew at each page boundary.

use crate::board::Board;
use crate::bytes::Fields;
use crate::command::{Command, Outcome, Reply};
use crate::memory::{Holding, Memory};
use crate::profile::{LinkTableCaps, LinkTableLocation};
use crate::ranges::span;
use crate::violation::Checked;
use rangemap::RangeSet;
use std::collections::{BTreeMap, VecDeque};
use std::fmt::Write;

/// A spilled doorbell is a serial number and a QP number.
const SLOT: u64 = 8;
/// An entry has 12 bits for the next index.
const MAX_PAGES: u32 = 4096;

#[derive(Clone, Copy)]
struct Geometry {
    location: LinkTableLocation,
    base: u64,
    pages: u32,
    page_size: u64,
}

#[derive(Clone, Copy, Default)]
struct Cursor {
    page: u32,
    offset: u64,
    serial: u64,
}

pub struct LinkTable {
    board: Board,
    geometry: Option<Geometry>,
    enabled: bool,
    sram: BTreeMap<u32, u64>,
    writer: Cursor,
    reader: Cursor,
}

fn page_of(entry: u64) -> u64 {
    entry << 12
}

fn next_of(entry: u64) -> u32 {
    (entry >> 52) as u32
}

impl LinkTableCaps {
    fn minimum_pages(&self) -> u32 {
        let queues = u32::from(self.service_levels.max(1)) * u32::from(self.functions.max(1));
        2 + queues
            * if self.location == LinkTableLocation::Host {
                4
            } else {
                2
            }
    }
}

impl LinkTable {
    pub fn new(board: &Board) -> Self {
        Self {
            board: board.clone(),
            geometry: None,
            enabled: false,
            sram: BTreeMap::new(),
            writer: Cursor::default(),
            reader: Cursor::default(),
        }
    }

    pub fn is_enabled(&self) -> bool {
        self.enabled
    }

    fn active(&self) -> Option<Geometry> {
        self.geometry.filter(|_| self.enabled)
    }

    pub fn lent_bytes(&self) -> u64 {
        self.active()
            .map_or(0, |geometry| u64::from(geometry.pages) * geometry.page_size)
    }

    fn link_caps(&self) -> Checked<LinkTableCaps> {
        self.board
            .profile
            .link_table
            .ok_or_else(|| violation!(UnknownCommand, "this card has no link table"))
    }

    pub fn query_link_cap(&mut self, _: &Command) -> Outcome {
        let caps = self.link_caps()?;
        let mut outbox = vec![0; 0x100];
        outbox.put32(0, caps.first);
        outbox.put32(4, caps.count);
        outbox.put16(8, caps.functions);
        outbox.put(0xa, &[caps.service_levels, caps.page_shift]);
        Ok(Reply::Mailbox(outbox))
    }

    fn check_sram_index(&self, index: u32) -> Checked {
        let caps = self.link_caps()?;
        require!(
            caps.location == LinkTableLocation::Sram,
            UnknownCommand,
            "this card has no SRAM"
        );
        let window = caps.first..caps.first + caps.count;
        require!(
            window.contains(&index),
            LinkTable,
            "the SRAM window is {window:?}"
        );
        Ok(())
    }

    pub fn write_link_entry(&mut self, command: &Command) -> Outcome {
        self.check_sram_index(command.in_modifier)?;
        require!(
            self.geometry.is_some() && !self.enabled,
            LinkTable,
            "the table must be configured, with enable off"
        );
        self.sram.insert(command.in_modifier, command.input);
        Ok(Reply::Done)
    }

    pub fn read_link_entry(&mut self, command: &Command) -> Outcome {
        self.check_sram_index(command.in_modifier)?;
        Ok(Reply::Immediate(
            self.sram.get(&command.in_modifier).copied().unwrap_or(0),
        ))
    }

    fn link_entry(&self, geometry: Geometry, index: u32) -> Checked<u64> {
        require!(
            index < geometry.pages,
            LinkTable,
            "link to entry {index} of {}",
            geometry.pages
        );
        match geometry.location {
            LinkTableLocation::Host => Ok(u64::from_le_bytes(
                self.board
                    .bus
                    .read_array(geometry.base + 8 * u64::from(index))?,
            )),
            LinkTableLocation::Sram => {
                let entry = self.sram.get(&((geometry.base >> 3) as u32 + index));
                entry
                    .copied()
                    .ok_or_else(|| violation!(LinkTable, "SRAM entry {index} was never written"))
            }
        }
    }

    fn parse_geometry(&self, inbox: &[u8]) -> Checked<Geometry> {
        let caps = self.link_caps()?;
        let (base, pages) = (inbox.be64(0), inbox.be32(8));
        let allowed = caps.minimum_pages()..=caps.count.min(MAX_PAGES);
        require!(
            allowed.contains(&pages),
            LinkTable,
            "{pages} pages, outside {allowed:?}"
        );
        require!(
            inbox.byte(0xc) == caps.page_shift,
            LinkTable,
            "the page shift is {}",
            caps.page_shift
        );
        match caps.location {
            LinkTableLocation::Host => {
                self.board
                    .bus
                    .check("link table", base, 8 * u64::from(pages), 8)?
            }
            LinkTableLocation::Sram => require!(
                base == u64::from(caps.first) << 3,
                LinkTable,
                "base {base:#x} is not the window's start"
            ),
        }
        Ok(Geometry {
            location: caps.location,
            base,
            pages,
            page_size: 4096 << caps.page_shift,
        })
    }

    /// Returns the spill pages.
    fn check_chain(
        &self,
        memory: &Memory,
        geometry: Geometry,
        inbox: &[u8],
    ) -> Checked<RangeSet<u64>> {
        let mut seen = RangeSet::new();
        for index in 0..geometry.pages {
            let entry = self.link_entry(geometry, index)?;
            require!(
                next_of(entry) == (index + 1) % geometry.pages,
                LinkTable,
                "entry {index} links to {}",
                next_of(entry)
            );
            self.board
                .bus
                .check("spill page", page_of(entry), geometry.page_size, 4096)?;
            let page = span(page_of(entry), geometry.page_size);
            require!(
                !seen.overlaps(&page) && !memory.lent.is_lent(&page),
                LinkTable,
                "the page of entry {index} is already lent"
            );
            seen.insert(page);
        }
        let last = geometry.pages - 1;
        let head = (page_of(self.link_entry(geometry, 0)?), 0, 1);
        let tail = (page_of(self.link_entry(geometry, last)?), last);
        require!(
            (inbox.be64(0x10), inbox.be32(0x18), inbox.be32(0x1c)) == head,
            LinkTable,
            "the head is not the first entry"
        );
        require!(
            (inbox.be64(0x20), inbox.be32(0x28)) == tail,
            LinkTable,
            "the tail is not the last entry"
        );
        Ok(seen)
    }

    /// Returns the doorbells that were still spilled, so that the pages can go.
    pub(super) fn configure(
        &mut self,
        memory: &mut Memory,
        command: &Command,
    ) -> Checked<VecDeque<u32>> {
        let mut recalled = VecDeque::new();
        let geometry = self.parse_geometry(&command.inbox)?;
        let enable = command.inbox.byte(0xf) & 1 != 0;
        if enable {
            require!(!self.enabled, LinkTable, "the table is already enabled");
            let pages = self.check_chain(memory, geometry, &command.inbox)?;
            let table = (geometry.location == LinkTableLocation::Host)
                .then(|| span(geometry.base, 8 * u64::from(geometry.pages)));
            memory
                .holdings
                .hold(Holding::LinkTable, pages.into_iter().chain(table));
        } else {
            while let Some(qp) = self.drain()? {
                recalled.push_back(qp);
            }
            memory.holdings.release(Holding::LinkTable);
        }
        (self.geometry, self.enabled) = (Some(geometry), enable);
        (self.writer, self.reader) = Default::default();
        Ok(recalled)
    }

    /// The address of the slot at `cursor`, and the cursor after it.
    fn slot(&self, geometry: Geometry, cursor: Cursor) -> Checked<(u64, Cursor)> {
        let entry = self.link_entry(geometry, cursor.page)?;
        let offset = (cursor.offset + SLOT) % geometry.page_size;
        let page = if offset == 0 {
            next_of(entry)
        } else {
            cursor.page
        };
        Ok((
            page_of(entry).saturating_add(cursor.offset),
            Cursor {
                page,
                offset,
                serial: cursor.serial + 1,
            },
        ))
    }

    /// Returns whether there was room.
    pub(super) fn spill(&mut self, qp: u32) -> Checked<bool> {
        let (writer, used) = (
            self.writer,
            (self.writer.serial - self.reader.serial) * SLOT,
        );
        let Some(geometry) = self.active().filter(|_| used < self.lent_bytes()) else {
            return Ok(false);
        };
        let (address, next) = self.slot(geometry, writer)?;
        self.board.bus.write(
            address,
            &((writer.serial << 24) | u64::from(qp)).to_be_bytes(),
        )?;
        self.writer = next;
        self.board.journal.stats().doorbells_spilled += 1;
        self.board.journal.stats().spill_pages += u64::from(writer.offset == 0);
        self.board.journal.stats().spill_wraps += u64::from(next.offset == 0 && next.page == 0);
        Ok(true)
    }

    /// Reads back the oldest spilled doorbell.
    pub(super) fn drain(&mut self) -> Checked<Option<u32>> {
        let reader = self.reader;
        let Some(geometry) = self.active().filter(|_| reader.serial < self.writer.serial) else {
            return Ok(None);
        };
        let (address, next) = self.slot(geometry, reader)?;
        let slot: [u8; 8] = self.board.bus.read_array(address)?;
        self.reader = next;
        self.board.journal.stats().doorbells_drained += 1;
        if slot.be64(0) >> 24 != reader.serial {
            self.board.journal.violate(violation!(
                LinkTable,
                "spilled doorbell {} at {address:#x} was overwritten",
                reader.serial
            ));
        }
        Ok(Some(slot.be24(4)))
    }

    pub fn describe(&self) -> String {
        let Some(geometry) = self.active() else {
            return "location: none\nenabled: 0\n".into();
        };
        let (location, first) = match geometry.location {
            LinkTableLocation::Host => ("host", 0),
            LinkTableLocation::Sram => ("sram", geometry.base >> 3),
        };
        let mut text = format!(
            "location: {location}\nenabled: 1\npages: {}\npage_size: {}\nfirst_index: {first}\n",
            geometry.pages, geometry.page_size
        );
        for index in 0..geometry.pages {
            let _ = match self.link_entry(geometry, index) {
                Ok(entry) => writeln!(text, "entry {index}: {entry:#018x}"),
                Err(violation) => writeln!(text, "entry {index}: {violation}"),
            };
        }
        text
    }
}
