// SPDX-License-Identifier: GPL-2.0

//! What a port can do, and what its owner has asked of it.

use crate::{
    device::{EthernetPort, FlowControl, Hca, SteeringMode},
    hw::{capabilities::Capabilities, ethernet::Mac, firmware::Version},
    kernel_ext::{
        host,
        net::{
            ethtool::{default_rss_key, Rss, RssFunction},
            DeviceInit, Features, Timestamping, RECEIVE_OVERHEAD,
        },
    },
};
use core::ops::RangeInclusive;
use kernel::sizes::SZ_4K;

pub(super) const MAX_SEND_QUEUES: u32 = 32;
pub(super) const MAX_RECEIVE_QUEUES: u32 = 128;
const DEFAULT_RECEIVE_QUEUES: u32 = 16;

pub(super) const MAX_RING_ENTRIES: u32 = 8192;
const DEFAULT_RING_ENTRIES: u32 = 1024;
pub(super) const MIN_RECEIVE_ENTRIES: u32 = 256;

/// The card takes no shorter frame, and no more fits the two blocks that another driver uses.
#[doc(alias("MIN_PKT_LEN", "MAX_INLINE"))]
pub(super) const INLINE_SIZES: RangeInclusive<u32> = 17..=104;

pub(super) const ETHERNET_HEADER: u32 = 14;
pub(super) const FCS_SIZE: u32 = 4;
/// Without its FCS. The card pads a shorter frame.
pub(super) const MIN_WIRE_SIZE: u32 = 60;
/// The Ethernet header, two VLAN tags and the FCS.
const FRAMING: u32 = ETHERNET_HEADER + 2 * 4 + FCS_SIZE;
#[doc(alias = "MLX4_EN_MAX_RX_FRAGS")]
pub(super) const MAX_BUFFERS_PER_FRAME: u32 = 4;
const DEFAULT_MTU: u32 = 1500;
#[doc(alias = "MLX4_EN_WATCHDOG_TIMEOUT")]
const WATCHDOG_MS: u32 = 15_000;

fn power_of_two_within(count: u32) -> u32 {
    1 << count.checked_ilog2().unwrap_or(0)
}

/// The module's parameters, each within its range.
#[derive(Clone, Copy)]
pub(crate) struct Options {
    pub(crate) udp_rss: bool,
    pub(crate) send_priorities: u8,
    pub(crate) receive_priorities: u8,
    pub(crate) inline_limit: u32,
}

/// What stays the same for as long as an interface exists.
pub(super) struct Facts {
    pub(super) port: u8,
    pub(super) permanent_mac: Mac,
    pub(super) firmware: Version,
    pub(super) card: Capabilities,
    pub(super) steering: SteeringMode,
    pub(super) offloads_vxlan: bool,
    pub(super) traffic_classes: u8,
    pub(super) udp_rss: bool,
    pub(super) clock_index: Option<u32>,
    pub(super) max_mtu: u32,
    /// For each priority.
    pub(super) max_send_queues: u32,
    pub(super) max_receive_queues: u32,
}

impl Facts {
    pub(super) fn new(
        hca: &Hca,
        port: &EthernetPort,
        options: &Options,
        clock_index: Option<u32>,
    ) -> Self {
        let largest_frame = MAX_BUFFERS_PER_FRAME * SZ_4K as u32 - RECEIVE_OVERHEAD;
        Self {
            port: port.number(),
            permanent_mac: port.permanent_mac(),
            firmware: hca.firmware_version(),
            card: *hca.capabilities(),
            steering: hca.steering(),
            offloads_vxlan: hca.offloads_vxlan(),
            traffic_classes: port.traffic_classes(),
            udp_rss: options.udp_rss && hca.capabilities().rss_udp(),
            clock_index,
            max_mtu: port.max_mtu().min(largest_frame - FRAMING),
            max_send_queues: host::online_cpus().min(MAX_SEND_QUEUES),
            max_receive_queues: host::online_cpus().min(MAX_RECEIVE_QUEUES),
        }
    }

