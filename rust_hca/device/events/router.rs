// SPDX-License-Identifier: GPL-2.0

//! Finds the handler of the object that an event names.
//!
//! Each event queue has its own router, so vectors share no lock. Objects are known by their index
//! in the card's table: nothing says that an event carries the rest of a number.

use super::cq_table::{self, CqTable};
use crate::{
    hw::event::{QpEventType, SrqEventType},
    kernel_ext::ordering::InlineAtomic,
};
use kernel::{
    prelude::*,
    rbtree::{Entry, RBTree, RBTreeNodeReservation},
    sync::{atomic::Atomic, lock::spinlock::SpinLockIrqGuard, new_spinlock_irq, Arc, SpinLockIrq},
};

/// Hears of the events of one object, in an interrupt. It is not called once that is destroyed.
pub(crate) trait EventHandler<E>: Send + Sync {
    fn handle(&self, event: E);
}

impl<E, H: EventHandler<E> + ?Sized> EventHandler<E> for Arc<H> {
    #[inline(always)]
    fn handle(&self, event: E) {
        H::handle(self, event);
    }
}

/// What can happen to a CQ.
#[derive(Clone, Copy)]
pub(crate) enum CqEvent {
    Completion,
    /// It has overrun, or the card could not write to it.
    Error,
}

/// The part of a CQ that its events reach.
pub(in crate::device) struct CqTarget<H: ?Sized = dyn EventHandler<CqEvent>> {
    /// See [`crate::hw::cq::Arm::sequence`].
    sequence: Atomic<u32>,
    handler: H,
}

impl CqTarget {
    #[inline]
    pub(in crate::device) fn new<H: EventHandler<CqEvent> + 'static>(
        handler: H,
    ) -> Result<Arc<Self>> {
        let sequence = Atomic::new(1);
        let target: Arc<CqTarget<H>> = Arc::new(CqTarget { sequence, handler }, GFP_KERNEL)?;
        Ok(target)
    }

    #[inline]
    pub(in crate::device) fn sequence(&self) -> u32 {
        self.sequence.load_acquire()
    }

    #[inline(always)]
    pub(super) fn handle(&self, event: CqEvent) {
        if let CqEvent::Completion = event {
            // Always under the lock of the CQ's router.
            self.sequence.store_release(self.sequence().wrapping_add(1));
        }
        self.handler.handle(event);
    }
}

pub(super) struct Handlers {
    pub(super) cqs: CqTable,
    pub(super) qps: RBTree<u32, Arc<dyn EventHandler<QpEventType>>>,
    pub(super) srqs: RBTree<u32, Arc<dyn EventHandler<SrqEventType>>>,
    /// Only the asynchronous queue has any. A CQ's errors come on that, and its target is in these.
    completion_routers: KVec<Arc<Router>>,
}

impl Handlers {
    fn new(log_cqs: u32, completion_routers: &[Arc<Router>]) -> Result<Self> {
        let mut handlers = Self {
            cqs: CqTable::new(log_cqs)?,
            qps: RBTree::new(),
            srqs: RBTree::new(),
            completion_routers: KVec::new(),
        };
        let routers = &mut handlers.completion_routers;
        routers.extend_from_slice(completion_routers, GFP_KERNEL)?;
        Ok(handlers)
    }

    /// For an event that has come on the asynchronous queue.
    #[cold]
    #[inline(never)]
    pub(super) fn forward_to_cq(&self, cq: u32, event: CqEvent) {
        for router in &self.completion_routers {
            if let Some(target) = router.lock().cqs.get(cq) {
                target.handle(event);
            }
        }
    }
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
    pub(super) fn for_completions(eq: u32, log_cqs: u32) -> Result<Arc<Self>> {
        let router = try_pin_init!(Self {
            eq,
            handlers <- new_spinlock_irq!(Handlers::new(log_cqs, &[])?, "Router::handlers"),
        });
        Arc::pin_init(router, GFP_KERNEL)
    }

    /// Its lock has a class of its own, since those of `completions` are taken under it.
    pub(super) fn asynchronous(eq: u32, completions: &[Arc<Self>]) -> Result<Arc<Self>> {
        let router = try_pin_init!(Self {
            eq,
            handlers <- new_spinlock_irq!(Handlers::new(0, completions)?, "Router::asynchronous"),
        });
        Arc::pin_init(router, GFP_KERNEL)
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

    /// `EEXIST` if CQ `number` has a target.
    #[inline(always)]
    pub(in crate::device) fn add_cq(
        self: &Arc<Self>,
        number: u32,
        target: &Arc<CqTarget>,
    ) -> Result<CqRoute> {
        loop {
            match self.lock().cqs.place(number) {
                Some(Some(_)) => return Err(EEXIST),
                Some(vacant) => break *vacant = Some(target.clone()),
                None => (),
            }
            self.add_leaf(number)?;
        }
        Ok(CqRoute {
            router: self.clone(),
            number,
        })
    }

    #[cold]
    fn add_leaf(&self, number: u32) -> Result {
        let leaf = cq_table::new_leaf()?;
        let _spare = self.lock().cqs.add_leaf(number, leaf);
        Ok(())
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

/// As [`Route`], for a CQ.
pub(in crate::device) struct CqRoute {
    router: Arc<Router>,
    number: u32,
}

impl Drop for CqRoute {
    #[inline(always)]
    fn drop(&mut self) {
        // As above, it is dropped after the lock is released.
        let _target = self.router.lock().cqs.place(self.number).map(Option::take);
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
