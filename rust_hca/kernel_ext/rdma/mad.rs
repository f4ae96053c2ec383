// SPDX-License-Identifier: GPL-2.0

//! Management datagrams that the device's own agents answer, and the traps that they send.

use super::{super::bindings, Builder, Device, Provider};
use kernel::prelude::*;

pub(crate) use super::forwarders::MadBytes;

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
    /// It is to be sent, as it is, to QP1 or else QP0 at that address. One with a directed route
    /// is dropped.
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

    let disposal = match device.provider().process_mad(&request, reply) {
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
            let forwarders = device.forwarders();
            let _ = forwarders.send(port, gsi, datagram, lid, service_level);
            bindings::IB_MAD_RESULT_CONSUMED
        }
    };
    (bindings::IB_MAD_RESULT_SUCCESS | disposal) as c_int
}
