// SPDX-License-Identifier: GPL-2.0

//! The workqueue that all RDMA devices of this module share.

use super::super::bindings;
use core::ptr;
use kernel::{
    prelude::*,
    sync::atomic::{Acquire, Atomic, Full, Relaxed, Release},
    time::{delay::fsleep, Delta},
    workqueue::Queue,
};

static QUEUE: Atomic<*mut bindings::workqueue_struct> = Atomic::new(ptr::null_mut());
/// One for the [`Workqueue`], and one for each [`WorkqueueRef`]. `QUEUE` is valid unless this is 0.
static USERS: Atomic<u32> = Atomic::new(0);

/// Owns the queue. Dropping it waits for every [`WorkqueueRef`], and then for the work.
pub(super) struct Workqueue(());

impl Workqueue {
    /// `EBUSY` while another exists.
    pub(super) fn new() -> Result<Self> {
        // SAFETY: It has no preconditions.
        let raw = unsafe { bindings::rdma_alloc_workqueue() };
        if raw.is_null() {
            return Err(ENOMEM);
        }
        if QUEUE.cmpxchg(ptr::null_mut(), raw, Full).is_err() {
            // SAFETY: The queue was made above, and never used.
            unsafe { bindings::destroy_workqueue(raw) };
            return Err(EBUSY);
        }
        USERS.store(1, Release);
        Ok(Self(()))
    }
}

impl Drop for Workqueue {
    fn drop(&mut self) {
        while USERS.cmpxchg(1, 0, Full).is_err() {
            fsleep(Delta::from_millis(100));
        }
        // SAFETY: `new()` made the queue, and nothing can reach it any more.
        unsafe { bindings::destroy_workqueue(QUEUE.xchg(ptr::null_mut(), Full)) };
    }
}

/// Keeps the queue, and so the module's code, in place.
pub(super) struct WorkqueueRef(());

impl WorkqueueRef {
    /// `ENODEV` unless there is a [`Workqueue`].
    pub(super) fn new() -> Result<Self> {
        let mut users = USERS.load(Relaxed);
        while users != 0 {
            match USERS.cmpxchg(users, users + 1, Acquire) {
                Ok(_) => return Ok(Self(())),
                Err(now) => users = now,
            }
        }
        Err(ENODEV)
    }

    pub(super) fn as_raw(&self) -> *mut bindings::workqueue_struct {
        QUEUE.load(Relaxed)
    }

    pub(super) fn queue(&self) -> &Queue {
        // SAFETY: `self` is counted in `USERS`.
        unsafe { Queue::from_raw(self.as_raw()) }
    }

    /// Waits for the work that is queued by now.
    pub(super) fn flush(&self) {
        // SAFETY: `self` is counted in `USERS`.
        unsafe { bindings::__flush_workqueue(self.as_raw()) };
    }
}

impl Drop for WorkqueueRef {
    fn drop(&mut self) {
        USERS.fetch_sub(1, Release);
    }
}
