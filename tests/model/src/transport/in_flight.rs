// SPDX-License-Identifier: MIT OR Apache-2.0

//! Requests that have left the send queue, and wait for the data of a read or an atomic.
//!
//! That data lands as late as it may: when a fence or the QP's read depth demands it, or when the
//! QP's turn ends. Later requests start meanwhile, and all complete in order. This is the contract
//! of `IBV_SEND_FENCE` and `max_rd_atomic` in rdma-core's `ibv_post_send` and `ibv_modify_qp`.

use super::completion::Completion;
use super::descriptor::Buffer;
use super::Engine;
use crate::packet::Syndrome;
use std::collections::VecDeque;

pub struct ReadReply {
    pub buffers: Vec<Buffer>,
    pub data: Vec<u8>,
}

pub struct Started {
    pub index: u16,
    /// If the request is signaled.
    pub completion: Option<Completion>,
    pub reply: Option<ReadReply>,
}

#[derive(Default)]
pub struct InFlight(VecDeque<Started>);

impl InFlight {
    pub fn push(&mut self, request: Started) {
        self.0.push_back(request);
    }

    pub fn reads(&self) -> usize {
        self.0
            .iter()
            .filter(|started| started.reply.is_some())
            .count()
    }

    /// The oldest request, unless it is one of no more than `reads` reads.
    fn pop_down_to(&mut self, reads: usize) -> Option<Started> {
        let may_wait = self.0.front()?.reply.is_some() && self.reads() <= reads;
        (!may_wait).then(|| self.0.pop_front())?
    }
}

impl Engine {
    /// Completes requests until no more than `reads` reads are in flight.
    pub(super) fn land(&mut self, number: u32, reads: usize) {
        while let Some(qp) = self.qp_mut(number) {
            let (who, cq) = (qp.accessor(), qp.send_cq());
            let Some(request) = qp.requester.in_flight.pop_down_to(reads) else {
                return;
            };
            let result = request.reply.map_or(Ok(()), |reply| {
                self.scatter(who, &reply.buffers, 0, &reply.data)
            });
            if let Err(syndrome) = result {
                self.complete(
                    number,
                    cq,
                    Completion::failure(number, request.index, syndrome).of_send(),
                );
                self.fail_qp(number);
            } else if let Some(completion) = request.completion {
                self.complete(number, cq, completion);
            }
        }
    }

    pub(super) fn flush_in_flight(&mut self, number: u32) {
        let Some(qp) = self.qp_mut(number) else {
            return;
        };
        let cq = qp.send_cq();
        for request in std::mem::take(&mut qp.requester.in_flight).0 {
            self.complete(
                number,
                cq,
                Completion::failure(number, request.index, Syndrome::Flushed).of_send(),
            );
        }
    }
}
