// SPDX-License-Identifier: GPL-2.0

//! Finds the handler of the object that an event names.
//!
//! Each event queue has its own router, so vectors share no lock. Objects are known by their index
//! in the card's table: nothing says that an event carries the rest of a number.

use crate::{
    hw::event::{QpEventType, SrqEventType},
    kernel_ext::listeners::{Found, Listeners},
};
use kernel::{
    prelude::*,
    rbtree::{Entry, RBTree, RBTreeNodeReservation},
    sync::{lock::spinlock::SpinLockIrqGuard, new_spinlock_irq, Arc, SpinLockIrq},
};

/// Hears of the events of one object, in an interrupt. It is not called once that is destroyed.
pub(crate) trait EventHandler<E>: Send + Sync {
    fn handle(&self, event: E);
}

pub(super) struct Handlers {
    pub(super) qps: RBTree<u32, Arc<dyn EventHandler<QpEventType>>>,
    pub(super) srqs: RBTree<u32, Arc<dyn EventHandler<SrqEventType>>>,
}

type Selector<V> = fn(&mut Handlers) -> &mut RBTree<u32, Arc<V>>;

#[pin_data]
pub(in crate::device) struct Router {
    /// The number of its event queue.
    pub(in crate::device) eq: u32,
    pub(in crate::device) cqs: Arc<Listeners>,
    /// Only the asynchronous queue has any. A CQ's errors come on that, and it is in one of these.
    other_cqs: KVec<Arc<Listeners>>,
    /// The lock is held while one of them runs.
    #[pin]
    handlers: SpinLockIrq<Handlers>,
}

impl Router {
    fn new(eq: u32, log_cqs: u32, other_cqs: KVec<Arc<Listeners>>) -> Result<Arc<Self>> {
        let handlers = Handlers {
            qps: RBTree::new(),
            srqs: RBTree::new(),
        };
        let router = try_pin_init!(Self {
            eq,
            cqs: Listeners::new(log_cqs)?,
            other_cqs,
            handlers <- new_spinlock_irq!(handlers, "Router::handlers"),
        });
        Arc::pin_init(router, GFP_KERNEL)
    }

    pub(super) fn for_completions(eq: u32, log_cqs: u32) -> Result<Arc<Self>> {
        Self::new(eq, log_cqs, KVec::new())
    }

    pub(super) fn asynchronous(eq: u32, completions: &[Arc<Self>]) -> Result<Arc<Self>> {
        let mut other_cqs = KVec::new();
        for router in completions {
            other_cqs.push(router.cqs.clone(), GFP_KERNEL)?;
        }
        Self::new(eq, 0, other_cqs)
    }

    /// For a caller that is not the interrupt of that CQ.
    pub(super) fn tell_cq(&self, cq: u32, tell: impl Fn(Found<'_>)) {
        let mut tables = Iterator::chain([&self.cqs].into_iter(), &self.other_cqs);
        tables.any(|cqs| cqs.with(cq, &tell));
    }

    #[inline(always)]
    pub(super) fn lock(&self) -> SpinLockIrqGuard<'_, Handlers> {
        self.handlers.lock()
    }

    /// `EEXIST` if `index` has a handler.
    #[inline(always)]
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
