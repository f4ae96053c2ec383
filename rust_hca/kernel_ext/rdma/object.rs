// SPDX-License-Identifier: GPL-2.0

//! The layout of a verbs object: the core's structure, then the driver's state.

use core::marker::PhantomData;
use kernel::{prelude::*, types::Opaque};

/// The least alignment of `kmalloc()` on any architecture.
const KMALLOC_ALIGN: usize = 8;

#[repr(C)]
struct Layout<C, D> {
    raw: Opaque<C>,
    data: D,
}

/// Access to the state `D` behind a C structure `C`, in an allocation of [`Self::SIZE`] bytes.
pub(super) struct Object<C, D>(PhantomData<(C, D)>);

impl<C, D> Object<C, D> {
    /// The size that the core must allocate.
    pub(super) const SIZE: usize = {
        assert!(align_of::<D>() <= KMALLOC_ALIGN);
        size_of::<Layout<C, D>>()
    };

    fn slot(raw: *mut C) -> *mut D {
        raw.wrapping_byte_add(core::mem::offset_of!(Layout<C, D>, data))
            .cast()
    }

    /// Stores the state of a new object.
    ///
    /// # Safety
    ///
    /// `raw` must point to [`Self::SIZE`] bytes from `kmalloc()` that no other thread uses yet.
    pub(super) unsafe fn init(raw: *mut C, data: D) {
        // SAFETY: The slot is within the allocation, aligned, and not shared.
        unsafe { Self::slot(raw).write(data) }
    }

    /// A new object, with its state stored.
    pub(super) fn boxed(raw: C, data: D) -> Result<*mut C> {
        let raw = Opaque::new(raw);
        Ok(KBox::into_raw(KBox::new(Layout { raw, data }, GFP_KERNEL)?).cast())
    }

    /// # Safety
    ///
    /// `raw` must come from [`Self::boxed`], and is not used again.
    pub(super) unsafe fn drop_boxed(raw: *mut C) {
        // SAFETY: Guaranteed by the caller.
        drop(unsafe { KBox::from_raw(raw.cast::<Layout<C, D>>()) });
    }

    /// Borrows the state.
    ///
    /// # Safety
    ///
    /// [`Self::init`] must have been called on `raw`, and [`Self::take`] must not be until `'a` ends.
    pub(super) unsafe fn get<'a>(raw: *mut C) -> &'a D {
        // SAFETY: The slot is initialised, and only shared references to it exist during `'a`.
        unsafe { &*Self::slot(raw) }
    }

    /// # Safety
    ///
    /// As for [`Self::take`].
    pub(super) unsafe fn drop_state(raw: *mut C) {
        // SAFETY: The slot is initialised, and this is its last use.
        unsafe { Self::slot(raw).drop_in_place() }
    }

    /// Moves the state out of an object that is being destroyed.
    ///
    /// # Safety
    ///
    /// [`Self::init`] must have been called on `raw`. The state must not be borrowed, nor used again.
    pub(super) unsafe fn take(raw: *mut C) -> D {
        // SAFETY: The slot is initialised, and this is its last use.
        unsafe { Self::slot(raw).read() }
    }
}
