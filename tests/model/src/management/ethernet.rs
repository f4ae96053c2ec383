// SPDX-License-Identifier: MIT OR Apache-2.0

//! The commands that configure an Ethernet port, and its link.

use super::{Port, Ports};
use crate::bytes::Fields;
use crate::command::{Command, Outcome, Reply};
use crate::ethernet::{read_module, EthernetPort, GidTable, Statistics};
use crate::profile::Protocol;
use crate::queues::Event;
use crate::violation::Checked;

impl Ports {
    pub fn ethernet_mut(&mut self, number: u32) -> Checked<&mut EthernetPort> {
        let port = self.port_mut(number)?;
        require!(
            port.protocol != Protocol::InfiniBand,
            BadParameter,
            "port {number} cannot do Ethernet"
        );
        Ok(&mut port.ethernet)
    }

    /// The link modes that this end of the cable is ready to train for.
    pub fn offered_modes(&self, number: u8) -> u32 {
        let is_ready = |port: &&Port| port.is_open_for_ethernet() && self.sense(port).is_some();
        let port = self.port(number.into()).ok().filter(is_ready);
        port.map_or(0, |port| port.ethernet.link.advertised())
    }

    pub fn train_ethernet(&mut self, number: u8, partner: u32) {
        let Some(port) = self.ports.get_mut(usize::from(number - 1)) else {
            return;
        };
        let link = &mut port.ethernet.link;
        let was_up = link.is_up();
        link.train(&self.board, partner);
        if link.is_up() != was_up {
            self.board.journal.stats().ethernet.link_downs += u64::from(was_up);
            self.announce(Event::port_change(number, !was_up));
        }
    }

    pub(super) fn set_ethernet_port(&mut self, command: &Command) -> Outcome {
        const GENERAL: u32 = 0;
        const QP_CALCULATION: u32 = 1;
        const MAC_TABLE: u32 = 2;
        const VLAN_TABLE: u32 = 3;
        const GID_TABLE: u32 = 5;
        const PRIORITY_CLASSES: u32 = 8;
        const SCHEDULER: u32 = 9;
        const VXLAN: u32 = 0xb;
        const GIDS_WITH_VERSIONS: u32 = 0xd;
        let (number, inbox) = (command.in_modifier & 0xff, &command.inbox);
        let profile = self.board.profile.clone();
        let ethernet = self.ethernet_mut(number)?;
        match command.in_modifier >> 8 {
            GENERAL => {
                ethernet.settings.set_general(&profile, inbox)?;
                self.port_mut(number)?.choose_ethernet(true)?;
            }
            QP_CALCULATION => ethernet.settings.set_qp_calculation(inbox)?,
            MAC_TABLE => ethernet.filters.set_mac_table(inbox)?,
            VLAN_TABLE => ethernet.filters.set_vlan_table(inbox)?,
            GID_TABLE => ethernet.gids = GidTable::of_version_1(inbox),
            GIDS_WITH_VERSIONS if profile.roce_version() == 2 => {
                ethernet.gids = GidTable::with_versions(inbox)?
            }
            PRIORITY_CLASSES if profile.late_firmware => {
                ethernet.dcb.set_priority_classes(inbox)?
            }
            SCHEDULER if profile.late_firmware => ethernet.dcb.set_scheduler(inbox)?,
            VXLAN if profile.ethernet.vxlan => ethernet.settings.set_vxlan(inbox)?,
            other => return Err(violation!(UnknownCommand, "variant {other:#x}").into()),
        }
        Ok(Reply::Done)
    }

    pub(super) fn set_beacon(&mut self, command: &Command) -> Outcome {
        require!(
            self.board.profile.late_firmware,
            UnknownCommand,
            "this card has no beacon"
        );
        self.ethernet_mut(command.in_modifier)?.settings.beacon = command.inbox.be16(2);
        Ok(Reply::Done)
    }

    pub fn set_vlan_fltr(&mut self, command: &Command) -> Outcome {
        let filters = &mut self.ethernet_mut(command.in_modifier)?.filters;
        filters.set_vlan_filter(&command.inbox);
        Ok(Reply::Done)
    }

