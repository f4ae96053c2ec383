// SPDX-License-Identifier: GPL-2.0

//! A counting semaphore that serves its waiters in the order of their arrival.

use super::bindings;
use kernel::{prelude::*, types::Opaque};

/// A permit goes straight to the oldest waiter, so a running thread cannot take it first.
#[pin_data]
pub(crate) struct Semaphore {
    #[pin]
    raw: Opaque<bindings::semaphore>,
}

// SAFETY: A `struct semaphore` has its own lock, and belongs to no thread.
unsafe impl Send for Semaphore {}
// SAFETY: As above.
unsafe impl Sync for Semaphore {}

impl Semaphore {
    pub(crate) fn new(permits: u16) -> impl PinInit<Self> {
        pin_init!(Self {
            // SAFETY: `slot` is valid for writes, and pinned.
            raw <- Opaque::ffi_init(|slot| unsafe { bindings::sema_init(slot, permits.into()) }),
        })
    }

    /// Sleeps until it has a permit. Signals, even fatal ones, do not end the wait.
    #[inline]
    pub(crate) fn down(&self) {
        // SAFETY: The semaphore is initialised.
        unsafe { bindings::down(self.raw.get()) };
    }

    /// Adds a permit. May be called in any context.
    #[inline]
    pub(crate) fn up(&self) {
        // SAFETY: The semaphore is initialised.
        unsafe { bindings::up(self.raw.get()) };
    }
}
