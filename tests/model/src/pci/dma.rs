// SPDX-License-Identifier: MIT OR Apache-2.0

//! Host memory as the card sees it, by bus address.

use crate::ranges::span;
use crate::violation::{Checked, Violation};
use rangemap::RangeMap;
use std::ops::Range;
use std::sync::atomic::{fence, Ordering};
use std::sync::Arc;
use vm_memory::{MmapRegion, VolatileMemory, VolatileSlice};

pub type HostMemory = Arc<MmapRegion>;

#[derive(Clone)]
struct Window {
    memory: HostMemory,
    /// Added to a bus address, it gives the offset in `memory`.
    displacement: u64,
    writable: bool,
}

/// Equal neighbours are merged.
impl PartialEq for Window {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.memory, &other.memory)
            && (self.displacement, self.writable) == (other.displacement, other.writable)
    }
}

impl Eq for Window {}

#[derive(Default)]
pub struct Dma {
    windows: RangeMap<u64, Window>,
}

fn unmapped(address: u64) -> Violation {
    violation!(DmaAddress, "bus address {address:#x} is not mapped")
}

impl Dma {
    /// Makes `size` bytes of `memory`, from `offset`, visible at `address`.
    pub fn map(
        &mut self,
        address: u64,
        size: u64,
        memory: HostMemory,
        offset: u64,
        writable: bool,
    ) {
        let window = Window {
            memory,
            displacement: offset.wrapping_sub(address),
            writable,
        };
        let range = span(address, size);
        if !range.is_empty() {
            self.windows.insert(range, window);
        }
    }

    pub fn unmap(&mut self, address: u64, size: u64) {
        let range = span(address, size);
        if !range.is_empty() {
            self.windows.remove(range);
        }
    }

    pub fn check(&self, what: &str, address: u64, size: u64, alignment: u64) -> Checked {
        require!(
            address % alignment == 0,
            DmaAddress,
            "{what} at {address:#x} is not aligned to {alignment} bytes"
        );
        // Page zero is mapped when there is no IOMMU, but no allocator returns it.
        let mapped = address != 0
            && address
                .checked_add(size)
                .is_some_and(|end| self.windows.gaps(&(address..end)).next().is_none());
        require!(mapped, DmaAddress, "{what} at {address:#x} is not mapped");
        Ok(())
    }

    fn each_piece(
        &self,
        address: u64,
        length: usize,
        writing: bool,
        mut visit: impl FnMut(VolatileSlice<'_>, Range<usize>),
    ) -> Checked {
        let mut done = 0;
        while done < length {
            let at = address.saturating_add(done as u64);
            let (range, window) = self
                .windows
                .get_key_value(&at)
                .ok_or_else(|| unmapped(at))?;
            require!(
                window.writable || !writing,
                DmaAddress,
                "bus address {at:#x} is mapped read-only"
            );
            let count = (range.end - at).min((length - done) as u64) as usize;
            let offset = at.wrapping_add(window.displacement) as usize;
            let slice = window.memory.get_slice(offset, count);
            visit(slice.map_err(|_| unmapped(at))?, done..done + count);
            done += count;
        }
        Ok(())
    }

    /// Reads are ordered before all later accesses.
    pub fn read(&self, address: u64, data: &mut [u8]) -> Checked {
        let result = self.each_piece(address, data.len(), false, |slice, part| {
            slice.copy_to(&mut data[part]);
        });
        fence(Ordering::Acquire);
        result
    }

    /// Writes are ordered after all earlier accesses, and the last byte lands last: hosts poll on
    /// it, for a queue entry's owner bit and for the end of a message.
    pub fn write(&self, address: u64, data: &[u8]) -> Checked {
        let (body, last) = data.split_at(data.len().saturating_sub(1));
        for (at, bytes) in [
            (address, body),
            (address.saturating_add(body.len() as u64), last),
        ] {
            fence(Ordering::Release);
            self.each_piece(at, bytes.len(), true, |slice, part| {
                slice.copy_from(&bytes[part])
            })?;
        }
        Ok(())
    }
}
