// SPDX-License-Identifier: GPL-2.0

//! Where a received frame goes: to the stack, or wherever an XDP program says.

use super::{
    buffers::{Buffer, Buffers},
    device::Allocation,
    incoming::{Checked, Details, Fate, Incoming},
    napi::Napi,
    outbox::Outbox,
};
use crate::kernel_ext::bindings;
use core::ptr::NonNull;

/// Those of one queue, whose NAPI and device outlive this.
pub(super) struct Destinations {
    /// As of the last poll's start, and so valid only within that.
    pub(super) program: Option<NonNull<bindings::bpf_prog>>,
    pub(super) outbox: Outbox,
    has_redirected: bool,
    index: u16,
    napi: *mut bindings::napi_struct,
    device: *mut bindings::net_device,
}

impl Destinations {
    pub(super) fn new(device: &Allocation, napi: &Napi, index: u16, outbox: Outbox) -> Self {
        Self {
            program: None,
            outbox,
            has_redirected: false,
            index,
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
        details: impl Details + Copy,
    ) -> Fate {
        if let Some(program) = self.program {
            // SAFETY: By the contract.
            unsafe {
                if frame.has_fragments() && !bindings::bpf_prog_has_frags(program.as_ptr()) {
                    return Fate::Invalid;
                }
                let action = frame.run(program, &{ details });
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
        // SAFETY: By the contract.
        unsafe { self.pass(frame, details) }
    }

    /// Gives the stack a frame.
    ///
    /// # Safety
    ///
    /// This is the poll of the queue, and the frame is its own.
    #[inline(always)]
    pub(super) unsafe fn pass<const IN_PLACE: bool>(
        &self,
        frame: Incoming<'_, IN_PLACE>,
        details: impl Details + Copy,
    ) -> Fate {
        let Some(packet) = frame.into_packet() else {
            return Fate::NoMemory;
        };
        let packet = packet.into_raw();
        // SAFETY: The packet is ours, and this is the NAPI's poll.
        unsafe {
            if let Some(hash) = details.usual_hash() {
                bindings::napi_receive_verified_flow(self.napi, packet, hash);
                return Fate::PassedChecked;
            }
            let is_checked = describe_any(packet, details);
            bindings::napi_gro_receive(self.napi, packet);
            Fate::passed(is_checked)
        }
    }

    /// Gives the stack a frame without making a packet for each, since GRO has one to spare.
    ///
    /// # Safety
    ///
    /// This is the poll of the queue, whose `buffers` are pages that need no sync. `length` fits
    /// the first, and is that of an Ethernet header at least.
    #[inline(always)]
    pub(super) unsafe fn pass_fragment(
        &self,
        buffers: &mut Buffers,
        entry: usize,
        length: u32,
        details: impl Details + Copy,
    ) -> Fate {
        // SAFETY: This is the poll. A packet that stays empty serves the next frame.
        let packet = unsafe { bindings::napi_get_frags(self.napi) };
        if packet.is_null() {
            return Fate::NoMemory;
        }
        let Some(Buffer { handle, .. }) = buffers.take(buffers.place(entry)) else {
            return Fate::Invalid;
        };
        // SAFETY: By the contract. The packet is ours, and takes the buffer.
        unsafe {
            let is_checked = describe(packet, details);
            let data = handle.as_ptr().byte_add(buffers.first.offset as usize);
            bindings::napi_receive_frag(self.napi, packet, data, length, buffers.size, self.index);
            Fate::passed(is_checked)
        }
    }
}

/// Enters the details, and returns whether the checksum is right.
///
/// # Safety
///
/// The packet is the caller's.
#[inline(always)]
unsafe fn describe(packet: *mut bindings::sk_buff, details: impl Details + Copy) -> bool {
    // SAFETY: By the contract.
    unsafe {
        let Some(hash) = details.usual_hash() else {
            return describe_any(packet, details);
        };
        bindings::skb_set_verified_flow(packet, hash);
    }
    true
}

/// # Safety
///
/// As for [`describe`].
#[cold]
#[inline(never)]
unsafe fn describe_any(packet: *mut bindings::sk_buff, details: impl Details + Copy) -> bool {
    const NO_HASH: bindings::pkt_hash_types = bindings::pkt_hash_types_PKT_HASH_TYPE_NONE;
    const OF_ADDRESSES: bindings::pkt_hash_types = bindings::pkt_hash_types_PKT_HASH_TYPE_L3;
    // SAFETY: By the contract.
    unsafe {
        if let Some((protocol, tag)) = details.vlan_tag().map(|tag| tag.into_parts()) {
            bindings::vlan_hwaccel_put_tag(packet, protocol.to_be(), tag);
        }
        if let Some(time) = details.nanoseconds() {
            bindings::skb_set_hardware_time(packet, time as i64);
        }
        let checked = details.checked();
        let is_checked = checked != Checked::None;
        match details.hash() {
            Some(hash) if is_checked => bindings::skb_set_verified_flow(packet, hash),
            Some(hash) => bindings::skb_set_hash_and_checksum(packet, hash, OF_ADDRESSES, false),
            None => bindings::skb_set_hash_and_checksum(packet, 0, NO_HASH, is_checked),
        }
        if checked == Checked::Both {
            bindings::skb_set_inner_verified(packet);
        }
        is_checked
    }
}
