// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues.

use super::{
    super::bindings,
    context::Caller,
    cq::{self, CqOps},
    device::provider,
    domain::{PdObject, PdOps, XrcdObject, XrcdOps},
    events::SrqHandle,
    object::Object,
    posted::QueueId,
    request::RecvRequests,
    restrack::Details,
    Builder,
};
use kernel::{error::from_result, prelude::*};

/// The size of a shared receive queue, and the level below which it raises an event.
pub(crate) type SrqAttr = bindings::ib_srq_attr;

/// What a consumer asks of a new shared receive queue.
pub(crate) struct SrqInit<'a, T: SrqOps> {
    pub(crate) pd: &'a T::Pd,
    /// For an XRC queue, its domain and where it completes.
    pub(crate) xrc: Option<(&'a T::Xrcd, &'a T::Cq)>,
    pub(crate) requests: u32,
    pub(crate) scatter_entries: u32,
    pub(crate) handle: SrqHandle,
}

/// A new shared receive queue.
pub(crate) struct NewSrq<S> {
    pub(crate) srq: S,
    pub(crate) number: u32,
    /// How many requests it holds.
    pub(crate) requests: u32,
}

/// The verbs of a shared receive queue that cannot be resized.
pub(crate) trait SrqOps: PdOps + XrcdOps + CqOps {
    /// The driver's state of a queue. It outlives the queue pairs that use it.
    type Srq: Send + Sync;

    /// Creates a queue.
    fn create_srq(
        &self,
        init: SrqInit<'_, Self>,
        caller: Option<&Caller<'_, Self>>,
    ) -> Result<NewSrq<Self::Srq>>;

    /// Asks for one event when fewer than `limit` requests are left.
    fn arm_srq(&self, srq: &Self::Srq, limit: u32) -> Result;

    /// Reads the queue's size and limit.
    fn query_srq(&self, srq: &Self::Srq) -> Result<SrqAttr>;

