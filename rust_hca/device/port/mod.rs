// SPDX-License-Identifier: GPL-2.0

//! The card's ports, and the multicast table that they share.

mod ethernet;
mod infiniband;
mod link;
mod multicast;
mod rule;
mod sensor;
mod types;

pub(super) use self::{
    ethernet::VxlanUse,
    link::Link,
    multicast::{Membership, Multicast},
    sensor::Sensor,
    types::PortSurvey,
};
pub(crate) use self::{
    ethernet::{
        Addresses, EthernetPort, FlowControl, GidTable, MacEntry, Steering, VlanEntry, VxlanOffload,
    },
    infiniband::Port,
    link::OpenPort,
    rule::Rule,
    types::PortProtocols,
};
