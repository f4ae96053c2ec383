// SPDX-License-Identifier: MIT OR Apache-2.0

//! UD, multicast and IPoIB offloads.

use crate::rig::boot::lid;
use crate::rig::rules::*;
use crate::rig::*;

const GROUP: [u8; 16] = [0xff, 0x12, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1];

fn address(lid: u16, qp: u32, qkey: u32) -> Vec<u8> {
    let mut segment = vec![0; 48];
    segment.put32(0, (1 << 24) | PD);
    segment.put16(6, lid);
    segment.put32(32, qp);
    segment.put32(36, qkey);
    segment
}

fn address_of(end: &End) -> Vec<u8> {
    address(lid(end.card, 1), end.qp, QKEY)
}

fn group_entry(gid: &[u8], next: u32, members: &[u32]) -> Vec<u8> {
    let header = [next << 6, members.len() as u32, 0, 0]
        .map(u32::to_be_bytes)
        .concat();
    [
        header,
        gid.to_vec(),
        members
            .iter()
            .flat_map(|member| member.to_be_bytes())
            .collect(),
    ]
    .concat()
}

#[test]
fn a_datagram_lands_behind_room_for_a_grh() {
    let mut rig = Rig::active("connectx3");
    let (mut near, mut far) = rig.pair(UD);
    rig.receive(&mut far, 0, 44);
    assert_eq!(
        rig.attempt(
            &mut near,
            &request(SEND, &[address_of(&far), inline(b"data")])
        ),
        0
    );
    let entry = &rig.poll(&mut far.cq)[0];
    assert_eq!(
        (entry.be32(8), entry.be16(14), entry.be32(20)),
        (near.qp, lid(0, 1), 44)
    );
    assert_eq!(rig.peek(far.mr.address + 40, 4), b"data");
}

#[test]
fn bad_keys_are_dropped_and_counted() {
    let mut rig = Rig::active("connectx3");
    let (mut near, mut far) = rig.pair(UD);
    rig.receive(&mut far, 0, 44);
    assert_eq!(
        rig.attempt(
            &mut near,
            &request(SEND, &[address(lid(1, 1), far.qp, QKEY + 1)])
        ),
        0
    );
    rig.control("change pkey 0 0x8001");
    assert_eq!(
        rig.attempt(&mut near, &request(SEND, &[address_of(&far)])),
        0
    );
    assert_eq!(rig.outcomes(&mut far), NONE);
    assert_eq!(rig.port_info(1, 1)[46..50], [0, 1, 0, 1]);
}

#[test]
fn an_address_for_the_other_port_is_an_error() {
    let mut rig = Rig::active("connectx3");
    let (mut near, far) = rig.pair(UD);
    let mut vector = address_of(&far);
    vector[0] = 2;
    assert_eq!(rig.attempt(&mut near, &request(SEND, &[vector])), 0x02);
}

#[test]
fn multicast_follows_chains_and_blocks_only_the_senders_loopback() {
    let mut rig = Rig::active("connectx3,mgid_hash_bits=0");
    let (mut near, mut far) = rig.pair(UD);
    let (mut neighbour, mut outsider) = rig.pair(UD);
    let blocked = 1 << 30;
    assert_eq!(rig.ok(0, command(MGID_HASH, 0).inbox(&GROUP)).immediate, 0);
    rig.ok(
        0,
        command(WRITE_MCG, 0).inbox(&group_entry(
            &GROUP,
            0,
            &[near.qp | blocked, neighbour.qp | blocked],
        )),
    );
    rig.ok(
        1,
        command(WRITE_MCG, 40).inbox(&group_entry(&GROUP, 0, &[far.qp])),
    );
    rig.ok(
        1,
        command(WRITE_MCG, 0).inbox(&group_entry(&[0xff; 16], 40, &[outsider.qp])),
    );
    assert_eq!(rig.ok(1, command(READ_MCG, 40)).outbox.be32(32), far.qp);

    for end in [&mut near, &mut far, &mut neighbour, &mut outsider] {
        rig.receive(end, 0, 44);
    }
    let mut vector = address(0xc000, 0xff_ffff, QKEY);
    vector[5] = 0x80;
    vector.put(16, &GROUP);
    assert_eq!(rig.attempt(&mut near, &request(SEND, &[vector])), 0);
    assert_eq!(
        [&mut far, &mut neighbour, &mut outsider].map(|end| rig.outcomes(end).len()),
        [1, 1, 0]
    );
    assert_eq!(rig.peek(far.mr.address + 24, 16), GROUP);
}

