// SPDX-License-Identifier: GPL-2.0

//! Who the node is. Read at registration, and never again.

use crate::{
    device::{Hca, Outcome},
    hw::mad::{attribute, NodeInfo},
};

pub(super) struct NodeIdentity {
    pub(super) node_guid: u64,
    pub(super) system_image_guid: u64,
    /// The maker's IEEE number, which is not its PCI vendor id.
    pub(super) vendor: u32,
    pub(super) revision: u32,
    /// As firmware had it at bring-up, padded with NULs.
    pub(super) description: [u8; 64],
}

impl NodeIdentity {
    pub(super) fn read(hca: &Hca) -> Outcome<Self> {
        let description = hca.query_node(attribute::NODE_DESCRIPTION)?;
        let node = NodeInfo::from_bytes(hca.query_node(attribute::NODE_INFO)?);
        Ok(Self {
            node_guid: node.node_guid(),
            system_image_guid: node.system_image_guid(),
            vendor: node.vendor(),
            revision: node.revision(),
            description,
        })
    }
}
