// SPDX-License-Identifier: MIT OR Apache-2.0

//! From a send descriptor to frames on the cable, or back into the port.

use super::tunnel::Tunnel;
use crate::bytes::Fields;
use crate::ethernet::Discard;
use crate::frame::{datagram_in, Frame, FrameFault, Mac, Tag, C_TAG, S_TAG};
use crate::ip::Checksums;
use crate::memory::AccessError;
use crate::packet::{Operation, Service, Syndrome};
use crate::transport::descriptor::{Action, Data, Request};
use crate::transport::rules::Kind;
use crate::transport::{Engine, Qp};
use crate::violation::{Checked, Rule, Violation};

/// `GSO_MAX_SIZE`, which `mlx4_en` allows whatever QUERY_DEV_CAP says.
const LONGEST_MESSAGE: usize = 8 << 16;
/// `MIN_PKT_LEN`, to which `build_inline_wqe` pads.
const SHORTEST_INLINE: usize = 17;

pub const FORCE_LOOPBACK: u32 = 1 << 0;
const HEADER_CHECKSUM: u32 = 1 << 4;
const TRANSPORT_CHECKSUM: u32 = 1 << 5;
/// In the word with the opcode.
const INNER_HEADER_CHECKSUM: u32 = 1 << 28;
const INNER_TRANSPORT_CHECKSUM: u32 = 1 << 27;

/// Why a descriptor fails, and what a program is told of that.
struct Mistake(Violation, Syndrome);

impl From<Violation> for Mistake {
    fn from(violation: Violation) -> Self {
        Self(violation, Syndrome::LocalOperation)
    }
}

/// Frames for the other end of a port's cable.
pub struct Transmission {
    pub port: u8,
    pub frames: Vec<Frame>,
}

/// The address in a control segment, by which the card decides on loopback. Where `mlx4_en` wants
/// none, it leaves whatever an older descriptor had in the last four bytes.
pub fn loopback_address(control: &[u8]) -> Mac {
    let mut address = [0; 6];
    address.put(0, &control[8..10]);
    address.put(2, &control[12..16]);
    address
}

fn segment(
    headers: &[u8],
    payload: &[u8],
    size: usize,
    wanted: Checksums,
) -> Checked<Vec<Vec<u8>>> {
    // `mlx4_en_xmit` copies all headers, and nothing else.
    let header_end = |tcp: usize| tcp + 4 * usize::from(headers.byte(tcp + 12) >> 4);
    datagram_in(headers)
        .filter(|datagram| header_end(datagram.transport) == headers.len())
        .and_then(|datagram| datagram.segment(headers, payload, size, wanted))
        .ok_or_else(|| violation!(Descriptor, "its LSO headers do not end with that of TCP"))
}

/// `tunnel` comes with the checksums that are wanted within it.
fn cut_into_frames(
    request: &Request,
    mut payload: Vec<u8>,
    tunnel: Option<(Tunnel, Checksums)>,
) -> Checked<Vec<Vec<u8>>> {
    let checksums = Checksums {
        header: request.flags & HEADER_CHECKSUM != 0,
        transport: request.flags & TRANSPORT_CHECKSUM != 0,
    };
    let Action::Segment {
        headers,
        segment_size,
    } = request.action
    else {
        if let Some((tunnel, inner)) = tunnel {
            tunnel.fill_inner_checksums(&mut payload, inner);
        }
        let datagram = datagram_in(&payload);
        if let Some((datagram, end)) = datagram.zip(datagram.and_then(|it| it.end(&payload))) {
            datagram.fill_checksums(&mut payload[..end], checksums);
        }
        return Ok(vec![payload]);
    };
    let Some((tunnel, inner)) = tunnel else {
        return segment(headers, &payload, segment_size, checksums);
    };
    let segments = segment(&headers[tunnel.start..], &payload, segment_size, inner)?;
    Ok(tunnel.wrap(headers, segments, checksums))
}

impl Engine {
    fn tag_to_insert(&self, control: &[u8]) -> Checked<Option<Tag>> {
        let protocol = match control.byte(6) >> 6 {
            0 => return Ok(None),
            1 => C_TAG,
            2 if self.board.profile.ethernet.s_tags => S_TAG,
            _ => return Err(violation!(Descriptor, "this card inserts no such tag")),
        };
        Ok(Some(Tag {
            protocol,
            control: control.be16(4),
        }))
    }

    /// `mlx4_en_xmit` asks for inner checksums in any kind of tunnel, even one that the card lacks.
    fn tunnel_to_offload(
        &self,
        port: u8,
        control: &[u8],
        headers: &[u8],
    ) -> Option<(Tunnel, Checksums)> {
        let wanted = Checksums {
            header: control.be32(0) & INNER_HEADER_CHECKSUM != 0,
            transport: control.be32(0) & INNER_TRANSPORT_CHECKSUM != 0,
        };
        (wanted.header || wanted.transport).then_some(())?;
        Some((self.tunnel_in(port, headers)?, wanted))
    }

