// SPDX-License-Identifier: GPL-2.0

//! Host memory that is lent to the card.

use crate::{
    device::{
        commands::{Commands, Undo},
        failure::Outcome,
    },
    hw::firmware::{self, MapEntry, Purpose},
    kernel_ext::dma::DmaBuffer,
};
use kernel::{prelude::*, sizes::SZ_256K, sync::Arc};

/// The largest block to ask the page allocator for. Fewer blocks make shorter commands.
pub(super) const MAX_BLOCK_SIZE: usize = SZ_256K;

/// Memory that the card may use. It is freed only after the card has let go of it.
pub(in crate::device) struct Loan {
    _mapped: Option<Undo>,
    memory: Arc<DmaBuffer>,
}

impl Loan {
    pub(in crate::device) fn new(
        commands: &Arc<Commands>,
        purpose: Purpose,
        size: usize,
    ) -> Outcome<Self> {
        let memory = DmaBuffer::new(&commands.chip().function()?, size, MAX_BLOCK_SIZE)?;
        let memory = Arc::new(memory, GFP_KERNEL)?;
        let entries = map_entries(purpose, &memory)?;

        // A large loan takes several commands, and one command takes all of it back.
        let mut batches = entries.chunks(MapEntry::PER_COMMAND * MapEntry::SIZE);
        let take_back = firmware::unmap(purpose, memory.size());
        let mapped = batches
            .next()
            .map(|first| commands.execute_guarded(firmware::map(purpose, first), take_back))
            .transpose()?;
        batches.try_for_each(|batch| commands.execute(firmware::map(purpose, batch)))?;

        Ok(Self {
            _mapped: mapped,
            memory,
        })
    }

    pub(super) fn memory(&self) -> &Arc<DmaBuffer> {
        &self.memory
    }
}

/// Describes `memory` as runs whose size is a power of two, each aligned to its size.
fn map_entries(purpose: Purpose, memory: &DmaBuffer) -> Result<KVVec<u8>> {
    let mut entries = KVVec::new();
    let mut offset = 0;
    for (mut address, mut remaining) in memory.blocks() {
        while remaining > 0 {
            let log_size = remaining.ilog2().min(address.trailing_zeros());
            let entry = MapEntry::new(purpose, offset, address, log_size)?;
            entries.extend_from_slice(entry.as_bytes(), GFP_KERNEL)?;
            offset += 1 << log_size;
            address += 1 << log_size;
            remaining -= 1 << log_size;
        }
    }
    Ok(entries)
}
