// SPDX-License-Identifier: MIT OR Apache-2.0

//! Checksums, segmentation, tags and the FCS. `etherparse` builds the frames that are expected.

use crate::rig::ethernet::*;
use crate::rig::rules::*;
use crate::rig::*;
use etherparse::checksum::Sum16BitWords;
use etherparse::{IpHeaders, IpNumber, Ipv4Header, PacketBuilder, PacketBuilderStep};

const CHECKSUMS: u8 = 0x30;

fn ip(is_v4: bool, id: u16) -> PacketBuilderStep<IpHeaders> {
    let link = PacketBuilder::ethernet2(OTHER, OWN);
    if !is_v4 {
        let address = |last: u128| ((0x2001_0db8 << 96) | last).to_be_bytes();
        return link.ipv6(address(2), address(1), 64);
    }
    let mut header = Ipv4Header::new(0, 64, IpNumber::TCP, [192, 0, 2, 2], [192, 0, 2, 1]).unwrap();
    header.identification = id;
    link.ip(IpHeaders::Ipv4(header, Default::default()))
}

fn tcp(is_v4: bool, id: u16, sequence: u32, pushes: bool, payload: &[u8]) -> Vec<u8> {
    let (mut frame, builder) = (Vec::new(), ip(is_v4, id).tcp(1, 2, sequence, 100));
    let builder = if pushes { builder.psh() } else { builder };
    builder.write(&mut frame, payload).unwrap();
    frame
}

fn udp(is_v4: bool, payload: &[u8]) -> Vec<u8> {
    let mut frame = Vec::new();
    ip(is_v4, 0).udp(1, 2).write(&mut frame, payload).unwrap();
    frame
}

fn padded(mut frame: Vec<u8>) -> Vec<u8> {
    frame.resize(frame.len().max(60), 0);
    frame
}

#[test]
fn checksums_are_filled_in_on_request_and_judged_on_arrival() {
    let mut rig = Rig::linked(B0);
    let (mut sender, mut receiver) = rig.ethernet_pair(|_| {});
    for (good, checksum, status) in [
        (tcp(true, 0, 0, false, &[7; 99]), 50, 0x1440),
        (tcp(false, 0, 0, false, &[7; 99]), 70, 0x1500),
        (udp(true, &[7]), 40, 0x1840),
        (udp(false, &[7; 100]), 60, 0x1900),
    ] {
        let mut bad = good.clone();
        bad[checksum] ^= 0x5a;
        rig.send_frame(&mut sender, &bad);
        rig.send_frame_with(&mut sender, &bad, |control| control[11] |= CHECKSUMS);
        let arrivals = rig.arrivals(&mut receiver);
        let verdicts = arrivals
            .into_iter()
            .map(|(entry, frame)| (frame, entry.be16(16), entry.be16(26) == 0xffff, entry[19]));
        assert_eq!(
            verdicts.collect::<Vec<_>>(),
            [
                (padded(bad), status, false, 0),
                (padded(good), status, true, 4)
            ]
        );
    }
}

fn sum(parts: &[&[u8]]) -> u16 {
    let sum = Sum16BitWords::new().add_slice(&parts.concat());
    (!sum.ones_complement()).to_be()
}

/// As `get_fixed_ipv4_csum` and `get_fixed_ipv6_csum` undo it.
#[test]
fn other_protocols_get_a_sum_from_which_a_driver_can_make_a_complete_one() {
    let mut rig = Rig::linked(B0);
    let (mut sender, mut receiver) = rig.ethernet_pair(|_| {});
    for is_v4 in [true, false] {
        let mut frame = Vec::new();
        ip(is_v4, 0)
            .write(&mut frame, IpNumber(253), &[9; 101])
            .unwrap();
        frame.extend([1, 2, 3]);
        rig.send_frame(&mut sender, &frame);
        let (entry, _) = &rig.arrivals(&mut receiver)[0];
        if is_v4 {
            let pseudo_header = [&frame[26..34], &[0, 253, 0, 101]].concat();
            assert_eq!(entry.be16(26), sum(&[&pseudo_header, &frame[34..]]));
        } else {
            let restored = sum(&[&entry[26..28], &frame[14..18], &frame[20..22]]);
            assert_eq!(restored, sum(&[&frame[14..]]));
        }
    }
}

fn segmentation(headers: &[u8], payload: Vec<u8>) -> Vec<u8> {
    let mut segment = [&[3, 0xe8, 0, headers.len() as u8], headers].concat();
    segment.resize(segment.len().next_multiple_of(16), 0);
    let mut descriptor = request(0x4e, &[segment, payload]);
    descriptor[11] |= CHECKSUMS;
    descriptor
}

#[test]
fn segments_are_those_that_a_stack_would_send() {
    let mut rig = Rig::linked(B0);
    let (mut sender, mut receiver) = rig.ethernet_pair(|_| {});
    let payload: Vec<u8> = (0..=250).cycle().take(2501).collect();
    for is_v4 in [true, false] {
        let data = rig.gathered(&sender, &payload);
        let headers = tcp(is_v4, 0xffff, u32::MAX - 1200, true, &[]);
        assert_eq!(
            rig.transmit(&mut sender, &segmentation(&headers, data.clone())),
            [0]
        );
        let expected = (0..)
            .zip(payload.chunks(1000))
            .map(|(index, part): (u16, _)| {
                let sequence = (1000 * u32::from(index)).wrapping_sub(1201);
                tcp(is_v4, index.wrapping_sub(1), sequence, index == 2, part)
            });
        assert_eq!(rig.frames(&mut receiver), expected.collect::<Vec<_>>());
    }
    for headers in [tcp(true, 0, 0, false, &[0]), udp(true, &[])] {
        let mut sender = rig.send_ring(1);
        let data = rig.gathered(&sender, &payload);
        assert_eq!(
            rig.transmit(&mut sender, &segmentation(&headers, data)),
            [2]
        );
        rig.expect(&[Rule::Descriptor]);
    }
}

