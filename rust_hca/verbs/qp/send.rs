// SPDX-License-Identifier: GPL-2.0

//! Posts to a kernel send queue.

use super::{descriptor::Encoder, shape::QpShape};
use crate::{
    device::{
        queues::{SendBatch, SendRing},
        Hca, RingMemory,
    },
    hw::wqe::{opcode, Descriptor, CHUNK},
    kernel_ext::rdma::{
        backlog::{self, Poster, Retirer},
        qp::QpInit,
        qp_attr::{QpAttr, QpState},
        request::{Plain, Remote, SendRequest, SendRequests, Sge},
    },
    verbs::{provider::IbDevice, subnet::IbPorts},
};
use kernel::prelude::*;

pub(super) struct SendQueue {
    ring: SendRing,
    writer: RequestWriter,
}

impl SendQueue {
    pub(super) fn new(
        hca: &Hca,
        init: &QpInit<'_, IbDevice>,
        number: u32,
        shape: &QpShape,
        is_twin: bool,
    ) -> Result<(Self, Retirer)> {
        let layout = shape.send;
        let (backlog, other_end) =
            backlog::new(init.handle.send_queue(), layout.entries, layout.requests)?;
        let queue = Self {
            ring: SendRing::new(hca, number, layout, init.kind.is_special())?,
            writer: RequestWriter {
                backlog,
                encoder: Encoder::new(init, shape, is_twin),
                descriptor_size: shape.descriptor_size,
            },
        };
        Ok((queue, other_end))
    }

    /// Forgets every request. A stopped card's queue has no `memory`.
    pub(super) fn reset(&mut self, memory: Option<RingMemory<'_>>, other_end: &mut Retirer) {
        self.writer.backlog.clear(other_end);
        if let Some(memory) = memory {
            self.ring.reset(memory);
        }
    }

    pub(super) fn note_step(&mut self, attr: &QpAttr, to: QpState) {
        self.writer.encoder.note_step(attr, to);
    }

    /// How many requests were posted, and how many completed.
    pub(super) fn totals(&self) -> (u32, u32) {
        self.writer.backlog.totals()
    }

    #[inline]
    pub(super) fn post(
        &mut self,
        ports: &IbPorts,
        memory: RingMemory<'_>,
        requests: &mut SendRequests<'_, IbDevice>,
    ) -> Result {
        let mut batch = self.ring.batch(memory);
        let result = self.writer.write_all(ports, &mut batch, requests);
        batch.ring_doorbell();
        result
    }
}

struct RequestWriter {
    backlog: Poster,
    encoder: Encoder,
    descriptor_size: usize,
}

impl RequestWriter {
    #[inline(always)]
    fn write_all(
        &mut self,
        ports: &IbPorts,
        batch: &mut SendBatch<'_>,
        requests: &mut SendRequests<'_, IbDevice>,
    ) -> Result {
        while let Some(request) = requests.front() {
            match request.plain().filter(|_| self.encoder.takes_a_piece()) {
                Some(Plain::Send(&piece)) => {
                    self.write_plain(batch, request, (opcode::SEND, piece, None))
                }
                Some(Plain::Write(&piece, remote)) => {
                    self.write_plain(batch, request, (opcode::WRITE, piece, Some(remote)))
                }
                Some(Plain::Read(&piece, remote)) => {
                    self.write_plain(batch, request, (opcode::READ, piece, Some(remote)))
                }
                None => self.write_any(ports, batch, request),
            }?;
        }
        Ok(())
    }

    #[inline(always)]
    fn write_plain(
        &mut self,
        batch: &mut SendBatch<'_>,
        request: SendRequest<'_, IbDevice>,
        operation: (u8, Sge, Option<Remote>),
    ) -> Result {
        self.write(batch, request, CHUNK, |encoder, request, descriptor| {
            encoder.encode_plain(request.flags(), operation, descriptor)
        })
    }

    /// Out of line, so that its many cases do not slow the plain ones.
    #[inline(never)]
    fn write_any(
        &mut self,
        ports: &IbPorts,
        batch: &mut SendBatch<'_>,
        request: SendRequest<'_, IbDevice>,
    ) -> Result {
        let room = self.descriptor_size;
        self.write(batch, request, room, |encoder, request, descriptor| {
            encoder.encode(ports, request, descriptor)
        })
    }

    /// Puts one request into the ring, as a descriptor of at most `room` bytes.
    #[inline(always)]
    fn write(
        &mut self,
        batch: &mut SendBatch<'_>,
        request: SendRequest<'_, IbDevice>,
        room: usize,
        encode: impl FnOnce(&mut Encoder, &SendRequest<'_, IbDevice>, &mut Descriptor<'_>) -> Result,
    ) -> Result {
        let place = self.backlog.vacancy()?;
        let mut draft = batch.draft(room)?;
        encode(&mut self.encoder, &request, &mut draft.descriptor)?;
        draft.publish(place.index(), request.is_last(), || {
            place.fill(request.accept())
        })
    }
}
