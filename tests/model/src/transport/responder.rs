// SPDX-License-Identifier: MIT OR Apache-2.0

//! The receiving side of the connected services.

use super::completion::{Completion, Receive};
use super::{Engine, Migration, Qp, QpState};
use crate::bytes::Fields;
use crate::memory::{Access, Accessor, Extent};
use crate::packet::{Atomic, Operation, Packet, Remote, Response, Service, Syndrome};
use crate::queues::{Event, EventKind, Srq};
use crate::violation::Checked;

enum Rejection {
    NotReady,
    /// No descriptor is involved, so an event tells the owner.
    Request(Syndrome),
    /// The descriptor completes with this error.
    Receive(Receive, Syndrome),
}

/// Where a message lands.
#[derive(Clone, Copy)]
struct Target {
    who: Accessor,
    srq: Option<u32>,
}

const INVALID: Rejection = Rejection::Request(Syndrome::RemoteInvalidRequest);

impl Packet {
    /// The completion that this packet causes in a receive queue.
    pub(super) fn completion(&self, qp: u32, index: u16, length: usize) -> Completion {
        let (opcode, word) = match self.operation {
            Operation::Write { immediate, .. } => (0, immediate),
            Operation::Send {
                immediate: Some(word),
            } => (2, Some(word)),
            Operation::SendInvalidate { key } => (3, Some(key)),
            _ => (1, None),
        };
        let mut completion = Completion::new(qp, index, opcode, length);
        completion.solicited = self.solicited;
        completion.entry.put32(4, word.unwrap_or(0));
        completion.entry.put32(
            8,
            if self.service == Service::Extended {
                self.xrc_srq
            } else {
                self.source_qp
            },
        );
        if let Some(roce) = self.route.roce {
            const HAS_TAG: u8 = 0x20;
            completion.entry[0] |= roce.tag.map_or(0, |_| HAS_TAG);
            completion.entry.put16(12, roce.tag.unwrap_or(0));
            completion.entry.put(14, &roce.source_mac);
        } else {
            completion.entry.put8(12, self.route.service_level << 4);
            completion.entry.put16(14, self.route.source_lid);
        }
        completion
    }
}

impl Engine {
    /// Takes a packet that has arrived at its port.
    pub fn receive(&mut self, packet: &Packet, is_loopback: bool) -> Response {
        if packet.service == Service::Datagram {
            self.receive_datagram(packet, is_loopback);
            return Response::Silence;
        }
        self.receive_connected(packet).unwrap_or(Response::Silence)
    }

    fn receive_connected(&mut self, packet: &Packet) -> Option<Response> {
        let number = packet.destination_qp;
        self.qp(number)
            .filter(|qp| qp.can_receive() && qp.service == packet.service)?;
        self.follow_migration(number, packet);
        let qp = self.qp(number).filter(|qp| {
            qp.remote_qp() == packet.source_qp && qp.path().leads_along(&packet.route)
        })?;
        let path = qp.path();
        if !self.ports.check_pkey(packet, path.pkey_index()) {
            return None;
        }
        self.counters.count_received(path.counter(), packet);

        let qp = self.qp_mut(number)?;
        let is_reliable = qp.service != Service::Unreliable;
        if is_reliable && packet.psn != qp.receive_psn() {
            self.counters.count_out_of_sequence(false);
            return Some(Response::OutOfSequence);
        }
        if qp.state == QpState::ReadyToReceive && !std::mem::replace(&mut qp.has_received, true) {
            self.queues
                .raise(Event::about(EventKind::CommunicationEstablished, number));
        }

        let result = self
            .target(self.qp(number)?, packet)
            .and_then(|target| self.serve(target, packet));
        let qp = self.qp_mut(number)?;
        match result {
            Ok(data) => {
                qp.set_receive_psn(packet.next_psn());
                Some(Response::Acknowledge {
                    data,
                    migrated: qp.migration() == Migration::Migrated,
                })
            }
            Err(Rejection::Receive(receive, syndrome)) => {
                let mut completion = Completion::failure(number, receive.index, syndrome);
                completion.entry.put32(8, packet.xrc_srq);
                self.complete(number, receive.cq, completion);
                self.fail_qp(number);
                let is_too_long = syndrome == Syndrome::LocalLength;
                Some(Response::Refuse(if is_too_long {
                    Syndrome::RemoteInvalidRequest
                } else {
                    Syndrome::RemoteOperation
                }))
            }
            Err(_) if !is_reliable => None,
            Err(Rejection::NotReady) => {
                let timer = qp.rnr_timer();
                self.counters.count_not_ready(false);
                Some(Response::NotReady { timer })
            }
            Err(Rejection::Request(syndrome)) => {
                self.counters.count_error(false, syndrome as u8);
                let is_access = syndrome == Syndrome::RemoteAccess;
                self.fail_qp_with(
                    number,
                    if is_access {
                        EventKind::AccessViolation
                    } else {
                        EventKind::InvalidRequest
                    },
                );
                Some(Response::Refuse(syndrome))
            }
        }
    }

