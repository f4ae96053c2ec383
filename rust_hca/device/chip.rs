// SPDX-License-Identifier: GPL-2.0

//! The chip beneath the firmware: owning it, resetting it, and its bus mastering.

use super::{
    failure::{failure, Outcome, Step},
    regions::{Mapping, Regions},
};
use crate::{
    hw::registers::{self, Hcr, ABSENT},
    kernel_ext::{delay::sleep_precisely, host, io::Uncached, pci::Function},
};
use kernel::{
    io::poll::read_poll_timeout,
    prelude::*,
    sync::{rcu, Arc},
    time::Delta,
};

/// How long the chip must be left alone after a reset, and after its owner lets go. Polling
/// instead has made the first command time out on real cards.
const SETTLE_TIME: Delta = Delta::from_secs(1);
const FLASH_UPDATE_TIMEOUT: Delta = Delta::from_secs(10);
const RETURN_TIMEOUT: Delta = Delta::from_secs(2);
const POLL_INTERVAL: Delta = Delta::from_millis(1);

/// A chip that this driver owns.
pub(super) struct Chip {
    pub(super) hcr: Mapping<Uncached>,
    reset: Mapping<Uncached>,
    ownership: Mapping<Uncached>,
    pub(super) regions: Arc<Regions>,
    pub(super) function: Function,
}

impl Chip {
    /// Takes the chip and resets it, since a boot ROM may have left it in any state.
    pub(super) fn acquire(function: &Function) -> Outcome<Self> {
        let chip = Self::take(function).step("taking ownership")?;
        chip.reset().step("resetting the card")?;
        function.set_bus_master(true);
        Ok(chip)
    }

    fn take(function: &Function) -> Outcome<Self> {
        let regions = Regions::new(function)?;
        let hcr = regions.map("command", registers::HCR)?;
        let reset = regions.map("reset", registers::RESET)?;
        let ownership: Mapping<Uncached> = regions.map("ownership", registers::OWNERSHIP)?;

        match ownership.read32(0) {
            0 => {}
            ABSENT => return Err(failure!(ENODEV, "the card does not answer")),
            // The owner was the kernel before this one.
            _ if host::devices_need_reset() => {}
            _ => {
                return Err(failure!(
                    EBUSY,
                    "another driver or PCI function owns the card; unload that driver, \
                     or reset the card"
                ));
            }
        }
        Ok(Self {
            hcr,
            reset,
            ownership,
            regions,
            function: function.clone(),
        })
    }

    fn reset(&self) -> Outcome {
        let may_reset = || match self.reset.read32(registers::RESET_SEMAPHORE) {
            0 => true,
            // A chip that answers no read is not updating its flash either.
            ABSENT => self.hcr.read32(Hcr::CONTROL_OFFSET) == ABSENT,
            _ => false,
        };
        wait_until(may_reset, FLASH_UPDATE_TIMEOUT)
            .map_err(|_| failure!(EAGAIN, "a flash update holds the card; try again after it"))?;

        self.reset.write32(registers::RESET_TRIGGER, 1);
        sleep_precisely(SETTLE_TIME);
        wait_until(|| self.function.is_present(), RETURN_TIMEOUT)
            .map_err(|_| failure!(ENODEV, "the card did not come back"))?;
        self.function.restore_configuration();
        Ok(())
    }

    /// Makes the card let go of all memory. Register accesses under RCU must have been told to stop.
    pub(super) fn halt(&self) {
        self.function.set_bus_master(false);
        self.function.mask_intx();
        rcu::synchronize_rcu();
        // The read also flushes the card's last writes. A card that is gone has no more to make.
        if self.function.is_present() {
            if let Err(failure) = self.reset() {
                dev_err!(self.function, "cannot reset the card: {}\n", failure);
            }
        }
    }
}

fn wait_until(condition: impl Fn() -> bool, timeout: Delta) -> Result<bool> {
    read_poll_timeout(|| Ok(condition()), |met| *met, POLL_INTERVAL, timeout)
}

impl Drop for Chip {
    fn drop(&mut self) {
        self.function.set_bus_master(false);
        if self.function.is_present() {
            self.ownership.write32(0, 0);
            sleep_precisely(SETTLE_TIME);
        }
    }
}
