// SPDX-License-Identifier: GPL-2.0

//! Errors with a message for netlink's extended acknowledgement.

use super::bindings;
use kernel::{alloc::AllocError, prelude::*};

/// An error, and perhaps its reason for the user.
pub(crate) struct Refusal(pub(crate) Error, pub(crate) Option<&'static CStr>);

impl Refusal {
    pub(crate) fn because<T>(error: Error, reason: &'static CStr) -> Result<T, Self> {
        Err(Self(error, Some(reason)))
    }

    /// # Safety
    ///
    /// `extack` is null or that of the running callback.
    pub(super) unsafe fn explain(self, extack: *mut bindings::netlink_ext_ack) -> Error {
        // SAFETY: By the contract.
        if let (Some(reason), Some(extack)) = (self.1, unsafe { extack.as_mut() }) {
            extack._msg = reason.as_char_ptr();
        }
        self.0
    }
}

impl From<AllocError> for Refusal {
    fn from(error: AllocError) -> Self {
        Error::from(error).into()
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(error, None)
    }
}
