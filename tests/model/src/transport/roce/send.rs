// SPDX-License-Identifier: MIT OR Apache-2.0

//! From a message to frames, and from the answering frames to its completion.

use super::distance;
use crate::bytes::Fields;
use crate::frame::Frame;
use crate::packet::{Operation, Packet, Response, RoceRoute};
use crate::roce::{seal, Answer, Envelope, Segment, CRC_SIZE};
use crate::transport::ethernet::{loopback_address, FORCE_LOOPBACK};
use crate::transport::rules::Kind;
use crate::transport::{Engine, Qp};
use crate::violation::Checked;

/// `ROCE_V2_UDP_DPORT`.
const STANDARD_UDP_PORT: u16 = 4791;

/// A frame that the fabric has yet to carry.
pub struct RoceFrame {
    pub port: u8,
    pub frame: Frame,
    /// If it goes back into its port, the counter of the QP that sent it.
    pub looped_by: Option<u8>,
}

/// The reliable message that is on its way.
pub struct Awaited {
    operation: Operation,
    first_psn: u32,
    packets: i32,
    /// The packets of a read's answer so far, and their data.
    answered: i32,
    data: Vec<u8>,
}

impl Awaited {
    /// What `segment` concludes, if anything.
    fn hear(&mut self, answer: Answer, segment: &Segment) -> Option<Response> {
        let position = distance(self.first_psn, segment.psn);
        let is_ours = (0..self.packets).contains(&position);
        let is_done = match (answer, self.operation) {
            (Answer::NotReady { timer }, _) => {
                return is_ours.then_some(Response::NotReady { timer })
            }
            (Answer::OutOfSequence, _) => return Some(Response::OutOfSequence),
            (Answer::Refuse(syndrome), _) => return is_ours.then_some(Response::Refuse(syndrome)),
            (Answer::Read(_), Operation::Read { .. })
            | (Answer::Atomic, Operation::Atomic { .. })
                if position == self.answered =>
            {
                self.data.extend(&segment.payload);
                self.answered += 1;
                self.answered == self.packets
            }
            (_, Operation::Read { .. } | Operation::Atomic { .. }) => false,
            _ => position + 1 >= self.packets,
        };
        is_done.then(|| Response::Acknowledge {
            data: std::mem::take(&mut self.data),
            migrated: true,
        })
    }
}

impl Engine {
    pub fn take_roce_frame(&mut self) -> Option<RoceFrame> {
        self.roce_frames.pop_front()
    }

    /// A frame for one of the port's own addresses stays inside, and multicast does both.
    fn emit(&mut self, number: u32, frame: Frame, must_stay: bool) -> Option<()> {
        let path = self.qp(number)?.path();
        let port = self.ports.port_mut(path.port().into()).ok()?;
        let is_open = port.is_open_for_ethernet();
        let ethernet = &mut port.ethernet;
        let is_giant = frame.wire_length() > ethernet.settings.longest_frame.into();
        let stays = must_stay || ethernet.filters.macs.contains_key(&frame.destination());
        let leaves = !stays && ethernet.link.is_up();
        if leaves {
            ethernet.statistics.count_sent(&frame, is_giant);
        }
        (is_open && !is_giant).then_some(())?;

        let (port, counter) = (path.port(), path.counter());
        if stays || frame.is_multicast() {
            let (frame, looped_by) = (frame.clone(), Some(counter));
            self.roce_frames.push_back(RoceFrame {
                port,
                frame,
                looped_by,
            });
        }
        if leaves {
            self.board.journal.capture(port, &frame);
            self.board.journal.stats().roce.sent += 1;
            self.mirror_frame(port, &frame, Kind::SendMirror);
            self.roce_frames.push_back(RoceFrame {
                port,
                frame,
                looped_by: None,
            });
        }
        Some(())
    }

    pub(super) fn send_segment(&mut self, number: u32, route: &RoceRoute, segment: &Segment) {
        if let Some(frame) = seal(route, self.roce_udp_port, &segment.to_bytes()) {
            self.emit(number, frame, false);
        }
    }

    /// Queues the frames of a message. [`Self::end_roce_message`] follows once they are carried.
    pub(in crate::transport) fn send_roce_message(&mut self, number: u32, message: &Packet) {
        if let Some(qp) = self.qp_mut(number) {
            qp.requester.awaited = Some(Awaited {
                operation: message.operation,
                first_psn: message.psn,
                packets: (message.next_psn() - message.psn) as i32,
                answered: 0,
                data: Vec::new(),
            });
        }
        if let Some(route) = &message.route.roce {
            Segment::cut(message).for_each(|segment| self.send_segment(number, route, &segment));
        }
    }

    /// If no answer has come at once, the QP waits for one until its timeout.
    pub fn end_roce_message(&mut self, number: u32) {
        if self
            .qp(number)
            .is_some_and(|qp| qp.requester.awaited.is_some())
        {
            self.handle_response(number, Response::Silence);
        }
    }

    pub(super) fn hear_answer(&mut self, answer: Answer, segment: &Segment) -> Option<()> {
        let number = segment.destination_qp;
        let requester = &mut self.qp_mut(number)?.requester;
        let mut response = requester.awaited.as_mut()?.hear(answer, segment)?;
        requester.stop_awaiting();
        if let (Answer::Atomic, Response::Acknowledge { data, .. }) = (answer, &mut response) {
            self.swap_for_host(data);
        }
        self.handle_response(number, response);
        self.schedule(number);
        Some(())
    }

    /// Between an atomic's operand in memory and on the cable.
    pub(super) fn swap_for_host(&self, operand: &mut [u8]) {
        if !self.queues.memory.layout.big_endian_host {
            operand.reverse();
        }
    }

    /// See `build_mlx_header`. The card adds only the CRC, by the rule of the QP's version.
    fn finish_frame(qp: &Qp, control: &[u8], bytes: Vec<u8>) -> Checked<Frame> {
        let (length, mut frame) = (bytes.len(), Frame::new(bytes, None));
        let envelope = Envelope::parse(&frame, Some(STANDARD_UDP_PORT))
            .filter(|envelope| envelope.transport.end + CRC_SIZE == length)
            .ok_or_else(|| violation!(Descriptor, "its headers are not those of a RoCE packet"))?;
        require!(
            envelope.route.udp_source.is_some() == qp.is_roce_v2(),
            Descriptor,
            "QP {:#x} is set up for the other version of RoCE",
            qp.number
        );
        require!(
            loopback_address(control) == frame.destination()
                && envelope
                    .route
                    .tag
                    .is_none_or(|tag| control.be16(4) == tag & 0xe000),
            Descriptor,
            "the control segment does not repeat the destination and the priority"
        );
        envelope.fill_crc(&mut frame);
        Ok(frame)
    }

    /// For QP1 and its twin for version 2, whose descriptors hold whole frames.
    pub(in crate::transport) fn send_roce_frame(
        &mut self,
        number: u32,
        control: &[u8],
        bytes: Vec<u8>,
    ) -> Option<()> {
        let qp = self.qp(number)?;
        let frame = self
            .board
            .journal
            .note(Self::finish_frame(qp, control, bytes))?;
        self.counters.count_sent_frame(qp.path().counter(), &frame);
        self.emit(number, frame, control.be32(8) & FORCE_LOOPBACK != 0);
        Some(())
    }
}