    /// Otherwise a reset has brought other firmware, which may lack what the interface offers.
    pub(super) fn hold_for(&self, hca: &Hca, port: &EthernetPort) -> bool {
        (self.port, self.permanent_mac) == (port.number(), port.permanent_mac())
            && (self.firmware, self.steering) == (hca.firmware_version(), hca.steering())
    }

    /// Whether the card knows 802.1ad tags.
    pub(super) fn reads_service_tags(&self) -> bool {
        !self.card.skips_outer_vlan()
    }

    pub(super) fn inserts_service_tags(&self) -> bool {
        self.reads_service_tags() && self.card.inserts_service_tags()
    }

    fn inherited_features(&self) -> Features {
        Features::SCATTER_GATHER
            | Features::SEND_CHECKSUMS
            | Features::TSO.only_if(self.card.large_lso_headers())
            | Features::TUNNEL_TSO.only_if(self.offloads_vxlan)
    }

    /// Those that are on at first, and may be turned off.
    fn usual_features(&self) -> Features {
        self.inherited_features()
            | Features::RECEIVE_CHECKSUMS
            | Features::RECEIVE_HASH
            | Features::INSERT_CTAG
            | Features::STRIP_CTAG
            | Features::STRIP_STAG.only_if(self.reads_service_tags())
    }

    pub(super) fn device_init(&self, port: &EthernetPort, shape: &Shape) -> DeviceInit {
        DeviceInit {
            address: self.permanent_mac,
            port_index: u16::from(self.port) - 1,
            port_id: port.guid(),
            max_mtu: self.max_mtu,
            send_queues: shape.send_queues,
            receive_queues: shape.receive_queues,
            features: self.usual_features()
                | Features::HIGH_DMA
                | Features::FILTER_CTAG
                | Features::FILTER_STAG.only_if(self.reads_service_tags()),
            switchable: self.usual_features()
                | Features::LOOPBACK
                | Features::NTUPLE.only_if(self.steering == SteeringMode::Rules)
                | Features::INSERT_STAG.only_if(self.inserts_service_tags())
                | Features::RECEIVE_FCS.only_if(self.card.keeps_fcs())
                | Features::RECEIVE_ALL.only_if(self.card.ignores_fcs()),
            inherited: self.inherited_features(),
            in_tunnels: (self.inherited_features() | Features::RECEIVE_CHECKSUMS)
                .only_if(self.offloads_vxlan),
            has_ets: self.card.ets(),
            filters_unicast: self.steering != SteeringMode::Formula,
            watchdog_ms: WATCHDOG_MS,
        }
    }
}

/// The features that queues are built for.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Offloads {
    pub(super) checksums: bool,
    pub(super) hash: bool,
    pub(super) strip_tags: bool,
    pub(super) keep_fcs: bool,
    pub(super) accept_bad_fcs: bool,
    pub(super) loopback: bool,
}

impl From<Features> for Offloads {
    fn from(features: Features) -> Self {
        Self {
            checksums: features.has(Features::RECEIVE_CHECKSUMS),
            hash: features.has(Features::RECEIVE_HASH),
            strip_tags: features.has(Features::STRIP_CTAG),
            keep_fcs: features.has(Features::RECEIVE_FCS),
            accept_bad_fcs: features.has(Features::RECEIVE_ALL),
            loopback: features.has(Features::LOOPBACK),
        }
    }
}

/// The settings that need new queues when they change.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Shape {
    pub(super) mtu: u32,
    /// Those that have send queues of their own: 1 or 8.
    pub(super) priorities: u8,
    /// For each of those.
    pub(super) send_queues: u32,
    pub(super) receive_queues: u32,
    /// A power of two, as is the next.
    pub(super) send_entries: u32,
    pub(super) receive_entries: u32,
    pub(super) rss: Rss,
    /// The most receive queues that RSS spreads over: a power of two.
    pub(super) rss_limit: u32,
    pub(super) offloads: Offloads,
    pub(super) timestamping: Timestamping,
    /// Whether each receive queue has buffers for a program, and a send ring of its own.
    pub(super) runs_xdp: bool,
}

