// SPDX-License-Identifier: GPL-2.0

//! The send ring of a kernel QP: the order in which the card sees a descriptor, and the doorbell.
//!
//! The card prefetches the ring in 64-byte chunks, ahead of the doorbell and in any order. It trusts
//! a descriptor's first chunk once the ownership bit matches, and any other chunk once its first
//! word is not the stamp. So a descriptor is built aside, where a refused request leaves no trace,
//! and then copied with those words last.

use super::layout::RingLayout;
use crate::{
    device::{
        hca::Hca,
        resources::{KernelUar, RingMemory},
        settings::BlueFlameUse,
    },
    hw::{
        layout::Fit,
        wqe::{self, Control, Descriptor, CHUNK, MAX_BLUEFLAME_SIZE},
    },
    kernel_ext::{dma::Span, hint::cold_path, ordering::dma_wmb, ring_index::RingIndex},
};
use kernel::{num::Bounded, prelude::*, sync::Arc};

/// The word at `offset` of `bytes`, as it lies in memory.
#[inline(always)]
pub(super) fn word(bytes: &[u8], offset: usize) -> u32 {
    let word = bytes.get(offset..).and_then(<[u8]>::first_chunk);
    word.map_or(0, |word| u32::from_ne_bytes(*word))
}

/// Copies a chunk to `offset`, all but its first word.
#[inline(always)]
pub(super) fn write_body(target: Span<'_>, offset: usize, chunk: &[u8]) {
    target.write32(offset + 4, word(chunk, 4));
    target.write(offset + 8, chunk.get(8..).unwrap_or_default());
}

/// Copies a descriptor to `offset` of the ring, so that the card never trusts a part too early.
///
/// A ring that takes requests has a stride of a chunk at least.
#[inline(always)]
fn copy_descriptor(memory: RingMemory<'_>, offset: usize, descriptor: &[u8]) {
    if descriptor.len() > CHUNK {
        copy_later_chunks(memory.at(offset), descriptor);
    }
    if let Some(target) = memory.line::<CHUNK>(offset) {
        write_body(target, 0, descriptor.get(..CHUNK).unwrap_or(descriptor));
        // The card may execute the descriptor as soon as it owns it.
        dma_wmb();
        target.write32(0, word(descriptor, 0));
    }
}

fn copy_later_chunks(target: Span<'_>, descriptor: &[u8]) {
    let chunks = || descriptor.chunks(CHUNK).zip((0..).step_by(CHUNK));
    for (chunk, offset) in chunks().skip(1) {
        write_body(target, offset, chunk);
    }
    // The card trusts a chunk as soon as its stamp is gone.
    dma_wmb();
    for (chunk, offset) in chunks().skip(2) {
        target.write32(offset, word(chunk, 0));
    }
    // Segmentation headers start the second chunk and run on over later stamps, so that chunk
    // vouches for all that follow it.
    dma_wmb();
    target.write32(CHUNK, word(descriptor, CHUNK));
}

/// Invalidates the later chunks of the descriptor that last used the place of `index`.
#[inline(never)]
fn stamp(layout: &RingLayout, memory: RingMemory<'_>, index: RingIndex) {
    if layout.stride() <= CHUNK {
        return;
    }
    let offset = layout.offset(index);
    let Some(first) = memory.line::<CHUNK>(offset) else {
        return;
    };
    let used = Control::descriptor_size(u32::from_be(first.read32(Control::SIZE_OFFSET)));
    let mut chunk = CHUNK;
    while chunk < used.min(layout.stride()) {
        memory.at(offset).write32(chunk, wqe::STAMP);
        chunk += CHUNK;
    }
}

pub(crate) struct SendRing {
    layout: RingLayout,
    qp: Bounded<u32, 24>,
    /// From a request to the descriptor that comes within reach of the prefetcher with it.
    headroom: u32,
    /// For how many more requests that descriptor may be longer than a chunk, and need stamps.
    stamps_due: u32,
    /// The largest descriptor that may also go through BlueFlame.
    blueflame_size: usize,
    blueflame_takes_all: bool,
    uar: Arc<KernelUar>,
}

