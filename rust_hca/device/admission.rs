// SPDX-License-Identifier: GPL-2.0

//! Knows whether any client still has an object on the card, or a command under way.

use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        new_spinlock, Arc, SpinLock,
    },
};

/// Held for as long as a client uses the card for one thing.
#[derive(Clone)]
pub(super) struct Ticket(Arc<()>);

#[pin_data]
pub(super) struct Admission {
    /// Every other ticket is a copy of this one. `None` once the card is being stopped.
    #[pin]
    original: SpinLock<Option<Ticket>>,
    was_idle: Atomic<bool>,
}

impl Admission {
    pub(super) fn new() -> Result<Arc<Self>> {
        let ticket = Ticket(Arc::new((), GFP_KERNEL)?);
        let admission = pin_init!(Self {
            original <- new_spinlock!(Some(ticket)),
            was_idle: Atomic::new(false),
        });
        Arc::pin_init(admission, GFP_KERNEL)
    }

    /// `ENODEV` once the card is being stopped.
    #[inline(always)]
    pub(super) fn admit(&self) -> Result<Ticket> {
        self.original.lock().clone().ok_or(ENODEV)
    }

    /// Admits no more, and returns whether every ticket had come back by the first call.
    pub(super) fn close(&self) -> bool {
        let original = self.original.lock().take();
        if let Some(Ticket(count)) = original {
            self.was_idle
                .store(Arc::into_unique_or_drop(count).is_some(), Relaxed);
        }
        self.was_idle.load(Relaxed)
    }
}
