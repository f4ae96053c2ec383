// SPDX-License-Identifier: GPL-2.0

//! The module's parameters.

use crate::{
    device::{BlueFlameUse, Mtu, PortSettings, PortType, Settings, SteeringWish},
    ethernet::Options,
    kernel_ext::parameter::{flags, numbers, without_effect},
};

numbers! {
    LOG_MTTS_PER_SEG("log_mtts_per_seg", 0..=7, default 3):
        "log2 of the translation entries in a segment, 0-7";
    LOG_NUM_MTT("log_num_mtt", 8..=31, default 0):
        "log2 of the translation segments, 8-31, or 0 for enough to map twice the RAM";
    LOG_NUM_QP("log_num_qp", 10..=24, default 18): "log2 of the QP table's size, 10-24";
    LOG_NUM_CQ("log_num_cq", 8..=24, default 16): "log2 of the CQ table's size, 8-24";
    LOG_NUM_SRQ("log_num_srq", 7..=24, default 16): "log2 of the SRQ table's size, 7-24";
    LOG_NUM_MPT("log_num_mpt", 5..=24, default 19): "log2 of the memory region table's size, 5-24";
    LOG_NUM_MGM_ENTRY_SIZE("log_num_mgm_entry_size", -7..=12, default 10, except(1..=6)):
        "log2 of a multicast group's bytes, 7-12, or -1 for flow steering, -7 for its fast mode";
    MSI_X("msi_x", 0..=2048, default 1):
        "0 for INTx, 1 for MSI-X, more for at most that many MSI-X vectors";
    INTERNAL_ERR_RESET("internal_err_reset", 0..=1, default 1, writable):
        "recover after a fatal error";
    PORT_TYPE_ARRAY[2]("port_type_array", 0..=2, default 0):
        "the type of each dual-protocol port: 0 as firmware suggests, 1 InfiniBand, 2 Ethernet";
    KERNEL_BLUEFLAME("kernel_blueflame", 0..=2, default 1):
        "BlueFlame for kernel requests: 0 none, 1 those that programs send so, 2 all (unproven)";
    UDP_RSS("udp_rss", 0..=1, default 1): "spread UDP over the receive queues by its ports too";
    PFCTX("pfctx", 0..=255, default 0): "the priorities for which PFC frames are sent, as bits";
    PFCRX("pfcrx", 0..=255, default 0): "the priorities for which PFC frames are obeyed, as bits";
    INLINE_THOLD("inline_thold", 17..=104, default 104):
        "the longest frame that is copied into its descriptor, 17-104";
    DEBUG_LEVEL("debug_level", 0..=i32::MAX, default 0, writable):
        "above 0, log a card's tables and limits whenever it starts";
}

flags! {
    ENABLE_64B_CQE_EQE("enable_64b_cqe_eqe", default true):
        "use CQEs and EQEs of 64 bytes or more if the card has them";
    ENABLE_QOS("enable_qos", default false): "turn enhanced QoS on if the card has it";
    // `mlx4_core` too makes larger UARs only for the sake of virtual functions.
    ENABLE_4K_UAR("enable_4k_uar", default false):
        "UARs are 4 KiB with either value, as on any card without virtual functions";
}

// The other parameters of `mlx4_core`, `mlx4_ib` and `mlx4_en`.
without_effect! {
    "SR-IOV is not supported": "num_vfs", "probe_vf", "sm_guid_assign";
    "a port's MAC and VLAN tables are as large as the card allows": "log_num_mac", "log_num_vlan";
    "frames are not steered by priority": "use_prio";
}

pub(crate) fn recover_after_errors() -> bool {
    INTERNAL_ERR_RESET.get() != 0
}

pub(crate) fn set_recover_after_errors(recover: bool) {
    INTERNAL_ERR_RESET.set(recover.into());
}

pub(crate) fn wants_4k_uars() -> bool {
    ENABLE_4K_UAR.get()
}

pub(crate) fn ethernet_options() -> Options {
    Options {
        udp_rss: UDP_RSS.get() != 0,
        send_priorities: PFCTX.get() as u8,
        receive_priorities: PFCRX.get() as u8,
        inline_limit: INLINE_THOLD.get(),
    }
}

pub(crate) fn settings() -> Settings {
    Settings {
        log_mtts_per_seg: LOG_MTTS_PER_SEG.get(),
        log_num_mtt: Some(LOG_NUM_MTT.get()).filter(|&log| log != 0),
        log_num_qp: LOG_NUM_QP.get(),
        log_num_cq: LOG_NUM_CQ.get(),
        log_num_srq: LOG_NUM_SRQ.get(),
        log_num_mpt: LOG_NUM_MPT.get(),
        steering: match LOG_NUM_MGM_ENTRY_SIZE.get_signed() {
            -7..=-4 => SteeringWish::StaticRules,
            -3..=0 => SteeringWish::Rules,
            log_size => SteeringWish::Groups(log_size.unsigned_abs()),
        },
        max_msix_vectors: match MSI_X.get() {
            1 => u32::MAX,
            count => count,
        },
        kernel_blueflame: match KERNEL_BLUEFLAME.get() {
            0 => BlueFlameUse::Never,
            1 => BlueFlameUse::SelfContained,
            _ => BlueFlameUse::All,
        },
        wide_entries: ENABLE_64B_CQE_EQE.get(),
        qos: ENABLE_QOS.get(),
        log_max_macs: Settings::LOG_MOST_MACS,
        debug: DEBUG_LEVEL.get() > 0,
        ports: PORT_TYPE_ARRAY.get_all().map(|code| PortSettings {
            kind: match code {
                1 => Some(PortType::InfiniBand),
                2 => Some(PortType::Ethernet),
                _ => None,
            },
            follows_cable: None,
            mtu: Mtu::LARGEST,
        }),
    }
}
