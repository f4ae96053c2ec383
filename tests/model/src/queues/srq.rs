// SPDX-License-Identifier: MIT OR Apache-2.0

//! Shared receive queues: a linked list of descriptors, and the limit event.

use super::{Event, EventKind, Queues};
use crate::bytes::Fields;
use crate::command::{Command, Outcome, Reply};
use crate::memory::{Holding, Pages, Table};
use crate::profile::LOG_MAX_WQES;
use crate::ranges::span;
use crate::violation::Checked;

const LIMIT: usize = 28;
const COUNTER: usize = 34;
const LINK_SEGMENT: usize = 16;

pub struct Srq {
    context: [u8; 48],
    pages: Pages,
    next: u16,
    pub users: u32,
}

impl Srq {
    fn log_size(&self) -> u8 {
        self.context.byte(0) & 0xf
    }

    fn stride(&self) -> usize {
        16 << (self.context.byte(4) & 7)
    }

    fn record(&self) -> u64 {
        self.context.be64(40) & !3
    }

    pub fn pd(&self) -> u32 {
        self.context.be24(24)
    }

    /// The domain and the CQ of an XRC SRQ.
    pub fn xrc(&self) -> Option<(u16, u32)> {
        Some((self.context.be16(6), self.context.be24(8))).filter(|(_, cq)| *cq != 0)
    }
}

impl Queues {
    pub fn srq(&mut self, number: u32) -> Checked<&mut Srq> {
        self.srqs
            .get_mut(&number)
            .ok_or_else(|| violation!(ObjectState, "SRQ {number:#x} does not exist"))
    }

    pub fn sw2hw_srq(&mut self, command: &Command) -> Outcome {
        let number = command.in_modifier;
        self.memory.check_slot(Table::Srq, number)?;
        require!(
            !self.srqs.contains_key(&number),
            ObjectState,
            "the card already owns this SRQ"
        );
        let mut srq = Srq {
            context: command.inbox.array(0),
            pages: Pages::default(),
            next: 0,
            users: 0,
        };
        require!(
            srq.context.be24(0) == number,
            BadParameter,
            "the context names another SRQ"
        );
        require!(
            srq.log_size() <= LOG_MAX_WQES && (32..=512).contains(&srq.stride()),
            BadParameter,
            "2^{} entries of {} bytes",
            srq.log_size(),
            srq.stride()
        );
        srq.pages = Pages::of_queue(&srq.context, 16, (srq.stride() as u64) << srq.log_size())?;
        self.memory.check_pd(srq.pd())?;
        self.board
            .bus
            .check("doorbell record", srq.record(), 4, 4)?;
        self.memory.check_mtts(srq.pages)?;
        if let Some((_, cq)) = srq.xrc() {
            self.cq(cq)?.users += 1;
        }
        self.memory.claim_mtts(srq.pages, Table::Srq, number)?;
        self.memory
            .holdings
            .hold(Holding::Record(Table::Srq, number), [span(srq.record(), 4)]);
        self.srqs.insert(number, srq);
        Ok(Reply::Done)
    }

    pub fn hw2sw_srq(&mut self, command: &Command) -> Outcome {
        let srq = self.srq(command.in_modifier)?;
        require!(
            srq.users == 0,
            ObjectState,
            "{} QPs still use this SRQ",
            srq.users
        );
        let (context, pages) = (srq.context, srq.pages);
        if let Some((_, cq)) = srq.xrc() {
            self.cq(cq)?.users -= 1;
        }
        self.memory.release_mtts(pages);
        self.memory
            .holdings
            .release(Holding::Record(Table::Srq, command.in_modifier));
        self.srqs.remove(&command.in_modifier);
        Ok(command.final_context(&context))
    }

    pub fn query_srq(&mut self, command: &Command) -> Outcome {
        Ok(Reply::Mailbox(
            self.srq(command.in_modifier)?.context.to_vec(),
        ))
    }

    pub fn arm_srq(&mut self, command: &Command) -> Outcome {
        let srq = self.srq(command.in_modifier)?;
        require!(
            command.input < 1 << srq.log_size(),
            BadParameter,
            "a limit of {} is beyond the queue",
            command.input
        );
        srq.context.put16(LIMIT, command.input as u16);
        Ok(Reply::Done)
    }

    /// Takes the next posted descriptor, and returns its index and its scatter list.
    pub fn take_shared_receive(
        &mut self,
        number: u32,
        is_kernels: bool,
    ) -> Checked<Option<(u16, Vec<u8>)>> {
        let srq = self.srq(number)?;
        let (record, pages, stride, index) = (srq.record(), srq.pages, srq.stride(), srq.next);
        let consumed = srq.context.be16(COUNTER);
        let Some(remaining) = (self.board.bus.read_record(record)? as u16)
            .wrapping_sub(consumed)
            .checked_sub(1)
        else {
            return Ok(None);
        };
        let mut descriptor =
            self.memory
                .read_buffer(pages, u64::from(index) * stride as u64, stride)?;

        let srq = self.srq(number)?;
        // `mlx4_ib_post_srq_recv` always leaves one descriptor, as the end of the list.
        require!(
            remaining < (1 << srq.log_size()) - 1 || !is_kernels,
            Doorbell,
            "SRQ {number:#x} has no descriptor left to end its list"
        );
        srq.next = descriptor.be16(2) % (1 << srq.log_size());
        srq.context.put16(COUNTER, consumed.wrapping_add(1));
        if remaining < srq.context.be16(LIMIT) {
            srq.context.put16(LIMIT, 0);
            self.raise(Event::about(EventKind::SrqLimit, number));
        }
        Ok(Some((index, descriptor.split_off(LINK_SEGMENT))))
    }
}