#[test]
fn tags_are_inserted_and_stripped_as_the_qp_says() {
    let plain = frame_to(OWN, 100);
    for (profile, keeps, insert, protocol, present, is_stripped) in [
        (B0, 0, 0x40, 0x8100, 0x20, true),
        (B0, 0, 0x80, 0x88a8, 0x40, true),
        (B0, 0x40, 0x40, 0x8100, 0x20, false),
        ("connectx3-late,port1=eth", 0, 0, 0x88a8, 0, false),
    ] {
        let mut rig = Rig::linked(profile);
        let (mut sender, mut receiver) = rig.ethernet_pair(|ring| ring.context[192] = keeps);
        let on_cable = tagged(&plain, protocol, 0x6123);
        let given = if insert == 0 { &on_cable } else { &plain };
        rig.send_frame_with(&mut sender, given, |control| {
            control.put(4, &[0x61, 0x23, insert])
        });
        let (entry, frame) = &rig.arrivals(&mut receiver)[0];
        assert_eq!(frame, if is_stripped { &plain } else { &on_cable });
        assert_eq!(
            (entry[0], entry.be16(12) == 0x6123),
            (present, present != 0)
        );
    }
}

#[test]
fn a_kept_fcs_needs_room() {
    let mut rig = Rig::linked(B0);
    let (mut sender, mut receiver) = rig.ethernet_pair(|ring| ring.context[192] = 0x20);
    for card in 0..2 {
        rig.ok(card, frame_size(9000));
    }
    for length in [2045, 2044] {
        rig.send_frame(&mut sender, &frame_to(OWN, length));
    }
    let arrivals = rig.arrivals(&mut receiver);
    let [(entry, frame)] = &arrivals[..] else {
        panic!("{} frames", arrivals.len());
    };
    assert_eq!((entry.be16(24), frame.len()), (0, 2048));
    assert_eq!(crc32fast::hash(frame), 0x2144_df1c);
    assert_eq!(rig.stat("/ethernet/short_buffer"), 1);
}

/// With no checksum in UDP.
fn in_vxlan(id: u16, inner: &[u8]) -> Vec<u8> {
    let (mut frame, header) = (Vec::new(), [8, 0, 0, 0, 0, 0, 42, 0]);
    let payload = [&header, inner].concat();
    ip(true, id)
        .udp(1, 4789)
        .write(&mut frame, &payload)
        .unwrap();
    frame.put16(40, 0);
    frame
}

#[test]
fn a_tunnel_needs_its_settings_and_its_rule() {
    const INNER_CHECKSUMS: u8 = 0x18;
    let enable = || set_port(0xb, &[0, 0, 0, 0, 0xc0, 0, 0x80, 1]);
    Rig::linked(B0).breaks(Rule::CommandState, enable());
    let mut rig = Rig::managed(B0);
    let mut sender = rig.send_ring(1);
    let mut rings = [0, 0x70].map(|mode| rig.receive_ring(|ring| ring.context[172] = mode));
    let payload: Vec<u8> = (0..=250).cycle().take(1500).collect();
    let whole = in_vxlan(5, &tcp(true, 9, 0, true, &payload[..100]));
    rig.add_rule(&rule(NIC, rings[0].qp, &[to_mac(Some(OWN))]));
    assert_eq!(rig.copies(&mut sender, &mut rings, &whole), [1, 0]);
    for card in 0..2 {
        rig.ok(card, enable());
    }
    assert_eq!(rig.copies(&mut sender, &mut rings, &whole), [0, 0]);
    for ring in &rings {
        rig.add_rule(&rule(
            NIC,
            ring.qp,
            &[to_mac(Some(OWN)), any_vxlan(), to_mac(None)],
        ));
    }
    assert_eq!(rig.copies(&mut sender, &mut rings, &whole), [0, 1]);

    let mut damaged = whole.clone();
    damaged[150] ^= 1;
    rig.send_frame(&mut sender, &damaged);
    let mut descriptor = segmentation(&whole[..104], rig.gathered(&sender, &payload));
    (descriptor[0], descriptor[11]) = (INNER_CHECKSUMS, descriptor[11] & !0x20);
    assert_eq!(rig.transmit(&mut sender, &descriptor), [0]);
    let arrivals = rig.arrivals(&mut rings[1]).into_iter();
    let verdicts = arrivals.map(|(entry, frame)| (frame, entry[0] & 8 != 0));
    assert_eq!(
        verdicts.collect::<Vec<_>>(),
        [
            (damaged, false),
            (in_vxlan(5, &tcp(true, 9, 0, false, &payload[..1000])), true),
            (
                in_vxlan(6, &tcp(true, 10, 1000, true, &payload[1000..])),
                true
            ),
        ]
    );
}
