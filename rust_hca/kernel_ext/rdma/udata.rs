// SPDX-License-Identifier: GPL-2.0

//! The driver-specific part of a call from userspace.

use super::{super::bindings, access::Access, umem::Umem};
#[cfg(not(lacks_sound_udata_helpers))]
use bindings::{_ib_copy_validate_udata_in as udata_read, _ib_respond_udata as udata_write};
#[cfg(lacks_sound_udata_helpers)]
use bindings::{udata_read, udata_write};
use core::{marker::PhantomData, ptr::NonNull};
use kernel::{error::to_result, prelude::*};
use zerocopy::Immutable;

/// The driver data of the system call that the current task is making.
///
/// # Invariants
///
/// `raw` is the `driver_udata` of that call on `device`, a [`Device`](super::Device), and the call lasts for `'a`.
pub(crate) struct UData<'a> {
    raw: NonNull<bindings::ib_udata>,
    device: *mut bindings::ib_device,
    _call: PhantomData<&'a ()>,
}

impl UData<'_> {
    /// Wraps the `udata` of a callback, which is null for a kernel consumer.
    ///
    /// # Safety
    ///
    /// `raw` must be null or satisfy the type invariant.
    pub(super) unsafe fn new(
        device: *mut bindings::ib_device,
        raw: *mut bindings::ib_udata,
    ) -> Option<Self> {
        NonNull::new(raw).map(|raw| Self {
            raw,
            device,
            _call: PhantomData,
        })
    }

    /// The length of the request.
    pub(crate) fn request_len(&self) -> usize {
        // SAFETY: By the type invariant.
        unsafe { self.raw.as_ref().inlen }
    }

    /// The room for the response.
    pub(crate) fn response_len(&self) -> usize {
        // SAFETY: By the type invariant.
        unsafe { self.raw.as_ref().outlen }
    }

    /// Copies the request in.
    ///
    /// One shorter than `minimum` is `EINVAL`. Fields that it lacks are zero. One longer than `R`
    /// is `EOPNOTSUPP`, unless the rest is zero.
    pub(crate) fn request<R: FromBytes>(&self, minimum: usize) -> Result<R> {
        let mut request = R::new_zeroed();
        // SAFETY: `raw` is valid, and any `size_of::<R>()` bytes make an `R`.
        to_result(unsafe {
            udata_read(
                self.raw.as_ptr(),
                (&raw mut request).cast(),
                size_of::<R>(),
                minimum,
            )
        })?;
        Ok(request)
    }

    /// For a verb without a request of the driver's: `EOPNOTSUPP` unless any that came is zero.
    pub(crate) fn no_request(&self) -> Result {
        self.request(0)
    }

    /// Copies out as much of `response` as fits, and zeroes the room that is left.
    pub(crate) fn respond<R: IntoBytes + Immutable>(&self, response: &R) -> Result {
        let bytes = response.as_bytes();
        // SAFETY: `raw` is valid, and so is `bytes` for its length.
        to_result(unsafe { udata_write(self.raw.as_ptr(), bytes.as_ptr().cast(), bytes.len()) })
    }

    /// Pins the caller's memory and maps it for the device.
    #[inline(always)]
    pub(crate) fn pin(&self, address: u64, length: u64, access: Access) -> Result<Umem> {
        // SAFETY: By the type invariant, the device is in a verb of a user task.
        unsafe { Umem::pin(self.device, address, length, access) }
    }
}
