// SPDX-License-Identifier: GPL-2.0

//! An RDMA device: allocation, registration and attributes.

use super::{
    super::{bindings, devlink, pci::Function},
    allocation::Allocation,
    events::DeviceHandle,
    forwarders::Forwarders,
    lifeline::{embedded_device, Lifeline},
    object::Object,
    udata::UData,
};
use core::{marker::PhantomData, mem::ManuallyDrop, ptr};
use kernel::{
    device,
    error::{from_result, to_result},
    impl_flags,
    prelude::*,
    sync::Arc,
    types::Opaque,
};

/// The limits and capabilities of a device.
pub(crate) type DeviceAttr = bindings::ib_device_attr;

/// A count for a field of [`DeviceAttr`]. Programs take it as an `int`, and so do some kernels.
pub(crate) fn limit<T: TryFrom<u32> + Default>(count: u32) -> T {
    count
        .min(i32::MAX.unsigned_abs())
        .try_into()
        .unwrap_or_default()
}

/// The value of [`DeviceAttr::atomic_cap`] for atomics that are atomic within the device.
pub(crate) const ATOMIC_WITHIN_DEVICE: u32 = bindings::IB_ATOMIC_HCA;

/// The bit of [`DeviceAttr::raw_packet_caps`] for receives that include a frame's FCS.
pub(crate) const SCATTERS_FCS: u32 = bindings::IB_RAW_PACKET_CAP_SCATTER_FCS;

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
        RawIpChecksum = bindings::IB_DEVICE_RAW_IP_CSUM as u64,
        FlowSteering = bindings::IB_DEVICE_MANAGED_FLOW_STEERING as u64,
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

/// The start of a device's state, which is the same for every provider.
#[repr(C)]
pub(super) struct DeviceHead {
    /// First, for [`Lifeline::of`].
    lifeline: Arc<Lifeline>,
    events: DeviceHandle,
    pub(super) forwarders: Pin<KBox<Forwarders>>,
}

impl DeviceHead {
    /// `None` for the device of another module.
    ///
    /// # Safety
    ///
    /// `raw` must be valid for `'a`.
    pub(super) unsafe fn of<'a>(raw: *mut bindings::ib_device) -> Option<&'a Self> {
        let ours: unsafe extern "C" fn(_) -> _ = enable_driver;
        // SAFETY: Guaranteed by the caller.
        let is_ours = ptr::fn_addr_eq(unsafe { (*raw).ops.enable_driver }?, ours);
        // SAFETY: Only a `Builder` installs that callback, and its state starts with a head.
        is_ours.then(|| unsafe { Object::<_, Self>::get(raw) })
    }
}

#[repr(C)]
struct DeviceState<T> {
    head: DeviceHead,
    provider: Arc<T>,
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
    /// `raw` must come from a [`Builder<T>`]. That, its [`RegisteredDevice`], or one of the
    /// device's objects must outlive `'a`.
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
        &self.state().head.forwarders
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
/// The device's parent is that of `allocation`.
pub(crate) struct Builder<T: Provider> {
    allocation: ManuallyDrop<Pin<KBox<Allocation<DeviceState<T>>>>>,
}

// SAFETY: A shared reference gives access to nothing.
unsafe impl<T: Provider> Sync for Builder<T> {}

impl<T: Provider> Builder<T> {
    /// Allocates a channel adapter that does its DMA through `function`.
    ///
    /// It holds the function until it is unregistered. `ENODEV` unless the module has a
    /// [`Subsystem`](super::Subsystem).
    pub(crate) fn new(
        module: &'static ThisModule,
        function: &Function,
        init: &DeviceInit,
        events: DeviceHandle,
        provider: Arc<T>,
    ) -> Result<Self> {
        let lifeline = Lifeline::new(function)?;
        let head = DeviceHead {
            lifeline: lifeline.clone(),
            events,
            forwarders: Forwarders::new()?,
        };
        let parent: &device::Device = function.as_ref();
        let allocation = Allocation::new(module, parent, lifeline, DeviceState { head, provider })?;
        let raw = allocation.as_raw();

        // SAFETY: The device is not shared yet, and the allocation keeps `parent` alive.
        unsafe {
            (*embedded_device(raw)).parent = raw_device(parent);
            (*raw).node_type = bindings::RDMA_NODE_IB_CA as u8;
            (*raw).node_guid = init.node_guid.to_be();
            (*raw).node_desc = init.description;
            (*raw).phys_port_cnt = init.ports.into();
            (*raw).num_comp_vectors = init.completion_vectors.into();
            (*raw).local_dma_lkey = init.local_dma_lkey;
        }

        // INVARIANT: Set above.
        let mut builder = Self {
            allocation: ManuallyDrop::new(allocation),
        };
        let ops = builder.ops();
        ops.owner = module.as_ptr();
        ops.driver_id = init.driver as u32;
        ops.uverbs_abi_ver = init.abi_version;
        ops.query_device = Some(query_device::<T>);
        ops.enable_driver = Some(enable_driver);
        Ok(builder)
    }

