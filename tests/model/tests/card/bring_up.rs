// SPDX-License-Identifier: MIT OR Apache-2.0

//! Ownership, reset, lent memory and the firmware's states.

use crate::rig::boot::{init_hca, map, TABLES};
use crate::rig::*;
use hca_model::profile::Profile;

#[test]
fn profiles_report_the_real_cards_figures() {
    for (profile, version, icm_kib, aux_kib, lkey) in [
        ("connectx", [2, 818, 6], 4_393_092, 8620, 0x500),
        ("connectx3", [2, 500, 11], 4_596_096, 9068, 0x8000),
    ] {
        let mut rig = Rig::claimed(profile);
        let firmware = rig.ok(0, command(QUERY_FW, 0)).outbox;
        assert_eq!([2, 4, 6].map(|offset| firmware.be16(offset)), version);
        assert_eq!(firmware.be16(0) * 4, 6168);
        rig.lend(0, MAP_FA, 0, 8 << 20);
        rig.ok(0, command(RUN_FW, 0));
        assert_eq!(rig.ok(0, command(QUERY_DEV_CAP, 0)).outbox.be32(0x98), lkey);
        assert_eq!(
            rig.ok(0, command(SET_ICM_SIZE, 0).input(icm_kib << 10))
                .immediate
                * 4,
            aux_kib
        );
    }
}

#[test]
fn bad_profiles_are_explained() {
    for (text, complaint) in [
        ("connectx4", "unknown card"),
        ("connectx,gids=0", "from 1 to 128"),
        ("connectx,gids", "key=value"),
        ("connectx2,port1=auto", "ib, eth or vpi"),
        ("connectx2,cable=vpi", "ib or eth"),
        ("connectx,colour=1", "no figure"),
        ("connectx3,functions=2", "extdb"),
    ] {
        assert!(
            text.parse::<Profile>().unwrap_err().contains(complaint),
            "{text}"
        );
    }
}

#[test]
fn overrides_take_effect_at_the_next_reset() {
    let mut rig = Rig::started("connectx3");
    rig.control("set gids=9 pkeys=33 port2=eth");
    assert_eq!(rig.ok(0, command(QUERY_PORT, 1)).outbox[7], 0x77);
    rig.reset(0);
    rig.lend(0, MAP_FA, 0, 8 << 20);
    rig.ok(0, command(RUN_FW, 0));
    assert_eq!(rig.ok(0, command(QUERY_PORT, 1)).outbox[7], 0x46);
    assert_eq!(rig.ok(0, command(QUERY_PORT, 2)).outbox[0] & 3, 2);
}

#[test]
fn ownership_survives_a_chip_reset_but_not_a_function_reset() {
    let mut rig = Rig::claimed("connectx3");
    assert_ne!(rig.read32(0, OWNERSHIP), 0);
    rig.fabric.write(0, Region::Config, 0x68, &[0, 0x80]);
    rig.enable(0);
    assert_eq!(rig.read32(0, OWNERSHIP), 0);
}

#[test]
fn ownership_and_the_reset_semaphore_are_required() {
    let mut rig = Rig::unpowered("connectx3");
    rig.enable(0);
    rig.breaks(Rule::Ownership, command(QUERY_FW, 0));
    rig.read32(0, OWNERSHIP);
    rig.breaks(Rule::Ownership, command(QUERY_FW, 0));
    rig.write32(0, OWNERSHIP, 0);
    rig.read32(0, OWNERSHIP);
    rig.expect(&[Rule::Ownership]);
    rig.write32(0, 0xf0010, 1);
    rig.expect(&[Rule::Ownership]);
}

#[test]
fn reset_takes_time_and_clears_config_space() {
    let mut rig = Rig::open("connectx3");
    let config = |rig: &mut Rig| {
        let mut header = [0; 5];
        rig.fabric.read(0, Region::Config, 0, &mut header);
        header
    };
    rig.start_reset(0);
    assert_eq!(config(&mut rig), [0xff; 5]);
    rig.read32(0, HCR + 0x18);
    rig.expect(&[Rule::ResetAccess]);
    rig.wait(Duration::from_secs(1));
    assert_eq!(config(&mut rig), [0xb3, 0x15, 0x03, 0x10, 0]);
    rig.read32(0, HCR + 0x18);
    rig.expect(&[Rule::ResetAccess]);
    assert_eq!((rig.stat("/lent_bytes"), rig.stat("/objects/eq")), (0, 0));
}

