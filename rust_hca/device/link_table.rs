// SPDX-License-Identifier: GPL-2.0

//! The link table, which chains the host pages into which a full doorbell FIFO spills.
//!
//! No ConnectX has one, and a card without the ids of one is never sent these commands.

use super::{
    commands::Commands,
    failure::{failure, plausible, Outcome},
    resources::{Limits, LinkDemand},
};
use crate::{
    hw::{
        link_table::{self, LinkSetup, ENTRY_SIZE, MAX_ENTRIES},
        registers::HW_PAGE_SIZE,
    },
    kernel_ext::{dma::DmaBuffer, pci::Function},
};
use kernel::{fmt, prelude::*, sync::Arc};

/// Where the entries are kept.
enum Home {
    Host(DmaBuffer),
    Sram { first: u32 },
}

/// The pages that doorbells spill into.
struct SpillPages {
    memory: DmaBuffer,
    page_size: usize,
    count: u32,
}

impl SpillPages {
    fn address(&self, index: u32) -> u64 {
        self.memory
            .address_at(index as usize * self.page_size)
            .unwrap_or(0)
    }

    fn next(&self, index: u32) -> u32 {
        if index + 1 < self.count {
            index + 1
        } else {
            0
        }
    }

    fn entries(&self) -> impl Iterator<Item = u64> + '_ {
        (0..self.count).map(|index| link_table::entry(self.address(index), self.next(index)))
    }
}

/// An enabled link table. Dropping it disables the table, and only then frees the pages.
pub(super) struct LinkTable {
    commands: Arc<Commands>,
    /// With `enabled` off.
    setup: LinkSetup,
    home: Home,
    pages: SpillPages,
}

/// Whether the card has a link table and, if so, whether it keeps it in SRAM.
///
/// The revision alone would not do, since real cards report 0xa0 and 0xb0.
fn home_is_sram(function: &Function) -> Option<bool> {
    let pci = function.pci();
    if (pci.subsystem_vendor_id(), pci.subsystem_device_id()) != link_table::SUBSYSTEM {
        return None;
    }
    match pci.revision_id() {
        link_table::HOST_REVISION => Some(false),
        link_table::FIRST_SRAM_REVISION.. => Some(true),
        _ => None,
    }
}

impl LinkTable {
    pub(super) fn new(commands: &Arc<Commands>, limits: &Limits) -> Outcome<Option<Self>> {
        let function = &commands.chip().function()?;
        let Some(in_sram) = home_is_sram(function) else {
            return Ok(None);
        };

        let offer = commands.execute(link_table::query())?;
        plausible("the link page shift", offer.log_page_size(), 0..=10)?;
        let page_size = HW_PAGE_SIZE << offer.log_page_size();
        let window = if in_sram {
            offer.sram_count().min(MAX_ENTRIES)
        } else {
            MAX_ENTRIES
        };
        let demand = LinkDemand {
            in_sram,
            qps: limits.qp_table_size,
            functions: offer.functions(),
            service_levels: offer.service_levels(),
            page_size: page_size as u32,
            window,
        };
        let count = demand.pages().map_err(|minimum| {
            failure!(
                EINVAL,
                "it needs at least {minimum} pages, and has room for {window}"
            )
        })?;

        let pages = SpillPages {
            memory: DmaBuffer::with_block_size(function, count as usize * page_size, page_size)?,
            page_size,
            count,
        };
        let mut setup = LinkSetup::default();
        setup
            .set_depth(count)
            .set_log_page_size(offer.log_page_size())
            .set_head_address(pages.address(0))
            .set_head_index(0)
            .set_head_next(pages.next(0))
            .set_tail_address(pages.address(count - 1))
            .set_tail_index(count - 1);

        let home = if in_sram {
            fill_sram(commands, &mut setup, &pages, offer.sram_first())?
        } else {
            fill_host(function, &mut setup, &pages)?
        };
        commands.execute(link_table::configure({ setup }.set_enabled(true)))?;

        Ok(Some(Self {
            commands: commands.clone(),
            setup,
            home,
            pages,
        }))
    }

    /// Reads entry `index` back from where the card reads it.
    fn entry(&self, index: u32) -> Result<u64> {
        match &self.home {
            Home::Sram { first } => Ok(self
                .commands
                .execute(link_table::read_entry(first + index))?),
            Home::Host(table) => {
                let mut bytes = [0; ENTRY_SIZE];
                table.read(index as usize * ENTRY_SIZE, &mut bytes);
                Ok(u64::from_le_bytes(bytes))
            }
        }
    }

    pub(super) fn show(this: Option<&Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(this) = this else {
            return writeln!(f, "location: none");
        };
        let (location, first) = match this.home {
            Home::Host(_) => ("host", 0),
            Home::Sram { first } => ("sram", first),
        };
        writeln!(f, "location: {location}")?;
        writeln!(f, "pages: {}", this.pages.count)?;
        writeln!(f, "page_size: {}", this.pages.page_size)?;
        writeln!(f, "first_index: {first}")?;
        for index in 0..this.pages.count {
            match this.entry(index) {
                Ok(entry) => writeln!(f, "entry {index}: {entry:#018x}")?,
                Err(error) => return writeln!(f, "entry {index}: {error:?}"),
            }
        }
        Ok(())
    }
}

fn fill_host(function: &Function, setup: &mut LinkSetup, pages: &SpillPages) -> Outcome<Home> {
    let size = pages.count as usize * ENTRY_SIZE;
    let table = DmaBuffer::with_block_size(function, size, size)?;
    for (offset, entry) in (0..size).step_by(ENTRY_SIZE).zip(pages.entries()) {
        table.write(offset, &entry.to_le_bytes());
    }
    setup.set_base(table.address_at(0).ok_or(EFAULT)?);
    Ok(Home::Host(table))
}

fn fill_sram(
    commands: &Commands,
    setup: &mut LinkSetup,
    pages: &SpillPages,
    first: u32,
) -> Outcome<Home> {
    plausible(
        "the first SRAM index",
        first,
        0..=(u32::MAX - pages.count).into(),
    )?;
    setup.set_base(u64::from(first) * ENTRY_SIZE as u64);
    commands.execute(link_table::configure(setup))?;
    for (index, entry) in (0..).zip(pages.entries()) {
        commands
            .execute(link_table::write_entry(first + index, entry))
            .map_err(|failure| failure!(failure.error(), "entry {}: {}", index, failure))?;
    }
    Ok(Home::Sram { first })
}

impl Drop for LinkTable {
    fn drop(&mut self) {
        self.commands.close(link_table::disable(&self.setup));
    }
}
