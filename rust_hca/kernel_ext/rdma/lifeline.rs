// SPDX-License-Identifier: GPL-2.0

//! What the objects of a device depend on, whoever its provider is.

use super::{
    super::{bindings, pci::Function},
    object::Object,
};
use kernel::{
    prelude::*,
    sync::{new_mutex, Arc, Mutex},
};

/// Ties a device to its PCI function, until the device is unregistered.
#[pin_data]
pub(super) struct Lifeline {
    #[pin]
    function: Mutex<Option<Function>>,
}

impl Lifeline {
    pub(super) fn new(function: &Function) -> Result<Arc<Self>> {
        let lifeline = pin_init!(Self {
            function <- new_mutex!(Some(function.clone())),
        });
        Arc::pin_init(lifeline, GFP_KERNEL)
    }

    /// # Safety
    ///
    /// `device` must be a [`Device`](super::Device) that stays one for `'a`.
    pub(super) unsafe fn of<'a>(device: *mut bindings::ib_device) -> &'a Arc<Self> {
        // SAFETY: The state of every such device starts with this field.
        unsafe { Object::<_, Arc<Self>>::get(device) }
    }

    /// The function through which the device does its DMA, or `ENODEV` once it is unregistered.
    pub(super) fn function(&self) -> Result<Function> {
        Option::clone(&self.function.lock()).ok_or(ENODEV)
    }

    /// Lets go of the function.
    pub(super) fn cut(&self) {
        let _function = self.function.lock().take();
    }
}

/// The `struct device` inside `device`.
pub(super) fn embedded_device(device: *mut bindings::ib_device) -> *mut bindings::device {
    device
        .wrapping_byte_add(core::mem::offset_of!(bindings::ib_device, __bindgen_anon_1))
        .cast()
}
