// SPDX-License-Identifier: MIT OR Apache-2.0

//! Device-managed steering: which rule takes a frame, and which rules are refused.

use crate::rig::ethernet::*;
use crate::rig::rules::*;
use crate::rig::*;
use etherparse::PacketBuilder;

const GROUP: [u8; 6] = [1, 0, 0x5e, 0x90, 0x10, 1];
const HOST: [u8; 4] = [192, 0, 2, 1];
const BAD_PARAMETER: u8 = 3;
const BAD_SYSTEM_STATE: u8 = 4;
const EXCEEDS_LIMIT: u8 = 8;

fn udp_to(port: u16) -> Vec<u8> {
    let mut frame = Vec::new();
    let headers = PacketBuilder::ethernet2(OTHER, OWN).ipv4([192, 0, 2, 2], HOST, 64);
    headers.udp(1, port).write(&mut frame, &[0; 40]).unwrap();
    frame
}

fn own() -> Vec<u8> {
    to_mac(Some(OWN))
}

fn flow(port: u16) -> [Vec<u8>; 3] {
    [own(), to_ip(HOST), to_udp_port(port)]
}

fn with(mut rule: Vec<u8>, offset: usize, value: u8) -> Vec<u8> {
    rule[offset] = value;
    rule
}

fn of_type(kind: u8, qp: u32) -> Vec<u8> {
    with(rule(0, qp, &[]), 2, kind)
}

fn three_rings() -> (Rig, End, [End; 3]) {
    let mut rig = Rig::managed(B0);
    let (sender, rings) = (rig.send_ring(1), rig.rings_from(0x200));
    (rig, sender, rings)
}

#[test]
fn the_lowest_priority_takes_a_frame_and_equal_rules_share_it() {
    let (mut rig, mut sender, mut rings) = three_rings();
    let mut reached = |rig: &mut Rig, port| rig.copies(&mut sender, &mut rings, &udp_to(port));
    assert_eq!(reached(&mut rig, 7), [0; 3]);
    rig.add_rule(&rule(NIC, 0x200, &[own()]));
    let ids = [0x201, 0x202].map(|qp| rig.add_rule(&rule(ETHTOOL, qp, &flow(7))));
    assert_eq!(reached(&mut rig, 7), [0, 1, 1]);
    assert_eq!(reached(&mut rig, 8), [1, 0, 0]);
    assert_eq!(rig.stat("/objects/rules"), 3);

    // Within a priority the older rule wins, unless the newer asks to go first.
    let wider = rule(ETHTOOL, 0x200, &[own(), to_ip(HOST)]);
    let id = rig.add_rule(&wider);
    assert_eq!(reached(&mut rig, 7), [0, 1, 1]);
    rig.ok(0, detach(id));
    rig.add_rule(&with(wider, 3, 1));
    assert_eq!(reached(&mut rig, 7), [1, 0, 0]);

    rig.ok(0, detach(ids[0]));
    rig.breaks(Rule::ObjectState, detach(ids[0]));
    rig.breaks(Rule::ObjectState, detach(ids[1] & 0xffff_ffff));
}

#[test]
fn a_rule_for_a_qp_in_reset_drops() {
    let (mut rig, mut sender, mut rings) = three_rings();
    rig.add_rule(&rule(NIC, 0x200, &[own()]));
    rig.add_rule(&rule(ETHTOOL, 0x300, &flow(7)));
    assert_eq!(rig.copies(&mut sender, &mut rings, &udp_to(7)), [0; 3]);
    rig.expect(&[]);
}

#[test]
fn a_rule_can_name_a_vlan_and_a_type() {
    let (mut rig, mut sender, mut rings) = three_rings();
    let (mut by_vlan, mut by_type) = (own(), own());
    by_vlan.put32(44, 0x0fff_0064);
    by_type.put32(40, 0x0001_88b5);
    rig.add_rule(&rule(ETHTOOL, 0x200, &[by_vlan]));
    rig.add_rule(&rule(ETHTOOL + 1, 0x201, &[by_type]));
    for (frame, expected) in [
        (tagged(&udp_to(7), 0x8100, 0xe064), [1, 0, 0]),
        (tagged(&frame_to(OWN, 60), 0x8100, 0x65), [0, 1, 0]),
        (udp_to(7), [0; 3]),
    ] {
        assert_eq!(rig.copies(&mut sender, &mut rings, &frame), expected);
    }
}

