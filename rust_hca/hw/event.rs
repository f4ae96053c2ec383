// SPDX-License-Identifier: GPL-2.0

//! Event queues and their entries.

use super::{
    capabilities::Capabilities,
    command::{Command, Opcode, Status},
    layout::{layout, Fit},
    translation::Translation,
};
use kernel::prelude::*;

layout! {
    /// The input of SW2HW_EQ.
    struct EqContext[0x40] {
        state: u32 = 0x00[11:8];
        log_entries: u8 = 0x0c;
        vector: u8 = 0x17;
        /// Counted from the card's page size.
        log_page_size: u8 = 0x18;
        mtt_address: u64 = 0x18[39:0];
    }

    /// An event. In a 64-byte entry it is the second half.
    struct Eqe[0x20] {
        kind: u8 = 0x01;
        subtype: u8 = 0x03;
        object: u32 = 0x04[23:0];

        token: u16 = 0x06;
        status: u8 = 0x0f;
        output: u64 = 0x10;

        cq_syndrome: u8 = 0x0f;
        link_port: u8 = 0x0c[7:4];
        temperature: u16 = 0x04;
        temperature_threshold: u16 = 0x06;

        port: u8 = 0x07;
        prefix_changed: bool = 0x0c[1];
        lid_changed: bool = 0x0c[2];
        reregister: bool = 0x0c[3];
        sl_to_vl: u64 = 0x08;
    }
}

impl EqContext {
    pub(crate) const ARMED: u32 = 9;

    pub(crate) fn set_translation(&mut self, translation: Translation) -> Result<&mut Self> {
        Ok(self
            .set_log_page_size(translation.queue_page_size())
            .set_mtt_address(translation.address.fit()?))
    }
}

/// The doorbell value that hands back the entries before `consumed`, and asks for an interrupt.
pub(crate) fn doorbell(consumed: u32) -> u32 {
    const ARM: u32 = 1 << 31;
    ARM | (consumed & 0xff_ffff)
}

/// What can happen to a QP.
#[derive(Clone, Copy)]
pub(crate) enum QpEventType {
    PathMigrated,
    CommunicationEstablished,
    SendQueueDrained,
    LastWqeReached,
    Fatal,
    PathMigrationFailed,
    InvalidRequest,
    AccessViolation,
}

/// What can happen to a shared receive queue.
#[derive(Clone, Copy)]
pub(crate) enum SrqEventType {
    LimitReached,
    Fatal,
}

/// What can happen to a port.
#[derive(Clone, Copy)]
pub(crate) enum PortChange {
    Active,
    Down,
    Info {
        lid: bool,
        prefix: bool,
        reregister: bool,
    },
    Guids,
    Pkeys,
    SlToVl(u64),
}

/// A decoded [`Eqe`].
pub(crate) enum Event {
    Completion {
        cq: u32,
    },
    Command {
        token: u16,
        status: Status,
        output: u64,
    },
    Qp(u32, QpEventType),
    Srq(u32, SrqEventType),
    CqError {
        cq: u32,
        overrun: bool,
    },
    Port(u8, PortChange),
    /// Firmware has a request of its own, which GET_OP_REQ fetches.
    FirmwareRequest,
    Overheated {
        celsius: u16,
        threshold: u16,
    },
    BadCable {
        port: u8,
    },
    QueueOverflow,
    Unknown,
}

const COMPLETION: u8 = 0x00;
const PATH_MIGRATED: u8 = 0x01;
const COMMUNICATION_ESTABLISHED: u8 = 0x02;
const SEND_QUEUE_DRAINED: u8 = 0x03;
const CQ_ERROR: u8 = 0x04;
const QP_FATAL: u8 = 0x05;
const EE_CONTEXT_FATAL: u8 = 0x06;
const PATH_MIGRATION_FAILED: u8 = 0x07;
const LINK_CHANGE: u8 = 0x09;
const COMMAND: u8 = 0x0a;
const ECC_ERROR: u8 = 0x0e;
const QUEUE_OVERFLOW: u8 = 0x0f;
const INVALID_REQUEST: u8 = 0x10;
const ACCESS_VIOLATION: u8 = 0x11;
const SRQ_FATAL: u8 = 0x12;
const LAST_WQE_REACHED: u8 = 0x13;
const SRQ_LIMIT: u8 = 0x14;
const VIRTUAL_FUNCTION_MESSAGE: u8 = 0x18;
const FIRMWARE_REQUEST: u8 = 0x1a;
const FATAL_WARNING: u8 = 0x1b;
const FUNCTION_RESET: u8 = 0x1c;
const PORT_MANAGEMENT: u8 = 0x1d;
const RECOVERABLE_ERROR: u8 = 0x3e;

impl Eqe {
    /// The word with the ownership bit.
    pub(crate) const OWNER_OFFSET: usize = 0x1c;
    /// The card flips this bit on each pass through the queue, starting with 0.
    pub(crate) const OWNER_BIT: u32 = 0x80;

