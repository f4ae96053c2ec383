// SPDX-License-Identifier: GPL-2.0

//! Takes each event to whoever it concerns.

use super::{
    chores::Chores,
    clients::Clients,
    router::{CqEvent, Handlers},
};
use crate::{
    device::{
        adapter::Adapter,
        commands::Commands,
        resources::{Numbers, ObjectKind},
    },
    hw::event::{Eqe, Event},
    kernel_ext::{print::dev_warn_ratelimited, trace, work::Handle},
};
use kernel::{prelude::*, sync::Arc};

pub(in crate::device) struct Dispatcher {
    commands: Arc<Commands>,
    numbers: Arc<Numbers>,
    clients: Arc<Clients>,
    chores: Handle<Chores>,
}

impl Dispatcher {
    pub(in crate::device) fn new(
        adapter: &Adapter,
        clients: &Arc<Clients>,
        chores: &Handle<Chores>,
    ) -> Result<Arc<Self>> {
        let dispatcher = Self {
            commands: adapter.commands.clone(),
            numbers: adapter.allocators.numbers.clone(),
            clients: clients.clone(),
            chores: chores.clone(),
        };
        Ok(Arc::new(dispatcher, GFP_KERNEL)?)
    }

    /// Runs in an interrupt.
    ///
    /// An event can be on its way when its object is destroyed, so one without a handler is no error.
    pub(super) fn dispatch(&self, queue: u32, entry: &Eqe, handlers: &Handlers) {
        let pci = self.commands.chip().pci();
        let (kind, subtype) = (entry.kind(), entry.subtype());
        trace::event(pci, queue, kind, subtype, entry.object());

        let index = |kind, number| self.numbers.index_of(kind, number);
        let tell_cq = |cq, event| {
            if let Some(target) = handlers.cqs.get(&index(ObjectKind::Cq, cq)) {
                target.handle(event);
            }
        };
        match entry.decode() {
            Event::Completion { cq } => tell_cq(cq, CqEvent::Completion),
            Event::CqError { cq, overrun } => {
                let what = if overrun {
                    "overrun"
                } else {
                    "access violation"
                };
                dev_warn_ratelimited!(pci, "{what} on CQ {cq:#x}\n");
                tell_cq(cq, CqEvent::Error);
            }
            Event::Qp(qp, event) => {
                if let Some(handler) = handlers.qps.get(&index(ObjectKind::Qp, qp)) {
                    handler.handle(event);
                }
            }
            Event::Srq(srq, event) => {
                if let Some(handler) = handlers.srqs.get(&index(ObjectKind::Srq, srq)) {
                    handler.handle(event);
                }
            }
            Event::Command {
                token,
                status,
                output,
            } => {
                if !self.commands.channel().complete(token, status, output) {
                    dev_warn_ratelimited!(
                        pci,
                        "dropping a completion with unknown token {token:#x}\n"
                    );
                }
            }
            Event::Port(port, change) => self.clients.report_port_change(port, change),
            Event::FirmwareRequest => Chores::serve_firmware(&self.chores),
            Event::Overheated { celsius, threshold } => {
                dev_warn_ratelimited!(
                    pci,
                    "the card is at {celsius} C, and its limit is {threshold} C\n"
                );
            }
            Event::BadCable { port } => {
                dev_warn_ratelimited!(pci, "port {port} has a bad or unsupported cable\n");
            }
            Event::QueueOverflow => dev_warn_ratelimited!(pci, "an event queue has overflowed\n"),
            Event::Unknown => {
                dev_warn_ratelimited!(
                    pci,
                    "dropping unknown event {kind:#x}, subtype {subtype:#x}\n"
                );
            }
        }
    }
}
