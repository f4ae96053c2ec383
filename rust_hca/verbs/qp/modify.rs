// SPDX-License-Identifier: GPL-2.0

//! Moves a QP between states: checks the request, and builds the context for the card.

use super::{
    object::{IbQp, QpControl, QpMemory},
    roce::{RoceHoldings, RoceStep},
};
use crate::{
    device::Rule,
    hw::{
        address::QpPath,
        layout::{low_bits, Fit},
        qp::{QpContext, State, Transport},
        rule::{priority, Pattern, RuleHead, RuleKind},
    },
    kernel_ext::rdma::{
        access::Right,
        port::{PortOps, Protocol},
        qp_attr::{Migration, QpAttr, QpChange, QpOption, QpState, QpType},
    },
    verbs::{context::Context, provider::IbDevice},
};
use kernel::{num::Bounded, prelude::*};

/// The codes of the smallest and the largest MTU, 256 and 4096 bytes.
const MTUS: core::ops::RangeInclusive<u8> = 1..=5;

/// A responder is asked to acknowledge at least every 2^8 packets.
const LOG_ACK_INTERVAL: u8 = 8;

/// The card keeps a number of outstanding reads as a power of two, which is rounded up.
fn log_depth(depth: u8, limit: u32) -> Result<Bounded<u8, 3>> {
    let depth = u32::from(depth);
    if depth > limit {
        return Err(EINVAL);
    }
    depth.next_power_of_two().trailing_zeros().fit()
}

fn card_state(state: QpState) -> State {
    match state {
        QpState::Reset => State::Reset,
        QpState::Init => State::Init,
        QpState::ReadyToReceive => State::ReadyToReceive,
        QpState::ReadyToSend => State::ReadyToSend,
        QpState::SendDrained => State::SendDrained,
        QpState::SendError => State::SendError,
        QpState::Error => State::Error,
    }
}

/// One step of a QP. Each method fills in one group of the context's fields.
struct Transition<'a> {
    device: &'a IbDevice,
    qp: &'a IbQp,
    control: &'a QpControl,
    attr: &'a QpAttr,
    from: QpState,
    to: QpState,
    /// The QP's port once the step is done.
    port: u32,
}

