// SPDX-License-Identifier: GPL-2.0

//! The requests of a kernel QP, as a CQ that completes them sees them.

use super::queues::KernelQueues;
use crate::{
    hw::cq::Cqe,
    kernel_ext::rdma::{backlog::Retirer, posted::Posted},
    verbs::srq::KernelSrq,
};
use kernel::sync::Arc;

pub(super) enum Receives {
    /// There are none, or they complete into another CQ.
    Elsewhere,
    Own(Retirer),
    Shared(Arc<KernelSrq>),
}

/// Kept by the CQ, under its lock.
pub(in crate::verbs) struct Outstanding {
    pub(in crate::verbs) queues: Arc<KernelQueues>,
    pub(super) sends: Option<Retirer>,
    pub(super) receives: Receives,
}

impl Outstanding {
    /// Moves the receives to a value of their own, for a second CQ.
    pub(super) fn split_off_receives(&mut self) -> Self {
        Self {
            queues: self.queues.clone(),
            sends: None,
            receives: core::mem::replace(&mut self.receives, Receives::Elsewhere),
        }
    }

    /// Takes the request that `entry` completes, if there is one.
    #[inline(always)]
    pub(in crate::verbs) fn retire(&mut self, entry: &Cqe) -> Option<Posted> {
        match &mut self.receives {
            // Sends before it have asked for no completion.
            _ if entry.is_send() => self.sends.as_mut()?.take_through(entry.descriptor()),
            Receives::Elsewhere => None,
            Receives::Own(ring) => ring.take_oldest(),
            Receives::Shared(srq) => srq.retire(entry.descriptor()),
        }
    }

    /// Takes the oldest request that a dead card has left.
    pub(in crate::verbs) fn abandon(&mut self) -> Option<Posted> {
        let send = self.sends.as_mut().and_then(Retirer::take_oldest);
        send.or_else(|| match &mut self.receives {
            Receives::Elsewhere => None,
            Receives::Own(ring) => ring.take_oldest(),
            Receives::Shared(srq) => srq.abandon(),
        })
    }

    pub(in crate::verbs) fn is_empty(&self) -> bool {
        self.sends.as_ref().is_none_or(Retirer::is_empty)
            && match &self.receives {
                Receives::Elsewhere => true,
                Receives::Own(ring) => ring.is_empty(),
                Receives::Shared(srq) => srq.pending() == 0,
            }
    }

    /// Empties these queues, after the card has reset the QP.
    pub(in crate::verbs) fn reset(&mut self) {
        if let Some(sends) = &mut self.sends {
            self.queues.reset_send_queue(sends);
        }
        if let Receives::Own(receives) = &mut self.receives {
            self.queues.reset_receive_queue(receives);
        }
    }
}
