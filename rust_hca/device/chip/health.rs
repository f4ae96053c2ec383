// SPDX-License-Identifier: GPL-2.0

//! Watches for the chip's death.

use super::{life::Chip, regions::Mapping};
use crate::{
    device::failure::{plausible, Outcome},
    hw::{firmware::FirmwareInfo, registers::ABSENT},
    kernel_ext::{
        io::Uncached,
        pci::Function,
        revoker::UntilRevoked,
        work::{Handle, Job, Worker},
    },
};
use kernel::{
    prelude::*,
    static_lock_class,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};

/// A catastrophic error raises no interrupt.
const POLL_INTERVAL_MS: u32 = 400;
const MAX_BUFFER_WORDS: u64 = 1024;
/// As many as real cards have.
const LOGGED_WORDS: usize = 16;

pub(in crate::device) struct Health {
    chip: Arc<Chip>,
    function: Function,
    error_buffer: UntilRevoked<Mapping<Uncached>>,
    words: usize,
    last_words: [Atomic<u32>; LOGGED_WORDS],
    on_death: KBox<dyn Fn() + Send + Sync>,
}

impl Health {
    /// Calls `on_death` whenever a check finds the chip dead, whatever has killed it.
    pub(in crate::device) fn watch(
        chip: &Arc<Chip>,
        firmware: &FirmwareInfo,
        on_death: impl Fn() + Send + Sync + 'static,
    ) -> Outcome<Worker<Self>> {
        let words = firmware.error_buffer_words();
        plausible("the words of the error buffer", words, 1..=MAX_BUFFER_WORDS)?;
        let health = Self {
            chip: chip.clone(),
            function: chip.function()?,
            error_buffer: chip.map("error-buffer", firmware.error_buffer())?,
            words: words as usize,
            last_words: [const { Atomic::new(0) }; LOGGED_WORDS],
            on_death: KBox::new(on_death, GFP_KERNEL)?,
        };
        let worker = Worker::new(Ok(health), c"rust_hca_health", static_lock_class!())?;
        worker.schedule(POLL_INTERVAL_MS);
        Ok(worker)
    }

    /// Kills the chip if it reports an error or has left the bus. Returns whether it is alive.
    pub(in crate::device) fn check(&self) -> bool {
        self.look_for_fault();
        let dead = self.chip.is_dead();
        if dead {
            (self.on_death)();
        }
        !dead
    }

    /// The error buffer, which the reset after a catastrophic error has cleared.
    pub(in crate::device) fn last_words(&self) -> impl Iterator<Item = u32> + '_ {
        let words = self.last_words.iter().take(self.words);
        words.map(|word| word.load(Relaxed))
    }

    fn look_for_fault(&self) {
        if self.function.is_offline() {
            return self.chip.kill(fmt!("the card is off the bus"));
        }
        let read = |word: usize| self.error_buffer.with(|buffer| buffer.read32(4 * word));
        match read(0) {
            Some(0) => {}
            // Behind a closed gate, this only waits for the reset that is under way.
            None | Some(ABSENT) => self.chip.kill(fmt!("the card does not answer")),
            Some(_) => {
                let mut buffer = [0; LOGGED_WORDS];
                let buffer = &mut buffer[..self.words.min(LOGGED_WORDS)];
                for (word, value) in buffer.iter_mut().enumerate() {
                    *value = read(word).unwrap_or(ABSENT);
                    self.last_words[word].store(*value, Relaxed);
                }
                self.chip.kill(fmt!("catastrophic error {:08x?}", buffer));
            }
        }
    }
}

impl Job for Health {
    fn run(this: &Handle<Self>) {
        if this.check() {
            this.schedule(POLL_INTERVAL_MS);
        }
    }
}
