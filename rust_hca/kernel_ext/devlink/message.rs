// SPDX-License-Identifier: GPL-2.0

//! The answers to `devlink dev info` and `devlink health dump`.

use crate::kernel_ext::bindings;
use kernel::{error::to_result, fmt, prelude::*, str::CString};

/// # Invariants
///
/// The request is that of the running callback.
pub(crate) struct Info(pub(super) *mut bindings::devlink_info_req);

impl Info {
    pub(crate) fn running_version(&self, name: &CStr, value: fmt::Arguments<'_>) -> Result {
        let value = CString::try_from_fmt(value)?;
        // SAFETY: By the type invariant. The strings are copied.
        to_result(unsafe {
            bindings::devlink_info_version_running_put(
                self.0,
                name.as_char_ptr(),
                value.as_char_ptr(),
            )
        })
    }
}

/// The core remembers a failure to add something, and then drops the dump.
///
/// # Invariants
///
/// The message is that of the running callback.
pub(crate) struct Dump(pub(super) *mut bindings::devlink_fmsg);

impl Dump {
    pub(crate) fn number(&self, name: &CStr, value: u32) {
        // SAFETY: By the type invariant. The name is copied.
        unsafe { bindings::devlink_fmsg_u32_pair_put(self.0, name.as_char_ptr(), value) };
    }

    pub(crate) fn text(&self, name: &CStr, value: fmt::Arguments<'_>) -> Result {
        let value = CString::try_from_fmt(value)?;
        // SAFETY: By the type invariant. The strings are copied.
        unsafe {
            bindings::devlink_fmsg_string_pair_put(self.0, name.as_char_ptr(), value.as_char_ptr())
        };
        Ok(())
    }

    /// An object for each item, whose fields `describe` adds.
    pub(crate) fn list<T>(
        &self,
        name: &CStr,
        mut items: impl Iterator<Item = T>,
        describe: impl Fn(T) -> Result,
    ) -> Result {
        // SAFETY: By the type invariant. The name is copied.
        unsafe {
            bindings::devlink_fmsg_arr_pair_nest_start(self.0, name.as_char_ptr());
            items.try_for_each(|item| -> Result {
                bindings::devlink_fmsg_obj_nest_start(self.0);
                describe(item)?;
                bindings::devlink_fmsg_obj_nest_end(self.0);
                Ok(())
            })?;
            bindings::devlink_fmsg_arr_pair_nest_end(self.0);
        }
        Ok(())
    }
}