impl Transition<'_> {
    fn is(&self, from: QpState, to: QpState) -> bool {
        (self.from, self.to) == (from, to)
    }

    fn context(&self, caller: Option<&Context>) -> Result<QpContext> {
        let mut context = QpContext::default();
        self.identity(&mut context)?;
        self.queues(&mut context, caller)?;
        self.message_size(&mut context)?;
        self.primary_path(&mut context)?;
        self.alternate_path(&mut context)?;
        self.requester(&mut context)?;
        self.responder(&mut context)?;
        Ok(context)
    }

    fn identity(&self, context: &mut QpContext) -> Result {
        let relations = &self.qp.relations;
        let transport = match self.qp.kind {
            QpType::Rc => Transport::Rc,
            QpType::Uc => Transport::Uc,
            QpType::Ud => Transport::Ud,
            QpType::XrcInitiator | QpType::XrcTarget => Transport::Xrc,
            QpType::Smi | QpType::Gsi | QpType::RawPacket => Transport::Raw,
        };
        context
            .set_transport(transport as u8)
            .set_pd(relations.pd.fit()?)
            .set_send_cq(relations.send_cq.fit()?)
            .set_receive_cq(relations.receive_cq.fit()?);
        if let Some(srq) = relations.srq {
            context
                .set_has_srq(true)
                .set_srq(srq.fit()?)
                .set_no_credits(true);
        }
        Ok(())
    }

    fn queues(&self, context: &mut QpContext, caller: Option<&Context>) -> Result {
        let (shape, memory) = (&self.qp.shape, self.control.qp.memory());
        let (user, user_uar) = match memory {
            QpMemory::User(user) => (Some(user), Some(user.uar)),
            QpMemory::Borrowed { uar, .. } => (None, Some(*uar)),
            // An XRC target has kernel memory, but gets no more rights than the program that drives it.
            QpMemory::Kernel { .. } => (None, caller.map(|caller| caller.uar.index())),
        };
        let privileged = user_uar.is_none();

        match shape.receive.map(|ring| ring.geometry()) {
            Some((log_entries, log_stride)) => context
                .set_log_receive_entries(log_entries.fit()?)
                .set_log_receive_stride(log_stride.fit()?),
            None => context.set_receive_geometry(QpContext::NO_RECEIVE_QUEUE),
        };
        let (log_entries, log_stride) = shape.send.geometry();
        context
            .set_log_send_entries(log_entries.fit()?)
            .set_log_send_stride(log_stride.fit()?)
            .set_uar(
                user_uar
                    .unwrap_or(self.device.hca.kernel_uar_index())
                    .fit()?,
            )
            .set_may_fast_register(privileged)
            .set_keep_fcs(user.is_some_and(|user| user.keeps_fcs))
            .set_inline_receive(user.is_some_and(|user| user.inline_receive));

        if self.is(QpState::Reset, QpState::Init) {
            let site = memory.site();
            context
                .set_translation(site.translation)?
                .set_doorbell_record(site.doorbell_record)
                .set_xrcd(self.qp.relations.xrcd.fit()?)
                .set_no_prefetch(user.is_some_and(|user| user.no_prefetch))
                .set_may_use_reserved_lkey(privileged);
        }
        Ok(())
    }

    fn message_size(&self, context: &mut QpContext) -> Result {
        let limits = self.device.hca.limits();
        let largest = *MTUS.end();
        let (mtu, max_message) = match (self.qp.kind, self.attr.mtu) {
            (QpType::Smi | QpType::Gsi, _) => (largest, 1 << 11),
            (QpType::Ud, _) if self.qp.options.contains(QpOption::Segmentation) => {
                (largest, limits.max_gso_size)
            }
            // A full packet, and the global route header before it.
            (QpType::Ud, _) => (largest, 1 << 13),
            (_, Some(mtu)) => {
                let mtu = u8::try_from(mtu).ok().filter(|mtu| MTUS.contains(mtu));
                (mtu.ok_or(EINVAL)?, limits.max_message_size)
            }
            (_, None) => return Ok(()),
        };
        let log_max_message = max_message.checked_ilog2().ok_or(EINVAL)?;
        context
            .set_mtu(mtu.fit()?)
            .set_log_max_message(log_max_message.fit()?);
        Ok(())
    }

    fn pkey_index(&self, index: u16, port: u32) -> Result<Bounded<u8, 7>> {
        if index >= self.device.port_facts(port)?.pkeys {
            return Err(EINVAL);
        }
        index.fit()
    }

    fn primary_path(&self, context: &mut QpContext) -> Result {
        let attr = self.attr;
        let mut path = QpPath::default();

        if let Some(index) = attr.pkey_index {
            path.set_pkey_index(self.pkey_index(index, self.port)?);
            context.set_changes_pkey_index(true);
        }
        if let Some(route) = &attr.path {
            self.device.store_qp_path(&mut path, route, self.port)?;
            context
                .set_changes_primary_path(true)
                .set_changes_schedule(true);
        } else if attr.port.is_some() && self.is(QpState::SendDrained, QpState::SendDrained) {
            path.set_port(self.port);
            context.set_changes_schedule(true);
        }
        if let Some(timeout) = attr.timeout {
            path.set_ack_timeout(timeout.fit()?);
            context.set_changes_ack_timeout(true);
        }

        // This is the step at which the card ties a QP to its port.
        if self.is(QpState::Init, QpState::ReadyToReceive) {
            let counter = match self.device.roce_port(self.port) {
                Some(roce) => roce.counter_index(),
                None => self.device.hca.port(self.port)?.counter_index(),
            };
            path.set_counter(counter.unwrap_or(u8::MAX));
            context.set_changes_counter(counter.is_some());
            if self.qp.kind.is_datagram() || self.qp.kind == QpType::RawPacket {
                let schedule = match self.qp.kind {
                    QpType::Smi => QpPath::MANAGEMENT_SCHEDULE,
                    _ => QpPath::DATA_SCHEDULE,
                };
                path.set_schedule(schedule).set_port(self.port);
            }
        }
        context.set_primary_bytes(*path.as_bytes());
        Ok(())
    }

    fn alternate_path(&self, context: &mut QpContext) -> Result {
        let migration = match self.attr.migration {
            None | Some(Migration::Migrated) => QpContext::MIGRATED,
            Some(Migration::Rearm) => QpContext::REARM,
            Some(Migration::Armed) => QpContext::ARMED,
        };
        context
            .set_migration(migration.fit()?)
            .set_changes_migration(self.attr.migration.is_some());

        if let Some(alternate) = &self.attr.alternate {
            let mut path = QpPath::default();
            self.device
                .store_qp_path(&mut path, &alternate.path, alternate.port)?;
            path.set_pkey_index(self.pkey_index(alternate.pkey_index, alternate.port)?)
                .set_ack_timeout(alternate.timeout.fit()?);
            context
                .set_alternate_bytes(*path.as_bytes())
                .set_changes_alternate_path(true);
        }
        Ok(())
    }

    /// Comes after [`Self::context`].
    fn roce(&self, context: &mut QpContext) -> Result<RoceHoldings> {
        let Some(port) = self.device.roce_port(self.port) else {
            return Ok(RoceHoldings::default());
        };
        if self.attr.alternate.is_some() {
            return Err(EOPNOTSUPP);
        }
        let (mut step, qp) = (RoceStep::new(port, context), self.qp);
        if qp.kind == QpType::RawPacket {
            step.carry_frames();
        }
        let route = self.attr.path.and_then(|path| path.ethernet);
        route.map_or(Ok(()), |route| step.set_route(&route))?;
        if self.is(QpState::Init, QpState::ReadyToReceive) {
            step.join_port(qp.kind, route.map_or(qp.is_twin, |route| route.is_v2))?;
            if qp.options.contains(QpOption::BlockMulticastLoopback) {
                step.drop_own_multicast(&self.device.hca)?;
            }
        } else if self.is(QpState::ReadyToReceive, QpState::ReadyToSend) {
            step.choose_source_port(self.control.qp.number(), self.control.remote_qp);
        }
        Ok(step.finish())
    }

    /// Comes last, since an RSS QP has its hash over other fields.
    fn frames(&self, context: &mut QpContext) {
        let is_first = self.is(QpState::Reset, QpState::Init);
        context.carry_frames().set_keep_vlan_tags(is_first);
        if let Some(rss) = &self.qp.rss {
            context
                .set_receive_geometry(0)
                .set_log_ack_interval(Bounded::from_expr(0));
            if is_first {
                context
                    .set_no_prefetch(true)
                    .set_spreads(true)
                    .set_rss_bytes(*rss.hash.as_bytes());
            }
        } else if self.device.hca.offloads_vxlan() {
            context.receive_tunnels();
        }
    }

    /// Unicast for one of IPoIB's numbers reaches the QP only by a rule.
    fn own_rule(&self) -> Result<Option<Rule>> {
        let is_steered = self.qp.options.contains(QpOption::NetworkInterface);
        if !is_steered || !self.is(QpState::Init, QpState::ReadyToReceive) {
            return Ok(None);
        }
        let (number, port) = (self.control.qp.number(), self.port.try_into()?);
        let head = RuleHead::new(RuleKind::Regular, priority::ADDRESSES, port, number);
        let patterns = [0, number].map(Pattern::datagrams_for);
        Rule::new(&self.device.hca, &head, &patterns).map(Some)
    }

    fn requester(&self, context: &mut QpContext) -> Result {
        let attr = self.attr;
        context
            .set_log_ack_interval(Bounded::from_expr(LOG_ACK_INTERVAL))
            .set_send_psn(low_bits(attr.send_psn.unwrap_or(0)))
            .set_remote_qp(attr.remote_qp.unwrap_or(0).fit()?);
        if let Some(retries) = attr.retries {
            context
                .set_retries(retries.fit()?)
                .set_changes_retries(true);
        }
        if let Some(retries) = attr.rnr_retries {
            context
                .set_rnr_retries(retries.fit()?)
                .set_changes_rnr_retries(true);
        }
        if let Some(depth) = attr.initiator_depth {
            let limit = self.device.hca.limits().max_initiator_depth;
            context
                .set_log_initiator_depth(log_depth(depth, limit)?)
                .set_changes_initiator_depth(true);
        }
        Ok(())
    }

    fn responder(&self, context: &mut QpContext) -> Result {
        let attr = self.attr;
        context.set_receive_psn(low_bits(attr.receive_psn.unwrap_or(0)));
        if let Some(qkey) = attr.qkey {
            context.set_qkey(qkey).set_changes_qkey(true);
        }
        if let Some(timer) = attr.min_rnr_timer {
            context
                .set_min_rnr_timer(timer.fit()?)
                .set_changes_min_rnr_timer(true);
        }
        if let Some(depth) = attr.responder_depth {
            let limit = self.device.hca.limits().max_responder_depth;
            context
                .set_log_responder_depth(log_depth(depth, limit)?)
                .set_changes_responder_depth(true);
        }

        // The card's least depth is one, so a depth of zero is expressed by taking rights away.
        if attr.access.is_some() || attr.responder_depth.is_some() {
            let access = attr.access.unwrap_or(self.control.access);
            let responds = attr.responder_depth.unwrap_or(self.control.responder_depth) != 0;
            context
                .set_remote_write(access.contains(Right::RemoteWrite))
                .set_remote_read(responds && access.contains(Right::RemoteRead))
                .set_remote_atomic(responds && access.contains(Right::RemoteAtomic))
                .set_changes_rights(Bounded::from_expr(QpContext::ALL_RIGHTS));
        }
        Ok(())
    }
}

