// SPDX-License-Identifier: GPL-2.0

//! The memory of a device, which lasts as long as any of its objects.

use super::{super::bindings, lifeline::Lifeline, object::Object};
use core::{marker::PhantomData, ptr::NonNull};
use kernel::{
    device,
    io::poll::read_poll_timeout,
    prelude::*,
    sync::{aref::ARef, Arc},
    time::{msecs_to_jiffies, Delta},
    workqueue::{impl_has_delayed_work, new_delayed_work, DelayedWork, WorkItem},
};

/// How long an unregistration waits for objects. The core keeps a device's name taken until the
/// device is freed, so without the wait a restart under RDS would often give a new name.
const GRACE: Delta = Delta::from_secs(2);
const POLL_DURING_GRACE: Delta = Delta::from_millis(10);
const POLL_AFTER_GRACE_MS: u32 = 100;

/// An `ib_device` with the state `S` behind it.
///
/// # Invariants
///
/// `raw` is an initialised `Object<ib_device, S>` that this value owns.
#[pin_data(PinnedDrop)]
pub(super) struct Allocation<S: Send + 'static> {
    #[pin]
    work: DelayedWork<Self>,
    lifeline: Arc<Lifeline>,
    /// A late consumer reaches it through the device, to undo its DMA mappings.
    parent: ARef<device::Device>,
    module: &'static ThisModule,
    holds_module: bool,
    raw: NonNull<bindings::ib_device>,
    _state: PhantomData<S>,
}

// SAFETY: An `ib_device` may be used and freed from any thread, and `S` is `Send`.
unsafe impl<S: Send> Send for Allocation<S> {}

impl_has_delayed_work! {
    impl{S: Send + 'static} HasDelayedWork<Self> for Allocation<S> { self.work }
}

impl<S: Send> Allocation<S> {
    pub(super) fn new(
        module: &'static ThisModule,
        parent: &device::Device,
        lifeline: Arc<Lifeline>,
        state: S,
    ) -> Result<Pin<KBox<Self>>> {
        let allocation = try_pin_init!(Self {
            work <- new_delayed_work!("rdma::Allocation"),
            lifeline,
            parent: parent.into(),
            module,
            holds_module: false,
            _state: PhantomData,
            // Last, so that nothing fails after it.
            // SAFETY: The size covers an `ib_device` and the state, and `init_net` always exists.
            raw: unsafe {
                let size = Object::<bindings::ib_device, S>::SIZE;
                let raw = bindings::_ib_alloc_device(size, &raw mut bindings::init_net);
                let raw = NonNull::new(raw).ok_or(ENOMEM)?;
                Object::init(raw.as_ptr(), state);
                raw
            },
        });
        KBox::pin_init(allocation, GFP_KERNEL)
    }

    pub(super) fn as_raw(&self) -> *mut bindings::ib_device {
        self.raw.as_ptr()
    }

    pub(super) fn parent(&self) -> &device::Device {
        &self.parent
    }

    /// Frees a device that is not registered, now or else when its last object is gone.
    pub(super) fn release(mut this: Pin<KBox<Self>>) {
        let objects = || Ok(this.lifeline.objects());
        if read_poll_timeout(objects, |&left| left == 0, POLL_DURING_GRACE, GRACE).is_ok() {
            return;
        }
        dev_warn!(
            this.parent,
            "{} objects outlive the RDMA device; the module cannot unload until they are freed\n",
            this.lifeline.objects()
        );
        // If the module is unloading already, its exit waits for the lifeline's workqueue instead.
        // SAFETY: The module is the one whose code is running.
        let holds_module = unsafe { bindings::rdma_try_module_get(this.module.as_ptr()) };
        *this.as_mut().project().holds_module = holds_module;
        Self::run(this);
    }
}

impl<S: Send> WorkItem for Allocation<S> {
    type Pointer = Pin<KBox<Self>>;

    /// Drops `this`, or tries again later.
    fn run(this: Pin<KBox<Self>>) {
        if this.lifeline.objects() != 0 {
            let (lifeline, delay) = (this.lifeline.clone(), msecs_to_jiffies(POLL_AFTER_GRACE_MS));
            lifeline.workqueue.queue().enqueue_delayed(this, delay);
        }
    }
}

#[pinned_drop]
impl<S: Send + 'static> PinnedDrop for Allocation<S> {
    fn drop(self: Pin<&mut Self>) {
        self.lifeline.wait_for_stragglers();
        // SAFETY: A device that was ever offered for registration gets here through `release()`.
        // So it is not registered and has no objects. After a failed registration the core may
        // still add GIDs until `ib_dealloc_device()`, so the state outlasts that.
        unsafe {
            // A late QP or address handle has left the freeing of its GID entry to a work item.
            bindings::ib_flush_events();
            let state = Object::<_, S>::take(self.as_raw());
            bindings::ib_dealloc_device(self.as_raw());
            drop(state);
        }
        if self.holds_module {
            // SAFETY: `release()` took the reference. The module's exit waits for this work.
            unsafe { bindings::rdma_module_put(self.module.as_ptr()) };
        }
    }
}
