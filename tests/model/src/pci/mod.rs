// SPDX-License-Identifier: MIT OR Apache-2.0

//! The card as a PCI function: config space, DMA and interrupts.

mod config;
mod dma;
mod function;
mod interrupts;
mod vpd;

pub use dma::HostMemory;
pub(crate) use function::{Bus, Faults, Function};
pub use interrupts::Interrupts;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Region {
    Config,
    /// BAR 0.
    Registers,
    /// BAR 2: UAR pages, then BlueFlame pages.
    Doorbells,
}

pub const CONFIG_SIZE: usize = 4096;
pub const REGISTERS_SIZE: u64 = 1 << 20;
pub const DOORBELLS_SIZE: u64 = 8 << 20;
pub(crate) const MSIX_TABLE: u64 = 0x7c000;
pub(crate) const MSIX_PENDING: u64 = 0x7d000;
