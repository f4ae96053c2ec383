// SPDX-License-Identifier: GPL-2.0

//! Threaded interrupt handlers that end when they are dropped, and not only at unbinding.

use core::{
    marker::{PhantomData, PhantomPinned},
    ops::BitOr,
    ptr,
};
use kernel::{
    bindings,
    error::to_result,
    irq::{IrqReturn, ThreadedIrqReturn},
    prelude::*,
};

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Flags(c_ulong);

impl Flags {
    pub const TRIGGER_NONE: Self = Self(bindings::IRQF_TRIGGER_NONE as c_ulong);
    pub const SHARED: Self = Self(bindings::IRQF_SHARED as c_ulong);
}

impl BitOr for Flags {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// # Invariants
///
/// The number is that of a device's interrupt during `'a`.
pub struct IrqRequest<'a>(pub(crate) u32, pub(crate) PhantomData<&'a ()>);

impl IrqRequest<'_> {
    pub fn irq(&self) -> u32 {
        self.0
    }
}

pub trait ThreadedHandler: Sync {
    fn handle(&self) -> ThreadedIrqReturn;
    fn handle_threaded(&self) -> IrqReturn;
}

/// # Invariants
///
/// The interrupt has been requested, with the address of `handler` as its cookie.
#[pin_data(PinnedDrop)]
pub struct ThreadedRegistration<'a, T: ThreadedHandler> {
    #[pin]
    handler: T,
    request: IrqRequest<'a>,
    #[pin]
    _pinned: PhantomPinned,
}

impl<'a, T: ThreadedHandler> ThreadedRegistration<'a, T> {
    /// # Safety
    ///
    /// The result is dropped before `'a` ends.
    pub unsafe fn new(
        request: IrqRequest<'a>,
        flags: Flags,
        name: &'a CStr,
        handler: impl PinInit<T, Error>,
    ) -> impl PinInit<Self, Error> {
        let number = request.irq();
        try_pin_init!(&this in Self {
            handler <- handler,
            request,
            _pinned: PhantomPinned,
            _: {
                // SAFETY: The handler is initialised and pinned, and outlives the request, as the
                // name does by the contract.
                to_result(unsafe {
                    bindings::request_threaded_irq(
                        number,
                        Some(Self::handle),
                        Some(Self::handle_threaded),
                        flags.0,
                        name.as_char_ptr(),
                        (&raw mut (*this.as_ptr()).handler).cast(),
                    )
                })?;
            },
        })
    }

    extern "C" fn handle(_: c_int, cookie: *mut c_void) -> c_uint {
        // SAFETY: By the type invariant.
        unsafe { &*cookie.cast::<T>() }.handle() as c_uint
    }

    extern "C" fn handle_threaded(_: c_int, cookie: *mut c_void) -> c_uint {
        // SAFETY: By the type invariant.
        unsafe { &*cookie.cast::<T>() }.handle_threaded() as c_uint
    }
}

#[pinned_drop]
impl<T: ThreadedHandler> PinnedDrop for ThreadedRegistration<'_, T> {
    fn drop(self: Pin<&mut Self>) {
        let cookie = ptr::from_ref(&self.handler).cast_mut().cast();
        // SAFETY: By the type invariant. It waits for the handler and for its thread.
        unsafe { bindings::free_irq(self.request.irq(), cookie) };
    }
}
