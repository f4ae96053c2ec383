// SPDX-License-Identifier: GPL-2.0

//! Knows whether any client still has an object on the card, or a command under way.

use kernel::{
    prelude::*,
    sync::{new_spinlock, Arc, SpinLock},
};

/// Held for as long as a client uses the card for one thing.
#[derive(Clone)]
pub(super) struct Ticket(Arc<()>);

#[pin_data]
pub(super) struct Admission {
    /// Every other ticket is a copy of this one. `None` once the card is being stopped.
    #[pin]
    original: SpinLock<Option<Ticket>>,
}

impl Admission {
    pub(super) fn new() -> Result<Arc<Self>> {
        let ticket = Ticket(Arc::new((), GFP_KERNEL)?);
        let admission = pin_init!(Self {
            original <- new_spinlock!(Some(ticket)),
        });
        Arc::pin_init(admission, GFP_KERNEL)
    }

    /// `ENODEV` once the card is being stopped.
    pub(super) fn admit(&self) -> Result<Ticket> {
        self.original.lock().clone().ok_or(ENODEV)
    }

    /// Admits no more, and returns whether every ticket has come back.
    pub(super) fn close(&self) -> bool {
        let original = self.original.lock().take();
        original.is_some_and(|Ticket(count)| Arc::into_unique_or_drop(count).is_some())
    }
}
