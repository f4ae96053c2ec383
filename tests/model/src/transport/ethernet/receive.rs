// SPDX-License-Identifier: MIT OR Apache-2.0

//! A frame's way from the cable to a receive ring.

use super::tunnel::Tunnel;
use crate::bytes::Fields;
use crate::ethernet::Discard;
use crate::frame::{datagram_in, Frame, FrameFault, Tag, FCS_SIZE, SHORTEST, S_TAG};
use crate::ip::{self, Datagram};
use crate::packet::Syndrome;
use crate::profile::RESERVED_QPS;
use crate::queues::Member;
use crate::transport::completion::Completion;
use crate::transport::descriptor::scatter_list;
use crate::transport::rules::Kind;
use crate::transport::{Engine, Qp};
use crate::violation::Checked;

const OPCODE_SEND: u8 = 1;

/// A frame that the port has accepted, and what the card's parser has found in it.
struct Arrival<'a> {
    port: u8,
    frame: &'a Frame,
    tag: Option<Tag>,
    datagram: Option<Datagram>,
    tunnel: Option<Tunnel>,
    /// The counter of the QP that has looped it back.
    looped_by: Option<u8>,
}

/// The sum that `check_csum` in `mlx4_en` expects. It covers a pseudo-header, which for IPv6 lacks
/// the protocol, and leaves out the padding of a short frame.
fn complete_sum(frame: &[u8], datagram: &Datagram, end: usize) -> u16 {
    let protocol = match datagram.is_v4 {
        true => frame.byte(datagram.start + 9),
        false => 0,
    };
    let sum = datagram.payload_sum(&frame[..end], protocol);
    if frame.len() <= SHORTEST + FCS_SIZE {
        return sum;
    }
    let trailer = ip::add(0, &frame[end..]);
    ip::add(
        sum,
        &trailer.rotate_left(8 * (end as u32 % 2)).to_be_bytes(),
    )
}

impl Arrival<'_> {
    /// `sums_any_protocol` is the checksum mode that CONFIG_DEV reports. Returns whether the entry
    /// vouches for a packet within a tunnel.
    fn describe(&self, entry: &mut [u8], sums_any_protocol: bool) -> bool {
        const FRAGMENT: u16 = 1 << 7;
        const OPTIONS: u16 = 1 << 9;
        const BAD_FCS: u8 = 1 << 4;
        let bytes = &self.frame.bytes;
        if let Some(tag) = self.tag {
            entry[0] |= if tag.protocol == S_TAG { 0x40 } else { 0x20 };
            entry.put16(12, tag.control);
        }
        let whole = |datagram: Datagram| Some((datagram, datagram.end(bytes)?));
        let is_inner = self
            .tunnel
            .is_some_and(|it| it.report_checksums(bytes, entry));
        if let Some((datagram, end)) = self.datagram.filter(|_| !is_inner).and_then(whole) {
            datagram.report_checksums(&bytes[..end], entry);
            let has_options = datagram.is_v4 && datagram.transport > datagram.start + 20;
            let fragment = u16::from(datagram.protocol.is_none()) * FRAGMENT;
            let status = entry.be16(16) | fragment | (u16::from(has_options) * OPTIONS);
            entry.put16(16, status);
            if sums_any_protocol && entry.be16(26) != 0xffff {
                entry.put16(26, complete_sum(bytes, &datagram, end));
            }
        }
        entry[19] |= u8::from(self.frame.has_bad_fcs) * BAD_FCS;
        is_inner
    }

    fn bytes_for(&self, qp: &Qp) -> Vec<u8> {
        let mut bytes = match self.tag {
            Some(_) if qp.ethernet.strips_tags() => self.frame.without_outer_tag(),
            _ => self.frame.bytes.clone(),
        };
        if qp.ethernet.keeps_fcs() {
            bytes.extend(self.frame.fcs());
        }
        bytes
    }
}

