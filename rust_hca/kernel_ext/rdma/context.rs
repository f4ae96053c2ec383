// SPDX-License-Identifier: GPL-2.0

//! User contexts, and their mappings of device pages.

use super::{
    super::{
        bindings,
        io::{BarRange, Caching},
        pci::Function,
    },
    device::provider,
    lifeline::Lifeline,
    object::Object,
    udata::UData,
    Builder, Provider,
};
use core::{marker::PhantomData, ptr};
use kernel::{
    error::{from_result, to_result},
    io::PhysAddr,
    mm::virt::VmaNew,
    page::PAGE_SIZE,
    prelude::*,
};

/// The verbs of a user context.
///
/// Removing the device does not wait for programs. Their objects and contexts are destroyed, and
/// their mappings replaced by a page that reaches no device.
pub(crate) trait ContextOps: Provider {
    /// The driver's state of a context. It outlives the context's objects and mappings.
    type Context: Send + Sync;

    /// Opens a context.
    fn open_context(&self, udata: &UData<'_>) -> Result<Self::Context>;

    /// Serves `mmap()` on the context's file.
    ///
    /// Only a range that is borrowed from the provider or from the context can be mapped. Both
    /// outlive the mapping.
    fn mmap<'a>(&'a self, context: &'a Self::Context, request: MmapRequest<'a>) -> Result;
}

type ContextObject<T> = Object<bindings::ib_ucontext, <T as ContextOps>::Context>;

/// The user program that called a verb.
pub(crate) struct Caller<'a, T: ContextOps> {
    pub(crate) context: &'a T::Context,
    pub(crate) udata: UData<'a>,
}

impl<T: ContextOps> Caller<'_, T> {
    /// Finds the caller of a verb, which is `None` for a kernel consumer.
    ///
    /// # Safety
    ///
    /// `device` must be a [`Device<T>`](super::Device), and `raw` the `udata` of a verb on one of
    /// its objects that outlasts the result.
    pub(super) unsafe fn new(
        device: *mut bindings::ib_device,
        raw: *mut bindings::ib_udata,
    ) -> Result<Option<Self>> {
        // SAFETY: Guaranteed by the caller.
        let Some(udata) = (unsafe { UData::new(device, raw) }) else {
            return Ok(None);
        };
        // SAFETY: A `udata` is always part of an attribute bundle.
        let context = unsafe { bindings::rdma_udata_to_context(raw) };
        if context.is_null() {
            return Err(EINVAL);
        }
        // SAFETY: `alloc_ucontext` made the context, and the core keeps it during a verb.
        let context = unsafe { ContextObject::<T>::get(context) };
        Ok(Some(Self { context, udata }))
    }
}

/// A mapping that a program has asked for.
///
/// # Invariants
///
/// `vma` is being set up by `mmap()` on the file of `context`, which is of a
/// [`Device`](super::Device).
pub(crate) struct MmapRequest<'a> {
    context: *mut bindings::ib_ucontext,
    vma: &'a VmaNew,
    /// Invariant, so that `'a` cannot shrink to the life of a local range.
    _context: PhantomData<fn(&'a ()) -> &'a ()>,
}

impl<'a> MmapRequest<'a> {
    /// The file offset, in pages.
    pub(crate) fn page_offset(&self) -> usize {
        // SAFETY: The area is valid, and locked while it is set up.
        unsafe { (*self.vma.as_ptr()).vm_pgoff }
    }

    /// Refuses a writable mapping, and keeps this one from becoming writable.
    pub(crate) fn read_only(self) -> Result<Self> {
        self.vma.try_clear_maywrite().map_err(|_| EPERM)?;
        Ok(self)
    }

    /// Maps `range`, with the caching attribute of its type.
    ///
    /// `EINVAL` unless the range is whole pages of this device, and the mapping shared and of the
    /// same size.
    pub(crate) fn map<C: Caching>(self, range: &'a BarRange<C>) -> Result {
        // SAFETY: By the type invariant.
        let function = unsafe { Lifeline::of((*self.context).device) }.function()?;
        if range.physical().start % PAGE_SIZE as PhysAddr != 0 || !has_range(&function, range) {
            return Err(EINVAL);
        }
        let vma = self.vma.as_ptr();
        // SAFETY: By the type invariant. The frames belong to a BAR of the device, and the core
        // takes the mapping away before it destroys the context.
        to_result(unsafe {
            bindings::rdma_user_mmap_io(
                self.context,
                vma,
                range.pfn(),
                range.size(),
                bindings::vma_io_protection(vma, C::WRITE_COMBINING),
                ptr::null_mut(),
            )
        })
    }
}

fn has_range<C: Caching>(function: &Function, range: &BarRange<C>) -> bool {
    let (pci, range) = (function.pci(), range.physical());
    (0..bindings::PCI_STD_NUM_BARS).any(|bar| {
        match (pci.resource_start(bar), pci.resource_len(bar)) {
            (Ok(start), Ok(length)) => start <= range.start && range.end - start <= length,
            _ => false,
        }
    })
}

impl<T: ContextOps> Builder<T> {
    /// Lets user programs open the device.
    pub(crate) fn contexts(mut self) -> Self {
        let ops = self.ops();
        ops.size_ib_ucontext = ContextObject::<T>::SIZE;
        ops.alloc_ucontext = Some(alloc_ucontext::<T>);
        ops.dealloc_ucontext = Some(dealloc_ucontext::<T>);
        ops.disassociate_ucontext = Some(disassociate_ucontext);
        ops.mmap = Some(mmap::<T>);
        self
    }
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn alloc_ucontext<T: ContextOps>(
    raw: *mut bindings::ib_ucontext,
    udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The core passes a new context of our device, and the current call's `udata`.
    let (provider, udata) = unsafe {
        let device = (*raw).device;
        (provider::<T>(device), UData::new(device, udata))
    };
    from_result(|| {
        let context = provider.open_context(&udata.ok_or(EINVAL)?)?;
        // SAFETY: The core allocated `size_ib_ucontext` bytes, and has not published them.
        unsafe { ContextObject::<T>::create(raw, context) };
        Ok(0)
    })
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn dealloc_ucontext<T: ContextOps>(raw: *mut bindings::ib_ucontext) {
    // SAFETY: The context was allocated, and the core frees it next.
    unsafe { ContextObject::<T>::destroy(raw) };
}

/// The core does all the work. That the slot is filled tells it that it may.
extern "C" fn disassociate_ucontext(_context: *mut bindings::ib_ucontext) {}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn mmap<T: ContextOps>(
    raw: *mut bindings::ib_ucontext,
    vma: *mut bindings::vm_area_struct,
) -> c_int {
    // SAFETY: The core keeps the context during the call, and passes an area that is being set up.
    let (provider, context, vma) = unsafe {
        (
            provider::<T>((*raw).device),
            ContextObject::<T>::get(raw),
            VmaNew::from_raw(vma),
        )
    };
    // INVARIANT: As above.
    let request = MmapRequest {
        context: raw,
        vma,
        _context: PhantomData,
    };
    from_result(|| provider.mmap(context, request).map(|()| 0))
}
