// SPDX-License-Identifier: GPL-2.0

//! What an interface has counted, over all of its queues and cards. Reading takes no lock.

use crate::{
    device::EthernetPort,
    hw::ethernet::counters::{CounterDump, Direction, PauseDump, Traffic, Trouble, CLASSES},
    kernel_ext::{
        net::LinkStats,
        ordering::{InlineAtomic, SingleWriter},
    },
};
use core::ops::RangeInclusive;
use kernel::{
    prelude::*,
    sync::{atomic::Atomic, Arc},
};

/// One thread at a time adds to it.
pub(super) struct Counter(Atomic<u64>);

impl Default for Counter {
    fn default() -> Self {
        Self(Atomic::new(0))
    }
}

impl Counter {
    #[inline]
    pub(super) fn get(&self) -> u64 {
        self.0.load_acquire()
    }

    #[inline]
    pub(super) fn add(&self, amount: impl Into<u64>) {
        self.0.raise_by(amount.into());
    }

    #[inline]
    pub(super) fn increment(&self) {
        self.add(1u64);
    }
}

/// Packets and bytes are those on the wire.
#[derive(Default)]
pub(super) struct SendCounters {
    pub(super) packets: Counter,
    pub(super) bytes: Counter,
    pub(super) dropped: Counter,
    pub(super) errors: Counter,
    pub(super) checksummed: Counter,
    pub(super) segmented: Counter,
    pub(super) segments: Counter,
    /// Those that shared their doorbell with a later one.
    pub(super) batched: Counter,
    pub(super) stops: Counter,
    pub(super) wakes: Counter,
}

/// Packets and bytes include those that XDP has kept from the stack.
#[derive(Default)]
pub(super) struct ReceiveCounters {
    pub(super) packets: Counter,
    pub(super) bytes: Counter,
    /// Good frames that found no memory.
    pub(super) dropped: Counter,
    /// Error completions and impossible lengths.
    pub(super) errors: Counter,
    pub(super) buffers: Counter,
    pub(super) buffer_failures: Counter,
    pub(super) verified: Counter,
    pub(super) unchecked: Counter,
    /// With the frames of a program that has aborted.
    pub(super) xdp_drops: Counter,
    pub(super) xdp_redirects: Counter,
    pub(super) xdp_redirect_failures: Counter,
    /// The frames of `XDP_TX`, and those of them that found no room.
    pub(super) xdp_returns: Counter,
    pub(super) xdp_overflows: Counter,
    /// By the queue's own send ring.
    pub(super) sent: SendCounters,
}

/// The counters of each queue that an interface may have.
pub(super) struct PerQueue<C>(KVec<Arc<C>>);

impl<C: Default> PerQueue<C> {
    fn new(queues: u32) -> Result<Self> {
        let mut all = KVec::new();
        for _ in 0..queues {
            all.push(Arc::new(C::default(), GFP_KERNEL)?, GFP_KERNEL)?;
        }
        Ok(Self(all))
    }

    pub(super) fn of(&self, queue: u32) -> Result<Arc<C>> {
        self.0.get(queue as usize).cloned().ok_or(EINVAL)
    }

    pub(super) fn sum_of(
        &self,
        queues: &RangeInclusive<u32>,
        pick: impl Fn(&C) -> &Counter,
    ) -> u64 {
        let all = (0..).zip(&self.0);
        let wanted = all.filter(|(queue, _)| queues.contains(queue));
        wanted.fold(0, |sum, (_, counters)| {
            sum.wrapping_add(pick(counters).get())
        })
    }

    pub(super) fn sum(&self, pick: impl Fn(&C) -> &Counter) -> u64 {
        self.sum_of(&(0..=u32::MAX), pick)
    }
}

pub(super) struct Counters {
    pub(super) send: PerQueue<SendCounters>,
    pub(super) receive: PerQueue<ReceiveCounters>,
    pub(super) timeouts: Counter,
    /// By index in a [`CounterDump`].
    port: KVec<Counter>,
    /// By index in a [`PauseDump`].
    pauses: KVec<Counter>,
}

fn zeros(count: usize) -> Result<KVec<Counter>> {
    let mut counters = KVec::with_capacity(count, GFP_KERNEL)?;
    (0..count).try_for_each(|_| counters.push_within_capacity(Counter::default()))?;
    Ok(counters)
}

impl Counters {
    pub(super) fn new(send_queues: u32, receive_queues: u32) -> Result<Self> {
        Ok(Self {
            send: PerQueue::new(send_queues)?,
            receive: PerQueue::new(receive_queues)?,
            timeouts: Counter::default(),
            port: zeros(CounterDump::COUNTERS)?,
            pauses: zeros(PauseDump::COUNTERS)?,
        })
    }

