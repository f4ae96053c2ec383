// SPDX-License-Identifier: MIT OR Apache-2.0

//! A card's time and its timers.

use crate::shared::Shared;
use std::collections::BTreeSet;
use std::time::Duration;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    Commands,
    Retry {
        qp: u32,
    },
    Moderation {
        cq: u32,
    },
    FlushPoll,
    /// Only gives the links a chance to train.
    Link,
}

#[derive(Clone, Default)]
pub struct Clock {
    now: Shared<Duration>,
    timers: Shared<BTreeSet<(Duration, Timer)>>,
}

impl Clock {
    pub fn now(&self) -> Duration {
        *self.now.lock()
    }

    pub fn advance(&self, now: Duration) {
        let mut current = self.now.lock();
        *current = now.max(*current);
    }

    /// Timers are never cancelled, so each handler checks that it is still wanted.
    pub fn start_timer(&self, delay: Duration, timer: Timer) -> Duration {
        let deadline = self.now() + delay;
        self.timers.lock().insert((deadline, timer));
        deadline
    }

    pub fn next_deadline(&self) -> Option<Duration> {
        self.timers.lock().first().map(|(deadline, _)| *deadline)
    }

    pub fn take_due(&self) -> Option<(Duration, Timer)> {
        self.next_deadline()
            .filter(|deadline| *deadline <= self.now())?;
        self.timers.lock().pop_first()
    }

    pub fn stop_timers(&self) {
        self.timers.lock().clear();
    }
}
