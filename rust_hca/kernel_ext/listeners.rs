// SPDX-License-Identifier: GPL-2.0

//! Objects that the handler of one interrupt finds by number, in two steps and without a lock.
//!
//! Whoever removes one waits for that handler instead. Any other caller takes the table's lock.

use super::{
    bindings,
    ordering::{InlineAtomic, SingleWriter},
    revoker::ReadSide,
};
use core::{
    mem::ManuallyDrop,
    ptr::{self, NonNull},
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed, Release},
        new_mutex, new_spinlock_irq, Arc, Mutex, SpinLockIrq,
    },
};

const LEAF_LENGTH: usize = 256;

type Slot = Atomic<*mut Head>;
type Leaf = [Slot; LEAF_LENGTH];

/// Stands in for each leaf that a table lacks.
static EMPTY_LEAF: EmptyLeaf = EmptyLeaf([const { Atomic::new(ptr::null_mut()) }; LEAF_LENGTH]);

struct EmptyLeaf(Leaf);

// SAFETY: Its slots stay null.
unsafe impl Sync for EmptyLeaf {}

#[inline(always)]
fn empty_leaf() -> *mut Leaf {
    ptr::from_ref(&EMPTY_LEAF.0).cast_mut()
}

/// Neither method may sleep.
pub(crate) trait Listener: Send + Sync + 'static {
    fn notify(&self, reading: ReadSide<'_>);

    fn fail(&self);
}

/// What a slot points to, whatever the type of its listener.
struct Head {
    notifications: Atomic<u32>,
    listener: Option<NonNull<dyn Listener>>,
}

// SAFETY: The pointer is to a value that is `Send` and `Sync`.
unsafe impl Send for Head {}
// SAFETY: As above.
unsafe impl Sync for Head {}

struct Entry<L> {
    head: Head,
    listener: ManuallyDrop<L>,
}

/// A listener that has been found, and stays throughout `'a`.
#[derive(Clone, Copy)]
pub(crate) struct Found<'a> {
    head: &'a Head,
    reading: ReadSide<'a>,
}

impl Found<'_> {
    #[inline(always)]
    fn listener(&self) -> &dyn Listener {
        // SAFETY: By the invariants of `Listeners`.
        unsafe { self.head.listener.unwrap_unchecked().as_ref() }
    }

    /// Two calls at the same time may count as one.
    #[inline(always)]
    pub(crate) fn notify(self) {
        self.head.notifications.raise_by(1);
        self.listener().notify(self.reading);
    }

    pub(crate) fn fail(self) {
        self.listener().fail();
    }
}

/// # Invariants
///
/// A leaf is the empty one, or is from a `KBox` and stays once it is there. A slot is null, or has
/// the head of a live listener. That stays, after the slot is cleared, until `changes` has been
/// released and the handler of `interrupt` has returned. Only under `changes` is a slot cleared or
/// a leaf added.
#[pin_data(PinnedDrop)]
pub(crate) struct Listeners {
    index_mask: u32,
    leaves: KVVec<Atomic<*mut Leaf>>,
    #[pin]
    changes: SpinLockIrq<()>,
    #[pin]
    interrupt: Mutex<Option<u32>>,
}

// SAFETY: The pointers lead only to values that are `Send` and `Sync`.
unsafe impl Send for Listeners {}
// SAFETY: As above.
unsafe impl Sync for Listeners {}

impl Listeners {
    /// Numbers count modulo 2^`log_size`. Low numbers take little memory.
    pub(crate) fn new(log_size: u32) -> Result<Arc<Self>> {
        let size = 1u32.checked_shl(log_size).ok_or(EINVAL)?;
        let count = (size as usize).div_ceil(LEAF_LENGTH);
        let mut leaves = KVVec::with_capacity(count, GFP_KERNEL)?;
        for _ in 0..count {
            leaves.push_within_capacity(Atomic::new(empty_leaf()))?;
        }
        let listeners = pin_init!(Self {
            index_mask: size - 1,
            leaves,
            changes <- new_spinlock_irq!((), "Listeners::changes"),
            interrupt <- new_mutex!(None, "Listeners::interrupt"),
        });
        Arc::pin_init(listeners, GFP_KERNEL)
    }

    #[inline(always)]
    fn leaf(&self, number: u32) -> &Atomic<*mut Leaf> {
        let index = (number & self.index_mask) as usize;
        // SAFETY: There is a leaf for each index that the mask leaves.
        unsafe { self.leaves.get_unchecked(index / LEAF_LENGTH) }
    }

    #[inline(always)]
    fn has_leaf(&self, number: u32) -> bool {
        self.leaf(number).load_acquire() != empty_leaf()
    }

    /// It may be written only if the table [has its leaf](Self::has_leaf).
    #[inline(always)]
    fn slot(&self, number: u32) -> &Slot {
        let place = (number & self.index_mask) as usize % LEAF_LENGTH;
        // SAFETY: By the invariants.
        &(unsafe { &*self.leaf(number).load_acquire() })[place]
    }

