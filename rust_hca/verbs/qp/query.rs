// SPDX-License-Identifier: GPL-2.0

//! Reads a QP back from the card, for its consumer or for an operator.

use super::object::IbQp;
use crate::{
    hw::qp::{QpContext, State},
    kernel_ext::rdma::{
        access::{Access, Right},
        qp_attr::{AlternatePath, Migration, QpAttr, QpCap, QpState, QpStatus},
        restrack::Details,
    },
    verbs::{address::load_qp_path, provider::IbDevice},
};
use kernel::prelude::*;

fn state_name(state: Option<State>) -> &'static CStr {
    match state {
        Some(State::Reset) => c"RESET",
        Some(State::Init) => c"INIT",
        Some(State::ReadyToReceive) => c"RTR",
        Some(State::ReadyToSend) => c"RTS",
        Some(State::SendDraining) => c"SQ_DRAINING",
        Some(State::SendDrained) => c"SQD",
        Some(State::SendError) => c"SQE",
        Some(State::Error) => c"ERR",
        None => c"UNKNOWN",
    }
}

fn rights(context: &QpContext) -> Access {
    [
        (Right::RemoteRead, context.remote_read()),
        (Right::RemoteWrite, context.remote_write()),
        (Right::RemoteAtomic, context.remote_atomic()),
    ]
    .into_iter()
    .filter(|(_, granted)| *granted)
    .fold(Access::empty(), |all, (right, _)| all | right)
}

impl IbQp {
    fn attributes(&self, device: &IbDevice, context: &QpContext, state: QpState) -> QpAttr {
        let (primary, alternate) = (context.primary(), context.alternate());
        let connected = !self.kind.is_datagram();
        let is_roce = device.roce_port(self.target.port()).is_some();
        QpAttr {
            state: Some(state),
            access: Some(rights(context)),
            pkey_index: Some(primary.pkey_index().into()),
            // The card is told the port only with the next step.
            port: Some(match state {
                QpState::Init => self.target.port(),
                _ => primary.port(),
            }),
            qkey: Some(context.qkey()),
            path: connected.then(|| load_qp_path(&primary, is_roce)),
            alternate: Some(match connected {
                true => AlternatePath {
                    path: load_qp_path(&alternate, is_roce),
                    port: alternate.port(),
                    pkey_index: alternate.pkey_index().into(),
                    timeout: alternate.ack_timeout(),
                },
                false => AlternatePath::default(),
            }),
            migration: Some(match context.migration() {
                QpContext::ARMED => Migration::Armed,
                QpContext::REARM => Migration::Rearm,
                _ => Migration::Migrated,
            }),
            mtu: Some(context.mtu().into()),
            timeout: Some(primary.ack_timeout()),
            retries: Some(context.retries()),
            rnr_retries: Some(context.rnr_retries()),
            min_rnr_timer: Some(context.min_rnr_timer()),
            receive_psn: Some(context.receive_psn()),
            send_psn: Some(context.send_psn()),
            initiator_depth: Some(1 << context.log_initiator_depth()),
            responder_depth: Some(1 << context.log_responder_depth()),
            remote_qp: Some(context.remote_qp()),
            ..QpAttr::default()
        }
    }

    pub(super) fn has_send_error(&self) -> Result<bool> {
        let mut control = self.control.lock();
        control.qp.refresh()?;
        Ok(control.state() == QpState::SendError)
    }

    pub(super) fn query(&self, device: &IbDevice) -> Result<QpStatus> {
        let granted = self.shape.granted;
        let mut status = QpStatus {
            attr: QpAttr::default(),
            draining: false,
            cap: match self.kernel() {
                Ok(_) => granted,
                // The provider fills in the send side, which only it knows.
                Err(_) => QpCap {
                    max_recv_wr: granted.max_recv_wr,
                    max_recv_sge: granted.max_recv_sge,
                    ..QpCap::default()
                },
            },
            options: self.options,
            signal_all: self.signal_all,
        };

        let mut control = self.control.lock();
        let before = control.state();
        if let Some(context) = control.qp.refresh()? {
            self.follow_with_port(&device.hca, &mut control, before);
            status.attr = self.attributes(device, &context, control.state());
            status.draining = control.qp.state() == State::SendDraining;
        }
        Ok(status)
    }

    pub(super) fn describe(&self, details: &mut Details<'_>) -> Result {
        let control = self.control.lock();
        details.number(c"hw_qpn", control.qp.number())?;
        details.number(c"send_cqn", self.relations.send_cq)?;
        details.number(c"recv_cqn", self.relations.receive_cq)?;
        details.number(c"sq_entries", self.shape.send.entries)?;
        details.number(
            c"rq_entries",
            self.shape.receive.map_or(0, |ring| ring.entries),
        )?;
        if let Ok(queues) = self.kernel() {
            queues.describe(details)?;
        }

        let context = match control.qp.read_context() {
            Ok(Some(context)) => context,
            Ok(None) => return details.text(c"hw_state", state_name(Some(State::Reset))),
            Err(_) => return details.text(c"hw_state", state_name(None)),
        };
        details.text(c"hw_state", state_name(State::decode(context.state())))?;
        details.number(c"uar", context.uar())?;
        details.number(c"hw_sq_counter", context.send_counter().into())?;
        details.number(c"hw_rq_counter", context.receive_counter().into())
    }
}
