// SPDX-License-Identifier: GPL-2.0

//! Commands that query, configure, open and close a port.

use super::{
    command::{Command, Opcode},
    layout::layout,
};

/// The most ports that a card of this family has.
#[doc(alias = "MLX4_MAX_PORTS")]
pub(crate) const MAX_PORTS: u8 = 2;

layout! {
    /// The reply to QUERY_PORT.
    #[doc(alias("mlx4_port_cap", "mlx4_en_query_port_context"))]
    struct PortCapabilities[0x20] {
        link_up: bool = 0x00[31];
        #[doc(alias = "MLX4_EN_ANC_MASK")]
        has_negotiated: bool = 0x00[30];
        #[doc(alias("supported_port_types", "QUERY_PORT_SUPPORTED_TYPE_OFFSET"))]
        infiniband: bool = 0x00[24];
        #[doc(alias("supported_port_types", "QUERY_PORT_SUPPORTED_TYPE_OFFSET"))]
        ethernet: bool = 0x00[25];
        #[doc(alias = "suggested_type")]
        prefers_ethernet: bool = 0x00[27];
        /// The port's type should follow what is at the other end of the cable.
        #[doc(alias = "default_sense")]
        senses: bool = 0x00[28];
        #[doc(alias("max_gids", "QUERY_PORT_MAX_GID_PKEY_OFFSET"))]
        log_gids: u8 = 0x07[7:4];
        #[doc(alias("max_pkeys", "QUERY_PORT_MAX_GID_PKEY_OFFSET"))]
        log_pkeys: u8 = 0x07[3:0];

        // Of an Ethernet port.
        #[doc(alias = "MLX4_EN_AUTONEG_MASK")]
        negotiates: bool = 0x00[23];
        #[doc(alias("eth_mtu", "QUERY_PORT_ETH_MTU_OFFSET"))]
        max_ethernet_mtu: u16 = 0x02;
        #[doc(alias = "link_speed")]
        speed_code: u8 = 0x05;
        #[doc(alias("log_max_vlans", "QUERY_PORT_MAX_MACVLAN_OFFSET"))]
        log_vlans: u8 = 0x0a[7:4];
        #[doc(alias("log_max_macs", "QUERY_PORT_MAX_MACVLAN_OFFSET"))]
        log_macs: u8 = 0x0a[3:0];
        /// Zero stands for all eight.
        #[doc(alias("max_tc_eth", "QUERY_PORT_MAX_VL_OFFSET"))]
        traffic_classes: u8 = 0x0b[7:4];
        #[doc(alias("def_mac", "QUERY_PORT_MAC_OFFSET"))]
        mac: [u8; 6] = 0x12;
        #[doc(alias = "trans_type")]
        transceiver: u8 = 0x18;
    }

    /// The input of SET_PORT for an InfiniBand port.
    #[doc(alias("mlx4_SET_PORT", "mlx4_ib_SET_PORT"))]
    struct PortSetup[0x08] {
        #[doc(alias = "MLX4_CHANGE_PORT_MTU_CAP")]
        change_mtu: bool = 0x00[22];
        #[doc(alias = "MLX4_CHANGE_PORT_VL_CAP")]
        change_lanes: bool = 0x00[21];
        #[doc(alias = "MLX4_SET_PORT_MTU_CAP")]
        mtu: u32 = 0x00[15:12];
        /// The number of data virtual lanes.
        #[doc(alias = "MLX4_SET_PORT_VL_CAP")]
        lanes: u32 = 0x00[7:4];
        #[doc(alias = "reset_qkey_viols")]
        reset_qkey_violations: bool = 0x00[0];
        #[doc(alias("cap_mask", "ib_port_def_cap"))]
        capability_mask: u32 = 0x04;
    }
}

impl PortCapabilities {
    /// Of an Ethernet link that is up.
    pub(crate) fn megabits(&self) -> Option<u32> {
        #[doc(alias = "MLX4_EN_SPEED_MASK")]
        const SPEED_BITS: u8 = 0x6f;
        match self.speed_code() & SPEED_BITS {
            0x04 => Some(100),
            0x02 => Some(1_000),
            0x00 | 0x01 => Some(10_000),
            0x08 => Some(20_000),
            0x40 => Some(40_000),
            0x20 => Some(56_000),
            _ => None,
        }
    }
}

/// The largest payload of an InfiniBand port's packets.
#[derive(Clone, Copy, PartialEq, Eq)]
#[doc(alias("ib_mtu", "port_ib_mtu"))]
pub(crate) struct Mtu(u32);

impl Mtu {
    pub(crate) const LARGEST: Self = Self(5);

    pub(crate) fn from_bytes(bytes: u32) -> Option<Self> {
        (1..=Self::LARGEST.0)
            .map(Self)
            .find(|mtu| mtu.bytes() == bytes)
    }

    pub(crate) fn bytes(self) -> u32 {
        128 << self.0
    }

    pub(crate) fn code(self) -> u32 {
        self.0
    }
}

/// SENSE_PORT's replies. Any other means that nothing is connected.
#[doc(alias = "MLX4_PORT_TYPE_IB")]
pub(crate) const SENSED_INFINIBAND: u64 = 1;
#[doc(alias = "MLX4_PORT_TYPE_ETH")]
pub(crate) const SENSED_ETHERNET: u64 = 2;

fn command<'a, R>(opcode: Opcode, port: u8) -> Command<'a, R> {
    Command::new(opcode).input_modifier(port.into())
}

pub(crate) fn query(port: u8) -> Command<'static, PortCapabilities> {
    command(Opcode::QueryPort, port)
}

pub(crate) fn sense(port: u8) -> Command<'static, u64> {
    command(Opcode::SensePort, port)
}

pub(crate) fn configure(port: u8, setup: &PortSetup) -> Command<'_> {
    command(Opcode::SetPort, port).mailbox(setup.as_bytes())
}

pub(crate) fn open(port: u8) -> Command<'static> {
    command(Opcode::InitPort, port)
}

pub(crate) fn close(port: u8) -> Command<'static> {
    command(Opcode::ClosePort, port)
}
