// SPDX-License-Identifier: GPL-2.0

//! Turns a recording into items, and sorts them into those whose order is fixed and those whose
//! order depends on timing.

use crate::item::Item;
use crate::objects::{Kind, Lifetime, Objects};
use crate::recording::{Action, Recording};
use std::collections::{BTreeMap, BTreeSet, HashMap};

pub const QP_RAW: u64 = 7;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stream {
    Control,
    Sends,
    Receives,
}

#[derive(Default)]
pub struct Normalized {
    /// By workload, card and stream.
    pub sequences: BTreeMap<(String, usize, Stream), Vec<Item>>,
    /// By card and label, each distinct form once, with the workload where it first came.
    pub forms: BTreeMap<(usize, String), Vec<(String, Item)>>,
}

/// Where in the recording an event is, and what has been learnt so far.
pub struct Context {
    objects: Objects,
    position: usize,
    pub card: usize,
    pub workload: String,
    /// The card that has each LID.
    pub lids: HashMap<u64, usize>,
    /// The card at the other end of each connected QP.
    pub peers: HashMap<(usize, u64), usize>,
    pub open_cards: Vec<usize>,
    pub hash_slots: u64,
    pub gids: BTreeSet<Vec<u8>>,
    /// Values in the order that this workload first used them, by what they are.
    seen: HashMap<&'static str, Vec<u64>>,
}

impl Context {
    pub fn find(&self, card: usize, kind: Kind, number: u64) -> Option<Lifetime> {
        let mut lifetime = self.objects.find(card, kind, number, self.position)?;
        // The drivers make their Ethernet queues in different orders, so all get one name.
        if self.is_ethernet() {
            lifetime.name = 1;
        }
        Some(lifetime)
    }

    /// A number that names nothing stays as it is, so a made-up one is compared literally.
    pub fn name_on(&self, card: usize, kind: Kind, number: u64) -> u64 {
        const NAMED: u64 = 0x40;
        let kept = match kind {
            Kind::Qp => number & (1 << 23),
            Kind::Mtt | Kind::Record => (number & 3) << 32,
            _ => 0,
        };
        // Only card 0 is recorded on Ethernet.
        if self.is_ethernet() && card != 0 && (2..0xff_ffff).contains(&number) {
            return kept | NAMED;
        }
        self.find(card, kind, number)
            .map_or(number, |lifetime| kept | (NAMED + lifetime.name))
    }

    pub fn rename(&self, item: &mut Item, kind: Kind, offset: usize, width: usize) {
        item.replace(offset, width, |number| {
            self.name_on(self.card, kind, number)
        });
    }

    /// A key becomes its MPT's name, and the distance of its tag from the first one.
    pub fn key_on(&self, card: usize, key: u64) -> u64 {
        self.find(card, Kind::Mpt, (key >> 8) & self.objects.mpt_mask)
            .map_or(key, |mpt| {
                let first = u64::from((mpt.detail as u32).rotate_left(8));
                let stray_bits = (key ^ first) & !0xff;
                (mpt.name << 8) ^ stray_bits ^ (key.wrapping_sub(first) & 0xff)
            })
    }

    pub fn card_with_lid(&self, lid: u64) -> usize {
        self.lids.get(&lid).copied().unwrap_or(self.card ^ 1)
    }

    pub fn ordinal(&mut self, what: &'static str, value: u64) -> u64 {
        let seen = self.seen.entry(what).or_default();
        if !seen.contains(&value) {
            seen.push(value);
        }
        seen.iter().take_while(|earlier| **earlier != value).count() as u64 + 1
    }

    pub fn service_of(&self, qp: u32) -> u64 {
        self.find(self.card, Kind::Qp, qp.into())
            .map_or(0, |qp| qp.detail)
    }

    /// Other programs than the workload's own drive the cards, at times of their own.
    pub fn is_concurrent(&self) -> bool {
        self.workload.starts_with("fabric/") || self.is_ethernet()
    }

