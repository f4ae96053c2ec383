// SPDX-License-Identifier: MIT OR Apache-2.0

//! Host pages lent to the card: the firmware area, auxiliary memory and ICM.

use super::{Memory, Table};
use crate::bytes::Fields;
use crate::command::{Command, Outcome, Reply, Status};
use crate::ranges::{first_in, span, total_length};
use crate::violation::Checked;
use rangemap::{RangeMap, RangeSet};
use std::ops::Range;

const PAGE: u64 = 4096;
/// The C driver maps a whole chunk for its last table, however small that table is.
const ICM_OVERHANG: u64 = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Area {
    Firmware,
    Aux,
    Icm,
}

#[derive(Default)]
pub struct LentMemory {
    pub icm_size: u64,
    /// By bus address.
    host: RangeMap<u64, Area>,
    firmware: RangeSet<u64>,
    aux: RangeSet<u64>,
    /// By ICM address, what must be added to it to give the bus address.
    icm: RangeMap<u64, u64>,
}

impl LentMemory {
    pub fn bytes(&self) -> u64 {
        total_length(self.host.iter().map(|(pages, _)| pages))
    }

    pub fn firmware_pages(&self) -> u64 {
        total_length(self.firmware.iter()) / PAGE
    }

    pub fn icm_covers(&self, range: &Range<u64>) -> bool {
        self.icm.gaps(range).next().is_none()
    }

    pub fn is_lent(&self, host: &Range<u64>) -> bool {
        self.host.overlaps(host)
    }

    /// What any of those bus addresses is lent as.
    pub fn purpose(&self, host: &Range<u64>) -> Option<&'static str> {
        let (_, area) = self.host.overlapping(host).next()?;
        Some(match area {
            Area::Firmware => "the firmware area",
            Area::Aux => "auxiliary memory",
            Area::Icm => "ICM",
        })
    }

    pub fn return_firmware_area(&mut self) -> Checked {
        require!(
            self.aux.is_empty(),
            LiveObjects,
            "auxiliary memory is still mapped"
        );
        *self = Self::default();
        Ok(())
    }

    fn return_icm(&mut self, range: Range<u64>) {
        if range.is_empty() {
            return;
        }
        for (mapped, displacement) in self.icm.overlapping(&range) {
            let (start, end) = (mapped.start.max(range.start), mapped.end.min(range.end));
            self.host
                .remove(span(start.wrapping_add(*displacement), end - start));
        }
        self.icm.remove(range);
    }

    fn lend(&mut self, area: Area, icm_address: u64, host: Range<u64>) -> Checked {
        if let Some((_, other)) = self.host.overlapping(&host).next() {
            return Err(violation!(
                IcmOverlap,
                "page {:#x} is already lent as {other:?} memory",
                host.start
            ));
        }
        match area {
            Area::Firmware => self.firmware.insert(host.clone()),
            Area::Aux => self.aux.insert(host.clone()),
            Area::Icm => {
                let range = span(icm_address, host.end - host.start);
                require!(
                    icm_address % PAGE == 0 && range.end <= self.icm_size + ICM_OVERHANG,
                    BadParameter,
                    "ICM address {icm_address:#x} is misaligned or beyond the ICM size"
                );
                require!(
                    !self.icm.overlaps(&range),
                    IcmOverlap,
                    "ICM address {icm_address:#x} is already mapped"
                );
                self.icm.insert(range, host.start.wrapping_sub(icm_address));
            }
        }
        self.host.insert(host, area);
        Ok(())
    }
}

impl Memory {
    fn map_pages(&mut self, area: Area, command: &Command) -> Outcome {
        let count = command.in_modifier as usize;
        require!(
            (1..=command.inbox.len() / 16).contains(&count),
            BadParameter,
            "{count} entries"
        );
        for entry in command.inbox.chunks(16).take(count) {
            let (address, log_pages) = (entry.be64(8) & !(PAGE - 1), entry.be64(8) & (PAGE - 1));
            require!(
                log_pages < 32,
                BadParameter,
                "an entry of 2^{log_pages} pages"
            );
            let size = PAGE << log_pages;
            self.board.bus.check("lent memory", address, size, size)?;
            self.lent.lend(area, entry.be64(0), span(address, size))?;
        }
        Ok(Reply::Done)
    }

    pub fn map_fa(&mut self, command: &Command) -> Outcome {
        self.map_pages(Area::Firmware, command)
    }

