// SPDX-License-Identifier: GPL-2.0

//! The core's client for InfiniBand and RoCE: an RDMA device on the mlx4 user ABI.
//!
//! Each file implements one group of verbs for `IbDevice`, on the core's typed objects.
//! `Documentation/verbs.rst` has the lock order.

#![forbid(unsafe_code)]

mod abi;
mod address;
mod attributes;
mod client;
mod context;
mod cq;
mod domain;
mod flush;
mod identity;
mod mad;
mod memory;
mod mr;
mod port;
mod provider;
mod qp;
mod roce;
mod scatter;
mod srq;
mod subnet;
mod sysfs;

pub(crate) use client::VerbsClient;
