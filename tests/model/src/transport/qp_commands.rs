// SPDX-License-Identifier: MIT OR Apache-2.0

//! The QP state machine.
//!
//! A transition from the wrong state is refused, but is no violation: the card changes states by
//! itself, and user programs can misstate them.

use super::ethernet::{is_rss_context, EthernetQp};
use super::qp::{optional, responder_depth, CONTEXT_SIZE};
use super::{Engine, Migration, Path, Qp, QpState};
use crate::bytes::{Fields, MASK_24};
use crate::command::{Command, Failure, Outcome, Reply, Status};
use crate::memory::{Holding, Pages, Table};
use crate::packet::Service;
use crate::profile::RESERVED_QPS;
use crate::queues::{Event, EventKind};
use crate::ranges::span;
use crate::violation::Checked;

const CONTEXT_OFFSET: usize = 8;

impl Command {
    pub fn qp_number(&self) -> u32 {
        self.in_modifier & MASK_24
    }

    fn qp_context(&self) -> [u8; CONTEXT_SIZE] {
        self.inbox.array(CONTEXT_OFFSET)
    }
}

impl Engine {
    fn qp_index(&self, number: u32) -> u32 {
        self.queues.memory.layout.index(Table::Qp, number)
    }

    pub fn qp(&self, number: u32) -> Option<&Qp> {
        self.qps
            .get(&self.qp_index(number))
            .filter(|qp| qp.number == number)
    }

    pub fn qp_mut(&mut self, number: u32) -> Option<&mut Qp> {
        let index = self.qp_index(number);
        self.qps.get_mut(&index).filter(|qp| qp.number == number)
    }

    /// The number behind QP0 or QP1 of a port.
    pub fn special_qp(&self, well_known: u32, port: u8) -> Option<u32> {
        self.special_qps
            .map(|base| base + 2 * well_known + u32::from(port - 1))
    }

    /// The reverse: 0 or 1, and the port.
    pub fn special_role(&self, number: u32) -> Option<(u32, u8)> {
        let offset = number
            .checked_sub(self.special_qps?)
            .filter(|offset| *offset < 4)?;
        Some((offset / 2, 1 + offset as u8 % 2))
    }

    pub fn conf_special_qp(&mut self, command: &Command) -> Outcome {
        let base = command.qp_number();
        if let Some(old) = self.special_qps {
            require!(
                self.qps.range(old..old + 4).next().is_none(),
                ObjectState,
                "a special QP is in use"
            );
        }
        let usable = u64::from(RESERVED_QPS)..self.queues.memory.layout.table(Table::Qp).entries;
        require!(
            base == 0 || (base % 8 == 0 && usable.contains(&base.into())),
            ReservedObject,
            "the special QPs must start at a usable multiple of 8"
        );
        self.special_qps = (base != 0).then_some(base);
        Ok(Reply::Done)
    }

    fn check_new_qp(&mut self, qp: &Qp) -> Checked {
        self.queues.memory.check_pd(qp.accessor().pd)?;
        self.queues.memory.check_uar(qp.uar())?;
        self.queues.memory.check_mtts(qp.pages)?;
        if qp.receive.size > 0 {
            self.board
                .bus
                .check("doorbell record", qp.receive_record(), 4, 4)?;
        }
        let is_special = self.special_role(qp.number).is_some();
        require!(
            is_special == (qp.service == Service::Raw)
                || (!is_special && self.board.profile.roce_version() == 2),
            BadParameter,
            "the special QPs have the MLX service type"
        );
        // `mlx4_ib` names a raw packet QP's port only in INIT2RTR_QP.
        if qp.is_netdevs {
            self.ports.ethernet_mut(qp.path().port().into())?;
        }
        self.queues.cq(qp.send_cq())?;
        self.queues.cq(qp.receive_cq())?;
        qp.srq()
            .map_or(Ok(()), |srq| self.queues.srq(srq).map(drop))
    }

