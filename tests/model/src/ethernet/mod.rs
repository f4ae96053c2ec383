// SPDX-License-Identifier: MIT OR Apache-2.0

//! The Ethernet side of a port: its link, its settings, its filters and its statistics.

mod dcb;
mod eeprom;
mod filters;
mod gids;
mod link;
mod settings;
mod statistics;

pub use dcb::Dcb;
pub use eeprom::read_module;
pub use filters::Filters;
pub use gids::{GidTable, RoceAddress};
pub use link::Link;
pub use settings::Settings;
pub use statistics::{Discard, Statistics};

use crate::profile::Profile;

pub struct EthernetPort {
    pub link: Link,
    pub settings: Settings,
    pub dcb: Dcb,
    pub filters: Filters,
    pub gids: GidTable,
    pub statistics: Statistics,
}

impl EthernetPort {
    pub fn new(profile: &Profile) -> Self {
        Self {
            link: Link::new(profile),
            settings: Settings::default(),
            dcb: Dcb::default(),
            filters: Filters::default(),
            gids: GidTable::default(),
            statistics: Statistics::default(),
        }
    }
}
