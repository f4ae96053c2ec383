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
    pub(crate) fn keep(&self, id: &SnapshotId<'_>, bytes: KVVec<u8>) -> Result {
        let is_ours = id.devlink.as_raw() == self.devlink.as_raw();
        if !is_ours || bytes.len() != self.size || bytes.is_empty() {
            return Err(EINVAL);
        }
        let (data, ..) = bytes.into_raw_parts();
        // SAFETY: The core reads `size` bytes, and hands them to `kvfree` unless this fails.
        unsafe {
            to_result(bindings::devlink_region_snapshot_create(
                self.raw, data, id.id,
            ))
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

/// What the snapshots of one moment share.
///
/// # Invariants
///
/// It holds a reference to `id` of `devlink`.
pub(crate) struct SnapshotId<'a> {
    id: u32,
    devlink: &'a Devlink,
}

impl<'a> SnapshotId<'a> {
    pub(crate) fn new(devlink: &'a Devlink) -> Result<Self> {
        let mut id = 0;
        // SAFETY: The instance is valid.
        to_result(unsafe { bindings::devlink_region_snapshot_id_get(devlink.as_raw(), &mut id) })?;
        // INVARIANT: Taken above.
        Ok(Self { id, devlink })
    }

    pub(crate) fn get(&self) -> u32 {
        self.id
    }
}

impl Drop for SnapshotId<'_> {
    fn drop(&mut self) {
        // SAFETY: By the type invariant.
        unsafe { bindings::devlink_region_snapshot_id_put(self.devlink.as_raw(), self.id) };
    }
}
