// SPDX-License-Identifier: GPL-2.0

//! A queue pair on the card.

use crate::{
    device::{
        events::{EventHandler, Route},
        hca::Hca,
        port::{Membership, Rule},
        resources::{Number, ObjectKind},
    },
    hw::{
        event::QpEventType,
        layout::Fit,
        multicast::Mgid,
        qp::{self, QpContext, QpUpdate, State},
        rule::{priority, Pattern, RuleHead, RuleKind},
    },
};
use kernel::{prelude::*, sync::Arc};

/// What decides a QP's number.
pub(crate) enum QpRole {
    Ordinary,
    /// The caller has chosen it.
    Numbered(Number),
    XrcTarget,
    /// QP0 of this port.
    Smi(u32),
    /// QP1 of this port.
    Gsi(u32),
}

/// A QP whose rings and doorbell record are in an `M`. The card has it unless it is in reset.
pub(crate) struct Qp<M> {
    state: State,
    number: u32,
    _route: Route<dyn EventHandler<QpEventType>>,
    memory: M,
    _reservation: Number,
    hca: Arc<Hca>,
}

#[inline(always)]
fn reserve(hca: &Hca, role: QpRole) -> Result<Number> {
    let (port, gsi) = match role {
        QpRole::Ordinary | QpRole::XrcTarget => return hca.alloc_number(ObjectKind::Qp),
        QpRole::Numbered(number) => return Ok(number),
        QpRole::Smi(port) => (port, false),
        QpRole::Gsi(port) => (port, true),
    };
    if !(1..=hca.capabilities().ports().into()).contains(&port) {
        return Err(EINVAL);
    }
    hca.allocators
        .numbers
        .special_qp(port as u8, gsi, &hca.admission)
}

impl<M> Qp<M> {
    /// Passes the QP's number to `memory`. `EEXIST` for a second QP0 or QP1 on a port.
    pub(crate) fn new(
        hca: &Arc<Hca>,
        role: QpRole,
        handler: Arc<dyn EventHandler<QpEventType>>,
        memory: impl FnOnce(u32) -> Result<M>,
    ) -> Result<Self> {
        let mark = match role {
            QpRole::XrcTarget => qp::XRC_TARGET_MARK,
            _ => 0,
        };
        let reservation = reserve(hca, role)?;
        let number = reservation.get() | mark;
        let router = &hca.routers.asynchronous;
        Ok(Self {
            state: State::Reset,
            number,
            _route: router.add_qp(reservation.index(), handler)?,
            memory: memory(number)?,
            _reservation: reservation,
            hca: hca.clone(),
        })
    }

    pub(crate) fn number(&self) -> u32 {
        self.number
    }

    pub(crate) fn memory(&self) -> &M {
        &self.memory
    }

    /// The last known state. The card may since have moved the QP to one of the error states.
    pub(crate) fn state(&self) -> State {
        self.state
    }

    /// Takes the step from state `from` to state `to`, and enters `to` and the number into `context`.
    ///
    /// With `notify_drained`, the step to [`State::SendDrained`] raises an event once it is complete.
    pub(crate) fn modify(
        &mut self,
        (from, to): (State, State),
        context: &mut QpContext,
        notify_drained: bool,
    ) -> Result {
        context
            .set_number(self.number.fit()?)
            .set_state((to as u8).fit()?);
        let command = qp::transition(from, to, context, notify_drained).ok_or(EINVAL)?;
        match self.hca.commands.execute(command) {
            // A dead card's QPs are as good as in the error state.
            Err(_) if to == State::Error && self.hca.is_dead() => (),
            outcome => outcome?,
        }
        self.state = to;
        Ok(())
    }

    pub(crate) fn update(&self, update: &QpUpdate) -> Result {
        Ok(self.hca.commands.execute(qp::update(self.number, update))?)
    }

    /// The context as the card has it, or `None` for a QP in reset.
    pub(crate) fn read_context(&self) -> Result<Option<QpContext>> {
        let query = || self.hca.commands.execute(qp::query(self.number));
        Ok((self.state != State::Reset).then(query).transpose()?)
    }

    /// As [`Self::read_context`], and takes the state in it as the known one.
    pub(crate) fn refresh(&mut self) -> Result<Option<QpContext>> {
        let context = self.read_context()?;
        if let Some(context) = &context {
            // Only a command resets a QP. Believing otherwise would skip the one that takes it back.
            let state = State::decode(context.state()).filter(|state| *state != State::Reset);
            self.state = state.ok_or(EIO)?;
        }
        Ok(context)
    }

    /// Joins a group that the QP is not in. `port` is zero while the QP has none.
    pub(crate) fn join(&self, group: &Mgid, port: u8, block_loopback: bool) -> Result<Joined> {
        let (hca, mut joined) = (&self.hca, Joined::default());
        if !hca.steering().has_rules() {
            joined.membership = Some(hca.multicast.join(group, self.number, block_loopback)?);
        } else if port != 0 {
            let mut head = RuleHead::new(RuleKind::Regular, priority::ADDRESSES, port, self.number);
            head.set_takes_loopback(!block_loopback);
            joined.rule = Some((port, Rule::new(hca, &head, &[Pattern::group(group)])?));
        }
        Ok(joined)
    }
}

/// A QP's place in a multicast group. Drop it before the QP.
#[derive(Default)]
pub(crate) struct Joined {
    membership: Option<Membership>,
    rule: Option<(u8, Rule)>,
}

impl Joined {
    /// Whether the card has yet to hear of it.
    pub(crate) fn is_waiting(&self) -> bool {
        self.membership.is_none() && self.rule.is_none()
    }

    /// Otherwise the QP must join again: a rule is for one port.
    pub(crate) fn holds_on(&self, port: u8) -> bool {
        self.membership.is_some() || self.rule.as_ref().map_or(0, |rule| rule.0) == port
    }
}

impl<M> Drop for Qp<M> {
    fn drop(&mut self) {
        if self.state != State::Reset {
            self.hca.commands.close(qp::reset(self.number));
        }
    }
}
