// SPDX-License-Identifier: GPL-2.0

//! What is particular to the commands and descriptors of Ethernet ports.

use crate::fields::{self, MAILBOX};
use crate::item::Item;
use crate::normalize::Context;
use crate::objects::{service, Kind, QP_ETHERNET};
use crate::recording::Command;
use crate::roce::counter_name;

const SEGMENT: usize = 16;
const INLINE: u64 = 1 << 31;
const RATE_LIMIT: u64 = 1 << 35;
const LSO: u64 = 0x0e;

impl Context {
    /// Gives unrelated uses of one command labels of their own, and renames what they refer to.
    pub fn ethernet_command(&mut self, item: &mut Item, command: &Command) {
        const MIGRATION: u64 = 3 << 11;
        const RSS: u64 = 1 << 13;
        let variant = item.get(26, 1) >> 4;
        if command.name == "RTR2RTS_QP" {
            // The rest of a UDP source port follows from the QPs' numbers.
            item.replace(MAILBOX + 136, 2, |port| port & 0xc000);
        }
        // Only a raw packet QP has a migration state.
        if command.name.ends_with("_QP")
            && service(&command.mailbox) == QP_ETHERNET
            && item.get(MAILBOX + 8, 4) & MIGRATION != 0
        {
            item.label += "-raw";
        }
        let suffix = match command.name.as_str() {
            "RST2INIT_QP" | "INIT2RTR_QP" | "RTR2RTS_QP"
                if service(&command.mailbox) != QP_ETHERNET =>
            {
                Self::roce_transition(item)
            }
            "SW2HW_MPT" if self.workload == "ethernet/roce" => return Self::roce_region(item),
            "RST2INIT_QP" | "INIT2RTR_QP" | "RTR2RTS_QP" if item.get(MAILBOX + 8, 4) & RSS != 0 => {
                item.describe(MAILBOX + 68, fields::RSS);
                for offset in [69, 73, 121] {
                    self.rename(item, Kind::Qp, MAILBOX + offset, 3);
                }
                "rss".into()
            }
            "RST2INIT_QP" | "INIT2RTR_QP" | "RTR2RTS_QP" => match item.get(MAILBOX + 17, 1) {
                0 => "send".into(),
                _ => "receive".into(),
            },
            "SET_PORT" => {
                let kind = item.get(10, 1);
                if (variant, kind) == (1, 1) {
                    for offset in [1, 21, 25] {
                        self.rename(item, Kind::Qp, MAILBOX + offset, 3);
                    }
                }
                if variant == 1 && [5, 0xd].contains(&kind) {
                    self.gid_table(item, if kind == 5 { 16 } else { 32 });
                }
                // The general variant has bits that say which of its fields count.
                match (variant, kind) {
                    (1, 0) => format!("general-{:04x}", item.get(MAILBOX + 2, 2)),
                    _ => format!("{variant}-{kind}"),
                }
            }
            // Adaptive moderation chooses the period by the load.
            "MODIFY_CQ" => return item.set(MAILBOX + 16, 2, 0),
            // The stack adds VLAN 0 while the port is opening.
            "SET_VLAN_FLTR" => return item.replace(MAILBOX + 0x1fc, 4, |ids| ids & !1),
            "QUERY_IF_STAT" if item.get(11, 1) < 2 => "ethernet".into(),
            "QUERY_IF_STAT" => return item.replace(11, 1, counter_name),
            "UPDATE_QP" if item.get(MAILBOX, 8) & RATE_LIMIT != 0 => "rate".into(),
            "CONFIG_DEV" | "CONGESTION_CTRL" | "WRITE_MCG" | "SET_MCAST_FLTR" => {
                variant.to_string()
            }
            _ => return,
        };
        item.label += &format!("-{suffix}");
    }

    /// A driver chooses the sizes and the number of its buffers, which the model checks.
    pub fn ethernet_receive(item: &mut Item) {
        for offset in (0..item.bytes.len()).step_by(SEGMENT) {
            item.replace(offset, 4, |length| (length != 0).into());
        }
        let mut segments: Vec<_> = item.bytes.chunks(SEGMENT).collect();
        segments.dedup();
        item.bytes = segments.concat();
    }

    /// The stack decides on a frame's length and its pieces, and the selftests check the frames.
    /// So one data segment stands for all that are alike, and no byte of a frame is kept.
    pub fn ethernet_send(&mut self, mut item: Item) -> Item {
        let descriptor = item.clone();
        let end = descriptor.bytes.len();
        item.bytes.truncate(SEGMENT);
        item.replace(7, 1, |size| size ^ (end / SEGMENT) as u64);
        // Without an address for loopback, the C driver leaves old bytes in the place for its end.
        if item.get(8, 2) == 0 {
            item.set(12, 4, 0);
        }

        let mut offset = SEGMENT;
        if item.get(3, 1) & 0x1f == LSO {
            item.set(SEGMENT, 4, descriptor.get(SEGMENT, 4));
            offset += (4 + descriptor.get(SEGMENT + 2, 2) as usize).next_multiple_of(SEGMENT);
        }
        let mut shapes = Vec::new();
        while offset < end {
            let count = descriptor.get(offset, 4);
            let (shape, length) = match count & INLINE {
                0 => {
                    let key = self.key_on(self.card, descriptor.get(offset + 4, 4));
                    ((1 << 32) | key, SEGMENT)
                }
                // Each piece but the last must fill its 64 bytes.
                _ => {
                    let length = 4 + (count & !INLINE) as usize;
                    let is_last = offset + length.next_multiple_of(SEGMENT) >= end;
                    ((if is_last { INLINE } else { count }) << 32, length)
                }
            };
            shapes.push(shape);
            offset += length.next_multiple_of(SEGMENT);
        }
        shapes.dedup();
        for shape in shapes {
            item.set(item.bytes.len(), 8, shape);
        }
        item
    }
}
