// SPDX-License-Identifier: GPL-2.0

//! Packet buffers.

use crate::kernel_ext::{bindings, hint::cold_path};
use core::{mem::ManuallyDrop, num::NonZero, ptr::NonNull, slice};
use kernel::ffi::c_uint;

const ETH_P_8021Q: u16 = bindings::ETH_P_8021Q as u16;
const ETH_P_8021AD: u16 = bindings::ETH_P_8021AD as u16;

/// A tag that is kept beside the frame, with its priority and id.
#[derive(Clone, Copy)]
pub(crate) enum VlanTag {
    /// 802.1Q.
    Customer(u16),
    /// 802.1ad.
    Service(u16),
}

impl VlanTag {
    #[inline]
    pub(super) fn from_parts(protocol: u16, tag: u16) -> Option<Self> {
        match protocol {
            ETH_P_8021Q => Some(Self::Customer(tag)),
            ETH_P_8021AD => Some(Self::Service(tag)),
            _ => None,
        }
    }

    #[inline]
    pub(super) fn into_parts(self) -> (u16, u16) {
        match self {
            Self::Customer(tag) => (ETH_P_8021Q, tag),
            Self::Service(tag) => (ETH_P_8021AD, tag),
        }
    }
}

/// How a TCP packet is to be cut up.
#[derive(Clone, Copy)]
pub(crate) struct Segmentation {
    /// The bytes that go before each segment.
    pub(crate) headers: usize,
    pub(crate) size: NonZero<u16>,
}

/// A reference to an `sk_buff`. Dropping it counts as dropping the packet.
pub(super) struct SkBuff(NonNull<bindings::sk_buff>);

// SAFETY: A packet may be used and freed on any thread.
unsafe impl Send for SkBuff {}

impl SkBuff {
    /// # Safety
    ///
    /// `raw` is null, or a reference that the caller gives up.
    #[inline]
    pub(super) unsafe fn from_raw(raw: *mut bindings::sk_buff) -> Option<Self> {
        NonNull::new(raw).map(Self)
    }

    /// # Safety
    ///
    /// `raw` is a reference that the caller gives up.
    #[inline]
    pub(super) unsafe fn from_valid(raw: *mut bindings::sk_buff) -> Self {
        // SAFETY: By the contract.
        Self(unsafe { NonNull::new_unchecked(raw) })
    }

    #[inline]
    pub(super) fn as_raw(&self) -> *mut bindings::sk_buff {
        self.0.as_ptr()
    }

    #[inline]
    pub(super) fn into_raw(self) -> *mut bindings::sk_buff {
        ManuallyDrop::new(self).as_raw()
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        // SAFETY: The packet is valid.
        unsafe { (*self.as_raw()).len as usize }
    }

    /// This is `skb_shinfo()` where pointers have 64 bits, and does not compile elsewhere.
    #[inline]
    pub(super) fn shared(&self) -> *mut bindings::skb_shared_info {
        let raw = self.as_raw();
        // SAFETY: The packet is valid, and its shared part lies at the end of its head.
        unsafe {
            let end: c_uint = (*raw).end;
            (*raw).head.add(end as usize).cast()
        }
    }

    /// Whether TCP's segmentation is for it.
    #[inline(always)]
    pub(super) fn is_to_be_segmented(&self) -> bool {
        const TCP: u32 = (bindings::SKB_GSO_TCPV4 | bindings::SKB_GSO_TCPV6) as u32;
        let shared = self.shared();
        // SAFETY: The packet is valid.
        unsafe { (*shared).gso_size != 0 && (*shared).gso_type & TCP != 0 }
    }

    /// The part that is in one piece, at the start.
    #[inline]
    pub(super) fn head(&self) -> &[u8] {
        let raw = self.as_raw();
        // SAFETY: These bytes are initialised. A clone that wants to change them copies them.
        unsafe {
            slice::from_raw_parts(
                (*raw).data,
                (*raw).len.wrapping_sub((*raw).data_len) as usize,
            )
        }
    }
}

impl Drop for SkBuff {
    fn drop(&mut self) {
        // SAFETY: The reference is ours, and this works in any context.
        unsafe { bindings::dev_kfree_skb_any(self.as_raw()) };
    }
}

/// A frame that the stack wants sent.
pub(crate) struct Outgoing {
    pub(super) buffer: SkBuff,
    pub(super) shared: *mut bindings::skb_shared_info,
}

impl Outgoing {
    #[inline]
    pub(super) fn new(buffer: SkBuff) -> Self {
        // Nothing here moves its data.
        let shared = buffer.shared();
        Self { buffer, shared }
    }

    /// # Safety
    ///
    /// It [is to be segmented](SkBuff::is_to_be_segmented), and so has a TCP header and a
    /// size.
    #[inline(always)]
    pub(super) unsafe fn segmentation(&self) -> Segmentation {
        // SAFETY: By the contract, and the packet is valid.
        unsafe {
            Segmentation {
                headers: bindings::skb_tcp_all_headers(self.buffer.as_raw()) as usize,
                size: NonZero::new_unchecked((*self.shared).gso_size),
            }
        }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.buffer.len()
    }

    /// The part that is in one piece, at the start.
    #[inline]
    pub(crate) fn head(&self) -> &[u8] {
        self.buffer.head()
    }

    #[inline]
    pub(crate) fn is_in_one_piece(&self) -> bool {
        // SAFETY: The packet is valid.
        unsafe { (*self.buffer.as_raw()).data_len == 0 }
    }

