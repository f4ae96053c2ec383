// SPDX-License-Identifier: GPL-2.0

//! Ethernet devices: `net_device`, its queues, ethtool and a PTP clock.
//!
//! A driver builds [`SendQueue`]s and [`ReceiveQueue`]s aside, and hands them to its [`Device`] to
//! run. Only the device enables and disables their NAPI, so each side of a queue has one thread at
//! a time, and gets its state without a lock.

pub(crate) mod dcb;
mod device;
mod dim;
pub(crate) mod ethtool;
mod features;
pub(crate) mod filter;
mod flows;
mod in_flight;
mod napi;
mod operations;
mod packet;
mod page_pool;
pub(crate) mod ptp;
mod receive;
mod send;

pub(crate) use self::{
    device::{Device, Locked, Mac, Queues},
    features::Features,
    flows::FlowRequest,
    napi::Trigger,
    operations::{
        DeviceInit, DeviceRef, LinkStats, Operations, ReceiveMode, ReceiveQueueStats, Registration,
        SendQueueStats, Timestamping,
    },
    packet::{Outgoing, Segmentation, VlanTag},
    page_pool::{Buffer, PagePool},
    receive::{Receive, ReceiveQueue, Receiving},
    send::{Completing, Mapped, SendQueue, Sending, Transmit, MAX_PIECES},
};
pub(crate) use super::refusal::Refusal;
