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
