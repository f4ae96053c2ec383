// SPDX-License-Identifier: GPL-2.0

//! Finds objects by number, in any context. The kernel's `XArray` is not safe in hard interrupts.

use kernel::{
    prelude::*,
    sync::{new_spinlock_irq, SpinLockIrq},
};

const LEAF_SIZE: usize = 128;

type Leaf<V> = KVVec<Option<V>>;

/// A table indexed by the low bits of a number. Leaves are allocated as needed, and then kept.
#[pin_data]
pub(crate) struct ObjectTable<V> {
    index_mask: u32,
    #[pin]
    leaves: SpinLockIrq<KVVec<Option<Leaf<V>>>>,
}

impl<V: Clone> ObjectTable<V> {
    /// `size` is that of the card's table, a power of two.
    pub(crate) fn new(size: u32) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            index_mask: size.saturating_sub(1),
            leaves <- new_spinlock_irq!(super::vacancies((size as usize).div_ceil(LEAF_SIZE))?),
        })
    }

    fn place(&self, number: u32) -> (usize, usize) {
        let index = (number & self.index_mask) as usize;
        (index / LEAF_SIZE, index % LEAF_SIZE)
    }

    /// May sleep.
    pub(crate) fn insert(&self, number: u32, value: V) -> Result {
        let (leaf, slot) = self.place(number);
        let missing = matches!(self.leaves.lock().get(leaf), Some(None));
        // Declared before the guard, so that a leaf that lost a race is freed after unlocking.
        let mut spare = missing.then(|| super::vacancies(LEAF_SIZE)).transpose()?;

        let mut leaves = self.leaves.lock();
        let leaf = leaves.get_mut(leaf).ok_or(EINVAL)?;
        if leaf.is_none() {
            *leaf = spare.take();
        }
        match leaf.as_mut().and_then(|leaf| leaf.get_mut(slot)) {
            Some(entry @ None) => {
                *entry = Some(value);
                Ok(())
            }
            _ => Err(EEXIST),
        }
    }

    pub(crate) fn remove(&self, number: u32) -> Option<V> {
        let (leaf, slot) = self.place(number);
        let mut leaves = self.leaves.lock();
        leaves.get_mut(leaf)?.as_mut()?.get_mut(slot)?.take()
    }

    /// Takes a reference under the table's lock.
    #[inline]
    pub(crate) fn get(&self, number: u32) -> Option<V> {
        let (leaf, slot) = self.place(number);
        let leaves = self.leaves.lock();
        leaves.get(leaf)?.as_ref()?.get(slot)?.clone()
    }
}