    /// Checks the request against the QP.
    fn target(&self, qp: &Qp, packet: &Packet) -> Result<Target, Rejection> {
        let has_room = packet.earlier_reads < qp.responder_depth();
        let enabled = match packet.operation {
            Operation::Write { .. } => qp.allows_writes(),
            Operation::Read { .. } => qp.allows_reads() && has_room,
            Operation::Atomic { remote, .. } => {
                qp.allows_atomics() && has_room && remote.address % 8 == 0
            }
            Operation::Send { .. } | Operation::SendInvalidate { .. } => true,
        };
        let length = packet.payload.len().max(packet.requested);
        let mtus_clash = packet.mtu != qp.mtu() && length > packet.mtu.min(qp.mtu());
        if !enabled || mtus_clash {
            return Err(INVALID);
        }
        let mut target = Target {
            who: qp.accessor(),
            srq: qp.srq(),
        };
        if qp.service == Service::Extended {
            let in_domain = |srq: &&Srq| {
                srq.xrc()
                    .is_some_and(|(domain, _)| domain == qp.xrc_domain())
            };
            target.who.pd = self
                .queues
                .srqs
                .get(&packet.xrc_srq)
                .filter(in_domain)
                .ok_or(INVALID)?
                .pd();
            target.srq = Some(packet.xrc_srq);
        }
        Ok(target)
    }

    /// Returns the data that the response carries.
    fn serve(&mut self, target: Target, packet: &Packet) -> Result<Vec<u8>, Rejection> {
        let (who, payload) = (target.who, &packet.payload);
        let mut data = Vec::new();
        match packet.operation {
            Operation::Send { .. } | Operation::SendInvalidate { .. } => {
                let receive = self
                    .take_receive(who.qp, target.srq)
                    .ok_or(Rejection::NotReady)?;
                let mut result = self.scatter(receive.who, &receive.buffers, 0, payload);
                if let (Ok(()), Operation::SendInvalidate { key }) = (result, packet.operation) {
                    result = self
                        .queues
                        .memory
                        .invalidate(who, key, true)
                        .map_err(|error| self.blame(error, Syndrome::LocalProtection));
                }
                if let Err(syndrome) = result {
                    return Err(Rejection::Receive(receive, syndrome));
                }
                self.complete(
                    who.qp,
                    receive.cq,
                    packet.completion(who.qp, receive.index, payload.len()),
                );
            }
            Operation::Write { remote, immediate } => {
                let extents =
                    self.resolve_remote(who, Access::RemoteWrite, remote, payload.len())?;
                let receive = immediate
                    .map(|_| {
                        self.take_receive(who.qp, target.srq)
                            .ok_or(Rejection::NotReady)
                    })
                    .transpose()?;
                let result = self.queues.memory.write_extents(&extents, payload);
                self.check_dma(result)?;
                if let Some(receive) = receive {
                    self.complete(
                        who.qp,
                        receive.cq,
                        packet.completion(who.qp, receive.index, payload.len()),
                    );
                }
            }
            Operation::Read { remote } => {
                let extents =
                    self.resolve_remote(who, Access::RemoteRead, remote, packet.requested)?;
                data.reserve(packet.requested);
                let result = self.queues.memory.read_extents(&extents, &mut data);
                self.check_dma(result)?;
            }
            Operation::Atomic { remote, atomic } => {
                let extents = self.resolve_remote(who, Access::Atomic, remote, 8)?;
                let result = self.apply_atomic(&extents, atomic, &mut data);
                self.check_dma(result)?;
            }
        }
        Ok(data)
    }

    /// An empty access needs no key.
    fn resolve_remote(
        &mut self,
        who: Accessor,
        access: Access,
        remote: Remote,
        length: usize,
    ) -> Result<Vec<Extent>, Rejection> {
        let mut extents = Vec::new();
        if length > 0 {
            let result = self.queues.memory.resolve(
                who,
                access,
                remote.key,
                remote.address,
                length,
                &mut extents,
            );
            result
                .map_err(|error| Rejection::Request(self.blame(error, Syndrome::RemoteAccess)))?;
        }
        Ok(extents)
    }

    fn check_dma(&mut self, result: Checked) -> Result<(), Rejection> {
        self.board
            .journal
            .note(result)
            .ok_or(Rejection::Request(Syndrome::RemoteOperation))
    }

    /// Memory holds the operand in the byte order that INIT_HCA gave for the host.
    fn apply_atomic(&self, extents: &[Extent], atomic: Atomic, old: &mut Vec<u8>) -> Checked {
        self.queues.memory.read_extents(extents, old)?;
        let new = if self.queues.memory.layout.big_endian_host {
            atomic.apply(old.be64(0)).to_be_bytes()
        } else {
            atomic.apply(u64::from_le_bytes(old.array(0))).to_le_bytes()
        };
        self.queues.memory.write_extents(extents, &new)
    }
}
