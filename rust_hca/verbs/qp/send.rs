// SPDX-License-Identifier: GPL-2.0

//! Posts to a kernel send queue.

use super::{descriptor::Encoder, shape::QpShape};
use crate::{
    device::{
        queues::{SendRing, Turn},
        Hca, RingMemory,
    },
    hw::wqe::{Descriptor, CHUNK},
    kernel_ext::{
        rdma::{
            backlog::{self, Poster, Retirer, Vacancy},
            qp::QpInit,
            qp_attr::{QpAttr, QpState},
            request::{Plain, SendRequest, SendRequests},
        },
        ring_index::RingIndex,
    },
    verbs::{provider::IbDevice, subnet::IbPorts},
};
use kernel::prelude::*;

pub(super) struct SendQueue {
    ring: SendRing,
    backlog: Poster,
    encoder: Encoder,
    /// Room for the largest descriptor.
    draft: KVec<u8>,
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
            backlog,
            encoder: Encoder::new(init, shape, is_twin),
            draft: KVec::from_elem(0, shape.descriptor_size, GFP_KERNEL)?,
        };
        Ok((queue, other_end))
    }

    /// Forgets every request. A stopped card's queue has no `memory`.
    pub(super) fn reset(&mut self, memory: Option<RingMemory<'_>>, other_end: &mut Retirer) {
        self.backlog.clear(other_end);
        if let Some(memory) = memory {
            self.ring.reset(memory);
        }
    }

    pub(super) fn note_step(&mut self, attr: &QpAttr, to: QpState) {
        self.encoder.note_step(attr, to);
    }

    /// How many requests were posted, and how many completed.
    pub(super) fn totals(&self) -> (u32, u32) {
        self.backlog.totals()
    }

    #[inline(always)]
    pub(super) fn post(
        &mut self,
        ports: &IbPorts,
        memory: RingMemory<'_>,
        requests: &mut SendRequests<'_, IbDevice>,
    ) -> Result {
        let first = self.backlog.end();
        let result = self.write_all(ports, memory, first, requests);
        if result.is_err() && self.backlog.end() != first {
            self.ring.ring_doorbell(memory);
        }
        result
    }

    /// Each kind of plain request gets code of its own, in which all sizes are constants.
    #[inline(always)]
    fn write_all(
        &mut self,
        ports: &IbPorts,
        memory: RingMemory<'_>,
        first: RingIndex,
        requests: &mut SendRequests<'_, IbDevice>,
    ) -> Result {
        while let Some(request) = requests.front() {
            let plain = self.encoder.takes_plain_requests().then(|| request.plain());
            match plain.flatten() {
                Some(Plain::Send) => self.write_plain(memory, first, request, Plain::Send),
                Some(Plain::Write) => self.write_plain(memory, first, request, Plain::Write),
                Some(Plain::Read) => self.write_plain(memory, first, request, Plain::Read),
                Some(Plain::Register) => self.write_plain(memory, first, request, Plain::Register),
                Some(Plain::Invalidate) => {
                    self.write_plain(memory, first, request, Plain::Invalidate)
                }
                None => self.write_any(ports, memory, first, requests),
            }?;
        }
        Ok(())
    }

    #[inline(always)]
    fn write_plain(
        &mut self,
        memory: RingMemory<'_>,
        first: RingIndex,
        request: SendRequest<'_, IbDevice>,
        plain: Plain,
    ) -> Result {
        let mut draft = [0; CHUNK];
        let mut descriptor = Descriptor::new(&mut draft);
        self.encoder
            .encode_plain(&request, plain, &mut descriptor)?;
        let place = self.backlog.vacancy()?;
        Self::publish(&mut self.ring, memory, first, (place, request), descriptor)
    }

    /// Writes the first of `requests`. Out of line, so that its many cases do not slow the plain ones.
    #[inline(never)]
    fn write_any(
        &mut self,
        ports: &IbPorts,
        memory: RingMemory<'_>,
        first: RingIndex,
        requests: &mut SendRequests<'_, IbDevice>,
    ) -> Result {
        let place = self.backlog.vacancy()?;
        let request = requests.front().ok_or(EINVAL)?;
        let mut descriptor = Descriptor::new(&mut self.draft);
        self.encoder.encode(ports, &request, &mut descriptor)?;
        Self::publish(&mut self.ring, memory, first, (place, request), descriptor)
    }

    #[inline(always)]
    fn publish(
        ring: &mut SendRing,
        memory: RingMemory<'_>,
        first: RingIndex,
        (place, request): (Vacancy<'_>, SendRequest<'_, IbDevice>),
        descriptor: Descriptor<'_>,
    ) -> Result {
        let turn = Turn {
            index: place.index(),
            first,
            is_last: request.is_last(),
        };
        ring.publish(memory, turn, descriptor, || place.fill(request.accept()))
    }
}