#[test]
fn multicast_entries_are_checked() {
    let mut rig = Rig::open("connectx3");
    let slot = rig.ok(0, command(MGID_HASH, 0).inbox(&GROUP)).immediate as u32;
    rig.breaks(
        Rule::BadParameter,
        command(WRITE_MCG, slot ^ 1).inbox(&group_entry(&GROUP, 0, &[300])),
    );
    rig.breaks(
        Rule::BadParameter,
        command(WRITE_MCG, slot).inbox(&group_entry(&GROUP, 31, &[300])),
    );
    rig.breaks(
        Rule::BadParameter,
        command(WRITE_MCG, slot).inbox(&group_entry(&GROUP, 0, &[300; 9])),
    );
}

#[test]
fn checksums_are_filled_in_and_verified() {
    // 192.168.0.1 to 192.168.0.199; the sums were worked out apart from the model.
    let frame = |ip: &str, udp: &str| {
        hex::decode(format!(
            "0800000045000020000040004011{ip}c0a80001c0a800c70035e97c000c{udp}64617461"
        ))
        .unwrap()
    };
    let mut rig = Rig::active("connectx3");
    let (mut near, mut far) = rig.pair(UD);
    rig.poke(near.mr.address, &frame("0000", "0000"));
    for (flags, expected, verdict) in [
        (0, frame("0000", "0000"), 0),
        (0x30, frame("b8b4", "bb48"), 4),
    ] {
        let mut send = request(SEND, &[address_of(&far), near.local(0, 36)]);
        send[11] |= flags;
        rig.receive(&mut far, 0, 100);
        assert_eq!(rig.attempt(&mut near, &send), 0);
        assert_eq!(
            (
                rig.peek(far.mr.address + 40, 36),
                rig.poll(&mut far.cq)[0][19]
            ),
            (expected, verdict)
        );
    }
}

#[test]
fn segmentation_repeats_and_advances_the_headers() {
    let headers = hex::decode(
        "080000004500000000074000400600000a0000010a0000020001000200001000000000005019010000000000",
    )
    .unwrap();
    let mut rig = Rig::active("connectx3");
    let (mut near, mut far) = rig.pair(UD);
    for slot in 0..3 {
        rig.receive(&mut far, 2048 * slot, 2048);
    }
    let send = request(
        0x0e,
        &[
            address_of(&far),
            [&[0x03, 0xe8, 0, 44], &headers[..]].concat(),
            near.local(0, 2500),
        ],
    );
    assert_eq!(rig.attempt(&mut near, &send), 0);
    assert_eq!(
        Vec::from_iter(rig.poll(&mut far.cq).iter().map(|entry| entry[19])),
        [4; 3]
    );
    for (slot, expected) in [
        (1040, 7, 4096, 0x10),
        (1040, 8, 5096, 0x10),
        (540, 9, 6096, 0x19),
    ]
    .into_iter()
    .enumerate()
    {
        let ip = rig.peek(far.mr.address + 2048 * slot as u64 + 44, 40);
        assert_eq!((ip.be16(2), ip.be16(4), ip.be32(24), ip[33]), expected);
    }
}

#[test]
fn rules_steer_groups_and_the_unicast_of_a_range_of_qps() {
    let mut rig = Rig::activated(Rig::open_with("connectx3-late", &managed_init_hca()));
    let (mut near, mut far) = rig.pair(UD);
    let mut to_all = address(0xc000, 0xff_ffff, QKEY);
    to_all[5] = 0x80;
    to_all.put(16, &GROUP);
    let (qp, to_near) = (near.qp, address_of(&near));
    (0..8).for_each(|_| rig.receive(&mut near, 0, 44));
    let mut arrivals = |rig: &mut Rig| {
        [&to_all, &to_near].map(|vector| {
            assert_eq!(rig.attempt(&mut far, &request(SEND, &[vector.clone()])), 0);
            rig.outcomes(&mut near).len()
        })
    };
    assert_eq!(arrivals(&mut rig), [0, 1]);
    rig.add_rule(&rule(NIC, qp, &[to_group(GROUP)]));
    let range = |last: u32| {
        command(FLOW_STEERING_IB_UC_QP_RANGE, 0).input((u64::from(qp) << 32) | u64::from(last))
    };
    rig.breaks(Rule::BadParameter, range(qp + 256));
    rig.ok(0, range(qp + 255));
    assert_eq!(arrivals(&mut rig), [1, 0]);
    rig.add_rule(&rule(NIC, qp, &[to_qp(0), to_qp(qp)]));
    assert_eq!(arrivals(&mut rig), [1, 1]);
}
