// SPDX-License-Identifier: MIT OR Apache-2.0

//! The figures that tell one card from another.
//!
//! Figures come from debug logs of real cards, except those marked "chosen".

mod ethernet;
mod keys;

pub use ethernet::{EthernetOptions, Module};

use std::ops::Range;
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

/// The values are those of QUERY_PORT and SENSE_PORT.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    InfiniBand = 1,
    Ethernet = 2,
    /// Either, as the driver chooses.
    Vpi = 3,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Speed {
    Ddr,
    Qdr,
    Fdr,
}

#[derive(Clone, Debug)]
pub struct Profile {
    pub name: &'static str,
    pub device_id: u16,
    pub revision: u8,
    pub subsystem: (u16, u16),
    pub class: u16,
    /// VPD and a serial number, and AER behind them, as on an MCX354A.
    pub board_capabilities: bool,
    /// Without one, the card makes it up from its ids.
    pub board_id: Option<&'static str>,
    pub firmware: [u16; 3],
    pub command_revision: u16,
    /// ConnectX-3 adds counters, steering, memory windows, timestamps and function-level reset.
    pub third_generation: bool,
    /// Late firmware adds system EQs, MAD_DEMUX, software CQ initialisation, entry strides,
    /// CONFIG_DEV and GET_OP_REQ.
    pub late_firmware: bool,
    pub clock_mhz: u16,
    pub memory_flags: u32,
    pub reserved_lkey: u32,
    pub reserved_mpts: u32,
    pub reserved_mtts: u32,
    pub reserved_uars: u32,
    pub reserved_eqs: u32,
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
    pub protocols: [Protocol; 2],
    /// Whether firmware says that the ports may differ in type, even if neither can do Ethernet.
    pub mixed_ports: bool,
    /// What firmware suggests for a port.
    pub hint: Protocol,
    /// What is at the other end of a VPI port's cable.
    pub cable: Protocol,
    /// How long after a reset that end stays silent.
    pub sense_delay: Duration,
    pub ethernet_mtu: u16,
    pub ethernet: EthernetOptions,
    pub port_capabilities: u32,
    pub speed: Speed,
    pub width_capability: u8,
    pub max_vls_at_largest_mtu: u8,
    pub gids: u8,
    pub pkeys: u8,
    pub msix_vectors: u16,
    pub mgid_hash_bits: u8,
    /// How many steering rules fit, if the table of INIT_HCA is no smaller.
    pub rules: u32,
    pub doorbell_fifo: usize,
    pub latency: Duration,
    /// The most that a command takes beyond that.
    pub jitter: Duration,
    pub seed: u64,
    pub link_table: Option<LinkTableCaps>,
}

pub const PROFILE_NAMES: &str =
    "connectx, connectx2, connectx3, connectx3-late, connectx3-pro, extdb-host or extdb-sram";
pub const VENDOR_ID: u16 = 0x15b3;
pub const FIRMWARE_PAGES: u16 = 6168 / 4;
pub const LOG_MAX_COMMANDS: u8 = 4;
pub const RESERVED_QPS: u32 = 64;
pub const RESERVED_SRQS: u32 = 64;
pub const RESERVED_CQS: u32 = 128;
pub const SYSTEM_EQS: u16 = 1024;
/// The system EQs that QUERY_FUNC gives to the function.
pub const FUNCTION_EQS: Range<u32> = 28..156;
/// The UARs that QUERY_FUNC reserves. Chosen: those with the doorbells of the reserved EQs.
pub const FUNCTION_RESERVED_UARS: u32 = FUNCTION_EQS.start / 4;
pub const RESERVED_PDS: u32 = 4;
pub const LOG_MAX_OBJECTS: u8 = 24;
pub const LOG_MAX_EQS: u8 = 9;
pub const LOG_MAX_CQES: u8 = 22;
pub const LOG_MAX_WQES: u8 = 14;
/// Chosen.
pub const LOG_MAX_MESSAGE: u8 = 30;
pub const LOG_MAX_RSS_QPS: u8 = 8;
/// How many QPs can have the same steering rule.
pub const QPS_PER_RULE: u8 = 62;
/// The QPs that optimised steering can reach.
pub const HIGH_RATE_QPS: Range<u32> = 64..64 + 254;
/// Of FLOW_STEERING_IB_UC_QP_RANGE. Chosen.
pub const LOG_MAX_STEERED_QPS: u8 = 8;
/// How many different rate limits QPs can have, and the highest in Gb/s. Chosen.
pub const RATE_LIMITS: u16 = 15;
pub const MAX_RATE_LIMIT: u16 = 56;
pub const COUNTERS: u32 = 256;
/// A bit for each code of a rate that a path may ask for. Chosen.
pub const STATIC_RATES: u16 = 0x7f83;
const SKIPS_OUTER_TAG: u32 = 1 << 14;
/// Chosen: long enough for an emulated CPU to post a second command meanwhile.
const JITTER: Duration = Duration::from_millis(1);

