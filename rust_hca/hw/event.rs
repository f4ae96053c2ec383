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
    #[doc(alias = "mlx4_eq_context")]
    struct EqContext[0x40] {
        #[doc(alias = "flags")]
        state: u32 = 0x00[11:8];
        #[doc(alias = "log_eq_size")]
        log_entries: u8 = 0x0c;
        #[doc(alias = "intr")]
        vector: u8 = 0x17;
        /// Counted from the card's page size.
        log_page_size: u8 = 0x18;
        #[doc(alias("mtt_base_addr_h", "mtt_base_addr_l"))]
        mtt_address: u64 = 0x18[39:0];
    }

    /// An event. In a 64-byte entry it is the second half.
    #[doc(alias = "mlx4_eqe")]
    struct Eqe[0x20] {
        #[doc(alias = "type")]
        kind: u8 = 0x01;
        subtype: u8 = 0x03;
        #[doc(alias("cqn", "qpn", "srqn"))]
        object: u32 = 0x04[23:0];

        token: u16 = 0x06;
        status: u8 = 0x0f;
        #[doc(alias = "out_param")]
        output: u64 = 0x10;

        #[doc(alias = "syndrome")]
        cq_syndrome: u8 = 0x0f;
        #[doc(alias = "port_change")]
        link_port: u8 = 0x0c[7:4];
        #[doc(alias = "current_temperature")]
        temperature: u16 = 0x04;
        #[doc(alias = "warning_threshold")]
        temperature_threshold: u16 = 0x06;

        #[doc(alias("port_mgmt_change", "bad_cable"))]
        port: u8 = 0x07;
        #[doc(alias("changed_attr", "MLX4_EQ_PORT_INFO_GID_PFX_CHANGE_MASK"))]
        prefix_changed: bool = 0x0c[1];
        #[doc(alias("changed_attr", "MLX4_EQ_PORT_INFO_LID_CHANGE_MASK"))]
        lid_changed: bool = 0x0c[2];
        #[doc(alias("changed_attr", "MLX4_EQ_PORT_INFO_CLIENT_REREG_MASK"))]
        reregister: bool = 0x0c[3];
        #[doc(alias = "sl2vl_table")]
        sl_to_vl: u64 = 0x08;
    }
}

impl EqContext {
    #[doc(alias = "MLX4_EQ_STATE_ARMED")]
    pub(crate) const ARMED: u32 = 9;

    pub(crate) fn set_translation(&mut self, translation: Translation) -> Result<&mut Self> {
        Ok(self
            .set_log_page_size(translation.queue_page_size())
            .set_mtt_address(translation.address.fit()?))
    }
}

/// The doorbell value that hands back the entries before `consumed`. `arm` asks for an interrupt.
pub(crate) fn doorbell(consumed: u32, arm: bool) -> u32 {
    #[doc(alias = "req_not")]
    const ARM_BIT: u32 = 31;
    (u32::from(arm) << ARM_BIT) | (consumed & 0xff_ffff)
}

/// What can happen to a QP.
#[derive(Clone, Copy)]
pub(crate) enum QpEventType {
    #[doc(alias = "MLX4_EVENT_TYPE_PATH_MIG")]
    PathMigrated,
    #[doc(alias = "MLX4_EVENT_TYPE_COMM_EST")]
    CommunicationEstablished,
    #[doc(alias = "MLX4_EVENT_TYPE_SQ_DRAINED")]
    SendQueueDrained,
    #[doc(alias = "MLX4_EVENT_TYPE_SRQ_QP_LAST_WQE")]
    LastWqeReached,
    #[doc(alias = "MLX4_EVENT_TYPE_WQ_CATAS_ERROR")]
    Fatal,
    #[doc(alias = "MLX4_EVENT_TYPE_PATH_MIG_FAILED")]
    PathMigrationFailed,
    #[doc(alias = "MLX4_EVENT_TYPE_WQ_INVAL_REQ_ERROR")]
    InvalidRequest,
    #[doc(alias = "MLX4_EVENT_TYPE_WQ_ACCESS_ERROR")]
    AccessViolation,
}

/// What can happen to a shared receive queue.
#[derive(Clone, Copy)]
pub(crate) enum SrqEventType {
    #[doc(alias = "MLX4_EVENT_TYPE_SRQ_LIMIT")]
    LimitReached,
    #[doc(alias = "MLX4_EVENT_TYPE_SRQ_CATAS_ERROR")]
    Fatal,
}

/// What can happen to a port.
#[derive(Clone, Copy)]
pub(crate) enum PortChange {
    #[doc(alias = "MLX4_PORT_CHANGE_SUBTYPE_ACTIVE")]
    Active,
    #[doc(alias = "MLX4_PORT_CHANGE_SUBTYPE_DOWN")]
    Down,
    #[doc(alias = "MLX4_DEV_PMC_SUBTYPE_PORT_INFO")]
    Info {
        lid: bool,
        prefix: bool,
        reregister: bool,
    },
    #[doc(alias = "MLX4_DEV_PMC_SUBTYPE_GUID_INFO")]
    Guids,
    #[doc(alias = "MLX4_DEV_PMC_SUBTYPE_PKEY_TABLE")]
    Pkeys,
    #[doc(alias = "MLX4_DEV_PMC_SUBTYPE_SL_TO_VL_MAP")]
    SlToVl(u64),
}

/// The end of a command that completes by event.
#[derive(Clone, Copy)]
pub(crate) struct CommandAnswer {
    pub(crate) token: u16,
    pub(crate) status: Status,
    pub(crate) output: u64,
}

