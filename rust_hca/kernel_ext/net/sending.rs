// SPDX-License-Identifier: GPL-2.0

//! A frame on its way into a send queue, and its DMA mappings.

use super::{
    packet::{fragments, Forwarded, Outgoing},
    send::{Core, Payload, Piece, Sent, Transmit, MAX_PIECES},
};
use crate::kernel_ext::{bindings, hint::cold_path, ordering::InlineAtomic, revoker::ReadSide};
use core::{hint, marker::PhantomData, mem};
use kernel::{dma::DmaAddress, prelude::*};

/// The mappings of one frame.
///
/// # Invariants
///
/// The queue is in a slot of its device, its lock is held during `'a`, and it has room for this
/// frame. The first `count` staging slots of its pieces are mapped.
struct Staged<'a, S: Transmit> {
    core: &'a Core<S>,
    count: u32,
    _locked: PhantomData<*mut ()>,
}

impl<S: Transmit> Staged<'_, S> {
    /// # Safety
    ///
    /// `map` tries to map `length` bytes for the device that it is given to read. Fewer than
    /// [`MAX_PIECES`] are mapped.
    #[inline(always)]
    unsafe fn add(
        &mut self,
        length: u32,
        map: impl FnOnce(*mut bindings::device) -> DmaAddress,
    ) -> Result<Piece> {
        let lent = &self.core.lent;
        let device = lent.device;
        let address = map(device);
        // DMA debugging wants to see the check. Otherwise it is only this comparison.
        let has_failed = match cfg!(CONFIG_DMA_API_DEBUG) {
            // SAFETY: The device is valid.
            true => unsafe { bindings::dma_mapping_failed(device, address) },
            false => address == DmaAddress::MAX,
        };
        if has_failed {
            cold_path();
            return Err(ENOMEM);
        }
        let piece = Piece { address, length };
        // SAFETY: By the type invariant, the slot is free and this is the only writer.
        unsafe { lent.pieces.staging(self.count).write(piece) };
        self.count = self.count.wrapping_add(1);
        Ok(piece)
    }

    /// # Safety
    ///
    /// The memory is of a frame that outlives the mappings.
    #[inline(always)]
    unsafe fn map(
        &mut self,
        head: &[u8],
        fragments: &[bindings::skb_frag_t],
        mut take: impl FnMut(usize, Piece),
    ) -> Result<usize> {
        if self.count != 0 || fragments.len() >= MAX_PIECES {
            cold_path();
            return Err(E2BIG);
        }
        // SAFETY: By the contract and the check above, and the device is bound.
        unsafe {
            if !head.is_empty() {
                let data = head.as_ptr().cast_mut().cast();
                let map = |device| bindings::dma_map_for_sending(device, data, head.len());
                take(0, self.add(head.len() as u32, map)?);
            }
            for fragment in fragments {
                if fragment.len == 0 {
                    cold_path();
                    continue;
                }
                let map = |device| bindings::skb_frag_dma_map(device, fragment);
                let index = self.count as usize;
                // There are no more pieces than the head and the fragments.
                hint::assert_unchecked(index < MAX_PIECES);
                take(index, self.add(fragment.len, map)?);
            }
        }
        Ok(self.count as usize)
    }

    #[inline(always)]
    fn commit(self, payload: Payload, bytes: u32, note: S::Note) {
        let (lent, count) = (&self.core.lent, self.count);
        mem::forget(self);
        // SAFETY: By the type invariant.
        unsafe {
            if count != 0 {
                lent.pieces.publish(count);
            }
            lent.packets.push(Sent {
                payload,
                bytes,
                pieces: count as u8,
                note,
            });
        }
    }
}

impl<S: Transmit> Drop for Staged<'_, S> {
    #[inline(always)]
    fn drop(&mut self) {
        let lent = &self.core.lent;
        for distance in 0..self.count {
            // SAFETY: By the type invariant.
            unsafe { lent.pieces.staging(distance).read().unmap(lent.device) };
        }
    }
}

/// A frame, and the right to send it. Dropping it drops the frame.
pub(crate) struct Sending<'a, S: Transmit, F> {
    // Unmapped before the frame is freed.
    pieces: Staged<'a, S>,
    frame: F,
}

impl<'a, S: Transmit, F> Sending<'a, S, F> {
    /// # Safety
    ///
    /// `core` is in a slot of its device, its lock is held during `'a`, and it has room for the
    /// frame. No other value of this type exists for it.
    #[inline]
    pub(super) unsafe fn new(core: &'a Core<S>, frame: F) -> Self {
        let pieces = Staged {
            core,
            count: 0,
            _locked: PhantomData,
        };
        Self { pieces, frame }
    }

    #[inline]
    pub(crate) fn reading(&self) -> ReadSide<'a> {
        // SAFETY: The queue's lock is a spinlock.
        unsafe { ReadSide::in_atomic_context() }
    }

    #[inline]
    pub(crate) fn frame(&self) -> &F {
        &self.frame
    }
}

impl<S: Transmit> Sending<'_, S, Outgoing> {
    /// If its socket wants the time at which it is sent, promises that and returns true.
    #[inline]
    pub(crate) fn promise_timestamp(&mut self) -> bool {
        self.frame.promise_timestamp()
    }

    /// Maps all of the frame but the first `skipped` bytes of its head, and returns in how many
    /// pieces. `take` gets each with its index. None is empty.
    #[inline(always)]
    pub(crate) fn map(&mut self, skipped: usize, take: impl FnMut(usize, Piece)) -> Result<usize> {
        let head = self.frame.head();
        if head.len() < skipped {
            cold_path();
            return Err(EINVAL);
        }
        let head = &head[skipped..];
        // SAFETY: The head and the fragments are the packet's, which outlives the pieces.
        unsafe { self.pieces.map(head, fragments(self.frame.shared), take) }
    }

    /// Keeps the frame until it completes, as `bytes` on the wire. [`Transmit::room`] must count
    /// it already, and the device must not have it yet.
    ///
    /// Returns whether the device must be told now, since no other frame is about to follow.
    #[inline(always)]
    pub(crate) fn commit(self, bytes: u32, note: S::Note) -> bool {
        /// Far below what the kernel's byte queue limits can count, and above any frame.
        const MAX_BYTES: u32 = 1 << 26;
        let (core, packet, bytes) = (self.pieces.core, self.frame.buffer, bytes.min(MAX_BYTES));
        let raw = core.raw.load_acquire();
        // SAFETY: By the invariants of `Staged` and `Core`, the lock is held and `raw` is valid.
        // The bytes are counted before they can complete.
        unsafe {
            let is_last = bindings::netdev_tx_sent(raw, packet.as_raw(), bytes);
            self.pieces.commit(Payload::Packet(packet), bytes, note);
            core.stop_if_full() || is_last
        }
    }
}

impl<S: Transmit> Sending<'_, S, Forwarded> {
    /// Maps all of the frame, and is otherwise as for an [`Outgoing`] one.
    #[inline]
    pub(crate) fn map(&mut self, take: impl FnMut(usize, Piece)) -> Result<usize> {
        // SAFETY: The memory is the frame's, which outlives the pieces.
        unsafe {
            self.pieces
                .map(self.frame.head(), self.frame.fragments(), take)
        }
    }

    /// Keeps the frame until it completes. The device must not have it yet.
    #[inline]
    pub(crate) fn commit(self, note: S::Note) {
        self.pieces.commit(Payload::Frame(self.frame), 0, note);
    }
}
