// SPDX-License-Identifier: GPL-2.0

//! The MAD agents that send a device's traps on.

use super::{super::bindings, lifeline::embedded_device, path::Path};
use core::{
    mem::offset_of,
    ptr::{self, NonNull},
};
use kernel::{
    device::Device,
    error::{from_err_ptr, to_result},
    prelude::*,
    sync::{new_mutex, Mutex},
};

/// An InfiniBand management datagram.
pub(crate) type MadBytes = [u8; bindings::IB_MGMT_MAD_SIZE as usize];

const CLASS: usize = offset_of!(bindings::ib_mad_hdr, mgmt_class);

/// An agent that only sends.
///
/// # Invariants
///
/// It is registered.
struct Agent {
    raw: NonNull<bindings::ib_mad_agent>,
    port: u32,
    gsi: bool,
}

// SAFETY: An agent may be used and unregistered from any thread.
unsafe impl Send for Agent {}

impl Agent {
    /// # Safety
    ///
    /// The MAD layer is a client of `device` until the agent is dropped.
    unsafe fn new(device: *mut bindings::ib_device, port: u32, gsi: bool) -> Result<Self> {
        let kind = if gsi {
            bindings::IB_QPT_GSI
        } else {
            bindings::IB_QPT_SMI
        };
        // SAFETY: The device is registered. An agent that receives nothing needs no more.
        let raw = from_err_ptr(unsafe {
            let (request, context) = (ptr::null_mut(), ptr::null_mut());
            bindings::ib_register_mad_agent(
                device,
                port,
                kind,
                request,
                0,
                Some(sent),
                None,
                context,
                0,
            )
        })?;
        Ok(Self {
            raw: NonNull::new(raw).ok_or(EINVAL)?,
            port,
            gsi,
        })
    }

    fn send(&self, datagram: &MadBytes, lid: u16, service_level: u8) -> Result {
        // The MAD layer would follow the route and not the LID. If the route ends here, it calls
        // `process_mad` from within the post, with the same datagram.
        if u32::from(datagram[CLASS]) == bindings::IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE {
            return Err(EINVAL);
        }
        let path = Path {
            port: self.port,
            destination_lid: lid,
            service_level,
            ..Default::default()
        };
        let mut address = path.to_raw();
        let agent = self.raw.as_ptr();

        // SAFETY: The agent is registered, so its QP and that QP's domain are valid. The buffer
        // has room for a datagram. Once posted, the buffer and its address are `sent`'s to free.
        unsafe {
            let buffer = from_err_ptr(bindings::ib_create_send_mad(
                agent,
                self.gsi.into(),
                0,
                0,
                bindings::IB_MGMT_MAD_HDR as c_int,
                bindings::IB_MGMT_MAD_DATA as c_int,
                bindings::GFP_KERNEL,
                bindings::IB_MGMT_BASE_VERSION as u8,
            ))?;
            (*buffer).mad.cast::<MadBytes>().write(*datagram);
            from_err_ptr(bindings::rdma_create_ah((*(*agent).qp).pd, &mut address, 0))
                .and_then(|handle| {
                    (*buffer).ah = handle;
                    to_result(bindings::ib_post_send_mad(buffer, ptr::null_mut()))
                })
                .inspect_err(|_| free(buffer))
        }
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        // SAFETY: By the type invariant. This waits for the agent's sends.
        unsafe { bindings::ib_unregister_mad_agent(self.raw.as_ptr()) };
    }
}

/// # Safety
///
/// `buffer` comes from [`Agent::send`], and nothing else uses it.
unsafe fn free(buffer: *mut bindings::ib_mad_send_buf) {
    // SAFETY: The buffer is ours, and so is its address, which is null until it is made.
    unsafe {
        let address = (*buffer).ah;
        if !address.is_null() {
            bindings::rdma_destroy_ah_user(address, 0, ptr::null_mut());
        }
        bindings::ib_free_send_mad(buffer);
    }
}

/// # Safety
///
/// Only the MAD layer may call this, as the send handler of an [`Agent`].
unsafe extern "C" fn sent(_: *mut bindings::ib_mad_agent, done: *mut bindings::ib_mad_send_wc) {
    // SAFETY: The MAD layer hands back a buffer that the agent has posted.
    unsafe { free((*done).send_buf) };
}

/// An agent for each QP0 and QP1, while the MAD layer is a client of the device.
#[pin_data]
pub(super) struct Forwarders {
    /// None while stopped, or else why the last start failed.
    #[pin]
    agents: Mutex<Result<KVec<Agent>>>,
}

impl Forwarders {
    pub(super) fn new() -> Result<Pin<KBox<Self>>> {
        KBox::pin_init(
            pin_init!(Self { agents <- new_mutex!(Ok(KVec::new())) }),
            GFP_KERNEL,
        )
    }

    /// # Safety
    ///
    /// `device` is valid. If the MAD layer is its client, it stays so until [`Self::stop`] returns.
    pub(super) unsafe fn start(&self, device: *mut bindings::ib_device) -> Result {
        // SAFETY: The device is valid, and these fields no longer change.
        let (ports, wanted) =
            unsafe { ((*device).phys_port_cnt, (*device).ops.process_mad.is_some()) };
        let register = || -> Result<KVec<Agent>> {
            let mut agents = KVec::new();
            for port in (1..=ports).filter(|_| wanted) {
                // SAFETY: The device is registered, and has this port.
                let flags =
                    unsafe { (*bindings::ib_port_immutable_read(device, port)).core_cap_flags };
                let kinds = [
                    (false, bindings::RDMA_CORE_CAP_IB_SMI),
                    (true, bindings::RDMA_CORE_CAP_IB_MAD),
                ];
                for (gsi, _) in kinds.into_iter().filter(|(_, flag)| flags & flag != 0) {
                    // SAFETY: Guaranteed by the caller.
                    agents.push(unsafe { Agent::new(device, port, gsi) }?, GFP_KERNEL)?;
                }
            }
            Ok(agents)
        };
        self.replace(register());
        self.status().inspect_err(|error| {
            // SAFETY: The device is valid.
            let device: &Device = unsafe { Device::from_raw(embedded_device(device)) };
            dev_err!(device, "traps will be lost: no MAD agents: {:?}\n", error);
        })
    }

    pub(super) fn stop(&self) {
        self.replace(Ok(KVec::new()));
    }

    fn replace(&self, agents: Result<KVec<Agent>>) {
        // Unregistering waits for `process_mad`, which takes the lock.
        let old = core::mem::replace(&mut *self.agents.lock(), agents);
        drop(old);
    }

    /// Why the last start failed. It also does if the MAD layer could not make QP0 and QP1.
    pub(super) fn status(&self) -> Result {
        let agents = self.agents.lock();
        Result::as_ref(&agents).map(|_| ()).map_err(|&error| error)
    }

    pub(super) fn send(
        &self,
        port: u32,
        gsi: bool,
        datagram: &MadBytes,
        lid: u16,
        service_level: u8,
    ) -> Result {
        let agents = self.agents.lock();
        let mut agents = agents.iter().flatten();
        let agent = agents.find(|agent| (agent.port, agent.gsi) == (port, gsi));
        agent.ok_or(ENODEV)?.send(datagram, lid, service_level)
    }
}
