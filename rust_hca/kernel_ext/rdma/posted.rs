// SPDX-License-Identifier: GPL-2.0

//! Accepted work requests, and where each may complete.
//!
//! A consumer takes a completion's `wr_id` for a pointer, whose type it knows from the CQ and the
//! QP. So a request remembers its queue, and completes nowhere else.

use super::super::bindings;
use core::num::NonZeroU64;
use kernel::sync::atomic::{Atomic, Relaxed};

/// Names a send queue, a receive queue or an SRQ. Unlike its address, it is never used again.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) struct QueueId(NonZeroU64);

impl QueueId {
    pub(super) fn new() -> Self {
        static ISSUED: Atomic<u64> = Atomic::new(0);
        Self(NonZeroU64::MIN.saturating_add(ISSUED.fetch_add(1, Relaxed)))
    }
}

/// A request that a driver has accepted and not yet completed.
///
/// The driver must not hand it to the consumer before it has finished reading the request: from
/// then on the consumer may free it.
pub(crate) struct Posted {
    pub(super) wr_id: u64,
    pub(super) queue: QueueId,
}

/// A queue whose requests complete under some QP, and the CQ that they then complete into.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) struct CompletionRoute {
    queue: QueueId,
    /// The address is enough, since a CQ outlives the QPs that complete into it.
    cq: usize,
}

impl CompletionRoute {
    #[inline]
    pub(super) fn new(queue: QueueId, cq: *mut bindings::ib_cq) -> Self {
        Self {
            queue,
            cq: cq.addr(),
        }
    }
}
