// SPDX-License-Identifier: GPL-2.0

//! InfiniBand headers of a datagram. The card builds them for every QP but QP0 and QP1.

use super::layout::layout;

layout! {
    /// The local route header.
    #[doc(alias = "ib_unpacked_lrh")]
    struct LocalRouteHeader[0x08] {
        #[doc(alias = "virtual_lane")]
        lane: u8 = 0x00[7:4];
        service_level: u8 = 0x01[7:4];
        #[doc(alias = "link_next_header")]
        next_header: u8 = 0x01[1:0];
        #[doc(alias = "destination_lid")]
        destination: u16 = 0x02;
        /// From this header to the invariant checksum, in 32-bit words.
        #[doc(alias = "packet_length")]
        words: u16 = 0x04[10:0];
        #[doc(alias = "source_lid")]
        source: u16 = 0x06;
    }

    /// The global route header.
    #[doc(alias("ib_grh", "ib_unpacked_grh"))]
    struct GlobalRouteHeader[0x28] {
        #[doc(alias = "ip_version")]
        version: u8 = 0x00[7:4];
        traffic_class: u32 = 0x00[27:20];
        flow_label: u32 = 0x00[19:0];
        /// From the end of this header to the invariant checksum, in bytes.
        #[doc(alias = "payload_length")]
        length: u16 = 0x04;
        next_header: u8 = 0x06;
        hop_limit: u8 = 0x07;
        #[doc(alias = "source_gid")]
        source: [u8; 16] = 0x08;
        #[doc(alias = "destination_gid")]
        destination: [u8; 16] = 0x18;
    }

    /// The base transport header, then the datagram header.
    #[doc(alias("ib_unpacked_bth", "ib_unpacked_deth"))]
    struct TransportHeaders[0x14] {
        opcode: u8 = 0x00;
        #[doc(alias = "solicited_event")]
        solicited: bool = 0x00[23];
        #[doc(alias = "pad_count")]
        padding: u8 = 0x01[5:4];
        pkey: u16 = 0x02;
        #[doc(alias = "destination_qpn")]
        destination_qp: u32 = 0x04[23:0];
        psn: u32 = 0x08[23:0];
        qkey: u32 = 0x0c;
        #[doc(alias = "source_qpn")]
        source_qp: u32 = 0x10[23:0];
    }
}

/// The bytes of the invariant checksum.
#[doc(alias = "IB_ICRC_BYTES")]
pub(crate) const CHECKSUM_SIZE: usize = 4;

/// The largest payload of any path.
pub(crate) const MAX_PAYLOAD: usize = 4096;

impl LocalRouteHeader {
    pub(crate) const MANAGEMENT_LANE: u8 = 15;
    #[doc(alias = "IB_LID_PERMISSIVE")]
    pub(crate) const PERMISSIVE_LID: u16 = 0xffff;
    #[doc(alias = "IB_LNH_IBA_LOCAL")]
    pub(crate) const TRANSPORT_FOLLOWS: u8 = 2;
    #[doc(alias = "IB_LNH_IBA_GLOBAL")]
    pub(crate) const GLOBAL_ROUTE_FOLLOWS: u8 = 3;
}

impl GlobalRouteHeader {
    #[doc(alias = "IB_GRH_VERSION")]
    pub(crate) const VERSION: u8 = 6;
    #[doc(alias = "IB_GRH_NEXT_HDR")]
    pub(crate) const TRANSPORT_FOLLOWS: u8 = 0x1b;
}

impl TransportHeaders {
    #[doc(alias = "IB_OPCODE_UD_SEND_ONLY")]
    pub(crate) const SEND: u8 = 0x64;
    #[doc(alias = "IB_OPCODE_UD_SEND_ONLY_WITH_IMMEDIATE")]
    pub(crate) const SEND_IMMEDIATE: u8 = 0x65;
    /// Set in a request's Q_Key, asks for the QP's own instead.
    #[doc(alias = "IB_QP_SET_QKEY")]
    pub(crate) const USE_OWN_QKEY: u32 = 1 << 31;
}
