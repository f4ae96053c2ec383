// SPDX-License-Identifier: MIT OR Apache-2.0

//! The options of device-managed steering in INIT_HCA.

use crate::bytes::Fields;
use crate::ip::{TCP, UDP};
use crate::profile::Profile;
use crate::violation::Checked;

/// They begin like those of the multicast table: its base, its entry size and its length.
pub const PARAMETERS: usize = 0x1d0;

/// Those of TCP and UDP whose ports a rule may match.
#[derive(Clone, Copy)]
pub struct Protocols(u8);

impl Protocols {
    const UDP: u8 = 1 << 1;
    const TCP: u8 = 1 << 2;

    /// With the number of L2 addresses, which is `MLX4_FS_NUM_OF_L2_ADDR`.
    fn parse(word: u32) -> Checked<Self> {
        let bits = (word >> 16) as u8 & (Self::UDP | Self::TCP);
        require!(
            word == (u32::from(bits) << 16) | 8,
            BadParameter,
            "steering protocols and addresses {word:#x}"
        );
        Ok(Self(bits))
    }

    pub fn contains(self, protocol: u8) -> bool {
        [(UDP, Self::UDP), (TCP, Self::TCP)]
            .iter()
            .any(|(known, bit)| protocol == *known && self.0 & bit != 0)
    }
}

#[derive(Clone, Copy)]
pub struct ManagedSteering {
    pub is_optimised: bool,
    /// Optimised for rules that match nothing but an address.
    pub is_static: bool,
    pub ethernet_protocols: Protocols,
    pub ipoib_protocols: Protocols,
}

impl ManagedSteering {
    pub fn parse(inbox: &[u8], profile: &Profile) -> Checked<Self> {
        const DEFAULT: u8 = 0;
        const DYNAMIC: u8 = 1;
        const STATIC: u8 = 2;
        require!(
            profile.third_generation,
            BadParameter,
            "this card has no device-managed steering"
        );
        require!(
            inbox[0xc0..0xe0].iter().all(|byte| *byte == 0),
            BadParameter,
            "both a multicast table and device-managed steering"
        );
        let mode = inbox.byte(PARAMETERS + 0x18) >> 6;
        require!(
            mode == DEFAULT || profile.late_firmware,
            BadParameter,
            "this firmware has no optimised steering"
        );
        Ok(Self {
            is_optimised: matches!(mode, DYNAMIC | STATIC),
            is_static: mode == STATIC,
            ethernet_protocols: Protocols::parse(inbox.be32(PARAMETERS + 0x20))?,
            ipoib_protocols: Protocols::parse(inbox.be32(PARAMETERS + 0x24))?,
        })
    }
}
