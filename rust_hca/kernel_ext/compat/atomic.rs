// SPDX-License-Identifier: GPL-2.0

//! Atomics that can also hold a pointer.

use core::{marker::PhantomData, mem::transmute_copy, ops::Deref};
use kernel::sync::atomic::{
    self as older,
    ordering::{AcquireOrRelaxed, Ordering, ReleaseOrRelaxed},
};

/// # Safety
///
/// `Stored` has the size and the alignment of `Self`, and every `Self` is a valid one.
pub unsafe trait Word: Copy {
    type Stored: older::AtomicType;
}

#[repr(transparent)]
pub struct Atomic<T: Word>(older::Atomic<T::Stored>, PhantomData<fn(T) -> T>);

impl<T: Word> Atomic<T> {
    #[inline]
    pub const fn new(value: T) -> Self {
        // SAFETY: By the contract of `Word`.
        let stored = unsafe { transmute_copy(&value) };
        Self(older::Atomic::new(stored), PhantomData)
    }

    #[inline]
    pub const fn as_ptr(&self) -> *mut T {
        self.0.as_ptr().cast()
    }
}

macro_rules! as_in_the_older_crate {
    ($($word:ty),*) => {$(
        // SAFETY: It is the same type.
        unsafe impl Word for $word {
            type Stored = Self;
        }

        impl Deref for Atomic<$word> {
            type Target = older::Atomic<$word>;

            #[inline(always)]
            fn deref(&self) -> &Self::Target {
                &self.0
            }
        }
    )*};
}

as_in_the_older_crate!(bool, i32, u32, u64, usize);

macro_rules! subtraction {
    ($($word:ty),*) => {$(
        impl Atomic<$word> {
            #[inline(always)]
            pub fn fetch_sub(&self, amount: $word, order: impl Ordering) -> $word {
                self.0.fetch_add(amount.wrapping_neg(), order)
            }
        }
    )*};
}

subtraction!(u32, usize);

// SAFETY: A thin pointer has the layout of its address.
unsafe impl<T> Word for *mut T {
    type Stored = usize;
}

impl<T> Atomic<*mut T> {
    #[inline(always)]
    pub fn load(&self, order: impl AcquireOrRelaxed) -> *mut T {
        self.0.load(order) as *mut T
    }

    #[inline(always)]
    pub fn store(&self, value: *mut T, order: impl ReleaseOrRelaxed) {
        self.0.store(value as usize, order);
    }

    #[inline(always)]
    pub fn xchg(&self, value: *mut T, order: impl Ordering) -> *mut T {
        self.0.xchg(value as usize, order) as *mut T
    }

    #[inline(always)]
    pub fn cmpxchg(
        &self,
        old: *mut T,
        new: *mut T,
        order: impl Ordering,
    ) -> Result<*mut T, *mut T> {
        match self.0.cmpxchg(old as usize, new as usize, order) {
            Ok(found) => Ok(found as *mut T),
            Err(found) => Err(found as *mut T),
        }
    }
}

/// # Safety
///
/// `place` is valid and aligned, and whatever races with this is atomic too.
#[inline]
pub unsafe fn atomic_store<T: older::AtomicType<Repr = i32>>(
    place: *mut T,
    value: T,
    order: impl ReleaseOrRelaxed,
) {
    // SAFETY: By the contract.
    unsafe { older::Atomic::from_ptr(place) }.store(value, order);
}
