// SPDX-License-Identifier: GPL-2.0

//! The last commands, for whoever looks into a card's death.

use crate::{
    hw::command::{Opcode, Request, Status},
    kernel_ext::ordering::InlineAtomic,
};
use kernel::sync::atomic::{Atomic, Relaxed};

const LENGTH: usize = 16;

pub(crate) struct PastCommand {
    pub(crate) name: &'static str,
    pub(crate) opcode_modifier: u8,
    pub(crate) input_modifier: u32,
    /// `None` if firmware gave no answer.
    pub(crate) status: Option<Status>,
}

/// Each command is one word, so that recording needs no lock.
pub(super) struct History {
    words: [Atomic<u64>; LENGTH],
    count: Atomic<usize>,
}

impl History {
    pub(super) fn new() -> Self {
        Self {
            words: [const { Atomic::new(u64::MAX) }; LENGTH],
            count: Atomic::new(0),
        }
    }

    #[inline(always)]
    pub(super) fn record(&self, request: &Request<'_>, status: Option<Status>) {
        let (answered, status) = status.map_or((0, 0), |status| (1, status.0));
        let (opcode, modifier) = (request.opcode as u8, request.opcode_modifier.get());
        let word = u64::from_le_bytes([opcode, modifier, answered, status, 0, 0, 0, 0])
            | (u64::from(request.input_modifier) << 32);
        self.words[self.count.fetch_add(1, Relaxed) % LENGTH].store_release(word);
    }

    /// The oldest first.
    pub(super) fn commands(&self) -> impl Iterator<Item = PastCommand> + '_ {
        let oldest = self.count.load(Relaxed) % LENGTH;
        (oldest..oldest + LENGTH).filter_map(|index| {
            let word = self.words[index % LENGTH].load(Relaxed);
            let [opcode, opcode_modifier, answered, status, ..] = word.to_le_bytes();
            Some(PastCommand {
                name: Opcode::ALL.get(usize::from(opcode))?.name(),
                opcode_modifier,
                input_modifier: (word >> 32) as u32,
                status: (answered != 0).then_some(Status(status)),
            })
        })
    }
}
