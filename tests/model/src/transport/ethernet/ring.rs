// SPDX-License-Identifier: MIT OR Apache-2.0

//! What the card may read of an Ethernet QP's rings, and of their buffers, ahead of time.
//!
//! A send descriptor takes one or more blocks of 64 bytes. The figures are those of `HEADROOM` and
//! `mlx4_en_stamp_wqe` in `mlx4_en`.

use crate::bytes::Fields;
use crate::packet::Service;
use crate::ranges::span;
use crate::transport::descriptor::{descriptor_size, scatter_list, Buffer, Request};
use crate::transport::prefetch::REACH;
use crate::transport::{Engine, Qp, QpState};
use crate::violation::Checked;
use std::ops::Range;

const BLOCK: usize = 64;
const REACH_BLOCKS: u16 = (REACH / BLOCK) as u16;
const HEADROOM: u16 = REACH_BLOCKS + 1;
/// The host may be writing a descriptor of this size behind the last one that it has posted.
const LARGEST_DESCRIPTOR: u16 = 16;
/// The top bit is the owner's.
const STAMP: u32 = 0x7fff_ffff;

fn blocks_of(control: &[u8]) -> u16 {
    descriptor_size(control).div_ceil(BLOCK).max(1) as u16
}

impl Engine {
    fn control_words(&self, qp: &Qp, counter: u16) -> Checked<Vec<u8>> {
        let offset = qp.send.offset_of(counter);
        self.queues.memory.read_buffer(qp.pages, offset, 8)
    }

    /// How many blocks the descriptor at `counter` takes, if it is posted.
    fn posted_blocks(&self, qp: &Qp, counter: u16) -> Checked<Option<u16>> {
        // The size is valid only when it is read after the owner bit.
        if !qp
            .send
            .is_handed_over(counter, &self.control_words(qp, counter)?)
        {
            return Ok(None);
        }
        Ok(Some(blocks_of(&self.control_words(qp, counter)?)))
    }

    /// Follows the descriptors that were posted since the last look, and returns how far they go.
    fn check_send_ring(&self, qp: &Qp) -> Checked<i64> {
        let (size, stride) = (qp.send.size, qp.send.stride);
        require!(
            stride == BLOCK && size > HEADROOM,
            Prefetch,
            "a ring of {size} blocks of {stride} bytes"
        );
        let seen = (qp.ethernet.seen_until - qp.sends_retired).max(0) as u16;
        let mut posted = seen;
        while let Some(blocks) = self.posted_blocks(qp, qp.send.next.wrapping_add(posted))? {
            posted += blocks;
            require!(
                posted <= size - HEADROOM,
                Prefetch,
                "fewer than {HEADROOM} blocks of the ring are spare"
            );
        }
        if posted > seen {
            self.check_stamps(qp, qp.send.next.wrapping_add(posted))?;
        }
        Ok(qp.sends_retired + i64::from(posted))
    }

    /// If nothing is posted at `end` afterwards, these blocks were read before the host got there.
    fn check_stamps(&self, qp: &Qp, end: u16) -> Checked {
        for counter in (LARGEST_DESCRIPTOR..REACH_BLOCKS).map(|ahead| end.wrapping_add(ahead)) {
            let words = self.control_words(qp, counter)?;
            let is_stamped =
                words.be32(0) & STAMP == STAMP && !qp.send.is_handed_over(counter, &words);
            require!(
                is_stamped || self.posted_blocks(qp, end)?.is_some(),
                Prefetch,
                "block {counter} is within reach, and begins with {:#010x} instead of a stamp",
                words.be32(0)
            );
        }
        Ok(())
    }

    pub(in crate::transport) fn prefetch_blocks(&mut self, number: u32) -> Checked {
        let seen_until = self.qp(number).map(|qp| self.check_send_ring(qp));
        if let Some((qp, seen_until)) = self.qp_mut(number).zip(seen_until) {
            qp.ethernet.seen_until = seen_until?;
        }
        Ok(())
    }

    /// A receive QP has a send ring of one block, which `mlx4_en_activate_rx_rings` gives the
    /// host's owner bit.
    pub(in crate::transport) fn check_unused_send_ring(&self, number: u32) -> Checked {
        let has_one = |qp: &&Qp| qp.is_netdevs && qp.receive.size > 0 && qp.send.size == 1;
        if let Some(qp) = self.qp(number).filter(has_one) {
            require!(
                self.posted_blocks(qp, 0)?.is_none(),
                Prefetch,
                "the unused send descriptor has the card's owner bit"
            );
        }
        Ok(())
    }

    fn posted_receive_buffers(&self, qp: &Qp) -> Checked<Vec<Buffer>> {
        let queue = qp.receive;
        if queue.size == 0 {
            return Ok(Vec::new());
        }
        let posted = self.posted_receives(qp)?;
        let first = queue.offset_of(0);
        let bytes = usize::from(queue.size) * queue.stride;
        let ring = self.queues.memory.read_buffer(qp.pages, first, bytes)?;
        let buffers = (0..posted).flat_map(|ahead| {
            let offset = (queue.offset_of(queue.next.wrapping_add(ahead)) - first) as usize;
            scatter_list(&ring[offset..offset + queue.stride])
        });
        Ok(buffers.collect())
    }

    fn posted_send_buffers(&self, qp: &Qp) -> Checked<Vec<Buffer>> {
        let (mut buffers, mut ahead) = (Vec::new(), 0);
        // `mlx4_en_start_port` prepares a ring only after its QP is ready.
        while qp.ethernet.seen_until > 0 && ahead < qp.send.size {
            let counter = qp.send.next.wrapping_add(ahead);
            let Some(descriptor) = self.peek_descriptor(qp, counter)? else {
                break;
            };
            let request = Request::parse(&descriptor, Service::Ethernet);
            buffers.extend(request.iter().flat_map(Request::buffers));
            ahead += blocks_of(&descriptor);
        }
        Ok(buffers)
    }

    /// Names a posted buffer at those bus addresses. `mlx4_en_stop_port` resets a QP before it
    /// unmaps any. The regions of Ethernet drivers translate nothing, so addresses are the bus's.
    pub fn posted_buffer_in(&self, range: &Range<u64>) -> Option<String> {
        let is_live = |qp: &&Qp| qp.is_netdevs && qp.can_receive() && self.queues.is_running();
        let overlaps = |buffer: &Buffer| {
            let held = span(buffer.address, buffer.length as u64);
            held.start < range.end && range.start < held.end
        };
        self.qps.values().filter(is_live).find_map(|qp| {
            let mut buffers = self.posted_receive_buffers(qp).ok()?;
            if qp.state == QpState::ReadyToSend {
                buffers.extend(self.posted_send_buffers(qp).ok()?);
            }
            let is_held = buffers.iter().any(overlaps);
            is_held.then(|| format!("a buffer that is posted to QP {:#x}", qp.number))
        })
    }
}
