// SPDX-License-Identifier: GPL-2.0

//! Knows whether any client still has an object on the card, or a command under way.

use crate::kernel_ext::{hint::cold_path, ordering::InlineAtomic};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, Full, Relaxed, Release},
        Arc,
    },
};

/// How many things the clients use the card for.
pub(super) struct Uses(Atomic<usize>);

impl Uses {
    pub(super) fn new() -> Result<Arc<Self>> {
        Ok(Arc::new(Self(Atomic::new(0)), GFP_KERNEL)?)
    }

    /// Ends a use whose ticket was [kept](Ticket::keep).
    #[inline(always)]
    pub(super) fn end(&self) {
        self.0.fetch_sub(1, Release);
    }
}

/// Held for as long as a client uses the card for one thing.
#[must_use]
pub(super) struct Ticket<'a>(&'a Uses);

impl Ticket<'_> {
    /// For an object, which calls [`Uses::end`] when it is dropped.
    #[inline(always)]
    pub(super) fn keep(self) {
        core::mem::forget(self);
    }
}

impl Drop for Ticket<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.end();
    }
}

pub(super) struct Admission {
    pub(super) uses: Arc<Uses>,
    is_closed: Atomic<bool>,
    was_idle: Atomic<bool>,
}

impl Admission {
    pub(super) fn new(uses: &Arc<Uses>) -> Result<Arc<Self>> {
        let admission = Self {
            uses: uses.clone(),
            is_closed: Atomic::new(false),
            was_idle: Atomic::new(false),
        };
        Ok(Arc::new(admission, GFP_KERNEL)?)
    }

    /// `ENODEV` once the card is being stopped.
    #[inline(always)]
    pub(super) fn admit(&self) -> Result<Ticket<'_>> {
        // The count is also that of the next admission, so a late caller must leave it alone.
        self.check_open()?;
        // Fully ordered: either the check below sees the closing, or that sees this use.
        self.uses.0.fetch_add(1, Full);
        let ticket = Ticket(&self.uses);
        self.check_open().map(|()| ticket)
    }

    #[inline(always)]
    fn check_open(&self) -> Result {
        if self.is_closed.load_acquire() {
            cold_path();
            return Err(ENODEV);
        }
        Ok(())
    }

    /// Admits no more, and returns whether every use had ended by the first call.
    pub(super) fn close(&self) -> bool {
        if !self.is_closed.xchg(true, Full) {
            self.was_idle.store(self.uses.0.load(Acquire) == 0, Relaxed);
        }
        self.was_idle.load(Relaxed)
    }
}
