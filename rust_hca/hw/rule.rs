// SPDX-License-Identifier: GPL-2.0

//! The rules of device-managed flow steering: a head, and a pattern for each layer of a packet.

use super::{
    command::{Command, Opcode},
    ethernet::Mac,
    layout::{layout, low_bits},
    multicast::Mgid,
};
use core::ops::Range;
use kernel::prelude::*;

/// The lower number wins, and each of these has 4096.
pub(crate) mod priority {
    #[doc(alias = "MLX4_DOMAIN_UVERBS")]
    pub(crate) const PROGRAMS: u16 = 0x1000;
    #[doc(alias = "MLX4_DOMAIN_ETHTOOL")]
    pub(crate) const ETHTOOL: u16 = 0x2000;
    #[doc(alias = "MLX4_DOMAIN_RFS")]
    pub(crate) const RFS: u16 = 0x3000;
    #[doc(alias = "MLX4_DOMAIN_NIC")]
    pub(crate) const ADDRESSES: u16 = 0x5000;
    #[doc(alias = "MLX4_IB_FLOW_MAX_PRIO")]
    pub(crate) const LAST_WITHIN: u16 = 0xfff;
}

/// Which packets a rule sees.
#[derive(Clone, Copy, PartialEq)]
#[doc(alias = "mlx4_net_trans_promisc_mode")]
pub(crate) enum RuleKind {
    Regular = 0,
    /// Those that match no regular rule.
    Default = 1,
    MulticastDefault = 3,
    /// It gets a copy, as do the next three.
    MirrorReceived = 4,
    MirrorSent = 5,
    SniffUnicast = 6,
    SniffMulticast = 7,
}

layout! {
    #[doc(alias = "mlx4_net_trans_rule_hw_ctrl")]
    struct RuleHead[0x10] {
        #[doc(alias = "prio")]
        priority: u16 = 0x00;
        #[doc(alias = "type")]
        kind: u8 = 0x02;
        #[doc(alias = "allow_loopback")]
        takes_loopback: bool = 0x00[3];
        /// No other QP may have the same rule.
        exclusive: bool = 0x00[2];
        #[doc(alias("queue_mode", "MLX4_NET_TRANS_Q_LIFO"))]
        newest_first: bool = 0x00[0];
        port: u8 = 0x07;
        #[doc(alias = "qpn")]
        qp: u32 = 0x08[23:0];
    }

    #[doc(alias = "mlx4_net_trans_rule_hw_eth")]
    struct EthernetPattern[0x30] {
        #[doc(alias = "dst_mac")]
        destination: [u8; 6] = 0x0a;
        destination_mask: [u8; 6] = 0x12;
        #[doc(alias = "ether_type_enable")]
        has_protocol: bool = 0x28[16];
        #[doc(alias = "ether_type")]
        protocol: u16 = 0x2a;
        vlan_tag_mask: u16 = 0x2c;
        vlan_tag: u16 = 0x2e;
    }

    #[doc(alias = "mlx4_net_trans_rule_hw_ib")]
    struct InfiniBandPattern[0x30] {
        #[doc(alias = "l3_qpn")]
        qp: u32 = 0x08;
        qp_mask: u32 = 0x0c;
        #[doc(alias = "dst_gid")]
        destination: [u8; 16] = 0x10;
        destination_mask: [u8; 16] = 0x20;
    }

    #[doc(alias = "mlx4_net_trans_rule_hw_ipv4")]
    struct Ipv4Pattern[0x18] {
        destination: u32 = 0x08;
        destination_mask: u32 = 0x0c;
        source: u32 = 0x10;
        source_mask: u32 = 0x14;
    }

    #[doc(alias = "mlx4_net_trans_rule_hw_tcp_udp")]
    struct PortPattern[0x18] {
        destination: u16 = 0x0a;
        destination_mask: u16 = 0x0e;
        source: u16 = 0x12;
        source_mask: u16 = 0x16;
    }
}

impl RuleHead {
    pub(crate) fn new(kind: RuleKind, priority: u16, port: u8, qp: u32) -> Self {
        *Self::default()
            .set_kind(kind as u8)
            .set_priority(priority)
            .set_port(port)
            .set_qp(low_bits(qp))
    }
}

impl EthernetPattern {
    pub(crate) fn to(destination: Mac) -> Self {
        *Self::default()
            .set_destination(destination)
            .set_destination_mask([0xff; 6])
    }
}

