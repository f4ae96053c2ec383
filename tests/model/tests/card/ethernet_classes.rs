// SPDX-License-Identifier: MIT OR Apache-2.0

//! DCB: traffic classes, forced priorities, rate limits and QCN.

use crate::rig::ethernet::*;
use crate::rig::*;

fn scheduler(class: [u16; 4]) -> Command {
    set_port(9, &class.map(u16::to_be_bytes).concat().repeat(8))
}

#[test]
fn classes_are_checked_and_kept() {
    let mut rig = Rig::linked(B0);
    rig.ok(0, set_port(8, &[0x01, 0x23, 0x45, 0x60]));
    rig.ok(0, scheduler([7, 40, 3, 25]));
    assert_eq!(
        rig.control("count dcb1.class1 dcb1.class6 dcb1.group7 dcb1.share7 dcb1.limit7 --card 0")
            .trim(),
        "1 6 7 40 2500"
    );
    rig.breaks(Rule::BadParameter, set_port(8, &[0x08]));
    for class in [
        [8, 1, 3, 1],
        [0, 0, 3, 1],
        [0, 101, 3, 1],
        [0, 1, 2, 1],
        [0, 1, 4, 0],
    ] {
        rig.breaks(Rule::BadParameter, scheduler(class));
    }
}

#[test]
fn a_ring_has_a_rate_within_the_cards_range() {
    let mut rig = Rig::linked(B0);
    let ring = rig.send_ring(0);
    for (field, status, limit) in [
        (0x8064, 0, 100),
        (0xc039, 3, 100),
        (0xc005, 0, 5000),
        (0, 0, 0),
    ] {
        let mut inbox = vec![0; 280];
        inbox.put64(0, 1 << 35);
        inbox.put16(32 + 188, field);
        assert_eq!(
            rig.status_of(command(UPDATE_QP, ring.qp).inbox(&inbox)),
            status
        );
        assert_eq!(rig.stat("/dcb1/ring_limits"), limit);
    }
}

#[test]
fn each_priority_keeps_its_reaction_point() {
    let mut rig = Rig::linked(B0);
    let of = |priorities: u32| command(CONGESTION_CTRL, (priorities << 8) | 1);
    let words = [0xc000_0000, 0xffc0_0000, 0, 1 << 31, 77].map(u32::to_be_bytes);
    rig.ok(0, of(4).variant(4).inbox(&words.concat()));
    assert_eq!([2, 4].map(|it| rig.ok(0, of(it)).outbox.be32(16)), [0, 77]);
    assert_eq!(rig.stat("/dcb1/qcn2"), 1);
    rig.breaks(Rule::BadParameter, of(6));
    rig.breaks(Rule::BadParameter, of(4).variant(4).inbox(&[0; 8]));
}
