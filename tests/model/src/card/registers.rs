// SPDX-License-Identifier: MIT OR Apache-2.0

//! BAR 0: ownership, reset, the error buffer, the clock and the way to the command register.

use super::filter::BLOCKED;
use super::Card;
use crate::bytes::Fields;
use crate::chip::{CLEAR_INTERRUPT, CLOCK, ERROR_BUFFER, ERROR_WORDS, INTERRUPT_PIN};
use crate::pci::{MSIX_PENDING, MSIX_TABLE};
use crate::violation::Checked;
use std::ops::Range;
use std::time::Duration;

const HCR: Range<u64> = 0x80680..0x8069c;
const OWNERSHIP: u64 = 0x8069c;
const RESET: u64 = 0xf0010;
const RESET_SEMAPHORE: u64 = 0xf03fc;

const ERROR_RANGE: Range<u64> = ERROR_BUFFER..ERROR_BUFFER + 4 * ERROR_WORDS as u64;
const CLEAR_RANGE: Range<u64> = CLEAR_INTERRUPT..CLEAR_INTERRUPT + 8;
const MSIX_RANGE: Range<u64> = MSIX_TABLE..MSIX_PENDING + 0x1000;

/// Drivers must wait a second. The model asks for half of that, because the write that starts the
/// wait is posted, and a busy host can deliver it late.
const SETTLING_TIME: Duration = Duration::from_millis(500);

/// Config space answers well before firmware does, which is why `mlx4_reset` sleeps before it polls.
const OFF_THE_BUS_TIME: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Semaphores {
    owned: bool,
    reset_locked: bool,
    was_reset: bool,
    resetting_until: Duration,
    releasing_until: Duration,
    /// How long a flash update lasts that nobody has run into yet.
    flash_update: Option<Duration>,
    flashing_until: Duration,
}

impl Card {
    pub(super) fn is_off_the_bus(&self) -> bool {
        self.board.clock.now() + (SETTLING_TIME - OFF_THE_BUS_TIME)
            < self.semaphores.resetting_until
    }

    fn is_resetting(&self) -> bool {
        self.board.clock.now() < self.semaphores.resetting_until
    }

    /// A flash update holds the reset semaphore for `time`, from the next try to take it.
    pub fn update_flash(&mut self, time: Option<Duration>) {
        self.semaphores.flash_update = time;
        self.semaphores.flashing_until = Duration::ZERO;
    }

    fn lock_for_reset(&mut self) -> u32 {
        let (now, semaphores) = (self.board.clock.now(), &mut self.semaphores);
        if let Some(time) = semaphores.flash_update.take() {
            semaphores.flashing_until = now + time;
        }
        (now < semaphores.flashing_until || std::mem::replace(&mut semaphores.reset_locked, true))
            .into()
    }

    /// A boot ROM can leave the card in any state, so commands need ownership and a reset first.
    fn check_claimed(&self) -> Checked {
        require!(
            self.semaphores.owned,
            Ownership,
            "command without the ownership word"
        );
        require!(
            self.semaphores.was_reset,
            Ownership,
            "command to a card that was never reset"
        );
        Ok(())
    }

    fn check_control_access(&self, offset: u64, width: usize) -> Checked {
        require!(
            !self.is_resetting(),
            ResetAccess,
            "register {offset:#x} accessed during reset"
        );
        require!(
            self.function.decodes_memory(),
            ResetAccess,
            "register {offset:#x} accessed before config space was restored"
        );
        require!(
            width == 4 && offset % 4 == 0,
            Register,
            "{width}-byte access to register {offset:#x}"
        );
        Ok(())
    }

