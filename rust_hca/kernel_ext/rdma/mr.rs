// SPDX-License-Identifier: GPL-2.0

//! Memory regions and memory windows.

use super::{
    super::bindings,
    access::Access,
    device::provider,
    domain::{PdObject, PdOps},
    lifeline::Lifeline,
    object::Object,
    restrack::Details,
    umem::Umem,
    Builder,
};
use core::{marker::PhantomData, ptr};
use kernel::{
    error::{from_result, to_result},
    prelude::*,
    types::Opaque,
};

/// The part of its address space that the calling task wants registered.
///
/// # Invariants
///
/// The current task has an address space, and is in a verb on `device` for `'a`.
pub(crate) struct UserRange<'a> {
    device: *mut bindings::ib_device,
    start: u64,
    pub(crate) length: u64,
    /// The address by which work requests name the first byte.
    pub(crate) iova: u64,
    _call: PhantomData<&'a ()>,
}

impl UserRange<'_> {
    /// Pins the range.
    #[inline(always)]
    pub(crate) fn pin(&self, access: Access) -> Result<Umem> {
        // SAFETY: By the type invariant.
        unsafe { Umem::pin(self.device, self.start, self.length, access) }
    }
}

/// What to change of a region. The rest stays.
pub(crate) struct Reregistration<'a, T: PdOps> {
    pub(crate) pd: Option<&'a T::Pd>,
    pub(crate) access: Option<Access>,
    pub(crate) range: Option<UserRange<'a>>,
}

/// A mapped scatter list that is to become the contents of a fast-registration region.
///
/// # Invariants
///
/// The fields are the arguments of a `map_mr_sg` callback that lasts for `'a`.
pub(crate) struct ScatterList<'a> {
    mr: *mut bindings::ib_mr,
    list: *mut bindings::scatterlist,
    entries: c_int,
    offset: *mut c_uint,
    _call: PhantomData<&'a ()>,
}

/// The proof that a [`ScatterList`] was walked: how many of its entries the region now covers.
pub(crate) struct Mapped(c_int);

impl ScatterList<'_> {
    /// Passes the address of each page to `add`, until that refuses one or the list has a gap.
    #[inline(always)]
    pub(crate) fn for_each_page<F: FnMut(u64) -> Result>(self, add: F) -> Result<Mapped> {
        /// The C walker passes its callback nothing but a region, so it gets this stand-in.
        #[repr(C)]
        struct Walk<F> {
            mr: Opaque<bindings::ib_mr>,
            add: F,
        }

        /// # Safety
        ///
        /// `mr` must point to a `Walk<F>` that nothing else uses.
        unsafe extern "C" fn set_page<F: FnMut(u64) -> Result>(
            mr: *mut bindings::ib_mr,
            address: u64,
        ) -> c_int {
            // SAFETY: Guaranteed by the caller.
            let add = unsafe { &mut (*mr.cast::<Walk<F>>()).add };
            from_result(|| add(address).map(|()| 0))
        }

        let mut walk = Walk {
            mr: Opaque::uninit(),
            add,
        };
        // SAFETY: By the type invariant, the arguments are valid and the consumer has lent us the
        // region. `ib_sg_to_pages()` uses only the three fields that are copied in and out.
        let mapped = unsafe {
            (*walk.mr.get()).page_size = (*self.mr).page_size;
            ((*walk.mr.get()).iova, (*walk.mr.get()).length) = (0, 0);
            let mapped = bindings::ib_sg_to_pages(
                (&raw mut walk).cast(),
                self.list,
                self.entries,
                self.offset,
                Some(set_page::<F>),
            );
            (*self.mr).iova = (*walk.mr.get()).iova;
            (*self.mr).length = (*walk.mr.get()).length;
            mapped
        };
        to_result(mapped).map(|()| Mapped(mapped))
    }
}

/// The verbs of a memory region.
pub(crate) trait MrOps: PdOps {
    /// The driver's state of a region. It is pinned, in one allocation with the core's.
    type Mr: Send + Sync;

    /// The region's local and remote key.
    fn mr_key(mr: &Self::Mr) -> u32;

    /// Creates a region that covers all DMA addresses.
    fn dma_mr(&self, pd: &Self::Pd, access: Access) -> Result<impl PinInit<Self::Mr>>;

    /// Registers user memory.
    fn register_mr(
        &self,
        pd: &Self::Pd,
        range: UserRange<'_>,
        access: Access,
    ) -> Result<impl PinInit<Self::Mr>>;

