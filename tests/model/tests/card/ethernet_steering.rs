// SPDX-License-Identifier: MIT OR Apache-2.0

//! Which ring gets a frame: A0, B0, the filters, RSS and loopback.

use crate::rig::ethernet::*;
use crate::rig::*;
use etherparse::PacketBuilder;

const GROUP: [u8; 6] = [1, 0, 0x5e, 0x90, 0x10, 1];

fn default_entry(is_unicast: bool, qps: &[u32]) -> Command {
    let modifier = (1 << 16) | (2 * u32::from(is_unicast));
    command(WRITE_MCG, modifier)
        .variant(1)
        .inbox(&steering_entry([0; 6], qps))
}

fn reset(qp: u32) -> Command {
    command(ANY2RST_QP, qp).variant(2)
}

#[test]
fn a0_adds_the_place_in_the_mac_table() {
    let mut rig = Rig::linked(A0);
    let (mut sender, mut rings) = (rig.send_ring(1), rig.rings_from::<3>(0x200));
    let calculation = |promiscuous: u32| {
        let words = [
            0x200,
            7 << 16,
            0,
            1,
            0,
            (promiscuous << 31) | 0x202,
            (2 << 30) | 0x202,
        ];
        set_port(1, &words.map(u32::to_be_bytes).concat())
    };
    rig.ok(0, mac_table(&[[2; 6], OWN]));
    for (promiscuous, to, expected) in [
        (0, OWN, [0, 1, 0]),
        (0, OTHER, [0, 0, 0]),
        (0, GROUP, [0, 0, 1]),
        (1, OWN, [0, 1, 0]),
        (1, OTHER, [0, 0, 1]),
    ] {
        rig.ok(0, calculation(promiscuous));
        assert_eq!(
            rig.copies(&mut sender, &mut rings, &frame_to(to, 60)),
            expected
        );
    }
    rig.breaks(Rule::Steering, reset(0x201));
    rig.breaks(Rule::CommandState, default_entry(true, &[0x200]));
}

#[test]
fn b0_uses_the_default_entry_only_for_a_miss() {
    let mut rig = Rig::linked(B0);
    let (mut sender, mut rings) = (rig.send_ring(1), rig.rings_from::<3>(0x200));
    rig.attach(OWN, &[0x200, 0x201]);
    let mut reached = |rig: &mut Rig, to| rig.copies(&mut sender, &mut rings, &frame_to(to, 60));
    assert_eq!(reached(&mut rig, OWN), [0; 3]);
    rig.ok(0, mac_table(&[OWN]));
    rig.ok(0, default_entry(true, &[0x202]));
    assert_eq!(
        [OWN, OTHER, BROADCAST].map(|to| reached(&mut rig, to)),
        [[1, 1, 0], [0, 0, 1], [0; 3]]
    );
    rig.attach(BROADCAST, &[0x200]);
    rig.ok(0, default_entry(false, &[0x201]));
    assert_eq!(
        [BROADCAST, GROUP].map(|to| reached(&mut rig, to)),
        [[1, 0, 0], [0, 1, 0]]
    );
}

#[test]
fn the_filters_come_before_steering() {
    let mut rig = Rig::linked(B0);
    let (mut sender, receiver) = rig.ethernet_pair(|_| {});
    let (qp, mut rings) = (receiver.qp, [receiver]);
    let mut passes =
        |rig: &mut Rig, frame: Vec<u8>| rig.copies(&mut sender, &mut rings, &frame) == [1];
    let on_vlan = |id| tagged(&frame_to(OWN, 60), 0x8100, id);
    assert!(passes(&mut rig, on_vlan(34)));
    let mut filter = [0; 512];
    filter.put32(4 * 126, 1 << 1);
    rig.ok(0, command(SET_VLAN_FLTR, 1).inbox(&filter));
    assert_eq!(
        [33, 0xe021, 34].map(|id| passes(&mut rig, on_vlan(id))),
        [true, true, false]
    );
    rig.ok(0, default_entry(true, &[qp]));
    assert!(passes(&mut rig, on_vlan(34)));

    rig.ok(0, default_entry(false, &[qp]));
    for (mode, input, expected) in [
        (0, 0x0100_5e90_1001, [true, true]),
        (2, 0, [true, false]),
        (0, (1 << 63) | 0xffff_ffff_ffff, [false, true]),
        (1, 0, [true, true]),
    ] {
        rig.ok(0, command(SET_MCAST_FLTR, 1).variant(mode).input(input));
        assert_eq!(
            [GROUP, BROADCAST].map(|to| passes(&mut rig, frame_to(to, 60))),
            expected
        );
    }
}

/// The key and the first flow of Microsoft's "Verifying the RSS Hash Calculation".
const KEY: &str =
    "6d5a56da255b0ec24167253d43a38fb0d0ca2bcbae7b30b477cb2da38030f20c6a42b73bbeac01fa";
const HASH_OF_ADDRESSES: u32 = 0x323e_8fc2;
const HASH_WITH_PORTS: u32 = 0x51cc_c178;

