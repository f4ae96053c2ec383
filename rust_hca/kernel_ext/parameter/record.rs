// SPDX-License-Identifier: GPL-2.0

//! The records by which the module loader, sysfs and `modinfo` find a parameter.

use super::super::bindings;
use kernel::{module_param::KernelParam, prelude::*, str::as_char_ptr_in_const_context};

/// # Safety
///
/// `ops` is static, and `value` is a static of the type that it expects. If `ops` writes to that,
/// it is atomic.
pub(super) const unsafe fn record(
    name: &'static CStr,
    mode: u16,
    ops: *const bindings::kernel_param_ops,
    value: *const c_void,
) -> KernelParam {
    KernelParam::new(bindings::kernel_param {
        name: as_char_ptr_in_const_context(name),
        mod_: &raw mut bindings::__this_module,
        ops,
        perm: mode,
        level: -1,
        flags: 0,
        __bindgen_anon_1: bindings::kernel_param__bindgen_ty_1 {
            arg: value.cast_mut(),
        },
    })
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
