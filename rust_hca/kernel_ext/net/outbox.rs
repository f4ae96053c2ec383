// SPDX-License-Identifier: GPL-2.0

//! The frames that a receive queue sends: those of `XDP_TX`, and those of its AF_XDP socket.
//!
//! Only the queue's poll uses them, so they take no lock.

use super::{
    buffers::{Buffer, Buffers},
    incoming::Incoming,
};
use crate::kernel_ext::bindings;
use core::slice;
use kernel::{dma::DmaAddress, prelude::*};

/// A piece of a frame, for the device to read.
#[derive(Clone, Copy, Default)]
pub(crate) struct Outbound {
    pub(crate) address: DmaAddress,
    /// A socket's owner chooses it, so the frame may be too short or too long for the link.
    pub(crate) length: u32,
    pub(crate) ends_frame: bool,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    piece: Outbound,
    /// `None` for a descriptor of the socket's.
    buffer: Option<Buffer>,
}

/// # Invariants
///
/// `entries` has `mask + 1` places, a power of two, and at least `capacity`. Those from `tail`
/// up to `head` are at most `capacity`, and own their buffers. `posted` lies between the two. Every
/// method is given the same `Buffers`.
pub(super) struct Outbox {
    entries: KVVec<Entry>,
    mask: u32,
    capacity: u32,
    head: u32,
    /// The next piece to give to the device.
    posted: u32,
    tail: u32,
}

impl Outbox {
    /// For up to `capacity` pieces.
    pub(super) fn new(capacity: u32) -> Result<Self> {
        let places = capacity.checked_next_power_of_two().ok_or(ENOMEM)?;
        Ok(Self {
            entries: KVVec::from_elem(Entry::default(), places as usize, GFP_KERNEL)?,
            mask: places - 1,
            capacity,
            head: 0,
            posted: 0,
            tail: 0,
        })
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.head == self.tail
    }

    #[inline]
    fn room(&self) -> u32 {
        self.capacity
            .wrapping_sub(self.head.wrapping_sub(self.tail))
    }

    #[inline(always)]
    fn at(&mut self, index: u32) -> &mut Entry {
        // SAFETY: By the invariants.
        unsafe { self.entries.get_unchecked_mut((index & self.mask) as usize) }
    }

    #[inline(always)]
    fn push(&mut self, piece: Outbound, buffer: Option<Buffer>) {
        *self.at(self.head) = Entry { piece, buffer };
        self.head = self.head.wrapping_add(1);
    }

    /// Takes a frame, or drops it if there is no room.
    ///
    /// # Safety
    ///
    /// The frame is of this queue.
    #[inline(always)]
    pub(super) unsafe fn add<const IN_PLACE: bool>(
        &mut self,
        frame: Incoming<'_, IN_PLACE>,
    ) -> bool {
        if (self.room() as usize) < frame.most_buffers() {
            return false;
        }
        let ends_frame = !frame.has_fragments();
        frame.into_buffers(|buffer, address, length| {
            self.push(
                Outbound {
                    address,
                    length,
                    ends_frame,
                },
                Some(buffer),
            );
        });
        if !ends_frame {
            self.at(self.head.wrapping_sub(1)).piece.ends_frame = true;
        }
        true
    }

    /// Takes descriptors from the socket, and returns whether they have used up one poll's share.
    /// If fewer do, the completion of those brings the next poll.
    ///
    /// # Safety
    ///
    /// This is the poll.
    #[inline]
    pub(super) unsafe fn collect(&mut self, buffers: &Buffers) -> bool {
        const SHARE: u32 = 64;
        let Some(pool) = buffers.socket().map(|socket| socket.as_raw()) else {
            return false;
        };
        // SAFETY: By the contract, the pool is bound and this thread's. It gives only whole frames,
        // in its own copy of descriptors that it has checked against its memory.
        unsafe {
            let count = bindings::xsk_tx_peek_release_desc_batch(pool, self.room().min(SHARE));
            if count == 0 {
                return false;
            }
            for descriptor in
                slice::from_raw_parts(bindings::xsk_pool_tx_descs(pool), count as usize)
            {
                let piece = Outbound {
                    address: bindings::xsk_buff_raw_get_dma(pool, descriptor.addr),
                    length: descriptor.len,
                    ends_frame: descriptor.options & bindings::XDP_DESC_CONTINUES == 0,
                };
                buffers.sync(piece.address, piece.length, false);
                self.push(piece, None);
            }
            count == SHARE
        }
    }

    #[inline]
    pub(super) fn has_unposted(&self) -> bool {
        self.posted != self.head
    }

    #[inline]
    pub(super) fn next(&mut self) -> Option<Outbound> {
        let index = self.has_unposted().then_some(self.posted)?;
        self.posted = index.wrapping_add(1);
        Some(self.at(index).piece)
    }

    /// How many pieces [`Self::next`] has ever given, modulo 2^32.
    #[inline]
    pub(super) fn posted(&self) -> u32 {
        self.posted
    }

    /// Frees the pieces before the count `end`. Returns false if not all of those are posted.
    ///
    /// # Safety
    ///
    /// This is the poll, or the NAPI is disabled.
    #[inline]
    pub(super) unsafe fn complete(&mut self, buffers: &mut Buffers, end: u32) -> bool {
        if end.wrapping_sub(self.tail) > self.posted.wrapping_sub(self.tail) {
            return false;
        }
        let (mut index, mut descriptors) = (self.tail, 0u32);
        while index != end {
            match self.at(index).buffer {
                // SAFETY: By the invariants and the contract.
                Some(buffer) => unsafe { buffers.recycle(buffer) },
                None => descriptors = descriptors.wrapping_add(1),
            }
            index = index.wrapping_add(1);
        }
        self.tail = end;
        if let (1.., Some(socket)) = (descriptors, buffers.socket()) {
            // SAFETY: The socket has given these descriptors, so it is bound. They end in order.
            unsafe { bindings::xsk_tx_completed(socket.as_raw(), descriptors) };
        }
        true
    }

    /// Frees every piece, sent or not.
    ///
    /// # Safety
    ///
    /// The NAPI is disabled.
    pub(super) unsafe fn abandon(&mut self, buffers: &mut Buffers) {
        self.posted = self.head;
        // SAFETY: By the contract.
        unsafe { self.complete(buffers, self.head) };
    }
}
