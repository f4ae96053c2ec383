// SPDX-License-Identifier: GPL-2.0

//! Declares the card's big-endian structures by the offsets of their fields.

use kernel::{
    num::{Bounded, Integer, TryIntoBounded},
    prelude::*,
};

/// The checked way from an integer to a field that is narrower than its type.
pub(crate) trait Fit: Sized {
    /// `EINVAL` if the value needs more than `N` bits.
    #[inline(always)]
    fn fit<T: Integer, const N: u32>(self) -> Result<Bounded<T, N>>
    where
        Self: TryIntoBounded<T, N>,
    {
        self.try_into_bounded().ok_or(EINVAL)
    }
}

impl<T: Integer> Fit for T {}

/// For a value that is meant to wrap, such as a packet sequence number.
#[inline(always)]
pub(crate) fn low_bits<const N: u32>(value: u32) -> Bounded<u32, N> {
    Bounded::from_expr(value & (u32::MAX >> (u32::BITS - N)))
}

pub(crate) const fn width(high: u32, low: u32) -> u32 {
    high - low + 1
}

/// A value that is stored big-endian. Offsets are checked when a layout is compiled.
pub(crate) trait Field: Sized {
    fn load(bytes: &[u8], offset: usize) -> Self;
    fn store(self, bytes: &mut [u8], offset: usize);
}

impl<const N: usize> Field for [u8; N] {
    #[inline(always)]
    fn load(bytes: &[u8], offset: usize) -> Self {
        let mut value = [0; N];
        value.copy_from_slice(&bytes[offset..offset + N]);
        value
    }

    #[inline(always)]
    fn store(self, bytes: &mut [u8], offset: usize) {
        bytes[offset..offset + N].copy_from_slice(&self);
    }
}

macro_rules! integer_fields {
    ($($integer:ty),*) => {$(
        impl Field for $integer {
            #[inline(always)]
            fn load(bytes: &[u8], offset: usize) -> Self {
                Self::from_be_bytes(Field::load(bytes, offset))
            }

            #[inline(always)]
            fn store(self, bytes: &mut [u8], offset: usize) {
                self.to_be_bytes().store(bytes, offset);
            }
        }
    )*};
}

integer_fields!(u8, u16, u32, u64);

/// Declares a structure of a fixed size, with a getter and a chaining setter for each field.
///
/// ```ignore
/// layout! {
///     /// Documentation.
///     struct Example[0x20] {
///         address: u64 = 0x00;        // an integer or a byte array at a byte offset
///         state: u32 = 0x08[11:8];    // bits of the integer of that type at that offset
///         enabled: bool = 0x08[31];   // one bit of the 32-bit word at that offset
///     }
/// }
///
/// let mut example = Example::default();
/// example.set_state(state.fit()?).set_enabled(true);
/// ```
///
/// The setter of a range of bits takes a [`Bounded`], so no value loses bits unnoticed. A constant
/// becomes one through [`Bounded::from_expr`], which fails the build if it does not fit.
///
/// Where the mlx4 driver has another name for a layout, field or constant, `#[doc(alias)]` gives
/// it, so that `grep` finds ours by that name. An alias is the C struct, member or macro for the
/// same bits, or else the variable or function that handles them there.
macro_rules! layout {
    ($(
        $(#[$attribute:meta])*
        struct $name:ident[$size:expr] {$(
            $(#[$field_attribute:meta])*
            $field:ident: $type:tt = $offset:literal $([$($bits:tt)*])?;
        )*}
    )*) => {$(
        $(#[$attribute])*
        #[derive(Clone, Copy)]
        pub(crate) struct $name([u8; $size]);

        #[allow(dead_code, reason = "a layout is either read or written, seldom both")]
        impl $name {
            pub(crate) const SIZE: usize = $size;

            pub(crate) const fn from_bytes(bytes: [u8; $size]) -> Self {
                Self(bytes)
            }

            pub(crate) const fn as_bytes(&self) -> &[u8; $size] {
                &self.0
            }

            pub(crate) fn as_bytes_mut(&mut self) -> &mut [u8; $size] {
                &mut self.0
            }

            $($crate::hw::layout::layout!(
                @field $(#[$field_attribute])* $field: $type = $offset $([$($bits)*])?
            );)*
        }

        $(::kernel::build_assert::static_assert!(
            ::core::mem::size_of::<$type>().saturating_add($offset) <= $name::SIZE
        );)*

        impl Default for $name {
            fn default() -> Self {
                Self([0; $size])
            }
        }

        impl $crate::hw::command::Reply for $name {
            fn destination(&mut self) -> $crate::hw::command::Destination<'_> {
                $crate::hw::command::Destination::Mailbox(&mut self.0)
            }
        }
    )*};

    (@field $(#[$attribute:meta])* $field:ident: $type:tt = $offset:literal) => {
        $crate::hw::layout::layout!(@accessors $(#[$attribute])* $field: $type,
            |bytes| $crate::hw::layout::Field::load(bytes, $offset),
            |value: $type| $crate::hw::layout::Field::store(value, bytes, $offset));
    };

    (@field $(#[$attribute:meta])* $field:ident: bool = $offset:literal [$bit:literal]) => {
        $crate::hw::layout::layout!(@accessors $(#[$attribute])* $field: bool,
            |bytes| $crate::hw::layout::layout!(@get bytes, u32, $offset, $bit, $bit) != 0,
            |value: bool| $crate::hw::layout::layout!(
                @set bytes, u32, $offset, $bit, $bit, u32::from(value)
            ));
    };

    (@field $(#[$attribute:meta])*
        $field:ident: $type:tt = $offset:literal [$high:literal : $low:literal]
    ) => {
        $crate::hw::layout::layout!(@accessors $(#[$attribute])* $field: $type,
            |bytes| $crate::hw::layout::layout!(@get bytes, $type, $offset, $high, $low),
            |value: ::kernel::num::Bounded<$type, { $crate::hw::layout::width($high, $low) }>|
                $crate::hw::layout::layout!(@set bytes, $type, $offset, $high, $low, value.get()));
    };

    (@accessors $(#[$attribute:meta])*
        $field:ident: $type:tt, |$bytes:ident| $get:expr, |$value:ident: $input:ty| $set:expr
    ) => {
        $(#[$attribute])*
        #[inline(always)]
        pub(crate) fn $field(&self) -> $type {
            let $bytes = &self.0;
            $get
        }

        ::kernel::macros::paste! {
            #[inline(always)]
            pub(crate) fn [<set_ $field>](&mut self, $value: $input) -> &mut Self {
                let $bytes = &mut self.0;
                $set;
                self
            }
        }
    };

    // A bit range outside the type, or upside down, overflows and fails the build.
    (@mask $type:tt, $high:literal, $low:literal) => {
        const { <$type>::MAX >> (<$type>::BITS - 1 - $high) >> $low << $low }
    };

    (@get $bytes:ident, $type:tt, $offset:literal, $high:literal, $low:literal) => {{
        let word: $type = $crate::hw::layout::Field::load($bytes, $offset);
        (word & $crate::hw::layout::layout!(@mask $type, $high, $low)) >> $low
    }};

    (@set $bytes:ident, $type:tt, $offset:literal, $high:literal, $low:literal, $value:expr) => {{
        let mask = $crate::hw::layout::layout!(@mask $type, $high, $low);
        let word: $type = $crate::hw::layout::Field::load($bytes, $offset);
        let field = $value << $low;
        $crate::hw::layout::Field::store((word & !mask) | field, $bytes, $offset)
    }};
}

pub(crate) use layout;
