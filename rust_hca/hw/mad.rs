// SPDX-License-Identifier: GPL-2.0

//! Management datagrams, and the command that hands one to firmware's agents.

use super::{
    command::{Command, Opcode},
    layout::layout,
};

/// Management classes.
pub(crate) mod class {
    #[doc(alias = "IB_MGMT_CLASS_SUBN_LID_ROUTED")]
    pub(crate) const SUBNET: u8 = 0x01;
    #[doc(alias = "IB_MGMT_CLASS_PERF_MGMT")]
    pub(crate) const PERFORMANCE: u8 = 0x04;
    #[doc(alias = "MLX4_IB_VENDOR_CLASS1")]
    pub(crate) const FIRST_VENDOR: u8 = 0x09;
    #[doc(alias = "MLX4_IB_VENDOR_CLASS2")]
    pub(crate) const SECOND_VENDOR: u8 = 0x0a;
    #[doc(alias = "IB_MGMT_CLASS_CONG_MGMT")]
    pub(crate) const CONGESTION: u8 = 0x21;
    #[doc(alias = "IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE")]
    pub(crate) const SUBNET_DIRECTED: u8 = 0x81;
}

/// Methods.
pub(crate) mod method {
    #[doc(alias = "IB_MGMT_METHOD_GET")]
    pub(crate) const GET: u8 = 0x01;
    #[doc(alias = "IB_MGMT_METHOD_SET")]
    pub(crate) const SET: u8 = 0x02;
    #[doc(alias = "IB_MGMT_METHOD_TRAP")]
    pub(crate) const TRAP: u8 = 0x05;
    #[doc(alias = "IB_MGMT_METHOD_TRAP_REPRESS")]
    pub(crate) const TRAP_REPRESS: u8 = 0x07;
    #[doc(alias = "IB_MGMT_METHOD_GET_RESP")]
    pub(crate) const GET_RESPONSE: u8 = 0x81;
}

/// Attributes of the subnet-management classes.
pub(crate) mod attribute {
    #[doc(alias = "IB_SMP_ATTR_NODE_DESC")]
    pub(crate) const NODE_DESCRIPTION: u16 = 0x10;
    #[doc(alias = "IB_SMP_ATTR_NODE_INFO")]
    pub(crate) const NODE_INFO: u16 = 0x11;
    #[doc(alias = "IB_SMP_ATTR_GUID_INFO")]
    pub(crate) const GUID_INFO: u16 = 0x14;
    #[doc(alias = "IB_SMP_ATTR_PORT_INFO")]
    pub(crate) const PORT_INFO: u16 = 0x15;
    #[doc(alias = "IB_SMP_ATTR_PKEY_TABLE")]
    pub(crate) const PKEY_TABLE: u16 = 0x16;
    #[doc(alias = "IB_SMP_ATTR_SL_TO_VL_TABLE")]
    pub(crate) const SL_TO_VL: u16 = 0x17;
    #[doc(alias = "IB_SMP_ATTR_SM_INFO")]
    pub(crate) const SM_INFO: u16 = 0x20;
    #[doc(alias = "MLX4_ATTR_EXTENDED_PORT_INFO")]
    pub(crate) const EXTENDED_PORT_INFO: u16 = 0xff90;
}

/// Attributes of the performance-management class.
pub(crate) mod performance {
    #[doc(alias = "IB_PMA_CLASS_PORT_INFO")]
    pub(crate) const CLASS_PORT_INFO: u16 = 0x01;
    #[doc(alias = "IB_PMA_PORT_COUNTERS")]
    pub(crate) const PORT_COUNTERS: u16 = 0x12;
    #[doc(alias = "IB_PMA_PORT_COUNTERS_EXT")]
    pub(crate) const WIDE_PORT_COUNTERS: u16 = 0x1d;
}

/// The attribute that a subnet-management packet carries.
pub(crate) type AttributeData = [u8; 64];