    /// Over the stack's send queues, and the rings that XDP sends on.
    fn sent(&self, pick: fn(&SendCounters) -> &Counter) -> u64 {
        let by_xdp = self.receive.sum(|queue| pick(&queue.sent));
        self.send.sum(pick).wrapping_add(by_xdp)
    }

    pub(super) fn of_class(&self, direction: Direction, what: Traffic, class: usize) -> u64 {
        self.port[what.index(direction, class)].get()
    }

    pub(super) fn traffic(&self, direction: Direction, what: Traffic) -> u64 {
        let classes = (0..CLASSES).map(|class| self.of_class(direction, what, class));
        classes.fold(0, u64::wrapping_add)
    }

    pub(super) fn trouble(&self, what: Trouble) -> u64 {
        self.port[what as usize].get()
    }

    /// The pause frames, the time spent paused, and the number of pauses.
    pub(super) fn pauses(&self, direction: Direction, priority: usize) -> [u64; 3] {
        let first = PauseDump::index(direction, priority);
        [0, 1, 2].map(|offset| self.pauses[first + offset].get())
    }

    pub(super) fn fill(&self, stats: &mut LinkStats) {
        use Trouble::*;
        let sum = |counts: &[u64]| counts.iter().copied().fold(0, u64::wrapping_add);
        let bad_frames = [
            BadSymbols,
            Jabbers,
            BadFcs,
            Runts,
            WrongLengthField,
            LengthFieldOutOfRange,
            TooShort,
        ];
        let giants = |direction| self.traffic(direction, Traffic::Giants);

        stats.rx_packets = self.receive.sum(|queue| &queue.packets);
        stats.rx_bytes = self.receive.sum(|queue| &queue.bytes);
        stats.rx_errors = sum(&[
            sum(&bad_frames.map(|kind| self.trouble(kind))),
            giants(Direction::Receive),
            self.receive.sum(|queue| &queue.errors),
        ]);
        stats.rx_dropped = sum(&[
            self.trouble(Dropped),
            self.receive.sum(|queue| &queue.dropped),
        ]);
        stats.rx_length_errors = self.trouble(DroppedForLength);
        stats.rx_crc_errors = self.trouble(BadFcs);
        stats.rx_fifo_errors = self.trouble(NoBuffer);
        stats.multicast = self.traffic(Direction::Receive, Traffic::Multicasts);

        stats.tx_packets = self.sent(|queue| &queue.packets);
        stats.tx_bytes = self.sent(|queue| &queue.bytes);
        stats.tx_errors = sum(&[giants(Direction::Send), self.sent(|queue| &queue.errors)]);
        stats.tx_dropped = sum(&[self.trouble(NotSent), self.sent(|queue| &queue.dropped)]);
    }
}

/// Adds what one card's port counts to an interface's [`Counters`].
pub(super) struct CounterReader {
    dump: CounterDump,
    pause_dump: KBox<PauseDump>,
    /// What the port's counters were last at, and after those its pause counters.
    earlier: KVec<u64>,
}

fn accumulate(totals: &[Counter], earlier: &mut [u64], read: impl Fn(usize) -> (u64, u64)) {
    for (index, (total, earlier)) in totals.iter().zip(earlier).enumerate() {
        let (value, mask) = read(index);
        total.add(value.wrapping_sub(core::mem::replace(earlier, value)) & mask);
    }
}

impl CounterReader {
    /// Resets the port's counters.
    pub(super) fn new(port: &EthernetPort, has_pause_counters: bool) -> Result<Self> {
        let mut reader = Self {
            dump: CounterDump::new()?,
            pause_dump: KBox::new(PauseDump::default(), GFP_KERNEL)?,
            earlier: KVec::from_elem(0, CounterDump::COUNTERS + PauseDump::COUNTERS, GFP_KERNEL)?,
        };
        port.read_counters(true, &mut reader.dump)?;
        if has_pause_counters {
            port.read_pauses(true, &mut reader.pause_dump)?;
        }
        Ok(reader)
    }

    pub(super) fn read(&mut self, port: &EthernetPort, counters: &Counters) -> Result {
        port.read_counters(false, &mut self.dump)?;
        accumulate(&counters.port, &mut self.earlier, |index| {
            self.dump.counter(index)
        });
        Ok(())
    }

    pub(super) fn read_pauses(&mut self, port: &EthernetPort, counters: &Counters) -> Result {
        port.read_pauses(false, &mut self.pause_dump)?;
        let earlier = &mut self.earlier[CounterDump::COUNTERS..];
        accumulate(&counters.pauses, earlier, |index| {
            self.pause_dump.counter(index)
        });
        Ok(())
    }
}
