// SPDX-License-Identifier: GPL-2.0

//! Driver details in the output of `rdma resource show -dd`.

use super::super::bindings;
use core::marker::PhantomData;
use kernel::{
    error::{from_result, to_result},
    prelude::*,
};

/// The named values that a driver adds to the description of an object.
///
/// # Invariants
///
/// `message` is a netlink message that is being built for `'a`, inside a driver table.
pub(crate) struct Details<'a> {
    message: *mut bindings::sk_buff,
    _dump: PhantomData<&'a mut ()>,
}

impl Details<'_> {
    /// Adds to `message` the table that `fill` writes, or nothing if that fails.
    ///
    /// # Safety
    ///
    /// `message` must be the argument of a running `fill_res_*_entry` callback.
    pub(super) unsafe fn append(
        message: *mut bindings::sk_buff,
        fill: impl FnOnce(&mut Details<'_>) -> Result,
    ) -> c_int {
        from_result(|| {
            // SAFETY: Guaranteed by the caller.
            let table = unsafe { bindings::rdma_nl_driver_start(message) };
            if table.is_null() {
                return Err(EMSGSIZE);
            }
            // INVARIANT: The table was just opened.
            let filled = fill(&mut Details {
                message,
                _dump: PhantomData,
            });
            // SAFETY: `table` is the innermost open attribute of `message`.
            unsafe {
                match filled {
                    Ok(()) => bindings::rdma_nl_driver_end(message, table),
                    Err(_) => bindings::rdma_nl_driver_cancel(message, table),
                }
            }
            filled.map(|()| 0)
        })
    }

    /// Adds a number, shown in decimal.
    pub(crate) fn number(&mut self, name: &CStr, value: u32) -> Result {
        // SAFETY: By the type invariant. The name is copied.
        to_result(unsafe {
            bindings::rdma_nl_put_driver_u32(self.message, name.as_char_ptr(), value)
        })
    }

    /// Adds a number, shown in hexadecimal.
    pub(crate) fn hex(&mut self, name: &CStr, value: u64) -> Result {
        // SAFETY: By the type invariant. The name is copied.
        to_result(unsafe {
            bindings::rdma_nl_put_driver_u64_hex(self.message, name.as_char_ptr(), value)
        })
    }

    /// Adds a word.
    pub(crate) fn text(&mut self, name: &CStr, value: &CStr) -> Result {
        // SAFETY: By the type invariant. Both strings are copied.
        to_result(unsafe {
            bindings::rdma_nl_put_driver_string(
                self.message,
                name.as_char_ptr(),
                value.as_char_ptr(),
            )
        })
    }
}
