// SPDX-License-Identifier: GPL-2.0

//! Names for the reports. A byte without a name is compared all the same, and reported by offset.

use crate::item::Layout;

/// Where a command's mailbox begins in its item.
pub const MAILBOX: usize = 64;

pub const COMMAND: Layout = &[
    (0, 8, "input"),
    (8, 4, "modifier"),
    (12, 8, "output"),
    (20, 4, "token"),
    (24, 4, "control"),
    (28, 1, "status"),
    (32, 8, "write_order"),
    (MAILBOX, 4096, "mailbox"),
];

pub const INIT_HCA: Layout = &[
    (0x0e, 1, "cache_line"),
    (0x14, 4, "flags"),
    (0x30, 7, "qp_base"),
    (0x37, 1, "log_qps"),
    (0x48, 7, "srq_base"),
    (0x4f, 1, "log_srqs"),
    (0x50, 7, "cq_base"),
    (0x57, 1, "log_cqs"),
    (0x58, 4, "entry_sizes"),
    (0x60, 8, "altc_base"),
    (0x70, 8, "auxc_base"),
    (0x80, 7, "eq_base"),
    (0x87, 1, "log_eqs"),
    (0x90, 7, "rdmarc_base"),
    (0x97, 1, "log_reads"),
    (0xc0, 8, "multicast_base"),
    (0xd8, 1, "steering"),
    (0xf0, 8, "mpt_base"),
    (0xfb, 1, "log_mpts"),
    (0x100, 8, "mtt_base"),
    (0x108, 8, "cmpt_base"),
    (0x1d0, 8, "rules_base"),
    (0x1e8, 1, "optimised_steering"),
    (0x1f0, 8, "steered_protocols"),
];

pub const RULE: Layout = &[
    (0, 2, "priority"),
    (3, 1, "flags"),
    (7, 1, "port"),
    (8, 4, "qp"),
];

/// The optional-parameter mask, and the context from byte 8.
pub const QP: Layout = &[
    (0, 4, "optional"),
    (8, 4, "flags"),
    (12, 4, "pd"),
    (16, 1, "mtu_and_message"),
    (17, 1, "receive_queue"),
    (18, 1, "send_queue"),
    (19, 1, "reserved_lkey"),
    (20, 4, "uar"),
    (24, 4, "qp"),
    (28, 4, "remote_qp"),
    (32, 44, "path"),
    (76, 44, "alternate_path"),
    (120, 4, "requester"),
    (128, 4, "send_psn"),
    (132, 4, "send_cq"),
    (136, 2, "udp_source_port"),
    (152, 4, "responder"),
    (156, 4, "receive_psn"),
    (160, 4, "xrcd"),
    (164, 4, "receive_cq"),
    (168, 8, "doorbell_record"),
    (176, 4, "qkey"),
    (180, 4, "srq"),
    (200, 4, "receive_options"),
    (208, 1, "log_page_size"),
    (211, 5, "mtt"),
];

pub const RSS: Layout = &[
    (0, 4, "rss_base"),
    (4, 4, "rss_default"),
    (10, 1, "rss_function"),
    (11, 1, "rss_types"),
    (12, 40, "rss_key"),
    (52, 4, "rss_udp_base"),
];

pub const RING: Layout = &[
    (0, 4, "flags"),
    (12, 1, "log_size"),
    (13, 3, "uar"),
    (16, 4, "moderation"),
    (23, 1, "eq_or_vector"),
    (24, 1, "log_page_size"),
    (27, 5, "mtt"),
    (56, 8, "doorbell_record"),
];

pub const SRQ: Layout = &[
    (0, 1, "log_size"),
    (1, 3, "srq"),
    (4, 1, "log_stride"),
    (6, 2, "xrcd"),
    (9, 3, "cq"),
    (16, 1, "log_page_size"),
    (19, 5, "mtt"),
    (24, 4, "pd"),
    (40, 8, "doorbell_record"),
];

pub const MPT: Layout = &[
    (0, 4, "flags"),
    (4, 4, "qp"),
    (8, 4, "key"),
    (12, 4, "pd"),
    (16, 8, "start"),
    (24, 8, "length"),
    (44, 8, "mtt"),
    (52, 4, "mtt_count"),
    (56, 4, "page_shift"),
];

pub const MAD: Layout = &[
    (20, 4, "attribute_modifier"),
    (64, 192, "data"),
    (256, 256, "completion"),
];

pub const CONTROL_SEGMENT: Layout = &[
    (0, 4, "opcode"),
    (7, 1, "size"),
    (8, 4, "flags"),
    (12, 4, "immediate"),
];
pub const DATA_SEGMENT: Layout = &[(0, 4, "length"), (4, 4, "lkey"), (8, 8, "address")];
