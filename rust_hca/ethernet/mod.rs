// SPDX-License-Identifier: GPL-2.0

//! The client that makes a network interface of each Ethernet port.
//!
//! An interface outlives its card. What the owner has set is kept here, and is applied to each
//! card that the interface is attached to. Locks are taken in this order: the RTNL, an interface's
//! instance lock, its state, its flows, its running queues, its moderation.

#![forbid(unsafe_code)]

mod client;
mod config;
mod counters;
mod dcb;
mod ethtool;
mod filters;
mod interface;
mod netdev;
mod queues;
mod running;
mod service;
mod traffic;

pub(crate) use self::{client::EthernetClient, config::Options};
