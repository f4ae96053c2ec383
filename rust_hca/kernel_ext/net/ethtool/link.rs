// SPDX-License-Identifier: GPL-2.0

//! A link's modes and speed.

use crate::kernel_ext::bindings;
use kernel::prelude::*;

/// One bit for each of the kernel's first 64 link modes.
pub(crate) type LinkModeSet = u64;

/// The members of a [`LinkModeSet`]. The speeds are full duplex.
pub(crate) mod link_mode {
    use super::{bindings as c, LinkModeSet as Set};

    pub(crate) const NEGOTIATION: Set =
        1 << c::ethtool_link_mode_bit_indices_ETHTOOL_LINK_MODE_Autoneg_BIT;
    pub(crate) const TWISTED_PAIR: Set =
        1 << c::ethtool_link_mode_bit_indices_ETHTOOL_LINK_MODE_TP_BIT;
    pub(crate) const FIBRE: Set = 1 << c::ethtool_link_mode_bit_indices_ETHTOOL_LINK_MODE_FIBRE_BIT;
    pub(crate) const BACKPLANE: Set =
        1 << c::ethtool_link_mode_bit_indices_ETHTOOL_LINK_MODE_Backplane_BIT;
    pub(crate) const PAUSE: Set = 1 << c::ethtool_link_mode_bit_indices_ETHTOOL_LINK_MODE_Pause_BIT;
    pub(crate) const ASYMMETRIC_PAUSE: Set =
        1 << c::ethtool_link_mode_bit_indices_ETHTOOL_LINK_MODE_Asym_Pause_BIT;
    pub(crate) const T_100M: Set =
        1 << c::ethtool_link_mode_bit_indices_ETHTOOL_LINK_MODE_100baseT_Full_BIT;
    pub(crate) const T_1G: Set =
        1 << c::ethtool_link_mode_bit_indices_ETHTOOL_LINK_MODE_1000baseT_Full_BIT;
    pub(crate) const X_1G: Set =
        1 << c::ethtool_link_mode_bit_indices_ETHTOOL_LINK_MODE_1000baseX_Full_BIT;
    pub(crate) const KX_1G: Set =
        1 << c::ethtool_link_mode_bit_indices_ETHTOOL_LINK_MODE_1000baseKX_Full_BIT;
    pub(crate) const T_10G: Set =
        1 << c::ethtool_link_mode_bit_indices_ETHTOOL_LINK_MODE_10000baseT_Full_BIT;
    pub(crate) const KX4_10G: Set =
        1 << c::ethtool_link_mode_bit_indices_ETHTOOL_LINK_MODE_10000baseKX4_Full_BIT;
    pub(crate) const KR_10G: Set =
        1 << c::ethtool_link_mode_bit_indices_ETHTOOL_LINK_MODE_10000baseKR_Full_BIT;
    pub(crate) const CR_10G: Set =
        1 << c::ethtool_link_mode_bit_indices_ETHTOOL_LINK_MODE_10000baseCR_Full_BIT;
    pub(crate) const SR_10G: Set =
        1 << c::ethtool_link_mode_bit_indices_ETHTOOL_LINK_MODE_10000baseSR_Full_BIT;
    pub(crate) const MLD2_20G: Set =
        1 << c::ethtool_link_mode_bit_indices_ETHTOOL_LINK_MODE_20000baseMLD2_Full_BIT;
    pub(crate) const KR2_20G: Set =
        1 << c::ethtool_link_mode_bit_indices_ETHTOOL_LINK_MODE_20000baseKR2_Full_BIT;
    pub(crate) const CR4_40G: Set =
        1 << c::ethtool_link_mode_bit_indices_ETHTOOL_LINK_MODE_40000baseCR4_Full_BIT;
    pub(crate) const KR4_40G: Set =
        1 << c::ethtool_link_mode_bit_indices_ETHTOOL_LINK_MODE_40000baseKR4_Full_BIT;
    pub(crate) const SR4_40G: Set =
        1 << c::ethtool_link_mode_bit_indices_ETHTOOL_LINK_MODE_40000baseSR4_Full_BIT;
    pub(crate) const CR4_56G: Set =
        1 << c::ethtool_link_mode_bit_indices_ETHTOOL_LINK_MODE_56000baseCR4_Full_BIT;
    pub(crate) const KR4_56G: Set =
        1 << c::ethtool_link_mode_bit_indices_ETHTOOL_LINK_MODE_56000baseKR4_Full_BIT;
    pub(crate) const SR4_56G: Set =
        1 << c::ethtool_link_mode_bit_indices_ETHTOOL_LINK_MODE_56000baseSR4_Full_BIT;
}

#[derive(Clone, Copy, Default)]
#[repr(u32)]
pub(crate) enum Connector {
    TwistedPair = bindings::PORT_TP,
    Fibre = bindings::PORT_FIBRE,
    DirectAttach = bindings::PORT_DA,
    Backplane = bindings::PORT_NONE,
    #[default]
    Other = bindings::PORT_OTHER,
}

/// Of a full-duplex link.
#[derive(Default)]
pub(crate) struct LinkSettings {
    pub(crate) supported: LinkModeSet,
    pub(crate) offered: LinkModeSet,
    pub(crate) offered_by_peer: LinkModeSet,
    pub(crate) negotiates: bool,
    /// `None` without a link.
    pub(crate) megabits: Option<u32>,
    pub(crate) connector: Connector,
}

impl LinkSettings {
    pub(super) fn store(&self, raw: &mut bindings::ethtool_link_ksettings) {
        raw.link_modes.supported[0] = self.supported as c_ulong;
        raw.link_modes.advertising[0] = self.offered as c_ulong;
        raw.link_modes.lp_advertising[0] = self.offered_by_peer as c_ulong;
        raw.base.autoneg = self.negotiates.into();
        raw.base.port = self.connector as u8;
        raw.base.speed = self.megabits.unwrap_or(bindings::SPEED_UNKNOWN as u32);
        raw.base.duplex =
            self.megabits
                .map_or(bindings::DUPLEX_UNKNOWN, |_| bindings::DUPLEX_FULL) as u8;
    }

    /// What can be asked for. `None` for half duplex.
    pub(super) fn load(raw: &bindings::ethtool_link_ksettings) -> Option<Self> {
        let unknown = [0, bindings::SPEED_UNKNOWN as u32];
        (u32::from(raw.base.duplex) != bindings::DUPLEX_HALF).then(|| Self {
            offered: raw.link_modes.advertising[0] as LinkModeSet,
            negotiates: raw.base.autoneg != 0,
            megabits: Some(raw.base.speed).filter(|speed| !unknown.contains(speed)),
            ..Self::default()
        })
    }
}
