// SPDX-License-Identifier: GPL-2.0

//! The ports of a channel adapter, and the node that they belong to.

use super::{super::bindings, device::provider, Builder, Gid, Provider};
use kernel::{error::from_result, prelude::*};

/// The state of a port.
pub(crate) type PortAttr = bindings::ib_port_attr;

/// The value of [`PortAttr::state`] without a link.
pub(crate) const STATE_DOWN: u32 = bindings::IB_PORT_DOWN;
/// And with a link that a subnet manager has set up.
pub(crate) const STATE_ACTIVE: u32 = bindings::IB_PORT_ACTIVE;

/// Values of [`PortAttr::active_speed`].
pub(crate) mod speed {
    use super::bindings;

    pub(crate) const SDR: u16 = bindings::IB_SPEED_SDR as u16;
    pub(crate) const QDR: u16 = bindings::IB_SPEED_QDR as u16;
    pub(crate) const FDR10: u16 = bindings::IB_SPEED_FDR10 as u16;
    pub(crate) const FDR: u16 = bindings::IB_SPEED_FDR as u16;
    pub(crate) const EDR: u16 = bindings::IB_SPEED_EDR as u16;
}

/// Values of [`PortAttr::active_width`].
pub(crate) const ONE_LANE: u8 = bindings::IB_WIDTH_1X as u8;
pub(crate) const FOUR_LANES: u8 = bindings::IB_WIDTH_4X as u8;

/// The bit of [`PortAttr::port_cap_flags`] for a connection manager.
pub(crate) const HAS_CM: u32 = bindings::IB_PORT_CM_SUP;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Protocol {
    InfiniBand,
    /// Ethernet, on a card that has no RoCE.
    Nothing,
    /// The port needs [`Builder::roce_port`].
    Roce {
        has_v2: bool,
    },
}

/// What never changes about a port.
pub(crate) struct PortFacts {
    pub(crate) protocol: Protocol,
    pub(crate) gids: u16,
    pub(crate) pkeys: u16,
}

/// A change to a port.
pub(crate) struct PortModify {
    pub(crate) set_capabilities: u32,
    pub(crate) clear_capabilities: u32,
    pub(crate) reset_qkey_violations: bool,
}

/// The verbs of ports. All but the first may sleep.
pub(crate) trait PortOps: Provider {
    fn port_facts(&self, port: u32) -> Result<PortFacts>;

    /// Fills in `attr`, which is zeroed, apart from the table lengths. An Ethernet port gets its
    /// state and its MTUs from its interface.
    fn query_port(&self, port: u32, attr: &mut PortAttr) -> Result;

    fn query_gid(&self, port: u32, index: u32) -> Result<Gid>;

    fn query_pkey(&self, port: u32, index: u32) -> Result<u16>;

    fn modify_port(&self, port: u32, change: &PortModify) -> Result;

    /// Takes a new description of the node, padded with NULs.
    fn set_node_description(&self, description: &[u8; 64]) -> Result;
}

