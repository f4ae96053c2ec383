// SPDX-License-Identifier: GPL-2.0

//! Posts to a kernel send queue.

use super::{descriptor::Encoder, shape::QpShape};
use crate::{
    device::{queues::SendRing, Hca, RingMemory},
    hw::wqe::{Descriptor, CHUNK},
    kernel_ext::{
        hint::cold_path,
        rdma::{
            backlog::{self, Poster, Retirer, Vacancy},
            qp::QpInit,
            qp_attr::{QpAttr, QpState},
            request::{Plain, SendRequest, SendRequests},
        },
    },
    verbs::{provider::IbDevice, subnet::IbPorts},
};
use kernel::{prelude::*, sync::Arc};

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

    /// The requests share one doorbell.
    #[inline(always)]
    pub(super) fn post_list(
        &mut self,
        ports: &Arc<IbPorts>,
        memory: RingMemory<'_>,
        requests: &mut SendRequests<'_, IbDevice>,
    ) -> Result {
        let (first, mut result) = (self.backlog.end(), Ok(()));
        while result.is_ok() && !requests.is_empty() {
            result = self.post::<false>(ports, memory, requests);
        }
        if self.backlog.end() != first {
            self.ring.ring_doorbell(memory);
        }
        result
    }

    /// Posts the first of `requests`. The card hears of it only if it `IS_ALONE`.
    ///
    /// Each kind of plain request gets code of its own, in which all sizes are constants.
    #[inline(always)]
    pub(super) fn post<const IS_ALONE: bool>(
        &mut self,
        ports: &Arc<IbPorts>,
        memory: RingMemory<'_>,
        requests: &mut SendRequests<'_, IbDevice>,
    ) -> Result {
        let request = requests.front().ok_or(EINVAL)?;
        let plain = self.encoder.takes_plain_requests().then(|| request.plain());
        match plain.flatten() {
            Some(Plain::Send) => self.post_plain(memory, IS_ALONE, request, Plain::Send),
            Some(Plain::Write) => self.post_plain(memory, IS_ALONE, request, Plain::Write),
            Some(Plain::Read) => self.post_plain(memory, IS_ALONE, request, Plain::Read),
            Some(Plain::Register) => self.post_plain(memory, IS_ALONE, request, Plain::Register),
            Some(Plain::Invalidate) => {
                self.post_plain(memory, IS_ALONE, request, Plain::Invalidate)
            }
            None => {
                cold_path();
                requests.lend(|requests| self.post_any(ports, memory, IS_ALONE, requests))
            }
        }
    }

    #[inline(always)]
    fn post_plain(
        &mut self,
        memory: RingMemory<'_>,
        is_alone: bool,
        request: SendRequest<'_, IbDevice>,
        plain: Plain,
    ) -> Result {
        let place = self.backlog.vacancy()?;
        let mut draft = [0; CHUNK];
        let mut descriptor = Descriptor::new(&mut draft);
        self.encoder
            .encode_plain(&request, plain, &mut descriptor)?;
        Self::publish(
            &mut self.ring,
            memory,
            is_alone,
            (place, request),
            descriptor,
        )
    }

    /// Out of line, so that its many cases do not slow the plain ones.
    #[inline(never)]
    fn post_any(
        &mut self,
        ports: &Arc<IbPorts>,
        memory: RingMemory<'_>,
        is_alone: bool,
        requests: &mut SendRequests<'_, IbDevice>,
    ) -> Result {
        let place = self.backlog.vacancy()?;
        let request = requests.front().ok_or(EINVAL)?;
        let mut descriptor = Descriptor::new(&mut self.draft);
        self.encoder.encode(ports, &request, &mut descriptor)?;
        Self::publish(
            &mut self.ring,
            memory,
            is_alone,
            (place, request),
            descriptor,
        )
    }

    #[inline(always)]
    fn publish(
        ring: &mut SendRing,
        memory: RingMemory<'_>,
        is_alone: bool,
        (place, request): (Vacancy<'_>, SendRequest<'_, IbDevice>),
        descriptor: Descriptor<'_>,
    ) -> Result {
        ring.publish(
            memory,
            place.index(),
            is_alone,
            descriptor,
            #[inline(always)]
            || place.fill(request.accept()),
        )
    }
}
