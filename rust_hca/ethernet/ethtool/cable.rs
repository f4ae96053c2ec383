// SPDX-License-Identifier: GPL-2.0

//! `ethtool -m`.

use crate::{
    device::EthernetPort,
    hw::ethernet::cable::{BASE_ADDRESS, DIAGNOSTICS_ADDRESS},
    kernel_ext::net::ethtool::CableKind,
};
use kernel::prelude::*;

/// What one I2C address shows at a time. A QSFP module pages its upper half.
const WINDOW: u32 = 256;
const HALF: u32 = WINDOW / 2;

pub(super) fn kind(port: &EthernetPort) -> Result<CableKind> {
    // The identifiers of SFF-8024.
    const SFP: u8 = 0x03;
    const QSFP: u8 = 0x0c;
    const QSFP_PLUS: u8 = 0x0d;
    const QSFP28: u8 = 0x11;

    let mut identifier_and_revision = [0; 2];
    port.read_cable(BASE_ADDRESS, 0, 0, &mut identifier_and_revision)?;
    match identifier_and_revision {
        [SFP, _] => Ok(CableKind::Sff8472),
        [QSFP, _] | [QSFP_PLUS, ..3] => Ok(CableKind::Sff8436),
        [QSFP_PLUS | QSFP28, _] => Ok(CableKind::Sff8636),
        _ => Err(EINVAL),
    }
}

pub(super) fn read(port: &EthernetPort, mut offset: u32, mut bytes: &mut [u8]) -> Result {
    let kind = kind(port)?;
    while !bytes.is_empty() {
        let (address, page, start) = match (offset.checked_sub(WINDOW), kind) {
            (None, _) => (BASE_ADDRESS, 0, offset),
            (Some(beyond), CableKind::Sff8472) => (DIAGNOSTICS_ADDRESS, 0, beyond),
            (Some(beyond), _) => (BASE_ADDRESS, 1 + beyond / HALF, HALF + beyond % HALF),
        };
        let room = WINDOW
            .checked_sub(start)
            .filter(|room| *room > 0)
            .ok_or(EINVAL)?;
        let part;
        (part, bytes) = bytes.split_at_mut(bytes.len().min(room as usize));
        match port.read_cable(address, page.try_into()?, start.try_into()?, part) {
            // A module without diagnostics reads as zeros there.
            Err(error) if error == ENXIO && address == DIAGNOSTICS_ADDRESS => return Ok(()),
            result => result?,
        }
        offset += room;
    }
    Ok(())
}
