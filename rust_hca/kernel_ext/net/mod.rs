// SPDX-License-Identifier: GPL-2.0

//! Ethernet devices: `net_device`, its queues, ethtool and a PTP clock.
//!
//! A driver builds [`SendQueue`]s and [`ReceiveQueue`]s aside, and hands them to its [`Device`] to
//! run. Only the device enables and disables their NAPI, so each side of a queue has one thread at
//! a time, and gets its state without a lock.

mod buffers;
pub(crate) mod dcb;
mod destinations;
mod device;
mod dim;
pub(crate) mod ethtool;
mod features;
pub(crate) mod filter;
mod flows;
mod in_flight;
mod incoming;
mod napi;
mod operations;
mod outbox;
mod packet;
mod page_pool;
pub(crate) mod ptp;
mod receive;
mod send;
mod sending;
mod socket;
mod xdp;

pub(crate) use self::{
    buffers::{Stock, RECEIVE_OVERHEAD},
    device::{Device, Locked, Mac, Queues},
    features::Features,
    flows::FlowRequest,
    incoming::{Checked, Details, Fate, Protocols},
    napi::Trigger,
    operations::{
        DeviceInit, DeviceRef, LinkStats, Operations, ReceiveMode, ReceiveQueueStats, Registration,
        SendQueueStats, Timestamping,
    },
    outbox::{Outbound, SendLimits},
    packet::{Forwarded, Outgoing, Segmentation, VlanTag},
    receive::{Receive, ReceiveQueue, ReceiveSetup, Receiving},
    send::{Completing, Piece, SendQueue, Transmit, MAX_PIECES},
    sending::Sending,
};
pub(crate) use super::refusal::Refusal;
