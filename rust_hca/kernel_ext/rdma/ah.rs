// SPDX-License-Identifier: GPL-2.0

//! Address handles.

use super::{
    super::bindings,
    device::provider,
    domain::{PdObject, PdOps},
    object::Object,
    path::Path,
    Builder, Gid,
};
use kernel::{error::from_result, prelude::*};

/// The verbs of a kernel address handle. None of them may sleep.
pub(crate) trait AhOps: PdOps {
    /// The driver's state of a handle. It is `Copy` because handles are destroyed in any context.
    type Ah: Copy + Send + Sync;

    /// Creates a handle. `source` is the GID that a global path's source index names.
    fn create_ah(&self, pd: &Self::Pd, path: &Path, source: Option<Gid>) -> Result<Self::Ah>;

    /// Gives back the handle's path.
    fn query_ah(&self, ah: &Self::Ah) -> Path;
}

pub(super) type AhObject<T> = Object<bindings::ib_ah, <T as AhOps>::Ah>;

impl<T: AhOps> Builder<T> {
    /// Installs the verbs of [`AhOps`].
    pub(crate) fn address_handles(mut self) -> Self {
        let ops = self.ops();
        ops.size_ib_ah = AhObject::<T>::SIZE;
        ops.create_ah = Some(create_ah::<T>);
        ops.query_ah = Some(query_ah::<T>);
        ops.destroy_ah = Some(destroy_ah);
        self
    }
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn create_ah<T: AhOps>(
    raw: *mut bindings::ib_ah,
    init: *mut bindings::rdma_ah_init_attr,
    _udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The core passes a new handle in a live domain of our device, and its attributes.
    // The handle holds a reference to its source GID entry, if it has one.
    let (provider, pd, attr, source) = unsafe {
        (
            provider::<T>((*raw).device),
            PdObject::<T>::get((*raw).pd),
            &*(*init).ah_attr,
            (*raw).sgid_attr,
        )
    };
    // SAFETY: As above. The GID of an entry never changes.
    let source = (!source.is_null()).then(|| unsafe { (*source).gid.raw });
    from_result(|| {
        // SAFETY: The attributes name the same entry.
        let path = unsafe { Path::from_raw(attr) }?;
        let ah = provider.create_ah(pd, &path, source)?;
        // SAFETY: The core allocated `size_ib_ah` bytes, and has not published them.
        unsafe { AhObject::<T>::init(raw, ah) };
        Ok(0)
    })
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn query_ah<T: AhOps>(
    raw: *mut bindings::ib_ah,
    attr: *mut bindings::rdma_ah_attr,
) -> c_int {
    // SAFETY: The core passes a live handle of our device, and room for the answer.
    unsafe {
        let path = provider::<T>((*raw).device).query_ah(AhObject::<T>::get(raw));
        attr.write(path.to_raw());
    }
    0
}

extern "C" fn destroy_ah(_ah: *mut bindings::ib_ah, _flags: u32) -> c_int {
    0
}
