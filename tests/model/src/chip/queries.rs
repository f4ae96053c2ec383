// SPDX-License-Identifier: MIT OR Apache-2.0

//! What firmware reports about itself and the device.

use super::Chip;
use crate::bytes::Fields;
use crate::command::{Command, Outcome, Reply};
use crate::memory::Table;
use crate::profile::{self, Profile, Protocol};

/// Registers of BAR 0 that a driver learns of from firmware.
pub const ERROR_BUFFER: u64 = 0x1f020;
/// Chosen.
pub const HEALTH_BUFFER: u64 = 0x1e000;
pub const ERROR_WORDS: u32 = 16;
/// Chosen.
pub const CLOCK: u64 = 0x78f50;
pub const CLEAR_INTERRUPT: u64 = 0xf0058;
/// The card's bit in the clear-interrupt register. Chosen.
pub const INTERRUPT_PIN: u8 = 5;

pub(super) const OUTBOX_SIZE: usize = 0x100;
pub(super) const MTU_4096: u8 = 5;

pub(super) fn log2(count: u32) -> u8 {
    count.next_power_of_two().ilog2() as u8
}

fn capability_flags(profile: &Profile) -> u64 {
    const TRANSPORTS: u64 = 0xf;
    const SRQ: u64 = 1 << 6;
    const IPOIB_CHECKSUM: u64 = 1 << 7;
    const KEY_VIOLATION_COUNTERS: u64 = 3 << 8;
    const DUAL_PROTOCOL: u64 = 1 << 12;
    const LARGE_LSO_HEADERS: u64 = 1 << 15;
    const MEMORY_WINDOWS: u64 = 1 << 16;
    const PATH_MIGRATION: u64 = 1 << 17;
    const ATOMICS: u64 = 1 << 18;
    const AV_PORT_CHECK: u64 = 1 << 20;
    const UD_MULTICAST: u64 = 1 << 21;
    const ROCE: u64 = 1 << 30;
    const WAKE_ON_LAN: u64 = 3 << 37;
    const VEP_STEERING: u64 = 3 << 41;
    const COUNTERS: u64 = 1 << 48;
    const PORT_SENSING: u64 = 1 << 55;
    const PORT_EVENTS: u64 = 1 << 59;
    const LARGE_ENTRIES: u64 = 3 << 61;

    // Unicast loopback, FCS control, RSS on UDP and on fragments, and ETS.
    const ETHERNET_OPTIONS: u64 = (1 << 32) | (1 << 34) | (1 << 40) | (1 << 52) | (1 << 53);

    let has_port = |protocol| profile.protocols.contains(&protocol);
    let common = TRANSPORTS
        | SRQ
        | IPOIB_CHECKSUM
        | KEY_VIOLATION_COUNTERS
        | LARGE_LSO_HEADERS
        | PATH_MIGRATION
        | ATOMICS
        | AV_PORT_CHECK
        | UD_MULTICAST;
    [
        (profile.third_generation, MEMORY_WINDOWS | COUNTERS),
        (profile.ethernet.b0_steering, VEP_STEERING),
        (
            profile.ethernet.wake_on_lan && profile.can_do_ethernet(),
            WAKE_ON_LAN,
        ),
        (profile.roce_version() > 0, ROCE),
        (profile.port_events, PORT_EVENTS),
        (profile.large_entries, LARGE_ENTRIES),
        (
            profile.mixed_ports || profile.can_do_ethernet(),
            DUAL_PROTOCOL,
        ),
        // ConnectX and ConnectX-2 sense ports without saying so.
        (
            profile.third_generation && has_port(Protocol::Vpi),
            PORT_SENSING,
        ),
        (profile.late_firmware, PORT_SENSING | ETHERNET_OPTIONS),
    ]
    .iter()
    .filter(|(offered, _)| *offered)
    .fold(common, |flags, (_, extra)| flags | extra)
}

