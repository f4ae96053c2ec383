// SPDX-License-Identifier: GPL-2.0

//! How much of the host's memory a table may take whose size comes from a module parameter.

use crate::kernel_ext::host;
use kernel::prelude::*;

/// Half of what is available. An allocation that fails only when nothing is left would leave the
/// next one, anywhere in the kernel, to the OOM killer.
pub(in crate::device) fn spare_bytes() -> usize {
    host::available_bytes() / 2
}

/// Storage for `bookkeeping`, which need not be physically contiguous.
pub(in crate::device) fn zeroed_words(count: usize) -> Result<KVVec<u64>> {
    if count > spare_bytes() / size_of::<u64>() {
        return Err(ENOMEM);
    }
    Ok(KVVec::zeroed(count, GFP_KERNEL | __GFP_NOWARN)?)
}
