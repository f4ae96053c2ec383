// SPDX-License-Identifier: MIT OR Apache-2.0

//! What the last firmware of ConnectX-3 adds.

use crate::rig::boot::{init_hca, EQ, TABLES};
use crate::rig::*;

const LATE: &str = "connectx3-late";
const GROUP: &str = "0000000000010000000001005e000001";

/// As in the C driver, the EQ table comes last, and overhangs the ICM size.
fn with_system_eqs(count: u16) -> Command {
    let mut inbox = init_hca();
    inbox.put64(0x80, (TABLES + 0xf0000) | 0x1f);
    inbox.put16(0x8a, count);
    command(INIT_HCA, 0).inbox(&inbox)
}

fn opened_with_system_eqs() -> Rig {
    let mut rig = Rig::started(LATE);
    rig.breaks(Rule::IcmUnmapped, with_system_eqs(1024));
    rig.lend(0, MAP_ICM, TABLES + (1 << 20), 64 << 10);
    rig.breaks(Rule::BadParameter, with_system_eqs(512));
    rig.ok(0, with_system_eqs(1024));
    rig
}

#[test]
fn earlier_firmware_has_none_of_it() {
    for profile in ["connectx2", "connectx3"] {
        Rig::started(profile).breaks(Rule::BadParameter, with_system_eqs(1024));
        let mut rig = Rig::open(profile);
        for opcode in [QUERY_FUNC, MAD_DEMUX, CONFIG_DEV, GET_OP_REQ] {
            rig.breaks(Rule::UnknownCommand, command(opcode, 0));
        }
        let (cq, context) = rig.cq_context(0, 64);
        rig.poke(cq.ring.address, &[0xcc; 2048]);
        rig.breaks(
            Rule::BadParameter,
            command(SW2HW_CQ, cq.number).variant(1).inbox(&context),
        );
        assert!(rig
            .fabric
            .control(&format!("inject op-request {GROUP}"))
            .is_err());
    }
}

#[test]
fn small_pages_are_offered_on_request() {
    let mut rig = Rig::started(LATE);
    let log_min_page = |rig: &mut Rig| rig.ok(0, command(QUERY_DEV_CAP, 0)).outbox[0x4b];
    assert_eq!(log_min_page(&mut rig), 12);
    rig.ok(0, command(MOD_STAT_CFG, 0).inbox(&[0, 0, 1, 0]));
    assert_eq!(log_min_page(&mut rig), 9);
}

#[test]
fn query_func_gives_the_functions_share_of_the_system_eqs() {
    let mut rig = opened_with_system_eqs();
    assert_eq!(rig.ok(0, command(QUERY_DEV_CAP, 0)).outbox.be16(0x26), 1024);
    let share = rig.ok(0, command(QUERY_FUNC, 0)).outbox;
    assert_eq!((share.be16(4), share.be16(6)), (28, 156));
    for (number, is_usable) in [(27, false), (28, true), (155, true), (156, false)] {
        let create = command(SW2HW_EQ, number).inbox(&rig.ring(0, 64).1);
        if is_usable {
            rig.ok(0, create);
        } else {
            rig.breaks(Rule::ReservedObject, create);
        }
    }
}

#[test]
fn with_system_eqs_a_uar_has_doorbells_of_both_kinds() {
    let mut rig = opened_with_system_eqs();
    let (ring, context) = rig.ring(0, 64);
    rig.ok(0, command(SW2HW_EQ, EQ).inbox(&context));
    rig.eqs[0] = ring;
    let mut end = rig.end(0, RC);
    end.context.put32(12, 6);
    rig.breaks(Rule::ReservedObject, end.transition(RST2INIT_QP, 0));
    end.context.put32(12, EQ / 4);
    rig.make_ready(&end);
    rig.enqueue(&mut end, &request(0, &[]));
    rig.ring_doorbell(&end, (EQ / 4).into());
    assert_eq!(
        (rig.outcomes(&mut end), rig.event_types(0)),
        (vec![0], vec![])
    );
}

#[test]
fn a_driver_that_offers_to_initialise_a_cq_must_fill_all_of_it() {
    let mut rig = Rig::open(LATE);
    let (cq, context) = rig.cq_context(0, 256);
    let create = command(SW2HW_CQ, cq.number).variant(1).inbox(&context);
    rig.poke(cq.ring.address, &[0xcc; 8191]);
    rig.breaks(Rule::BadParameter, create.clone());
    rig.poke(cq.ring.address + 8191, &[0xcc]);
    rig.ok(0, create);
}

