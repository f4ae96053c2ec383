// SPDX-License-Identifier: GPL-2.0

//! What a completion entry means to a consumer.

use crate::{
    hw::{
        cq::{syndrome, Cqe},
        wqe::opcode,
    },
    kernel_ext::rdma::completion::{Arrival, Failure, Outcome, Received, Sent},
};

/// The end of a request that the card will never look at.
pub(super) const FLUSHED: Outcome = Outcome::Failed {
    failure: Failure::Flushed,
    vendor_code: syndrome::FLUSHED as u32,
};

#[inline]
pub(super) fn outcome(entry: &Cqe) -> Outcome {
    let known = match entry.opcode() {
        Cqe::ERROR => Some(failed(entry)),
        _ if entry.is_send() => sent(entry),
        _ => received(entry),
    };
    known.unwrap_or_else(|| Outcome::Failed {
        failure: Failure::General,
        vendor_code: entry.opcode().into(),
    })
}

#[cold]
fn failed(entry: &Cqe) -> Outcome {
    let failure = match entry.syndrome() {
        syndrome::LOCAL_LENGTH => Failure::LocalLength,
        syndrome::LOCAL_OPERATION => Failure::LocalOperation,
        syndrome::LOCAL_PROTECTION => Failure::LocalProtection,
        syndrome::FLUSHED => Failure::Flushed,
        syndrome::WINDOW_BIND => Failure::WindowBind,
        syndrome::BAD_RESPONSE => Failure::BadResponse,
        syndrome::LOCAL_ACCESS => Failure::LocalAccess,
        syndrome::REMOTE_INVALID_REQUEST => Failure::RemoteInvalidRequest,
        syndrome::REMOTE_ACCESS => Failure::RemoteAccess,
        syndrome::REMOTE_OPERATION => Failure::RemoteOperation,
        syndrome::RETRIES_EXCEEDED => Failure::RetriesExceeded,
        syndrome::RNR_RETRIES_EXCEEDED => Failure::RnrRetriesExceeded,
        syndrome::REMOTE_ABORT => Failure::RemoteAbort,
        _ => Failure::General,
    };
    Outcome::Failed {
        failure,
        vendor_code: entry.vendor_syndrome().into(),
    }
}

#[inline]
fn sent(entry: &Cqe) -> Option<Outcome> {
    const ATOMIC_SIZE: u32 = 8;

    let (operation, length) = match entry.opcode() {
        opcode::SEND | opcode::SEND_IMMEDIATE | opcode::SEND_INVALIDATE => (Sent::Send, 0),
        opcode::WRITE | opcode::WRITE_IMMEDIATE => (Sent::Write, 0),
        opcode::READ => (Sent::Read, entry.length()),
        opcode::COMPARE_SWAP => (Sent::CompareSwap, ATOMIC_SIZE),
        opcode::FETCH_ADD => (Sent::FetchAdd, ATOMIC_SIZE),
        opcode::MASKED_COMPARE_SWAP => (Sent::MaskedCompareSwap, ATOMIC_SIZE),
        opcode::MASKED_FETCH_ADD => (Sent::MaskedFetchAdd, ATOMIC_SIZE),
        opcode::SEGMENTED_SEND => (Sent::Segmented, 0),
        opcode::FAST_REGISTER => (Sent::Register, 0),
        opcode::LOCAL_INVALIDATE => (Sent::LocalInvalidate, 0),
        _ => return None,
    };
    Some(Outcome::Sent {
        operation,
        with_immediate: matches!(
            entry.opcode(),
            opcode::SEND_IMMEDIATE | opcode::WRITE_IMMEDIATE
        ),
        length,
    })
}

#[inline]
fn received(entry: &Cqe) -> Option<Outcome> {
    let arrival = match entry.opcode() {
        Cqe::RECEIVED_SEND => Arrival::Send,
        Cqe::RECEIVED_SEND_IMMEDIATE => Arrival::SendWithImmediate(entry.immediate()),
        Cqe::RECEIVED_SEND_INVALIDATE => Arrival::SendWithInvalidate(entry.immediate()),
        Cqe::RECEIVED_WRITE_IMMEDIATE => Arrival::WriteWithImmediate(entry.immediate()),
        _ => return None,
    };
    Some(Outcome::Received(Received {
        arrival,
        length: entry.length(),
        source_qp: entry.source_qp(),
        source_lid: entry.source_lid(),
        service_level: entry.service_level(),
        path_bits: entry.path_bits(),
        pkey_index: entry.pkey_index(),
        has_global_header: entry.has_global_header(),
        checksum_ok: entry.checksum_ok(),
    }))
}
