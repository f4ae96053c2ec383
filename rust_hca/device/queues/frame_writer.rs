// SPDX-License-Identifier: GPL-2.0

//! The sender's end of a [`FrameRing`]: writes descriptors, and tells the card of them.
//!
//! The order of writes is that of [`SendRing`](super::SendRing). A descriptor that can still fail
//! is drafted aside, where it leaves no trace.

use super::{
    frame_ring::FrameRing,
    send_ring::{word, write_body},
};
use crate::{
    device::resources::{FrameDoorbell, RingMemory},
    hw::{
        layout::{low_bits, Fit},
        wqe::{self, Control, Data, CHUNK, INLINE, INLINE_HEADER, SEGMENTATION_HEADER, UNIT},
    },
    kernel_ext::{
        dma::Walk, hint::cold_path, ordering::dma_wmb, revoker::ReadSide, ring_index::RingIndex,
    },
};
use core::ops::BitOr;
use kernel::prelude::*;

const UNITS_PER_BLOCK: usize = CHUNK / UNIT;
const MAX_UNITS: usize = Control::MAX_DESCRIPTOR_SIZE / UNIT;
const MAX_BLOCKS: usize = MAX_UNITS.div_ceil(UNITS_PER_BLOCK);

/// The card takes no shorter frame in a descriptor.
#[doc(alias = "MIN_PKT_LEN")]
const MIN_INLINE_SIZE: usize = 17;

type Units = [[u8; UNIT]; MAX_BLOCKS * UNITS_PER_BLOCK];

/// A control segment as it lies in memory, so that adding a field takes one OR.
#[derive(Clone, Copy, Default)]
pub(crate) struct ControlWords([u64; 2]);

impl ControlWords {
    /// Adds the fields that `set` sets, which must be zero so far.
    #[inline(always)]
    #[must_use]
    pub(crate) fn with(self, set: impl FnOnce(&mut Control) -> &mut Control) -> Self {
        let mut fields = Control::default();
        let fields = set(&mut fields).as_bytes();
        let word = |bytes: Option<&[u8; 8]>| bytes.map_or(0, |bytes| u64::from_ne_bytes(*bytes));
        self | Self([word(fields.first_chunk()), word(fields.last_chunk())])
    }
}

impl BitOr for ControlWords {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, Self([first, second]): Self) -> Self {
        Self([self.0[0] | first, self.0[1] | second])
    }
}

/// A descriptor that gathers a frame, but for its control segment.
pub(crate) struct Draft<'a> {
    room: &'a mut Units,
    /// The unit at which its pieces start.
    start: usize,
    max_units: &'a usize,
}

impl Draft<'_> {
    /// For a frame that the card cuts into segments of `size` bytes. Call it before [`Self::pieces`].
    #[inline(always)]
    pub(crate) fn set_headers(&mut self, headers: &[u8], size: u16) -> Option<()> {
        const START: usize = Control::SIZE + SEGMENTATION_HEADER;
        let bytes = self.room.as_flattened_mut();
        let sizes = wqe::segmentation_header(headers.len() as u16, size);
        bytes[Control::SIZE..START].copy_from_slice(&sizes);
        bytes[START..]
            .get_mut(..headers.len())?
            .copy_from_slice(headers);
        self.start = units_for(START + headers.len());
        Some(())
    }

    /// The places of the first `N` pieces of memory. No piece may be empty.
    #[inline(always)]
    pub(crate) fn pieces<const N: usize>(&mut self) -> Option<&mut [[u8; Data::SIZE]; N]> {
        self.room.get_mut(self.start..)?.first_chunk_mut()
    }

    /// Copies it, with so many `pieces`, to `ring`, which must have room. The card never trusts a
    /// part too early.
    #[inline(always)]
    pub(crate) fn write<'a>(
        self,
        ring: &FrameRing,
        memory: RingMemory<'a>,
        pieces: usize,
    ) -> Option<Body<'a>> {
        let units = self.start.wrapping_add(pieces);
        if units > *self.max_units || !(1..=MAX_UNITS).contains(&units) {
            cold_path();
            return None;
        }
        let (body, draft) = (
            Body::reserve(ring, memory, units)?,
            self.room.as_flattened(),
        );
        let (mut walk, later) = (body.first, later_blocks(units));
        walk.line()
            .write(Control::SIZE, &draft[Control::SIZE..CHUNK]);
        if later != 0 {
            let second = ring.step(&mut walk, body.start.plus(1));
            write_body(second, 0, &draft[CHUNK..2 * CHUNK]);
            for distance in 2..later + 1 {
                let chunk = &draft[usize::from(distance) * CHUNK..][..CHUNK];
                let block = ring.step(&mut walk, body.start.plus(distance.into()));
                write_body(block, 0, chunk);
                // The card trusts a block as soon as its stamp is gone.
                dma_wmb();
                block.write32(0, word(chunk, 0));
            }
            // Headers may run on from the second block, so its stamp goes after all later ones.
            dma_wmb();
            second.write32(0, word(draft, CHUNK));
        }
        Some(body)
    }
}

