// SPDX-License-Identifier: GPL-2.0

//! PCI drivers that outlive resets of their device.
//!
//! [`kernel::pci`] ties a driver's resources to one probe, and has no shutdown, power or error
//! callbacks. Here the bound device is a counted handle, so resources can be dropped and made
//! again at any time, and unbinding waits for the last of them.

use super::{
    bindings,
    device_files::{Bus, DeviceFiles, Groups},
};
use core::{marker::PhantomData, mem::offset_of, ptr};
use kernel::{
    container_of,
    device::{self, Bound, BoundInternal, Core},
    dma::{Device as _, DmaMask},
    driver,
    error::{from_result, to_result},
    pci,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{atomic_store, Acquire, Atomic, Relaxed, Release},
        Arc, Completion,
    },
    types::Opaque,
};

/// A PCI driver that can stop its device and start it again.
pub(crate) trait Driver: DeviceFiles + Send + Sized {
    /// What all of the driver's devices have in common.
    type Shared: Send + Sync;

    const ID_TABLE: pci::IdTable<()>;
    /// The longest run of memory that the device takes as one DMA segment.
    const MAX_SEGMENT_SIZE: u32;

    /// Takes an enabled device whose BARs are reserved, and whose bus mastering is off.
    fn probe(function: Function, shared: &Self::Shared) -> Result<Self>;

    /// Stops all DMA and interrupts: before unbinding, shutdown, sleep or a reset.
    fn stop(&self);

    /// Undoes [`Driver::stop`].
    fn start(&self) -> Result;

    /// The bus reported an error. Like [`Driver::stop`], but the device may not answer.
    fn abandon(&self);
}

struct Enabled {
    pci: ARef<pci::Device>,
    has_vectors: Atomic<bool>,
    released: Arc<Completion>,
}

impl Drop for Enabled {
    fn drop(&mut self) {
        // SAFETY: `Function::enable` enabled the device and reserved its regions.
        unsafe {
            bindings::pci_release_regions(raw(&self.pci));
            bindings::pci_disable_device(raw(&self.pci));
        }
        self.released.complete_all();
    }
}

pub(super) fn raw(pci: &pci::Device) -> *mut bindings::pci_dev {
    // `pci::Device` is a transparent wrapper of an `Opaque<pci_dev>`.
    ptr::from_ref(pci).cast_mut().cast()
}

/// Blocks, when dropped, until every [`Function`] of a device is gone.
struct LastHandle(Arc<Completion>);

impl Drop for LastHandle {
    fn drop(&mut self) {
        self.0.wait_for_completion();
    }
}

/// An enabled PCI function.
///
/// # Invariants
///
/// The device is bound: neither a failed probe nor unbinding returns while a handle exists.
#[derive(Clone)]
pub(crate) struct Function(Arc<Enabled>);

impl Function {
    fn enable(pci: &pci::Device<Core<'_>>, max_segment_size: u32) -> Result<(LastHandle, Self)> {
        let released = Arc::pin_init(Completion::new(), GFP_KERNEL)?;

        // SAFETY: The driver has no handle yet, so it cannot be allocating or mapping DMA memory.
        unsafe {
            pci.dma_set_mask_and_coherent(DmaMask::new::<64>())?;
            pci.dma_set_max_seg_size(max_segment_size);
        }

        pci.enable_device_mem()?;
        let device = raw(pci);
        // SAFETY: The device is being probed, so it has a driver, whose name outlives the binding.
        let reserved = unsafe { bindings::pci_request_regions(device, (*(*device).driver).name) };
        if let Err(error) = to_result(reserved) {
            // SAFETY: The device was enabled above.
            unsafe { bindings::pci_disable_device(device) };
            return Err(error);
        }

        let enabled = Enabled {
            pci: pci.into(),
            has_vectors: Atomic::new(false),
            released: released.clone(),
        };
        let function = Self(Arc::new(enabled, GFP_KERNEL)?);
        function.set_bus_master(false);
        // SAFETY: `device` is valid.
        to_result(unsafe { bindings::pci_save_state(device) })?;
        Ok((LastHandle(released), function))
    }

    pub(super) fn as_raw(&self) -> *mut bindings::pci_dev {
        raw(&self.0.pci)
    }

    #[inline]
    pub(super) fn raw_device(&self) -> *mut bindings::device {
        // SAFETY: The PCI device is valid.
        unsafe { &raw mut (*self.as_raw()).dev }
    }

    pub(crate) fn pci(&self) -> &pci::Device<Bound> {
        // SAFETY: The context is only a marker, and by the invariant the device is bound.
        unsafe { &*self.as_raw().cast() }
    }

    pub(crate) fn device(&self) -> &device::Device<Bound> {
        self.pci().as_ref()
    }

    /// Allows or forbids DMA and message-signalled interrupts.
    pub(crate) fn set_bus_master(&self, enabled: bool) {
        if enabled {
            // SAFETY: The device is valid.
            unsafe { bindings::pci_set_master(self.as_raw()) };
        } else {
            // SAFETY: The device is valid.
            unsafe { bindings::pci_clear_master(self.as_raw()) };
        }
    }

