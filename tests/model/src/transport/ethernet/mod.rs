// SPDX-License-Identifier: MIT OR Apache-2.0

//! Ethernet QPs: send rings, receive rings, and the RSS QPs that spread frames over those.

mod receive;
mod ring;
mod rss;
mod send;
mod steering;
mod tunnel;

pub use send::Transmission;
pub(super) use send::{loopback_address, FORCE_LOOPBACK};

use super::qp::CONTEXT_SIZE;
use super::{Engine, Qp};
use crate::bytes::Fields;
use crate::command::{Command, Outcome, Reply, Status};
use crate::packet::Service;
use crate::profile::{Profile, MAX_RATE_LIMIT, RATE_LIMITS};
use crate::violation::Checked;
use rss::Rss;
use std::collections::BTreeSet;

/// The first two bytes of the primary path.
const LOOPBACK_CHECKS: usize = 24;
const CHECKS_MULTICAST: u16 = 1 << 9;
const CHECKS_UNICAST: u16 = 1 << 8;
const CHECKS_BY_COUNTER: u16 = 1 << 7;
/// `param3`.
const RECEIVE_OPTIONS: usize = 192;
const KEEPS_FCS: u32 = 1 << 29;
const KEEPS_TAGS: u32 = 1 << 30;
/// The top of `srqn`.
const TUNNEL_MODE: usize = 172;
const RATE_LIMIT_FIELD: usize = 188;

/// What a QP has beyond its InfiniBand context. INIT2RTR_QP sets it.
#[derive(Default)]
pub struct EthernetQp {
    rss: Option<Rss>,
    loopback_checks: u16,
    receive_options: u32,
    takes_tunnels: bool,
    /// In Mb/s, or zero. It is kept, and holds no frame back.
    rate_limit: u32,
    /// How far the card has seen the send ring posted, as a counter without its wrap.
    seen_until: i64,
    /// A test has stopped the send queue, until the QP is reset.
    pub is_stalled: bool,
}

pub fn is_rss_context(context: &[u8]) -> bool {
    context.be32(0) & (1 << 13) != 0
}

impl EthernetQp {
    /// The fixed values are those of `mlx4_en_fill_qp_context`. `mlx4_ib` gives the RSS context
    /// and the receive options only in `first`, the context of RST2INIT_QP.
    pub fn parse(first: &[u8], context: &[u8], profile: &Profile) -> Checked<Self> {
        const ETHERNET_LINK: u8 = 1;
        let (sizes, link, schedule) = (context.byte(8), context.byte(32) & 7, context.byte(56));
        require!(
            sizes == 0xff && link == ETHERNET_LINK,
            BadParameter,
            "an Ethernet QP with MTU and message size {sizes:#x}, and link type {link}"
        );
        require!(
            schedule & 0x87 == 0x83,
            Tuning,
            "scheduling queue {schedule:#x} for an Ethernet QP"
        );
        let tunnel_mode = context.byte(TUNNEL_MODE) >> 4;
        require!(
            tunnel_mode == 0 || (tunnel_mode == 7 && profile.ethernet.vxlan),
            BadParameter,
            "this card has no tunnel mode {tunnel_mode}"
        );
        let rss = [context, first].into_iter().find(|it| is_rss_context(it));
        let mut qp = Self {
            rss: rss.map(|it| Rss::parse(it, profile)).transpose()?,
            receive_options: first.be32(RECEIVE_OPTIONS) | context.be32(RECEIVE_OPTIONS),
            takes_tunnels: tunnel_mode != 0,
            ..Self::default()
        };
        require!(
            profile.late_firmware || !qp.keeps_fcs(),
            BadParameter,
            "this card cannot keep the FCS"
        );
        qp.set_loopback_checks(context, profile.late_firmware)?;
        Ok(qp)
    }

    /// A RoCE QP has these too.
    pub fn set_loopback_checks(&mut self, context: &[u8], is_offered: bool) -> Checked {
        self.loopback_checks = context.be16(LOOPBACK_CHECKS);
        require!(
            is_offered || self.loopback_checks & (CHECKS_MULTICAST | CHECKS_UNICAST) == 0,
            BadParameter,
            "this card has no loopback source check"
        );
        Ok(())
    }

