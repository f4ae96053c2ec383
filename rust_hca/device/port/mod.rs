// SPDX-License-Identifier: GPL-2.0

//! The card's ports, and the multicast table that they share.

mod discovery;
mod infiniband;
mod multicast;

pub(super) use self::{
    discovery::{discover, TableSizes},
    multicast::Multicast,
};
pub(crate) use self::{
    infiniband::{OpenPort, Port},
    multicast::Membership,
};
