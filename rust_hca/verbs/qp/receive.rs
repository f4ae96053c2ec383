// SPDX-License-Identifier: GPL-2.0

//! Posts to a kernel receive queue.

use super::shape::Ring;
use crate::{
    device::{Card, DoorbellRecord},
    hw::wqe::Data,
    kernel_ext::{
        dma::DmaBuffer,
        ordering::dma_wmb,
        rdma::{
            backlog::{self, Poster, Retirer},
            posted::QueueId,
            request::{RecvRequest, RecvRequests},
        },
    },
};
use kernel::{prelude::*, sync::Arc};

/// Writes the scatter list of `request` at `offset`, where there is room for `room` entries.
#[inline]
pub(in crate::verbs) fn write_scatter_list(
    memory: &DmaBuffer,
    offset: usize,
    room: u32,
    request: &RecvRequest<'_>,
) -> Result {
    let pieces = request.scatter()?;
    if pieces.len() > room as usize {
        return Err(EINVAL);
    }
    let descriptor = memory.span(offset);
    for (index, piece) in pieces.iter().enumerate() {
        let mut data = Data::default();
        data.set_length(piece.length)
            .set_key(piece.lkey)
            .set_address(piece.addr);
        descriptor.write(index * Data::SIZE, data.as_bytes());
    }
    if pieces.len() < room as usize {
        descriptor.write(pieces.len() * Data::SIZE, Data::terminator().as_bytes());
    }
    Ok(())
}

pub(super) struct ReceiveQueue {
    pub(super) backlog: Poster,
    ring: Ring,
    record: DoorbellRecord,
}

impl ReceiveQueue {
    pub(super) fn new(card: &Arc<Card>, id: QueueId, ring: Ring) -> Result<(Self, Retirer)> {
        let (backlog, other_end) = backlog::new(id, ring.entries, ring.requests)?;
        let queue = Self {
            backlog,
            ring,
            record: card.alloc_doorbell_record()?,
        };
        Ok((queue, other_end))
    }

    pub(super) fn record_address(&self) -> u64 {
        self.record.dma_address()
    }

    pub(super) fn post(&mut self, memory: &DmaBuffer, requests: &mut RecvRequests<'_>) -> Result {
        let before = self.backlog.end();
        let result = self.write_descriptors(memory, requests);
        if self.backlog.end() != before {
            // The card may take a descriptor as soon as the record counts it.
            dma_wmb();
            self.update_record();
        }
        result
    }

    fn write_descriptors(&mut self, memory: &DmaBuffer, requests: &mut RecvRequests<'_>) -> Result {
        while let Some(request) = requests.front() {
            let place = self.backlog.vacancy()?;
            let offset = self.ring.offset(place.index());
            write_scatter_list(memory, offset, self.ring.sges, &request)?;
            place.fill(request.accept());
        }
        Ok(())
    }

    fn update_record(&self) {
        self.record
            .write32(0, u32::from(self.backlog.end().low_bits()).to_be());
    }

    pub(super) fn reset(&mut self, other_end: &mut Retirer) {
        self.backlog.clear(other_end);
        self.update_record();
    }
}
