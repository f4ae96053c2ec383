// SPDX-License-Identifier: GPL-2.0

//! Resets the chip.

use super::regions::{Mapping, Regions};
use crate::{
    device::failure::{failure, Outcome},
    hw::registers::{self, Hcr, ABSENT},
    kernel_ext::{delay::sleep_precisely, io::Uncached, pci::Function},
};
use kernel::{io::poll::read_poll_timeout, prelude::*, sync::Arc, time::Delta};

/// How long the chip must be left alone after a reset, and after its owner lets go. Polling
/// instead has made the first command time out on real cards.
pub(super) const SETTLE_TIME: Delta = Delta::from_secs(1);
const FLASH_UPDATE_TIMEOUT: Delta = Delta::from_secs(10);
const RETURN_TIMEOUT: Delta = Delta::from_secs(2);
const POLL_INTERVAL: Delta = Delta::from_millis(1);

/// The registers that a reset needs. They stay in reach when the gate has closed.
pub(super) struct Reset {
    pub(super) hcr: Arc<Mapping<Uncached, { Hcr::SIZE }>>,
    registers: Mapping<Uncached>,
    pub(super) function: Function,
}

impl Reset {
    pub(super) fn new(function: &Function, regions: &Arc<Regions>) -> Outcome<Self> {
        let hcr = regions.map(function, "command", registers::HCR)?;
        Ok(Self {
            hcr: Arc::new(hcr, GFP_KERNEL)?,
            registers: regions.map(function, "reset", registers::RESET)?,
            function: function.clone(),
        })
    }

    /// Leaves the chip with its configuration restored, and with bus mastering off.
    pub(super) fn run(&self) -> Outcome {
        let may_reset = || match self.registers.read32(registers::RESET_SEMAPHORE) {
            0 => true,
            // A chip that answers no read is not updating its flash either.
            ABSENT => self.hcr.read32(Hcr::CONTROL_OFFSET) == ABSENT,
            _ => false,
        };
        wait_until(may_reset, FLASH_UPDATE_TIMEOUT)
            .map_err(|_| failure!(EAGAIN, "a flash update holds the card; try again after it"))?;

        self.registers.write32(registers::RESET_TRIGGER, 1);
        sleep_precisely(SETTLE_TIME);
        wait_until(|| self.function.is_present(), RETURN_TIMEOUT)
            .map_err(|_| failure!(ENODEV, "the card did not come back"))?;
        self.function.restore_configuration();
        Ok(())
    }
}

fn wait_until(condition: impl Fn() -> bool, timeout: Delta) -> Result<bool> {
    read_poll_timeout(|| Ok(condition()), |met| *met, POLL_INTERVAL, timeout)
}