    /// The table in which a group of verbs installs its callbacks.
    pub(super) fn ops(&mut self) -> &mut bindings::ib_device_ops {
        // SAFETY: The device is not registered, so nothing else uses it.
        unsafe { &mut (*self.allocation.as_raw()).ops }
    }

    pub(super) fn as_raw(&self) -> *mut bindings::ib_device {
        self.allocation.as_raw()
    }

    fn device(&self) -> &Device<T> {
        // SAFETY: The device comes from this builder.
        unsafe { Device::from_raw(self.allocation.as_raw()) }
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
                self.allocation.as_raw(),
                name.as_char_ptr(),
                raw_device(self.allocation.parent()),
            )
        })
        .inspect_err(|_| self.forget_interfaces())?;
        // INVARIANT: Registered above.
        let registered = RegisteredDevice(self, KVec::new());
        // A port is useless without its management QPs, and the core ignores a client's failure.
        registered.device().forwarders().status()?;
        Ok(registered)
    }
}

fn raw_device(device: &device::Device) -> *mut bindings::device {
    // CAST: `Device` is a transparent wrapper.
    ptr::from_ref(device).cast_mut().cast()
}

impl<T: Provider> Drop for Builder<T> {
    fn drop(&mut self) {
        let head = &self.device().state().head;
        // A registration that failed late may have let events through, and had consumers.
        head.events.0.close();
        head.lifeline.cut();
        // SAFETY: It has no preconditions.
        unsafe { bindings::ib_flush_events() };
        // SAFETY: This is the field's last use.
        Allocation::release(unsafe { ManuallyDrop::take(&mut self.allocation) });
    }
}

/// A registered device. Dropping it has every consumer destroy its objects, through the provider.
///
/// It waits a little for those that are late. If any is left even then, the provider lives on.
///
/// # Invariants
///
/// The builder's device is registered, and the devlink ports name it.
pub(crate) struct RegisteredDevice<T: Provider>(Builder<T>, KVec<devlink::Port>);

impl<T: Provider> RegisteredDevice<T> {
    /// The registered device.
    pub(crate) fn device(&self) -> &Device<T> {
        self.0.device()
    }

    /// Shows `port` as one of this device's InfiniBand ports.
    pub(crate) fn adopt(&mut self, port: devlink::Port) -> Result {
        let raw = port.as_raw();
        self.1.push(port, GFP_KERNEL)?;
        // SAFETY: The port is registered and ours, and `drop` clears its type.
        unsafe { bindings::devlink_port_type_ib_set(raw, self.device().as_raw()) };
        Ok(())
    }
}

impl<T: Provider> Drop for RegisteredDevice<T> {
    fn drop(&mut self) {
        for port in &self.1 {
            // SAFETY: By the type invariant.
            unsafe { bindings::devlink_port_type_clear(port.as_raw()) };
        }
        let head = &self.device().state().head;
        head.events.0.close();
        // Consumers hear what has happened to their QPs before they are removed.
        head.lifeline.workqueue.flush();
        // SAFETY: By the type invariant.
        unsafe { bindings::ib_unregister_device(self.device().as_raw()) };
    }
}

/// Called at registration, and again after each move to another network namespace.
///
/// # Safety
///
/// Only the core may call this, as `ib_device_ops::enable_driver` of a [`Device`].
#[inline(never)]
unsafe extern "C" fn enable_driver(raw: *mut bindings::ib_device) -> c_int {
    // SAFETY: The core has set up the port caches, which is all that events need. `RegisteredDevice`
    // and `Builder` close the gate before they give the device up.
    unsafe { Object::<_, DeviceHead>::get(raw).events.0.open(raw) };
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
    // current call's `udata` or null. Linux 7.0 makes one up to fill the device's own attributes.
    let (provider, attr, udata) = unsafe {
        let is_a_call = attr != &raw mut (*device).attrs;
        (
            provider::<T>(device),
            &mut *attr,
            is_a_call.then(|| UData::new(device, udata)).flatten(),
        )
    };
    from_result(|| provider.query_device(attr, udata.as_ref()).map(|()| 0))
}
