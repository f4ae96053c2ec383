// SPDX-License-Identifier: MIT OR Apache-2.0

//! The requests of `hca-ctl`, and their help. Limits that depend on the card are checked later.

use crate::bytes::parse_number;
use crate::chip::command_named;
use crate::command::Status;
use crate::management::attribute_named;
use crate::profile::RESERVED_QPS;
use clap::builder::TypedValueParser;
use clap::error::ErrorKind;
use clap::{Args, CommandFactory, Parser, Subcommand};
use std::ops::RangeInclusive;
use std::path::PathBuf;

/// A name as the model's own tables hold it.
type Name = &'static str;
/// Under this name, clap takes it for one value and not for a list.
type Bytes = Vec<u8>;

fn number<T>(range: RangeInclusive<u64>) -> impl TypedValueParser<Value = T>
where
    T: TryFrom<u64> + Clone + Send + Sync + 'static,
{
    move |text: &str| parse_number::<T>("it", text, range.clone())
}

fn bytes(text: &str) -> Result<Bytes, String> {
    hex::decode(text).map_err(|error| format!("not a string of hexadecimal bytes: {error}"))
}

fn gid(text: &str) -> Result<[u8; 16], String> {
    bytes(&text.replace(':', ""))?
        .try_into()
        .map_err(|_| "a GID has 16 bytes".into())
}

fn command_name(name: &str) -> Result<Name, &'static str> {
    command_named(name).ok_or("unknown command")
}

fn attribute_name(name: &str) -> Result<Name, &'static str> {
    attribute_named(name).ok_or("unknown attribute")
}

/// Asks the card model for its counts, or gives it orders.
#[derive(Parser)]
#[command(name = "hca-ctl", bin_name = "hca-ctl", no_binary_name = true)]
#[command(override_usage = "hca-ctl [--socket PATH] <COMMAND> [--card N]")]
#[command(disable_help_subcommand = true)]
pub struct Line {
    /// By default all cards for stats, count, latency, set and record, and else card 0
    #[arg(long, global = true, value_name = "N", value_parser = number::<usize>(0..=0xffff))]
    pub card: Option<usize>,
    #[command(subcommand)]
    pub request: Request,
}

#[derive(Subcommand)]
pub enum Request {
    /// Print all counts as JSON
    Stats {
        /// Then set them to zero
        #[arg(long)]
        reset: bool,
    },
    /// Print counts such as lent_bytes or commands.NOP; a group gives its sum
    Count {
        #[arg(required = true)]
        names: Vec<String>,
    },
    /// Print the most recent commands
    Trace {
        /// Then forget them
        #[arg(long)]
        reset: bool,
    },
    /// Keep an exact record of what the driver does
    #[command(subcommand)]
    Record(Record),
    /// Write the last frames on an Ethernet cable as a pcap file
    Capture {
        file: PathBuf,
        /// The port that the cable is in
        #[arg(long, default_value = "1", value_parser = number::<u8>(1..=2))]
        port: u8,
    },
    /// Print the link table as the card reads it
    LinkTable,
    /// Stop serving send doorbells
    Pause,
    /// Serve send doorbells again
    Resume,
    /// Serve some waiting doorbells, and pause
    Step {
        #[arg(value_name = "N", value_parser = number::<usize>(1..=u32::MAX.into()))]
        doorbells: usize,
    },
    /// Set the time that each command takes
    Latency {
        #[arg(value_parser = number::<u64>(0..=60_000_000))]
        microseconds: u64,
    },
    /// Set figures of the profile, from the next reset
    Set {
        #[arg(required = true, value_name = "KEY=VALUE")]
        assignments: Vec<String>,
    },
    /// Do what a subnet manager's Set would do
    Change(PortChange),
    /// Inject a fault
    #[command(subcommand)]
    Inject(Fault),
}

#[derive(Subcommand)]
pub enum Record {
    /// Begin a new record
    Start,
    /// Put a name into the record
    Mark { name: String },
    /// End the record, and print it
    Stop,
}

#[derive(Args)]
pub struct PortChange {
    #[command(subcommand)]
    pub setting: Setting,
    /// The port to change
    #[arg(long, global = true, default_value = "1", value_parser = number::<u8>(1..=2))]
    pub port: u8,
    /// Wait until a Get of this attribute is answered
    #[arg(long, global = true, value_name = "ATTRIBUTE", value_parser = attribute_name)]
    pub after: Option<Name>,
    /// Which of those Gets to wait for
    #[arg(long, global = true, default_value = "1")]
    #[arg(value_parser = number::<u32>(1..=u32::MAX.into()))]
    pub nth: u32,
}

#[derive(Clone, Copy, Subcommand)]
pub enum Setting {
    /// An entry of the P_Key table
    Pkey {
        #[arg(value_parser = number::<usize>(0..=127))]
        index: usize,
        #[arg(value_parser = number::<u16>(0..=0xffff))]
        value: u16,
    },
    /// An entry of the GUID table, other than the first
    Guid {
        #[arg(value_parser = number::<usize>(1..=127))]
        index: usize,
        #[arg(value_parser = number::<u64>(0..=u64::MAX))]
        value: u64,
    },
    /// The subnet prefix
    Prefix {
        #[arg(value_parser = number::<u64>(0..=u64::MAX))]
        value: u64,
    },
    /// The port's LID
    Lid {
        #[arg(value_parser = number::<u16>(1..=0xbfff))]
        value: u16,
    },
}