    pub fn is_ethernet(&self) -> bool {
        self.workload.starts_with("ethernet/")
    }

    /// Indices, sequence numbers and the queue's number are tokens; the rest must match.
    fn doorbell(offset: u64, data: &[u8]) -> Item {
        let (label, tokens) = match offset % 4096 {
            0x14 => ("send-doorbell", 0xffff_ff00_u64 << 32),
            0x20 => ("cq-doorbell", 0x30ff_ffff_00ff_ffff),
            0x800..0x820 if data.first().is_some_and(|byte| byte & 0x80 != 0) => {
                ("eq-doorbell", 0x00ff_ffff << 32)
            }
            0x800..0x820 => ("eq-progress", 0x00ff_ffff << 32),
            _ => ("unknown-doorbell", 0),
        };
        let mut item = Item::new(label, "value", data);
        item.replace(0, 8, |value| value & !tokens);
        item.set(8, 1, data.len() as u64);
        item.describe(0, &[(0, 8, "value"), (8, 1, "width")]);
        item
    }

    /// The item for an action, and its stream if its place there is fixed.
    fn item(&mut self, action: &Action) -> Option<(Item, Option<Stream>)> {
        let control = Some(Stream::Control);
        Some(match action {
            Action::Mark(name) => {
                self.workload.clone_from(name);
                self.seen.clear();
                return None;
            }
            Action::Shown(line) => (Item::new(format!("`{line}`"), "text", &[]), None),
            Action::Command(command) => (
                self.command(command),
                control.filter(|_| self.has_fixed_place(command)),
            ),
            Action::Config(header) => {
                let mut item = Item::new("config-space", "header", header);
                // The BARs hold addresses.
                (0x10..0x28).for_each(|offset| item.set(offset, 1, 0));
                (item, control)
            }
            Action::Read { offset } => (
                Item::new(format!("read-{offset:#x}"), "value", &[]),
                control,
            ),
            Action::Write {
                bar: 0,
                offset,
                data,
            } => (
                Item::new(format!("write-{offset:#x}"), "value", data),
                control,
            ),
            Action::Write { offset, data, .. } => (Self::doorbell(*offset, data), None),
            Action::Headroom { words, .. } => (Item::new("send-ring", "stamps", words), control),
            Action::Send { qp, descriptor } => (
                self.send(*qp, descriptor),
                (self.service_of(*qp) != QP_RAW).then_some(Stream::Sends),
            ),
            Action::Receive { qp, descriptor } => (
                self.receive(*qp, descriptor),
                (self.service_of(*qp) != QP_RAW).then_some(Stream::Receives),
            ),
        })
    }
}

impl Normalized {
    pub fn of(recording: &Recording) -> Self {
        let mut context = Context {
            objects: Objects::of(recording),
            position: 0,
            card: 0,
            workload: String::new(),
            lids: HashMap::new(),
            peers: HashMap::new(),
            open_cards: Vec::new(),
            hash_slots: 0,
            gids: BTreeSet::new(),
            seen: HashMap::new(),
        };
        let mut normalized = Self::default();
        for (position, event) in recording.0.iter().enumerate() {
            (context.position, context.card) = (position, event.card);
            if let Some((mut item, stream)) = context.item(&event.action) {
                item.trim();
                normalized.add(&context, item, stream.filter(|_| !context.is_concurrent()));
            }
        }
        normalized
    }

    fn add(&mut self, context: &Context, item: Item, stream: Option<Stream>) {
        let Some(stream) = stream else {
            let forms = self
                .forms
                .entry((context.card, item.label.clone()))
                .or_default();
            if forms.iter().all(|(_, known)| known.bytes != item.bytes) {
                forms.push((context.workload.clone(), item));
            }
            return;
        };
        let sequence = self
            .sequences
            .entry((context.workload.clone(), context.card, stream))
            .or_default();
        if !sequence
            .last_mut()
            .is_some_and(|last| crate::commands::merge_mappings(last, &item))
        {
            sequence.push(item);
        }
    }
}
