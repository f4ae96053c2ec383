// SPDX-License-Identifier: MIT OR Apache-2.0

//! Vital product data, in the format of the PCI specification. The texts are chosen.

use crate::profile::Profile;

const IDENTIFIER: u8 = 0x82;
const READ_ONLY: u8 = 0x90;
const END: u8 = 0x78;

fn resource(tag: u8, data: &[u8]) -> Vec<u8> {
    [&[tag][..], &(data.len() as u16).to_le_bytes(), data].concat()
}

fn field(keyword: &str, data: &str) -> Vec<u8> {
    [keyword.as_bytes(), &[data.len() as u8], data.as_bytes()].concat()
}

pub fn contents(profile: &Profile, guid: u64) -> Vec<u8> {
    let fields = [
        field("PN", &profile.board_id()),
        field("SN", &format!("{guid:016X}")),
        field("RV", "\0"),
    ];
    let mut bytes = resource(IDENTIFIER, format!("{} model", profile.name).as_bytes());
    bytes.extend(resource(READ_ONLY, &fields.concat()));
    // RV's byte makes all bytes up to itself add up to zero.
    bytes.pop();
    bytes.push(bytes.iter().fold(0_u8, |sum, byte| sum.wrapping_sub(*byte)));
    bytes.push(END);
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}
