// SPDX-License-Identifier: GPL-2.0

//! The QPs that complete into one CQ.

use super::outstanding::Outstanding;
use kernel::rbtree::{RBTree, RBTreeNodeReservation};

/// By their keys. Most CQs have a single QP, which is found without a search.
pub(super) struct Sources {
    first: Option<(u32, Outstanding)>,
    others: RBTree<u32, Outstanding>,
}

impl Sources {
    pub(super) fn new() -> Self {
        Self {
            first: None,
            others: RBTree::new(),
        }
    }

    /// `key` is not among them.
    pub(super) fn insert(
        &mut self,
        key: u32,
        source: Outstanding,
        memory: RBTreeNodeReservation<u32, Outstanding>,
    ) {
        match self.first {
            None => self.first = Some((key, source)),
            Some(_) => _ = self.others.insert(memory.into_node(key, source)),
        }
    }

    pub(super) fn remove(&mut self, key: u32) -> Option<Outstanding> {
        match self.first.take_if(|(first, _)| *first == key) {
            Some((_, source)) => Some(source),
            None => self.others.remove(&key),
        }
    }

    #[inline(always)]
    pub(super) fn get_mut(&mut self, key: u32) -> Option<&mut Outstanding> {
        match &mut self.first {
            Some((first, source)) if *first == key => Some(source),
            _ => self.others.get_mut(&key),
        }
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Outstanding> {
        let first = self.first.iter_mut().map(|(_, source)| source);
        first.chain(self.others.values_mut())
    }
}
