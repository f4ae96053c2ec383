// SPDX-License-Identifier: MIT OR Apache-2.0

//! What every part of a chip has at hand, from one reset to the next.

use crate::clock::Clock;
use crate::frame::FrameFaults;
use crate::journal::Journal;
use crate::pci::Bus;
use crate::profile::Profile;
use crate::shared::Shared;
use std::sync::Arc;

#[derive(Clone)]
pub struct Board {
    pub profile: Arc<Profile>,
    pub guid: u64,
    pub bus: Bus,
    pub clock: Clock,
    pub journal: Journal,
    pub frame_faults: Shared<FrameFaults>,
}

impl Board {
    /// The free-running counter behind completion timestamps.
    pub fn ticks(&self) -> u64 {
        (self.clock.now().as_nanos() * u128::from(self.profile.clock_mhz) / 1000) as u64
    }
}
