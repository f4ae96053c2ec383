// SPDX-License-Identifier: GPL-2.0

//! Management datagrams that the device's own agents answer, and the traps that they send.

use super::{super::bindings, path::Path, Builder, Device, Provider};
use core::ptr::{self, NonNull};
use kernel::{
    error::{from_err_ptr, to_result},
    prelude::*,
    sync::{new_mutex, Mutex},
};

/// An InfiniBand management datagram.
pub(crate) type MadBytes = [u8; bindings::IB_MGMT_MAD_SIZE as usize];

/// Where a datagram came from.
pub(crate) struct MadSource {
    pub(crate) local_qp: u32,
    pub(crate) remote_qp: u32,
    /// Zero for a datagram that the device itself has made.
    pub(crate) source_lid: u16,
    pub(crate) service_level: u8,
    pub(crate) path_bits: u8,
    pub(crate) pkey_index: u16,
    /// The global route header, if the packet had one.
    pub(crate) grh: Option<[u8; 40]>,
}

/// A datagram to process.
pub(crate) struct MadRequest<'a> {
    pub(crate) port: u32,
    pub(crate) datagram: &'a MadBytes,
    /// `None` for a query of the kernel's own.
    pub(crate) source: Option<MadSource>,
    pub(crate) ignore_mkey: bool,
    pub(crate) ignore_bkey: bool,
}

/// What becomes of a datagram.
pub(crate) enum Verdict {
    /// It is for one of the kernel's agents.
    PassOn,
    Consumed,
    /// The reply has been written.
    Reply,
    /// It is to be sent, as it is, to QP1 or else QP0 at that address.
    Forward {
        lid: u16,
        service_level: u8,
        gsi: bool,
    },
}

/// The verb of the device's management agents.
pub(crate) trait MadOps: Provider {
    /// May sleep.
    fn process_mad(&self, request: &MadRequest<'_>, reply: &mut MadBytes) -> Result<Verdict>;
}

impl<T: MadOps> Builder<T> {
    /// Installs the verb of [`MadOps`].
    pub(crate) fn management(mut self) -> Self {
        self.ops().process_mad = Some(process_mad::<T>);
        self
    }
}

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
    /// `device` is registered, and stays so until the agent is dropped.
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

/// The agents that carry out [`Verdict::Forward`].
#[pin_data]
pub(super) struct Forwarders {
    #[pin]
    agents: Mutex<KVec<Agent>>,
}

impl Forwarders {
    pub(super) fn new() -> Result<Pin<KBox<Self>>> {
        KBox::pin_init(
            pin_init!(Self { agents <- new_mutex!(KVec::new()) }),
            GFP_KERNEL,
        )
    }

    /// Also fails if the MAD layer could not make QP0 and QP1, without which a port is useless.
    ///
    /// # Safety
    ///
    /// `device` is registered, and stays so until [`Self::stop`] has returned.
    pub(super) unsafe fn start(&self, device: *mut bindings::ib_device) -> Result {
        // SAFETY: The device is valid, and these fields no longer change.
        let (ports, wanted) =
            unsafe { ((*device).phys_port_cnt, (*device).ops.process_mad.is_some()) };
        let mut agents = KVec::new();
        for port in (1..=ports).filter(|_| wanted) {
            for gsi in [false, true] {
                // SAFETY: Guaranteed by the caller.
                agents.push(unsafe { Agent::new(device, port, gsi) }?, GFP_KERNEL)?;
            }
        }
        *self.agents.lock() = agents;
        Ok(())
    }

    pub(super) fn stop(&self) {
        // Unregistering waits for `process_mad`, which takes the lock.
        let agents = core::mem::take(&mut *self.agents.lock());
        drop(agents);
    }

    fn send(&self, request: &MadRequest<'_>, lid: u16, service_level: u8, gsi: bool) -> Result {
        let agents = self.agents.lock();
        let agent = agents
            .iter()
            .find(|agent| (agent.port, agent.gsi) == (request.port, gsi));
        agent
            .ok_or(ENODEV)?
            .send(request.datagram, lid, service_level)
    }
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn process_mad<T: MadOps>(
    device: *mut bindings::ib_device,
    flags: c_int,
    port: u32,
    completion: *const bindings::ib_wc,
    grh: *const bindings::ib_grh,
    datagram: *const bindings::ib_mad,
    reply: *mut bindings::ib_mad,
    _reply_size: *mut usize,
    _reply_pkey_index: *mut u16,
) -> c_int {
    // SAFETY: The core passes our device, two separate datagrams, and either no completion or a
    // valid one with its QP. A header is there if the completion says so.
    let (device, datagram, reply, source) = unsafe {
        let source = completion.as_ref().map(|completion| MadSource {
            local_qp: (*completion.qp).qp_num,
            remote_qp: completion.src_qp,
            source_lid: completion.slid as u16,
            service_level: completion.sl,
            path_bits: completion.dlid_path_bits,
            pkey_index: completion.pkey_index,
            grh: (completion.wc_flags as u32 & bindings::IB_WC_GRH != 0 && !grh.is_null())
                .then(|| grh.cast::<[u8; 40]>().read()),
        });
        (
            Device::<T>::from_raw(device),
            &*datagram.cast(),
            &mut *reply.cast(),
            source,
        )
    };
    let request = MadRequest {
        port,
        datagram,
        source,
        ignore_mkey: flags as u32 & bindings::IB_MAD_IGNORE_MKEY != 0,
        ignore_bkey: flags as u32 & bindings::IB_MAD_IGNORE_BKEY != 0,
    };

    let outcome = match device.provider().process_mad(&request, reply) {
        Err(_) => return bindings::IB_MAD_RESULT_FAILURE as c_int,
        Ok(Verdict::PassOn) => 0,
        Ok(Verdict::Consumed) => bindings::IB_MAD_RESULT_CONSUMED,
        Ok(Verdict::Reply) => bindings::IB_MAD_RESULT_REPLY,
        Ok(Verdict::Forward {
            lid,
            service_level,
            gsi,
        }) => {
            // Datagrams may be lost, and an agent repeats its trap until it is repressed.
            let _ = device.forwarders().send(&request, lid, service_level, gsi);
            bindings::IB_MAD_RESULT_CONSUMED
        }
    };
    (bindings::IB_MAD_RESULT_SUCCESS | outcome) as c_int
}
