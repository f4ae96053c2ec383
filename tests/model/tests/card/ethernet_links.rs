// SPDX-License-Identifier: MIT OR Apache-2.0

//! An Ethernet port's link, its settings, its counters and its cable.

use crate::rig::boot::smp;
use crate::rig::ethernet::*;
use crate::rig::*;
use pcap_file::pcap::PcapReader;

const MOMENT: Duration = Duration::from_millis(1);

/// The code of the speed, if there is a link.
fn speed(rig: &mut Rig) -> Option<u8> {
    let port = rig.ok(0, command(QUERY_PORT, 1)).outbox;
    (port[0] & 0x80 != 0).then_some(port[5])
}

/// Whether each port event said "up".
fn changes(rig: &mut Rig) -> Vec<bool> {
    let events = rig.events(0).into_iter().filter(|event| event[1] == 9);
    events.map(|event| event[3] == 4).collect()
}

#[test]
fn a_link_takes_time_and_follows_the_cable_and_both_ports() {
    let mut rig = Rig::linked(B0);
    assert_eq!(
        (speed(&mut rig), changes(&mut rig)),
        (Some(0x40), vec![true])
    );
    rig.ok(0, command(INIT_PORT, 1));
    rig.ok(0, frame_size(9000));
    assert!(changes(&mut rig).is_empty());

    rig.control("inject link-down --card 1");
    assert_eq!((speed(&mut rig), changes(&mut rig)), (None, vec![false]));
    rig.control("inject link-up --card 1");
    rig.wait(LINK_DELAY - MOMENT);
    assert_eq!(speed(&mut rig), None);
    rig.wait(MOMENT);
    rig.ok(1, command(CLOSE_PORT, 1));
    assert_eq!(changes(&mut rig), [true, false]);
}

#[test]
fn a_vpi_port_speaks_what_it_was_set_to_while_it_was_closed() {
    let mut rig = Rig::linked("connectx2,port1=vpi");
    assert_eq!(speed(&mut rig), Some(1));
    let infiniband = command(SET_PORT, 1).inbox(&[0; 8]);
    rig.breaks(Rule::Order, infiniband.clone());
    rig.ok(0, command(CLOSE_PORT, 1));
    rig.ok(0, infiniband);
    rig.ok(0, command(INIT_PORT, 1));
    rig.wait(LINK_DELAY);
    assert_eq!(speed(&mut rig), None);
    rig.breaks(Rule::BadParameter, command(DUMP_ETH_STATS, 2));
}

fn ptys(method: u8, modes: u32) -> Command {
    let mut inbox = [0; 72];
    inbox.put(0, &[8, 4, 0, 0, 0x50, 4, method, 1]);
    inbox.put(16, &[0x30, 14, 0, 0, 0, 1, 0, 4]);
    inbox.put32(44, modes);
    command(ACCESS_REG, 0).inbox(&inbox)
}

#[test]
fn link_modes_count_from_the_next_init_port() {
    let mut rig = Rig::linked(B0);
    assert_eq!(rig.ok(0, ptys(1, 0)).outbox.be32(56), 1 << 6);
    rig.breaks(Rule::BadParameter, ptys(2, 1 << 26));
    // The peer does not offer 56 Gb/s.
    for (modes, before, after) in [(1 << 4, Some(0x40), Some(1)), (1 << 8, Some(1), None)] {
        rig.ok(0, ptys(2, modes));
        assert_eq!(speed(&mut rig), before);
        rig.ok(0, command(INIT_PORT, 1));
        rig.wait(LINK_DELAY);
        assert_eq!(speed(&mut rig), after);
    }
    Rig::linked("connectx3-late,port1=eth,ptys=0").breaks(Rule::UnknownCommand, ptys(1, 0));
}

#[test]
fn settings_stay_within_what_the_card_offers() {
    let mut rig = Rig::linked(A0);
    rig.ok(0, frame_size(9626));
    for wrong in [
        frame_size(9627),
        set_port(0, &[0, 0, 0, 4, 0, 0, 0, 0, 0x80, 8]), // pause and PFC
        set_port(0, &[0, 0, 2, 0, 1]),                   // no FCS check
        set_port(0, &[0, 0, 0x10, 0]),                   // S-tags
        set_port(1, &[0, 0, 1, 0, 0, 7, 7]),             // VLANs in the QP number
        set_port(3, &[0x80, 0, 0, 5]),                   // the entry for untagged frames
        mac_table(&[OWN, OWN]),
        command(DUMP_ETH_STATS, 0x1001),
        command(MOD_STAT_CFG, 0x5000_0100).variant(3),
    ] {
        rig.breaks(Rule::BadParameter, wrong);
    }
    rig.breaks(
        Rule::UnknownCommand,
        command(SET_PORT, 1).variant(4).inbox(&[0; 4]),
    );
    rig.breaks(
        Rule::UnknownCommand,
        command(UPDATE_QP, 0x100).inbox(&[0; 4]),
    );
}

