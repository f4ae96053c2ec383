// SPDX-License-Identifier: MIT OR Apache-2.0

//! One card: a chip behind a PCI function, and the resets that concern both.

mod filter;
mod registers;

use crate::board::Board;
use crate::chip::Chip;
use crate::clock::Clock;
use crate::frame::FrameFaults;
use crate::journal::Journal;
use crate::pci::{Function, Region};
use crate::profile::Profile;
use crate::ranges::span;
use crate::violation::Violation;
use filter::Filter;
use registers::Semaphores;
use std::sync::{Arc, MutexGuard};
use std::time::Duration;

pub struct Card {
    board: Board,
    function: Function,
    chip: Chip,
    semaphores: Semaphores,
    filter: Filter,
    /// Counts once the host touches the card again. QEMU unmaps everything when it ends.
    lost_memory: Option<Violation>,
    /// What the profile becomes at the next reset.
    pub next_profile: Profile,
    /// A test says that another driver holds the ownership word.
    pub is_owned_elsewhere: bool,
}

impl Card {
    pub fn new(index: usize, profile: Profile) -> Self {
        let (guid, clock) = (
            0x0002_c903_00a0_0000 + ((index as u64 + 1) << 4),
            Clock::default(),
        );
        let journal = Journal::new(&clock);
        let function = Function::new(&profile, guid, &journal);
        let board = Board {
            profile: Arc::new(profile.clone()),
            guid,
            bus: function.bus(),
            clock,
            journal,
            frame_faults: Default::default(),
        };
        Self {
            chip: Chip::new(&board),
            board,
            function,
            semaphores: Semaphores::default(),
            filter: Filter::default(),
            lost_memory: None,
            next_profile: profile,
            is_owned_elsewhere: false,
        }
    }

    pub fn profile(&self) -> &Profile {
        &self.board.profile
    }

    pub fn journal(&self) -> &Journal {
        &self.board.journal
    }

    pub fn frame_faults(&self) -> MutexGuard<'_, FrameFaults> {
        self.board.frame_faults.lock()
    }

    pub fn chip(&self) -> &Chip {
        &self.chip
    }

    pub fn chip_mut(&mut self) -> &mut Chip {
        &mut self.chip
    }

    pub fn function_mut(&mut self) -> &mut Function {
        &mut self.function
    }

    /// What the reset register does. The ownership word survives it.
    fn reset_chip(&mut self) {
        self.board.profile = Arc::new(self.next_profile.clone());
        self.board.clock.stop_timers();
        self.function.reset(&self.board.profile, self.board.guid);
        self.chip.reset(&self.board);
        self.filter = Filter::default();
    }

    /// A function-level or bus reset.
    pub fn reset_function(&mut self) {
        self.reset_chip();
        self.semaphores = Semaphores::default();
        self.lost_memory = None;
    }

    /// A card that is cut off from the bus cannot miss any memory.
    pub fn unmap(&mut self, address: u64, size: u64) {
        let range = span(address, size);
        self.function.unmap(address, size);
        if range.is_empty() || !self.board.bus.is_master() {
            return;
        }
        let engine = self.chip.engine();
        let owner = engine.queues.memory.owner_of(&range);
        if let Some(what) = owner.or_else(|| engine.posted_buffer_in(&range)) {
            self.lost_memory.get_or_insert(violation!(
                MemoryInUse,
                "{size} bytes at {address:#x} were unmapped, and hold {what}"
            ));
        }
    }

    fn report_lost_memory(&mut self) {
        if let Some(violation) = self.lost_memory.take() {
            self.journal().violate(violation);
        }
    }

    pub fn read(&mut self, region: Region, offset: u64, data: &mut [u8]) {
        self.report_lost_memory();
        data.fill(0xff);
        self.journal().stats().mmio_reads += u64::from(region != Region::Config);
        match region {
            _ if self.board.bus.is_cut_off() => {}
            Region::Config if self.is_off_the_bus() => {}
            Region::Config => self.function.read_config(offset as usize, data),
            Region::Registers => {
                let result = self.read_register(offset, data);
                self.journal().note(result);
            }
            Region::Doorbells => data.fill(0),
        }
    }

    pub fn write(&mut self, region: Region, offset: u64, data: &[u8]) {
        self.report_lost_memory();
        self.journal().stats().mmio_writes += u64::from(region != Region::Config);
        let result = match region {
            _ if self.board.bus.is_cut_off() => Ok(()),
            Region::Config => {
                if !self.is_off_the_bus() && self.function.write_config(offset as usize, data) {
                    self.reset_function();
                }
                Ok(())
            }
            Region::Registers => self.write_register(offset, data),
            Region::Doorbells => self.chip.write_doorbell(offset, data),
        };
        self.journal().note(result);
    }

    pub fn next_deadline(&self) -> Option<Duration> {
        match self.chip.engine().runnable() {
            0 => self.board.clock.next_deadline(),
            _ => Some(self.board.clock.now()),
        }
    }

    pub fn advance(&mut self, now: Duration) {
        self.board.clock.advance(now);
        self.chip.run_due_timers();
    }
}
