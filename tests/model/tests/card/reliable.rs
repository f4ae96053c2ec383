// SPDX-License-Identifier: MIT OR Apache-2.0

//! The connected services: data, retries, errors, draining and migration.

use crate::rig::boot::lid;
use crate::rig::*;

const FLUSHED: u8 = 0x05;
const RETRIES_EXCEEDED: u8 = 0x15;

#[test]
fn send_write_and_read_move_data_and_sequence_numbers() {
    let mut rig = Rig::active("connectx");
    let (mut near, mut far) = rig.pair(RC);
    let message: Vec<u8> = (0..5000u32).map(|byte| (byte % 251) as u8).collect();
    rig.poke(near.mr.address + 3, &message);
    let (first, rest) = (near.local(3, 1000), near.local(1003, 4000));

    rig.receive(&mut far, 100, 6000);
    assert_eq!(
        rig.attempt(&mut near, &request(SEND, &[first.clone(), rest.clone()])),
        0
    );
    assert_eq!(rig.poll(&mut far.cq)[0].be32(20), 5000);
    assert_eq!(rig.peek(far.mr.address + 100, 5000), message);

    assert_eq!(
        rig.attempt(&mut near, &request(WRITE, &[far.remote(9000), first, rest])),
        0
    );
    let read = request(READ, &[far.remote(9000), near.local(8000, 5000)]);
    assert_eq!(rig.attempt(&mut near, &read), 0);
    assert_eq!(rig.peek(near.mr.address + 8000, 5000), message);
    assert_eq!(
        (rig.query(&near).be24(120), rig.query(&far).be24(148)),
        (15, 15)
    );
}

#[test]
fn counters_wrap_at_sixteen_bits() {
    let mut rig = Rig::active("connectx3");
    let (mut near, mut far) = rig.pair(RC);
    for round in 0..(1 << 16) / DEPTH + 2 {
        for _ in 0..DEPTH {
            rig.receive(&mut far, 0, 8);
            rig.enqueue(&mut near, &request(SEND, &[]));
        }
        rig.ring_doorbell(&near, UAR);
        for end in [&mut near, &mut far] {
            let indices = rig
                .poll(&mut end.cq)
                .into_iter()
                .map(|entry| entry.be16(24));
            assert!(indices.eq((0..DEPTH).map(|slot| (round * DEPTH + slot) as u16)));
        }
    }
}

#[test]
fn atomics_return_the_old_value() {
    let mut rig = Rig::active("connectx3");
    let (mut near, far) = rig.pair(RC);
    let mut value = 0u64;
    for (opcode, operands, next) in [
        (0x12, &[0x01ff, 0][..], 0x01ff),
        (0x11, &[5, 0], 0x01ff),
        (0x15, &[0x0101, 0x80], 0x0200),
        (0x14, &[0xabcd, 0xff00, 0x00ff, 0x0200], 0x02cd),
        (0x11, &[5, 0x02cd], 5),
    ] {
        let operands = operands
            .iter()
            .flat_map(|operand: &u64| operand.to_be_bytes())
            .collect();
        let atomic = request(opcode, &[far.remote(8), operands, near.local(0, 8)]);
        assert_eq!(rig.attempt(&mut near, &atomic), 0);
        assert_eq!(rig.peek(near.mr.address, 8), value.to_le_bytes());
        value = next;
        assert_eq!(rig.peek(far.mr.address + 8, 8), value.to_le_bytes());
    }
    let misaligned = request(0x12, &[far.remote(4), vec![0; 16], near.local(0, 8)]);
    assert_eq!(rig.attempt(&mut near, &misaligned), 0x12);
}

#[test]
fn a_send_waits_for_a_receive_but_not_for_ever() {
    let mut rig = Rig::active("connectx3");
    let (mut near, mut far) = rig.pair(RC);
    rig.send(&mut near, &request(SEND, &[]));
    rig.receive(&mut far, 0, 8);
    assert_eq!(rig.outcomes(&mut near), NONE);
    rig.wait(Duration::from_micros(640));
    assert_eq!(rig.outcomes(&mut near), [0]);

    rig.send(&mut near, &request(SEND, &[]));
    rig.wait(Duration::from_millis(10));
    assert_eq!(rig.outcomes(&mut near), [0x16]);
    assert_eq!(
        rig.ok(0, command(DIAG_RPRT, 0).variant(2))
            .outbox
            .be32(0x6c),
        4
    );
}

#[test]
fn a_dead_link_times_out_and_flushes_both_queues() {
    let mut rig = Rig::active("connectx3");
    let (mut near, _) = rig.pair(RC);
    rig.control("inject link-down --card 1");
    rig.receive(&mut near, 0, 8);
    rig.send(&mut near, &request(SEND, &[]));
    rig.send(&mut near, &request(SEND, &[]));
    rig.wait(Duration::from_millis(12));
    assert_eq!(rig.outcomes(&mut near), NONE);
    rig.wait(Duration::from_millis(1));
    assert_eq!(
        rig.outcomes(&mut near),
        [RETRIES_EXCEEDED, FLUSHED, FLUSHED]
    );

    assert_eq!(rig.attempt(&mut near, &request(SEND, &[])), FLUSHED);
    rig.wait(Duration::from_secs(1));
    rig.receive(&mut near, 0, 8);
    rig.wait(Duration::from_millis(64));
    assert_eq!(rig.outcomes(&mut near), [FLUSHED]);
    rig.ok(0, command(ANY2RST_QP, near.qp).variant(2));
    rig.wait(Duration::from_millis(64));
    assert_eq!(rig.fabric.next_deadline(), None);
}

