// SPDX-License-Identifier: MIT OR Apache-2.0

//! EQs and interrupts, CQs, SRQs and XRC.

use crate::rig::boot::EQ_DOORBELL;
use crate::rig::*;
use std::fs::File;
use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

/// A stand-in for an event descriptor, and a way to count its new signals.
fn interrupt_counter() -> (File, impl FnMut() -> usize) {
    let (signal, mut counter) = UnixStream::pair().unwrap();
    counter.set_nonblocking(true).unwrap();
    (OwnedFd::from(signal).into(), move || {
        counter.read(&mut [0; 256]).unwrap_or(0) / 8
    })
}

fn arm(rig: &mut Rig, cq: Cq, card: usize, sequence: u32, solicited_only: bool) {
    let high = (sequence << 28) | ((2 - u32::from(solicited_only)) << 24) | cq.number;
    rig.fabric.write(
        card,
        Region::Doorbells,
        4096 * UAR + 0x20,
        &[high.to_be_bytes(), cq.ring.consumer.to_be_bytes()].concat(),
    );
}

#[test]
fn an_eq_interrupts_once_until_it_is_armed_again() {
    let mut rig = Rig::open("connectx3");
    let (signal, mut count) = interrupt_counter();
    rig.fabric
        .wire_interrupts(0, |interrupts| interrupts.connect_vector(0, Some(signal)));
    rig.fabric.write(0, Region::Config, 0x9f, &[0x80]);
    rig.control("inject event 0x3f --count 2");
    assert_eq!(count(), 1);
    rig.fabric.write(
        0,
        Region::Doorbells,
        EQ_DOORBELL,
        &0x8000_0001_u32.to_be_bytes(),
    );
    assert_eq!(count(), 1);
    assert_eq!((rig.events(0).len(), count()), (2, 0));
    rig.control("inject msix-mute");
    rig.control("inject event 0x3f");
    assert_eq!((count(), rig.events(0).len()), (0, 1));
    rig.fabric
        .write(0, Region::Doorbells, EQ_DOORBELL, &4_u32.to_be_bytes());
    rig.expect(&[Rule::EventQueue]);
}

#[test]
fn intx_stays_asserted_until_it_is_cleared() {
    let mut rig = Rig::open("connectx3");
    let (signal, mut count) = interrupt_counter();
    rig.fabric
        .wire_interrupts(0, |interrupts| interrupts.connect_line(Some(signal)));
    rig.control("inject event 0x3f");
    assert_eq!(count(), 1);
    for (cleared_bit, again) in [(1, 1), (1 << 5, 0)] {
        rig.write32(0, 0xf005c, cleared_bit);
        rig.fabric
            .wire_interrupts(0, |interrupts| interrupts.mask_line(false));
        assert_eq!(count(), again);
    }
}

#[test]
fn intx_disable_does_not_stop_the_line() {
    let mut rig = Rig::open("connectx3");
    let (signal, mut count) = interrupt_counter();
    rig.fabric
        .wire_interrupts(0, |interrupts| interrupts.connect_line(Some(signal)));
    rig.fabric.write(0, Region::Config, 4, &[6, 4]);
    rig.expect(&[]);
    rig.control("inject event 0x3f --count 2");
    assert_eq!((count(), rig.events(0).len()), (1, 2));
    rig.expect(&[Rule::Interrupt]);
}

#[test]
fn intx_disable_that_msix_has_left_behind_is_no_drivers_doing() {
    const MSIX_CONTROL: u64 = 0x9e;
    let mut rig = Rig::open("connectx3");
    let (signal, mut count) = interrupt_counter();
    rig.fabric
        .wire_interrupts(0, |interrupts| interrupts.connect_line(Some(signal)));
    rig.fabric
        .write(0, Region::Config, MSIX_CONTROL, &[0, 0x80]);
    rig.fabric.write(0, Region::Config, 4, &[6, 4]);
    rig.fabric.write(0, Region::Config, MSIX_CONTROL, &[0, 0]);
    rig.control("inject event 0x3f");
    assert_eq!(count(), 1);
    rig.expect(&[]);
}

