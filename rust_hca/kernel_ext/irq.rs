// SPDX-License-Identifier: GPL-2.0

//! Interrupt vectors and handlers that own what they borrow, and can be dropped at any time.

use super::{
    bindings,
    listeners::{Attached, Found, Listeners},
    pci::{Function, VectorRight},
    revoker::ReadSide,
};
use core::{mem::transmute, ptr};
use kernel::{
    irq::{self, IrqRequest, IrqReturn, ThreadedHandler, ThreadedIrqReturn, ThreadedRegistration},
    pci::{IrqType, IrqTypes, IrqVectorRegistration},
    prelude::*,
    str::CString,
    sync::Arc,
    task::might_sleep,
};

/// Lets a handler share a line with one-shot handlers, such as ACPI's. `request_irq` adds this by
/// itself, and `request_threaded_irq` does not.
// SAFETY: `Flags` is nothing but the bits that it passes on to that function.
const COND_ONESHOT: irq::Flags = unsafe { transmute(bindings::IRQF_COND_ONESHOT as c_ulong) };

/// The interrupt vectors of a device.
pub(crate) struct Vectors {
    // Borrows from `right`, which is dropped after it.
    registration: IrqVectorRegistration<'static>,
    right: VectorRight,
}

impl Vectors {
    /// Allocates between one and `max` vectors of the given kind. `EBUSY` if it has some already.
    pub(crate) fn new(function: &Function, kind: IrqType, max: u32) -> Result<Arc<Self>> {
        let right = VectorRight::take(function)?;
        let kinds = IrqTypes::default().with(kind);
        #[cfg(not(lacks_kernel_crate))]
        let registration = function.pci().alloc_irq_vectors(1, max, kinds)?;
        #[cfg(lacks_kernel_crate)]
        // SAFETY: The right was free, so the device has no vectors.
        let registration = unsafe { IrqVectorRegistration::new(function.pci(), 1, max, kinds) }?;
        let vectors = Self {
            // SAFETY: The borrow is of the bound device, which the handle below keeps bound.
            registration: unsafe {
                transmute::<IrqVectorRegistration<'_>, IrqVectorRegistration<'static>>(registration)
            },
            right,
        };
        Ok(Arc::new(vectors, GFP_KERNEL)?)
    }

    pub(crate) fn count(&self) -> u32 {
        self.registration.len() as u32
    }

    pub(crate) fn is_intx(&self) -> bool {
        matches!(self.registration.irq_type(), IrqType::Intx)
    }

    /// Steers a vector to the `nth` CPU, counted outwards from the device's NUMA node. Call it before
    /// [`Irq::new`]: x86 may move a vector that has a handler only at its next interrupt.
    ///
    /// This is only a starting point, so a platform that cannot do it is no error.
    pub(crate) fn spread(&self, index: u32, nth: u32) -> Result {
        let number = IrqRequest::from(self.registration.index(index as usize)?).irq();
        // SAFETY: The device is valid, and the interrupt is ours.
        unsafe { bindings::irq_spread(number, nth, self.right.function().as_raw()) };
        Ok(())
    }
}

/// Proof that the current thread is the handler of an [`Irq`] throughout `'a`.
#[derive(Clone, Copy)]
pub(crate) struct Interrupt<'a> {
    listeners: &'a Listeners,
    pub(crate) reading: ReadSide<'a>,
}

impl<'a> Interrupt<'a> {
    #[inline(always)]
    pub(crate) fn listener(self, number: u32) -> Option<Found<'a>> {
        // SAFETY: This is the handler of the interrupt to which the table is attached.
        unsafe { self.listeners.find(number, self.reading) }
    }
}

/// A [`ThreadedHandler`] that has listeners.
pub(crate) trait Handler: Send + Sync + 'static {
    /// It never runs on two CPUs at once, but it may run beside the thread.
    fn handle(&self, interrupt: Interrupt<'_>) -> ThreadedIrqReturn;

    fn handle_threaded(&self) -> IrqReturn;
}

struct WithListeners<H> {
    listeners: Arc<Listeners>,
    handler: H,
}

impl<H: Handler> ThreadedHandler for WithListeners<H> {
    #[inline(always)]
    fn handle(&self) -> ThreadedIrqReturn {
        self.handler.handle(Interrupt {
            listeners: &self.listeners,
            // SAFETY: A handler has soft interrupts off even where it is forced into a thread.
            reading: unsafe { ReadSide::in_atomic_context() },
        })
    }

    fn handle_threaded(&self) -> IrqReturn {
        self.handler.handle_threaded()
    }
}

/// A handler that is attached to a vector. Dropping it waits for the handler and its thread.
pub(crate) struct Irq<H: Handler> {
    // Borrows from `_vectors` and `_name`, which are dropped after it.
    _registration: Attached<Pin<KBox<ThreadedRegistration<'static, WithListeners<H>>>>>,
    number: u32,
    _vectors: Arc<Vectors>,
    _name: CString,
}

impl<H: Handler> Irq<H> {
    pub(crate) fn new(
        vectors: &Arc<Vectors>,
        index: u32,
        name: CString,
        listeners: &Arc<Listeners>,
        handler: H,
    ) -> Result<Self> {
        let request = IrqRequest::from(vectors.registration.index(index as usize)?);
        let number = request.irq();
        let flags = if vectors.is_intx() {
            irq::Flags::SHARED | COND_ONESHOT
        } else {
            irq::Flags::TRIGGER_NONE
        };
        let handler = WithListeners {
            listeners: listeners.clone(),
            handler,
        };

        // SAFETY: `Self` keeps the vectors and the name's heap buffer for as long as the
        // registration. If `Self` is leaked, so are they, and the device stays bound.
        let registration = unsafe {
            let request = transmute::<IrqRequest<'_>, IrqRequest<'static>>(request);
            ThreadedRegistration::new(request, flags, &*ptr::from_ref::<CStr>(&name), Ok(handler))
        };
        Ok(Self {
            _registration: listeners.attach(number, || KBox::pin_init(registration, GFP_KERNEL))?,
            number,
            _vectors: vectors.clone(),
            _name: name,
        })
    }

    pub(crate) fn number(&self) -> u32 {
        self.number
    }
}

/// Runs `handlers`, which must not sleep, and then the soft interrupts that they have raised, as
/// the end of an interrupt would. May sleep.
pub(crate) fn with_soft_interrupts_after<R>(handlers: impl FnOnce() -> R) -> R {
    might_sleep();
    // SAFETY: A caller that may sleep is a task, and has interrupts on.
    unsafe { bindings::local_bh_disable() };
    let result = handlers();
    // SAFETY: Pairs with the call above, on the same thread.
    unsafe { bindings::local_bh_enable() };
    result
}