    fn aux_pages_needed(&self) -> u64 {
        self.lent.icm_size.div_ceil(512 * PAGE) + self.board.profile.extra_aux_pages
    }

    pub fn check_aux_complete(&self) -> Checked {
        let (have, need) = (
            total_length(self.lent.aux.iter()) / PAGE,
            self.aux_pages_needed(),
        );
        require!(
            have >= need,
            CommandState,
            "auxiliary memory has {have} of {need} pages"
        );
        Ok(())
    }

    pub fn set_icm_size(&mut self, command: &Command) -> Outcome {
        require!(
            self.lent.aux.is_empty(),
            CommandState,
            "auxiliary memory is already mapped"
        );
        if command.input > 1 << self.board.profile.log_max_icm {
            return Err(Status::ExceedsLimit.into());
        }
        self.lent.icm_size = command.input;
        Ok(Reply::Immediate(self.aux_pages_needed()))
    }

    pub fn map_icm_aux(&mut self, command: &Command) -> Outcome {
        require!(
            self.lent.icm_size > 0,
            CommandState,
            "the ICM size is not set"
        );
        self.map_pages(Area::Aux, command)
    }

    pub fn unmap_icm_aux(&mut self, _: &Command) -> Outcome {
        let lent = &mut self.lent;
        let mapped = total_length(lent.icm.iter().map(|(addresses, _)| addresses));
        require!(
            mapped == 0,
            LiveObjects,
            "{mapped} bytes of ICM are still mapped"
        );
        for range in std::mem::take(&mut lent.aux) {
            lent.host.remove(range);
        }
        Ok(Reply::Done)
    }

    pub fn map_icm(&mut self, command: &Command) -> Outcome {
        self.check_aux_complete()?;
        self.map_pages(Area::Icm, command)
    }

    pub fn return_icm(&mut self, range: Range<u64>) {
        if self.layout.tables.contains_key(&Table::Mpt) {
            self.mpts
                .forget_released(self.layout.table(Table::Mpt).entries_at(&range));
        }
        self.lent.return_icm(range);
    }

    /// `first_live` finds an object among some entries of a table that is not memory's own.
    pub fn check_icm_idle(
        &self,
        range: &Range<u64>,
        first_live: impl Fn(Table, &Range<u64>) -> Option<u32>,
    ) -> Checked {
        require!(
            !range.is_empty() && self.lent.icm.overlaps(range),
            IcmUnmapped,
            "nothing is mapped at {:#x}",
            range.start
        );
        for (table, placement) in &self.layout.tables {
            let entries = placement.entries_at(range);
            if entries.is_empty() {
                continue;
            }
            require!(
                entries.start >= placement.reserved,
                IcmInUse,
                "{:#x} holds firmware's own entries of the {table:?} table",
                range.start
            );
            let live = match table.primary() {
                Table::Mpt => first_in(&self.mpts.entries, &entries),
                Table::Mtt => self.mtts.owner(&entries).map(|owner| owner.number),
                other => first_live(other, &entries),
            };
            if let Some(number) = live {
                return Err(violation!(
                    IcmInUse,
                    "{:#x} holds {table:?} entries of live object {number:#x}",
                    range.start
                ));
            }
        }
        Ok(())
    }

    /// Checks that the driver may use entry `index` of `table`, and has mapped all of its state.
    pub fn check_slot(&self, table: Table, index: u32) -> Checked {
        let layout = &self.layout;
        let usable = layout.usable(table);
        let entry = u64::from(index);
        require!(
            usable.contains(&entry),
            ReservedObject,
            "{table:?} {index:#x} is outside the usable range {usable:#x?}"
        );
        for (part, placement) in layout
            .tables
            .iter()
            .filter(|(part, _)| part.primary() == table)
        {
            require!(
                self.lent.icm_covers(&placement.addresses(entry..entry + 1)),
                IcmUnmapped,
                "entry {index:#x} of the {part:?} table is not mapped"
            );
        }
        Ok(())
    }

    /// The bus address of a table entry. No entry crosses a page.
    pub fn entry_address(&self, table: Table, index: u64) -> Checked<u64> {
        let address = self.layout.table(table).addresses(index..index).start;
        let hit = self.lent.icm.get(&address);
        hit.map(|displacement| address.wrapping_add(*displacement))
            .ok_or_else(|| {
                violation!(
                    IcmUnmapped,
                    "entry {index:#x} of the {table:?} table is not mapped"
                )
            })
    }
}
