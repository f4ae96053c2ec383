// SPDX-License-Identifier: MIT OR Apache-2.0

//! A rule of device-managed steering, as QP_FLOW_STEERING_ATTACH gives it.

use super::spec::{Headers, Spec};
use crate::bytes::{Fields, MASK_24};
use crate::violation::Checked;

const CONTROL_SIZE: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Regular,
    /// For what no regular rule takes.
    AllDefault,
    MulticastDefault,
    /// A copy of all that crosses the cable in one direction.
    ReceiveMirror,
    SendMirror,
    /// A copy of what is steered, whichever rule takes it.
    UnicastSniffer,
    MulticastSniffer,
}

pub struct Rule {
    pub kind: Kind,
    /// The lowest number wins. The top four bits are a domain, such as `MLX4_DOMAIN_NIC`.
    pub priority: u16,
    pub port: u8,
    pub qp: u32,
    /// It goes before the older rules of its priority.
    pub is_lifo: bool,
    pub is_exclusive: bool,
    pub allows_loopback: bool,
    /// Only those of a regular rule count.
    pub specs: Vec<Spec>,
}

impl Rule {
    /// Fails on what a driver writes itself. A program chooses the specs: see [`Rule::flaw`].
    pub fn parse(inbox: &[u8], words: u32) -> Checked<Self> {
        const LIFO: u8 = 1 << 0;
        const EXCLUSIVE: u8 = 1 << 2;
        const ALLOWS_LOOPBACK: u8 = 1 << 3;
        let size = 4 * words as usize;
        require!(
            (CONTROL_SIZE..=inbox.len()).contains(&size) && inbox[size..].iter().all(|b| *b == 0),
            BadParameter,
            "the rule does not end after {words} words"
        );
        let kind = match inbox.byte(2) {
            0 => Kind::Regular,
            1 => Kind::AllDefault,
            3 => Kind::MulticastDefault,
            4 => Kind::ReceiveMirror,
            5 => Kind::SendMirror,
            6 => Kind::UnicastSniffer,
            7 => Kind::MulticastSniffer,
            other => return Err(violation!(BadParameter, "rule type {other}")),
        };
        let flags = inbox.byte(3);
        require!(
            flags & !(LIFO | EXCLUSIVE | ALLOWS_LOOPBACK) == 0
                && inbox.be32(4) >> 8 == 0
                && inbox.be32(8) & !MASK_24 == 0
                && inbox.be32(12) == 0,
            BadParameter,
            "the control segment has reserved bits, or names another function"
        );
        let (mut specs, mut rest) = (Vec::new(), &inbox[CONTROL_SIZE..size]);
        while !rest.is_empty() {
            let (spec, size) = Spec::parse(rest)?;
            specs.push(spec);
            rest = &rest[size..];
        }
        Ok(Self {
            kind,
            priority: inbox.be16(0),
            port: inbox.byte(7),
            qp: inbox.be24(8),
            is_lifo: flags & LIFO != 0,
            is_exclusive: flags & EXCLUSIVE != 0,
            allows_loopback: flags & ALLOWS_LOOPBACK != 0,
            specs,
        })
    }

    /// `mlx4_ib` passes on whatever specs a program gives it, in `MLX4_DOMAIN_UVERBS`.
    pub fn is_programs(&self) -> bool {
        self.priority >> 12 == 1
    }

    /// `mlx4_en` keeps its rules of `MLX4_DOMAIN_RFS` while their rings come and go.
    pub fn may_be_stale(&self) -> bool {
        self.priority >> 12 == 3
    }

    /// Why the card cannot match by these specs.
    pub fn flaw(&self) -> Option<&'static str> {
        use Spec::{Ethernet, InfiniBand, Ipv4, Ports, Vxlan};
        if self.kind != Kind::Regular {
            return None;
        }
        let network = match &self.specs[..] {
            [Ethernet { .. }, Vxlan { .. }, Ethernet { .. }, rest @ ..]
            // `__mlx4_ib_create_flow` puts an empty one before that of `mlx4_ib_steer_qp_reg`.
            | [InfiniBand { .. }, InfiniBand { .. }, rest @ ..]
            | [Ethernet { .. } | InfiniBand { .. }, rest @ ..] => rest,
            _ => return Some("its first spec is not of the link layer"),
        };
        if !matches!(network, [] | [Ipv4 { .. }] | [Ipv4 { .. }, Ports { .. }]) {
            return Some("its specs do not follow the layers");
        }
        let has_partial_mask = self.specs.iter().any(Spec::has_partial_mask);
        has_partial_mask.then_some("a mask covers part of a field")
    }

    pub fn is_for_tunnels(&self) -> bool {
        matches!(self.specs.get(1), Some(Spec::Vxlan { .. }))
    }

    /// Rules that match alike share an entry of the table, and each gets a copy.
    pub fn shares_entry_with(&self, other: &Self) -> bool {
        (self.kind, self.port) == (other.kind, other.port)
            && (self.kind != Kind::Regular
                || (self.priority == other.priority && self.specs == other.specs))
    }

    /// `tunnel` is the network identifier, and the headers within.
    pub fn matches(&self, outer: &Headers, tunnel: Option<(u32, &Headers)>) -> bool {
        let all = |specs: &[Spec], headers| specs.iter().all(|spec| spec.matches(headers));
        match (&self.specs[..], tunnel) {
            ([link, Spec::Vxlan { network }, rest @ ..], Some((id, inner))) => {
                link.matches(outer) && network.matches(id.into()) && all(rest, inner)
            }
            (specs, None) => all(specs, outer),
            _ => false,
        }
    }
}
