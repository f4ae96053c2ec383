// SPDX-License-Identifier: GPL-2.0

//! Takes each event to whoever it concerns.

use super::{Chores, EventSink};
use crate::{
    device::{channel::Channel, port::Ports},
    hw::event::{Eqe, Event, PortChange},
    kernel_ext::{print::dev_warn_ratelimited, trace, work::Handle},
};
use kernel::{prelude::*, sync::Arc};

pub(in crate::device) struct Dispatcher {
    channel: Arc<Channel>,
    ports: Arc<Ports>,
    chores: Handle<Chores>,
}

impl Dispatcher {
    pub(in crate::device) fn new(
        channel: &Arc<Channel>,
        ports: &Arc<Ports>,
        chores: &Handle<Chores>,
    ) -> Result<Arc<Self>> {
        let dispatcher = Self {
            channel: channel.clone(),
            ports: ports.clone(),
            chores: chores.clone(),
        };
        Ok(Arc::new(dispatcher, GFP_KERNEL)?)
    }

    pub(super) fn channel(&self) -> &Channel {
        &self.channel
    }

    /// Runs in an interrupt.
    pub(super) fn dispatch(&self, queue: u32, entry: &Eqe, sink: Option<&dyn EventSink>) {
        let function = self.channel.function();
        let (kind, subtype) = (entry.kind(), entry.subtype());
        trace::event(function, queue, kind, subtype, entry.object());

        match (entry.decode(), sink) {
            (Event::Completion { cq }, Some(sink)) => sink.completion(cq),
            (Event::Qp(qp, event), Some(sink)) => sink.qp_event(qp, event),
            (Event::Srq(srq, event), Some(sink)) => sink.srq_event(srq, event),
            (Event::CqError { cq, overrun }, Some(sink)) => {
                let what = if overrun {
                    "overrun"
                } else {
                    "access violation"
                };
                dev_warn_ratelimited!(function, "{what} on CQ {cq:#x}\n");
                sink.cq_error(cq);
            }
            // Without a sink there are no objects.
            (
                Event::Completion { .. } | Event::Qp(..) | Event::Srq(..) | Event::CqError { .. },
                None,
            ) => {}

            (
                Event::Command {
                    token,
                    status,
                    output,
                },
                _,
            ) => {
                if !self.channel.complete(token, status, output) {
                    dev_warn_ratelimited!(
                        function,
                        "dropping a completion with unknown token {token:#x}\n"
                    );
                }
            }
            (Event::Port(port, change), _) => self.port_changed(port.into(), change, sink),
            (Event::FirmwareRequest, _) => Chores::serve_firmware(&self.chores),
            (Event::Overheated { celsius, threshold }, _) => {
                dev_warn_ratelimited!(
                    function,
                    "the card is at {celsius} C, and its limit is {threshold} C\n"
                );
            }
            (Event::BadCable { port }, _) => {
                dev_warn_ratelimited!(function, "port {port} has a bad or unsupported cable\n");
            }
            (Event::QueueOverflow, _) => {
                dev_warn_ratelimited!(function, "an event queue has overflowed\n")
            }
            (Event::Unknown, _) => {
                dev_warn_ratelimited!(
                    function,
                    "dropping unknown event {kind:#x}, subtype {subtype:#x}\n"
                );
            }
        }
    }

    fn port_changed(&self, number: u32, change: PortChange, sink: Option<&dyn EventSink>) {
        // An Ethernet port has events too.
        let Some(port) = self.ports.get(number) else {
            return;
        };
        if matches!(
            change,
            PortChange::Active
                | PortChange::Info {
                    reregister: true,
                    ..
                }
        ) {
            Chores::reread_lanes(&self.chores);
        }
        port.apply(change, |event| {
            if let Some(sink) = sink {
                sink.port_event(number, event);
            }
        });
    }
}
