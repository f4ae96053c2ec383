// SPDX-License-Identifier: GPL-2.0

//! Long sleeps that end on time.

use super::bindings;
use kernel::{prelude::*, time::Delta};

const SLACK_MICROSECONDS: c_ulong = 1000;

/// Sleeps for at least `time`. `fsleep` would use the timer wheel, which adds up to an eighth.
pub(crate) fn sleep_precisely(time: Delta) {
    let least = time.as_micros_ceil().try_into().unwrap_or(0);
    let state = bindings::TASK_UNINTERRUPTIBLE;
    // SAFETY: Any range will do, and the state is one to sleep in.
    unsafe { bindings::usleep_range_state(least, least + SLACK_MICROSECONDS, state) };
}
