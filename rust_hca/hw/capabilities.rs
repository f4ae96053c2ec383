// SPDX-License-Identifier: GPL-2.0

//! What the card says it can do.

use super::{
    command::{Command, Opcode},
    layout::layout,
};

layout! {
    /// The reply to QUERY_DEV_CAP. Its numbers are unchecked: `device::Limits` has the usable ones.
    struct Capabilities[0x100] {
        log_max_srq_wqes: u8 = 0x10;
        log_max_wqes: u8 = 0x11;
        log_reserved_qps: u8 = 0x12[3:0];
        log_max_qps: u8 = 0x13[4:0];
        log_reserved_srqs: u8 = 0x14[7:4];
        log_max_srqs: u8 = 0x15[4:0];
        log_max_cqes: u8 = 0x19;
        log_reserved_cqs: u8 = 0x1a[3:0];
        log_max_cqs: u8 = 0x1b[4:0];
        log_max_mpts: u8 = 0x1d[5:0];
        log_reserved_eqs: u8 = 0x1e[3:0];
        log_max_eqs: u8 = 0x1f[3:0];
        log_reserved_mtts: u8 = 0x20[7:4];
        log_reserved_mpts: u8 = 0x22[3:0];
        /// If not zero, firmware shares this many event queues out among the PCI functions.
        system_eqs: u16 = 0x26[11:0];
        log_max_initiator_depth: u8 = 0x29[5:0];
        /// Zero if the card has no segmentation offload.
        log_max_gso_size: u8 = 0x2d[4:0];
        ack_delay: u8 = 0x35[4:0];
        ports: u8 = 0x37[3:0];
        log_max_message_size: u8 = 0x38[4:0];
        /// One bit for each static rate that an address may ask for.
        static_rates: u16 = 0x3c;
        timestamps: bool = 0x3c[15];

        wide_cqes: bool = 0x40[30];
        wide_eqes: bool = 0x40[29];
        port_management_events: bool = 0x40[27];
        port_sensing: bool = 0x40[23];
        rss_ip_fragments: bool = 0x40[20];
        counters: bool = 0x40[16];
        multicast_steering: bool = 0x40[10];
        unicast_steering: bool = 0x40[9];

        ud_multicast: bool = 0x44[21];
        av_port_check: bool = 0x44[20];
        atomics: bool = 0x44[18];
        path_migration: bool = 0x44[17];
        memory_windows: bool = 0x44[16];
        large_lso_headers: bool = 0x44[15];
        mixed_port_types: bool = 0x44[12];
        bad_qkey_counter: bool = 0x44[9];
        bad_pkey_counter: bool = 0x44[8];
        ipoib_checksum: bool = 0x44[7];
        srq: bool = 0x44[6];
        xrc: bool = 0x44[3];

        reserved_uars: u8 = 0x48[7:4];
        log_uar_megabytes: u8 = 0x49[5:0];
        log_min_page_size: u8 = 0x4b;
        blueflame: bool = 0x4c[31];
        log_blueflame_register_size: u8 = 0x4d[4:0];
        log_blueflame_registers_per_page: u8 = 0x4e[5:0];
        max_send_sges: u8 = 0x51;
        max_send_wqe_size: u16 = 0x52;
        max_recv_sges: u8 = 0x55;
        max_recv_wqe_size: u16 = 0x56;
        reserved_pds: u8 = 0x64[7:4];
        log_max_pds: u8 = 0x65[5:0];
        reserved_xrcds: u8 = 0x66[7:4];
        max_counters: u32 = 0x68;
        /// SW2HW_CQ can leave the entries' ownership bits to the driver.
        software_cq_init: bool = 0x70[23];
        flow_steering: bool = 0x74[15];
        sl_to_vl_events: bool = 0x78[29];

        rdmarc_entry_size: u16 = 0x80;
        qpc_entry_size: u16 = 0x82;
        auxc_entry_size: u16 = 0x84;
        altc_entry_size: u16 = 0x86;
        eqc_entry_size: u16 = 0x88;
        cqc_entry_size: u16 = 0x8a;
        srqc_entry_size: u16 = 0x8c;
        cmpt_entry_size: u16 = 0x8e;
        mtt_entry_size: u16 = 0x90;
        dmpt_entry_size: u16 = 0x92;

        /// INIT2RTR takes the VLAN-strip-disable bit.
        vsd_at_init_to_rtr: bool = 0x94[28];
        fast_registration: bool = 0x94[11];
        has_reserved_lkey: bool = 0x94[10];
        type_2_windows: bool = 0x94[9];
        remote_invalidate: bool = 0x94[7];
        local_invalidate: bool = 0x94[6];
        type_2b_windows: bool = 0x94[1];
        reserved_lkey: u32 = 0x98;
        port_diagnostics: bool = 0x9c[17];
        wants_driver_version: bool = 0x9c[8];
        recoverable_error_events: bool = 0x9c[7];
        max_icm_size: u64 = 0xa0;
        /// The QP numbers that Ethernet steering keeps for itself.
        steering_qp_base: u32 = 0xa8[23:0];
        steering_qp_count: u32 = 0xac[23:0];
        mad_demux: bool = 0xb0[0];
        user_clock: bool = 0xc0[23];
    }

    /// The reply to QUERY_FUNC: this function's share of the system's event queues.
    struct FunctionInfo[0x10] {
        reserved_eqs: u16 = 0x04;
        max_eqs: u16 = 0x06;
    }
}

pub(crate) fn query() -> Command<'static, Capabilities> {
    Command::new(Opcode::QueryDevCap)
}

pub(crate) fn query_function() -> Command<'static, FunctionInfo> {
    Command::new(Opcode::QueryFunc)
}
