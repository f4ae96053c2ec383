// SPDX-License-Identifier: GPL-2.0

//! An event queue: a ring that the card fills and an interrupt handler empties.

use super::{dispatch::Dispatcher, router::Router};
use crate::{
    device::{
        adapter::Adapter,
        chip::Mapping,
        commands::Undo,
        failure::{failure, Failure, Outcome},
        resources::{QueueBuffer, RingMemory},
    },
    hw::{
        entry_format::EntryFormat,
        event::{self, EqContext, Eqe},
        registers::eq_doorbell,
    },
    kernel_ext::{
        dma::Span,
        io::Uncached,
        irq::with_soft_interrupts_after,
        ordering::{dma_rmb, wmb, InlineAtomic},
        revoker::{ReadSide, UntilRevoked},
        ring_index::RingIndex,
    },
};
use kernel::{
    num::Bounded,
    prelude::*,
    sync::{atomic::Atomic, Arc},
};

/// The most entries that are taken at once. The card learns of them only afterwards, so each
/// ring has this many to spare.
const BUDGET: u32 = 128;

/// What a look at an event queue has found, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Found {
    Nothing,
    Events,
    /// Some are left, and the queue is not armed until they are taken.
    MoreThanBudget,
}

/// How many events a queue has had, and in how many batches.
pub(super) struct EqCounts {
    pub(super) events: Atomic<u64>,
    pub(super) interrupts: Atomic<u64>,
    /// The batches that an interrupt has left to its thread.
    pub(super) deferred: Atomic<u64>,
}

/// The size of an event queue's ring.
#[derive(Clone, Copy)]
pub(super) struct EqSize {
    entries: u32,
    format: EntryFormat,
}

impl EqSize {
    /// With room for `depth` events.
    pub(super) fn new(format: EntryFormat, depth: u32) -> Self {
        Self {
            entries: (depth + BUDGET).next_power_of_two(),
            format,
        }
    }

    pub(super) fn bytes(self) -> usize {
        self.entries as usize * self.format.stride()
    }

    pub(super) fn no_room(self, error: Error) -> Failure {
        failure!(
            error,
            "no room for a ring of {} bytes; \
             lower log_num_cq, or raise log_num_mtt or log_mtts_per_seg",
            self.bytes()
        )
    }
}

pub(super) struct EventQueue {
    pub(super) router: Arc<Router>,
    pub(super) vector: u32,
    size: EqSize,
    /// They change only under the router's lock.
    pub(super) counts: EqCounts,
    _created: Undo,
    doorbell: UntilRevoked<Mapping<Uncached>>,
    ring: QueueBuffer,
}

impl EventQueue {
    /// A queue that interrupts on `vector` once armed.
    pub(super) fn new(
        adapter: &Adapter,
        router: Arc<Router>,
        vector: u32,
        size: EqSize,
    ) -> Outcome<Arc<Self>> {
        let number = router.eq;
        let commands = &adapter.commands;
        let ring = adapter.allocators.event_ring(size.bytes());
        let ring = ring.map_err(|error| size.no_room(error))?;
        let doorbell = commands.chip().map("eq-doorbell", eq_doorbell(number))?;

        let mut context = EqContext::default();
        context
            .set_state(Bounded::from_expr(EqContext::ARMED))
            .set_log_entries(
                size.entries
                    .trailing_zeros()
                    .try_into()
                    .map_err(Error::from)?,
            )
            .set_vector(vector.try_into().map_err(Error::from)?)
            .set_translation(ring.site().translation)?;
        // Firmware also marks every entry as its own.
        let created = commands.execute_guarded(
            event::create_queue(number, &context),
            event::destroy_queue(number),
        )?;

        let queue = Self {
            router,
            vector,
            size,
            counts: EqCounts {
                events: Atomic::new(0),
                interrupts: Atomic::new(0),
                deferred: Atomic::new(0),
            },
            _created: created,
            doorbell,
            ring,
        };
        Ok(Arc::new(queue, GFP_KERNEL)?)
    }

    /// The next entry to take.
    #[inline(always)]
    fn front(&self) -> RingIndex {
        RingIndex(self.counts.events.load_acquire() as u32)
    }

    #[inline(always)]
    fn entry<'a>(&self, memory: RingMemory<'a>, position: RingIndex) -> Option<Span<'a>> {
        let EqSize { entries, format } = self.size;
        let entry = memory.line::<{ Eqe::SIZE }>(format.offset(position.slot(entries)))?;
        let owner = u32::from_be(entry.read32(Eqe::OWNER_OFFSET));
        if (owner & Eqe::OWNER_BIT != 0) != position.is_on_odd_pass(entries) {
            return None;
        }
        // The card writes the ownership bit last.
        dma_rmb();
        Some(entry)
    }

    /// Whether the card has written an event that nobody has taken.
    pub(super) fn has_event(&self) -> bool {
        let mut guard = self.router.lock();
        let memory = self.ring.memory(ReadSide::under(&mut guard).1);
        memory.is_ok_and(|memory| self.entry(memory, self.front()).is_some())
    }

    /// Takes one batch of events, in an interrupt.
    #[inline(always)]
    pub(super) fn serve(&self, dispatcher: &Dispatcher) -> Found {
        self.take_batch(dispatcher, &self.counts.interrupts)
    }

    /// Takes batches from each queue in turn, until all are empty and armed. So a flood on one
    /// queue starves no other, and interrupts come on between the batches.
    pub(super) fn drain(queues: &[Arc<Self>], dispatcher: &Dispatcher) {
        let batch = |queue: &Arc<Self>| {
            with_soft_interrupts_after(|| queue.take_batch(dispatcher, &queue.counts.deferred))
        };
        while queues.iter().map(batch).max() == Some(Found::MoreThanBudget) {}
    }

    /// Dispatches up to [`BUDGET`] events, and arms the queue if that empties it.
    #[inline(always)]
    fn take_batch(&self, dispatcher: &Dispatcher, batches: &Atomic<u64>) -> Found {
        let mut guard = self.router.lock();
        let (handlers, reading) = ReadSide::under(&mut guard);
        // A dead card has no more events, and its reset waits for those that are being handled.
        let (Some(doorbell), Ok(memory)) = (self.doorbell.get(reading), self.ring.memory(reading))
        else {
            return Found::Nothing;
        };

        let first = self.front();
        let mut next = first;
        let found = loop {
            match self.entry(memory, next) {
                None if next == first => break Found::Nothing,
                None => break Found::Events,
                Some(_) if next == first.plus(BUDGET) => break Found::MoreThanBudget,
                Some(entry) => {
                    dispatcher.dispatch(&self.router, || Eqe::from_bytes(entry.read(0)), handlers)
                }
            }
            next = next.plus(1);
        };

        // The entries must have been read before the card may overwrite them.
        dma_rmb();
        let is_empty = found != Found::MoreThanBudget;
        doorbell.write32_relaxed(0, event::doorbell(next.0, is_empty));
        // Unlocking does not order a relaxed write, and the next CPU's index could overtake ours.
        wmb();

        let raise = |count: &Atomic<u64>, by| {
            count.store_release(count.load_acquire().wrapping_add(by));
        };
        if found != Found::Nothing {
            raise(&self.counts.events, next.since(first).into());
            raise(batches, 1);
        }
        found
    }
}
