// SPDX-License-Identifier: GPL-2.0

//! What is particular to the commands and descriptors of RoCE.

use crate::fields::MAILBOX;
use crate::item::Item;
use crate::normalize::Context;

/// Each port has a counter set for Ethernet, and then one for RoCE. The rest are for single QPs.
pub fn counter_name(index: u64) -> u64 {
    match index {
        4..0xff => 4,
        _ => index,
    }
}

impl Context {
    /// Returns a suffix for its label. The connection manager draws sequence numbers at random.
    pub fn roce_transition(item: &mut Item) -> String {
        item.set(MAILBOX + 129, 3, 0);
        item.set(MAILBOX + 157, 3, 0);
        item.replace(MAILBOX + 36, 1, counter_name);
        // A program that names no flow label gets one made of its ports.
        item.replace(MAILBOX + 44, 4, |word| word & !0xf_ffff);
        let is_v2 = item.get(MAILBOX + 19, 1) >> 6 == 2;
        let version = if is_v2 { "-v2" } else { "" };
        format!("roce-{}{version}", item.get(MAILBOX + 9, 1))
    }

    /// Where a program's memory lies is compared on InfiniBand.
    pub fn roce_region(item: &mut Item) {
        item.set(MAILBOX + 16, 8, 0);
        item.replace(MAILBOX + 52, 4, |pages| (pages != 0).into());
    }

    /// Addresses come and go in the order of `ib_core`'s work, so this leaves only a new entry.
    pub fn gid_table(&mut self, item: &mut Item, entry_size: usize) {
        let table = item.bytes.split_off(MAILBOX);
        for entry in table.chunks(entry_size) {
            let is_used = entry.iter().take(16).any(|byte| *byte != 0);
            if is_used && self.gids.insert(entry.to_vec()) {
                item.bytes.extend(entry);
            }
        }
    }

    /// The headers of QP1's frame. The sequence number counts the packets sent so far.
    pub fn roce_headers(item: &mut Item) {
        // After 44 bytes they go on in a second inline segment.
        let place = |offset: usize| 20 + offset + if offset < 44 { 0 } else { 4 };
        let network = if item.get(place(12), 2) == 0x8100 {
            18
        } else {
            14
        };
        let (version, size) = match item.get(place(network - 2), 2) {
            0x0800 => ("ipv4", 20 + 8),
            0x86dd => ("ipv6", 40 + 8),
            _ => ("v1", 40),
        };
        if version != "ipv4" {
            item.replace(place(network), 4, |word| word & !0xf_ffff);
        }
        let bth = network + size;
        (9..12).for_each(|offset| item.set(place(bth + offset), 1, 0));
        item.describe(place(bth + 17), &[(0, 3, "source_qp")]);
        item.replace(place(bth + 17), 3, |number| number.min(2));
        item.label += &format!("-{version}");
    }
}
