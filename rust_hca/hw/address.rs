// SPDX-License-Identifier: GPL-2.0

//! The two forms of a path: in a datagram's descriptor, and in a connected QP's context.

use super::layout::layout;

layout! {
    /// Where a datagram goes.
    struct AddressVector[0x20] {
        port: u8 = 0x00;
        pd: u32 = 0x00[23:0];
        global: bool = 0x04[23];
        path_bits: u8 = 0x05[6:0];
        lid: u16 = 0x06;
        gid_index: u8 = 0x09;
        rate: u8 = 0x0a;
        hop_limit: u8 = 0x0b;
        service_level: u8 = 0x0c[7:4];
        traffic_class: u32 = 0x0c[27:20];
        flow_label: u32 = 0x0c[19:0];
        gid: [u8; 16] = 0x10;
    }
}

layout! {
    /// The primary or the alternate path of a QP.
    struct QpPath[0x2c] {
        pkey_index: u8 = 0x03[6:0];
        counter: u8 = 0x04;
        global: bool = 0x04[23];
        path_bits: u8 = 0x05[6:0];
        lid: u16 = 0x06;
        ack_timeout: u8 = 0x08[7:3];
        gid_index: u8 = 0x09;
        rate: u8 = 0x0a;
        hop_limit: u8 = 0x0b;
        traffic_class: u32 = 0x0c[27:20];
        flow_label: u32 = 0x0c[19:0];
        gid: [u8; 16] = 0x10;
        /// The scheduling queue. The next two fields are parts of it.
        schedule: u8 = 0x20;
        second_port: bool = 0x20[30];
        service_level: u8 = 0x20[5:2];
    }
}

impl QpPath {
    /// The scheduling queue of ordinary traffic, before port and service level are set.
    pub(crate) const DATA_SCHEDULE: u8 = 0x83;
    /// The scheduling queue of QP0, before the port is set.
    pub(crate) const MANAGEMENT_SCHEDULE: u8 = 0x3f;

    pub(crate) fn port(&self) -> u32 {
        1 + u32::from(self.second_port())
    }

    pub(crate) fn set_port(&mut self, port: u32) -> &mut Self {
        self.set_second_port(port == 2)
    }
}

/// What the card adds to an InfiniBand rate code. Zero means the port's rate in both.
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
