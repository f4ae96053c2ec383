// SPDX-License-Identifier: GPL-2.0

//! The two forms of a path: in a datagram's descriptor, and in a connected QP's context.

use super::layout::layout;

layout! {
    /// Where a datagram goes.
    #[doc(alias = "mlx4_av")]
    struct AddressVector[0x20] {
        /// On an Ethernet port, the descriptor's VLAN tag counts.
        #[doc(alias = "port_pd")]
        has_vlan: bool = 0x00[29];
        #[doc(alias = "port_pd")]
        port: u8 = 0x00[1:0];
        #[doc(alias = "port_pd")]
        pd: u32 = 0x00[23:0];
        #[doc(alias = "g_slid")]
        global: bool = 0x04[23];
        #[doc(alias = "g_slid")]
        path_bits: u8 = 0x05[6:0];
        #[doc(alias = "dlid")]
        lid: u16 = 0x06;
        gid_index: u8 = 0x09;
        #[doc(alias = "stat_rate")]
        rate: u8 = 0x0a;
        hop_limit: u8 = 0x0b;
        #[doc(alias = "sl_tclass_flowlabel")]
        service_level: u8 = 0x0c[7:4];
        /// On an Ethernet port, instead of the service level.
        #[doc(alias = "sl_tclass_flowlabel")]
        priority: u8 = 0x0c[7:5];
        #[doc(alias = "sl_tclass_flowlabel")]
        traffic_class: u32 = 0x0c[27:20];
        #[doc(alias = "sl_tclass_flowlabel")]
        flow_label: u32 = 0x0c[19:0];
        #[doc(alias = "dgid")]
        gid: [u8; 16] = 0x10;
    }
}

layout! {
    /// The primary or the alternate path of a QP.
    #[doc(alias = "mlx4_qp_path")]
    struct QpPath[0x2c] {
        #[doc(alias("fl", "MLX4_FL_CV"))]
        has_vlan: bool = 0x00[30];
        /// Drop looped-back multicast that comes from the QP's own source.
        #[doc(alias("fl", "MLX4_FL_ETH_SRC_CHECK_MC_LB"))]
        drop_own_multicast: bool = 0x00[25];
        /// A source is told by its counter set.
        #[doc(alias("control", "MLX4_CTRL_ETH_SRC_CHECK_IF_COUNTER"))]
        source_is_counter: bool = 0x00[23];
        pkey_index: u8 = 0x03[6:0];
        #[doc(alias = "counter_index")]
        counter: u8 = 0x04;
        #[doc(alias = "grh_mylmc")]
        global: bool = 0x04[23];
        #[doc(alias = "grh_mylmc")]
        path_bits: u8 = 0x05[6:0];
        #[doc(alias = "rlid")]
        lid: u16 = 0x06;
        #[doc(alias = "ackto")]
        ack_timeout: u8 = 0x08[7:3];
        #[doc(alias("ackto", "MLX4_IB_LINK_TYPE_ETH"))]
        ethernet: bool = 0x08[24];
        #[doc(alias = "mgid_index")]
        gid_index: u8 = 0x09;
        #[doc(alias = "static_rate")]
        rate: u8 = 0x0a;
        hop_limit: u8 = 0x0b;
        #[doc(alias = "tclass_flowlabel")]
        traffic_class: u32 = 0x0c[27:20];
        #[doc(alias = "tclass_flowlabel")]
        flow_label: u32 = 0x0c[19:0];
        #[doc(alias = "rgid")]
        gid: [u8; 16] = 0x10;
        /// The scheduling queue. The next two fields are parts of it.
        #[doc(alias = "sched_queue")]
        schedule: u8 = 0x20;
        #[doc(alias = "sched_queue")]
        second_port: bool = 0x20[30];
        #[doc(alias = "sched_queue")]
        service_level: u8 = 0x20[5:2];

        // On an Ethernet port.
        /// The source address's place in the MAC table, instead of the path bits.
        #[doc(alias("grh_mylmc", "smac_index"))]
        mac_index: u8 = 0x05[6:0];
        /// Instead of the service level.
        #[doc(alias = "sched_queue")]
        priority: u8 = 0x20[5:3];
        vlan_index: u8 = 0x21;
        /// For QP1.
        #[doc(alias = "feup")]
        priority_in_descriptor: bool = 0x20[15];
        #[doc(alias("feup", "MLX4_FEUP_FORCE_ETH_UP"))]
        force_priority: bool = 0x20[14];
        #[doc(alias("feup", "MLX4_FVL_FORCE_ETH_VLAN"))]
        force_vlan: bool = 0x20[11];
        #[doc(alias = "dmac")]
        destination_mac: [u8; 6] = 0x26;
    }
}

impl QpPath {
    /// The scheduling queue of ordinary traffic, before port and service level are set.
    #[doc(alias = "MLX4_IB_DEFAULT_SCHED_QUEUE")]
    pub(crate) const DATA_SCHEDULE: u8 = 0x83;
    /// The scheduling queue of QP0, before the port is set.
    #[doc(alias = "MLX4_IB_DEFAULT_QP0_SCHED_QUEUE")]
    pub(crate) const MANAGEMENT_SCHEDULE: u8 = 0x3f;

    pub(crate) fn port(&self) -> u32 {
        1 + u32::from(self.second_port())
    }

    pub(crate) fn set_port(&mut self, port: u32) -> &mut Self {
        self.set_second_port(port == 2)
    }
}

/// What the card adds to an InfiniBand rate code. Zero means the port's rate in both.
#[doc(alias = "MLX4_STAT_RATE_OFFSET")]
const RATE_OFFSET: u8 = 5;

/// The card's code for a static `rate`, or the nearest lower code that is in `supported`.
pub(crate) fn encode_rate(rate: u8, supported: u16) -> u8 {
    /// 2.5 Gb/s, which every card has.
    const SLOWEST: u8 = 2 + RATE_OFFSET;
    const HIGHEST: u8 = 15;

    if rate == 0 {
        return 0;
    }
    let wanted = rate.saturating_add(RATE_OFFSET).min(HIGHEST);
    (SLOWEST..=wanted)
        .rev()
        .find(|code| supported & (1 << code) != 0)
        .unwrap_or(wanted.min(SLOWEST))
}

/// The InfiniBand code for one of the card's.
pub(crate) fn decode_rate(code: u8) -> u8 {
    code.saturating_sub(RATE_OFFSET)
}
