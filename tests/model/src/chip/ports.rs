// SPDX-License-Identifier: MIT OR Apache-2.0

//! What a port can do, and what is on its cable.

use super::queries::{log2, MTU_4096, OUTBOX_SIZE};
use super::Chip;
use crate::bytes::Fields;
use crate::command::{Command, Outcome, Reply};
use crate::profile::Protocol;
use crate::violation::Checked;

impl Chip {
    pub(super) fn query_port(&mut self, command: &Command) -> Outcome {
        let (profile, port) = (
            &self.board.profile,
            self.engine.ports.port(command.in_modifier)?,
        );
        let suggests_ethernet = u8::from(profile.hint == Protocol::Ethernet) << 3;
        let senses_by_default = u8::from(port.protocol == Protocol::Vpi) << 4;
        let steering = self.engine.queues.memory.layout.managed_steering;
        let is_optimised = u8::from(steering.is_some_and(|it| it.is_optimised)) << 5;
        let link_up = u8::from(port.has_link()) << 7;
        let mut outbox = vec![0; OUTBOX_SIZE];
        outbox.put8(
            0x00,
            port.protocol as u8 | suggests_ethernet | senses_by_default | is_optimised | link_up,
        );
        outbox.put8(0x01, MTU_4096);
        outbox.put16(0x02, profile.ethernet_mtu);
        outbox.put8(0x06, profile.width_capability);
        outbox.put8(
            0x07,
            (log2(profile.gids.into()) << 4) | log2(profile.pkeys.into()),
        );
        outbox.put8(0x0a, 0x77); // log2 of the VLANs and of the MACs: chosen
        outbox.put8(0x0b, 8); // VLs: chosen
        outbox.put64(0x10, 0x0002_c900_0000 | (port.guid() & 0xff_ffff));
        if port.is_ethernet {
            port.ethernet.link.describe(profile, &mut outbox);
        }
        Ok(Reply::Mailbox(outbox))
    }

    /// The setting that MOD_STAT_CFG names. See `mlx4_wol_read`.
    pub(super) fn wake_on_lan_of(&mut self, command: &Command) -> Checked<&mut u64> {
        const WAKE_ON_LAN: u32 = 5 << 28;
        require!(
            command.in_modifier & !0xff00 == WAKE_ON_LAN && self.board.profile.ethernet.wake_on_lan,
            BadParameter,
            "this card has no such setting"
        );
        let port = self.engine.ports.port((command.in_modifier >> 8) & 0xff)?;
        Ok(&mut self.wake_on_lan[usize::from(port.number - 1)])
    }

    pub(super) fn set_wake_on_lan(&mut self, command: &Command) -> Outcome {
        const MODIFY: u64 = 1 << 63;
        let setting = self.wake_on_lan_of(command)?;
        if command.input & MODIFY != 0 {
            *setting = command.input & !MODIFY;
        }
        Ok(Reply::Done)
    }

    pub(super) fn sense_port(&mut self, command: &Command) -> Outcome {
        let sensed = self
            .engine
            .ports
            .sense(self.engine.ports.port(command.in_modifier)?);
        Ok(Reply::Immediate(
            sensed.map_or(0, |protocol| protocol as u64),
        ))
    }
}
