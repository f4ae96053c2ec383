// SPDX-License-Identifier: GPL-2.0

//! InfiniBand paths.

use super::super::bindings;
use kernel::prelude::*;

/// A global identifier, in network byte order.
pub(crate) type Gid = [u8; 16];

/// What a packet needs to leave its subnet.
#[derive(Clone, Copy, Default)]
pub(crate) struct GlobalRoute {
    pub(crate) destination: Gid,
    pub(crate) source_index: u8,
    pub(crate) flow_label: u32,
    pub(crate) hop_limit: u8,
    pub(crate) traffic_class: u8,
}

/// The way to another port. The values are the consumer's, and not checked.
#[derive(Clone, Copy, Default)]
pub(crate) struct Path {
    pub(crate) port: u32,
    pub(crate) destination_lid: u16,
    pub(crate) source_path_bits: u8,
    pub(crate) service_level: u8,
    /// An `enum ib_rate`, with 0 for the port's rate.
    pub(crate) static_rate: u8,
    pub(crate) global: Option<GlobalRoute>,
}

impl Path {
    #[expect(
        clippy::unnecessary_lazy_evaluations,
        reason = "without its flag, the global header may be uninitialised"
    )]
    pub(super) fn from_raw(raw: &bindings::rdma_ah_attr) -> Result<Self> {
        if raw.type_ != bindings::RDMA_AH_ATTR_TYPE_IB {
            return Err(EINVAL);
        }
        // SAFETY: The type selects this member.
        let local = unsafe { raw.__bindgen_anon_1.ib };
        let global = u32::from(raw.ah_flags) & bindings::IB_AH_GRH != 0;
        Ok(Self {
            port: raw.port_num,
            destination_lid: local.dlid,
            source_path_bits: local.src_path_bits,
            service_level: raw.sl,
            static_rate: raw.static_rate,
            global: global.then(|| GlobalRoute {
                // SAFETY: Both members of a GID are plain bytes.
                destination: unsafe { raw.grh.dgid.raw },
                source_index: raw.grh.sgid_index,
                flow_label: raw.grh.flow_label,
                hop_limit: raw.grh.hop_limit,
                traffic_class: raw.grh.traffic_class,
            }),
        })
    }

    pub(super) fn to_raw(self) -> bindings::rdma_ah_attr {
        let mut raw = bindings::rdma_ah_attr {
            type_: bindings::RDMA_AH_ATTR_TYPE_IB,
            port_num: self.port,
            sl: self.service_level,
            static_rate: self.static_rate,
            ..Default::default()
        };
        raw.__bindgen_anon_1.ib.dlid = self.destination_lid;
        raw.__bindgen_anon_1.ib.src_path_bits = self.source_path_bits;
        if let Some(route) = self.global {
            raw.ah_flags = bindings::IB_AH_GRH as u8;
            raw.grh.dgid.raw = route.destination;
            raw.grh.sgid_index = route.source_index;
            raw.grh.flow_label = route.flow_label;
            raw.grh.hop_limit = route.hop_limit;
            raw.grh.traffic_class = route.traffic_class;
        }
        raw
    }
}
