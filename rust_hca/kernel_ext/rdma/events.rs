// SPDX-License-Identifier: GPL-2.0

//! Handles through which a driver calls the consumers' handlers.
//!
//! A handle may outlive its object, and an object the registration of its device: the handle then
//! does nothing. Destroying an object waits for a handler that is running, and so does
//! unregistering. The handlers of one object never run concurrently, but see [`CqListener`].
//!
//! Handles work in any context. Consumers post and poll from their handlers, so the caller must
//! hold no lock that those verbs take, and must not itself be inside a verb. A QP's handler is the
//! exception, since it runs later.

use super::{
    super::{bindings, listeners::Listener, ordering::InlineAtomic, revoker::ReadSide},
    gate::{new_event, Gate},
    posted::{CompletionRoute, QueueId},
    qp_gate::QpGate,
};
use kernel::{
    prelude::*,
    sync::{atomic::Atomic, rcu, Arc},
};

c_enum! {
    /// A change of a port.
    enum PortEvent {
        Active = IB_EVENT_PORT_ACTIVE,
        Error = IB_EVENT_PORT_ERR,
        LidChange = IB_EVENT_LID_CHANGE,
        PkeyChange = IB_EVENT_PKEY_CHANGE,
        GidChange = IB_EVENT_GID_CHANGE,
        SmChange = IB_EVENT_SM_CHANGE,
        ClientReregister = IB_EVENT_CLIENT_REREGISTER,
    }
}

/// Reports events of a device, from before its clients are added until it is unregistered.
#[derive(Clone)]
pub(crate) struct DeviceHandle(pub(super) Arc<Gate<bindings::ib_device>>);

impl DeviceHandle {
    /// Makes a handle to pass to [`Builder::new`](super::Builder::new).
    pub(crate) fn new() -> Result<Self> {
        Arc::pin_init(Gate::new(), GFP_KERNEL).map(Self)
    }

    /// Reports a change of `port`. An event for a port that the device lacks is dropped.
    pub(crate) fn port_event(&self, port: u32, kind: PortEvent) {
        self.0.pass(|device| {
            // SAFETY: The gate keeps `device` valid, and its port count never changes.
            if !(1..=unsafe { (*device).phys_port_cnt }).contains(&port) {
                return;
            }
            let mut event = new_event(device, kind as u32);
            event.element.port_num = port;
            // SAFETY: The device is registered and has this port. The event is copied.
            unsafe { bindings::ib_dispatch_event(&event) };
        });
    }

    /// Reports that the device has failed for good.
    pub(crate) fn fatal(&self) {
        self.0.pass(|device| {
            let event = new_event(device, bindings::IB_EVENT_DEVICE_FATAL);
            // SAFETY: The gate keeps the device registered. The event is copied.
            unsafe { bindings::ib_dispatch_event(&event) };
        });
    }
}

#[pin_data]
struct CqGate {
    #[pin]
    gate: Gate<bindings::ib_cq>,
    has_listener: Atomic<bool>,
}

/// # Safety
///
/// `cq` is valid.
#[inline(always)]
unsafe fn call_completion_handler(cq: *mut bindings::ib_cq) {
    // SAFETY: By the contract, and the handler gets the context it came with.
    unsafe {
        if let Some(handler) = (*cq).comp_handler {
            handler(cq, (*cq).cq_context);
        }
    }
}

/// Calls the completion handler of a queue, from anywhere.
#[derive(Clone)]
pub(crate) struct CqHandle(Arc<CqGate>);

impl CqHandle {
    /// Returns the queue's one listener too.
    #[inline(always)]
    pub(super) fn new() -> Result<(Self, CqListener)> {
        let gate = pin_init!(CqGate {
            gate <- Gate::new(),
            has_listener: Atomic::new(true),
        });
        let handle = Self(Arc::pin_init(gate, GFP_KERNEL)?);
        Ok((handle.clone(), CqListener(handle)))
    }

    /// # Safety
    ///
    /// As for [`Gate::open_new`], with [`Self::close`].
    #[inline(always)]
    pub(super) unsafe fn open(&self, cq: *mut bindings::ib_cq) {
        // SAFETY: By the contract.
        unsafe { self.0.gate.open_new(cq) };
    }

    /// Waits for running handlers, and drops all later events. It is slow while the listener exists.
    #[inline(always)]
    pub(super) fn close(&self) {
        self.0.gate.close();
        if self.0.has_listener.load_acquire() {
            rcu::synchronize_rcu();
        }
    }

