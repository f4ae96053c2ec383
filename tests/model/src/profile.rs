// SPDX-License-Identifier: MIT OR Apache-2.0

//! The figures that tell one card from another.
//!
//! Figures come from debug logs of real cards, except those marked "chosen".

use crate::bytes::parse_number;
use std::str::FromStr;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkTableLocation {
    Host,
    Sram,
}

#[derive(Clone, Copy, Debug)]
pub struct LinkTableCaps {
    pub location: LinkTableLocation,
    pub first: u32,
    pub count: u32,
    pub functions: u16,
    pub service_levels: u8,
    pub page_shift: u8,
}

#[derive(Clone, Debug)]
pub struct Profile {
    pub name: &'static str,
    pub device_id: u16,
    pub revision: u8,
    pub subsystem: (u16, u16),
    pub firmware: [u16; 3],
    pub command_revision: u16,
    /// ConnectX-3 adds counters, steering, memory windows, timestamps and function-level reset.
    pub third_generation: bool,
    pub memory_flags: u32,
    pub reserved_lkey: u32,
    pub reserved_mpts: u32,
    pub reserved_mtts: u32,
    pub reserved_uars: u32,
    pub log_max_pds: u8,
    pub log_max_qps: u8,
    pub log_max_icm: u8,
    pub log_uars: u8,
    pub log_min_page: u8,
    pub log_blueflame_registers: u8,
    /// Auxiliary pages needed beyond one for each 512 pages of ICM.
    pub extra_aux_pages: u64,
    pub blueflame: bool,
    pub large_entries: bool,
    pub port_events: bool,
    pub ports: u8,
    pub ethernet: [bool; 2],
    pub width_capability: u8,
    pub max_vls_at_largest_mtu: u8,
    pub gids: u8,
    pub pkeys: u8,
    pub msix_vectors: u16,
    pub mgid_hash_bits: u8,
    pub doorbell_fifo: usize,
    pub latency: Duration,
    pub link_table: Option<LinkTableCaps>,
}

pub const PROFILE_NAMES: &str = "connectx, connectx3, extdb-host or extdb-sram";
pub const VENDOR_ID: u16 = 0x15b3;
pub const FIRMWARE_PAGES: u16 = 6168 / 4;
pub const LOG_MAX_COMMANDS: u8 = 4;
pub const RESERVED_QPS: u32 = 64;
pub const RESERVED_SRQS: u32 = 64;
pub const RESERVED_CQS: u32 = 128;
pub const RESERVED_EQS: u32 = 4;
pub const RESERVED_PDS: u32 = 4;
pub const LOG_MAX_OBJECTS: u8 = 24;
pub const LOG_MAX_EQS: u8 = 9;
pub const LOG_MAX_CQES: u8 = 22;
pub const LOG_MAX_WQES: u8 = 14;
/// Chosen.
pub const LOG_MAX_MESSAGE: u8 = 30;
pub const COUNTERS: u32 = 256;
/// Chosen.
pub const CLOCK_MHZ: u16 = 250;

impl Profile {
    fn connectx() -> Self {
        Self {
            name: "connectx",
            device_id: 0x6732,
            revision: 0xa0,
            subsystem: (VENDOR_ID, 0x0001), // chosen
            firmware: [2, 6, 818],
            command_revision: 3,
            third_generation: false,
            memory_flags: 0xcc0,
            reserved_lkey: 0x500,
            reserved_mpts: 16,
            reserved_mtts: 16,
            reserved_uars: 1,
            log_max_pds: 23,
            log_max_qps: LOG_MAX_OBJECTS,
            log_max_icm: 40,  // chosen
            log_uars: 10,     // chosen
            log_min_page: 12, // chosen
            // A firmware bug: only 8 fit in a page.
            log_blueflame_registers: 8,
            extra_aux_pages: 9,
            blueflame: true,
            large_entries: false,
            port_events: false,
            ports: 2,
            ethernet: [false; 2],
            width_capability: 3,
            max_vls_at_largest_mtu: 4, // chosen
            gids: 128,
            pkeys: 128,
            msix_vectors: 128,  // chosen
            mgid_hash_bits: 16, // chosen
            doorbell_fifo: 64,  // chosen
            latency: Duration::ZERO,
            link_table: None,
        }
    }