#[test]
fn registers_must_exist_and_be_accessed_as_words() {
    let mut rig = Rig::open("connectx3");
    rig.read32(0, 0x100);
    rig.fabric.write(0, Region::Registers, HCR, &[0; 8]);
    rig.fabric.write(0, Region::Doorbells, 0x14, &[0; 4]);
    rig.expect(&[Rule::Register; 3]);
}

#[test]
fn firmware_needs_its_memory_in_order() {
    let mut rig = Rig::claimed("connectx3");
    rig.breaks(Rule::CommandState, command(QUERY_DEV_CAP, 0));
    rig.lend(0, MAP_FA, 0, 4 << 20);
    rig.breaks(Rule::CommandState, command(RUN_FW, 0));
    rig.lend(0, MAP_FA, 0, 4 << 20);
    rig.ok(0, command(RUN_FW, 0));
    let page = rig.allocate(4096);
    rig.breaks(Rule::CommandState, map(MAP_ICM_AUX, 0, page, 4096));
    rig.ok(0, command(SET_ICM_SIZE, 0).input(TABLES));
    rig.breaks(Rule::CommandState, map(MAP_ICM, 0, page, 4096));
    rig.breaks(Rule::CommandState, command(INIT_PORT, 1));
}

#[test]
fn lent_pages_are_aligned_mapped_and_lent_once() {
    let mut rig = Rig::started("connectx3");
    let pages = rig.allocate(16384);
    rig.breaks(Rule::DmaAddress, map(MAP_ICM, 1 << 20, pages + 4096, 8192));
    rig.breaks(Rule::DmaAddress, map(MAP_ICM, 1 << 20, MEMORY, 4096));
    rig.breaks(Rule::IcmOverlap, map(MAP_ICM, 1 << 20, rig.icm[0], 4096));
    rig.breaks(Rule::IcmOverlap, map(MAP_ICM, TABLES + 4096, pages, 4096));
    rig.breaks(Rule::BadParameter, map(MAP_ICM, 2 * TABLES, pages, 4096));
}

#[test]
fn init_hca_checks_its_tables() {
    let mut rig = Rig::started("connectx");
    let edited = |field: usize, value: u64| {
        let mut inbox = init_hca();
        inbox.put64(field, value);
        command(INIT_HCA, 0).inbox(&inbox)
    };
    rig.breaks(Rule::IcmOverlap, edited(0x60, TABLES));
    rig.breaks(Rule::BadParameter, edited(0x60, TABLES + 0x91000));
    rig.breaks(Rule::BadParameter, edited(0x60, 2 * TABLES));
    rig.breaks(Rule::BadParameter, edited(0x58, 1 << 62));
    rig.ok(0, command(UNMAP_ICM, 1).input(TABLES));
    rig.breaks(Rule::IcmUnmapped, command(INIT_HCA, 0).inbox(&init_hca()));
}

#[test]
fn teardown_in_order_returns_everything() {
    let mut rig = Rig::open("connectx3");
    rig.destroy_eq();
    rig.ok(0, command(CLOSE_HCA, 0));
    rig.breaks(Rule::LiveObjects, command(UNMAP_ICM_AUX, 0));
    rig.ok(0, command(UNMAP_ICM, 1 << 21));
    rig.breaks(Rule::LiveObjects, command(UNMAP_FA, 0));
    rig.ok(0, command(UNMAP_ICM_AUX, 0));
    assert_eq!(rig.stat("/lent_bytes"), 8 << 20);
    rig.ok(0, command(UNMAP_FA, 0));
    assert_eq!(rig.stat("/lent_bytes"), 0);
}

#[test]
fn objects_may_not_outlive_the_hca() {
    let mut rig = Rig::open("connectx3");
    rig.run(0, command(CLOSE_HCA, 0));
    rig.expect(&[Rule::LiveObjects]);
}

#[test]
fn unmapping_part_of_a_chunk_returns_just_those_pages() {
    let mut rig = Rig::started("connectx3");
    let chunk = rig.lend(0, MAP_ICM, 1 << 20, 16384);
    let lent = rig.stat("/lent_bytes");
    rig.ok(0, command(UNMAP_ICM, 0).input(1 << 20));
    rig.ok(0, command(UNMAP_ICM, 2).input((1 << 20) + 4096));
    assert_eq!(rig.stat("/lent_bytes"), lent - 8192);
    rig.ok(0, map(MAP_ICM, 2 << 20, chunk + 8192, 4096));
    rig.breaks(Rule::IcmOverlap, map(MAP_ICM, 3 << 20, chunk + 12288, 4096));
}
