// SPDX-License-Identifier: MIT OR Apache-2.0

//! What the card demands of contexts, and the QP state machine.

use crate::rig::boot::{EQ, MPT, MTT, TABLES};
use crate::rig::*;

#[test]
fn reserved_numbers_are_refused() {
    let mut rig = Rig::open("connectx3");
    let (cq, mut context) = rig.cq_context(0, 64);
    rig.breaks(Rule::ReservedObject, command(SW2HW_CQ, 127).inbox(&context));
    rig.breaks(
        Rule::ReservedObject,
        command(SW2HW_CQ, 1024).inbox(&context),
    );
    rig.breaks(Rule::ReservedObject, command(SW2HW_EQ, 27).inbox(&context));
    rig.breaks(
        Rule::ReservedObject,
        command(SW2HW_MPT, 300).inbox(&mpt(300, 0, 8 * 31)),
    );
    context[15] = 127;
    rig.breaks(
        Rule::ReservedObject,
        command(SW2HW_CQ, cq.number).inbox(&context),
    );
}

#[test]
fn a_context_needs_every_part_of_its_icm() {
    let mut rig = Rig::open("connectx3");
    let end = rig.end(0, RC);
    // The cMPTs of QPs 0x100 to 0x13f.
    rig.ok(0, command(UNMAP_ICM, 1).input(0x4000));
    rig.breaks(Rule::IcmUnmapped, end.transition(RST2INIT_QP, 0));
    rig.lend(0, MAP_ICM, 0x4000, 4096);
    rig.ok(0, end.transition(RST2INIT_QP, 0));
    rig.breaks(Rule::IcmInUse, command(UNMAP_ICM, 1).input(0x4000));
    rig.ok(0, command(ANY2RST_QP, end.qp).variant(2));
    rig.ok(0, command(UNMAP_ICM, 1).input(0x4000));
}

#[test]
fn icm_stays_under_firmware_entries_and_live_translations() {
    let mut rig = Rig::open("connectx3");
    rig.breaks(Rule::IcmInUse, command(UNMAP_ICM, 1).input(TABLES + MPT));
    rig.ok(0, command(SW2HW_MPT, 300).inbox(&mpt(300, 0, 8 * 1022)));
    rig.breaks(
        Rule::IcmInUse,
        command(UNMAP_ICM, 1).input(TABLES + MTT + 8192),
    );
    rig.ok(0, command(UNMAP_ICM, 1).input(TABLES + MTT + 12288));
    rig.breaks(
        Rule::IcmUnmapped,
        command(SW2HW_MPT, 301).inbox(&mpt(301, 0, 12280)),
    );
}

#[test]
fn mtt_ranges_may_touch_but_not_overlap() {
    let mut rig = Rig::open("connectx3");
    let create = |index, entry: u64| command(SW2HW_MPT, index).inbox(&mpt(index, 0, 8 * entry));
    rig.ok(0, create(300, 1000));
    rig.breaks(Rule::MttOverlap, create(301, 1003));
    rig.breaks(Rule::MttOverlap, create(301, 997));
    rig.ok(0, create(301, 1004));
    rig.ok(0, command(HW2SW_MPT, 300).variant(1));
    rig.ok(0, create(302, 997));
}

#[test]
fn objects_are_created_once_and_destroyed_after_their_users() {
    let mut rig = Rig::open("connectx3");
    let end = rig.end(0, RC);
    rig.make_ready(&end);
    rig.breaks(Rule::ObjectState, end.transition(RST2INIT_QP, 0));
    rig.breaks(Rule::ObjectState, command(HW2SW_CQ, end.cq.number));
    rig.ok(0, command(ANY2RST_QP, end.qp).variant(2));
    rig.ok(0, command(MAP_EQ, (1 << 31) | EQ).input(u64::MAX));
    rig.breaks(Rule::ObjectState, command(HW2SW_EQ, EQ));
    rig.ok(0, command(HW2SW_CQ, end.cq.number));
    rig.breaks(Rule::ObjectState, command(HW2SW_CQ, end.cq.number));
    rig.breaks(Rule::ObjectState, end.transition(RST2INIT_QP, 0));
}

#[test]
fn each_qp_transition_starts_from_one_state() {
    let mut rig = Rig::open("connectx3");
    let end = rig.end(0, RC);
    rig.ok(0, end.transition(RST2INIT_QP, 0));
    let walk = [
        (INIT2RTR_QP, 2),
        (RTR2RTS_QP, 3),
        (RTS2SQD_QP, 5),
        (SQD2RTS_QP, 3),
    ];
    let mut state = 1;
    for (opcode, next) in walk {
        for (other, _) in walk.iter().filter(|(other, _)| *other != opcode) {
            assert_eq!(rig.run(0, end.transition(*other, 0)).status, 0x10);
        }
        assert_eq!(rig.state(&end), state);
        rig.ok(0, end.transition(opcode, 0));
        state = next;
    }
    rig.ok(0, end.transition(ANY2ERR_QP, 0));
    assert_eq!(rig.state(&end), 6);
    rig.ok(0, command(ANY2RST_QP, end.qp).variant(2));
    assert_eq!(rig.state(&end), 0);
}

#[test]
fn optional_fields_change_only_with_their_bit() {
    let mut rig = Rig::open("connectx3");
    let mut end = rig.end(0, UD);
    rig.make_ready(&end);
    end.context.put32(168, 99);
    rig.ok(0, end.transition(RTS2RTS_QP, 0));
    assert_eq!(rig.query(&end).be32(168), QKEY);
    rig.ok(0, end.transition(RTS2RTS_QP, 1 << 5));
    assert_eq!(rig.query(&end).be32(168), 99);
}
