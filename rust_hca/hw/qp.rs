// SPDX-License-Identifier: GPL-2.0

//! QP contexts, and the commands that move a QP between states.

use super::{
    address::QpPath,
    command::{Command, Opcode},
    layout::{layout, Fit},
    translation::Translation,
};
use kernel::prelude::*;

layout! {
    /// The input of a transition, and the reply to QUERY_QP.
    ///
    /// A transition always reads the fields that it requires. It reads an optional field only if
    /// the matching `changes_` bit is set.
    struct QpContext[0x100] {
        changes_alternate_path: bool = 0x00[0];
        /// One bit each for remote read, atomic and write.
        changes_rights: u32 = 0x00[3:1];
        changes_pkey_index: bool = 0x00[4];
        changes_qkey: bool = 0x00[5];
        changes_min_rnr_timer: bool = 0x00[6];
        changes_primary_path: bool = 0x00[7];
        changes_initiator_depth: bool = 0x00[8];
        changes_responder_depth: bool = 0x00[9];
        changes_migration: bool = 0x00[10];
        changes_retries: bool = 0x00[12];
        changes_rnr_retries: bool = 0x00[13];
        changes_ack_timeout: bool = 0x00[14];
        changes_schedule: bool = 0x00[16];
        changes_counter: bool = 0x00[20];

        state: u8 = 0x08[7:4];
        transport: u8 = 0x09;
        migration: u8 = 0x0a[4:3];
        pd: u32 = 0x0c[23:0];
        mtu: u8 = 0x10[7:5];
        log_max_message: u8 = 0x10[4:0];
        /// Both of the next two fields, and the bit above them.
        receive_geometry: u8 = 0x11;
        log_receive_entries: u8 = 0x11[6:3];
        /// Counted from 16 bytes.
        log_receive_stride: u8 = 0x11[2:0];
        log_send_entries: u8 = 0x12[6:3];
        /// Counted from 16 bytes.
        log_send_stride: u8 = 0x12[2:0];
        no_prefetch: bool = 0x10[15];
        may_use_reserved_lkey: bool = 0x10[4];
        uar: u32 = 0x14[23:0];
        number: u32 = 0x18[23:0];
        remote_qp: u32 = 0x1c[23:0];
        primary_bytes: [u8; 0x2c] = 0x20;
        alternate_bytes: [u8; 0x2c] = 0x4c;

        log_ack_interval: u8 = 0x78[7:4];
        log_initiator_depth: u8 = 0x79[7:5];
        retries: u8 = 0x79[2:0];
        rnr_retries: u8 = 0x7a[7:5];
        may_fast_register: bool = 0x78[11];
        send_psn: u32 = 0x80[23:0];
        send_cq: u32 = 0x84[23:0];

        log_responder_depth: u8 = 0x99[7:5];
        remote_read: bool = 0x98[15];
        remote_write: bool = 0x98[14];
        remote_atomic: bool = 0x98[13];
        /// Advertise no end-to-end credits, which a shared queue cannot promise.
        no_credits: bool = 0x98[4];
        min_rnr_timer: u8 = 0x9c[4:0];
        receive_psn: u32 = 0x9c[23:0];
        xrcd: u32 = 0xa0[15:0];
        receive_cq: u32 = 0xa4[23:0];
        doorbell_record: u64 = 0xa8;
        qkey: u32 = 0xb0;
        has_srq: bool = 0xb4[24];
        srq: u32 = 0xb4[23:0];
        receive_counter: u16 = 0xbc;
        send_counter: u16 = 0xbe;
        /// Small messages may be written into their receive descriptor.
        inline_receive: bool = 0xc8[25];
        log_page_size: u8 = 0xd0;
        mtt_address: u64 = 0xd0[39:0];
    }
}

impl QpContext {
    pub(crate) const ALL_RIGHTS: u32 = 0b111;

    pub(crate) const MIGRATED: u8 = 3;
    pub(crate) const REARM: u8 = 1;
    pub(crate) const ARMED: u8 = 0;

    /// The receive geometry of a QP that has no receive queue of its own.
    pub(crate) const NO_RECEIVE_QUEUE: u8 = 0xfc;

    pub(crate) fn primary(&self) -> QpPath {
        QpPath::from_bytes(self.primary_bytes())
    }

    pub(crate) fn alternate(&self) -> QpPath {
        QpPath::from_bytes(self.alternate_bytes())
    }

    pub(crate) fn set_translation(&mut self, translation: Translation) -> Result<&mut Self> {
        Ok(self
            .set_log_page_size(translation.queue_page_size())
            .set_mtt_address(translation.address.fit()?))
    }
}

/// Set in the number of an XRC target, and ignored when the card looks up its context.
pub(crate) const XRC_TARGET_MARK: u32 = 1 << 23;

/// The card's transports.
#[derive(Clone, Copy)]
pub(crate) enum Transport {
    Rc = 0,
    Uc = 1,
    Ud = 3,
    Xrc = 6,
    /// The driver supplies the packet headers.
    Raw = 7,
}

/// The card's QP states.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum State {
    Reset = 0,
    Init = 1,
    ReadyToReceive = 2,
    ReadyToSend = 3,
    SendError = 4,
    SendDrained = 5,
    Error = 6,
    SendDraining = 7,
}

impl State {
    pub(crate) fn decode(code: u8) -> Option<Self> {
        [
            Self::Reset,
            Self::Init,
            Self::ReadyToReceive,
            Self::ReadyToSend,
            Self::SendError,
            Self::SendDrained,
            Self::Error,
            Self::SendDraining,
        ]
        .into_iter()
        .find(|state| *state as u8 == code)
    }
}

/// The command that leads from one state to another, if there is one.
///
/// With `notify_drained`, the step to [`State::SendDrained`] raises an event once it is complete.
pub(crate) fn transition(
    from: State,
    to: State,
    context: &QpContext,
    notify_drained: bool,
) -> Option<Command<'_>> {
    use State::*;

    let opcode = match (from, to) {
        (_, Reset) => return Some(reset(context.number())),
        (_, Error) => Opcode::ToErrQp,
        (Reset, Init) => Opcode::Rst2InitQp,
        (Init, Init) => Opcode::Init2InitQp,
        (Init, ReadyToReceive) => Opcode::Init2RtrQp,
        (ReadyToReceive, ReadyToSend) => Opcode::Rtr2RtsQp,
        (ReadyToSend, ReadyToSend) => Opcode::Rts2RtsQp,
        (ReadyToSend, SendDrained) => Opcode::Rts2SqdQp,
        (SendDrained, ReadyToSend) => Opcode::Sqd2RtsQp,
        (SendDrained, SendDrained) => Opcode::Sqd2SqdQp,
        (SendError, ReadyToSend) => Opcode::Sqerr2RtsQp,
        _ => return None,
    };
    let notify = notify_drained && opcode == Opcode::Rts2SqdQp;
    Some(
        Command::new(opcode)
            .input_modifier(context.number() | (u32::from(notify) << 31))
            .mailbox(context.as_bytes()),
    )
}

/// Takes a QP back from the card, whatever its state.
pub(crate) fn reset(number: u32) -> Command<'static> {
    const WITHOUT_CONTEXT: u8 = 2;
    Command::new(Opcode::ToRstQp)
        .opcode_modifier(WITHOUT_CONTEXT)
        .input_modifier(number)
        .closing()
}

pub(crate) fn query(number: u32) -> Command<'static, QpContext> {
    Command::new(Opcode::QueryQp).input_modifier(number)
}
