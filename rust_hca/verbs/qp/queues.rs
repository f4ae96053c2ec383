// SPDX-License-Identifier: GPL-2.0

//! The queues of a kernel QP, as its consumer posts to them.

use super::{send::SendQueue, shape::QpShape};
use crate::{
    device::{queues::ReceiveRing, Hca, QueueBuffer, QueueSite, RingMemory},
    kernel_ext::{
        hint::cold_path,
        rdma::{
            backlog::{self, Poster},
            qp::QpInit,
            qp_attr::{QpAttr, QpState, QpType},
            request::{RecvRequests, SendRequests},
            restrack::Details,
        },
        revoker::ReadSide,
    },
    verbs::{
        cq::{Outstanding, Receives},
        provider::IbDevice,
        scatter::scatter_list,
        srq::KernelSrq,
        subnet::IbPorts,
    },
};
use kernel::{
    new_spinlock_irq,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        rcu, Arc, SpinLockIrq,
    },
};

struct ReceiveQueue {
    backlog: Poster,
    ring: ReceiveRing,
}

impl ReceiveQueue {
    fn post(&mut self, memory: RingMemory<'_>, requests: &mut RecvRequests<'_>) -> Result {
        let before = self.backlog.end();
        let result = self.write_all(memory, requests);
        if self.backlog.end() != before {
            self.ring.publish(memory, self.backlog.end());
        }
        result
    }

    fn write_all(&mut self, memory: RingMemory<'_>, requests: &mut RecvRequests<'_>) -> Result {
        while let Some(request) = requests.front() {
            let place = self.backlog.vacancy()?;
            let pieces = scatter_list(request.scatter()?);
            self.ring.write(memory, place.index(), pieces)?;
            place.fill(request.accept());
        }
        Ok(())
    }
}

#[pin_data]
pub(super) struct KernelQueues {
    buffer: QueueBuffer,
    #[pin]
    send: SpinLockIrq<SendQueue>,
    /// `None` with a shared receive queue, and for XRC.
    #[pin]
    receive: SpinLockIrq<Option<ReceiveQueue>>,
    /// Whether the consumer has moved the QP to the error state.
    draining: Atomic<bool>,
    is_qp1: bool,
}

impl KernelQueues {
    /// Returns the posting ends of QP `number`'s queues, and the polling ends for its CQs to keep.
    pub(super) fn new(
        hca: &Hca,
        init: &QpInit<'_, IbDevice>,
        number: u32,
        shape: &QpShape,
        is_twin: bool,
        srq: Option<Arc<KernelSrq>>,
    ) -> Result<(Arc<Self>, Outstanding)> {
        let buffer = hca.alloc_queue(shape.size())?;
        let (mut send, mut sends) = SendQueue::new(hca, init, number, shape, is_twin)?;
        send.reset(
            buffer.memory(ReadSide::new(&rcu::read_lock())).ok(),
            &mut sends,
        );
        let (receive, receives) = match shape.receive {
            Some(layout) => {
                let id = init.handle.receive_queue();
                let (backlog, receives) = backlog::new(id, layout.entries, layout.requests)?;
                let ring = ReceiveRing(layout);
                (
                    Some(ReceiveQueue { backlog, ring }),
                    Receives::Own(receives),
                )
            }
            None => (None, srq.map_or(Receives::Elsewhere, Receives::Shared)),
        };
        let queues = pin_init!(Self {
            buffer,
            send <- new_spinlock_irq!(send, "KernelQueues::send"),
            receive <- new_spinlock_irq!(receive, "KernelQueues::receive"),
            draining: Atomic::new(false),
            is_qp1: init.kind == QpType::Gsi,
        });
        let outstanding = Outstanding {
            qp: init.handle.clone(),
            sends: Some(sends),
            is_roce: false,
            receives,
        };
        Ok((Arc::pin_init(queues, GFP_KERNEL)?, outstanding))
    }

    pub(super) fn site(&self) -> QueueSite {
        let mut site = self.buffer.site();
        if self.receive.lock().is_none() {
            site.doorbell_record = 0;
        }
        site
    }

    /// A dead card takes only the requests that drain a QP. A consumer that is shutting down
    /// ignores flushes, and would wait for an answer to any other.
    #[inline]
    pub(super) fn check_open(&self, hca: &Hca) -> Result<&Self> {
        if hca.is_dead() {
            cold_path();
            return self.draining.load(Relaxed).then_some(self).ok_or(EIO);
        }
        Ok(self)
    }

    /// It also takes QP1's sends, which are lost as on a pulled cable. `ib_cm` reports the end of a
    /// connection only if it could post its request to disconnect, and the NFS client holds on to
    /// the device until then.
    #[inline]
    pub(super) fn check_open_for_sends(&self, hca: &Hca) -> Result<&Self> {
        self.check_open(hca)
            .or_else(|error| self.is_qp1.then_some(self).ok_or(error))
    }

    #[inline(always)]
    pub(super) fn post_send<const IS_ALONE: bool>(
        &self,
        ports: &Arc<IbPorts>,
        requests: &mut SendRequests<'_, IbDevice>,
    ) -> Result {
        let mut guard = self.send.lock();
        let (queue, reading) = ReadSide::under(&mut guard);
        let memory = self.buffer.memory(reading)?;
        match IS_ALONE {
            true => queue.post::<true>(ports, memory, requests),
            false => queue.post_list(ports, memory, requests),
        }
    }

    #[inline]
    pub(super) fn post_receive(&self, requests: &mut RecvRequests<'_>) -> Result {
        let mut guard = self.receive.lock();
        let (queue, reading) = ReadSide::under(&mut guard);
        let queue = queue.as_mut().ok_or(EINVAL)?;
        queue.post(self.buffer.memory(reading)?, requests)
    }

    /// Empties the queues whose polling ends are in `ends`, after the card has reset the QP.
    pub(super) fn reset(&self, ends: &mut Outstanding) {
        let guard = rcu::read_lock();
        let memory = self.buffer.memory(ReadSide::new(&guard)).ok();
        if let Some(sends) = &mut ends.sends {
            self.send.lock().reset(memory, sends);
        }
        if let (Receives::Own(receives), Some(queue)) =
            (&mut ends.receives, &mut *self.receive.lock())
        {
            queue.backlog.clear(receives);
            if let Some(memory) = memory {
                queue.ring.publish(memory, queue.backlog.end());
            }
        }
    }

    /// Notes what the data path must know of a step to state `to`.
    pub(super) fn note_step(&self, attr: &QpAttr, to: QpState) {
        self.send.lock().note_step(attr, to);
        self.draining.store(to == QpState::Error, Relaxed);
    }

    pub(super) fn describe(&self, details: &mut Details<'_>) -> Result {
        let (posted, completed) = self.send.lock().totals();
        details.number(c"sq_posted", posted)?;
        details.number(c"sq_completed", completed)?;
        let receives = Option::as_ref(&self.receive.lock()).map(|queue| queue.backlog.totals());
        if let Some((posted, completed)) = receives {
            details.number(c"rq_posted", posted)?;
            details.number(c"rq_completed", completed)?;
        }
        Ok(())
    }
}
