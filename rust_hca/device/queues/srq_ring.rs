// SPDX-License-Identifier: GPL-2.0

//! The descriptors of a shared receive queue, which form a linked list.

use super::receive_ring::{publish_receives, write_scatter_list};
use crate::{
    device::{
        hca::Hca,
        resources::{Limits, QueueBuffer, QueueSite},
    },
    hw::{
        srq::{SrqContext, LINK_SIZE},
        wqe::Data,
    },
    kernel_ext::revoker::ReadSide,
};
use kernel::{prelude::*, sync::rcu};

#[derive(Clone, Copy)]
pub(crate) struct SrqLayout {
    /// A power of two, at most [`SrqContext::MAX_ENTRIES`].
    pub(crate) entries: u32,
    /// A power of two.
    pub(super) stride: usize,
    pub(crate) sges: u32,
}

impl SrqLayout {
    /// The most requests of a queue. The free list always keeps one more descriptor.
    pub(crate) fn max_requests(limits: &Limits) -> u32 {
        limits
            .max_srq_wqes
            .min(SrqContext::MAX_ENTRIES)
            .saturating_sub(1)
    }

    /// The most scatter entries of a request. The link takes the place of one.
    pub(crate) fn max_sges(limits: &Limits) -> u32 {
        limits.max_recv_sges.saturating_sub(1)
    }

    pub(crate) fn new(limits: &Limits, requests: u32, sges: u32) -> Result<Self> {
        if requests > Self::max_requests(limits) || sges > Self::max_sges(limits) {
            return Err(EINVAL);
        }
        Ok(Self {
            entries: (requests + 1).next_power_of_two(),
            stride: (LINK_SIZE + sges.max(1) as usize * Data::SIZE).next_power_of_two(),
            sges,
        })
    }

    pub(crate) fn size(self) -> usize {
        self.entries as usize * self.stride
    }

    #[inline]
    fn offset(self, index: u16) -> usize {
        usize::from(index) * self.stride
    }
}

/// A kernel queue's descriptors, which the card and the driver take in the order of the list.
pub(crate) struct SrqRing {
    buffer: QueueBuffer,
    layout: SrqLayout,
    /// A copy of the links, which are never read back from memory that the card can write.
    next: KVVec<u16>,
    head: u16,
    tail: u16,
    posted: u16,
}

impl SrqRing {
    pub(crate) fn new(hca: &Hca, layout: SrqLayout) -> Result<Self> {
        let buffer = hca.alloc_queue(layout.size())?;
        let last = u16::try_from(layout.entries - 1)?;
        let mut links = KVVec::with_capacity(layout.entries as usize, GFP_KERNEL)?;
        for index in 0..=last {
            let next = index.wrapping_add(1) & last;
            links.push_within_capacity(next)?;

            let guard = rcu::read_lock();
            let memory = buffer.memory(ReadSide::new(&guard))?;
            let descriptor = memory.at(layout.offset(index));
            descriptor.write32(0, u32::from(next).to_be());
            for offset in (LINK_SIZE..layout.stride).step_by(Data::SIZE) {
                descriptor.write(offset, Data::terminator().as_bytes());
            }
        }
        Ok(Self {
            buffer,
            layout,
            next: links,
            head: 0,
            tail: last,
            posted: 0,
        })
    }

    pub(crate) fn site(&self) -> QueueSite {
        self.buffer.site()
    }

    /// Fills the next free descriptor, and returns its index. `ENOMEM` if there is none.
    #[inline]
    pub(crate) fn write(
        &mut self,
        reading: ReadSide<'_>,
        pieces: impl ExactSizeIterator<Item = Data>,
    ) -> Result<u16> {
        let index = self.head;
        let next = self.next.get(usize::from(index));
        let next = *next.filter(|_| index != self.tail).ok_or(ENOMEM)?;
        let memory = self.buffer.memory(reading)?;
        let list = memory.at(self.layout.offset(index) + LINK_SIZE);
        write_scatter_list(list, self.layout.sges, pieces)?;
        self.head = next;
        self.posted = self.posted.wrapping_add(1);
        Ok(index)
    }

    /// Gives the card the descriptors that were written.
    #[inline]
    pub(crate) fn publish(&self, reading: ReadSide<'_>) {
        if let Ok(memory) = self.buffer.memory(reading) {
            publish_receives(memory, self.posted);
        }
    }

    /// Frees descriptor `index`, which was written and which the card has consumed.
    #[inline]
    pub(crate) fn release(&mut self, reading: ReadSide<'_>, index: u16) {
        let tail = core::mem::replace(&mut self.tail, index);
        let link = self.next.get_mut(usize::from(tail));
        if let (Some(link), Ok(memory)) = (link, self.buffer.memory(reading)) {
            *link = index;
            let descriptor = memory.at(self.layout.offset(tail));
            descriptor.write32(0, u32::from(index).to_be());
        }
    }
}