    pub(super) fn read_register(&mut self, offset: u64, data: &mut [u8]) -> Checked {
        // Timers and user programs read these at any time, a reset included.
        if ERROR_RANGE.contains(&offset) {
            let word = (offset - ERROR_BUFFER) as u32 / 4;
            data.fill(0);
            if self.chip.has_crashed() {
                data.put32(0, 0xdead_0000 | word);
            }
            return Ok(());
        }
        if offset >> 12 == CLOCK >> 12 || MSIX_RANGE.contains(&offset) {
            let clock = self.board.ticks().to_be_bytes();
            for (at, byte) in (offset..).zip(data) {
                *byte = clock.byte(at.wrapping_sub(CLOCK) as usize);
            }
            return Ok(());
        }

        self.check_control_access(offset, data.len())?;
        if !HCR.contains(&offset) {
            self.board.journal.record(|| format!("read {offset}"));
        }
        let value = match offset {
            OWNERSHIP | RESET_SEMAPHORE if self.filter.is_blocking() => BLOCKED,
            _ if HCR.contains(&offset) => self.chip.read_hcr((offset - HCR.start) as usize),
            OWNERSHIP => self.claim_ownership()?,
            RESET_SEMAPHORE => self.lock_for_reset(),
            _ => (self.filter.read(offset))
                .filter(|_| self.board.profile.late_firmware)
                .ok_or_else(|| violation!(Register, "read of unknown register {offset:#x}"))?,
        };
        data.put32(0, value);
        Ok(())
    }

    fn claim_ownership(&mut self) -> Checked<u32> {
        require!(
            self.board.clock.now() >= self.semaphores.releasing_until,
            Ownership,
            "ownership claimed without the wait after its release"
        );
        Ok((self.is_owned_elsewhere || std::mem::replace(&mut self.semaphores.owned, true)).into())
    }

    pub(super) fn write_register(&mut self, offset: u64, data: &[u8]) -> Checked {
        if !HCR.contains(&offset) {
            self.board.journal.record_write(0, offset, data);
        }
        // A shared interrupt handler can run at any time.
        if CLEAR_RANGE.contains(&offset) {
            let mut register = [0; 8];
            register.put((offset - CLEAR_INTERRUPT) as usize, data);
            if register.be64(0) & (1 << INTERRUPT_PIN) != 0 {
                self.function.lower_line();
            }
            return Ok(());
        }
        if MSIX_RANGE.contains(&offset) {
            return Ok(());
        }

        self.check_control_access(offset, data.len())?;
        match (offset, data.be32(0)) {
            (_, value) if HCR.contains(&offset) => {
                self.chip
                    .write_hcr((offset - HCR.start) as usize, value, self.check_claimed())?
            }
            (OWNERSHIP, 0) => {
                require!(
                    !self.is_owned_elsewhere,
                    Ownership,
                    "released another driver's ownership"
                );
                self.semaphores.owned = false;
                self.semaphores.releasing_until = self.board.clock.now() + SETTLING_TIME;
                // `mlx4_unload_one` lets go last of all.
                require!(
                    !self.chip.was_left_running(),
                    LiveObjects,
                    "ownership released while firmware still has host memory"
                );
            }
            (RESET_SEMAPHORE, 0) => self.semaphores.reset_locked = false,
            (RESET, 1) => self.start_reset()?,
            (_, value) if self.board.profile.late_firmware && self.filter.write(offset, value) => {}
            (_, value) => {
                return Err(violation!(
                    Register,
                    "write of {value:#x} to register {offset:#x}"
                ))
            }
        }
        Ok(())
    }

    fn start_reset(&mut self) -> Checked {
        let locked = std::mem::take(&mut self.semaphores.reset_locked);
        self.reset_chip();
        self.board.journal.stats().resets += 1;
        self.semaphores.was_reset = true;
        self.semaphores.resetting_until = self.board.clock.now() + SETTLING_TIME;
        require!(
            locked,
            Ownership,
            "reset without the semaphore that locks out flash updates"
        );
        require!(
            !self.is_owned_elsewhere,
            Ownership,
            "reset of a card that another driver owns"
        );
        Ok(())
    }
}
