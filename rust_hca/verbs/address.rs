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
        path::{GlobalRoute, Path},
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
            .set_service_level($path.service_level.fit()?)
            .set_rate(encode_rate($path.static_rate, $rates));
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
    ($source:expr) => {
        Path {
            port: $source.port().into(),
            destination_lid: $source.lid(),
            source_path_bits: $source.path_bits(),
            service_level: $source.service_level(),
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
    /// Refuses a path from `port` whose source GID is outside the table.
    fn check_path(&self, path: &Path, port: u32) -> Result {
        let gids = self.hca.port(port)?.gid_count();
        match path.global {
            Some(route) if u32::from(route.source_index) >= gids => Err(EINVAL),
            _ => Ok(()),
        }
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
pub(super) fn load_qp_path(source: &QpPath) -> Path {
    load_path!(source)
}

/// A kernel address handle.
#[derive(Clone, Copy)]
pub(super) struct Ah {
    pub(super) vector: AddressVector,
    /// For QP1, whose global route header the driver builds.
    pub(super) source_gid: Gid,
}

impl AhOps for IbDevice {
    type Ah = Ah;

    fn create_ah(&self, pd: &Number, path: &Path, source: Option<Gid>) -> Result<Ah> {
        self.check_path(path, path.port)?;
        let mut vector = AddressVector::default();
        vector
            .set_port(path.port.try_into()?)
            .set_pd(pd.get().fit()?);
        store_path!(vector, path, self.hca.capabilities().static_rates());
        Ok(Ah {
            vector,
            source_gid: source.unwrap_or_default(),
        })
    }

    fn query_ah(&self, ah: &Ah) -> Path {
        load_path!(ah.vector)
    }
}
