// SPDX-License-Identifier: GPL-2.0

//! What the objects of a device depend on, whoever its provider is.
//!
//! The core takes it that a client destroys its objects before its `remove()` returns. RDS does so
//! later, from a work item, and any consumer may leak one. Hence a device counts its objects.

use super::{
    super::{bindings, ordering::InlineAtomic, pci::Function},
    object::Object,
    workqueue::WorkqueueRef,
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, Relaxed, Release},
        new_mutex, rcu, Arc, Mutex,
    },
};

/// Ties a device's objects to its PCI function and to their consumers, until it is unregistered.
#[pin_data]
pub(super) struct Lifeline {
    #[pin]
    function: Mutex<Option<Function>>,
    is_cut: Atomic<bool>,
    /// Address handles do not count: they are many, and of no use without their PD.
    objects: Atomic<usize>,
    pub(super) workqueue: WorkqueueRef,
}

impl Lifeline {
    pub(super) fn new(function: &Function) -> Result<Arc<Self>> {
        let lifeline = try_pin_init!(Self {
            function <- new_mutex!(Some(function.clone())),
            is_cut: Atomic::new(false),
            objects: Atomic::new(0),
            workqueue: WorkqueueRef::new()?,
        });
        Arc::pin_init(lifeline, GFP_KERNEL)
    }

    /// # Safety
    ///
    /// `device` must be a [`Device`](super::Device) that stays one for `'a`.
    #[inline]
    pub(super) unsafe fn of<'a>(device: *mut bindings::ib_device) -> &'a Arc<Self> {
        // SAFETY: The state of every such device starts with this field.
        unsafe { Object::<_, Arc<Self>>::get(device) }
    }

    /// The function through which the device does its DMA, or `ENODEV` once it is unregistered.
    #[inline(always)]
    pub(super) fn function(&self) -> Result<Function> {
        Option::clone(&self.function.lock()).ok_or(ENODEV)
    }

    /// A consumer's handler may run only if this is false, and only in the same RCU section or the
    /// same run of a work item on [`Self::workqueue`].
    #[inline]
    pub(super) fn is_cut(&self) -> bool {
        self.is_cut.load_acquire()
    }

    /// Waits for running handlers, allows no more, and lets go of the function.
    pub(super) fn cut(&self) {
        self.is_cut.store(true, Relaxed);
        rcu::synchronize_rcu();
        self.workqueue.flush();
        let _function = self.function.lock().take();
    }

    pub(super) fn objects(&self) -> usize {
        self.objects.load(Acquire)
    }

    pub(super) fn add_object(&self) {
        self.objects.fetch_add(1, Relaxed);
    }

    /// This must be the last step of a destroy verb: see [`Self::wait_for_stragglers`].
    pub(super) fn remove_object(&self) {
        self.objects.fetch_sub(1, Release);
    }

    /// Once no object is left, waits until those who destroyed them are done with the device.
    ///
    /// After [`Self::remove_object`] a task returns through this module's code, and the core then
    /// takes the object out of the device's resource table. Nothing marks the end of that, but the
    /// task does not sleep on the way.
    pub(super) fn wait_for_stragglers(&self) {
        // SAFETY: It has no preconditions.
        unsafe { bindings::rdma_synchronize_tasks() };
    }
}

/// A structure of the core that belongs to a device.
pub(super) trait OfDevice {
    /// # Safety
    ///
    /// `raw` must be valid.
    unsafe fn device(raw: *mut Self) -> *mut bindings::ib_device;
}

macro_rules! impl_of_device {
    ($($name:ident)+) => {$(
        impl OfDevice for bindings::$name {
            #[inline]
            unsafe fn device(raw: *mut Self) -> *mut bindings::ib_device {
                // SAFETY: Guaranteed by the caller.
                unsafe { (*raw).device }
            }
        }
    )+};
}

impl_of_device!(ib_ucontext ib_pd ib_xrcd ib_mw ib_cq ib_srq ib_qp ib_flow ib_wq ib_rwq_ind_table);

impl<C: OfDevice, D> Object<C, D> {
    /// [`Self::init`], for an object that keeps its device valid until [`Self::destroy`].
    ///
    /// # Safety
    ///
    /// As for [`Self::init`]. The object's device must be a [`Device`](super::Device).
    pub(super) unsafe fn create(raw: *mut C, data: D) {
        // SAFETY: Guaranteed by the caller.
        unsafe {
            Lifeline::of(C::device(raw)).add_object();
            Self::init(raw, data);
        }
    }

    /// [`Self::create`], for an object whose memory is the driver's. `raw` names its device.
    ///
    /// # Safety
    ///
    /// That must be a [`Device`](super::Device).
    pub(super) unsafe fn allocate(raw: C, data: D) -> Result<*mut C> {
        let raw = Self::boxed(raw, data)?;
        // SAFETY: Guaranteed by the caller.
        unsafe { Lifeline::of(C::device(raw)).add_object() };
        Ok(raw)
    }

    /// [`Self::destroy`], which also frees the memory.
    ///
    /// # Safety
    ///
    /// `raw` must come from [`Self::allocate`], and is not used again.
    pub(super) unsafe fn free(raw: *mut C) {
        // SAFETY: Guaranteed by the caller. The object keeps its device valid.
        unsafe {
            let device = C::device(raw);
            Self::drop_boxed(raw);
            Lifeline::of(device).remove_object();
        }
    }

    /// Drops the state, as the last step of a destroy verb.
    ///
    /// # Safety
    ///
    /// As for [`Self::drop_state`]. `raw` must come from [`Self::create`].
    pub(super) unsafe fn destroy(raw: *mut C) {
        // SAFETY: Guaranteed by the caller. The object keeps its device valid.
        unsafe {
            Self::drop_state(raw);
            Lifeline::of(C::device(raw)).remove_object();
        }
    }
}

/// The `struct device` inside `device`.
pub(super) fn embedded_device(device: *mut bindings::ib_device) -> *mut bindings::device {
    device
        .wrapping_byte_add(core::mem::offset_of!(bindings::ib_device, __bindgen_anon_1))
        .cast()
}