#[test]
fn a_wrong_psn_lid_or_partition_is_never_acknowledged() {
    let mut rig = Rig::active("connectx3");
    for (offset, value) in [(123, 9), (24 + 7, 9), (24 + 3, 1)] {
        let (mut near, far) = rig.pair_with(RC, |_, near, _| near.context[offset] = value);
        rig.send(
            &mut near,
            &request(WRITE, &[far.remote(0), inline(b"data")]),
        );
        rig.wait(Duration::from_secs(1));
        assert_eq!(rig.outcomes(&mut near), [RETRIES_EXCEEDED]);
        assert_eq!(rig.peek(far.mr.address, 4), [0; 4]);
    }
}

#[test]
fn a_short_receive_fails_both_ends() {
    let mut rig = Rig::active("connectx3");
    let (mut near, mut far) = rig.pair(RC);
    rig.receive(&mut far, 0, 3);
    assert_eq!(
        rig.attempt(&mut near, &request(SEND, &[inline(b"data")])),
        0x12
    );
    assert_eq!(rig.outcomes(&mut far), [0x01]);
    assert_eq!((rig.state(&near), rig.state(&far)), (6, 6));
}

#[test]
fn malformed_descriptors_are_error_completions() {
    let mut rig = Rig::active("connectx3");
    for (descriptor, syndrome) in [
        (request(0x1d, &[]), 0x02),
        (request(WRITE, &[]), 0x02),
        (request(SEND, &[inline(&[0; 45])]), 0x02),
        (request(SEND, &[data(0, 0, 0)]), 0x01),
    ] {
        let (mut near, _) = rig.pair(RC);
        assert_eq!(rig.attempt(&mut near, &descriptor), syndrome);
    }
}

#[test]
fn uc_drops_silently_and_cannot_read() {
    let mut rig = Rig::active("connectx3");
    let (mut near, mut far) = rig.pair(UC);
    assert_eq!(rig.attempt(&mut near, &request(SEND, &[])), 0);
    rig.receive(&mut far, 0, 8);
    assert_eq!(rig.attempt(&mut near, &request(SEND, &[])), 0);
    assert_eq!(rig.outcomes(&mut far), [0]);
    assert_eq!(
        rig.attempt(&mut near, &request(READ, &[far.remote(0)])),
        0x02
    );
    assert_eq!(rig.state(&near), 4);
    rig.ok(0, near.transition(SQERR2RTS_QP, 0));
    assert_eq!(rig.attempt(&mut near, &request(SEND, &[])), 0);
}

#[test]
fn draining_finishes_the_request_in_flight_and_holds_the_rest() {
    let mut rig = Rig::active("connectx3");
    let (mut near, mut far) = rig.pair(RC);
    rig.send(&mut near, &request(SEND, &[]));
    rig.send(&mut near, &request(WRITE, &[far.remote(0)]));
    rig.ok(0, command(RTS2SQD_QP, (1 << 31) | near.qp));
    assert_eq!((rig.state(&near), rig.event_types(0)), (7, vec![]));
    rig.receive(&mut far, 0, 8);
    rig.wait(Duration::from_millis(1));
    assert_eq!(
        (
            rig.state(&near),
            rig.event_types(0),
            rig.outcomes(&mut near)
        ),
        (5, vec![0x03], vec![0])
    );
    rig.ok(0, near.transition(SQD2RTS_QP, 0));
    assert_eq!(rig.outcomes(&mut near), [0]);
}

#[test]
fn an_armed_connection_migrates_when_its_link_fails() {
    let mut rig = Rig::active("connectx3");
    let (mut near, far) = rig.pair_with(RC, |_, near, far| {
        for end in [near, far] {
            end.context[2] = 0x08; // rearm
            end.context.put16(68 + 6, lid(end.card ^ 1, 2));
            end.context[68 + 32] = 0x40;
        }
    });
    let write = request(WRITE, &[far.remote(0)]);
    assert_eq!(rig.attempt(&mut near, &write), 0);
    rig.control("inject link-down --port 1");
    rig.send(&mut near, &write);
    rig.wait(Duration::from_millis(20));
    assert_eq!(rig.outcomes(&mut near), [0]);
    assert_eq!([rig.event_types(0), rig.event_types(1)], [[0x09, 0x01]; 2]);
}

#[test]
fn a_ring_is_not_read_without_a_doorbell() {
    let mut rig = Rig::active("connectx3");
    let (mut near, _) = rig.pair_with(RC, |rig, near, _| rig.poke(near.queues, &[0; 2048]));
    rig.ok(0, near.transition(ANY2ERR_QP, 0));
    assert_eq!(rig.outcomes(&mut near), NONE);
}