impl SendRing {
    /// The ring of QP `qp`. On the `raw` transport, the bits that BlueFlame needs mean something else.
    pub(crate) fn new(hca: &Hca, qp: u32, layout: RingLayout, raw: bool) -> Result<Self> {
        let uar = hca.kernel_uar.clone();
        let blueflame_size = if raw { 0 } else { uar.blueflame_size() };
        Ok(Self {
            layout,
            qp: qp.fit()?,
            headroom: layout.entries - layout.requests,
            stamps_due: 0,
            blueflame_size: blueflame_size.min(MAX_BLUEFLAME_SIZE),
            blueflame_takes_all: uar.blueflame_use == BlueFlameUse::All,
            uar,
        })
    }

    /// Marks all of the ring as not valid for the card's first pass. The QP must be in reset.
    pub(crate) fn reset(&mut self, memory: RingMemory<'_>) {
        let layout = &self.layout;
        let mut control = Control::default();
        let units = (layout.stride() / wqe::UNIT).fit();
        control
            .set_owner(true)
            .set_units(units.unwrap_or(Control::MAX_UNITS));
        for index in (0..layout.entries).map(RingIndex) {
            memory.at(layout.offset(index)).write(0, control.as_bytes());
            stamp(layout, memory, index);
        }
    }

    /// Puts `descriptor` into the ring. Unless it `is_alone`, the caller rings the doorbell.
    ///
    /// `accepted` runs when nothing can fail any more, and before the request can complete.
    #[inline(always)]
    pub(crate) fn publish(
        &mut self,
        memory: RingMemory<'_>,
        index: RingIndex,
        is_alone: bool,
        mut descriptor: Descriptor<'_>,
        accepted: impl FnOnce(),
    ) -> Result {
        let copied = descriptor.size().next_multiple_of(CHUNK);
        let by_blueflame = is_alone
            && (self.blueflame_takes_all || descriptor.is_self_contained())
            && copied <= self.blueflame_size
            && descriptor.size() > Control::SIZE;
        let control = &mut descriptor.control;
        control.set_owner(index.is_on_odd_pass(self.layout.entries));
        if by_blueflame {
            control
                .set_blueflame_index(index.low_bits().into())
                .set_blueflame_qp(self.qp);
        }
        let finished = descriptor.finish()?;
        accepted();

        // The card may drop a BlueFlame copy and fetch the ring instead, so both are written.
        copy_descriptor(memory, self.layout.offset(index), finished);
        if by_blueflame {
            self.copy_to_blueflame(memory, index, copied);
        } else if is_alone {
            self.ring_doorbell(memory);
        }

        // Left until now, so that a request that is alone goes out sooner.
        if finished.len() > CHUNK {
            self.stamps_due = self.layout.entries;
        }
        if self.stamps_due != 0 {
            cold_path();
            self.stamps_due -= 1;
            stamp(&self.layout, memory, index.plus(self.headroom));
        }
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn ring_doorbell(&self, memory: RingMemory<'_>) {
        let doorbell = wqe::doorbell(self.qp.get());
        self.uar.ring(memory.reading, wqe::DOORBELL, doorbell);
    }

    #[inline(never)]
    fn copy_to_blueflame(&self, memory: RingMemory<'_>, index: RingIndex, size: usize) {
        let mut words = [0u64; MAX_BLUEFLAME_SIZE / size_of::<u64>()];
        let words = &mut words[..size.min(MAX_BLUEFLAME_SIZE) / size_of::<u64>()];
        let descriptor = memory.at(self.layout.offset(index));
        descriptor.copy_out(0, words.as_mut_bytes());
        if !self
            .uar
            .blueflame_send(memory.reading, self.qp.get(), words)
        {
            self.ring_doorbell(memory);
        }
    }
}
