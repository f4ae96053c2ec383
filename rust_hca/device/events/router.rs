// SPDX-License-Identifier: GPL-2.0

//! Finds the handler of the object that an event names.
//!
//! Each event queue has its own router, so vectors share no lock. Objects are known by their index
//! in the card's table: nothing says that an event carries the rest of a number.

use crate::hw::event::{QpEventType, SrqEventType};
use kernel::{
    prelude::*,
    rbtree::{Entry, RBTree, RBTreeNodeReservation},
    sync::{
        atomic::{Atomic, Full, Relaxed},
        lock::spinlock::SpinLockIrqGuard,
        new_spinlock_irq, Arc, SpinLockIrq,
    },
};

/// Hears of the events of one object, in an interrupt. It is not called once that is destroyed.
pub(crate) trait EventHandler<E>: Send + Sync {
    fn handle(&self, event: E);
}

/// What can happen to a CQ.
#[derive(Clone, Copy)]
pub(crate) enum CqEvent {
    Completion,
    /// It has overrun, or the card could not write to it.
    Error,
}

/// The part of a CQ that its events reach.
pub(in crate::device) struct CqTarget {
    /// See [`crate::hw::cq::Arm::sequence`].
    sequence: Atomic<u32>,
    handler: Arc<dyn EventHandler<CqEvent>>,
}

impl CqTarget {
    pub(in crate::device) fn new(handler: Arc<dyn EventHandler<CqEvent>>) -> Result<Arc<Self>> {
        let sequence = Atomic::new(1);
        Ok(Arc::new(Self { sequence, handler }, GFP_KERNEL)?)
    }

    #[inline]
    pub(in crate::device) fn sequence(&self) -> u32 {
        self.sequence.load(Relaxed)
    }

    pub(super) fn handle(&self, event: CqEvent) {
        if let CqEvent::Completion = event {
            // Fully ordered, so that the arming which answers this event sees it.
            self.sequence.fetch_add(1, Full);
        }
        self.handler.handle(event);
    }
}

pub(super) struct Handlers {
    pub(super) cqs: RBTree<u32, Arc<CqTarget>>,
    pub(super) qps: RBTree<u32, Arc<dyn EventHandler<QpEventType>>>,
    pub(super) srqs: RBTree<u32, Arc<dyn EventHandler<SrqEventType>>>,
}

type Selector<V> = fn(&mut Handlers) -> &mut RBTree<u32, Arc<V>>;

#[pin_data]
pub(in crate::device) struct Router {
    /// The number of its event queue.
    pub(in crate::device) eq: u32,
    /// The lock is held while the queue's events are handled.
    #[pin]
    handlers: SpinLockIrq<Handlers>,
}

impl Router {
    pub(super) fn new(eq: u32) -> Result<Arc<Self>> {
        let handlers = Handlers {
            cqs: RBTree::new(),
            qps: RBTree::new(),
            srqs: RBTree::new(),
        };
        let router = pin_init!(Self {
            eq,
            handlers <- new_spinlock_irq!(handlers, "Router::handlers"),
        });
        Arc::pin_init(router, GFP_KERNEL)
    }

    pub(super) fn lock(&self) -> SpinLockIrqGuard<'_, Handlers> {
        self.handlers.lock()
    }

    /// `EEXIST` if `index` has a handler.
    fn add<V: ?Sized>(
        self: &Arc<Self>,
        select: Selector<V>,
        index: u32,
        handler: Arc<V>,
    ) -> Result<Route<V>> {
        let node = RBTreeNodeReservation::new(GFP_KERNEL)?;
        match select(&mut self.lock()).entry(index) {
            Entry::Vacant(place) => place.insert(handler, node),
            Entry::Occupied(_) => return Err(EEXIST),
        };
        Ok(Route {
            router: self.clone(),
            select,
            index,
        })
    }

    pub(in crate::device) fn add_cq(
        self: &Arc<Self>,
        index: u32,
        target: Arc<CqTarget>,
    ) -> Result<Route<CqTarget>> {
        self.add(|handlers| &mut handlers.cqs, index, target)
    }

    pub(in crate::device) fn add_qp(
        self: &Arc<Self>,
        index: u32,
        handler: Arc<dyn EventHandler<QpEventType>>,
    ) -> Result<Route<dyn EventHandler<QpEventType>>> {
        self.add(|handlers| &mut handlers.qps, index, handler)
    }

    pub(in crate::device) fn add_srq(
        self: &Arc<Self>,
        index: u32,
        handler: Arc<dyn EventHandler<SrqEventType>>,
    ) -> Result<Route<dyn EventHandler<SrqEventType>>> {
        self.add(|handlers| &mut handlers.srqs, index, handler)
    }
}

/// Dropping it waits for the handler to return, and allows no other call.
pub(in crate::device) struct Route<V: ?Sized> {
    router: Arc<Router>,
    select: Selector<V>,
    index: u32,
}

impl<V: ?Sized> Drop for Route<V> {
    fn drop(&mut self) {
        // Freed after the lock is released, since dropping a handler may sleep.
        let _node = (self.select)(&mut self.router.lock()).remove_node(&self.index);
    }
}

/// The routers of all of a card's event queues.
pub(in crate::device) struct Routers {
    pub(in crate::device) asynchronous: Arc<Router>,
    /// By completion vector.
    pub(in crate::device) completions: KVec<Arc<Router>>,
    /// The host's interrupt number for each of `completions`.
    pub(in crate::device) interrupts: KVec<u32>,
}
