// SPDX-License-Identifier: GPL-2.0

//! A completion queue on the card.

use super::cq_ring::CqRing;
use crate::{
    device::{
        hca::Hca,
        resources::{Number, ObjectKind, QueueSite},
    },
    hw::{
        cq::{self, CqContext},
        layout::Fit,
        translation::Translation,
    },
    kernel_ext::{
        listeners::{Listener, Listening},
        ordering::wmb,
        revoker::ReadSide,
    },
};
use kernel::{prelude::*, sync::Arc};

pub(crate) struct CqSetup {
    /// On a card with `software_cq_init`, the ring holds its initial bytes already.
    pub(crate) site: QueueSite,
    /// A power of two.
    pub(crate) entries: u32,
    /// Counted modulo the card's completion vectors.
    pub(crate) vector: u32,
    pub(crate) uar: u32,
    pub(crate) timestamps: bool,
}

/// A CQ whose ring and doorbell record are in an `M`.
pub(crate) struct Cq<M> {
    events: Listening,
    memory: M,
    number: Number,
    hca: Arc<Hca>,
}

/// A context with a ring's size and place, and nothing else.
#[inline(always)]
fn ring_context(entries: u32, translation: Translation) -> Result<CqContext> {
    Ok(*CqContext::default()
        .set_log_entries(entries.trailing_zeros().fit()?)
        .set_translation(translation)?)
}

impl Hca {
    #[inline(always)]
    pub(crate) fn alloc_cq(&self) -> Result<Number> {
        self.alloc_number(ObjectKind::Cq)
    }
}

impl<M> Cq<M> {
    /// `listener` fails if the queue has overrun, or the card could not write to it.
    #[inline(always)]
    pub(crate) fn open(
        hca: &Arc<Hca>,
        number: Number,
        setup: &CqSetup,
        memory: M,
        listener: impl Listener,
    ) -> Result<Self> {
        let routers = &hca.routers;
        let vector = (setup.vector as usize).checked_rem(routers.completions.len());
        let router = &routers.completions[vector.ok_or(EINVAL)?];
        let mut context = ring_context(setup.entries, setup.site.translation)?;
        context
            .set_timestamps(setup.timestamps)
            .set_uar(setup.uar.fit()?)
            .set_event_queue(router.eq.fit()?)
            .set_doorbell_record(setup.site.doorbell_record);

        let events = router.cqs.add(number.get(), listener)?;
        let initialised = hca.capabilities().software_cq_init();
        let open = cq::open(number.get(), &context, initialised);
        hca.commands.execute(open)?;
        Ok(Self {
            events,
            memory,
            number,
            hca: hca.clone(),
        })
    }

    #[inline]
    pub(crate) fn number(&self) -> u32 {
        self.number.get()
    }

    #[inline]
    pub(crate) fn memory(&self) -> &M {
        &self.memory
    }

    /// Waits for the listener, and drops it.
    #[inline]
    pub(crate) fn stop_listening(&self) {
        self.events.stop();
    }

    /// Moves the queue to another ring. The card ends the old one with a mark, and lets go of it.
    ///
    /// `ENOMEM` also if more completions are waiting than the new ring holds.
    pub(crate) fn resize(&self, entries: u32, translation: Translation) -> Result {
        let context = ring_context(entries, translation)?;
        let resize = cq::resize(self.number(), &context);
        Ok(self.hca.commands.execute(resize)?)
    }

    /// Delays events until `count` completions have gathered or `period` microseconds have passed.
    pub(crate) fn moderate(&self, count: u16, period: u16) -> Result {
        let mut context = CqContext::default();
        context
            .set_moderation_count(count)
            .set_moderation_period(period);
        let moderate = cq::moderate(self.number(), &context);
        Ok(self.hca.commands.execute(moderate)?)
    }

    pub(crate) fn query(&self) -> Result<CqContext> {
        Ok(self.hca.commands.execute(cq::query(self.number()))?)
    }

    /// Asks for one event, also for a completion that is waiting in the queue's `ring` already.
    ///
    /// Returns false if the card is dead or dying.
    #[inline(always)]
    pub(crate) fn arm(&self, reading: ReadSide<'_>, ring: &CqRing, solicited_only: bool) -> bool {
        let Some(memory) = ring.memory(reading) else {
            return false;
        };
        let request = cq::Arm {
            events: self.events.notifications(),
            solicited_only,
            consumed: ring.total_consumed(),
        };
        memory.write_record(cq::RECORD_ARM, request.record());
        // The card may read the record as soon as the doorbell rings.
        wmb();
        let doorbell = request.doorbell(self.number());
        ring.uar.write64(reading, cq::DOORBELL, doorbell)
    }
}

impl<M> Drop for Cq<M> {
    #[inline(always)]
    fn drop(&mut self) {
        self.hca.commands.close(cq::close(self.number()));
    }
}
