// SPDX-License-Identifier: GPL-2.0

//! Commands that open, configure and close the adapter as a whole.

use super::{
    command::{Command, Opcode},
    layout::layout,
};

/// The size of a memory translation entry.
pub(crate) const MTT_ENTRY_SIZE: usize = 8;
/// Set in every translation entry that holds an address.
pub(crate) const MTT_PRESENT: u64 = 1;

/// The control MPT table has one part of 2^24 entries for each of QPs, SRQs, CQs and EQs.
pub(crate) const LOG_CMPTS_PER_PART: u32 = 24;

/// QP0 and QP1 of both ports lie in one aligned block of this many numbers.
pub(crate) const SPECIAL_QP_BLOCK: u32 = 8;

layout! {
    /// The input of INIT_HCA. Each table's size shares a word with its aligned base: set it last.
    struct HcaSetup[0x200] {
        version: u8 = 0x000;
        /// The host's cache line, as log2 of its size less 4.
        cache_line: u8 = 0x00e[7:5];
        cache_line_valid: bool = 0x00c[12];
        rss_ip_fragments: bool = 0x014[13];
        counters: bool = 0x014[4];
        ipoib_checksum: bool = 0x014[3];
        big_endian_host: bool = 0x014[1];
        av_port_check: bool = 0x014[0];
        recoverable_error_events: bool = 0x018[31];

        qpc_base: u64 = 0x030;
        log_qps: u8 = 0x037;
        srqc_base: u64 = 0x048;
        log_srqs: u8 = 0x04f;
        cqc_base: u64 = 0x050;
        log_cqs: u8 = 0x057;
        wide_cqes: bool = 0x058[30];
        wide_eqes: bool = 0x058[29];
        altc_base: u64 = 0x060;
        auxc_base: u64 = 0x070;
        eqc_base: u64 = 0x080;
        log_eqs: u8 = 0x087;
        system_eqs: u16 = 0x08a;
        rdmarc_base: u64 = 0x090;
        log_reads_per_qp: u8 = 0x097;

        multicast_base: u64 = 0x0c0;
        log_multicast_entry_size: u8 = 0x0d3;
        log_multicast_hash_size: u8 = 0x0d7;
        unicast_steering: bool = 0x0d8[27];
        log_multicast_entries: u8 = 0x0db;

        dmpt_base: u64 = 0x0f0;
        memory_windows: bool = 0x0f8[31];
        log_mpts: u8 = 0x0fb;
        mtt_base: u64 = 0x100;
        cmpt_base: u64 = 0x108;

        log_uars: u8 = 0x12a;
        driver_version: [u8; 0x40] = 0x140;
    }

    /// The reply to QUERY_HCA.
    struct HcaInfo[0x10] {
        clock_megahertz: u16 = 0x0c;
    }

    /// The subnet-management attributes that firmware answers without the driver.
    struct MadDemux[0x100] {
        set_attributes: u32 = 0x10;
        response_attributes: u32 = 0x20;
        trap_attributes: u32 = 0x40;
        trap_repress_attributes: u32 = 0x70;
    }

    /// The transport error counters, each of 32 bits.
    struct Diagnostics[0x1a4] {}
}

impl HcaSetup {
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
    place_special_qps(0).closing()
}

const SUBNET_MANAGEMENT: u32 = 1;

pub(crate) fn query_mad_demux() -> Command<'static, MadDemux> {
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
    const TRANSPORT_ERRORS: u8 = 2;
    Command::new(Opcode::DiagRprt)
        .opcode_modifier(TRANSPORT_ERRORS)
        .input_modifier(port.into())
}