    fn build_frames(&self, qp: &Qp, descriptor: &[u8]) -> Result<Vec<Frame>, Mistake> {
        let request = Request::parse(descriptor, Service::Ethernet)
            .map_err(|_| violation!(Descriptor, "it is malformed"))?;
        let is_segmented = match request.action {
            Action::Transmit(Operation::Send { immediate: None }) => false,
            Action::Segment { .. } => true,
            _ => return Err(violation!(Descriptor, "its opcode is not for Ethernet").into()),
        };
        let length = request.length();
        let is_inline = |data: &Data| matches!(data, Data::Inline(_));
        let is_inline = !is_segmented && request.data.iter().all(is_inline);
        if length > LONGEST_MESSAGE || (is_inline && length < SHORTEST_INLINE) {
            let violation = violation!(Descriptor, "it holds {length} bytes");
            return Err(Mistake(violation, Syndrome::LocalLength));
        }
        let payload = self
            .gather(qp.accessor(), &request)
            .map_err(|error| match error {
                AccessError::Denied => violation!(Descriptor, "its key gives no access"),
                AccessError::Violated(violation) => violation,
            })
            .map_err(|violation| Mistake(violation, Syndrome::LocalProtection))?;
        let tag = self.tag_to_insert(descriptor)?;
        let headers = match request.action {
            Action::Segment { headers, .. } => headers,
            _ => &payload,
        };
        let tunnel = self.tunnel_to_offload(qp.path().port(), descriptor, headers);
        let frames = cut_into_frames(&request, payload, tunnel)?.into_iter();
        let frames = frames.map(|bytes| Frame::new(bytes, tag)).collect();

        let counts = &mut self.board.journal.stats().ethernet;
        counts.inline += u64::from(is_inline);
        counts.segmented += u64::from(is_segmented);
        counts.checksummed += u64::from(request.flags & TRANSPORT_CHECKSUM != 0);
        counts.tunnel_checksummed += u64::from(tunnel.is_some());
        counts.tunnel_segmented += u64::from(tunnel.is_some() && is_segmented);
        counts.tags_inserted += u64::from(tag.is_some());
        Ok(frames)
    }

    /// Returns the frame if it goes on to the cable.
    fn switch_frame(&mut self, number: u32, control: &[u8], frame: Frame) -> Option<Frame> {
        let path = self.qp(number)?.path();
        let port = self.ports.port(path.port().into()).ok()?;
        let (is_open, has_link) = (port.is_open_for_ethernet(), port.ethernet.link.is_up());
        let is_giant = frame.wire_length() > port.ethernet.settings.longest_frame.into();
        let is_switched =
            loopback_address(control) == frame.destination() && self.board.profile.late_firmware;
        let stays = control.be32(8) & FORCE_LOOPBACK != 0
            || (is_switched && !frame.is_multicast() && !self.listeners(port, &frame).is_empty());
        let loops = is_open && !is_giant && (stays || (is_switched && frame.is_multicast()));
        let leaves = has_link && !is_giant && !stays;

        let statistics = &mut self.ports.ethernet_mut(path.port().into()).ok()?.statistics;
        if leaves || is_giant {
            statistics.count_sent(&frame, is_giant);
        } else if !loops {
            statistics.count_discard(Discard::NotSent);
        }
        if loops {
            statistics.count_looped(&frame);
            self.accept_frame(path.port(), &frame, Some(path.counter()));
        }
        if leaves {
            self.board.journal.capture(path.port(), &frame);
            self.mirror_frame(path.port(), &frame, Kind::SendMirror);
        }
        self.counters.count_sent_frame(path.counter(), &frame);
        let counts = &mut self.board.journal.stats().ethernet;
        counts.sent += u64::from(leaves);
        if let Some(priority) = path.forced_priority() {
            counts.by_priority[usize::from(path.port() - 1)][usize::from(priority)] += 1;
        }
        counts.looped += u64::from(loops);
        counts.not_sent += u64::from(!leaves && !loops);
        leaves.then_some(frame)
    }

    /// Does a descriptor's work. A mistake in an interface's ring is a violation as well.
    /// Returns `None` if a test has stalled the queue.
    pub(in crate::transport) fn send_frames(
        &mut self,
        number: u32,
        descriptor: &[u8],
    ) -> Option<Result<Transmission, Syndrome>> {
        use FrameFault::{SendError, SendStall};
        let qp = self.qp(number).filter(|qp| !qp.ethernet.is_stalled)?;
        let (port, counter) = (qp.path().port(), qp.send.next);
        let applies = |fault| matches!(fault, SendError | SendStall);
        let fault = self.board.frame_faults.lock().take(port, applies);
        let frames = match fault {
            Some(SendError) => return Some(Err(Syndrome::LocalOperation)),
            Some(_) => {
                self.qp_mut(number)?.ethernet.is_stalled = true;
                return None;
            }
            None => self.build_frames(qp, descriptor),
        };
        let frames = match frames {
            Ok(frames) => frames,
            Err(Mistake(violation, syndrome))
                if !qp.is_netdevs && violation.rule == Rule::Descriptor =>
            {
                return Some(Err(syndrome));
            }
            Err(Mistake(mut violation, _)) => {
                violation.detail = format!(
                    "send descriptor {counter} of QP {number:#x}: {}",
                    violation.detail
                );
                self.board.journal.violate(violation);
                return Some(Err(Syndrome::LocalOperation));
            }
        };
        let frames = frames
            .into_iter()
            .filter_map(|frame| self.switch_frame(number, descriptor, frame))
            .collect();
        Some(Ok(Transmission { port, frames }))
    }

    /// The descriptor index for a send completion, which a test may have asked to be wrong.
    pub(in crate::transport) fn reported_index(&self, number: u32, index: u16) -> u16 {
        let applies = |fault| matches!(fault, FrameFault::SendIndex(_));
        let qp = self.qp(number).filter(|qp| qp.is_ethernet());
        match qp.and_then(|qp| {
            self.board
                .frame_faults
                .lock()
                .take(qp.path().port(), applies)
        }) {
            Some(FrameFault::SendIndex(error)) => index.wrapping_add(error),
            _ => index,
        }
    }
}