impl Engine {
    fn damage(&self, port: u8, frame: &mut Frame, longest: usize) {
        use FrameFault::{BadChecksum, BadFcs, Giant, Runt};
        let checksum = datagram_in(&frame.bytes).and_then(|datagram| datagram.checksum_offset());
        let applies = |fault| {
            matches!(fault, Runt | Giant | BadFcs) || (fault == BadChecksum && checksum.is_some())
        };
        match (self.board.frame_faults.lock().take(port, applies), checksum) {
            (Some(Runt), _) => frame.bytes.truncate(SHORTEST - 1),
            (Some(Giant), _) => frame.bytes.resize(longest - FCS_SIZE + 1, 0),
            (Some(BadFcs), _) => frame.has_bad_fcs = true,
            (Some(BadChecksum), Some(offset)) => {
                // Never zero, which in UDP would mean that there is none.
                let wrong = (frame.bytes.be16(offset) ^ 0x5500).max(1);
                frame.bytes.put16(offset, wrong);
            }
            _ => {}
        }
    }

    /// Takes a frame from the cable.
    pub fn receive_frame(&mut self, port: u8, mut frame: Frame) {
        let ethernet = self.ports.ethernet_mut(port.into()).ok();
        let Some(ethernet) = ethernet.filter(|ethernet| ethernet.link.is_up()) else {
            return;
        };
        let longest = usize::from(ethernet.settings.longest_frame);
        let ignores_fcs = ethernet.settings.ignores_fcs;
        self.damage(port, &mut frame, longest);
        self.board.journal.capture(port, &frame);

        let flaw = match frame.has_bad_fcs {
            true if frame.bytes.len() < SHORTEST => Some(Discard::Fragment),
            true if frame.wire_length() > longest => Some(Discard::Jabber),
            true => Some(Discard::BadFcs),
            false if frame.bytes.len() < SHORTEST => Some(Discard::Runt),
            false if frame.wire_length() > longest => Some(Discard::TooLong),
            false => None,
        };
        if let Ok(ethernet) = self.ports.ethernet_mut(port.into()) {
            ethernet.statistics.count_received(&frame, flaw);
        }
        match flaw {
            Some(Discard::BadFcs) if ignores_fcs => self.accept_frame(port, &frame, None),
            Some(_) => self.board.journal.stats().ethernet.malformed += 1,
            None => self.accept_frame(port, &frame, None),
        }
    }

    pub fn accept_frame(&mut self, port: u8, frame: &Frame, looped_by: Option<u8>) {
        if looped_by.is_none() {
            self.mirror_frame(port, frame, Kind::ReceiveMirror);
        }
        if !self.queues.is_running() || self.take_if_roce(port, frame, looped_by) {
            return;
        }
        let Ok(members) = self
            .ports
            .port(port.into())
            .map(|port| self.steer(port, frame))
        else {
            return;
        };
        self.board.journal.stats().ethernet.filtered += u64::from(members.is_empty());
        self.deliver_frame(port, frame, looped_by, &members);
    }

    pub(in crate::transport) fn mirror_frame(&mut self, port: u8, frame: &Frame, kind: Kind) {
        let members = self.rules.of_kind(port, kind);
        if self.queues.is_running() && !members.is_empty() {
            self.deliver_frame(port, frame, None, &members);
        }
    }

    fn deliver_frame(
        &mut self,
        port: u8,
        frame: &Frame,
        looped_by: Option<u8>,
        members: &[Member],
    ) {
        let tag = frame.outer_tag();
        let is_opaque =
            tag.is_some_and(|tag| tag.protocol == S_TAG) && !self.board.profile.parses_s_tags();
        let arrival = Arrival {
            port,
            frame,
            tag: tag.filter(|_| !is_opaque),
            datagram: datagram_in(&frame.bytes).filter(|_| !is_opaque),
            tunnel: self.tunnel_in(port, &frame.bytes).filter(|_| !is_opaque),
            looped_by,
        };
        for member in members {
            let result = self.deliver_to_member(member, &arrival);
            self.board.journal.note(result);
        }
    }