#[test]
fn default_rules_take_misses_and_sniffers_take_copies() {
    for (kinds, expected) in [
        ([1, 3], [[1, 0, 0], [0, 1, 0], [0, 0, 1]]),
        ([1, 4], [[1, 0, 1], [0, 1, 1], [0, 1, 1]]),
        ([6, 7], [[1, 1, 0], [0, 1, 0], [0, 0, 1]]),
    ] {
        let (mut rig, mut sender, mut rings) = three_rings();
        rig.add_rule(&rule(NIC, 0x200, &[own()]));
        rig.add_rule(&of_type(kinds[0], 0x201));
        rig.add_rule(&of_type(kinds[1], 0x202));
        let reached =
            [OWN, OTHER, GROUP].map(|to| rig.copies(&mut sender, &mut rings, &frame_to(to, 60)));
        assert_eq!(reached, expected);
    }
}

#[test]
fn own_frames_reach_the_send_mirror_and_rules_that_allow_loopback() {
    let (mut rig, _, mut rings) = three_rings();
    let (mut sender, frame) = (rig.send_ring(0), frame_to(OWN, 60));
    rig.add_rule(&rule(NIC, 0x200, &[own()]));
    rig.add_rule(&with(rule(NIC, 0x201, &[own()]), 3, 0));
    rig.add_rule(&of_type(5, 0x202));
    assert_eq!(rig.copies(&mut sender, &mut rings, &frame), [0, 0, 1]);
    rig.send_frame_with(&mut sender, &frame, |control| control[11] |= 1);
    assert_eq!(
        rings.each_mut().map(|ring| rig.frames(ring).len()),
        [1, 0, 0]
    );
}

#[test]
fn bad_specs_are_a_violation_unless_a_program_chose_them() {
    let mut rig = Rig::managed(B0);
    for specs in [
        vec![],
        vec![to_ip(HOST)],
        vec![own(), own()],
        vec![own(), to_udp_port(7)],
        vec![with(own(), 23, 0)],
        vec![own(), with(to_ip(HOST), 15, 0)],
    ] {
        assert_eq!(
            rig.status_of(attach(&rule(PROGRAM, 0x200, &specs))),
            BAD_PARAMETER
        );
        rig.breaks(Rule::BadParameter, attach(&rule(ETHTOOL, 0x200, &specs)));
    }
    // The type, the flags, the port, and a spec's size, id and padding.
    for (offset, value) in [(2, 2), (3, 2), (7, 3), (16, 11), (19, 3), (20, 1)] {
        let malformed = with(rule(PROGRAM, 0x200, &[own()]), offset, value);
        rig.breaks(Rule::BadParameter, attach(&malformed));
    }
    rig.breaks(Rule::ReservedObject, attach(&rule(NIC, 1, &[own()])));
    assert_eq!(rig.stat("/objects/rules"), 0);
}

#[test]
fn a_full_table_and_an_exclusive_entry_refuse() {
    let mut rig = Rig::managed(&format!("{B0},rules=2"));
    let exclusive = with(rule(RFS, 0x200, &flow(7)), 3, 4);
    let id = rig.add_rule(&exclusive);
    assert_eq!(rig.status_of(attach(&rule(RFS, 0x201, &flow(7)))), 6);
    rig.add_rule(&rule(NIC, 0x200, &[own()]));
    assert_eq!(rig.status_of(attach(&of_type(1, 0x200))), EXCEEDS_LIMIT);
    rig.ok(0, detach(id));
    rig.add_rule(&of_type(1, 0x200));
}

