// SPDX-License-Identifier: MIT OR Apache-2.0

//! Traps. Firmware hands them to the host on QP0, from LID 0, and the driver sends them on.

use super::port_info::PortState;
use super::subnet::NOTICE;
use super::{subnet_mad, Mad, Notice, Ports, TRAP};
use crate::bytes::Fields;
use crate::packet::{Packet, Route};
use std::time::Duration;

const KEY_TRAP_INTERVAL: Duration = Duration::from_secs(1);

impl Ports {
    /// Puts an SMP into the receive queue of a port's QP0.
    pub(super) fn deliver_smp(&mut self, port: u8, source_lid: u16, mut mad: Mad) {
        let Ok(destination_lid) = self.port(port.into()).map(|port| port.info.lid()) else {
            return;
        };
        mad.put32(12, self.board.ticks() as u32); // the transaction id
        let route = Route {
            port,
            source_lid,
            destination_lid,
            is_management: true,
            ..Route::default()
        };
        self.notices
            .push_back(Notice::Smp(Packet::datagram(route, 0, mad.to_vec()).into()));
    }

    fn trap(&mut self, port: u8, kind: u8, number: u16, details: &[u8]) {
        const GENERIC: u8 = 0x80;
        let Some(info) = self
            .port(port.into())
            .ok()
            .map(|port| &port.info)
            .filter(|info| info.state == PortState::Active && info.sm_lid() != 0)
        else {
            return;
        };
        let mut notice = [0; 64];
        notice.put(0, &[GENERIC | kind, 0, 0, 1]); // produced by a channel adapter
        notice.put16(4, number);
        notice.put16(6, info.lid());
        notice.put(10, details);
        let mut mad = subnet_mad(TRAP, NOTICE, 0, &notice);
        mad.put64(24, info.mkey());
        self.deliver_smp(port, 0, mad);
    }

    /// Trap 144: the capability mask or the node description has changed.
    pub(super) fn trap_local_change(&mut self, number: u8, is_description: bool) {
        const INFORMATIONAL: u8 = 4;
        let Ok(port) = self.port(number.into()) else {
            return;
        };
        let mut details = [0; 12];
        details.put16(2, port.info.lid());
        details.put8(5, is_description.into());
        details.put32(6, port.info.capabilities());
        details.put16(10, is_description.into());
        self.trap(number, INFORMATIONAL, 144, &details);
    }

    /// Trap 257 for a P_Key, or 258 for a Q_Key.
    pub(super) fn trap_bad_key(&mut self, trap: u16, packet: &Packet, key: u32) {
        const SECURITY: u8 = 2;
        let (now, route) = (self.board.clock.now(), &packet.route);
        let Some(port) = self
            .port_mut(route.port.into())
            .ok()
            .filter(|port| port.next_key_trap <= now)
        else {
            return;
        };
        port.next_key_trap = now + KEY_TRAP_INTERVAL;
        let mut details = [0; 18];
        details.put16(2, route.source_lid);
        details.put16(4, route.destination_lid);
        details.put32(6, key);
        details.put32(
            10,
            (u32::from(route.service_level) << 28) | packet.source_qp,
        );
        details.put32(14, packet.destination_qp);
        self.trap(route.port, SECURITY, trap, &details);
    }
}
