// SPDX-License-Identifier: MIT OR Apache-2.0

//! Stamps and headroom in a kernel send ring.

use crate::rig::*;

const ENTRIES: u32 = 32;
const HEADROOM: u32 = 2048 / 128 + 1;

/// A QP whose send ring has 32 stamped descriptors of 128 bytes.
fn prefetching(rig: &mut Rig, is_kernels: bool) -> End {
    let (near, _) = rig.pair_with(RC, |rig, near, _| {
        let (queues, mtt) = rig.buffer(0, 8192);
        near.queues = queues;
        near.context.put64(200, mtt);
        near.context
            .put(10, &[(5 << 3) | 3, u8::from(is_kernels) << 4]);
        for index in 0..ENTRIES {
            rig.poke(slot(near, index), &[0x80]);
            stamp(rig, near, index);
        }
    });
    near
}

fn slot(end: &End, index: u32) -> u64 {
    end.queues + 128 * u64::from(index % ENTRIES)
}

fn stamp(rig: &Rig, end: &End, index: u32) {
    rig.poke(slot(end, index) + 64, &[0xff; 4]);
}

/// Writes a descriptor of two chunks, and stamps the one that lies `ahead` of it.
fn post(rig: &Rig, end: &mut End, ahead: u32) {
    let mut descriptor = request(0, &vec![end.local(0, 1); 5]);
    descriptor[0] = if end.sent & ENTRIES == 0 { 0 } else { 0x80 };
    rig.poke(slot(end, end.sent), &descriptor);
    stamp(rig, end, end.sent + ahead);
    end.sent += 1;
}

/// Returns the number of the first send that causes a violation, which must be for prefetching.
fn first_bad_send(is_kernels: bool, ahead: u32) -> Option<u32> {
    let mut rig = Rig::active("connectx3");
    let mut end = prefetching(&mut rig, is_kernels);
    (0..3 * ENTRIES).find(|_| {
        post(&rig, &mut end, ahead);
        rig.ring_doorbell(&end, UAR);
        assert_eq!(rig.outcomes(&mut end), [0]);
        let violations = rig.fabric.take_violations();
        assert!(violations
            .iter()
            .all(|(_, broken)| broken.rule == Rule::Prefetch));
        !violations.is_empty()
    })
}

#[test]
fn an_old_descriptor_is_stamped_before_it_comes_within_reach() {
    assert_eq!(first_bad_send(true, HEADROOM), None);
    assert_eq!(first_bad_send(true, HEADROOM - 2), Some(ENTRIES - 16));
    assert_eq!(first_bad_send(false, HEADROOM - 2), None);
}

#[test]
fn a_new_ring_looks_invalid() {
    for offset in [0, 64] {
        let mut rig = Rig::active("connectx3");
        let mut end = prefetching(&mut rig, true);
        rig.poke(slot(&end, 5) + offset, &[0]);
        post(&rig, &mut end, HEADROOM);
        rig.ring_doorbell(&end, UAR);
        rig.expect(&[Rule::Prefetch]);
    }
}

#[test]
fn a_full_ring_still_has_its_headroom() {
    for (excess, expected) in [(0, &[][..]), (1, &[Rule::Prefetch])] {
        let mut rig = Rig::active("connectx3");
        let mut end = prefetching(&mut rig, true);
        for _ in 0..ENTRIES - HEADROOM + excess {
            post(&rig, &mut end, 1);
        }
        rig.ring_doorbell(&end, UAR);
        rig.expect(expected);
    }
}

#[test]
fn a_ring_is_larger_than_the_prefetchers_reach() {
    let mut rig = Rig::active("connectx3");
    let (mut near, _) = rig.pair_with(RC, |_, near, _| near.context.put(10, &[(4 << 3) | 3, 0x10]));
    rig.send(&mut near, &request(0, &[]));
    rig.expect(&[Rule::Prefetch]);
}
