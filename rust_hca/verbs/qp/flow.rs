// SPDX-License-Identifier: GPL-2.0

//! Turns a program's flow into the card's steering rules.

use crate::{
    device::{Rule, SteeringMode},
    hw::{
        ethernet::Mac,
        rule::{priority, EthernetPattern, Pattern, RuleHead, RuleKind},
    },
    kernel_ext::rdma::{
        flow::{FlowInit, FlowKind, FlowOps, FlowSpec},
        udata::UData,
    },
    verbs::provider::IbDevice,
};
use kernel::prelude::*;

/// Only the bit that tells multicast from unicast.
const MULTICAST_BIT: Mac = [1, 0, 0, 0, 0, 0];

fn pattern(spec: &FlowSpec, qp: u32) -> Result<Pattern> {
    let port = |value, mask| (u16::from_be(value), u16::from_be(mask));
    let address = |value, mask| (u32::from_be(value), u32::from_be(mask));
    Ok(match spec {
        // As under `mlx4_ib`, the source address and the protocol are not compared.
        FlowSpec::Ethernet(spec) => Pattern::Ethernet(
            *EthernetPattern::default()
                .set_destination(spec.val.dst_mac)
                .set_destination_mask(spec.mask.dst_mac)
                .set_vlan_tag(u16::from_be(spec.val.vlan_tag))
                .set_vlan_tag_mask(u16::from_be(spec.mask.vlan_tag)),
        ),
        FlowSpec::InfiniBand => Pattern::datagrams_for(qp),
        FlowSpec::Ipv4(spec) => {
            let (value, mask) = (&spec.val, &spec.mask);
            if mask.proto | mask.tos | mask.ttl | mask.flags != 0 {
                return Err(EINVAL);
            }
            Pattern::ipv4(
                address(value.src_ip, mask.src_ip),
                address(value.dst_ip, mask.dst_ip),
            )
        }
        FlowSpec::Tcp(ports) | FlowSpec::Udp(ports) => Pattern::ports(
            matches!(spec, FlowSpec::Tcp(_)),
            port(ports.val.src_port, ports.mask.src_port),
            port(ports.val.dst_port, ports.mask.dst_port),
        ),
    })
}

impl IbDevice {
    /// The card copies packets only as a whole: all multicast, all unicast, or both.
    fn copying_kinds(&self, init: &FlowInit) -> Result<&'static [RuleKind]> {
        const BOTH: &[RuleKind] = &[RuleKind::SniffMulticast, RuleKind::SniffUnicast];
        let can_copy = self.hca.capabilities().sniffer_rules()
            && self.hca.steering() != SteeringMode::StaticRules;
        if !can_copy || init.kind != FlowKind::Normal || init.priority != 0 {
            return Err(EOPNOTSUPP);
        }
        match &*init.specs {
            [] => Ok(BOTH),
            [FlowSpec::Ethernet(spec)] => match spec.mask.dst_mac {
                [0, 0, 0, 0, 0, 0] => Ok(BOTH),
                MULTICAST_BIT if spec.val.dst_mac[0] & 1 != 0 => Ok(&[RuleKind::SniffMulticast]),
                MULTICAST_BIT => Ok(&[RuleKind::SniffUnicast]),
                _ => Err(EINVAL),
            },
            [_] => Err(EINVAL),
            _ => Err(EOPNOTSUPP),
        }
    }
}

impl FlowOps for IbDevice {
    type Flow = KVec<Rule>;

    fn create_flow(&self, qp: &Self::Qp, init: &FlowInit, udata: &UData<'_>) -> Result<KVec<Rule>> {
        udata.no_request()?;
        let kinds = match init.kind {
            _ if init.copies => self.copying_kinds(init)?,
            FlowKind::Normal => &[RuleKind::Regular],
            FlowKind::Default => &[RuleKind::Default],
            FlowKind::MulticastDefault => &[RuleKind::MulticastDefault],
            FlowKind::Sniffer => &[RuleKind::MirrorReceived, RuleKind::MirrorSent],
        };
        if init.priority > priority::LAST_WITHIN {
            return Err(EINVAL);
        }

        let (number, port) = (qp.control.lock().qp.number(), init.port.try_into()?);
        let mut patterns = KVec::new();
        // Firmware wants a link layer first, and ignores the QP in this one.
        let is_ethernet = |spec| matches!(spec, &FlowSpec::Ethernet(_));
        if self.roce_port(init.port).is_none() && !init.specs.iter().any(is_ethernet) {
            patterns.push(Pattern::datagrams_for(0), GFP_KERNEL)?;
        }
        for spec in &init.specs {
            patterns.push(pattern(spec, number)?, GFP_KERNEL)?;
        }

        let head = |kind| RuleHead::new(kind, priority::PROGRAMS | init.priority, port, number);
        let mut rules = KVec::new();
        for kind in kinds {
            rules.push(Rule::new(&self.hca, &head(*kind), &patterns)?, GFP_KERNEL)?;
        }
        if let ([RuleKind::Regular], [FlowSpec::Ethernet(spec)], true) =
            (kinds, &*init.specs, self.hca.has_tunnel_rules())
        {
            let mut head = head(RuleKind::Regular);
            let patterns = Pattern::tunnels_to(spec.val.dst_mac);
            rules.push(
                Rule::new(&self.hca, head.set_takes_loopback(true), &patterns)?,
                GFP_KERNEL,
            )?;
        }
        Ok(rules)
    }
}
