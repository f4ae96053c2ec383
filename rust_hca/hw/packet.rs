// SPDX-License-Identifier: GPL-2.0

//! The headers of a datagram. The card builds them for every QP but QP0 and QP1.

use super::layout::{layout, Field};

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

    /// What RoCE v2 has instead of a global route header, between IPv4 addresses.
    #[doc(alias = "ib_unpacked_ip4")]
    struct Ipv4Header[0x14] {
        version_and_words: u8 = 0x00;
        #[doc(alias = "tos")]
        traffic_class: u8 = 0x01;
        /// With this header.
        #[doc(alias = "tot_len")]
        length: u16 = 0x02;
        #[doc(alias = "IP_DF")]
        do_not_fragment: bool = 0x04[14];
        #[doc(alias = "ttl")]
        hop_limit: u8 = 0x08;
        protocol: u8 = 0x09;
        checksum: u16 = 0x0a;
        source: [u8; 4] = 0x0c;
        destination: [u8; 4] = 0x10;
    }

    /// RoCE v2 leaves its checksum zero.
    #[doc(alias = "ib_unpacked_udp")]
    struct UdpHeader[0x08] {
        source: u16 = 0x00;
        destination: u16 = 0x02;
        /// With this header.
        length: u16 = 0x04;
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

impl Ipv4Header {
    pub(crate) const WITHOUT_OPTIONS: u8 = 0x45;

    /// Comes last.
    pub(crate) fn fill_checksum(&mut self) -> &mut Self {
        let words = (0..Self::SIZE).step_by(2);
        let sum: u32 = words.map(|at| u32::from(u16::load(&self.0, at))).sum();
        self.set_checksum(!(sum.wrapping_add(sum.rotate_left(16)) >> 16) as u16)
    }
}

impl UdpHeader {
    pub(crate) const PROTOCOL: u8 = 17;
}

/// Ethertypes.
pub(crate) mod ethertype {
    pub(crate) const IPV4: u16 = 0x0800;
    pub(crate) const VLAN: u16 = 0x8100;
    pub(crate) const IPV6: u16 = 0x86dd;
    #[doc(alias = "ETH_P_IBOE")]
    pub(crate) const ROCE: u16 = 0x8915;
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
