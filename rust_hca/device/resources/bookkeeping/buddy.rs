// SPDX-License-Identifier: GPL-2.0

//! A buddy allocator of 2^n segments.

use super::bit_tree::{BitTree, Storage};

pub(crate) const MAX_ORDER: u32 = 31;

/// How many blocks of one order there are.
#[derive(Clone, Copy, Default)]
pub(crate) struct Census {
    pub(crate) used: u32,
    pub(crate) free: u32,
}

/// Hands out naturally aligned blocks of 2^order segments, in time that depends on no table size.
pub(crate) struct Buddy<S> {
    /// The free blocks, numbered as a binary heap: 1 is the whole, 2n and 2n + 1 the halves of n.
    free: BitTree<S>,
    top_order: u32,
    census: [Census; MAX_ORDER as usize + 1],
}

/// A block that came from [`Buddy::allocate`].
#[derive(Clone, Copy)]
pub(crate) struct Block {
    first: u32,
    order: u32,
}

impl Block {
    pub(crate) fn first_segment(self) -> u32 {
        self.first
    }

    pub(crate) fn order(self) -> u32 {
        self.order
    }
}

impl<S: Storage> Buddy<S> {
    /// Manages 2^`top_order` segments, at most 2^[`MAX_ORDER`], and never hands out the first
    /// `reserved`.
    pub(crate) fn new<E>(
        top_order: u32,
        reserved: u32,
        allocate: impl FnOnce(usize) -> Result<S, E>,
    ) -> Result<Self, E> {
        let top_order = top_order.min(MAX_ORDER);
        let mut buddy = Self {
            free: BitTree::new(2 << top_order, allocate)?,
            top_order,
            census: Default::default(),
        };

        let mut first = reserved;
        while first < 1 << top_order {
            let order = first.trailing_zeros().min(top_order);
            buddy.put(buddy.node(Block { first, order }), order);
            first += 1 << order;
        }
        Ok(buddy)
    }

    fn node(&self, block: Block) -> usize {
        ((1 << self.top_order) + block.first as usize) >> block.order
    }

    fn put(&mut self, node: usize, order: u32) {
        self.free.insert(node);
        self.census[order as usize].free += 1;
    }

    fn take(&mut self, node: usize, order: u32) {
        self.free.remove(node);
        self.census[order as usize].free -= 1;
    }

    /// Splits the lowest of the smallest blocks that are large enough.
    pub(crate) fn allocate(&mut self, order: u32) -> Option<Block> {
        let found = (order..=self.top_order).find(|&order| self.census[order as usize].free > 0)?;
        let mut node = self.free.next(1 << (self.top_order - found))?;
        self.take(node, found);
        for half_order in (order..found).rev() {
            node *= 2;
            self.put(node + 1, half_order);
        }

        self.census[order as usize].used += 1;
        let first = ((node << order) - (1 << self.top_order)) as u32;
        Some(Block { first, order })
    }

    pub(crate) fn release(&mut self, block: Block) {
        self.census[block.order as usize].used -= 1;
        let (mut node, mut order) = (self.node(block), block.order);
        while order < self.top_order && self.free.contains(node ^ 1) {
            self.take(node ^ 1, order);
            node /= 2;
            order += 1;
        }
        self.put(node, order);
    }

    /// The blocks of each order, from 0 up.
    pub(crate) fn census(&self) -> &[Census] {
        &self.census[..=self.top_order as usize]
    }

    pub(crate) fn free_segments(&self) -> u64 {
        let blocks = self.census().iter().zip(0u32..);
        blocks
            .map(|(census, order)| u64::from(census.free) << order)
            .sum()
    }
}
