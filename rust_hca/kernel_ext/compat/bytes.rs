// SPDX-License-Identifier: GPL-2.0

//! The three traits of `zerocopy` that the driver uses.

use core::{mem, ptr, slice};

/// # Safety
///
/// Any initialised bytes are a valid value.
pub unsafe trait FromBytes {
    #[inline]
    fn new_zeroed() -> Self
    where
        Self: Sized,
    {
        // SAFETY: By the trait's contract.
        unsafe { mem::zeroed() }
    }
}

/// # Safety
///
/// A shared reference cannot change it.
pub unsafe trait Immutable {}

/// # Safety
///
/// Every byte of a value is initialised.
pub unsafe trait IntoBytes {
    #[inline(always)]
    fn as_bytes(&self) -> &[u8]
    where
        Self: Immutable,
    {
        // SAFETY: By the contracts of both traits.
        unsafe { slice::from_raw_parts(ptr::from_ref(self).cast(), size_of_val(self)) }
    }

    #[inline(always)]
    fn as_mut_bytes(&mut self) -> &mut [u8]
    where
        Self: FromBytes,
    {
        let size = size_of_val(self);
        // SAFETY: By the contracts of both traits.
        unsafe { slice::from_raw_parts_mut(ptr::from_mut(self).cast(), size) }
    }
}

macro_rules! implement {
    ($($name:ident),*) => {$(
        implement!($name for (), u8, u16, u32, u64);
        // SAFETY: It is nothing but its elements, with no gaps.
        unsafe impl<T: $name> $name for [T] {}
        // SAFETY: As above.
        unsafe impl<T: $name, const N: usize> $name for [T; N] {}
    )*};
    ($name:ident for $($integer:ty),*) => {$(
        // SAFETY: It is nothing but its bits.
        unsafe impl $name for $integer {}
    )*};
}

implement!(FromBytes, Immutable, IntoBytes);
