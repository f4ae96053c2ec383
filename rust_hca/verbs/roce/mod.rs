// SPDX-License-Identifier: GPL-2.0

//! The RDMA device's Ethernet ports.

mod performance;

use super::provider::IbDevice;
use crate::{
    device::{CounterSet, EthernetPort, GidTable, Hca},
    hw::ethernet::roce::GidEntry,
    kernel_ext::rdma::{
        port::{speed, PortAttr, PortFacts, Protocol, FOUR_LANES, HAS_CM, ONE_LANE},
        roce::{RoceGid, RoceOps},
    },
};
use kernel::{
    prelude::*,
    sync::{new_mutex, Arc, Mutex},
};

/// There is no subnet manager to make partitions.
pub(super) const ONLY_PKEY: u16 = 0xffff;

#[pin_data]
pub(super) struct RocePort {
    pub(super) port: Arc<EthernetPort>,
    pub(super) protocol: Protocol,
    #[pin]
    gids: Mutex<GidTable>,
    /// What its QPs count into, apart from the interface's traffic.
    counters: Option<CounterSet>,
    /// The sets that single QPs have for themselves.
    #[pin]
    own_counters: Mutex<KVec<CounterSet>>,
}

/// A QP's own counter set, by which the card tells that QP's multicast from others'.
pub(super) struct OwnCounter {
    port: Arc<RocePort>,
    pub(super) index: u8,
}

impl Drop for OwnCounter {
    fn drop(&mut self) {
        let mut sets = self.port.own_counters.lock();
        sets.retain(|set| set.index() != self.index);
    }
}

impl RocePort {
    /// Without RoCE, an Ethernet port is there only so that a later one keeps its number, which
    /// programs write straight into work requests.
    pub(super) fn all_of(hca: &Arc<Hca>) -> Result<KVec<Arc<Self>>> {
        let card = hca.capabilities();
        let last_infiniband = hca.ports().last().map_or(0, |port| port.number());
        let mut all = KVec::new();
        for port in hca.ethernet_ports() {
            let protocol = match card.roce() {
                true => Protocol::Roce {
                    has_v2: card.roce_v2(),
                },
                false if port.number() < last_infiniband => Protocol::Nothing,
                false => continue,
            };
            let port = try_pin_init!(Self {
                gids <- new_mutex!(port.new_gid_table()?, "RocePort::gids"),
                port: port.clone(),
                protocol,
                counters: CounterSet::new(hca).ok(),
                own_counters <- new_mutex!(KVec::new(), "RocePort::own_counters"),
            });
            all.push(Arc::pin_init(port, GFP_KERNEL)?, GFP_KERNEL)?;
        }
        Ok(all)
    }

    pub(super) fn has_v2(&self) -> bool {
        self.protocol == Protocol::Roce { has_v2: true }
    }

    pub(super) fn facts(&self) -> Result<PortFacts> {
        Ok(PortFacts {
            protocol: self.protocol,
            gids: self.port.gid_count().try_into()?,
            pkeys: 1,
        })
    }

    pub(super) fn counter_index(&self) -> Option<u8> {
        self.counters.as_ref().map(CounterSet::index)
    }

    pub(super) fn alloc_counter(self: &Arc<Self>, hca: &Arc<Hca>) -> Result<OwnCounter> {
        let set = CounterSet::new(hca)?;
        let index = set.index();
        self.own_counters.lock().push(set, GFP_KERNEL)?;
        Ok(OwnCounter {
            port: self.clone(),
            index,
        })
    }

    pub(super) fn query(&self, attr: &mut PortAttr) -> Result {
        /// The code for VL0 and VL1.
        const TWO_LANES: u8 = 2;
        (attr.active_width, attr.active_speed) = match self.port.query()?.megabits() {
            Some(56_000) => (FOUR_LANES, speed::FDR),
            Some(40_000) => (FOUR_LANES, speed::QDR),
            _ => (ONE_LANE, speed::QDR),
        };
        (attr.port_cap_flags, attr.max_vl_num) = (HAS_CM, TWO_LANES);
        Ok(())
    }
}

impl IbDevice {
    /// `None` for an InfiniBand port.
    pub(super) fn roce_port(&self, number: u32) -> Option<&Arc<RocePort>> {
        let mut ports = self.roce_ports.iter();
        ports.find(|roce| u32::from(roce.port.number()) == number)
    }
}

impl RoceOps for IbDevice {
    /// The card's index is `ib_core`'s, since programs write that into their address vectors.
    fn set_gid(&self, port: u32, index: u16, gid: Option<RoceGid>) -> Result {
        let entry = gid.map_or_else(GidEntry::default, |(gid, is_v2)| GidEntry::new(gid, is_v2));
        let mut table = self.roce_port(port).ok_or(EINVAL)?.gids.lock();
        table.set(index.into(), &entry)
    }
}
