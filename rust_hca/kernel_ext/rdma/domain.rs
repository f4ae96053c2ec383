// SPDX-License-Identifier: GPL-2.0

//! Protection domains and XRC domains.

use super::{super::bindings, device::provider, object::Object, udata::UData, Builder, Provider};
use kernel::{error::from_result, prelude::*};

/// The verbs of a protection domain.
pub(crate) trait PdOps: Provider {
    /// The driver's state of a domain. It outlives the objects in the domain.
    type Pd: Send + Sync;

    /// Allocates a domain.
    fn alloc_pd(&self, udata: Option<&UData<'_>>) -> Result<Self::Pd>;
}

/// The verbs of an XRC domain.
pub(crate) trait XrcdOps: Provider {
    /// The driver's state of a domain. It outlives the objects in the domain.
    type Xrcd: Send + Sync;

    /// Allocates a domain.
    fn alloc_xrcd(&self) -> Result<Self::Xrcd>;
}

pub(super) type PdObject<T> = Object<bindings::ib_pd, <T as PdOps>::Pd>;
pub(super) type XrcdObject<T> = Object<bindings::ib_xrcd, <T as XrcdOps>::Xrcd>;

impl<T: PdOps> Builder<T> {
    /// Installs the verbs of [`PdOps`].
    pub(crate) fn protection_domains(mut self) -> Self {
        let ops = self.ops();
        ops.size_ib_pd = PdObject::<T>::SIZE;
        ops.alloc_pd = Some(alloc_pd::<T>);
        ops.dealloc_pd = Some(dealloc_pd::<T>);
        self
    }
}

impl<T: XrcdOps> Builder<T> {
    /// Installs the verbs of [`XrcdOps`].
    pub(crate) fn xrc_domains(mut self) -> Self {
        let ops = self.ops();
        ops.size_ib_xrcd = XrcdObject::<T>::SIZE;
        ops.alloc_xrcd = Some(alloc_xrcd::<T>);
        ops.dealloc_xrcd = Some(dealloc_xrcd::<T>);
        self
    }
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn alloc_pd<T: PdOps>(
    raw: *mut bindings::ib_pd,
    udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The core passes a new domain of our device, and the current call's `udata` or null.
    let (provider, udata) = unsafe {
        let device = (*raw).device;
        (provider::<T>(device), UData::new(device, udata))
    };
    from_result(|| {
        let pd = provider.alloc_pd(udata.as_ref())?;
        // SAFETY: The core allocated `size_ib_pd` bytes, and has not published them.
        unsafe { PdObject::<T>::create(raw, pd) };
        Ok(0)
    })
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn dealloc_pd<T: PdOps>(
    raw: *mut bindings::ib_pd,
    _udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The domain was allocated and has no users, and the core frees it next.
    unsafe { PdObject::<T>::destroy(raw) };
    0
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn alloc_xrcd<T: XrcdOps>(
    raw: *mut bindings::ib_xrcd,
    _udata: *mut bindings::ib_udata,
) -> c_int {
    from_result(|| {
        // SAFETY: The core passes a new domain of our device.
        let xrcd = unsafe { provider::<T>((*raw).device) }.alloc_xrcd()?;
        // SAFETY: The core allocated `size_ib_xrcd` bytes, and has not published them.
        unsafe { XrcdObject::<T>::create(raw, xrcd) };
        Ok(0)
    })
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn dealloc_xrcd<T: XrcdOps>(
    raw: *mut bindings::ib_xrcd,
    _udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The domain was allocated and has no users, and the core frees it next.
    unsafe { XrcdObject::<T>::destroy(raw) };
    0
}
