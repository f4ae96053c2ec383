// SPDX-License-Identifier: MIT OR Apache-2.0

//! What a card offers on its Ethernet ports.

use std::time::Duration;

/// The plug of the cable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Module {
    Qsfp,
    Sfp,
    /// It has no EEPROM.
    Blank,
}

#[derive(Clone, Copy, Debug)]
pub struct EthernetOptions {
    /// Both VEP steering flags. Without them a driver has only A0.
    pub b0_steering: bool,
    /// From the moment when both ends are ready.
    pub link_delay: Duration,
    pub ptys: bool,
    pub s_tags: bool,
    pub ignore_fcs: bool,
    pub wake_on_lan: bool,
    /// UPDATE_QP can turn the source check of multicast loopback on and off.
    pub loopback_updates: bool,
    pub vxlan: bool,
    /// The highest version, or 0 for none.
    pub roce: u8,
    pub module: Module,
}

impl EthernetOptions {
    pub(super) const OLDEST: Self = Self {
        b0_steering: false,
        // Chosen. A real link takes about 2 s, which every restart of a port would cost a test.
        link_delay: Duration::from_millis(300),
        ptys: false,
        s_tags: false,
        ignore_fcs: false,
        wake_on_lan: false,
        loopback_updates: false,
        vxlan: false,
        roce: 0,
        module: Module::Qsfp,
    };
}
