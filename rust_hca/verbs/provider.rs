// SPDX-License-Identifier: GPL-2.0

//! The state behind an `ib_device`, and the card's events that concern all of it.

use super::{
    flush::Flusher,
    identity::NodeIdentity,
    roce::RocePort,
    subnet::{IbPorts, LaneReader},
};
use crate::{
    device::{Client, Hca, QpRange},
    hw::event::PortChange,
    kernel_ext::{hint::cold_path, rdma::events::DeviceHandle, work::Handle},
};
use kernel::{
    prelude::*,
    sync::{atomic::Atomic, rcu, Arc, Mutex},
};

/// An object that a consumer has leaked may keep this after the card has been stopped.
pub(super) struct IbDevice {
    pub(super) hca: Arc<Hca>,
    pub(super) identity: NodeIdentity,
    /// The node's description, as last set.
    pub(super) description: Pin<KBox<Mutex<[u8; 64]>>>,
    pub(super) ports: Arc<IbPorts>,
    pub(super) roce_ports: KVec<Arc<RocePort>>,
    /// The numbers for IPoIB's QPs, if flows can take packets away from those.
    pub(super) ipoib_qps: Option<Arc<QpRange>>,
    /// How many multicast attaches have no place of their own on the card.
    pub(super) loose_attaches: Arc<Atomic<u32>>,
    pub(super) events: DeviceHandle,
    pub(super) flusher: Handle<Flusher>,
    pub(super) lane_reader: Handle<LaneReader>,
}

impl IbDevice {
    pub(super) fn has_flows(&self) -> bool {
        self.hca.steering().has_rules() && (self.hca.ports().is_empty() || self.ipoib_qps.is_some())
    }

    pub(super) fn has_raw_packets(&self) -> bool {
        self.hca.capabilities().roce() && !self.roce_ports.is_empty()
    }

    /// `None` if programs cannot have RSS.
    pub(super) fn max_rss_queues(&self) -> Option<u32> {
        let log_size = self.hca.capabilities().log_max_rss_queues();
        (self.has_raw_packets() && log_size != 0).then_some(1 << log_size)
    }

    /// To be called after a request that a dead card would never answer.
    #[inline]
    pub(super) fn flush_if_dead(&self) {
        if self.hca.is_dead() {
            cold_path();
            self.flusher.schedule(0);
        }
    }
}

impl Client for IbDevice {
    fn port_changed(&self, number: u8, change: PortChange) {
        // A RoCE port's events come from its interface.
        let Ok(port) = self.ports.get(number.into()) else {
            return;
        };
        let set_up_anew = matches!(
            change,
            PortChange::Active
                | PortChange::Info {
                    reregister: true,
                    ..
                }
        );
        if set_up_anew && self.hca.is_secure_host() && !self.hca.capabilities().sl_to_vl_events() {
            self.lane_reader.schedule(0);
        }
        port.apply(change, |event| self.events.port_event(number.into(), event));
    }

    fn card_died(&self) {
        self.events.fatal();
        // An arming that has missed the death is seen from here on.
        rcu::synchronize_rcu();
        // Not deferred: consumers must see their flushes before recovery starts to remove them.
        self.flusher.announce();
    }
}
