// SPDX-License-Identifier: GPL-2.0

//! The size of a QP's rings, and their places in its buffer.

use crate::{
    hw::wqe::{self, Data},
    kernel_ext::ring_index::RingIndex,
};

/// The descriptors of a send queue that stay unused, because the card may have prefetched them.
pub(crate) const fn headroom(log_stride: u32) -> u32 {
    (wqe::PREFETCH >> log_stride) + 1
}

/// One of the two rings in a QP's buffer.
#[derive(Clone, Copy)]
pub(crate) struct RingLayout {
    /// A power of two.
    pub(crate) entries: u32,
    pub(crate) log_stride: u32,
    /// How many requests may be outstanding.
    pub(crate) requests: u32,
    /// How many scatter entries a request may have.
    pub(crate) sges: u32,
    start: usize,
}

impl RingLayout {
    /// A send ring for at least `requests`, with its headroom.
    pub(crate) fn send(requests: u32, log_stride: u32, sges: u32) -> Self {
        let entries = (requests + headroom(log_stride)).next_power_of_two();
        Self {
            requests: entries - headroom(log_stride),
            sges,
            ..Self::opaque(entries, log_stride)
        }
    }

    /// A send ring that a program has laid out, and that the kernel cannot post to.
    pub(crate) fn opaque(entries: u32, log_stride: u32) -> Self {
        Self {
            entries,
            log_stride,
            requests: 0,
            sges: 0,
            start: 0,
        }
    }

    /// A receive ring whose descriptors have at least `min_size` bytes.
    pub(crate) fn receive(requests: u32, sges: u32, min_size: u32) -> Self {
        let entries = requests.next_power_of_two();
        let sges = sges.next_power_of_two();
        Self {
            entries,
            log_stride: (sges * Data::SIZE as u32)
                .trailing_zeros()
                .max(min_size.checked_ilog2().unwrap_or(0)),
            requests: entries,
            sges,
            start: 0,
        }
    }

    /// The card expects the ring with the larger stride first, which keeps both aligned.
    pub(crate) fn share_buffer(send: &mut Self, receive: &mut Self) {
        if receive.log_stride > send.log_stride {
            send.start = receive.size();
        } else {
            receive.start = send.size();
        }
    }

    /// The log2 of the entries and of a descriptor's units, as a QP's context has them.
    pub(crate) fn geometry(&self) -> (u32, u32) {
        let log_units = self.log_stride.saturating_sub(wqe::UNIT.trailing_zeros());
        (self.entries.trailing_zeros(), log_units)
    }

    #[inline]
    pub(super) fn stride(&self) -> usize {
        1usize.wrapping_shl(self.log_stride)
    }

    pub(crate) fn size(&self) -> usize {
        (self.entries as usize) << self.log_stride
    }

    /// Where the descriptor of request `index` starts in the buffer, which checks the result.
    #[inline]
    pub(super) fn offset(&self, index: RingIndex) -> usize {
        let inner = index.slot(self.entries).wrapping_shl(self.log_stride);
        self.start.wrapping_add(inner)
    }
}
