// SPDX-License-Identifier: MIT OR Apache-2.0

//! Which QPs get a frame: by the port's tables under A0, by the multicast table under B0, or by
//! the rules of device-managed steering.

use crate::bytes::Fields;
use crate::frame::{datagram_in, Frame, Mac, S_TAG};
use crate::management::Port;
use crate::queues::Member;
use crate::transport::rules::{Headers, Kind, Link};
use crate::transport::Engine;
use crate::violation::Checked;

/// See `mlx4_en_uc_steer_add` and `mlx4_unicast_attach`.
fn steering_key(port: u8, is_unicast: bool, mac: Mac) -> [u8; 16] {
    let mut key = [0; 16];
    key.put(5, &[port, 0, u8::from(is_unicast) << 1]);
    key.put(10, &mac);
    key
}

fn only(qp: Option<u32>) -> Vec<Member> {
    let member = |qp| Member {
        qp,
        blocks_loopback: false,
    };
    qp.map(member).into_iter().collect()
}

fn headers_of(bytes: &[u8]) -> Headers {
    Headers {
        link: Link::Ethernet,
        bytes,
        datagram: datagram_in(bytes),
    }
}

impl Engine {
    pub(in crate::transport) fn steers_by_rules(&self) -> bool {
        self.queues.memory.layout.managed_steering.is_some()
    }

    /// A tunnel's frames need rules of their own, which the C driver adds unless steering is static.
    fn listeners_by_rule(&self, port: u8, frame: &[u8]) -> Vec<Member> {
        let mode = self.queues.memory.layout.managed_steering;
        let tunnel = self
            .tunnel_in(port, frame)
            .filter(|_| mode.is_some_and(|it| !it.is_static));
        let inner = tunnel.map(|it| (it.network, headers_of(&frame[it.start..])));
        let inner = inner.as_ref().map(|(network, headers)| (*network, headers));
        self.rules.lookup(port, &headers_of(frame), inner)
    }

    fn steers_by_table(&self) -> bool {
        self.queues.memory.layout.b0_steering
    }

    /// The QPs that have asked for this very address. Under B0 too, `mlx4_en` puts each unicast
    /// address in the MAC table, so one that is missing there has none.
    pub(super) fn listeners(&self, port: &Port, frame: &Frame) -> Vec<Member> {
        if self.steers_by_rules() {
            return self.listeners_by_rule(port.number, &frame.bytes);
        }
        let (mac, is_unicast) = (frame.destination(), !frame.is_multicast());
        let index = port.ethernet.filters.macs.get(&mac).filter(|_| is_unicast);
        if is_unicast && index.is_none() {
            Vec::new()
        } else if self.steers_by_table() {
            let key = steering_key(port.number, is_unicast, mac);
            self.queues.multicast_members(&key, true)
        } else {
            let calculation = port.ethernet.settings.qp_calculation;
            only(calculation.zip(index).map(|(qps, index)| qps.base + index))
        }
    }

    /// The QPs for addresses that nobody has asked for.
    pub fn default_listeners(&self, port: &Port, is_unicast: bool) -> Vec<Member> {
        if self.steers_by_rules() {
            let multicast = self.rules.of_kind(port.number, Kind::MulticastDefault);
            return match is_unicast || multicast.is_empty() {
                true => self.rules.of_kind(port.number, Kind::AllDefault),
                false => multicast,
            };
        }
        if self.steers_by_table() {
            return self.queues.multicast.defaults(port.number, is_unicast);
        }
        let calculation = port.ethernet.settings.qp_calculation;
        only(calculation.and_then(|qps| match is_unicast {
            true => qps.promiscuous,
            false => qps.multicast,
        }))
    }

    /// `mlx4_en` leaves the VLAN filter as it is in promiscuous mode, and still gets every id.
    /// Programs cannot set the filters, so those do not apply to their rules.
    pub(super) fn steer(&self, port: &Port, frame: &Frame) -> Vec<Member> {
        let filters = &port.ethernet.filters;
        let is_promiscuous = || !self.default_listeners(port, true).is_empty();
        // A card that skips 802.1ad tags is told of none of their ids.
        let is_opaque = frame.outer_tag().is_some_and(|tag| tag.protocol == S_TAG)
            && !self.board.profile.parses_s_tags();
        let passes_vlan = is_opaque || filters.passes_vlan(frame) || is_promiscuous();
        let mut members = match self.listeners(port, frame) {
            none if none.is_empty() => self.default_listeners(port, !frame.is_multicast()),
            listeners => listeners,
        };
        if !filters.passes_multicast(frame) || !passes_vlan {
            members.retain(|member| self.qp(member.qp).is_some_and(|qp| !qp.is_kernels()));
        }
        let sniffers = match frame.is_multicast() {
            true => Kind::MulticastSniffer,
            false => Kind::UnicastSniffer,
        };
        members.extend(self.rules.of_kind(port.number, sniffers));
        members
    }

    /// Whether frames that are steered to `qp` may find no ring. A rule may name a QP in RESET, or
    /// one that a program has misused. Under B0, `mlx4_en_stop_port` forgets the QP that it gave
    /// all multicast, unless it was promiscuous.
    pub(super) fn may_lead_nowhere(&self, port: &Port, qp: u32) -> bool {
        if self.steers_by_rules() {
            return self.qp(qp).is_none_or(|qp| !qp.is_netdevs)
                || self.rules.has_stale_rule_for(qp);
        }
        let defaults = self.queues.multicast.defaults(port.number, false);
        defaults.iter().any(|member| member.qp == qp)
    }

    fn steered_qps(&self, port: &Port) -> Vec<u32> {
        let defaults = [true, false].map(|is_unicast| self.default_listeners(port, is_unicast));
        let mut qps: Vec<_> = defaults.iter().flatten().map(|member| member.qp).collect();
        if self.steers_by_rules() {
            qps.extend(self.rules.needed_qps(Some(port.number)));
        } else if self.steers_by_table() {
            qps.extend(self.queues.multicast.ethernet_members(port.number));
        } else if let Some(calculation) = port.ethernet.settings.qp_calculation {
            let indices = port.ethernet.filters.macs.values();
            qps.extend(indices.map(|index| calculation.base + index));
        }
        qps
    }

    /// Before a QP is reset. `mlx4_en_stop_port` closes the port and detaches the QP first.
    pub fn check_unsteered(&self, number: u32) -> Checked {
        let Some(qp) = self.qp(number).filter(|qp| qp.is_netdevs) else {
            return Ok(());
        };
        let port = self.ports.port(qp.path().port().into())?;
        let leads_here = |steered: u32| {
            let rss = self.qp(steered).and_then(|qp| qp.ethernet.rss.as_ref());
            steered == number || rss.is_some_and(|rss| rss.reaches(number))
        };
        let mut steered = self.steered_qps(port).into_iter();
        require!(
            !port.is_open() || !steered.any(leads_here),
            Steering,
            "port {} is open, and still steers frames to this QP",
            port.number
        );
        Ok(())
    }
}
