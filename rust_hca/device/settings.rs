// SPDX-License-Identifier: GPL-2.0

//! What the user has asked of a card.

use crate::hw::{
    ethernet::filter::LOG_TABLE_SIZE,
    port::{Mtu, MAX_PORTS},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PortType {
    InfiniBand,
    Ethernet,
}

/// `None` leaves a choice to firmware.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct PortSettings {
    /// For a dual-protocol port that senses nothing.
    pub(crate) kind: Option<PortType>,
    pub(crate) follows_cable: Option<bool>,
    pub(crate) mtu: Mtu,
}

/// From port 1 on.
pub(crate) type PerPort<T> = [T; MAX_PORTS as usize];

/// Which small kernel requests go through BlueFlame, if they are posted alone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum BlueFlameUse {
    Never,
    /// Inline data, reads and empty writes: what rdma-core's provider sends that way.
    SelfContained,
    /// No other driver has been seen to do this.
    All,
}

/// How packets are to find their QPs. A card without rules uses groups of the usual size.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SteeringWish {
    /// With log2 of the bytes of each.
    Groups(u32),
    Rules,
    /// Faster on Ethernet, where they match only addresses.
    StaticRules,
}

/// Each number is within its range.
#[derive(Clone, Copy)]
pub(crate) struct Settings {
    pub(crate) log_mtts_per_seg: u32,
    /// `None` sizes the table by the host's RAM.
    pub(crate) log_num_mtt: Option<u32>,
    pub(crate) log_num_qp: u32,
    pub(crate) log_num_cq: u32,
    pub(crate) log_num_srq: u32,
    pub(crate) log_num_mpt: u32,
    pub(crate) steering: SteeringWish,
    /// The most MSI-X vectors to use. With none, the card interrupts by INTx.
    pub(crate) max_msix_vectors: u32,
    pub(crate) kernel_blueflame: BlueFlameUse,
    /// Whether CQEs and EQEs may be larger than 32 bytes.
    pub(crate) wide_entries: bool,
    pub(crate) qos: bool,
    /// Limits the MAC table of each Ethernet port.
    pub(crate) log_max_macs: u8,
    /// Whether the bring-up logs what it has decided.
    pub(crate) debug: bool,
    pub(crate) ports: PerPort<PortSettings>,
}

impl Settings {
    pub(crate) const LOG_MOST_MACS: u8 = LOG_TABLE_SIZE;
}
