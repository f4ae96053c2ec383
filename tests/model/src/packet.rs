// SPDX-License-Identifier: MIT OR Apache-2.0

//! A message of the InfiniBand transport, and the way that it takes.

use crate::bytes::Fields;

pub const PERMISSIVE_LID: u16 = 0xffff;
pub const GRH_SIZE: usize = 40;
const MULTICAST_LIDS: std::ops::Range<u16> = 0xc000..PERMISSIVE_LID;

pub type Gid = [u8; 16];

/// The Ethernet header, and the GRH or the IP header.
#[derive(Clone, Copy, Default)]
pub struct RoceRoute {
    pub source_mac: [u8; 6],
    pub destination_mac: [u8; 6],
    /// The priority and the VLAN id.
    pub tag: Option<u16>,
    pub source: Gid,
    pub destination: Gid,
    pub class_and_label: u32,
    pub hop_limit: u8,
    /// Only version 2 has a UDP header.
    pub udp_source: Option<u16>,
    /// The counter of the QP that has looped the packet back.
    pub looped_by: Option<u8>,
}

/// The local and global route headers.
#[derive(Clone, Copy, Default)]
pub struct Route {
    pub port: u8,
    pub source_lid: u16,
    pub destination_lid: u16,
    pub service_level: u8,
    /// VL15, which works before the port is active.
    pub is_management: bool,
    pub force_loopback: bool,
    pub grh: Option<[u8; GRH_SIZE]>,
    /// In place of the LIDs.
    pub roce: Option<RoceRoute>,
}

impl Route {
    pub fn is_multicast(&self) -> bool {
        match self.roce {
            Some(roce) => roce.destination_mac[0] & 1 != 0,
            None => MULTICAST_LIDS.contains(&self.destination_lid),
        }
    }

    pub fn destination_gid(&self) -> Option<Gid> {
        let roce = self.roce.map(|roce| roce.destination);
        roce.or(self.grh.map(|grh| grh.array(24)))
    }
}

#[derive(Clone, Copy)]
pub struct Remote {
    pub address: u64,
    pub key: u32,
}

#[derive(Clone, Copy)]
pub enum Atomic {
    CompareSwap {
        compare: u64,
        compare_mask: u64,
        swap: u64,
        swap_mask: u64,
    },
    /// No carry leaves a bit that is set in `boundaries`.
    FetchAdd { add: u64, boundaries: u64 },
}

impl Atomic {
    pub fn apply(self, old: u64) -> u64 {
        match self {
            Self::CompareSwap {
                compare,
                compare_mask,
                ..
            } if (old ^ compare) & compare_mask != 0 => old,
            Self::CompareSwap {
                swap, swap_mask, ..
            } => (old & !swap_mask) | (swap & swap_mask),
            Self::FetchAdd { add, boundaries } => {
                (old & !boundaries).wrapping_add(add & !boundaries) ^ ((old ^ add) & boundaries)
            }
        }
    }
}

#[derive(Clone, Copy)]
pub enum Operation {
    Send {
        immediate: Option<u32>,
    },
    SendInvalidate {
        key: u32,
    },
    Write {
        remote: Remote,
        immediate: Option<u32>,
    },
    Read {
        remote: Remote,
    },
    Atomic {
        remote: Remote,
        atomic: Atomic,
    },
}

#[derive(Clone)]
pub struct Packet {
    pub route: Route,
    pub service: Service,
    pub pkey: u16,
    pub qkey: u32,
    pub source_qp: u32,
    pub destination_qp: u32,
    pub xrc_srq: u32,
    pub psn: u32,
    pub mtu: usize,
    pub solicited: bool,
    /// The MigReq bit.
    pub migrated: bool,
    pub operation: Operation,
    pub payload: Vec<u8>,
    /// The bytes that a read or an atomic asks for.
    pub requested: usize,
    /// The sender's reads and atomics that are still unanswered.
    pub earlier_reads: usize,
}

impl Packet {
    pub fn datagram(route: Route, destination_qp: u32, payload: Vec<u8>) -> Self {
        Self {
            route,
            service: Service::Datagram,
            pkey: 0xffff,
            qkey: 0,
            source_qp: 0,
            destination_qp,
            xrc_srq: 0,
            psn: 0,
            mtu: 4096,
            solicited: false,
            migrated: true,
            operation: Operation::Send { immediate: None },
            payload,
            requested: 0,
            earlier_reads: 0,
        }
    }

    /// How many packets `bytes` bytes take on a real link.
    pub fn frames_for(&self, bytes: usize) -> u32 {
        bytes.div_ceil(self.mtu).max(1) as u32
    }

    /// The sequence number that follows this message.
    pub fn next_psn(&self) -> u32 {
        self.psn + self.frames_for(self.payload.len().max(self.requested))
    }
}

pub enum Response {
    /// The message was lost, or its service has no acknowledgements.
    Silence,
    Acknowledge {
        data: Vec<u8>,
        migrated: bool,
    },
    NotReady {
        timer: u8,
    },
    OutOfSequence,
    Refuse(Syndrome),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    Reliable,
    Unreliable,
    Datagram,
    Extended,
    /// QP0, QP1 and its twin for RoCE v2, whose descriptors hold whole packet headers.
    Raw,
    /// The same service type on any other QP.
    Ethernet,
}

impl Service {
    pub fn is_reliable(self) -> bool {
        matches!(self, Self::Reliable | Self::Extended)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syndrome {
    LocalLength = 0x01,
    LocalOperation = 0x02,
    LocalProtection = 0x04,
    Flushed = 0x05,
    Bind = 0x06,
    RemoteInvalidRequest = 0x12,
    RemoteAccess = 0x13,
    RemoteOperation = 0x14,
    RetriesExceeded = 0x15,
    RnrRetriesExceeded = 0x16,
}
