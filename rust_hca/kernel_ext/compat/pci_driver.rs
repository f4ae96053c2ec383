// SPDX-License-Identifier: GPL-2.0

//! PCI drivers whose data is a type of its own.

use crate::device::{Core, DeviceContext};
use core::{marker::PhantomData, ptr};
use kernel::{
    bindings,
    error::{from_result, to_result},
    pci::{Device, IdTable},
    prelude::*,
    types::Opaque,
};

pub(crate) fn raw<C: DeviceContext>(device: &Device<C>) -> *mut bindings::pci_dev {
    // It is a transparent wrapper of an `Opaque<pci_dev>`.
    ptr::from_ref(device).cast_mut().cast()
}

pub trait Driver {
    type IdInfo: 'static;
    type Data<'bound>: Send + 'bound;
    const ID_TABLE: IdTable<Self::IdInfo>;

    /// It gets no `info` here.
    fn probe<'bound>(
        device: &'bound Device<Core<'_>>,
        info: Option<&'bound Self::IdInfo>,
    ) -> impl PinInit<Self::Data<'bound>, Error> + 'bound;

    fn unbind<'bound>(device: &'bound Device<Core<'_>>, data: Pin<&Self::Data<'bound>>);
}

/// A device's driver data is a pinned [`KBox`] of [`Driver::Data`] while it is bound.
pub struct Adapter<T>(PhantomData<T>);

impl<T: Driver> Adapter<T> {
    /// # Safety
    ///
    /// As for [`RegistrationOps::register`](crate::driver::RegistrationOps::register).
    pub unsafe fn register(
        driver: &Opaque<bindings::pci_driver>,
        name: &'static CStr,
        module: &'static ThisModule,
    ) -> Result {
        let (driver, name) = (driver.get(), name.as_char_ptr());
        // SAFETY: By the contract. The name and the table are static.
        to_result(unsafe {
            (*driver).name = name;
            (*driver).id_table = T::ID_TABLE.as_ptr();
            (*driver).probe = Some(Self::probe);
            (*driver).remove = Some(Self::remove);
            bindings::__pci_register_driver(driver, module.as_ptr(), name)
        })
    }

    /// # Safety
    ///
    /// `driver` is registered.
    pub unsafe fn unregister(driver: &Opaque<bindings::pci_driver>) {
        // SAFETY: By the contract.
        unsafe { bindings::pci_unregister_driver(driver.get()) };
    }

    extern "C" fn probe(raw: *mut bindings::pci_dev, _: *const bindings::pci_device_id) -> c_int {
        // SAFETY: The core passes a device that it has locked. The box is not moved out of.
        from_result(|| unsafe {
            let data = KBox::pin_init(T::probe(&*raw.cast(), None), GFP_KERNEL)?;
            (*raw).dev.driver_data = KBox::into_raw(Pin::into_inner_unchecked(data)).cast();
            Ok(0)
        })
    }

    extern "C" fn remove(raw: *mut bindings::pci_dev) {
        // SAFETY: The core passes a locked device whose probe has succeeded. It has removed the
        // driver's files, and makes no other call after this one.
        unsafe {
            let data = (*raw).dev.driver_data.cast::<T::Data<'_>>();
            T::unbind(&*raw.cast(), Pin::new_unchecked(&*data));
            drop(KBox::from_raw(data));
        }
    }
}

/// The older macro wants a name for what `modpost` reads.
#[cfg(lacks_unnamed_id_table)]
#[macro_export]
macro_rules! pci_device_table {
    ($name:ident, $info:ty, $entries:expr) => {
        $crate::older_pci_device_table!($name, MODULE_PCI_TABLE, $info, $entries);
    };
}
