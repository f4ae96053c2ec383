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
    /// It is zero in every piece of a frame that is beyond the [`SendLimits`].
    pub(crate) length: u32,
    pub(crate) ends_frame: bool,
}

/// What the device can send for a receive queue.
#[derive(Clone, Copy, Default)]
pub(crate) struct SendLimits {
    /// How many pieces can be in flight.
    pub(crate) capacity: u32,
    pub(crate) pieces_in_a_frame: u32,
    pub(crate) shortest: u32,
    pub(crate) longest: u32,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    piece: Outbound,
    /// `None` for a descriptor of the socket's.
    buffer: Option<Buffer>,
}

/// # Invariants
///
/// `entries` has `mask + 1` places, a power of two, and at least its capacity. Those from `tail`
/// up to `head` are at most so many, and own their buffers. `posted` lies between the two. Every
/// method is given the same `Buffers`.
pub(super) struct Outbox {
    entries: KVVec<Entry>,
    mask: u32,
    limits: SendLimits,
    head: u32,
    /// Where the newest frame within the limits ends.
    accepted: u32,
    /// The next piece to give to the device.
    posted: u32,
    tail: u32,
}

impl Outbox {
    pub(super) fn new(limits: SendLimits) -> Result<Self> {
        let places = limits.capacity.checked_next_power_of_two().ok_or(ENOMEM)?;
        Ok(Self {
            entries: KVVec::from_elem(Entry::default(), places as usize, GFP_KERNEL)?,
            mask: places - 1,
            limits,
            head: 0,
            accepted: 0,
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
        self.limits
            .capacity
            .wrapping_sub(self.head.wrapping_sub(self.tail))
    }

    #[inline(always)]
    fn at(&mut self, index: u32) -> &mut Entry {
        // SAFETY: By the invariants.
        unsafe { self.entries.get_unchecked_mut((index & self.mask) as usize) }
    }

    #[inline(always)]
    fn push(&mut self, address: DmaAddress, length: u32, buffer: Option<Buffer>) {
        let piece = Outbound {
            address,
            length,
            ends_frame: true,
        };
        *self.at(self.head) = Entry { piece, buffer };
        self.head = self.head.wrapping_add(1);
    }

    /// Makes one frame of the pieces from `first` on, which have `length` bytes together.
    #[inline(always)]
    fn end_frame(&mut self, first: u32, length: u32) {
        let pieces = self.head.wrapping_sub(first);
        if !(self.limits.shortest..=self.limits.longest).contains(&length) {
            self.refuse(first);
        } else if pieces == 1 || self.join(first) {
            self.accepted = self.head;
        }
    }

    /// Returns false, with the frame refused, if its pieces are too many.
    #[inline(never)]
    fn join(&mut self, first: u32) -> bool {
        let pieces = self.head.wrapping_sub(first);
        for index in 1..pieces {
            self.at(first.wrapping_add(index - 1)).piece.ends_frame = false;
        }
        let fits = pieces <= self.limits.pieces_in_a_frame;
        if !fits {
            self.refuse(first);
        }
        fits
    }

    /// The pieces keep their places, since a socket's must complete in their turn.
    #[cold]
    fn refuse(&mut self, first: u32) {
        let pieces = self.head.wrapping_sub(first);
        for index in 0..pieces {
            let piece = &mut self.at(first.wrapping_add(index)).piece;
            (piece.length, piece.ends_frame) = (0, index + 1 == pieces);
        }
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
        let (first, mut total) = (self.head, 0u32);
        frame.into_buffers(|buffer, address, length| {
            total = total.saturating_add(length);
            self.push(address, length, Some(buffer));
        });
        self.end_frame(first, total);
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
        // SAFETY: By the contract, the pool is bound and this thread's. It gives its own copy of
        // descriptors that it has checked against its memory.
        unsafe {
            let count = bindings::xsk_tx_peek_release_desc_batch(pool, self.room().min(SHARE));
            if count == 0 {
                return false;
            }
            let (mut first, mut total) = (self.head, 0u32);
            for descriptor in
                slice::from_raw_parts(bindings::xsk_pool_tx_descs(pool), count as usize)
            {
                let address = bindings::xsk_buff_raw_get_dma(pool, descriptor.addr);
                buffers.sync(address, descriptor.len, false);
                self.push(address, descriptor.len, None);
                total = total.saturating_add(descriptor.len);
                if descriptor.options & bindings::XDP_DESC_CONTINUES == 0 {
                    self.end_frame(first, total);
                    (first, total) = (self.head, 0);
                }
            }
            // The core does not see to whole frames while several sockets share the pool.
            if first != self.head {
                self.refuse(first);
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

    /// Whether [`Self::next`] has just given the end of the last frame that is to be sent.
    #[inline]
    pub(super) fn is_at_last_frame(&self) -> bool {
        self.posted == self.accepted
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