    /// Reports that the armed queue has a completion.
    pub(crate) fn completed(&self) {
        // SAFETY: The gate keeps `cq` valid.
        let deliver = |cq| unsafe { call_completion_handler(cq) };
        self.0.gate.pass_to_consumer(deliver);
    }
}

/// Calls the handlers of a completion queue for its interrupt. A completion takes no lock, so the
/// driver must not report two of one queue at the same time.
pub(crate) struct CqListener(CqHandle);

impl CqListener {
    pub(crate) fn handle(&self) -> CqHandle {
        self.0.clone()
    }
}

impl Listener for CqListener {
    #[inline(always)]
    fn notify(&self, reading: ReadSide<'_>) {
        let gate = &self.0 .0.gate;
        // SAFETY: While this listener exists, closing waits for RCU's readers.
        unsafe { gate.pass_unlocked(reading, |cq| call_completion_handler(cq)) };
    }

    fn fail(&self) {
        // SAFETY: The gate keeps `cq` valid, and the handler gets the context it came with.
        self.0 .0.gate.pass_to_consumer(|cq| unsafe {
            let mut event = new_event((*cq).device, bindings::IB_EVENT_CQ_ERR);
            event.element.cq = cq;
            if let Some(handler) = (*cq).event_handler {
                handler(&mut event, (*cq).cq_context);
            }
        });
    }
}

impl Drop for CqListener {
    #[inline]
    fn drop(&mut self) {
        self.0 .0.has_listener.store_release(false);
    }
}

c_enum! {
    /// An asynchronous event of a queue pair. `qp_gate::KINDS` counts them.
    enum QpEvent {
        Fatal = IB_EVENT_QP_FATAL,
        InvalidRequest = IB_EVENT_QP_REQ_ERR,
        AccessError = IB_EVENT_QP_ACCESS_ERR,
        Established = IB_EVENT_COMM_EST,
        SendQueueDrained = IB_EVENT_SQ_DRAINED,
        PathMigrated = IB_EVENT_PATH_MIG,
        PathMigrationFailed = IB_EVENT_PATH_MIG_ERR,
        LastRequestReached = IB_EVENT_QP_LAST_WQE_REACHED,
    }
}

/// Calls the event handler of a queue pair, and names the pair in completions.
#[derive(Clone)]
pub(crate) struct QpHandle {
    pub(super) gate: Arc<QpGate>,
    send_queue: QueueId,
    receive_queue: QueueId,
    pub(super) routes: [CompletionRoute; 2],
}

impl QpHandle {
    /// For a pair that completes into these CQs, and receives from `srq` if it has one.
    pub(super) fn new(
        send_cq: *mut bindings::ib_cq,
        recv_cq: *mut bindings::ib_cq,
        srq: Option<QueueId>,
    ) -> Result<Self> {
        let (send_queue, receive_queue) = (QueueId::new(), QueueId::new());
        Ok(Self {
            gate: QpGate::new()?,
            send_queue,
            receive_queue,
            routes: [
                CompletionRoute::new(send_queue, send_cq),
                CompletionRoute::new(srq.unwrap_or(receive_queue), recv_cq),
            ],
        })
    }

    #[inline]
    pub(crate) fn send_queue(&self) -> QueueId {
        self.send_queue
    }

    /// The pair's own, even if it receives from an SRQ.
    #[inline]
    pub(crate) fn receive_queue(&self) -> QueueId {
        self.receive_queue
    }

    /// Reports `kind` to the consumer, from a workqueue and after the pair's earlier events.
    pub(crate) fn event(&self, kind: QpEvent) {
        self.gate.raise(kind as u32);
    }
}

c_enum! {
    /// An asynchronous event of a shared receive queue.
    enum SrqEvent {
        Error = IB_EVENT_SRQ_ERR,
        LimitReached = IB_EVENT_SRQ_LIMIT_REACHED,
    }
}

/// Calls the event handler of a shared receive queue.
#[derive(Clone)]
pub(crate) struct SrqHandle(pub(super) Arc<Gate<bindings::ib_srq>>);

impl SrqHandle {
    pub(super) fn new() -> Result<Self> {
        Arc::pin_init(Gate::new(), GFP_KERNEL).map(Self)
    }

    /// Reports `kind` to the consumer.
    pub(crate) fn event(&self, kind: SrqEvent) {
        // SAFETY: The gate keeps `srq` valid, and the handler gets the context it came with.
        self.0.pass_to_consumer(|srq| unsafe {
            let mut event = new_event((*srq).device, kind as u32);
            event.element.srq = srq;
            if let Some(handler) = (*srq).event_handler {
                handler(&mut event, (*srq).srq_context);
            }
        });
    }
}
