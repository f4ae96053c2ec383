// SPDX-License-Identifier: GPL-2.0

//! The tracepoints of `trace.h`.

use super::{bindings, pci::Function};

/// A firmware command has finished with `status`, or with a negative errno if it got no answer.
#[inline]
pub(crate) fn command(
    function: &Function,
    opcode: u16,
    opcode_modifier: u8,
    input_modifier: u32,
    status: i32,
    nanoseconds: u64,
) {
    let pci = function.as_raw();
    // SAFETY: The device is valid.
    unsafe {
        bindings::trace_command(
            pci,
            opcode,
            opcode_modifier,
            input_modifier,
            status,
            nanoseconds,
        )
    };
}

/// An entry has been taken from event queue `queue`.
#[inline]
pub(crate) fn event(function: &Function, queue: u32, kind: u8, subtype: u8, object: u32) {
    // SAFETY: The device is valid.
    unsafe { bindings::trace_event(function.as_raw(), queue, kind, subtype, object) };
}
