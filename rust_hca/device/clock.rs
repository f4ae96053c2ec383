// SPDX-License-Identifier: GPL-2.0

//! The card's timestamp clock.

use super::{
    chip::{Chip, Claim, Mapping},
    commands::Commands,
    failure::{Outcome, Step},
};
use crate::{
    hw::{capabilities::Capabilities, firmware::FirmwareInfo, hca, registers::Location},
    kernel_ext::{
        io::{BarRange, Uncached},
        revoker::UntilRevoked,
    },
};
use kernel::{
    page::PAGE_SIZE,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};

/// The page in which a process may read the clock. Unbinding waits for this value.
#[derive(Clone)]
pub(crate) struct ClockPage(Arc<Claim<Uncached>>);

impl ClockPage {
    pub(crate) fn range(&self) -> &BarRange<Uncached> {
        &self.0
    }
}

/// The kernel's view of the clock.
pub(crate) struct ClockRegister(UntilRevoked<Mapping<Uncached>>);

impl ClockRegister {
    pub(super) fn map(chip: &Chip, firmware: &FirmwareInfo) -> Outcome<Self> {
        chip.map("kernel-clock", firmware.clock()).map(Self)
    }

    /// `None` if the card is dead. Never sleeps.
    pub(crate) fn read(&self) -> Option<u64> {
        self.0.with(|register| {
            let (earlier, low, high) = (register.read32(0), register.read32(4), register.read32(0));
            // After a carry between the reads, the low word is far from the next one.
            let low = if earlier == high {
                low
            } else {
                register.read32(4)
            };
            (u64::from(high) << 32) | u64::from(low)
        })
    }
}

pub(crate) struct Clock {
    exists: bool,
    khz: Atomic<u32>,
    page: Option<UntilRevoked<ClockPage>>,
    offset: usize,
}

impl Clock {
    pub(super) fn new(
        commands: &Commands,
        firmware: &FirmwareInfo,
        capabilities: &Capabilities,
    ) -> Outcome<Arc<Self>> {
        let register = firmware.clock();
        let offset = register.offset % PAGE_SIZE as u64;
        let claim = || -> Outcome<_> {
            let page = Location {
                offset: register.offset - offset,
                size: PAGE_SIZE,
                ..register
            };
            let chip = commands.chip();
            let claim = Arc::new(chip.claim("clock", page)?, GFP_KERNEL)?;
            Ok(chip.until_stopped(ClockPage(claim))?)
        };
        let page = capabilities.user_clock().then(claim).transpose();
        let page = commands.optional("a clock for programs", page);

        let clock = Self {
            exists: capabilities.timestamps(),
            khz: Atomic::new(0),
            page: page.step("mapping the clock")?.flatten(),
            offset: offset as usize,
        };
        commands
            .optional("the clock's frequency", clock.read_frequency(commands))
            .step("reading the clock")?;
        Arc::new(clock, GFP_KERNEL).step("allocating memory")
    }

    pub(super) fn read_frequency(&self, commands: &Commands) -> Outcome {
        if self.exists {
            let megahertz = commands.execute(hca::query())?.clock_megahertz();
            self.khz.store(u32::from(megahertz) * 1000, Relaxed);
        }
        Ok(())
    }

    /// Zero if the card has no clock, or does not say.
    pub(crate) fn khz(&self) -> u32 {
        self.khz.load(Relaxed)
    }

    /// `None` if processes may not read the clock, or the card has been stopped.
    pub(crate) fn page(&self) -> Option<ClockPage> {
        self.page.as_ref()?.with(ClockPage::clone)
    }

    /// Where the clock is in its [`Self::page`].
    pub(crate) fn offset_in_page(&self) -> Option<usize> {
        self.page.as_ref().map(|_| self.offset)
    }
}
