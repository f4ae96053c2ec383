// SPDX-License-Identifier: GPL-2.0

//! The tracepoints of `trace.h`.

use super::{bindings, pci::raw};
use kernel::pci;

/// Defines a function that tells, without a call, whether a tracepoint is on.
macro_rules! is_enabled {
    ($function:ident, $tracepoint:ident) => {
        #[inline(always)]
        pub(crate) fn $function() -> bool {
            #[cfg(CONFIG_TRACEPOINTS)]
            {
                extern "C" {
                    #[allow(improper_ctypes)]
                    static mut $tracepoint: bindings::tracepoint;
                }
                // SAFETY: `trace.h` defines the tracepoint, and its key starts with an `atomic_t`.
                // This is the `atomic_read()` of `static_key_enabled()`.
                unsafe { (&raw const $tracepoint.key).cast::<i32>().read_volatile() != 0 }
            }
            #[cfg(not(CONFIG_TRACEPOINTS))]
            false
        }
    };
}

is_enabled!(is_command_enabled, __tracepoint_rust_hca_command);
is_enabled!(is_event_enabled, __tracepoint_rust_hca_event);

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