    /// Turns bus mastering off, and waits for the writes that the device has already sent.
    pub(crate) fn end_dma(&self) {
        self.set_bus_master(false);
        // The answer to a read cannot pass them. A frozen channel may still be delivering them.
        // SAFETY: The device is valid.
        unsafe { bindings::pci_device_is_present(self.as_raw()) };
    }

    /// Writes back the configuration that a reset has cleared. Bus mastering stays off.
    pub(crate) fn restore_configuration(&self) {
        // SAFETY: The device is valid, and `enable` saved its state.
        unsafe { bindings::pci_restore_state(self.as_raw()) };
    }

    /// Whether the PCI core has cut the device off, after an error or a removal. Does no I/O.
    pub(crate) fn is_offline(&self) -> bool {
        // SAFETY: The device is valid.
        unsafe { bindings::pci_channel_offline(self.as_raw()) }
    }

    /// Whether the device answers a configuration read.
    pub(crate) fn is_present(&self) -> bool {
        // SAFETY: The device is valid.
        !self.is_offline() && unsafe { bindings::pci_device_is_present(self.as_raw()) }
    }

    /// Logs the bandwidth of the link, and the hop that limits it.
    pub(crate) fn log_link_status(&self) {
        // SAFETY: The device is valid.
        unsafe { bindings::pcie_print_link_status(self.as_raw()) };
    }
}

/// The right to allocate a function's interrupt vectors, of which the PCI core keeps one set.
pub(super) struct VectorRight(Function);

impl VectorRight {
    /// Fails with `EBUSY` while another exists.
    pub(super) fn take(function: &Function) -> Result<Self> {
        if function.0.has_vectors.xchg(true, Acquire) {
            return Err(EBUSY);
        }
        Ok(Self(function.clone()))
    }

    pub(super) fn function(&self) -> &Function {
        &self.0
    }
}

impl Drop for VectorRight {
    fn drop(&mut self) {
        self.0 .0.has_vectors.store(false, Release);
    }
}

impl AsRef<device::Device> for Function {
    fn as_ref(&self) -> &device::Device {
        self.device()
    }
}

/// A device's driver data. The driver, and with it every handle, is dropped first.
struct Binding<T> {
    driver: T,
    _last_handle: LastHandle,
}

impl<T: Driver> Binding<T> {
    fn probe(pci: &pci::Device<Core<'_>>) -> Result<Self> {
        let (last_handle, function) =
            Function::enable(pci, T::MAX_SEGMENT_SIZE).inspect_err(|error| {
                dev_err!(pci, "probe failed: enabling the PCI device: {:?}\n", error);
            })?;
        // SAFETY: The device is being bound to a driver of this adapter. Those exist only inside
        // a `RegisteredDriver<T>`, whose `shared` is set before its `driver` and dropped after it.
        let shared = unsafe {
            let driver = (*raw(pci))
                .driver
                .cast::<driver::Registration<DriverAdapter<T>>>();
            &(*container_of!(driver, RegisteredDriver<T>, driver)).shared
        };
        Ok(Self {
            driver: T::probe(function, shared)?,
            _last_handle: last_handle,
        })
    }
}

/// A [`Driver`] that is registered with the PCI core.
///
/// Making it probes the devices that are present side by side, and waits for them all.
#[pin_data]
pub(crate) struct RegisteredDriver<T: Driver> {
    #[pin]
    driver: driver::Registration<DriverAdapter<T>>,
    shared: T::Shared,
}

impl<T: Driver> RegisteredDriver<T> {
    pub(crate) fn new(
        name: &'static CStr,
        module: &'static ThisModule,
        shared: T::Shared,
    ) -> impl PinInit<Self, Error> {
        // So a pointer to the one is a pointer to the other.
        const_assert!(
            size_of::<driver::Registration<DriverAdapter<T>>>()
                == size_of::<bindings::pci_driver>()
        );
        try_pin_init!(Self {
            shared,
            driver <- driver::Registration::new(name, module),
        })
    }
}

struct DriverAdapter<T>(PhantomData<T>);

impl<T: Driver> pci::Driver for DriverAdapter<T> {
    type IdInfo = ();
    type Data<'bound> = Binding<T>;
    const ID_TABLE: pci::IdTable<()> = T::ID_TABLE;

    fn probe<'bound>(
        pci: &'bound pci::Device<Core<'_>>,
        _: Option<&'bound ()>,
    ) -> impl PinInit<Binding<T>, Error> + 'bound {
        // Not until the binding has its memory: nothing would stop a card that is already running.
        pin_init::pin_init_scope(move || Ok(Binding::probe(pci)))
    }

    fn unbind<'bound>(_: &'bound pci::Device<Core<'_>>, this: Pin<&Binding<T>>) {
        this.driver.stop();
    }
}

