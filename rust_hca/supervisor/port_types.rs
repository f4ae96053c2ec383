// SPDX-License-Identifier: GPL-2.0

//! Changes a port's type or MTU.

use super::{CardState, Supervised};
use crate::{
    device::{Card, Mtu, PortProtocols, PortSettings, PortType},
    kernel_ext::{
        devlink::PortKind,
        work::{shielded_from_signals, Handle},
    },
};
use kernel::{
    prelude::*,
    str::{parse_int::ParseInt, BStr},
};

/// A port of the running card, and the settings that would bring it up as it is.
pub(super) struct PortView {
    protocols: PortProtocols,
    pub(super) settings: PortSettings,
}

impl PortView {
    pub(super) fn of(state: &CardState, index: usize) -> Result<Self> {
        let protocols = state.card().and_then(|card| card.port_protocols(index));
        let (protocols, asked) = (protocols.ok_or(ENODEV)?, state.settings.ports[index]);
        let settings = PortSettings {
            kind: Some(protocols.kind),
            follows_cable: asked.follows_cable.or(Some(protocols.follows_cable)),
            ..asked
        };
        Ok(Self {
            protocols,
            settings,
        })
    }

    pub(super) fn follows_cable(&self) -> bool {
        self.settings.follows_cable == Some(true)
    }

    pub(super) fn is_infiniband(&self) -> bool {
        self.protocols.kind == PortType::InfiniBand
    }

    pub(super) fn with_type(&self, kind: PortKind) -> Result<PortSettings, Refusal> {
        let mut settings = self.settings;
        match kind {
            PortKind::InfiniBand if self.protocols.has_infiniband => {
                (settings.kind, settings.follows_cable) = (Some(PortType::InfiniBand), Some(false));
            }
            PortKind::Automatic if self.protocols.can_sense => settings.follows_cable = Some(true),
            PortKind::Ethernet if self.protocols.has_ethernet => {
                (settings.kind, settings.follows_cable) = (Some(PortType::Ethernet), Some(false));
            }
            PortKind::InfiniBand => {
                return Err((EOPNOTSUPP, "firmware has set it to Ethernet; see mstconfig"))
            }
            PortKind::Automatic => return Err((EOPNOTSUPP, "it cannot sense its type")),
            PortKind::Ethernet => {
                return Err((
                    EOPNOTSUPP,
                    "firmware has set it to InfiniBand; see mstconfig",
                ))
            }
        }
        Ok(settings)
    }

    pub(super) fn with_mtu(&self, text: &str) -> Result<PortSettings, Refusal> {
        if !self.is_infiniband() {
            return Err((EINVAL, "only an InfiniBand port has this MTU"));
        }
        let mtu = <u32 as ParseInt>::from_str(BStr::from_bytes(text.as_bytes())).ok();
        let mtu = mtu.and_then(Mtu::from_bytes);
        Ok(PortSettings {
            mtu: mtu.ok_or((EINVAL, "the MTUs are 256, 512, 1024, 2048 and 4096"))?,
            ..self.settings
        })
    }

    fn differs_from(&self, wanted: &PortSettings) -> bool {
        (wanted.kind, wanted.mtu) != (self.settings.kind, self.settings.mtu)
    }
}

pub(super) type Refusal = (Error, &'static str);

impl CardState {
    /// On a card whose ports must be of one type, what the other port must become for port `index`
    /// to be `kind`. As with `mlx4_core`, both change once the owner has asked it of each.
    fn companion(
        &mut self,
        index: usize,
        kind: Option<PortType>,
    ) -> Result<Option<PortSettings>, Refusal> {
        self.refused_types[index] = None;
        let may_differ = self
            .card()
            .is_some_and(|card| card.hca().capabilities().mixed_port_types());
        let other = PortView::of(self, index ^ 1).ok();
        match other.filter(|other| !may_differ && other.settings.kind != kind) {
            None => Ok(None),
            Some(other) if self.refused_types[index ^ 1] == kind => {
                self.refused_types[index ^ 1] = None;
                Ok(Some(PortSettings {
                    kind,
                    ..other.settings
                }))
            }
            Some(_) => {
                self.refused_types[index] = kind;
                Err((EOPNOTSUPP, "this card's ports must be of one type; ask the same of the other port to change both"))
            }
        }
    }
}

impl Supervised {
    /// Gives the port at `index` the settings that `choose` makes of its present ones.
    pub(super) fn set_port(
        this: &Handle<Self>,
        index: usize,
        choose: impl Fn(&PortView) -> Result<PortSettings, Refusal> + Sync,
    ) -> Result {
        let refuse = |(error, reason): Refusal| {
            dev_err!(
                this.function,
                "port {} stays as it is: {}\n",
                index + 1,
                reason
            );
            error
        };
        shielded_from_signals(|| {
            let mut state = this.state.lock();
            let port = PortView::of(&state, index)?;
            let wanted = choose(&port).map_err(refuse)?;
            if port.differs_from(&wanted) {
                let other = match wanted.kind == port.settings.kind {
                    true => None,
                    false => state.companion(index, wanted.kind).map_err(refuse)?,
                };
                return Self::change_ports(this, &mut state, index, wanted, other);
            }
            (state.settings.ports[index], state.refused_types[index]) = (wanted, None);
            if let (Some(card), true) = (state.card(), port.protocols.can_sense) {
                card.set_sensing(index, wanted.follows_cable == Some(true));
            }
            Ok(())
        })
    }

    /// Gives the ports other settings, or else restarts the card with those that they had.
    fn change_ports(
        this: &Handle<Self>,
        state: &mut CardState,
        index: usize,
        wanted: PortSettings,
        other: Option<PortSettings>,
    ) -> Result {
        state.card().map(Card::check_health);
        // This notes the types that the ports had, so it comes first.
        let card = state.stop_clients();
        let (earlier, ports) = (state.settings.ports, &mut state.settings.ports);
        (ports[index], ports[index ^ 1]) = (wanted, other.unwrap_or(earlier[index ^ 1]));
        Self::resume(this, state, card).inspect_err(|_| {
            state.settings.ports = earlier;
            Self::fall_back(this, state);
        })
    }

    pub(super) fn follow_cables(this: &Handle<Self>, state: &mut CardState) {
        let card = state.stop_clients();
        if Self::resume(this, state, card).is_err() {
            Self::fall_back(this, state);
        }
    }

    /// Starts the clients on ports as the settings have them. That takes a reset only if the card
    /// has died, or a consumer has left objects on it.
    fn resume(this: &Handle<Self>, state: &mut CardState, card: Option<KBox<Card>>) -> Result {
        const OCCASION: &str = "changing the port";

        let Some(mut card) = card.filter(|card| card.release()) else {
            return Self::restart(this, state, OCCASION);
        };
        let service = card
            .change_ports(&state.settings)
            .and_then(|()| Self::serve(this, state, card));
        this.adopt(state, service, OCCASION)
    }

    fn fall_back(this: &Handle<Self>, state: &mut CardState) {
        if Self::restart(this, state, "restart").is_err() {
            this.report_stopped();
        }
    }
}
