// SPDX-License-Identifier: MIT OR Apache-2.0

//! Memory that the card owns stays mapped, even while the card is not using it.

use crate::rig::boot::{MTT, TABLES};
use crate::rig::*;

/// The page is the card's until `release`, and no longer.
#[track_caller]
fn is_held_until(rig: &mut Rig, addresses: &[u64], release: Command) {
    for address in addresses {
        rig.withdraw(*address, &[Rule::MemoryInUse]);
    }
    rig.ok(0, release);
    for address in addresses {
        rig.withdraw(*address, &[]);
    }
}

#[test]
fn rings_records_and_regions_are_held_while_their_objects_live() {
    let mut rig = Rig::active("connectx3");
    let record = rig.allocate(4);
    let (near, _) = rig.pair_with(RC, |_, near, _| near.context.put64(160, record));
    let (cq, mr) = (near.cq, near.mr);
    is_held_until(
        &mut rig,
        &[near.queues, record],
        command(ANY2RST_QP, near.qp),
    );
    is_held_until(
        &mut rig,
        &[cq.ring.address, cq.record],
        command(HW2SW_CQ, cq.number),
    );
    is_held_until(
        &mut rig,
        &[mr.address, mr.address + REGION_SIZE - 1],
        command(HW2SW_MPT, mr.key >> 8),
    );

    let (number, (ring, mtt)) = (rig.number(), rig.buffer(0, 4096));
    let mut srq = [0; 48];
    srq.put32(0, (2 << 24) | number);
    srq.put8(4, 1);
    srq.put64(16, mtt);
    srq.put32(24, PD);
    srq.put64(40, record);
    rig.ok(0, command(SW2HW_SRQ, number).inbox(&srq));
    is_held_until(&mut rig, &[ring, record], command(HW2SW_SRQ, number));

    let (ring, context) = rig.ring(0, 64);
    rig.ok(0, command(SW2HW_EQ, 33).inbox(&context));
    is_held_until(&mut rig, &[ring.address], command(HW2SW_EQ, 33));
}

#[test]
fn lent_memory_is_held_until_it_is_unmapped() {
    let mut rig = Rig::claimed("connectx3");
    let firmware = rig.lend(0, MAP_FA, 0, 8 << 20);
    rig.ok(0, command(RUN_FW, 0));
    rig.ok(0, command(SET_ICM_SIZE, 0).input(TABLES));
    let aux = rig.lend(0, MAP_ICM_AUX, 0, 16 << 20);
    let icm = rig.lend(0, MAP_ICM, 0, 4096);
    is_held_until(&mut rig, &[icm], command(UNMAP_ICM, 1));
    is_held_until(&mut rig, &[aux], command(UNMAP_ICM_AUX, 0));
    is_held_until(&mut rig, &[firmware], command(UNMAP_FA, 0));
}

#[test]
fn a_region_holds_only_its_part_of_a_large_page() {
    let mut rig = Rig::open("connectx3");
    let (index, page) = (rig.number(), rig.allocate(1 << 20));
    let mut context = mpt(index, ALL_RIGHTS, rig.write_mtt(0, [page].into_iter()));
    context.put64(16, IOVA + 4096);
    context.put32(56, 20);
    rig.ok(0, command(SW2HW_MPT, index).inbox(&context));
    rig.withdraw(page, &[]);
    rig.withdraw(page + REGION_SIZE, &[Rule::MemoryInUse]);
    rig.withdraw(page + REGION_SIZE + 4096, &[]);
}

#[test]
fn a_buffer_is_mapped_from_the_start_and_keeps_its_entries() {
    let mut rig = Rig::open("connectx3");
    let (cq, context) = rig.cq_context(0, 64);
    rig.ok(0, command(SW2HW_CQ, cq.number).inbox(&context));
    rig.poke(rig.icm[0] + MTT + context.be64(24), &[0; 8]);
    rig.run(0, command(HW2SW_CQ, cq.number));
    rig.expect(&[Rule::MttEntry]);

    let (index, (address, mtt)) = (rig.number(), rig.buffer(0, REGION_SIZE));
    rig.fabric.unmap(0, address + 4096, 4096);
    rig.breaks(
        Rule::DmaAddress,
        command(SW2HW_MPT, index).inbox(&mpt(index, ALL_RIGHTS, mtt)),
    );
}

#[test]
fn a_reset_or_the_end_of_bus_mastering_frees_everything() {
    let mut rig = Rig::open("connectx3");
    let icm = rig.icm[0];
    rig.fabric.write(0, Region::Config, 4, &[2]);
    rig.withdraw(icm, &[]);
    rig.reset(0);
    rig.withdraw(icm, &[]);
}