    fn count_as_user(&mut self, qp: &Qp, change: i32) -> Checked {
        for cq in [qp.send_cq(), qp.receive_cq()] {
            let cq = self.queues.cq(cq)?;
            cq.users = cq.users.saturating_add_signed(change);
            // The kernel makes an XRC target for a user program.
            cq.is_kernels |= qp.is_kernels() && qp.service != Service::Extended;
        }
        if let Some(srq) = qp.srq() {
            let users = &mut self.queues.srq(srq)?.users;
            *users = users.saturating_add_signed(change);
        }
        Ok(())
    }

    pub fn rst2init_qp(&mut self, command: &Command) -> Outcome {
        let (number, context) = (command.qp_number(), command.qp_context());
        let index = self.qp_index(number);
        self.queues.memory.check_slot(Table::Qp, index)?;
        require!(
            !self.qps.contains_key(&index),
            ObjectState,
            "the QP is not in RESET"
        );
        require!(
            context.be24(16) == number,
            BadParameter,
            "the context names another QP"
        );
        let mut qp = Qp::parse(number, context, self.special_role(number).is_some())?;
        // The card uses no ring of an RSS QP: `create_qp_rss` in `mlx4_ib` names another QP's.
        if qp.is_ethernet() && is_rss_context(&context) {
            qp.pages = Pages::default();
        }
        self.check_new_qp(&qp)?;
        self.queues.memory.claim_mtts(qp.pages, Table::Qp, number)?;
        self.count_as_user(&qp, 1)?;
        let record = (qp.receive.size > 0).then(|| span(qp.receive_record(), 4));
        self.queues
            .memory
            .holdings
            .hold(Holding::Record(Table::Qp, number), record);
        self.qps.insert(index, qp);
        self.record_headroom(number);
        let adopted = self.adopt_rules(number);
        self.board.journal.note(adopted);
        Ok(Reply::Done)
    }

    fn qp_in_state(&mut self, command: &Command, state: QpState) -> Result<&mut Qp, Failure> {
        let qp = self
            .qp_mut(command.qp_number())
            .filter(|qp| qp.state == state);
        Ok(qp.ok_or(Status::BadQpState)?)
    }

    /// `implied` selects the fields that the transition takes without being told to.
    fn transition(
        &mut self,
        command: &Command,
        from: QpState,
        to: QpState,
        implied: u32,
    ) -> Outcome {
        let mask = command.inbox.be32(0) & MASK_24;
        if (mask | implied) & optional::RESPONDER_DEPTH != 0 {
            let depth = responder_depth(&command.qp_context()) as u64;
            let room = self.queues.memory.layout.table(Table::Rdmarc).entry_size
                / u64::from(Table::Rdmarc.unit_size());
            require!(
                depth <= room,
                BadParameter,
                "{depth} incoming reads, and INIT_HCA gave each QP room for {room}"
            );
        }
        let qp = self.qp_in_state(command, from)?;
        let (number, was_armed) = (qp.number, qp.migration() == Migration::Armed);
        qp.update(mask | implied, &command.qp_context());
        qp.state = to;
        if was_armed && qp.migration() == Migration::Migrated {
            self.migrate(number);
        }
        if to == QpState::ReadyToSend {
            self.schedule(number);
        }
        Ok(Reply::Done)
    }

    pub fn init2init_qp(&mut self, command: &Command) -> Outcome {
        self.transition(command, QpState::Init, QpState::Init, 0)
    }

    pub fn init2rtr_qp(&mut self, command: &Command) -> Outcome {
        use optional::{CONNECTION, PRIMARY_PATH, RESPONDER_DEPTH, RNR_TIMER, SCHEDULE};
        let implied = CONNECTION | PRIMARY_PATH | SCHEDULE | RESPONDER_DEPTH | RNR_TIMER;
        if let Some(qp) = self.qp(command.qp_number()).filter(|qp| qp.is_ethernet()) {
            let context = command.qp_context();
            let ethernet = EthernetQp::parse(&qp.current_context(), &context, &self.board.profile)?;
            self.ports
                .ethernet_mut(Path(context.array(24)).port().into())?;
            self.qp_in_state(command, QpState::Init)?.ethernet = ethernet;
            return self.transition(command, QpState::Init, QpState::ReadyToReceive, implied);
        }
        let mtu = command.qp_context().byte(8) >> 5;
        require!((1..=5).contains(&mtu), BadParameter, "MTU code {mtu}");
        let reply = self.transition(command, QpState::Init, QpState::ReadyToReceive, implied)?;
        self.check_tuning(command.qp_number())?;
        let has_check = self.board.profile.late_firmware;
        let qp = self.qp_in_state(command, QpState::ReadyToReceive)?;
        qp.ethernet
            .set_loopback_checks(&command.qp_context(), has_check)?;
        Ok(reply)
    }

