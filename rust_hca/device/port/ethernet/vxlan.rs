// SPDX-License-Identifier: GPL-2.0

//! The UDP port by which the card knows VXLAN. It has one for both of its ports.

use super::EthernetPort;
use crate::hw::ethernet::{
    roce::{self, DeviceSetup},
    setup::{self, VxlanSetup},
};
use kernel::{
    prelude::*,
    sync::{new_mutex, Arc, Mutex},
};

#[derive(Default)]
pub(in crate::device) struct VxlanUse {
    udp_port: u16,
    users: usize,
}

pub(in crate::device) type SharedVxlan = Arc<Mutex<VxlanUse>>;

impl VxlanUse {
    pub(in crate::device) fn shared() -> Result<SharedVxlan> {
        Arc::pin_init(new_mutex!(Self::default(), "VxlanUse"), GFP_KERNEL)
    }
}

impl EthernetPort {
    pub(crate) fn parse_vxlan(&self, parses: bool) -> Result {
        let mut vxlan = VxlanSetup::default();
        vxlan.set_changes_parsing(true).set_parses(parses);
        vxlan
            .set_changes_steering(true)
            .set_steers_by_outer_mac(true);
        Ok(self
            .link
            .execute(setup::configure_vxlan(self.number(), &vxlan))?)
    }

    fn set_vxlan_port(&self, udp_port: u16) -> Result {
        let mut setup = DeviceSetup::default();
        setup.set_changes_vxlan_port(true).set_vxlan_port(udp_port);
        Ok(self.link.execute(roce::configure_device(&setup))?)
    }

    /// `EBUSY` while the other port uses another.
    pub(crate) fn offload_vxlan(self: &Arc<Self>, udp_port: u16) -> Result<VxlanOffload> {
        let mut shared = self.vxlan.lock();
        match shared.users {
            0 => self.set_vxlan_port(udp_port)?,
            _ if shared.udp_port != udp_port => return Err(EBUSY),
            _ => (),
        }
        (shared.udp_port, shared.users) = (udp_port, shared.users + 1);
        drop(shared);
        let offload = VxlanOffload(self.clone());
        self.parse_vxlan(true).map(|()| offload)
    }
}

/// While it lasts, the port's VXLAN packets have their inner headers parsed.
pub(crate) struct VxlanOffload(Arc<EthernetPort>);

impl Drop for VxlanOffload {
    /// A refusal has been logged, and only leaves the card parsing what nobody asks it to.
    fn drop(&mut self) {
        let mut shared = self.0.vxlan.lock();
        shared.users -= 1;
        if shared.users == 0 {
            let _ = self.0.set_vxlan_port(0);
        }
        let _ = self.0.parse_vxlan(false);
    }
}
