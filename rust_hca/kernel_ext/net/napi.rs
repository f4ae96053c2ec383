// SPDX-License-Identifier: GPL-2.0

//! A NAPI instance, and the right to schedule it.

use super::device::Allocation;
use crate::kernel_ext::{bindings, ordering::InlineAtomic, revoker::ReadSide};
use core::ptr;
use kernel::{
    container_of,
    prelude::*,
    sync::{atomic::Atomic, Arc},
    types::Opaque,
};

/// What a [`Napi`] polls.
pub(super) trait Poll: Sync {
    /// Returns how much of the budget it has used. A budget of zero comes from netpoll.
    ///
    /// # Safety
    ///
    /// The caller is the poll function of this value's NAPI, and has not yet completed it.
    unsafe fn poll(&self, budget: u32, reading: ReadSide<'_>) -> u32;

    /// Asks for an interrupt. The next poll may already be running.
    fn arm(&self, reading: ReadSide<'_>);
}

#[pin_data]
struct Shared {
    #[pin]
    raw: Opaque<bindings::napi_struct>,
    /// The [`Poll`], once enabled.
    target: Atomic<*mut c_void>,
}

// SAFETY: The NAPI functions may be called from any thread.
unsafe impl Send for Shared {}
// SAFETY: As above.
unsafe impl Sync for Shared {}

/// Has a queue polled soon. It does nothing while the queue does not run, or once that is gone.
#[derive(Clone)]
pub(crate) struct Trigger(Arc<Shared>);

impl Trigger {
    /// For an interrupt handler, or a caller that has soft interrupts off.
    #[inline]
    pub(crate) fn pull(&self) {
        self.0.schedule();
    }
}

impl Shared {
    #[inline(always)]
    fn schedule(&self) {
        // SAFETY: Unless enabled the instance is marked as scheduled, also before it is added and
        // after its deletion, so then only its state is touched.
        unsafe {
            if bindings::napi_schedule_prep(self.raw.get()) {
                bindings::__napi_schedule(self.raw.get());
            }
        }
    }
}

/// The stack knows it only while it is enabled.
pub(super) struct Napi {
    shared: Arc<Shared>,
    interrupt: c_int,
    device: Arc<Allocation>,
}

impl Napi {
    /// A disabled instance.
    pub(super) fn new(device: &Arc<Allocation>, interrupt: Option<u32>) -> Result<Self> {
        let shared = pin_init!(Shared {
            raw <- Opaque::zeroed(),
            target: Atomic::new(ptr::null_mut()),
        });
        let shared = Arc::pin_init(shared, GFP_KERNEL)?;
        // SAFETY: The instance is zeroed, and nothing else knows it.
        unsafe { bindings::napi_prepare(shared.raw.get()) };
        Ok(Self {
            shared,
            interrupt: interrupt.map_or(-1, |number| number as c_int),
            device: device.clone(),
        })
    }

    #[inline]
    pub(super) fn as_raw(&self) -> *mut bindings::napi_struct {
        self.shared.raw.get()
    }

    pub(super) fn is_of(&self, device: &Arc<Allocation>) -> bool {
        Arc::ptr_eq(&self.device, device)
    }

    /// The CPU that its interrupt goes to now. No CPU's number if it has none.
    pub(super) fn cpu(&self) -> u32 {
        // SAFETY: The function checks the number.
        unsafe { bindings::irq_cpu(self.interrupt) }
    }

    pub(super) fn trigger(&self) -> Trigger {
        Trigger(self.shared.clone())
    }

    /// As [`Trigger::pull`].
    #[inline]
    pub(super) fn schedule(&self) {
        self.shared.schedule();
    }

    /// With the index of a receive queue, it takes on the id and the settings that the last one
    /// there had: sockets that poll busily know their queue by that id.
    ///
    /// # Safety
    ///
    /// The device's instance lock is held, and it has that queue, with no other instance. This one
    /// has never been enabled. It and `target` stay until a grace period after [`Self::disable`].
    pub(super) unsafe fn enable<P: Poll>(&self, target: &P, receive_queue: Option<u32>) {
        let (device, raw) = (self.device.as_raw(), self.as_raw());
        let index = receive_queue.map_or(-1, |index| index as c_int);
        let target = ptr::from_ref(target).cast_mut().cast();
        self.shared.target.store_release(target);
        // SAFETY: By the contract.
        unsafe {
            bindings::netif_napi_add(device, raw, Some(Self::poll::<P>), index, self.interrupt);
            bindings::napi_enable_locked(raw);
        }
    }

    /// Waits for the poll, but not for the [`Poll::arm`] that ends it.
    ///
    /// # Safety
    ///
    /// The instance is enabled, and the device's instance lock is held.
    pub(super) unsafe fn disable(&self) {
        // SAFETY: By the contract.
        unsafe {
            bindings::napi_disable_locked(self.as_raw());
            bindings::__netif_napi_del_locked(self.as_raw());
        }
    }

    extern "C" fn poll<P: Poll>(raw: *mut bindings::napi_struct, budget: c_int) -> c_int {
        // SAFETY: Only an enabled instance is polled, and with soft interrupts off. So by the
        // contract of `enable`, the target is a `P` that stays until this returns.
        let (target, reading) = unsafe {
            let shared = container_of!(Opaque::cast_from(raw), Shared, raw);
            let target = (*shared).target.load_acquire().cast::<P>();
            (&*target, ReadSide::in_atomic_context())
        };
        let limit = budget as u32;
        // SAFETY: This is the poll function.
        let work = unsafe { target.poll(limit, reading) };
        let work = work.min(limit) as c_int;
        // SAFETY: A poll that has not used its budget completes the instance.
        if work < budget && unsafe { bindings::napi_complete_done(raw, work) } {
            target.arm(reading);
        }
        work
    }
}
