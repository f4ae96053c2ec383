// SPDX-License-Identifier: GPL-2.0

//! Interrupts, event queues, and the way from an event to whoever it concerns.

mod chores;
mod clients;
mod dispatch;
mod eq;
mod interrupts;
mod router;

pub(super) use self::{
    chores::Chores,
    clients::Clients,
    dispatch::Dispatcher,
    interrupts::Interrupts,
    router::{Route, Routers},
};
pub(crate) use self::{
    clients::{Client, Subscription},
    router::EventHandler,
};
