// SPDX-License-Identifier: GPL-2.0

//! What a completion entry means to a consumer.

use crate::{
    hw::{
        cq::{syndrome, Cqe},
        wqe::opcode,
    },
    kernel_ext::rdma::completion::{
        LinkSource, Received, RecvOpcode, SendOpcode, WcError, WorkCompletion,
    },
};

/// The end of a request that the card will never look at.
pub(super) const FLUSHED: WorkCompletion = WorkCompletion::Failed {
    error: WcError::Flushed,
    vendor_code: syndrome::FLUSHED as u32,
};

#[inline]
pub(super) fn outcome(entry: &Cqe, is_roce: bool) -> WorkCompletion {
    let known = match entry.opcode() {
        Cqe::ERROR => Some(failed(entry)),
        _ if entry.is_send() => sent(entry),
        _ => received(entry, is_roce),
    };
    known.unwrap_or_else(|| WorkCompletion::Failed {
        error: WcError::General,
        vendor_code: entry.opcode().into(),
    })
}

#[cold]
fn failed(entry: &Cqe) -> WorkCompletion {
    let error = match entry.syndrome() {
        syndrome::LOCAL_LENGTH => WcError::LocalLength,
        syndrome::LOCAL_OPERATION => WcError::LocalOperation,
        syndrome::LOCAL_PROTECTION => WcError::LocalProtection,
        syndrome::FLUSHED => WcError::Flushed,
        syndrome::WINDOW_BIND => WcError::WindowBind,
        syndrome::BAD_RESPONSE => WcError::BadResponse,
        syndrome::LOCAL_ACCESS => WcError::LocalAccess,
        syndrome::REMOTE_INVALID_REQUEST => WcError::RemoteInvalidRequest,
        syndrome::REMOTE_ACCESS => WcError::RemoteAccess,
        syndrome::REMOTE_OPERATION => WcError::RemoteOperation,
        syndrome::RETRIES_EXCEEDED => WcError::RetriesExceeded,
        syndrome::RNR_RETRIES_EXCEEDED => WcError::RnrRetriesExceeded,
        syndrome::REMOTE_ABORT => WcError::RemoteAbort,
        _ => WcError::General,
    };
    WorkCompletion::Failed {
        error,
        vendor_code: entry.vendor_syndrome().into(),
    }
}

#[inline]
fn sent(entry: &Cqe) -> Option<WorkCompletion> {
    const ATOMIC_SIZE: u32 = 8;

    let (operation, length) = match entry.opcode() {
        opcode::SEND | opcode::SEND_IMMEDIATE | opcode::SEND_INVALIDATE => (SendOpcode::Send, 0),
        opcode::WRITE | opcode::WRITE_IMMEDIATE => (SendOpcode::Write, 0),
        opcode::READ => (SendOpcode::Read, entry.length()),
        opcode::COMPARE_SWAP => (SendOpcode::CompareSwap, ATOMIC_SIZE),
        opcode::FETCH_ADD => (SendOpcode::FetchAdd, ATOMIC_SIZE),
        opcode::MASKED_COMPARE_SWAP => (SendOpcode::MaskedCompareSwap, ATOMIC_SIZE),
        opcode::MASKED_FETCH_ADD => (SendOpcode::MaskedFetchAdd, ATOMIC_SIZE),
        opcode::SEGMENTED_SEND => (SendOpcode::Segmented, 0),
        opcode::FAST_REGISTER => (SendOpcode::Register, 0),
        opcode::LOCAL_INVALIDATE => (SendOpcode::LocalInvalidate, 0),
        _ => return None,
    };
    Some(WorkCompletion::Sent {
        operation,
        with_immediate: matches!(
            entry.opcode(),
            opcode::SEND_IMMEDIATE | opcode::WRITE_IMMEDIATE
        ),
        length,
    })
}

#[inline]
fn received(entry: &Cqe, is_roce: bool) -> Option<WorkCompletion> {
    let operation = match entry.opcode() {
        Cqe::RECEIVED_SEND => RecvOpcode::Send,
        Cqe::RECEIVED_SEND_IMMEDIATE => RecvOpcode::SendWithImmediate(entry.immediate()),
        Cqe::RECEIVED_SEND_INVALIDATE => RecvOpcode::SendWithInvalidate(entry.immediate()),
        Cqe::RECEIVED_WRITE_IMMEDIATE => RecvOpcode::WriteWithImmediate(entry.immediate()),
        _ => return None,
    };
    let source = match is_roce {
        true => LinkSource::Ethernet {
            mac: entry.source_mac(),
            vlan: entry.has_customer_tag().then(|| entry.vlan_tag() & 0xfff),
        },
        false => LinkSource::InfiniBand {
            lid: entry.source_lid(),
            checksum_ok: entry.checksum_ok(),
        },
    };
    Some(WorkCompletion::Received(Received {
        operation,
        length: entry.length(),
        source_qp: entry.source_qp(),
        source,
        // A priority has one bit less.
        service_level: entry.service_level() >> u8::from(is_roce),
        path_bits: entry.path_bits(),
        pkey_index: entry.pkey_index(),
        has_global_header: entry.has_global_header(),
    }))
}