impl<T: PortOps> Builder<T> {
    /// Installs the verbs of [`PortOps`].
    pub(crate) fn ports(mut self) -> Self {
        let ops = self.ops();
        ops.get_port_immutable = Some(get_port_immutable::<T>);
        ops.query_port = Some(query_port::<T>);
        ops.get_link_layer = Some(get_link_layer::<T>);
        ops.query_gid = Some(query_gid::<T>);
        ops.query_pkey = Some(query_pkey::<T>);
        ops.modify_port = Some(modify_port::<T>);
        ops.modify_device = Some(modify_device::<T>);
        self
    }
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn get_port_immutable<T: PortOps>(
    device: *mut bindings::ib_device,
    port: u32,
    immutable: *mut bindings::ib_port_immutable,
) -> c_int {
    // SAFETY: The core passes our device, and a structure that is ours to fill.
    let (provider, immutable) = unsafe { (provider::<T>(device), &mut *immutable) };
    from_result(|| {
        let facts = provider.port_facts(port)?;
        immutable.gid_tbl_len = facts.gids.into();
        immutable.pkey_tbl_len = facts.pkeys.into();
        immutable.core_cap_flags = match facts.protocol {
            Protocol::InfiniBand => bindings::RDMA_CORE_PORT_IBA_IB,
            Protocol::Nothing => return Ok(0),
            Protocol::Roce { has_v2: false } => bindings::RDMA_CORE_PORT_IBA_ROCE,
            Protocol::Roce { has_v2: true } => {
                bindings::RDMA_CORE_PORT_IBA_ROCE | bindings::RDMA_CORE_PORT_IBA_ROCE_UDP_ENCAP
            }
        };
        if facts.protocol != Protocol::InfiniBand {
            immutable.core_cap_flags |= bindings::RDMA_CORE_PORT_RAW_PACKET;
        }
        immutable.max_mad_size = bindings::IB_MGMT_MAD_SIZE;
        Ok(0)
    })
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn get_link_layer<T: PortOps>(
    device: *mut bindings::ib_device,
    port: u32,
) -> bindings::rdma_link_layer {
    // SAFETY: The core passes our device.
    match unsafe { provider::<T>(device) }.port_facts(port) {
        Ok(facts) if facts.protocol == Protocol::InfiniBand => bindings::IB_LINK_LAYER_INFINIBAND,
        Ok(_) => bindings::IB_LINK_LAYER_ETHERNET,
        Err(_) => bindings::IB_LINK_LAYER_UNSPECIFIED,
    }
}

/// # Safety
///
/// `device` is valid.
unsafe fn follow_interface(device: *mut bindings::ib_device, port: u32, attr: &mut PortAttr) {
    (attr.state, attr.max_mtu) = (STATE_DOWN, bindings::IB_MTU_4096);
    // SAFETY: The device is valid, and the interface is while we have a reference to it.
    unsafe {
        let interface = bindings::ib_device_get_netdev(device, port);
        if !interface.is_null() {
            attr.state = bindings::ib_get_curr_port_state(interface);
            attr.active_mtu = bindings::iboe_get_netdev_mtu(interface);
            bindings::dev_put(interface);
        }
    }
    attr.active_mtu = attr.active_mtu.max(bindings::IB_MTU_256);
    attr.phys_state = match attr.state {
        STATE_ACTIVE => bindings::IB_PORT_PHYS_STATE_LINK_UP,
        _ => bindings::IB_PORT_PHYS_STATE_DISABLED,
    } as u8;
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn query_port<T: PortOps>(
    device: *mut bindings::ib_device,
    port: u32,
    attr: *mut PortAttr,
) -> c_int {
    // SAFETY: The core passes our device, one of its ports, whose data it has set up, and
    // attributes that are ours to fill.
    let (provider, attr, immutable) = unsafe {
        let immutable = bindings::ib_port_immutable_read(device, port);
        (provider::<T>(device), &mut *attr, &*immutable)
    };
    from_result(|| {
        provider.query_port(port, attr)?;
        if immutable.core_cap_flags & bindings::RDMA_CORE_CAP_PROT_IB == 0 {
            attr.set_ip_gids(1);
            // SAFETY: As above.
            unsafe { follow_interface(device, port, attr) };
        }
        // The core indexes tables of the first lengths by these, so they are not the driver's.
        attr.gid_tbl_len = immutable.gid_tbl_len;
        attr.pkey_tbl_len = immutable.pkey_tbl_len as u16;
        Ok(0)
    })
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn query_gid<T: PortOps>(
    device: *mut bindings::ib_device,
    port: u32,
    index: c_int,
    gid: *mut bindings::ib_gid,
) -> c_int {
    // SAFETY: The core passes our device.
    let provider = unsafe { provider::<T>(device) };
    from_result(|| {
        let value = provider.query_gid(port, index.try_into()?)?;
        // SAFETY: The core passes room for a GID, which is 16 bytes.
        unsafe { gid.cast::<Gid>().write(value) };
        Ok(0)
    })
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn query_pkey<T: PortOps>(
    device: *mut bindings::ib_device,
    port: u32,
    index: u16,
    pkey: *mut u16,
) -> c_int {
    // SAFETY: The core passes our device.
    let provider = unsafe { provider::<T>(device) };
    from_result(|| {
        let value = provider.query_pkey(port, index.into())?;
        // SAFETY: The core passes room for a key.
        unsafe { pkey.write(value) };
        Ok(0)
    })
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn modify_port<T: PortOps>(
    device: *mut bindings::ib_device,
    port: u32,
    mask: c_int,
    change: *mut bindings::ib_port_modify,
) -> c_int {
    // SAFETY: The core passes our device and a valid change.
    let (provider, change) = unsafe { (provider::<T>(device), &*change) };
    let change = PortModify {
        set_capabilities: change.set_port_cap_mask,
        clear_capabilities: change.clr_port_cap_mask,
        reset_qkey_violations: mask as u32 & bindings::IB_PORT_RESET_QKEY_CNTR != 0,
    };
    from_result(|| provider.modify_port(port, &change).map(|()| 0))
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn modify_device<T: PortOps>(
    device: *mut bindings::ib_device,
    mask: c_int,
    change: *mut bindings::ib_device_modify,
) -> c_int {
    // SAFETY: The core passes our device.
    let provider = unsafe { provider::<T>(device) };
    from_result(|| match mask as u32 {
        0 => Ok(0),
        bindings::IB_DEVICE_MODIFY_NODE_DESC => {
            // SAFETY: The core passes the fields that `mask` names.
            let description = unsafe { (*change).node_desc };
            provider.set_node_description(&description)?;
            // SAFETY: The device is valid. Its description is the driver's to write, and the core
            // reads it with no lock, as bytes of a fixed length.
            unsafe { (&raw mut (*device).node_desc).write_volatile(description) };
            Ok(0)
        }
        _ => Err(EOPNOTSUPP),
    })
}
