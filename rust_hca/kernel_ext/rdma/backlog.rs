// SPDX-License-Identifier: GPL-2.0

//! The requests of one work queue that wait for their completions.
//!
//! Posting and polling each own one end, so they need no lock in common.

use super::posted::{Posted, QueueId};
use crate::kernel_ext::{hint::cold_path, ordering::InlineAtomic, ring_index::RingIndex};
use kernel::{
    prelude::*,
    sync::{atomic::Atomic, Arc},
};

/// # Invariants
///
/// The slots from `retired` up to `posted` each hold the id of a [`Posted`] of `queue` that was
/// given up. There are `mask + 1` slots, a power of two.
struct Backlog {
    queue: QueueId,
    ids: KVVec<Atomic<u64>>,
    mask: u32,
    /// Written by the [`Poster`].
    posted: Atomic<u32>,
    /// Written by the [`Retirer`].
    retired: Atomic<u32>,
}

impl Backlog {
    /// The oldest request, and the place after the newest.
    #[inline]
    fn ends(&self) -> (RingIndex, RingIndex) {
        let retired = RingIndex(self.retired.load_acquire());
        (retired, RingIndex(self.posted.load_acquire()))
    }

    #[inline]
    fn id(&self, index: RingIndex) -> &Atomic<u64> {
        // SAFETY: By the invariants.
        unsafe { self.ids.get_unchecked((index.0 & self.mask) as usize) }
    }

    fn entries(&self) -> u32 {
        self.mask + 1
    }
}

/// Makes both ends of a ring for `queue`. It has `entries`, a power of two, of which `capacity` may
/// be in use.
pub(crate) fn new(queue: QueueId, entries: u32, capacity: u32) -> Result<(Poster, Retirer)> {
    if !entries.is_power_of_two() || capacity > entries {
        return Err(EINVAL);
    }
    let mut ids = KVVec::with_capacity(entries as usize, GFP_KERNEL)?;
    for _ in 0..entries {
        ids.push_within_capacity(Atomic::new(0))?;
    }
    let RingIndex(first) = RingIndex::first(entries);
    let backlog = Backlog {
        queue,
        ids,
        mask: entries - 1,
        posted: Atomic::new(first),
        retired: Atomic::new(first),
    };
    let backlog = Arc::new(backlog, GFP_KERNEL)?;
    let retirer = Retirer(backlog.clone());
    Ok((Poster { backlog, capacity }, retirer))
}

/// The end at which requests are added.
pub(crate) struct Poster {
    backlog: Arc<Backlog>,
    capacity: u32,
}

impl Poster {
    /// The place after the newest request.
    #[inline(always)]
    pub(crate) fn end(&self) -> RingIndex {
        RingIndex(self.backlog.posted.load_acquire())
    }

    /// The place of the next request, or `ENOMEM` if the ring is full.
    #[inline(always)]
    pub(crate) fn vacancy(&mut self) -> Result<Vacancy<'_>> {
        let (retired, index) = self.backlog.ends();
        if index.since(retired) >= self.capacity {
            cold_path();
            return Err(ENOMEM);
        }
        Ok(Vacancy {
            backlog: &self.backlog,
            index,
        })
    }

    /// Forgets every request, and starts over. Does nothing if `other_end` is another ring's.
    pub(crate) fn clear(&mut self, other_end: &mut Retirer) {
        if Arc::ptr_eq(&self.backlog, &other_end.0) {
            let RingIndex(first) = RingIndex::first(self.backlog.entries());
            self.backlog.posted.store_release(first);
            self.backlog.retired.store_release(first);
        }
    }

    /// How many requests were posted, and how many retired, since the start.
    pub(crate) fn totals(&self) -> (u32, u32) {
        let (retired, posted) = self.backlog.ends();
        let entries = self.backlog.entries();
        (posted.count(entries), retired.count(entries))
    }
}

/// A free place in the ring.
pub(crate) struct Vacancy<'a> {
    backlog: &'a Backlog,
    index: RingIndex,
}

impl Vacancy<'_> {
    #[inline]
    pub(crate) fn index(&self) -> RingIndex {
        self.index
    }

    /// From here on the request can complete, so do this before the device can see it.
    ///
    /// A request of another queue is lost.
    #[inline(always)]
    pub(crate) fn fill(self, request: Posted) {
        if request.queue != self.backlog.queue {
            warn_of_foreign_request();
        } else {
            self.backlog.id(self.index).store_release(request.wr_id);
            self.backlog.posted.store_release(self.index.plus(1).0);
        }
    }
}

#[cold]
#[inline(never)]
fn warn_of_foreign_request() {
    kernel::pr_warn_once!("dropped a request that was posted to another queue\n");
}

/// The end at which requests are taken, each at most once.
pub(crate) struct Retirer(Arc<Backlog>);

impl Retirer {
    pub(crate) fn is_empty(&self) -> bool {
        let (retired, posted) = self.0.ends();
        retired == posted
    }

    #[inline(always)]
    pub(crate) fn take_oldest(&mut self) -> Option<Posted> {
        self.take(|_| 0)
    }

    /// Takes the request whose index has these low bits, and retires those before it unseen.
    #[inline(always)]
    pub(crate) fn take_through(&mut self, low_bits: u16) -> Option<Posted> {
        self.take(|oldest| oldest.distance_to(low_bits))
    }

    #[inline(always)]
    fn take(&mut self, skipped: impl FnOnce(RingIndex) -> u32) -> Option<Posted> {
        let (oldest, end) = self.0.ends();
        let skipped = skipped(oldest);
        if skipped >= end.since(oldest) {
            cold_path();
            return None;
        }
        let index = oldest.plus(skipped);
        let wr_id = self.0.id(index).load_acquire();
        self.0.retired.store_release(index.plus(1).0);
        Some(Posted {
            wr_id,
            queue: self.0.queue,
        })
    }
}
