// SPDX-License-Identifier: GPL-2.0

//! The text that `hca-ctl record stop` prints.

use std::str::FromStr;

pub struct Command {
    pub name: String,
    pub status: u8,
    pub register: Vec<u8>,
    pub write_order: Vec<u8>,
    /// Without its trailing zeros; empty if the command has none.
    pub mailbox: Vec<u8>,
}

pub enum Action {
    /// A new workload begins.
    Mark(String),
    /// A line that a tool such as ethtool has printed.
    Shown(String),
    Command(Command),
    Config(Vec<u8>),
    Read {
        offset: u64,
    },
    Write {
        bar: u8,
        offset: u64,
        data: Vec<u8>,
    },
    Send {
        qp: u32,
        descriptor: Vec<u8>,
    },
    Receive {
        qp: u32,
        descriptor: Vec<u8>,
    },
    Headroom {
        qp: u32,
        words: Vec<u8>,
    },
}

pub struct Event {
    pub card: usize,
    pub action: Action,
}

pub struct Recording(pub Vec<Event>);

/// A big-endian field. Bytes beyond the end count as zeros.
pub fn field(bytes: &[u8], offset: usize, width: usize) -> u64 {
    (offset..offset + width).fold(0, |value, at| {
        (value << 8) | u64::from(bytes.get(at).copied().unwrap_or(0))
    })
}

impl Command {
    /// The SW2HW_MPT that does what an edit in ICM and SYNC_TPT did, so that the entries that
    /// reach the card by the two ways can be compared.
    fn handing_over(index: u32, mut entry: Vec<u8>) -> Option<Self> {
        *entry.first_mut()? |= 0xf0;
        Some(Self {
            name: "SW2HW_MPT".into(),
            status: 0,
            register: [0, 0, index, 0, 0, 0, 0x00c0_000d]
                .map(u32::to_be_bytes)
                .concat(),
            write_order: (0..28).step_by(4).collect(),
            mailbox: entry,
        })
    }

    pub fn modifier(&self) -> u64 {
        field(&self.register, 8, 4)
    }
}

fn hex(text: &str) -> Option<Vec<u8>> {
    (0..text.len())
        .step_by(2)
        .map(|at| u8::from_str_radix(text.get(at..at + 2)?, 16).ok())
        .collect()
}

fn parse_line(line: &str) -> Option<Event> {
    let words: Vec<_> = line.split(' ').collect();
    let bytes = |index: usize| hex(words.get(index).unwrap_or(&""));
    let action = match *words.get(1..)? {
        ["mark", name] => Action::Mark(name.into()),
        ["shows", ..] => Action::Shown(words[2..].join(" ")),
        ["command", name, status, ..] => Action::Command(Command {
            name: name.into(),
            status: status.parse().ok()?,
            register: bytes(4)?,
            write_order: bytes(5)?,
            mailbox: bytes(6)?,
        }),
        ["edited-mpt", index, _] => {
            Action::Command(Command::handing_over(index.parse().ok()?, bytes(3)?)?)
        }
        ["config", _] => Action::Config(bytes(2)?),
        ["read", offset] => Action::Read {
            offset: offset.parse().ok()?,
        },
        ["write", bar, offset, _] => Action::Write {
            bar: bar.parse().ok()?,
            offset: offset.parse().ok()?,
            data: bytes(4)?,
        },
        ["send", qp, ..] => Action::Send {
            qp: qp.parse().ok()?,
            descriptor: bytes(3)?,
        },
        ["receive", qp, ..] => Action::Receive {
            qp: qp.parse().ok()?,
            descriptor: bytes(3)?,
        },
        ["headroom", qp, ..] => Action::Headroom {
            qp: qp.parse().ok()?,
            words: bytes(3)?,
        },
        _ => return None,
    };
    Some(Event {
        card: words.first()?.parse().ok()?,
        action,
    })
}

impl FromStr for Recording {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let events = text.lines().zip(1..).map(|(line, number)| {
            parse_line(line).ok_or_else(|| format!("line {number} is malformed"))
        });
        let events: Vec<_> = events.collect::<Result<_, _>>()?;
        if !events
            .iter()
            .any(|event| matches!(event.action, Action::Command(_)))
        {
            return Err("it holds no command".into());
        }
        Ok(Self(events))
    }
}