#[test]
fn a_flood_waits_for_room_in_the_eq() {
    let mut rig = Rig::open("connectx3");
    rig.control("inject event 0x3f --count 150");
    assert_eq!([(); 4].map(|()| rig.events(0).len()), [64, 64, 22, 0]);
}

#[test]
fn the_cards_own_events_overflow_a_full_eq_but_wait_behind_a_flood() {
    let mut rig = Rig::open("connectx3");
    rig.control("inject event 0x3f --count 64");
    rig.post(0, &command(NOP, 0), Some(0));
    assert_eq!([(); 2].map(|()| rig.events(0).len()), [64, 1]);
    for token in 0..64 {
        rig.post(0, &command(NOP, 0), Some(token));
    }
    rig.expect(&[]);
    rig.post(0, &command(NOP, 0), Some(64));
    rig.expect(&[Rule::EventQueue]);
    assert_eq!([(); 2].map(|()| rig.events(0).len()), [64, 0]);
}

#[test]
fn a_cq_fires_once_for_each_sequence_number() {
    let mut rig = Rig::active("connectx3");
    let (mut near, _) = rig.pair(RC);
    arm(&mut rig, near.cq, 0, 1, false);
    assert_eq!(rig.event_types(0), NONE);
    rig.send(&mut near, &request(0, &[]));
    rig.send(&mut near, &request(0, &[]));
    assert_eq!(rig.event_types(0), [0]);
    arm(&mut rig, near.cq, 0, 1, false);
    assert_eq!(rig.event_types(0), NONE);
    arm(&mut rig, near.cq, 0, 2, false);
    assert_eq!(rig.event_types(0), [0]);
}

#[test]
fn solicited_arming_ignores_ordinary_completions() {
    let mut rig = Rig::active("connectx3");
    let (mut near, mut far) = rig.pair(RC);
    arm(&mut rig, far.cq, 1, 1, true);
    for (flag, events) in [(0, 0), (2, 1)] {
        let mut send = request(SEND, &[]);
        send[11] |= flag;
        rig.receive(&mut far, 0, 8);
        rig.send(&mut near, &send);
        assert_eq!(rig.events(1).len(), events);
    }
}

#[test]
fn moderation_waits_for_a_count_or_a_period() {
    let mut rig = Rig::active("connectx3");
    let (mut near, _) = rig.pair(RC);
    let mut context = [0; 64];
    context.put(16, &[0, 50, 0, 3]);
    rig.ok(
        0,
        command(MODIFY_CQ, near.cq.number)
            .variant(1)
            .inbox(&context),
    );
    arm(&mut rig, near.cq, 0, 1, false);
    for events in [0, 0, 1] {
        rig.attempt(&mut near, &request(0, &[]));
        assert_eq!(rig.events(0).len(), events);
    }
    arm(&mut rig, near.cq, 0, 2, false);
    rig.wait(Duration::from_micros(10));
    rig.attempt(&mut near, &request(0, &[]));
    for (microseconds, events) in [(49, 0), (1, 1)] {
        rig.wait(Duration::from_micros(microseconds));
        assert_eq!(rig.events(0).len(), events);
    }
}

#[test]
fn an_overrun_fails_the_cq_and_its_qp() {
    let mut rig = Rig::active("connectx3");
    let (mut near, _) = rig.pair(RC);
    for _ in 0..65 {
        assert_eq!(rig.event_types(0), NONE);
        rig.send(&mut near, &request(0, &[]));
    }
    assert_eq!(
        (
            rig.event_types(0),
            rig.state(&near),
            rig.outcomes(&mut near).len()
        ),
        (vec![0x04, 0x05], 6, 64)
    );
}

#[test]
fn a_resize_marks_the_old_ring_and_continues_in_the_new() {
    let mut rig = Rig::active("connectx3");
    let (mut near, _) = rig.pair(RC);
    for _ in 0..5 {
        rig.send(&mut near, &request(0, &[]));
    }
    let (ring, context) = rig.ring(0, 4);
    let resize = command(MODIFY_CQ, near.cq.number).inbox(&context);
    assert_eq!(rig.run(0, resize.clone()).status, 0x40);
    rig.poll(&mut near.cq);
    rig.ok(0, resize);
    assert_eq!(rig.poll(&mut near.cq)[0][31], 0x16);
    near.cq.ring = Ring {
        consumer: 6,
        ..ring
    };
    assert_eq!(rig.outcomes(&mut near), NONE);
    for _ in 0..9 {
        assert_eq!(rig.attempt(&mut near, &request(0, &[])), 0);
    }
}

