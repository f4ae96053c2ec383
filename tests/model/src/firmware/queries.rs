// SPDX-License-Identifier: MIT OR Apache-2.0

//! What firmware reports about itself, the device and its ports.

use super::{Command, Outcome, Reply};
use crate::bytes::Fields;
use crate::card::registers::{CLEAR_INTERRUPT, CLOCK, ERROR_BUFFER, ERROR_WORDS, INTERRUPT_PIN};
use crate::card::Card;
use crate::memory::Table;
use crate::profile::{self, Profile};

const OUTBOX_SIZE: usize = 0x100;
const MTU_4096: u8 = 5;

fn log2(count: u32) -> u8 {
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
    const VEP_STEERING: u64 = 3 << 41;
    const COUNTERS: u64 = 1 << 48;
    const PORT_EVENTS: u64 = 1 << 59;
    const LARGE_ENTRIES: u64 = 3 << 61;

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
        (
            profile.third_generation,
            MEMORY_WINDOWS | VEP_STEERING | COUNTERS,
        ),
        (profile.port_events, PORT_EVENTS),
        (profile.large_entries, LARGE_ENTRIES),
        (profile.ethernet.contains(&true), DUAL_PROTOCOL),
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
    outbox.put8(0x1e, log2(profile::RESERVED_EQS));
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
    outbox.put16(0x3c, 0x7f83); // static rates: chosen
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

impl Card {
    pub(super) fn query_fw(&mut self, _: &Command) -> Outcome {
        let [major, minor, subminor] = self.profile.firmware;
        let mut outbox = vec![0; OUTBOX_SIZE];
        outbox.put16(0x00, profile::FIRMWARE_PAGES);
        outbox.put16(0x02, major);
        outbox.put16(0x04, subminor);
        outbox.put16(0x06, minor);
        outbox.put16(0x0a, self.profile.command_revision);
        outbox.put8(0x0f, profile::LOG_MAX_COMMANDS);
        outbox.put64(0x20, CLEAR_INTERRUPT);
        outbox.put64(0x30, ERROR_BUFFER);
        outbox.put32(0x38, ERROR_WORDS);
        if self.profile.third_generation {
            outbox.put64(0x50, CLOCK);
        }
        Ok(Reply::Mailbox(outbox))
    }

    pub(super) fn query_dev_cap(&mut self, _: &Command) -> Outcome {
        let profile = &self.profile;
        let mut outbox = vec![0; OUTBOX_SIZE];
        put_object_limits(&mut outbox, profile);
        put_data_path_limits(&mut outbox, profile);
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
        outbox.put32(0x94, profile.memory_flags);
        outbox.put32(0x98, profile.reserved_lkey);
        outbox.put64(0xa0, 1 << profile.log_max_icm);
        if profile.third_generation {
            outbox.put8(0x3e, 0x80); // completion timestamps: chosen
            outbox.put32(0x68, profile::COUNTERS);
            outbox.put(0x76, &[0x80, 62]); // device-managed steering, and its QPs per rule
            outbox.put8(0xc1, 0x80); // user programs may map the clock: chosen
        }
        Ok(Reply::Mailbox(outbox))
    }

    pub(super) fn query_adapter(&mut self, _: &Command) -> Outcome {
        let mut outbox = vec![0; OUTBOX_SIZE];
        outbox.put8(0x10, INTERRUPT_PIN);
        let mut board_id = [0; 16];
        board_id.put(
            0,
            format!(
                "MODEL_{:04X}_{:02X}",
                self.profile.device_id, self.profile.revision
            )
            .as_bytes(),
        );
        // Firmware reverses each word of the string.
        board_id.chunks_mut(4).for_each(<[u8]>::reverse);
        outbox.put(0xf0, &board_id);
        Ok(Reply::Mailbox(outbox))
    }

    /// 1 for InfiniBand and 2 for Ethernet.
    fn protocol(&self, port: u32) -> Result<u8, super::Failure> {
        Ok(1 + u8::from(self.port(port)?.is_ethernet))
    }

    pub(super) fn query_port(&mut self, command: &Command) -> Outcome {
        let port = self.port(command.in_modifier)?;
        let mut outbox = vec![0; OUTBOX_SIZE];
        outbox.put8(
            0x00,
            (u8::from(port.has_link()) << 7) | self.protocol(command.in_modifier)?,
        );
        outbox.put8(0x01, MTU_4096);
        outbox.put16(0x02, 9600); // Ethernet MTU: chosen
        outbox.put8(0x06, self.profile.width_capability);
        outbox.put8(
            0x07,
            (log2(self.profile.gids.into()) << 4) | log2(self.profile.pkeys.into()),
        );
        outbox.put8(0x0a, 0x77); // log2 of the VLANs and of the MACs: chosen
        outbox.put8(0x0b, 8); // VLs: chosen
        outbox.put64(0x10, 0x0002_c900_0000 | (port.guid() & 0xff_ffff));
        Ok(Reply::Mailbox(outbox))
    }

    pub(super) fn sense_port(&mut self, command: &Command) -> Outcome {
        Ok(Reply::Immediate(self.protocol(command.in_modifier)?.into()))
    }
}
