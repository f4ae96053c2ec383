// SPDX-License-Identifier: GPL-2.0

//! Finds the target of a completion event in two steps, however many CQs there are.

use super::router::CqTarget;
use kernel::{prelude::*, sync::Arc};

const LEAF_LENGTH: usize = 256;

pub(super) type Leaf = KBox<[Option<Arc<CqTarget>>; LEAF_LENGTH]>;

pub(super) fn new_leaf() -> Result<Leaf> {
    KBox::init(pin_init::init_array_from_fn(|_| None), GFP_KERNEL)
}

/// A leaf stays once it is there. The lowest free CQ number is used first, so they are few.
pub(super) struct CqTable {
    index_mask: u32,
    leaves: KVVec<Option<Leaf>>,
}

impl CqTable {
    pub(super) fn new(log_cqs: u32) -> Result<Self> {
        let count = (1usize << log_cqs).div_ceil(LEAF_LENGTH);
        let mut leaves = KVVec::with_capacity(count, GFP_KERNEL)?;
        for _ in 0..count {
            leaves.push_within_capacity(None)?;
        }
        Ok(Self {
            index_mask: (1 << log_cqs) - 1,
            leaves,
        })
    }

    /// The leaf of CQ `number`, and its place in that.
    #[inline(always)]
    fn locate(&self, number: u32) -> (usize, usize) {
        let index = (number & self.index_mask) as usize;
        (index / LEAF_LENGTH, index % LEAF_LENGTH)
    }

    #[inline(always)]
    pub(super) fn get(&self, number: u32) -> Option<&CqTarget> {
        let (leaf, place) = self.locate(number);
        self.leaves.get(leaf)?.as_ref()?[place].as_deref()
    }

    /// `None` until [`Self::add_leaf`] has been called for a number near this one.
    #[inline(always)]
    pub(super) fn place(&mut self, number: u32) -> Option<&mut Option<Arc<CqTarget>>> {
        let (leaf, place) = self.locate(number);
        Some(&mut self.leaves.get_mut(leaf)?.as_mut()?[place])
    }

    /// Gives `leaf` back if CQ `number` has one already.
    pub(super) fn add_leaf(&mut self, number: u32, leaf: Leaf) -> Option<Leaf> {
        let (index, _) = self.locate(number);
        match self.leaves.get_mut(index) {
            Some(vacant @ None) => vacant.replace(leaf),
            _ => Some(leaf),
        }
    }
}
