// SPDX-License-Identifier: GPL-2.0

//! Files that a driver adds to the sysfs folder of each of its devices.

use super::bindings;
use core::{marker::PhantomData, mem::offset_of, ptr, slice};
use kernel::{
    error::from_result,
    fmt::Write,
    page::PAGE_SIZE,
    prelude::*,
    str::{as_char_ptr_in_const_context, Formatter},
};

const MAX_FILES: usize = 8;
/// All may read, and root may write.
const MODE: u16 = 0o644;

/// The files appear after the probe. Unbinding waits for their readers and writers, with the device
/// locked, so those must not take that lock.
pub(crate) trait DeviceFiles: Sync + 'static {
    type File: Copy + 'static;

    const FILES: &'static [(&'static CStr, Self::File)];

    /// Asked once for each file.
    fn has(&self, file: Self::File) -> bool;

    fn show(&self, file: Self::File, out: &mut dyn Write) -> Result;

    /// `text` ends before any NUL, and has no white space around it.
    fn store(&self, file: Self::File, text: &str) -> Result;
}

/// Leads from a device to its driver's data.
pub(super) trait Bus: 'static {
    type Driver: DeviceFiles;

    /// # Safety
    ///
    /// `device` is bound to this driver, and stays so for `'a`.
    unsafe fn driver<'a>(device: *mut bindings::device) -> &'a Self::Driver;
}

/// A driver's `dev_groups`.
pub(super) struct Groups<B>(PhantomData<B>);

impl<B: Bus> Groups<B> {
    pub(super) const ALL: [*const bindings::attribute_group; 2] =
        [const { &Self::GROUP }, ptr::null()];

    const GROUP: bindings::attribute_group = {
        let mut group: bindings::attribute_group = pin_init::zeroed();
        // A union, or with `CONFIG_CFI` a structure.
        group.__bindgen_anon_1.is_visible = Some(Self::mode);
        group.__bindgen_anon_2.attrs_const = const { &Self::POINTERS }.as_ptr();
        group
    };

    // sysfs takes mutable pointers to attributes, but does not write through them.
    const POINTERS: [*const bindings::attribute; MAX_FILES + 1] = {
        let attributes: &'static _ = const { &Self::ATTRIBUTES };
        let mut pointers = [ptr::null(); MAX_FILES + 1];
        let mut index = 0;
        while index < B::Driver::FILES.len() {
            pointers[index] = &raw const attributes[index].attr;
            index += 1;
        }
        pointers
    };

    const ATTRIBUTES: [bindings::device_attribute; MAX_FILES] = {
        let mut attributes: [bindings::device_attribute; MAX_FILES] = pin_init::zeroed();
        let mut index = 0;
        while index < B::Driver::FILES.len() {
            let attribute = &mut attributes[index];
            attribute.attr.name = as_char_ptr_in_const_context(B::Driver::FILES[index].0);
            attribute.attr.mode = MODE;
            set_callbacks(attribute, Self::show, Some(Self::store));
            index += 1;
        }
        attributes
    };

    /// # Safety
    ///
    /// sysfs has passed both to a callback of [`Self::GROUP`], which has not returned for `'a`.
    unsafe fn find<'a>(
        device: *mut bindings::device,
        attribute: *const bindings::attribute,
    ) -> Result<(&'a B::Driver, <B::Driver as DeviceFiles>::File)> {
        // SAFETY: The driver core adds the group after a probe. It removes the group, and waits for
        // its callbacks, before it unbinds the device. The name is one of `FILES`.
        let (driver, name) = unsafe { (B::driver(device), CStr::from_char_ptr((*attribute).name)) };
        let entry = B::Driver::FILES.iter().find(|(known, _)| *known == name);
        Ok((driver, entry.ok_or(ENOENT)?.1))
    }

    /// # Safety
    ///
    /// Only sysfs may call this, for an attribute of [`Self::GROUP`].
    unsafe extern "C" fn mode(
        object: *mut bindings::kobject,
        attribute: *mut bindings::attribute,
        _: c_int,
    ) -> bindings::umode_t {
        // SAFETY: `dev_groups` are added to a device's own object.
        let found = unsafe {
            let device = object.byte_sub(offset_of!(bindings::device, kobj));
            Self::find(device.cast(), attribute)
        };
        match found {
            Ok((driver, file)) if driver.has(file) => MODE,
            _ => 0,
        }
    }

    /// # Safety
    ///
    /// As for [`Self::mode`].
    unsafe extern "C" fn show(
        device: *mut bindings::device,
        attribute: *mut bindings::device_attribute,
        page: *mut c_char,
    ) -> isize {
        from_result(|| {
            // SAFETY: sysfs passes a zeroed page, whose last byte must stay free.
            let ((driver, file), page) = unsafe {
                let page = slice::from_raw_parts_mut(page, PAGE_SIZE - 1);
                (Self::find(device, &raw const (*attribute).attr)?, page)
            };
            let mut out = Formatter::new(page);
            driver.show(file, &mut out)?;
            Ok(out.bytes_written().min(PAGE_SIZE - 1) as isize)
        })
    }

    /// # Safety
    ///
    /// As for [`Self::mode`].
    unsafe extern "C" fn store(
        device: *mut bindings::device,
        attribute: *mut bindings::device_attribute,
        text: *const c_char,
        size: usize,
    ) -> isize {
        from_result(|| {
            // SAFETY: sysfs passes a kernel buffer of `size` bytes.
            let ((driver, file), text) = unsafe {
                let text = slice::from_raw_parts(text, size);
                (Self::find(device, &raw const (*attribute).attr)?, text)
            };
            let text = text.split(|byte| *byte == 0).next().unwrap_or_default();
            driver.store(file, core::str::from_utf8(text)?.trim_ascii())?;
            Ok(size as isize)
        })
    }
}

type Show = unsafe extern "C" fn(
    *mut bindings::device,
    *mut bindings::device_attribute,
    *mut c_char,
) -> isize;
type Store = unsafe extern "C" fn(
    *mut bindings::device,
    *mut bindings::device_attribute,
    *const c_char,
    usize,
) -> isize;

pub(super) const fn set_callbacks(
    attribute: &mut bindings::device_attribute,
    show: Show,
    store: Option<Store>,
) {
    #[cfg(not(lacks_const_device_attributes))]
    {
        attribute.__bindgen_anon_1.show = Some(show);
        attribute.__bindgen_anon_2.store = store;
    }
    #[cfg(lacks_const_device_attributes)]
    {
        attribute.show = Some(show);
        attribute.store = store;
    }
}
