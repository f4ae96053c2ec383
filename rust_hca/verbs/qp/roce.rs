// SPDX-License-Identifier: GPL-2.0

//! What a QP's context has on an Ethernet port, and the entries of the port's tables that it names.

use crate::{
    device::{Hca, MacEntry, VlanEntry},
    hw::{address::QpPath, ethernet::roce, layout::Fit, qp::QpContext},
    kernel_ext::rdma::{path::EthernetRoute, qp_attr::QpType},
    verbs::roce::{OwnCounter, RocePort},
};
use kernel::{prelude::*, sync::Arc};

/// What the card may use for as long as the QP's context names it.
#[derive(Default)]
pub(super) struct RoceHoldings {
    entries: Option<(MacEntry, Option<VlanEntry>)>,
    counter: Option<OwnCounter>,
}

impl RoceHoldings {
    /// After a step that has put `new` into the context.
    pub(super) fn take_over(&mut self, new: Self) {
        if new.entries.is_some() {
            self.entries = new.entries;
        }
        if new.counter.is_some() {
            self.counter = new.counter;
        }
    }
}

/// One step of a QP, whose `context` has what it would have on InfiniBand.
pub(super) struct RoceStep<'a> {
    port: &'a Arc<RocePort>,
    context: &'a mut QpContext,
    path: QpPath,
    holdings: RoceHoldings,
}

impl<'a> RoceStep<'a> {
    pub(super) fn new(port: &'a Arc<RocePort>, context: &'a mut QpContext) -> Self {
        Self {
            port,
            path: context.primary(),
            context,
            holdings: RoceHoldings::default(),
        }
    }

    fn set_source(&mut self, route: &EthernetRoute) -> Result {
        let port = &self.port.port;
        let mac = port.add_mac(route.source)?;
        let vlan = route.vlan.map(|id| port.add_vlan(id)).transpose()?;
        self.path
            .set_ethernet(true)
            .set_global(true)
            .set_mac_index(mac.index().fit()?)
            .set_has_vlan(vlan.is_some())
            .set_force_vlan(vlan.is_some())
            .set_vlan_index(vlan.as_ref().map_or(0, VlanEntry::index).try_into()?);
        self.context.set_changes_primary_path(true);
        self.holdings.entries = Some((mac, vlan));
        Ok(())
    }

    pub(super) fn set_route(&mut self, route: &EthernetRoute) -> Result {
        self.path
            .set_force_priority(true)
            .set_destination_mac(route.destination);
        self.set_source(route)
    }

    /// For the step that ties a QP to its port, after which its version never changes.
    pub(super) fn join_port(&mut self, kind: QpType, is_v2: bool) -> Result {
        self.context.set_roce_v2(is_v2);
        match kind {
            QpType::Gsi => _ = self.path.set_priority_in_descriptor(true),
            QpType::Ud => self.set_source(&EthernetRoute {
                source: self.port.port.current_mac(),
                ..EthernetRoute::default()
            })?,
            _ => (),
        }
        Ok(())
    }

    /// For every step of a QP of whole frames.
    pub(super) fn carry_frames(&mut self) {
        self.path.set_ethernet(true);
    }

    /// On Ethernet the card ignores the flag for this that a group's member has.
    pub(super) fn drop_own_multicast(&mut self, hca: &Arc<Hca>) -> Result {
        if hca.capabilities().loopback_source_check() {
            let counter = self.port.alloc_counter(hca)?;
            self.path
                .set_counter(counter.index)
                .set_drop_own_multicast(true)
                .set_source_is_counter(true);
            self.context.set_changes_counter(true);
            self.holdings.counter = Some(counter);
        }
        Ok(())
    }

    /// For the step from which a QP can send.
    pub(super) fn choose_source_port(&mut self, local_qp: u32, remote_qp: u32) {
        if self.port.has_v2() {
            self.context
                .set_udp_source_port(roce::source_port(local_qp, remote_qp));
        }
    }

    pub(super) fn finish(self) -> RoceHoldings {
        self.context.set_primary_bytes(*self.path.as_bytes());
        self.holdings
    }
}