#[test]
fn timestamps_come_from_the_clock_register() {
    let mut rig = Rig::active("connectx3");
    let (mut near, _) = rig.pair_with(RC, |rig, near, _| {
        let (cq, mut context) = rig.cq_context(0, 64);
        context[1] = 0x08;
        rig.ok(0, command(SW2HW_CQ, cq.number).inbox(&context));
        near.cq = cq;
        near.context.put32(124, cq.number);
    });
    rig.send(&mut near, &request(0, &[]));
    let entry = &rig.poll(&mut near.cq)[0];
    assert_eq!(
        (entry.be32(12) << 16) | u32::from(entry.be16(29)),
        500_000_000
    );
    assert_eq!(rig.read32(0, 0x78f54), 500_000_000);
}

/// An SRQ with three receives posted, in the order 0, 2, 1.
fn srq(rig: &mut Rig, owner: &End, xrc_domain: Option<u16>) -> u32 {
    let (number, (address, mtt)) = (rig.number(), rig.buffer(1, 4096));
    for (index, next) in [(0, 2), (2, 1), (1, 3)] {
        rig.poke(address + 32 * index + 3, &[next]);
        rig.poke(address + 32 * index + 16, &owner.local(8 * index, 8));
    }
    rig.poke(address + 4088, &3_u32.to_be_bytes());
    let mut context = [0; 48];
    context.put32(0, (2 << 24) | number);
    context[4] = 1;
    if let Some(domain) = xrc_domain {
        context.put16(6, domain);
        context.put32(8, owner.cq.number);
    }
    context.put64(16, mtt);
    context.put32(24, PD);
    context.put64(40, address + 4088);
    rig.ok(1, command(SW2HW_SRQ, number).inbox(&context));
    number
}

#[test]
fn an_srq_follows_its_links_and_reports_its_limit() {
    let mut rig = Rig::active("connectx3");
    let (mut near, mut far) = rig.pair_with(RC, |rig, _, far| {
        let number = srq(rig, far, None);
        far.context.put32(172, (1 << 24) | number);
    });
    let number = far.context.be24(172);
    rig.ok(1, command(ARM_SRQ, number).input(2));
    for (index, events) in [(0, vec![]), (2, vec![0x14]), (1, vec![])] {
        assert_eq!(
            rig.attempt(&mut near, &request(SEND, &[inline(b"data")])),
            0
        );
        assert_eq!(
            (rig.poll(&mut far.cq)[0].be16(24), rig.event_types(1)),
            (index, events)
        );
    }
    assert_eq!(rig.ok(1, command(QUERY_SRQ, number)).outbox.be16(28), 0);
    rig.ok(1, command(ANY2ERR_QP, far.qp));
    assert_eq!(rig.event_types(1), [0x13]);
    assert_ne!(rig.run(1, command(HW2SW_SRQ, number)).status, 0);
    rig.expect(&[Rule::ObjectState]);
}

#[test]
fn xrc_reaches_only_the_srqs_of_its_domain() {
    let mut rig = Rig::active("connectx3");
    let (mut near, mut far) = rig.pair_with(6, |_, _, far| {
        far.qp |= 1 << 23;
        far.context.put32(16, far.qp);
        far.context.put32(152, 5);
    });
    for (domain, outcome, completions) in [(5, 0, 1), (6, 0x12, 0)] {
        let number = srq(&mut rig, &far, Some(domain));
        let mut send = request(SEND, &[inline(b"data")]);
        send.put32(8, (number << 8) | 0xc);
        assert_eq!(rig.attempt(&mut near, &send), outcome);
        let entries = rig.poll(&mut far.cq);
        assert_eq!(
            Vec::from_iter(entries.iter().map(|entry| (entry.be24(0), entry.be24(8)))),
            vec![(far.qp, number); completions]
        );
    }
}
