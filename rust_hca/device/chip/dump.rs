// SPDX-License-Identifier: GPL-2.0

//! Copies a dying chip's registers, for the vendor's tools.

use super::regions::{Mapping, Regions};
use crate::{
    device::failure::{failure, Outcome},
    hw::registers::{Location, ACCESS_FILTER, CONTROL_BAR, HEALTH_BUFFER_SIZE, UNFILTERED},
    kernel_ext::{io::Uncached, pci::Function},
};
use core::ops::Range;
use kernel::{prelude::*, sync::Arc, task::might_sleep};

pub(crate) struct RegisterDump {
    /// The whole control BAR.
    pub(crate) registers: KVVec<u8>,
    pub(crate) health_buffer: KVVec<u8>,
}

impl RegisterDump {
    pub(crate) const HEALTH_BUFFER_SIZE: usize = HEALTH_BUFFER_SIZE;

    pub(crate) fn registers_size(function: &Function) -> Result<usize> {
        Ok(function.pci().resource_len(CONTROL_BAR)?.try_into()?)
    }

    /// `health_buffer` is firmware's offset for that.
    pub(super) fn take(
        function: &Function,
        regions: &Arc<Regions>,
        health_buffer: usize,
    ) -> Outcome<Self> {
        let size = Self::registers_size(function)?;
        let blocker = health_buffer.saturating_add(HEALTH_BUFFER_SIZE);
        if blocker % 4 != 0 || blocker.max(ACCESS_FILTER) >= size {
            return Err(failure!(
                ERANGE,
                "firmware has its health buffer at {health_buffer:#x}"
            ));
        }
        let whole = Location {
            bar: CONTROL_BAR,
            offset: 0,
            size,
        };
        let bar: Mapping<Uncached> = regions.map(function, "register-dump", whole)?;

        // Without the filter, the copy would take the semaphore that the reset needs.
        let was_unfiltered = bar.read32(ACCESS_FILTER) & UNFILTERED != 0;
        if was_unfiltered {
            bar.write32(ACCESS_FILTER, bar.read32(ACCESS_FILTER) & !UNFILTERED);
        }
        bar.write32(blocker, 1);
        let copies = (copy(&bar, 0..size), copy(&bar, health_buffer..blocker));
        bar.write32(blocker, 0);
        if was_unfiltered {
            bar.write32(ACCESS_FILTER, bar.read32(ACCESS_FILTER) | UNFILTERED);
        }
        Ok(Self {
            registers: copies.0?,
            health_buffer: copies.1?,
        })
    }
}

fn copy(bar: &Mapping<Uncached>, range: Range<usize>) -> Result<KVVec<u8>> {
    let mut bytes = KVVec::with_capacity(range.len(), GFP_KERNEL)?;
    for offset in range.step_by(4) {
        bytes.extend_from_slice(&bar.read32(offset).to_be_bytes(), GFP_KERNEL)?;
        might_sleep();
    }
    Ok(bytes)
}