    fn connectx3() -> Self {
        // Later firmware than the logged one offers these.
        const TYPE_2B_WINDOWS: u32 = (1 << 9) | (1 << 1);
        Self {
            name: "connectx3",
            device_id: 0x1003,
            revision: 0x01,                 // chosen
            subsystem: (VENDOR_ID, 0x0050), // chosen
            firmware: [2, 11, 500],
            third_generation: true,
            memory_flags: 0x0010_4cc0 | TYPE_2B_WINDOWS,
            reserved_lkey: 0x8000,
            reserved_mpts: 256,
            reserved_mtts: 32,
            reserved_uars: 7,
            log_max_pds: 17,
            log_min_page: 9,
            log_blueflame_registers: 3,
            extra_aux_pages: 22,
            large_entries: true,
            port_events: true,
            width_capability: 2,
            max_vls_at_largest_mtu: 8, // chosen
            ..Self::connectx()
        }
    }

    /// No real card has a link table, so all of these figures are chosen.
    fn with_link_table(location: LinkTableLocation) -> Self {
        let (name, revision, first, count) = match location {
            LinkTableLocation::Host => ("extdb-host", 0x21, 0, 4096),
            LinkTableLocation::Sram => ("extdb-sram", 0x30, 0, 1024),
        };
        let caps = LinkTableCaps {
            location,
            first,
            count,
            functions: 1,
            service_levels: 8,
            page_shift: 0,
        };
        Self {
            name,
            revision,
            subsystem: (0x1af4, 0x1100),
            link_table: Some(caps),
            ..Self::connectx3()
        }
    }

    /// EQs whose doorbells lie in a reserved UAR are reserved too.
    pub fn first_usable_eq(&self) -> u32 {
        RESERVED_EQS.max(self.reserved_uars * 4)
    }

    /// Overrides one figure, given as `key=value`.
    pub fn set(&mut self, assignment: &str) -> Result<(), String> {
        let (key, value) = assignment
            .split_once('=')
            .ok_or_else(|| format!("`{assignment}` is not key=value"))?;
        let flag = || parse_number::<u8>(key, value, 0..=1).map(|bit| bit == 1);
        let is_ethernet = || match value {
            "eth" | "ib" => Ok(value == "eth"),
            _ => Err(format!("{key} must be ib or eth, not `{value}`")),
        };
        match key {
            "blueflame" => self.blueflame = flag()?,
            "command_revision" => self.command_revision = parse_number(key, value, 0..=0xffff)?,
            "fifo" => self.doorbell_fifo = parse_number(key, value, 1..=65536)?,
            "gids" => self.gids = parse_number(key, value, 1..=128)?,
            "large_entries" => self.large_entries = flag()?,
            "latency_us" => {
                self.latency = Duration::from_micros(parse_number(key, value, 0..=60_000_000)?)
            }
            "log_max_icm" => self.log_max_icm = parse_number(key, value, 20..=48)?,
            "log_max_qp" => self.log_max_qps = parse_number(key, value, 7..=24)?,
            "log_uars" => self.log_uars = parse_number(key, value, 8..=10)?,
            "mgid_hash_bits" => self.mgid_hash_bits = parse_number(key, value, 0..=16)?,
            "msix_vectors" => self.msix_vectors = parse_number(key, value, 0..=256)?,
            "pkeys" => self.pkeys = parse_number(key, value, 1..=128)?,
            "port1" => self.ethernet[0] = is_ethernet()?,
            "port2" => self.ethernet[1] = is_ethernet()?,
            "port_events" => self.port_events = flag()?,
            "ports" => self.ports = parse_number(key, value, 1..=2)?,
            "functions" => self.link_caps(key)?.functions = parse_number(key, value, 0..=0xffff)?,
            "page_shift" => self.link_caps(key)?.page_shift = parse_number(key, value, 0..=10)?,
            "service_levels" => {
                self.link_caps(key)?.service_levels = parse_number(key, value, 0..=0xff)?
            }
            "sram_count" => self.link_caps(key)?.count = parse_number(key, value, 0..=65536)?,
            "sram_first" => self.link_caps(key)?.first = parse_number(key, value, 0..=1 << 24)?,
            _ => return Err(format!("a profile has no figure `{key}`")),
        }
        Ok(())
    }

    fn link_caps(&mut self, key: &str) -> Result<&mut LinkTableCaps, String> {
        let caps = self.link_table.as_mut();
        caps.ok_or_else(|| format!("{key} needs an extdb-host or extdb-sram card"))
    }
}

/// Parses `PROFILE[,key=value...]`.
impl FromStr for Profile {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut parts = text.split(',');
        let mut profile = match parts.next().unwrap_or_default() {
            "connectx" => Self::connectx(),
            "connectx3" => Self::connectx3(),
            "extdb-host" => Self::with_link_table(LinkTableLocation::Host),
            "extdb-sram" => Self::with_link_table(LinkTableLocation::Sram),
            other => return Err(format!("unknown card `{other}`: use {PROFILE_NAMES}")),
        };
        parts.try_for_each(|assignment| profile.set(assignment))?;
        Ok(profile)
    }
}
