// SPDX-License-Identifier: MIT OR Apache-2.0

//! A ring that the card produces into, where each entry's last byte says who owns it.

use crate::bytes::{Fields, MASK_24};
use crate::memory::{EntryFormat, Memory, Pages};
use crate::violation::Checked;

const OWNER: u8 = 0x80;
/// With the owner bit, the pattern that firmware fills a new ring with.
const UNWRITTEN: u8 = 0x4c;

pub type Entry = [u8; 32];

#[derive(Clone, Copy)]
pub struct Ring {
    pub pages: Pages,
    pub size: u32,
    format: EntryFormat,
    pub producer: u32,
}

impl Ring {
    /// EQ and CQ contexts agree on where the size and the pages are.
    pub fn parse(context: &[u8], format: EntryFormat, max_log_size: u8) -> Checked<Self> {
        let log_size = context.byte(12) & 0x1f;
        require!(
            log_size <= max_log_size,
            BadParameter,
            "a ring of 2^{log_size} entries"
        );
        let pages = Pages::of_queue(context, 24, format.stride << log_size)?;
        Ok(Self {
            pages,
            size: 1 << log_size,
            format,
            producer: 0,
        })
    }

    /// Entries that a consumer at `consumer` has yet to read. Doorbells carry 24 bits of it.
    pub fn unread(&self, consumer: u32) -> u32 {
        self.producer.wrapping_sub(consumer) & MASK_24
    }

    fn owner_bit(&self) -> u8 {
        if self.producer & self.size == 0 {
            0
        } else {
            OWNER
        }
    }

    fn producer_offset(&self) -> u64 {
        u64::from(self.producer % self.size) * self.format.stride
    }

    /// Makes the next full lap of entries look unwritten.
    pub fn clear(&self, memory: &Memory) -> Checked {
        let (split, end) = (
            self.producer_offset(),
            u64::from(self.size) * self.format.stride,
        );
        for (range, owner) in [
            (split..end, self.owner_bit() ^ OWNER),
            (0..split, self.owner_bit()),
        ] {
            let pattern = [owner | UNWRITTEN; 4096];
            for offset in range.clone().step_by(pattern.len()) {
                let count = pattern.len().min((range.end - offset) as usize);
                memory.write_buffer(self.pages, offset, &pattern[..count])?;
            }
        }
        Ok(())
    }

    /// Checks that the driver has done what `clear` does to a new ring.
    pub fn check_cleared(&self, memory: &Memory) -> Checked {
        let end = u64::from(self.size) * self.format.stride;
        for offset in (0..end).step_by(4096) {
            let bytes =
                memory.read_buffer(self.pages, offset, (end - offset).min(4096) as usize)?;
            require!(
                bytes.iter().all(|byte| *byte == OWNER | UNWRITTEN),
                BadParameter,
                "the buffer's page at {offset:#x} is not filled with 0xcc"
            );
        }
        Ok(())
    }

    /// Writes an entry, and returns the ring with its producer moved on.
    pub fn push(self, memory: &Memory, mut entry: Entry) -> Checked<Self> {
        entry[31] |= self.owner_bit();
        memory.write_buffer(
            self.pages,
            self.producer_offset() + self.format.offset,
            &entry,
        )?;
        Ok(Self {
            producer: self.producer.wrapping_add(1),
            ..self
        })
    }
}
