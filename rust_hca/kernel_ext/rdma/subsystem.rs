// SPDX-License-Identifier: GPL-2.0

//! What a module keeps for all of its RDMA devices.

use super::{
    super::bindings,
    bonded::BondedPorts,
    device::{DeviceHead, DriverId},
    workqueue::Workqueue,
};
use kernel::{
    error::{from_result, to_result},
    prelude::*,
    types::Opaque,
};

/// Must exist before the module's first [`Builder`](super::Builder). Dropping it waits until every
/// device is freed, and so for the objects that outlive theirs.
///
/// It is a client of the core, because it uses another: the MAD layer. Clients are removed and
/// added whenever a device changes its network namespace, later ones inside earlier ones.
///
/// # Invariants
///
/// `client` is registered.
pub(crate) struct Subsystem {
    client: Pin<KBox<Opaque<bindings::ib_client>>>,
    _bonded_ports: BondedPorts,
    _workqueue: Workqueue,
}

// SAFETY: A client may be unregistered from any thread.
unsafe impl Send for Subsystem {}
// SAFETY: A shared reference gives access to nothing.
unsafe impl Sync for Subsystem {}

impl Subsystem {
    /// `EBUSY` while another exists.
    pub(crate) fn new(name: &'static CStr, driver: DriverId) -> Result<Self> {
        let _workqueue = Workqueue::new()?;
        let _bonded_ports = BondedPorts::watch(driver)?;
        let client = bindings::ib_client {
            name: name.as_char_ptr(),
            add: Some(add),
            remove: Some(remove),
            ..Default::default()
        };
        let client = KBox::pin(Opaque::new(client), GFP_KERNEL)?;
        // SAFETY: The client is filled in, and stays in place until it is unregistered.
        to_result(unsafe { bindings::ib_register_client(client.get()) })?;
        // INVARIANT: Registered above.
        Ok(Self {
            client,
            _bonded_ports,
            _workqueue,
        })
    }
}

impl Drop for Subsystem {
    fn drop(&mut self) {
        // SAFETY: By the type invariant.
        unsafe { bindings::ib_unregister_client(self.client.get()) };
    }
}

/// # Safety
///
/// Only the core may call this, as `ib_client::add`.
unsafe extern "C" fn add(device: *mut bindings::ib_device) -> c_int {
    from_result(|| {
        // SAFETY: The core passes a registered device, of any driver.
        let head = unsafe { DeviceHead::of(device) }.ok_or(EOPNOTSUPP)?;
        // SAFETY: The MAD layer is part of the core, and so an earlier client than this one. After
        // success, the core calls `remove()` before it removes that.
        unsafe { head.forwarders.start(device) }.map(|()| 0)
    })
}

/// # Safety
///
/// Only the core may call this, as `ib_client::remove`.
unsafe extern "C" fn remove(device: *mut bindings::ib_device, _data: *mut c_void) {
    // SAFETY: The core passes a device that `add()` has accepted.
    if let Some(head) = unsafe { DeviceHead::of(device) } {
        head.forwarders.stop();
    }
}
