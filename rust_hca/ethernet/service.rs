// SPDX-License-Identifier: GPL-2.0

//! What an interface does by itself: it follows its link, replaces queues that have failed, and
//! reads its port's counters.

use super::{
    interface::{Attachment, Interface, Netdev, State},
    queues::Alarm,
};
use crate::{
    device::Client,
    hw::event::PortChange,
    kernel_ext::{
        net::Locked,
        work::{Handle, Job, Worker},
    },
};
use kernel::{
    prelude::*,
    static_lock_class,
    sync::{atomic::Relaxed, new_spinlock_irq, Arc, SpinLockIrq},
};

/// As often as `mlx4_en` reads the counters.
const POLL_INTERVAL_MS: u32 = 250;
const RETRY_MS: u32 = 2000;

impl Client for Netdev {
    fn port_changed(&self, port: u8, _: PortChange) {
        if port == self.facts.port {
            self.schedule(0);
        }
    }

    fn card_died(&self) {
        self.schedule(0);
    }
}

/// Of one set of queues, so that what those that are being replaced still report is forgotten.
#[pin_data]
pub(super) struct QueueFailure {
    #[pin]
    reason: SpinLockIrq<Option<&'static str>>,
    interface: Netdev,
}

impl QueueFailure {
    pub(super) fn none_yet(interface: &Netdev) -> Result<Arc<Self>> {
        let failure = pin_init!(Self {
            reason <- new_spinlock_irq!(None, "QueueFailure::reason"),
            interface: interface.clone(),
        });
        Arc::pin_init(failure, GFP_KERNEL)
    }
}

impl Alarm for QueueFailure {
    fn raise(&self, reason: &'static str) {
        self.reason.lock().get_or_insert(reason);
        self.interface.schedule(0);
    }
}

impl Interface {
    /// Gives an interface that should be running queues that work.
    fn repair(this: &Netdev, device: &Locked<'_, Netdev>, state: &mut State) -> Result {
        let has_stalled = this.has_stalled.xchg(false, Relaxed);
        let failure = state
            .split()
            .0
            .and_then(|running| *running.failure.reason.lock());
        let failure = failure.or(has_stalled.then_some("a send queue has stalled"));
        let card = state
            .card
            .as_ref()
            .filter(|card| state.wanted.is_up && !card.hca.is_dead());
        match (card.map(|card| card.running.is_some()), failure) {
            (None, _) => Ok(()),
            (Some(true), None) => state.card.as_mut().map_or(Ok(()), Attachment::open_port),
            (Some(false), _) => Self::start(this, device, state),
            (Some(true), Some(reason)) => {
                device.warn(fmt!("replacing the queues, since {reason}"));
                let shape = state.wanted.shape;
                // Without the old ones, there may be room for the new.
                Self::rebuild(this, device, state, shape).inspect_err(|_| this.stop(device, state))
            }
        }
    }
}

impl Job for Interface {
    fn run(this: &Netdev) {
        this.device.with_lock(|device| {
            let mut state = this.state.lock();
            if let Err(error) = Self::repair(this, device, &mut state) {
                device.warn(fmt!("cannot start its queues yet: {error:?}"));
                this.schedule(RETRY_MS);
            }
            this.update_carrier(device, &state);
        });
    }
}

/// Runs while its interface does.
pub(super) struct Poller(Netdev);

impl Poller {
    pub(super) fn start(interface: &Netdev) -> Result<Worker<Self>> {
        let poller = Worker::new(
            Ok(Self(interface.clone())),
            c"rust_hca_poller",
            static_lock_class!(),
        )?;
        poller.schedule(POLL_INTERVAL_MS);
        Ok(poller)
    }

    /// A command that fails has been logged, and the next round tries it again.
    fn poll(interface: &Interface, state: &mut State) {
        let Some(card) = &mut state.card else {
            return;
        };
        let _ = card.counters.read(&card.port, &interface.traffic.counters);
        if let (Some(running), wanted) = state.split() {
            if running.steering.may_be_stale() {
                let _ = running.steering.apply(&wanted.addresses);
            }
            running.filters.complete(&wanted.filters);
            if wanted.steers_flows {
                running.filters.follow_interrupts(&interface.device);
            }
        }
        interface.accelerator.forget_idle(&interface.device);
        interface.device.with_queues(|queues| {
            let starved = queues
                .receive
                .iter()
                .filter(|queue| queue.driver().is_starved());
            starved.for_each(|queue| queue.poll_soon());
        });
    }
}

impl Job for Poller {
    fn run(this: &Handle<Self>) {
        let Self(interface) = &**this;
        // Whoever holds the lock may be waiting for this job to end.
        if let Some(mut state) = interface.state.try_lock() {
            Self::poll(interface, &mut state);
        }
        this.schedule(POLL_INTERVAL_MS);
    }
}
