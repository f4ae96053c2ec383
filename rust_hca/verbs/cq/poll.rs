// SPDX-License-Identifier: GPL-2.0

//! The kernel's side of a completion queue: polling, arming, and the QPs that complete into it.

use super::{decode, CqTarget};
use crate::{
    device::{Card, DoorbellRecord, QueueBuffer},
    hw::cq::{self, Cqe},
    kernel_ext::{
        ordering::{dma_rmb, InlineAtomic},
        print::dev_warn_ratelimited,
        rdma::{completion::Completions, cq::Notify, restrack::Details},
        ring_index::RingIndex,
    },
    verbs::{
        memory::kernel_queue,
        qp::{KernelQueues, Outstanding},
    },
};
use kernel::{
    new_spinlock_irq,
    prelude::*,
    rbtree::{RBTree, RBTreeNode},
    sync::{
        atomic::{Atomic, Full, Relaxed},
        barrier::{mb, Write},
        Arc, SpinLockIrq,
    },
};

#[pin_data]
pub(in crate::verbs) struct KernelCq {
    card: Arc<Card>,
    number: u32,
    buffer: QueueBuffer,
    record: DoorbellRecord,
    /// A power of two.
    entries: u32,
    stride: usize,
    target: Arc<CqTarget>,
    /// The index of the next entry to consume. It changes only under the lock of `sources`.
    consumed: Atomic<u32>,
    /// By [`Self::source_key`]. Keeping them here saves a poll the device's table and its lock.
    #[pin]
    sources: SpinLockIrq<RBTree<u32, Outstanding>>,
}

impl KernelCq {
    pub(super) fn new(
        card: &Arc<Card>,
        number: u32,
        entries: u32,
        target: Arc<CqTarget>,
    ) -> Result<Arc<Self>> {
        let stride = card.limits().cqe_size as usize;
        let size = entries as usize * stride;
        let buffer = kernel_queue(card, size)?;
        if card.capabilities().software_cq_init() {
            for offset in (0..size).step_by(Cqe::SIZE) {
                buffer
                    .memory()
                    .write(offset, &[Cqe::INITIAL_BYTE; Cqe::SIZE]);
            }
        }
        let queue = try_pin_init!(Self {
            card: card.clone(),
            number,
            buffer,
            record: card.alloc_doorbell_record()?,
            entries,
            stride,
            target,
            consumed: Atomic::new(RingIndex::first(*entries).0),
            sources <- new_spinlock_irq!(RBTree::new(), "KernelCq::sources"),
        });
        Arc::pin_init(queue, GFP_KERNEL)
    }

    pub(super) fn buffer(&self) -> &QueueBuffer {
        &self.buffer
    }

    pub(super) fn record_address(&self) -> u64 {
        self.record.dma_address()
    }

    /// The bits of a QP number that the card tells QPs apart by.
    #[inline]
    fn source_key(&self, qp: u32) -> u32 {
        qp & self.card.limits().qp_table_size.wrapping_sub(1)
    }

    /// Where the completion in entry `index` starts.
    #[inline]
    fn offset(&self, index: RingIndex) -> usize {
        (index.slot(self.entries) + 1) * self.stride - Cqe::SIZE
    }

    /// Reads entry `index`, if the card has written it.
    #[inline(always)]
    fn entry(&self, index: RingIndex) -> Option<Cqe> {
        let memory = self.buffer.memory().span(self.offset(index));
        let owner = u32::from_be(memory.read32(Cqe::OWNER_OFFSET)) & Cqe::OWNER_BIT != 0;
        if owner != index.is_on_odd_pass(self.entries) {
            return None;
        }
        // The card writes the ownership bit last.
        dma_rmb();
        Some(Cqe::from_bytes(memory.read(0)))
    }

    /// The next entry to consume.
    #[inline]
    fn front(&self) -> RingIndex {
        RingIndex(self.consumed.load_acquire())
    }

    /// How many entries were ever consumed, which is the index as the card counts it.
    #[inline]
    fn total_consumed(&self) -> u32 {
        self.front().count(self.entries)
    }

    /// Lets the card reuse the entries before `index`.
    #[inline]
    fn release(&self, index: RingIndex) {
        self.consumed.store_release(index.0);
        let consumed = index.count(self.entries) & cq::INDEX_MASK;
        self.record.write32(cq::RECORD_CONSUMED, consumed.to_be());
    }

    #[inline]
    pub(super) fn poll(&self, completions: &mut Completions<'_>) {
        let mut sources = self.sources.lock();
        // Read first: once the card is dead, the entries below are the last that it wrote.
        let dead = self.card.is_dead();

        let first = self.front();
        let mut index = first;
        // Entries that complete nothing take no room, so bound the work by the ring too.
        while completions.has_room() && index.since(first) < self.entries {
            let Some(entry) = self.entry(index) else {
                break;
            };
            index = index.plus(1);

            let source = sources.get_mut(&self.source_key(entry.qp()));
            match source.and_then(|source| Some((source.retire(&entry)?, source))) {
                Some((request, source)) => {
                    if let Some(completion) = completions.next_for(source.queues.handle()) {
                        completion.report(request, &decode::outcome(&entry));
                    }
                }
                None if dead => (),
                None => self.report_stray(entry.qp()),
            }
        }
        if index != first {
            // The entries must have been read before the card may overwrite them.
            dma_rmb();
            self.release(index);
        }

        if dead {
            Self::flush(&mut sources, completions);
        }
    }

