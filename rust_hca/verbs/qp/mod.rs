// SPDX-License-Identifier: GPL-2.0

//! The verbs of a queue pair.

mod create;
mod descriptor;
mod events;
mod flow;
mod modify;
mod multicast;
mod object;
mod query;
mod queues;
mod roce;
mod rss;
mod send;
pub(super) mod shape;
mod special;
mod wq;

use self::{
    object::{IbQp, QpControl},
    special::OTHER_VERSION,
};
use super::{context::Context, provider::IbDevice};
use crate::kernel_ext::rdma::{
    context::Caller,
    qp::{MulticastOps, NewQp, QpInit, QpOps},
    qp_attr::{QpChange, QpState, QpStatus},
    request::{RecvRequests, SendRequests},
    restrack::Details,
    Gid,
};
use kernel::prelude::*;

impl IbDevice {
    /// Each of QP1's twin and QP1 takes requests up to one that is for the other.
    #[cold]
    #[inline(never)]
    fn post_by_turns(&self, qp: &IbQp, requests: &mut SendRequests<'_, Self>) -> Result {
        let mut turns = [qp.twin.as_deref().ok_or(EINVAL)?.kernel()?, qp.kernel()?];
        loop {
            match turns[0].post_send::<false>(&self.ports, requests) {
                Err(error) if error == OTHER_VERSION => turns.reverse(),
                result => return result,
            }
        }
    }
}

impl QpOps for IbDevice {
    type Qp = Pin<KBox<IbQp>>;

    #[inline(always)]
    fn create_qp(
        &self,
        init: QpInit<'_, Self>,
        caller: Option<&Caller<'_, Self>>,
    ) -> Result<NewQp<Self::Qp>> {
        match init.table {
            Some(table) => rss::create(self, &init, table, caller.ok_or(EINVAL)?),
            None => create::create(self, &init, caller),
        }
    }

    fn modify_qp(&self, qp: &Self::Qp, change: &QpChange, context: Option<&Context>) -> Result {
        if let Some(rss) = &qp.rss {
            return rss.modify(self, qp, change);
        }
        // A send error stops only the one of QP1 and its twin that had the send.
        let restarts_one =
            qp.twin.is_some() && change.attr.assumed_state == Some(QpState::SendError);
        for member in Iterator::chain(qp.twin.iter(), [qp]) {
            if !restarts_one || member.has_send_error()? {
                member.modify(self, change, context)?;
            }
        }
        self.flush_if_dead();
        Ok(())
    }

    fn query_qp(&self, qp: &Self::Qp) -> Result<QpStatus> {
        // The card has the hash key where others have their paths.
        qp.rss
            .as_ref()
            .map_or_else(|| qp.query(self), |_| Err(EOPNOTSUPP))
    }

    #[inline(always)]
    fn post_send<const IS_ALONE: bool>(
        &self,
        qp: &Self::Qp,
        requests: &mut SendRequests<'_, Self>,
    ) -> Result {
        let queues = qp.kernel()?.check_open_for_sends(&self.hca)?;
        let mut result = queues.post_send::<IS_ALONE>(&self.ports, requests);
        if result == Err(OTHER_VERSION) {
            result = requests.lend(|requests| self.post_by_turns(qp, requests));
        }
        self.flush_if_dead();
        result
    }

    fn post_recv(&self, qp: &Self::Qp, requests: &mut RecvRequests<'_>) -> Result {
        let result = qp.kernel()?.check_open(&self.hca)?.post_receive(requests);
        self.flush_if_dead();
        result
    }

    fn describe_qp(&self, qp: &Self::Qp, details: &mut Details<'_>) -> Result {
        qp.describe(details)
    }
}

impl MulticastOps for IbDevice {
    fn attach_multicast(&self, qp: &Self::Qp, group: &Gid) -> Result {
        let QpControl {
            groups,
            qp: on_card,
            ..
        } = &mut *qp.control.lock();
        groups.attach(on_card, qp.target.port(), group, &self.loose_attaches)
    }

    fn detach_multicast(&self, qp: &Self::Qp, group: &Gid) -> Result {
        qp.control.lock().groups.detach(group)
    }
}