/// What a rule asks of one layer.
#[derive(Clone, Copy)]
pub(crate) enum Pattern {
    Ethernet(EthernetPattern),
    InfiniBand(InfiniBandPattern),
    Ipv4(Ipv4Pattern),
    Tcp(PortPattern),
    Udp(PortPattern),
    /// With any network id.
    Vxlan,
}

impl Pattern {
    pub(crate) fn group(gid: &Mgid) -> Self {
        let mut pattern = InfiniBandPattern::default();
        Self::InfiniBand(
            *pattern
                .set_destination(*gid)
                .set_destination_mask([0xff; 16]),
        )
    }

    /// Datagrams for the QP `number`.
    pub(crate) fn datagrams_for(number: u32) -> Self {
        #[doc(alias = "MLX4_IB_FLOW_QPN_MASK")]
        const WHOLE_NUMBER: u32 = 0xff_ffff;
        Self::InfiniBand(
            *InfiniBandPattern::default()
                .set_qp(number)
                .set_qp_mask(WHOLE_NUMBER),
        )
    }

    /// Each is a value and its mask.
    pub(crate) fn ipv4(source: (u32, u32), destination: (u32, u32)) -> Self {
        let mut pattern = Ipv4Pattern::default();
        pattern.set_source(source.0).set_source_mask(source.1);
        Self::Ipv4(
            *pattern
                .set_destination(destination.0)
                .set_destination_mask(destination.1),
        )
    }

    /// As [`Self::ipv4`].
    pub(crate) fn ports(is_tcp: bool, source: (u16, u16), destination: (u16, u16)) -> Self {
        let mut pattern = PortPattern::default();
        pattern.set_source(source.0).set_source_mask(source.1);
        pattern
            .set_destination(destination.0)
            .set_destination_mask(destination.1);
        if is_tcp {
            Self::Tcp(pattern)
        } else {
            Self::Udp(pattern)
        }
    }

    /// What takes the VXLAN packets for `destination`, which a rule for that address alone misses.
    #[doc(alias = "mlx4_tunnel_steer_add")]
    pub(crate) fn tunnels_to(destination: Mac) -> [Self; 3] {
        let (outer, inner) = (EthernetPattern::to(destination), EthernetPattern::default());
        [Self::Ethernet(outer), Self::Vxlan, Self::Ethernet(inner)]
    }

    #[doc(alias = "__sw_id_hw")]
    fn id_and_bytes(&self) -> (u16, &[u8]) {
        match self {
            Self::Ethernet(pattern) => (0xe001, pattern.as_bytes()),
            Self::Ipv4(pattern) => (0xe002, pattern.as_bytes()),
            Self::Tcp(pattern) => (0xe004, pattern.as_bytes()),
            Self::InfiniBand(pattern) => (0xe005, pattern.as_bytes()),
            Self::Udp(pattern) => (0xe006, pattern.as_bytes()),
            Self::Vxlan => (0xe008, &[0; 0x10]),
        }
    }
}

/// The input of [`attach`]. Each pattern starts with its length in words, and its id.
pub(crate) fn encode(head: &RuleHead, patterns: &[Pattern]) -> Result<KVec<u8>> {
    let mut rule = KVec::new();
    rule.extend_from_slice(head.as_bytes(), GFP_KERNEL)?;
    for (id, bytes) in patterns.iter().map(Pattern::id_and_bytes) {
        let [high, low] = id.to_be_bytes();
        rule.extend_from_slice(&[(bytes.len() / 4) as u8, 0, high, low], GFP_KERNEL)?;
        rule.extend_from_slice(&bytes[4..], GFP_KERNEL)?;
    }
    Ok(rule)
}

/// The reply is the id for [`detach`].
pub(crate) fn attach(rule: &[u8]) -> Command<'_, u64> {
    Command::new(Opcode::QpFlowSteeringAttach)
        .input_modifier((rule.len() / 4) as u32)
        .mailbox(rule)
}

pub(crate) fn detach(id: u64) -> Command<'static> {
    Command::new(Opcode::QpFlowSteeringDetach).immediate(id)
}

/// InfiniBand unicast for these QPs goes through the rules from now on.
pub(crate) fn steer_datagrams(numbers: Range<u32>) -> Command<'static> {
    Command::new(Opcode::FlowSteeringIbUcQpRange)
        .immediate((u64::from(numbers.start) << 32) | u64::from(numbers.end - 1))
}
