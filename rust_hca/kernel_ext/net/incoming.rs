// SPDX-License-Identifier: GPL-2.0

//! A frame that has been received, as an XDP program and the stack see it.

use super::{
    buffers::{Buffer, Buffers, Source},
    packet::{fragments, SkBuff, VlanTag},
};
use crate::kernel_ext::bindings;
use core::{
    mem::{offset_of, size_of, ManuallyDrop},
    ptr::{self, NonNull},
};
use kernel::{build_assert::static_assert, dma::DmaAddress, prelude::*};

/// How many of a frame's TCP or UDP checksums the device has found right.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Checked {
    None,
    Outer,
    /// Also that of the packet in its tunnel.
    Both,
}

/// The headers that the device has found in a frame.
#[derive(Clone, Copy)]
pub(crate) struct Protocols {
    pub(crate) ipv4: bool,
    pub(crate) ipv6: bool,
    pub(crate) ipv6_extensions: bool,
    pub(crate) tcp: bool,
    pub(crate) udp: bool,
}

/// What the device says about a frame.
pub(crate) trait Details {
    /// The hash of the usual frame: it is [`Checked::Outer`], and has no tag and no time.
    fn usual_hash(&self) -> Option<u32>;
    fn checked(&self) -> Checked;
    /// It covers the ports if the checksum is checked.
    fn hash(&self) -> Option<u32>;
    fn protocols(&self) -> Protocols;
    /// The one that the device has stripped.
    fn vlan_tag(&self) -> Option<VlanTag>;
    fn nanoseconds(&self) -> Option<u64>;
}

/// What has become of a frame.
#[derive(Clone, Copy)]
pub(crate) enum Fate {
    PassedChecked,
    PassedUnchecked,
    /// It was for the stack.
    NoMemory,
    /// No frame of this queue can have its length.
    Invalid,
    Dropped,
    Redirected,
    NotRedirected,
    /// It waits in the outbox.
    Returned,
    OutboxFull,
}

impl Fate {
    #[inline(always)]
    pub(super) fn passed(is_checked: bool) -> Self {
        match is_checked {
            true => Self::PassedChecked,
            false => Self::PassedUnchecked,
        }
    }
}

/// What a program is given. A socket's buffer has room for the same.
#[repr(C)]
pub(super) struct Context {
    pub(super) buff: bindings::xdp_buff,
    /// Valid while the program runs.
    pub(super) details: Option<NonNull<dyn Details>>,
}

static_assert!(offset_of!(Context, details) == offset_of!(bindings::xdp_buff_xsk, cb));
static_assert!(size_of::<Context>() <= offset_of!(bindings::xdp_buff_xsk, dma));

impl Context {
    /// For the frames of one queue.
    pub(super) fn new(queue: *mut bindings::xdp_rxq_info, buffer_size: u32) -> Self {
        let mut buff = bindings::xdp_buff {
            rxq: queue,
            ..Default::default()
        };
        buff.__bindgen_anon_1.__bindgen_anon_1.frame_sz = buffer_size;
        Self {
            buff,
            details: None,
        }
    }
}

/// # Safety
///
/// `raw` is the caller's, and has no fragments.
#[inline(always)]
pub(super) unsafe fn clear_flags(raw: *mut bindings::xdp_buff) {
    // SAFETY: By the contract.
    unsafe { (*raw).__bindgen_anon_1.__bindgen_anon_1.flags = 0 };
}

/// Makes `raw` a frame of `length` bytes in one buffer.
///
/// # Safety
///
/// `raw` is the caller's, and its buffer has that range.
#[inline(always)]
unsafe fn set_range(raw: *mut bindings::xdp_buff, offset: u32, length: u32) {
    // SAFETY: By the contract.
    unsafe {
        let data = (*raw).data_hard_start.byte_add(offset as usize);
        ((*raw).data, (*raw).data_meta) = (data, data);
        (*raw).data_end = data.byte_add(length as usize);
        clear_flags(raw);
    }
}

/// Dropping it drops the frame.
///
/// # Invariants
///
/// `raw` starts a [`Context`], and describes a frame in buffers of `buffers`, the first of which is
/// `first`. If `IN_PLACE`, that is all, is part of a page, and is still in the slot at `place`.
/// Otherwise the frame owns its buffers. The queue's NAPI is being polled during `'a`.
pub(super) struct Incoming<'a, const IN_PLACE: bool> {
    raw: *mut bindings::xdp_buff,
    first: Buffer,
    place: usize,
    buffers: &'a mut Buffers,
}

