// SPDX-License-Identifier: GPL-2.0

//! Methods of the older crate's types. One that it has already goes first.

use core::ptr;
use kernel::{
    alloc::{AllocError, Flags},
    bindings,
    device::{Device, DeviceContext},
    prelude::*,
};

pub(crate) fn raw<C: DeviceContext>(device: &Device<C>) -> *mut bindings::device {
    // It is a transparent wrapper of an `Opaque<device>`.
    ptr::from_ref(device).cast_mut().cast()
}

pub trait DeviceMethods {
    fn name(&self) -> &CStr;

    /// # Safety
    ///
    /// An [`Adapter`](crate::pci::Adapter) has bound the device, with data of this type.
    unsafe fn drvdata_borrow<T>(&self) -> Pin<&T>;
}

impl<C: DeviceContext> DeviceMethods for Device<C> {
    fn name(&self) -> &CStr {
        // SAFETY: A device that has been added has a name, and the driver asks only those of PCI,
        // which are never renamed.
        unsafe { CStr::from_char_ptr((*raw(self)).kobj.name) }
    }

    unsafe fn drvdata_borrow<T>(&self) -> Pin<&T> {
        // SAFETY: By the contract.
        unsafe { Pin::new_unchecked(&*(*raw(self)).driver_data.cast()) }
    }
}

pub trait VecMethods: Sized {
    fn zeroed(length: usize, flags: Flags) -> Result<Self, AllocError>;
}

impl VecMethods for KVVec<u64> {
    fn zeroed(length: usize, flags: Flags) -> Result<Self, AllocError> {
        Self::from_elem(0, length, flags)
    }
}
