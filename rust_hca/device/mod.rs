// SPDX-License-Identifier: GPL-2.0

//! The core: one running card, for any number of clients. It knows neither `ib_core` nor `net_device`.
//!
//! The supervisor owns the [`Card`]. Clients share its [`Hca`], make typed objects from that, and
//! have no way to send a command of their own.
//!
//! Each step of the bring-up returns a guard that undoes it, and fields are declared in the order
//! of teardown. Memory that is lent to the card sits behind the guard that takes it back.

#![forbid(unsafe_code)]

mod adapter;
mod admission;
mod card;
mod channel;
mod chip;
mod clock;
mod commands;
mod counter_set;
mod debugfs;
mod events;
mod failure;
mod hca;
mod link_table;
mod port;
pub(crate) mod queues;
mod resources;
mod settings;

pub(crate) use self::{
    card::Card,
    chip::RegisterDump,
    clock::{ClockPage, ClockRegister},
    counter_set::CounterSet,
    debugfs::{debug_file, DebugFile},
    events::{Client, EventHandler, Subscription},
    failure::{Outcome, Step},
    hca::Hca,
    port::{
        Addresses, EthernetPort, FlowControl, GidTable, MacEntry, OpenPort, Port, PortProtocols,
        Rule, Steering, VlanEntry, VxlanOffload,
    },
    resources::{
        FrameDoorbell, Limits, Mtt, Number, QpRange, QueueBuffer, QueueSite, RingMemory,
        SteeringMode, Uar,
    },
    settings::{BlueFlameUse, PerPort, PortSettings, PortType, Settings, SteeringWish},
};
pub(crate) use crate::hw::port::{Mtu, MAX_PORTS};