    pub(crate) fn decode(&self) -> Event {
        let qp = |event| Event::Qp(self.object(), event);
        let managed = |change| Event::Port(self.port(), change);

        match (self.kind(), self.subtype()) {
            (COMPLETION, _) => Event::Completion { cq: self.object() },
            (COMMAND, _) => Event::Command {
                token: self.token(),
                status: Status(self.status()),
                output: self.output(),
            },
            (PATH_MIGRATED, _) => qp(QpEventType::PathMigrated),
            (COMMUNICATION_ESTABLISHED, _) => qp(QpEventType::CommunicationEstablished),
            (SEND_QUEUE_DRAINED, _) => qp(QpEventType::SendQueueDrained),
            (LAST_WQE_REACHED, _) => qp(QpEventType::LastWqeReached),
            (QP_FATAL, _) => qp(QpEventType::Fatal),
            (PATH_MIGRATION_FAILED, _) => qp(QpEventType::PathMigrationFailed),
            (INVALID_REQUEST, _) => qp(QpEventType::InvalidRequest),
            (ACCESS_VIOLATION, _) => qp(QpEventType::AccessViolation),
            (SRQ_LIMIT, _) => Event::Srq(self.object(), SrqEventType::LimitReached),
            (SRQ_FATAL, _) => Event::Srq(self.object(), SrqEventType::Fatal),
            (CQ_ERROR, _) => Event::CqError {
                cq: self.object(),
                overrun: self.cq_syndrome() == 1,
            },
            (LINK_CHANGE, 1) => Event::Port(self.link_port(), PortChange::Down),
            (LINK_CHANGE, _) => Event::Port(self.link_port(), PortChange::Active),
            (PORT_MANAGEMENT, 0x14) => managed(PortChange::Guids),
            (PORT_MANAGEMENT, 0x15) => managed(PortChange::Info {
                lid: self.lid_changed(),
                prefix: self.prefix_changed(),
                reregister: self.reregister(),
            }),
            (PORT_MANAGEMENT, 0x16) => managed(PortChange::Pkeys),
            (PORT_MANAGEMENT, 0x17) => managed(PortChange::SlToVl(self.sl_to_vl())),
            (FIRMWARE_REQUEST, _) => Event::FirmwareRequest,
            (FATAL_WARNING, 0) => Event::Overheated {
                celsius: self.temperature(),
                threshold: self.temperature_threshold(),
            },
            (RECOVERABLE_ERROR, 1 | 2) => Event::BadCable { port: self.port() },
            (QUEUE_OVERFLOW, _) => Event::QueueOverflow,
            _ => Event::Unknown,
        }
    }
}

/// The kinds of event, one bit each, that go to the asynchronous queue.
pub(crate) fn asynchronous_kinds(capabilities: &Capabilities) -> u64 {
    const ALWAYS: &[u8] = &[
        PATH_MIGRATED,
        COMMUNICATION_ESTABLISHED,
        SEND_QUEUE_DRAINED,
        CQ_ERROR,
        QP_FATAL,
        EE_CONTEXT_FATAL,
        PATH_MIGRATION_FAILED,
        LINK_CHANGE,
        COMMAND,
        ECC_ERROR,
        INVALID_REQUEST,
        ACCESS_VIOLATION,
        SRQ_FATAL,
        LAST_WQE_REACHED,
        SRQ_LIMIT,
        VIRTUAL_FUNCTION_MESSAGE,
        FIRMWARE_REQUEST,
        FATAL_WARNING,
        FUNCTION_RESET,
    ];

    let optional = (u64::from(capabilities.port_management_events()) << PORT_MANAGEMENT)
        | (u64::from(capabilities.recoverable_error_events()) << RECOVERABLE_ERROR);
    ALWAYS
        .iter()
        .fold(optional, |mask, kind| mask | (1 << kind))
}

pub(crate) fn create_queue(number: u32, context: &EqContext) -> Command<'_> {
    Command::new(Opcode::Sw2HwEq)
        .input_modifier(number)
        .mailbox(context.as_bytes())
}

pub(crate) fn destroy_queue(number: u32) -> Command<'static> {
    const NO_OUTPUT: u8 = 1;
    Command::new(Opcode::Hw2SwEq)
        .opcode_modifier(NO_OUTPUT)
        .input_modifier(number)
        .closing()
}

/// Sends `kinds` of event to queue `number`.
pub(crate) fn route(kinds: u64, number: u32) -> Command<'static> {
    Command::new(Opcode::MapEq)
        .immediate(kinds)
        .input_modifier(number)
}

pub(crate) fn unroute(kinds: u64, number: u32) -> Command<'static> {
    const UNMAP: u32 = 1 << 31;
    route(kinds, number | UNMAP).closing()
}
