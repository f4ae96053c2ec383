// SPDX-License-Identifier: GPL-2.0

//! An event queue: a ring that the card fills and an interrupt handler empties.

use super::{Dispatcher, EventSink};
use crate::{
    device::{
        channel::Undo,
        failure::{failure, Outcome},
        hca::Hca,
        queue_buffer::QueueBuffer,
        regions::Mapping,
    },
    hw::{
        event::{self, EqContext, Eqe},
        registers::eq_doorbell,
    },
    kernel_ext::{io::Uncached, ring_index::RingIndex},
};
use kernel::{
    prelude::*,
    sync::{
        barrier::{dma_mb, mb, Full, Read, Write},
        new_spinlock_irq, Arc, SpinLockIrq,
    },
};

/// The most entries that one interrupt takes. The card learns of them only afterwards, so each
/// ring has this many to spare.
const BUDGET: u32 = 128;

#[derive(Default)]
struct Consumer {
    /// Entries taken so far.
    events: u64,
    interrupts: u64,
    sink: Option<Arc<dyn EventSink>>,
}

pub(super) struct EventQueue {
    pub(super) number: u32,
    pub(super) vector: u32,
    entries: u32,
    entry_size: usize,
    consumer: Pin<KBox<SpinLockIrq<Consumer>>>,
    _created: Undo,
    doorbell: Mapping<Uncached>,
    ring: QueueBuffer,
}

impl EventQueue {
    /// A queue that has room for `depth` events, and interrupts on `vector` once armed.
    pub(super) fn new(hca: &Arc<Hca>, number: u32, vector: u32, depth: u32) -> Outcome<Arc<Self>> {
        let entries = (depth + BUDGET).next_power_of_two();
        let entry_size = Eqe::SIZE << u32::from(hca.capabilities.wide_eqes());
        let size = entries as usize * entry_size;
        let ring = QueueBuffer::new(hca, size, 0).map_err(|error| {
            failure!(
                error,
                "no room for a ring of {size} bytes; \
                 lower log_num_cq, or raise log_num_mtt or log_mtts_per_seg"
            )
        })?;
        let doorbell = hca
            .channel
            .regions()
            .map("eq-doorbell", eq_doorbell(number))?;
        let consumer = KBox::pin_init(new_spinlock_irq!(Consumer::default()), GFP_KERNEL)?;

        let mut context = EqContext::default();
        context
            .set_state(EqContext::ARMED)
            .set_log_entries(entries.ilog2() as u8)
            .set_vector(vector as u8)
            .set_translation(ring.translation());
        // Firmware also marks every entry as its own.
        let created = hca.channel.execute_guarded(
            event::create_queue(number, &context),
            event::destroy_queue(number),
        )?;

        let queue = Self {
            number,
            vector,
            entries,
            entry_size,
            consumer,
            _created: created,
            doorbell,
            ring,
        };
        Ok(Arc::new(queue, GFP_KERNEL)?)
    }

    /// On return, the sink before is no longer in use.
    pub(super) fn set_sink(&self, sink: Option<Arc<dyn EventSink>>) {
        let before = core::mem::replace(&mut self.consumer.lock().sink, sink);
        drop(before);
    }

    /// The events and the interrupts so far.
    pub(super) fn counts(&self) -> (u64, u64) {
        let consumer = self.consumer.lock();
        (consumer.events, consumer.interrupts)
    }

    fn entry(&self, position: RingIndex) -> Option<Eqe> {
        let end = (position.slot(self.entries) + 1) * self.entry_size;
        let offset = end - Eqe::SIZE;
        let owner = u32::from_be(self.ring.memory().read32(offset + Eqe::OWNER_OFFSET));
        if (owner & Eqe::OWNER_BIT != 0) != position.is_on_odd_pass(self.entries) {
            return None;
        }
        // The card writes the ownership bit last.
        dma_mb(Read);
        let mut entry = Eqe::default();
        self.ring.memory().read(offset, entry.as_bytes_mut());
        Some(entry)
    }

    /// Dispatches what has arrived and arms the queue. Returns whether anything had.
    ///
    /// Arming a queue that is not empty interrupts again, which is how a long burst goes on.
    pub(super) fn drain(&self, dispatcher: &Dispatcher) -> bool {
        let mut consumer = self.consumer.lock();
        let before = consumer.events;
        for _ in 0..BUDGET {
            let Some(entry) = self.entry(RingIndex(consumer.events as u32)) else {
                break;
            };
            consumer.events += 1;
            dispatcher.dispatch(self.number, &entry, consumer.sink.as_deref());
        }

        // The card may overwrite the entries as soon as it has them back.
        dma_mb(Full);
        self.doorbell
            .write32_relaxed(0, event::doorbell(consumer.events as u32));
        mb(Write);

        let found = consumer.events != before;
        consumer.interrupts += u64::from(found);
        found
    }
}
