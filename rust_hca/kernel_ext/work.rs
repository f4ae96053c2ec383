// SPDX-License-Identifier: GPL-2.0

//! Deferred work that its owner can stop for good.

use super::bindings;
use core::{mem::ManuallyDrop, ops::Deref};
use kernel::{
    container_of,
    prelude::*,
    sync::{Arc, LockClassKey},
    time::msecs_to_jiffies,
    types::Opaque,
};

/// What a [`Worker`] does. It may sleep, and never runs twice at once.
pub(crate) trait Job: Send + Sync + Sized + 'static {
    fn run(this: &Handle<Self>);
}

#[pin_data]
struct Shared<J> {
    #[pin]
    work: Opaque<bindings::delayed_work>,
    #[pin]
    job: J,
}

// SAFETY: The workqueue API may be used from any thread.
unsafe impl<J: Job> Send for Shared<J> {}
// SAFETY: As above.
unsafe impl<J: Job> Sync for Shared<J> {}

/// Gives access to a job, and schedules it.
pub(crate) struct Handle<J: Job>(Arc<Shared<J>>);

impl<J: Job> Handle<J> {
    /// Runs the job after `delay_ms`, unless it is pending or its worker is gone. Never sleeps.
    pub(crate) fn schedule(&self, delay_ms: u32) {
        // SAFETY: The work is initialised. It can be queued only while its `Worker` exists,
        // which keeps it alive until it is idle.
        unsafe { bindings::schedule_unbound_work(self.0.work.get(), msecs_to_jiffies(delay_ms)) };
    }
}

impl<J: Job> Clone for Handle<J> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<J: Job> Deref for Handle<J> {
    type Target = J;

    fn deref(&self) -> &J {
        &self.0.job
    }
}

/// Owns a job. Dropping it waits for a run in progress, and allows no other.
pub(crate) struct Worker<J: Job>(Handle<J>);

impl<J: Job> Worker<J> {
    /// Jobs that wait for each other need different lock classes.
    pub(crate) fn new(
        job: impl PinInit<J, Error>,
        name: &'static CStr,
        class: Pin<&'static LockClassKey>,
    ) -> Result<Self> {
        let shared = try_pin_init!(Shared::<J> {
            // SAFETY: `slot` is valid for writes and pinned, and the name and class are static.
            work <- Opaque::ffi_init(|slot: *mut bindings::delayed_work| unsafe {
                let (work, name) = (&raw mut (*slot).work, name.as_char_ptr());
                bindings::init_work_with_key(work, Some(Self::callback), false, name, class.as_ptr());
                bindings::init_work_timer(slot);
            }),
            job <- job,
        });
        Ok(Self(Handle(Arc::pin_init(shared, GFP_KERNEL)?)))
    }

    extern "C" fn callback(work: *mut bindings::work_struct) {
        // SAFETY: `work` is that of a `Shared<J>` in an `Arc`, of which the `Worker` holds a
        // reference until this returns. The handle borrows that reference and is never dropped.
        let handle = unsafe {
            let work = Opaque::cast_from(container_of!(work, bindings::delayed_work, work));
            let shared = container_of!(work, Shared<J>, work);
            ManuallyDrop::new(Handle(Arc::from_raw(shared)))
        };
        J::run(&handle);
    }
}

impl<J: Job> Deref for Worker<J> {
    type Target = Handle<J>;

    fn deref(&self) -> &Handle<J> {
        &self.0
    }
}

impl<J: Job> Drop for Worker<J> {
    fn drop(&mut self) {
        // SAFETY: The work is initialised.
        unsafe { bindings::disable_delayed_work_sync(self.0 .0.work.get()) };
    }
}

/// Runs `job` on a kernel thread, and waits for it. A fatal signal for the caller would otherwise
/// fail the job's large allocations, and its making of threads and workqueues.
pub(crate) fn shielded_from_signals(mut job: impl FnMut() -> Result + Send) -> Result {
    type Call<'a> = &'a mut (dyn FnMut() + Send);

    /// # Safety
    ///
    /// `argument` points to a `Call` that nothing else uses until this returns.
    unsafe extern "C" fn call(argument: *mut c_void) -> c_long {
        // SAFETY: By the contract above.
        unsafe { (*argument.cast::<Call<'_>>())() };
        0
    }

    let mut result = Ok(());
    let mut argument: Call<'_> = &mut || result = job();
    // SAFETY: `call` runs once, and has returned when this does. A `Call` may change threads.
    unsafe { bindings::work_on_any_cpu(Some(call), (&raw mut argument).cast()) };
    result
}
