// SPDX-License-Identifier: MIT OR Apache-2.0

//! A port: its link, its tables, and the commands that open and configure it.

use super::performance::PortCounters;
use super::port_info::{PortInfo, PortState};
use super::{Mad, Ports, SET};
use crate::bytes::Fields;
use crate::command::{Command, Outcome, Reply, Status};
use crate::ethernet::EthernetPort;
use crate::packet::{Packet, Route, Service, PERMISSIVE_LID};
use crate::profile::{Profile, Protocol};
use crate::queues::Event;
use crate::violation::Checked;
use std::time::Duration;

pub(super) const DEFAULT_PREFIX: u64 = 0xfe80 << 48;
/// Flags of SET_PORT.
pub const CHANGE_LANES: u32 = 1 << 21;
pub const CHANGE_MTU: u32 = 1 << 22;
const FULL_MEMBER: u16 = 0x8000;

pub struct Port {
    pub number: u8,
    pub protocol: Protocol,
    /// Between INIT_PORT and CLOSE_PORT.
    is_open: bool,
    /// A VPI port speaks the protocol of its last SET_PORT.
    pub is_ethernet: bool,
    pub ethernet: EthernetPort,
    pub(super) info: PortInfo,
    pub(super) guids: Vec<u64>,
    pub(super) pkeys: Vec<u16>,
    pub(super) lanes: [u8; 8],
    /// The low-priority and the high-priority table.
    pub(super) arbitration: [[u8; 16]; 2],
    pub counters: PortCounters,
    pub(super) next_key_trap: Duration,
}

fn pkeys_match(ours: u16, theirs: u16) -> bool {
    ours & !FULL_MEMBER != 0
        && (ours ^ theirs) & !FULL_MEMBER == 0
        && (ours | theirs) & FULL_MEMBER != 0
}

impl Port {
    pub fn new(number: u8, node_guid: u64, profile: &Profile) -> Self {
        let (mut guids, mut pkeys) = (vec![0; profile.gids.into()], vec![0; profile.pkeys.into()]);
        guids[0] = node_guid + u64::from(number);
        pkeys[0] = 0xffff;
        let protocol = profile.protocols[usize::from(number - 1)];
        Self {
            number,
            protocol,
            is_open: false,
            is_ethernet: protocol == Protocol::Ethernet,
            ethernet: EthernetPort::new(profile),
            info: PortInfo::new(profile),
            guids,
            pkeys,
            lanes: [0x01, 0x23, 0x45, 0x67, 0x01, 0x23, 0x45, 0x67],
            arbitration: [[0; 16]; 2],
            counters: PortCounters::default(),
            next_key_trap: Duration::ZERO,
        }
    }

    pub fn is_open(&self) -> bool {
        self.is_open
    }

    pub fn is_open_for_ethernet(&self) -> bool {
        self.is_open && self.is_ethernet
    }

    /// `mlx4_change_port_types` closes the port first.
    pub(super) fn choose_ethernet(&mut self, is_ethernet: bool) -> Checked {
        require!(
            !self.is_open || self.is_ethernet == is_ethernet,
            Order,
            "the port is open for the other protocol"
        );
        self.is_ethernet = is_ethernet;
        Ok(())
    }

    pub fn guid(&self) -> u64 {
        self.guids[0]
    }

    pub fn gid(&self, index: u8) -> [u8; 16] {
        let guid = self.guids.get(usize::from(index)).copied().unwrap_or(0);
        ((u128::from(self.info.prefix()) << 64) | u128::from(guid)).to_be_bytes()
    }

    pub fn pkey(&self, index: u8) -> u16 {
        self.pkeys.get(usize::from(index)).copied().unwrap_or(0)
    }

    /// The index of a key that may talk to `pkey`.
    pub fn find_pkey(&self, pkey: u16) -> Option<u8> {
        self.pkeys
            .iter()
            .position(|ours| pkeys_match(*ours, pkey))
            .map(|index| index as u8)
    }

    fn path_mask(&self) -> u16 {
        (1 << self.info.lmc()) - 1
    }

    pub fn lid_with(&self, path_bits: u8) -> u16 {
        self.info.lid() | (u16::from(path_bits) & self.path_mask())
    }

    pub fn path_bits(&self, lid: u16) -> u8 {
        (lid & self.path_mask()) as u8
    }

    pub fn owns_lid(&self, lid: u16) -> bool {
        lid != 0 && (lid ^ self.info.lid()) & !self.path_mask() == 0
    }

    fn owns_gid(&self, gid: [u8; 16]) -> bool {
        [self.info.prefix(), DEFAULT_PREFIX].contains(&gid.be64(0))
            && gid.be64(8) != 0
            && self.guids.contains(&gid.be64(8))
    }

    pub fn has_link(&self) -> bool {
        self.info.state != PortState::Down
    }

    pub fn can_send(&self, packet: &Packet) -> bool {
        let largest_frame = match packet.service {
            Service::Datagram => packet.payload.len(),
            _ => packet.payload.len().min(packet.mtu),
        };
        let fits = largest_frame <= self.info.mtu();
        packet.route.is_management || (self.info.state == PortState::Active && fits)
    }

    pub fn accepts(&self, route: &Route) -> bool {
        if route.is_management {
            return route.destination_lid == PERMISSIVE_LID || self.owns_lid(route.destination_lid);
        }
        let is_ours = || {
            self.owns_lid(route.destination_lid)
                && route.destination_gid().is_none_or(|gid| self.owns_gid(gid))
        };
        self.info.state >= PortState::Armed && (route.is_multicast() || is_ours())
    }