#[inline(always)]
fn units_for(size: usize) -> usize {
    size.wrapping_add(UNIT - 1) / UNIT
}

/// How many blocks follow the first in a descriptor of so many `units`.
#[inline(always)]
fn later_blocks(units: usize) -> u8 {
    (units.wrapping_sub(1) / UNITS_PER_BLOCK) as u8
}

/// A descriptor in the ring that lacks its control segment. The ring's head is past it.
#[must_use]
pub(crate) struct Body<'a> {
    pub(crate) start: RingIndex,
    first: Walk<'a, CHUNK>,
    units: usize,
}

impl<'a> Body<'a> {
    /// For at most [`MAX_UNITS`].
    #[inline(always)]
    fn reserve(ring: &FrameRing, memory: RingMemory<'a>, units: usize) -> Option<Self> {
        let (start, first) = ring.reserve(memory, u32::from(later_blocks(units)) + 1)?;
        Some(Self {
            start,
            first,
            units,
        })
    }

    /// Adds all of `control` but the half that depends on how the card is told.
    #[inline(always)]
    pub(crate) fn with_control(self, ring: &FrameRing, control: ControlWords) -> Ready<'a> {
        let ControlWords([opening, flags]) = control.with(|control| {
            control
                .set_units(low_bits::<6>(self.units as u32).cast())
                .set_owner(self.start.is_on_odd_pass(ring.layout().entries))
        });
        self.first
            .line()
            .write(size_of_val(&opening), &flags.to_ne_bytes());
        Ready {
            body: self,
            opening,
        }
    }
}

/// A descriptor that must now be posted.
#[must_use]
pub(crate) struct Ready<'a> {
    body: Body<'a>,
    /// Its first eight bytes.
    opening: u64,
}

impl Ready<'_> {
    /// The card may send the frame as soon as it owns the descriptor.
    #[inline(always)]
    fn hand_over(&self, ControlWords([more, _]): ControlWords) {
        let (block, opening) = (self.body.first.line(), (self.opening | more).to_ne_bytes());
        block.write32(4, word(&opening, 4));
        dma_wmb();
        block.write32(0, word(&opening, 0));
    }
}

pub(crate) struct FrameWriter {
    draft: KBox<Units>,
    max_units: usize,
    qp: u32,
    blueflame_qp: ControlWords,
    doorbell: FrameDoorbell,
    /// Whether the card has yet to hear of a descriptor.
    owes_doorbell: bool,
}

impl FrameWriter {
    /// For descriptors of up to `size` bytes.
    pub(crate) fn new(qp: u32, size: usize, doorbell: FrameDoorbell) -> Result<Self> {
        let number = qp.fit()?;
        Ok(Self {
            draft: KBox::init(pin_init::init_array_from_fn(|_| [0; UNIT]), GFP_KERNEL)?,
            max_units: units_for(size),
            qp,
            blueflame_qp: ControlWords::default().with(|control| control.set_blueflame_qp(number)),
            doorbell,
            owes_doorbell: false,
        })
    }

