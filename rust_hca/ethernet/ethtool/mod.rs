// SPDX-License-Identifier: GPL-2.0

//! What `ethtool` asks of an interface.

mod cable;
mod filters;
mod link;
mod moderation;
mod self_test;
mod statistics;

use super::{
    config::{Pausing, INLINE_SIZES, MAX_RECEIVE_QUEUES, MAX_RING_ENTRIES, MIN_RECEIVE_ENTRIES},
    filters::LOCATIONS,
    interface::Netdev,
    queues::MIN_SEND_ENTRIES,
};
use crate::{
    device::FlowControl,
    kernel_ext::net::{
        ethtool::{
            CableKind, Channels, Coalesce, Ethtool, LinkSettings, Pause, Rings, Rss, RssFunction,
            StandardCounters, Visitor,
        },
        filter::Filter,
        Locked, Refusal,
    },
};
use kernel::{fmt, prelude::*, sync::atomic::Relaxed};

const BLUEFLAME_FLAG: u32 = 1 << 0;
const SERVICE_TAGS_FLAG: u32 = 1 << 1;

impl Ethtool for Netdev {
    const PRIVATE_FLAGS: &'static [&'static str] = &["blueflame", "phv-bit"];
    const FRAME_SIZES: [u16; 9] = [64, 127, 255, 511, 1023, 1518, 1522, 1548, u16::MAX];
    const FILTERS: u32 = LOCATIONS;

    fn describe(&self, report: impl FnOnce([fmt::Arguments<'_>; 3])) {
        // udev takes the name from here, and owners' `.link` files and netplan match on it.
        report([
            fmt!("mlx4_en"),
            fmt!("rust_hca"),
            fmt!("{}", self.facts.firmware),
        ]);
    }

    fn clock_index(&self) -> Option<u32> {
        self.facts.clock_index
    }

    fn message_level(&self, wanted: Option<u32>) -> u32 {
        if let Some(level) = wanted {
            self.message_level.store(level, Relaxed);
        }
        self.message_level.load(Relaxed)
    }

    fn link_settings(&self) -> Result<LinkSettings> {
        link::read(self)
    }

    fn set_link_settings(
        &self,
        _: &Locked<'_, Self>,
        wanted: &LinkSettings,
    ) -> Result<(), Refusal> {
        link::change(self, wanted)
    }

    fn rings(&self, rings: &mut Rings) {
        let shape = self.state.lock().wanted.shape;
        (rings.rx_max_pending, rings.tx_max_pending) = (MAX_RING_ENTRIES, MAX_RING_ENTRIES);
        (rings.rx_pending, rings.tx_pending) = (shape.receive_entries, shape.send_entries);
    }

    fn set_rings(&self, device: &Locked<'_, Self>, wanted: &Rings) -> Result<(), Refusal> {
        if !(MIN_RECEIVE_ENTRIES..=MAX_RING_ENTRIES).contains(&wanted.rx_pending) {
            return Refusal::because(EINVAL, c"A receive ring has 256 to 8192 entries");
        }
        if !(MIN_SEND_ENTRIES..=MAX_RING_ENTRIES).contains(&wanted.tx_pending) {
            return Refusal::because(
                EINVAL,
                c"A send ring must hold two of the largest frames, which takes 64 entries or more",
            );
        }
        Ok(self.reshape(device, |shape| {
            shape.receive_entries = wanted.rx_pending.next_power_of_two();
            shape.send_entries = wanted.tx_pending.next_power_of_two();
        })?)
    }

    fn channels(&self, channels: &mut Channels) {
        let (facts, shape) = (&self.facts, self.state.lock().wanted.shape);
        (channels.max_rx, channels.max_tx) = (facts.max_receive_queues, facts.max_send_queues);
        (channels.rx_count, channels.tx_count) = (shape.receive_queues, shape.send_queues);
    }

    fn set_channels(&self, device: &Locked<'_, Self>, wanted: &Channels) -> Result<(), Refusal> {
        if wanted.rx_count == 0 || wanted.tx_count == 0 {
            return Refusal::because(EINVAL, c"Each direction needs a queue");
        }
        Ok(self.reshape(device, |shape| {
            (shape.receive_queues, shape.send_queues) = (wanted.rx_count, wanted.tx_count);
        })?)
    }

    fn rss_table_size(&self) -> u32 {
        self.state.lock().wanted.shape.rss_table_size()
    }

    fn rss(&self, table: &mut [u32]) -> Rss {
        let shape = self.state.lock().wanted.shape;
        let queues = (0..shape.rss_queues()).cycle();
        table
            .iter_mut()
            .zip(queues)
            .for_each(|(entry, queue)| *entry = queue);
        shape.rss
    }

    fn set_rss(
        &self,
        device: &Locked<'_, Self>,
        wanted: Rss,
        table: &[u32],
    ) -> Result<(), Refusal> {
        let is_supported = match wanted.function {
            RssFunction::Toeplitz => self.facts.card.rss_toeplitz(),
            RssFunction::Xor => self.facts.card.rss_xor(),
        };
        if !is_supported && wanted.function != self.rss(&mut []).function {
            return Refusal::because(EINVAL, c"This card does not have that hash function");
        }
        let queues = table.iter().max().map(|last| last.saturating_add(1));
        let is_cycle = |queues: u32| {
            queues.is_power_of_two() && table.iter().zip((0..queues).cycle()).all(|(a, b)| *a == b)
        };
        if !queues.is_none_or(is_cycle) {
            return Refusal::because(
                EINVAL,
                c"The card spreads evenly over the first 1, 2, 4, ... queues, and has no table",
            );
        }
        Ok(self.reshape(device, |shape| {
            shape.rss = wanted;
            match queues {
                // All queues stay all when there are more of them.
                Some(queues) if queues == shape.rss_table_size() => {
                    shape.rss_limit = MAX_RECEIVE_QUEUES
                }
                Some(queues) => shape.rss_limit = queues,
                None => (),
            }
        })?)
    }

    fn filter_locations(&self, room: &mut [u32]) -> Result<u32> {
        filters::locations(self, room)
    }

    fn filter(&self, location: u32) -> Result<Filter> {
        filters::get(self, location)
    }

    fn add_filter(&self, filter: Filter) -> Result<(), Refusal> {
        filters::add(self, filter)
    }

    fn remove_filter(&self, location: u32) -> Result<(), Refusal> {
        filters::remove(self, location)
    }

    fn private_flags(&self) -> u32 {
        let flag = |is_set, flag| if is_set { flag } else { 0 };
        flag(self.traffic.uses_blueflame.load(Relaxed), BLUEFLAME_FLAG)
            | flag(
                self.state.lock().wanted.inserts_service_tags,
                SERVICE_TAGS_FLAG,
            )
    }

    fn set_private_flags(&self, flags: u32) -> Result<(), Refusal> {
        let mut state = self.state.lock();
        let service_tags = flags & SERVICE_TAGS_FLAG != 0;
        if service_tags != state.wanted.inserts_service_tags {
            if !self.facts.inserts_service_tags() {
                return Refusal::because(EOPNOTSUPP, c"This card cannot insert 802.1ad tags");
            }
            state.card()?.port.allow_service_tags(service_tags)?;
            state.wanted.inserts_service_tags = service_tags;
        }
        self.traffic
            .uses_blueflame
            .store(flags & BLUEFLAME_FLAG != 0, Relaxed);
        Ok(())
    }

    fn copy_limit(&self) -> u32 {
        self.traffic.inline_limit.load(Relaxed)
    }

    fn set_copy_limit(&self, limit: u32) -> Result<(), Refusal> {
        if !INLINE_SIZES.contains(&limit) {
            return Refusal::because(EINVAL, c"tx-copybreak is 17 to 104");
        }
        self.traffic.inline_limit.store(limit, Relaxed);
        Ok(())
    }

    fn coalesce(&self, coalesce: &mut Coalesce) {
        moderation::read(self, coalesce);
    }

    fn set_coalesce(&self, wanted: &Coalesce) -> Result<(), Refusal> {
        moderation::change(self, wanted)
    }

    fn pause(&self, pause: &mut Pause) {
        let Pausing { send, receive } = self.state.lock().wanted.pausing;
        (pause.tx_pause, pause.rx_pause) = (send.pause.into(), receive.pause.into());
    }

    fn set_pause(&self, wanted: &Pause) -> Result<(), Refusal> {
        if wanted.autoneg != 0 {
            return Refusal::because(EINVAL, c"The card does not negotiate pause frames");
        }
        let mut state = self.state.lock();
        // Pausing as a whole takes the place of pausing by priority.
        let keeps_priorities = wanted.tx_pause | wanted.rx_pause == 0;
        let control = |pause: u32, earlier: FlowControl| FlowControl {
            pause: pause != 0,
            priorities: if keeps_priorities {
                earlier.priorities
            } else {
                0
            },
        };
        let pausing = Pausing {
            send: control(wanted.tx_pause, state.wanted.pausing.send),
            receive: control(wanted.rx_pause, state.wanted.pausing.receive),
        };
        Ok(state.set_pausing(pausing)?)
    }

    fn statistics(&self, is_fresh: bool, visit: Visitor<'_>) {
        statistics::visit_all(self, is_fresh, visit);
    }

    fn standard_counters(&self) -> StandardCounters {
        statistics::standard(self)
    }

    fn self_tests(&self) -> &'static [&'static str] {
        self_test::names(self)
    }

    fn self_test(&self, device: &Locked<'_, Self>, index: usize, is_offline: bool) -> bool {
        self_test::run(self, device, index, is_offline).is_ok()
    }

    fn cable_kind(&self) -> Result<CableKind> {
        cable::kind(&self.state.lock().card()?.port)
    }

    fn read_cable(&self, offset: u32, bytes: &mut [u8]) -> Result {
        cable::read(&self.state.lock().card()?.port, offset, bytes)
    }

    fn blink(&self, on: bool) -> Result {
        if !self.facts.card.beacon() {
            return Err(EOPNOTSUPP);
        }
        self.state.lock().card()?.port.blink(on)
    }

    fn wakes_on_magic(&self) -> Option<bool> {
        let can_wake = self.facts.card.wake_on_lan() >> (self.facts.port - 1) & 1 != 0;
        let read = || self.state.lock().card()?.port.wakes_on_magic();
        can_wake.then(|| read() == Ok(true))
    }

    fn set_wake_on_magic(&self, wakes: bool) -> Result {
        self.wakes_on_magic().ok_or(EOPNOTSUPP)?;
        self.state.lock().card()?.port.set_wake_on_magic(wakes)
    }
}
