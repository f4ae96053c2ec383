// SPDX-License-Identifier: GPL-2.0

//! InfiniBand headers of a datagram. The card builds them for every QP but QP0 and QP1.

use super::layout::layout;

layout! {
    /// The local route header.
    struct LocalRouteHeader[0x08] {
        lane: u8 = 0x00[7:4];
        service_level: u8 = 0x01[7:4];
        next_header: u8 = 0x01[1:0];
        destination: u16 = 0x02;
        /// From this header to the invariant checksum, in 32-bit words.
        words: u16 = 0x04[10:0];
        source: u16 = 0x06;
    }

    /// The global route header.
    struct GlobalRouteHeader[0x28] {
        version: u8 = 0x00[7:4];
        traffic_class: u32 = 0x00[27:20];
        flow_label: u32 = 0x00[19:0];
        /// From the end of this header to the invariant checksum, in bytes.
        length: u16 = 0x04;
        next_header: u8 = 0x06;
        hop_limit: u8 = 0x07;
        source: [u8; 16] = 0x08;
        destination: [u8; 16] = 0x18;
    }

    /// The base transport header, then the datagram header.
    struct TransportHeaders[0x14] {
        opcode: u8 = 0x00;
        solicited: bool = 0x00[23];
        padding: u8 = 0x01[5:4];
        pkey: u16 = 0x02;
        destination_qp: u32 = 0x04[23:0];
        psn: u32 = 0x08[23:0];
        qkey: u32 = 0x0c;
        source_qp: u32 = 0x10[23:0];
    }
}

/// The bytes of the invariant checksum.
pub(crate) const CHECKSUM_SIZE: usize = 4;

/// The largest payload of any path.
pub(crate) const MAX_PAYLOAD: usize = 4096;

impl LocalRouteHeader {
    pub(crate) const MANAGEMENT_LANE: u8 = 15;
    pub(crate) const PERMISSIVE_LID: u16 = 0xffff;
    pub(crate) const TRANSPORT_FOLLOWS: u8 = 2;
    pub(crate) const GLOBAL_ROUTE_FOLLOWS: u8 = 3;
}

impl GlobalRouteHeader {
    pub(crate) const VERSION: u8 = 6;
    pub(crate) const TRANSPORT_FOLLOWS: u8 = 0x1b;
}

impl TransportHeaders {
    pub(crate) const SEND: u8 = 0x64;
    pub(crate) const SEND_IMMEDIATE: u8 = 0x65;
    /// Set in a request's Q_Key, asks for the QP's own instead.
    pub(crate) const USE_OWN_QKEY: u32 = 1 << 31;
}
