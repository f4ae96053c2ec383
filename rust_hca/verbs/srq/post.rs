// SPDX-License-Identifier: GPL-2.0

//! The kernel's side of a shared receive queue: its requests, by descriptor.

use crate::{
    device::{
        queues::{SrqLayout, SrqRing},
        Hca, QueueSite,
    },
    kernel_ext::{
        rdma::{posted::Posted, request::RecvRequests},
        revoker::ReadSide,
    },
    verbs::scatter::scatter_list,
};
use kernel::{
    new_spinlock_irq,
    prelude::*,
    sync::{Arc, SpinLockIrq},
};

struct SrqRequests {
    ring: SrqRing,
    by_descriptor: KVVec<Option<Posted>>,
    /// How many of them wait for a completion.
    pending: u32,
}

impl SrqRequests {
    fn write(&mut self, reading: ReadSide<'_>, requests: &mut RecvRequests<'_>) -> Result {
        while let Some(request) = requests.front() {
            let index = self.ring.write(reading, scatter_list(request.scatter()?))?;
            let place = self.by_descriptor.get_mut(usize::from(index));
            *place.ok_or(EINVAL)? = Some(request.accept());
            self.pending += 1;
        }
        Ok(())
    }
}

/// A dead card's requests stay in it. As on a live card, they belong to no QP that could flush them.
#[pin_data]
pub(in crate::verbs) struct KernelSrq {
    #[pin]
    requests: SpinLockIrq<SrqRequests>,
}

impl KernelSrq {
    pub(super) fn new(hca: &Hca, layout: SrqLayout) -> Result<Arc<Self>> {
        let mut by_descriptor = KVVec::with_capacity(layout.entries as usize, GFP_KERNEL)?;
        for _ in 0..layout.entries {
            by_descriptor.push_within_capacity(None)?;
        }
        let requests = SrqRequests {
            ring: SrqRing::new(hca, layout)?,
            by_descriptor,
            pending: 0,
        };
        let queue = pin_init!(Self {
            requests <- new_spinlock_irq!(requests, "KernelSrq::requests"),
        });
        Arc::pin_init(queue, GFP_KERNEL)
    }

    pub(super) fn site(&self) -> QueueSite {
        self.requests.lock().ring.site()
    }

    pub(super) fn post(&self, requests: &mut RecvRequests<'_>) -> Result {
        let mut guard = self.requests.lock();
        let (queue, reading) = ReadSide::under(&mut guard);
        let before = queue.pending;
        let result = queue.write(reading, requests);
        if queue.pending != before {
            queue.ring.publish(reading);
        }
        result
    }

    /// Takes the request of descriptor `index`, which the card has consumed, and frees that.
    pub(in crate::verbs) fn retire(&self, index: u16) -> Option<Posted> {
        let mut guard = self.requests.lock();
        let (queue, reading) = ReadSide::under(&mut guard);
        let request = queue.by_descriptor.get_mut(usize::from(index))?.take()?;
        queue.pending -= 1;
        queue.ring.release(reading, index);
        Some(request)
    }

    /// How many requests wait for a completion.
    pub(super) fn pending(&self) -> u32 {
        self.requests.lock().pending
    }
}
