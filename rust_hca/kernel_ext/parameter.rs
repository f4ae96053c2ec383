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

/// A parameter of `N` integers, with commas between them. Declare it with [`parameters!`].
pub(crate) struct Parameter<const N: usize = 1> {
    name: &'static CStr,
    values: [Atomic<i32>; N],
    range: RangeInclusive<u32>,
    default: u32,
}

/// Tells the module loader where the values of a parameter with several are.
pub(crate) struct ArrayRecord(bindings::kparam_array);

// SAFETY: It never changes, and points only to statics.
unsafe impl Sync for ArrayRecord {}

impl Parameter {
    pub(crate) fn get(&self) -> u32 {
        self.get_all()[0]
    }
}

impl<const N: usize> Parameter<N> {
    pub(crate) const fn new(name: &'static CStr, range: RangeInclusive<u32>, default: u32) -> Self {
        // sysfs prints all values into one page, and does not check that they fit.
        const_assert!(N >= 1 && N * "-2147483648,".len() < kernel::page::PAGE_SIZE);
        let mut values = [const { Atomic::new(0) }; N];
        let mut index = 0;
        while index < N {
            values[index] = Atomic::new(default as i32);
            index += 1;
        }
        Self {
            name,
            values,
            range,
            default,
        }
    }

    /// The default is valid even if it lies outside the range, where it means "automatic".
    fn valid(&self, value: &Atomic<i32>) -> Option<u32> {
        u32::try_from(value.load(Relaxed))
            .ok()
            .filter(|value| *value == self.default || self.range.contains(value))
    }

    pub(crate) fn get_all(&self) -> [u32; N] {
        let valid = |value| self.valid(value).unwrap_or(self.default);
        self.values.each_ref().map(valid)
    }

    /// Replaces each value that is out of range with the default, and says so.
    pub(crate) fn correct(&self) {
        for value in self
            .values
            .iter()
            .filter(|value| self.valid(value).is_none())
        {
            pr_warn!(
                "{}={} is out of range {}-{}, using the default {}\n",
                self.name,
                value.xchg(self.default as i32, Relaxed),
                self.range.start(),
                self.range.end(),
                self.default
            );
        }
    }

    pub(crate) const fn array_record(&'static self) -> ArrayRecord {
        ArrayRecord(bindings::kparam_array {
            max: N as u32,
            elemsize: size_of::<Atomic<i32>>() as u32,
            // So sysfs shows all values, however many were given.
            num: ptr::null_mut(),
            ops: &raw const bindings::param_ops_int,
            elem: self.values.as_ptr().cast_mut().cast(),
        })
    }

    /// The record by which the module loader and sysfs find the values.
    pub(crate) const fn record(&'static self, array: &'static ArrayRecord) -> KernelParam {
        let (ops, arg): (_, *const c_void) = match N {
            1 => (&raw const bindings::param_ops_int, array.0.elem),
            _ => (
                &raw const bindings::param_array_ops,
                ptr::from_ref(&array.0).cast(),
            ),
        };
        KernelParam::new(bindings::kernel_param {
            name: as_char_ptr_in_const_context(self.name),
            mod_: &raw mut bindings::__this_module,
            ops,
            // Read-only, so C writes the values only while the module loads.
            perm: 0o444,
            level: -1,
            flags: 0,
            __bindgen_anon_1: bindings::kernel_param__bindgen_ty_1 {
                arg: arg.cast_mut(),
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

/// Declares a static [`Parameter`] for each line, and `correct()` for all of them.
macro_rules! parameters {
    (@type) => { "int" };
    (@type $count:literal) => { "array of int" };

    ($(
        $item:ident $([$count:literal])? ($name:literal, $range:expr, default $default:literal):
            $help:literal;
    )*) => {
        $(
            #[doc = $help]
            static $item: $crate::kernel_ext::parameter::Parameter$(<$count>)? =
                $crate::kernel_ext::parameter::Parameter::new(
                    ::kernel::c_str!($name), $range, $default
                );

            const _: () = {
                const INFO: &str = concat!(
                    "parmtype=", $name, ":", parameters!(@type $($count)?), "\0",
                    "parm=", $name, ":", $help, " (default ", $default, ")\0",
                );

                #[link_section = ".modinfo"]
                #[used(compiler)]
                static MODINFO: [u8; INFO.len()] = $crate::kernel_ext::parameter::to_array(INFO);

                static ARRAY: $crate::kernel_ext::parameter::ArrayRecord = $item.array_record();

                #[link_section = "__param"]
                #[used(compiler)]
                static RECORD: ::kernel::module_param::KernelParam = $item.record(&ARRAY);
            };
        )*

        /// Replaces each value that is out of range with its default.
        pub(crate) fn correct() {
            $($item.correct();)*
        }
    };
}

pub(crate) use parameters;
