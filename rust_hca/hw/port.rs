// SPDX-License-Identifier: GPL-2.0

//! Commands that query, configure, open and close a port.

use super::{
    command::{Command, Opcode},
    layout::layout,
};

/// The most ports that a card of this family has.
pub(crate) const MAX_PORTS: u8 = 2;

layout! {
    /// The reply to QUERY_PORT.
    struct PortCapabilities[0x10] {
        infiniband: bool = 0x00[24];
        ethernet: bool = 0x00[25];
        prefers_ethernet: bool = 0x00[27];
        /// The port's type should follow what is at the other end of the cable.
        senses: bool = 0x00[28];
        log_gids: u8 = 0x07[7:4];
        log_pkeys: u8 = 0x07[3:0];
    }

    /// The input of SET_PORT for an InfiniBand port.
    struct PortSetup[0x08] {
        change_mtu: bool = 0x00[22];
        change_lanes: bool = 0x00[21];
        mtu: u32 = 0x00[15:12];
        /// The number of data virtual lanes.
        lanes: u32 = 0x00[7:4];
        reset_qkey_violations: bool = 0x00[0];
        capability_mask: u32 = 0x04;
    }
}

impl PortSetup {
    pub(crate) const MTU_4096: u32 = 5;
}

/// SENSE_PORT's replies. Any other means that nothing is connected.
pub(crate) const SENSED_INFINIBAND: u64 = 1;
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
    command(Opcode::ClosePort, port).closing()
}
