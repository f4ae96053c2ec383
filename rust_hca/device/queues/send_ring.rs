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
        wqe::{self, Control, Descriptor, CHUNK},
    },
    kernel_ext::{dma::Span, ordering::dma_wmb, ring_index::RingIndex},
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

/// Copies a descriptor into the ring, so that the card never trusts a part too early.
#[inline(always)]
fn copy_descriptor(target: Span<'_>, descriptor: &[u8]) {
    if descriptor.len() > CHUNK {
        copy_later_chunks(target, descriptor);
    }
    write_body(target, 0, descriptor.get(..CHUNK).unwrap_or(descriptor));
    dma_wmb();
    target.write32(0, word(descriptor, 0));
}

fn copy_later_chunks(target: Span<'_>, descriptor: &[u8]) {
    let chunks = || descriptor.chunks(CHUNK).zip((0..).step_by(CHUNK));
    for (chunk, offset) in chunks().skip(1) {
        write_body(target, offset, chunk);
    }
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
#[inline(always)]
fn stamp(layout: &RingLayout, memory: RingMemory<'_>, index: RingIndex) {
    if layout.stride() <= CHUNK {
        return;
    }
    let descriptor = memory.at(layout.offset(index));
    let used = Control::descriptor_size(u32::from_be(descriptor.read32(Control::SIZE_OFFSET)));
    let mut offset = CHUNK;
    while offset < used.min(layout.stride()) {
        descriptor.write32(offset, wqe::STAMP);
        offset += CHUNK;
    }
}

/// Stamps the descriptor that comes within reach of the prefetcher once `index` is posted.
#[inline(always)]
fn stamp_ahead_of(layout: &RingLayout, memory: RingMemory<'_>, index: RingIndex) {
    stamp(layout, memory, index.plus(layout.entries - layout.requests));
}

pub(crate) struct SendRing {
    layout: RingLayout,
    qp: Bounded<u32, 24>,
    /// Room for one descriptor, in whole chunks, and in the words that BlueFlame copies.
    draft: KVec<u64>,
    /// The largest descriptor that may also go through BlueFlame.
    blueflame_size: usize,
    uar: Arc<KernelUar>,
}

impl SendRing {
    /// The ring of QP `qp`. On the `raw` transport, the bits that BlueFlame needs mean something else.
    pub(crate) fn new(hca: &Hca, qp: u32, layout: RingLayout, raw: bool) -> Result<Self> {
        let words = layout.stride().next_multiple_of(CHUNK) / size_of::<u64>();
        let uar = hca.kernel_uar.clone();
        Ok(Self {
            layout,
            qp: qp.fit()?,
            draft: KVec::from_elem(0, words, GFP_KERNEL)?,
            blueflame_size: if raw { 0 } else { uar.blueflame_size() },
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

    /// Starts a run of requests that share one doorbell.
    #[inline(always)]
    pub(crate) fn batch<'a>(&'a mut self, memory: RingMemory<'a>) -> SendBatch<'a> {
        SendBatch {
            draft: &mut self.draft,
            uar: &self.uar,
            progress: Progress {
                layout: &self.layout,
                qp: self.qp,
                memory,
                blueflame_size: self.blueflame_size,
                blueflame_takes_all: self.uar.blueflame_use == BlueFlameUse::All,
                newest: None,
                blueflame_words: None,
            },
        }
    }
}

struct Progress<'a> {
    layout: &'a RingLayout,
    qp: Bounded<u32, 24>,
    memory: RingMemory<'a>,
    /// Zero once the batch is known to have several requests.
    blueflame_size: usize,
    blueflame_takes_all: bool,
    newest: Option<RingIndex>,
    /// How much of the draft goes through BlueFlame, in place of the doorbell.
    blueflame_words: Option<usize>,
}

#[must_use = "the card may not look at the ring until the doorbell rings"]
pub(crate) struct SendBatch<'a> {
    draft: &'a mut [u64],
    uar: &'a KernelUar,
    progress: Progress<'a>,
}

impl<'a> SendBatch<'a> {
    /// Starts a descriptor of at most `room` bytes.
    #[inline(always)]
    pub(crate) fn draft(&mut self, room: usize) -> Result<Draft<'_, 'a>> {
        let bytes = self.draft.as_mut_bytes().get_mut(..room).ok_or(EINVAL)?;
        Ok(Draft {
            descriptor: Descriptor::new(bytes),
            progress: &mut self.progress,
        })
    }

    /// Tells the card of the batch's requests, if it has any.
    #[inline(always)]
    pub(crate) fn ring_doorbell(self) {
        let Progress {
            layout, qp, memory, ..
        } = self.progress;
        let Some(newest) = self.progress.newest else {
            return;
        };
        let words = self.progress.blueflame_words;
        let copy = words.and_then(|words| self.draft.get(..words));
        if !copy.is_some_and(|words| self.uar.blueflame_send(memory.reading, qp.get(), words)) {
            let doorbell = wqe::doorbell(qp.get());
            self.uar.ring(memory.reading, wqe::DOORBELL, doorbell);
        }
        // Left until now, to ring the doorbell sooner.
        stamp_ahead_of(layout, memory, newest);
    }
}

/// A descriptor that the card cannot see yet.
pub(crate) struct Draft<'b, 'a> {
    pub(crate) descriptor: Descriptor<'b>,
    progress: &'b mut Progress<'a>,
}

impl Draft<'_, '_> {
    /// Puts it into the ring as request `index`. No draft may follow one that `is_last`.
    ///
    /// `accepted` runs when nothing can fail any more, and before the request can complete.
    #[inline(always)]
    pub(crate) fn publish(
        self,
        index: RingIndex,
        is_last: bool,
        accepted: impl FnOnce(),
    ) -> Result {
        let Self {
            mut descriptor,
            progress,
        } = self;
        let Progress { layout, memory, .. } = *progress;
        if !is_last {
            progress.blueflame_size = 0;
        }

        let copied = descriptor.size().next_multiple_of(CHUNK);
        let by_blueflame = copied <= progress.blueflame_size
            && descriptor.size() > Control::SIZE
            && (progress.blueflame_takes_all || descriptor.is_self_contained());
        let control = &mut descriptor.control;
        control.set_owner(index.is_on_odd_pass(layout.entries));
        if by_blueflame {
            control
                .set_blueflame_index(index.low_bits().into())
                .set_blueflame_qp(progress.qp);
        }
        let finished = descriptor.finish()?;
        accepted();

        // The card may drop a BlueFlame copy and fetch the ring instead, so both are written.
        copy_descriptor(memory.at(layout.offset(index)), finished);
        if !is_last {
            stamp_ahead_of(layout, memory, index);
        }
        progress.newest = Some(index);
        progress.blueflame_words = by_blueflame.then_some(copied / size_of::<u64>());
        Ok(())
    }
}