    fn deliver_to_member(&mut self, member: &Member, arrival: &Arrival) -> Checked {
        // Firmware's own QPs lead to a management controller.
        if member.qp < RESERVED_QPS || (member.blocks_loopback && arrival.looped_by.is_some()) {
            return Ok(());
        }
        let port = self.ports.port(arrival.port.into())?;
        let on_this_port = |number| {
            self.qp(number)
                .filter(|qp| qp.is_ethernet() && qp.path().port() == port.number)
        };
        let rss = on_this_port(member.qp).and_then(|qp| qp.ethernet.rss.as_ref());
        let (number, hash) = rss.map_or((member.qp, None), |rss| {
            rss.choose(&arrival.frame.bytes, arrival.datagram, arrival.tunnel)
        });
        let has_ring = |qp: &&Qp| qp.receive.size > 0 || qp.srq().is_some();
        let Some(qp) = on_this_port(number).filter(has_ring) else {
            require!(
                self.may_lead_nowhere(port, member.qp),
                Steering,
                "port {} steers a frame to QP {number:#x}, which is none of its receive rings",
                port.number
            );
            return Ok(());
        };
        let is_multicast = arrival.frame.is_multicast();
        let is_own = |counter| qp.refuses_loopback(is_multicast, counter);
        let refuses_tunnel = arrival.tunnel.is_some() && !qp.ethernet.takes_tunnels;
        if !qp.can_receive() || arrival.looped_by.is_some_and(is_own) || refuses_tunnel {
            return Ok(());
        }

        // On an interface's ring, a frame that does not fit costs no descriptor.
        let (bytes, counter) = (arrival.bytes_for(qp), qp.path().counter());
        let is_stripped = arrival.tag.is_some() && qp.ethernet.strips_tags();
        let room = |list: Vec<u8>| scatter_list(&list).iter().map(|part| part.length).sum();
        let room: Option<usize> = match qp.srq() {
            Some(_) => Some(usize::MAX),
            None => self.peek_receive(qp)?.map(room),
        };
        let mut stats = self.board.journal.stats();
        let counts = &mut stats.ethernet;
        let (reason, count) = match room {
            None => (Discard::NoBuffer, &mut counts.no_buffer),
            Some(room) if bytes.len() > room && qp.is_netdevs => {
                (Discard::TooLong, &mut counts.short_buffer)
            }
            Some(_) => {
                counts.received += 1;
                counts.hashed += u64::from(hash.is_some());
                counts.tags_stripped += u64::from(is_stripped);
                drop(stats);
                self.counters.count_received_frame(counter, arrival.frame);
                return self.write_frame(number, arrival, &bytes, hash.unwrap_or(0));
            }
        };
        *count += 1;
        let ethernet = self.ports.ethernet_mut(arrival.port.into())?;
        ethernet.statistics.count_discard(reason);
        Ok(())
    }

    fn write_frame(&mut self, number: u32, arrival: &Arrival, bytes: &[u8], hash: u32) -> Checked {
        use FrameFault::{ReceiveError, ReceiveLength};
        let (srq, is_netdevs) = self
            .qp(number)
            .map_or((None, false), |qp| (qp.srq(), qp.is_netdevs));
        let Some(receive) = self.take_receive(number, srq) else {
            return Ok(());
        };
        if let Err(syndrome) = self.scatter(receive.who, &receive.buffers, 0, bytes) {
            let failure = Completion::failure(number, receive.index, syndrome);
            self.complete(number, receive.cq, failure);
            self.fail_qp(number);
            require!(
                !is_netdevs,
                Descriptor,
                "receive descriptor {} of QP {number:#x} gives no access to its buffers",
                receive.index
            );
            return Ok(());
        }
        let mut completion = Completion::new(number, receive.index, OPCODE_SEND, bytes.len());
        completion.entry.put32(4, hash);
        let is_inner = arrival.describe(&mut completion.entry, self.board.profile.late_firmware);
        self.board.journal.stats().ethernet.tunnel_checked += u64::from(is_inner);

        let applies = |fault| matches!(fault, ReceiveError | ReceiveLength(_));
        match self.board.frame_faults.lock().take(arrival.port, applies) {
            Some(ReceiveLength(length)) => completion.entry.put32(20, length),
            Some(_) => {
                completion = Completion::failure(number, receive.index, Syndrome::LocalLength)
            }
            None => {}
        }
        self.complete(number, receive.cq, completion);
        Ok(())
    }
}
