// SPDX-License-Identifier: MIT OR Apache-2.0

//! Keys, domains, bounds and rights; fast registration, windows and re-registration.

use crate::rig::boot::{MPT, MTT};
use crate::rig::*;

const LOCAL_PROTECTION: u8 = 0x04;
const BIND_ERROR: u8 = 0x06;
const REMOTE_ACCESS: u8 = 0x13;

/// Writes four bytes to card 1 over a new connection, and returns the syndrome.
fn write_to(rig: &mut Rig, key: u32, address: u64) -> u8 {
    let (mut near, _) = rig.pair(RC);
    rig.attempt(
        &mut near,
        &request(WRITE, &[remote(key, address), inline(b"data")]),
    )
}

fn invalidation(key: u32) -> Vec<u8> {
    let mut segment = vec![0; 32];
    segment.put32(8, key);
    request(0x1b, &[segment])
}

#[test]
fn remote_access_checks_key_bounds_rights_and_domain() {
    let mut rig = Rig::active("connectx3");
    let (open, read_only) = (rig.region(1, ALL_RIGHTS), rig.region(1, 0x1c00));
    assert_eq!(write_to(&mut rig, open.key, IOVA + REGION_SIZE - 4), 0);
    assert_eq!(rig.peek(open.address + REGION_SIZE - 4, 4), b"data");
    for (key, address) in [
        (open.key, IOVA + REGION_SIZE - 3),
        (open.key, IOVA - 1),
        (open.key, u64::MAX - 1),
        (open.key + 1, IOVA),
        (open.key + (1 << 24), IOVA),
        (read_only.key, IOVA),
        (0x8000, open.address),
    ] {
        assert_eq!(
            write_to(&mut rig, key, address),
            REMOTE_ACCESS,
            "{key:#x} {address:#x}"
        );
        assert_eq!(rig.event_types(1), [0x11]);
    }
    let (mut near, _) = rig.pair_with(RC, |_, _, far| far.context.put32(4, PD + 1));
    assert_eq!(
        rig.attempt(
            &mut near,
            &request(WRITE, &[remote(open.key, IOVA), inline(b"data")])
        ),
        REMOTE_ACCESS
    );
    rig.ok(1, command(HW2SW_MPT, open.key >> 8).variant(1));
    assert_eq!(write_to(&mut rig, open.key, IOVA), REMOTE_ACCESS);
    assert_eq!(
        [rig.peek(open.address, 4), rig.peek(read_only.address, 4)],
        [[0; 4]; 2]
    );
}

#[test]
fn only_privileged_qps_may_use_the_reserved_lkey() {
    let mut rig = Rig::active("connectx3");
    for (privilege, outcome) in [(0, LOCAL_PROTECTION), (0x10, 0)] {
        let (mut near, far) = rig.pair_with(RC, |_, near, _| near.context[11] = privilege);
        assert_eq!(
            rig.attempt(
                &mut near,
                &request(WRITE, &[far.remote(0), data(0x8000, 0x5000, 8)])
            ),
            outcome
        );
    }
}

#[test]
fn data_follows_the_translation_table() {
    let mut rig = Rig::active("connectx3");
    let base = rig.allocate(REGION_SIZE);
    let mtt = rig.write_mtt(1, [3, 0, 2, 1].into_iter().map(|page| base + 4096 * page));
    rig.ok(1, command(SW2HW_MPT, 600).inbox(&mpt(600, ALL_RIGHTS, mtt)));
    assert_eq!(write_to(&mut rig, 600 << 8, IOVA + 4094), 0);
    assert_eq!(
        [rig.peek(base + 4 * 4096 - 2, 2), rig.peek(base, 2)],
        [b"da", b"ta"]
    );

    for (entry, rule) in [
        (base, Rule::MttEntry),
        (base + 0x801, Rule::MttEntry),
        (MEMORY + 1, Rule::DmaAddress),
    ] {
        rig.poke(rig.icm[1] + MTT + mtt, &entry.to_be_bytes());
        assert_ne!(write_to(&mut rig, 600 << 8, IOVA), 0);
        rig.expect(&[rule]);
    }
}

#[test]
fn an_entry_edited_in_icm_returns_with_sync_tpt() {
    let mut rig = Rig::active("connectx3");
    let region = rig.region(1, 0x0c00);
    let entry = rig.icm[1] + MPT + 64 * u64::from(region.key >> 8);
    rig.ok(1, command(HW2SW_MPT, region.key >> 8).variant(1));
    rig.ok(1, command(SYNC_TPT, 0));
    rig.poke(entry, &(0x100 | ALL_RIGHTS).to_be_bytes());
    assert_eq!(write_to(&mut rig, region.key, IOVA), REMOTE_ACCESS);
    rig.ok(1, command(SYNC_TPT, 0));
    assert_eq!(write_to(&mut rig, region.key, IOVA), 0);
}

