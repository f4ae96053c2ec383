// SPDX-License-Identifier: GPL-2.0

//! A completion that can be waited for with a timeout, and used again.

use super::bindings;
use kernel::{prelude::*, time::Jiffies, types::Opaque};

/// Wakes one waiter for each time it is raised.
#[pin_data]
pub(crate) struct Signal {
    #[pin]
    completion: Opaque<bindings::completion>,
}

// SAFETY: A `struct completion` has its own lock, and belongs to no thread.
unsafe impl Send for Signal {}
// SAFETY: As above.
unsafe impl Sync for Signal {}

impl Signal {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            // SAFETY: `slot` is valid for writes, and pinned.
            completion <- Opaque::ffi_init(|slot| unsafe { bindings::init_completion(slot) }),
        })
    }

    /// May be called in any context.
    #[inline]
    pub(crate) fn raise(&self) {
        // SAFETY: The completion is initialised.
        unsafe { bindings::complete(self.completion.get()) };
    }

    /// Forgets a raise that nobody waited for.
    #[inline]
    pub(crate) fn clear(&self) {
        // SAFETY: The completion is initialised.
        while unsafe { bindings::try_wait_for_completion(self.completion.get()) } {}
    }

    /// Sleeps until raised, or returns false once the time is up. No signal ends it.
    #[inline]
    pub(crate) fn wait(&self, timeout: Jiffies) -> bool {
        // SAFETY: The completion is initialised.
        unsafe { bindings::wait_for_completion_timeout(self.completion.get(), timeout) != 0 }
    }
}
