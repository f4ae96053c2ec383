// SPDX-License-Identifier: GPL-2.0

//! What an interface shares with its queues, which use it without the interface's lock.

use super::{config::Moderation, counters::Counters};
use crate::{
    device::ClockRegister,
    hw::cq::Cqe,
    kernel_ext::net::ptp::{self, Counter},
};
use kernel::{
    prelude::*,
    sync::{atomic::Atomic, new_mutex, Arc, Mutex},
};

impl Counter for ClockRegister {
    const BITS: u32 = Cqe::TIMESTAMP_BITS;

    fn read(&self) -> Option<u64> {
        self.read()
    }
}

pub(super) type Time = ptp::Time<ClockRegister>;

/// The frame of the loopback self-test, after its header.
pub(super) const TEST_PAYLOAD: &[u8; 128] = &{
    let mut payload = [0; 128];
    let mut index = 0;
    while index < payload.len() {
        payload[index] = index as u8;
        index += 1;
    }
    payload
};

#[pin_data]
pub(super) struct Traffic {
    pub(super) counters: Counters,
    pub(super) time: Option<Arc<Time>>,
    /// The longest frame that is copied into its descriptor.
    pub(super) inline_limit: Atomic<u32>,
    pub(super) uses_blueflame: Atomic<bool>,
    /// The most frames that one poll completes.
    pub(super) completion_limit: Atomic<u32>,
    /// Set by the loopback self-test, and cleared when its frame comes.
    pub(super) awaits_test_frame: Atomic<bool>,
    /// A copy of the moderation's flag.
    pub(super) is_adaptive: Atomic<bool>,
    /// The lock is held while a CQ is told of it.
    #[pin]
    pub(super) moderation: Mutex<Moderation>,
}

impl Traffic {
    pub(super) fn new(
        counters: Counters,
        time: Option<Arc<Time>>,
        inline_limit: u32,
    ) -> Result<Arc<Self>> {
        #[doc(alias = "MLX4_EN_DEFAULT_TX_WORK")]
        const COMPLETION_LIMIT: u32 = 256;
        let traffic = pin_init!(Self {
            counters,
            time,
            inline_limit: Atomic::new(inline_limit),
            uses_blueflame: Atomic::new(true),
            completion_limit: Atomic::new(COMPLETION_LIMIT),
            awaits_test_frame: Atomic::new(false),
            is_adaptive: Atomic::new(Moderation::DEFAULT.is_adaptive),
            moderation <- new_mutex!(Moderation::DEFAULT, "Traffic::moderation"),
        });
        Arc::pin_init(traffic, GFP_KERNEL)
    }

    /// When the card made a completion, by the PTP clock.
    pub(super) fn time_of(&self, completion: &Cqe) -> Option<u64> {
        self.time.as_ref()?.at(completion.timestamp())
    }
}