layout! {
    /// A management datagram.
    #[doc(alias("ib_mad", "ib_smp", "mlx4_mad_ifc"))]
    struct Mad[0x100] {
        base_version: u8 = 0x00;
        #[doc(alias = "mgmt_class")]
        class: u8 = 0x01;
        class_version: u8 = 0x02;
        method: u8 = 0x03;
        status: u16 = 0x04[14:0];
        /// A directed-route packet is on its way back.
        #[doc(alias = "IB_SMP_DIRECTION")]
        returning: bool = 0x04[31];
        #[doc(alias = "attr_id")]
        attribute: u16 = 0x10;
        #[doc(alias = "attr_mod")]
        attribute_modifier: u32 = 0x14;
        data: [u8; 64] = 0x40;
    }

    /// A datagram from the fabric and where it came from, which firmware needs for its traps.
    #[doc(alias = "ext_info")]
    struct ReceivedMad[0x168] {
        #[doc(alias = "in_mad")]
        mad: [u8; 0x100] = 0x000;
        #[doc(alias = "my_qpn")]
        local_qp: u32 = 0x100;
        #[doc(alias = "rqpn")]
        remote_qp: u32 = 0x108;
        #[doc(alias = "sl")]
        service_level: u8 = 0x10c[7:4];
        #[doc(alias = "g_path")]
        has_grh: bool = 0x10c[23];
        #[doc(alias = "g_path")]
        path_bits: u8 = 0x10d[6:0];
        #[doc(alias = "pkey")]
        pkey_index: u16 = 0x112;
        grh: [u8; 40] = 0x140;
    }

    /// The NodeInfo attribute.
    #[doc(alias = "ib_node_info")]
    struct NodeInfo[0x40] {
        #[doc(alias("sys_guid", "sys_image_guid"))]
        system_image_guid: u64 = 0x04;
        node_guid: u64 = 0x0c;
        #[doc(alias = "hw_ver")]
        revision: u32 = 0x20;
        #[doc(alias = "vendor_id")]
        vendor: u32 = 0x24[23:0];
    }

    /// The PortInfo attribute.
    #[doc(alias = "ib_port_info")]
    struct PortInfo[0x40] {
        #[doc(alias = "gid_prefix")]
        subnet_prefix: u64 = 0x08;
        lid: u16 = 0x10;
        sm_lid: u16 = 0x12;
        #[doc(alias("cap_mask", "port_cap_flags"))]
        capability_mask: u32 = 0x14;
        #[doc(alias = "IB_PORT_EXTENDED_SPEEDS_SUP")]
        has_extended_speeds: bool = 0x14[14];
        #[doc(alias = "link_width_active")]
        active_width: u8 = 0x1f[3:0];
        #[doc(alias = "linkspeed_portstate")]
        state: u8 = 0x20[3:0];
        #[doc(alias("portphysstate_linkdown", "phys_state"))]
        physical_state: u8 = 0x21[7:4];
        #[doc(alias = "mkeyprot_resv_lmc")]
        lmc: u8 = 0x22[2:0];
        #[doc(alias = "linkspeedactive_enabled")]
        active_speed: u8 = 0x23[7:4];
        #[doc(alias = "neighbormtu_mastersmsl")]
        active_mtu: u8 = 0x24[7:4];
        #[doc(alias = "neighbormtu_mastersmsl")]
        sm_sl: u8 = 0x24[3:0];
        #[doc(alias("vlcap_inittype", "max_vl_num"))]
        lane_capability: u8 = 0x25[7:4];
        #[doc(alias = "inittypereply_mtucap")]
        init_type_reply: u8 = 0x29[7:4];
        #[doc(alias = "inittypereply_mtucap")]
        max_mtu: u8 = 0x29[3:0];
        #[doc(alias = "bad_pkey_cntr")]
        pkey_violations: u16 = 0x2e;
        #[doc(alias = "qkey_viol_cntr")]
        qkey_violations: u16 = 0x30;
        #[doc(alias = "clientrereg_resv_subnetto")]
        reregister: bool = 0x30[7];
        #[doc(alias = "clientrereg_resv_subnetto")]
        subnet_timeout: u8 = 0x33[4:0];
        #[doc(alias = "ext_active_speed")]
        extended_speed: u8 = 0x3e[7:4];
    }

    /// Mellanox's ExtendedPortInfo attribute.
    #[doc(alias = "MLX4_ATTR_EXTENDED_PORT_INFO")]
    struct ExtendedPortInfo[0x40] {
        #[doc(alias = "IB_SPEED_FDR10")]
        fdr10: bool = 0x0c[0];
    }

    #[doc(alias = "ib_class_port_info")]
    struct ClassPortInfo[0x40] {
        #[doc(alias = "IB_PMA_CLASS_CAP_EXT_WIDTH")]
        has_wide_counters: bool = 0x00[9];
    }

    /// Data is counted in 32-bit words.
    #[doc(alias = "ib_pma_portcounters")]
    struct PortCounters[0x40] {
        sent_data: u32 = 0x18;
        received_data: u32 = 0x1c;
        sent_packets: u32 = 0x20;
        received_packets: u32 = 0x24;
    }

    #[doc(alias = "ib_pma_portcounters_ext")]
    struct WidePortCounters[0x40] {
        sent_data: u64 = 0x08;
        received_data: u64 = 0x10;
        sent_packets: u64 = 0x18;
        received_packets: u64 = 0x20;
    }

    /// The SLtoVLMappingTable attribute.
    #[doc(alias = "sl2vl_tbl_to_u64")]
    struct SlToVl[0x40] {
        /// Four bits for each service level, from the top down.
        #[doc(alias = "sl64")]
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

#[doc(alias = "MLX4_MAD_IFC_IGNORE_MKEY")]
const IGNORE_MKEY: u8 = 1 << 0;
#[doc(alias = "MLX4_MAD_IFC_IGNORE_BKEY")]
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
