// SPDX-License-Identifier: MIT OR Apache-2.0

//! Starting and stopping firmware and the HCA.

use super::{Command, Outcome, Reply, Stage, Status};
use crate::bytes::Fields;
use crate::card::Card;
use crate::memory::Layout;
use crate::profile::FIRMWARE_PAGES;

impl Card {
    pub(super) fn run_fw(&mut self, _: &Command) -> Outcome {
        let pages = self.firmware.lent.firmware_pages();
        require!(
            pages >= FIRMWARE_PAGES.into(),
            CommandState,
            "the firmware area has {pages} of {FIRMWARE_PAGES} pages"
        );
        self.firmware.stage = Stage::Started;
        Ok(Reply::Done)
    }

    pub(super) fn unmap_fa(&mut self, _: &Command) -> Outcome {
        self.firmware.lent.return_firmware_area()?;
        self.firmware.stage = Stage::Boot;
        Ok(Reply::Done)
    }

    pub(super) fn mod_stat_cfg(&mut self, command: &Command) -> Outcome {
        const SET: u8 = 0;
        const QUERY_PORT_GUID: u8 = 2;
        match command.op_modifier {
            SET => {
                require!(!command.inbox.is_empty(), DmaAddress, "no mailbox");
                // Only 4 KiB ICM pages are modelled.
                match command.inbox.byte(3) {
                    0 => Ok(Reply::Done),
                    _ => Err(Status::BadParameter.into()),
                }
            }
            QUERY_PORT_GUID => {
                let guid = self.port((command.in_modifier >> 8) & 0xff)?.guid();
                let mut outbox = vec![0; 0x100];
                outbox.put32(0x14, (guid >> 32) as u32);
                outbox.put32(0x1c, guid as u32);
                Ok(Reply::Mailbox(outbox))
            }
            _ => Err(Status::BadOpcode.into()),
        }
    }

    pub(super) fn init_hca(&mut self, command: &Command) -> Outcome {
        self.check_aux_complete()?;
        let layout = Layout::parse(&command.inbox, &self.profile, self.firmware.lent.icm_size)?;
        for (table, range) in layout.reserved_ranges() {
            require!(
                self.firmware.lent.icm_covers(&range),
                IcmUnmapped,
                "firmware's own entries of the {table:?} table are not mapped"
            );
        }
        self.hca.layout = layout;
        self.firmware.stage = Stage::Open;
        Ok(Reply::Done)
    }

    pub(super) fn query_hca(&mut self, _: &Command) -> Outcome {
        let mut outbox = self.hca.layout.mailbox.clone();
        outbox.resize(0x200, 0);
        outbox.put16(
            0x0c,
            if self.profile.third_generation {
                self.profile.clock_mhz
            } else {
                0
            },
        );
        Ok(Reply::Mailbox(outbox))
    }

    pub(super) fn close_hca_command(&mut self, command: &Command) -> Outcome {
        let hca = &self.hca;
        let counts = [
            ("QPs", hca.qps.len()),
            ("CQs", hca.cqs.len()),
            ("SRQs", hca.srqs.len()),
            ("EQs", hca.events.queues.len()),
            ("MPTs", hca.mpts.entries.len()),
            (
                "multicast groups",
                hca.multicast.groups_with(|qp| !hca.requests.has_named(qp)),
            ),
            ("open ports", self.unclosed_ports().count()),
            (
                "special QP blocks",
                (hca.special_qps.is_some() && !self.firmware.has_refused("CONF_SPECIAL_QP")).into(),
            ),
            ("link tables", hca.link_table.is_enabled().into()),
        ];
        let alive = counts.iter().filter(|(_, count)| *count > 0);
        let alive: Vec<_> = alive
            .map(|(kind, count)| format!("{kind}: {count}"))
            .collect();
        let is_panic = command.op_modifier == 1;
        if !alive.is_empty() && !is_panic {
            self.violate(violation!(
                LiveObjects,
                "CLOSE_HCA with {}",
                alive.join(", ")
            ));
        }
        self.close_hca();
        self.firmware.stage = Stage::Started;
        Ok(Reply::Done)
    }
}