impl<'a> Incoming<'a, true> {
    /// The usual frame, which costs nothing to drop: its buffer is posted again as it is.
    ///
    /// # Safety
    ///
    /// This is the poll, `context` is the queue's, and its buffers are pages that need no sync.
    /// `length` fits the first.
    #[inline(always)]
    pub(super) unsafe fn in_place(
        buffers: &'a mut Buffers,
        context: &'a mut Context,
        entry: usize,
        length: u32,
    ) -> Option<Self> {
        let place = buffers.place(entry);
        let first = (*buffers.slots.get(place)?)?;
        context.buff.data_hard_start = first.handle.as_ptr();
        let raw = ptr::from_mut(context).cast();
        // SAFETY: By the contract.
        unsafe { set_range(raw, buffers.first.offset, length) };
        Some(Self {
            raw,
            first,
            place,
            buffers,
        })
    }
}

impl<'a> Incoming<'a, false> {
    /// The usual frame of a socket: it needs no sync, and each entry has one buffer.
    ///
    /// # Safety
    ///
    /// This is the poll.
    #[inline(always)]
    pub(super) unsafe fn of_socket(
        buffers: &'a mut Buffers,
        entry: usize,
        length: u32,
    ) -> Option<Self> {
        if !(bindings::ETH_HLEN..=buffers.socket_limit).contains(&length) {
            return None;
        }
        let first = buffers.take(entry)?;
        let raw = first.handle.as_ptr().cast();
        // SAFETY: By what the limit stands for, the buffer is a socket's and has the range.
        unsafe { set_range(raw, buffers.first.offset, length) };
        Some(Self {
            raw,
            first,
            place: entry,
            buffers,
        })
    }

    /// Takes the buffers of `entry` that hold its `length` bytes. `None` if they cannot.
    ///
    /// # Safety
    ///
    /// This is the poll, and `context` is the queue's.
    #[inline(always)]
    pub(super) unsafe fn gather(
        buffers: &'a mut Buffers,
        context: &'a mut Context,
        entry: usize,
        length: u32,
    ) -> Option<Self> {
        let (place, window) = (buffers.place(entry), buffers.first);
        let (first, used) = (buffers.take(place)?, length.min(window.room));
        let raw = match buffers.source {
            Source::Socket(_) => first.handle.as_ptr().cast(),
            Source::Pages(_) => {
                context.buff.data_hard_start = first.handle.as_ptr();
                ptr::from_mut(context).cast()
            }
        };
        // SAFETY: The buffer is ours now, and has the window.
        unsafe {
            buffers.sync(first.address.wrapping_add(window.offset.into()), used, true);
            set_range(raw, window.offset, used);
        }
        let mut frame = Self {
            raw,
            first,
            place,
            buffers,
        };
        if used < length {
            frame.add_fragments(length - used)?;
        }
        Some(frame)
    }

    fn add_fragments(&mut self, mut missing: u32) -> Option<()> {
        let window = self.buffers.later;
        for part in 1..self.buffers.per_frame {
            let (buffer, used) = (
                self.buffers.take(self.place + part)?,
                missing.min(window.room),
            );
            let handle = buffer.handle.as_ptr();
            // SAFETY: The buffer is ours and has the window. With more than one to a frame, the
            // first has room for their list. The frame takes the buffer if it says so.
            unsafe {
                self.buffers
                    .sync(buffer.address + DmaAddress::from(window.offset), used, true);
                let is_added = match self.buffers.source {
                    Source::Pages(_) => bindings::xdp_buff_add_buffer(self.raw, handle, used),
                    // The frame has this one already.
                    Source::Socket(_) if handle.cast() == self.raw => return None,
                    Source::Socket(_) => {
                        set_range(handle.cast(), window.offset, used);
                        bindings::xsk_buff_add_frag(self.raw, handle.cast())
                    }
                };
                if !is_added {
                    self.buffers.recycle(buffer);
                    return None;
                }
            }
            missing -= used;
            if missing == 0 {
                return Some(());
            }
        }
        None
    }
}

