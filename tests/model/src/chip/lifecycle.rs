// SPDX-License-Identifier: MIT OR Apache-2.0

//! Starting and stopping firmware and the HCA.

use super::{Chip, Stage};
use crate::bytes::Fields;
use crate::command::{Command, Outcome, Reply, Status};
use crate::memory::{Layout, Table};
use crate::profile::FIRMWARE_PAGES;
use crate::ranges::{first_in, span};

impl Chip {
    pub(super) fn run_fw(&mut self, _: &Command) -> Outcome {
        let pages = self.engine.queues.memory.lent.firmware_pages();
        require!(
            pages >= FIRMWARE_PAGES.into(),
            CommandState,
            "the firmware area has {pages} of {FIRMWARE_PAGES} pages"
        );
        self.stage = Stage::Started;
        Ok(Reply::Done)
    }

    pub(super) fn unmap_fa(&mut self, _: &Command) -> Outcome {
        self.engine.queues.memory.lent.return_firmware_area()?;
        self.stage = Stage::Boot;
        Ok(Reply::Done)
    }

    fn has_kept_a_rule(&self) -> bool {
        self.refused.contains("QP_FLOW_STEERING_DETACH")
    }

    /// The range may have holes: the C driver unmaps whole chunks of partly mapped tables.
    pub(super) fn unmap_icm(&mut self, command: &Command) -> Outcome {
        let range = span(command.input, u64::from(command.in_modifier) * 4096);
        require!(
            range.start % 4096 == 0,
            BadParameter,
            "ICM address {:#x} is misaligned",
            range.start
        );
        if self.stage == Stage::Open {
            let (queues, excused) = (&self.engine.queues, self.has_kept_a_rule());
            queues
                .memory
                .check_icm_idle(&range, |table, entries| match table {
                    Table::Qp => first_in(&self.engine.qps, entries).or_else(|| {
                        let mut steered = self.engine.rules.needed_qps(None);
                        steered.find(|qp| !excused && entries.contains(&u64::from(*qp)))
                    }),
                    Table::Srq => first_in(&queues.srqs, entries),
                    Table::Cq => first_in(&queues.cqs, entries),
                    Table::Eq => first_in(&queues.events.queues, entries),
                    _ => first_in(&queues.multicast.entries, entries),
                })?;
        }
        self.engine.queues.memory.return_icm(range);
        Ok(Reply::Done)
    }

    pub(super) fn mod_stat_cfg(&mut self, command: &Command) -> Outcome {
        const SET: u8 = 0;
        const SET_INLINE: u8 = 1;
        const QUERY_PORT_GUID: u8 = 2;
        const QUERY_INLINE: u8 = 3;
        match command.op_modifier {
            SET => {
                require!(!command.inbox.is_empty(), DmaAddress, "no mailbox");
                // Only a size of zero, which asks for the smallest page, is modelled.
                if command.inbox.byte(3) != 0 {
                    return Err(Status::BadParameter.into());
                }
                self.offers_small_pages |= command.inbox.byte(2) != 0;
                Ok(Reply::Done)
            }
            QUERY_PORT_GUID => {
                let guid = self
                    .engine
                    .ports
                    .port((command.in_modifier >> 8) & 0xff)?
                    .guid();
                let mut outbox = vec![0; 0x100];
                outbox.put32(0x14, (guid >> 32) as u32);
                outbox.put32(0x1c, guid as u32);
                Ok(Reply::Mailbox(outbox))
            }
            SET_INLINE => self.set_wake_on_lan(command),
            QUERY_INLINE => Ok(Reply::Immediate(*self.wake_on_lan_of(command)?)),
            _ => Err(Status::BadOpcode.into()),
        }
    }

    pub(super) fn init_hca(&mut self, command: &Command) -> Outcome {
        self.engine.queues.memory.check_aux_complete()?;
        let layout = Layout::parse(
            &command.inbox,
            &self.board.profile,
            self.engine.queues.memory.lent.icm_size,
        )?;
        for (table, range) in layout.reserved_ranges() {
            require!(
                self.engine.queues.memory.lent.icm_covers(&range),
                IcmUnmapped,
                "firmware's own entries of the {table:?} table are not mapped"
            );
        }
        self.engine.queues.memory.layout = layout;
        self.stage = Stage::Open;
        Ok(Reply::Done)
    }

    pub(super) fn query_hca(&mut self, _: &Command) -> Outcome {
        let mut outbox = self.engine.queues.memory.layout.mailbox.clone();
        outbox.resize(0x200, 0);
        outbox.put16(
            0x0c,
            if self.board.profile.third_generation {
                self.board.profile.clock_mhz
            } else {
                0
            },
        );
        Ok(Reply::Mailbox(outbox))
    }

    pub(super) fn close_hca_command(&mut self, command: &Command) -> Outcome {
        let (engine, queues) = (&self.engine, &self.engine.queues);
        let counts = [
            ("QPs", engine.qps.len()),
            ("CQs", queues.cqs.len()),
            ("SRQs", queues.srqs.len()),
            ("EQs", queues.events.queues.len()),
            ("MPTs", queues.memory.mpts.entries.len()),
            (
                "multicast groups",
                queues
                    .multicast
                    .groups_with(|qp| !self.requests.has_named(qp)),
            ),
            (
                "steering rules",
                if self.has_kept_a_rule() {
                    0
                } else {
                    engine.rules.count()
                },
            ),
            ("open ports", self.unclosed_ports().count()),
            (
                "special QP blocks",
                (engine.special_qps.is_some() && !self.refused.contains("CONF_SPECIAL_QP")).into(),
            ),
            ("link tables", self.doorbells.link_table.is_enabled().into()),
        ];
        let alive = counts.iter().filter(|(_, count)| *count > 0);
        let alive: Vec<_> = alive
            .map(|(kind, count)| format!("{kind}: {count}"))
            .collect();
        let is_panic = command.op_modifier == 1;
        if !alive.is_empty() && !is_panic {
            self.board.journal.violate(violation!(
                LiveObjects,
                "CLOSE_HCA with {}",
                alive.join(", ")
            ));
        }
        self.close_hca();
        self.stage = Stage::Started;
        Ok(Reply::Done)
    }
}