/// A decoded [`Eqe`] that is no completion of a CQ or of a command.
pub(crate) enum Event {
    Qp(u32, QpEventType),
    Srq(u32, SrqEventType),
    #[doc(alias = "MLX4_EVENT_TYPE_CQ_ERROR")]
    CqError {
        cq: u32,
        overrun: bool,
    },
    Port(u8, PortChange),
    /// Firmware has a request of its own, which GET_OP_REQ fetches.
    #[doc(alias = "MLX4_EVENT_TYPE_OP_REQUIRED")]
    FirmwareRequest,
    #[doc(alias = "MLX4_FATAL_WARNING_SUBTYPE_WARMING")]
    Overheated {
        celsius: u16,
        threshold: u16,
    },
    #[doc(alias = "MLX4_RECOVERABLE_ERROR_EVENT_SUBTYPE_BAD_CABLE")]
    #[doc(alias = "MLX4_RECOVERABLE_ERROR_EVENT_SUBTYPE_UNSUPPORTED_CABLE")]
    BadCable {
        port: u8,
    },
    #[doc(alias = "MLX4_EVENT_TYPE_EQ_OVERFLOW")]
    QueueOverflow,
    Unknown,
}

#[doc(alias = "MLX4_EVENT_TYPE_COMP")]
const COMPLETION: u8 = 0x00;
#[doc(alias = "MLX4_EVENT_TYPE_PATH_MIG")]
const PATH_MIGRATED: u8 = 0x01;
#[doc(alias = "MLX4_EVENT_TYPE_COMM_EST")]
const COMMUNICATION_ESTABLISHED: u8 = 0x02;
#[doc(alias = "MLX4_EVENT_TYPE_SQ_DRAINED")]
const SEND_QUEUE_DRAINED: u8 = 0x03;
#[doc(alias = "MLX4_EVENT_TYPE_CQ_ERROR")]
const CQ_ERROR: u8 = 0x04;
#[doc(alias = "MLX4_EVENT_TYPE_WQ_CATAS_ERROR")]
const QP_FATAL: u8 = 0x05;
#[doc(alias = "MLX4_EVENT_TYPE_EEC_CATAS_ERROR")]
const EE_CONTEXT_FATAL: u8 = 0x06;
#[doc(alias = "MLX4_EVENT_TYPE_PATH_MIG_FAILED")]
const PATH_MIGRATION_FAILED: u8 = 0x07;
#[doc(alias = "MLX4_EVENT_TYPE_PORT_CHANGE")]
const LINK_CHANGE: u8 = 0x09;
#[doc(alias = "MLX4_EVENT_TYPE_CMD")]
const COMMAND: u8 = 0x0a;
#[doc(alias = "MLX4_EVENT_TYPE_ECC_DETECT")]
const ECC_ERROR: u8 = 0x0e;
#[doc(alias = "MLX4_EVENT_TYPE_EQ_OVERFLOW")]
const QUEUE_OVERFLOW: u8 = 0x0f;
#[doc(alias = "MLX4_EVENT_TYPE_WQ_INVAL_REQ_ERROR")]
const INVALID_REQUEST: u8 = 0x10;
#[doc(alias = "MLX4_EVENT_TYPE_WQ_ACCESS_ERROR")]
const ACCESS_VIOLATION: u8 = 0x11;
#[doc(alias = "MLX4_EVENT_TYPE_SRQ_CATAS_ERROR")]
const SRQ_FATAL: u8 = 0x12;
#[doc(alias = "MLX4_EVENT_TYPE_SRQ_QP_LAST_WQE")]
const LAST_WQE_REACHED: u8 = 0x13;
#[doc(alias = "MLX4_EVENT_TYPE_SRQ_LIMIT")]
const SRQ_LIMIT: u8 = 0x14;
#[doc(alias = "MLX4_EVENT_TYPE_COMM_CHANNEL")]
const VIRTUAL_FUNCTION_MESSAGE: u8 = 0x18;
#[doc(alias = "MLX4_EVENT_TYPE_OP_REQUIRED")]
const FIRMWARE_REQUEST: u8 = 0x1a;
#[doc(alias = "MLX4_EVENT_TYPE_FATAL_WARNING")]
const FATAL_WARNING: u8 = 0x1b;
#[doc(alias = "MLX4_EVENT_TYPE_FLR_EVENT")]
const FUNCTION_RESET: u8 = 0x1c;
#[doc(alias = "MLX4_EVENT_TYPE_PORT_MNG_CHG_EVENT")]
const PORT_MANAGEMENT: u8 = 0x1d;
#[doc(alias = "MLX4_EVENT_TYPE_RECOVERABLE_ERROR_EVENT")]
const RECOVERABLE_ERROR: u8 = 0x3e;

impl Eqe {
    /// Enough of an entry for [`Self::completed_cq`], as it lies in memory.
    #[inline(always)]
    pub(crate) fn from_start(start: [u32; 2]) -> Self {
        let mut bytes = [0; Self::SIZE];
        bytes[..size_of_val(&start)].copy_from_slice(start.as_bytes());
        Self::from_bytes(bytes)
    }

    #[inline(always)]
    pub(crate) fn completed_cq(&self) -> Option<u32> {
        (self.kind() == COMPLETION).then(|| self.object())
    }

    #[inline(always)]
    pub(crate) fn command_answer(&self) -> Option<CommandAnswer> {
        (self.kind() == COMMAND).then(|| CommandAnswer {
            token: self.token(),
            status: Status(self.status()),
            output: self.output(),
        })
    }

    pub(crate) fn decode(&self) -> Event {
        let qp = |event| Event::Qp(self.object(), event);
        let managed = |change| Event::Port(self.port(), change);

        match (self.kind(), self.subtype()) {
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
    #[doc(alias = "MLX4_ASYNC_EVENT_MASK")]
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
    route(kinds, number | UNMAP)
}
