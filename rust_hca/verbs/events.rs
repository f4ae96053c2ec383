// SPDX-License-Identifier: GPL-2.0

//! Brings the card's events to the consumers of the objects that they name.
//!
//! An interrupt handler may hold the last reference to what it found in a table. So the tables hold
//! small targets that can be freed in any context, and never the objects themselves.

use super::{cq::CqTarget, qp::QpTarget, Hca};
use crate::{
    device::{self, EventSink, Limits, ObjectTable},
    hw::event,
    kernel_ext::rdma::events::{PortEvent, QpEvent, SrqEvent, SrqHandle},
};
use kernel::{prelude::*, sync::Arc};

/// Finds the target of an event by its object's number.
///
/// Only the bits that index the card's table count: nothing says that an event carries the rest.
pub(super) struct Router<V: Clone> {
    table: Arc<ObjectTable<V>>,
}

impl<V: Clone> Router<V> {
    fn new(size: u32) -> Result<Self> {
        Ok(Self {
            table: Arc::try_pin_init(ObjectTable::new(size), GFP_KERNEL)?,
        })
    }

    /// Sends the events of object `number` to `target`, until the route is dropped.
    pub(super) fn add(&self, number: u32, target: V) -> Result<Route<V>> {
        self.table.insert(number, target)?;
        Ok(Route {
            table: self.table.clone(),
            number,
        })
    }

    #[inline]
    fn find(&self, number: u32) -> Option<V> {
        self.table.get(number)
    }
}

pub(super) struct Route<V: Clone> {
    table: Arc<ObjectTable<V>>,
    number: u32,
}

impl<V: Clone> Drop for Route<V> {
    fn drop(&mut self) {
        self.table.remove(self.number);
    }
}

pub(super) struct Routes {
    pub(super) cqs: Router<Arc<CqTarget>>,
    pub(super) qps: Router<Arc<QpTarget>>,
    pub(super) srqs: Router<SrqHandle>,
}

impl Routes {
    pub(super) fn new(limits: &Limits) -> Result<Self> {
        Ok(Self {
            cqs: Router::new(limits.cq_table_size)?,
            qps: Router::new(limits.qp_table_size)?,
            srqs: Router::new(limits.srq_table_size)?,
        })
    }
}

// An event can be on its way when its object is destroyed, so one without a target is no error.
impl EventSink for Hca {
    fn completion(&self, cq: u32) {
        if let Some(target) = self.routes.cqs.find(cq) {
            target.completed();
        }
    }

    fn cq_error(&self, cq: u32) {
        if let Some(target) = self.routes.cqs.find(cq) {
            target.failed();
        }
    }

    fn qp_event(&self, qp: u32, event: event::QpEvent) {
        let kind = match event {
            event::QpEvent::PathMigrated => QpEvent::PathMigrated,
            event::QpEvent::CommunicationEstablished => QpEvent::Established,
            event::QpEvent::SendQueueDrained => QpEvent::SendQueueDrained,
            event::QpEvent::LastWqeReached => QpEvent::LastRequestReached,
            event::QpEvent::Fatal => QpEvent::Fatal,
            event::QpEvent::PathMigrationFailed => QpEvent::PathMigrationFailed,
            event::QpEvent::InvalidRequest => QpEvent::InvalidRequest,
            event::QpEvent::AccessViolation => QpEvent::AccessError,
        };
        if let Some(target) = self.routes.qps.find(qp) {
            target.event(kind);
        }
    }

    fn srq_event(&self, srq: u32, event: event::SrqEvent) {
        if let Some(handle) = self.routes.srqs.find(srq) {
            handle.event(match event {
                event::SrqEvent::LimitReached => SrqEvent::LimitReached,
                event::SrqEvent::Fatal => SrqEvent::Error,
            });
        }
    }

    fn port_event(&self, port: u32, event: device::PortEvent) {
        let kind = match event {
            device::PortEvent::Active => PortEvent::Active,
            device::PortEvent::Down => PortEvent::Error,
            device::PortEvent::LidChanged => PortEvent::LidChange,
            device::PortEvent::GidsChanged => PortEvent::GidChange,
            device::PortEvent::PkeysChanged => PortEvent::PkeyChange,
            device::PortEvent::Reregister => PortEvent::ClientReregister,
        };
        self.events.port_event(port, kind);
    }

    fn fatal(&self) {
        self.events.fatal();
        // Not deferred: consumers must see their flushes before recovery starts to remove them.
        self.flusher.announce();
    }
}
