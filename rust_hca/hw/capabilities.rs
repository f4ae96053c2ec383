// SPDX-License-Identifier: GPL-2.0

//! What the card says it can do.

use super::{
    command::{Command, Opcode},
    layout::layout,
};
use core::ops::Range;

layout! {
    /// The reply to QUERY_DEV_CAP. Its numbers are unchecked: `device::Limits` has the usable ones.
    #[doc(alias = "mlx4_dev_cap")]
    struct Capabilities[0x100] {
        #[doc(alias("max_srq_sz", "QUERY_DEV_CAP_MAX_SRQ_SZ_OFFSET"))]
        log_max_srq_wqes: u8 = 0x10;
        #[doc(alias("max_qp_sz", "QUERY_DEV_CAP_MAX_QP_SZ_OFFSET"))]
        log_max_wqes: u8 = 0x11;
        #[doc(alias("reserved_qps", "QUERY_DEV_CAP_RSVD_QP_OFFSET"))]
        log_reserved_qps: u8 = 0x12[3:0];
        #[doc(alias("max_qps", "QUERY_DEV_CAP_MAX_QP_OFFSET"))]
        log_max_qps: u8 = 0x13[4:0];
        #[doc(alias("reserved_srqs", "QUERY_DEV_CAP_RSVD_SRQ_OFFSET"))]
        log_reserved_srqs: u8 = 0x14[7:4];
        #[doc(alias("max_srqs", "QUERY_DEV_CAP_MAX_SRQ_OFFSET"))]
        log_max_srqs: u8 = 0x15[4:0];
        #[doc(alias("max_cq_sz", "QUERY_DEV_CAP_MAX_CQ_SZ_OFFSET"))]
        log_max_cqes: u8 = 0x19;
        #[doc(alias("reserved_cqs", "QUERY_DEV_CAP_RSVD_CQ_OFFSET"))]
        log_reserved_cqs: u8 = 0x1a[3:0];
        #[doc(alias("max_cqs", "QUERY_DEV_CAP_MAX_CQ_OFFSET"))]
        log_max_cqs: u8 = 0x1b[4:0];
        #[doc(alias("max_mpts", "QUERY_DEV_CAP_MAX_MPT_OFFSET"))]
        log_max_mpts: u8 = 0x1d[5:0];
        #[doc(alias("reserved_eqs", "QUERY_DEV_CAP_RSVD_EQ_OFFSET"))]
        log_reserved_eqs: u8 = 0x1e[3:0];
        #[doc(alias("max_eqs", "QUERY_DEV_CAP_MAX_EQ_OFFSET"))]
        log_max_eqs: u8 = 0x1f[3:0];
        #[doc(alias("reserved_mtts", "QUERY_DEV_CAP_RSVD_MTT_OFFSET"))]
        log_reserved_mtts: u8 = 0x20[7:4];
        #[doc(alias("reserved_mrws", "QUERY_DEV_CAP_RSVD_MRW_OFFSET"))]
        log_reserved_mpts: u8 = 0x22[3:0];
        /// If not zero, firmware shares this many event queues out among the PCI functions.
        #[doc(alias("num_sys_eqs", "QUERY_DEV_CAP_NUM_SYS_EQ_OFFSET"))]
        system_eqs: u16 = 0x26[11:0];
        #[doc(alias("max_requester_per_qp", "QUERY_DEV_CAP_MAX_REQ_QP_OFFSET"))]
        log_max_initiator_depth: u8 = 0x29[5:0];
        /// Zero if the card has no segmentation offload.
        #[doc(alias("max_gso_sz", "QUERY_DEV_CAP_MAX_GSO_OFFSET"))]
        log_max_gso_size: u8 = 0x2d[4:0];
        #[doc(alias("MLX4_DEV_CAP_FLAG2_RSS_XOR", "QUERY_DEV_CAP_RSS_OFFSET"))]
        rss_xor: bool = 0x2c[13];
        #[doc(alias("MLX4_DEV_CAP_FLAG2_RSS_TOP", "QUERY_DEV_CAP_RSS_OFFSET"))]
        rss_toeplitz: bool = 0x2c[12];
        /// Zero if programs cannot have RSS.
        #[doc(alias("max_rss_tbl_sz", "QUERY_DEV_CAP_RSS_OFFSET"))]
        log_max_rss_queues: u8 = 0x2e[3:0];
        #[doc(alias("MLX4_DEV_CAP_FLAG2_PORT_BEACON", "QUERY_DEV_CAP_PORT_BEACON_OFFSET"))]
        beacon: bool = 0x34[31];
        #[doc(alias("local_ca_ack_delay", "QUERY_DEV_CAP_ACK_DELAY_OFFSET"))]
        ack_delay: u8 = 0x35[4:0];
        #[doc(alias("num_ports", "QUERY_DEV_CAP_VL_PORT_OFFSET"))]
        ports: u8 = 0x37[3:0];
        #[doc(alias("max_msg_sz", "QUERY_DEV_CAP_MAX_MSG_SZ_OFFSET"))]
        log_max_message_size: u8 = 0x38[4:0];
        /// One bit for each static rate that an address may ask for.
        #[doc(alias("stat_rate_support", "QUERY_DEV_CAP_RATE_SUPPORT_OFFSET"))]
        static_rates: u16 = 0x3c;
        #[doc(alias("MLX4_DEV_CAP_FLAG2_TS", "QUERY_DEV_CAP_CQ_TS_SUPPORT_OFFSET"))]
        timestamps: bool = 0x3c[15];

        #[doc(alias = "MLX4_DEV_CAP_FLAG_64B_CQE")]
        wide_cqes: bool = 0x40[30];
        #[doc(alias = "MLX4_DEV_CAP_FLAG_64B_EQE")]
        wide_eqes: bool = 0x40[29];
        #[doc(alias = "MLX4_DEV_CAP_FLAG_PORT_MNG_CHG_EV")]
        port_management_events: bool = 0x40[27];
        #[doc(alias = "MLX4_DEV_CAP_FLAG_SENSE_SUPPORT")]
        port_sensing: bool = 0x40[23];
        #[doc(alias = "MLX4_DEV_CAP_FLAG_SET_ETH_SCHED")]
        old_ets: bool = 0x40[21];
        #[doc(alias = "MLX4_DEV_CAP_FLAG_RSS_IP_FRAG")]
        rss_ip_fragments: bool = 0x40[20];
        #[doc(alias = "MLX4_DEV_CAP_FLAG_COUNTERS")]
        counters: bool = 0x40[16];
        #[doc(alias = "MLX4_DEV_CAP_FLAG_VEP_MC_STEER")]
        multicast_steering: bool = 0x40[10];
        #[doc(alias = "MLX4_DEV_CAP_FLAG_VEP_UC_STEER")]
        unicast_steering: bool = 0x40[9];
        #[doc(alias = "MLX4_DEV_CAP_FLAG_UDP_RSS")]
        rss_udp: bool = 0x40[8];
        /// One bit for each port.
        #[doc(alias("MLX4_DEV_CAP_FLAG_WOL_PORT1", "MLX4_DEV_CAP_FLAG_WOL_PORT2"))]
        wake_on_lan: u8 = 0x43[6:5];
        #[doc(alias = "MLX4_DEV_CAP_FLAG_FCS_KEEP")]
        keeps_fcs: bool = 0x40[2];
        #[doc(alias = "MLX4_DEV_CAP_FLAG_UC_LOOPBACK")]
        unicast_loopback: bool = 0x40[0];

        #[doc(alias = "MLX4_DEV_CAP_FLAG_IBOE")]
        roce: bool = 0x44[30];
        #[doc(alias = "MLX4_DEV_CAP_FLAG_UD_MCAST")]
        ud_multicast: bool = 0x44[21];
        #[doc(alias = "MLX4_DEV_CAP_FLAG_UD_AV_PORT")]
        av_port_check: bool = 0x44[20];
        #[doc(alias = "MLX4_DEV_CAP_FLAG_ATOMIC")]
        atomics: bool = 0x44[18];
        #[doc(alias = "MLX4_DEV_CAP_FLAG_APM")]
        path_migration: bool = 0x44[17];
        #[doc(alias = "MLX4_DEV_CAP_FLAG_MEM_WINDOW")]
        memory_windows: bool = 0x44[16];
        #[doc(alias = "MLX4_DEV_CAP_FLAG_BLH")]
        large_lso_headers: bool = 0x44[15];
        #[doc(alias = "MLX4_DEV_CAP_FLAG_DPDP")]
        mixed_port_types: bool = 0x44[12];
        #[doc(alias = "MLX4_DEV_CAP_FLAG_BAD_QKEY_CNTR")]
        bad_qkey_counter: bool = 0x44[9];
        #[doc(alias = "MLX4_DEV_CAP_FLAG_BAD_PKEY_CNTR")]
        bad_pkey_counter: bool = 0x44[8];
        #[doc(alias = "MLX4_DEV_CAP_FLAG_IPOIB_CSUM")]
        ipoib_checksum: bool = 0x44[7];
        #[doc(alias = "MLX4_DEV_CAP_FLAG_SRQ")]
        srq: bool = 0x44[6];
        #[doc(alias = "MLX4_DEV_CAP_FLAG_XRC")]
        xrc: bool = 0x44[3];

        #[doc(alias = "QUERY_DEV_CAP_RSVD_UAR_OFFSET")]
        reserved_uars: u8 = 0x48[7:4];
        #[doc(alias("uar_size", "QUERY_DEV_CAP_UAR_SZ_OFFSET"))]
        log_uar_megabytes: u8 = 0x49[5:0];
        #[doc(alias("min_page_sz", "QUERY_DEV_CAP_PAGE_SZ_OFFSET"))]
        log_min_page_size: u8 = 0x4b;
        #[doc(alias = "QUERY_DEV_CAP_BF_OFFSET")]
        blueflame: bool = 0x4c[31];
        #[doc(alias("bf_reg_size", "QUERY_DEV_CAP_LOG_BF_REG_SZ_OFFSET"))]
        log_blueflame_register_size: u8 = 0x4d[4:0];
        #[doc(alias("bf_regs_per_page", "QUERY_DEV_CAP_LOG_MAX_BF_REGS_PER_PAGE_OFFSET"))]
        log_blueflame_registers_per_page: u8 = 0x4e[5:0];
        #[doc(alias("max_sq_sg", "QUERY_DEV_CAP_MAX_SG_SQ_OFFSET"))]
        max_send_sges: u8 = 0x51;
        #[doc(alias("max_sq_desc_sz", "QUERY_DEV_CAP_MAX_DESC_SZ_SQ_OFFSET"))]
        max_send_wqe_size: u16 = 0x52;
        #[doc(alias("max_rq_sg", "QUERY_DEV_CAP_MAX_SG_RQ_OFFSET"))]
        max_recv_sges: u8 = 0x55;
        #[doc(alias("max_rq_desc_sz", "QUERY_DEV_CAP_MAX_DESC_SZ_RQ_OFFSET"))]
        max_recv_wqe_size: u16 = 0x56;
        #[doc(alias("MLX4_DEV_CAP_FLAG2_USER_MAC_EN", "QUERY_DEV_CAP_USER_MAC_EN_OFFSET"))]
        wants_user_mac: bool = 0x5c[26];
        #[doc(alias = "QUERY_DEV_CAP_RSVD_PD_OFFSET")]
        reserved_pds: u8 = 0x64[7:4];
        #[doc(alias("max_pds", "QUERY_DEV_CAP_MAX_PD_OFFSET"))]
        log_max_pds: u8 = 0x65[5:0];
        #[doc(alias = "QUERY_DEV_CAP_RSVD_XRC_OFFSET")]
        reserved_xrcds: u8 = 0x66[7:4];
        #[doc(alias = "QUERY_DEV_CAP_MAX_COUNTERS_OFFSET")]
        max_counters: u32 = 0x68;
        /// SW2HW_CQ can leave the entries' ownership bits to the driver.
        #[doc(alias = "MLX4_DEV_CAP_FLAG2_SW_CQ_INIT")]
        software_cq_init: bool = 0x70[23];
        #[doc(alias = "MLX4_DEV_CAP_FLAG2_FLOWSTATS_EN")]
        pause_counters: bool = 0x70[28];
        #[doc(alias = "MLX4_DEV_CAP_FLAG2_LB_SRC_CHK")]
        loopback_source_check: bool = 0x70[19];
        #[doc(alias("MLX4_DEV_CAP_FLAG2_FS_EN", "QUERY_DEV_CAP_FLOW_STEERING_RANGE_EN_OFFSET"))]
        flow_steering: bool = 0x74[15];
        #[doc(alias("MLX4_DEV_CAP_FLAG2_DMFS_IPOIB", "QUERY_DEV_CAP_FLOW_STEERING_IPOIB_OFFSET"))]
        ipoib_steering: bool = 0x74[31];
        #[doc(alias = "MLX4_DEV_CAP_FLAG2_DMFS_UC_MC_SNIFFER")]
        sniffer_rules: bool = 0x74[13];
        #[doc(alias("fs_max_num_qp_per_entry", "QUERY_DEV_CAP_FLOW_STEERING_MAX_QP_OFFSET"))]
        qps_per_rule: u8 = 0x77;
        #[doc(alias = "MLX4_DEV_CAP_FLAG2_SL_TO_VL_CHANGE_EVENT")]
        #[doc(alias = "QUERY_DEV_CAP_SL2VL_EVENT_OFFSET")]
        sl_to_vl_events: bool = 0x78[29];
        #[doc(alias("MLX4_DEV_CAP_FLAG2_EQE_STRIDE", "QUERY_DEV_CAP_CQ_EQ_CACHE_LINE_STRIDE"))]
        eqe_stride: bool = 0x78[15];
        #[doc(alias("MLX4_DEV_CAP_FLAG2_CQE_STRIDE", "QUERY_DEV_CAP_CQ_EQ_CACHE_LINE_STRIDE"))]
        cqe_stride: bool = 0x78[14];
        #[doc(alias = "MLX4_DEV_CAP_FLAG2_ETH_PROT_CTRL")]
        link_modes: bool = 0x78[13];
        #[doc(alias("MLX4_DEV_CAP_FLAG2_QCN", "QUERY_DEV_CAP_ECN_QCN_VER_OFFSET"))]
        qcn: bool = 0x78[0];

        #[doc(alias("rdmarc_entry_sz", "QUERY_DEV_CAP_RDMARC_ENTRY_SZ_OFFSET"))]
        rdmarc_entry_size: u16 = 0x80;
        #[doc(alias("qpc_entry_sz", "QUERY_DEV_CAP_QPC_ENTRY_SZ_OFFSET"))]
        qpc_entry_size: u16 = 0x82;
        #[doc(alias("aux_entry_sz", "QUERY_DEV_CAP_AUX_ENTRY_SZ_OFFSET"))]
        auxc_entry_size: u16 = 0x84;
        #[doc(alias("altc_entry_sz", "QUERY_DEV_CAP_ALTC_ENTRY_SZ_OFFSET"))]
        altc_entry_size: u16 = 0x86;
        #[doc(alias("eqc_entry_sz", "QUERY_DEV_CAP_EQC_ENTRY_SZ_OFFSET"))]
        eqc_entry_size: u16 = 0x88;
        #[doc(alias("cqc_entry_sz", "QUERY_DEV_CAP_CQC_ENTRY_SZ_OFFSET"))]
        cqc_entry_size: u16 = 0x8a;
        #[doc(alias("srq_entry_sz", "QUERY_DEV_CAP_SRQ_ENTRY_SZ_OFFSET"))]
        srqc_entry_size: u16 = 0x8c;
        #[doc(alias("cmpt_entry_sz", "QUERY_DEV_CAP_C_MPT_ENTRY_SZ_OFFSET"))]
        cmpt_entry_size: u16 = 0x8e;
        #[doc(alias("mtt_entry_sz", "QUERY_DEV_CAP_MTT_ENTRY_SZ_OFFSET"))]
        mtt_entry_size: u16 = 0x90;
        #[doc(alias("dmpt_entry_sz", "QUERY_DEV_CAP_D_MPT_ENTRY_SZ_OFFSET"))]
        dmpt_entry_size: u16 = 0x92;

        #[doc(alias = "MLX4_DEV_CAP_FLAG2_IGNORE_FCS")]
        ignores_fcs: bool = 0x94[26];
        #[doc(alias = "MLX4_DEV_CAP_FLAG2_ROCE_V1_V2")]
        roce_v2: bool = 0x94[19];
        #[doc(alias = "MLX4_DEV_CAP_FLAG2_PHV_EN")]
        inserts_service_tags: bool = 0x94[15];
        #[doc(alias = "MLX4_DEV_CAP_FLAG2_SKIP_OUTER_VLAN")]
        skips_outer_vlan: bool = 0x94[14];
        /// INIT2RTR takes the VLAN-strip-disable bit.
        #[doc(alias = "MLX4_BMME_FLAG_VSD_INIT2RTR")]
        vsd_at_init_to_rtr: bool = 0x94[28];
        #[doc(alias = "MLX4_BMME_FLAG_FAST_REG_WR")]
        fast_registration: bool = 0x94[11];
        #[doc(alias = "MLX4_BMME_FLAG_RESERVED_LKEY")]
        has_reserved_lkey: bool = 0x94[10];
        #[doc(alias = "MLX4_BMME_FLAG_TYPE_2_WIN")]
        type_2_windows: bool = 0x94[9];
        #[doc(alias = "MLX4_BMME_FLAG_REMOTE_INV")]
        remote_invalidate: bool = 0x94[7];
        #[doc(alias = "MLX4_BMME_FLAG_LOCAL_INV")]
        local_invalidate: bool = 0x94[6];
        #[doc(alias = "MLX4_BMME_FLAG_WIN_TYPE_2B")]
        type_2b_windows: bool = 0x94[1];
        #[doc(alias = "QUERY_DEV_CAP_RSVD_LKEY_OFFSET")]
        reserved_lkey: u32 = 0x98;
        #[doc(alias("MLX4_DEV_CAP_FLAG2_DIAG_PER_PORT", "QUERY_DEV_CAP_DIAG_RPRT_PER_PORT"))]
        port_diagnostics: bool = 0x9c[17];
        #[doc(alias = "MLX4_DEV_CAP_FLAG2_ETS_CFG")]
        new_ets: bool = 0x9c[13];
        #[doc(alias("MLX4_DEV_CAP_FLAG2_VXLAN_OFFLOADS", "QUERY_DEV_CAP_VXLAN"))]
        vxlan: bool = 0x9c[11];
        #[doc(alias = "MLX4_DEV_CAP_FLAG2_DRIVER_VERSION_TO_FW")]
        wants_driver_version: bool = 0x9c[8];
        #[doc(alias = "MLX4_DEV_CAP_FLAG2_RECOVERABLE_ERROR_EVENT")]
        recoverable_error_events: bool = 0x9c[7];
        #[doc(alias = "MLX4_DEV_CAP_FLAG2_ETH_BACKPL_AN_REP")]
        reports_autonegotiation: bool = 0x9c[0];
        #[doc(alias("max_icm_sz", "QUERY_DEV_CAP_MAX_ICM_SZ_OFFSET"))]
        max_icm_size: u64 = 0xa0;
        /// The QP numbers that Ethernet steering keeps for itself.
        #[doc(alias("dmfs_high_rate_qpn_base", "QUERY_DEV_CAP_DMFS_HIGH_RATE_QPN_BASE_OFFSET"))]
        steering_qp_base: u32 = 0xa8[23:0];
        #[doc(alias("dmfs_high_rate_qpn_range", "QUERY_DEV_CAP_DMFS_HIGH_RATE_QPN_RANGE_OFFSET"))]
        steering_qp_count: u32 = 0xac[23:0];
        #[doc(alias("MLX4_DEV_CAP_FLAG2_MAD_DEMUX", "QUERY_DEV_CAP_MAD_DEMUX_OFFSET"))]
        mad_demux: bool = 0xb0[0];
        #[doc(alias("map_clock_to_user", "QUERY_DEV_CAP_MAP_CLOCK_TO_USER"))]
        user_clock: bool = 0xc0[23];
        /// How many different limits the rates of QPs may have.
        #[doc(alias("num_rates", "QUERY_DEV_CAP_QP_RATE_LIMIT_NUM_OFFSET"))]
        qp_rate_limits: u16 = 0xcc;
        /// Its offset in the control BAR. Zero if firmware does not allow a dump of that BAR.
        #[doc(alias = "health_buffer_addrs")]
        health_buffer: u32 = 0xe4;
    }

    /// The reply to QUERY_FUNC: this function's share of the system's event queues.
    #[doc(alias = "mlx4_func")]
    struct FunctionInfo[0x10] {
        #[doc(alias("rsvd_eqs", "QUERY_FUNC_RSVD_EQS_OFFSET"))]
        reserved_eqs: u16 = 0x04;
        #[doc(alias("max_eq", "QUERY_FUNC_MAX_EQ_OFFSET"))]
        max_eqs: u16 = 0x06;
    }
}

