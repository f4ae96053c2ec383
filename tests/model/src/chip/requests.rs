// SPDX-License-Identifier: MIT OR Apache-2.0

//! GET_OP_REQ: firmware asks the driver to edit the multicast table for a management controller.

use super::Chip;
use crate::bytes::Fields;
use crate::command::{Command, Outcome, Reply, Status};
use crate::queues::{Event, EventKind};
use std::collections::{BTreeSet, VecDeque};

#[derive(Clone, Copy)]
pub struct GroupChange {
    pub gid: [u8; 16],
    pub is_ethernet: bool,
    pub qp: u32,
    pub joins: bool,
}

#[derive(Default)]
pub struct Requests {
    /// Each with its token, oldest first.
    queue: VecDeque<(u16, GroupChange)>,
    last_token: u16,
    /// Whether the driver has read the oldest.
    fetched: bool,
    qps: BTreeSet<u32>,
}

impl Requests {
    pub fn waiting(&self) -> usize {
        self.queue.len()
    }

    /// Whether the QP is one of firmware's own. The C driver leaves those in their groups.
    pub fn has_named(&self, qp: u32) -> bool {
        self.qps.contains(&qp)
    }
}

impl GroupChange {
    fn encode(&self, token: u16) -> Vec<u8> {
        const ADD_TO_MCG: u16 = 0x26;
        let flags = (u32::from(self.is_ethernet) << 30) | (u32::from(!self.joins) << 24);
        let mut outbox = vec![0; 0x100];
        outbox.put16(0x14, token);
        outbox.put16(0x1a, ADD_TO_MCG);
        // An entry of the multicast table, with one member.
        outbox.put32(0x24, flags | 1);
        outbox.put(0x30, &self.gid);
        outbox.put32(0x40, self.qp);
        outbox
    }
}

impl Chip {
    pub fn request_group_change(&mut self, change: GroupChange) -> Result<(), &'static str> {
        if !self.board.profile.late_firmware {
            return Err("this firmware has no GET_OP_REQ");
        }
        if !self
            .engine
            .queues
            .raise(Event::about(EventKind::OperationRequired, 0))
        {
            return Err("the card has no EQ for firmware's requests");
        }
        let requests = &mut self.requests;
        requests.last_token = requests.last_token.wrapping_add(1);
        requests.queue.push_back((requests.last_token, change));
        requests.qps.insert(change.qp);
        Ok(())
    }

    pub(super) fn get_op_req(&mut self, command: &Command) -> Outcome {
        const FETCH: u8 = 0;
        const ACKNOWLEDGE: u8 = 1;
        self.check_late_firmware()?;
        match command.op_modifier {
            FETCH => {
                let requests = &mut self.requests;
                let (token, change) = requests.queue.front().ok_or(Status::BadSystemState)?;
                requests.fetched = true;
                Ok(Reply::Mailbox(change.encode(*token)))
            }
            ACKNOWLEDGE => self.take_answer(
                (command.in_modifier >> 16) as u16,
                command.in_modifier as u16,
            ),
            other => Err(violation!(UnknownCommand, "opcode modifier {other}").into()),
        }
    }

    fn take_answer(&mut self, answered: u16, error: u16) -> Outcome {
        let requests = &mut self.requests;
        let (token, change) = std::mem::take(&mut requests.fetched)
            .then(|| requests.queue.pop_front())
            .flatten()
            .ok_or_else(|| violation!(CommandState, "no request was fetched"))?;

        // Linux sends the token from a big-endian host, and zero from a little-endian one. The
        // sign of a negative error number covers either.
        let is_negative = answered == u16::MAX && error != 0;
        require!(
            answered == token || answered == 0 || is_negative,
            BadParameter,
            "the request's token is {token:#x}"
        );
        if error != 0 {
            self.board.journal.stats().requests_refused += 1;
            return Ok(Reply::Done);
        }
        let members = self
            .engine
            .queues
            .multicast_members(&change.gid, change.is_ethernet);
        require!(
            members.iter().any(|member| member.qp == change.qp) == change.joins,
            ObjectState,
            "the multicast table does not show the change"
        );
        self.board.journal.stats().requests_served += 1;
        Ok(Reply::Done)
    }
}
