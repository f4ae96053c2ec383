// SPDX-License-Identifier: GPL-2.0

//! Integer module parameters with a range, readable in sysfs.
//!
//! The parameters of `module!` have no sysfs file, and cannot be corrected once parsed.

use super::bindings;
use core::{ops::RangeInclusive, ptr};
use kernel::{
    module_param::KernelParam,
    prelude::*,
    str::as_char_ptr_in_const_context,
    sync::atomic::{Atomic, Relaxed},
};

/// A parameter. Declare it with [`parameters!`].
pub(crate) struct Parameter {
    name: &'static CStr,
    value: Atomic<i32>,
    range: RangeInclusive<u32>,
    default: u32,
}

impl Parameter {
    pub(crate) const fn new(name: &'static CStr, range: RangeInclusive<u32>, default: u32) -> Self {
        Self {
            name,
            value: Atomic::new(default as i32),
            range,
            default,
        }
    }

    /// The default is valid even if it lies outside the range, where it means "automatic".
    fn valid(&self) -> Option<u32> {
        u32::try_from(self.value.load(Relaxed))
            .ok()
            .filter(|value| *value == self.default || self.range.contains(value))
    }

    pub(crate) fn get(&self) -> u32 {
        self.valid().unwrap_or(self.default)
    }

    /// Replaces a value that is out of range with the default, and says so.
    pub(crate) fn correct(&self) {
        if self.valid().is_none() {
            pr_warn!(
                "{}={} is out of range {}-{}, using the default {}\n",
                self.name,
                self.value.xchg(self.default as i32, Relaxed),
                self.range.start(),
                self.range.end(),
                self.default
            );
        }
    }

    /// The record by which the module loader and sysfs find the value.
    pub(crate) const fn record(&'static self) -> KernelParam {
        KernelParam::new(bindings::kernel_param {
            name: as_char_ptr_in_const_context(self.name),
            mod_: &raw mut bindings::__this_module,
            ops: &raw const bindings::param_ops_int,
            // Read-only, so C writes the value only while the module loads.
            perm: 0o444,
            level: -1,
            flags: 0,
            __bindgen_anon_1: bindings::kernel_param__bindgen_ty_1 {
                arg: ptr::from_ref(&self.value).cast_mut().cast(),
            },
        })
    }
}

/// `text` as an array, which is how `.modinfo` holds its strings.
pub(crate) const fn to_array<const N: usize>(text: &str) -> [u8; N] {
    let mut array = [0; N];
    let mut index = 0;
    while index < text.len() {
        array[index] = text.as_bytes()[index];
        index += 1;
    }
    array
}

/// Declares a static [`Parameter`] for each line, and `ALL`, a list of them.
macro_rules! parameters {
    ($($item:ident($name:literal, $range:expr, default $default:literal): $help:literal;)*) => {
        $(
            #[doc = $help]
            static $item: $crate::kernel_ext::parameter::Parameter =
                $crate::kernel_ext::parameter::Parameter::new(
                    ::kernel::c_str!($name), $range, $default
                );

            const _: () = {
                const INFO: &str = concat!(
                    "parmtype=", $name, ":int\0",
                    "parm=", $name, ":", $help, " (default ", $default, ")\0",
                );

                #[link_section = ".modinfo"]
                #[used(compiler)]
                static MODINFO: [u8; INFO.len()] = $crate::kernel_ext::parameter::to_array(INFO);

                #[link_section = "__param"]
                #[used(compiler)]
                static RECORD: ::kernel::module_param::KernelParam = $item.record();
            };
        )*

        static ALL: &[&$crate::kernel_ext::parameter::Parameter] = &[$(&$item),*];
    };
}

pub(crate) use parameters;
