// SPDX-License-Identifier: GPL-2.0

//! An interface's addresses as steering rules.

use super::{
    addresses::{Addresses, Places},
    steering::Target,
};
use crate::{
    device::port::Rule,
    hw::{
        ethernet::{filter::BROADCAST, Mac},
        rule::{priority, EthernetPattern, Pattern, RuleHead, RuleKind},
    },
};
use kernel::prelude::*;

/// An address's rules for plain frames and for VXLAN.
type RulePair = [Option<Rule>; 2];

impl Target {
    fn add_rule(&self, kind: RuleKind, priority: u16, patterns: &[Pattern]) -> Result<Rule> {
        let mut head = RuleHead::new(kind, priority, self.port.number(), self.qp);
        Rule::new(&self.hca, head.set_takes_loopback(true), patterns)
    }

    fn add_address(&self, address: &Mac) -> Result<RulePair> {
        let add = |patterns: &[_]| self.add_rule(RuleKind::Regular, priority::ADDRESSES, patterns);
        let plain = add(&[Pattern::Ethernet(EthernetPattern::to(*address))])?;
        let has_tunnels = self.hca.has_tunnel_rules() && *address != BROADCAST;
        let tunnels = has_tunnels.then(|| add(&Pattern::tunnels_to(*address)));
        Ok([Some(plain), tunnels.transpose()?])
    }
}

pub(super) struct AddressRules {
    addresses: Places<RulePair>,
    default: Option<(RuleKind, Rule)>,
    has_lost_some: bool,
}

impl AddressRules {
    pub(super) fn new() -> Self {
        Self {
            addresses: Places::new(),
            default: None,
            has_lost_some: false,
        }
    }

    /// Whether [`Self::apply`] has something to make up for.
    pub(super) fn has_lost_some(&self) -> bool {
        self.has_lost_some
    }

    fn set_default(&mut self, target: &Target, kind: Option<RuleKind>) -> Result {
        if self.default.as_ref().map(|default| default.0) != kind {
            self.default = None;
            if let Some(kind) = kind {
                self.default = Some((kind, target.add_rule(kind, 0, &[])?));
            }
        }
        Ok(())
    }

    /// Returns whether all multicast is taken.
    pub(super) fn apply(&mut self, target: &Target, wanted: &Addresses) -> Result<bool> {
        let add = |address: &Mac| target.add_address(address);
        let needed = self.addresses.update(&target.port, wanted, &[], add)?;
        let kind = match needed.promiscuous {
            true => Some(RuleKind::Default),
            false => needed.all_multicast.then_some(RuleKind::MulticastDefault),
        };
        self.set_default(target, kind)?;
        self.has_lost_some = false;
        Ok(needed.all_multicast)
    }

    /// A rule cannot change its QP. Each goes before its successor comes, since two would deliver
    /// a frame twice, and a full table has no room for both.
    pub(super) fn move_to(&mut self, target: &Target) {
        let kind = self.default.take().map(|default| default.0);
        self.has_lost_some |= self.set_default(target, kind).is_err();
        self.addresses.retain(|address, rules| {
            *rules = RulePair::default();
            let moved = target.add_address(address).map(|new| *rules = new);
            self.has_lost_some |= moved.is_err();
            moved.is_ok()
        });
    }
}
