// SPDX-License-Identifier: GPL-2.0

//! Accelerated RFS: the stack asks for a flow's frames on the queue nearest to their reader.

use super::{
    filter::{Match, Payload},
    Device, Operations,
};
use crate::kernel_ext::bindings;
use kernel::{error::to_result, prelude::*};

#[derive(Clone, Copy)]
pub(crate) struct FlowRequest {
    /// The same for all requests of one flow, and seldom for two flows. It replaces the last one.
    pub(crate) id: u16,
    /// It may not be running.
    pub(crate) queue: u16,
    pub(crate) matching: Match,
    /// The flow's place in the stack's table.
    slot: u32,
}

impl FlowRequest {
    /// `None` for a packet that is not TCP or UDP over IPv4.
    ///
    /// # Safety
    ///
    /// `packet` is valid.
    pub(super) unsafe fn new(
        packet: *const bindings::sk_buff,
        queue: u16,
        slot: u32,
    ) -> Option<Self> {
        /// A prime, since one queue's hashes share their low bits. It is below `RPS_NO_FILTER`.
        const IDS: u32 = 32749;
        let mut flow = bindings::rust_hca_flow::default();
        // SAFETY: By the contract.
        unsafe { bindings::skb_flow(packet, &mut flow) }.then(|| {
            let hosts = [flow.source, flow.destination].map(Some);
            let ports = [flow.source_port, flow.destination_port].map(Some);
            let payload = if flow.is_tcp {
                Payload::Tcp
            } else {
                Payload::Udp
            };
            Self {
                id: (flow.hash % IDS) as u16,
                queue,
                matching: Match {
                    destination: None,
                    vlan: None,
                    payload: payload(hosts, ports),
                },
                slot,
            }
        })
    }
}

impl<T: Operations> Device<T> {
    /// Whether the flow has gone quiet, or the stack no longer wants it there.
    pub(crate) fn may_forget(&self, flow: &FlowRequest) -> bool {
        u32::from(flow.queue) >= self.max_receive_queues()
            // SAFETY: The device has this queue, and the function checks the slot.
            || unsafe { bindings::rps_may_expire_flow(self.as_raw(), flow.queue, flow.slot, flow.id) }
    }

    /// Tells the stack which receive queue is nearest to each CPU, unless `known` says that it has
    /// been told. Call it now and then: devices share interrupts, and each has only one notifier.
    pub(crate) fn follow_interrupts(&self, known: &mut KVec<u32>) -> Result {
        self.with_queues(|queues| {
            let cpus = || queues.receive.iter().map(|queue| queue.0.napi.cpu());
            if queues.receive.is_empty() || cpus().eq(known.iter().copied()) {
                return Ok(());
            }
            let mut present = KVec::new();
            cpus().try_for_each(|cpu| present.push(cpu, GFP_KERNEL))?;
            let count = present.len().try_into()?;
            // SAFETY: There is a CPU for each running queue, and at least one. The queues' lock
            // keeps other writers of the map out.
            to_result(unsafe {
                bindings::netdev_map_cpus(self.as_raw(), present.as_ptr(), count)
            })?;
            *known = present;
            Ok(())
        })
    }
}