// SAFETY: All three items are those of the kernel's adapter, which fills the driver in.
unsafe impl<T: Driver> driver::DriverLayout for DriverAdapter<T> {
    type DriverType = bindings::pci_driver;
    type DriverData<'bound> = Binding<T>;
    const DEVICE_DRIVER_OFFSET: usize = offset_of!(bindings::pci_driver, driver);
}

// SAFETY: The kernel's adapter does the registering and the unregistering.
unsafe impl<T: Driver> driver::RegistrationOps for DriverAdapter<T> {
    unsafe fn register(
        driver: &Opaque<bindings::pci_driver>,
        name: &'static CStr,
        module: &'static ThisModule,
    ) -> Result {
        // SAFETY: The driver is initialised and not yet shared. The rest is our own contract.
        unsafe {
            (*driver.get()).shutdown = Some(Self::stop);
            (*driver.get()).err_handler = const { &Self::ERROR_HANDLERS };
            (*driver.get()).dev_groups = const { &Groups::<Self>::ALL }.as_ptr().cast_mut();
            (*driver.get()).driver.pm = const { &Self::POWER_OPERATIONS };
            (*driver.get()).driver.probe_type =
                kernel::bindings::probe_type_PROBE_PREFER_ASYNCHRONOUS;
            pci::Adapter::<Self>::register(driver, name, module)?;
        }
        // Whoever adds a device later expects it to be bound on return. One that is added at this
        // very moment may be passed over, and then needs a write to `drivers_probe`.
        let default = kernel::bindings::probe_type_PROBE_DEFAULT_STRATEGY;
        // SAFETY: The core only reads that word. No probe waits for the module's initialisation.
        unsafe {
            atomic_store(&raw mut (*driver.get()).driver.probe_type, default, Relaxed);
            bindings::async_synchronize_full();
        }
        Ok(())
    }

    unsafe fn unregister(driver: &Opaque<bindings::pci_driver>) {
        // SAFETY: The caller upholds the same contract.
        unsafe { pci::Adapter::<Self>::unregister(driver) }
    }
}

impl<T: Driver> Bus for DriverAdapter<T> {
    type Driver = T;

    unsafe fn driver<'a>(device: *mut bindings::device) -> &'a T {
        // SAFETY: The kernel's adapter made a `Binding<T>` the data of the bound device.
        let binding = unsafe {
            device::Device::<BoundInternal>::from_raw(device).drvdata_borrow::<Binding<T>>()
        };
        &binding.get_ref().driver
    }
}

// The core makes each of these calls with the device locked, and so only after a successful probe.
impl<T: Driver> DriverAdapter<T> {
    const ERROR_HANDLERS: bindings::pci_error_handlers = bindings::pci_error_handlers {
        error_detected: Some(Self::error_detected),
        slot_reset: Some(Self::slot_reset),
        resume: Some(Self::restart),
        reset_prepare: Some(Self::stop),
        reset_done: Some(Self::restart),
        ..pin_init::zeroed()
    };

    const POWER_OPERATIONS: bindings::dev_pm_ops = bindings::dev_pm_ops {
        suspend: Some(Self::suspend),
        freeze: Some(Self::suspend),
        poweroff: Some(Self::suspend),
        resume: Some(Self::resume),
        thaw: Some(Self::resume),
        restore: Some(Self::resume),
        ..pin_init::zeroed()
    };

    extern "C" fn stop(pci: *mut bindings::pci_dev) {
        // SAFETY: The device is bound and locked.
        unsafe { Self::driver(&raw mut (*pci).dev) }.stop();
    }

    extern "C" fn restart(pci: *mut bindings::pci_dev) {
        // SAFETY: `pci` is valid. The core takes no result here, and the driver logs its own.
        Self::resume(unsafe { &raw mut (*pci).dev });
    }

    extern "C" fn suspend(device: *mut bindings::device) -> c_int {
        // SAFETY: The device is bound and locked.
        unsafe { Self::driver(device) }.stop();
        0
    }

    extern "C" fn resume(device: *mut bindings::device) -> c_int {
        // SAFETY: The device is bound and locked.
        from_result(|| unsafe { Self::driver(device) }.start().map(|()| 0))
    }

    extern "C" fn error_detected(
        pci: *mut bindings::pci_dev,
        state: bindings::pci_channel_state_t,
    ) -> bindings::pci_ers_result_t {
        // SAFETY: The device is bound and locked.
        unsafe { Self::driver(&raw mut (*pci).dev) }.abandon();
        if state == bindings::pci_channel_io_perm_failure {
            bindings::pci_ers_result_PCI_ERS_RESULT_DISCONNECT
        } else {
            bindings::pci_ers_result_PCI_ERS_RESULT_NEED_RESET
        }
    }

    extern "C" fn slot_reset(pci: *mut bindings::pci_dev) -> bindings::pci_ers_result_t {
        // SAFETY: `pci` is valid, and `Function::enable` saved its state.
        unsafe { bindings::pci_restore_state(pci) };
        bindings::pci_ers_result_PCI_ERS_RESULT_RECOVERED
    }
}
