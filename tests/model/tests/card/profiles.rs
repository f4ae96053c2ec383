// SPDX-License-Identifier: MIT OR Apache-2.0

//! What each profile says about itself.

use crate::rig::*;

/// Outside scripts depend on these cards. The digests are FNV-1a.
#[test]
fn released_profiles_keep_their_replies() {
    let profiles = [
        "connectx",
        "connectx3",
        "extdb-host,msix_vectors=0",
        "extdb-sram,port2=eth",
    ];
    let digests = profiles.map(|profile| {
        let (mut rig, mut bytes) = (Rig::open(profile), vec![0; 4096]);
        rig.fabric.read(0, Region::Config, 0, &mut bytes);
        for opcode in [QUERY_FW, QUERY_DEV_CAP, QUERY_ADAPTER, QUERY_HCA] {
            bytes.extend(rig.ok(0, command(opcode, 0)).outbox);
        }
        for port in 1..=2 {
            bytes.extend(rig.ok(0, command(QUERY_PORT, port)).outbox);
            bytes.extend(rig.port_info(0, port));
        }
        bytes.iter().fold(0x811c_9dc5_u32, |hash, byte| {
            (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193)
        })
    });
    assert_eq!(
        digests,
        [0x51d3_7194, 0xceea_7d56, 0x5c7b_183f, 0x3b03_8ee9]
    );
}

#[test]
fn todays_cards_report_their_ids() {
    for (profile, ids, version, board, capabilities, mtu) in [
        (
            "connectx2",
            [0x673c_15b3, 0x0c06_00b0],
            [2, 1000, 9],
            "MT_0D80110009",
            0x0251_0868,
            9600,
        ),
        (
            "connectx3-late",
            [0x1003_15b3, 0x0207_0001],
            [2, 5000, 42],
            "MT_1090120019",
            0x0251_4868,
            9600,
        ),
        (
            "connectx3-pro",
            [0x1007_15b3, 0x0207_0000],
            [2, 5000, 42],
            "MT_1100111019",
            0x0251_4868,
            9900,
        ),
    ] {
        let mut rig = Rig::open(profile);
        assert_eq!([0, 8].map(|offset| config(&mut rig, offset)), ids);
        let firmware = rig.ok(0, command(QUERY_FW, 0)).outbox;
        assert_eq!([2, 4, 6].map(|offset| firmware.be16(offset)), version);
        let mut adapter = rig.ok(0, command(QUERY_ADAPTER, 0)).outbox;
        adapter.chunks_mut(4).for_each(<[u8]>::reverse);
        assert!(adapter[0xf0..].starts_with(board.as_bytes()));
        let info = rig.port_info(0, 1);
        assert_eq!(info.be32(20), capabilities);
        assert_eq!(info[62] >> 4 == 1, profile != "connectx2", "FDR");
        assert_eq!(rig.ok(0, command(QUERY_PORT, 1)).outbox.be16(2), mtu);
    }
}

#[test]
fn connectx2_has_no_room_for_8_lanes_at_mtu_4096() {
    let mut rig = Rig::open("connectx2");
    let statuses = [(5, 8), (5, 4), (4, 8)].map(|(mtu, lanes): (u32, u32)| {
        let flags = (3 << 21) | (mtu << 12) | (lanes << 4);
        rig.run(0, command(SET_PORT, 1).inbox(&flags.to_be_bytes()))
            .status
    });
    assert_eq!(statuses, [0x40, 0, 0]);
}

#[test]
fn capabilities_lie_where_a_real_board_has_them() {
    let mut rig = Rig::claimed("connectx3-late");
    let (mut found, mut at) = (Vec::new(), config(&mut rig, 0x34));
    while at != 0 {
        let header = config(&mut rig, at.into());
        found.push((at, header & 0xff));
        at = (header >> 8) & 0xff;
    }
    at = 0x100;
    while at != 0 {
        let header = config(&mut rig, at.into());
        found.push((at, header & 0xffff));
        at = header >> 20;
    }
    assert_eq!(
        found,
        [
            (0x40, 1),
            (0x48, 3),
            (0x60, 0x10),
            (0x9c, 0x11),
            (0x100, 0xe),
            (0x148, 3),
            (0x154, 1)
        ]
    );
    assert_eq!(config(&mut rig, 0x150), 0x0002_c903);
}

#[test]
fn vital_product_data_has_a_good_checksum() {
    let (mut rig, mut data) = (Rig::claimed("connectx3-pro"), Vec::new());
    for address in (0..128_u16).step_by(4) {
        rig.fabric
            .write(0, Region::Config, 0x4a, &address.to_le_bytes());
        assert_eq!(config(&mut rig, 0x48) >> 16, 0x8000 | u32::from(address));
        data.extend(config(&mut rig, 0x4c).to_le_bytes());
    }
    assert!(data.starts_with(b"\x82\x13\0connectx3-pro model\x90"));
    let end = 25 + usize::from(data[23]);
    assert_eq!((&data[end - 4..end - 1], data[end]), (&b"RV\x01"[..], 0x78));
    assert_eq!(
        data[..end].iter().map(|byte| u32::from(*byte)).sum::<u32>() % 256,
        0
    );
}

fn config(rig: &mut Rig, offset: u64) -> u32 {
    let mut word = [0; 4];
    rig.fabric.read(0, Region::Config, offset, &mut word);
    u32::from_le_bytes(word)
}
