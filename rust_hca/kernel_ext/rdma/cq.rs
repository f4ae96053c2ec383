// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

use super::{
    super::{bindings, hint::cold_path},
    access::Right,
    completion::Completions,
    context::{Caller, ContextOps},
    device::provider,
    events::{CqHandle, CqListener},
    object::Object,
    restrack::Details,
    udata::UData,
    umem::Umem,
    Builder,
};
use core::{marker::PhantomData, ptr, slice};
use kernel::{
    error::from_result,
    prelude::*,
    sync::atomic::{atomic_store, Relaxed},
};

/// What a consumer asks of a new completion queue.
pub(crate) struct CqInit<'a> {
    pub(crate) entries: u32,
    pub(crate) vector: u32,
    pub(crate) timestamps: bool,
    pub(crate) listener: CqListener,
    pub(crate) buffer: BufferAttributes<'a>,
}

/// Where a program may name a new queue's ring, as memory or a dma-buf, besides its driver data.
///
/// # Invariants
///
/// `attrs` is null, or the bundle of a call that creates a CQ on `device` and lasts for `'a`.
pub(crate) struct BufferAttributes<'a> {
    device: *mut bindings::ib_device,
    attrs: *const bindings::uverbs_attr_bundle,
    _call: PhantomData<&'a ()>,
}

impl BufferAttributes<'_> {
    /// Pins the ring that they name, or else the one at `address`, and says whether it is that.
    ///
    /// `EINVAL` for one of less than `size` bytes, and for a kernel consumer.
    #[inline(always)]
    pub(crate) fn pin_or(&self, address: u64, size: u64) -> Result<(Umem, bool)> {
        if self.attrs.is_null() {
            return Err(EINVAL);
        }
        let access = Right::LocalWrite.into();
        // SAFETY: By the type invariant.
        unsafe { Umem::pin_cq_buffer(self.device, self.attrs, address, size, access) }
    }
}

/// Which completions call the handler of an armed queue.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum Notify {
    Solicited,
    Next,
}

/// The verbs of a completion queue.
pub(crate) trait CqOps: ContextOps {
    /// The driver's state of a queue. It outlives the queues that complete into it.
    type Cq: Send + Sync;

    /// How many completions a queue holds if so many are `wanted`.
    fn cq_capacity(&self, wanted: u32) -> Result<u32>;

    /// Creates a queue. Its `entries` are such a capacity.
    fn create_cq(&self, init: CqInit<'_>, caller: Option<&Caller<'_, Self>>) -> Result<Self::Cq>;

    /// Drops the queue's [`CqListener`], since it is about to be destroyed. It may be called twice.
    fn stop_listening(&self, cq: &Self::Cq);

