// SPDX-License-Identifier: GPL-2.0

//! Paths: checking them, putting them in the card's terms, and the kernel's address handles.

use super::provider::IbDevice;
use crate::{
    device::Number,
    hw::{
        address::{decode_rate, encode_rate, AddressVector, QpPath},
        layout::{low_bits, Fit},
    },
    kernel_ext::rdma::{
        ah::AhOps,
        path::{EthernetRoute, GlobalRoute, Path},
        port::{PortOps, Protocol},
        Gid,
    },
};
use kernel::prelude::*;

/// Stores what an [`AddressVector`] and a [`QpPath`] have in common, under the same names.
macro_rules! store_path {
    ($target:expr, $path:expr, $rates:expr) => {{
        $target
            .set_lid($path.destination_lid)
            .set_path_bits(low_bits($path.source_path_bits.into()).cast())
            .set_rate(encode_rate($path.static_rate, $rates));
        match $path.ethernet {
            Some(_) => $target.set_priority(low_bits($path.service_level.into()).cast()),
            None => $target.set_service_level($path.service_level.fit()?),
        };
        if let Some(route) = $path.global {
            $target
                .set_global(true)
                .set_gid(route.destination)
                .set_gid_index(route.source_index)
                .set_hop_limit(route.hop_limit)
                .set_traffic_class(route.traffic_class.into())
                .set_flow_label(route.flow_label.fit()?);
        }
    }};
}

/// The reverse of [`store_path!`].
macro_rules! load_path {
    ($source:expr, $ethernet:expr) => {
        Path {
            port: $source.port().into(),
            destination_lid: $source.lid(),
            source_path_bits: $source.path_bits(),
            service_level: $ethernet.map_or($source.service_level(), |_| $source.priority()),
            ethernet: $ethernet,
            static_rate: decode_rate($source.rate()),
            global: $source.global().then(|| GlobalRoute {
                destination: $source.gid(),
                source_index: $source.gid_index(),
                flow_label: $source.flow_label(),
                hop_limit: $source.hop_limit(),
                traffic_class: $source.traffic_class() as u8,
            }),
        }
    };
}

impl IbDevice {
    /// Refuses a path that is for another kind of port, or whose source GID is outside the table.
    fn check_path(&self, path: &Path, port: u32) -> Result {
        let facts = self.port_facts(port)?;
        let suits = match facts.protocol {
            Protocol::InfiniBand => path.ethernet.is_none(),
            Protocol::Roce { .. } => path.ethernet.is_some() && path.port == port,
            Protocol::Nothing => false,
        };
        let has_source = |route: GlobalRoute| u16::from(route.source_index) < facts.gids;
        (suits && path.global.is_none_or(has_source))
            .then_some(())
            .ok_or(EINVAL)
    }

    /// Stores `path`, which leaves through `port`, in a QP's context.
    pub(super) fn store_qp_path(&self, target: &mut QpPath, path: &Path, port: u32) -> Result {
        self.check_path(path, port)?;
        target.set_schedule(QpPath::DATA_SCHEDULE).set_port(port);
        store_path!(target, path, self.hca.capabilities().static_rates());
        Ok(())
    }
}

/// The path in a QP's context.
pub(super) fn load_qp_path(source: &QpPath, is_roce: bool) -> Path {
    let ethernet = is_roce.then(|| EthernetRoute {
        destination: source.destination_mac(),
        ..EthernetRoute::default()
    });
    load_path!(source, ethernet)
}

/// A kernel address handle.
#[derive(Clone, Copy)]
pub(super) struct Ah {
    pub(super) vector: AddressVector,
    /// For QP1, whose global route header the driver builds.
    pub(super) source_gid: Gid,
    pub(super) ethernet: Option<EthernetRoute>,
}

impl Ah {
    /// The priority and the id.
    pub(super) fn vlan_tag(&self) -> Option<u16> {
        Some((u16::from(self.vector.priority()) << 13) | self.ethernet?.vlan?)
    }
}

impl AhOps for IbDevice {
    type Ah = Ah;

    fn create_ah(&self, pd: &Number, path: &Path, source: Option<Gid>) -> Result<Ah> {
        self.check_path(path, path.port)?;
        let mut vector = AddressVector::default();
        vector.set_port(path.port.fit()?).set_pd(pd.get().fit()?);
        store_path!(vector, path, self.hca.capabilities().static_rates());
        if let Some(route) = path.ethernet {
            // A RoCE packet always has a GRH, and the card knows multicast by its LID even here.
            const FIRST_MULTICAST_LID: u16 = 0xc000;
            let is_multicast = vector.gid()[0] == 0xff;
            vector
                .set_global(false)
                .set_has_vlan(route.vlan.is_some())
                .set_lid(if is_multicast { FIRST_MULTICAST_LID } else { 0 });
        }
        Ok(Ah {
            vector,
            ethernet: path.ethernet,
            source_gid: source.unwrap_or_default(),
        })
    }

    fn query_ah(&self, ah: &Ah) -> Path {
        let mut vector = ah.vector;
        vector.set_global(vector.global() || ah.ethernet.is_some());
        load_path!(vector, ah.ethernet)
    }
}
