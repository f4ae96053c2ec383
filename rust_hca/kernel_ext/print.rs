// SPDX-License-Identifier: GPL-2.0

//! Logging for messages that a device or a user can cause at any rate.

use super::bindings;
use kernel::{
    sync::atomic::{Acquire, Atomic, Relaxed, Release},
    types::Opaque,
};

/// The kernel's default rate limit. Its lock cannot be built at compile time, so first use does.
pub(crate) struct RateLimit {
    state: Opaque<bindings::ratelimit_state>,
    claimed: Atomic<bool>,
    ready: Atomic<bool>,
}

// SAFETY: One thread initialises `state`. Others use it only afterwards, through its own lock.
unsafe impl Sync for RateLimit {}

impl RateLimit {
    pub(crate) const fn new() -> Self {
        Self {
            state: Opaque::uninit(),
            claimed: Atomic::new(false),
            ready: Atomic::new(false),
        }
    }

    /// Whether another message is allowed. Never sleeps.
    pub(crate) fn allows(&'static self) -> bool {
        if !self.ready.load(Acquire) {
            // Another CPU is at this very message.
            if self.claimed.xchg(true, Relaxed) {
                return false;
            }
            // SAFETY: The state is static, and only the thread that has claimed it gets here.
            unsafe { bindings::ratelimit_default_init(self.state.get()) };
            self.ready.store(true, Release);
        }
        // SAFETY: The state is static, and initialised.
        unsafe { bindings::within_rate_limit(self.state.get()) }
    }
}

/// [`kernel::dev_warn!`], with a limit for each place, so that one flood hides no other message.
macro_rules! dev_warn_ratelimited {
    ($($arguments:tt)*) => {{
        use $crate::kernel_ext::print::RateLimit;

        static LIMIT: RateLimit = RateLimit::new();
        if LIMIT.allows() {
            ::kernel::dev_warn!($($arguments)*);
        }
    }};
}

pub(crate) use dev_warn_ratelimited;
