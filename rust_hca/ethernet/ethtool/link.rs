// SPDX-License-Identifier: GPL-2.0

//! A link's modes and speed, from PTYS on firmware that has it.

use crate::{
    ethernet::{config::Pausing, interface::Netdev},
    hw::{ethernet::link_modes::LinkModes, port::PortCapabilities},
    kernel_ext::net::{
        ethtool::{link_mode::*, Connector, LinkModeSet, LinkSettings},
        Refusal,
    },
};
use kernel::prelude::*;

/// One of the card's link modes.
#[doc(alias = "mlx4_link_mode")]
struct Mode {
    bit: u32,
    megabits: u32,
    names: LinkModeSet,
    connector: Connector,
}

const fn mode(bit: u32, megabits: u32, names: LinkModeSet, connector: Connector) -> Mode {
    Mode {
        bit,
        megabits,
        names,
        connector,
    }
}

/// Of several modes in a set, the first gives the connector.
const MODES: [Mode; 17] = [
    mode(24, 100, T_100M, Connector::TwistedPair),
    mode(25, 1_000, T_1G, Connector::TwistedPair),
    mode(26, 10_000, T_10G, Connector::TwistedPair),
    mode(0, 1_000, X_1G, Connector::Fibre),
    mode(13, 10_000, SR_10G, Connector::Fibre),
    mode(15, 40_000, SR4_40G, Connector::Fibre),
    mode(18, 56_000, SR4_56G, Connector::Fibre),
    mode(12, 10_000, CR_10G, Connector::DirectAttach),
    mode(6, 40_000, CR4_40G, Connector::DirectAttach),
    mode(17, 56_000, CR4_56G, Connector::DirectAttach),
    mode(1, 1_000, KX_1G, Connector::Backplane),
    mode(3, 10_000, KX4_10G, Connector::Backplane),
    mode(4, 10_000, KR_10G, Connector::Backplane),
    mode(5, 20_000, KR2_20G | MLD2_20G, Connector::Backplane),
    mode(7, 40_000, KR4_40G, Connector::Backplane),
    mode(8, 56_000, KR4_56G, Connector::Backplane),
    // CX4, for which the kernel has no name.
    mode(2, 10_000, KX4_10G, Connector::Other),
];

fn members(set: u32) -> impl Iterator<Item = &'static Mode> {
    MODES.iter().filter(move |mode| set >> mode.bit & 1 != 0)
}

fn names(set: u32) -> LinkModeSet {
    members(set).fold(0, |all, mode| all | mode.names)
}

fn select(set: u32, is_wanted: impl Fn(&Mode) -> bool) -> u32 {
    members(set)
        .filter(|mode| is_wanted(mode))
        .fold(0, |all, mode| all | (1 << mode.bit))
}

fn connector(set: u32) -> Connector {
    members(set)
        .next()
        .map_or(Connector::Other, |mode| mode.connector)
}

fn only_if(condition: bool, names: LinkModeSet) -> LinkModeSet {
    if condition {
        names
    } else {
        0
    }
}

fn from_modes(
    modes: &LinkModes,
    link: &PortCapabilities,
    pausing: Pausing,
    may_negotiate: bool,
) -> LinkSettings {
    let medium = match connector(modes.supported()) {
        Connector::TwistedPair => TWISTED_PAIR,
        Connector::Fibre | Connector::DirectAttach => FIBRE,
        Connector::Backplane => BACKPLANE,
        Connector::Other => 0,
    };
    let negotiation = only_if(may_negotiate && link.negotiates(), NEGOTIATION);
    let (send, receive) = (pausing.send.pause, pausing.receive.pause);
    let in_use = Some(modes.active()).filter(|active| *active != 0);
    LinkSettings {
        supported: names(modes.supported()) | medium | negotiation | PAUSE | ASYMMETRIC_PAUSE,
        offered: names(modes.offered())
            | negotiation
            | only_if(send, PAUSE)
            | only_if(send != receive, ASYMMETRIC_PAUSE),
        offered_by_peer: names(modes.offered_by_peer())
            | only_if(link.has_negotiated(), NEGOTIATION),
        negotiates: link.has_negotiated(),
        megabits: None,
        connector: connector(in_use.unwrap_or(modes.supported())),
    }
}

/// Without PTYS nothing is known of the modes, and this is what `mlx4_en` shows.
fn from_transceiver(link: &PortCapabilities) -> LinkSettings {
    let (connector, medium) = match link.transceiver() {
        0x00 | 0x80 => (Connector::TwistedPair, TWISTED_PAIR),
        0x01..=0x0c => (Connector::Fibre, FIBRE),
        _ => (Connector::Other, 0),
    };
    LinkSettings {
        supported: T_10G | medium,
        offered: T_10G | medium,
        connector,
        ..LinkSettings::default()
    }
}

pub(super) fn read(interface: &Netdev) -> Result<LinkSettings> {
    let (state, card) = (interface.state.lock(), &interface.facts.card);
    let port = &state.card()?.port;
    let link = port.query()?;
    let settings = match card.link_modes().then(|| port.link_modes()) {
        Some(Ok(modes)) => from_modes(
            &modes,
            &link,
            state.wanted.pausing,
            card.reports_autonegotiation(),
        ),
        _ => from_transceiver(&link),
    };
    Ok(LinkSettings {
        megabits: link.megabits().filter(|_| interface.device.has_carrier()),
        ..settings
    })
}

pub(super) fn change(interface: &Netdev, wanted: &LinkSettings) -> Result<(), Refusal> {
    if !interface.facts.card.link_modes() {
        return Refusal::because(EINVAL, c"This firmware cannot change its link modes");
    }
    let state = &mut *interface.state.lock();
    let card = state.card.as_mut().ok_or(ENODEV)?;
    let earlier = card.port.link_modes()?;
    let offered = select(earlier.supported(), |mode| match wanted.negotiates {
        true => mode.names & wanted.offered != 0,
        false => wanted
            .megabits
            .is_none_or(|megabits| megabits == mode.megabits),
    });
    if offered == 0 {
        return Refusal::because(EINVAL, c"The port has none of these link modes");
    }
    // Only at 1 Gb/s can a port do without negotiation. At other speeds it offers just the one.
    let can_skip = earlier.can_skip_negotiation() && names(offered) & (X_1G | KX_1G) != 0;
    let no_negotiation = !wanted.negotiates && (can_skip || earlier.no_negotiation());
    if (offered, no_negotiation) == (earlier.offered(), earlier.no_negotiation()) {
        return Ok(());
    }

    let modes = *{ earlier }
        .set_offered(offered)
        .set_no_negotiation(no_negotiation);
    card.port.set_link_modes(modes)?;
    state.wanted.link_modes = Some(modes);
    if card.link.take().is_some() {
        interface.schedule(0);
        card.open_port()?;
    }
    Ok(())
}