    /// Changes a user region in place, keeping its key.
    fn reregister_mr(&self, mr: &Self::Mr, changes: Reregistration<'_, Self>) -> Result;

    /// Creates a region that work requests register, with room for `pages` pages.
    fn fast_mr(&self, pd: &Self::Pd, pages: u32) -> Result<impl PinInit<Self::Mr>>;

    /// Records the pages of a region from [`Self::fast_mr`]. Must not sleep.
    fn map_mr(&self, mr: &Self::Mr, list: ScatterList<'_>) -> Result<Mapped>;

    /// Takes the region from the device. It is dropped if this succeeds, and lives on otherwise.
    fn deregister_mr(&self, mr: &Self::Mr) -> Result;

    /// Describes the region for an operator.
    fn describe_mr(&self, mr: &Self::Mr, details: &mut Details<'_>) -> Result;
}

c_enum! {
    /// How a memory window is bound.
    enum WindowType {
        One = IB_MW_TYPE_1,
        Two = IB_MW_TYPE_2,
    }
}

/// The verbs of a memory window.
pub(crate) trait MwOps: PdOps {
    /// The driver's state of a window.
    type Mw: Send + Sync;

    /// Allocates a window, and returns it with its remote key.
    fn alloc_mw(&self, pd: &Self::Pd, kind: WindowType) -> Result<(Self::Mw, u32)>;
}

/// Unlike the other objects, a region is allocated by the driver.
#[repr(C)]
struct MrObject<T: MrOps> {
    raw: Opaque<bindings::ib_mr>,
    data: T::Mr,
}

/// Borrows the driver's state of a region.
///
/// # Safety
///
/// `raw` must be a region of a [`Device<T>`](super::Device) that is not deregistered during `'a`.
pub(super) unsafe fn region<'a, T: MrOps>(raw: *mut bindings::ib_mr) -> &'a T::Mr {
    // SAFETY: All regions of such a device come from `new_region()`.
    unsafe { &(*raw.cast::<MrObject<T>>()).data }
}

type MwObject<T> = Object<bindings::ib_mw, <T as MwOps>::Mw>;

impl<T: MrOps> Builder<T> {
    /// Installs the verbs of [`MrOps`].
    pub(crate) fn memory_regions(mut self) -> Self {
        let ops = self.ops();
        ops.get_dma_mr = Some(get_dma_mr::<T>);
        ops.reg_user_mr = Some(reg_user_mr::<T>);
        ops.rereg_user_mr = Some(rereg_user_mr::<T>);
        ops.alloc_mr = Some(alloc_mr::<T>);
        ops.map_mr_sg = Some(map_mr_sg::<T>);
        ops.dereg_mr = Some(dereg_mr::<T>);
        ops.fill_res_mr_entry = Some(fill_res_mr_entry::<T>);
        self
    }
}

impl<T: MwOps> Builder<T> {
    /// Installs the verbs of [`MwOps`].
    pub(crate) fn memory_windows(mut self) -> Self {
        let ops = self.ops();
        ops.size_ib_mw = MwObject::<T>::SIZE;
        ops.alloc_mw = Some(alloc_mw::<T>);
        ops.dealloc_mw = Some(dealloc_mw::<T>);
        self
    }
}

/// Wraps the region that `create` makes in `pd`, or returns an error pointer.
///
/// # Safety
///
/// `pd` must be a domain of a [`Device<T>`](super::Device) that lives for `'a`.
#[inline(always)]
unsafe fn new_region<'a, T: MrOps + 'a, I: PinInit<T::Mr>>(
    pd: *mut bindings::ib_pd,
    create: impl FnOnce(&'a T, &'a T::Pd) -> Result<I>,
) -> *mut bindings::ib_mr {
    // SAFETY: Guaranteed by the caller.
    let (provider, lifeline, pd) = unsafe {
        let device = (*pd).device;
        (
            provider::<T>(device),
            Lifeline::of(device),
            PdObject::<T>::get(pd),
        )
    };
    let allocate = || -> Result<*mut MrObject<T>> {
        // First, so that nothing can fail once the device has the region.
        let memory = KBox::<MrObject<T>>::new_uninit(GFP_KERNEL)?;
        let data = create(provider, pd)?;
        let region = KBox::into_raw(memory).cast::<MrObject<T>>();
        // SAFETY: The memory is ours, and both fields are initialised. The state stays in place
        // until `dereg_mr` drops the box.
        unsafe {
            #[cfg(not(lacks_kernel_crate))]
            pin_init::raw_init(&raw mut (*region).data, data);
            #[cfg(lacks_kernel_crate)]
            let Ok(()) = data.__pinned_init(&raw mut (*region).data);
            let (raw, key) = (region.cast::<bindings::ib_mr>(), T::mr_key(&(*region).data));
            raw.write_bytes(0, 1);
            ((*raw).lkey, (*raw).rkey) = (key, key);
        }
        lifeline.add_object();
        Ok(region)
    };
    allocate().map_or_else(Error::to_ptr, |region| region.cast())
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn get_dma_mr<T: MrOps>(
    pd: *mut bindings::ib_pd,
    access: c_int,
) -> *mut bindings::ib_mr {
    let access = Access::from_raw(access);
    // SAFETY: The core passes a live domain of our device.
    unsafe { new_region::<T, _>(pd, |provider, pd| provider.dma_mr(pd, access)) }
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn reg_user_mr<T: MrOps>(
    pd: *mut bindings::ib_pd,
    start: u64,
    length: u64,
    iova: u64,
    access: c_int,
    dma_handle: *mut bindings::ib_dmah,
    _udata: *mut bindings::ib_udata,
) -> *mut bindings::ib_mr {
    if !dma_handle.is_null() {
        return EOPNOTSUPP.to_ptr();
    }
    let access = Access::from_raw(access);
    // INVARIANT: This verb is called by the task whose memory it registers.
    let range = UserRange {
        // SAFETY: The core passes a live domain.
        device: unsafe { (*pd).device },
        start,
        length,
        iova,
        _call: PhantomData,
    };
    // SAFETY: The core passes a live domain of our device.
    unsafe { new_region::<T, _>(pd, |provider, pd| provider.register_mr(pd, range, access)) }
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn rereg_user_mr<T: MrOps>(
    raw: *mut bindings::ib_mr,
    flags: c_int,
    start: u64,
    length: u64,
    iova: u64,
    access: c_int,
    pd: *mut bindings::ib_pd,
    _udata: *mut bindings::ib_udata,
) -> *mut bindings::ib_mr {
    // CAST: The flags are a bit mask in an `int`.
    let wants = |flag| flags as u32 & flag != 0;
    // SAFETY: The core passes a live region of our device, and its new or present domain.
    let (device, mr, pd) = unsafe { ((*raw).device, region::<T>(raw), PdObject::<T>::get(pd)) };
    let changes = Reregistration {
        pd: wants(bindings::IB_MR_REREG_PD).then_some(pd),
        access: wants(bindings::IB_MR_REREG_ACCESS).then_some(Access::from_raw(access)),
        // INVARIANT: This verb is only called from a system call.
        range: wants(bindings::IB_MR_REREG_TRANS).then_some(UserRange {
            device,
            start,
            length,
            iova,
            _call: PhantomData,
        }),
    };
    // SAFETY: It is our device.
    let result = unsafe { provider::<T>(device) }.reregister_mr(mr, changes);
    // Null means that the region was changed in place.
    result.map_or_else(Error::to_ptr, |()| ptr::null_mut())
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn alloc_mr<T: MrOps>(
    pd: *mut bindings::ib_pd,
    kind: bindings::ib_mr_type,
    pages: u32,
) -> *mut bindings::ib_mr {
    if kind != bindings::IB_MR_TYPE_MEM_REG {
        return EINVAL.to_ptr();
    }
    // SAFETY: The core passes a live domain of our device.
    unsafe { new_region::<T, _>(pd, |provider, pd| provider.fast_mr(pd, pages)) }
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn map_mr_sg<T: MrOps>(
    raw: *mut bindings::ib_mr,
    list: *mut bindings::scatterlist,
    entries: c_int,
    offset: *mut c_uint,
) -> c_int {
    // SAFETY: The core passes a live region of our device.
    let (provider, mr) = unsafe { (provider::<T>((*raw).device), region::<T>(raw)) };
    // INVARIANT: These are the callback's arguments.
    let list = ScatterList {
        mr: raw,
        list,
        entries,
        offset,
        _call: PhantomData,
    };
    from_result(|| Ok(provider.map_mr(mr, list)?.0.min(entries)))
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn dereg_mr<T: MrOps>(
    raw: *mut bindings::ib_mr,
    _udata: *mut bindings::ib_udata,
) -> c_int {
    from_result(|| {
        // SAFETY: The core passes a live region of our device. `new_region()` made the box and
        // counted it, and after success the core forgets the pointer.
        unsafe {
            let device = (*raw).device;
            provider::<T>(device).deregister_mr(region::<T>(raw))?;
            drop(KBox::from_raw(raw.cast::<MrObject<T>>()));
            Lifeline::of(device).remove_object();
        }
        Ok(0)
    })
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn fill_res_mr_entry<T: MrOps>(
    message: *mut bindings::sk_buff,
    raw: *mut bindings::ib_mr,
) -> c_int {
    // SAFETY: The core passes its message, and holds a reference that delays deregistration.
    unsafe {
        let (provider, mr) = (provider::<T>((*raw).device), region::<T>(raw));
        Details::append(message, |details| provider.describe_mr(mr, details))
    }
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn alloc_mw<T: MwOps>(
    raw: *mut bindings::ib_mw,
    _udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The core passes a new window in a live domain of our device.
    let (provider, pd, kind) = unsafe {
        (
            provider::<T>((*raw).device),
            PdObject::<T>::get((*raw).pd),
            (*raw).type_,
        )
    };
    from_result(|| {
        let (window, key) = provider.alloc_mw(pd, kind.try_into()?)?;
        // SAFETY: The core allocated `size_ib_mw` bytes, and has not published them.
        unsafe {
            (*raw).rkey = key;
            MwObject::<T>::create(raw, window);
        }
        Ok(0)
    })
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn dealloc_mw<T: MwOps>(raw: *mut bindings::ib_mw) -> c_int {
    // SAFETY: The window was allocated, and the core frees it next.
    unsafe { MwObject::<T>::destroy(raw) };
    0
}
