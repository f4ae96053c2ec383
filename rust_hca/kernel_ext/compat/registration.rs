// SPDX-License-Identifier: GPL-2.0

//! The registration of a driver whose data is a type of its own.

use kernel::{prelude::*, types::Opaque};

/// # Safety
///
/// `DriverType` has a `struct device_driver` at that offset.
pub unsafe trait DriverLayout {
    type DriverType: Default;
    type DriverData<'bound>;
    const DEVICE_DRIVER_OFFSET: usize;
}

/// # Safety
///
/// `unregister` undoes a `register` that has succeeded.
pub unsafe trait RegistrationOps: DriverLayout {
    /// # Safety
    ///
    /// `driver` is initialised, and stays in place until it has been unregistered.
    unsafe fn register(
        driver: &Opaque<Self::DriverType>,
        name: &'static CStr,
        module: &'static ThisModule,
    ) -> Result;

    /// # Safety
    ///
    /// `driver` is registered.
    unsafe fn unregister(driver: &Opaque<Self::DriverType>);
}

/// # Invariants
///
/// `driver` is registered.
#[pin_data(PinnedDrop)]
pub struct Registration<T: RegistrationOps> {
    #[pin]
    driver: Opaque<T::DriverType>,
}

// SAFETY: Any thread may unregister a driver.
unsafe impl<T: RegistrationOps> Send for Registration<T> {}
// SAFETY: A shared reference allows nothing.
unsafe impl<T: RegistrationOps> Sync for Registration<T> {}

impl<T: RegistrationOps> Registration<T> {
    pub fn new(name: &'static CStr, module: &'static ThisModule) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            driver <- Opaque::new(T::DriverType::default()),
            _: {
                // SAFETY: It is initialised and pinned, and dropping it unregisters it.
                unsafe { T::register(&driver, name, module) }?;
            },
        })
    }
}

#[pinned_drop]
impl<T: RegistrationOps> PinnedDrop for Registration<T> {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: By the type invariant.
        unsafe { T::unregister(&self.driver) };
    }
}