    pub(super) fn check_mkey(&mut self, mad: &Mad) -> bool {
        let is_guarded = self.info.mkey() != 0 && (mad.byte(3) == SET || self.info.guards_reads());
        let passes = !is_guarded || mad.be64(24) == self.info.mkey();
        if !passes {
            self.info.count_bad_mkey();
        }
        passes
    }
}

impl Ports {
    pub fn port(&self, number: u32) -> Checked<&Port> {
        self.ports
            .get((number as usize).wrapping_sub(1))
            .ok_or_else(|| violation!(BadParameter, "there is no port {number}"))
    }

    pub fn port_mut(&mut self, number: u32) -> Checked<&mut Port> {
        self.ports
            .get_mut((number as usize).wrapping_sub(1))
            .ok_or_else(|| violation!(BadParameter, "there is no port {number}"))
    }

    /// The protocol that a port would speak now, if any. One that can do only one never listens.
    pub fn sense(&self, port: &Port) -> Option<Protocol> {
        if port.protocol != Protocol::Vpi {
            return Some(port.protocol);
        }
        let is_plugged = !self.cable_pulled[usize::from(port.number - 1)];
        (is_plugged && self.board.clock.now() >= self.peer_wakes_at)
            .then_some(self.board.profile.cable)
    }

    /// Whether this end of the cable is ready for an InfiniBand link.
    pub fn offers_link(&self, number: u8) -> bool {
        self.port(number.into()).is_ok_and(|port| {
            port.is_open
                && !port.is_ethernet
                && !port.info.disabled
                && self.sense(port) == Some(Protocol::InfiniBand)
        })
    }

    /// Whether this end has just dropped the link, which must then train again.
    pub fn take_link_drop(&mut self, number: u8) -> bool {
        self.port_mut(number.into())
            .is_ok_and(|port| std::mem::take(&mut port.info.retrain))
    }

    pub fn set_link(&mut self, number: u8, is_up: bool) {
        let Some(port) = self
            .port_mut(number.into())
            .ok()
            .filter(|port| port.has_link() != is_up)
        else {
            return;
        };
        let was_active = port.info.state == PortState::Active;
        port.info.state = if is_up {
            PortState::Init
        } else {
            PortState::Down
        };
        port.counters.link_downs += u64::from(!is_up);
        if was_active {
            self.announce(Event::port_change(number, false));
        }
    }

    pub fn init_port(&mut self, command: &Command) -> Outcome {
        let port = self.port_mut(command.in_modifier)?;
        port.is_open = true;
        port.ethernet.link.advertise_requested_modes();
        Ok(Reply::Done)
    }

    /// The C driver closes each port twice.
    pub fn close_port(&mut self, command: &Command) -> Outcome {
        self.port_mut(command.in_modifier)?.is_open = false;
        Ok(Reply::Done)
    }

    pub fn set_port(&mut self, command: &Command) -> Outcome {
        match command.op_modifier {
            0 => self.set_infiniband_port(command),
            1 => self.set_ethernet_port(command),
            4 => self.set_beacon(command),
            _ => Err(Status::BadOpcode.into()),
        }
    }

    fn set_infiniband_port(&mut self, command: &Command) -> Outcome {
        const RESET_QKEY_COUNTER: u32 = 1;
        let max_lanes = self.board.profile.max_vls_at_largest_mtu;
        let port = self.port_mut(command.in_modifier)?;
        require!(
            port.protocol != Protocol::Ethernet,
            BadParameter,
            "InfiniBand settings for an Ethernet port"
        );
        port.choose_ethernet(false)?;
        let (flags, number) = (command.inbox.be32(0), port.number);
        let mtu = (flags & CHANGE_MTU != 0).then_some((flags >> 12) as u8 & 0xf);
        let lanes = (flags & CHANGE_LANES != 0).then_some((flags >> 4) as u8 & 0xf);
        require!(
            mtu.is_none_or(|mtu| (1..=5).contains(&mtu)) && lanes.is_none_or(u8::is_power_of_two),
            BadParameter,
            "MTU code {mtu:?} with {lanes:?} lanes"
        );
        if mtu == Some(5) && lanes > Some(max_lanes) {
            return Err(Status::BadSize.into());
        }
        port.info.set_limits(mtu, lanes);
        if flags & RESET_QKEY_COUNTER != 0 {
            port.info.reset_bad_qkeys();
        }
        if port.info.set_capabilities(command.inbox.be32(4)) {
            self.trap_local_change(number, false);
        }
        Ok(Reply::Done)
    }

    pub fn set_node(&mut self, command: &Command) -> Outcome {
        self.node_description = Some(command.inbox.array(0));
        for number in 1..=self.board.profile.ports {
            self.trap_local_change(number, true);
        }
        Ok(Reply::Done)
    }

    /// Whether a packet may reach a QP with that P_Key index.
    pub fn check_pkey(&mut self, packet: &Packet, index: u8) -> bool {
        let Ok(port) = self.port_mut(packet.route.port.into()) else {
            return false;
        };
        let passes = pkeys_match(port.pkey(index), packet.pkey);
        if !passes {
            port.info.count_bad_pkey();
            self.trap_bad_key(257, packet, packet.pkey.into());
        }
        passes
    }

    pub fn check_qkey(&mut self, packet: &Packet, qkey: u32) -> bool {
        let passes = packet.qkey == qkey;
        if let (false, Ok(port)) = (passes, self.port_mut(packet.route.port.into())) {
            port.info.count_bad_qkey();
            self.trap_bad_key(258, packet, packet.qkey);
        }
        passes
    }
}