#[test]
fn wake_on_lan_outlives_a_reset() {
    let mut rig = Rig::linked(B0);
    let setting = command(MOD_STAT_CFG, 0x5000_0100);
    rig.ok(0, setting.clone().variant(1).input(3 << 61));
    assert_eq!(rig.ok(0, setting.clone().variant(3)).immediate, 0);
    rig.ok(0, setting.variant(1).input(7 << 61));
    rig.fabric.reset(0);
    assert_eq!(rig.control("count port1.wol port2.wol --card 0"), "1 0\n");
}

#[test]
fn the_eeprom_says_why_it_cannot_be_read() {
    let read = |rig: &mut Rig, request: [u8; 8]| rig.ok(0, smp(1, 1, 0xff60, 0, &request)).outbox;
    let mut rig = Rig::linked(B0);
    assert_eq!(
        &read(&mut rig, [0x50, 0, 0, 148, 0, 0, 0, 9])[80..89],
        b"hca-model"
    );
    for (request, status) in [
        ([0x50, 4, 0, 128, 0, 0, 0, 1], 0x500),
        ([0x50, 0, 0, 250, 0, 0, 0, 7], 0x600),
        ([0x50, 0, 0, 0, 0, 0, 0, 49], 0x600),
        ([0x51, 0, 0, 0, 0, 0, 0, 1], 0x700),
    ] {
        assert_eq!(read(&mut rig, request).be16(4), status);
    }
    rig.control("inject link-down");
    assert_eq!(read(&mut rig, [0x50, 0, 0, 0, 0, 0, 0, 1]).be16(4), 0x300);
}

/// The 32-bit counters, from jabbers to frames that were not sent.
fn discards(rig: &mut Rig, card: usize) -> Vec<u32> {
    rig.ok(card, command(DUMP_ETH_STATS, 1));
    let counters = rig.peek(OUTBOX + 2952, 36);
    counters.chunks(4).map(|count| count.be32(0)).collect()
}

#[test]
fn counters_tell_frames_apart() {
    let mut rig = Rig::linked(B0);
    let (mut sender, mut receiver) = rig.ethernet_pair(|_| {});
    rig.send_frame(&mut sender, &frame_to(OWN, 20));
    rig.send_frame(&mut sender, &frame_to(OWN, 1000));
    rig.send_frame(
        &mut sender,
        &tagged(&frame_to(BROADCAST, 100), 0x8100, 5 << 13),
    );
    assert_eq!(rig.frames(&mut receiver).len(), 2);
    let counter = rig.ok(0, command(QUERY_IF_STAT, 0)).outbox;
    assert_eq!((counter.be64(16), counter.be64(24)), (2, 1068));

    // Places in `mlx4_en_stat_out_mbox`: 64 bytes, 1,023, broadcast at priority 5, good bytes, all.
    for (card, places) in [(0, [8, 44, 95, 143, 168]), (1, [187, 227, 284, 335, 363])] {
        for expected in [[1, 1, 1, 1068, 2], [0; 5]] {
            rig.ok(card, command(DUMP_ETH_STATS, 0x101));
            let counts = rig.peek(OUTBOX, 4096);
            assert_eq!(places.map(|place| counts.be64(8 * place)), expected);
        }
    }
}

#[test]
fn bad_frames_are_counted_and_dropped() {
    let mut rig = Rig::linked(B0);
    let (mut sender, mut receiver) = rig.ethernet_pair(|_| {});
    for fault in ["runt --count 2", "giant", "bad-fcs --count 3"] {
        rig.control(&format!("inject {fault}"));
    }
    for _ in 0..6 + DEPTH + 4 {
        rig.send_frame(&mut sender, &frame_to(OWN, 1522));
    }
    assert_eq!(rig.frames(&mut receiver).len(), 16);
    assert_eq!(discards(&mut rig, 0), [0, 3, 0, 2, 0, 4, 1, 20, 0]);

    rig.ok(0, set_port(0, &[0, 0, 2, 0, 1]));
    rig.control("inject bad-fcs");
    rig.send_frame(&mut sender, &frame_to(OWN, 60));
    rig.send_frame(&mut sender, &frame_to(OWN, 1523));
    rig.control("inject link-down");
    rig.send_frame(&mut sender, &frame_to(OWN, 60));
    let flags: Vec<_> = rig
        .arrivals(&mut receiver)
        .iter()
        .map(|(entry, _)| entry[19])
        .collect();
    assert_eq!((flags, discards(&mut rig, 1)[8]), (vec![0x10], 1));
    assert!(rig.fabric.control("inject runt --port 2").is_err());
}

#[test]
fn a_capture_has_the_last_frames_of_both_directions() {
    let mut rig = Rig::linked(B0);
    let mut senders = [0, 1].map(|card| rig.send_ring(card));
    for length in 60..1100 {
        rig.send_frame(&mut senders[length % 2], &frame_to(OTHER, length));
    }
    let file = hex::decode(rig.control("capture - --card 1")).unwrap();
    let mut reader = PcapReader::new(&file[..]).unwrap();
    for length in 1100 - 1024..1100 {
        assert_eq!(
            reader.next_packet().unwrap().unwrap().data,
            frame_to(OTHER, length)
        );
    }
    assert!(reader.next_packet().is_none());
}
