// SPDX-License-Identifier: MIT OR Apache-2.0

//! Turning a request into packets: from a QP's path, an address vector, or ready-made headers.

use super::descriptor::{Action, Request};
use super::{offload, Engine, Migration, Qp};
use crate::bytes::Fields;
use crate::packet::{Operation, Packet, RoceRoute, Route, Service, GRH_SIZE};
use crate::violation::Checked;

/// BTH, DETH and ICRC, which a GRH counts as payload.
const DATAGRAM_OVERHEAD: usize = 12 + 8 + 4;

/// The card sends the LRH as it is. See `build_mlx_header` and `ib_ud_header_init`.
fn check_local_route(frame: &[u8], keeps_source_lid: bool) -> Checked {
    const PERMISSIVE_LID: u16 = 0xffff;
    let words = usize::from(frame.be16(4) & 0x7ff);
    require!(
        words == frame.len().div_ceil(4),
        Descriptor,
        "the LRH counts {words} words, and the packet has {} bytes",
        frame.len()
    );
    require!(
        keeps_source_lid || frame.be16(2) != PERMISSIVE_LID,
        Descriptor,
        "a directed-route packet would get the port's LID as its source"
    );
    Ok(())
}

/// Without a route, the message is lost.
fn over_ethernet(port: u8, roce: Option<RoceRoute>) -> Route {
    Route {
        port,
        roce,
        ..Route::default()
    }
}

impl Engine {
    /// `vector` is a QP's path or an address vector.
    fn route(&self, port: u8, service_level: u8, vector: &[u8], payload: usize) -> Option<Route> {
        let port = self.ports.port(port.into()).ok()?;
        let grh = (vector.byte(5) & 0x80 != 0).then(|| {
            let mut grh = [0; GRH_SIZE];
            grh.put32(0, (6 << 28) | (vector.be32(12) & 0x0fff_ffff));
            grh.put16(4, (payload.next_multiple_of(4) + DATAGRAM_OVERHEAD) as u16);
            grh.put(6, &[0x1b, vector.byte(11)]);
            grh.put(8, &port.gid(vector.byte(9) & 0x7f));
            grh.put(24, &vector.array::<16>(16));
            grh
        });
        Some(Route {
            port: port.number,
            source_lid: port.lid_with(vector.byte(5)),
            destination_lid: vector.be16(6),
            service_level,
            grh,
            ..Route::default()
        })
    }

    /// The fields that come from the QP alone.
    fn packet_from(
        &self,
        qp: &Qp,
        route: Route,
        request: &Request,
        payload: Vec<u8>,
    ) -> Option<Packet> {
        let mut packet = Packet::datagram(route, qp.remote_qp(), payload);
        packet.service = qp.service;
        packet.pkey = self
            .ports
            .port(route.port.into())
            .ok()?
            .pkey(qp.path().pkey_index());
        packet.source_qp = qp.number;
        packet.psn = qp.send_psn();
        packet.mtu = qp.mtu();
        packet.solicited = request.is_solicited();
        if let Action::Transmit(operation) = request.action {
            packet.operation = operation;
        }
        Some(packet)
    }

    /// Returns `None` if the request's address or headers are invalid.
    pub(super) fn address(
        &self,
        number: u32,
        descriptor: &[u8],
        request: &Request,
        payload: Vec<u8>,
    ) -> Option<Vec<Packet>> {
        let qp = self.qp(number)?;
        match qp.service {
            Service::Datagram => self.address_datagrams(qp, request, payload),
            Service::Raw => Some(vec![self.parse_headers(number, descriptor, &payload)?]),
            _ => {
                let path = qp.path();
                let route = match qp.is_roce() {
                    true => over_ethernet(path.port(), self.connected_route(qp)),
                    false => {
                        self.route(path.port(), path.service_level(), &path.0, payload.len())?
                    }
                };
                let mut packet = self.packet_from(qp, route, request, payload)?;
                packet.xrc_srq = request.flags >> 8;
                packet.migrated = qp.migration() == Migration::Migrated;
                Some(vec![packet])
            }
        }
    }

    fn address_datagrams(
        &self,
        qp: &Qp,
        request: &Request,
        mut payload: Vec<u8>,
    ) -> Option<Vec<Packet>> {
        let (vector, port) = (request.datagram, qp.path().port());
        if self.queues.memory.layout.checks_av_port && vector.byte(0) & 3 != port {
            return None;
        }
        let payloads = match request.action {
            Action::Segment {
                headers,
                segment_size,
            } => offload::segment(headers, &payload, segment_size)?,
            _ => {
                if request.wants_checksums() {
                    offload::fill_checksums(&mut payload);
                }
                vec![payload]
            }
        };
        let build = |payload: Vec<u8>| {
            let mut route = match qp.is_roce() {
                true => over_ethernet(port, self.datagram_route(qp, vector)),
                false => self.route(port, vector.byte(12) >> 4, vector, payload.len())?,
            };
            route.force_loopback = vector.byte(0) & 0x80 != 0;
            let mut packet = self.packet_from(qp, route, request, payload)?;
            packet.destination_qp = vector.be24(32);
            // A Q_Key with its top bit set stands for the QP's own.
            packet.qkey = Some(vector.be32(36))
                .filter(|qkey| qkey >> 31 == 0)
                .unwrap_or(qp.qkey());
            Some(packet)
        };
        payloads.into_iter().map(build).collect()
    }

    /// The special QPs send whole packets: LRH, GRH, BTH, DETH, payload and room for the ICRC.
    fn parse_headers(&self, number: u32, control: &[u8], frame: &[u8]) -> Option<Packet> {
        const VL15: u32 = 1 << 17;
        const KEEP_SOURCE_LID: u32 = 1 << 16;
        let port = self.ports.port(self.special_role(number)?.1.into()).ok()?;
        let (flags, has_grh) = (control.be32(8), frame.byte(1) & 3 == 3);
        let is_management = flags & VL15 != 0;
        let result = check_local_route(frame, flags & KEEP_SOURCE_LID != 0);
        self.board.journal.note(result);
        // The control segment repeats the lane, the level and the destination for the scheduler.
        let agrees = is_management == (frame.byte(0) >> 4 == 15)
            && (flags >> 8) as u8 & 0xf == frame.byte(1) >> 4
            && control.be16(12) == frame.be16(2);
        let route = Route {
            port: port.number,
            source_lid: if flags & KEEP_SOURCE_LID != 0 {
                frame.be16(6)
            } else {
                port.lid_with(frame.byte(7))
            },
            destination_lid: frame.be16(2),
            service_level: frame.byte(1) >> 4,
            is_management,
            force_loopback: flags & 1 != 0,
            grh: has_grh.then(|| frame.array(8)),
            roce: None,
        };

        let transport = frame.get(if has_grh { 8 + GRH_SIZE } else { 8 }..)?;
        let (immediate, start) = match transport.byte(0) {
            0x64 if agrees => (None, 20),
            0x65 if agrees => (Some(transport.be32(20)), 24),
            _ => return None,
        };
        let payload = transport.get(start..transport.len().checked_sub(4)?)?;
        let mut packet = Packet::datagram(route, transport.be24(4), payload.to_vec());
        packet.operation = Operation::Send { immediate };
        packet.solicited = transport.byte(1) & 0x80 != 0;
        packet.pkey = transport.be16(2);
        packet.qkey = transport.be32(12);
        packet.source_qp = transport.be24(16);
        Some(packet)
    }
}
