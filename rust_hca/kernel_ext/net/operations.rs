// SPDX-License-Identifier: GPL-2.0

//! What the stack asks of a device, and the registration that lets it.

use super::{
    dcb::{self, Dcb},
    ethtool::{self, Ethtool},
    packet::{Outgoing, SkBuff, VlanTag},
    xdp, Device, Features, FlowRequest, Locked, Mac, Receive, Transmit,
};
use crate::kernel_ext::{bindings, devlink, refusal::Refusal};
use core::{marker::PhantomData, ops::RangeInclusive};
use kernel::{
    container_of,
    error::{from_result, to_result},
    prelude::*,
    time::msecs_to_jiffies,
};

pub(crate) type LinkStats = bindings::rtnl_link_stats64;
/// A field that is left alone is not reported.
pub(crate) type ReceiveQueueStats = bindings::netdev_queue_stats_rx;
/// A field that is left alone is not reported.
pub(crate) type SendQueueStats = bindings::netdev_queue_stats_tx;

impl<T: Operations> Device<T> {
    /// A callback's return value. The reason goes to `extack`, or without one to the log.
    ///
    /// # Safety
    ///
    /// `extack` is null or the one of this callback.
    pub(super) unsafe fn answer(
        &self,
        result: Result<(), Refusal>,
        extack: *mut bindings::netlink_ext_ack,
    ) -> c_int {
        let Err(refusal) = result else {
            return 0;
        };
        if let Some(reason) = refusal.1.filter(|_| extack.is_null()) {
            self.warn(fmt!("{reason}"));
        }
        // SAFETY: By the contract.
        unsafe { refusal.explain(extack) }.to_errno()
    }
}

/// The frames that the stack wants, besides those for the device's own address.
pub(crate) struct ReceiveMode {
    pub(crate) unicast: KVVec<Mac>,
    pub(crate) multicast: KVVec<Mac>,
    pub(crate) all_multicast: bool,
    pub(crate) promiscuous: bool,
}

/// Whether frames get the time of the device's clock: any that asks when sent, and all received.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Timestamping {
    pub(crate) send: bool,
    pub(crate) receive: bool,
}

