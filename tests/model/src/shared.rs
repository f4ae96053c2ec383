// SPDX-License-Identifier: MIT OR Apache-2.0

//! State that several parts of one card hold a handle to.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The lock is never contended: it only lets the whole model move between threads.
#[derive(Default)]
pub struct Shared<T>(Arc<Mutex<T>>);

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> Shared<T> {
    pub fn new(value: T) -> Self {
        Self(Arc::new(Mutex::new(value)))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
