// SPDX-License-Identifier: GPL-2.0

//! Decides which ports are InfiniBand, and which Ethernet.

use crate::{
    device::{
        commands::Commands,
        failure::Outcome,
        settings::{PerPort, PortSettings, PortType},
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

/// What a port is, and what else it could be.
#[derive(Clone, Copy)]
pub(crate) struct PortProtocols {
    pub(crate) kind: PortType,
    pub(crate) has_infiniband: bool,
    pub(crate) has_ethernet: bool,
    pub(crate) can_sense: bool,
    pub(crate) follows_cable: bool,
}

/// What the ports were found to be, at bring-up or for a change of their types.
pub(in crate::device) struct PortSurvey {
    /// Each with its number, as in the next.
    pub(in crate::device) infiniband: KVec<(u8, TableSizes)>,
    pub(in crate::device) ethernet: KVec<(u8, PortCapabilities)>,
    /// `None` beyond the card's last port.
    pub(in crate::device) protocols: PerPort<Option<PortProtocols>>,
}

/// What is at the other end of the cable. `None` if nothing is, or firmware does not say.
pub(super) fn sense(commands: &Commands, number: u8) -> Outcome<Option<PortType>> {
    match commands.execute(port::sense(number)) {
        Ok(SENSED_INFINIBAND) => Ok(Some(PortType::InfiniBand)),
        Ok(SENSED_ETHERNET) => Ok(Some(PortType::Ethernet)),
        Err(failure) if commands.chip().is_dead() => Err(failure),
        _ => Ok(None),
    }
}

fn can_sense(commands: &Commands, card: &Capabilities, port: &PortCapabilities) -> bool {
    let can_sense = card.port_sensing() || commands.chip().pci().device_id() >= FIRST_OLD_DEVICE_ID;
    port.infiniband() && port.ethernet() && card.mixed_port_types() && can_sense
}

fn choose(port: &PortCapabilities, wanted: Option<PortType>) -> PortType {
    match (port.infiniband(), port.ethernet(), wanted) {
        (true, true, Some(wanted)) => wanted,
        (true, true, None) if port.prefers_ethernet() => PortType::Ethernet,
        (true, ..) => PortType::InfiniBand,
        (false, ..) => PortType::Ethernet,
    }
}

impl PortSurvey {
    /// A dual-protocol port takes the type that it senses, or else the `wanted` or the suggested one.
    pub(in crate::device) fn take(
        commands: &Commands,
        card: &Capabilities,
        wanted: &PerPort<PortSettings>,
    ) -> Outcome<Self> {
        let mut survey = Self {
            infiniband: KVec::new(),
            ethernet: KVec::new(),
            protocols: PerPort::default(),
        };
        for ((index, wanted), number) in wanted.iter().enumerate().zip(1..=card.ports()) {
            let port = commands.execute(port::query(number))?;
            let can_sense = can_sense(commands, card, &port);
            let senses = can_sense && wanted.follows_cable.unwrap_or(port.senses());
            let sensed = senses.then(|| sense(commands, number)).transpose()?;
            let kind = choose(&port, sensed.flatten().or(wanted.kind));
            survey.protocols[index] = Some(PortProtocols {
                kind,
                has_infiniband: port.infiniband(),
                has_ethernet: port.ethernet(),
                can_sense,
                follows_cable: senses,
            });

            let first_kind = survey.protocols[0].map_or(kind, |first| first.kind);
            let pci = commands.chip().pci();
            match kind {
                _ if kind != first_kind && !card.mixed_port_types() => dev_warn!(
                    pci,
                    "skipping port {number}: this card's ports must be of one type\n"
                ),
                PortType::Ethernet => survey.ethernet.push((number, port), GFP_KERNEL)?,
                PortType::InfiniBand => {
                    let sizes = TableSizes {
                        gids: 1 << port.log_gids(),
                        pkeys: 1 << port.log_pkeys(),
                    };
                    survey.infiniband.push((number, sizes), GFP_KERNEL)?;
                }
            }
        }
        Ok(survey)
    }
}
