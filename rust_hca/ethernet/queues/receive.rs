// SPDX-License-Identifier: GPL-2.0

//! Keeps a receive ring full, and hands its frames to the stack.

use super::parts::{start, Alarm, Site};
use crate::{
    device::{
        queues::{Cq, CqRing, Qp, ReceiveRing, RingLayout},
        Number, QueueBuffer, RingMemory,
    },
    ethernet::{
        config::{Delay, Offloads, FCS_SIZE},
        counters::ReceiveCounters,
        traffic::{Traffic, TEST_PAYLOAD},
    },
    hw::{
        cq::{syndrome, Cqe},
        layout::Fit,
        wqe::{Data, CHUNK},
    },
    kernel_ext::{
        net::{Buffer, PagePool, Receive, Receiving, Trigger, VlanTag},
        ordering::InlineAtomic,
        revoker::ReadSide,
        ring_index::RingIndex,
    },
};
use kernel::{
    prelude::*,
    sync::{atomic::Atomic, rcu, Arc},
};

const ETHERNET_HEADER: usize = 14;

/// The buffers of a ring, which completes in order.
pub(in crate::ethernet) struct Slots {
    /// `per_frame` for each entry. What a frame has not used is posted again.
    buffers: KVVec<Option<Buffer>>,
    per_frame: usize,
    entries: u32,
    /// The next entry to post.
    head: RingIndex,
    /// The next entry to complete.
    tail: RingIndex,
    /// The QP is in the error state, and would only flush what is posted.
    has_failed: bool,
}

impl Slots {
    #[inline]
    fn at(&mut self, index: RingIndex) -> &mut [Option<Buffer>] {
        let start = index.slot(self.entries) * self.per_frame;
        &mut self.buffers[start..start + self.per_frame]
    }

    /// Gives an entry the buffers that it lacks, and returns how many.
    #[inline]
    fn restock(&mut self, index: RingIndex, pool: &mut PagePool<'_>) -> Option<u64> {
        let mut missing = self.at(index).iter_mut().filter(|place| place.is_none());
        missing.try_fold(0, |count, place| {
            *place = Some(pool.take()?);
            Some(count + 1)
        })
    }
}

pub(in crate::ethernet) struct ReceiveQueue {
    qp: Qp<QueueBuffer>,
    cq: Cq<CqRing>,
    ring: ReceiveRing,
    key: u32,
    frame_size: u32,
    /// The bytes of FCS that the card writes and the stack does not want.
    trailer: u32,
    offloads: Offloads,
    timestamps: bool,
    offloads_vxlan: bool,
    /// The last refill found no memory. An empty ring makes no interrupt that would bring another.
    is_starved: Atomic<bool>,
    counters: Arc<ReceiveCounters>,
    traffic: Arc<Traffic>,
    alarm: Arc<dyn Alarm>,
}

impl ReceiveQueue {
    pub(in crate::ethernet) fn new(
        site: &Site<'_>,
        (index, number): (u32, Number),
        trigger: Trigger,
        pool: &mut PagePool<'_>,
    ) -> Result<(Self, Slots)> {
        let Site { shape, facts, .. } = site;
        let (entries, (per_frame, _)) = (shape.receive_entries, shape.buffers());
        let first = RingIndex::first(entries);
        let mut slots = Slots {
            buffers: KVVec::with_capacity((entries * per_frame) as usize, GFP_KERNEL)?,
            per_frame: per_frame as usize,
            entries,
            head: first,
            tail: first,
            has_failed: false,
        };
        for _ in 0..entries * per_frame {
            slots
                .buffers
                .push_within_capacity(Some(pool.take().ok_or(ENOMEM)?))?;
        }

        let delay = site.traffic.moderation.lock().for_receiving(0);
        let cq = site.open_cq(index, entries, shape.timestamping.receive, delay, trigger)?;
        let mut unused = RingLayout::opaque(1, CHUNK.ilog2());
        let mut layout = RingLayout::receive(entries, per_frame, 0);
        RingLayout::share_buffer(&mut unused, &mut layout);
        let memory = site.hca.alloc_queue(unused.size() + layout.size(), true)?;
        let (log_entries, log_stride) = layout.geometry();
        let mut context = site.context(memory.site(), cq.number(), true)?;
        context
            .set_log_receive_entries(log_entries.fit()?)
            .set_log_receive_stride(log_stride.fit()?)
            .set_keep_fcs(facts.card.keeps_fcs());
        if facts.offloads_vxlan {
            context.receive_tunnels();
        }

        let has_trailer = facts.card.keeps_fcs() && !shape.offloads.keep_fcs;
        let mut queue = Self {
            counters: site.traffic.counters.receive.of(index)?,
            qp: site.new_qp(number, memory)?,
            cq,
            ring: ReceiveRing(layout),
            key: site.domain.key(),
            frame_size: shape.frame_size(),
            trailer: if has_trailer { FCS_SIZE } else { 0 },
            offloads: shape.offloads,
            timestamps: shape.timestamping.receive,
            offloads_vxlan: facts.offloads_vxlan,
            is_starved: Atomic::new(false),
            traffic: site.traffic.clone(),
            alarm: site.alarm.clone(),
        };
        let guard = rcu::read_lock();
        let memory = queue.qp.memory().memory(ReadSide::new(&guard))?;
        queue.ring.block_sends(memory);
        queue.refill(&mut slots, memory, pool);
        drop(guard);
        start(&mut queue.qp, &mut context)?;
        Ok((queue, slots))
    }

