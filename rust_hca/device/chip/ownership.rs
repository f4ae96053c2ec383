// SPDX-License-Identifier: GPL-2.0

//! The semaphore by which one driver at a time has the chip.

use super::{
    life::Chip,
    regions::{Mapping, Regions},
    reset::{Reset, SETTLE_TIME},
};
use crate::{
    device::failure::{failure, Outcome, Step},
    hw::registers::{self, ABSENT},
    kernel_ext::{delay::sleep_precisely, host, io::Uncached, pci::Function},
};
use kernel::{prelude::*, sync::Arc};

/// A chip that this driver owns. Dropping it ends the [`Chip`], whoever else holds that.
pub(in crate::device) struct Ownership {
    chip: Arc<Chip>,
    _semaphore: OwnerSemaphore,
}

impl Ownership {
    /// Takes the chip and resets it, since a boot ROM may have left it in any state.
    pub(in crate::device) fn acquire(function: &Function) -> Outcome<Self> {
        const STEP: &str = "taking ownership";

        let regions = Regions::new().step(STEP)?;
        let reset = Reset::new(function, &regions).step(STEP)?;
        let semaphore = OwnerSemaphore::take(function, &regions).step(STEP)?;
        reset.run().step("resetting the card")?;
        let chip = Chip::new(reset, regions).step("allocating memory")?;
        function.set_bus_master(true);
        Ok(Self {
            chip,
            _semaphore: semaphore,
        })
    }

    pub(in crate::device) fn chip(&self) -> &Arc<Chip> {
        &self.chip
    }
}

impl Drop for Ownership {
    fn drop(&mut self) {
        self.chip.retire();
    }
}

struct OwnerSemaphore {
    register: Mapping<Uncached>,
    function: Function,
}

impl OwnerSemaphore {
    fn take(function: &Function, regions: &Arc<Regions>) -> Outcome<Self> {
        let register: Mapping<Uncached> =
            regions.map(function, "ownership", registers::OWNERSHIP)?;
        match register.read32(0) {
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
            register,
            function: function.clone(),
        })
    }
}

impl Drop for OwnerSemaphore {
    fn drop(&mut self) {
        if self.function.is_present() {
            self.register.write32(0, 0);
            sleep_precisely(SETTLE_TIME);
        }
    }
}
