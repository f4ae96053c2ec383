// SPDX-License-Identifier: GPL-2.0

//! Access rights to memory.

use super::super::bindings;
use kernel::{impl_flags, prelude::*};

impl_flags!(
    /// What may be done to memory, or through a queue pair.
    #[derive(Clone, Copy, Default)]
    pub(crate) struct Access(u32);

    /// One right, or one hint on how to map the memory.
    #[derive(Clone, Copy)]
    pub(crate) enum Right {
        LocalWrite = bindings::IB_ACCESS_LOCAL_WRITE,
        RemoteWrite = bindings::IB_ACCESS_REMOTE_WRITE,
        RemoteRead = bindings::IB_ACCESS_REMOTE_READ,
        RemoteAtomic = bindings::IB_ACCESS_REMOTE_ATOMIC,
        BindWindow = bindings::IB_ACCESS_MW_BIND,
        RelaxedOrdering = bindings::IB_ACCESS_RELAXED_ORDERING,
    }
);

impl Access {
    pub(super) fn from_raw(flags: c_int) -> Self {
        // CAST: The flags are a bit mask in an `int`.
        Self(flags as u32)
    }

    /// Whether these rights let the device write, now or through a window.
    pub(crate) fn is_writable(self) -> bool {
        self.contains_any(
            Right::LocalWrite | Right::RemoteWrite | Right::RemoteAtomic | Right::BindWindow,
        )
    }
}
