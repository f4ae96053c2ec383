// SPDX-License-Identifier: MIT OR Apache-2.0

//! What the card may read of a send ring ahead of the descriptor that it is working on.
//!
//! It reads up to 2 KiB in chunks of 64 bytes, and trusts each later chunk of a descriptor unless
//! that begins with the stamp. See `stamp_send_wqe` and `MLX4_IB_SQ_HEADROOM` in `mlx4_ib`.

use crate::bytes::Fields;
use crate::violation::Checked;

pub const REACH: usize = 2048;
const CHUNK: usize = 64;
const STAMP: u32 = u32::MAX;
/// `mlx4_ib` starts such a ring without stamps, because the size does not fit its six bits.
const UNSTAMPED_STRIDE: usize = 1024;

/// A send ring, which the host may be writing to.
pub struct Prefetcher<Read> {
    pub size: u16,
    pub stride: usize,
    /// Gives the first bytes of the descriptor with that counter.
    pub read: Read,
}

impl<Read: Fn(u16, usize) -> Checked<Vec<u8>>> Prefetcher<Read> {
    fn is_posted(&self, counter: u16) -> Checked<bool> {
        let owner = (self.read)(counter, 1)?.byte(0) & 0x80 != 0;
        Ok(owner == (counter & self.size != 0))
    }

    /// Checks what comes within reach when the card starts on the descriptor `current`.
    pub fn advance_to(&self, current: u16) -> Checked {
        let reach = (REACH / self.stride) as u16;
        let headroom = reach + 1;
        require!(
            self.size > headroom,
            Prefetch,
            "a ring of {} descriptors has no room beside a headroom of {headroom}",
            self.size
        );
        require!(
            !self.is_posted(current.wrapping_add(self.size - headroom))?,
            Prefetch,
            "fewer than {headroom} descriptors of the ring are spare"
        );
        let nearest = if current == 0 { 2 } else { reach };
        (nearest..=reach).try_for_each(|ahead| self.check_unposted(current.wrapping_add(ahead)))
    }

    /// Descriptors are written in order. If the one before is still not posted afterwards, then
    /// this one was read before the host began on it, and must have looked invalid throughout.
    fn check_unposted(&self, counter: u16) -> Checked {
        let looks_posted = self.is_posted(counter)?;
        let stamped = if self.stride == UNSTAMPED_STRIDE {
            0
        } else {
            self.stride
        };
        let descriptor = (self.read)(counter, stamped)?;
        let mut later_chunks = descriptor.chunks(CHUNK).skip(1);
        let is_stamped = later_chunks.all(|chunk| chunk.be32(0) == STAMP);
        if (is_stamped && !looks_posted) || self.is_posted(counter.wrapping_sub(1))? {
            return Ok(());
        }
        let flaw = if looks_posted {
            "has the card's owner bit"
        } else {
            "is not stamped"
        };
        Err(violation!(
            Prefetch,
            "descriptor {counter} is within reach, and {flaw}"
        ))
    }
}
