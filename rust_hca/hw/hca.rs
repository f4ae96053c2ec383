// SPDX-License-Identifier: GPL-2.0

//! Commands that open, configure and close the adapter as a whole.

use super::{
    command::{Command, Opcode},
    layout::layout,
};

/// The size of a memory translation entry.
#[doc(alias = "mtt_entry_sz")]
pub(crate) const MTT_ENTRY_SIZE: usize = 8;
/// Set in every translation entry that holds an address.
#[doc(alias = "MLX4_MTT_FLAG_PRESENT")]
pub(crate) const MTT_PRESENT: u64 = 1;

/// The control MPT table has one part of 2^24 entries for each of QPs, SRQs, CQs and EQs.
#[doc(alias = "MLX4_CMPT_SHIFT")]
pub(crate) const LOG_CMPTS_PER_PART: u32 = 24;

/// QP0 and QP1 of both ports lie in one aligned block of this many numbers.
pub(crate) const SPECIAL_QP_BLOCK: u32 = 8;

layout! {
    /// The input of INIT_HCA. Each table's size shares a word with its aligned base: set it last.
    #[doc(alias = "mlx4_init_hca_param")]
    struct HcaSetup[0x200] {
        #[doc(alias = "INIT_HCA_VERSION_OFFSET")]
        version: u8 = 0x000;
        /// The host's cache line, as log2 of its size less 4.
        #[doc(alias = "INIT_HCA_CACHELINE_SZ_OFFSET")]
        cache_line: u8 = 0x00e[7:5];
        #[doc(alias = "INIT_HCA_CACHELINE_SZ_OFFSET")]
        cache_line_valid: bool = 0x00c[12];
        #[doc(alias = "INIT_HCA_FLAGS_OFFSET")]
        rss_ip_fragments: bool = 0x014[13];
        #[doc(alias("INIT_HCA_FLAGS_OFFSET", "INIT_HCA_DEVICE_MANAGED_FLOW_STEERING_EN"))]
        flow_steering: bool = 0x014[6];
        #[doc(alias = "INIT_HCA_FLAGS_OFFSET")]
        counters: bool = 0x014[4];
        #[doc(alias = "INIT_HCA_FLAGS_OFFSET")]
        ipoib_checksum: bool = 0x014[3];
        #[doc(alias = "INIT_HCA_FLAGS_OFFSET")]
        qos: bool = 0x014[2];
        #[doc(alias = "INIT_HCA_FLAGS_OFFSET")]
        big_endian_host: bool = 0x014[1];
        #[doc(alias = "INIT_HCA_FLAGS_OFFSET")]
        av_port_check: bool = 0x014[0];
        #[doc(alias = "INIT_HCA_RECOVERABLE_ERROR_EVENT_OFFSET")]
        recoverable_error_events: bool = 0x018[31];

        #[doc(alias = "INIT_HCA_QPC_BASE_OFFSET")]
        qpc_base: u64 = 0x030;
        #[doc(alias("log_num_qps", "INIT_HCA_LOG_QP_OFFSET"))]
        log_qps: u8 = 0x037;
        #[doc(alias = "INIT_HCA_SRQC_BASE_OFFSET")]
        srqc_base: u64 = 0x048;
        #[doc(alias("log_num_srqs", "INIT_HCA_LOG_SRQ_OFFSET"))]
        log_srqs: u8 = 0x04f;
        #[doc(alias = "INIT_HCA_CQC_BASE_OFFSET")]
        cqc_base: u64 = 0x050;
        #[doc(alias("log_num_cqs", "INIT_HCA_LOG_CQ_OFFSET"))]
        log_cqs: u8 = 0x057;
        #[doc(alias("INIT_HCA_EQE_CQE_OFFSETS", "MLX4_DEV_CAP_64B_CQE_ENABLED"))]
        wide_cqes: bool = 0x058[30];
        #[doc(alias("INIT_HCA_EQE_CQE_OFFSETS", "MLX4_DEV_CAP_64B_EQE_ENABLED"))]
        wide_eqes: bool = 0x058[29];
        #[doc(alias = "INIT_HCA_EQE_CQE_STRIDE_OFFSET")]
        log_eqe_stride: u8 = 0x05b[5:4];
        #[doc(alias = "INIT_HCA_EQE_CQE_STRIDE_OFFSET")]
        log_cqe_stride: u8 = 0x05b[1:0];
        #[doc(alias = "INIT_HCA_ALTC_BASE_OFFSET")]
        altc_base: u64 = 0x060;
        #[doc(alias = "INIT_HCA_AUXC_BASE_OFFSET")]
        auxc_base: u64 = 0x070;
        #[doc(alias = "INIT_HCA_EQC_BASE_OFFSET")]
        eqc_base: u64 = 0x080;
        #[doc(alias("log_num_eqs", "INIT_HCA_LOG_EQ_OFFSET"))]
        log_eqs: u8 = 0x087;
        #[doc(alias("num_sys_eqs", "INIT_HCA_NUM_SYS_EQS_OFFSET"))]
        system_eqs: u16 = 0x08a;
        #[doc(alias = "INIT_HCA_RDMARC_BASE_OFFSET")]
        rdmarc_base: u64 = 0x090;
        #[doc(alias("log_rd_per_qp", "INIT_HCA_LOG_RD_OFFSET"))]
        log_reads_per_qp: u8 = 0x097;

        #[doc(alias("mc_base", "INIT_HCA_MC_BASE_OFFSET"))]
        multicast_base: u64 = 0x0c0;
        #[doc(alias("log_mc_entry_sz", "INIT_HCA_LOG_MC_ENTRY_SZ_OFFSET"))]
        log_multicast_entry_size: u8 = 0x0d3;
        #[doc(alias("log_mc_hash_sz", "INIT_HCA_LOG_MC_HASH_SZ_OFFSET"))]
        log_multicast_hash_size: u8 = 0x0d7;
        #[doc(alias = "INIT_HCA_UC_STEERING_OFFSET")]
        unicast_steering: bool = 0x0d8[27];
        #[doc(alias("log_mc_table_sz", "INIT_HCA_LOG_MC_TABLE_SZ_OFFSET"))]
        log_multicast_entries: u8 = 0x0db;

        #[doc(alias = "INIT_HCA_DMPT_BASE_OFFSET")]
        dmpt_base: u64 = 0x0f0;
        #[doc(alias("mw_enabled", "INIT_HCA_TPT_MW_OFFSET", "INIT_HCA_TPT_MW_ENABLE"))]
        memory_windows: bool = 0x0f8[31];
        #[doc(alias("log_mpt_sz", "INIT_HCA_LOG_MPT_SZ_OFFSET"))]
        log_mpts: u8 = 0x0fb;
        #[doc(alias = "INIT_HCA_MTT_BASE_OFFSET")]
        mtt_base: u64 = 0x100;
        #[doc(alias = "INIT_HCA_CMPT_BASE_OFFSET")]
        cmpt_base: u64 = 0x108;

        #[doc(alias("log_uar_sz", "INIT_HCA_LOG_UAR_SZ_OFFSET"))]
        log_uars: u8 = 0x12a;
        #[doc(alias = "INIT_HCA_DRIVER_VERSION_OFFSET")]
        driver_version: [u8; 0x40] = 0x140;

        // With flow steering, these take the place of the multicast table's fields.
        #[doc(alias = "INIT_HCA_FS_BASE_OFFSET")]
        rule_base: u64 = 0x1d0;
        #[doc(alias = "INIT_HCA_FS_LOG_ENTRY_SZ_OFFSET")]
        log_rule_entry_size: u8 = 0x1e3;
        #[doc(alias("INIT_HCA_FS_A0_OFFSET", "MLX4_STEERING_DMFS_A0_STATIC"))]
        static_rules: bool = 0x1e8[31];
        #[doc(alias = "INIT_HCA_FS_LOG_TABLE_SZ_OFFSET")]
        log_rule_entries: u8 = 0x1eb;
        /// One bit each for rules that match TCP and UDP unicast.
        #[doc(alias("INIT_HCA_FS_ETH_BITS_OFFSET", "MLX4_FS_TCP_UC_EN", "MLX4_FS_UDP_UC_EN"))]
        ethernet_transports: u8 = 0x1f1[2:1];
        #[doc(alias = "INIT_HCA_FS_ETH_NUM_ADDRS_OFFSET")]
        ethernet_addresses: u16 = 0x1f2;
        #[doc(alias = "INIT_HCA_FS_IB_BITS_OFFSET")]
        ipoib_transports: u8 = 0x1f5[2:1];
        #[doc(alias = "INIT_HCA_FS_IB_NUM_ADDRS_OFFSET")]
        ipoib_addresses: u16 = 0x1f6;
    }

    /// The reply to QUERY_HCA.
    #[doc(alias = "mlx4_init_hca_param")]
    struct HcaInfo[0x10] {
        #[doc(alias("hca_core_clock", "QUERY_HCA_CORE_CLOCK_OFFSET"))]
        clock_megahertz: u16 = 0x0c;
    }

    /// The subnet-management attributes that firmware answers without the driver.
    ///
    /// Only a few fields are known, so all of the mailbox goes back as the configuration.
    #[doc(alias = "mlx4_config_mad_demux")]
    struct MadDemux[0x1000] {
        #[doc(alias("set_attr_mask", "MLX4_CMD_MAD_DEMUX_SET_ATTR_OFFSET"))]
        set_attributes: u32 = 0x10;
        #[doc(alias("getresp_attr_mask", "MLX4_CMD_MAD_DEMUX_GETRESP_ATTR_OFFSET"))]
        response_attributes: u32 = 0x20;
        #[doc(alias("trap_attr_mask", "MLX4_CMD_MAD_DEMUX_TRAP_ATTR_OFFSET"))]
        trap_attributes: u32 = 0x40;
        #[doc(alias("traprepress_attr_mask", "MLX4_CMD_MAD_DEMUX_TRAP_REPRESS_ATTR_OFFSET"))]
        trap_repress_attributes: u32 = 0x70;
    }

    /// The traffic of the QPs that share a counter set.
    #[doc(alias = "mlx4_counter")]
    struct Traffic[0x30] {
        /// The other fields hold only if this is zero.
        #[doc(alias = "counter_mode")]
        mode: u8 = 0x03;
        #[doc(alias = "rx_frames")]
        received_packets: u64 = 0x10;
        #[doc(alias = "rx_bytes")]
        received_bytes: u64 = 0x18;
        #[doc(alias = "tx_frames")]
        sent_packets: u64 = 0x20;
        #[doc(alias = "tx_bytes")]
        sent_bytes: u64 = 0x28;
    }

    /// The transport error counters, each of 32 bits.
    #[doc(alias = "mlx4_query_diag_counters")]
    struct Diagnostics[0x1a4] {}
}