    /// A copy of all of the frame. `None` if it is longer than `room`, or not readable.
    pub(crate) fn gather<'a>(&self, room: &'a mut [u8]) -> Option<&'a [u8]> {
        let room = room.get_mut(..self.len())?;
        let (target, length) = (room.as_mut_ptr().cast(), room.len().try_into().ok()?);
        // SAFETY: The packet is valid, and `room` has `length` bytes.
        let failed = unsafe { bindings::skb_copy_bits(self.buffer.as_raw(), 0, target, length) };
        (failed == 0).then_some(room)
    }

    /// Whether the device is to fill in its TCP or UDP checksum.
    #[inline]
    pub(crate) fn needs_checksum(&self) -> bool {
        // SAFETY: The packet is valid, and both members of the union are these fields.
        let summed = unsafe {
            (*self.buffer.as_raw())
                .__bindgen_anon_4
                .headers
                .as_ref()
                .ip_summed()
        };
        u32::from(summed) == bindings::CHECKSUM_PARTIAL
    }

    /// Whether that checksum, and any segmentation, are of a packet inside VXLAN.
    #[inline]
    pub(crate) fn is_tunnelled(&self) -> bool {
        // SAFETY: The packet is valid.
        unsafe { bindings::skb_is_tunnelled(self.buffer.as_raw()) }
    }

    /// Its protocol, which is zero without a tag, and the tag.
    #[inline]
    fn vlan_fields(&self) -> [u16; 2] {
        [
            bindings::SKB_VLAN_PROTO_OFFSET,
            bindings::SKB_VLAN_TCI_OFFSET,
        ]
        .map(|offset| {
            // SAFETY: The packet is valid, and both offsets are those of 16-bit fields of it.
            unsafe { *self.buffer.as_raw().byte_add(offset as usize).cast::<u16>() }
        })
    }

    #[inline]
    pub(crate) fn has_vlan_tag(&self) -> bool {
        self.vlan_fields()[0] != 0
    }

    #[inline]
    pub(crate) fn vlan_tag(&self) -> Option<VlanTag> {
        let [protocol, tag] = self.vlan_fields();
        VlanTag::from_parts(u16::from_be(protocol), tag)
    }

    /// If its socket wants the time at which it is sent, promises that and returns true.
    pub(super) fn promise_timestamp(&mut self) -> bool {
        // SAFETY: The packet is valid, and these flags are the sending driver's to change.
        unsafe {
            let wants = u32::from((*self.shared).tx_flags)
                & (bindings::SKBTX_HW_TSTAMP_NOBPF | bindings::SKBTX_BPF)
                != 0;
            if wants {
                (*self.shared).tx_flags |= bindings::SKBTX_IN_PROGRESS as u8;
            }
            wants
        }
    }
}

/// The memory that a packet's or an XDP frame's shared part lists.
///
/// # Safety
///
/// `shared` is valid, and its list is in use and does not change during `'a`.
#[inline]
pub(super) unsafe fn fragments<'a>(
    shared: *const bindings::skb_shared_info,
) -> &'a [bindings::skb_frag_t] {
    // SAFETY: By the contract.
    unsafe {
        slice::from_raw_parts(
            (&raw const (*shared).frags).cast(),
            (*shared).nr_frags.into(),
        )
    }
}

/// A frame that an XDP program has redirected to the device.
///
/// It must not be dropped with interrupts off, and a driver has none then.
pub(crate) struct Forwarded(NonNull<bindings::xdp_frame>);

// SAFETY: A frame may be used and freed on any thread.
unsafe impl Send for Forwarded {}

impl Forwarded {
    /// # Safety
    ///
    /// `raw` is null, or a frame that the caller gives up.
    pub(super) unsafe fn from_raw(raw: *mut bindings::xdp_frame) -> Option<Self> {
        NonNull::new(raw).map(Self)
    }

    pub(super) fn head(&self) -> &[u8] {
        let raw = self.0.as_ptr();
        // SAFETY: The frame is ours, and these bytes are initialised.
        unsafe { slice::from_raw_parts((*raw).data.cast(), (*raw).len as usize) }
    }

    pub(super) fn fragments(&self) -> &[bindings::skb_frag_t] {
        let raw = self.0.as_ptr();
        // SAFETY: The frame is ours, and the flag says that its list is in use.
        unsafe {
            match (*raw).flags & bindings::XDP_BUFF_HAS_FRAGS {
                0 => &[],
                _ => fragments(bindings::xdp_frame_shinfo(raw)),
            }
        }
    }

    pub(crate) fn len(&self) -> usize {
        let later = self
            .fragments()
            .iter()
            .map(|fragment| fragment.len as usize);
        self.head().len() + later.sum::<usize>()
    }
}

impl Drop for Forwarded {
    fn drop(&mut self) {
        // SAFETY: The frame is ours.
        unsafe { bindings::xdp_return_frame(self.0.as_ptr()) };
    }
}

/// Frames that wait to be freed, linked through a field that only CPU maps use.
#[derive(Default)]
pub(super) struct SpentFrames(Option<Forwarded>);

impl SpentFrames {
    pub(super) fn push(&mut self, frame: Forwarded) {
        let next = self.0.take().map(ManuallyDrop::new);
        let next = next.map_or(core::ptr::null_mut(), |next| next.0.as_ptr());
        // SAFETY: The frame is ours, and freeing it does not read the field.
        unsafe { (*frame.0.as_ptr()).dev_rx = next.cast() };
        self.0 = Some(frame);
    }

    #[inline]
    pub(super) fn free(&mut self) {
        if self.0.is_some() {
            cold_path();
            self.free_some();
        }
    }

    #[inline(never)]
    fn free_some(&mut self) {
        while let Some(frame) = self.0.take() {
            // SAFETY: `push` has put the next frame there, or null.
            self.0 = unsafe { Forwarded::from_raw((*frame.0.as_ptr()).dev_rx.cast()) };
        }
    }
}

impl Drop for SpentFrames {
    fn drop(&mut self) {
        self.free();
    }
}
