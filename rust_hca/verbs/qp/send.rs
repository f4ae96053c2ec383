// SPDX-License-Identifier: GPL-2.0

//! Posts to a kernel send queue: the order in which the card sees a descriptor, and the doorbell.
//!
//! The card prefetches the ring in 64-byte chunks, ahead of the doorbell and in any order. It trusts
//! a descriptor's first chunk once the ownership bit matches, and any other chunk once its first
//! word is not the stamp. So a descriptor is built aside, where a refused request leaves no trace,
//! and then copied with those words last.

use super::{
    descriptor::Encoder,
    shape::{Ring, Shape},
};
use crate::{
    device::Card,
    hw::wqe::{self, opcode, Control, Descriptor, CHUNK},
    kernel_ext::{
        dma::{DmaBuffer, Span},
        ordering::dma_wmb,
        rdma::{
            backlog::{self, Poster, Retirer},
            qp::QpInit,
            qp_attr::{QpAttr, QpState},
            request::{Plain, Remote, SendRequest, SendRequests, Sge},
        },
        ring_index::RingIndex,
    },
    verbs::Hca,
};
use kernel::prelude::*;

/// The word at `offset` of `bytes`, as it lies in memory.
#[inline(always)]
fn word(bytes: &[u8], offset: usize) -> u32 {
    let word = bytes.get(offset..).and_then(<[u8]>::first_chunk);
    word.map_or(0, |word| u32::from_ne_bytes(*word))
}

/// Copies a chunk to `offset`, all but its first word.
#[inline(always)]
fn write_body(target: Span<'_>, offset: usize, chunk: &[u8]) {
    target.write32(offset + 4, word(chunk, 4));
    target.write(offset + 8, chunk.get(8..).unwrap_or_default());
}

/// Copies a descriptor into the ring, so that the card never trusts a part too early.
#[inline(always)]
fn publish(target: Span<'_>, descriptor: &[u8]) {
    if descriptor.len() > CHUNK {
        publish_later_chunks(target, descriptor);
    }
    write_body(target, 0, descriptor.get(..CHUNK).unwrap_or(descriptor));
    dma_wmb();
    target.write32(0, word(descriptor, 0));
}

fn publish_later_chunks(target: Span<'_>, descriptor: &[u8]) {
    let chunks = || descriptor.chunks(CHUNK).zip((0..).step_by(CHUNK));
    for (chunk, offset) in chunks().skip(1) {
        write_body(target, offset, chunk);
    }
    dma_wmb();
    for (chunk, offset) in chunks().skip(2) {
        target.write32(offset, word(chunk, 0));
    }
    // Segmentation headers start the second chunk and run on over later stamps, so that chunk
    // vouches for all that follow it.
    dma_wmb();
    target.write32(CHUNK, word(descriptor, CHUNK));
}

/// Where a descriptor goes.
#[derive(Clone, Copy)]
struct Target<'a> {
    memory: &'a DmaBuffer,
    /// The largest that also goes through BlueFlame: zero if it is one of several.
    blueflame_size: usize,
}

pub(super) struct SendQueue {
    pub(super) backlog: Poster,
    ring: Ring,
    number: u32,
    encoder: Encoder,
    /// Room for one descriptor, in whole chunks, and in the words that BlueFlame copies.
    draft: KVec<u64>,
    descriptor_size: usize,
    /// On the raw transport, the bits for BlueFlame's QP number mean something else.
    may_use_blueflame: bool,
}

impl SendQueue {
    pub(super) fn new(
        init: &QpInit<'_, Hca>,
        number: u32,
        shape: &Shape,
    ) -> Result<(Self, Retirer)> {
        let words = shape.descriptor_size.next_multiple_of(CHUNK) / size_of::<u64>();
        let (backlog, other_end) = backlog::new(
            init.handle.send_queue(),
            shape.send.entries,
            shape.send.requests,
        )?;
        let queue = Self {
            backlog,
            ring: shape.send,
            number,
            encoder: Encoder::new(init, shape),
            draft: KVec::from_elem(0, words, GFP_KERNEL)?,
            descriptor_size: shape.descriptor_size,
            may_use_blueflame: !init.kind.is_special(),
        };
        Ok((queue, other_end))
    }

    /// Empties the ring, and marks all of it as not valid for the card's first pass.
    pub(super) fn reset(&mut self, memory: &DmaBuffer, other_end: &mut Retirer) {
        self.backlog.clear(other_end);
        let ring = self.ring;
        let mut control = Control::default();
        let units = (ring.stride() / wqe::UNIT).min(Control::MAX_DESCRIPTOR_SIZE / wqe::UNIT);
        control.set_owner(true).set_units(units as u8);
        for index in (0..ring.entries).map(RingIndex) {
            memory.span(ring.offset(index)).write(0, control.as_bytes());
            self.stamp(memory, index);
        }
    }

    pub(super) fn note_step(&mut self, attr: &QpAttr, to: QpState) {
        self.encoder.note_step(attr, to);
    }

