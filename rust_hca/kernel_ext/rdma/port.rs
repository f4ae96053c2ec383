// SPDX-License-Identifier: GPL-2.0

//! The ports of an InfiniBand channel adapter, and the node that they belong to.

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

/// The lengths of a port's tables.
pub(crate) struct TableLengths {
    pub(crate) gids: u16,
    pub(crate) pkeys: u16,
}

/// A change to a port.
pub(crate) struct PortModify {
    pub(crate) set_capabilities: u32,
    pub(crate) clear_capabilities: u32,
    pub(crate) reset_qkey_violations: bool,
}

/// The verbs of InfiniBand ports. All of them may sleep.
pub(crate) trait PortOps: Provider {
    /// Asked once for each port, at registration.
    fn table_lengths(&self, port: u32) -> Result<TableLengths>;

    /// Fills in `attr`, which is zeroed, apart from the table lengths.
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
        let lengths = provider.table_lengths(port)?;
        immutable.gid_tbl_len = lengths.gids.into();
        immutable.pkey_tbl_len = lengths.pkeys.into();
        immutable.core_cap_flags = bindings::RDMA_CORE_PORT_IBA_IB;
        immutable.max_mad_size = bindings::IB_MGMT_MAD_SIZE;
        Ok(0)
    })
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