impl Capabilities {
    /// Whether traffic classes can share the link. Older firmware says so in another place.
    pub(crate) fn ets(&self) -> bool {
        self.new_ets() || self.old_ets()
    }

    /// The QP numbers to which rules steer fastest, if firmware names any.
    pub(crate) fn steering_qps(&self) -> Option<Range<u32>> {
        let first = self.steering_qp_base().max(1 << self.log_reserved_qps());
        let numbers = first..first + self.steering_qp_count();
        (self.flow_steering() && !numbers.is_empty()).then_some(numbers)
    }

    /// The counter set that the QPs of `port` count into, if the card has any.
    pub(crate) fn counter_index(&self, port: u8) -> Option<u8> {
        let index = (port - 1).min(self.sink_counter()?);
        self.counters().then_some(index)
    }

    /// The last set, for QPs without one of their own.
    #[doc(alias = "MLX4_SINK_COUNTER_INDEX")]
    pub(crate) fn sink_counter(&self) -> Option<u8> {
        let sink = self.max_counters().checked_sub(1)?;
        Some(sink.try_into().unwrap_or(u8::MAX))
    }
}

pub(crate) fn query() -> Command<'static, Capabilities> {
    Command::new(Opcode::QueryDevCap)
}

pub(crate) fn query_function() -> Command<'static, FunctionInfo> {
    Command::new(Opcode::QueryFunc)
}
