// SPDX-License-Identifier: MIT OR Apache-2.0

//! Several requests in flight: fences, strong ordering and read depths.

use crate::rig::boot::{init_hca, TABLES};
use crate::rig::*;

const LOCAL_INVALIDATE: u8 = 0x1b;
const FLUSHED: u8 = 0x05;

/// Each QP has room for two incoming reads.
fn rig() -> Rig {
    let mut inbox = init_hca();
    inbox.put64(0x90, (TABLES + 0xf0000) | 1);
    Rig::activated(Rig::open_with("connectx3", &inbox))
}

fn send_all(rig: &mut Rig, end: &mut End, descriptors: &[Vec<u8>]) -> Vec<u8> {
    for descriptor in descriptors {
        rig.enqueue(end, descriptor);
    }
    rig.ring_doorbell(end, UAR);
    rig.outcomes(end)
}

fn read(near: &End, far: &End) -> Vec<u8> {
    request(READ, &[far.remote(0), near.local(0, 4)])
}

#[test]
fn only_a_fenced_write_sends_what_the_read_before_it_brought() {
    for (fence, sent) in [(0, b"old!"), (0x40, b"new!")] {
        let mut rig = rig();
        let (mut near, far) = rig.pair(RC);
        rig.poke(near.mr.address, b"old!");
        rig.poke(far.mr.address, b"new!");
        let mut write = request(WRITE, &[far.remote(8), near.local(0, 4)]);
        write[7] |= fence;
        let read = read(&near, &far);
        rig.enqueue(&mut near, &read);
        rig.send(&mut near, &write);
        let opcodes = Vec::from_iter(rig.poll(&mut near.cq).iter().map(|entry| entry[31] & 0x1f));
        assert_eq!(opcodes, [READ, WRITE]);
        assert_eq!(rig.peek(far.mr.address + 8, 4), sent);
        assert_eq!(rig.peek(near.mr.address, 4), b"new!");
    }
}

#[test]
fn an_invalidation_overtakes_a_read_unless_it_is_strongly_ordered() {
    for (order, outcomes, broken) in [
        (0x80, [0, 0], &[][..]),
        (0, [0x04, FLUSHED], &[Rule::Descriptor]),
    ] {
        let mut rig = rig();
        let (mut near, far) = rig.pair_with(RC, |_, near, _| near.context[11] = 0x10);
        let mut invalidate = request(LOCAL_INVALIDATE, &[remote(near.mr.key, 0), vec![0; 16]]);
        invalidate[11] |= order;
        let requests = [read(&near, &far), invalidate];
        assert_eq!(send_all(&mut rig, &mut near, &requests), outcomes);
        rig.expect(broken);
    }
}

#[test]
fn a_requester_may_not_be_deeper_than_its_responder() {
    for (log_out, log_in, outcomes) in [
        (0, 0, [0, 0, 0]),
        (1, 1, [0, 0, 0]),
        (1, 0, [0, 0x12, FLUSHED]),
        (2, 1, [0, 0, 0x12]),
    ] {
        let mut rig = rig();
        let (mut near, far) = rig.pair_with(RC, |_, near, far| {
            near.context[113] |= log_out << 5;
            far.context[145] |= log_in << 5;
        });
        let reads = vec![read(&near, &far); 3];
        assert_eq!(send_all(&mut rig, &mut near, &reads), outcomes);
    }
}

#[test]
fn a_responder_is_no_deeper_than_its_table() {
    let mut rig = rig();
    let mut end = rig.end(0, RC);
    end.context[145] |= 2 << 5;
    rig.ok(0, end.transition(RST2INIT_QP, 0));
    rig.breaks(Rule::BadParameter, end.transition(INIT2RTR_QP, 0));
}
