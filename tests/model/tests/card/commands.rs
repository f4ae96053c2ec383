// SPDX-License-Identifier: MIT OR Apache-2.0

//! The command register.

use crate::rig::boot::EQ;
use crate::rig::*;

#[test]
fn a_polled_command_takes_its_latency() {
    let mut rig = Rig::open("connectx3");
    rig.control("latency 100");
    rig.post(0, &command(NOP, 0), None);
    rig.wait(Duration::from_micros(99));
    assert!(rig.is_busy(0));
    rig.write32(0, HCR, 0);
    rig.expect(&[Rule::CommandProtocol]);
    rig.wait(Duration::from_micros(1));
    assert!(!rig.is_busy(0));
    assert_eq!(rig.fabric.next_deadline(), None);
}

#[test]
fn the_toggle_must_change() {
    let mut rig = Rig::claimed("connectx3");
    rig.write32(0, HCR + 0x18, GO | u32::from(QUERY_FW));
    rig.expect(&[Rule::CommandProtocol]);
}

#[test]
fn sixteen_commands_can_be_outstanding() {
    let mut rig = Rig::open("connectx3");
    rig.control("latency 100");
    for token in 0..16 {
        rig.post(0, &command(NOP, 0), Some(token));
        assert!(!rig.is_busy(0));
    }
    rig.expect(&[]);
    rig.post(0, &command(NOP, 0), Some(16));
    rig.expect(&[Rule::CommandProtocol]);
    assert!(rig.events(0).is_empty());
    rig.wait(Duration::from_micros(100));
    let tokens: Vec<_> = rig.events(0).iter().map(|event| event.be16(6)).collect();
    assert_eq!(tokens, Vec::from_iter(0..16));
}

/// The order in which 16 commands complete, each posted as soon as the register is free.
fn completion_order(seed: u32) -> Vec<u16> {
    let mut rig = Rig::open(&format!("connectx3-late,jitter_us=1000,seed={seed}"));
    for token in 0..16 {
        rig.post(0, &command(NOP, 0), Some(token));
        while rig.is_busy(0) {
            rig.wait(Duration::from_micros(1));
        }
    }
    rig.wait(Duration::from_millis(1));
    rig.events(0).iter().map(|event| event.be16(6)).collect()
}

#[test]
fn commands_overtake_each_other_as_the_seed_says() {
    let mut order = completion_order(1);
    assert_eq!(order, completion_order(1));
    assert_ne!(order, completion_order(2));
    assert!(!order.is_sorted());
    order.sort_unstable();
    assert_eq!(order, Vec::from_iter(0..16));
}

#[test]
fn firmware_needs_time_to_take_a_command() {
    let mut rig = Rig::open("connectx3,jitter_us=1000");
    rig.post(0, &command(NOP, 0), Some(1));
    rig.write32(0, HCR, 0);
    rig.expect(&[Rule::CommandProtocol]);
    rig.wait(Duration::from_millis(1));
    rig.control("latency 0");
    rig.post(0, &command(NOP, 0), Some(2));
    assert!(!rig.is_busy(0));
    assert_eq!(rig.events(0).len(), 2);
}

#[test]
fn the_register_is_not_stale_after_an_event() {
    let mut rig = Rig::open("connectx3,jitter_us=1000");
    for token in 0..16 {
        rig.post(0, &command(NOP, 0), Some(token));
        rig.wait(Duration::from_millis(1));
        assert_eq!(rig.read32(0, HCR + 24), rig.read32(0, HCR + 24));
    }
}

#[test]
fn a_token_is_used_once_at_a_time() {
    let mut rig = Rig::open("connectx3");
    rig.control("latency 100");
    rig.post(0, &command(NOP, 0), Some(7));
    rig.post(0, &command(NOP, 0), Some(7));
    rig.expect(&[Rule::CommandProtocol]);
}

#[test]
fn an_event_needs_an_eq() {
    let mut rig = Rig::open("connectx3");
    rig.ok(0, command(MAP_EQ, (1 << 31) | EQ).input(1 << 0xa));
    rig.post(0, &command(NOP, 0), Some(1));
    rig.expect(&[Rule::EventQueue]);
}

#[test]
fn unknown_opcodes_include_the_link_table_on_real_cards() {
    let mut rig = Rig::open("connectx3");
    rig.breaks(Rule::UnknownCommand, command(0x777, 0));
    rig.breaks(Rule::UnknownCommand, command(QUERY_LINK_CAP, 0));
}

#[test]
fn mailboxes_are_aligned_mapped_writable_and_need_bus_mastering() {
    let mut rig = Rig::open("connectx3");
    rig.breaks(Rule::DmaAddress, command(MGID_HASH, 0).input(0x1100));
    rig.breaks(Rule::DmaAddress, command(MGID_HASH, 0).input(MEMORY));
    rig.fabric.write(0, Region::Config, 4, &[2]);
    rig.breaks(Rule::DmaAddress, command(QUERY_FW, 0));
    rig.enable(0);
    let memory = rig.memory.clone();
    rig.fabric.map(0, 0x2000, 4096, memory, 0x2000, false);
    rig.breaks(Rule::DmaAddress, command(QUERY_FW, 0));
    rig.ok(0, command(MGID_HASH, 0).input(0x3000));
}

#[test]
fn commands_are_counted_and_traced() {
    let mut rig = Rig::open("connectx3");
    rig.control("stats --reset");
    rig.control("trace --reset");
    rig.ok(0, command(NOP, 0x1f));
    rig.ok(1, command(NOP, 0x1f));
    assert_eq!(
        rig.control("trace"),
        "NOP in=0x0 in_mod=0x1f op_mod=0 status=0x0\n"
    );
    assert_eq!(
        (
            rig.stat("/commands/NOP"),
            rig.stat("/mmio_writes"),
            rig.stat("/mmio_reads")
        ),
        (1, 7, 5)
    );
    assert!(rig.control("stats").contains(r#""commands":{"NOP":2}"#));
    assert_eq!(
        rig.control("count commands commands.NOP commands.MAP_FA mads.PortInfo mmio_reads"),
        "2 2 0 0 10\n"
    );
    assert_eq!(rig.control("count commands --card 1"), "1\n");
    for name in ["", "lent", "commands.NOPE", "objects.pd", "resets.all"] {
        assert!(rig.fabric.control(&format!("count {name}")).is_err());
    }
}

#[test]
fn a_recording_holds_commands_doorbells_and_kernel_descriptors() {
    let mut rig = Rig::active("connectx3");
    let (mut kernel, mut user) = rig.pair_with(RC, |_, near, _| near.context[11] = 0x10);
    rig.control("record start");
    rig.ok(1, command(MGID_HASH, 0).inbox(&[0, 0xab]));
    rig.wait(Duration::from_millis(1));
    rig.control("record mark traffic");
    rig.send(&mut kernel, &request(0, &[]));
    rig.send(&mut user, &request(0, &[]));
    let recording = rig.control("record stop");
    let lines: Vec<_> = recording.lines().collect();
    assert!(lines[0].starts_with("1 command MGID_HASH 0 0000000000001000"));
    assert!(lines[0].ends_with(" 0004080c101418 00ab"));
    assert_eq!(
        lines[1..],
        [
            "0 mark traffic".into(),
            format!("0 write 2 819220 {:08x}", kernel.qp << 8),
            format!("0 send {} 00000000000000010000000c00000000", kernel.qp),
            format!("1 write 2 819220 {:08x}", user.qp << 8),
        ]
    );
    assert!(rig.fabric.control("record stop").is_err());
}
