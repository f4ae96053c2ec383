// SPDX-License-Identifier: MIT OR Apache-2.0

//! Device-managed flow steering: the commands that attach and detach rules.

mod rule;
mod spec;
mod table;

pub use rule::Kind;
pub use spec::{Headers, Link};
pub use table::RuleTable;

use super::Engine;
use crate::command::{Command, Failure, Outcome, Reply, Status};
use crate::memory::{ManagedSteering, Table};
use crate::profile::{HIGH_RATE_QPS, LOG_MAX_STEERED_QPS, QPS_PER_RULE};
use crate::violation::Checked;
use rule::Rule;
use spec::Spec;
use table::Identity;

impl Engine {
    fn managed_steering(&self) -> Checked<ManagedSteering> {
        let steering = self.queues.memory.layout.managed_steering;
        steering.ok_or_else(|| violation!(CommandState, "steering is not device-managed"))
    }

    fn identity(&self, number: u32) -> Option<Identity> {
        self.qp(number).map(|qp| (qp.service, qp.accessor().pd))
    }

    fn flaw_of(&self, rule: &Rule) -> Checked<Option<&'static str>> {
        let (profile, port) = (&self.board.profile, self.ports.port(rule.port.into())?);
        let is_sniffer = matches!(rule.kind, Kind::UnicastSniffer | Kind::MulticastSniffer);
        require!(
            !is_sniffer || profile.late_firmware,
            BadParameter,
            "this card has no sniffer rules"
        );
        require!(
            !rule.is_for_tunnels() || profile.ethernet.vxlan,
            BadParameter,
            "this card has no VXLAN offload"
        );
        let is_for_frames = matches!(rule.specs.first(), Some(Spec::Ethernet { .. }));
        let is_misplaced = rule.kind == Kind::Regular && is_for_frames && !port.is_ethernet;
        Ok(rule
            .flaw()
            .or(is_misplaced.then_some("the port is not an Ethernet port")))
    }

    /// `mlx4_flow_attach` takes BAD_SYS_STATE for a rule that the steering mode has no room for.
    fn fits_mode(rule: &Rule, mode: ManagedSteering) -> bool {
        let is_for_frames = matches!(rule.specs.first(), Some(Spec::Ethernet { .. }));
        let protocols = match is_for_frames {
            true => mode.ethernet_protocols,
            false => mode.ipoib_protocols,
        };
        match &rule.specs[..] {
            _ if rule.kind != Kind::Regular => true,
            [address] if mode.is_static && address.is_for_unicast_address() => {
                HIGH_RATE_QPS.contains(&rule.qp)
            }
            [_, _, ..] if mode.is_static && is_for_frames => false,
            [.., Spec::Ports { protocol, .. }] => protocols.contains(*protocol),
            _ => true,
        }
    }

    fn admit_rule(&self, rule: &Rule) -> Result<(), Failure> {
        let (mode, memory) = (self.managed_steering()?, &self.queues.memory);
        memory.check_slot(Table::Qp, memory.layout.index(Table::Qp, rule.qp))?;
        // `mlx4_ib_mcg_attach` gives this port for a QP in RESET.
        if rule.port == 0 && matches!(rule.specs[..], [Spec::InfiniBand { .. }]) {
            return Err(Status::BadParameter.into());
        }
        if let Some(flaw) = self.flaw_of(rule)? {
            require!(rule.is_programs(), BadParameter, "{flaw}");
            return Err(Status::BadParameter.into());
        }
        if !Self::fits_mode(rule, mode) {
            return Err(Status::BadSystemState.into());
        }
        let sharers = || self.rules.iter().filter(|it| it.shares_entry_with(rule));
        if sharers().any(|other| other.is_exclusive || rule.is_exclusive) {
            return Err(Status::Busy.into());
        }
        let room = memory.layout.table(Table::Multicast).entries;
        let room = room.min(self.board.profile.rules.into()) as usize;
        if self.rules.count() >= room || sharers().count() >= QPS_PER_RULE.into() {
            return Err(Status::ExceedsLimit.into());
        }
        Ok(())
    }

    /// The QP may be in RESET: `mlx4_en` drops frames by steering them to such a QP.
    pub fn attach_rule(&mut self, command: &Command) -> Outcome {
        let rule = Rule::parse(&command.inbox, command.in_modifier)?;
        self.admit_rule(&rule)
            .inspect_err(|_| self.rules.has_refused = true)?;
        let (identity, table) = (self.identity(rule.qp), &mut self.rules);
        // Both halves count, so that a driver must keep all 64 bits.
        table.last_id += (1 << 32) | 1;
        table.rules.insert(table.last_id, (rule, identity));
        Ok(Reply::Immediate(table.last_id))
    }

    pub fn detach_rule(&mut self, command: &Command) -> Outcome {
        self.managed_steering()?;
        if self.rules.rules.remove(&command.input).is_some() {
            return Ok(Reply::Done);
        }
        // The C driver detaches id 0 where an attachment has failed, or has not been tried yet.
        require!(
            command.input == 0 || self.rules.has_refused,
            ObjectState,
            "there is no rule {:#x}",
            command.input
        );
        Err(Status::BadResource.into())
    }

    pub fn set_steered_qps(&mut self, command: &Command) -> Outcome {
        self.managed_steering()?;
        require!(
            self.board.profile.late_firmware,
            UnknownCommand,
            "this firmware does not steer IPoIB"
        );
        let (first, last) = ((command.input >> 32) as u32, command.input as u32);
        let usable = self.queues.memory.layout.usable(Table::Qp);
        require!(
            first <= last
                && last - first < 1 << LOG_MAX_STEERED_QPS
                && usable.contains(&first.into())
                && usable.contains(&last.into()),
            BadParameter,
            "QPs {first:#x} to {last:#x}"
        );
        self.rules.steered_qps = Some(first..=last);
        Ok(Reply::Done)
    }

    /// When a QP has left RESET. A program may reset a QP under its rules, and start it again.
    pub(super) fn adopt_rules(&mut self, number: u32) -> Checked {
        let identity = self.identity(number);
        let rules = self.rules.rules.values_mut();
        for (_, known) in rules.filter(|(rule, _)| rule.qp == number && !rule.may_be_stale()) {
            let before = std::mem::replace(known, identity);
            require!(
                before.is_none() || before == identity,
                Steering,
                "QP {number:#x} inherits a rule of an earlier QP with that number"
            );
        }
        Ok(())
    }
}
