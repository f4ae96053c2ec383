// SPDX-License-Identifier: GPL-2.0

//! The kernel's side of a completion queue: polling, and the QPs that complete into it.

use super::{decode, outstanding::Outstanding};
use crate::{
    device::{queues::CqRing, Hca},
    kernel_ext::{
        listeners::Listener,
        ordering::InlineAtomic,
        print::dev_warn_ratelimited,
        rdma::{
            completion::Completions,
            events::{CqHandle, CqListener},
            restrack::Details,
        },
        revoker::ReadSide,
    },
    verbs::flush::Flushed,
};
use kernel::{
    new_spinlock_irq,
    prelude::*,
    rbtree::{RBTree, RBTreeNode},
    sync::{
        atomic::{Atomic, Full, Relaxed},
        Arc, SpinLockIrq,
    },
};

#[pin_data]
pub(in crate::verbs) struct KernelCq {
    pub(super) hca: Arc<Hca>,
    qp_index_mask: u32,
    /// It is read only under the lock of `sources`.
    pub(super) ring: CqRing,
    /// `None` for a queue that the driver keeps for itself.
    handle: Option<CqHandle>,
    /// Whether the consumer waits for an event.
    armed: Atomic<bool>,
    /// By [`Self::source_key`]. Keeping them here saves a poll the device's table and its lock.
    #[pin]
    sources: SpinLockIrq<RBTree<u32, Outstanding>>,
}

impl KernelCq {
    pub(super) fn new(hca: &Arc<Hca>, entries: u32, handle: Option<CqHandle>) -> Result<Arc<Self>> {
        let queue = try_pin_init!(Self {
            ring: CqRing::new(hca, entries)?,
            hca: hca.clone(),
            qp_index_mask: hca.limits().qp_table_size.wrapping_sub(1),
            handle,
            armed: Atomic::new(false),
            sources <- new_spinlock_irq!(RBTree::new(), "KernelCq::sources"),
        });
        Arc::pin_init(queue, GFP_KERNEL)
    }

    /// The bits of a QP number that the card tells QPs apart by.
    #[inline]
    fn source_key(&self, qp: u32) -> u32 {
        qp & self.qp_index_mask
    }

    /// Polls CQ `number`, which is this one. `completions` has room for one at least.
    #[inline(always)]
    pub(super) fn poll(&self, number: u32, completions: &mut Completions<'_>) {
        let mut guard = self.sources.lock();
        let (sources, reading) = ReadSide::under(&mut guard);
        // Read first: once the card is dead, the entries below are the last that it wrote.
        let dead = self.hca.is_dead();

        self.ring.consume(reading, |entry| {
            let (source, end) = (
                sources.get_mut(&self.source_key(entry.qp())),
                entry.read_end(),
            );
            match source.and_then(|source| Some((source.retire(&end)?, source))) {
                Some((request, source)) => {
                    if let Some(completion) = completions.next_for(&source.qp) {
                        decode::report(completion, request, (entry, &end), source.is_roce);
                    }
                }
                None if dead => (),
                None => self.report_stray(number, entry.qp()),
            }
            completions.has_room()
        });

        if dead {
            Self::flush(sources, completions);
        }
    }

    #[cold]
    #[inline(never)]
    fn report_stray(&self, number: u32, qp: u32) {
        dev_warn_ratelimited!(
            self.hca.pci(),
            "CQ {number:#x}: dropped a completion of QP {qp:#x} that matches no request\n"
        );
    }

    #[cold]
    fn flush(sources: &mut RBTree<u32, Outstanding>, completions: &mut Completions<'_>) {
        for source in sources.values_mut() {
            let qp = source.qp.clone();
            while let Some(completion) = completions.next_for(&qp) {
                let Some(request) = source.abandon() else {
                    break;
                };
                completion.report(request, &decode::FLUSHED);
            }
        }
    }

    #[inline]
    pub(super) fn note_arming(&self) {
        self.armed.store_release(true);
    }

    fn has_completions(&self) -> bool {
        let mut guard = self.sources.lock();
        let (sources, reading) = ReadSide::under(&mut guard);
        !(self.ring.is_empty(reading) && sources.values().all(Outstanding::is_empty))
    }

    pub(super) fn describe(&self, details: &mut Details<'_>) -> Result {
        details.number(c"consumed", self.ring.total_consumed())?;
        details.number(c"armed", self.armed.load(Relaxed).into())
    }
}

pub(super) struct KernelListener {
    pub(super) queue: Arc<KernelCq>,
    pub(super) consumer: CqListener,
}

impl Listener for KernelListener {
    fn notify(&self, reading: ReadSide<'_>) {
        self.queue.armed.store_release(false);
        self.consumer.notify(reading);
    }

    fn fail(&self) {
        self.consumer.fail();
    }
}

/// For a queue that the driver keeps for itself.
pub(super) struct Deaf;

impl Listener for Deaf {
    fn notify(&self, _: ReadSide<'_>) {}

    fn fail(&self) {}
}

impl Flushed for KernelCq {
    fn announce(&self) {
        if self.has_completions() && self.armed.xchg(false, Full) {
            self.handle.iter().for_each(CqHandle::completed);
        }
    }
}

/// Keeps a QP known to a CQ. Drop it only after the card has let go of the QP.
pub(in crate::verbs) struct Attachment {
    cq: Arc<KernelCq>,
    key: u32,
}

impl Attachment {
    pub(in crate::verbs) fn new(cq: &Arc<KernelCq>, qp: u32, source: Outstanding) -> Result<Self> {
        let key = cq.source_key(qp);
        let node = RBTreeNode::new(key, source, GFP_KERNEL)?;
        // Numbers are unique, so this replaces nothing.
        let _replaced = cq.sources.lock().insert(node);
        Ok(Self {
            cq: cq.clone(),
            key,
        })
    }

    /// Removes the QP's completions, and then runs `next` under the same hold of the CQ's lock.
    fn purge<R>(&self, next: impl FnOnce(&mut RBTree<u32, Outstanding>) -> R) -> R {
        let mut guard = self.cq.sources.lock();
        let (sources, reading) = ReadSide::under(&mut guard);
        if let Some(source) = sources.get_mut(&self.key) {
            self.cq.ring.purge(reading, |entry| {
                let is_ours = self.cq.source_key(entry.qp()) == self.key;
                if is_ours {
                    // A shared queue gets its descriptor back by this.
                    source.retire(entry);
                }
                is_ours
            });
        }
        next(sources)
    }

    /// Before the QP can receive: the card describes a RoCE packet's sender in another way.
    pub(in crate::verbs) fn set_roce(&self, is_roce: bool) {
        if let Some(source) = self.cq.sources.lock().get_mut(&self.key) {
            source.is_roce = is_roce;
        }
    }

    /// Removes the completions of a QP that the card has reset, and lets `clear` empty its queues.
    pub(in crate::verbs) fn reset(&self, clear: impl FnOnce(&mut Outstanding)) {
        self.purge(|sources| sources.get_mut(&self.key).map(clear));
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        // Freed after the lock is released.
        let _node = self.purge(|sources| sources.remove_node(&self.key));
    }
}
