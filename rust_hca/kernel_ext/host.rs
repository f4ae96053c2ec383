// SPDX-License-Identifier: GPL-2.0

//! Facts about the machine that drivers size themselves by.

use super::bindings;
use kernel::{ffi::c_ulong, page::PAGE_SIZE};

pub(crate) fn ram_pages() -> u64 {
    // SAFETY: Reads a counter.
    unsafe { bindings::totalram_pages() as u64 }
}

/// Jiffies in a second.
pub(crate) const HZ: c_ulong = bindings::CONFIG_HZ as c_ulong;

/// An estimate of the memory that can be allocated without swapping, as in `MemAvailable`.
pub(crate) fn available_bytes() -> usize {
    // SAFETY: Reads counters.
    let pages = unsafe { bindings::si_mem_available() };
    usize::try_from(pages).map_or(0, |pages| pages.saturating_mul(PAGE_SIZE))
}

pub(crate) fn online_cpus() -> u32 {
    // SAFETY: Reads a counter.
    unsafe { bindings::num_online_cpus() }
}

pub(crate) fn cache_line_size() -> u32 {
    // SAFETY: Reads a property of the CPU.
    unsafe { bindings::cache_line_size() }
}

/// The alignment that keeps the device's writes and the CPU's out of one cache line.
pub(crate) fn dma_cache_alignment() -> u32 {
    // SAFETY: Reads a property of the CPU.
    unsafe { bindings::dma_get_cache_alignment() }
}

/// Whether this kernel was started by a crash: memory is scarce, and devices were never stopped.
pub(crate) fn is_kdump_kernel() -> bool {
    // SAFETY: Reads a value that is set at boot.
    unsafe { bindings::is_kdump_kernel() }
}

/// Whether drivers should expect their devices to be still running, and reset them regardless.
pub(crate) fn devices_need_reset() -> bool {
    // SAFETY: `reset_devices` is written only at boot.
    is_kdump_kernel() || unsafe { bindings::reset_devices } != 0
}
