// SPDX-License-Identifier: MIT OR Apache-2.0

//! The receiving side of UD, multicast and the special QPs.

use super::completion::Completion;
use super::rules::{Headers, Link};
use super::{offload, Engine};
use crate::bytes::{Fields, MASK_24};
use crate::ip::Datagram;
use crate::packet::{Operation, Packet, Service, GRH_SIZE};
use crate::queues::Member;

const MULTICAST_QP: u32 = MASK_24;

impl Engine {
    /// Rules look for IP behind the four bytes of IPoIB.
    fn members_by_rule(&self, packet: &Packet, group: Option<[u8; 16]>) -> Vec<Member> {
        let (qp, bytes) = (packet.destination_qp, &packet.payload);
        let headers = Headers {
            link: Link::InfiniBand { qp, group },
            bytes,
            datagram: Datagram::parse(bytes, bytes.be16(0), 4),
        };
        self.rules.lookup(packet.route.port, &headers, None)
    }

    pub(super) fn receive_datagram(&mut self, packet: &Packet, is_loopback: bool) {
        let route = &packet.route;
        let targets = match (packet.destination_qp, route.destination_gid()) {
            (0, _) if route.is_management => Vec::from_iter(self.special_qp(0, route.port)),
            _ if route.is_management => Vec::new(),
            (MULTICAST_QP, Some(group)) if route.is_multicast() => {
                let members = match self.steers_by_rules() {
                    true => self.members_by_rule(packet, Some(group)),
                    false => self.queues.multicast_members(&group, false),
                };
                // On Ethernet only the source check keeps a QP's own packets out: see
                // `create_qp_lb_counter`.
                let wanted = members.into_iter().filter(|member| match route.roce {
                    Some(roce) => !(self.qp(member.qp).zip(roce.looped_by))
                        .is_some_and(|(qp, counter)| qp.refuses_loopback(true, counter)),
                    None => {
                        !(is_loopback && member.blocks_loopback && member.qp == packet.source_qp)
                    }
                });
                wanted.map(|member| member.qp).collect()
            }
            _ if route.is_multicast() => Vec::new(),
            (1, _) => Vec::from_iter(self.special_qp(1, route.port)),
            (number, _) if route.roce.is_none() && self.rules.steers_unicast_for(number) => {
                let members = self.members_by_rule(packet, None);
                members.iter().map(|member| member.qp).collect()
            }
            (number, _) => Vec::from_iter(self.special_role(number).is_none().then_some(number)),
        };
        for number in targets {
            self.deliver_datagram(number, packet);
        }
    }

    /// Checks the packet's keys, and returns the P_Key index for its completion.
    fn admit(&mut self, number: u32, packet: &Packet) -> Option<u8> {
        let qp = self.qp(number).filter(|qp| qp.can_receive())?;
        let (path, qkey) = (qp.path(), qp.qkey());
        let index = match self.special_role(number) {
            Some((0, _)) => return Some(0),
            // QP1 serves every partition of its port.
            Some(_) => self
                .ports
                .port(packet.route.port.into())
                .ok()?
                .find_pkey(packet.pkey)
                .unwrap_or(0),
            None if qp.service == Service::Datagram && path.port() == packet.route.port => {
                path.pkey_index()
            }
            None => return None,
        };
        self.counters.count_received(path.counter(), packet);
        (self.ports.check_pkey(packet, index) && self.ports.check_qkey(packet, qkey))
            .then_some(index)
    }

    fn deliver_datagram(&mut self, number: u32, packet: &Packet) {
        let Some(pkey_index) = self.admit(number, packet) else {
            return;
        };
        let srq = self.qp(number).and_then(|qp| qp.srq());
        let Some(receive) = self.take_receive(number, srq) else {
            return self.counters.count_dropped_datagram();
        };

        // Every buffer begins with room for a GRH.
        let (skip, data) = match &packet.route.grh {
            Some(grh) => (0, &[grh, &packet.payload[..]].concat()),
            None => (GRH_SIZE, &packet.payload),
        };
        if let Err(syndrome) = self.scatter(receive.who, &receive.buffers, skip, data) {
            self.complete(
                number,
                receive.cq,
                Completion::failure(number, receive.index, syndrome),
            );
            return self.fail_qp(number);
        }

        let mut completion = packet.completion(number, receive.index, skip + data.len());
        if let Operation::Send { immediate: None } = packet.operation {
            completion.entry.put32(4, pkey_index.into());
        }
        let port = self.ports.port(packet.route.port.into());
        let path_bits = port.map_or(0, |port| port.path_bits(packet.route.destination_lid));
        completion
            .entry
            .put8(8, (u8::from(packet.route.grh.is_some()) << 7) | path_bits);
        let is_ipoib =
            self.queues.memory.layout.checks_ipoib_checksums && packet.route.roce.is_none();
        if is_ipoib && self.special_role(number).is_none() {
            offload::report_checksums(&packet.payload, &mut completion.entry);
        }
        self.complete(number, receive.cq, completion);
    }
}
