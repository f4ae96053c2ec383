// SPDX-License-Identifier: MIT OR Apache-2.0

//! Device-managed steering on port 1, with room for 16 rules.

use super::boot::{init_hca, TABLES};
use super::*;

pub const PROGRAM: u16 = 0x1000;
pub const ETHTOOL: u16 = 0x2000;
pub const RFS: u16 = 0x3000;
pub const NIC: u16 = 0x5000;
pub const ALLOWS_LOOPBACK: u8 = 8;

pub fn managed_init_hca() -> Vec<u8> {
    let mut inbox = init_hca();
    inbox[0x17] |= 0x40;
    inbox[0xc0..0xe0].fill(0);
    inbox.put64(0x1d0, TABLES + 0xea000);
    (inbox[0x1e3], inbox[0x1eb]) = (9, 4);
    inbox.put64(0x1f0, 0x0006_0008_0006_0008);
    inbox
}

fn spec(id: u16, size: usize) -> Vec<u8> {
    let mut spec = vec![0; size];
    spec.put32(0, ((size as u32) << 22) | u32::from(id));
    spec
}

/// `None` matches any address.
pub fn to_mac(mac: Option<[u8; 6]>) -> Vec<u8> {
    let mut spec = spec(0xe001, 48);
    if let Some(mac) = mac {
        spec.put(10, &[&mac[..], &[0, 0], &[0xff; 6]].concat());
    }
    spec
}

pub fn to_ip(address: [u8; 4]) -> Vec<u8> {
    let mut spec = spec(0xe002, 24);
    spec.put(8, &[address, [0xff; 4]].concat());
    spec
}

pub fn to_udp_port(port: u16) -> Vec<u8> {
    let mut spec = spec(0xe006, 24);
    spec.put16(10, port);
    spec.put16(14, 0xffff);
    spec
}

pub fn to_qp(qp: u32) -> Vec<u8> {
    let mut spec = spec(0xe005, 48);
    spec.put32(8, qp);
    spec.put32(12, 0xff_ffff);
    spec
}

pub fn to_group(gid: [u8; 16]) -> Vec<u8> {
    let mut spec = spec(0xe005, 48);
    spec.put(16, &[gid, [0xff; 16]].concat());
    spec
}

pub fn any_vxlan() -> Vec<u8> {
    spec(0xe008, 16)
}

/// A regular rule, which allows loopback.
pub fn rule(priority: u16, qp: u32, specs: &[Vec<u8>]) -> Vec<u8> {
    let mut rule = vec![0; 16];
    rule.put16(0, priority);
    (rule[3], rule[7]) = (ALLOWS_LOOPBACK, 1);
    rule.put32(8, qp);
    [rule, specs.concat()].concat()
}

pub fn attach(rule: &[u8]) -> Command {
    command(QP_FLOW_STEERING_ATTACH, rule.len() as u32 / 4).inbox(rule)
}

pub fn detach(id: u64) -> Command {
    command(QP_FLOW_STEERING_DETACH, 0).input(id)
}

impl Rig {
    pub fn managed(profile: &str) -> Self {
        Self::linked_with(profile, &managed_init_hca())
    }

    /// On card 0. Returns its id.
    #[track_caller]
    pub fn add_rule(&mut self, rule: &[u8]) -> u64 {
        self.ok(0, attach(rule)).immediate
    }

    /// The status of a command on card 0 that breaks no rule.
    #[track_caller]
    pub fn status_of(&mut self, command: Command) -> u8 {
        let status = self.run(0, command).status;
        self.expect(&[]);
        status
    }
}
