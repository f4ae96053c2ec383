// SPDX-License-Identifier: GPL-2.0

//! Watches for the card's death, and spreads the news.

use super::{
    channel::Channel, events::EventSink, failure::Outcome, hca::Hca, limits::plausible,
    regions::Mapping,
};
use crate::{
    hw::registers::ABSENT,
    kernel_ext::{
        io::Uncached,
        work::{Handle, Job, Worker},
    },
};
use kernel::{
    prelude::*,
    static_lock_class,
    sync::{new_mutex, Arc, Mutex},
};

/// A catastrophic error raises no interrupt.
const POLL_INTERVAL_MS: u32 = 400;
const MAX_BUFFER_WORDS: u64 = 1024;
/// As many as real cards have.
const LOGGED_WORDS: usize = 16;

/// Called once when the card has died, after the sink has heard. Must not wait for the card's drop.
pub(crate) type DeathHook = KBox<dyn Fn() + Send + Sync>;

struct Listener {
    sink: Option<Arc<dyn EventSink>>,
    told: bool,
}

#[pin_data]
pub(super) struct Health {
    channel: Arc<Channel>,
    error_buffer: Mapping<Uncached>,
    words: usize,
    #[pin]
    listener: Mutex<Listener>,
    on_death: DeathHook,
}

impl Health {
    pub(super) fn watch(hca: &Hca, on_death: DeathHook) -> Outcome<Worker<Self>> {
        let words = hca.firmware.error_buffer_words();
        plausible("the words of the error buffer", words, 1..=MAX_BUFFER_WORDS)?;
        let error_buffer = hca
            .channel
            .regions()
            .map("error-buffer", hca.firmware.error_buffer())?;
        let health = try_pin_init!(Self {
            channel: hca.channel.clone(),
            error_buffer,
            words: words as usize,
            listener <- new_mutex!(Listener { sink: None, told: false }),
            on_death,
        });
        let worker = Worker::new(health, c"rust_hca_health", static_lock_class!())?;
        worker.schedule(POLL_INTERVAL_MS);
        Ok(worker)
    }

    /// On return, the sink before is no longer in use.
    pub(super) fn set_sink(&self, sink: Option<&Arc<dyn EventSink>>) {
        let mut listener = self.listener.lock();
        listener.sink = sink.cloned();
        if let (Some(sink), true) = (sink, listener.told) {
            sink.fatal();
        }
    }

    /// Kills the card if it reports an error or has left the bus.
    pub(super) fn check(&self) {
        if self.channel.function().is_offline() {
            return self.channel.kill(fmt!("the card is off the bus"));
        }
        let read = |word: usize| self.channel.if_open(|| self.error_buffer.read32(4 * word));
        match read(0) {
            None | Some(0) => {}
            Some(ABSENT) => self.channel.kill(fmt!("the card does not answer")),
            Some(_) => {
                let mut buffer = [0; LOGGED_WORDS];
                let buffer = &mut buffer[..self.words.min(LOGGED_WORDS)];
                for (word, value) in buffer.iter_mut().enumerate() {
                    *value = read(word).unwrap_or(ABSENT);
                }
                self.channel
                    .kill(fmt!("catastrophic error {:08x?}", buffer));
            }
        }
    }

    /// Tells the sink if the card is dead and it has not heard yet.
    pub(super) fn report(&self) {
        let mut listener = self.listener.lock();
        if self.channel.is_dead() && !core::mem::replace(&mut listener.told, true) {
            listener.sink.iter().for_each(|sink| sink.fatal());
            (self.on_death)();
        }
    }
}

impl Job for Health {
    fn run(this: &Handle<Self>) {
        this.check();
        if this.channel.is_dead() {
            this.report();
        } else {
            this.schedule(POLL_INTERVAL_MS);
        }
    }
}
