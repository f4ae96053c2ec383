// SPDX-License-Identifier: GPL-2.0

//! The card's counter sets, beyond the one that each port has for its interface or for InfiniBand.

use super::hca::Hca;
use crate::hw::{
    capabilities::Capabilities,
    hca::{self, Traffic},
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, Release},
        Arc,
    },
};

/// Whether each is taken.
pub(super) struct CounterSets(KVec<Atomic<bool>>);

impl CounterSets {
    pub(super) fn new(card: &Capabilities) -> Result<Self> {
        let mut sets = KVec::new();
        for index in 0..card.sink_counter().filter(|_| card.counters()).unwrap_or(0) {
            sets.push(Atomic::new(index < card.ports()), GFP_KERNEL)?;
        }
        Ok(Self(sets))
    }
}

pub(crate) struct CounterSet {
    index: u8,
    hca: Arc<Hca>,
}

impl CounterSet {
    /// `ENOSPC` if none is left.
    pub(crate) fn new(hca: &Arc<Hca>) -> Result<Self> {
        let CounterSets(sets) = &hca.counter_sets;
        let free = sets.iter().position(|taken| !taken.xchg(true, Acquire));
        Ok(Self {
            index: free.ok_or(ENOSPC)? as u8,
            hca: hca.clone(),
        })
    }

    pub(crate) fn index(&self) -> u8 {
        self.index
    }

    pub(crate) fn read(&self) -> Result<Traffic> {
        let traffic = self.hca.execute(hca::query_traffic(self.index, false))?;
        (traffic.mode() == 0).then_some(traffic).ok_or(EPROTO)
    }
}

impl Drop for CounterSet {
    fn drop(&mut self) {
        // After a refusal, the next user only starts from more than zero.
        let _ = self.hca.execute(hca::query_traffic(self.index, true));
        self.hca.counter_sets.0[usize::from(self.index)].store(false, Release);
    }
}
