// SPDX-License-Identifier: GPL-2.0

//! The chip beneath the firmware: owning it, resetting it, and what follows from its death.

mod dump;
mod health;
mod life;
mod ownership;
mod regions;
mod reset;

pub(crate) use self::dump::RegisterDump;
pub(super) use self::{
    health::Health,
    life::Chip,
    ownership::Ownership,
    regions::{Claim, Mapping},
};
