// SPDX-License-Identifier: MIT OR Apache-2.0

//! The rules for Ethernet QPs, their rings and their descriptors, and faults in completions.

use crate::rig::ethernet::*;
use crate::rig::*;

fn inlined(frame: &[u8]) -> Vec<u8> {
    let (first, rest) = frame.split_at(frame.len().min(44));
    let segments = std::iter::once(first).chain(rest.chunks(60));
    request(SEND, &segments.map(inline).collect::<Vec<_>>())
}

#[test]
fn descriptors_of_several_blocks_go_round_the_ring() {
    let mut rig = Rig::linked(B0);
    let (mut sender, mut receiver) = rig.ethernet_pair(|_| {});
    for length in 60..300 {
        let frame = frame_to(OWN, length);
        assert_eq!(rig.transmit(&mut sender, &inlined(&frame)), [0]);
        assert_eq!(rig.frames(&mut receiver), [frame]);
    }
}

#[test]
fn a_bad_descriptor_is_a_violation() {
    let mut rig = Rig::linked("connectx3-late,port1=eth");
    let mut with_s_tag = inlined(&frame_to(OWN, 60));
    with_s_tag[6] = 0x80;
    for descriptor in [
        inlined(&frame_to(OWN, 16)),
        request(SEND, &[inline(&frame_to(OWN, 45))]),
        request(SEND, &[data(0x1234, 0x5000, 60)]),
        request(SEND, &[data(0x1234, 0x5000, 0)]),
        request(0x0b, &[inline(&frame_to(OWN, 44))]),
        with_s_tag,
    ] {
        let mut sender = rig.send_ring(0);
        assert_eq!(rig.transmit(&mut sender, &descriptor), [2]);
        rig.expect(&[Rule::Descriptor]);
    }
}

#[test]
fn blocks_within_reach_are_stamped_for_their_lap() {
    for (word, expected) in [
        (0xffff_ffff_u32, &[][..]),
        (0x7fff_ffff, &[Rule::Prefetch]),
        (0x8000_000a, &[Rule::Prefetch]),
    ] {
        let mut rig = Rig::linked(B0);
        let mut sender = rig.send_ring(0);
        rig.poke(sender.queues + 64 * 20, &word.to_be_bytes());
        rig.send_frame(&mut sender, &frame_to(OWN, 60));
        rig.expect(expected);
    }
}

#[test]
fn thirty_three_blocks_stay_spare() {
    for (blocks, is_overfull) in [(31, false), (32, true)] {
        let mut rig = Rig::linked(B0);
        let mut sender = rig.send_ring(0);
        for _ in 0..blocks {
            rig.post_blocks(&mut sender, &inlined(&frame_to(OWN, 44)));
        }
        rig.ring_doorbell(&sender, UAR);
        rig.expect(&[Rule::Prefetch][..is_overfull.into()]);
    }
}

#[test]
fn a_context_is_that_of_an_ethernet_qp() {
    let mut rig = Rig::linked(A0);
    for (offset, value, opcode, rule) in [
        (56, 0xc3, RST2INIT_QP, Rule::BadParameter), // the InfiniBand port
        (8, 0xbf, INIT2RTR_QP, Rule::BadParameter),
        (32, 0, INIT2RTR_QP, Rule::BadParameter),
        (56, 0, INIT2RTR_QP, Rule::Tuning),
        (192, 0x20, INIT2RTR_QP, Rule::BadParameter), // keeps the FCS
        (24, 2, INIT2RTR_QP, Rule::BadParameter),     // checks the source
    ] {
        let mut ring = rig.receive_ring(|_| {});
        rig.ok(0, command(ANY2RST_QP, ring.qp).variant(2));
        ring.context[offset] = value;
        if opcode != RST2INIT_QP {
            rig.ok(0, ring.transition(RST2INIT_QP, 0));
        }
        rig.breaks(rule, ring.transition(opcode, 0));
    }
}

#[test]
fn the_unused_send_descriptor_of_a_receive_ring_is_the_hosts() {
    let mut rig = Rig::linked(A0);
    let ring = rig.receive_ring(|_| {});
    rig.ok(0, command(ANY2RST_QP, ring.qp).variant(2));
    rig.poke(ring.queues, &[0]);
    for opcode in [RST2INIT_QP, INIT2RTR_QP] {
        rig.ok(0, ring.transition(opcode, 0));
    }
    rig.breaks(Rule::Prefetch, ring.transition(RTR2RTS_QP, 0));
}

