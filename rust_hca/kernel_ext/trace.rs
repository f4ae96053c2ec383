// SPDX-License-Identifier: GPL-2.0

//! The tracepoints of `trace.h`.

use super::{bindings, pci::raw};
use kernel::pci;

/// A firmware command has finished with `status`, or with a negative errno if it got no answer.
#[inline]
pub(crate) fn command(
    device: &pci::Device,
    opcode: u16,
    opcode_modifier: u8,
    input_modifier: u32,
    status: i32,
    nanoseconds: u64,
) {
    // SAFETY: The device is valid.
    unsafe {
        bindings::trace_command(
            raw(device),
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
pub(crate) fn event(device: &pci::Device, queue: u32, kind: u8, subtype: u8, object: u32) {
    // SAFETY: The device is valid.
    unsafe { bindings::trace_event(raw(device), queue, kind, subtype, object) };
}
