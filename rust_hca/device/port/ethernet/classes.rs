// SPDX-License-Identifier: GPL-2.0

//! An Ethernet port's traffic classes.

use super::EthernetPort;
use crate::hw::ethernet::classes::{self, ClassSchedule, Reaction, ReactionCounters, CLASSES};
use kernel::prelude::*;

impl EthernetPort {
    pub(crate) fn traffic_classes(&self) -> u8 {
        match self.capabilities.traffic_classes() {
            0 => CLASSES as u8,
            count => count,
        }
    }

    /// Takes the class of each priority, which is below [`CLASSES`].
    pub(crate) fn map_priorities(&self, classes: [u8; CLASSES]) -> Result {
        let packed = classes
            .iter()
            .fold(0, |word, class| (word << 4) | u32::from(*class));
        Ok(self.link.execute(classes::map_priorities(
            self.number(),
            &packed.to_be_bytes(),
        ))?)
    }

    pub(crate) fn schedule_classes(&self, schedule: [ClassSchedule; CLASSES]) -> Result {
        let bytes = schedule.map(|class| *class.as_bytes());
        Ok(self
            .link
            .execute(classes::schedule(self.number(), &bytes))?)
    }

    pub(crate) fn reaction(&self, priority: usize) -> Result<Reaction> {
        Ok(self
            .link
            .execute(classes::query_reaction(self.number(), priority))?)
    }

    pub(crate) fn set_reaction(&self, priority: usize, reaction: &Reaction) -> Result {
        Ok(self
            .link
            .execute(classes::set_reaction(self.number(), priority, reaction))?)
    }

    pub(crate) fn reaction_counters(&self, priority: usize) -> Result<ReactionCounters> {
        Ok(self
            .link
            .execute(classes::query_reaction_counters(self.number(), priority))?)
    }
}
