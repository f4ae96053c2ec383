// SPDX-License-Identifier: GPL-2.0

//! Where a received frame goes: to the stack, or wherever an XDP program says.

use super::{
    device::Allocation,
    incoming::{Checked, Details, Fate, Incoming},
    napi::Napi,
    outbox::Outbox,
    packet::SkBuff,
};
use crate::kernel_ext::bindings;
use core::ptr::NonNull;

/// Those of one queue, whose NAPI and device outlive this.
pub(super) struct Destinations {
    /// As of the last poll's start, and so valid only within that.
    pub(super) program: Option<NonNull<bindings::bpf_prog>>,
    pub(super) outbox: Outbox,
    has_redirected: bool,
    napi: *mut bindings::napi_struct,
    device: *mut bindings::net_device,
}

impl Destinations {
    pub(super) fn new(device: &Allocation, napi: &Napi, outbox: Outbox) -> Self {
        Self {
            program: None,
            outbox,
            has_redirected: false,
            napi: napi.as_raw(),
            device: device.as_raw(),
        }
    }

    /// Sends the redirected frames on their way.
    ///
    /// # Safety
    ///
    /// This ends the poll of the queue.
    #[inline]
    pub(super) unsafe fn flush(&mut self) {
        if core::mem::take(&mut self.has_redirected) {
            // SAFETY: By the contract.
            unsafe { bindings::xdp_do_flush() };
        }
    }

    /// # Safety
    ///
    /// This is the poll of the queue, and the frame is its own. Any program stays valid meanwhile, and
    /// the buffers suit it.
    #[inline(always)]
    pub(super) unsafe fn choose<const IN_PLACE: bool>(
        &mut self,
        mut frame: Incoming<'_, IN_PLACE>,
        details: &impl Details,
    ) -> Fate {
        if let Some(program) = self.program {
            // SAFETY: By the contract.
            unsafe {
                if frame.has_fragments() && !bindings::bpf_prog_has_frags(program.as_ptr()) {
                    return Fate::Invalid;
                }
                let action = frame.run(program, details);
                let (device, outbox) = (&self.device, &mut self.outbox);
                let fail = |fate| {
                    bindings::xdp_exception(*device, program.as_ptr(), action);
                    fate
                };
                match action {
                    bindings::XDP_PASS => (),
                    bindings::XDP_DROP => return Fate::Dropped,
                    bindings::XDP_TX => {
                        return match outbox.add(frame) {
                            true => Fate::Returned,
                            false => fail(Fate::OutboxFull),
                        }
                    }
                    bindings::XDP_REDIRECT => {
                        self.has_redirected = true;
                        return match frame.redirect(*device, program) {
                            true => Fate::Redirected,
                            false => fail(Fate::NotRedirected),
                        };
                    }
                    _ => return fail(Fate::Dropped),
                }
            }
        }
        let Some(packet) = frame.into_packet() else {
            return Fate::NoMemory;
        };
        self.deliver(packet, details);
        Fate::Passed
    }

    #[inline(always)]
    fn deliver(&self, packet: SkBuff, details: &impl Details) {
        let (hash, kind) = match details.hash() {
            Some((hash, true)) => (hash, bindings::pkt_hash_types_PKT_HASH_TYPE_L4),
            Some((hash, false)) => (hash, bindings::pkt_hash_types_PKT_HASH_TYPE_L3),
            None => (0, bindings::pkt_hash_types_PKT_HASH_TYPE_NONE),
        };
        let (packet, checked) = (packet.into_raw(), details.checked());
        // SAFETY: The packet is ours, and this is the NAPI's poll.
        unsafe {
            if checked == Checked::Both {
                bindings::skb_set_inner_verified(packet);
            }
            if let Some((protocol, tag)) = details.vlan_tag().map(|tag| tag.into_parts()) {
                bindings::vlan_hwaccel_put_tag(packet, protocol.to_be(), tag);
            }
            if let Some(time) = details.nanoseconds() {
                bindings::skb_set_hardware_time(packet, time as i64);
            }
            bindings::napi_receive(self.napi, packet, hash, kind, checked != Checked::None);
        }
    }
}
