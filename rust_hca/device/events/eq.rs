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
        capabilities::Capabilities,
        event::{self, EqContext, Eqe},
        registers::eq_doorbell,
    },
    kernel_ext::{
        io::Uncached,
        revoker::{ReadSide, UntilRevoked},
        ring_index::RingIndex,
    },
};
use kernel::{
    num::Bounded,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        barrier::{dma_mb, mb, Full, Read, Write},
        Arc,
    },
};

/// The most entries that one interrupt takes. The card learns of them only afterwards, so each
/// ring has this many to spare.
const BUDGET: u32 = 128;

/// The size of an event queue's ring.
#[derive(Clone, Copy)]
pub(super) struct EqSize {
    entries: u32,
    entry_size: usize,
}

impl EqSize {
    /// With room for `depth` events.
    pub(super) fn new(capabilities: &Capabilities, depth: u32) -> Self {
        Self {
            entries: (depth + BUDGET).next_power_of_two(),
            entry_size: Eqe::SIZE << u32::from(capabilities.wide_eqes()),
        }
    }

    pub(super) fn bytes(self) -> usize {
        self.entries as usize * self.entry_size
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
    // These two change only under the router's lock.
    events: Atomic<u64>,
    interrupts: Atomic<u64>,
    _created: Undo,
    doorbell: UntilRevoked<Mapping<Uncached>>,
    ring: QueueBuffer,
}

impl EventQueue {
    /// A queue that interrupts on `vector` once armed.
    pub(super) fn new(
        adapter: &Adapter,
        number: u32,
        vector: u32,
        size: EqSize,
    ) -> Outcome<Arc<Self>> {
        let commands = &adapter.commands;
        let ring = adapter.allocators.event_ring(size.bytes());
        let ring = ring.map_err(|error| size.no_room(error))?;
        let doorbell = commands.chip().map("eq-doorbell", eq_doorbell(number))?;
        let router = Router::new(number)?;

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
            events: Atomic::new(0),
            interrupts: Atomic::new(0),
            _created: created,
            doorbell,
            ring,
        };
        Ok(Arc::new(queue, GFP_KERNEL)?)
    }

    /// The events and the interrupts so far.
    pub(super) fn counts(&self) -> (u64, u64) {
        let _still = self.router.lock();
        (self.events.load(Relaxed), self.interrupts.load(Relaxed))
    }

    fn entry(&self, memory: RingMemory<'_>, position: RingIndex) -> Option<Eqe> {
        let EqSize {
            entries,
            entry_size,
        } = self.size;
        let entry = memory.at((position.slot(entries) + 1) * entry_size - Eqe::SIZE);
        let owner = u32::from_be(entry.read32(Eqe::OWNER_OFFSET));
        if (owner & Eqe::OWNER_BIT != 0) != position.is_on_odd_pass(entries) {
            return None;
        }
        // The card writes the ownership bit last.
        dma_mb(Read);
        Some(Eqe::from_bytes(entry.read(0)))
    }

    /// Dispatches what has arrived and arms the queue. Returns whether anything had.
    ///
    /// Arming a queue that is not empty interrupts again, which is how a long burst goes on.
    pub(super) fn drain(&self, dispatcher: &Dispatcher) -> bool {
        let mut guard = self.router.lock();
        let (handlers, reading) = ReadSide::under(&mut guard);
        // A dead card has no more events, and its reset waits for those that are being handled.
        let (Some(doorbell), Ok(memory)) = (self.doorbell.get(reading), self.ring.memory(reading))
        else {
            return false;
        };

        let before = self.events.load(Relaxed);
        let first = RingIndex(before as u32);
        let mut taken = 0;
        for entry in (0..BUDGET).map_while(|distance| self.entry(memory, first.plus(distance))) {
            dispatcher.dispatch(self.router.eq, &entry, handlers);
            taken += 1;
        }

        // The card may overwrite the entries as soon as it has them back.
        dma_mb(Full);
        doorbell.write32_relaxed(0, event::doorbell(first.plus(taken).0));
        mb(Write);

        if taken != 0 {
            self.events.store(before + u64::from(taken), Relaxed);
            let interrupts = self.interrupts.load(Relaxed);
            self.interrupts.store(interrupts + 1, Relaxed);
        }
        taken != 0
    }
}
