// SPDX-License-Identifier: GPL-2.0

//! An Ethernet port's frame size, flow control, VXLAN parser, LED and wake-on-LAN.

use crate::hw::{
    command::{Command, Opcode},
    layout::layout,
};

layout! {
    /// Firmware reads only the fields whose `changes_` bit is set.
    #[doc(alias = "mlx4_set_port_general_context")]
    struct GeneralSetup[0x28] {
        #[doc(alias = "MLX4_FLAG2_V_USER_MAC_MASK")]
        changes_user_mac: bool = 0x00[14];
        #[doc(alias = "MLX4_FLAG2_V_USER_MTU_MASK")]
        changes_user_mtu: bool = 0x00[13];
        #[doc(alias = "SET_PORT_GEN_PHV_VALID")]
        changes_service_tags: bool = 0x00[12];
        #[doc(alias = "MLX4_FLAG2_V_IGNORE_FCS_MASK")]
        changes_ignore_fcs: bool = 0x00[9];
        #[doc(alias = "SET_PORT_ROCE_2_FLAGS")]
        changes_roce_mode: bool = 0x00[4];
        #[doc(alias = "MLX4_FLAG_V_PPTX_MASK")]
        changes_send_pause: bool = 0x00[2];
        #[doc(alias = "MLX4_FLAG_V_PPRX_MASK")]
        changes_receive_pause: bool = 0x00[1];
        #[doc(alias = "MLX4_FLAG_V_MTU_MASK")]
        changes_frame_size: bool = 0x00[0];
        /// Besides version 1.
        #[doc(alias("roce_mode", "MLX4_SET_PORT_ROCE_V1_V2"))]
        takes_roce_v2: bool = 0x04[29];
        ignore_fcs: bool = 0x04[24];
        /// With the headers and the FCS.
        #[doc(alias = "mtu")]
        frame_size: u16 = 0x06;
        #[doc(alias = "pptx")]
        send_pause: bool = 0x08[31];
        #[doc(alias = "pfctx")]
        send_priorities: u8 = 0x09;
        #[doc(alias = "pprx")]
        receive_pause: bool = 0x0c[31];
        #[doc(alias = "pfcrx")]
        receive_priorities: u8 = 0x0d;
        #[doc(alias = "phv_en")]
        service_tags: bool = 0x14[31];
        /// Firmware only shows this and the next field, to a management controller.
        user_mtu: u16 = 0x1a;
        user_mac: [u8; 6] = 0x1e;
    }

    #[doc(alias = "mlx4_set_port_vxlan_context")]
    struct VxlanSetup[0x08] {
        #[doc(alias = "VXLAN_ENABLE_MODIFY")]
        changes_parsing: bool = 0x04[31];
        #[doc(alias = "VXLAN_STEERING_MODIFY")]
        changes_steering: bool = 0x04[30];
        #[doc(alias = "VXLAN_ENABLE")]
        parses: bool = 0x04[15];
        #[doc(alias = "VXLAN_STEER_BY_OUTER_MAC")]
        steers_by_outer_mac: bool = 0x04[0];
    }

    /// The reply to MOD_STAT_CFG's query of a port.
    struct PortIdentity[0x20] {
        #[doc(alias = "MOD_STAT_CFG_GUID_H")]
        guid_high: u32 = 0x14;
        #[doc(alias = "MOD_STAT_CFG_GUID_L")]
        guid_low: u32 = 0x1c;
    }
}

/// The parts of an Ethernet port that SET_PORT writes.
#[derive(Clone, Copy)]
pub(super) enum Part {
    #[doc(alias = "MLX4_SET_PORT_GENERAL")]
    General = 0,
    #[doc(alias = "MLX4_SET_PORT_RQP_CALC")]
    QpFormula = 1,
    #[doc(alias = "MLX4_SET_PORT_MAC_TABLE")]
    MacTable = 2,
    #[doc(alias = "MLX4_SET_PORT_VLAN_TABLE")]
    VlanTable = 3,
    #[doc(alias = "MLX4_SET_PORT_GID_TABLE")]
    Gids = 5,
    #[doc(alias = "MLX4_SET_PORT_PRIO2TC")]
    Classes = 8,
    #[doc(alias = "MLX4_SET_PORT_SCHEDULER")]
    Schedule = 9,
    #[doc(alias = "MLX4_SET_PORT_VXLAN")]
    Vxlan = 0xb,
    #[doc(alias = "MLX4_SET_PORT_ROCE_ADDR")]
    GidsWithVersions = 0xd,
}

pub(super) fn set_port(port: u8, part: Part, input: &[u8]) -> Command<'_> {
    #[doc(alias = "MLX4_SET_PORT_ETH_OPCODE")]
    const ETHERNET: u8 = 1;
    Command::new(Opcode::SetPort)
        .opcode_modifier(ETHERNET)
        .input_modifier(((part as u32) << 8) | u32::from(port))
        .mailbox(input)
}

pub(crate) fn configure(port: u8, setup: &GeneralSetup) -> Command<'_> {
    set_port(port, Part::General, setup.as_bytes())
}

pub(crate) fn configure_vxlan(port: u8, setup: &VxlanSetup) -> Command<'_> {
    set_port(port, Part::Vxlan, setup.as_bytes())
}

/// Starts the blinking of the port's LED, for as long as firmware allows, or ends it.
#[doc(alias = "mlx4_SET_PORT_BEACON")]
pub(crate) fn blink(port: u8, on: bool) -> Command<'static> {
    const BEACON: u8 = 4;
    let seconds: &[u8; 4] = if on { &[0, 0, 0xff, 0xff] } else { &[0; 4] };
    Command::new(Opcode::SetPort)
        .opcode_modifier(BEACON)
        .input_modifier(port.into())
        .mailbox(seconds)
}

#[doc(alias = "mlx4_get_phys_port_id")]
pub(crate) fn query_identity(port: u8) -> Command<'static, PortIdentity> {
    Command::new(Opcode::ModStatCfg)
        .opcode_modifier(2)
        .input_modifier(u32::from(port) << 8)
}

/// The bits of a wake-on-LAN word that let a magic packet wake the host.
#[doc(alias("MLX4_EN_WOL_ENABLED", "MLX4_EN_WOL_MAGIC"))]
pub(crate) const WAKE_ON_MAGIC: u64 = 3 << 61;

fn wake_on_lan<R>(port: u8) -> Command<'static, R> {
    #[doc(alias = "MLX4_WOL_SETUP_MODE")]
    const MODE: u32 = 5 << 28;
    Command::new(Opcode::ModStatCfg).input_modifier(MODE | (u32::from(port) << 8))
}

pub(crate) fn read_wake_on_lan(port: u8) -> Command<'static, u64> {
    wake_on_lan(port).opcode_modifier(3)
}

pub(crate) fn write_wake_on_lan(port: u8, word: u64) -> Command<'static> {
    #[doc(alias = "MLX4_EN_WOL_DO_MODIFY")]
    const MODIFY: u64 = 1 << 63;
    wake_on_lan(port)
        .opcode_modifier(1)
        .immediate(word | MODIFY)
}
