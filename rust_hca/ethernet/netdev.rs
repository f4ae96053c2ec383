// SPDX-License-Identifier: GPL-2.0

//! What the network stack asks of an interface.
//!
//! While the card is being restarted, a setting is only noted, and the next card gets it.

use super::{
    config::{Offloads, Shape, MAX_BUFFERS_PER_FRAME},
    filters::Accelerator,
    interface::{Attachment, Interface, Netdev, State},
    queues::{ReceiveQueue, SendQueue, MAX_TSO_HEADERS},
};
use crate::kernel_ext::net::{
    Features, FlowRequest, LinkStats, Locked, Mac, Operations, ReceiveMode, ReceiveQueueStats,
    Refusal, SendQueueStats, Timestamping, VlanTag,
};
use crate::kernel_ext::ordering::InlineAtomic;
use core::{mem, ops::RangeInclusive};
use kernel::prelude::*;

impl State {
    fn steer(&mut self) -> Result {
        let (running, wanted) = self.split();
        running.map_or(Ok(()), |running| running.steering.apply(&wanted.addresses))
    }

    /// Makes the port's filter and table agree with what is wanted of `id`.
    fn filter_vlan(&mut self, id: u16) -> Result {
        let Some(Attachment {
            running: Some(running),
            port,
            ..
        }) = &mut self.card
        else {
            return Ok(());
        };
        let all = self.wanted.all_vlans();
        port.set_vlan_filter(&all)?;
        if !all.contains(id) {
            running.vlan_entries.retain(|entry| entry.value() != id);
        } else if running.vlan_entries.iter().all(|entry| entry.value() != id) {
            running.enter_vlan(port, id)?;
        }
        Ok(())
    }
}

impl Netdev {
    /// Changes the shape, if `change` does, or else nothing.
    pub(super) fn reshape(
        &self,
        device: &Locked<'_, Netdev>,
        change: impl FnOnce(&mut Shape),
    ) -> Result {
        let mut state = self.state.lock();
        let mut shape = state.wanted.shape;
        change(&mut shape);
        if shape == state.wanted.shape {
            return Ok(());
        }
        Interface::rebuild(self, device, &mut state, shape)
    }
}

impl Operations for Netdev {
    type Transmit = SendQueue;
    type Receive = ReceiveQueue;

    const MAX_TSO_HEADERS: usize = MAX_TSO_HEADERS;
    const MAX_BUFFERS_PER_FRAME: u32 = MAX_BUFFERS_PER_FRAME;

    fn open(&self, device: &Locked<'_, Self>) -> Result {
        let mut state = self.state.lock();
        Interface::start(self, device, &mut state)?;
        state.wanted.is_up = true;
        Ok(())
    }

    fn stop(&self, device: &Locked<'_, Self>) {
        let mut state = self.state.lock();
        state.wanted.is_up = false;
        Interface::stop(self, device, &mut state);
        // The stack tells of no change while the interface is down, and of all once it is up.
        state.wanted.addresses.unicast.clear();
        state.wanted.addresses.multicast.clear();
    }

    fn set_mtu(&self, device: &Locked<'_, Self>, mtu: u32) -> Result {
        self.reshape(device, |shape| shape.mtu = mtu)
    }

    fn set_address(&self, _: &Locked<'_, Self>, address: Mac) -> Result {
        let mut state = self.state.lock();
        let earlier = mem::replace(&mut state.wanted.addresses.own, address);
        if let Err(error) = state.steer() {
            state.wanted.addresses.own = earlier;
            return state.steer().and(Err(error));
        }
        if let Ok(card) = state.card() {
            card.adopt_mac(address);
        }
        if let (Some(running), wanted) = state.split() {
            running.filters.follow_address(address, &wanted.filters);
        }
        Ok(())
    }

    fn set_receive_mode(&self, _: &Locked<'_, Self>, mode: ReceiveMode) -> Result {
        let mut state = self.state.lock();
        let addresses = &mut state.wanted.addresses;
        (addresses.unicast, addresses.multicast) = (mode.unicast, mode.multicast);
        (addresses.promiscuous, addresses.all_multicast) = (mode.promiscuous, mode.all_multicast);
        state.steer()
    }

    fn set_vlan(&self, id: VlanTag, is_wanted: bool) -> Result {
        let (kind, id) = match id {
            VlanTag::Customer(id) => (0, id),
            VlanTag::Service(id) => (1, id),
        };
        let mut state = self.state.lock();
        state.wanted.vlans[kind].set(id, is_wanted);
        let result = state.filter_vlan(id);
        // The stack forgets an id that it removes, whatever the answer.
        if result.is_err() && is_wanted {
            state.wanted.vlans[kind].set(id, false);
            state.filter_vlan(id)?;
        }
        result
    }

    fn fix_features(&self, _: &Locked<'_, Self>, features: Features) -> Features {
        // A completion has room for a stripped tag or for a timestamp, and one switch is for both
        // kinds of tag.
        let strips = features.has(Features::STRIP_CTAG)
            && !self.state.lock().wanted.shape.timestamping.receive;
        let stripping =
            Features::STRIP_CTAG | Features::STRIP_STAG.only_if(self.facts.reads_service_tags());
        features.without(Features::STRIP_CTAG | Features::STRIP_STAG) | stripping.only_if(strips)
    }

