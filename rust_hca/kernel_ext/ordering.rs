// SPDX-License-Identifier: GPL-2.0

//! Barriers and atomic accesses for a fast path.
//!
//! On x86 these are plain moves that only the compiler must keep in order, and C inlines them so.
//! The kernel crate calls a C helper for each, around which the caller also has to save registers.

use kernel::sync::{
    atomic::{Acquire, Atomic, Release},
    barrier::{dma_mb, mb, Read, Write},
};

/// Whether the CPU keeps loads in order, and stores, and a load before a store.
const TOTAL_STORE_ORDER: bool = cfg!(CONFIG_X86_64);

#[inline(always)]
fn compiler_barrier() {
    // SAFETY: There is no instruction. The compiler must assume that it touches any memory.
    unsafe { core::arch::asm!("", options(nostack, preserves_flags)) };
}

/// Orders earlier reads of coherent memory before later accesses to it.
#[inline(always)]
pub(crate) fn dma_rmb() {
    if TOTAL_STORE_ORDER {
        compiler_barrier();
    } else {
        dma_mb(Read);
    }
}

/// Orders earlier writes to coherent memory before later ones.
#[inline(always)]
pub(crate) fn dma_wmb() {
    if TOTAL_STORE_ORDER {
        compiler_barrier();
    } else {
        dma_mb(Write);
    }
}

/// Orders all earlier writes before later ones, also those to a device or a write-combining map.
#[inline(always)]
pub(crate) fn wmb() {
    #[cfg(CONFIG_X86_64)]
    // SAFETY: The instruction has no operands.
    unsafe {
        core::arch::asm!("sfence", options(nostack, preserves_flags))
    };
    if !TOTAL_STORE_ORDER {
        mb(Write);
    }
}

/// [`Atomic::load`] with [`Acquire`], and [`Atomic::store`] with [`Release`].
pub(crate) trait InlineAtomic<T> {
    fn load_acquire(&self) -> T;
    fn store_release(&self, value: T);
}

/// The kernel crate's bound for the types that an [`Atomic`] can load and store is private.
macro_rules! inline_atomic {
    ($word:ty $(, $generic:ident)?) => {
        impl$(<$generic>)? InlineAtomic<$word> for Atomic<$word> {
            #[inline(always)]
            fn load_acquire(&self) -> $word {
                if !TOTAL_STORE_ORDER {
                    return self.load(Acquire);
                }
                // SAFETY: The pointer is valid and aligned, and its target is at most a word. A
                // volatile read of it is `READ_ONCE()`, which is atomic in the kernel's model.
                let value = unsafe { self.as_ptr().read_volatile() };
                compiler_barrier();
                value
            }

            #[inline(always)]
            fn store_release(&self, value: $word) {
                if !TOTAL_STORE_ORDER {
                    return self.store(value, Release);
                }
                compiler_barrier();
                // SAFETY: As above, with `WRITE_ONCE()`.
                unsafe { self.as_ptr().write_volatile(value) };
            }
        }
    };
}

inline_atomic!(bool);
inline_atomic!(u32);
inline_atomic!(u64);
inline_atomic!(*mut T, T);

/// A count that one thread at a time raises, and any may read.
pub(crate) trait SingleWriter<T> {
    /// Wraps, orders nothing, and takes no locked instruction.
    fn raise_by(&self, amount: T);
}

macro_rules! single_writer {
    ($word:ty) => {
        impl SingleWriter<$word> for Atomic<$word> {
            #[inline(always)]
            fn raise_by(&self, amount: $word) {
                let count = self.as_ptr();
                // SAFETY: The pointer is valid and aligned, and these are `READ_ONCE()` and
                // `WRITE_ONCE()` of at most a word.
                unsafe { count.write_volatile(count.read_volatile().wrapping_add(amount)) };
            }
        }
    };
}

single_writer!(u32);
single_writer!(u64);
