// SPDX-License-Identifier: GPL-2.0

//! Queries and changes of the ports.

use super::{provider::IbDevice, roce::ONLY_PKEY, subnet::IbPort};
use crate::{
    hw::mad::PortInfo,
    kernel_ext::rdma::{
        port::{
            speed, PortAttr, PortFacts, PortModify, PortOps, Protocol, STATE_ACTIVE, STATE_DOWN,
        },
        Gid,
    },
};
use kernel::prelude::*;

fn active_speed(port: &IbPort, info: &PortInfo) -> Result<u16> {
    // Firmware's figure for a link that is down is wrong.
    if u32::from(info.state()) == STATE_DOWN {
        return Ok(speed::SDR);
    }
    Ok(
        match (
            info.has_extended_speeds(),
            info.extended_speed(),
            info.active_speed().into(),
        ) {
            (true, 1, _) => speed::FDR,
            (true, 2, _) => speed::EDR,
            (_, _, speed::QDR) if port.is_fdr10(u32::from(info.state()) == STATE_ACTIVE)? => {
                speed::FDR10
            }
            (_, _, plain) => plain,
        },
    )
}

impl PortOps for IbDevice {
    fn port_facts(&self, port: u32) -> Result<PortFacts> {
        if let Some(roce) = self.roce_port(port) {
            return roce.facts();
        }
        let port = self.hca.port(port)?;
        Ok(PortFacts {
            protocol: Protocol::InfiniBand,
            gids: port.gid_count().try_into()?,
            pkeys: port.pkey_count().try_into()?,
        })
    }

    fn query_port(&self, port: u32, attr: &mut PortAttr) -> Result {
        attr.max_msg_sz = self.hca.limits().max_message_size;
        if let Some(roce) = self.roce_port(port) {
            return roce.query(attr);
        }
        let port = self.ports.get(port)?;
        let info = port.port.info()?;
        attr.state = info.state().into();
        attr.phys_state = info.physical_state();
        attr.lid = info.lid().into();
        attr.lmc = info.lmc();
        attr.sm_lid = info.sm_lid().into();
        attr.sm_sl = info.sm_sl();
        attr.subnet_timeout = info.subnet_timeout();
        attr.init_type_reply = info.init_type_reply();
        attr.port_cap_flags = info.capability_mask();
        attr.max_mtu = info.max_mtu().into();
        attr.active_mtu = info.active_mtu().into();
        attr.max_vl_num = info.lane_capability();
        attr.active_width = info.active_width();
        attr.active_speed = active_speed(port, &info)?;
        attr.bad_pkey_cntr = info.pkey_violations().into();
        attr.qkey_viol_cntr = info.qkey_violations().into();
        Ok(())
    }

    fn query_gid(&self, port: u32, index: u32) -> Result<Gid> {
        match self.roce_port(port) {
            Some(_) => Ok(Gid::default()),
            None => self.ports.get(port)?.gid(index),
        }
    }

    fn query_pkey(&self, port: u32, index: u32) -> Result<u16> {
        match self.roce_port(port) {
            Some(_) => (index == 0).then_some(ONLY_PKEY).ok_or(EINVAL),
            None => self.ports.get(port)?.pkey(index),
        }
    }

    fn modify_port(&self, port: u32, change: &PortModify) -> Result {
        // `ib_cm` announces itself on every port, and Ethernet has nobody to tell.
        if self.roce_port(port).is_some() {
            return Ok(());
        }
        self.hca.port(port)?.modify(
            change.set_capabilities,
            change.clear_capabilities,
            change.reset_qkey_violations,
        )
    }

    fn set_node_description(&self, description: &[u8; 64]) -> Result {
        let mut current = self.description.lock();
        *current = *description;
        // Old firmware lacks the command. The driver corrects the agent's replies either way, so
        // all that is lost is the trap.
        let _ = self.hca.set_node_description(description);
        Ok(())
    }
}
