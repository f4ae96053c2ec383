// SPDX-License-Identifier: GPL-2.0

//! The extended-doorbell link table. No ConnectX has one: see `Documentation/mechanisms.rst`.

use super::{
    command::{Command, Opcode},
    layout::layout,
};

/// The PCI subsystem vendor and device of the cards that know these commands.
pub(crate) const SUBSYSTEM: (u16, u16) = (0x1af4, 0x1100);
/// The PCI revision that keeps the table in host memory.
pub(crate) const HOST_REVISION: u8 = 0x21;
/// The first PCI revision that keeps the table in SRAM.
pub(crate) const FIRST_SRAM_REVISION: u8 = 0x30;

pub(crate) const ENTRY_SIZE: usize = 8;
/// An entry's `next` has 12 bits.
pub(crate) const MAX_ENTRIES: u32 = 1 << 12;

layout! {
    /// The reply to QUERY_LINK_CAP.
    struct LinkCapabilities[0x10] {
        sram_first: u32 = 0x00;
        sram_count: u32 = 0x04;
        functions: u16 = 0x08;
        service_levels: u8 = 0x0a;
        /// Counted from the card's page size.
        log_page_size: u8 = 0x0b;
    }

    /// The input of CONFIG_LINK_TABLE. Indices count from the table's start.
    struct LinkSetup[0x30] {
        base: u64 = 0x00;
        depth: u32 = 0x08;
        log_page_size: u8 = 0x0c;
        enabled: bool = 0x0c[0];
        head_address: u64 = 0x10;
        head_index: u32 = 0x18;
        head_next: u32 = 0x1c;
        tail_address: u64 = 0x20;
        tail_index: u32 = 0x28;
    }
}

/// The entry for the page at `address`, which page `next` follows.
pub(crate) fn entry(address: u64, next: u32) -> u64 {
    (u64::from(next) << 52) | (address >> 12)
}

pub(crate) fn query() -> Command<'static, LinkCapabilities> {
    Command::new(Opcode::QueryLinkCap)
}

pub(crate) fn configure(setup: &LinkSetup) -> Command<'_> {
    Command::new(Opcode::ConfigLinkTable).mailbox(setup.as_bytes())
}

/// Takes the pages back. `setup` is the one in force, with `enabled` off.
pub(crate) fn disable(setup: &LinkSetup) -> Command<'_> {
    configure(setup).closing()
}

pub(crate) fn write_entry(sram_index: u32, entry: u64) -> Command<'static> {
    Command::new(Opcode::WriteLinkEntry)
        .input_modifier(sram_index)
        .immediate(entry)
}

pub(crate) fn read_entry(sram_index: u32) -> Command<'static, u64> {
    Command::new(Opcode::ReadLinkEntry).input_modifier(sram_index)
}