    pub fn rtr2rts_qp(&mut self, command: &Command) -> Outcome {
        use optional::{ACK_TIMEOUT, REQUESTER_DEPTH, RETRY_COUNT, RNR_RETRY, SEND_PSN};
        let implied = SEND_PSN | ACK_TIMEOUT | RETRY_COUNT | RNR_RETRY | REQUESTER_DEPTH;
        self.check_unused_send_ring(command.qp_number())?;
        self.transition(
            command,
            QpState::ReadyToReceive,
            QpState::ReadyToSend,
            implied,
        )
    }

    pub fn rts2rts_qp(&mut self, command: &Command) -> Outcome {
        self.transition(command, QpState::ReadyToSend, QpState::ReadyToSend, 0)
    }

    pub fn sqerr2rts_qp(&mut self, command: &Command) -> Outcome {
        self.transition(command, QpState::SendError, QpState::ReadyToSend, 0)
    }

    pub fn sqd2sqd_qp(&mut self, command: &Command) -> Outcome {
        self.transition(command, QpState::Drained, QpState::Drained, 0)
    }

    pub fn sqd2rts_qp(&mut self, command: &Command) -> Outcome {
        self.transition(command, QpState::Drained, QpState::ReadyToSend, 0)
    }

    pub fn rts2sqd_qp(&mut self, command: &Command) -> Outcome {
        let qp = self.qp_in_state(command, QpState::ReadyToSend)?;
        qp.state = QpState::Draining;
        qp.reports_drain = command.in_modifier >> 31 != 0;
        self.finish_draining(command.qp_number());
        Ok(Reply::Done)
    }

    /// Moves a draining QP on, once it has no request in flight.
    pub fn finish_draining(&mut self, number: u32) {
        if let Some(qp) = self
            .qp_mut(number)
            .filter(|qp| qp.state == QpState::Draining && qp.requester.is_idle())
        {
            qp.state = QpState::Drained;
            if qp.reports_drain {
                self.queues
                    .raise(Event::about(EventKind::SendQueueDrained, number));
            }
        }
    }

    pub fn any2err_qp(&mut self, command: &Command) -> Outcome {
        self.qp(command.qp_number()).ok_or(Status::BadQpState)?;
        self.fail_qp(command.qp_number());
        Ok(Reply::Done)
    }

    pub fn any2rst_qp(&mut self, command: &Command) -> Outcome {
        const WITHOUT_OUTPUT: u8 = 2;
        let index = self.qp_index(command.qp_number());
        self.queues.memory.check_slot(Table::Qp, index)?;
        let reply = match command.op_modifier & WITHOUT_OUTPUT {
            0 => self.query_qp(command)?,
            _ => Reply::Done,
        };
        self.record_headroom(command.qp_number());
        if let Some(qp) = self.qps.remove(&index) {
            self.queues.memory.release_mtts(qp.pages);
            self.queues
                .memory
                .holdings
                .release(Holding::Record(Table::Qp, qp.number));
            self.count_as_user(&qp, -1)?;
        }
        Ok(reply)
    }

    pub fn query_qp(&mut self, command: &Command) -> Outcome {
        self.queues
            .memory
            .check_slot(Table::Qp, self.qp_index(command.qp_number()))?;
        let mut outbox = vec![0; CONTEXT_OFFSET + CONTEXT_SIZE];
        if let Some(qp) = self.qp(command.qp_number()) {
            outbox.put(CONTEXT_OFFSET, &qp.current_context());
        }
        Ok(Reply::Mailbox(outbox))
    }
}
