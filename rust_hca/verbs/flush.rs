// SPDX-License-Identifier: GPL-2.0

//! Stands in for the interrupts of a dead card.
//!
//! A dead card's kernel QPs act as if they were in the error state: a poll completes each request
//! as flushed. Consumers wait for an event before they poll, and a verb may not call their handlers,
//! so this job does.

use super::{cq::KernelCq, Hca};
use crate::kernel_ext::{
    irq,
    work::{Handle, Job, Worker},
};
use kernel::{
    new_mutex,
    prelude::*,
    rbtree::{RBTree, RBTreeNode},
    static_lock_class,
    sync::{Arc, Mutex},
};

#[pin_data]
pub(super) struct Flusher {
    /// Every kernel CQ, by number.
    #[pin]
    queues: Mutex<RBTree<u32, Arc<KernelCq>>>,
}

impl Flusher {
    pub(super) fn start() -> Result<Worker<Self>> {
        let job = try_pin_init!(Self {
            queues <- new_mutex!(RBTree::new()),
        });
        Worker::new(job, c"rust_hca flush", static_lock_class!())
    }

    /// Raises the events that are due.
    pub(super) fn announce(&self) {
        for queue in self.queues.lock().values() {
            // Left to ksoftirqd, a consumer's poll can lose the race with its removal. NVMe then
            // ignores the flushes, and waits for its commands to time out.
            irq::with_soft_interrupts_after(|| queue.announce_flush());
        }
    }
}

impl Job for Flusher {
    fn run(this: &Handle<Self>) {
        this.announce();
    }
}

/// Keeps a CQ known to the [`Flusher`].
pub(super) struct Watch {
    flusher: Handle<Flusher>,
    number: u32,
}

impl Watch {
    pub(super) fn new(hca: &Hca, number: u32, queue: Arc<KernelCq>) -> Result<Self> {
        let node = RBTreeNode::new(number, queue, GFP_KERNEL)?;
        hca.flusher.queues.lock().insert(node);
        Ok(Self {
            flusher: hca.flusher.clone(),
            number,
        })
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.flusher.queues.lock().remove(&self.number);
    }
}

impl Hca {
    /// To be called after a post or an arming, which a dead card would never answer.
    #[inline]
    pub(super) fn flush_if_dead(&self) {
        if self.card.is_dead() {
            self.flusher.schedule(0);
        }
    }
}