#[derive(Subcommand)]
pub enum Fault {
    /// Fill the error buffer, and stop working until a reset
    Catastrophic,
    /// Read as ones, and ignore writes
    AllOnes,
    /// Never fire MSI-X
    MsixMute,
    /// Never fire any interrupt
    InterruptsMute,
    /// Let another driver hold the ownership word
    Owned,
    /// Let a flash update hold the reset semaphore
    FlashUpdate {
        /// For how many milliseconds, from the next try to take it
        #[arg(long, value_parser = number::<u64>(1..=3_600_000))]
        ms: u64,
    },
    /// Undo all faults, except a catastrophe or a hang that has begun
    Clear,
    /// Pull the cable
    LinkDown(Cables),
    /// Replace the cable
    LinkUp(Cables),
    /// Refuse a command
    CommandFail {
        #[command(flatten)]
        target: Target,
        /// The status that it returns
        #[arg(long, default_value_t = Status::InternalError as u8)]
        #[arg(value_parser = number::<u8>(1..=0xff))]
        status: u8,
    },
    /// From a command on, complete none until a reset
    CommandHang(Target),
    /// Run a command late
    CommandLate {
        #[command(flatten)]
        target: Target,
        /// The delay in milliseconds
        #[arg(long, value_parser = number::<u64>(1..=3_600_000))]
        ms: u64,
    },
    /// Overwrite part of every output mailbox of a command
    Reply {
        #[arg(value_parser = command_name)]
        name: Name,
        #[arg(value_parser = number::<usize>(0..=4095))]
        offset: usize,
        #[arg(value_name = "HEXBYTES", value_parser = bytes)]
        bytes: Bytes,
    },
    /// Put any entry on the EQ that takes command events
    Event(RawEvent),
    /// Let firmware ask the driver to change a multicast group, through GET_OP_REQ
    OpRequest(OpRequest),
    /// Cut arriving Ethernet frames below the shortest length
    Runt(Frames),
    /// Stretch arriving frames beyond the port's limit
    Giant(Frames),
    /// Give arriving frames a wrong FCS
    BadFcs(Frames),
    /// Give arriving TCP and UDP packets a wrong checksum
    BadChecksum(Frames),
    /// Complete Ethernet receives in error
    ReceiveError(Frames),
    /// Put any length in the completions of Ethernet receives
    ReceiveLength {
        #[arg(value_parser = number::<u32>(0..=u32::MAX.into()))]
        bytes: u32,
        #[command(flatten)]
        frames: Frames,
    },
    /// Fail an Ethernet send, and with it the QP's send queue
    SendError(Frames),
    /// Add to the descriptor index in the completions of Ethernet sends
    SendIndex {
        #[arg(value_parser = number::<u16>(1..=0xffff))]
        error: u16,
        #[command(flatten)]
        frames: Frames,
    },
    /// Stop the next Ethernet send queue that has work, until its QP is reset
    SendStall(Frames),
}

#[derive(Args)]
pub struct Frames {
    /// The Ethernet port
    #[arg(long, default_value = "1", value_parser = number::<u8>(1..=2))]
    pub port: u8,
    /// How many times
    #[arg(long, default_value = "1", value_parser = number::<u32>(1..=u32::MAX.into()))]
    pub count: u32,
}

#[derive(Args)]
pub struct Cables {
    /// Both by default
    #[arg(long, value_parser = number::<u8>(1..=2))]
    pub port: Option<u8>,
}

#[derive(Args)]
pub struct Target {
    /// The command; any by default
    #[arg(value_parser = command_name)]
    pub name: Option<Name>,
    /// A command that does not count, such as one that the driver polls
    #[arg(long, value_name = "NAME", value_parser = command_name)]
    pub except: Option<Name>,
    /// Which of those commands to hit
    #[arg(long, default_value = "1", value_parser = number::<u32>(1..=u32::MAX.into()))]
    pub nth: u32,
}

#[derive(Args)]
pub struct RawEvent {
    #[arg(value_name = "TYPE", value_parser = number::<u8>(0..=0xff))]
    pub kind: u8,
    /// Byte 3 of the entry
    #[arg(long, default_value = "0", value_parser = number::<u8>(0..=0xff))]
    pub subtype: u8,
    /// The entry from byte 4 on
    #[arg(long, value_name = "HEXBYTES", value_parser = bytes)]
    pub data: Option<Bytes>,
    /// How many such entries
    #[arg(long, default_value = "1", value_parser = number::<u32>(1..=1_000_000))]
    pub count: u32,
}

#[derive(Args)]
pub struct OpRequest {
    /// The group
    #[arg(value_name = "HEXGID", value_parser = gid)]
    pub gid: [u8; 16],
    /// Leave the group instead of joining it
    #[arg(long)]
    pub leave: bool,
    /// An Ethernet group, whose port is byte 5 of its GID
    #[arg(long)]
    pub eth: bool,
    /// The member: one of firmware's own QPs
    #[arg(long, default_value = "8", value_parser = number::<u32>(2..=(RESERVED_QPS - 1).into()))]
    pub qp: u32,
}

pub fn parse(request: &str) -> Result<Line, String> {
    Line::try_parse_from(request.split_whitespace()).map_err(|error| {
        error
            .to_string()
            .trim_start_matches("error: ")
            .trim_end()
            .into()
    })
}

/// If `words` ask for a capture: its file, which only `hca-ctl` can reach, and the request to send.
pub fn capture_request(words: &[String]) -> Option<(PathBuf, String)> {
    words.iter().find(|word| *word == "capture")?;
    let line = Line::try_parse_from(words).ok()?;
    let Request::Capture { file, port } = line.request else {
        return None;
    };
    let card = line.card.unwrap_or(0);
    Some((file, format!("capture - --card {card} --port {port}")))
}

/// The help that `words` ask for, or the general help if they name no request.
pub fn help(words: &[String]) -> String {
    match Line::try_parse_from(words) {
        Err(help) if help.kind() == ErrorKind::DisplayHelp => help.to_string(),
        _ => Line::command().render_help().to_string(),
    }
}
