// SPDX-License-Identifier: GPL-2.0

//! Takes each event to whoever it concerns.

use super::{chores::Chores, clients::Clients, router::Router};
use crate::{
    device::{
        adapter::Adapter,
        commands::Commands,
        resources::{NumberSpace, ObjectKind},
    },
    hw::event::{CommandAnswer, Eqe, Event},
    kernel_ext::{print::dev_warn_ratelimited, trace, work::Handle},
};
use kernel::{prelude::*, sync::Arc};

pub(in crate::device) struct Dispatcher {
    commands: Arc<Commands>,
    qps: Arc<NumberSpace>,
    srqs: Arc<NumberSpace>,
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
            qps: adapter.allocators.numbers.of(ObjectKind::Qp).clone(),
            srqs: adapter.allocators.numbers.of(ObjectKind::Srq).clone(),
            clients: clients.clone(),
            chores: chores.clone(),
        };
        Ok(Arc::new(dispatcher, GFP_KERNEL)?)
    }

    /// Must not sleep.
    ///
    /// An event can be on its way when its object is destroyed, so one without a handler is no error.
    pub(super) fn dispatch(&self, router: &Router, entry: Eqe) {
        if trace::is_event_enabled() {
            let pci = self.commands.chip().pci();
            trace::event(
                pci,
                router.eq,
                entry.kind(),
                entry.subtype(),
                entry.object(),
            );
        }
        match entry.command_answer() {
            Some(answer) => self.complete_command(answer),
            None => self.dispatch_other(router, entry),
        }
    }

    #[inline(always)]
    pub(super) fn complete_command(&self, answer: CommandAnswer) {
        if !self.commands.channel().complete(answer) {
            self.report_unknown_token(answer.token);
        }
    }

    #[cold]
    #[inline(never)]
    fn report_unknown_token(&self, token: u16) {
        let pci = self.commands.chip().pci();
        dev_warn_ratelimited!(pci, "dropping a completion with unknown token {token:#x}\n");
    }

    fn dispatch_other(&self, router: &Router, entry: Eqe) {
        // One on the wrong queue may overlap the CQ's own, as it may under `mlx4_core`.
        if let Some(cq) = entry.completed_cq() {
            return router.tell_cq(cq, |listener| listener.notify());
        }
        let pci = self.commands.chip().pci();
        let (kind, subtype) = (entry.kind(), entry.subtype());
        match entry.decode() {
            Event::CqError { cq, overrun } => {
                let what = if overrun {
                    "overrun"
                } else {
                    "access violation"
                };
                dev_warn_ratelimited!(pci, "{what} on CQ {cq:#x}\n");
                router.tell_cq(cq, |listener| listener.fail());
            }
            Event::Qp(qp, event) => {
                if let Some(handler) = router.lock().qps.get(&self.qps.index_of(qp)) {
                    handler.handle(event);
                }
            }
            Event::Srq(srq, event) => {
                if let Some(handler) = router.lock().srqs.get(&self.srqs.index_of(srq)) {
                    handler.handle(event);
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
