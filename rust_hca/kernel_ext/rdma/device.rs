// SPDX-License-Identifier: GPL-2.0

//! An RDMA device: allocation, registration and attributes.

use super::{
    super::{bindings, pci::Function},
    events::DeviceHandle,
    lifeline::{embedded_device, Lifeline},
    mad::Forwarders,
    object::Object,
    udata::UData,
};
use core::{marker::PhantomData, ptr::NonNull};
use kernel::{
    device,
    error::{from_result, to_result},
    impl_flags,
    prelude::*,
    sync::{aref::ARef, Arc},
    types::Opaque,
};

/// The limits and capabilities of a device.
pub(crate) type DeviceAttr = bindings::ib_device_attr;

/// The value of [`DeviceAttr::atomic_cap`] for atomics that are atomic within the device.
pub(crate) const ATOMIC_WITHIN_DEVICE: u32 = bindings::IB_ATOMIC_HCA;

impl_flags!(
    /// The bits of [`DeviceAttr::device_cap_flags`].
    #[derive(Clone, Copy)]
    pub(crate) struct DeviceCaps(u64);

    /// A capability that userspace can see.
    #[derive(Clone, Copy)]
    pub(crate) enum DeviceCap {
        BadPkeyCounter = bindings::IB_DEVICE_BAD_PKEY_CNTR as u64,
        BadQkeyCounter = bindings::IB_DEVICE_BAD_QKEY_CNTR as u64,
        AutoPathMigration = bindings::IB_DEVICE_AUTO_PATH_MIG as u64,
        ChangePhysicalPort = bindings::IB_DEVICE_CHANGE_PHY_PORT as u64,
        UdPortEnforced = bindings::IB_DEVICE_UD_AV_PORT_ENFORCE as u64,
        PortActiveEvent = bindings::IB_DEVICE_PORT_ACTIVE_EVENT as u64,
        SystemImageGuid = bindings::IB_DEVICE_SYS_IMAGE_GUID as u64,
        RnrNakGeneration = bindings::IB_DEVICE_RC_RNR_NAK_GEN as u64,
        MemoryWindow = bindings::IB_DEVICE_MEM_WINDOW as u64,
        UdIpChecksum = bindings::IB_DEVICE_UD_IP_CSUM as u64,
        Xrc = bindings::IB_DEVICE_XRC as u64,
        MemoryManagementExtensions = bindings::IB_DEVICE_MEM_MGT_EXTENSIONS as u64,
        MemoryWindowType2A = bindings::IB_DEVICE_MEM_WINDOW_TYPE_2A as u64,
        MemoryWindowType2B = bindings::IB_DEVICE_MEM_WINDOW_TYPE_2B as u64,
    }
);

impl_flags!(
    /// The bits of [`DeviceAttr::kernel_cap_flags`].
    #[derive(Clone, Copy)]
    pub(crate) struct KernelCaps(u32);

    /// A capability for kernel consumers.
    #[derive(Clone, Copy)]
    pub(crate) enum KernelCap {
        LocalDmaLkey = bindings::IBK_LOCAL_DMA_LKEY,
        BlockMulticastLoopback = bindings::IBK_BLOCK_MULTICAST_LOOPBACK,
        UdSegmentation = bindings::IBK_UD_TSO,
    }
);

c_enum! {
    /// The user ABI that a device speaks, by which rdma-core picks a provider.
    enum DriverId {
        Mlx4 = RDMA_DRIVER_MLX4,
    }
}

/// The driver's state of one RDMA device.
pub(crate) trait Provider: Send + Sync + Sized + 'static {
    /// Fills in `attr`, which is zeroed. `udata` is there when userspace asks.
    fn query_device(&self, attr: &mut DeviceAttr, udata: Option<&UData<'_>>) -> Result;
}

/// What the core must know of a channel adapter before it is registered.
pub(crate) struct DeviceInit {
    pub(crate) driver: DriverId,
    pub(crate) abi_version: u32,
    pub(crate) node_guid: u64,
    pub(crate) description: [u8; 64],
    /// Ports are numbered from 1 to this.
    pub(crate) ports: u8,
    pub(crate) completion_vectors: u16,
    /// Used with [`KernelCap::LocalDmaLkey`].
    pub(crate) local_dma_lkey: u32,
}

