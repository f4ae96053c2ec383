// SPDX-License-Identifier: GPL-2.0

//! Compares two recordings of `hca-ctl record`, one of each driver.
//!
//! Addresses, object numbers and tokens are replaced in place by names that keep their
//! relations. Every other byte is compared as it is.

pub mod accepted;
mod commands;
mod compare;
mod descriptors;
mod ethernet;
mod fields;
mod item;
mod normalize;
mod objects;
pub mod recording;
mod roce;
mod steering;

pub use compare::{compare, Comparison};
