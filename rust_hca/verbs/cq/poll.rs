// SPDX-License-Identifier: GPL-2.0

//! The kernel's side of a completion queue: polling, and the QPs that complete into it.

use super::{decode, outstanding::Outstanding, sources::Sources};
use crate::{
    device::{queues::CqRing, Hca},
    kernel_ext::{
        hint::cold_path,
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
    rbtree::RBTreeNodeReservation,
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
    sources: SpinLockIrq<Sources>,
}

impl KernelCq {
    pub(super) fn new(hca: &Arc<Hca>, entries: u32, handle: Option<CqHandle>) -> Result<Arc<Self>> {
        let queue = try_pin_init!(Self {
            ring: CqRing::new(hca, entries)?,
            hca: hca.clone(),
            qp_index_mask: hca.limits().qp_table_size.wrapping_sub(1),
            handle,
            armed: Atomic::new(false),
            sources <- new_spinlock_irq!(Sources::new(), "KernelCq::sources"),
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
    pub(super) fn poll(&self, number: impl Fn() -> u32, completions: &mut Completions<'_>) {
        let mut guard = self.sources.lock();
        let (sources, reading) = ReadSide::under(&mut guard);
        // Read first: once the card is dead, the entries in the ring are the last that it wrote.
        if self.hca.is_dead() {
            return completions.lend(|completions| self.poll_dead(sources, reading, completions));
        }
        let report_stray = |qp| self.report_stray(number(), qp);
        self.take_entries(sources, reading, completions, report_stray);
    }

    #[inline(always)]
    fn take_entries(
        &self,
        sources: &mut Sources,
        reading: ReadSide<'_>,
        completions: &mut Completions<'_>,
        report_stray: impl Fn(u32),
    ) {
        let mut skipped = 0u32;
        self.ring.consume_while(
            reading,
            #[inline(always)]
            |entry| {
                let (room, end) = (completions.room(), entry.read_end());
                let source = sources.get_mut(self.source_key(entry.qp()));
                match source.and_then(|source| Some((source.retire(&end)?, source))) {
                    Some((request, source)) => {
                        if let Some(completion) = completions.next_for(&source.qp) {
                            decode::report(completion, request, (entry, &end), source.is_roce);
                        }
                    }
                    None => report_stray(entry.qp()),
                }
                if completions.room() != room {
                    return completions.room() != 0;
                }
                // It has completed nothing, so only the ring's size bounds the work.
                cold_path();
                skipped = skipped.wrapping_add(1);
                skipped < self.ring.entries()
            },
        );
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
    #[inline(never)]
    fn poll_dead(
        &self,
        sources: &mut Sources,
        reading: ReadSide<'_>,
        completions: &mut Completions<'_>,
    ) {
        self.take_entries(sources, reading, completions, |_| ());
        for source in sources.iter_mut() {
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
        !(self.ring.is_empty(reading) && sources.iter_mut().all(|source| source.is_empty()))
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
        let memory = RBTreeNodeReservation::new(GFP_KERNEL)?;
        cq.sources.lock().insert(key, source, memory);
        Ok(Self {
            cq: cq.clone(),
            key,
        })
    }

    /// Removes the QP's completions, and then runs `next` under the same hold of the CQ's lock.
    fn purge<R>(&self, next: impl FnOnce(&mut Sources) -> R) -> R {
        let mut guard = self.cq.sources.lock();
        let (sources, reading) = ReadSide::under(&mut guard);
        if let Some(source) = sources.get_mut(self.key) {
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
        if let Some(source) = self.cq.sources.lock().get_mut(self.key) {
            source.is_roce = is_roce;
        }
    }

    /// Removes the completions of a QP that the card has reset, and lets `clear` empty its queues.
    pub(in crate::verbs) fn reset(&self, clear: impl FnOnce(&mut Outstanding)) {
        self.purge(|sources| sources.get_mut(self.key).map(clear));
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        // Dropped after the lock is released.
        let _source = self.purge(|sources| sources.remove(self.key));
    }
}