#[repr(C)]
struct DeviceState<T> {
    /// First, for [`Lifeline::of`].
    lifeline: Arc<Lifeline>,
    provider: Arc<T>,
    events: DeviceHandle,
    forwarders: Pin<KBox<Forwarders>>,
}

type DeviceObject<T> = Object<bindings::ib_device, DeviceState<T>>;

/// A `struct ib_device` whose provider is a `T`.
///
/// # Invariants
///
/// It is the C part of an initialised [`DeviceObject<T>`].
#[repr(transparent)]
pub(crate) struct Device<T>(Opaque<bindings::ib_device>, PhantomData<T>);

impl<T: Provider> Device<T> {
    /// Borrows the device of a callback.
    ///
    /// # Safety
    ///
    /// `raw` must come from a [`Builder<T>`], which, or whose [`RegisteredDevice`], outlives `'a`.
    pub(super) unsafe fn from_raw<'a>(raw: *mut bindings::ib_device) -> &'a Self {
        // SAFETY: `Self` is transparent, and the caller guarantees the invariant.
        unsafe { &*raw.cast() }
    }

    pub(super) fn as_raw(&self) -> *mut bindings::ib_device {
        self.0.get()
    }

    fn state(&self) -> &DeviceState<T> {
        // SAFETY: By the type invariant.
        unsafe { DeviceObject::<T>::get(self.as_raw()) }
    }

    /// The driver's state.
    pub(crate) fn provider(&self) -> &T {
        &self.state().provider
    }

    pub(super) fn forwarders(&self) -> &Forwarders {
        &self.state().forwarders
    }
}

/// The provider of `device`.
///
/// # Safety
///
/// As for [`Device::from_raw`]. That holds in a callback installed by a [`Builder<T>`], for the
/// device of any object that is passed to it.
pub(super) unsafe fn provider<'a, T: Provider>(device: *mut bindings::ib_device) -> &'a T {
    // SAFETY: Guaranteed by the caller.
    unsafe { Device::<T>::from_raw(device) }.provider()
}

/// A device that is allocated but not registered. Each group of verbs adds a method that installs it.
///
/// # Invariants
///
/// `device` is an initialised [`DeviceObject<T>`] that this value owns, and whose parent is `parent`.
pub(crate) struct Builder<T: Provider> {
    device: NonNull<bindings::ib_device>,
    parent: ARef<device::Device>,
    _provider: PhantomData<Arc<T>>,
}

// SAFETY: An `ib_device` may be used and freed from any thread, and `T` is `Send` and `Sync`.
unsafe impl<T: Provider> Send for Builder<T> {}
// SAFETY: A shared reference gives access to nothing.
unsafe impl<T: Provider> Sync for Builder<T> {}

impl<T: Provider> Builder<T> {
    /// Allocates a channel adapter that does its DMA through `function`.
    ///
    /// It holds the function until it is unregistered.
    pub(crate) fn new(
        module: &'static ThisModule,
        function: &Function,
        init: &DeviceInit,
        events: DeviceHandle,
        provider: Arc<T>,
    ) -> Result<Self> {
        let lifeline = Lifeline::new(function)?;
        let forwarders = Forwarders::new()?;
        // SAFETY: The size covers an `ib_device`, and `init_net` always exists.
        let raw = unsafe {
            bindings::_ib_alloc_device(DeviceObject::<T>::SIZE, &raw mut bindings::init_net)
        };
        let device = NonNull::new(raw).ok_or(ENOMEM)?;
        let parent: &device::Device = function.as_ref();

        // SAFETY: The allocation has the object's size and is not shared yet. `parent` is kept
        // alive by the builder.
        unsafe {
            DeviceObject::<T>::init(
                raw,
                DeviceState {
                    lifeline,
                    provider,
                    events,
                    forwarders,
                },
            );
            (*embedded_device(raw)).parent = raw_device(parent);
            (*raw).node_type = bindings::RDMA_NODE_IB_CA as u8;
            (*raw).node_guid = init.node_guid.to_be();
            (*raw).node_desc = init.description;
            (*raw).phys_port_cnt = init.ports.into();
            (*raw).num_comp_vectors = init.completion_vectors.into();
            (*raw).local_dma_lkey = init.local_dma_lkey;
        }

        // INVARIANT: Initialised above.
        let mut builder = Self {
            device,
            parent: parent.into(),
            _provider: PhantomData,
        };
        let ops = builder.ops();
        ops.owner = module.as_ptr();
        ops.driver_id = init.driver as u32;
        ops.uverbs_abi_ver = init.abi_version;
        ops.query_device = Some(query_device::<T>);
        ops.enable_driver = Some(enable_driver::<T>);
        Ok(builder)
    }

