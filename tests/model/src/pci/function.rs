// SPDX-License-Identifier: MIT OR Apache-2.0

//! The PCI function: its side towards the host, and the bus that it offers to the chip.

use super::config::ConfigSpace;
use super::dma::Dma;
use super::{HostMemory, Interrupts};
use crate::journal::Journal;
use crate::profile::Profile;
use crate::shared::Shared;
use crate::violation::Checked;

#[derive(Clone, Copy, Default)]
pub struct Faults {
    pub all_ones: bool,
    pub msix_muted: bool,
    pub intx_muted: bool,
}

struct State {
    config: ConfigSpace,
    dma: Dma,
    interrupts: Interrupts,
    faults: Faults,
    /// Whether INTx-disable was set in order to mask the line, and not as a part of turning MSI-X on.
    /// A kdump kernel turns a running card's MSI-X off and leaves that bit, before any driver loads.
    line_masked: bool,
    line_storms: bool,
    journal: Journal,
}

pub struct Function(Shared<State>);

/// All that the chip can do with its function.
#[derive(Clone)]
pub struct Bus(Shared<State>);

impl Function {
    pub fn new(profile: &Profile, guid: u64, journal: &Journal) -> Self {
        Self(Shared::new(State {
            config: ConfigSpace::new(profile, guid),
            dma: Dma::default(),
            interrupts: Interrupts::default(),
            faults: Faults::default(),
            line_masked: false,
            line_storms: false,
            journal: journal.clone(),
        }))
    }

    pub fn bus(&self) -> Bus {
        Bus(self.0.clone())
    }

    pub fn reset(&mut self, profile: &Profile, guid: u64) {
        self.0.lock().config = ConfigSpace::new(profile, guid);
        self.lower_line();
    }

    pub fn read_config(&self, offset: usize, data: &mut [u8]) {
        let state = self.0.lock();
        state
            .config
            .read(offset, data, state.interrupts.line_asserted());
    }

    /// Returns whether the write starts a function-level reset.
    pub fn write_config(&mut self, offset: usize, data: &[u8]) -> bool {
        let state = &mut *self.0.lock();
        let was_disabled = state.config.intx_disabled();
        let starts_reset = state.config.write(offset, data);
        if !was_disabled {
            state.line_masked = !state.config.msix_enabled();
        }
        starts_reset
    }

    pub fn decodes_memory(&self) -> bool {
        self.0.lock().config.decodes_memory()
    }

    pub fn map(
        &mut self,
        address: u64,
        size: u64,
        memory: HostMemory,
        offset: u64,
        writable: bool,
    ) {
        self.0
            .lock()
            .dma
            .map(address, size, memory, offset, writable);
    }

    pub fn unmap(&mut self, address: u64, size: u64) {
        self.0.lock().dma.unmap(address, size);
    }

    pub fn change_faults(&mut self, change: impl FnOnce(&mut Faults)) {
        change(&mut self.0.lock().faults);
    }

    pub fn wire_interrupts(&mut self, change: impl FnOnce(&mut Interrupts)) {
        change(&mut self.0.lock().interrupts);
        self.drive_line();
    }

    pub fn lower_line(&mut self) {
        self.0.lock().interrupts.set_line(false);
    }

    /// Signals INTx for as long as it is asserted. INTx-disable does not work on these chips: see
    /// `mellanox_broken_intx_devs` in Linux's `drivers/pci/quirks.c`. QEMU obeys the bit by itself,
    /// so a guest would never see the storm.
    pub fn drive_line(&mut self) {
        let state = &mut *self.0.lock();
        let drives_line = !state.config.msix_enabled() && !state.faults.intx_muted;
        if drives_line && state.interrupts.signal_line() {
            state.journal.stats().interrupts += 1;
        }
        let is_masked = state.line_masked && state.config.intx_disabled();
        let storms = drives_line && state.interrupts.line_asserted() && is_masked;
        if !std::mem::replace(&mut state.line_storms, storms) && storms {
            state.journal.violate(violation!(
                Interrupt,
                "INTx is asserted, and INTx-disable does not stop it"
            ));
        }
    }
}

impl Bus {
    /// Whether reads of the card return ones, and writes vanish.
    pub fn is_cut_off(&self) -> bool {
        self.0.lock().faults.all_ones
    }

    /// Whether the card can reach host memory.
    pub fn is_master(&self) -> bool {
        let state = self.0.lock();
        state.config.is_bus_master() && !state.faults.all_ones
    }

    pub fn msix_enabled(&self) -> bool {
        self.0.lock().config.msix_enabled()
    }

    pub fn config_header(&self) -> [u8; 256] {
        let mut header = [0; 256];
        self.0.lock().config.read(0, &mut header, false);
        header
    }

    pub fn interrupt(&self, vector: u8) {
        let state = &mut *self.0.lock();
        if !state.config.msix_enabled() {
            state.interrupts.set_line(true);
        } else if !state.faults.msix_muted && state.interrupts.signal_vector(vector.into()) {
            state.journal.stats().interrupts += 1;
        }
    }

    /// Checks an address that a driver hands over for later use.
    pub fn check(&self, what: &str, address: u64, size: u64, alignment: u64) -> Checked {
        self.0.lock().dma.check(what, address, size, alignment)
    }

    pub fn read(&self, address: u64, data: &mut [u8]) -> Checked {
        self.0.lock().dma.read(address, data)
    }

    pub fn read_array<const N: usize>(&self, address: u64) -> Checked<[u8; N]> {
        let mut data = [0; N];
        self.read(address, &mut data)?;
        Ok(data)
    }

    /// Reads the counter in a doorbell record.
    pub fn read_record(&self, address: u64) -> Checked<u32> {
        self.read_array(address).map(u32::from_be_bytes)
    }

    pub fn write(&self, address: u64, data: &[u8]) -> Checked {
        self.0.lock().dma.write(address, data)
    }
}
