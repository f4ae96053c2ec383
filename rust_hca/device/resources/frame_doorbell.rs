// SPDX-License-Identifier: GPL-2.0

//! How an Ethernet send ring tells the card of its descriptors.
//!
//! A ring's sender has a lock already. With a BlueFlame register of its own, it needs no other.

use super::uar::{KernelUar, UarAllocator};
use crate::{
    hw::wqe::{self, MAX_BLUEFLAME_SIZE},
    kernel_ext::{dma::Span, ordering::wmb, revoker::ReadSide},
};
use kernel::{prelude::*, sync::Arc};

pub(crate) struct FrameDoorbell {
    uar: Arc<KernelUar>,
    /// Of the half of its BlueFlame register that is next.
    offset: usize,
    half_size: usize,
    blueflame_units: usize,
}

impl FrameDoorbell {
    /// One without BlueFlame.
    pub(in crate::device) fn plain(uar: &Arc<KernelUar>) -> Self {
        Self {
            uar: uar.clone(),
            offset: 0,
            half_size: 0,
            blueflame_units: 0,
        }
    }

    /// They share as few pages as can be. Once those run low, the rest are plain ones of `common`.
    pub(in crate::device) fn allocate(
        uars: &Arc<UarAllocator>,
        common: &Arc<KernelUar>,
        count: u32,
    ) -> Result<KVec<Self>> {
        let half_size = common.blueflame_size();
        let per_page = uars
            .blueflame
            .map_or(1, |geometry| geometry.registers_per_page);
        let (mut doorbells, mut page) = (KVec::new(), None);
        for register in (0..per_page as usize).cycle().take(count as usize) {
            if register == 0 && half_size != 0 {
                let allocate = || KernelUar::new(uars, common.blueflame_use).ok();
                page = uars.has_spare_pages().then(allocate).flatten();
            }
            let with_register = |uar: &Arc<KernelUar>| Self {
                uar: uar.clone(),
                offset: 2 * half_size * register,
                half_size,
                blueflame_units: half_size.min(MAX_BLUEFLAME_SIZE) / wqe::CHUNK * wqe::CHUNK
                    / wqe::UNIT,
            };
            let doorbell = page
                .as_ref()
                .map_or_else(|| Self::plain(common), with_register);
            doorbells.push(doorbell, GFP_KERNEL)?;
        }
        Ok(doorbells)
    }

    /// The number by which the QP's context must name it.
    pub(crate) fn uar_index(&self) -> u32 {
        self.uar.index()
    }

    #[inline(always)]
    pub(in crate::device) fn ring(&self, reading: ReadSide<'_>, qp: u32) {
        self.uar.ring(reading, wqe::DOORBELL, wqe::doorbell(qp));
    }

    /// The largest descriptor that [`Self::push`] takes: zero if it takes none.
    #[inline]
    pub(in crate::device) fn blueflame_units(&self) -> usize {
        self.blueflame_units
    }

    /// Writes a descriptor of QP `qp`, in whole 64-byte lines, to the card, in place of a doorbell.
    #[inline(always)]
    pub(in crate::device) fn push(&mut self, reading: ReadSide<'_>, qp: u32, descriptor: Span<'_>) {
        let Some(page) = self.uar.blueflame_page(reading) else {
            return self.ring(reading, qp);
        };
        let offset = self.offset;
        self.offset ^= self.half_size;
        // The card may still fetch the descriptor from the ring, so it must be there first.
        wmb();
        match page.copy_span(offset, descriptor) {
            // Unlocking does not flush write-combining buffers, and the next CPU's would overtake ours.
            Ok(()) => wmb(),
            Err(_) => self.ring(reading, qp),
        }
    }
}
