// SPDX-License-Identifier: GPL-2.0

//! Rules that take some of an interface's frames past RSS: its owner's, and those for RFS.

mod flows;

pub(super) use self::flows::Accelerator;

use super::{interface::Netdev, queues::ReceiveQueue};
use crate::{
    device::{Hca, Number, Rule},
    hw::{
        ethernet::Mac,
        rule::{priority, EthernetPattern, Pattern, RuleHead, RuleKind},
    },
    kernel_ext::{
        net::{
            filter::{Filter, Match, Payload},
            Device, Queues,
        },
        work::Handle,
    },
};
use core::net::Ipv4Addr;
use kernel::{prelude::*, rbtree::RBTree, sync::Arc};

#[doc(alias = "MAX_NUM_OF_FS_RULES")]
pub(super) const LOCATIONS: u32 = 256;

/// The owner's filters, by their locations.
pub(super) type FilterList = RBTree<u32, Filter>;

/// An interface's receive queues, as a rule names them.
#[derive(Clone)]
pub(super) struct Destinations {
    hca: Arc<Hca>,
    port: u8,
    own: Mac,
    first_qp: u32,
    queues: u32,
}

/// The value and the mask that match a field, or else any.
fn masked<T: Default>(value: Option<T>, whole: T) -> (T, T) {
    value.map_or_else(Default::default, |value| (value, whole))
}

impl Destinations {
    pub(super) fn new(hca: &Arc<Hca>, port: u8, own: Mac, queues: &Queues<Netdev>) -> Self {
        let first = queues.receive.first().map(|queue| queue.driver());
        Self {
            hca: hca.clone(),
            port,
            own,
            first_qp: first.map_or(0, ReceiveQueue::qp_number),
            queues: queues.receive.len() as u32,
        }
    }

    fn qp_of(&self, queue: u64) -> Result<u32> {
        (queue < self.queues.into())
            .then(|| self.first_qp + queue as u32)
            .ok_or(EINVAL)
    }

    fn head(&self, priority: u16, qp: u32) -> RuleHead {
        *RuleHead::new(RuleKind::Regular, priority, self.port, qp).set_takes_loopback(true)
    }

    /// The card finds a rule by its destination MAC, so every one has that.
    fn add_rule(&self, head: &RuleHead, matching: &Match) -> Result<Rule> {
        let (hosts, ports) = match matching.payload {
            Payload::Any(_) => (None, None),
            Payload::Ipv4(hosts) => (Some(hosts), None),
            Payload::Tcp(hosts, ports) | Payload::Udp(hosts, ports) => (Some(hosts), Some(ports)),
        };
        let group = hosts
            .and_then(|[_, to]| to)
            .map(Ipv4Addr::from)
            .filter(Ipv4Addr::is_multicast);
        let mut link = EthernetPattern::to(match group.map(|group| group.octets()) {
            Some([_, high, middle, low]) => [0x01, 0x00, 0x5e, high & 0x7f, middle, low],
            None => matching.destination.unwrap_or(self.own),
        });
        let (id, mask) = masked(matching.vlan, 0xfff);
        link.set_vlan_tag(id).set_vlan_tag_mask(mask);
        if let Payload::Any(Some(protocol @ 1..)) = matching.payload {
            link.set_has_protocol(true).set_protocol(protocol);
        }

        let is_tcp = matches!(matching.payload, Payload::Tcp(..));
        let [from, to] = hosts.unwrap_or_default().map(|host| masked(host, u32::MAX));
        let [from_port, to_port] = ports.unwrap_or_default().map(|port| masked(port, u16::MAX));
        let patterns = [
            Pattern::Ethernet(link),
            Pattern::ipv4(from, to),
            Pattern::ports(is_tcp, from_port, to_port),
        ];
        let layers = 1 + usize::from(hosts.is_some()) + usize::from(ports.is_some());
        Rule::new(&self.hca, head, &patterns[..layers])
    }
}

/// The rules of an interface that is up. Drop it before its queues.
pub(super) struct Filters {
    /// By the locations of the owner's filters. One that is missing is tried again.
    rules: RBTree<u32, Rule>,
    /// A QP that stays in reset, where frames vanish.
    drain: Option<Number>,
    destinations: Destinations,
    accelerator: Handle<Accelerator>,
    /// Where the stack takes the queues' interrupts to go.
    cpus: KVec<u32>,
}

impl Filters {
    pub(super) fn new(
        destinations: Destinations,
        wanted: &FilterList,
        accelerator: &Handle<Accelerator>,
    ) -> Self {
        let mut filters = Self {
            rules: RBTree::new(),
            drain: None,
            destinations: destinations.clone(),
            accelerator: accelerator.clone(),
            cpus: KVec::new(),
        };
        filters.move_to(destinations, wanted);
        filters
    }

    /// After a failure, the location has no rule.
    pub(super) fn add(&mut self, filter: &Filter) -> Result {
        let (to, location) = (&self.destinations, filter.location());
        self.rules.remove(&location);
        let qp = match (filter.queue(), &self.drain) {
            (Some(queue), _) => to.qp_of(queue)?,
            (None, Some(drain)) => drain.get(),
            (None, None) => self.drain.insert(to.hca.alloc_frame_qp(false, true)?).get(),
        };
        let head = to.head(priority::ETHTOOL | u16::try_from(location)?, qp);
        let rule = to.add_rule(&head, &filter.matching().map_err(|refusal| refusal.0)?)?;
        self.rules
            .try_create_and_insert(location, rule, GFP_KERNEL)
            .map(drop)
    }

    pub(super) fn remove(&mut self, location: u32) {
        self.rules.remove(&location);
    }

    /// Adds the rules that are missing, up to a refusal, which has been logged.
    pub(super) fn complete(&mut self, wanted: &FilterList) {
        let _ = wanted
            .iter()
            .try_for_each(|(location, filter)| match self.rules.get(location) {
                Some(_) => Ok(()),
                None => self.add(filter),
            });
    }

    /// Makes all rules anew, one at a time.
    pub(super) fn move_to(&mut self, destinations: Destinations, wanted: &FilterList) {
        self.accelerator.move_to(Some(destinations.clone()));
        self.destinations = destinations;
        wanted.values().for_each(|filter| _ = self.add(filter));
    }

    pub(super) fn follow_address(&mut self, own: Mac, wanted: &FilterList) {
        let destinations = Destinations {
            own,
            ..self.destinations.clone()
        };
        self.move_to(destinations, wanted);
    }

    /// Without memory for that, the stack steers by what it knew, until the next call.
    pub(super) fn follow_interrupts(&mut self, device: &Device<Netdev>) {
        let _ = device.follow_interrupts(&mut self.cpus);
    }
}

impl Drop for Filters {
    fn drop(&mut self) {
        self.accelerator.move_to(None);
    }
}
