// SPDX-License-Identifier: GPL-2.0

//! Chooses how multicast and Ethernet frames find their QPs. INIT_HCA fixes it for both ports.

use crate::{
    device::settings::SteeringWish,
    hw::{capabilities::Capabilities, multicast::GroupEntry},
    kernel_ext::pci::Function,
};
use kernel::prelude::*;

#[doc(alias = "MLX4_DEFAULT_MGM_LOG_ENTRY_SIZE")]
const USUAL_ENTRY_SIZE: usize = 1024;
#[doc(alias = "MLX4_MIN_MGM_LOG_ENTRY_SIZE")]
const SMALLEST_ENTRY_SIZE: usize = 128;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum SteeringMode {
    /// A frame's QP is computed from its place in the MAC table.
    #[doc(alias = "MLX4_STEERING_MODE_A0")]
    Formula,
    /// Ethernet addresses are groups in the multicast table.
    #[doc(alias = "MLX4_STEERING_MODE_B0")]
    Groups,
    /// Firmware keeps that table, and takes rules.
    #[doc(alias("MLX4_STEERING_MODE_DEVICE_MANAGED", "DMFS"))]
    Rules,
    /// The same, but on Ethernet only for addresses.
    #[doc(alias = "MLX4_STEERING_DMFS_A0_STATIC")]
    StaticRules,
}

impl SteeringMode {
    /// Also returns the bytes of an entry in the multicast table.
    pub(super) fn choose(
        function: &Function,
        wish: SteeringWish,
        card: &Capabilities,
    ) -> (Self, usize) {
        let without_rules = match card.unicast_steering() && card.multicast_steering() {
            true => Self::Groups,
            false => Self::Formula,
        };
        let mode = match wish {
            SteeringWish::Groups(log_size) => return (without_rules, 1 << log_size),
            _ if !card.flow_steering() => {
                dev_info!(
                    function,
                    "log_num_mgm_entry_size: this card has no flow steering\n"
                );
                return (without_rules, USUAL_ENTRY_SIZE);
            }
            SteeringWish::Rules => Self::Rules,
            SteeringWish::StaticRules if card.steering_qps().is_some() => Self::StaticRules,
            SteeringWish::StaticRules => {
                dev_info!(
                    function,
                    "log_num_mgm_entry_size: this card has no static steering\n"
                );
                Self::Rules
            }
        };
        let mut size = SMALLEST_ENTRY_SIZE;
        while GroupEntry::capacity(size) < card.qps_per_rule().into() {
            size *= 2;
        }
        (mode, size)
    }

    pub(crate) fn has_rules(self) -> bool {
        matches!(self, Self::Rules | Self::StaticRules)
    }
}