    /// The table in which a group of verbs installs its callbacks.
    pub(super) fn ops(&mut self) -> &mut bindings::ib_device_ops {
        // SAFETY: The device is not registered, so nothing else uses it.
        unsafe { &mut (*self.device.as_ptr()).ops }
    }

    fn device(&self) -> &Device<T> {
        // SAFETY: The device comes from this builder.
        unsafe { Device::from_raw(self.device.as_ptr()) }
    }

    /// Registers the device as `prefix` followed by the lowest free number.
    ///
    /// Consumers create objects on it before this returns.
    pub(crate) fn register(mut self, prefix: &CStr) -> Result<RegisteredDevice<T>> {
        // The core calls these without checking, and takes the name as a format.
        let ops = self.ops();
        if ops.get_port_immutable.is_none()
            || ops.query_port.is_none()
            || prefix.to_bytes().contains(&b'%')
        {
            return Err(EINVAL);
        }
        let name = kernel::str::CString::try_from_fmt(fmt!("{}%d", prefix))?;

        // SAFETY: The device is set up and not registered, and the parent is alive.
        to_result(unsafe {
            bindings::ib_register_device(
                self.device.as_ptr(),
                name.as_char_ptr(),
                raw_device(&self.parent),
            )
        })?;
        // INVARIANT: Registered above.
        let registered = RegisteredDevice(self);
        let device = registered.device();
        // SAFETY: The device is registered, and `RegisteredDevice` stops them before it unregisters.
        unsafe { device.forwarders().start(device.as_raw()) }?;
        Ok(registered)
    }
}

fn raw_device(device: &device::Device) -> *mut bindings::device {
    // CAST: `Device` is a transparent wrapper.
    core::ptr::from_ref(device).cast_mut().cast()
}

impl<T: Provider> Drop for Builder<T> {
    fn drop(&mut self) {
        // A registration that failed late may have let events through.
        self.device().state().events.0.close();
        self.device().state().lifeline.cut();
        // SAFETY: The device is not registered, so with its events flushed no callback runs,
        // and the state and the device have no other user.
        unsafe {
            bindings::ib_flush_events();
            drop(DeviceObject::<T>::take(self.device.as_ptr()));
            bindings::ib_dealloc_device(self.device.as_ptr());
        }
    }
}

/// A registered device. Dropping it destroys the objects of every consumer, through the provider.
///
/// # Invariants
///
/// The builder's device is registered.
pub(crate) struct RegisteredDevice<T: Provider>(Builder<T>);

impl<T: Provider> RegisteredDevice<T> {
    /// The registered device.
    pub(crate) fn device(&self) -> &Device<T> {
        self.0.device()
    }
}

impl<T: Provider> Drop for RegisteredDevice<T> {
    fn drop(&mut self) {
        self.device().forwarders().stop();
        self.device().state().events.0.close();
        // SAFETY: By the type invariant.
        unsafe { bindings::ib_unregister_device(self.device().as_raw()) };
    }
}

/// # Safety
///
/// Only the core may call this, as `ib_device_ops::enable_driver` of a [`Device<T>`].
unsafe extern "C" fn enable_driver<T: Provider>(raw: *mut bindings::ib_device) -> c_int {
    // SAFETY: The core has set up the port caches, which is all that events need. `RegisteredDevice`
    // and `Builder` close the gate before they give the device up.
    unsafe { Device::<T>::from_raw(raw).state().events.0.open(raw) };
    0
}

/// # Safety
///
/// Only the core may call this, as `ib_device_ops::query_device` of a [`Device<T>`].
unsafe extern "C" fn query_device<T: Provider>(
    device: *mut bindings::ib_device,
    attr: *mut DeviceAttr,
    udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The core passes its device, attributes that it has zeroed for us to fill, and the
    // current call's `udata` or null.
    let (provider, attr, udata) =
        unsafe { (provider::<T>(device), &mut *attr, UData::new(device, udata)) };
    from_result(|| provider.query_device(attr, udata.as_ref()).map(|()| 0))
}
