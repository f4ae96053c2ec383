// SPDX-License-Identifier: GPL-2.0

//! A NAPI instance, and the right to schedule it.

use super::device::Allocation;
use crate::kernel_ext::bindings;
use core::ptr;
use kernel::{
    container_of,
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, Release},
        Arc,
    },
    types::Opaque,
};

/// What a [`Napi`] polls.
pub(super) trait Poll: Sync {
    /// Returns how much of the budget it has used. A budget of zero comes from netpoll.
    ///
    /// # Safety
    ///
    /// The caller is the poll function of this value's NAPI, and has not yet completed it.
    unsafe fn poll(&self, budget: u32) -> u32;

    /// Asks for an interrupt. The next poll may already be running.
    fn arm(&self);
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
        // SAFETY: The instance has been added. Unless enabled it is marked as scheduled, also
        // after its deletion, so then only its state is touched.
        unsafe { bindings::napi_schedule(self.0.raw.get()) };
    }
}

/// Dropping it sleeps.
///
/// # Invariants
///
/// The instance is added to `device`, and is disabled when this is dropped.
pub(super) struct Napi {
    shared: Arc<Shared>,
    device: Arc<Allocation>,
}

impl Napi {
    /// A disabled instance that is to poll a `P`.
    pub(super) fn new<P: Poll>(device: &Arc<Allocation>, interrupt: Option<u32>) -> Result<Self> {
        let shared = pin_init!(Shared {
            raw <- Opaque::zeroed(),
            target: Atomic::new(ptr::null_mut()),
        });
        let shared = Arc::pin_init(shared, GFP_KERNEL)?;
        // SAFETY: The instance is zeroed and pinned, and `drop` deletes it before the device goes.
        unsafe {
            bindings::netif_napi_add(device.as_raw(), shared.raw.get(), Some(Self::poll::<P>));
            bindings::netif_napi_set_irq(
                shared.raw.get(),
                interrupt.map_or(-1, |number| number as c_int),
            );
        }
        Ok(Self {
            shared,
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
        // SAFETY: The number was set when the instance was made, and the function checks it.
        unsafe { bindings::irq_cpu((*self.as_raw()).irq) }
    }

    pub(super) fn trigger(&self) -> Trigger {
        Trigger(self.shared.clone())
    }

    /// # Safety
    ///
    /// The instance is disabled, and was made for a `P`. `target` stays in place until a grace
    /// period after [`Self::disable`], which is called before this is dropped.
    pub(super) unsafe fn enable<P: Poll>(&self, target: &P) {
        self.shared
            .target
            .store(ptr::from_ref(target).cast_mut().cast(), Release);
        // SAFETY: The instance is added and disabled.
        unsafe { bindings::napi_enable(self.as_raw()) };
    }

    /// Waits for the poll, but not for the [`Poll::arm`] that ends it.
    ///
    /// # Safety
    ///
    /// The instance is enabled.
    pub(super) unsafe fn disable(&self) {
        // SAFETY: By the contract.
        unsafe { bindings::napi_disable(self.as_raw()) };
    }

    extern "C" fn poll<P: Poll>(raw: *mut bindings::napi_struct, budget: c_int) -> c_int {
        // SAFETY: Only an enabled instance is polled, and polls are RCU readers. So by the
        // contract of `enable`, the target is a `P` that stays until this returns.
        let target = unsafe {
            let shared = container_of!(Opaque::cast_from(raw), Shared, raw);
            &*(*shared).target.load(Acquire).cast::<P>()
        };
        // SAFETY: This is the poll function.
        let work = unsafe { target.poll(budget.unsigned_abs()) };
        let work = work.min(budget.unsigned_abs()) as c_int;
        // SAFETY: A poll that has not used its budget completes the instance.
        if work < budget && unsafe { bindings::napi_complete_done(raw, work) } {
            target.arm();
        }
        work
    }
}

impl Drop for Napi {
    fn drop(&mut self) {
        // SAFETY: By the type invariant. The call waits for RCU readers that have found it.
        unsafe { bindings::netif_napi_del(self.as_raw()) };
    }
}
