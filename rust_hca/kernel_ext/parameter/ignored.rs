// SPDX-License-Identifier: GPL-2.0

//! Parameters that are accepted only so that old settings still load.

use super::{super::bindings, record::record};
use core::ptr;
use kernel::{module_param::KernelParam, prelude::*};

/// Takes any value, logs that it has no effect, and has no sysfs file.
pub(crate) struct Ignored {
    name: &'static CStr,
    reason: &'static str,
}

static OPERATIONS: bindings::kernel_param_ops = bindings::kernel_param_ops {
    flags: bindings::KERNEL_PARAM_OPS_FL_NOARG,
    set: Some(explain),
    get: None,
    free: None,
};

/// # Safety
///
/// `parameter` was made by [`Ignored::record`].
unsafe extern "C" fn explain(_: *const c_char, parameter: *const bindings::kernel_param) -> c_int {
    // SAFETY: The argument of such a record is a static `Ignored`.
    let ignored = unsafe { &*(*parameter).__bindgen_anon_1.arg.cast::<Ignored>() };
    pr_warn!("{} has no effect: {}\n", ignored.name, ignored.reason);
    0
}

impl Ignored {
    pub(crate) const fn new(name: &'static CStr, reason: &'static str) -> Self {
        Self { name, reason }
    }

    pub(crate) const fn record(&'static self) -> KernelParam {
        // SAFETY: `explain` expects an `Ignored`, and only reads it. Without a file, nothing calls
        // the missing `get`.
        unsafe { record(self.name, 0, &OPERATIONS, ptr::from_ref(self).cast()) }
    }
}
