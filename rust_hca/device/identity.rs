// SPDX-License-Identifier: GPL-2.0

//! Who the card is. Read at bring-up, and never again.

use super::{failure::Outcome, hca::Hca, port::Ports};
use crate::hw::{
    firmware::Version,
    mad::{attribute, NodeInfo},
};
use kernel::prelude::*;

pub(crate) struct Identity {
    pub(crate) firmware: Version,
    pub(crate) node_guid: u64,
    pub(crate) system_image_guid: u64,
    /// The maker's IEEE number, which is not its PCI vendor id.
    pub(crate) vendor: u32,
    pub(crate) revision: u32,
    /// As firmware had it at bring-up, padded with NULs.
    pub(crate) description: [u8; 64],
    /// Padded with NULs.
    pub(crate) board_id: [u8; 64],
}

impl Identity {
    pub(super) fn read(hca: &Hca, ports: &Ports) -> Outcome<Self> {
        let port = ports.get(1).ok_or(ENODEV)?;
        let description = port.query(attribute::NODE_DESCRIPTION, 0)?;
        let node = NodeInfo::from_bytes(port.query(attribute::NODE_INFO, 0)?);
        Ok(Self {
            firmware: hca.firmware.version(),
            node_guid: node.node_guid(),
            system_image_guid: node.system_image_guid(),
            vendor: node.vendor(),
            revision: node.revision(),
            description,
            board_id: hca.adapter.board_id(),
        })
    }
}
