// SPDX-License-Identifier: GPL-2.0

//! One life of the chip, from its first reset until it dies or is stopped.
//!
//! Objects can outlive it. So whatever they keep that needs the PCI function is revocable:
//! registers go behind the gate, which closes when the chip dies, and DMA memory goes when the card
//! is stopped.

use super::{
    dump::RegisterDump,
    regions::{Claim, Mapping, Regions},
    reset::Reset,
};
use crate::{
    device::failure::Outcome,
    hw::registers::{Hcr, Location},
    kernel_ext::{
        io::{Caching, Uncached},
        ordering::InlineAtomic,
        pci::Function,
        revoker::{Revoker, UntilRevoked},
    },
};
use kernel::{
    fmt, pci,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{Atomic, Relaxed, Release},
        new_mutex, Arc, Mutex,
    },
};

#[pin_data]
pub(in crate::device) struct Chip {
    pci: ARef<pci::Device>,
    function: UntilRevoked<Function>,
    regions: Arc<Regions>,
    gate: Arc<Revoker>,
    until_stopped: Arc<Revoker>,
    /// `None` once the chip is dead. The lock is held throughout its reset.
    #[pin]
    reset: Mutex<Option<Reset>>,
    /// Where the health buffer is, or zero if the registers are not to be dumped at death.
    health_buffer: Atomic<u32>,
    #[pin]
    dump: Mutex<Option<RegisterDump>>,
    /// The gate is closed, and the chip has let go of all memory.
    dead: Atomic<bool>,
    /// Off during bring-up, whose failure is reported once, at the top.
    logs_failures: Atomic<bool>,
}

impl Chip {
    pub(super) fn new(reset: Reset, regions: Arc<Regions>) -> Result<Arc<Self>> {
        let function = reset.function.clone();
        let pci: &pci::Device = function.pci();
        let until_stopped = Revoker::new()?;
        let chip = try_pin_init!(Self {
            pci: pci.into(),
            function: until_stopped.adopt(reset.function.clone())?,
            regions,
            gate: Revoker::new()?,
            until_stopped,
            reset <- new_mutex!(Some(reset), "Chip::reset"),
            health_buffer: Atomic::new(0),
            dump <- new_mutex!(None, "Chip::dump"),
            dead: Atomic::new(false),
            logs_failures: Atomic::new(false),
        });
        Arc::pin_init(chip, GFP_KERNEL)
    }

    /// For messages and ids.
    pub(in crate::device) fn pci(&self) -> &pci::Device {
        &self.pci
    }

    /// `ENODEV` once the card is stopped. Unbinding waits for the handle, and for the memory and
    /// mappings made from it, so what the `Card` does not own goes to [`Self::until_stopped`].
    pub(in crate::device) fn function(&self) -> Result<Function> {
        self.function.with(Function::clone).ok_or(ENODEV)
    }

    /// Drops `value` when the card is stopped, at the latest, and after it has let go of memory.
    pub(in crate::device) fn until_stopped<T: Send + Sync>(
        &self,
        value: T,
    ) -> Result<UntilRevoked<T>> {
        self.until_stopped.adopt(value)
    }

    /// Drops `value` when the chip dies. The reset waits for the threads that are using it.
    pub(in crate::device) fn behind_gate<T: Send + Sync>(
        &self,
        value: T,
    ) -> Result<UntilRevoked<T>> {
        self.gate.adopt(value)
    }

    /// Maps registers that a dying chip needs too. Unbinding waits for the mapping.
    pub(in crate::device) fn map_past_gate<C: Caching, const SIZE: usize>(
        &self,
        name: &'static str,
        location: Location,
    ) -> Outcome<Mapping<C, SIZE>> {
        self.regions.map(&self.function()?, name, location)
    }

    /// Maps registers behind the gate.
    pub(in crate::device) fn map<C: Caching, const SIZE: usize>(
        &self,
        name: &'static str,
        location: Location,
    ) -> Outcome<UntilRevoked<Mapping<C, SIZE>>> {
        Ok(self.behind_gate(self.map_past_gate(name, location)?)?)
    }

    /// Claims a range for processes to map.
    pub(in crate::device) fn claim<C: Caching>(
        &self,
        name: &'static str,
        location: Location,
    ) -> Outcome<Claim<C>> {
        self.regions.claim(&self.function()?, name, location)
    }

    /// The command register, for the channel to put behind the gate.
    pub(in crate::device) fn hcr(&self) -> Result<Arc<Mapping<Uncached, { Hcr::SIZE }>>> {
        let reset = self.reset.lock();
        Ok(Option::as_ref(&reset).ok_or(ENODEV)?.hcr.clone())
    }

    pub(in crate::device) fn show_mappings(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.regions.show(f)
    }

    pub(in crate::device) fn start_logging(&self) {
        self.logs_failures.store(true, Relaxed);
    }

    pub(in crate::device) fn logs_failures(&self) -> bool {
        self.logs_failures.load(Relaxed)
    }

    /// Whether the chip has let go of all memory, for good. Never sleeps.
    #[inline]
    pub(in crate::device) fn is_dead(&self) -> bool {
        self.dead.load_acquire()
    }

    /// Closes the gate and resets the chip. On return it is dead, whoever began the reset.
    pub(in crate::device) fn kill(&self, reason: fmt::Arguments<'_>) {
        let mut alive = self.reset.lock();
        let Some(reset) = alive.take() else {
            return;
        };
        if self.logs_failures() {
            dev_err!(self.pci(), "{}; stopping the card\n", reason);
        }
        self.gate.revoke();
        // Bus mastering stays on until the reset, for the commands that firmware has already taken.
        if reset.function.is_present() {
            self.dump_registers(&reset.function);
            if let Err(failure) = reset.run() {
                dev_err!(self.pci(), "cannot reset the card: {}\n", failure);
            }
        }
        reset.function.end_dma();
        self.dead.store(true, Release);
    }

    /// Zero turns the dump off.
    pub(in crate::device) fn dump_at_death(&self, health_buffer: u32) {
        self.health_buffer.store(health_buffer, Relaxed);
    }

    fn dump_registers(&self, function: &Function) {
        if let offset @ 1.. = self.health_buffer.load(Relaxed) {
            match RegisterDump::take(function, &self.regions, offset as usize) {
                Ok(dump) => *self.dump.lock() = Some(dump),
                Err(failure) => dev_warn!(self.pci(), "cannot dump the registers: {}\n", failure),
            }
        }
    }

    pub(in crate::device) fn take_dump(&self) -> Option<RegisterDump> {
        self.dump.lock().take()
    }

    /// Ends a chip that is dead already, or whose firmware has given all memory back.
    pub(super) fn retire(&self) {
        let mut alive = self.reset.lock();
        if let Some(reset) = alive.take() {
            self.gate.revoke();
            reset.function.end_dma();
            self.dead.store(true, Release);
        }
        drop(alive);
        self.until_stopped.revoke();
    }
}
