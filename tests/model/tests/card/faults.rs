// SPDX-License-Identifier: MIT OR Apache-2.0

//! Injected faults.

use crate::rig::*;

#[test]
fn the_nth_command_of_a_kind_fails_once_even_after_a_reset() {
    let mut rig = Rig::claimed("connectx3");
    rig.control("inject command-fail QUERY_FW --nth 2 --status 0x0b");
    rig.reset(0);
    rig.lend(0, MAP_FA, 0, 4096);
    assert_eq!(rig.stat("/faults_armed"), 1);
    assert_eq!(
        [(); 3].map(|()| rig.run(0, command(QUERY_FW, 0)).status),
        [0, 0x0b, 0]
    );
    assert_eq!(rig.stat("/faults_armed"), 0);
}

#[test]
fn an_excepted_command_does_not_count() {
    let mut rig = Rig::claimed("connectx3");
    rig.control("inject command-fail --except QUERY_FW");
    rig.ok(0, command(QUERY_FW, 0));
    assert_eq!(rig.run(0, command(NOP, 0)).status, 1);
    assert_eq!(rig.stat("/faults_armed"), 0);
}

#[test]
fn a_hang_lasts_until_reset() {
    let mut rig = Rig::open("connectx3");
    rig.control("inject command-hang");
    rig.post(0, &command(NOP, 0), Some(1));
    rig.post(0, &command(NOP, 0), None);
    rig.wait(Duration::from_secs(100));
    assert!(rig.is_busy(0) && rig.events(0).is_empty());
    rig.reset(0);
    rig.ok(0, command(QUERY_FW, 0));
}

#[test]
fn a_late_command_is_overtaken() {
    let mut rig = Rig::open("connectx3");
    rig.control("inject command-late --ms 500");
    rig.post(0, &command(NOP, 0), Some(1));
    rig.post(0, &command(NOP, 0), Some(2));
    rig.wait(Duration::from_millis(500));
    assert_eq!(
        Vec::from_iter(rig.events(0).iter().map(|event| event.be16(6))),
        [2, 1]
    );
}

#[test]
fn a_catastrophe_fills_the_buffer_and_stops_the_card() {
    let mut rig = Rig::active("connectx3");
    let (mut near, _) = rig.pair(RC);
    assert_eq!(rig.read32(0, 0x1f020), 0);
    rig.control("inject catastrophic");
    assert_ne!(rig.read32(0, 0x1f020), 0);
    rig.send(&mut near, &request(0, &[]));
    assert_eq!(
        (rig.outcomes(&mut near), rig.event_types(1)),
        (vec![], vec![9, 9])
    );
    rig.reset(0);
    assert_eq!(rig.read32(0, 0x1f020), 0);
}

#[test]
fn a_card_without_bus_mastering_touches_no_memory() {
    let mut rig = Rig::active("connectx3");
    let (mut near, far) = rig.pair(RC);
    rig.fabric.write(1, Region::Config, 4, &[2]);
    rig.send(
        &mut near,
        &request(WRITE, &[far.remote(0), inline(b"data")]),
    );
    assert_eq!(rig.peek(far.mr.address, 4), [0; 4]);
}

#[test]
fn lasting_faults_end_with_clear() {
    let mut rig = Rig::claimed("connectx3");
    rig.control("inject reply QUERY_FW 0xa beef");
    assert_eq!(rig.ok(0, command(QUERY_FW, 0)).outbox.be16(0xa), 0xbeef);
    rig.control("inject all-ones");
    assert_eq!(rig.read32(0, 0x1f020), u32::MAX);
    rig.control("inject clear");
    assert_eq!(rig.ok(0, command(QUERY_FW, 0)).outbox.be16(0xa), 3);
}

#[test]
fn a_card_owned_elsewhere_must_be_left_alone() {
    let mut rig = Rig::unpowered("connectx3");
    rig.enable(0);
    rig.control("inject owned");
    assert_ne!(rig.read32(0, OWNERSHIP), 0);
    rig.write32(0, OWNERSHIP, 0);
    rig.start_reset(0);
    rig.expect(&[Rule::Ownership; 2]);
}

#[test]
fn mistaken_requests_are_explained_and_change_nothing() {
    let mut rig = Rig::claimed("connectx3");
    for (request, complaint) in [
        ("", "Usage"),
        ("stats --card 2", "from 0 to 1"),
        ("stats --card", "a value is required"),
        ("inject", "Usage: hca-ctl inject"),
        ("inject gremlins", "unrecognized subcommand 'gremlins'"),
        ("inject catastrophic now", "unexpected argument"),
        ("inject command-fail QUERY_ALL", "unknown command"),
        ("inject command-late", "--ms"),
        ("inject reply QUERY_FW 0 abc", "hexadecimal"),
        ("inject event 1", "no EQ"),
        ("change pkey 128 1", "from 0 to 127"),
        ("change lid 1 --after Weather", "unknown attribute"),
        ("set msix_vectors=1", "--card"),
    ] {
        assert!(
            rig.fabric.control(request).unwrap_err().contains(complaint),
            "{request}"
        );
    }
    assert_eq!((rig.stat("/faults_armed"), rig.read32(0, 0x1f020)), (0, 0));
}

#[test]
fn a_flash_update_holds_the_reset_semaphore_from_the_first_try() {
    let mut rig = Rig::claimed("connectx3");
    rig.control("inject flash-update --ms 500");
    rig.wait(Duration::from_secs(5));
    assert_eq!(rig.read32(0, 0xf03fc), 1);
    rig.write32(0, 0xf0010, 1);
    rig.expect(&[Rule::Ownership]);
    rig.wait(Duration::from_secs(1));
    rig.enable(0);
    assert_eq!(rig.read32(0, 0xf03fc), 0);
}

#[test]
fn unknown_registers_can_be_read_only_behind_the_filter() {
    let mut rig = Rig::open("connectx3-late");
    rig.write32(0, 0x1e040, 1);
    rig.read32(0, 0x100);
    rig.expect(&[Rule::Register]);
    let control = rig.read32(0, 0xf3f04);
    rig.write32(0, 0xf3f04, control & !0x40);
    assert_eq!(rig.read32(0, 0x100), 0x100);
    assert_eq!(rig.read32(0, 0xf03fc), 0xbada_cce5);
    rig.write32(0, 0x1e040, 0);
    assert_eq!(rig.read32(0, 0xf03fc), 0);
}
