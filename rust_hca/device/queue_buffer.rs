// SPDX-License-Identifier: GPL-2.0

//! The ring of a queue that the kernel owns.

use super::{hca::Hca, loan::MAX_BLOCK_SIZE, mtt::Mtt};
use crate::{hw::translation::Translation, kernel_ext::dma::DmaBuffer};
use kernel::{page::PAGE_SHIFT, prelude::*, sync::Arc};

/// Zeroed DMA memory, and the translation entries by which the card finds it.
pub(crate) struct QueueBuffer {
    mtt: Mtt,
    memory: DmaBuffer,
    page_shift: u32,
}

impl QueueBuffer {
    /// A ring of at most `contiguous_up_to` bytes is one large page, if such a block is free.
    pub(super) fn new(hca: &Arc<Hca>, size: usize, contiguous_up_to: usize) -> Result<Self> {
        let whole = size.checked_next_power_of_two().ok_or(ENOMEM)?;
        let one_page = size <= contiguous_up_to;
        let max_block = if one_page { whole } else { MAX_BLOCK_SIZE };
        let memory = DmaBuffer::new(hca.channel.function(), size, max_block)?;

        let page_shift = if one_page && memory.blocks().count() == 1 {
            whole.ilog2().max(PAGE_SHIFT as u32)
        } else {
            PAGE_SHIFT as u32
        };
        let offsets = (0..memory.size()).step_by(1 << page_shift);
        let mtt = Mtt::allocate(hca, offsets.len())?;
        mtt.write(offsets.filter_map(|offset| memory.address_at(offset)))?;
        Ok(Self {
            mtt,
            memory,
            page_shift,
        })
    }

    #[inline]
    pub(crate) fn memory(&self) -> &DmaBuffer {
        &self.memory
    }

    pub(crate) fn translation(&self) -> Translation {
        Translation {
            address: self.mtt.address(),
            page_shift: self.page_shift,
        }
    }
}
