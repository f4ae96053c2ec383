// SPDX-License-Identifier: GPL-2.0

//! What a device shows in sysfs: its identity and its hardware counters.

use super::{super::bindings, device::provider, Builder, Provider};
use core::{marker::PhantomData, mem::offset_of, ptr, slice};
use kernel::{
    error::from_result,
    fmt::{self, Write},
    page::PAGE_SIZE,
    prelude::*,
    str::{as_char_ptr_in_const_context, RawFormatter},
};

/// The files that name an adapter.
#[derive(Clone, Copy)]
pub(crate) enum IdentityFile {
    FirmwareVersion,
    HcaType,
    HardwareRevision,
    BoardId,
}

/// Writes the files that name an adapter.
pub(crate) trait IdentityOps: Provider {
    /// Writes one line, without its newline.
    fn show(&self, file: IdentityFile, out: &mut dyn Write) -> fmt::Result;
}

/// Writes as much of `file` as fits in `size` bytes, ends it with `last`, and returns its length.
///
/// # Safety
///
/// `device` is a [`super::Device<T>`], and `buffer` is valid for writing `size` bytes, at least 1.
unsafe fn render<T: IdentityOps>(
    device: *mut bindings::ib_device,
    file: IdentityFile,
    buffer: *mut c_char,
    size: usize,
    last: u8,
) -> usize {
    let mut line = [0; 80];
    let mut out = kernel::str::Formatter::new(&mut line);
    // SAFETY: Guaranteed by the caller.
    let _ = unsafe { provider::<T>(device) }.show(file, &mut out);
    let length = RawFormatter::bytes_written(&out)
        .min(line.len())
        .min(size - 1);
    // SAFETY: `length` is less than `size`, and at most the length of `line`.
    unsafe {
        ptr::copy_nonoverlapping(line.as_ptr(), buffer, length);
        buffer.add(length).write(last);
    }
    length + 1
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn get_dev_fw_str<T: IdentityOps>(
    device: *mut bindings::ib_device,
    text: *mut c_char,
) {
    let size = bindings::IB_FW_VERSION_NAME_MAX as usize;
    // SAFETY: The core passes our device and a buffer of that size.
    unsafe { render::<T>(device, IdentityFile::FirmwareVersion, text, size, 0) };
}

/// The attribute group of a provider.
struct IdentityGroup<T>(PhantomData<T>);

impl<T: IdentityOps> IdentityGroup<T> {
    const FILES: [(&'static CStr, IdentityFile); 3] = [
        (c"hca_type", IdentityFile::HcaType),
        (c"hw_rev", IdentityFile::HardwareRevision),
        (c"board_id", IdentityFile::BoardId),
    ];

    // sysfs takes mutable pointers to attributes, but does not write through them.
    const ATTRIBUTES: [*const bindings::device_attribute; 4] = [
        &const { Self::attribute::<0>() },
        &const { Self::attribute::<1>() },
        &const { Self::attribute::<2>() },
        ptr::null(),
    ];

    const GROUP: bindings::attribute_group = bindings::attribute_group {
        __bindgen_anon_2: bindings::attribute_group__bindgen_ty_2 {
            // A `device_attribute` starts with its `attribute`.
            attrs_const: const { &Self::ATTRIBUTES }.as_ptr().cast(),
        },
        ..pin_init::zeroed()
    };

    const fn attribute<const INDEX: usize>() -> bindings::device_attribute {
        let mut attribute: bindings::device_attribute = pin_init::zeroed();
        attribute.attr.name = as_char_ptr_in_const_context(Self::FILES[INDEX].0);
        attribute.attr.mode = 0o444;
        crate::kernel_ext::device_files::set_callbacks(&mut attribute, Self::show::<INDEX>, None);
        attribute
    }

    /// # Safety
    ///
    /// Only sysfs may call this, for an attribute of [`Self::GROUP`].
    unsafe extern "C" fn show<const INDEX: usize>(
        device: *mut bindings::device,
        _: *mut bindings::device_attribute,
        page: *mut c_char,
    ) -> isize {
        // SAFETY: The group is on the device's own `ib_core_device`, or on its twin in another
        // network namespace. Either names the device as its owner. sysfs passes a page.
        unsafe {
            let core = device.byte_sub(offset_of!(bindings::ib_core_device, dev));
            let owner = (*core.cast::<bindings::ib_core_device>()).owner;
            render::<T>(owner, Self::FILES[INDEX].1, page, PAGE_SIZE, b'\n') as isize
        }
    }
}

impl<T: IdentityOps> Builder<T> {
    /// Installs the files of [`IdentityOps`].
    pub(crate) fn identity_files(mut self) -> Self {
        let ops = self.ops();
        ops.get_dev_fw_str = Some(get_dev_fw_str::<T>);
        ops.device_group = const { &IdentityGroup::<T>::GROUP };
        self
    }
}

/// A hardware counter: its name, and a number by which the driver knows it.
#[repr(transparent)]
pub(crate) struct Counter(bindings::rdma_stat_desc);

// SAFETY: It is constant, and points only to a constant string.
unsafe impl Sync for Counter {}

impl Counter {
    pub(crate) const fn new(name: &'static CStr, key: usize) -> Self {
        Self(bindings::rdma_stat_desc {
            name: as_char_ptr_in_const_context(name),
            flags: 0,
            priv_: ptr::without_provenance(key),
        })
    }

    pub(crate) fn key(&self) -> usize {
        self.0.priv_.addr()
    }
}

/// Hardware counters. Port 0 stands for the whole device.
pub(crate) trait CounterOps: Provider {
    fn counters(&self, port: u32) -> &'static [Counter];

    /// Reads `counters` into `values`, which is as long.
    fn read_counters(&self, port: u32, counters: &[Counter], values: &mut [u64]) -> Result;
}

impl<T: CounterOps> Builder<T> {
    /// Installs the verbs of [`CounterOps`] for the device and, with `per_port`, for its ports.
    pub(crate) fn counters(mut self, per_port: bool) -> Self {
        let ops = self.ops();
        ops.alloc_hw_device_stats = Some(alloc_hw_device_stats::<T>);
        ops.alloc_hw_port_stats = per_port.then_some(alloc_hw_port_stats::<T>);
        ops.get_hw_stats = Some(get_hw_stats::<T>);
        self
    }
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn alloc_hw_device_stats<T: CounterOps>(
    device: *mut bindings::ib_device,
) -> *mut bindings::rdma_hw_stats {
    // SAFETY: The core passes our device.
    unsafe { alloc_hw_port_stats::<T>(device, 0) }
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn alloc_hw_port_stats<T: CounterOps>(
    device: *mut bindings::ib_device,
    port: u32,
) -> *mut bindings::rdma_hw_stats {
    let lifespan = bindings::RDMA_HW_STATS_DEFAULT_LIFESPAN as c_ulong;
    // SAFETY: The core passes our device. A `Counter` is a descriptor, and these are static.
    unsafe {
        let counters = provider::<T>(device).counters(port);
        let count = c_int::try_from(counters.len()).unwrap_or(0);
        bindings::rdma_alloc_hw_stats_struct(counters.as_ptr().cast(), count, lifespan)
    }
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn get_hw_stats<T: CounterOps>(
    device: *mut bindings::ib_device,
    stats: *mut bindings::rdma_hw_stats,
    port: u32,
    _index: c_int,
) -> c_int {
    // SAFETY: The core passes our device, and holds the lock of `stats`, which we allocated with
    // `num_counters` counters and as many values.
    let (provider, count, counters, values) = unsafe {
        let count = (*stats).num_counters;
        let counters = slice::from_raw_parts((*stats).descs.cast(), count as usize);
        let values = slice::from_raw_parts_mut((&raw mut (*stats).value).cast(), count as usize);
        (provider::<T>(device), count, counters, values)
    };
    from_result(|| {
        provider
            .read_counters(port, counters, values)
            .map(|()| count)
    })
}
