// SPDX-License-Identifier: GPL-2.0

//! Values that can be taken from their holders, all at once.
//!
//! [`kernel::revocable::Revocable`] does that for one value, at a grace period each, and
//! [`kernel::devres::Devres`] only at unbinding. A device that is restarted while it stays bound
//! needs it for any number of values, at any time.

use super::{hint::cold_path, ordering::InlineAtomic};
use core::{cell::UnsafeCell, marker::PhantomData};
use kernel::{
    list::{List, ListArc, ListLinksSelfPtr},
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        lock::spinlock::SpinLockIrqGuard,
        new_mutex, rcu, Arc, Mutex,
    },
    types::NotThreadSafe,
};

/// Proof that the current thread is an RCU reader throughout `'a`.
#[derive(Clone, Copy)]
pub(crate) struct ReadSide<'a>(PhantomData<(&'a (), NotThreadSafe)>);

impl<'a> ReadSide<'a> {
    #[inline]
    pub(crate) fn new(_guard: &'a rcu::Guard) -> Self {
        Self(PhantomData)
    }

    /// # Safety
    ///
    /// This thread has interrupts or soft interrupts off throughout `'a`, or holds a spinlock.
    #[inline]
    pub(super) unsafe fn in_atomic_context() -> Self {
        Self(PhantomData)
    }

    /// A spinlock's holder is a reader already, also on PREEMPT_RT. The borrow keeps the lock from
    /// being released meanwhile, so its data is handed on.
    #[inline]
    pub(crate) fn under<T: Unpin>(guard: &'a mut SpinLockIrqGuard<'_, T>) -> (&'a mut T, Self) {
        (&mut **guard, Self(PhantomData))
    }
}

struct Value<T>(UnsafeCell<Option<T>>);

// SAFETY: Threads share the value, and one of them drops it once the others cannot reach it.
unsafe impl<T: Send + Sync> Sync for Value<T> {}

trait AnyValue: Send + Sync {
    /// # Safety
    ///
    /// The value is not borrowed, and will not be again.
    unsafe fn clear(&self);
}

impl<T: Send + Sync> AnyValue for Value<T> {
    unsafe fn clear(&self) {
        // SAFETY: By the contract, this access is exclusive.
        unsafe { *self.0.get() = None };
    }
}

/// # Invariants
///
/// `value` is there, and goes only a grace period after `available` has become false, which is for good.
#[pin_data]
struct Node<V: ?Sized> {
    #[pin]
    links: ListLinksSelfPtr<Node<dyn AnyValue>>,
    available: Atomic<bool>,
    value: V,
}

kernel::list::impl_list_arc_safe! {
    impl{V: ?Sized} ListArcSafe<0> for Node<V> { untracked; }
}

kernel::list::impl_list_item! {
    impl ListItem<0> for Node<dyn AnyValue> { using ListLinksSelfPtr { self.links }; }
}

/// Can drop every value that it has [adopted](Self::adopt), whoever holds it.
#[pin_data]
pub(crate) struct Revoker {
    /// `None` once they have been revoked.
    #[pin]
    nodes: Mutex<Option<List<Node<dyn AnyValue>>>>,
}

impl Revoker {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let revoker = pin_init!(Self {
            nodes <- new_mutex!(Some(List::new()), "Revoker::nodes"),
        });
        Arc::pin_init(revoker, GFP_KERNEL)
    }

    /// Fails with `ENODEV` after [`Self::revoke`].
    #[inline(always)]
    pub(crate) fn adopt<T: Send + Sync + 'static>(
        self: &Arc<Self>,
        value: T,
    ) -> Result<UntilRevoked<T>> {
        let node = try_pin_init!(Node::<Value<T>> {
            links <- ListLinksSelfPtr::new(),
            available: Atomic::new(true),
            value: Value(UnsafeCell::new(Some(value))),
        });
        let listed: ListArc<Node<Value<T>>> = ListArc::pin_init(node, GFP_KERNEL)?;
        let node = listed.clone_arc();
        Option::as_mut(&mut self.nodes.lock())
            .ok_or(ENODEV)?
            .push_back(listed);
        // INVARIANT: Listed above.
        Ok(UntilRevoked {
            node,
            revoker: self.clone(),
        })
    }

    /// Waits for the values' readers, and drops the values. A second call returns at once.
    pub(crate) fn revoke(&self) {
        let Some(nodes) = self.nodes.lock().take() else {
            return;
        };
        for node in &nodes {
            node.available.store(false, Relaxed);
        }
        rcu::synchronize_rcu();
        for node in nodes {
            // SAFETY: The readers that saw it available have finished, and no later one will.
            unsafe { node.value.clear() };
        }
    }
}

/// A value that lasts until this is dropped or its [`Revoker`] takes it. Dropping it may sleep.
///
/// # Invariants
///
/// While `revoker` has a list, `node` is in it.
pub(crate) struct UntilRevoked<T: Send + Sync + 'static> {
    node: Arc<Node<Value<T>>>,
    revoker: Arc<Revoker>,
}

impl<T: Send + Sync> UntilRevoked<T> {
    #[inline(always)]
    pub(crate) fn get<'a>(&'a self, _reading: ReadSide<'a>) -> Option<&'a T> {
        if !self.node.available.load_acquire() {
            cold_path();
            return None;
        }
        // SAFETY: By the node's invariant the value is there, until this RCU section has ended.
        Some(unsafe { (*self.node.value.0.get()).as_ref().unwrap_unchecked() })
    }

    /// Runs `access`, which must not sleep, unless the value is gone.
    #[inline(always)]
    pub(crate) fn with<R>(&self, access: impl FnOnce(&T) -> R) -> Option<R> {
        self.get(ReadSide::new(&rcu::read_lock())).map(access)
    }
}

impl<T: Send + Sync> Drop for UntilRevoked<T> {
    fn drop(&mut self) {
        if let Some(nodes) = Option::as_mut(&mut self.revoker.nodes.lock()) {
            // SAFETY: By the type invariant, the node is in this list.
            unsafe { nodes.remove(&*self.node) };
        }
    }
}
