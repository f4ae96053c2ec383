// SPDX-License-Identifier: GPL-2.0

//! What ties a RoCE port to its network interface, whose addresses become its GIDs.

use super::{
    super::{bindings, net::DeviceRef},
    device::provider,
    Builder, Gid, Provider,
};
use kernel::{
    error::{from_result, to_result},
    prelude::*,
};

/// A GID, and whether it is for version 2.
pub(crate) type RoceGid = (Gid, bool);

/// The verb of a RoCE port's GID table.
pub(crate) trait RoceOps: Provider {
    /// Fills or empties an entry. May sleep, but must not take the RTNL.
    ///
    /// An index is not given again while a QP or an address handle has it.
    fn set_gid(&self, port: u32, index: u16, gid: Option<RoceGid>) -> Result;
}

impl<T: Provider> Builder<T> {
    /// After a failed registration the core may go on adding GIDs, which would hold the interfaces.
    pub(super) fn forget_interfaces(&self) {
        let raw = self.as_raw();
        // SAFETY: The device is valid, and its number of ports never changes.
        unsafe {
            for port in 1..=(*raw).phys_port_cnt {
                bindings::ib_device_set_netdev(raw, core::ptr::null_mut(), port);
            }
        }
    }
}

impl<T: RoceOps> Builder<T> {
    /// Installs the verb of [`RoceOps`], and gives `port` its interface.
    ///
    /// Unregistering the interface then waits until this device is unregistered or dropped.
    pub(crate) fn roce_port(mut self, port: u32, interface: DeviceRef<'_>) -> Result<Self> {
        let ops = self.ops();
        ops.add_gid = Some(add_gid::<T>);
        ops.del_gid = Some(del_gid::<T>);
        // SAFETY: The device has its number of ports, which the function checks. The interface is
        // registered, so the reference that this takes keeps it.
        to_result(unsafe {
            bindings::ib_device_set_netdev(self.as_raw(), interface.as_raw(), port)
        })?;
        Ok(self)
    }
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn add_gid<T: RoceOps>(
    entry: *const bindings::ib_gid_attr,
    _context: *mut *mut c_void,
) -> c_int {
    // SAFETY: The core passes an entry of our device, of which only the interface ever changes.
    let (provider, port, index, gid) = unsafe {
        let is_v2 = (*entry).gid_type == bindings::IB_GID_TYPE_ROCE_UDP_ENCAP;
        let gid = ((*entry).gid.raw, is_v2);
        (
            provider::<T>((*entry).device),
            (*entry).port_num,
            (*entry).index,
            gid,
        )
    };
    from_result(|| provider.set_gid(port, index, Some(gid)).map(|()| 0))
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn del_gid<T: RoceOps>(
    entry: *const bindings::ib_gid_attr,
    _context: *mut *mut c_void,
) -> c_int {
    // SAFETY: As in `add_gid()`.
    let (provider, port, index) = unsafe {
        (
            provider::<T>((*entry).device),
            (*entry).port_num,
            (*entry).index,
        )
    };
    from_result(|| provider.set_gid(port, index, None).map(|()| 0))
}