fn flow(is_tcp: bool, source_port: u16) -> Vec<u8> {
    let ip = PacketBuilder::ethernet2(OTHER, OWN).ipv4([66, 9, 149, 187], [161, 142, 100, 80], 1);
    let mut frame = Vec::new();
    match is_tcp {
        true => ip.tcp(source_port, 1766, 0, 0).write(&mut frame, &[]),
        false => ip.udp(source_port, 1766).write(&mut frame, &[]),
    }
    .unwrap();
    frame
}

/// The ring and the hash of each frame, under an RSS QP for four rings.
fn spread(function: u8, types: u8, frames: &[Vec<u8>]) -> Vec<(usize, u32)> {
    let mut rig = Rig::linked(B0);
    let (mut sender, mut rings) = (rig.send_ring(1), rig.rings_from::<4>(0x200));
    let mut rss = rig.rss_qp(0x200, 2, function, types);
    rss.context.put32(64, 0x203);
    rss.context.put(72, &hex::decode(KEY).unwrap());
    rig.ok(0, rss.transition(INIT2RTR_QP, 0));
    rig.ok(0, mac_table(&[OWN]));
    rig.attach(OWN, &[rss.qp]);
    let mut seen = Vec::new();
    for frame in frames {
        rig.send_frame(&mut sender, frame);
        for (index, ring) in rings.iter_mut().enumerate() {
            seen.extend(
                rig.arrivals(ring)
                    .iter()
                    .map(|(entry, _)| (index, entry.be32(4))),
            );
        }
    }
    rig.breaks(Rule::Steering, reset(0x201));
    seen
}

#[test]
fn toeplitz_gives_the_published_hashes() {
    let frames = [flow(true, 2794), flow(false, 2794), frame_to(OWN, 60)];
    let (ports, addresses, none) = ((0, HASH_WITH_PORTS), (2, HASH_OF_ADDRESSES), (3, 0));
    assert_eq!(spread(1, 0x3f, &frames), [ports, ports, none]);
    assert_eq!(spread(1, 0x3c, &frames), [ports, addresses, none]);
    assert_eq!(spread(1, 0x0c, &frames), [none; 3]);
}

#[test]
fn xor_gives_neighbouring_ports_different_rings() {
    let frames = [0, 1, 2, 3].map(|port| flow(true, 4000 + port));
    let mut rings: Vec<_> = spread(0, 0x3f, &frames)
        .iter()
        .map(|(ring, _)| *ring)
        .collect();
    rings.sort_unstable();
    assert_eq!(rings, [0, 1, 2, 3]);
}

#[test]
fn an_rss_context_is_aligned_and_within_what_the_card_offers() {
    let mut rig = Rig::linked(A0);
    for (base, log_count, function, types, rule) in [
        (0x202, 2, 1, 0x3c, Rule::Steering),
        (0x200, 9, 1, 0x3c, Rule::BadParameter),
        (0x200, 2, 0, 0x3c, Rule::BadParameter),
        (0x200, 2, 1, 0x3f, Rule::BadParameter),
    ] {
        let rss = rig.rss_qp(base, log_count, function, types);
        rig.breaks(rule, rss.transition(INIT2RTR_QP, 0));
    }
}

#[test]
fn an_open_port_steers_to_live_rings_only() {
    let mut rig = Rig::linked(B0);
    let (mut sender, receiver) = rig.ethernet_pair(|_| {});
    rig.breaks(Rule::Steering, reset(receiver.qp));
    rig.ok(0, command(CLOSE_PORT, 1));
    rig.ok(0, reset(receiver.qp));
    rig.ok(0, command(INIT_PORT, 1));
    rig.wait(LINK_DELAY);
    rig.send_frame(&mut sender, &frame_to(OWN, 60));
    rig.expect(&[Rule::Steering]);
}

#[test]
fn a_frame_loops_back_by_force_or_by_the_address_in_its_descriptor() {
    let mut rig = Rig::linked(B0);
    // The source check of multicast, by counter.
    let (_, mut receiver) = rig.ethernet_pair(|ring| ring.context.put(24, &[2, 0x80]));
    let (mut sender, qp) = (rig.send_ring(0), receiver.qp);
    rig.attach(BROADCAST, &[qp]);
    let mut goes = |rig: &mut Rig, to: [u8; 6], forced: u8, address: [u8; 6]| {
        rig.control("stats --reset");
        rig.send_frame_with(&mut sender, &frame_to(to, 60), |control| {
            control[11] |= forced;
            control.put(8, &address[..2]);
            control.put(12, &address[2..]);
        });
        (rig.frames(&mut receiver).len(), rig.stat("/ethernet/sent"))
    };
    assert_eq!(goes(&mut rig, OWN, 0, [0; 6]), (0, 1));
    assert_eq!(goes(&mut rig, OWN, 1, [0; 6]), (1, 0));
    assert_eq!(goes(&mut rig, OWN, 0, OWN), (1, 0));
    assert_eq!(goes(&mut rig, OTHER, 0, OTHER), (0, 1));
    assert_eq!(goes(&mut rig, BROADCAST, 0, BROADCAST), (0, 1));
    rig.ok(
        0,
        command(UPDATE_QP, qp).inbox(&[0, 1 << 51].map(u64::to_be_bytes).concat()),
    );
    assert_eq!(goes(&mut rig, BROADCAST, 0, BROADCAST), (1, 1));
}
