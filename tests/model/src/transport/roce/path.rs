// SPDX-License-Identifier: MIT OR Apache-2.0

//! The Ethernet fields of a path and of an address vector, and the port's tables that they name.

use crate::bytes::Fields;
use crate::ethernet::Filters;
use crate::packet::{RoceRoute, Service};
use crate::profile::Protocol;
use crate::transport::{Engine, Path, Qp};
use crate::violation::Checked;

/// Bits of `feup`.
const PRIORITY_FROM_DESCRIPTOR: u8 = 1 << 7;
const FORCE_PRIORITY: u8 = 1 << 6;
const FORCE_VLAN: u8 = 1 << 3;
/// The source ports of version 2 begin here. Chosen for datagrams.
const FIRST_UDP_PORT: u16 = 0xc000;

impl Path {
    fn mac_index(&self) -> u8 {
        self.0.byte(5) & 0x7f
    }

    fn vlan_index(&self) -> Option<u8> {
        (self.0.byte(0) & 0x40 != 0).then(|| self.0.byte(33))
    }

    /// The id that its packets have, which is 0 without a tag.
    pub(super) fn vlan_id(&self, filters: &Filters) -> Option<u16> {
        self.vlan_index()
            .map_or(Some(0), |index| filters.vlan_at(index))
    }

    fn check_entries(&self, filters: &Filters) -> Checked {
        require!(
            filters.mac_at(self.mac_index()).is_some() && self.vlan_id(filters).is_some(),
            ObjectState,
            "a QP's path names an unused entry of the MAC table or of the VLAN table"
        );
        Ok(())
    }
}

impl Qp {
    /// Known from INIT2RTR_QP on.
    pub fn is_roce(&self) -> bool {
        match self.service {
            Service::Ethernet => false,
            Service::Raw => self.path().0.byte(34) & PRIORITY_FROM_DESCRIPTOR != 0,
            _ => self.path().0.byte(8) & 7 == 1,
        }
    }
}

impl Engine {
    /// For a QP that has just been given its path. The rules are those of `_mlx4_set_path`.
    pub(in crate::transport) fn check_roce_path(&self, qp: &Qp) -> Checked {
        let (path, offered) = (qp.path(), self.board.profile.roce_version());
        let port = self.ports.port(path.port().into())?;
        if !qp.is_roce() {
            require!(
                !port.is_ethernet
                    && (qp.service != Service::Raw || self.special_role(qp.number).is_some()),
                BadParameter,
                "an InfiniBand path on an Ethernet port"
            );
            return Ok(());
        }
        require!(
            port.protocol != Protocol::InfiniBand && offered > u8::from(qp.is_roce_v2()),
            BadParameter,
            "port {} has no such version of RoCE",
            port.number
        );
        if qp.service == Service::Raw {
            let role = self.special_role(qp.number).map(|(role, _)| role);
            require!(
                role == (!qp.is_roce_v2()).then_some(1),
                BadParameter,
                "QP1 sends version 1, and a QP of its own version 2"
            );
            return Ok(());
        }
        path.check_entries(&port.ethernet.filters)?;
        require!(
            path.0.byte(5) & 0x80 != 0,
            BadParameter,
            "RoCE without a GRH"
        );
        if qp.service != Service::Datagram {
            let forced = FORCE_PRIORITY | path.vlan_index().map_or(0, |_| FORCE_VLAN);
            require!(
                path.0.byte(34) == forced && path.service_level() & 1 == 0,
                Tuning,
                "the path does not force its priority and VLAN"
            );
        }
        Ok(())
    }

    /// After a change to a port's tables.
    pub fn check_roce_entries(&self) -> Checked {
        let has_entries = |qp: &&Qp| qp.is_roce() && qp.service != Service::Raw && qp.can_receive();
        self.qps.values().filter(has_entries).try_for_each(|qp| {
            let port = self.ports.port(qp.path().port().into())?;
            qp.path().check_entries(&port.ethernet.filters)
        })
    }

    /// What a path and an address vector have in common. `None` if the source GID is gone.
    fn roce_route(&self, path: &Path, vector: &[u8], udp_source: u16) -> Option<RoceRoute> {
        let ethernet = &self.ports.port(path.port().into()).ok()?.ethernet;
        let source = ethernet.gids.get(vector.byte(9))?;
        Some(RoceRoute {
            source_mac: ethernet.filters.mac_at(path.mac_index())?,
            source: source.gid,
            destination: vector.array(16),
            class_and_label: vector.be32(12) & 0x0fff_ffff,
            hop_limit: vector.byte(11),
            udp_source: source.is_v2.then_some(udp_source),
            ..RoceRoute::default()
        })
    }

    pub(in crate::transport) fn connected_route(&self, qp: &Qp) -> Option<RoceRoute> {
        let path = qp.path();
        let filters = &self.ports.port(path.port().into()).ok()?.ethernet.filters;
        let (id, priority) = (path.vlan_id(filters)?, u16::from(path.service_level() >> 1));
        let route = self.roce_route(&path, &path.0, qp.udp_source_port())?;
        (route.udp_source.is_some() == qp.is_roce_v2()).then_some(RoceRoute {
            destination_mac: path.0.array(38),
            tag: path.vlan_index().map(|_| (priority << 13) | id),
            ..route
        })
    }

    /// The flag for a tag is the one that rdma-core's `mlx4_create_ah` sets.
    pub(in crate::transport) fn datagram_route(
        &self,
        qp: &Qp,
        segment: &[u8],
    ) -> Option<RoceRoute> {
        const HAS_TAG: u32 = 1 << 29;
        Some(RoceRoute {
            destination_mac: segment.array(42),
            tag: (segment.be32(0) & HAS_TAG != 0).then(|| segment.be16(40)),
            ..self.roce_route(&qp.path(), segment, FIRST_UDP_PORT | qp.number as u16)?
        })
    }
}
