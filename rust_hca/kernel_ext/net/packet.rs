// SPDX-License-Identifier: GPL-2.0

//! Packet buffers.

use crate::kernel_ext::bindings;
use core::{mem::ManuallyDrop, ptr::NonNull, slice};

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
    pub(super) fn from_parts(protocol: u16, tag: u16) -> Option<Self> {
        match protocol {
            ETH_P_8021Q => Some(Self::Customer(tag)),
            ETH_P_8021AD => Some(Self::Service(tag)),
            _ => None,
        }
    }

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
    /// Not zero.
    pub(crate) size: u16,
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

    /// The part that is in one piece, at the start.
    #[inline]
    pub(super) fn head(&self) -> &[u8] {
        let raw = self.as_raw();
        // SAFETY: These bytes are initialised. A clone that wants to change them copies them.
        unsafe { slice::from_raw_parts((*raw).data, ((*raw).len - (*raw).data_len) as usize) }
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
        // SAFETY: The packet is valid. Nothing here moves its data.
        let shared = unsafe { bindings::skb_shinfo(buffer.as_raw()) };
        Self { buffer, shared }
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

    /// All of the frame, gathered in `room` if need be. `None` if it is longer, or not readable.
    #[inline]
    pub(crate) fn contents<'a>(&'a self, room: &'a mut [u8]) -> Option<&'a [u8]> {
        let room = room.get_mut(..self.len())?;
        if self.head().len() == room.len() {
            return Some(self.head());
        }
        let (target, length) = (room.as_mut_ptr().cast(), room.len().try_into().ok()?);
        // SAFETY: The packet is valid, and `room` has `length` bytes.
        let failed = unsafe { bindings::skb_copy_bits(self.buffer.as_raw(), 0, target, length) };
        (failed == 0).then_some(room)
    }

    /// Whether the device is to fill in its TCP or UDP checksum.
    #[inline]
    pub(crate) fn needs_checksum(&self) -> bool {
        // SAFETY: The packet is valid.
        unsafe { bindings::skb_needs_checksum(self.buffer.as_raw()) }
    }

    /// Whether that checksum, and any segmentation, are of a packet inside VXLAN.
    #[inline]
    pub(crate) fn is_tunnelled(&self) -> bool {
        // SAFETY: The packet is valid.
        unsafe { bindings::skb_is_tunnelled(self.buffer.as_raw()) }
    }

    #[inline]
    pub(crate) fn vlan_tag(&self) -> Option<VlanTag> {
        // SAFETY: The packet is valid.
        let word = unsafe { bindings::skb_vlan(self.buffer.as_raw()) };
        VlanTag::from_parts((word >> 16) as u16, word as u16)
    }

    #[inline]
    pub(crate) fn segmentation(&self) -> Option<Segmentation> {
        const TCP: u32 = (bindings::SKB_GSO_TCPV4 | bindings::SKB_GSO_TCPV6) as u32;
        // SAFETY: The packet is valid, and one that TCP's segmentation is for has a TCP header.
        unsafe {
            let size = (*self.shared).gso_size;
            (size != 0 && (*self.shared).gso_type & TCP != 0).then(|| Segmentation {
                headers: bindings::skb_tcp_all_headers(self.buffer.as_raw()) as usize,
                size,
            })
        }
    }

    /// If its socket wants the time at which it is sent, promises that and returns true.
    pub(crate) fn promise_timestamp(&mut self) -> bool {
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