impl Shape {
    pub(super) fn initial(facts: &Facts, vectors: usize, min_send_entries: u32) -> Self {
        let vectors = u32::try_from(vectors).unwrap_or(u32::MAX);
        let receive_queues = facts
            .max_receive_queues
            .min(vectors)
            .min(DEFAULT_RECEIVE_QUEUES);
        let function = match facts.card.rss_xor() && !facts.card.rss_toeplitz() {
            true => RssFunction::Xor,
            false => RssFunction::Toeplitz,
        };
        let usual = Self {
            mtu: DEFAULT_MTU.min(facts.max_mtu),
            priorities: 1,
            send_queues: facts.max_send_queues,
            receive_queues: power_of_two_within(receive_queues),
            send_entries: DEFAULT_RING_ENTRIES,
            receive_entries: DEFAULT_RING_ENTRIES,
            rss: Rss {
                function,
                key: default_rss_key(),
            },
            rss_limit: MAX_RECEIVE_QUEUES,
            offloads: facts.usual_features().into(),
            timestamping: Timestamping::default(),
            runs_xdp: false,
        };
        match host::is_kdump_kernel() {
            true => Self {
                send_queues: 1,
                receive_queues: 1,
                send_entries: min_send_entries,
                receive_entries: MIN_RECEIVE_ENTRIES,
                ..usual
            },
            false => usual,
        }
    }

    pub(super) fn all_send_queues(&self) -> u32 {
        self.send_queues * u32::from(self.priorities)
    }

    pub(super) fn frame_size(&self) -> u32 {
        self.mtu + FRAMING
    }

    /// The card has no table: it spreads over the first queues, a power of two of them.
    pub(super) fn rss_table_size(&self) -> u32 {
        power_of_two_within(self.receive_queues)
    }

    pub(super) fn rss_queues(&self) -> u32 {
        self.rss_table_size().min(self.rss_limit)
    }
}

/// When a CQ interrupts: after so many frames, or so long after the first.
#[derive(Clone, Copy)]
pub(super) struct Delay {
    pub(super) frames: u16,
    pub(super) microseconds: u16,
}

#[derive(Clone)]
pub(super) struct Moderation {
    pub(super) send: Delay,
    pub(super) receive: Delay,
    /// Whether the time of `receive` gives way to one that follows the traffic.
    pub(super) is_adaptive: bool,
    pub(super) adaptive_microseconds: RangeInclusive<u16>,
}

impl Moderation {
    /// `mlx4_en`'s.
    pub(super) const DEFAULT: Self = Self {
        send: Delay {
            frames: 16,
            microseconds: 16,
        },
        receive: Delay {
            frames: 44,
            microseconds: 16,
        },
        is_adaptive: true,
        adaptive_microseconds: 0..=128,
    };

    /// What a receive queue gets when the traffic calls for `microseconds`.
    pub(super) fn for_receiving(&self, microseconds: u16) -> Delay {
        let (lowest, highest) = self.adaptive_microseconds.clone().into_inner();
        match self.is_adaptive {
            true => Delay {
                microseconds: microseconds.min(highest).max(lowest),
                ..self.receive
            },
            false => self.receive,
        }
    }
}

/// Flow control in both directions.
#[derive(Clone, Copy)]
pub(super) struct Pausing {
    pub(super) send: FlowControl,
    pub(super) receive: FlowControl,
}

impl From<&Options> for Pausing {
    fn from(options: &Options) -> Self {
        let pause = options.send_priorities | options.receive_priorities == 0;
        let control = |priorities| FlowControl { pause, priorities };
        Self {
            send: control(options.send_priorities),
            receive: control(options.receive_priorities),
        }
    }
}
