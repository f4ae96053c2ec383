// SPDX-License-Identifier: GPL-2.0

//! Work completions, as a driver hands them to a kernel consumer.

use super::{
    super::{bindings, hint::cold_path, net::Mac},
    events::QpHandle,
    posted::{CompletionRoute, Posted},
};
use core::mem::{self, MaybeUninit};
use kernel::prelude::*;

c_enum! {
    /// Why a work request failed.
    enum WcError {
        LocalLength = IB_WC_LOC_LEN_ERR,
        LocalOperation = IB_WC_LOC_QP_OP_ERR,
        LocalProtection = IB_WC_LOC_PROT_ERR,
        Flushed = IB_WC_WR_FLUSH_ERR,
        WindowBind = IB_WC_MW_BIND_ERR,
        BadResponse = IB_WC_BAD_RESP_ERR,
        LocalAccess = IB_WC_LOC_ACCESS_ERR,
        RemoteInvalidRequest = IB_WC_REM_INV_REQ_ERR,
        RemoteAccess = IB_WC_REM_ACCESS_ERR,
        RemoteOperation = IB_WC_REM_OP_ERR,
        RetriesExceeded = IB_WC_RETRY_EXC_ERR,
        RnrRetriesExceeded = IB_WC_RNR_RETRY_EXC_ERR,
        RemoteAbort = IB_WC_REM_ABORT_ERR,
        General = IB_WC_GENERAL_ERR,
    }
}

c_enum! {
    /// What a completed request of a send queue did.
    enum SendOpcode {
        Send = IB_WC_SEND,
        Write = IB_WC_RDMA_WRITE,
        Read = IB_WC_RDMA_READ,
        CompareSwap = IB_WC_COMP_SWAP,
        FetchAdd = IB_WC_FETCH_ADD,
        MaskedCompareSwap = IB_WC_MASKED_COMP_SWAP,
        MaskedFetchAdd = IB_WC_MASKED_FETCH_ADD,
        Segmented = IB_WC_LSO,
        Register = IB_WC_REG_MR,
        LocalInvalidate = IB_WC_LOCAL_INV,
    }
}

/// The operation that consumed a receive request.
#[derive(Clone, Copy)]
pub(crate) enum RecvOpcode {
    Send,
    SendWithImmediate(u32),
    /// With the key that was invalidated.
    SendWithInvalidate(u32),
    WriteWithImmediate(u32),
}

/// What the link layer says of a message.
pub(crate) enum LinkSource {
    InfiniBand { lid: u16, checksum_ok: bool },
    Ethernet { mac: Mac, vlan: Option<u16> },
}

/// A received message and its sender.
pub(crate) struct Received {
    pub(crate) operation: RecvOpcode,
    pub(crate) length: u32,
    pub(crate) source_qp: u32,
    pub(crate) source: LinkSource,
    pub(crate) service_level: u8,
    pub(crate) path_bits: u8,
    pub(crate) pkey_index: u16,
    pub(crate) has_global_header: bool,
}

/// How a work request ended.
pub(crate) enum WorkCompletion {
    Sent {
        operation: SendOpcode,
        with_immediate: bool,
        length: u32,
    },
    Received(Received),
    Failed {
        error: WcError,
        vendor_code: u32,
    },
}

