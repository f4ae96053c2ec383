// SPDX-License-Identifier: GPL-2.0

//! The commands of device-managed steering.

use crate::fields::{self, MAILBOX};
use crate::item::Item;

const CONTROL_SIZE: usize = 16;
const INFINIBAND: u64 = 0xe005;

fn is_present(value: u64) -> u64 {
    (value != 0).into()
}

/// A rule may name a QP that the card has never heard of, so its number is only present or absent.
/// The label has the rule's domain, its type and its specs.
fn attach(item: &mut Item) {
    item.describe(MAILBOX, fields::RULE);
    item.replace(MAILBOX + 9, 3, is_present);
    let (domain, kind) = (item.get(MAILBOX, 1) >> 4, item.get(MAILBOX + 2, 1));
    item.label += &format!("-{domain}-{kind}");
    let mut spec = MAILBOX + CONTROL_SIZE;
    while let words @ 1.. = item.get(spec, 1) {
        let id = item.get(spec + 2, 2);
        item.label += &format!("-{id:x}");
        if id == INFINIBAND {
            item.replace(spec + 9, 3, is_present);
        }
        spec += 4 * words as usize;
    }
}

pub fn steering_command(item: &mut Item, name: &str) {
    match name {
        "QP_FLOW_STEERING_ATTACH" => attach(item),
        // The id is firmware's, and the model checks it.
        "QP_FLOW_STEERING_DETACH" => item.replace(0, 8, is_present),
        "FLOW_STEERING_IB_UC_QP_RANGE" => {
            item.replace(0, 8, |ends| (ends & 0xffff_ffff).wrapping_sub(ends >> 32))
        }
        _ => {}
    }
}
