// SPDX-License-Identifier: GPL-2.0

//! Management datagrams, and the command that hands one to firmware's agents.

use super::{
    command::{Command, Opcode},
    layout::layout,
};

/// Management classes.
pub(crate) mod class {
    pub(crate) const SUBNET: u8 = 0x01;
    pub(crate) const PERFORMANCE: u8 = 0x04;
    pub(crate) const FIRST_VENDOR: u8 = 0x09;
    pub(crate) const SECOND_VENDOR: u8 = 0x0a;
    pub(crate) const CONGESTION: u8 = 0x21;
    pub(crate) const SUBNET_DIRECTED: u8 = 0x81;
}

/// Methods.
pub(crate) mod method {
    pub(crate) const GET: u8 = 0x01;
    pub(crate) const SET: u8 = 0x02;
    pub(crate) const TRAP: u8 = 0x05;
    pub(crate) const TRAP_REPRESS: u8 = 0x07;
    pub(crate) const GET_RESPONSE: u8 = 0x81;
}

/// Attributes of the subnet-management classes.
pub(crate) mod attribute {
    pub(crate) const NODE_DESCRIPTION: u16 = 0x10;
    pub(crate) const NODE_INFO: u16 = 0x11;
    pub(crate) const GUID_INFO: u16 = 0x14;
    pub(crate) const PORT_INFO: u16 = 0x15;
    pub(crate) const PKEY_TABLE: u16 = 0x16;
    pub(crate) const SL_TO_VL: u16 = 0x17;
    pub(crate) const SM_INFO: u16 = 0x20;
    pub(crate) const EXTENDED_PORT_INFO: u16 = 0xff90;
}

/// The attribute that a subnet-management packet carries.
pub(crate) type AttributeData = [u8; 64];

layout! {
    /// A management datagram.
    struct Mad[0x100] {
        base_version: u8 = 0x00;
        class: u8 = 0x01;
        class_version: u8 = 0x02;
        method: u8 = 0x03;
        status: u16 = 0x04[14:0];
        /// A directed-route packet is on its way back.
        returning: bool = 0x04[31];
        attribute: u16 = 0x10;
        attribute_modifier: u32 = 0x14;
        data: [u8; 64] = 0x40;
    }

    /// A datagram from the fabric and where it came from, which firmware needs for its traps.
    struct ReceivedMad[0x168] {
        mad: [u8; 0x100] = 0x000;
        local_qp: u32 = 0x100;
        remote_qp: u32 = 0x108;
        service_level: u8 = 0x10c[7:4];
        has_grh: bool = 0x10c[23];
        path_bits: u8 = 0x10d[6:0];
        pkey_index: u16 = 0x112;
        grh: [u8; 40] = 0x140;
    }

    /// The NodeInfo attribute.
    struct NodeInfo[0x40] {
        system_image_guid: u64 = 0x04;
        node_guid: u64 = 0x0c;
        revision: u32 = 0x20;
        vendor: u32 = 0x24[23:0];
    }

    /// The PortInfo attribute.
    struct PortInfo[0x40] {
        subnet_prefix: u64 = 0x08;
        lid: u16 = 0x10;
        sm_lid: u16 = 0x12;
        capability_mask: u32 = 0x14;
        has_extended_speeds: bool = 0x14[14];
        active_width: u8 = 0x1f[3:0];
        state: u8 = 0x20[3:0];
        physical_state: u8 = 0x21[7:4];
        lmc: u8 = 0x22[2:0];
        active_speed: u8 = 0x23[7:4];
        active_mtu: u8 = 0x24[7:4];
        sm_sl: u8 = 0x24[3:0];
        lane_capability: u8 = 0x25[7:4];
        init_type_reply: u8 = 0x29[7:4];
        max_mtu: u8 = 0x29[3:0];
        pkey_violations: u16 = 0x2e;
        qkey_violations: u16 = 0x30;
        reregister: bool = 0x30[7];
        subnet_timeout: u8 = 0x33[4:0];
        extended_speed: u8 = 0x3e[7:4];
    }

    /// Mellanox's ExtendedPortInfo attribute.
    struct ExtendedPortInfo[0x40] {
        fdr10: bool = 0x0c[0];
    }

    /// The SLtoVLMappingTable attribute.
    struct SlToVl[0x40] {
        /// Four bits for each service level, from the top down.
        table: u64 = 0x00;
    }
}

impl Mad {
    /// A query for an attribute of the local node.
    pub(crate) fn get(attribute: u16, modifier: u32) -> Self {
        *Self::default()
            .set_base_version(1)
            .set_class(class::SUBNET)
            .set_class_version(1)
            .set_method(method::GET)
            .set_attribute(attribute)
            .set_attribute_modifier(modifier)
    }

    pub(crate) fn succeeded(&self) -> bool {
        self.status() == 0
    }

    pub(crate) fn is_subnet_management(&self) -> bool {
        matches!(self.class(), class::SUBNET | class::SUBNET_DIRECTED)
    }

    /// Whether one of firmware's agents handles this datagram.
    pub(crate) fn is_for_firmware(&self) -> bool {
        let get_or_set = matches!(self.method(), method::GET | method::SET);
        match self.class() {
            class::SUBNET | class::SUBNET_DIRECTED => {
                // SMInfo is the subnet manager's to answer.
                (get_or_set || self.method() == method::TRAP_REPRESS)
                    && self.attribute() != attribute::SM_INFO
            }
            class::PERFORMANCE | class::FIRST_VENDOR | class::SECOND_VENDOR | class::CONGESTION => {
                get_or_set
            }
            _ => false,
        }
    }
}

const IGNORE_MKEY: u8 = 1 << 0;
const IGNORE_BKEY: u8 = 1 << 1;
const HAS_SOURCE: u8 = 1 << 2;

/// Processes a datagram of the host's own. With no sender to report, keys are not checked.
pub(crate) fn process_local(port: u8, mad: &Mad) -> Command<'_, Mad> {
    Command::new(Opcode::MadIfc)
        .opcode_modifier(IGNORE_MKEY | IGNORE_BKEY)
        .input_modifier(port.into())
        .mailbox(mad.as_bytes())
}

/// The sender of a [`ReceivedMad`], and the keys that it need not present.
#[derive(Clone, Copy)]
pub(crate) struct Sender {
    pub(crate) lid: u16,
    pub(crate) ignore_mkey: bool,
    pub(crate) ignore_bkey: bool,
}

pub(crate) fn process_received(port: u8, mad: &ReceivedMad, sender: Sender) -> Command<'_, Mad> {
    let flag = |wanted, flag| if wanted { flag } else { 0 };
    Command::new(Opcode::MadIfc)
        .opcode_modifier(
            HAS_SOURCE
                | flag(sender.ignore_mkey, IGNORE_MKEY)
                | flag(sender.ignore_bkey, IGNORE_BKEY),
        )
        .input_modifier((u32::from(sender.lid) << 16) | u32::from(port))
        .mailbox(mad.as_bytes())
}
