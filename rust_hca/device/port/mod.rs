// SPDX-License-Identifier: GPL-2.0

//! The card's ports, and the multicast table that they share.

mod infiniband;
mod multicast;
mod sensor;
mod types;

pub(crate) use self::{
    infiniband::{OpenPort, Port},
    multicast::Membership,
    types::PortProtocols,
};
pub(super) use self::{multicast::Multicast, sensor::Sensor, types::PortSurvey};