impl HcaSetup {
    #[doc(alias = "INIT_HCA_VERSION")]
    pub(crate) const VERSION: u8 = 2;
    /// The `log_eqs` that leaves the number of event queues to firmware.
    pub(crate) const SYSTEM_EQS: u8 = 0x1f;
}

impl MadDemux {
    /// Whether firmware keeps the subnet manager's Set packets from the host.
    pub(crate) fn is_secure_host(&self) -> bool {
        self.set_attributes() != 0
            && self.response_attributes() != 0
            && self.trap_attributes() != 0
            && self.trap_repress_attributes() != 0
    }
}

impl Diagnostics {
    pub(crate) fn counter(&self, offset: usize) -> Option<u32> {
        let bytes = self.0.get(offset..)?.first_chunk()?;
        Some(u32::from_be_bytes(*bytes))
    }
}

pub(crate) fn init(setup: &HcaSetup) -> Command<'_> {
    Command::new(Opcode::InitHca).mailbox(setup.as_bytes())
}

pub(crate) fn close() -> Command<'static> {
    Command::new(Opcode::CloseHca).closing()
}

pub(crate) fn query() -> Command<'static, HcaInfo> {
    Command::new(Opcode::QueryHca)
}

/// Places the block of special QPs at `base`.
pub(crate) fn place_special_qps(base: u32) -> Command<'static> {
    Command::new(Opcode::ConfSpecialQp).input_modifier(base)
}

