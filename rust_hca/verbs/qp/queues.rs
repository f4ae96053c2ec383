// SPDX-License-Identifier: GPL-2.0

//! The queues of a kernel QP, as its consumer posts to them.

use super::{
    outstanding::{Outstanding, Receives},
    receive::ReceiveQueue,
    send::SendQueue,
    shape::Shape,
};
use crate::{
    device::{Card, QueueBuffer},
    kernel_ext::rdma::{
        backlog::Retirer,
        events::{QpEvent, QpHandle},
        qp::QpInit,
        qp_attr::{QpAttr, QpState},
        request::{RecvRequests, SendRequests},
        restrack::Details,
    },
    verbs::{memory::kernel_queue, srq::KernelSrq, Hca},
};
use kernel::{
    new_spinlock_irq,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc, SpinLockIrq,
    },
};

#[pin_data]
pub(in crate::verbs) struct KernelQueues {
    number: u32,
    handle: QpHandle,
    buffer: QueueBuffer,
    #[pin]
    send: SpinLockIrq<SendQueue>,
    /// `None` with a shared receive queue, and for XRC.
    #[pin]
    receive: SpinLockIrq<Option<ReceiveQueue>>,
    has_srq: bool,
    /// Whether the consumer is still to hear that the QP takes no more from its SRQ.
    last_receive_due: Atomic<bool>,
    /// Whether the consumer has moved the QP to the error state.
    draining: Atomic<bool>,
}

impl KernelQueues {
    /// Returns the queues inside the ends that their CQs are to keep.
    pub(super) fn create(
        card: &Arc<Card>,
        init: &QpInit<'_, Hca>,
        number: u32,
        shape: &Shape,
        srq: Option<Arc<KernelSrq>>,
    ) -> Result<Outstanding> {
        let buffer = kernel_queue(card, shape.size())?;
        let (mut send, mut sends) = SendQueue::new(init, number, shape)?;
        send.reset(buffer.memory(), &mut sends);
        let has_srq = srq.is_some();
        let (receive, receives) = match shape.receive {
            Some(ring) => {
                let (queue, receives) = ReceiveQueue::new(card, init.handle.receive_queue(), ring)?;
                (Some(queue), Receives::Own(receives))
            }
            None => (None, srq.map_or(Receives::Elsewhere, Receives::Shared)),
        };
        let queues = pin_init!(Self {
            number,
            handle: init.handle.clone(),
            buffer,
            send <- new_spinlock_irq!(send, "KernelQueues::send"),
            receive <- new_spinlock_irq!(receive, "KernelQueues::receive"),
            last_receive_due: Atomic::new(has_srq),
            draining: Atomic::new(false),
            has_srq,
        });
        Ok(Outstanding {
            queues: Arc::pin_init(queues, GFP_KERNEL)?,
            sends: Some(sends),
            receives,
        })
    }

    pub(in crate::verbs) fn number(&self) -> u32 {
        self.number
    }

    pub(in crate::verbs) fn handle(&self) -> &QpHandle {
        &self.handle
    }

    pub(super) fn buffer(&self) -> &QueueBuffer {
        &self.buffer
    }

    pub(super) fn record_address(&self) -> Option<u64> {
        self.receive
            .lock()
            .as_ref()
            .map(ReceiveQueue::record_address)
    }

    /// A dead card takes only the requests that drain a QP. A consumer that is shutting down
    /// ignores flushes, and would wait for an answer to any other.
    #[inline]
    pub(super) fn check_open(&self, card: &Card) -> Result<&Self> {
        if card.is_dead() && !self.draining.load(Relaxed) {
            return Err(EIO);
        }
        Ok(self)
    }

    #[inline]
    pub(super) fn post_send(&self, card: &Card, requests: &mut SendRequests<'_, Hca>) -> Result {
        self.send.lock().post(card, self.buffer.memory(), requests)
    }

    #[inline]
    pub(super) fn post_receive(&self, requests: &mut RecvRequests<'_>) -> Result {
        let mut guard = self.receive.lock();
        let queue = Option::as_mut(&mut guard).ok_or(EINVAL)?;
        queue.post(self.buffer.memory(), requests)
    }

    /// Raises, once, the event that a consumer waits for before it destroys a QP on an SRQ.
    pub(in crate::verbs) fn announce_last_receive(&self) {
        if self.last_receive_due.xchg(false, Relaxed) {
            self.handle.event(QpEvent::LastRequestReached);
        }
    }

    pub(super) fn reset_send_queue(&self, other_end: &mut Retirer) {
        self.send.lock().reset(self.buffer.memory(), other_end);
    }

    pub(super) fn reset_receive_queue(&self, other_end: &mut Retirer) {
        if let Some(queue) = Option::as_mut(&mut self.receive.lock()) {
            queue.reset(other_end);
        }
    }

    /// Notes what the data path must know of a step to state `to`.
    pub(super) fn note_step(&self, attr: &QpAttr, to: QpState) {
        self.send.lock().note_step(attr, to);
        self.draining.store(to == QpState::Error, Relaxed);
        if to == QpState::Error {
            // The consumer starts to wait only now, even if the card died earlier.
            self.last_receive_due.store(self.has_srq, Relaxed);
        }
    }

    pub(super) fn describe(&self, details: &mut Details<'_>) -> Result {
        let (posted, completed) = self.send.lock().backlog.totals();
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