    fn keeps_fcs(&self) -> bool {
        self.receive_options & KEEPS_FCS != 0
    }

    fn strips_tags(&self) -> bool {
        self.receive_options & KEEPS_TAGS == 0
    }
}

impl Qp {
    pub fn is_ethernet(&self) -> bool {
        self.service == Service::Ethernet
    }

    /// Whether the source check keeps out a frame that a QP with that counter has looped back.
    pub fn refuses_loopback(&self, is_multicast: bool, sender_counter: u8) -> bool {
        let kind = if is_multicast {
            CHECKS_MULTICAST
        } else {
            CHECKS_UNICAST
        };
        let wanted = kind | CHECKS_BY_COUNTER;
        self.ethernet.loopback_checks & wanted == wanted && self.path().counter() == sender_counter
    }
}

impl Engine {
    /// Those of the send rings of a port, or of both.
    pub fn rate_limits(&self, port: Option<u8>) -> impl Iterator<Item = u32> + '_ {
        let is_there = move |qp: &&Qp| port.is_none_or(|port| qp.path().port() == port);
        let qps = self.qps.values().filter(is_there);
        qps.map(|qp| qp.ethernet.rate_limit)
            .filter(|rate| *rate > 0)
    }

    /// `mlx4_en_set_tx_maxrate` passes on any rate, so a wrong one is only refused.
    fn limit_rate(&mut self, number: u32, field: u16) -> Result<(), Status> {
        let rate = match (field >> 14, u32::from(field & 0x3fff)) {
            (0, 0) => 0,
            (2, megabits @ 1..=0xfff) => megabits,
            (3, gigabits) if (1..=MAX_RATE_LIMIT.into()).contains(&gigabits) => gigabits * 1000,
            _ => return Err(Status::BadParameter),
        };
        let others = self.qps.values().filter(|qp| qp.number != number);
        let rates = others.map(|qp| qp.ethernet.rate_limit).chain([rate]);
        if BTreeSet::from_iter(rates.filter(|rate| *rate > 0)).len() > RATE_LIMITS.into() {
            return Err(Status::ExceedsLimit);
        }
        let qp = self.qp_mut(number).ok_or(Status::BadQpState)?;
        qp.ethernet.rate_limit = rate;
        Ok(())
    }

    /// The fields are those of `mlx4_update_qp`. A source MAC has no effect here.
    pub fn update_qp(&mut self, command: &Command) -> Outcome {
        const TAG_STRIPPING: u64 = 1 << 33;
        const RATE_LIMIT: u64 = 1 << 35;
        const SOURCE_MAC: u64 = 1 << 34;
        const MULTICAST_CHECK: u64 = 1 << 51;
        let profile = &self.board.profile;
        require!(
            profile.late_firmware,
            UnknownCommand,
            "this firmware lacks the command"
        );
        let (fields, path_fields) = (command.inbox.be64(0), command.inbox.be64(8));
        let has_check = u64::from(profile.ethernet.loopback_updates);
        require!(
            fields & !(TAG_STRIPPING | RATE_LIMIT) == 0
                && path_fields & !(SOURCE_MAC | (has_check * MULTICAST_CHECK)) == 0,
            BadParameter,
            "this card cannot update fields {fields:#x} and path fields {path_fields:#x}"
        );
        let context: [u8; CONTEXT_SIZE] = command.inbox.array(32);
        if fields & RATE_LIMIT != 0 {
            self.limit_rate(command.qp_number(), context.be16(RATE_LIMIT_FIELD))?;
        }
        let qp = self.qp_mut(command.qp_number());
        let qp = &mut qp.ok_or(Status::BadQpState)?.ethernet;
        if fields & TAG_STRIPPING != 0 {
            qp.receive_options &= !KEEPS_TAGS;
            qp.receive_options |= context.be32(RECEIVE_OPTIONS) & KEEPS_TAGS;
        }
        if path_fields & MULTICAST_CHECK != 0 {
            qp.loopback_checks &= !CHECKS_MULTICAST;
            qp.loopback_checks |= context.be16(LOOPBACK_CHECKS) & CHECKS_MULTICAST;
        }
        Ok(Reply::Done)
    }
}
