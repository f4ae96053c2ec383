// SPDX-License-Identifier: MIT OR Apache-2.0

//! A strict model of ConnectX cards and the cables between them.
//!
//! [`Fabric`] is the whole model, and has no thread or clock of its own: a caller passes it the
//! time and the host's accesses. [`server`] connects it to QEMU and to `hca-ctl`.

#[macro_use]
pub mod violation;

mod board;
pub mod bytes;
mod card;
mod chip;
mod clock;
mod command;
pub mod control;
mod doorbells;
mod ethernet;
mod fabric;
mod frame;
mod ip;
mod journal;
mod management;
mod memory;
mod packet;
pub mod pci;
pub mod profile;
mod queues;
mod ranges;
mod roce;
pub mod server;
mod shared;
mod transport;

pub use fabric::Fabric;