    fn set_features(&self, device: &Locked<'_, Self>, features: Features) -> Result {
        let offloads = Offloads::from(features);
        let earlier = self.state.lock().wanted.shape.offloads.accept_bad_fcs;
        let accept_bad_fcs = |accept| match self.state.lock().card() {
            Ok(card) if offloads.accept_bad_fcs != earlier => card.port.accept_bad_fcs(accept),
            _ => Ok(()),
        };
        accept_bad_fcs(offloads.accept_bad_fcs)?;
        let reshaped = self.reshape(device, |shape| shape.offloads = offloads);
        reshaped.or_else(|error| accept_bad_fcs(earlier).and(Err(error)))?;

        let mut state = self.state.lock();
        let (running, wanted) = state.split();
        wanted.steers_flows = features.has(Features::NTUPLE);
        if let Some(running) = running.filter(|_| wanted.steers_flows) {
            running.filters.follow_interrupts(device);
        }
        Ok(())
    }

    fn timestamping(&self, _: &Locked<'_, Self>) -> Timestamping {
        self.state.lock().wanted.shape.timestamping
    }

    fn set_timestamping(
        &self,
        device: &Locked<'_, Self>,
        wanted: Timestamping,
    ) -> Result<(), Refusal> {
        if self.traffic.time.is_none() {
            return Refusal::because(EOPNOTSUPP, c"This card has no clock");
        }
        self.reshape(device, |shape| {
            shape.timestamping = wanted;
            shape.offloads.strip_tags &= !wanted.receive;
        })?;
        device.update_features();
        Ok(())
    }

    fn prepare_for_xdp(&self, device: &Locked<'_, Self>, runs_xdp: bool) -> Result {
        let mut state = self.state.lock();
        let shape = Shape {
            runs_xdp,
            ..state.wanted.shape
        };
        match shape == state.wanted.shape {
            true => Ok(()),
            false => Interface::replace(self, device, &mut state, shape),
        }
    }

    fn replace_queues(&self, device: &Locked<'_, Self>) -> Result {
        let mut state = self.state.lock();
        let shape = state.wanted.shape;
        Interface::replace(self, device, &mut state, shape)
    }

    fn abandon_queues(&self, device: &Locked<'_, Self>) {
        Interface::stop(self, device, &mut self.state.lock());
        self.schedule(0);
    }

    fn set_vxlan_port(&self, port: u16) -> Result {
        let mut state = self.state.lock();
        state.wanted.vxlan_port = port;
        state
            .card
            .as_mut()
            .map_or(Ok(()), |card| card.offload_vxlan(self, port))
    }

    #[inline]
    fn vxlan_port(&self) -> u16 {
        self.offloaded_vxlan_port.load_acquire() as u16
    }

    fn steer_flow(&self, flow: FlowRequest) -> Result {
        Accelerator::ask(&self.accelerator, flow)
    }

    fn timed_out(&self) {
        self.traffic.counters.timeouts.increment();
        self.has_stalled.store_release(true);
        self.schedule(0);
    }

    fn link_stats(&self, stats: &mut LinkStats) {
        self.traffic.counters.fill(stats);
    }

    fn receive_queue_stats(&self, indices: RangeInclusive<u32>, stats: &mut ReceiveQueueStats) {
        let queues = &self.traffic.counters.receive;
        stats.packets = queues.sum_of(&indices, |queue| &queue.packets);
        stats.bytes = queues.sum_of(&indices, |queue| &queue.bytes);
        stats.alloc_fail = queues.sum_of(&indices, |queue| &queue.buffer_failures);
        stats.csum_unnecessary = queues.sum_of(&indices, |queue| &queue.verified);
        stats.csum_none = queues.sum_of(&indices, |queue| &queue.unchecked);
    }

    fn send_queue_stats(&self, indices: RangeInclusive<u32>, stats: &mut SendQueueStats) {
        let queues = &self.traffic.counters.send;
        stats.packets = queues.sum_of(&indices, |queue| &queue.packets);
        stats.bytes = queues.sum_of(&indices, |queue| &queue.bytes);
        stats.needs_csum = queues.sum_of(&indices, |queue| &queue.checksummed);
        stats.hw_gso_packets = queues.sum_of(&indices, |queue| &queue.segmented);
        stats.hw_gso_wire_packets = queues.sum_of(&indices, |queue| &queue.segments);
        stats.stop = queues.sum_of(&indices, |queue| &queue.stops);
        stats.wake = queues.sum_of(&indices, |queue| &queue.wakes);
        // The stack has no index for the rings that XDP sends on.
        if indices.contains(&u32::MAX) {
            let queues = &self.traffic.counters.receive;
            stats.packets = stats
                .packets
                .wrapping_add(queues.sum(|queue| &queue.sent.packets));
            stats.bytes = stats
                .bytes
                .wrapping_add(queues.sum(|queue| &queue.sent.bytes));
        }
    }
}
