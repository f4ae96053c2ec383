// SPDX-License-Identifier: GPL-2.0

//! Finds out which ports are InfiniBand.

use crate::{
    device::{
        commands::Commands,
        failure::{failure, Outcome},
    },
    hw::{
        capabilities::Capabilities,
        port::{self, PortCapabilities, SENSED_ETHERNET, SENSED_INFINIBAND},
    },
};
use kernel::prelude::*;

/// PCI ids from here on are ConnectX and ConnectX-2, which sense ports without saying so.
const FIRST_OLD_DEVICE_ID: u16 = 0x6000;

/// The lengths of a port's tables.
#[derive(Clone, Copy)]
pub(in crate::device) struct TableSizes {
    pub(super) gids: u32,
    pub(super) pkeys: u32,
}

fn is_infiniband(
    commands: &Commands,
    card: &Capabilities,
    number: u8,
    port: &PortCapabilities,
) -> Outcome<bool> {
    if !(port.infiniband() && port.ethernet()) {
        return Ok(port.infiniband());
    }
    let can_sense = card.port_sensing() || commands.chip().pci().device_id() >= FIRST_OLD_DEVICE_ID;
    if port.senses() && card.mixed_port_types() && can_sense {
        match commands.execute(port::sense(number)) {
            Ok(SENSED_INFINIBAND) => return Ok(true),
            Ok(SENSED_ETHERNET) => return Ok(false),
            Err(failure) if commands.chip().is_dead() => return Err(failure),
            _ => {}
        }
    }
    Ok(!port.prefers_ethernet())
}

/// The InfiniBand ports before the first Ethernet one.
///
/// Programs write port numbers straight into work requests, so ports cannot be renumbered.
pub(in crate::device) fn discover(
    commands: &Commands,
    card: &Capabilities,
) -> Outcome<KVec<TableSizes>> {
    const ADVICE: &str =
        "use mlx4_core with mlx4_en for it, or set it to InfiniBand with mstconfig";

    let mut ports = KVec::new();
    for number in 1..=card.ports() {
        let port = commands.execute(port::query(number))?;
        if !is_infiniband(commands, card, number, &port)? {
            if ports.is_empty() {
                return Err(failure!(
                    ENODEV,
                    "port {number} is set to Ethernet; {ADVICE}"
                ));
            }
            dev_info!(
                commands.chip().pci(),
                "skipping port {number}, which is set to Ethernet; {ADVICE}\n"
            );
            break;
        }
        let sizes = TableSizes {
            gids: 1 << port.log_gids(),
            pkeys: 1 << port.log_pkeys(),
        };
        ports.push(sizes, GFP_KERNEL)?;
    }
    Ok(ports)
}
