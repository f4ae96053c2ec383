// SPDX-License-Identifier: GPL-2.0

//! Takes a QP's events to its handler, which `ib_verbs.h` promises to call from a workqueue.

use super::{
    super::bindings,
    gate::{new_event, Gate},
    lifeline::Lifeline,
};
use kernel::{
    container_of, new_spinlock_irq,
    prelude::*,
    static_lock_class,
    sync::{Arc, SpinLockIrq},
    types::Opaque,
};

/// How many kinds of event a QP has.
const KINDS: usize = 8;

/// The events that wait for the handler, oldest first.
///
/// It never allocates, so no event is lost for lack of memory. Once [`KINDS`] events wait, it takes
/// only those of a kind that is not among them.
#[derive(Default)]
struct WaitingEvents {
    kinds: [u32; 2 * KINDS],
    count: usize,
}

impl WaitingEvents {
    fn push(&mut self, kind: u32) {
        let (waiting, room) = self.kinds.split_at_mut(self.count);
        if waiting.len() >= KINDS && waiting.contains(&kind) {
            return;
        }
        if let Some(place) = room.first_mut() {
            *place = kind;
            self.count += 1;
        }
    }

    fn pop(&mut self) -> Option<u32> {
        self.count = self.count.checked_sub(1)?;
        let oldest = self.kinds[0];
        self.kinds.copy_within(1.., 0);
        Some(oldest)
    }
}

/// # Invariants
///
/// `work` is queued only while `gate` is open, and [`Self::close`] waits for it.
#[pin_data]
pub(super) struct QpGate {
    #[pin]
    gate: Gate<bindings::ib_qp>,
    #[pin]
    waiting: SpinLockIrq<WaitingEvents>,
    #[pin]
    work: Opaque<bindings::work_struct>,
}

// SAFETY: The workqueue API may be used from any thread.
unsafe impl Send for QpGate {}
// SAFETY: As above.
unsafe impl Sync for QpGate {}

impl QpGate {
    pub(super) fn new() -> Result<Arc<Self>> {
        let (name, class) = (c"rdma::QpGate::work".as_char_ptr(), static_lock_class!());
        let gate = pin_init!(Self {
            gate <- Gate::new(),
            waiting <- new_spinlock_irq!(WaitingEvents::default(), "rdma::QpGate::waiting"),
            // SAFETY: `slot` is valid for writes and pinned, and the name and class are static.
            work <- Opaque::ffi_init(|slot| unsafe {
                bindings::init_work_with_key(slot, Some(Self::run), false, name, class.as_ptr());
            }),
        });
        Arc::pin_init(gate, GFP_KERNEL)
    }

    /// # Safety
    ///
    /// As for [`Gate::open`]. `self` must not be dropped before [`Self::close`] has returned.
    pub(super) unsafe fn open(&self, qp: *mut bindings::ib_qp) {
        // SAFETY: Guaranteed by the caller.
        unsafe { self.gate.open(qp) };
    }

    /// Sleeps until a running handler has returned, and drops waiting and later events.
    pub(super) fn close(&self) {
        self.gate.close();
        // SAFETY: The work is initialised.
        unsafe { bindings::cancel_work_sync(self.work.get()) };
    }

    /// As [`Gate::address`].
    #[inline]
    pub(super) fn address(&self) -> *mut bindings::ib_qp {
        self.gate.address()
    }

    /// Takes an `ib_event_type`. Never sleeps.
    pub(super) fn raise(&self, kind: u32) {
        self.gate.pass_to_consumer(|qp| {
            self.waiting.lock().push(kind);
            // SAFETY: The gate keeps the QP valid, and the QP its device and so the workqueue. By
            // the type invariant, the work outlives its run.
            unsafe {
                let queue = Lifeline::of((*qp).device).workqueue.as_raw();
                let any_cpu = bindings::wq_misc_consts_WORK_CPU_UNBOUND as c_int;
                bindings::queue_work_on(any_cpu, queue, self.work.get());
            }
        });
    }

    fn next_event(&self) -> Option<u32> {
        self.waiting.lock().pop()
    }

    /// # Safety
    ///
    /// Only the workqueue may call this, for the work of a [`QpGate`].
    unsafe extern "C" fn run(work: *mut bindings::work_struct) {
        // SAFETY: By the type invariant, the gate outlives this call.
        let this = unsafe { &*container_of!(Opaque::cast_from(work), Self, work) };
        while let Some(kind) = this.next_event() {
            let qp = this.address();
            // SAFETY: The QP is valid until `close()` returns, which waits for this call. The
            // handler gets the context that it came with.
            unsafe {
                if qp.is_null() || Lifeline::of((*qp).device).is_cut() {
                    return;
                }
                let mut event = new_event((*qp).device, kind);
                event.element.qp = qp;
                if let Some(handler) = (*qp).event_handler {
                    handler(&mut event, (*qp).qp_context);
                }
            }
        }
    }
}
