// SPDX-License-Identifier: GPL-2.0

//! Flows: programs' rules that take packets to a UD or raw packet queue pair.

use super::{
    super::bindings,
    object::Object,
    qp::{self, QpOps},
    udata::UData,
    Builder,
};
use kernel::prelude::*;

c_enum! {
    /// Which packets a flow is for.
    enum FlowKind {
        Normal = IB_FLOW_ATTR_NORMAL,
        Default = IB_FLOW_ATTR_ALL_DEFAULT,
        MulticastDefault = IB_FLOW_ATTR_MC_DEFAULT,
        Sniffer = IB_FLOW_ATTR_SNIFFER,
    }
}

/// What a flow asks of one layer. Each has a `val` and a `mask`, in network byte order.
pub(crate) enum FlowSpec {
    Ethernet(bindings::ib_flow_spec_eth),
    InfiniBand,
    Ipv4(bindings::ib_flow_spec_ipv4),
    Tcp(bindings::ib_flow_spec_tcp_udp),
    Udp(bindings::ib_flow_spec_tcp_udp),
}

pub(crate) struct FlowInit {
    pub(crate) kind: FlowKind,
    /// The lower number wins.
    pub(crate) priority: u16,
    pub(crate) port: u32,
    /// The packets also go where they would without the flow.
    pub(crate) copies: bool,
    pub(crate) specs: KVec<FlowSpec>,
}

pub(crate) trait FlowOps: QpOps {
    /// The driver's state of a flow, which is dropped before its queue pair.
    type Flow: Send + Sync;

    fn create_flow(&self, qp: &Self::Qp, init: &FlowInit, udata: &UData<'_>) -> Result<Self::Flow>;
}

type FlowObject<T> = Object<bindings::ib_flow, <T as FlowOps>::Flow>;

impl<T: FlowOps> Builder<T> {
    /// Installs the verbs of [`FlowOps`].
    pub(crate) fn flows(mut self) -> Self {
        let ops = self.ops();
        ops.create_flow = Some(create_flow::<T>);
        ops.destroy_flow = Some(destroy_flow::<T>);
        self
    }
}

impl FlowInit {
    /// # Safety
    ///
    /// The specs follow `attr` without gaps, each of the size that its type has and that it states.
    unsafe fn from_raw(attr: *const bindings::ib_flow_attr) -> Result<Self> {
        // SAFETY: By the contract. Every spec starts as that for InfiniBand does.
        unsafe {
            if (*attr).flags & !bindings::IB_FLOW_ATTR_FLAGS_DONT_TRAP != 0 {
                return Err(EOPNOTSUPP);
            }
            let mut specs = KVec::new();
            let mut next = attr.add(1).cast::<bindings::ib_flow_spec_ib>();
            for _ in 0..(*attr).num_of_specs {
                let spec = match (&raw const (*next).type_).read_unaligned() {
                    bindings::IB_FLOW_SPEC_ETH => FlowSpec::Ethernet(read(next)),
                    bindings::IB_FLOW_SPEC_IB => FlowSpec::InfiniBand,
                    bindings::IB_FLOW_SPEC_IPV4 => FlowSpec::Ipv4(read(next)),
                    bindings::IB_FLOW_SPEC_TCP => FlowSpec::Tcp(read(next)),
                    bindings::IB_FLOW_SPEC_UDP => FlowSpec::Udp(read(next)),
                    _ => return Err(EINVAL),
                };
                specs.push(spec, GFP_KERNEL)?;
                next = next.byte_add((&raw const (*next).size).read_unaligned().into());
            }
            Ok(Self {
                kind: (*attr).type_.try_into()?,
                priority: (*attr).priority,
                port: (*attr).port,
                copies: (*attr).flags != 0,
                specs,
            })
        }
    }
}

/// # Safety
///
/// `spec` is an `S`.
unsafe fn read<S>(spec: *const bindings::ib_flow_spec_ib) -> S {
    // SAFETY: By the contract.
    unsafe { spec.cast::<S>().read_unaligned() }
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn create_flow<T: FlowOps>(
    qp: *mut bindings::ib_qp,
    attr: *mut bindings::ib_flow_attr,
    udata: *mut bindings::ib_udata,
) -> *mut bindings::ib_flow {
    // SAFETY: The core passes a live pair of our device, specs that it has laid out itself, and the
    // current call's `udata` or null.
    let create = || unsafe {
        let ((provider, pair), device) = (qp::borrow::<T>(qp), (*qp).device);
        let udata = UData::new(device, udata).ok_or(EINVAL)?;
        let flow = provider.create_flow(pair, &FlowInit::from_raw(attr)?, &udata)?;
        let raw = bindings::ib_flow {
            device,
            ..Default::default()
        };
        FlowObject::<T>::allocate(raw, flow)
    };
    create().unwrap_or_else(Error::to_ptr)
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn destroy_flow<T: FlowOps>(raw: *mut bindings::ib_flow) -> c_int {
    // SAFETY: The core passes a flow from `create_flow()`, and then forgets it.
    unsafe { FlowObject::<T>::free(raw) };
    0
}
