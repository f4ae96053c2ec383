// SPDX-License-Identifier: MIT OR Apache-2.0

//! BlueFlame: a descriptor written straight into the card, which saves fetching it.

use super::Doorbells;
use crate::bytes::Fields;
use crate::transport::{descriptor_size, Engine, Qp, QpState};
use crate::violation::Checked;
use std::collections::BTreeMap;

/// A register is two buffers, which `mlx4_en` and rdma-core take in turns.
const BUFFER: usize = 256;

struct Assembly {
    bytes: [u8; BUFFER],
    /// A bit for each word that has arrived.
    written: u64,
}

#[derive(Default)]
pub struct BlueFlame {
    /// Unfinished descriptors, by UAR and buffer.
    buffers: BTreeMap<(u32, usize), Assembly>,
    /// By UAR and register, the buffer that the kernel filled last, and for which QP.
    last_buffers: BTreeMap<(u32, usize), (usize, u32)>,
}

fn word_mask(offset: usize, length: usize) -> u64 {
    (u64::MAX >> (64 - length / 4)) << (offset / 4)
}

impl BlueFlame {
    /// Forgets unfinished writes that may belong to a QP that is gone.
    pub fn abandon(&mut self, uar: u32, qp: u32) {
        self.buffers.retain(|(owner, _), assembly| {
            let named = assembly.bytes.be32(4) >> 8;
            *owner != uar || (named != qp && named != 0)
        });
    }

    /// `mlx4_en` has a register for each ring, and `mlx4_bf_alloc` starts it anew for the next.
    pub fn release_register(&mut self, qp: u32) {
        self.last_buffers.retain(|_, (_, user)| *user != qp);
    }

    fn take_turn(&mut self, uar: u32, buffer: usize, qp: u32) -> Checked {
        let last = self.last_buffers.insert((uar, buffer / 2), (buffer, qp));
        require!(
            last.is_none_or(|(last, _)| last != buffer),
            BlueFlame,
            "buffer {buffer} of UAR {uar} is filled twice in a row"
        );
        Ok(())
    }

    /// Returns the descriptor once all of its cache lines are there.
    fn assemble(&mut self, uar: u32, offset: usize, data: &[u8]) -> Checked<Option<Vec<u8>>> {
        let (key, offset) = ((uar, offset / BUFFER), offset % BUFFER);
        let is_whole_words = !data.is_empty() && offset % 4 == 0 && data.len() % 4 == 0;
        require!(
            is_whole_words && offset + data.len() <= BUFFER,
            BlueFlame,
            "{}-byte write at {offset:#x} of a buffer of UAR {uar}",
            data.len()
        );
        let mut assembly = self.buffers.remove(&key).unwrap_or(Assembly {
            bytes: [0; BUFFER],
            written: 0,
        });
        let words = word_mask(offset, data.len());
        require!(
            assembly.written & words == 0,
            BlueFlame,
            "two descriptors are interleaved in buffer {} of UAR {uar}",
            key.1
        );
        assembly.written |= words;
        assembly.bytes.put(offset, data);

        let size = descriptor_size(&assembly.bytes);
        require!(
            size <= BUFFER,
            BlueFlame,
            "a descriptor of {size} bytes in a buffer of UAR {uar}"
        );
        let needed = word_mask(0, size.max(1).next_multiple_of(64));
        if assembly.written & needed == needed {
            return Ok(Some(assembly.bytes[..size].to_vec()));
        }
        self.buffers.insert(key, assembly);
        Ok(None)
    }
}

impl Doorbells {
    pub(super) fn write_blueflame(
        &mut self,
        engine: &mut Engine,
        uar: u32,
        offset: usize,
        data: &[u8],
    ) -> Checked {
        require!(
            self.board.profile.blueflame,
            BlueFlame,
            "this card has no BlueFlame"
        );
        let Some(descriptor) = self.blueflame.assemble(uar, offset, data)? else {
            return Ok(());
        };
        let (counter, number) = (descriptor.be16(1), descriptor.be32(4) >> 8);
        if !Self::check_doorbell_owner(engine, uar, number)? {
            return Ok(());
        }
        // `mlx4_wqe_mlx_seg` has other fields where a pushed descriptor names its QP.
        require!(
            engine.special_role(number).is_none(),
            BlueFlame,
            "QP {number:#x} is a special QP"
        );
        // These bits lie where the card looks for a VLAN tag: see `MLX4_BF_QP_SKIP_MASK`.
        require!(
            number & 0xc0 == 0 || !engine.qp(number).is_some_and(Qp::is_ethernet),
            BlueFlame,
            "Ethernet QP {number:#x} has bit 6 or 7 in its number"
        );
        self.board.journal.stats().blueflame_sends += 1;
        Self::compare_with_ring(engine, number, &descriptor)?;
        if engine.qp(number).is_some_and(Qp::is_kernels) {
            self.blueflame.take_turn(uar, offset / BUFFER, number)?;
        }

        // The card may always treat the write as a doorbell, and must when it is busy.
        let is_free = !self.is_paused && self.queue.is_empty();
        let qp = engine.qp(number).filter(|qp| {
            is_free
                && qp.state == QpState::ReadyToSend
                && qp.requester.is_idle()
                && qp.send.next == counter
        });
        if qp.is_none() {
            return self.enqueue_doorbell(engine, number);
        }
        engine.start_pushed(number, descriptor);
        Ok(())
    }

    /// The card is free to use either copy, so they must agree even when it is busy.
    fn compare_with_ring(engine: &mut Engine, number: u32, pushed: &[u8]) -> Checked {
        let counter = pushed.be16(1);
        let Some(qp) = engine.qp_mut(number) else {
            return Ok(());
        };
        // The card may have fetched the descriptor already, and the host reused its place.
        let ahead = i64::from(counter.wrapping_sub(qp.send.next) as i16);
        let position = qp.sends_retired + ahead;
        require!(
            position >= qp.sends_pushed && ahead < qp.send.size.into(),
            BlueFlame,
            "QP {number:#x} is at descriptor {}, and cannot be given {counter}",
            qp.send.next
        );
        qp.sends_pushed = position + 1;
        let Some(qp) = engine.qp(number).filter(|_| ahead >= 0) else {
            return Ok(());
        };
        // Only the pushed copy needs the counter and the QP number.
        let in_ring = engine.peek_descriptor(qp, counter)?.unwrap_or_default();
        let agrees = [0, 3].map(|at| in_ring.byte(at)) == [0, 3].map(|at| pushed.byte(at))
            && in_ring.get(7..) == pushed.get(7..);
        require!(
            agrees,
            BlueFlame,
            "descriptor {counter} of QP {number:#x} differs from its copy in the ring"
        );
        Ok(())
    }
}