/// The driver of an Ethernet [`Device`]. What gets a [`Locked`] may sleep.
pub(crate) trait Operations: Ethtool + Dcb + Send + Sync + Sized + 'static {
    type Transmit: Transmit;
    type Receive: Receive;

    /// A TCP packet with longer headers is segmented by the stack.
    const MAX_TSO_HEADERS: usize;
    /// For a frame that is received, or that a receive queue sends.
    const MAX_BUFFERS_PER_FRAME: u32;

    fn open(&self, device: &Locked<'_, Self>) -> Result;
    fn stop(&self, device: &Locked<'_, Self>);
    fn set_mtu(&self, device: &Locked<'_, Self>, mtu: u32) -> Result;
    fn set_address(&self, device: &Locked<'_, Self>, address: Mac) -> Result;
    /// After an error it is called again later.
    fn set_receive_mode(&self, device: &Locked<'_, Self>, mode: ReceiveMode) -> Result;
    /// The tag holds only an id.
    fn set_vlan(&self, id: VlanTag, is_wanted: bool) -> Result;
    fn fix_features(&self, device: &Locked<'_, Self>, features: Features) -> Features;
    fn set_features(&self, device: &Locked<'_, Self>, features: Features) -> Result;
    fn timestamping(&self, device: &Locked<'_, Self>) -> Timestamping;
    fn set_timestamping(
        &self,
        device: &Locked<'_, Self>,
        wanted: Timestamping,
    ) -> Result<(), Refusal>;

    /// Makes the receive queues such as can run an XDP program, or lets them be ordinary ones.
    fn prepare_for_xdp(&self, device: &Locked<'_, Self>, is_wanted: bool) -> Result;
    /// Runs new queues in place of any that run. After a failure the old ones run on.
    fn replace_queues(&self, device: &Locked<'_, Self>) -> Result;
    /// Stops queues that cannot be replaced now, and starts new ones when it can.
    fn abandon_queues(&self, device: &Locked<'_, Self>);

    /// The stack has a VXLAN tunnel to this UDP port, or none if it is zero. May sleep.
    fn set_vxlan_port(&self, port: u16) -> Result;
    /// The one that the device knows now, or zero. Must not sleep.
    fn vxlan_port(&self) -> u16;
    /// Must not sleep.
    fn steer_flow(&self, flow: FlowRequest) -> Result;

    /// A send queue has not moved for [`DeviceInit::watchdog_ms`]. Must not sleep.
    fn timed_out(&self);
    /// Must not sleep.
    fn link_stats(&self, stats: &mut LinkStats);
    /// The sum over the queues with these indices, which may go beyond the last.
    fn receive_queue_stats(&self, indices: RangeInclusive<u32>, stats: &mut ReceiveQueueStats);
    /// As [`Self::receive_queue_stats`].
    fn send_queue_stats(&self, indices: RangeInclusive<u32>, stats: &mut SendQueueStats);
}

pub(crate) struct DeviceInit {
    pub(crate) address: Mac,
    /// Counted from 0 among those of the PCI function.
    pub(crate) port_index: u16,
    /// Names the physical port. Zero if nothing does.
    pub(crate) port_id: u64,
    pub(crate) max_mtu: u32,
    pub(crate) send_queues: u32,
    pub(crate) receive_queues: u32,
    /// Those that are on at first.
    pub(crate) features: Features,
    /// Those that the user may change.
    pub(crate) switchable: Features,
    /// Those that VLAN devices inherit.
    pub(crate) inherited: Features,
    /// Those that hold inside VXLAN over IPv4.
    pub(crate) in_tunnels: Features,
    /// Whether traffic classes can share the link.
    pub(crate) has_ets: bool,
    /// Otherwise a second unicast address makes the device promiscuous.
    pub(crate) filters_unicast: bool,
    pub(crate) watchdog_ms: u32,
}

/// What a registered device's private area points to.
pub(super) struct Registered<T: Operations> {
    pub(super) driver: T,
    pub(super) device: Device<T>,
    port_id: u64,
    devlink_port: devlink::Port,
}

impl<T: Operations> Registered<T> {
    /// # Safety
    ///
    /// The caller is a callback of `raw`, whose driver is a `T`, and `'a` ends with it.
    #[inline]
    pub(super) unsafe fn of<'a>(raw: *mut bindings::net_device) -> &'a Self {
        // SAFETY: `Registration::new` has set the pointer, whose target outlives the callbacks.
        unsafe { &**Self::private(raw) }
    }

    /// # Safety
    ///
    /// `raw` is that of a [`Device`].
    #[inline]
    unsafe fn private(raw: *mut bindings::net_device) -> *mut *const Self {
        // SAFETY: By the contract. The private area is aligned, and has room for a pointer.
        unsafe { (&raw mut (*raw).priv_).cast() }
    }

    /// # Safety
    ///
    /// As for [`Self::of`].
    #[inline]
    pub(super) unsafe fn driver_of<'a>(raw: *mut bindings::net_device) -> &'a T {
        // SAFETY: By the contract.
        &unsafe { Self::of(raw) }.driver
    }

    /// # Safety
    ///
    /// As for [`Self::of`], and the callback is one that runs under the RTNL and the instance lock.
    /// Those of DCB and VLANs lack the latter, and those of ethtool the former unless they ask.
    pub(super) unsafe fn locked<'a>(raw: *mut bindings::net_device) -> (&'a T, Locked<'a, T>) {
        // SAFETY: By the contract.
        unsafe {
            let this = Self::of(raw);
            (&this.driver, Locked::new(&this.device, true))
        }
    }
}

/// A registered device of any driver, for another subsystem to take a reference to.
#[derive(Clone, Copy)]
pub(crate) struct DeviceRef<'a>(*mut bindings::net_device, PhantomData<&'a ()>);

impl DeviceRef<'_> {
    pub(in crate::kernel_ext) fn as_raw(self) -> *mut bindings::net_device {
        self.0
    }
}

/// Keeps a device registered. Neither make nor drop it under the RTNL.
pub(crate) struct Registration<T: Operations>(KBox<Registered<T>>);

impl<T: Operations> Registration<T> {
    /// `EBUSY` if it has been offered for registration before.
    pub(crate) fn new(
        device: &Device<T>,
        init: &DeviceInit,
        devlink_port: devlink::Port,
        driver: T,
    ) -> Result<Self> {
        let registered = Registered {
            driver,
            device: device.clone(),
            port_id: init.port_id,
            devlink_port,
        };
        let registered = KBox::new(registered, GFP_KERNEL)?;
        let raw = device.as_raw();
        // SAFETY: Of those who offer the device, only the first gets past the check, and the stack
        // does not know it yet. The tables are static, and `registered` outlives the registration.
        unsafe {
            device.with_lock(|_| {
                let private = Registered::<T>::private(raw);
                (*private)
                    .is_null()
                    .then(|| *private = &*registered)
                    .ok_or(EBUSY)
            })?;
            (*raw).dev.parent = device.allocation().function().raw_device();
            (*raw).netdev_ops = const { &Callbacks::<T>::DEVICE };
            #[cfg(lacks_rx_mode_async)]
            bindings::rx_mode_init(raw, Some(Callbacks::<T>::set_rx_mode));
            (*raw).stat_ops = const { &Callbacks::<T>::QUEUE_STATS };
            (*raw).queue_mgmt_ops = const { &xdp::Callbacks::<T>::QUEUES };
            (*raw).xdp_metadata_ops = &xdp::METADATA;
            (*raw).xdp_features = bindings::XDP_DEVICE_FEATURES;
            (*raw).xdp_zc_max_segs = T::MAX_BUFFERS_PER_FRAME;
            (*raw).ethtool_ops = const { &ethtool::Callbacks::<T>::TABLE };
            // The core gives it its type with the registration, and clears that again.
            (*raw).devlink_port = registered.devlink_port.as_raw();
            (*raw).dev_port = init.port_index;
            (*raw).max_mtu = init.max_mtu;
            (*raw).mtu = (*raw).mtu.min(init.max_mtu);
            (*raw).features = init.features.0;
            (*raw).hw_features = init.switchable.0;
            (*raw).vlan_features = init.inherited.0;
            (*raw).hw_enc_features = init.in_tunnels.0;
            if init.in_tunnels != Features::NONE {
                (*raw).gso_partial_features = Features::TUNNEL_CHECKSUM.0;
                (*raw).udp_tunnel_nic_info = const { &Callbacks::<T>::TUNNELS };
            }
            let bridging = match init.has_ets {
                true => const { &dcb::Callbacks::<T>::WITH_ETS },
                false => const { &dcb::Callbacks::<T>::WITHOUT_ETS },
            };
            bindings::netdev_set_dcb_ops(raw, bridging);
            (*raw).watchdog_timeo = msecs_to_jiffies(init.watchdog_ms).try_into()?;
            if init.filters_unicast {
                bindings::netdev_add_private_flags(raw, bindings::IFF_UNICAST_FLT as c_ulong);
            }
            bindings::eth_hw_addr_set(raw, init.address.as_ptr());
            to_result(bindings::eth_validate_addr(raw))?;
            bindings::netif_set_tso_max_size(raw, bindings::TSO_MAX_SIZE_OF_BIG_TCP);
            to_result(bindings::netif_set_real_num_queues(
                raw,
                init.send_queues,
                init.receive_queues,
            ))?;
            to_result(bindings::register_netdev(raw))?;
        }
        Ok(Self(registered))
    }

    pub(crate) fn device(&self) -> DeviceRef<'_> {
        DeviceRef(self.0.device.as_raw(), PhantomData)
    }
}

impl<T: Operations> Drop for Registration<T> {
    fn drop(&mut self) {
        // SAFETY: The device is registered. No callback runs after this, since it waits for every
        // reference that the stack has taken.
        unsafe {
            bindings::unregister_netdev(self.0.device.as_raw());
            #[cfg(lacks_rx_mode_async)]
            bindings::rx_mode_end(self.0.device.as_raw());
        }
    }
}

/// # Safety
///
/// `list` is valid, does not change meanwhile, and holds Ethernet addresses.
unsafe fn collect(list: *mut bindings::netdev_hw_addr_list) -> Result<KVVec<Mac>> {
    let mut addresses = KVVec::new();
    // SAFETY: By the contract.
    unsafe {
        let head = &raw mut (*list).list;
        let mut link = (*head).next;
        while link != head {
            let entry = container_of!(link, bindings::netdev_hw_addr, list);
            addresses.push((&raw const (*entry).addr).cast::<Mac>().read(), GFP_KERNEL)?;
            link = (*link).next;
        }
    }
    Ok(addresses)
}

type Raw = *mut bindings::net_device;

/// Only the stack calls these, for a device of a [`Registration<T>`], with valid arguments.
struct Callbacks<T>(PhantomData<T>);

impl<T: Operations> Callbacks<T> {
    const DEVICE: bindings::net_device_ops = bindings::net_device_ops {
        ndo_uninit: Some(Self::uninit),
        ndo_open: Some(Self::open),
        ndo_stop: Some(Self::stop),
        ndo_start_xmit: Some(Self::start_xmit),
        ndo_features_check: Some(Self::features_check),
        #[cfg(not(lacks_rx_mode_result))]
        ndo_set_rx_mode_async: Some(Self::set_rx_mode),
        #[cfg(all(lacks_rx_mode_result, not(lacks_rx_mode_async)))]
        ndo_set_rx_mode_async: Some(Self::set_rx_mode_once),
        #[cfg(lacks_rx_mode_async)]
        ndo_set_rx_mode: Some(bindings::rx_mode_schedule),
        ndo_set_mac_address: Some(Self::set_mac_address),
        ndo_validate_addr: Some(bindings::eth_validate_addr),
        ndo_change_mtu: Some(Self::change_mtu),
        ndo_tx_timeout: Some(Self::tx_timeout),
        ndo_get_stats64: Some(Self::get_stats64),
        ndo_vlan_rx_add_vid: Some(Self::set_vlan::<true>),
        ndo_vlan_rx_kill_vid: Some(Self::set_vlan::<false>),
        ndo_fix_features: Some(Self::fix_features),
        ndo_set_features: Some(Self::set_features),
        ndo_get_phys_port_id: Some(Self::get_phys_port_id),
        ndo_hwtstamp_get: Some(Self::hwtstamp_get),
        ndo_hwtstamp_set: Some(Self::hwtstamp_set),
        ndo_setup_tc: Some(dcb::Callbacks::<T>::setup_tc),
        ndo_set_tx_maxrate: Some(dcb::Callbacks::<T>::set_tx_maxrate),
        ndo_bpf: Some(xdp::Callbacks::<T>::bpf),
        ndo_xdp_xmit: Some(xdp::Callbacks::<T>::xdp_xmit),
        ndo_xsk_wakeup: Some(xdp::Callbacks::<T>::xsk_wakeup),
        #[cfg(CONFIG_RFS_ACCEL)]
        ndo_rx_flow_steer: Some(Self::rx_flow_steer),
        // SAFETY: The rest are optional functions.
        ..unsafe { core::mem::zeroed() }
    };

    const TUNNELS: bindings::udp_tunnel_nic_info = {
        // SAFETY: It has only numbers, pointers and optional functions.
        let mut info: bindings::udp_tunnel_nic_info = unsafe { core::mem::zeroed() };
        info.sync_table = Some(Self::sync_tunnels);
        info.flags = bindings::UDP_TUNNEL_NIC_INFO_IPV4_ONLY;
        info.tables[0].n_entries = 1;
        info.tables[0].tunnel_types = bindings::UDP_TUNNEL_TYPE_VXLAN;
        info
    };

    const QUEUE_STATS: bindings::netdev_stat_ops = bindings::netdev_stat_ops {
        get_queue_stats_rx: Some(Self::get_queue_stats_rx),
        get_queue_stats_tx: Some(Self::get_queue_stats_tx),
        get_base_stats: Some(Self::get_base_stats),
    };

    extern "C" fn uninit(raw: Raw) {
        // SAFETY: This runs under the RTNL alone.
        unsafe {
            Registered::<T>::of(raw)
                .device
                .with_instance_lock(|device| device.stop_queues())
        };
    }

    extern "C" fn open(raw: Raw) -> c_int {
        // SAFETY: This runs under both locks.
        let (driver, device) = unsafe { Registered::<T>::locked(raw) };
        from_result(|| driver.open(&device).map(|()| 0))
    }

    extern "C" fn stop(raw: Raw) -> c_int {
        // SAFETY: This runs under both locks.
        let (driver, device) = unsafe { Registered::<T>::locked(raw) };
        driver.stop(&device);
        0
    }

    extern "C" fn start_xmit(packet: *mut bindings::sk_buff, raw: Raw) -> bindings::netdev_tx_t {
        // SAFETY: The stack holds the lock of the packet's queue, and gives the packet up unless
        // the answer is that the queue is busy.
        unsafe {
            let packet = SkBuff::from_valid(packet);
            match packet.is_to_be_segmented() {
                true => Self::transmit::<true>(packet, raw),
                false => Self::transmit::<false>(packet, raw),
            }
        }
    }

    /// Twice over, so that neither kind of packet pays for the other's registers.
    ///
    /// # Safety
    ///
    /// This is `start_xmit`, and `IS_SEGMENTED` is true of the packet.
    #[inline(never)]
    unsafe fn transmit<const IS_SEGMENTED: bool>(
        packet: SkBuff,
        raw: Raw,
    ) -> bindings::netdev_tx_t {
        // SAFETY: By the contract.
        let sent = unsafe {
            let (device, index) = (
                &Registered::<T>::of(raw).device,
                (*packet.as_raw()).queue_mapping,
            );
            let packet = Outgoing::new(packet);
            let segmentation = IS_SEGMENTED.then(|| packet.segmentation());
            device.transmit(index.into(), packet, segmentation)
        };
        match sent.map_err(SkBuff::into_raw) {
            Ok(()) => bindings::NETDEV_TX_OK,
            Err(_) => bindings::NETDEV_TX_BUSY,
        }
    }

    extern "C" fn sync_tunnels(raw: Raw, table: c_uint) -> c_int {
        // SAFETY: This is a callback, for which the core holds the table's lock.
        let (driver, port) = unsafe {
            (
                Registered::<T>::driver_of(raw),
                bindings::udp_tunnel_nic_first_port(raw, table),
            )
        };
        from_result(|| driver.set_vxlan_port(port).map(|()| 0))
    }

    #[cfg_attr(not(CONFIG_RFS_ACCEL), allow(dead_code))]
    extern "C" fn rx_flow_steer(
        raw: Raw,
        packet: *const bindings::sk_buff,
        queue: u16,
        slot: u32,
    ) -> c_int {
        // SAFETY: This is a callback, and the packet is valid.
        let (driver, flow) = unsafe {
            (
                Registered::<T>::driver_of(raw),
                FlowRequest::new(packet, queue, slot),
            )
        };
        from_result(|| {
            let flow = flow.ok_or(EOPNOTSUPP)?;
            driver.steer_flow(flow).map(|()| flow.id.into())
        })
    }

    extern "C" fn features_check(packet: *mut bindings::sk_buff, raw: Raw, features: u64) -> u64 {
        // SAFETY: This is a callback, and the packet is valid.
        unsafe {
            let vxlan_port = Registered::<T>::driver_of(raw).vxlan_port();
            bindings::features_check(packet, vxlan_port, features, T::MAX_TSO_HEADERS as c_uint)
        }
    }

    extern "C" fn set_rx_mode(
        raw: Raw,
        unicast: *mut bindings::netdev_hw_addr_list,
        multicast: *mut bindings::netdev_hw_addr_list,
    ) -> c_int {
        // SAFETY: This runs under both locks, which cover the flags. The lists are copies for it.
        from_result(|| unsafe {
            let (driver, device) = Registered::<T>::locked(raw);
            let mode = ReceiveMode {
                unicast: collect(unicast)?,
                multicast: collect(multicast)?,
                all_multicast: (*raw).flags & bindings::IFF_ALLMULTI != 0,
                promiscuous: (*raw).flags & bindings::IFF_PROMISC != 0,
            };
            driver.set_receive_mode(&device, mode).map(|()| 0)
        })
    }

    /// For a core that does not try again.
    #[cfg(all(lacks_rx_mode_result, not(lacks_rx_mode_async)))]
    extern "C" fn set_rx_mode_once(
        raw: Raw,
        unicast: *mut bindings::netdev_hw_addr_list,
        multicast: *mut bindings::netdev_hw_addr_list,
    ) {
        let status = Self::set_rx_mode(raw, unicast, multicast);
        if status != 0 {
            kernel::pr_warn!("an interface's address filter stays as it was: error {status}\n");
        }
    }

    extern "C" fn set_mac_address(raw: Raw, address: *mut c_void) -> c_int {
        // SAFETY: This runs under both locks, with a `sockaddr` that holds an Ethernet address.
        from_result(|| unsafe {
            let (driver, device) = Registered::<T>::locked(raw);
            let mac = address
                .byte_add(size_of::<bindings::sa_family_t>())
                .cast::<Mac>()
                .read();
            if mac[0] & 1 != 0 || mac == Mac::default() {
                return Err(Error::from_errno(-(bindings::EADDRNOTAVAIL as c_int)));
            }
            driver.set_address(&device, mac)?;
            bindings::eth_hw_addr_set(raw, mac.as_ptr());
            Ok(0)
        })
    }

    extern "C" fn change_mtu(raw: Raw, mtu: c_int) -> c_int {
        // SAFETY: This runs under both locks. Readers without it use `READ_ONCE()`.
        from_result(|| unsafe {
            let (driver, device) = Registered::<T>::locked(raw);
            let admitted = device.allocation().xdp.admit_mtu::<T>(mtu.unsigned_abs());
            to_result(device.answer(admitted, core::ptr::null_mut()))?;
            driver.set_mtu(&device, mtu.unsigned_abs())?;
            (&raw mut (*raw).mtu).write_volatile(mtu.unsigned_abs());
            Ok(0)
        })
    }

    extern "C" fn tx_timeout(raw: Raw, _queue: c_uint) {
        // SAFETY: This is a callback.
        unsafe { Registered::<T>::of(raw) }.driver.timed_out();
    }

    extern "C" fn get_stats64(raw: Raw, stats: *mut LinkStats) {
        // SAFETY: This is a callback, and the statistics are zeroed for it.
        unsafe { Registered::<T>::of(raw).driver.link_stats(&mut *stats) };
    }

    extern "C" fn set_vlan<const IS_WANTED: bool>(raw: Raw, protocol: u16, id: u16) -> c_int {
        // SAFETY: This is a callback.
        let driver = unsafe { Registered::<T>::driver_of(raw) };
        from_result(|| {
            let id = VlanTag::from_parts(u16::from_be(protocol), id).ok_or(EINVAL)?;
            driver.set_vlan(id, IS_WANTED).map(|()| 0)
        })
    }

    extern "C" fn fix_features(raw: Raw, features: u64) -> u64 {
        // SAFETY: This runs under both locks.
        let (driver, device) = unsafe { Registered::<T>::locked(raw) };
        driver.fix_features(&device, Features(features)).0
    }

    extern "C" fn set_features(raw: Raw, features: u64) -> c_int {
        // SAFETY: This runs under both locks.
        let (driver, device) = unsafe { Registered::<T>::locked(raw) };
        from_result(|| driver.set_features(&device, Features(features)).map(|()| 0))
    }

    extern "C" fn get_phys_port_id(raw: Raw, id: *mut bindings::netdev_phys_item_id) -> c_int {
        // SAFETY: This is a callback, and an id has room for 32 bytes.
        unsafe {
            let port_id = Registered::<T>::of(raw).port_id;
            if port_id == 0 {
                return EOPNOTSUPP.to_errno();
            }
            (&raw mut (*id).id)
                .cast::<[u8; 8]>()
                .write(port_id.to_be_bytes());
            (*id).id_len = size_of_val(&port_id) as u8;
        }
        0
    }

    extern "C" fn hwtstamp_get(raw: Raw, config: *mut bindings::kernel_hwtstamp_config) -> c_int {
        // SAFETY: This runs under both locks, and the configuration is its own.
        let ((driver, device), config) = unsafe { (Registered::<T>::locked(raw), &mut *config) };
        let Timestamping { send, receive } = driver.timestamping(&device);
        // Both "off" and "none" are 0, and both "on" and "all" are 1.
        (config.flags, config.tx_type, config.rx_filter) = (0, send.into(), receive.into());
        0
    }

    extern "C" fn hwtstamp_set(
        raw: Raw,
        config: *mut bindings::kernel_hwtstamp_config,
        extack: *mut bindings::netlink_ext_ack,
    ) -> c_int {
        // SAFETY: This runs under both locks, and the configuration is its own.
        let ((driver, device), config) = unsafe { (Registered::<T>::locked(raw), &mut *config) };
        let (send, receive) = (config.tx_type != 0, config.rx_filter != 0);
        let result = match config.tx_type {
            0 | 1 => driver.set_timestamping(&device, Timestamping { send, receive }),
            _ => Refusal::because(ERANGE, c"One-step timestamps are not supported"),
        };
        config.rx_filter = receive.into();
        // SAFETY: It is this callback's.
        unsafe { device.answer(result, extack) }
    }

    extern "C" fn get_queue_stats_rx(raw: Raw, index: c_int, stats: *mut ReceiveQueueStats) {
        let index = index.unsigned_abs();
        // SAFETY: This is a callback, and the statistics are its own.
        unsafe {
            Registered::<T>::of(raw)
                .driver
                .receive_queue_stats(index..=index, &mut *stats)
        };
    }

    extern "C" fn get_queue_stats_tx(raw: Raw, index: c_int, stats: *mut SendQueueStats) {
        let index = index.unsigned_abs();
        // SAFETY: This is a callback, and the statistics are its own.
        unsafe {
            Registered::<T>::of(raw)
                .driver
                .send_queue_stats(index..=index, &mut *stats)
        };
    }

    /// What the queues that are no longer in use have counted.
    extern "C" fn get_base_stats(
        raw: Raw,
        receive: *mut ReceiveQueueStats,
        send: *mut SendQueueStats,
    ) {
        // SAFETY: This runs under the instance lock, which covers the counts, and the statistics are its own.
        unsafe {
            let driver = &Registered::<T>::of(raw).driver;
            driver.receive_queue_stats((*raw).real_num_rx_queues..=u32::MAX, &mut *receive);
            driver.send_queue_stats((*raw).real_num_tx_queues..=u32::MAX, &mut *send);
        }
    }
}
