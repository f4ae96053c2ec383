// SPDX-License-Identifier: MIT OR Apache-2.0

//! Ports, the management agents and the special QPs.

use crate::rig::boot::{lid, smp};
use crate::rig::*;

const GET: u8 = 1;
const SET: u8 = 2;

/// QP0 of port 1, with a receive posted.
fn qp0(rig: &mut Rig, card: usize) -> End {
    rig.ok(card, command(CONF_SPECIAL_QP, 0x80));
    let mut end = rig.end(card, 7);
    end.qp = 0x80;
    end.context.put32(16, end.qp);
    end.context[24 + 32] = 0x3f;
    rig.make_ready(&end);
    rig.receive(&mut end, 0, 296);
    end
}

#[test]
fn a_link_needs_both_ends_and_a_subnet_manager() {
    let mut rig = Rig::open("connectx");
    let state = |rig: &mut Rig| rig.port_info(0, 1)[32] & 0xf;
    rig.ok(0, command(INIT_PORT, 1));
    assert_eq!(state(&mut rig), 1);
    rig.ok(1, command(INIT_PORT, 1));
    assert_eq!(state(&mut rig), 2);
    assert_eq!(
        [4, 3, 4].map(|next| rig.set_port_state(0, 1, next)),
        [0x1c, 0, 0]
    );
    assert_eq!(state(&mut rig), 4);
    rig.ok(1, command(CLOSE_PORT, 1));
    assert_eq!(state(&mut rig), 1);
    assert_eq!(
        Vec::from_iter(
            rig.events(0)
                .iter()
                .map(|event| (event[1], event[3], event[12]))
        ),
        [(9, 4, 0x10), (9, 1, 0x10)]
    );
}

#[test]
fn only_the_older_card_trades_lanes_for_mtu() {
    for (profile, status) in [("connectx", 0x40), ("connectx3", 0)] {
        let mut rig = Rig::open(profile);
        assert_eq!(
            rig.run(0, command(SET_PORT, 1).inbox(&[0, 0x60, 0x50, 0x80]))
                .status,
            status
        );
        rig.ok(0, command(SET_PORT, 1).inbox(&[0, 0x60, 0x50, 0x40]));
        assert_eq!(rig.port_info(0, 1)[41], 5);
    }
}

#[test]
fn a_short_table_ends_in_a_partial_block() {
    let mut rig = Rig::open("connectx3,gids=9");
    let reply = rig.ok(0, smp(1, SET, 0x14, 1, &[7; 64])).outbox;
    assert_eq!((reply.be64(64), reply.be64(72)), (0x0707_0707_0707_0707, 0));
    assert_eq!(rig.ok(0, smp(1, GET, 0x14, 2, &[])).outbox.be16(4), 0x1c);
    let event = &rig.events(0)[0];
    assert_eq!(
        (event[1], event[3], event[7], event.be32(8), event.be32(12)),
        (0x1d, 0x14, 1, 1, 1)
    );
    assert_eq!(rig.stat("/mads/GUIDInfo"), 2);
}

#[test]
fn a_deferred_change_lands_after_the_chosen_reply() {
    let mut rig = Rig::active("connectx3");
    rig.control("change pkey 1 0x8005 --after P_KeyTable --nth 2");
    for (key, events) in [(0, 0), (0, 1), (0x8005, 0)] {
        assert_eq!(rig.ok(0, smp(1, GET, 0x16, 0, &[])).outbox.be16(66), key);
        assert_eq!(rig.events(0).len(), events);
    }
}

#[test]
fn without_port_events_a_change_arrives_as_a_set() {
    let mut rig = Rig::active("connectx");
    let mut end = qp0(&mut rig, 0);
    rig.control("change lid 9");
    assert_eq!(
        (rig.outcomes(&mut end), rig.port_info(0, 1).be16(16)),
        (vec![0], 1)
    );
    let set = rig.peek(end.mr.address + 40, 256);
    rig.ok(0, command(MAD_IFC, 1).inbox(&set));
    assert_eq!(
        (rig.port_info(0, 1).be16(16), rig.event_types(0)),
        (9, vec![])
    );
}

#[test]
fn an_mkey_guards_sets_from_the_wire() {
    let mut rig = Rig::open("connectx3");
    let mut info = rig.port_info(0, 1);
    info.put64(0, 77);
    info.put(32, &[0, 0]);
    rig.ok(0, smp(1, SET, 0x15, 1, &info));
    assert_eq!(rig.run(0, smp(1, SET, 0x16, 0, &[])).status, 0x30);
    rig.ok(0, smp(1, SET, 0x16, 0, &[]).variant(1));
    assert_eq!(rig.port_info(0, 1).be16(44), 1);
}

#[test]
fn qp0_works_before_the_port_is_active() {
    let mut rig = Rig::open("connectx3");
    let mut ends = [0, 1].map(|card| {
        rig.ok(card, command(INIT_PORT, 1));
        qp0(&mut rig, card)
    });
    let mut headers = [0; 28];
    headers.put(0, &[0xf0, 2, 0xff, 0xff, 0, 72, 0xff, 0xff, 0x64]);
    let mut send = request(
        SEND,
        &[inline(&headers), ends[0].local(1000, 256), inline(&[0; 4])],
    );
    send[9] = 3;
    send.put16(12, 0xffff);
    assert_eq!(rig.attempt(&mut ends[0], &send), 0);
    let entry = &rig.poll(&mut ends[1].cq)[0];
    assert_eq!((entry.be16(14), entry.be32(20)), (0xffff, 296));
    // Without the flag that keeps the source LID, and with a wrong length in the LRH.
    for (offset, value) in [(9, 2), (16 + 4 + 5, 70)] {
        let mut send = send.clone();
        send[offset] = value;
        rig.send(&mut ends[0], &send);
        rig.expect(&[Rule::Descriptor]);
        rig.outcomes(&mut ends[0]);
    }
    send[9] = 1;
    assert_eq!(rig.attempt(&mut ends[0], &send), 0x02);
}

#[test]
fn a_new_description_causes_trap_144_from_lid_0() {
    let mut rig = Rig::active("connectx3");
    let mut end = qp0(&mut rig, 1);
    rig.ok(1, command(SET_NODE, 1).inbox(b"renamed"));
    assert_eq!(rig.poll(&mut end.cq)[0].be16(14), 0);
    let trap = rig.peek(end.mr.address + 40, 256);
    assert_eq!((trap[3], trap.be16(68), trap.be16(70)), (5, 144, lid(1, 1)));
    assert_eq!(
        &rig.ok(1, smp(1, GET, 0x10, 0, &[])).outbox[64..72],
        b"renamed\0"
    );
}

#[test]
fn port_counters_count_packets_and_can_be_cleared() {
    let mut rig = Rig::active("connectx3");
    let (mut near, far) = rig.pair(RC);
    let write = request(WRITE, &[far.remote(0), near.local(0, 4096)]);
    rig.attempt(&mut near, &write);
    for (method, sent_packets) in [(GET, 4), (SET, 0)] {
        let mut query = smp(1, method, 0x12, 0, &[0, 1, 0x40, 0]);
        query.inbox.as_mut().unwrap()[1] = 4;
        let counters = rig.ok(0, query).outbox;
        assert_eq!(
            [24, 32, 36].map(|offset| counters.be32(64 + offset)),
            [1048, sent_packets, 1]
        );
    }
}
