// SPDX-License-Identifier: MIT OR Apache-2.0

//! CONFIG_DEV, MAD_DEMUX and VIRT_PORT_MAP: settings of which the model obeys only the UDP ports.

use super::commands::MAILBOX_SIZE;
use super::Chip;
use crate::bytes::Fields;
use crate::command::{Command, Outcome, Reply};
use std::ops::Range;

/// By bit of the update mask: the UDP ports of VXLAN and of RoCE v2, and the RoCE flags.
const DEVICE_FIELDS: [(u32, Range<usize>); 3] =
    [(0, 0x10..0x12), (3, 0x16..0x18), (18, 0x18..0x1c)];
const VXLAN_UDP_PORT: usize = 0x10;
const ROCE_UDP_PORT: usize = 0x16;
const CHECKSUM_MODES: usize = 0x83;

#[derive(Default)]
pub struct DeviceSettings([u8; 0x1c]);

impl Chip {
    pub(super) fn config_dev(&mut self, command: &Command) -> Outcome {
        const SET: u8 = 0;
        const GET: u8 = 1;
        self.check_late_firmware()?;
        let settings = &mut self.device_settings.0;
        match command.op_modifier {
            SET => {
                require!(!command.inbox.is_empty(), DmaAddress, "no mailbox");
                for (bit, field) in DEVICE_FIELDS {
                    if command.inbox.be32(0) & (1 << bit) != 0 {
                        settings.put(field.start, &command.inbox[field]);
                    }
                }
                self.engine.roce_udp_port = settings.be16(ROCE_UDP_PORT);
                if command.inbox.be32(0) & 1 != 0 {
                    require!(
                        self.board.profile.ethernet.vxlan,
                        BadParameter,
                        "this card has no VXLAN offload"
                    );
                    self.engine.vxlan_udp_port = settings.be16(VXLAN_UDP_PORT);
                }
                Ok(Reply::Done)
            }
            GET => {
                let mut outbox = vec![0; 0x100];
                outbox.put(0, settings);
                outbox.put8(CHECKSUM_MODES, 0x11); // both ports check more than TCP and UDP: chosen
                Ok(Reply::Mailbox(outbox))
            }
            other => Err(violation!(UnknownCommand, "opcode modifier {other}").into()),
        }
    }

    /// `mlx4_en` remaps the ports when both are in a bond. That moves only RoCE traffic.
    pub(super) fn virt_port_map(&mut self, _: &Command) -> Outcome {
        self.check_late_firmware()?;
        Ok(Reply::Done)
    }

    /// The MADs that firmware insists on answering itself: none, unless a test has patched the
    /// reply. The C driver hands this whole mailbox back as its configuration.
    fn mad_restrictions(&self) -> Vec<u8> {
        let mut restrictions = vec![0; MAILBOX_SIZE as usize];
        self.faults.patch_reply("MAD_DEMUX", &mut restrictions);
        restrictions
    }

    pub(super) fn mad_demux(&mut self, command: &Command) -> Outcome {
        const CONFIGURE: u8 = 0;
        const QUERY_STATE: u8 = 1;
        const QUERY_RESTRICTIONS: u8 = 2;
        const SUBNET_MANAGEMENT: u32 = 1;
        self.check_late_firmware()?;
        require!(
            command.in_modifier == SUBNET_MANAGEMENT,
            BadParameter,
            "only subnet management can be routed"
        );
        match command.op_modifier {
            CONFIGURE => {
                require!(!command.inbox.is_empty(), DmaAddress, "no mailbox");
                let mut pairs = self.mad_restrictions().into_iter().zip(&command.inbox);
                if let Some(offset) = pairs.position(|(needed, given)| needed & !given != 0) {
                    return Err(violation!(
                        BadParameter,
                        "byte {offset:#x} leaves out MADs that firmware must answer"
                    )
                    .into());
                }
                self.mad_demux.clone_from(&command.inbox);
                Ok(Reply::Done)
            }
            QUERY_STATE => {
                let mut outbox = self.mad_demux.clone();
                outbox.resize(MAILBOX_SIZE as usize, 0);
                Ok(Reply::Mailbox(outbox))
            }
            QUERY_RESTRICTIONS => Ok(Reply::Mailbox(self.mad_restrictions())),
            other => Err(violation!(UnknownCommand, "opcode modifier {other}").into()),
        }
    }
}