    pub fn set_mcast_fltr(&mut self, command: &Command) -> Outcome {
        let filters = &mut self.ethernet_mut(command.in_modifier)?.filters;
        filters.set_multicast_filter(command.op_modifier, command.input)?;
        Ok(Reply::Done)
    }

    pub fn dump_eth_stats(&mut self, command: &Command) -> Outcome {
        const RESET: u32 = 1 << 8;
        const FLOW_CONTROL: u32 = 1 << 12;
        let has = |flag: u32| command.in_modifier & flag != 0;
        require!(
            !has(FLOW_CONTROL) || self.board.profile.late_firmware,
            BadParameter,
            "this card does not count pause frames"
        );
        let number = command.in_modifier & !(RESET | FLOW_CONTROL);
        let statistics = &mut self.ethernet_mut(number)?.statistics;
        if has(FLOW_CONTROL) {
            // Eight counters for each priority. The model sends no pause frames.
            return Ok(Reply::Mailbox(vec![0; 8 * 64]));
        }
        let outbox = statistics.mailbox();
        if has(RESET) {
            *statistics = Statistics::default();
        }
        Ok(Reply::Mailbox(outbox))
    }

    /// PTYS is the only register.
    pub fn access_reg(&mut self, command: &Command) -> Outcome {
        const PTYS: u16 = 0x5004;
        const PTYS_WORDS: u16 = 13;
        const ETHERNET: u8 = 1 << 2;
        const QUERY: u8 = 1;
        const WRITE: u8 = 2;
        const REGISTER: usize = 20;
        require!(
            self.board.profile.ethernet.ptys,
            UnknownCommand,
            "this firmware has no PTYS"
        );
        let mut mailbox = command.inbox[..REGISTER + 4 * usize::from(PTYS_WORDS)].to_vec();
        let (header, register) = mailbox.split_at_mut(REGISTER);
        // See `mlx4_ACCESS_REG`.
        require!(
            (header.be16(0), header.be16(4), header.byte(7)) == (0x0804, PTYS, 1)
                && header.be16(16) == 0x3000 | (PTYS_WORDS + 1)
                && register.byte(3) == ETHERNET,
            BadParameter,
            "not a request for the Ethernet modes in PTYS"
        );
        let link = &mut self.ethernet_mut(register.byte(1).into())?.link;
        match header.byte(6) {
            QUERY => {}
            WRITE => link.write_ptys(register)?,
            other => return Err(violation!(BadParameter, "method {other}").into()),
        }
        link.read_ptys(register);
        Ok(Reply::Mailbox(mailbox))
    }

    /// QCN's reaction point, for one priority. No congestion is ever notified.
    pub fn congestion_control(&mut self, command: &Command) -> Outcome {
        const GET: u8 = 0;
        const STATISTICS: u8 = 1;
        const SET: u8 = 4;
        require!(
            self.board.profile.late_firmware,
            UnknownCommand,
            "this firmware has no QCN"
        );
        let [unused, algorithm, priorities, port] = command.in_modifier.to_be_bytes();
        require!(
            (unused, algorithm) == (0, 0) && priorities.is_power_of_two(),
            BadParameter,
            "not the reaction point of one priority"
        );
        let priority = priorities.ilog2() as usize;
        let dcb = &mut self.ethernet_mut(port.into())?.dcb;
        match command.op_modifier {
            GET => Ok(Reply::Mailbox(dcb.qcn(priority))),
            STATISTICS => Ok(Reply::Mailbox(vec![0; 0x40])),
            SET => Ok(dcb
                .set_qcn(priority, &command.inbox)
                .map(|()| Reply::Done)?),
            other => Err(violation!(UnknownCommand, "opcode modifier {other}").into()),
        }
    }

    /// The vendor's attribute for the cable's EEPROM. The error is a MAD's status.
    pub(super) fn module_info(&self, port: u8, request: &[u8]) -> Result<Vec<u8>, u16> {
        let is_plugged = !self.cable_pulled[usize::from(port - 1)];
        let module = is_plugged.then_some(self.board.profile.ethernet.module);
        read_module(module, request).map_err(|error| (error as u16) << 8)
    }
}
