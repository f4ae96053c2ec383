// SPDX-License-Identifier: GPL-2.0

//! A spinlock that turns interrupts off.
//!
//! A guard restores the state that it found, so nested guards must be dropped in order.

use kernel::{
    bindings,
    prelude::*,
    sync::lock::{spinlock::SpinLockBackend, Backend, Guard, Lock},
};

#[allow(improper_ctypes)]
extern "C" {
    fn rust_hca_compat_spin_lock_irqsave(lock: *mut bindings::spinlock_t) -> c_ulong;
    fn rust_hca_compat_spin_trylock_irqsave(
        lock: *mut bindings::spinlock_t,
        flags: *mut c_ulong,
    ) -> bool;
    fn rust_hca_compat_spin_unlock_irqrestore(lock: *mut bindings::spinlock_t, flags: c_ulong);
}

pub type SpinLockIrq<T> = Lock<T, SavingInterrupts>;
pub type SpinLockIrqGuard<'a, T> = Guard<'a, T, SavingInterrupts>;

#[macro_export]
macro_rules! new_spinlock_irq {
    ($value:expr $(, $name:literal)? $(,)?) => {
        $crate::sync::SpinLockIrq::new($value, $crate::optional_name!($($name)?), $crate::static_lock_class!())
    };
}

pub struct SavingInterrupts;

// SAFETY: A `spinlock_t` has one holder at a time. Each method's contract is that of the function
// that it calls.
unsafe impl Backend for SavingInterrupts {
    type State = bindings::spinlock_t;
    type GuardState = c_ulong;

    #[inline]
    unsafe fn init(
        lock: *mut Self::State,
        name: *const c_char,
        key: *mut bindings::lock_class_key,
    ) {
        // SAFETY: By the contract.
        unsafe { SpinLockBackend::init(lock, name, key) };
    }

    #[inline]
    unsafe fn lock(lock: *mut Self::State) -> c_ulong {
        // SAFETY: By the contract.
        unsafe { rust_hca_compat_spin_lock_irqsave(lock) }
    }

    #[inline]
    unsafe fn try_lock(lock: *mut Self::State) -> Option<c_ulong> {
        let mut flags = 0;
        // SAFETY: By the contract.
        unsafe { rust_hca_compat_spin_trylock_irqsave(lock, &mut flags) }.then_some(flags)
    }

    #[inline]
    unsafe fn unlock(lock: *mut Self::State, flags: &c_ulong) {
        // SAFETY: By the contract.
        unsafe { rust_hca_compat_spin_unlock_irqrestore(lock, *flags) };
    }

    #[inline]
    unsafe fn assert_is_held(lock: *mut Self::State) {
        // SAFETY: By the contract.
        unsafe { SpinLockBackend::assert_is_held(lock) };
    }
}
