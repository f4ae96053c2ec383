// SPDX-License-Identifier: GPL-2.0

//! A steering rule that the card has.

use crate::{
    device::{commands::Commands, hca::Hca},
    hw::rule::{self, Pattern, RuleHead},
};
use kernel::{prelude::*, sync::Arc};

/// Drop it before its QP.
pub(crate) struct Rule {
    commands: Arc<Commands>,
    id: u64,
}

impl Rule {
    /// `ENOMEM` if the card's table is full, and `ENXIO` if its steering mode has no such rules.
    pub(crate) fn new(hca: &Hca, head: &RuleHead, patterns: &[Pattern]) -> Result<Self> {
        if !hca.steering().has_rules() {
            return Err(ENXIO);
        }
        Ok(Self {
            id: hca.execute(rule::attach(&rule::encode(head, patterns)?))?,
            commands: hca.commands.clone(),
        })
    }
}

impl Drop for Rule {
    fn drop(&mut self) {
        // Its packets would go to the next QP with the same number.
        if let Err(failure) = self.commands.execute(rule::detach(self.id)) {
            let chip = self.commands.chip();
            chip.kill(fmt!("a steering rule cannot be removed: {}", failure));
        }
    }
}
