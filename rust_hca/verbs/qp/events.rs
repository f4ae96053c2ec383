// SPDX-License-Identifier: GPL-2.0

//! Brings a QP's events to its consumer.

use crate::{
    device::EventHandler,
    hw::event::QpEventType,
    kernel_ext::rdma::{
        events::{QpEvent, QpHandle},
        qp_attr::{QpAttr, QpState},
    },
    verbs::flush::Flushed,
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Full, Relaxed},
        Arc,
    },
};

/// Where a QP stands with LAST_WQE_REACHED, which it gets once for each entry into the error state.
///
/// A consumer takes the event as leave to destroy the QP, so it must not come unasked. IPoIB, for
/// one, then lists a QP that its failed accept is about to free.
mod last_wqe {
    pub(super) const NOT_IN_ERROR: u32 = 0;
    /// The consumer has moved the QP to the error state. If the card dies, the driver raises it.
    pub(super) const DUE: u32 = 1;
    pub(super) const RAISED: u32 = 2;
}

/// The part of a QP that its events reach.
pub(super) struct QpTarget {
    /// `None` for a work queue.
    handle: Option<QpHandle>,
    /// Zero until the consumer has named one.
    port: Atomic<u32>,
    alternate_port: Atomic<u32>,
    last_wqe: Atomic<u32>,
}

impl QpTarget {
    pub(super) fn new(handle: Option<QpHandle>, port: u32) -> Result<Arc<Self>> {
        let target = Self {
            handle,
            port: Atomic::new(port),
            alternate_port: Atomic::new(0),
            last_wqe: Atomic::new(last_wqe::NOT_IN_ERROR),
        };
        Ok(Arc::new(target, GFP_KERNEL)?)
    }

    pub(super) fn port(&self) -> u32 {
        self.port.load(Relaxed)
    }

    pub(super) fn note_step(&self, attr: &QpAttr, to: QpState) {
        if let Some(port) = attr.port {
            self.port.store(port, Relaxed);
        }
        if let Some(alternate) = &attr.alternate {
            self.alternate_port.store(alternate.port, Relaxed);
        }
        match to {
            QpState::Reset => self.last_wqe.store(last_wqe::NOT_IN_ERROR, Relaxed),
            QpState::Error => _ = self.advance(last_wqe::NOT_IN_ERROR, last_wqe::DUE),
            _ => (),
        }
    }

    fn report(&self, event: QpEvent) {
        self.handle.iter().for_each(|handle| handle.event(event));
    }

    /// Fully ordered: either a verb sees that the card is dead, or the flusher sees its step.
    fn advance(&self, from: u32, to: u32) -> bool {
        self.last_wqe.cmpxchg(from, to, Full).is_ok()
    }
}

impl EventHandler<QpEventType> for QpTarget {
    fn handle(&self, event: QpEventType) {
        self.report(match event {
            QpEventType::PathMigrated => {
                if let alternate @ 1.. = self.alternate_port.load(Relaxed) {
                    self.port.store(alternate, Relaxed);
                }
                QpEvent::PathMigrated
            }
            QpEventType::LastWqeReached => {
                self.last_wqe.store(last_wqe::RAISED, Relaxed);
                QpEvent::LastRequestReached
            }
            QpEventType::CommunicationEstablished => QpEvent::Established,
            QpEventType::SendQueueDrained => QpEvent::SendQueueDrained,
            QpEventType::Fatal => QpEvent::Fatal,
            QpEventType::PathMigrationFailed => QpEvent::PathMigrationFailed,
            QpEventType::InvalidRequest => QpEvent::InvalidRequest,
            QpEventType::AccessViolation => QpEvent::AccessError,
        });
    }
}

/// Only a kernel QP on an SRQ is watched.
impl Flushed for QpTarget {
    fn announce(&self) {
        if self.advance(last_wqe::DUE, last_wqe::RAISED) {
            self.report(QpEvent::LastRequestReached);
        }
    }
}
