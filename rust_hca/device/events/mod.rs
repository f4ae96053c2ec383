// SPDX-License-Identifier: GPL-2.0

//! Interrupts, event queues, and the way from an event to whoever it concerns.

mod chores;
mod dispatch;
mod interrupts;
mod queue;

pub(super) use self::{chores::Chores, dispatch::Dispatcher, interrupts::Interrupts};

use super::PortEvent;
use crate::hw::event::{QpEvent, SrqEvent};

/// Hears of a card's events. Objects are named by number, and may be gone by then.
///
/// Only [`EventSink::fatal`] may sleep. The others run in an interrupt, under their event queue's
/// lock, so the calls for one queue never overlap.
pub(crate) trait EventSink: Send + Sync {
    fn completion(&self, cq: u32);
    fn cq_error(&self, cq: u32);
    fn qp_event(&self, qp: u32, event: QpEvent);
    fn srq_event(&self, srq: u32, event: SrqEvent);
    fn port_event(&self, port: u32, event: PortEvent);

    /// The card is dead and has let go of all memory. Called once, after every other call.
    fn fatal(&self);
}
