// SPDX-License-Identifier: GPL-2.0

//! InfiniBand paths, and the address handles that hold them.

use super::{
    super::bindings,
    device::provider,
    domain::{PdObject, PdOps},
    object::Object,
    Builder, Gid,
};
use kernel::{error::from_result, prelude::*};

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
    pub(super) fn from_raw(raw: &bindings::rdma_ah_attr) -> Result<Self> {
        if raw.type_ != bindings::RDMA_AH_ATTR_TYPE_IB {
            return Err(EINVAL);
        }
        // SAFETY: The type selects this member, and both members of a GID are plain bytes.
        let (local, destination) = unsafe { (raw.__bindgen_anon_1.ib, raw.grh.dgid.raw) };
        let global = u32::from(raw.ah_flags) & bindings::IB_AH_GRH != 0;
        Ok(Self {
            port: raw.port_num,
            destination_lid: local.dlid,
            source_path_bits: local.src_path_bits,
            service_level: raw.sl,
            static_rate: raw.static_rate,
            global: global.then_some(GlobalRoute {
                destination,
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

/// The verbs of a kernel address handle. None of them may sleep.
pub(crate) trait AhOps: PdOps {
    /// The driver's state of a handle. It is `Copy` because handles are destroyed in any context.
    type Ah: Copy + Send + Sync;

    /// Creates a handle. `source` is the GID that a global path's source index names.
    fn create_ah(&self, pd: &Self::Pd, path: &Path, source: Option<Gid>) -> Result<Self::Ah>;

    /// Gives back the handle's path.
    fn query_ah(&self, ah: &Self::Ah) -> Path;
}

pub(super) type AhObject<T> = Object<bindings::ib_ah, <T as AhOps>::Ah>;

impl<T: AhOps> Builder<T> {
    /// Installs the verbs of [`AhOps`].
    pub(crate) fn address_handles(mut self) -> Self {
        let ops = self.ops();
        ops.size_ib_ah = AhObject::<T>::SIZE;
        ops.create_ah = Some(create_ah::<T>);
        ops.query_ah = Some(query_ah::<T>);
        ops.destroy_ah = Some(destroy_ah);
        self
    }
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn create_ah<T: AhOps>(
    raw: *mut bindings::ib_ah,
    init: *mut bindings::rdma_ah_init_attr,
    _udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The core passes a new handle in a live domain of our device, and its attributes.
    // The handle holds a reference to its source GID entry, if it has one.
    let (provider, pd, attr, source) = unsafe {
        (
            provider::<T>((*raw).device),
            PdObject::<T>::get((*raw).pd),
            &*(*init).ah_attr,
            (*raw).sgid_attr,
        )
    };
    // SAFETY: As above. The GID of an entry never changes.
    let source = (!source.is_null()).then(|| unsafe { (*source).gid.raw });
    from_result(|| {
        let ah = provider.create_ah(pd, &Path::from_raw(attr)?, source)?;
        // SAFETY: The core allocated `size_ib_ah` bytes, and has not published them.
        unsafe { AhObject::<T>::init(raw, ah) };
        Ok(0)
    })
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn query_ah<T: AhOps>(
    raw: *mut bindings::ib_ah,
    attr: *mut bindings::rdma_ah_attr,
) -> c_int {
    // SAFETY: The core passes a live handle of our device, and room for the answer.
    unsafe {
        let path = provider::<T>((*raw).device).query_ah(AhObject::<T>::get(raw));
        attr.write(path.to_raw());
    }
    0
}

extern "C" fn destroy_ah(_ah: *mut bindings::ib_ah, _flags: u32) -> c_int {
    0
}