fn push(rig: &mut Rig, ring: &mut End, buffer: u64) {
    let mut descriptor = inlined(&frame_to(OWN, 44));
    descriptor.put16(1, ring.sent as u16);
    descriptor.put(4, &ring.qp.to_be_bytes()[1..]);
    rig.post_blocks(ring, &descriptor);
    let offset = 4096 * (1024 + UAR) + 256 * buffer;
    rig.fabric.write(0, Region::Doorbells, offset, &descriptor);
}

#[test]
fn blueflame_needs_a_qp_number_that_is_no_tag_and_each_ring_starts_anew() {
    let mut rig = Rig::linked(B0);
    for _ in 0..2 {
        let mut sender = rig.send_ring(0);
        push(&mut rig, &mut sender, 0);
        assert_eq!(rig.outcomes(&mut sender), [0]);
        rig.ok(0, command(ANY2RST_QP, sender.qp).variant(2));
    }
    let mut sender = rig.send_ring(0);
    (0..2).for_each(|_| push(&mut rig, &mut sender, 0));
    rig.expect(&[Rule::BlueFlame]);

    while rig.number() < 0x140 {}
    let mut sender = rig.send_ring(0);
    push(&mut rig, &mut sender, 1);
    rig.expect(&[Rule::BlueFlame]);
}

#[test]
fn a_posted_buffer_stays_mapped_until_it_completes_or_its_qp_is_reset() {
    let mut rig = Rig::linked(B0);
    let (mut peer, receiver) = rig.ethernet_pair(|_| {});
    rig.withdraw(receiver.buffer(0), &[Rule::MemoryInUse]);
    (0..2).for_each(|_| rig.send_frame(&mut peer, &frame_to(OWN, 60)));
    rig.withdraw(receiver.buffer(0), &[]);
    rig.withdraw(receiver.buffer(15), &[Rule::MemoryInUse]);

    let mut sender = rig.send_ring(0);
    let descriptor = request(SEND, &[rig.gathered(&sender, &frame_to(OWN, 60))]);
    rig.control("inject send-stall");
    rig.post_blocks(&mut sender, &descriptor);
    rig.ring_doorbell(&sender, UAR);
    rig.withdraw(sender.mr.address, &[Rule::MemoryInUse]);
    rig.ok(0, command(ANY2RST_QP, sender.qp).variant(2));
    rig.withdraw(sender.mr.address, &[]);
}

#[test]
fn faults_spoil_completions() {
    let mut rig = Rig::linked(B0);
    let (mut sender, mut receiver) = rig.ethernet_pair(|_| {});
    let descriptor = inlined(&frame_to(OWN, 44));
    rig.control("inject receive-error");
    rig.control("inject receive-length 0xffffffff");
    rig.control("inject send-index 100 --card 1");
    for _ in 0..3 {
        rig.post_blocks(&mut sender, &descriptor);
    }
    rig.ring_doorbell(&sender, UAR);
    let (sent, received) = (rig.poll(&mut sender.cq), rig.poll(&mut receiver.cq));
    assert_eq!([0, 1, 2].map(|at| sent[at].be16(24)), [100, 1, 2]);
    assert_eq!(
        [0, 1, 2].map(|at| (received[at][31], received[at].be32(20))),
        [(0x1e, 0), (1, u32::MAX), (1, 60)]
    );

    rig.control("inject send-error --card 1");
    assert_eq!(
        [(); 2].map(|()| rig.transmit(&mut sender, &descriptor)),
        [[2], [5]]
    );
}

#[test]
fn a_stall_ends_only_with_the_qp() {
    let mut rig = Rig::linked(B0);
    let (mut stalled, mut other) = (rig.send_ring(0), rig.send_ring(0));
    rig.control("inject send-stall");
    for _ in 0..2 {
        rig.post_blocks(&mut stalled, &inlined(&frame_to(OWN, 44)));
        rig.ring_doorbell(&stalled, UAR);
        rig.wait(Duration::from_secs(100));
    }
    assert_eq!(rig.outcomes(&mut stalled), NONE);
    rig.send_frame(&mut other, &frame_to(OWN, 60));
    rig.ok(0, command(ANY2RST_QP, stalled.qp).variant(2));
    rig.make_ready(&stalled);
    rig.ring_doorbell(&stalled, UAR);
    assert_eq!(rig.outcomes(&mut stalled), [0, 0]);
}
