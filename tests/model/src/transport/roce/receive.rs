// SPDX-License-Identifier: MIT OR Apache-2.0

//! Picks RoCE out of a port's frames, puts requests together and answers them.

use super::distance;
use crate::bytes::MASK_24;
use crate::ethernet::RoceAddress;
use crate::frame::Frame;
use crate::packet::{Operation, Packet, Response, RoceRoute, Route, Service};
use crate::roce::{Answer, Body, Envelope, Place, Segment};
use crate::transport::{Engine, Qp};

#[derive(Default)]
pub struct Responder {
    /// The message so far, and in how many packets it has come.
    partial: Option<(Packet, u32)>,
    messages: u32,
    /// A gap is reported once, and then the requester must go back.
    has_refused: bool,
    /// With its PSN, since an atomic must not be done twice.
    last_atomic: Option<(u32, Vec<u8>)>,
}

impl Qp {
    fn expected_psn(&self) -> u32 {
        let packets = self
            .responder
            .partial
            .as_ref()
            .map_or(0, |partial| partial.1);
        (self.receive_psn() + packets) & MASK_24
    }
}

/// The message that `segment` begins.
fn begin(route: Route, segment: &Segment, operation: Operation, length: usize) -> Packet {
    let fetches = matches!(operation, Operation::Read { .. } | Operation::Atomic { .. });
    Packet {
        service: segment.service,
        pkey: segment.pkey,
        qkey: segment.qkey,
        source_qp: segment.other_number,
        xrc_srq: segment.other_number,
        psn: segment.psn,
        solicited: segment.solicited,
        operation,
        requested: if fetches { length } else { 0 },
        ..Packet::datagram(route, segment.destination_qp, segment.payload.clone())
    }
}

fn extend(message: &mut Packet, segment: &Segment, operation: Operation) {
    message.payload.extend(&segment.payload);
    message.solicited = segment.solicited;
    message.operation = match (message.operation, operation) {
        (Operation::Write { remote, .. }, Operation::Write { immediate, .. }) => {
            Operation::Write { remote, immediate }
        }
        _ => operation,
    };
}

impl Engine {
    /// Returns whether the frame is RoCE for this port. Any other is the host's.
    pub(in crate::transport) fn take_if_roce(
        &mut self,
        port: u8,
        frame: &Frame,
        looped_by: Option<u8>,
    ) -> bool {
        let Ok(ethernet) = self.ports.port(port.into()).map(|port| &port.ethernet) else {
            return false;
        };
        let udp_port =
            Some(self.roce_udp_port).filter(|port| *port != 0 && ethernet.settings.takes_roce_v2);
        let is_ours =
            frame.is_multicast() || ethernet.filters.macs.contains_key(&frame.destination());
        let envelope = (is_ours && self.board.profile.roce_version() > 0)
            .then(|| Envelope::parse(frame, udp_port));
        let Some(envelope) = envelope.flatten() else {
            return false;
        };
        let address = RoceAddress {
            gid: envelope.route.destination,
            is_v2: envelope.route.udp_source.is_some(),
        };
        let mut stats = self.board.journal.stats();
        if frame.has_bad_fcs || !envelope.has_good_crc(frame) {
            stats.roce.bad_crc += 1;
        } else if frame.is_multicast() || ethernet.gids.used().any(|own| *own == address) {
            stats.roce.received += u64::from(looped_by.is_none());
            stats.roce.version_2 += u64::from(address.is_v2);
            stats.roce.tagged += u64::from(envelope.route.tag.is_some());
            drop(stats);
            let route = Route {
                port,
                grh: Some(envelope.grh(frame)),
                roce: Some(RoceRoute {
                    looped_by,
                    ..envelope.route
                }),
                ..Route::default()
            };
            Segment::parse(&frame.bytes[envelope.transport])
                .and_then(|segment| self.receive_segment(route, &segment));
        }
        true
    }

    fn receive_segment(&mut self, route: Route, segment: &Segment) -> Option<()> {
        if segment.service != Service::Datagram {
            let qp = self.qp(segment.destination_qp)?;
            let filters = &self.ports.port(route.port.into()).ok()?.ethernet.filters;
            let vlan = route.roce?.tag.map_or(0, |tag| tag & 0xfff);
            (qp.is_roce() && qp.can_receive() && qp.service == segment.service).then_some(())?;
            (qp.path().leads_along(&route) && qp.path().vlan_id(filters) == Some(vlan))
                .then_some(())?;
        }
        match segment.body {
            Body::Answer(answer, _) => self.hear_answer(answer, segment),
            Body::Request {
                operation,
                length,
                place,
            } if segment.service == Service::Datagram => {
                (place.is_first && place.is_last).then_some(())?;
                self.receive_datagram(&begin(route, segment, operation, length), false);
                Some(())
            }
            Body::Request {
                operation,
                place,
                length,
            } => {
                let qp = self.qp(segment.destination_qp)?;
                let message = Packet {
                    source_qp: qp.remote_qp(),
                    mtu: match place.is_last {
                        true => qp.mtu().max(segment.payload.len()),
                        false => segment.payload.len().max(1),
                    },
                    ..begin(route, segment, operation, length)
                };
                self.receive_request(message, place, segment)
            }
        }
    }

