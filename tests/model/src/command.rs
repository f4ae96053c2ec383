// SPDX-License-Identifier: MIT OR Apache-2.0

//! A firmware command, and the ways in which it can end.

use crate::violation::{Rule, Violation};

pub struct Command {
    pub name: &'static str,
    pub opcode: u16,
    pub op_modifier: u8,
    pub in_modifier: u32,
    pub input: u64,
    pub output: u64,
    /// The input mailbox, once firmware has read it.
    pub inbox: Vec<u8>,
    /// The HCR as it was posted, and the offsets of the words in the order they were written.
    pub register: [u8; 28],
    pub write_order: Vec<u8>,
}

impl Command {
    /// The reply of a command that destroys an object: its last context, unless that is declined.
    pub fn final_context(&self, context: &[u8]) -> Reply {
        match self.op_modifier {
            0 => Reply::Mailbox(context.to_vec()),
            _ => Reply::Done,
        }
    }
}

pub enum Reply {
    Done,
    Immediate(u64),
    Mailbox(Vec<u8>),
}

#[derive(Clone, Copy)]
pub enum Status {
    InternalError = 0x01,
    BadOpcode = 0x02,
    BadParameter = 0x03,
    BadSystemState = 0x04,
    BadResource = 0x05,
    Busy = 0x06,
    ExceedsLimit = 0x08,
    BadResourceState = 0x09,
    IcmError = 0x0c,
    BadQpState = 0x10,
    RegionHasWindows = 0x21,
    BadPacket = 0x30,
    BadSize = 0x40,
}

pub enum Failure {
    /// A correct driver can meet this status, through a race or a user's request.
    Refused(Status),
    Violated(Violation),
}

pub type Outcome = Result<Reply, Failure>;

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        Self::Refused(status)
    }
}

impl From<Violation> for Failure {
    fn from(violation: Violation) -> Self {
        Self::Violated(violation)
    }
}

impl From<Rule> for Status {
    fn from(rule: Rule) -> Self {
        match rule {
            Rule::UnknownCommand => Self::BadOpcode,
            Rule::CommandState | Rule::Ownership | Rule::LiveObjects | Rule::Order => {
                Self::BadSystemState
            }
            Rule::DmaAddress => Self::InternalError,
            Rule::ReservedObject => Self::BadResource,
            Rule::ObjectState => Self::BadResourceState,
            Rule::IcmUnmapped | Rule::IcmInUse | Rule::IcmOverlap => Self::IcmError,
            _ => Self::BadParameter,
        }
    }
}
