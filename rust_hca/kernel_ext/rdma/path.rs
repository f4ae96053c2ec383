// SPDX-License-Identifier: GPL-2.0

//! InfiniBand and RoCE paths.

use super::super::{bindings, net::Mac};
use kernel::{error::to_result, prelude::*};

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

/// What a RoCE packet needs besides its [`GlobalRoute`].
#[derive(Clone, Copy, Default)]
pub(crate) struct EthernetRoute {
    pub(crate) destination: Mac,
    /// This and the rest are those of the source GID.
    pub(crate) source: Mac,
    pub(crate) vlan: Option<u16>,
    pub(crate) is_v2: bool,
}

impl EthernetRoute {
    /// `ENODEV` once the GID's interface has lost it.
    ///
    /// # Safety
    ///
    /// `gid` is null or an entry that the caller holds.
    unsafe fn new(destination: Mac, gid: *const bindings::ib_gid_attr) -> Result<Self> {
        const NO_VLAN: u16 = u16::MAX;
        if gid.is_null() {
            return Err(EINVAL);
        }
        let (mut source, mut vlan) = (Mac::default(), NO_VLAN);
        // SAFETY: The entry is valid, and there is room for an id and an address.
        let kind = unsafe {
            to_result(bindings::rdma_read_gid_l2_fields(
                gid,
                &mut vlan,
                source.as_mut_ptr(),
            ))?;
            (*gid).gid_type
        };
        Ok(Self {
            destination,
            source,
            vlan: (vlan != NO_VLAN).then_some(vlan),
            is_v2: kind == bindings::IB_GID_TYPE_ROCE_UDP_ENCAP,
        })
    }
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
    /// In place of the LID and the path bits.
    pub(crate) ethernet: Option<EthernetRoute>,
}

impl Path {
    /// # Safety
    ///
    /// If it is a RoCE path, its source GID entry is null or held by the caller.
    #[expect(
        clippy::unnecessary_lazy_evaluations,
        reason = "without its flag, the global header may be uninitialised"
    )]
    pub(super) unsafe fn from_raw(raw: &bindings::rdma_ah_attr) -> Result<Self> {
        let global = u32::from(raw.ah_flags) & bindings::IB_AH_GRH != 0;
        // SAFETY: The type selects the member, and the caller guarantees the entry.
        let (local, ethernet) = unsafe {
            match raw.type_ {
                bindings::RDMA_AH_ATTR_TYPE_IB => (raw.__bindgen_anon_1.ib, None),
                bindings::RDMA_AH_ATTR_TYPE_ROCE if global => {
                    let route =
                        EthernetRoute::new(raw.__bindgen_anon_1.roce.dmac, raw.grh.sgid_attr)?;
                    (Default::default(), Some(route))
                }
                _ => return Err(EINVAL),
            }
        };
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
            ethernet,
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
        if let Some(route) = self.ethernet {
            raw.type_ = bindings::RDMA_AH_ATTR_TYPE_ROCE;
            raw.__bindgen_anon_1.roce.dmac = route.destination;
        } else {
            raw.__bindgen_anon_1.ib.dlid = self.destination_lid;
            raw.__bindgen_anon_1.ib.src_path_bits = self.source_path_bits;
        }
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