/// The state that a step starts from, given the `known` one and what the consumer has `assumed`.
fn starting_state(known: QpState, assumed: Option<QpState>) -> Result<QpState> {
    use QpState::*;

    match (known, assumed.unwrap_or(known)) {
        (known, assumed) if known == assumed => Ok(known),
        // The card takes this step by itself, and only the consumer sees the completion.
        (ReadyToSend | SendDrained, SendError) => Ok(SendError),
        _ => Err(EINVAL),
    }
}

impl IbQp {
    /// Once it has a path, a QP can move only between InfiniBand ports.
    pub(super) fn check_port(&self, device: &IbDevice, port: u32, from: QpState) -> Result {
        let has_path = !matches!(from, QpState::Reset | QpState::Init);
        let ends = [port, self.target.port()];
        let leaves_or_joins_roce =
            ends[0] != ends[1] && ends.iter().any(|end| device.roce_port(*end).is_some());
        let suits = match device.port_facts(port)?.protocol {
            Protocol::Nothing => false,
            Protocol::InfiniBand => self.kind != QpType::RawPacket,
            Protocol::Roce { .. } => true,
        };
        (suits && !(has_path && leaves_or_joins_roce))
            .then_some(())
            .ok_or(EINVAL)
    }

    pub(super) fn modify(
        &self,
        device: &IbDevice,
        change: &QpChange,
        caller: Option<&Context>,
    ) -> Result {
        let attr = &change.attr;
        let control = &mut *self.control.lock();
        let from = starting_state(control.state(), attr.assumed_state)?;
        let to = attr.state.unwrap_or(from);
        if !change.is_allowed(self.kind, from, to) {
            return Err(EINVAL);
        }
        if let Some(port) = attr.port {
            self.check_port(device, port, from)?;
        }
        if from == QpState::Reset && to == QpState::Reset {
            return Ok(());
        }

        let Some(port) = attr.port else {
            return self.step(device, control, attr, (from, to), caller);
        };
        let stepped = control.groups.move_to(&control.qp, port);
        let stepped = stepped.and_then(|()| self.step(device, control, attr, (from, to), caller));
        // After a second failure, the groups follow with the next step that names a port.
        stepped.inspect_err(|_| _ = control.groups.move_to(&control.qp, self.target.port()))
    }