fn put_object_limits(outbox: &mut [u8], profile: &Profile) {
    outbox.put8(0x10, profile::LOG_MAX_WQES);
    outbox.put8(0x11, profile::LOG_MAX_WQES);
    outbox.put8(0x12, log2(profile::RESERVED_QPS));
    outbox.put8(0x13, profile.log_max_qps);
    outbox.put8(0x14, log2(profile::RESERVED_SRQS) << 4);
    outbox.put8(0x15, profile::LOG_MAX_OBJECTS);
    outbox.put8(0x19, profile::LOG_MAX_CQES);
    outbox.put8(0x1a, log2(profile::RESERVED_CQS));
    outbox.put8(0x1b, profile::LOG_MAX_OBJECTS);
    outbox.put8(0x1d, profile::LOG_MAX_OBJECTS); // MPTs: chosen
    outbox.put8(0x1e, log2(profile.reserved_eqs));
    outbox.put8(0x1f, profile::LOG_MAX_EQS);
    outbox.put8(0x20, log2(profile.reserved_mtts) << 4);
    outbox.put8(0x21, 64); // log2 of the largest region: chosen
    outbox.put8(0x22, log2(profile.reserved_mpts));
    outbox.put8(0x23, 32); // log2 of the MTT entries: chosen
    outbox.put8(0x29, 7); // log2 of the reads that a QP can have in flight: chosen
    outbox.put8(0x2b, 7); // the same as a responder: chosen
    outbox.put8(0x2f, 31); // the same for the card: chosen
    outbox.put8(0x61, profile.log_max_pds); // log2 of the QPs in a multicast group
    outbox.put8(0x63, 16); // log2 of the multicast groups: chosen
    outbox.put8(0x64, (profile::RESERVED_PDS as u8) << 4);
    outbox.put8(0x65, profile.log_max_pds);
    outbox.put8(0x67, 16); // log2 of the XRC domains: chosen
}

fn put_data_path_limits(outbox: &mut [u8], profile: &Profile) {
    outbox.put8(0x2d, 17); // log2 of the largest segmentation offload
    outbox.put8(0x35, 15); // ACK delay
    outbox.put8(0x36, (MTU_4096 << 4) | profile.width_capability);
    outbox.put8(0x37, 0x80 | profile.ports);
    outbox.put8(0x38, profile::LOG_MAX_MESSAGE);
    outbox.put8(0x3b, log2(profile.gids.into()));
    outbox.put16(0x3c, profile::STATIC_RATES);
    outbox.put8(0x3f, log2(profile.pkeys.into()));
    outbox.put8(0x48, (profile.reserved_uars as u8) << 4);
    outbox.put8(0x49, profile.log_uars + 12 - 20);
    outbox.put8(0x4b, profile.log_min_page);
    if profile.blueflame {
        outbox.put(
            0x4c,
            &[0x80, 9, profile.log_blueflame_registers, profile.log_uars],
        );
    }
    outbox.put8(0x51, 62); // scatter entries and bytes of a send descriptor
    outbox.put16(0x52, 1008);
    outbox.put8(0x55, 32); // the same for a receive descriptor
    outbox.put16(0x56, 512);
}

/// CONFIG_DEV and port remapping are among the memory flags.
fn put_late_features(outbox: &mut [u8], profile: &Profile) {
    const UPDATE_QP: u32 = 1 << 16;
    const LOOPBACK_UPDATES: u32 = 1 << 18;
    const LOOPBACK_SOURCE_CHECK: u32 = 1 << 19;
    const SPOOF_CHECK: u32 = 1 << 20;
    const SOFTWARE_CQ_INIT: u32 = 1 << 23; // chosen: it is newer than the logs
    const VLAN_CONTROL: u32 = 1 << 26;
    const FLOW_STATISTICS: u32 = 1 << 28;
    const BACKPLANE_AUTONEGOTIATION: u32 = 1 << 0;
    const RECOVERABLE_ERROR_EVENTS: u32 = 1 << 7;
    const MAC_REASSIGNMENT: u32 = 1 << 22;

    outbox.put16(0x26, profile::SYSTEM_EQS);
    outbox.put8(0x2e, 0x30 | profile::LOG_MAX_RSS_QPS); // RSS by XOR and Toeplitz, and log2 of its table
    outbox.put8(0x34, 0x80); // port beacon
    outbox.put32(
        0x70,
        UPDATE_QP
            | (u32::from(profile.ethernet.loopback_updates) * LOOPBACK_UPDATES)
            | LOOPBACK_SOURCE_CHECK
            | SPOOF_CHECK
            | SOFTWARE_CQ_INIT
            | VLAN_CONTROL
            | FLOW_STATISTICS,
    );
    outbox.put8(0x7a, 0xc0); // EQE and CQE strides
    outbox.put8(0x7b, 1); // QCN
    outbox.put32(
        0x9c,
        BACKPLANE_AUTONEGOTIATION | RECOVERABLE_ERROR_EVENTS | MAC_REASSIGNMENT,
    );
    // Steering of IPoIB, and sniffer rules: chosen, as the log is of a virtual function.
    outbox[0x74] |= 0x80;
    outbox[0x76] |= 0x20 | profile::LOG_MAX_STEERED_QPS;
    outbox.put32(0xa8, profile::HIGH_RATE_QPS.start);
    outbox.put32(0xac, profile::HIGH_RATE_QPS.len() as u32);
    outbox.put32(0xb0, 1); // MAD_DEMUX
    outbox.put16(0xcc, profile::RATE_LIMITS); // and their range, from 1 Mb/s
    outbox.put16(0xd0, (3 << 14) | profile::MAX_RATE_LIMIT);
    outbox.put16(0xd2, (2 << 14) | 1);
    outbox.put32(0xe4, HEALTH_BUFFER as u32);
}

