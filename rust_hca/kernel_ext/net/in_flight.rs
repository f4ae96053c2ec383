// SPDX-License-Identifier: GPL-2.0

//! A first-in, first-out ring between one writer and one reader, without a lock.

use crate::kernel_ext::ordering::InlineAtomic;
use core::{cell::UnsafeCell, iter, mem::MaybeUninit};
use kernel::{prelude::*, sync::atomic::Atomic};

/// # Invariants
///
/// There are `mask + 1` slots, a power of two. Those from `tail` up to `head` are initialised.
pub(super) struct InFlight<T> {
    slots: KVVec<UnsafeCell<MaybeUninit<T>>>,
    mask: u32,
    head: Atomic<u32>,
    tail: Atomic<u32>,
}

// SAFETY: Each value is used by one thread at a time.
unsafe impl<T: Send> Sync for InFlight<T> {}

impl<T> InFlight<T> {
    /// With room for at least `capacity` values.
    pub(super) fn new(capacity: u32) -> Result<Self> {
        let capacity = capacity.checked_next_power_of_two().ok_or(ENOMEM)?;
        let mut slots = KVVec::with_capacity(capacity as usize, GFP_KERNEL)?;
        for _ in 0..capacity {
            slots.push_within_capacity(UnsafeCell::new(MaybeUninit::uninit()))?;
        }
        Ok(Self {
            slots,
            mask: capacity - 1,
            head: Atomic::new(0),
            tail: Atomic::new(0),
        })
    }

    #[inline]
    fn slot(&self, index: u32) -> *mut T {
        let slots = self.slots.as_ptr();
        UnsafeCell::raw_get(slots.wrapping_add((index & self.mask) as usize)).cast()
    }

    #[inline]
    fn len(&self) -> u32 {
        // In this order, a third thread does not see the tail pass the head.
        let tail = self.tail.load_acquire();
        self.head.load_acquire().wrapping_sub(tail)
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub(super) fn room(&self) -> u32 {
        (self.mask + 1).saturating_sub(self.len())
    }

    /// # Safety
    ///
    /// The caller is the only writer, and there is [`Self::room`].
    #[inline]
    pub(super) unsafe fn push(&self, value: T) {
        let head = self.head.load_acquire();
        // SAFETY: The slot is free, and the reader leaves it alone until the head has moved.
        unsafe { self.slot(head).write(value) };
        self.head.store_release(head.wrapping_add(1));
    }

    /// The free slot that is so far ahead, for [`Self::publish`].
    #[inline]
    pub(super) fn staging(&self, distance: u32) -> *mut T {
        self.slot(self.head.load_acquire().wrapping_add(distance))
    }

    /// # Safety
    ///
    /// The caller is the only writer, and has filled so many slots of [`Self::staging`], for which
    /// there is room.
    #[inline]
    pub(super) unsafe fn publish(&self, count: u32) {
        let head = self.head.load_acquire();
        self.head.store_release(head.wrapping_add(count));
    }

    /// # Safety
    ///
    /// The caller is the only reader while the result lives, and uses nothing else to read.
    #[inline(always)]
    pub(super) unsafe fn oldest(&self) -> Option<Oldest<'_, T>> {
        let tail = self.tail.load_acquire();
        (tail != self.head.load_acquire()).then(|| Oldest {
            ring: self,
            slot: self.slot(tail),
        })
    }

    /// Takes the oldest value.
    ///
    /// # Safety
    ///
    /// The caller is the only reader, and knows that there is one.
    #[inline(always)]
    pub(super) unsafe fn pop(&self) -> T {
        let tail = self.tail.load_acquire();
        // SAFETY: By the invariants and the contract.
        let value = unsafe { self.slot(tail).read() };
        self.tail.store_release(tail.wrapping_add(1));
        value
    }

    /// Takes every value.
    pub(super) fn drain(&mut self) -> impl Iterator<Item = T> + '_ {
        // SAFETY: The borrow is exclusive, and the ring is not empty.
        iter::from_fn(move || (!self.is_empty()).then(|| unsafe { self.pop() }))
    }
}

/// # Invariants
///
/// It is the only reader of `ring`. `slot` is the one at the tail, and is initialised.
pub(super) struct Oldest<'a, T> {
    ring: &'a InFlight<T>,
    slot: *mut T,
}

impl<T> Oldest<'_, T> {
    #[inline(always)]
    pub(super) fn get(&self) -> &T {
        // SAFETY: By the invariants, and the writer leaves the slot alone until the tail has moved.
        unsafe { &*self.slot }
    }

    #[inline(always)]
    pub(super) fn take(self) -> T {
        // SAFETY: As above, and the slot counts as free from here on.
        let (value, tail) = (unsafe { self.slot.read() }, &self.ring.tail);
        tail.store_release(tail.load_acquire().wrapping_add(1));
        value
    }
}

impl<T> Drop for InFlight<T> {
    fn drop(&mut self) {
        self.drain().for_each(drop);
    }
}
