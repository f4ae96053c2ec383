// SPDX-License-Identifier: GPL-2.0

//! Stands in for the interrupts of a dead card.
//!
//! A dead card's kernel QPs act as if they were in the error state: a poll completes each request
//! as flushed. Consumers wait for an event before they poll, and a verb may not call their handlers,
//! so this job does.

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

/// An object that a dead card can owe an event.
pub(super) trait Flushed: Send + Sync {
    /// Raises the event if it is due. Must not sleep, so it takes and drops no reference.
    fn announce(&self);
}

#[pin_data]
pub(super) struct Flusher {
    /// By address. The lock keeps an object from being destroyed while it is announced.
    #[pin]
    objects: Mutex<RBTree<usize, Arc<dyn Flushed>>>,
}

impl Flusher {
    pub(super) fn start() -> Result<Worker<Self>> {
        let job = try_pin_init!(Self {
            objects <- new_mutex!(RBTree::new(), "Flusher::objects"),
        });
        Worker::new(job, c"rust_hca flush", static_lock_class!())
    }

    /// Raises the events that are due.
    pub(super) fn announce(&self) {
        for object in self.objects.lock().values() {
            // Left to ksoftirqd, a consumer's poll can lose the race with its removal. NVMe then
            // ignores the flushes, and waits for its commands to time out.
            irq::with_soft_interrupts_after(|| object.announce());
        }
    }
}

impl Job for Flusher {
    fn run(this: &Handle<Self>) {
        this.announce();
    }
}

/// Keeps an object known to the [`Flusher`].
pub(super) struct FlushWatch {
    flusher: Handle<Flusher>,
    address: usize,
}

impl FlushWatch {
    pub(super) fn new(flusher: &Handle<Flusher>, object: Arc<dyn Flushed>) -> Result<Self> {
        let address = Arc::as_ptr(&object).addr();
        let node = RBTreeNode::new(address, object, GFP_KERNEL)?;
        flusher.objects.lock().insert(node);
        Ok(Self {
            flusher: flusher.clone(),
            address,
        })
    }

    #[cold]
    pub(super) fn announce_soon(&self) {
        self.flusher.schedule(0);
    }
}

impl Drop for FlushWatch {
    fn drop(&mut self) {
        let _node = self.flusher.objects.lock().remove_node(&self.address);
    }
}
