// SPDX-License-Identifier: GPL-2.0

//! An event queue: a ring that the card fills and an interrupt handler empties.
//!
//! The handler never runs twice at once, so it needs no lock while it has the queue to itself. After
//! a long burst it shares the queue with a thread, until that has emptied it.

use super::{dispatch::Dispatcher, router::Router};
use crate::{
    device::{
        adapter::Adapter,
        chip::Mapping,
        commands::Undo,
        failure::{failure, Failure, Outcome},
        resources::{EntryReader, EntryRing, EventBuffer},
    },
    hw::{
        entry_format::EntryFormat,
        event::{self, EqContext, Eqe},
        registers::eq_doorbell,
    },
    kernel_ext::{
        dma::Span,
        hint::cold_path,
        io::Uncached,
        irq::{with_soft_interrupts_after, Interrupt},
        ordering::{dma_rmb, wmb, InlineAtomic, SingleWriter},
        revoker::{ReadSide, UntilRevoked},
        ring_index::RingIndex,
        trace,
    },
};
use kernel::{
    num::Bounded,
    prelude::*,
    sync::{atomic::Atomic, new_spinlock_irq, Arc, ArcBorrow, SpinLockIrq},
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

#[pin_data]
pub(super) struct EventQueue {
    pub(super) router: Arc<Router>,
    pub(super) vector: u32,
    dispatcher: Arc<Dispatcher>,
    /// Whether a thread may be using the queue. Only that clears it, as its last step.
    is_deferred: Atomic<bool>,
    /// Held for a batch while it may.
    #[pin]
    turn: SpinLockIrq<()>,
    pub(super) counts: EqCounts,
    _created: Undo,
    doorbell: UntilRevoked<Mapping<Uncached, 4>>,
    ring: EntryRing,
    buffer: EventBuffer,
}

impl EventQueue {
    /// A queue that interrupts on `vector` once it has been [drained](Self::drain).
    pub(super) fn new(
        adapter: &Adapter,
        dispatcher: &Arc<Dispatcher>,
        router: Arc<Router>,
        vector: u32,
        size: EqSize,
    ) -> Outcome<Arc<Self>> {
        let number = router.eq;
        let commands = &adapter.commands;
        let buffer = adapter.allocators.event_ring(size.bytes());
        let buffer = buffer.map_err(|error| size.no_room(error))?;
        let ring = EntryRing::new(&buffer.memory, size.entries, size.format)?;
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
            .set_translation(buffer.translation)?;
        // Firmware also marks every entry as its own.
        let created = commands.execute_guarded(
            event::create_queue(number, &context),
            event::destroy_queue(number),
        )?;

        let queue = pin_init!(Self {
            router,
            vector,
            dispatcher: dispatcher.clone(),
            is_deferred: Atomic::new(true),
            turn <- new_spinlock_irq!((), "EventQueue::turn"),
            counts: EqCounts {
                events: Atomic::new(0),
                interrupts: Atomic::new(0),
                deferred: Atomic::new(0),
            },
            _created: created,
            doorbell,
            ring,
            buffer,
        });
        Ok(Arc::pin_init(queue, GFP_KERNEL)?)
    }

    /// Whether the card has written an event that nobody has taken.
    pub(super) fn has_event(&self) -> bool {
        let front = RingIndex(self.counts.events.load_acquire() as u32);
        self.ring
            .read_at(&self.buffer.memory, front)
            .entry()
            .is_some()
    }

    /// Takes one batch of events, in the queue's interrupt.
    #[inline(always)]
    pub(super) fn serve(self: ArcBorrow<'_, Self>, interrupt: Interrupt<'_>) -> Found {
        match self.is_deferred.load_acquire() {
            true => self.serve_beside_thread(interrupt),
            false => self.serve_alone(interrupt),
        }
    }

    #[inline(always)]
    fn serve_alone(self: ArcBorrow<'_, Self>, interrupt: Interrupt<'_>) -> Found {
        let found = self.take_batch(interrupt.reading, Some(interrupt), &self.counts.interrupts);
        if found == Found::MoreThanBudget {
            self.is_deferred.store_release(true);
        }
        found
    }

    #[cold]
    #[inline(never)]
    fn serve_beside_thread(self: ArcBorrow<'_, Self>, interrupt: Interrupt<'_>) -> Found {
        let _turn = self.turn.lock();
        self.serve_alone(interrupt)
    }

    /// Takes one batch of events, if the interrupt has left the queue to a thread.
    fn serve_deferred(self: ArcBorrow<'_, Self>) -> Found {
        let mut turn = self.turn.lock();
        if !self.is_deferred.load_acquire() {
            return Found::Nothing;
        }
        let found = self.take_batch(ReadSide::under(&mut turn).1, None, &self.counts.deferred);
        self.is_deferred
            .store_release(found == Found::MoreThanBudget);
        found
    }

    /// Takes batches from each deferred queue in turn, until all are empty and armed. So a flood on
    /// one queue starves no other, and interrupts come on between the batches.
    pub(super) fn drain(queues: &[Arc<Self>]) {
        let batch = |queue: &Arc<Self>| {
            with_soft_interrupts_after(|| queue.as_arc_borrow().serve_deferred())
        };
        while queues.iter().map(batch).max() == Some(Found::MoreThanBudget) {}
    }

    /// Dispatches up to [`BUDGET`] events, and arms the queue if that empties it.
    #[inline(always)]
    fn take_batch(
        self: ArcBorrow<'_, Self>,
        reading: ReadSide<'_>,
        interrupt: Option<Interrupt<'_>>,
        batches: &Atomic<u64>,
    ) -> Found {
        // A dead card has no more events, and its reset waits for those that are being handled.
        let Some(doorbell) = self.doorbell.get(reading) else {
            return Found::Nothing;
        };
        let first = RingIndex(self.counts.events.load_acquire() as u32);
        let mut reader = self.ring.read_on(&self.buffer.memory, first);
        let hand_back = |reader: EntryReader<'_>, is_empty: bool| {
            let next = reader.index;
            reader.finish();
            // The entries must have been read before the card may overwrite them.
            dma_rmb();
            doorbell.write32_relaxed(0, event::doorbell(next.0, is_empty));
            // Nothing else orders a relaxed write, and the next CPU's index could overtake ours.
            wmb();
        };
        let Some(mut entry) = reader.entry() else {
            cold_path();
            hand_back(reader, true);
            return Found::Nothing;
        };
        batches.raise_by(1);
        loop {
            self.counts.events.raise_by(1);
            if !Self::complete_cq(entry, interrupt) {
                cold_path();
                self.complete_command(entry);
            }
            reader.advance();
            let Some(next) = reader.entry() else {
                hand_back(reader, true);
                return Found::Events;
            };
            if reader.index == first.plus(BUDGET) {
                cold_path();
                hand_back(reader, false);
                return Found::MoreThanBudget;
            }
            entry = next;
        }
    }

    /// The way of nearly every event. Without the `interrupt`, finding a CQ takes a lock.
    #[inline(always)]
    fn complete_cq(entry: Span<'_>, interrupt: Option<Interrupt<'_>>) -> bool {
        let cq = Eqe::from_start([0, 4].map(|offset| entry.read32(offset))).completed_cq();
        let listener = cq.and_then(|cq| interrupt?.listener(cq));
        let listener = listener.filter(|_| !trace::is_event_enabled());
        listener.map(|listener| listener.notify()).is_some()
    }

    /// The way of most others, which leaves the rest to [`Self::dispatch`].
    #[inline(never)]
    fn complete_command(self: ArcBorrow<'_, Self>, entry: Span<'_>) {
        match Eqe::from_bytes(entry.read(0)).command_answer() {
            Some(answer) if !trace::is_event_enabled() => self.dispatcher.complete_command(answer),
            _ => self.dispatch(entry),
        }
    }

    #[cold]
    #[inline(never)]
    fn dispatch(&self, entry: Span<'_>) {
        self.dispatcher
            .dispatch(&self.router, Eqe::from_bytes(entry.read(0)));
    }
}