impl WorkCompletion {
    #[inline(always)]
    fn describe(&self, wc: &mut bindings::ib_wc) {
        let flag = |set: bool, flag: u32| if set { flag as c_int } else { 0 };
        match *self {
            Self::Sent {
                operation,
                with_immediate,
                length,
            } => {
                wc.opcode = operation as u32;
                wc.wc_flags = flag(with_immediate, bindings::IB_WC_WITH_IMM);
                wc.byte_len = length;
            }
            Self::Received(ref message) => {
                let (opcode, with, value) = match message.operation {
                    RecvOpcode::Send => (bindings::IB_WC_RECV, 0, 0),
                    RecvOpcode::SendWithImmediate(data) => {
                        (bindings::IB_WC_RECV, bindings::IB_WC_WITH_IMM, data.to_be())
                    }
                    RecvOpcode::SendWithInvalidate(key) => {
                        (bindings::IB_WC_RECV, bindings::IB_WC_WITH_INVALIDATE, key)
                    }
                    RecvOpcode::WriteWithImmediate(data) => (
                        bindings::IB_WC_RECV_RDMA_WITH_IMM,
                        bindings::IB_WC_WITH_IMM,
                        data.to_be(),
                    ),
                };
                wc.opcode = opcode;
                // The immediate data shares this word.
                wc.ex.invalidate_rkey = value;
                wc.wc_flags = with as c_int | flag(message.has_global_header, bindings::IB_WC_GRH);
                match message.source {
                    LinkSource::InfiniBand { lid, checksum_ok } => {
                        wc.wc_flags |= flag(checksum_ok, bindings::IB_WC_IP_CSUM_OK);
                        wc.slid = lid.into();
                    }
                    LinkSource::Ethernet { mac, vlan } => {
                        wc.wc_flags |=
                            (bindings::IB_WC_WITH_SMAC | bindings::IB_WC_WITH_VLAN) as c_int;
                        (wc.smac, wc.vlan_id) = (mac, vlan.unwrap_or(wc.vlan_id));
                    }
                }
                wc.byte_len = message.length;
                wc.src_qp = message.source_qp;
                wc.sl = message.service_level;
                wc.dlid_path_bits = message.path_bits;
                wc.pkey_index = message.pkey_index;
            }
            Self::Failed { error, vendor_code } => {
                wc.status = error as u32;
                wc.vendor_err = vendor_code;
            }
        }
    }
}

/// The consumer's array, which a poll fills from the start.
///
/// # Invariants
///
/// The entries before `free` are initialised.
pub(crate) struct Completions<'a> {
    cq: *mut bindings::ib_cq,
    free: &'a mut [MaybeUninit<bindings::ib_wc>],
}

impl<'a> Completions<'a> {
    #[inline(always)]
    pub(super) fn new(
        cq: *mut bindings::ib_cq,
        free: &'a mut [MaybeUninit<bindings::ib_wc>],
    ) -> Self {
        Self { cq, free }
    }

    /// How many more completions fit.
    #[inline(always)]
    pub(crate) fn room(&self) -> usize {
        self.free.len()
    }

    /// For a call that is out of line, which would otherwise keep `self` from staying in registers.
    #[inline(always)]
    pub(crate) fn lend(&mut self, fill: impl FnOnce(&mut Self)) {
        let mut lent = Self::new(self.cq, mem::take(&mut self.free));
        fill(&mut lent);
        self.free = lent.free;
    }

    /// The next entry, for a completion of `qp`. `None` without room, or if `qp` is being destroyed.
    #[inline(always)]
    pub(crate) fn next_for<'b>(&'b mut self, handle: &'b QpHandle) -> Option<WcEntry<'a, 'b>> {
        let qp = handle.gate.address();
        if qp.is_null() || self.free.is_empty() {
            cold_path();
            return None;
        }
        Some(WcEntry {
            completions: self,
            qp,
            routes: &handle.routes,
        })
    }
}

/// The first free entry of some [`Completions`].
pub(crate) struct WcEntry<'a, 'b> {
    completions: &'b mut Completions<'a>,
    qp: *mut bindings::ib_qp,
    routes: &'b [CompletionRoute; 2],
}

#[cold]
#[inline(never)]
fn warn_of_foreign_completion() {
    kernel::pr_warn_once!("dropped a completion that belongs to another QP or CQ\n");
}

impl WcEntry<'_, '_> {
    /// Hands `request` back. It is lost unless it was posted to this QP or to its SRQ, and that
    /// queue completes into this CQ.
    #[inline(always)]
    pub(crate) fn report(self, request: Posted, completion: &WorkCompletion) {
        let route = CompletionRoute::new(request.queue, self.completions.cq);
        if route != self.routes[0] && route != self.routes[1] {
            return warn_of_foreign_completion();
        }
        let [entry, rest @ ..] = mem::take(&mut self.completions.free) else {
            return;
        };
        let wc = entry.write(bindings::ib_wc {
            qp: self.qp,
            status: bindings::IB_WC_SUCCESS,
            vlan_id: u16::MAX,
            ..Default::default()
        });
        wc.__bindgen_anon_1.wr_id = request.wr_id;
        completion.describe(wc);
        // INVARIANT: Written above.
        self.completions.free = rest;
    }
}
