// SPDX-License-Identifier: GPL-2.0

//! Commands as items.

use crate::fields::{self, MAILBOX};
use crate::item::Item;
use crate::normalize::Context;
use crate::objects::{held_fields, subject, Kind};
use crate::recording::{field, Command};
use crate::steering::steering_command;

const INPUT: usize = 0;
const MODIFIER: usize = 8;
const OUTPUT: usize = 12;
const TOKEN: usize = 20;
const CONTROL: usize = 24;
const EVENT: u64 = 1 << 22;

const PAGE_COMMANDS: [&str; 4] = ["MAP_FA", "MAP_ICM_AUX", "MAP_ICM", "UNMAP_ICM"];

/// How a run of pages is cut into commands depends on their addresses. So neighbours that differ
/// only in their page counts become one. Returns whether `next` is now part of `last`.
pub fn merge_mappings(last: &mut Item, next: &Item) -> bool {
    let mergeable = PAGE_COMMANDS.contains(&next.label.as_str())
        && last.label == next.label
        && last.differences(next).keys().all(|name| name == "pages");
    if mergeable {
        last.replace(MODIFIER, 4, |pages| pages + next.get(MODIFIER, 4));
    }
    mergeable
}

fn register_item(command: &Command) -> Item {
    const TOGGLE: u64 = 1 << 21;
    let mut item = Item::new(&command.name, "command", &command.register);
    item.describe(0, fields::COMMAND);
    item.set(28, 1, command.status.into());
    item.set(32, 8, field(&command.write_order, 0, 8));
    item.bytes.resize(MAILBOX, 0);
    item.bytes.extend(&command.mailbox);

    if !command.mailbox.is_empty() {
        item.set(INPUT, 8, 1);
    }
    // The card overwrites the output words with an immediate result.
    let is_immediate = [
        "SET_ICM_SIZE",
        "MGID_HASH",
        "SENSE_PORT",
        "QP_FLOW_STEERING_ATTACH",
    ]
    .contains(&command.name.as_str())
        || (command.name == "MOD_STAT_CFG" && item.get(CONTROL + 2, 1) >> 4 == 3);
    item.replace(OUTPUT, 8, |address| (address != 0 && !is_immediate).into());
    if item.get(CONTROL, 4) & EVENT != 0 {
        item.set(TOKEN, 2, 0);
    }
    item.replace(CONTROL, 4, |control| control & !TOGGLE);
    item
}

/// Leaves the page count, and in the first entry whatever bits are set that are no address.
fn summarize_pages(item: &mut Item, command: &Command) {
    let entries =
        |offset: usize| (0..256).map(move |entry| field(&command.mailbox, 16 * entry + offset, 8));
    let used = entries(8).take(command.modifier() as usize);
    item.set(MODIFIER, 4, used.map(|entry| 1 << (entry & 0x1f)).sum());
    let icm_address_bits = if command.name == "MAP_ICM" { !0xfff } else { 0 };
    item.bytes.truncate(MAILBOX);
    item.set(
        MAILBOX,
        8,
        entries(0).fold(0, |stray, word| stray | (word & !icm_address_bits)),
    );
    item.set(
        MAILBOX + 8,
        8,
        entries(8).fold(0, |stray, word| stray | (word & 0xfe0)),
    );
}

impl Context {
    /// Management datagrams follow events, and ICM follows the object numbers.
    pub fn has_fixed_place(&self, command: &Command) -> bool {
        let follows_numbers =
            PAGE_COMMANDS.contains(&command.name.as_str()) && self.open_cards.contains(&self.card);
        command.name != "MAD_IFC" && !follows_numbers
    }

    pub fn command(&mut self, command: &Command) -> Item {
        let (mut item, name) = (register_item(command), command.name.as_str());
        // The C driver polls while it moves its events, also for a periodic command that comes then.
        if self.workload == "ethernet/self-test" && name != "MAP_EQ" {
            item.set(TOKEN, 2, 0);
            item.replace(CONTROL, 4, |control| control | EVENT);
        }
        if PAGE_COMMANDS.contains(&name) {
            item.describe(0, &[(MODIFIER, 4, "pages")]);
        }
        match name {
            "MAP_FA" | "MAP_ICM_AUX" | "MAP_ICM" => summarize_pages(&mut item, command),
            "UNMAP_ICM" => item.replace(INPUT, 8, |address| address & 0xfff),
            "INIT_HCA" => {
                item.describe(MAILBOX, fields::INIT_HCA);
                self.hash_slots = 1 << (item.get(MAILBOX + 0xd7, 1) & 0x1f);
                self.open_cards.push(self.card);
            }
            // Its variants are unrelated.
            "MOD_STAT_CFG" => item.label += &format!("-{}", item.get(CONTROL + 2, 1) >> 4),
            "CLOSE_HCA" => self.open_cards.retain(|card| *card != self.card),
            "CONF_SPECIAL_QP" => {
                item.replace(MODIFIER, 4, |base| (u64::from(base != 0) << 3) | (base & 7))
            }
            "MAD_IFC" => self.management(&mut item),
            // Its modifier names a port's default entry.
            "WRITE_MCG" if item.get(CONTROL + 2, 1) >> 4 == 1 => self.members(&mut item),
            "READ_MCG" | "WRITE_MCG" => self.multicast(&mut item),
            _ => steering_command(&mut item, name),
        }
        if let Some(kind) = subject(name) {
            if !command.mailbox.is_empty() && name != "UPDATE_QP" {
                self.context(&mut item, kind, command);
            }
            self.rename(&mut item, kind, MODIFIER + 1, 3);
        }
        if self.is_ethernet() {
            self.ethernet_command(&mut item, command);
        }
        item
    }

