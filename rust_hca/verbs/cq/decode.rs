// SPDX-License-Identifier: GPL-2.0

//! What a completion entry means to a consumer.

use crate::{
    device::queues::Completion,
    hw::{
        cq::{syndrome, Cqe},
        wqe::opcode,
    },
    kernel_ext::rdma::{
        completion::{
            LinkSource, Received, RecvOpcode, SendOpcode, WcEntry, WcError, WorkCompletion,
        },
        posted::Posted,
    },
};

/// The end of a request that the card will never look at.
pub(super) const FLUSHED: WorkCompletion = WorkCompletion::Failed {
    error: WcError::Flushed,
    vendor_code: syndrome::FLUSHED as u32,
};

/// Each outcome has a call of its own, which then writes only the fields that it has. Most sends
/// need no more of their `entry` than its `end`.
#[inline(always)]
pub(super) fn report(
    completion: WcEntry<'_, '_>,
    request: Posted,
    (entry, end): (Completion<'_>, &Cqe),
    is_roce: bool,
) {
    if !end.is_send() {
        if let Some(message) = received(&entry.read(), is_roce) {
            return completion.report(request, &message);
        }
    } else if let Some(send) = sent(entry, end.opcode()) {
        return completion.report(request, &send);
    }
    let (error, vendor_code) = failure(entry);
    completion.report(request, &WorkCompletion::Failed { error, vendor_code });
}

#[cold]
#[inline(never)]
fn failure(entry: Completion<'_>) -> (WcError, u32) {
    let entry = entry.read();
    if entry.opcode() != Cqe::ERROR {
        return (WcError::General, entry.opcode().into());
    }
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
    (error, entry.vendor_syndrome().into())
}

/// What a send's completion says, apart from the length of a read.
#[derive(Clone, Copy)]
struct Sent {
    operation: SendOpcode,
    with_immediate: bool,
    length: u8,
}

impl Sent {
    const fn of(code: u8) -> Option<Self> {
        const ATOMIC_SIZE: u8 = 8;

        let (operation, length) = match code {
            opcode::SEND | opcode::SEND_IMMEDIATE | opcode::SEND_INVALIDATE => {
                (SendOpcode::Send, 0)
            }
            opcode::WRITE | opcode::WRITE_IMMEDIATE => (SendOpcode::Write, 0),
            opcode::READ => (SendOpcode::Read, 0),
            opcode::COMPARE_SWAP => (SendOpcode::CompareSwap, ATOMIC_SIZE),
            opcode::FETCH_ADD => (SendOpcode::FetchAdd, ATOMIC_SIZE),
            opcode::MASKED_COMPARE_SWAP => (SendOpcode::MaskedCompareSwap, ATOMIC_SIZE),
            opcode::MASKED_FETCH_ADD => (SendOpcode::MaskedFetchAdd, ATOMIC_SIZE),
            opcode::SEGMENTED_SEND => (SendOpcode::Segmented, 0),
            opcode::FAST_REGISTER => (SendOpcode::Register, 0),
            opcode::LOCAL_INVALIDATE => (SendOpcode::LocalInvalidate, 0),
            _ => return None,
        };
        Some(Self {
            operation,
            with_immediate: matches!(code, opcode::SEND_IMMEDIATE | opcode::WRITE_IMMEDIATE),
            length,
        })
    }
}

/// By opcode. The kernel is built without jump tables, so a `match` would be a chain of branches.
static SENT: [Option<Sent>; 32] = {
    let mut table = [None; 32];
    let mut code = 0;
    while code < table.len() {
        table[code] = Sent::of(code as u8);
        code += 1;
    }
    table
};

#[inline(always)]
fn sent(entry: Completion<'_>, code: u8) -> Option<WorkCompletion> {
    let sent = SENT.get(usize::from(code))?.as_ref()?;
    Some(WorkCompletion::Sent {
        operation: sent.operation,
        with_immediate: sent.with_immediate,
        length: match code {
            opcode::READ => entry.read().length(),
            _ => sent.length.into(),
        },
    })
}

#[inline(always)]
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
