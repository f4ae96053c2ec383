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

/// A shorter frame is seldom merged with others, and then a packet around its buffer costs least.
const MIN_FRAGMENT_SIZE: u32 = 256;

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
        let Some(packet) = frame.into_packet() else {
            return Fate::NoMemory;
        };
        let packet = packet.into_raw();
        // SAFETY: The packet is ours, and this is the NAPI's poll.
        unsafe {
            let (hash, kind, is_checked) = describe(packet, details);
            bindings::napi_receive(self.napi, packet, hash, kind, is_checked);
            Fate::passed(is_checked)
        }
    }

    #[inline(always)]
    pub(super) fn wants_fragment(&self, length: u32) -> bool {
        length >= MIN_FRAGMENT_SIZE && self.program.is_none()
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
        let (place, offset, size) = (buffers.place(entry), buffers.first.offset, buffers.size);
        let Some(&Some(Buffer { handle, .. })) = buffers.slots.get(place) else {
            return Fate::Invalid;
        };
        // SAFETY: By the contract. Unless it fails, the packet takes the buffer.
        unsafe {
            let packet = bindings::napi_get_frags(self.napi);
            if packet.is_null() {
                return Fate::NoMemory;
            }
            bindings::skb_set_rx_frag(packet, handle.as_ptr().byte_add(offset as usize), length, size, self.index);
            buffers.vacate(place);
            let (hash, kind, is_checked) = describe(packet, details);
            bindings::napi_receive_frag(self.napi, packet, hash, kind, is_checked);
            Fate::passed(is_checked)
        }
    }
}

/// Enters the details that few frames have, and returns the hash, its kind, and whether the
/// checksum is right.
///
/// # Safety
///
/// The packet is the caller's.
#[inline(always)]
unsafe fn describe(
    packet: *mut bindings::sk_buff,
    details: impl Details + Copy,
) -> (u32, bindings::pkt_hash_types, bool) {
    // SAFETY: By the contract.
    let checked = unsafe {
        if let Some((protocol, tag)) = details.vlan_tag().map(|tag| tag.into_parts()) {
            bindings::vlan_hwaccel_put_tag(packet, protocol.to_be(), tag);
        }
        if let Some(time) = details.nanoseconds() {
            bindings::skb_set_hardware_time(packet, time as i64);
        }
        let checked = details.checked();
        if checked == Checked::Both {
            bindings::skb_set_inner_verified(packet);
        }
        checked != Checked::None
    };
    match details.hash() {
        None => (0, bindings::pkt_hash_types_PKT_HASH_TYPE_NONE, checked),
        Some(hash) if checked => (hash, bindings::pkt_hash_types_PKT_HASH_TYPE_L4, true),
        Some(hash) => (hash, bindings::pkt_hash_types_PKT_HASH_TYPE_L3, false),
    }
}