    /// # Safety
    ///
    /// Throughout `'a`, the caller holds `changes` or is the handler of `interrupt`.
    #[inline(always)]
    pub(super) unsafe fn find<'a>(
        &'a self,
        number: u32,
        reading: ReadSide<'a>,
    ) -> Option<Found<'a>> {
        // SAFETY: By the invariants and the contract.
        let head = unsafe { self.slot(number).load_acquire().as_ref() }?;
        Some(Found { head, reading })
    }

    /// Calls `tell` under the lock, and returns whether there is such a listener.
    pub(crate) fn with(&self, number: u32, tell: impl FnOnce(Found<'_>)) -> bool {
        let mut guard = self.changes.lock();
        // SAFETY: The lock is held.
        let found = unsafe { self.find(number, ReadSide::under(&mut guard).1) };
        found.map(tell).is_some()
    }

    #[cold]
    fn add_leaf(&self, number: u32) -> Result {
        let slots = pin_init::init_array_from_fn(|_| Slot::new(ptr::null_mut()));
        let leaf: KBox<Leaf> = KBox::init(slots, GFP_KERNEL)?;
        let _guard = self.changes.lock();
        if !self.has_leaf(number) {
            self.leaf(number).store_release(KBox::into_raw(leaf));
        }
        Ok(())
    }

    /// `EEXIST` if `number` has a listener.
    #[inline(always)]
    pub(crate) fn add<L: Listener>(
        self: &Arc<Self>,
        number: u32,
        listener: L,
    ) -> Result<Listening> {
        if !self.has_leaf(number) {
            self.add_leaf(number)?;
        }
        let slot = self.slot(number);
        let memory = KBox::new_uninit(GFP_KERNEL)?;
        let entry = Entry {
            head: Head {
                notifications: Atomic::new(0),
                listener: None,
            },
            listener: ManuallyDrop::new(listener),
        };
        let entry = KBox::into_raw(KBox::write(memory, entry));
        // SAFETY: The entry is valid, and nothing else knows it yet.
        let head = unsafe {
            let listener: *mut dyn Listener = (&raw mut (*entry).listener).cast::<L>();
            (*entry).head.listener = NonNull::new(listener);
            &raw mut (*entry).head
        };
        if slot.cmpxchg(ptr::null_mut(), head, Release).is_err() {
            // SAFETY: The entry is from a `KBox`, and is still ours alone.
            let entry = KBox::into_inner(unsafe { KBox::from_raw(entry) });
            drop(ManuallyDrop::into_inner(entry.listener));
            return Err(EEXIST);
        }
        Ok(Listening {
            listeners: self.clone(),
            number,
            head,
            entry,
            is_listed: Atomic::new(true),
        })
    }

    /// Makes removals wait for the handler that `register` gives `interrupt`. `EBUSY` if they wait
    /// for another.
    pub(super) fn attach<R>(
        self: &Arc<Self>,
        interrupt: u32,
        register: impl FnOnce() -> Result<R>,
    ) -> Result<Attached<R>> {
        let mut attached = self.interrupt.lock();
        if attached.is_some() {
            return Err(EBUSY);
        }
        let registration = Some(register()?);
        *attached = Some(interrupt);
        Ok(Attached {
            listeners: self.clone(),
            registration,
        })
    }

    /// A flood of events makes this wait until the interrupt's thread has caught up.
    fn wait_for_interrupt(&self) {
        // The lock is held meanwhile, so the number stays that of this table's interrupt.
        if let Some(interrupt) = *self.interrupt.lock() {
            // SAFETY: The interrupt exists, and a holder of a mutex may sleep.
            unsafe { bindings::synchronize_irq(interrupt) };
        }
    }
}

#[pinned_drop]
impl PinnedDrop for Listeners {
    fn drop(self: Pin<&mut Self>) {
        let leaves = self.leaves.iter().map(|leaf| leaf.load(Relaxed));
        for leaf in leaves.filter(|leaf| *leaf != empty_leaf()) {
            // SAFETY: By the invariants, and nothing uses the table any more.
            drop(unsafe { KBox::from_raw(leaf) });
        }
    }
}

/// A handler's registration. Drop it before the interrupt's number is given up.
pub(super) struct Attached<R> {
    listeners: Arc<Listeners>,
    registration: Option<R>,
}

impl<R> Drop for Attached<R> {
    fn drop(&mut self) {
        // Under the lock, since `free_irq()` may call the handler where nothing else waits for it.
        let mut interrupt = self.listeners.interrupt.lock();
        self.registration = None;
        *interrupt = None;
    }
}

/// Keeps a listener in its table. Dropping it sleeps.
///
/// # Invariants
///
/// `entry` is from a `KBox`, and has `head`. While `is_listed`, that is in the slot for `number`.
pub(crate) struct Listening {
    listeners: Arc<Listeners>,
    number: u32,
    head: *mut Head,
    entry: *mut (dyn Send + Sync),
    is_listed: Atomic<bool>,
}

// SAFETY: It owns the entry, which is `Send` and `Sync`.
unsafe impl Send for Listening {}
// SAFETY: As above.
unsafe impl Sync for Listening {}

impl Listening {
    #[inline(always)]
    fn head(&self) -> &Head {
        // SAFETY: By the invariants.
        unsafe { &*self.head }
    }

    /// How often the listener has been notified, modulo 2^32.
    #[inline(always)]
    pub(crate) fn notifications(&self) -> u32 {
        self.head().notifications.load_acquire()
    }

    /// Waits for the calls that are running, and drops the listener. A second call returns at once.
    pub(crate) fn stop(&self) {
        let listeners = &*self.listeners;
        let guard = listeners.changes.lock();
        if !self.is_listed.load_acquire() {
            return;
        }
        self.is_listed.store_release(false);
        listeners.slot(self.number).store_release(ptr::null_mut());
        drop(guard);
        listeners.wait_for_interrupt();
        if let Some(listener) = self.head().listener {
            // SAFETY: Only one caller comes here, and by now nothing else can reach the listener.
            unsafe { listener.drop_in_place() };
        }
    }
}

impl Drop for Listening {
    #[inline(always)]
    fn drop(&mut self) {
        match self.is_listed.load_acquire() {
            true => self.stop(),
            // An event that has come since must not reach the next listener with this number.
            false => self.listeners.wait_for_interrupt(),
        }
        // SAFETY: By the invariants, and the entry is no longer listed.
        drop(unsafe { KBox::from_raw(self.entry) });
    }
}
