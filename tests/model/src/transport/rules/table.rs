// SPDX-License-Identifier: MIT OR Apache-2.0

//! The attached rules, and which of them take a packet.

use super::rule::{Kind, Rule};
use super::spec::Headers;
use crate::packet::Service;
use crate::queues::Member;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

/// What tells a QP from a later one with the same number: its service type and its PD.
pub type Identity = (Service, u32);

#[derive(Default)]
pub struct RuleTable {
    /// By registration id, which grows. The identity is known once the QP has left RESET.
    pub(super) rules: BTreeMap<u64, (Rule, Option<Identity>)>,
    pub(super) last_id: u64,
    /// After a refusal, `mlx4_en_filter_work` detaches a rule a second time.
    pub(super) has_refused: bool,
    /// Unicast for these InfiniBand QPs goes through the rules.
    pub(super) steered_qps: Option<RangeInclusive<u32>>,
}

fn members<'a>(rules: impl Iterator<Item = &'a Rule>) -> Vec<Member> {
    let mut members: Vec<Member> = Vec::new();
    for rule in rules {
        if members.iter().all(|member| member.qp != rule.qp) {
            members.push(Member {
                qp: rule.qp,
                blocks_loopback: !rule.allows_loopback,
            });
        }
    }
    members
}

impl RuleTable {
    pub fn count(&self) -> usize {
        self.rules.len()
    }

    /// The domain is the top four bits of a priority.
    pub fn count_in(&self, domain: u16) -> usize {
        self.iter()
            .filter(|rule| rule.priority >> 12 == domain)
            .count()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Rule> {
        self.rules.values().map(|(rule, _)| rule)
    }

    /// The QPs that must stay for as long as their rules do, on one port or on both.
    pub fn needed_qps(&self, port: Option<u8>) -> impl Iterator<Item = u32> + '_ {
        let counts =
            move |rule: &&Rule| !rule.may_be_stale() && port.is_none_or(|port| rule.port == port);
        self.iter().filter(counts).map(|rule| rule.qp)
    }

    pub fn has_stale_rule_for(&self, qp: u32) -> bool {
        self.iter().any(|rule| rule.may_be_stale() && rule.qp == qp)
    }

    pub fn steers_unicast_for(&self, qp: u32) -> bool {
        self.steered_qps
            .as_ref()
            .is_some_and(|qps| qps.contains(&qp))
    }

    pub fn of_kind(&self, port: u8, kind: Kind) -> Vec<Member> {
        members(
            self.iter()
                .filter(|rule| (rule.port, rule.kind) == (port, kind)),
        )
    }

    /// The QPs of the best entry that matches.
    pub fn lookup(
        &self,
        port: u8,
        outer: &Headers,
        tunnel: Option<(u32, &Headers)>,
    ) -> Vec<Member> {
        let matching = self.rules.iter().filter(|(_, (rule, _))| {
            (rule.port, rule.kind) == (port, Kind::Regular) && rule.matches(outer, tunnel)
        });
        let best = matching.min_by_key(|(id, (rule, _))| {
            let age = i128::from(**id);
            (rule.priority, if rule.is_lifo { -age } else { age })
        });
        best.map_or(Vec::new(), |(_, (best, _))| {
            members(self.iter().filter(|rule| rule.shares_entry_with(best)))
        })
    }
}
