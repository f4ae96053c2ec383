// SPDX-License-Identifier: GPL-2.0

//! Names for object numbers and for the addresses that objects hold.
//!
//! An object gets the lowest name that no live object of its kind has. So two fields have the
//! same name exactly when they meant the same object, however a driver allocates numbers.

use crate::recording::{field, Action, Command, Recording};
use std::collections::{BTreeSet, HashMap};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Qp,
    Cq,
    Srq,
    Eq,
    Mpt,
    Pd,
    Uar,
    Xrcd,
    Record,
    Mtt,
}

type Identity = (usize, Kind, u64);

#[derive(Clone, Copy)]
pub struct Lifetime {
    /// Positions in the recording.
    start: usize,
    end: usize,
    pub name: u64,
    /// The first key of an MPT, or the service type of a QP.
    pub detail: u64,
}

#[derive(Default)]
pub struct Objects {
    lifetimes: HashMap<Identity, Vec<Lifetime>>,
    holders: HashMap<Identity, u32>,
    /// What each live object holds, itself included.
    holdings: HashMap<Identity, Vec<Identity>>,
    names_in_use: HashMap<(usize, Kind), BTreeSet<u64>>,
    marks: Vec<usize>,
    pub mpt_mask: u64,
}

/// The same service type as that of the special QPs, with no limit on a message's size.
pub const QP_ETHERNET: u64 = 0x107;

/// The service type in a QP transition's mailbox.
pub fn service(mailbox: &[u8]) -> u64 {
    match field(mailbox, 16, 1) {
        0xff => QP_ETHERNET,
        _ => field(mailbox, 9, 1),
    }
}

/// The kind of object that a command's modifier names.
pub fn subject(command: &str) -> Option<Kind> {
    match command.rsplit('_').next()? {
        "QP" if command != "CONF_SPECIAL_QP" => Some(Kind::Qp),
        "CQ" => Some(Kind::Cq),
        "SRQ" => Some(Kind::Srq),
        "EQ" => Some(Kind::Eq),
        "MPT" => Some(Kind::Mpt),
        _ => None,
    }
}

/// The fields of a context that name something that has no command of its own, as kind, offset
/// and width.
pub fn held_fields(command: &str) -> &'static [(Kind, usize, usize)] {
    match command {
        "SW2HW_EQ" => &[(Kind::Mtt, 27, 5)],
        "SW2HW_CQ" => &[
            (Kind::Uar, 13, 3),
            (Kind::Mtt, 27, 5),
            (Kind::Record, 56, 8),
        ],
        "SW2HW_SRQ" => &[
            (Kind::Xrcd, 6, 2),
            (Kind::Mtt, 19, 5),
            (Kind::Pd, 25, 3),
            (Kind::Record, 40, 8),
        ],
        "SW2HW_MPT" => &[(Kind::Pd, 13, 3), (Kind::Mtt, 44, 8)],
        _ if subject(command) == Some(Kind::Qp) => &[
            (Kind::Pd, 13, 3),
            (Kind::Uar, 21, 3),
            (Kind::Xrcd, 162, 2),
            (Kind::Record, 168, 8),
            (Kind::Mtt, 211, 5),
        ],
        _ => &[],
    }
}

impl Objects {
    pub fn of(recording: &Recording) -> Self {
        let mut objects = Self::default();
        for (position, event) in recording.0.iter().enumerate() {
            match &event.action {
                Action::Mark(_) => objects.marks.push(position),
                Action::Command(command) if command.status == 0 => {
                    objects.follow(position, event.card, command)
                }
                _ => {}
            }
        }
        objects
    }

    fn follow(&mut self, position: usize, card: usize, command: &Command) {
        let (name, mailbox) = (command.name.as_str(), &command.mailbox);
        if name == "INIT_HCA" {
            self.mpt_mask = (1 << (field(mailbox, 0xfb, 1) & 0x1f)) - 1;
        }
        let Some(kind) = subject(name) else { return };
        let object = (card, kind, command.modifier() & 0xff_ffff);
        if name.starts_with("SW2HW") || name == "RST2INIT_QP" {
            let held = held_fields(name)
                .iter()
                .map(|(kind, offset, width)| (card, *kind, field(mailbox, *offset, *width)));
            let holdings: Vec<_> = std::iter::once(object)
                .chain(held.filter(|(.., number)| *number != 0))
                .collect();
            let detail = match kind {
                Kind::Mpt => field(mailbox, 8, 4),
                _ => service(mailbox),
            };
            holdings
                .iter()
                .for_each(|identity| self.hold(*identity, position, detail));
            self.holdings.insert(object, holdings);
        } else if name.starts_with("HW2SW") || name == "2RST_QP" {
            for identity in self.holdings.remove(&object).unwrap_or_default() {
                self.release(identity, position);
            }
        }
    }

    fn hold(&mut self, identity: Identity, start: usize, detail: u64) {
        let holders = self.holders.entry(identity).or_default();
        *holders += 1;
        if *holders == 1 {
            let in_use = self
                .names_in_use
                .entry((identity.0, identity.1))
                .or_default();
            let name = (1..=u64::MAX)
                .find(|name| !in_use.contains(name))
                .unwrap_or(0);
            in_use.insert(name);
            self.lifetimes.entry(identity).or_default().push(Lifetime {
                start,
                end: usize::MAX,
                name,
                detail,
            });
        }
    }

    fn release(&mut self, identity: Identity, end: usize) {
        let holders = self.holders.entry(identity).or_default();
        *holders -= 1;
        if let (0, Some(lifetime)) = (
            *holders,
            self.lifetimes.entry(identity).or_default().last_mut(),
        ) {
            lifetime.end = end;
            self.names_in_use
                .entry((identity.0, identity.1))
                .or_default()
                .remove(&lifetime.name);
        }
    }

    /// The object that a number meant at a position. A QP can be named before the card hears of
    /// it, and an MPT after the card has given it back, so the rest of the workload counts too.
    pub fn find(&self, card: usize, kind: Kind, number: u64, position: usize) -> Option<Lifetime> {
        let next_mark = self.marks.partition_point(|mark| *mark <= position);
        let first = next_mark.checked_sub(1).map_or(0, |mark| self.marks[mark]);
        let workload = first..self.marks.get(next_mark).copied().unwrap_or(usize::MAX);
        let lifetimes = self.lifetimes.get(&(card, kind, number))?;
        let current_or_next = lifetimes
            .iter()
            .find(|lifetime| lifetime.end >= position && lifetime.start < workload.end);
        current_or_next
            .or_else(|| {
                lifetimes
                    .iter()
                    .rfind(|lifetime| workload.contains(&lifetime.end))
            })
            .copied()
    }
}
