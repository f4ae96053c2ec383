// SPDX-License-Identifier: GPL-2.0

//! Parameters that are on or off.

use super::{super::bindings, record::record};
use core::ptr;
use kernel::{
    module_param::KernelParam,
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
};

/// Takes what C's `bool` parameters take, such as `Y`, `0` or no value at all.
pub(crate) struct Flag(Atomic<bool>);

impl Flag {
    pub(crate) const fn new(default: bool) -> Self {
        Self(Atomic::new(default))
    }

    pub(crate) fn get(&self) -> bool {
        self.0.load(Relaxed)
    }

    pub(crate) const fn record(&'static self, name: &'static CStr) -> KernelParam {
        let value = ptr::from_ref(&self.0).cast();
        // SAFETY: An `Atomic<bool>` has the layout of C's `bool`.
        unsafe { record(name, 0o444, &raw const bindings::param_ops_bool, value) }
    }
}
