// SPDX-License-Identifier: GPL-2.0

//! Port events for an interface in a bond or a team, which the core leaves to drivers.

use super::{
    super::bindings,
    device::{DeviceHead, DriverId},
};
use kernel::{error::to_result, prelude::*, types::Opaque};

#[repr(C)]
struct Listener {
    block: Opaque<bindings::notifier_block>,
    driver: DriverId,
}

/// # Invariants
///
/// The listener's block is registered.
pub(super) struct BondedPorts(Pin<KBox<Listener>>);

impl BondedPorts {
    pub(super) fn watch(driver: DriverId) -> Result<Self> {
        let block = Opaque::new(bindings::notifier_block {
            notifier_call: Some(notify),
            ..Default::default()
        });
        let listener = KBox::pin(Listener { block, driver }, GFP_KERNEL)?;
        // SAFETY: The block is filled in, and stays in place until it is unregistered.
        to_result(unsafe { bindings::register_netdevice_notifier(listener.block.get()) })?;
        // INVARIANT: Registered above.
        Ok(Self(listener))
    }
}

impl Drop for BondedPorts {
    fn drop(&mut self) {
        // SAFETY: By the type invariant.
        unsafe { bindings::unregister_netdevice_notifier(self.0.block.get()) };
    }
}

/// # Safety
///
/// Only the network core may call this, through the block of a [`Listener`].
unsafe extern "C" fn notify(
    block: *mut bindings::notifier_block,
    event: c_ulong,
    info: *mut c_void,
) -> c_int {
    // SAFETY: The block is its listener's first field, and `info` names a live interface. The
    // reference from the lookup keeps a device registered.
    unsafe {
        let interface = bindings::lag_port_with_new_state(event, info);
        if !interface.is_null() {
            let driver = (*block.cast::<Listener>()).driver;
            let device = bindings::ib_device_get_by_netdev(interface, driver as u32);
            if !device.is_null() {
                if DeviceHead::of(device).is_some() {
                    bindings::ib_dispatch_port_state_event(device, interface);
                }
                bindings::ib_device_put(device);
            }
        }
    }
    kernel::bindings::NOTIFY_DONE as c_int
}