    /// Takes a step that has been checked.
    pub(super) fn step(
        &self,
        device: &IbDevice,
        control: &mut QpControl,
        attr: &QpAttr,
        (from, to): (QpState, QpState),
        caller: Option<&Context>,
    ) -> Result {
        let transition = Transition {
            device,
            qp: self,
            control,
            attr,
            from,
            to,
            port: attr.port.unwrap_or(self.target.port()),
        };
        let mut context = transition.context(caller)?;
        let holdings = transition.roce(&mut context)?;
        if self.kind == QpType::RawPacket {
            transition.frames(&mut context);
        }
        let own_rule = transition.own_rule()?;
        if let QpMemory::Kernel { attachments, .. } = control.qp.memory() {
            if transition.is(QpState::Init, QpState::ReadyToReceive) {
                let is_roce = device.roce_port(transition.port).is_some();
                attachments
                    .iter()
                    .flatten()
                    .for_each(|cq| cq.set_roce(is_roce));
            }
        }
        let step = (card_state(from), card_state(to));
        control.qp.modify(step, &mut context, attr.notify_drained)?;

        control.roce.take_over(holdings);
        control.remote_qp = attr.remote_qp.unwrap_or(control.remote_qp);
        if own_rule.is_some() {
            control.own_rule = own_rule;
        }
        if to == QpState::Reset {
            (control.roce, control.own_rule) = (RoceHoldings::default(), None);
        }
        self.follow_with_port(&device.hca, control, from);
        control.access = attr.access.unwrap_or(control.access);
        control.responder_depth = attr.responder_depth.unwrap_or(control.responder_depth);
        if let QpMemory::Kernel {
            attachments,
            queues,
            ..
        } = control.qp.memory()
        {
            if to == QpState::Reset {
                for cq in attachments.iter().flatten() {
                    cq.reset(|ends| queues.reset(ends));
                }
            }
            queues.note_step(attr, to);
        }
        // Last, so that a consumer who hears of the last WQE finds that the QP takes its drain.
        self.target.note_step(attr, to);
        Ok(())
    }
}