#[test]
fn entries_with_a_cache_lines_stride_have_their_content_first() {
    let mut inbox = init_hca();
    inbox[0x5b] = 0x22;
    Rig::started("connectx3").breaks(Rule::BadParameter, command(INIT_HCA, 0).inbox(&inbox));
    let mut rig = Rig::started(LATE);
    rig.ok(0, command(INIT_HCA, 0).inbox(&inbox));
    let (ring, context) = rig.ring(0, 32);
    rig.ok(0, command(SW2HW_EQ, EQ).inbox(&context));
    rig.ok(0, command(MAP_EQ, EQ).input(u64::MAX));
    rig.control("inject event 0x3f --count 2");
    assert_eq!(
        [1, 33, 129].map(|at| rig.peek(ring.address + at, 1)[0]),
        [0x3f, 0xcc, 0x3f]
    );
}

#[test]
fn config_dev_changes_only_what_its_mask_names() {
    let mut rig = Rig::open(LATE);
    let mut inbox = [0x55; 0x84];
    inbox.put32(0, 1 << 3);
    rig.ok(0, command(CONFIG_DEV, 0).inbox(&inbox));
    let settings = rig.ok(0, command(CONFIG_DEV, 0).variant(1)).outbox;
    assert_eq!(
        (settings.be16(0x10), settings.be16(0x16), settings[0x83]),
        (0, 0x5555, 0x11)
    );
}

#[test]
fn mad_demux_must_be_given_all_that_firmware_asks_for() {
    let mut rig = Rig::open(LATE);
    rig.breaks(Rule::BadParameter, command(MAD_DEMUX, 4).variant(2));
    rig.control("inject reply MAD_DEMUX 0x110 04");
    let needed = rig.ok(0, command(MAD_DEMUX, 1).variant(2)).outbox;
    rig.breaks(
        Rule::BadParameter,
        command(MAD_DEMUX, 1).inbox(&needed[..0x100]),
    );
    rig.ok(0, command(MAD_DEMUX, 1).inbox(&needed));
    rig.control("inject clear");
    assert_eq!(rig.ok(0, command(MAD_DEMUX, 1).variant(1)).outbox[0x110], 4);
}

/// Returns the request's mailbox.
fn fetch_request(rig: &mut Rig, options: &str) -> Vec<u8> {
    rig.control(&format!("inject op-request {GROUP} {options}"));
    assert_eq!(rig.event_types(0), [0x1a]);
    rig.ok(0, command(GET_OP_REQ, 0)).outbox
}

fn answer(token: u16, error: u32) -> Command {
    command(GET_OP_REQ, (u32::from(token) << 16) | error).variant(1)
}

#[test]
fn firmware_asks_for_a_group_that_may_then_outlive_the_hca() {
    let mut rig = Rig::open(LATE);
    let request = fetch_request(&mut rig, "--eth --qp 9");
    assert_eq!(
        (request.be16(0x1a), request.be32(0x24), request.be32(0x40)),
        (0x26, 0x4000_0001, 9)
    );
    let hash = command(MGID_HASH, 0).variant(1).inbox(&request[0x30..0x40]);
    let slot = rig.ok(0, hash).immediate;
    rig.ok(0, command(WRITE_MCG, slot as u32).inbox(&request[0x20..]));
    rig.ok(0, answer(request.be16(0x14), 0));
    fetch_request(&mut rig, "--eth --qp 9");
    rig.ok(0, answer(0, 0));
    fetch_request(&mut rig, "--eth --leave");
    rig.ok(0, answer(0, 95));
    assert_eq!(
        rig.control("count op_requests.served op_requests.refused op_requests.waiting"),
        "2 1 0\n"
    );
    rig.destroy_eq();
    rig.ok(0, command(CLOSE_HCA, 0));
}

#[test]
fn an_answer_must_be_true_and_belong_to_a_request() {
    let mut rig = Rig::open(LATE);
    assert_ne!(rig.run(0, command(GET_OP_REQ, 0)).status, 0);
    rig.breaks(Rule::CommandState, answer(0, 0));
    fetch_request(&mut rig, "");
    rig.breaks(Rule::ObjectState, answer(0, 0));
    let token = fetch_request(&mut rig, "--leave").be16(0x14);
    rig.breaks(Rule::BadParameter, answer(token + 1, 0));
}