#[test]
fn fast_registration_lasts_until_invalidation() {
    let mut rig = Rig::active("connectx3");
    let (mut near, mut far) = rig.pair_with(RC, |_, _, far| far.context[114] |= 0x08);
    let mut context = mpt(600, 0, rig.write_mtt(1, [0, 0].into_iter()));
    context[0] = 0x30;
    context[12] |= 0x18;
    context.put32(52, 2);
    rig.ok(1, command(SW2HW_MPT, 600).inbox(&context));

    let (page, list, key) = (rig.allocate(4096), rig.allocate(8), (600 << 8) | 7);
    rig.poke(list, &(page | 1).to_be_bytes());
    let mut segment = vec![0; 48];
    segment.put32(0, 0xf800_0000);
    segment.put32(4, key);
    segment.put64(8, list);
    segment.put64(16, IOVA + 16);
    segment.put64(24, 100);
    segment.put32(36, 12);
    let registration = request(0x19, &[segment]);

    assert_eq!(write_to(&mut rig, 600 << 8, IOVA), REMOTE_ACCESS);
    assert_eq!(rig.attempt(&mut far, &registration), 0);
    assert_eq!(write_to(&mut rig, key, IOVA + 16), 0);
    assert_eq!(rig.peek(page + 16, 4), b"data");

    let mut send_with_invalidate = request(0x01, &[]);
    send_with_invalidate.put32(12, key);
    rig.receive(&mut far, 0, 8);
    assert_eq!(rig.attempt(&mut near, &send_with_invalidate), 0);
    assert_eq!(rig.poll(&mut far.cq)[0].be32(4), key);
    assert_eq!(write_to(&mut rig, key, IOVA + 16), REMOTE_ACCESS);

    assert_eq!(rig.attempt(&mut far, &registration), 0);
    assert_eq!(rig.attempt(&mut far, &invalidation(key)), 0);
    assert_eq!(rig.attempt(&mut far, &registration), 0);
    assert_eq!(rig.attempt(&mut far, &registration), BIND_ERROR);
    assert_eq!(rig.attempt(&mut near, &registration), 0x02);
}

/// Creates a window on card 1, and returns the request that binds it to 64 bytes of the region.
fn window(rig: &mut Rig, owner: &End, type_2: bool) -> (u32, Vec<u8>) {
    let index = rig.number();
    let mut context = [0; 64];
    context.put32(8, index);
    context.put32(12, PD);
    if type_2 {
        (context[0], context[7], context[12]) = (0x30, 0x80, 3);
    }
    rig.ok(1, command(SW2HW_MPT, index).inbox(&context));
    let mut segment = vec![0; 32];
    (segment[0], segment[4]) = (0x40, u8::from(type_2) << 7);
    segment.put32(8, (index << 8) | 1);
    segment.put32(12, owner.mr.key);
    segment.put64(16, IOVA + 4096);
    segment.put64(24, 64);
    ((index << 8) | 1, request(0x18, &[segment]))
}

#[test]
fn a_type_1_window_narrows_its_region_and_pins_it() {
    let mut rig = Rig::active("connectx3");
    let (_, mut far) = rig.pair(RC);
    let (key, bind) = window(&mut rig, &far, false);
    assert_eq!(rig.attempt(&mut far, &bind), 0);
    assert_eq!(write_to(&mut rig, key, IOVA + 4096 + 60), 0);
    assert_eq!(rig.peek(far.mr.address + 4096 + 60, 4), b"data");
    assert_eq!(write_to(&mut rig, key, IOVA + 4096 + 61), REMOTE_ACCESS);
    assert_eq!(rig.attempt(&mut far, &invalidation(key)), BIND_ERROR);
    assert_eq!(
        rig.run(1, command(HW2SW_MPT, far.mr.key >> 8).variant(1))
            .status,
        0x21
    );
    rig.ok(1, command(HW2SW_MPT, key >> 8).variant(1));
    rig.ok(1, command(HW2SW_MPT, far.mr.key >> 8).variant(1));
}

#[test]
fn a_type_2_window_belongs_to_one_qp() {
    let mut rig = Rig::active("connectx3");
    let (mut near, mut far) = rig.pair(RC);
    let (key, bind) = window(&mut rig, &far, true);
    let write = request(WRITE, &[remote(key, IOVA + 4096), inline(b"data")]);
    assert_eq!(rig.attempt(&mut far, &bind), 0);
    assert_eq!(rig.attempt(&mut near, &write), 0);
    assert_eq!(write_to(&mut rig, key, IOVA + 4096), REMOTE_ACCESS);
    assert_eq!(rig.attempt(&mut far, &invalidation(key)), 0);
    assert_eq!(rig.attempt(&mut near, &write), REMOTE_ACCESS);
}