    fn context(&mut self, item: &mut Item, kind: Kind, command: &Command) {
        for (kind, offset, width) in held_fields(&command.name) {
            self.rename(item, *kind, MAILBOX + offset, *width);
        }
        let (layout, references, page_size): (_, &[_], _) = match kind {
            Kind::Qp => (
                fields::QP,
                &[
                    (Kind::Qp, 25, 3),
                    (Kind::Cq, 133, 3),
                    (Kind::Cq, 165, 3),
                    (Kind::Srq, 181, 3),
                ],
                208,
            ),
            Kind::Cq => (fields::RING, &[(Kind::Eq, 23, 1)], 24),
            Kind::Srq => (fields::SRQ, &[(Kind::Srq, 1, 3), (Kind::Cq, 9, 3)], 16),
            Kind::Mpt => (fields::MPT, &[], 59),
            _ => (fields::RING, &[], 24),
        };
        item.describe(MAILBOX, layout);
        for (kind, offset, width) in references {
            self.rename(item, *kind, MAILBOX + offset, *width);
        }
        // How large the pages of user memory are depends on their physical addresses. And
        // `mlx4_en` gives each ring one large page.
        if self.workload.starts_with("user/") || self.is_ethernet() {
            let smallest = if kind == Kind::Mpt { 12 } else { 0 };
            item.replace(MAILBOX + page_size, 1, |log| {
                if log < 32 {
                    log.min(smallest)
                } else {
                    log
                }
            });
        }

        match command.name.as_str() {
            "SW2HW_MPT" => item.replace(MAILBOX + 8, 4, |key| {
                self.key_on(self.card, (key as u32).rotate_left(8).into())
            }),
            "MODIFY_CQ" => item.replace(MAILBOX + 27, 5, |mtt| {
                (u64::from(mtt != 0) << 3) | (mtt & 7)
            }),
            "INIT2RTR_QP" => {
                let peer = self.card_with_lid(item.get(MAILBOX + 38, 2));
                self.peers.insert((self.card, command.modifier()), peer);
                item.replace(MAILBOX + 29, 3, |number| {
                    self.name_on(peer, Kind::Qp, number)
                });
            }
            _ => {}
        }
    }

    fn management(&mut self, item: &mut Item) {
        const DIRECTED_ROUTE: u64 = 0x81;
        const SET: u64 = 2;
        const PORT_INFO: u64 = 0x15;
        let [class, method] = [1, 3].map(|offset| item.get(MAILBOX + offset, 1));
        let attribute = item.get(MAILBOX + 16, 2);
        if (class & 0x7f, method, attribute) == (1, SET, PORT_INFO) {
            self.lids.insert(item.get(MAILBOX + 64 + 16, 2), self.card);
        }
        item.label = format!("MAD_IFC-{class:02x}-{method:02x}-{attribute:04x}");
        item.describe(MAILBOX, fields::MAD);
        item.set(MAILBOX + 8, 8, 0); // the transaction id
        if class == DIRECTED_ROUTE {
            // Beyond its last hop, a path from OpenSM holds addresses from OpenSM's stack.
            let hops = item.get(MAILBOX + 7, 1) as usize;
            (hops + 1..64).for_each(|hop| item.set(MAILBOX + 128 + hop, 1, 0));
        }
    }

    /// The driver chooses the numbers of overflow entries, but not those of hash slots.
    fn multicast(&mut self, item: &mut Item) {
        let hash_slots = self.hash_slots;
        let mut name = |index: u64| {
            if index < hash_slots {
                index
            } else {
                hash_slots + self.ordinal("overflow entry", index)
            }
        };
        item.replace(MODIFIER, 4, &mut name);
        item.replace(MAILBOX, 4, |link| (name(link >> 6) << 6) | (link & 0x3f));
        self.members(item);
    }

    fn members(&self, item: &mut Item) {
        for member in 0..item.get(MAILBOX + 5, 3).min(1016) as usize {
            self.rename(item, Kind::Qp, MAILBOX + 33 + 4 * member, 3);
        }
    }
}
