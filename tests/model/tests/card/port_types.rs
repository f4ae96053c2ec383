// SPDX-License-Identifier: MIT OR Apache-2.0

//! Ports that can do both protocols.

use crate::rig::*;

fn sense(rig: &mut Rig, port: u32) -> u64 {
    rig.ok(0, command(SENSE_PORT, port)).immediate
}

fn has_link(rig: &mut Rig) -> bool {
    rig.ok(0, command(QUERY_PORT, 1)).outbox[0] & 0x80 != 0
}

fn with_open_ports(profile: &str) -> Rig {
    let mut rig = Rig::open(profile);
    for card in 0..2 {
        rig.ok(card, command(INIT_PORT, 1));
    }
    rig
}

#[test]
fn firmware_reports_both_protocols_and_its_hint() {
    for (profile, types, says_it_senses) in [
        ("connectx3-late,port1=vpi", [0x13, 0x01], true),
        ("connectx3,port1=vpi,port2=eth,hint=eth", [0x1b, 0x0a], true),
        ("connectx2,port2=vpi", [0x01, 0x13], false),
    ] {
        let mut rig = Rig::started(profile);
        assert_eq!(
            [1, 2].map(|port| rig.ok(0, command(QUERY_PORT, port)).outbox[0]),
            types
        );
        let flags = rig.ok(0, command(QUERY_DEV_CAP, 0)).outbox.be64(0x40);
        assert_eq!(
            (flags & (1 << 12) != 0, flags & (1 << 55) != 0),
            (true, says_it_senses)
        );
    }
}

#[test]
fn a_slow_peer_is_sensed_late_and_after_each_reset() {
    // The rig resets one card after the other, and waits a second for each.
    let mut rig = with_open_ports("connectx3-late,port1=vpi,sense-ms=5000");
    rig.wait(Duration::from_millis(2999));
    assert_eq!((sense(&mut rig, 1), sense(&mut rig, 2)), (0, 1));
    rig.wait(Duration::from_millis(1));
    assert_eq!((sense(&mut rig, 1), has_link(&mut rig)), (1, false));
    assert_eq!(rig.fabric.next_deadline(), Some(Duration::from_secs(6)));
    rig.wait(Duration::from_secs(1));
    assert!(has_link(&mut rig));
    rig.reset(0);
    rig.lend(0, MAP_FA, 0, 8 << 20);
    rig.ok(0, command(RUN_FW, 0));
    assert_eq!(sense(&mut rig, 1), 0);
}

#[test]
fn a_cable_that_is_out_at_either_end_is_sensed_as_nothing() {
    let mut rig = with_open_ports("connectx2,port1=vpi");
    for card in 0..2 {
        rig.control(&format!("inject link-down --port 1 --card {card}"));
        assert_eq!(sense(&mut rig, 1), 0);
        rig.control(&format!("inject link-up --card {card}"));
        assert_eq!((sense(&mut rig, 1), has_link(&mut rig)), (1, true));
    }
}

#[test]
fn an_ethernet_cable_gives_no_infiniband_link() {
    let mut rig = with_open_ports("connectx3-pro,port1=vpi,cable=eth");
    assert_eq!((sense(&mut rig, 1), has_link(&mut rig)), (2, false));
}