#[test]
fn each_mode_has_its_own_commands() {
    let mut rig = Rig::managed(B0);
    for opcode in [READ_MCG, WRITE_MCG, MGID_HASH] {
        rig.breaks(Rule::CommandState, command(opcode, 0).inbox(&[0; 64]));
    }
    let mut rig = Rig::linked(B0);
    rig.breaks(Rule::CommandState, attach(&of_type(1, 0x200)));
    rig.breaks(Rule::CommandState, detach(0));

    let mut rig = Rig::started("connectx2");
    rig.breaks(
        Rule::BadParameter,
        command(INIT_HCA, 0).inbox(&managed_init_hca()),
    );
    let mut rig = Rig::started("connectx3");
    // Too small an entry, B0 as well, optimised steering, and no addresses.
    for (offset, value) in [(0x1e3, 8), (0xd8, 8), (0x1e8, 0x80), (0x1f3, 0)] {
        let inbox = with(managed_init_hca(), offset, value);
        rig.breaks(Rule::BadParameter, command(INIT_HCA, 0).inbox(&inbox));
    }
}

#[test]
fn static_steering_takes_only_addresses_for_its_own_qps() {
    let mut rig = Rig::linked_with(B0, &with(managed_init_hca(), 0x1e8, 0x80));
    assert_ne!(rig.ok(0, command(QUERY_PORT, 1)).outbox[0] & 0x20, 0);
    rig.add_rule(&rule(NIC, 64, &[own()]));
    rig.add_rule(&rule(NIC, 0x200, &[to_mac(Some(GROUP))]));
    for refused in [rule(NIC, 0x200, &[own()]), rule(ETHTOOL, 64, &flow(7))] {
        assert_eq!(rig.status_of(attach(&refused)), BAD_SYSTEM_STATE);
    }
}

#[test]
fn a_rule_must_not_outlive_its_qp_or_the_adapter() {
    let (mut rig, _, mut rings) = three_rings();
    let reset = |qp| command(ANY2RST_QP, qp).variant(2);
    rig.add_rule(&rule(RFS, 0x201, &flow(7)));
    rig.ok(0, reset(0x201));

    rig.add_rule(&rule(NIC, 0x200, &[own()]));
    rig.breaks(Rule::Steering, reset(0x200));
    rig.ok(0, command(CLOSE_PORT, 1));
    rig.ok(0, reset(0x200));
    rings[0].context.put32(4, PD + 1);
    rig.run(0, rings[0].transition(RST2INIT_QP, 0));
    rig.expect(&[Rule::Steering]);

    let mut rig = Rig::open_with("connectx3", &managed_init_hca());
    rig.add_rule(&of_type(1, 0x200));
    rig.destroy_eq();
    rig.run(0, command(CLOSE_HCA, 0));
    rig.expect(&[Rule::LiveObjects]);
}

#[test]
fn a_programs_mistakes_are_error_completions() {
    let mut rig = Rig::managed(B0);
    let make_raw = |end: &mut End| end.context[2] = 0x18;
    let mut receiver = rig.receive_ring(make_raw);
    rig.add_rule(&rule(PROGRAM, receiver.qp, &[own()]));
    rig.poke(receiver.queues + 64, &100_u32.to_be_bytes());
    let mut sender = rig.send_ring(1);
    rig.send_frame(&mut sender, &frame_to(OWN, 101));
    assert_eq!(rig.outcomes(&mut receiver)[0], 0x01);
    rig.ok(0, command(ANY2RST_QP, receiver.qp).variant(2));

    rig.ok(1, command(ANY2RST_QP, sender.qp).variant(2));
    make_raw(&mut sender);
    sender.sent = 0;
    rig.poke(sender.queues, &[0xff; 4096]);
    rig.make_ready(&sender);
    let foreign = request(SEND, &[data(0x7700, 0x1000, 60)]);
    assert_eq!(rig.transmit(&mut sender, &foreign), [0x04]);
    rig.expect(&[]);
}