impl Profile {
    fn connectx() -> Self {
        Self {
            name: "connectx",
            device_id: 0x6732,
            revision: 0xa0,
            subsystem: (VENDOR_ID, 0x0001), // chosen
            class: 0x0c06,
            board_capabilities: false,
            board_id: None,
            firmware: [2, 6, 818],
            command_revision: 3,
            third_generation: false,
            late_firmware: false,
            clock_mhz: 250, // chosen

            memory_flags: 0xcc0,
            reserved_lkey: 0x500,
            reserved_mpts: 16,
            reserved_mtts: 16,
            reserved_uars: 1,
            reserved_eqs: 4,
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
            protocols: [Protocol::InfiniBand; 2],
            mixed_ports: false,
            hint: Protocol::InfiniBand,
            cable: Protocol::InfiniBand,
            sense_delay: Duration::ZERO,
            ethernet_mtu: 9600, // chosen
            ethernet: EthernetOptions::OLDEST,
            // Traps, path migration, SL mapping, system image GUID, vendor classes, capability
            // notices and client reregistration: chosen.
            port_capabilities: 0x0250_0868,
            speed: Speed::Ddr,
            width_capability: 3,
            max_vls_at_largest_mtu: 4, // chosen
            gids: 128,
            pkeys: 128,
            msix_vectors: 128,  // chosen
            mgid_hash_bits: 16, // chosen
            rules: 1 << 17,     // chosen
            doorbell_fifo: 64,  // chosen
            latency: Duration::ZERO,
            jitter: Duration::ZERO,
            seed: 0,
            link_table: None,
        }
    }

    /// No log of this firmware's limits is known, so they are chosen to be those of ConnectX.
    fn connectx2() -> Self {
        Self {
            name: "connectx2",
            device_id: 0x673c,
            revision: 0xb0,
            subsystem: (VENDOR_ID, 0x0036),
            board_capabilities: true, // chosen
            board_id: Some("MT_0D80110009"),
            firmware: [2, 9, 1000],
            jitter: JITTER,
            mixed_ports: true,
            port_capabilities: 0x0251_0868,
            speed: Speed::Qdr,
            max_vls_at_largest_mtu: 4,
            ethernet: EthernetOptions {
                roce: 1,
                ..EthernetOptions::OLDEST
            },
            ..Self::connectx()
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
            speed: Speed::Qdr,
            max_vls_at_largest_mtu: 8, // chosen
            ethernet: EthernetOptions {
                b0_steering: true,
                ..EthernetOptions::OLDEST
            },
            ..Self::connectx()
        }
    }

    /// The limits are from the nearest log, which is of firmware from mid-2015.
    fn connectx3_late() -> Self {
        Self {
            name: "connectx3-late",
            revision: 0x01,
            subsystem: (VENDOR_ID, 0x0050),
            class: 0x0207,
            board_capabilities: true,
            board_id: Some("MT_1090120019"),
            firmware: [2, 42, 5000],
            late_firmware: true,
            clock_mhz: 427, // chosen
            memory_flags: 0x3110_4ec2,
            reserved_mtts: 64,
            reserved_uars: 2,
            reserved_eqs: 8,
            log_max_icm: 52,
            jitter: JITTER,
            mixed_ports: true, // chosen
            port_capabilities: 0x0251_4868,
            speed: Speed::Fdr,
            ethernet: EthernetOptions {
                ptys: true,
                roce: 1,
                ..Self::connectx3().ethernet
            },
            ..Self::connectx3()
        }
    }

    /// What no log gave is chosen to be as on ConnectX-3.
    fn connectx3_pro() -> Self {
        Self {
            name: "connectx3-pro",
            device_id: 0x1007,
            revision: 0x00,
            board_id: Some("MT_1100111019"),
            clock_mhz: 427,
            ethernet_mtu: 9900,
            // Chosen, so that one card has every option.
            ethernet: EthernetOptions {
                s_tags: true,
                ignore_fcs: true,
                wake_on_lan: true,
                loopback_updates: true,
                vxlan: true,
                roce: 2,
                ..Self::connectx3_late().ethernet
            },
            ..Self::connectx3_late()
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
        self.reserved_eqs.max(self.reserved_uars * 4)
    }

    pub fn can_do_ethernet(&self) -> bool {
        self.protocols != [Protocol::InfiniBand; 2]
    }

    pub fn roce_version(&self) -> u8 {
        self.ethernet.roce * u8::from(self.can_do_ethernet())
    }

    /// The memory-management flags of QUERY_DEV_CAP, some of which are about Ethernet.
    pub fn reported_memory_flags(&self) -> u32 {
        const S_TAGS: u32 = 1 << 15;
        const ROCE_V2: u32 = 1 << 19;
        const IGNORE_FCS: u32 = 1 << 26;
        let mut flags = self.memory_flags;
        if self.can_do_ethernet() && self.ethernet.s_tags {
            flags = (flags | S_TAGS) & !SKIPS_OUTER_TAG;
        }
        if self.can_do_ethernet() && self.ethernet.ignore_fcs {
            flags |= IGNORE_FCS;
        }
        flags | (u32::from(self.roce_version() == 2) * ROCE_V2)
    }

    /// Whether the card strips an S-tag, and looks behind one.
    pub fn parses_s_tags(&self) -> bool {
        self.reported_memory_flags() & SKIPS_OUTER_TAG == 0
    }

    pub fn board_id(&self) -> String {
        let made_up = || format!("MODEL_{:04X}_{:02X}", self.device_id, self.revision);
        self.board_id.map_or_else(made_up, String::from)
    }
}

/// Parses `PROFILE[,key=value...]`.
impl FromStr for Profile {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut parts = text.split(',');
        let mut profile = match parts.next().unwrap_or_default() {
            "connectx" => Self::connectx(),
            "connectx2" => Self::connectx2(),
            "connectx3" => Self::connectx3(),
            "connectx3-late" => Self::connectx3_late(),
            "connectx3-pro" => Self::connectx3_pro(),
            "extdb-host" => Self::with_link_table(LinkTableLocation::Host),
            "extdb-sram" => Self::with_link_table(LinkTableLocation::Sram),
            other => return Err(format!("unknown card `{other}`: use {PROFILE_NAMES}")),
        };
        parts.try_for_each(|assignment| profile.set(assignment))?;
        Ok(profile)
    }
}
