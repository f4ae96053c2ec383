// SPDX-License-Identifier: MIT OR Apache-2.0

//! What the Ethernet variants of SET_PORT set, other than tables.

use crate::bytes::Fields;
use crate::profile::Profile;
use crate::violation::Checked;

/// The header, two tags and the FCS, which `mlx4_en` adds even to the largest MTU of QUERY_PORT.
const FRAMING: u16 = 26;

/// Flow control in one direction. It is kept, and no frame is ever held back.
#[derive(Clone, Copy, Default)]
pub struct FlowControl {
    pub pause: bool,
    /// A bit for each priority.
    pub priorities: u8,
}

/// How A0 steering finds a QP.
#[derive(Clone, Copy)]
pub struct QpCalculation {
    /// A frame for entry n of the MAC table goes to this QP plus n.
    pub base: u32,
    pub promiscuous: Option<u32>,
    pub multicast: Option<u32>,
}

pub struct Settings {
    /// With the FCS.
    pub longest_frame: u16,
    pub send_control: FlowControl,
    pub receive_control: FlowControl,
    pub ignores_fcs: bool,
    pub allows_s_tags: bool,
    pub takes_roce_v2: bool,
    pub parses_vxlan: bool,
    pub qp_calculation: Option<QpCalculation>,
    /// For how many seconds the LED was last asked to blink.
    pub beacon: u16,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            longest_frame: 1522, // chosen
            send_control: FlowControl::default(),
            receive_control: FlowControl::default(),
            ignores_fcs: false,
            allows_s_tags: false,
            takes_roce_v2: false,
            parses_vxlan: false,
            qp_calculation: None,
            beacon: 0,
        }
    }
}

impl FlowControl {
    /// `mlx4_SET_PORT_general` turns pause off where priorities are given.
    fn parse(inbox: &[u8], offset: usize) -> Checked<Self> {
        let (pause, priorities) = (inbox.byte(offset) & 0x80 != 0, inbox.byte(offset + 1));
        require!(
            !pause || priorities == 0,
            BadParameter,
            "both pause and priority flow control"
        );
        Ok(Self { pause, priorities })
    }
}

impl Settings {
    /// Each field has a bit that says whether it counts.
    pub fn set_general(&mut self, profile: &Profile, inbox: &[u8]) -> Checked {
        const FRAME_SIZE: u16 = 1 << 0;
        const RECEIVE_CONTROL: u16 = 1 << 1;
        const SEND_CONTROL: u16 = 1 << 2;
        const ROCE_MODE: u16 = 1 << 4;
        const IGNORE_FCS: u16 = 1 << 9;
        const S_TAGS: u16 = 1 << 12;
        let has = |field: u16| inbox.be16(2) & field != 0;
        let (size, limit) = (inbox.be16(6), profile.ethernet_mtu + FRAMING);
        require!(
            !has(FRAME_SIZE) || (64..=limit).contains(&size),
            BadParameter,
            "frames of {size} bytes, and the port takes {limit}"
        );
        require!(
            !has(IGNORE_FCS) || profile.ethernet.ignore_fcs,
            BadParameter,
            "this card always checks the FCS"
        );
        require!(
            !has(S_TAGS) || profile.ethernet.s_tags,
            BadParameter,
            "this card inserts no S-tags"
        );
        require!(
            !has(ROCE_MODE) || (profile.roce_version() == 2 && inbox.byte(4) >> 4 == 2),
            BadParameter,
            "this card has no such RoCE mode"
        );
        let (send, receive) = (
            FlowControl::parse(inbox, 8)?,
            FlowControl::parse(inbox, 12)?,
        );
        self.takes_roce_v2 |= has(ROCE_MODE);
        if has(FRAME_SIZE) {
            self.longest_frame = size;
        }
        if has(SEND_CONTROL) {
            self.send_control = send;
        }
        if has(RECEIVE_CONTROL) {
            self.receive_control = receive;
        }
        if has(S_TAGS) {
            self.allows_s_tags = inbox.byte(0x14) & 0x80 != 0;
        }
        if has(IGNORE_FCS) {
            self.ignores_fcs = inbox.byte(4) & 1 != 0;
        }
        Ok(())
    }

    /// `mlx4_SET_PORT_VXLAN` always sets both fields, and steers by the outer address.
    pub fn set_vxlan(&mut self, inbox: &[u8]) -> Checked {
        const ENABLE: u32 = 0x80 << 8;
        let fields = inbox.be32(4);
        require!(
            fields & !ENABLE == 0xc000_0001,
            BadParameter,
            "VXLAN settings {fields:#x}"
        );
        self.parses_vxlan = fields & ENABLE != 0;
        Ok(())
    }

    /// `mlx4_SET_PORT_qpn_calc` gives VLANs and priorities no bits of the QP number.
    pub fn set_qp_calculation(&mut self, inbox: &[u8]) -> Checked {
        let (macs, vlans, priorities) = (inbox.byte(5), inbox.byte(6), inbox.byte(7));
        require!(
            macs <= 7 && vlans == 0 && priorities == 0,
            BadParameter,
            "QP numbers with {macs} bits of MAC, {vlans} of VLAN and {priorities} of priority"
        );
        self.qp_calculation = Some(QpCalculation {
            base: inbox.be24(0),
            promiscuous: (inbox.byte(20) >> 7 != 0).then(|| inbox.be24(20)),
            multicast: (inbox.byte(24) >> 6 != 0).then(|| inbox.be24(24)),
        });
        Ok(())
    }
}