pub(crate) fn remove_special_qps() -> Command<'static> {
    place_special_qps(0)
}

const SUBNET_MANAGEMENT: u32 = 1;

pub(crate) fn query_mad_demux() -> Command<'static, MadDemux> {
    #[doc(alias = "MLX4_CMD_MAD_DEMUX_QUERY_RESTR")]
    const QUERY_RESTRICTIONS: u8 = 2;
    Command::new(Opcode::MadDemux)
        .opcode_modifier(QUERY_RESTRICTIONS)
        .input_modifier(SUBNET_MANAGEMENT)
}

pub(crate) fn configure_mad_demux(demux: &MadDemux) -> Command<'_> {
    Command::new(Opcode::MadDemux)
        .input_modifier(SUBNET_MANAGEMENT)
        .mailbox(demux.as_bytes())
}

/// Tells firmware the node's description, so that it can send the subnet manager a trap.
pub(crate) fn set_node_description(description: &[u8; 64]) -> Command<'_> {
    const DESCRIPTION: u32 = 1;
    Command::new(Opcode::SetNode)
        .input_modifier(DESCRIPTION)
        .mailbox(description)
}

/// Reads the error counters of `port`, or of the whole card for port 0.
pub(crate) fn query_diagnostics(port: u8) -> Command<'static, Diagnostics> {
    #[doc(alias = "MLX4_OP_MOD_QUERY_TRANSPORT_CI_ERRORS")]
    const TRANSPORT_ERRORS: u8 = 2;
    Command::new(Opcode::DiagRprt)
        .opcode_modifier(TRANSPORT_ERRORS)
        .input_modifier(port.into())
}

/// With `reset`, the set starts again from zero.
pub(crate) fn query_traffic(counter_set: u8, reset: bool) -> Command<'static, Traffic> {
    Command::new(Opcode::QueryIfStat)
        .input_modifier((u32::from(reset) << 31) | u32::from(counter_set))
}