    #[inline(always)]
    pub(crate) fn draft(&mut self) -> Draft<'_> {
        Draft {
            room: &mut self.draft,
            start: Control::SIZE / UNIT,
            max_units: &self.max_units,
        }
    }

    /// Copies `frame` into `ring`, which must have room. `None` if that takes more than two blocks.
    #[inline(always)]
    pub(crate) fn write_inline<'a>(
        &mut self,
        ring: &FrameRing,
        memory: RingMemory<'a>,
        frame: &[u8],
    ) -> Option<Body<'a>> {
        const START: usize = Control::SIZE + INLINE_HEADER;
        const IN_FIRST: usize = CHUNK - START;
        const IN_SECOND: usize = CHUNK - INLINE_HEADER;
        let header = |length: usize| (INLINE | length as u32).to_be();
        if frame.len() <= IN_FIRST {
            cold_path();
            let length = frame.len().max(MIN_INLINE_SIZE);
            let body = Body::reserve(ring, memory, units_for(START + length))?;
            body.first.line().write32(Control::SIZE, header(length));
            body.first.line().zero(START, IN_FIRST);
            body.first.line().copy_in(START, frame);
            return Some(body);
        } else if frame.len() > IN_FIRST + IN_SECOND {
            cold_path();
            return None;
        }
        // Each block has a length of its own.
        let (first, rest) = frame.split_at(IN_FIRST);
        let body = Body::reserve(ring, memory, units_for(CHUNK + INLINE_HEADER + rest.len()))?;
        body.first.line().write32(Control::SIZE, header(IN_FIRST));
        body.first.line().copy_in(START, first);
        let second = ring.step(&mut { body.first }, body.start.plus(1));
        second.copy_in(INLINE_HEADER, rest);
        // The card trusts a block as soon as its stamp is gone.
        dma_wmb();
        second.write32(0, header(rest.len()));
        Some(body)
    }

    /// Writes the descriptor of a frame in one piece of memory into `ring`, which must have room.
    #[inline(always)]
    pub(crate) fn write_piece<'a>(
        &mut self,
        ring: &FrameRing,
        memory: RingMemory<'a>,
        piece: &Data,
    ) -> Option<Body<'a>> {
        let body = Body::reserve(ring, memory, (Control::SIZE + Data::SIZE) / UNIT)?;
        body.first.line().write(Control::SIZE, piece.as_bytes());
        Some(body)
    }

    /// Gives the card the descriptor, which may complete from here on. It hears of it with the next
    /// flush.
    #[inline(always)]
    pub(crate) fn post(&mut self, descriptor: Ready<'_>) {
        descriptor.hand_over(ControlWords::default());
        self.owes_doorbell = true;
    }

    /// [`Self::post`] and [`Self::flush`], through BlueFlame if that can be.
    #[inline(always)]
    pub(crate) fn post_urgently(
        &mut self,
        ring: &FrameRing,
        reading: ReadSide<'_>,
        descriptor: Ready<'_>,
    ) {
        let Body {
            start,
            first,
            units,
        } = descriptor.body;
        let fits = units <= self.doorbell.blueflame_units();
        let Some(copy) = ring.row(&first, later_blocks(units)).filter(|_| fits) else {
            cold_path();
            self.post(descriptor);
            return self.flush(reading);
        };
        let control = self.blueflame_qp;
        descriptor.hand_over(
            control.with(|control| control.set_blueflame_index(start.low_bits().into())),
        );
        self.owes_doorbell = false;
        self.doorbell.push(reading, self.qp, copy);
    }

    /// Tells the card of the descriptors that it has not heard of.
    #[inline(always)]
    pub(crate) fn flush(&mut self, reading: ReadSide<'_>) {
        if core::mem::take(&mut self.owes_doorbell) {
            self.doorbell.ring(reading, self.qp);
        }
    }
}
