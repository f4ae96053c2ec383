// SPDX-License-Identifier: MIT OR Apache-2.0

//! Firmware: the command register, the table of commands, and the commands that concern the card
//! as a whole.

mod commands;
mod hcr;
mod lifecycle;
mod ports;
mod queries;
mod requests;
mod settings;

pub use commands::command_named;
pub use requests::{GroupChange, Requests};

use crate::memory::LentMemory;
use crate::profile::Profile;
use crate::violation::{Rule, Violation};
use std::collections::BTreeSet;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stage {
    #[default]
    Boot,
    /// After RUN_FW.
    Started,
    /// After INIT_HCA.
    Open,
}

/// Everything that lives from one reset to the next.
#[derive(Default)]
pub struct Firmware {
    pub stage: Stage,
    pub hcr: hcr::Hcr,
    pub lent: LentMemory,
    pub node_description: Option<[u8; 64]>,
    /// The error buffer is filled, and nothing works.
    pub crashed: bool,
    /// Commands are accepted but never completed.
    pub hung: bool,
    /// Commands that an injected fault has failed.
    refused: BTreeSet<&'static str>,
    device_settings: settings::DeviceSettings,
}

impl Firmware {
    pub fn new(profile: &Profile) -> Self {
        Self {
            hcr: hcr::Hcr::new(profile),
            ..Self::default()
        }
    }

    /// The C driver goes on with its teardown after such a refusal, so the step is excused.
    pub fn has_refused(&self, command: &str) -> bool {
        self.refused.contains(command)
    }

    pub fn has_refused_any(&self) -> bool {
        !self.refused.is_empty()
    }
}

pub struct Command {
    spec: Option<&'static commands::Spec>,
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
    pub fn name(&self) -> &'static str {
        self.spec.map_or("UNKNOWN", |spec| spec.name)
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