    /// `alone` is the message if it begins with this packet.
    fn receive_request(&mut self, alone: Packet, place: Place, segment: &Segment) -> Option<()> {
        let (number, psn) = (segment.destination_qp, segment.psn);
        let qp = self.qp_mut(number)?;
        if !qp.service.is_reliable() && place.is_first {
            qp.responder.partial = None;
            qp.set_receive_psn(psn);
        }
        match distance(qp.expected_psn(), psn) {
            0 => qp.responder.has_refused = false,
            ..0 => return self.answer_again(&alone, segment),
            _ if std::mem::replace(&mut qp.responder.has_refused, true) => return None,
            _ => {
                let expected = qp.expected_psn();
                self.counters.count_out_of_sequence(false);
                return self.answer(number, expected, Answer::OutOfSequence, &[]);
            }
        }

        let (message, earlier) = match (qp.responder.partial.take(), place.is_first) {
            (None, true) => (alone, 0),
            (Some((mut message, packets)), false) => {
                extend(&mut message, segment, alone.operation);
                (message, packets)
            }
            _ => return None,
        };
        if place.is_last {
            return self.finish_message(message, earlier, segment);
        }
        qp.responder.partial = Some((message, earlier + 1));
        segment.wants_answer.then_some(())?;
        self.answer(number, psn, Answer::Acknowledge, &[])
    }

    /// `last` is the packet that has completed `message`, after `earlier` others.
    fn finish_message(&mut self, mut message: Packet, earlier: u32, last: &Segment) -> Option<()> {
        let (number, psn) = (last.destination_qp, last.psn);
        let response = self.receive(&message, false);
        let responder = &mut self.qp_mut(number)?.responder;
        match response {
            Response::Acknowledge { data, .. } => {
                responder.messages += 1;
                if let Operation::Atomic { .. } = message.operation {
                    responder.last_atomic = Some((psn, data.clone()));
                }
                self.acknowledge(&message, psn, data)
            }
            // A buffer is taken only now, so it is the last packet that must come again.
            Response::NotReady { timer } => {
                message
                    .payload
                    .truncate(message.payload.len() - last.payload.len());
                responder.partial = (earlier > 0).then_some((message, earlier));
                responder.has_refused = true;
                self.answer(number, psn, Answer::NotReady { timer }, &[])
            }
            Response::Refuse(syndrome) => self.answer(number, psn, Answer::Refuse(syndrome), &[]),
            Response::Silence | Response::OutOfSequence => None,
        }
    }

    /// For a packet that has come before.
    fn answer_again(&mut self, request: &Packet, segment: &Segment) -> Option<()> {
        let (number, psn) = (segment.destination_qp, segment.psn);
        let qp = self.qp_mut(number)?;
        match request.operation {
            Operation::Read { .. } => {
                let resume = qp.receive_psn();
                qp.set_receive_psn(psn);
                let response = self.receive(request, false);
                self.qp_mut(number)?.set_receive_psn(resume);
                match response {
                    Response::Acknowledge { data, .. } => self.acknowledge(request, psn, data),
                    _ => None,
                }
            }
            Operation::Atomic { .. } => {
                let (_, old) = qp
                    .responder
                    .last_atomic
                    .clone()
                    .filter(|last| last.0 == psn)?;
                self.acknowledge(request, psn, old)
            }
            _ => {
                segment.wants_answer.then_some(())?;
                self.answer(number, psn, Answer::Acknowledge, &[])
            }
        }
    }

    fn acknowledge(&mut self, request: &Packet, psn: u32, mut data: Vec<u8>) -> Option<()> {
        let number = request.destination_qp;
        match request.operation {
            Operation::Read { .. } => {
                Place::cut(&data, request.mtu)
                    .zip(psn..)
                    .try_for_each(|((place, piece), psn)| {
                        self.answer(number, psn, Answer::Read(place), piece)
                    })
            }
            Operation::Atomic { .. } => {
                self.swap_for_host(&mut data);
                self.answer(number, psn, Answer::Atomic, &data)
            }
            _ => self.answer(number, psn, Answer::Acknowledge, &[]),
        }
    }

    /// Along the QP's own path, as a card does.
    fn answer(&mut self, number: u32, psn: u32, answer: Answer, payload: &[u8]) -> Option<()> {
        let qp = self.qp(number).filter(|qp| qp.service.is_reliable())?;
        let port = self.ports.port(qp.path().port().into()).ok()?;
        let segment = Segment {
            service: qp.service,
            pkey: port.pkey(qp.path().pkey_index()),
            destination_qp: qp.remote_qp(),
            psn: psn & MASK_24,
            solicited: false,
            wants_answer: false,
            qkey: 0,
            other_number: 0,
            body: Body::Answer(answer, qp.responder.messages),
            payload: payload.to_vec(),
        };
        self.send_segment(number, &self.connected_route(qp)?, &segment);
        Some(())
    }
}