    #[cold]
    fn report_stray(&self, qp: u32) {
        dev_warn_ratelimited!(
            self.card.function(),
            "CQ {:#x}: dropped a completion of QP {:#x} that matches no request\n",
            self.number,
            qp
        );
    }

    /// A QP that is being destroyed takes nothing, so the requests of its SRQ go to another.
    #[cold]
    fn flush(sources: &mut RBTree<u32, Outstanding>, completions: &mut Completions<'_>) {
        for source in sources.values_mut() {
            while let Some(completion) = completions.next_for(source.queues.handle()) {
                let Some(request) = source.abandon() else {
                    break;
                };
                completion.report(request, &decode::FLUSHED);
            }
        }
    }

    pub(super) fn arm(&self, notify: Notify) {
        // Fully ordered: either the caller sees that the card is dead, or the flusher sees this.
        self.target.armed.xchg(true, Full);
        let request = cq::Arm {
            sequence: self.target.sequence.load(Relaxed),
            solicited_only: notify == Notify::Solicited,
            consumed: self.total_consumed(),
        };
        self.record
            .write32(cq::RECORD_ARM, request.record().to_be());
        // The card may read the record as soon as the doorbell rings.
        mb(Write);
        self.card
            .kernel_uar()
            .write64(cq::DOORBELL, request.doorbell(self.number));
    }

    /// Raises the events that a dead card owes to this queue and to its QPs.
    pub(in crate::verbs) fn announce_flush(&self) {
        let mut has_completions = self.entry(self.front()).is_some();
        let mut next = 0;
        // Handlers take the lock, so look at one QP at a time.
        while let Some((key, queues, is_empty)) = self.source_from(next) {
            has_completions |= !is_empty;
            queues.announce_last_receive();
            next = key + 1;
        }
        if has_completions && self.target.armed.xchg(false, Full) {
            self.target.completed();
        }
    }

    /// The first QP from `key` on: its key, its queues, and whether nothing is outstanding here.
    fn source_from(&self, key: u32) -> Option<(u32, Arc<KernelQueues>, bool)> {
        let sources = self.sources.lock();
        let cursor = sources.cursor_lower_bound(&key)?;
        let (key, source) = cursor.current();
        Some((*key, source.queues.clone(), source.is_empty()))
    }

    /// Removes the completions of a QP that the card has let go of. The caller holds the lock.
    fn purge(&self, source: &mut Outstanding) {
        let key = self.source_key(source.queues.number());
        let first = self.front();
        // What the card adds from here on belongs to other QPs.
        let written = (0..self.entries)
            .map_while(|distance| self.entry(first.plus(distance)))
            .count() as u32;

        // Close each gap by moving the older entries up.
        let mut removed = 0;
        for index in (0..written).rev().map(|distance| first.plus(distance)) {
            let Some(mut entry) = self.entry(index) else {
                continue;
            };
            if self.source_key(entry.qp()) == key {
                // A shared queue gets its descriptor back by this.
                source.retire(&entry);
                removed += 1;
            } else if removed != 0 {
                let place = index.plus(removed);
                entry.set_owner(place.is_on_odd_pass(self.entries));
                self.buffer
                    .memory()
                    .write(self.offset(place), entry.as_bytes());
            }
        }
        if removed != 0 {
            // The moves must be done before the card may overwrite their sources.
            mb(Write);
            self.release(first.plus(removed));
        }
    }

    pub(super) fn describe(&self, details: &mut Details<'_>) -> Result {
        details.number(c"consumed", self.total_consumed())?;
        details.number(c"armed", self.target.armed.load(Relaxed).into())
    }
}

/// Keeps a QP known to a CQ. Drop it only after the card has let go of the QP.
pub(in crate::verbs) struct Attachment {
    cq: Arc<KernelCq>,
    key: u32,
}

impl Attachment {
    pub(in crate::verbs) fn new(cq: &Arc<KernelCq>, source: Outstanding) -> Result<Self> {
        let key = cq.source_key(source.queues.number());
        let node = RBTreeNode::new(key, source, GFP_KERNEL)?;
        // Numbers are unique, so this replaces nothing.
        let _replaced = cq.sources.lock().insert(node);
        Ok(Self {
            cq: cq.clone(),
            key,
        })
    }

    /// Removes the QP's completions and requests, after the card has reset it.
    pub(in crate::verbs) fn reset(&self) {
        if let Some(source) = self.cq.sources.lock().get_mut(&self.key) {
            self.cq.purge(source);
            source.reset();
        }
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        let _node = {
            let mut sources = self.cq.sources.lock();
            if let Some(source) = sources.get_mut(&self.key) {
                self.cq.purge(source);
            }
            sources.remove_node(&self.key)
        };
    }
}