impl<const IN_PLACE: bool> Incoming<'_, IN_PLACE> {
    #[inline(always)]
    pub(super) fn has_fragments(&self) -> bool {
        // SAFETY: The frame is valid.
        let flags = unsafe { (*self.raw).__bindgen_anon_1.__bindgen_anon_1.flags };
        // A program cannot add a buffer.
        !IN_PLACE && flags & bindings::XDP_BUFF_HAS_FRAGS != 0
    }

    #[inline(always)]
    pub(super) fn most_buffers(&self) -> usize {
        match self.has_fragments() {
            true => self.buffers.per_frame,
            false => 1,
        }
    }

    #[inline(always)]
    fn is_of_socket(&self) -> bool {
        !IN_PLACE && self.buffers.socket().is_some()
    }

    /// For a frame whose buffers something else has taken.
    #[inline(always)]
    fn give_up(self) {
        let this = &mut *ManuallyDrop::new(self);
        if IN_PLACE {
            // SAFETY: By the invariants, there is such a slot.
            unsafe { this.buffers.vacate(this.place) };
        }
    }

    /// # Safety
    ///
    /// The program is valid and attached to the device, and takes fragments if the frame has any.
    /// The queue's buffers are laid out for XDP.
    #[inline(always)]
    pub(super) unsafe fn run(
        &mut self,
        program: NonNull<bindings::bpf_prog>,
        details: &dyn Details,
    ) -> u32 {
        // SAFETY: By the invariants and the contract. Only the program reads the pointer, so its
        // lifetime may be forgotten.
        unsafe {
            let details = core::mem::transmute::<NonNull<dyn Details + '_>, NonNull<dyn Details>>(
                details.into(),
            );
            (*self.raw.cast::<Context>()).details = Some(details);
            bindings::bpf_prog_run_xdp(program.as_ptr(), self.raw)
        }
    }

    /// Does what the program has asked for. `xdp_do_flush()` must follow within the poll.
    ///
    /// # Safety
    ///
    /// `program` has just run on the frame, and returned `XDP_REDIRECT`.
    #[inline(always)]
    pub(super) unsafe fn redirect(
        self,
        device: *mut bindings::net_device,
        program: NonNull<bindings::bpf_prog>,
    ) -> bool {
        // SAFETY: By the contract. Unless it fails, it takes the buffers.
        let error = unsafe { bindings::xdp_do_redirect(device, self.raw, program.as_ptr()) };
        let is_taken = error == 0;
        if is_taken {
            self.give_up();
        }
        is_taken
    }

    /// Makes a packet of it. A socket's frame is copied.
    #[inline(always)]
    pub(super) fn into_packet(self) -> Option<SkBuff> {
        // SAFETY: By the invariants, and the frame has an Ethernet header, which a program cannot
        // take away. Unless they fail, both functions dispose of the buffers.
        let packet = unsafe {
            SkBuff::from_raw(match self.is_of_socket() {
                true => bindings::xsk_buff_to_skb(self.raw),
                false => bindings::xdp_build_skb_from_buff(self.raw),
            })?
        };
        self.give_up();
        Some(packet)
    }

    /// Gives `take` each buffer in turn, with the address and the length of its data, which the
    /// device may then read. They are no more than the frame came with.
    #[inline(always)]
    pub(super) fn into_buffers(self, mut take: impl FnMut(Buffer, DmaAddress, u32)) {
        let mut hand_over = |buffer: Buffer, start: *mut c_void, data: *mut c_void, length| {
            let offset = data.addr().wrapping_sub(start.addr());
            let address = buffer.address.wrapping_add(offset as DmaAddress);
            if !IN_PLACE {
                // SAFETY: A program keeps its data within the buffer.
                unsafe { self.buffers.sync(address, length, false) };
            }
            take(buffer, address, length);
        };
        // SAFETY: By the invariants, the frame and its fragments are valid and of this source. A
        // fragment of a page lies within one buffer, which is aligned to its size.
        unsafe {
            let range = |raw: *mut bindings::xdp_buff| {
                let length = (*raw).data_end.addr().wrapping_sub((*raw).data.addr());
                ((*raw).data_hard_start, (*raw).data, length as u32)
            };
            let (start, data, length) = range(self.raw);
            hand_over(self.first, start, data, length);
            if self.has_fragments() && self.is_of_socket() {
                while let Some(raw) = NonNull::new(bindings::xsk_buff_get_frag(self.raw)) {
                    let (start, data, length) = range(raw.as_ptr());
                    hand_over(Buffer::of_socket(raw), start, data, length);
                }
            } else if self.has_fragments() {
                for fragment in fragments(bindings::xdp_buff_shinfo(self.raw)) {
                    let data = bindings::skb_frag_address(fragment);
                    let start =
                        data.map_addr(|address| address & !(self.buffers.size as usize - 1));
                    let buffer = Buffer {
                        handle: NonNull::new_unchecked(start),
                        address: bindings::page_pool_dma_address(start),
                    };
                    hand_over(buffer, start, data, fragment.len);
                }
            }
        }
        self.give_up();
    }
}

impl<const IN_PLACE: bool> Drop for Incoming<'_, IN_PLACE> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: By the invariants. A failed redirect may have freed a socket's buffer already,
        // which its pool notices as long as the buffer goes back there.
        unsafe {
            match self.is_of_socket() {
                _ if IN_PLACE => (),
                true => bindings::xsk_buff_free(self.raw),
                false if self.has_fragments() => bindings::xdp_return_buff(self.raw),
                false => self.buffers.recycle(self.first),
            }
        }
    }
}
