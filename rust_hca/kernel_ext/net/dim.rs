// SPDX-License-Identifier: GPL-2.0

//! The kernel's dynamic interrupt moderation.

use crate::kernel_ext::bindings;
use core::{mem::offset_of, ptr};
use kernel::{prelude::*, static_lock_class, types::Opaque};

/// What takes on a [`Dim`]'s advice.
pub(super) trait Tuned: Sync {
    /// May sleep.
    fn tune(&self, microseconds: u16);
}

/// Dropping it waits for the advice that is being taken.
pub(super) struct Dim(Pin<KBox<Opaque<bindings::dim>>>);

impl Dim {
    /// One that is to advise a `T`.
    pub(super) fn new<T: Tuned>() -> Result<Self> {
        let dim = KBox::pin(Opaque::<bindings::dim>::zeroed(), GFP_KERNEL)?;
        let (name, class) = (c"net_dim".as_char_ptr(), static_lock_class!().as_ptr());
        // SAFETY: The work is pinned, and the name and class are static. All zeros is a valid
        // start for the rest, with the period counted from the last event.
        unsafe {
            let work = &raw mut (*dim.get()).work;
            bindings::init_work_with_key(work, Some(Self::advise::<T>), false, name, class);
        }
        Ok(Self(dim))
    }

    /// # Safety
    ///
    /// It was made for a `T`, and nothing samples yet. `target` stays in place until this is dropped.
    pub(super) unsafe fn aim<T: Tuned>(&self, target: &T) {
        // SAFETY: Nothing else is using it.
        unsafe { (*self.0.get()).priv_ = ptr::from_ref(target).cast_mut().cast() };
    }

    /// Takes the running totals at the end of an interrupt's work.
    ///
    /// # Safety
    ///
    /// It has been aimed, and no other thread samples.
    #[inline]
    pub(super) unsafe fn sample(&self, events: u16, packets: u64, bytes: u64) {
        let mut sample = bindings::dim_sample::default();
        // SAFETY: By the contract.
        unsafe {
            bindings::dim_update_sample(events, packets, bytes, &mut sample);
            bindings::net_dim(self.0.get(), &sample);
        }
    }

    extern "C" fn advise<T: Tuned>(work: *mut bindings::work_struct) {
        // SAFETY: `work` is that of a live `dim`, which has sampled and so has been aimed. Sampling
        // leaves it alone until its state is set back.
        unsafe {
            let dim = work
                .byte_sub(offset_of!(bindings::dim, work))
                .cast::<bindings::dim>();
            let advice = bindings::net_dim_get_rx_moderation((*dim).mode, (*dim).profile_ix.into());
            // At low rates the advice wanders, and a delay that gathers nothing only adds latency.
            let per_millisecond = i64::from((*dim).prev_stats.ppms);
            let gathers = per_millisecond * i64::from(advice.usec) >= 1000;
            (*(*dim).priv_.cast::<T>()).tune(if gathers { advice.usec } else { 0 });
            (&raw mut (*dim).state).write_volatile(bindings::DIM_START_MEASURE as u8);
        }
    }
}

impl Drop for Dim {
    fn drop(&mut self) {
        // SAFETY: The work is initialised.
        unsafe { bindings::cancel_work_sync(&raw mut (*self.0.get()).work) };
    }
}