    /// Resizes a user's queue, and returns the number of entries that it now holds.
    fn resize_cq(&self, cq: &Self::Cq, entries: u32, udata: &UData<'_>) -> Result<u32>;

    /// Delays events until `count` completions have gathered or `period` microseconds have passed.
    fn moderate_cq(&self, cq: &Self::Cq, count: u16, period: u16) -> Result;

    /// Moves completions from a kernel queue to `completions`, or fails before the first. Must not
    /// sleep.
    fn poll_cq(&self, cq: &Self::Cq, completions: &mut Completions<'_>) -> Result;

    /// Arms a kernel queue. Must not sleep.
    ///
    /// The device must raise the event also for a completion that is already waiting: consumers
    /// are never told to poll again.
    fn arm_cq(&self, cq: &Self::Cq, notify: Notify) -> Result;

    /// Describes the queue for an operator.
    fn describe_cq(&self, cq: &Self::Cq, details: &mut Details<'_>) -> Result;
}

/// Closes the handle when it is dropped.
struct Closer(CqHandle);

impl Drop for Closer {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.close();
    }
}

type CqObject<T> = Object<bindings::ib_cq, (<T as CqOps>::Cq, Closer)>;

/// Borrows the driver's state of a queue.
///
/// # Safety
///
/// `raw` must be a queue of a [`Device<T>`](super::Device) that is not destroyed during `'a`.
pub(super) unsafe fn queue<'a, T: CqOps>(raw: *mut bindings::ib_cq) -> &'a T::Cq {
    // SAFETY: All queues of such a device come from `create_cq()`.
    unsafe { &CqObject::<T>::get(raw).0 }
}

/// Borrows the provider and the state of the queue that is passed to a callback.
///
/// # Safety
///
/// As for [`queue`].
unsafe fn borrow<'a, T: CqOps>(raw: *mut bindings::ib_cq) -> (&'a T, &'a T::Cq) {
    // SAFETY: Guaranteed by the caller.
    unsafe { (provider::<T>((*raw).device), queue::<T>(raw)) }
}

impl<T: CqOps> Builder<T> {
    /// Installs the verbs of [`CqOps`].
    pub(crate) fn completion_queues(mut self) -> Self {
        let ops = self.ops();
        ops.size_ib_cq = CqObject::<T>::SIZE;
        ops.create_cq = Some(create_cq::<T>);
        // The core takes buffer attributes only for a device that has this slot.
        #[cfg(not(lacks_create_user_cq))]
        ops.create_user_cq.replace(create_cq::<T>);
        #[cfg(lacks_create_user_cq)]
        ops.create_cq_umem.replace(create_cq_umem::<T>);
        ops.pre_destroy_cq = Some(pre_destroy_cq::<T>);
        ops.destroy_cq = Some(destroy_cq::<T>);
        #[cfg(not(lacks_resize_user_cq))]
        ops.resize_user_cq.replace(resize_user_cq::<T>);
        #[cfg(lacks_resize_user_cq)]
        ops.resize_cq.replace(resize_user_cq::<T>);
        ops.modify_cq = Some(modify_cq::<T>);
        ops.poll_cq = Some(poll_cq::<T>);
        ops.req_notify_cq = Some(req_notify_cq::<T>);
        ops.fill_res_cq_entry = Some(fill_res_cq_entry::<T>);
        self
    }
}

fn entries_to_int(entries: u32) -> c_int {
    entries.try_into().unwrap_or(c_int::MAX)
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn create_cq<T: CqOps>(
    raw: *mut bindings::ib_cq,
    attr: *const bindings::ib_cq_init_attr,
    attrs: *mut bindings::uverbs_attr_bundle,
) -> c_int {
    const TIMESTAMPS: u32 = bindings::IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION;

    // SAFETY: The core passes a new queue of our device, its attributes, and the current system
    // call's bundle or null.
    let (device, provider, attr, caller) = unsafe {
        let device = (*raw).device;
        let udata = match attrs.is_null() {
            true => ptr::null_mut(),
            false => bindings::uverbs_driver_udata(attrs),
        };
        (
            device,
            provider::<T>(device),
            *attr,
            Caller::new(device, udata),
        )
    };
    from_result(|| {
        if attr.flags & !TIMESTAMPS != 0 {
            return Err(EINVAL);
        }
        let entries = provider.cq_capacity(attr.cqe)?;
        let (handle, listener) = CqHandle::new()?;
        let init = CqInit {
            entries,
            vector: attr.comp_vector,
            timestamps: attr.flags & TIMESTAMPS != 0,
            listener,
            // INVARIANT: It does not outlive this call.
            buffer: BufferAttributes {
                device,
                attrs,
                _call: PhantomData,
            },
        };
        let created = provider.create_cq(init, caller?.as_ref());
        // SAFETY: The core allocated `size_ib_cq` bytes, and has not published them. It frees
        // them only after `destroy_cq`, which closes the gate.
        created.map(|cq| unsafe {
            (*raw).cqe = entries_to_int(entries);
            CqObject::<T>::create(raw, (cq, Closer(handle)));
            CqObject::<T>::get(raw).1 .0.open(raw);
            0
        })
    })
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
#[cfg(lacks_create_user_cq)]
unsafe extern "C" fn create_cq_umem<T: CqOps>(
    raw: *mut bindings::ib_cq,
    attr: *const bindings::ib_cq_init_attr,
    umem: *mut bindings::ib_umem,
    attrs: *mut bindings::uverbs_attr_bundle,
) -> c_int {
    // SAFETY: The arguments are as for `create_cq`, which pins the buffer for itself. The core gives
    // `umem` up unless this fails.
    unsafe {
        let status = create_cq::<T>(raw, attr, attrs);
        if status == 0 {
            bindings::ib_umem_release(umem);
        }
        status
    }
}

/// Keeps a late event from queueing the polling work that the core is about to cancel.
///
/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn pre_destroy_cq<T: CqOps>(raw: *mut bindings::ib_cq) -> c_int {
    // SAFETY: The core passes a live queue of our device.
    let (provider, (cq, Closer(handle))) =
        unsafe { (provider::<T>((*raw).device), CqObject::<T>::get(raw)) };
    provider.stop_listening(cq);
    handle.close();
    0
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn destroy_cq<T: CqOps>(
    raw: *mut bindings::ib_cq,
    _udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The core passes a live queue of our device. Once its handlers have finished it has
    // no users, and the core frees it next.
    unsafe {
        #[cfg(lacks_early_restrack_removal)]
        bindings::rdma_end_descriptions(&raw mut (*raw).res);
        // A program's handlers only queue an event, so they can run while the state is dropped.
        if (*raw).uobject.is_null() {
            pre_destroy_cq::<T>(raw);
        }
        CqObject::<T>::destroy(raw);
    }
    0
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn resize_user_cq<T: CqOps>(
    raw: *mut bindings::ib_cq,
    #[cfg(not(lacks_resize_user_cq))] entries: c_uint,
    #[cfg(lacks_resize_user_cq)] entries: c_int,
    udata: *mut bindings::ib_udata,
) -> c_int {
    #[cfg(lacks_resize_user_cq)]
    let entries = entries as c_uint;
    // SAFETY: The core passes a live queue of our device, and the current call's `udata`.
    let ((provider, cq), udata) = unsafe { (borrow::<T>(raw), UData::new((*raw).device, udata)) };
    from_result(|| {
        let entries = entries_to_int(provider.resize_cq(cq, entries, &udata.ok_or(EINVAL)?)?);
        // SAFETY: The queue is live. The store is atomic because the core lets resizes race.
        unsafe { atomic_store(&raw mut (*raw).cqe, entries, Relaxed) };
        Ok(0)
    })
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn modify_cq<T: CqOps>(
    raw: *mut bindings::ib_cq,
    count: u16,
    period: u16,
) -> c_int {
    // SAFETY: The core passes a live queue of our device.
    let (provider, cq) = unsafe { borrow::<T>(raw) };
    from_result(|| provider.moderate_cq(cq, count, period).map(|()| 0))
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn poll_cq<T: CqOps>(
    raw: *mut bindings::ib_cq,
    room: c_int,
    entries: *mut bindings::ib_wc,
) -> c_int {
    let Ok(room @ 1..) = usize::try_from(room) else {
        return 0;
    };
    // SAFETY: The consumer passes a live queue of our device, and lends us `room` entries.
    let ((provider, cq), entries) = unsafe {
        (
            borrow::<T>(raw),
            slice::from_raw_parts_mut(entries.cast(), room),
        )
    };
    let mut completions = Completions::new(raw, entries);
    if let Err(error) = provider.poll_cq(cq, &mut completions) {
        return error.to_errno();
    }
    // CAST: At most `room`, which was an `int`.
    room.wrapping_sub(completions.room()) as c_int
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn req_notify_cq<T: CqOps>(
    raw: *mut bindings::ib_cq,
    flags: bindings::ib_cq_notify_flags,
) -> c_int {
    // SAFETY: The consumer passes a live queue of our device.
    let (provider, cq) = unsafe { borrow::<T>(raw) };
    let notify = match flags & bindings::IB_CQ_SOLICITED_MASK {
        bindings::IB_CQ_SOLICITED => {
            cold_path();
            Notify::Solicited
        }
        _ => Notify::Next,
    };
    from_result(|| provider.arm_cq(cq, notify).map(|()| 0))
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn fill_res_cq_entry<T: CqOps>(
    message: *mut bindings::sk_buff,
    raw: *mut bindings::ib_cq,
) -> c_int {
    // SAFETY: The core passes its message, and holds a reference that delays destruction.
    unsafe {
        let (provider, cq) = borrow::<T>(raw);
        Details::append(message, |details| provider.describe_cq(cq, details))
    }
}
