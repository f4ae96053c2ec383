// SPDX-License-Identifier: GPL-2.0

//! The way from a driver's event to a structure of the core, which may be gone by then.

use super::{
    super::{bindings, ordering::InlineAtomic, revoker::ReadSide},
    lifeline::{Lifeline, OfDevice},
};
use core::ptr;
use kernel::{
    new_spinlock_irq,
    prelude::*,
    sync::{atomic::Atomic, SpinLockIrq},
};

/// A revocable pointer to a structure that the core owns.
///
/// # Invariants
///
/// `object` is null or valid, and belongs to a [`Device`](super::Device). It is cleared only
/// under the lock.
#[pin_data]
pub(super) struct Gate<C> {
    object: Atomic<*mut C>,
    #[pin]
    is_closed: SpinLockIrq<bool>,
}

// SAFETY: The core's objects may be used from any thread, and the lock orders use and revocation.
unsafe impl<C> Send for Gate<C> {}
// SAFETY: As above.
unsafe impl<C> Sync for Gate<C> {}

impl<C> Gate<C> {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            object: Atomic::new(ptr::null_mut()),
            is_closed <- new_spinlock_irq!(false, "rdma::Gate"),
        })
    }

    /// Lets events through, unless the gate has been closed.
    ///
    /// # Safety
    ///
    /// `object` must be as the invariant says and ready for events, until [`Self::close`] returns.
    #[inline(always)]
    pub(super) unsafe fn open(&self, object: *mut C) {
        let is_closed = self.is_closed.lock();
        if !*is_closed {
            self.object.store_release(object);
        }
    }

    /// As [`Self::open`], without the lock.
    ///
    /// # Safety
    ///
    /// As there, and [`Self::close`] has not begun.
    #[inline(always)]
    pub(super) unsafe fn open_new(&self, object: *mut C) {
        self.object.store_release(object);
    }

    /// Waits for a running handler, and drops all later events.
    #[inline(always)]
    pub(super) fn close(&self) {
        let mut is_closed = self.is_closed.lock();
        *is_closed = true;
        self.object.store_release(ptr::null_mut());
    }

    /// The object's address, or null. It may dangle as soon as it is returned.
    #[inline]
    pub(super) fn address(&self) -> *mut C {
        self.object.load_acquire()
    }

    /// Calls `deliver` with a pointer that is valid until it returns, unless the gate is closed.
    #[inline(always)]
    pub(super) fn pass(&self, deliver: impl FnOnce(*mut C)) {
        let _guard = self.is_closed.lock();
        let object = self.address();
        if !object.is_null() {
            deliver(object);
        }
    }
}

impl<C: OfDevice> Gate<C> {
    /// [`Self::pass`], unless the object has outlived the registration of its device.
    #[inline(always)]
    pub(super) fn pass_to_consumer(&self, deliver: impl FnOnce(*mut C)) {
        let mut guard = self.is_closed.lock();
        // SAFETY: The lock keeps the gate from closing.
        unsafe { self.pass_unlocked(ReadSide::under(&mut guard).1, deliver) };
    }

    /// [`Self::pass_to_consumer`], without the lock.
    ///
    /// # Safety
    ///
    /// If the gate closes meanwhile, the object stays valid until this returns.
    #[inline(always)]
    pub(super) unsafe fn pass_unlocked(
        &self,
        _reading: ReadSide<'_>,
        deliver: impl FnOnce(*mut C),
    ) {
        let object = self.address();
        // SAFETY: By the contract the object is valid, and it keeps its device so.
        if !object.is_null() && !unsafe { Lifeline::of(C::device(object)) }.is_cut() {
            deliver(object);
        }
    }
}

pub(super) fn new_event(device: *mut bindings::ib_device, kind: u32) -> bindings::ib_event {
    bindings::ib_event {
        device,
        event: kind,
        ..Default::default()
    }
}
