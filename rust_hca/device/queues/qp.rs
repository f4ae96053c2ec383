// SPDX-License-Identifier: GPL-2.0

//! A queue pair on the card.

use crate::{
    device::{
        events::{EventHandler, Route},
        hca::Hca,
        port::Membership,
        resources::{Number, ObjectKind},
    },
    hw::{
        event::QpEventType,
        layout::Fit,
        multicast::Mgid,
        qp::{self, QpContext, State},
    },
};
use kernel::{prelude::*, sync::Arc};

/// What decides a QP's number.
#[derive(Clone, Copy)]
pub(crate) enum QpRole {
    Ordinary,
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

fn reserve(hca: &Hca, role: QpRole) -> Result<Number> {
    let (port, gsi) = match role {
        QpRole::Ordinary | QpRole::XrcTarget => return hca.alloc_number(ObjectKind::Qp),
        QpRole::Smi(port) => (port, false),
        QpRole::Gsi(port) => (port, true),
    };
    if !(1..=hca.capabilities().ports().into()).contains(&port) {
        return Err(EINVAL);
    }
    let ticket = hca.admission.admit()?;
    hca.allocators.numbers.special_qp(port as u8, gsi, ticket)
}

impl<M> Qp<M> {
    /// Passes the QP's number to `memory`. `EEXIST` for a second QP0 or QP1 on a port.
    pub(crate) fn new(
        hca: &Arc<Hca>,
        role: QpRole,
        handler: Arc<dyn EventHandler<QpEventType>>,
        memory: impl FnOnce(u32) -> Result<M>,
    ) -> Result<Self> {
        let reservation = reserve(hca, role)?;
        let number = match role {
            QpRole::XrcTarget => reservation.get() | qp::XRC_TARGET_MARK,
            _ => reservation.get(),
        };
        Self::named(hca, reservation, number, handler, memory)
    }

    /// A QP whose number the caller has chosen.
    pub(crate) fn with_number(
        hca: &Arc<Hca>,
        reservation: Number,
        handler: Arc<dyn EventHandler<QpEventType>>,
        memory: M,
    ) -> Result<Self> {
        let number = reservation.get();
        Self::named(hca, reservation, number, handler, |_| Ok(memory))
    }

    fn named(
        hca: &Arc<Hca>,
        reservation: Number,
        number: u32,
        handler: Arc<dyn EventHandler<QpEventType>>,
        memory: impl FnOnce(u32) -> Result<M>,
    ) -> Result<Self> {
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

    /// `EEXIST` if the QP is in the group already.
    pub(crate) fn join(&self, group: &Mgid, block_loopback: bool) -> Result<Membership> {
        self.hca.multicast.join(group, self.number, block_loopback)
    }
}

impl<M> Drop for Qp<M> {
    fn drop(&mut self) {
        if self.state != State::Reset {
            self.hca.commands.close(qp::reset(self.number));
        }
    }
}
