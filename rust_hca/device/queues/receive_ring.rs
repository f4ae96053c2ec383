// SPDX-License-Identifier: GPL-2.0

//! The receive ring of a kernel QP.

use super::layout::RingLayout;
use crate::{
    device::resources::RingMemory,
    hw::wqe::{Control, Data},
    kernel_ext::{dma::Span, ordering::dma_wmb, ring_index::RingIndex},
};
use kernel::prelude::*;

/// Writes a scatter list where there is room for `room` entries. `EINVAL` if it is longer.
#[inline]
pub(super) fn write_scatter_list(
    descriptor: Span<'_>,
    room: u32,
    pieces: impl ExactSizeIterator<Item = Data>,
) -> Result {
    let (count, room) = (pieces.len(), room as usize);
    if count > room {
        return Err(EINVAL);
    }
    for (index, piece) in pieces.enumerate() {
        descriptor.write(index * Data::SIZE, piece.as_bytes());
    }
    if count < room {
        descriptor.write(count * Data::SIZE, Data::terminator().as_bytes());
    }
    Ok(())
}

/// Tells the card of the descriptors that were written. `posted` counts all that ever were.
#[inline]
pub(super) fn publish_receives(memory: RingMemory<'_>, posted: u16) {
    // The card may take a descriptor as soon as the record counts it.
    dma_wmb();
    memory.write_record(0, posted.into());
}

#[derive(Clone, Copy)]
pub(crate) struct ReceiveRing(pub(crate) RingLayout);

impl ReceiveRing {
    /// Marks the one send descriptor before the ring as not valid, for a QP that never sends.
    pub(crate) fn block_sends(&self, memory: RingMemory<'_>) {
        let not_valid = *Control::default().set_owner(true);
        memory.at(0).write(0, not_valid.as_bytes());
    }

    /// Writes the descriptor of request `index`, which the card must not have.
    #[inline]
    pub(crate) fn write(
        &self,
        memory: RingMemory<'_>,
        index: RingIndex,
        pieces: impl ExactSizeIterator<Item = Data>,
    ) -> Result {
        write_scatter_list(memory.at(self.0.offset(index)), self.0.sges, pieces)
    }

    /// Points one piece of a descriptor that has been written at other memory of the same size.
    #[inline(always)]
    pub(crate) fn set_address(
        &self,
        memory: RingMemory<'_>,
        index: RingIndex,
        piece: usize,
        address: u64,
    ) {
        const ADDRESS_OFFSET: usize = 8;
        let piece = piece.wrapping_mul(Data::SIZE);
        if let Some(data) = memory.line::<{ Data::SIZE }>(self.0.offset(index).wrapping_add(piece))
        {
            data.write(ADDRESS_OFFSET, &address.to_be_bytes());
        }
    }

    /// Gives the card the requests before `end`.
    #[inline]
    pub(crate) fn publish(&self, memory: RingMemory<'_>, end: RingIndex) {
        publish_receives(memory, end.low_bits());
    }
}
