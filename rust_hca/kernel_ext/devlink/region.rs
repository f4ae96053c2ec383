// SPDX-License-Identifier: GPL-2.0

//! Named ranges of a device, of which devlink keeps snapshots.

use super::Devlink;
use crate::kernel_ext::bindings;
use kernel::{
    error::{from_err_ptr, to_result},
    prelude::*,
};

/// # Invariants
///
/// `raw` is a region of `devlink`, of `size` bytes, that was made with `_operations`.
pub(crate) struct Region {
    raw: *mut bindings::devlink_region,
    size: usize,
    _operations: KBox<bindings::devlink_region_ops>,
    devlink: Devlink,
}

// SAFETY: The core locks a region's snapshots, and any thread may destroy it.
unsafe impl Send for Region {}
// SAFETY: As above.
unsafe impl Sync for Region {}

impl Region {
    /// This and dropping it take the instance's lock.
    pub(crate) fn new(
        devlink: &Devlink,
        name: &'static CStr,
        size: usize,
        max_snapshots: u32,
    ) -> Result<Self> {
        let operations = bindings::devlink_region_ops {
            name: name.as_char_ptr(),
            destructor: Some(kernel::bindings::kvfree),
            ..Default::default()
        };
        let operations = KBox::new(operations, GFP_KERNEL)?;
        // SAFETY: The instance is valid, and the operations stay in place until the region has gone.
        let raw = from_err_ptr(unsafe {
            bindings::devlink_region_create(
                devlink.as_raw(),
                &*operations,
                max_snapshots,
                size as u64,
            )
        })?;
        // INVARIANT: Made above.
        Ok(Self {
            raw,
            size,
            _operations: operations,
            devlink: devlink.clone(),
        })
    }

    /// `ENOSPC` if the region has all its snapshots.
    fn keep(&self, id: u32, bytes: KVVec<u8>) -> Result {
        if bytes.len() != self.size || bytes.is_empty() {
            return Err(EINVAL);
        }
        let (data, ..) = bytes.into_raw_parts();
        // SAFETY: The core reads `size` bytes, and hands them to `kvfree` unless this fails.
        unsafe {
            to_result(bindings::devlink_region_snapshot_create(self.raw, data, id))
                .inspect_err(|_| kernel::bindings::kvfree(data.cast()))
        }
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: By the type invariant.
        unsafe { bindings::devlink_region_destroy(self.raw) };
    }
}

impl Devlink {
    /// Gives regions of this instance a snapshot each, and returns the id that those share.
    pub(crate) fn keep_snapshots<'a>(
        &self,
        snapshots: impl IntoIterator<Item = (&'a Region, KVVec<u8>)>,
    ) -> Result<u32> {
        let mut id = 0;
        // SAFETY: The instance is valid.
        to_result(unsafe { bindings::devlink_region_snapshot_id_get(self.as_raw(), &mut id) })?;
        let kept = snapshots.into_iter().try_for_each(|(region, bytes)| {
            match region.devlink.as_raw() == self.as_raw() {
                true => region.keep(id, bytes),
                false => Err(EINVAL),
            }
        });
        // SAFETY: This gives up the reference from above.
        unsafe { bindings::devlink_region_snapshot_id_put(self.as_raw(), id) };
        kept.map(|()| id)
    }
}
