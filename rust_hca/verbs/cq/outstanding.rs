// SPDX-License-Identifier: GPL-2.0

//! The requests of a kernel QP, as a CQ that completes them sees them.

use crate::{
    hw::cq::Cqe,
    kernel_ext::rdma::{backlog::Retirer, events::QpHandle, posted::Posted},
    verbs::srq::KernelSrq,
};
use kernel::sync::Arc;

pub(in crate::verbs) enum Receives {
    /// There are none, or they complete into another CQ.
    Elsewhere,
    Own(Retirer),
    Shared(Arc<KernelSrq>),
}

/// Kept by the CQ, under its lock.
pub(in crate::verbs) struct Outstanding {
    pub(in crate::verbs) qp: QpHandle,
    pub(in crate::verbs) sends: Option<Retirer>,
    pub(in crate::verbs) receives: Receives,
    pub(in crate::verbs) is_roce: bool,
}

impl Outstanding {
    /// Moves the receives to a value of their own, for a second CQ.
    pub(in crate::verbs) fn split_off_receives(&mut self) -> Self {
        Self {
            qp: self.qp.clone(),
            sends: None,
            receives: core::mem::replace(&mut self.receives, Receives::Elsewhere),
            is_roce: self.is_roce,
        }
    }

    /// Takes the request that `entry` completes, if there is one.
    #[inline(always)]
    pub(super) fn retire(&mut self, entry: &Cqe) -> Option<Posted> {
        match &mut self.receives {
            // Sends before it have asked for no completion.
            _ if entry.is_send() => self.sends.as_mut()?.take_through(entry.descriptor()),
            Receives::Elsewhere => None,
            Receives::Own(ring) => ring.take_oldest(),
            Receives::Shared(srq) => srq.retire(entry.descriptor()),
        }
    }

    /// Takes the oldest request that a dead card has left on the QP's own queues.
    pub(super) fn abandon(&mut self) -> Option<Posted> {
        let send = self.sends.as_mut().and_then(Retirer::take_oldest);
        send.or_else(|| match &mut self.receives {
            Receives::Own(ring) => ring.take_oldest(),
            Receives::Elsewhere | Receives::Shared(_) => None,
        })
    }

    /// Whether [`Self::abandon`] has nothing to take.
    pub(super) fn is_empty(&self) -> bool {
        self.sends.as_ref().is_none_or(Retirer::is_empty)
            && !matches!(&self.receives, Receives::Own(ring) if !ring.is_empty())
    }
}