    /// Invalidates the later chunks of the descriptor that last used the place of `index`.
    #[inline(always)]
    fn stamp(&self, memory: &DmaBuffer, index: RingIndex) {
        if self.ring.stride() <= CHUNK {
            return;
        }
        let descriptor = memory.span(self.ring.offset(index));
        let used = Control::descriptor_size(u32::from_be(descriptor.read32(Control::SIZE_OFFSET)));
        let mut offset = CHUNK;
        while offset < used.min(self.ring.stride()) {
            descriptor.write32(offset, wqe::STAMP);
            offset += CHUNK;
        }
    }

    /// Stamps the descriptor that comes within reach of the prefetcher once `index` is posted.
    #[inline(always)]
    fn stamp_ahead_of(&self, memory: &DmaBuffer, index: RingIndex) {
        self.stamp(memory, index.plus(self.ring.entries - self.ring.requests));
    }

    #[inline]
    pub(super) fn post(
        &mut self,
        card: &Card,
        memory: &DmaBuffer,
        requests: &mut SendRequests<'_, Hca>,
    ) -> Result {
        let before = self.backlog.end();
        let result = self.write_descriptors(card, memory, requests);
        if self.backlog.end() == before {
            return result.map(|_| ());
        }

        let uar = card.kernel_uar();
        let copy = result
            .ok()
            .flatten()
            .and_then(|words| self.draft.get(..words));
        if !copy.is_some_and(|words| uar.blueflame_send(self.number, words)) {
            uar.ring_under_spinlock(wqe::DOORBELL, wqe::doorbell(self.number));
        }
        // Left until now, to ring the doorbell sooner.
        self.stamp_ahead_of(memory, self.backlog.end().plus(u32::MAX));
        result.map(|_| ())
    }

    /// Puts requests into the ring. For a lone one that suits BlueFlame, returns its 64-bit words.
    #[inline]
    fn write_descriptors(
        &mut self,
        card: &Card,
        memory: &DmaBuffer,
        requests: &mut SendRequests<'_, Hca>,
    ) -> Result<Option<usize>> {
        let mut blueflame_size = match self.may_use_blueflame {
            true => card.kernel_uar().blueflame_size(),
            false => 0,
        };
        let mut copy = None;
        while let Some(request) = requests.front() {
            if !request.is_last() {
                blueflame_size = 0;
            }
            let target = Target {
                memory,
                blueflame_size,
            };
            copy = match request.plain().filter(|_| self.encoder.takes_a_piece()) {
                Some(Plain::Send(&piece)) => {
                    self.write_plain(target, request, (opcode::SEND, piece, None))
                }
                Some(Plain::Write(&piece, remote)) => {
                    self.write_plain(target, request, (opcode::WRITE, piece, Some(remote)))
                }
                Some(Plain::Read(&piece, remote)) => {
                    self.write_plain(target, request, (opcode::READ, piece, Some(remote)))
                }
                None => self.write_any(card, target, request),
            }?;
        }
        Ok(copy)
    }

    #[inline(always)]
    fn write_plain(
        &mut self,
        target: Target<'_>,
        request: SendRequest<'_, Hca>,
        operation: (u8, Sge, Option<Remote>),
    ) -> Result<Option<usize>> {
        self.write(target, request, CHUNK, |encoder, request, descriptor| {
            encoder.encode_plain(request.flags(), operation, descriptor)
        })
    }

    /// Out of line, so that its many cases do not slow the plain ones.
    #[inline(never)]
    fn write_any(
        &mut self,
        card: &Card,
        target: Target<'_>,
        request: SendRequest<'_, Hca>,
    ) -> Result<Option<usize>> {
        self.write(
            target,
            request,
            self.descriptor_size,
            |encoder, request, descriptor| encoder.encode(card, request, descriptor),
        )
    }

    /// Puts one request into the ring, as a descriptor of at most `room` bytes.
    #[inline(always)]
    fn write(
        &mut self,
        target: Target<'_>,
        request: SendRequest<'_, Hca>,
        room: usize,
        encode: impl FnOnce(&mut Encoder, &SendRequest<'_, Hca>, &mut Descriptor<'_>) -> Result,
    ) -> Result<Option<usize>> {
        let place = self.backlog.vacancy()?;
        let index = place.index();
        let draft = self.draft.as_mut_bytes().get_mut(..room).ok_or(EINVAL)?;
        let mut descriptor = Descriptor::new(draft);
        encode(&mut self.encoder, &request, &mut descriptor)?;

        let is_last = request.is_last();
        let copied = descriptor.size().next_multiple_of(CHUNK);
        let by_blueflame = copied <= target.blueflame_size && descriptor.size() > Control::SIZE;
        descriptor
            .control
            .set_owner(index.is_on_odd_pass(self.ring.entries));
        if by_blueflame {
            descriptor
                .control
                .set_blueflame_index(index.low_bits().into())
                .set_blueflame_qp(self.number);
        }
        let size = descriptor.finish()?;
        let finished = draft.get(..size).ok_or(EINVAL)?;
        place.fill(request.accept());

        // The card may drop a BlueFlame copy and fetch the ring instead, so both are written.
        publish(target.memory.span(self.ring.offset(index)), finished);
        if !is_last {
            self.stamp_ahead_of(target.memory, index);
        }
        Ok(by_blueflame.then_some(copied / size_of::<u64>()))
    }
}