impl Chip {
    pub(super) fn query_fw(&mut self, _: &Command) -> Outcome {
        let [major, minor, subminor] = self.board.profile.firmware;
        let mut outbox = vec![0; OUTBOX_SIZE];
        outbox.put16(0x00, profile::FIRMWARE_PAGES);
        outbox.put16(0x02, major);
        outbox.put16(0x04, subminor);
        outbox.put16(0x06, minor);
        outbox.put16(0x0a, self.board.profile.command_revision);
        outbox.put8(0x0f, profile::LOG_MAX_COMMANDS);
        outbox.put64(0x20, CLEAR_INTERRUPT);
        outbox.put64(0x30, ERROR_BUFFER);
        outbox.put32(0x38, ERROR_WORDS);
        if self.board.profile.third_generation {
            outbox.put64(0x50, CLOCK);
        }
        Ok(Reply::Mailbox(outbox))
    }

    pub(super) fn query_dev_cap(&mut self, _: &Command) -> Outcome {
        let profile = &self.board.profile;
        let mut outbox = vec![0; OUTBOX_SIZE];
        put_object_limits(&mut outbox, profile);
        put_data_path_limits(&mut outbox, profile);
        if profile.late_firmware && !self.offers_small_pages {
            outbox.put8(0x4b, 12);
        }
        outbox.put64(0x40, capability_flags(profile));
        let tables = [
            Table::Rdmarc,
            Table::Qp,
            Table::Aux,
            Table::AltPath,
            Table::Eq,
            Table::Cq,
            Table::Srq,
            Table::QpCmpt,
            Table::Mtt,
            Table::Mpt,
        ];
        for (offset, table) in (0x80..).step_by(2).zip(tables) {
            outbox.put16(offset, table.unit_size());
        }
        outbox.put32(0x94, profile.reported_memory_flags());
        outbox.put32(0x98, profile.reserved_lkey);
        outbox.put64(0xa0, 1 << profile.log_max_icm);
        if profile.third_generation {
            outbox.put8(0x3e, 0x80); // completion timestamps: chosen
            outbox.put32(0x68, profile::COUNTERS);
            outbox.put(0x76, &[0x80, profile::QPS_PER_RULE]); // device-managed steering
            outbox.put8(0xc1, 0x80); // user programs may map the clock: chosen
        }
        if profile.late_firmware {
            put_late_features(&mut outbox, profile);
        }
        outbox[0x7a] |= u8::from(profile.ethernet.ptys) << 5;
        outbox[0x9e] |= u8::from(profile.ethernet.vxlan && profile.can_do_ethernet()) << 3;
        Ok(Reply::Mailbox(outbox))
    }

    pub(super) fn query_func(&mut self, command: &Command) -> Outcome {
        self.check_late_firmware()?;
        require!(
            command.in_modifier == 0,
            BadParameter,
            "there is no such function"
        );
        let mut outbox = vec![0; OUTBOX_SIZE];
        outbox.put16(0x04, profile::FUNCTION_EQS.start as u16);
        outbox.put16(0x06, profile::FUNCTION_EQS.end as u16);
        outbox.put8(0x0b, profile::FUNCTION_RESERVED_UARS as u8);
        Ok(Reply::Mailbox(outbox))
    }

    pub(super) fn query_adapter(&mut self, _: &Command) -> Outcome {
        let mut outbox = vec![0; OUTBOX_SIZE];
        outbox.put8(0x10, INTERRUPT_PIN);
        let mut board_id = [0; 16];
        board_id.put(0, self.board.profile.board_id().as_bytes());
        // Firmware reverses each word of the string.
        board_id.chunks_mut(4).for_each(<[u8]>::reverse);
        outbox.put(0xf0, &board_id);
        Ok(Reply::Mailbox(outbox))
    }
}