    /// Posts to a kernel queue, until a request is refused. Must not sleep.
    fn post_srq(&self, srq: &Self::Srq, requests: &mut RecvRequests<'_>) -> Result;

    /// Describes the queue for an operator.
    fn describe_srq(&self, srq: &Self::Srq, details: &mut Details<'_>) -> Result;
}

type SrqObject<T> = Object<bindings::ib_srq, (<T as SrqOps>::Srq, SrqHandle, QueueId)>;

/// Borrows the provider and the driver's state of a queue.
///
/// # Safety
///
/// `raw` must be a queue of a [`Device<T>`](super::Device) that is not destroyed during `'a`.
pub(super) unsafe fn borrow<'a, T: SrqOps>(raw: *mut bindings::ib_srq) -> (&'a T, &'a T::Srq) {
    // SAFETY: All queues of such a device come from `create_srq()`.
    unsafe { (provider::<T>((*raw).device), &SrqObject::<T>::get(raw).0) }
}

/// # Safety
///
/// `raw` must be a live queue of a [`Device<T>`](super::Device).
pub(super) unsafe fn queue_id<T: SrqOps>(raw: *mut bindings::ib_srq) -> QueueId {
    // SAFETY: All queues of such a device come from `create_srq()`.
    unsafe { SrqObject::<T>::get(raw).2 }
}

impl<T: SrqOps> Builder<T> {
    /// Installs the verbs of [`SrqOps`].
    pub(crate) fn shared_receive_queues(mut self) -> Self {
        let ops = self.ops();
        ops.size_ib_srq = SrqObject::<T>::SIZE;
        ops.create_srq = Some(create_srq::<T>);
        ops.destroy_srq = Some(destroy_srq::<T>);
        ops.modify_srq = Some(modify_srq::<T>);
        ops.query_srq = Some(query_srq::<T>);
        ops.post_srq_recv = Some(post_srq_recv::<T>);
        ops.fill_res_srq_entry = Some(fill_res_srq_entry::<T>);
        self
    }
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn create_srq<T: SrqOps>(
    raw: *mut bindings::ib_srq,
    attr: *mut bindings::ib_srq_init_attr,
    udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The core passes a new queue in a live domain of our device, attributes that we may
    // update, and the current call's `udata` or null.
    let (provider, pd, attr, caller) = unsafe {
        let device = (*raw).device;
        (
            provider::<T>(device),
            PdObject::<T>::get((*raw).pd),
            &mut *attr,
            Caller::new(device, udata),
        )
    };
    from_result(|| {
        let xrc = match attr.srq_type {
            bindings::IB_SRQT_BASIC => None,
            // SAFETY: The type selects the member. The core holds both objects for the queue.
            bindings::IB_SRQT_XRC => unsafe {
                let xrcd = attr.ext.__bindgen_anon_1.xrc.xrcd;
                if xrcd.is_null() {
                    return Err(EINVAL);
                }
                Some((XrcdObject::<T>::get(xrcd), cq::queue::<T>(attr.ext.cq)))
            },
            _ => return Err(EOPNOTSUPP),
        };
        let handle = SrqHandle::new()?;
        let init = SrqInit {
            pd,
            xrc,
            requests: attr.attr.max_wr,
            scatter_entries: attr.attr.max_sge,
            handle: handle.clone(),
        };
        let new = provider.create_srq(init, caller?.as_ref())?;
        attr.attr.max_wr = new.requests;
        // SAFETY: The core allocated `size_ib_srq` bytes, and has not published them. It frees
        // them only after `destroy_srq`, which closes the gate.
        unsafe {
            (*raw).ext.__bindgen_anon_1.xrc.srq_num = new.number;
            SrqObject::<T>::create(raw, (new.srq, handle.clone(), QueueId::new()));
            handle.0.open(raw);
        }
        Ok(0)
    })
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn destroy_srq<T: SrqOps>(
    raw: *mut bindings::ib_srq,
    _udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The core passes a live queue of our device. Once its handler has finished it has no
    // users, and the core frees it next.
    unsafe {
        #[cfg(lacks_early_restrack_removal)]
        bindings::rdma_end_descriptions(&raw mut (*raw).res);
        let (_, handle, _) = SrqObject::<T>::get(raw);
        handle.0.close();
        SrqObject::<T>::destroy(raw);
    }
    0
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn modify_srq<T: SrqOps>(
    raw: *mut bindings::ib_srq,
    attr: *mut SrqAttr,
    mask: bindings::ib_srq_attr_mask,
    _udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The core passes a live queue of our device.
    let (provider, srq) = unsafe { borrow::<T>(raw) };
    from_result(|| match mask {
        0 => Ok(0),
        bindings::IB_SRQ_LIMIT => {
            // SAFETY: The core passes the attributes that `mask` names.
            let limit = unsafe { (*attr).srq_limit };
            provider.arm_srq(srq, limit).map(|()| 0)
        }
        _ => Err(EINVAL),
    })
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn query_srq<T: SrqOps>(raw: *mut bindings::ib_srq, attr: *mut SrqAttr) -> c_int {
    // SAFETY: The core passes a live queue of our device.
    let (provider, srq) = unsafe { borrow::<T>(raw) };
    from_result(|| {
        let answer = provider.query_srq(srq)?;
        // SAFETY: The core passes room for the answer.
        unsafe { attr.write(answer) };
        Ok(0)
    })
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn post_srq_recv<T: SrqOps>(
    raw: *mut bindings::ib_srq,
    first: *const bindings::ib_recv_wr,
    refused: *mut *const bindings::ib_recv_wr,
) -> c_int {
    // SAFETY: The consumer passes a live queue of our device, a list, and room for a pointer.
    unsafe {
        let (provider, srq) = borrow::<T>(raw);
        RecvRequests::post(queue_id::<T>(raw), first, refused, |requests| {
            provider.post_srq(srq, requests)
        })
    }
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn fill_res_srq_entry<T: SrqOps>(
    message: *mut bindings::sk_buff,
    raw: *mut bindings::ib_srq,
) -> c_int {
    // SAFETY: The core passes its message, and holds a reference that delays destruction.
    unsafe {
        let (provider, srq) = borrow::<T>(raw);
        Details::append(message, |details| provider.describe_srq(srq, details))
    }
}
