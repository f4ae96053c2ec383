// SPDX-License-Identifier: MIT OR Apache-2.0

//! A strict model of ConnectX InfiniBand cards and the cables between them.
//!
//! [`Fabric`] is the whole model, and has no thread or clock of its own: a caller passes it the
//! time and the host's accesses. [`server`] connects it to QEMU and to `hca-ctl`.

#[macro_use]
pub mod violation;

pub mod bytes;
mod card;
pub mod control;
mod doorbells;
mod fabric;
mod firmware;
mod management;
mod memory;
pub mod pci;
pub mod profile;
mod queues;
mod ranges;
pub mod server;
mod transport;

pub use fabric::Fabric;