    pub(in crate::ethernet) fn qp_number(&self) -> u32 {
        self.qp.number()
    }

    pub(super) fn cq_number(&self) -> u32 {
        self.cq.number()
    }

    pub(in crate::ethernet) fn is_starved(&self) -> bool {
        self.is_starved.load_acquire()
    }

    pub(in crate::ethernet) fn moderate(&self, delay: Delay) -> Result {
        self.cq.moderate(delay.frames, delay.microseconds)
    }

    #[inline]
    fn refill(&self, slots: &mut Slots, memory: RingMemory<'_>, pool: &mut PagePool<'_>) {
        let (first, end) = (slots.head, slots.tail.plus(slots.entries));
        while slots.head != end {
            let index = slots.head;
            let Some(count) = slots.restock(index, pool) else {
                self.counters.buffer_failures.increment();
                break;
            };
            if count != 0 {
                self.counters.buffers.add(count);
            }
            let pieces = slots.at(index).iter().enumerate().map(|(place, buffer)| {
                buffer.as_ref().map_or_else(Data::terminator, |buffer| {
                    let (address, length) = buffer.for_device(place == 0);
                    *Data::default()
                        .set_length(length)
                        .set_key(self.key)
                        .set_address(address)
                })
            });
            if self.ring.write(memory, index, pieces).is_err() {
                break;
            }
            slots.head = index.plus(1);
        }
        self.is_starved.store_release(slots.head != end);
        if slots.head != first {
            self.ring.publish(memory, slots.head);
        }
    }

    /// `EINVAL` if no frame can have the completion's length.
    #[inline(always)]
    fn deliver(
        &self,
        completion: &Cqe,
        buffers: &mut [Option<Buffer>],
        queue: &mut Receiving<'_>,
    ) -> Result {
        if completion.length() > self.frame_size {
            return Err(EINVAL);
        }
        let length = completion.length().saturating_sub(self.trailer);
        let mut frame = queue.assemble(buffers, length)?;
        let awaits_test_frame = &self.traffic.awaits_test_frame;
        if awaits_test_frame.load_acquire()
            && frame.head()[ETHERNET_HEADER..].starts_with(TEST_PAYLOAD)
        {
            awaits_test_frame.store_release(false);
            return Ok(());
        }

        // Late firmware also sums other packets, but `mlx4_en` makes no use of that.
        if self.offloads.checksums && completion.sums_up() {
            frame.set_verified();
            if completion.is_tunnelled() && self.offloads_vxlan {
                frame.set_inner_verified();
            }
            self.counters.verified.increment();
        } else {
            self.counters.unchecked.increment();
        }
        if self.offloads.hash {
            frame.set_hash(completion.immediate(), completion.sums_up());
        }
        match (completion.has_customer_tag(), completion.has_service_tag()) {
            _ if !self.offloads.strip_tags => (),
            (true, _) => frame.set_vlan_tag(VlanTag::Customer(completion.vlan_tag())),
            (false, true) => frame.set_vlan_tag(VlanTag::Service(completion.vlan_tag())),
            (false, false) => (),
        }
        if let Some(time) = self
            .timestamps
            .then(|| self.traffic.time_of(completion))
            .flatten()
        {
            frame.set_time(time);
        }
        self.counters.packets.increment();
        self.counters.bytes.add(length);
        frame.deliver();
        Ok(())
    }

    #[cold]
    fn fail(&self, slots: &mut Slots) {
        slots.has_failed = true;
        self.alarm.raise("a receive queue has failed");
    }

    #[inline(always)]
    fn complete(&self, completion: &Cqe, slots: &mut Slots, queue: &mut Receiving<'_>) {
        let index = slots.tail;
        if index == slots.head {
            return self.fail(slots);
        }
        slots.tail = index.plus(1);
        match completion.opcode() {
            Cqe::ERROR if completion.syndrome() == syndrome::FLUSHED => self.fail(slots),
            Cqe::ERROR => self.counters.errors.increment(),
            // The port has counted it.
            _ if completion.bad_fcs() && !self.offloads.accept_bad_fcs => (),
            _ => match self.deliver(completion, slots.at(index), queue) {
                Ok(()) => (),
                Err(error) if error == ENOMEM => self.counters.dropped.increment(),
                Err(_) => self.counters.errors.increment(),
            },
        }
    }
}

impl Receive for ReceiveQueue {
    type Reader = Slots;

    #[inline]
    fn poll(&self, slots: &mut Slots, queue: &mut Receiving<'_>, budget: u32) -> u32 {
        let guard = rcu::read_lock();
        let (reading, mut work) = (ReadSide::new(&guard), 0);
        self.cq.memory().consume(reading, |completion| {
            self.complete(completion, slots, queue);
            work += 1;
            work < budget
        });
        // The CQ is no larger than the ring, so it has had its entries back first.
        if let (false, Ok(memory)) = (slots.has_failed, self.qp.memory().memory(reading)) {
            self.refill(slots, memory, queue.pool());
        }
        work
    }

    fn arm(&self) {
        self.cq.arm(self.cq.memory(), false);
    }

    #[inline]
    fn is_adaptive(&self) -> bool {
        self.traffic.is_adaptive.load_acquire()
    }

    fn adapt(&self, microseconds: u16) {
        let moderation = self.traffic.moderation.lock();
        // A refusal has been logged, and the queue works on with the delay that it had.
        let _ = self.moderate(moderation.for_receiving(microseconds));
    }
}
