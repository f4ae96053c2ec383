// SPDX-License-Identifier: GPL-2.0

//! A receive queue: its buffers, and the way from those to the stack.

use super::{
    dim::{Dim, Tuned},
    napi::{Napi, Poll, Trigger},
    packet::{SkBuff, VlanTag},
    page_pool::{Buffer, OwnedPool, PagePool},
    Locked, Operations,
};
use crate::kernel_ext::{bindings, irq::with_soft_interrupts_after, ordering::InlineAtomic};
use core::{cell::UnsafeCell, mem};
use kernel::{prelude::*, sync::atomic::Atomic};

/// A driver's receive queue. It is dropped before its reader, and must take the buffers from the
/// device.
pub(crate) trait Receive: Send + Sync + Sized + 'static {
    /// The state that only [`Self::poll`] has.
    type Reader: Send;

    /// Takes up to `budget` completions, and returns how many. Must not sleep.
    fn poll(&self, reader: &mut Self::Reader, queue: &mut Receiving<'_>, budget: u32) -> u32;

    /// Asks for a pull of the [`Trigger`] once there is a completion, or if there is one already.
    fn arm(&self);

    /// Whether [`Self::adapt`] is wanted.
    fn is_adaptive(&self) -> bool;

    /// Takes the interrupt delay that suits the present traffic. May sleep, but not for the RTNL.
    fn adapt(&self, microseconds: u16);
}

/// What dynamic moderation goes by.
#[derive(Default)]
struct Totals {
    events: u16,
    packets: u64,
    bytes: u64,
}

pub(super) struct Core<R: Receive> {
    // In the order of teardown.
    dim: Dim,
    driver: R,
    /// The poll's.
    state: UnsafeCell<(R::Reader, Totals)>,
    pool: OwnedPool,
    pub(super) napi: Napi,
    index: Atomic<u32>,
}

// SAFETY: The pool and the moderation may be used from any thread.
unsafe impl<R: Receive> Send for Core<R> {}
// SAFETY: Only the poll uses those, and `state`.
unsafe impl<R: Receive> Sync for Core<R> {}

/// A receive queue that [`Locked::run`](super::Locked::run) can start. Dropping it sleeps.
pub(crate) struct ReceiveQueue<R: Receive>(pub(super) KBox<Core<R>>);

impl<R: Receive> ReceiveQueue<R> {
    /// A queue that keeps about so many `buffers` of `buffer_size` bytes, a power of two of at most
    /// a page. The driver's part comes from `build`.
    pub(crate) fn new<T: Operations>(
        device: &Locked<'_, T>,
        (buffers, buffer_size): (u32, u32),
        interrupt: Option<u32>,
        build: impl FnOnce(Trigger, &mut PagePool<'_>) -> Result<(R, R::Reader)>,
    ) -> Result<Self> {
        // A pool may linger, and only an unregistration makes it forget its device.
        if !device.is_registered() {
            return Err(ENODEV);
        }
        let memory = KBox::new_uninit(GFP_KERNEL)?;
        let dim = Dim::new::<Core<R>>()?;
        let napi = Napi::new::<Core<R>>(device.allocation(), interrupt)?;
        // SAFETY: The device is registered and locked. The pool is dropped first, here and in `Core`.
        let pool = unsafe { OwnedPool::new(device.allocation(), &napi, buffers, buffer_size) }?;
        // SAFETY: The NAPI is disabled, and this may sleep.
        let mut pages = unsafe { pool.borrow(bindings::GFP_KERNEL | bindings::__GFP_NOWARN) };
        let (driver, reader) = build(napi.trigger(), &mut pages)?;
        let core = Core {
            dim,
            driver,
            state: UnsafeCell::new((reader, Totals::default())),
            pool,
            napi,
            index: Atomic::new(0),
        };
        let core = KBox::write(memory, core);
        // SAFETY: The moderation is new, and is part of the box, out of which nothing is moved.
        unsafe { core.dim.aim(&*core) };
        Ok(Self(core))
    }

    pub(crate) fn driver(&self) -> &R {
        &self.0.driver
    }

    /// Has the queue polled, with or without a completion. May sleep.
    pub(crate) fn poll_soon(&self) {
        with_soft_interrupts_after(|| self.0.napi.trigger().pull());
    }
}

impl<R: Receive> Core<R> {
    pub(super) fn set_index(&self, index: u32) {
        self.index.store_release(index);
    }
}

impl<R: Receive> Tuned for Core<R> {
    fn tune(&self, microseconds: u16) {
        self.driver.adapt(microseconds);
    }
}

impl<R: Receive> Poll for Core<R> {
    unsafe fn poll(&self, budget: u32) -> u32 {
        // Netpoll may have interrupts off, which a page pool does not allow.
        if budget == 0 {
            return 0;
        }
        // SAFETY: This is the poll.
        let ((reader, totals), pool) = unsafe {
            let flags = bindings::GFP_ATOMIC | bindings::__GFP_NOWARN;
            (&mut *self.state.get(), self.pool.borrow(flags))
        };
        let mut queue = Receiving {
            pool,
            napi: &self.napi,
            index: self.index.load_acquire() as u16,
            totals,
        };
        let work = self.driver.poll(reader, &mut queue, budget);
        if work < budget && self.driver.is_adaptive() {
            totals.events = totals.events.wrapping_add(1);
            // SAFETY: It was aimed in `ReceiveQueue::new`, and this is the poll.
            unsafe { self.dim.sample(totals.events, totals.packets, totals.bytes) };
        }
        work
    }

    fn arm(&self) {
        self.driver.arm();
    }
}

/// The right to hand frames to the stack.
///
/// # Invariants
///
/// `napi` is being polled on this thread, with a budget, during `'a`.
pub(crate) struct Receiving<'a> {
    pool: PagePool<'a>,
    napi: &'a Napi,
    index: u16,
    totals: &'a mut Totals,
}

impl<'a> Receiving<'a> {
    #[inline]
    pub(crate) fn pool(&mut self) -> &mut PagePool<'a> {
        &mut self.pool
    }

    /// Makes a frame of the `length` bytes that the device has written to `buffers`, and takes the
    /// buffers that it needs. `EINVAL` if they do not hold so many, or that is no Ethernet frame.
    #[inline]
    pub(crate) fn assemble<'b>(
        &'b mut self,
        buffers: &mut [Option<Buffer>],
        length: u32,
    ) -> Result<Incoming<'b, 'a>> {
        let (first, later) = buffers.split_first_mut().ok_or(EINVAL)?;
        if length < bindings::ETH_HLEN || later.len() > bindings::CONFIG_MAX_SKB_FRAGS as usize {
            return Err(EINVAL);
        }
        // Returns the start and the length of what a buffer holds of the frame.
        let mut rest = length;
        let mut claim = |buffer: &Buffer, is_first| {
            let (offset, room) = buffer.data(is_first);
            let used = room.min(rest);
            // SAFETY: The range is in the buffer.
            unsafe { bindings::page_pool_sync_for_cpu(buffer.page.as_ptr(), offset, used) };
            rest -= used;
            (offset, used, rest)
        };

        let head = first.as_ref().ok_or(EINVAL)?;
        let (_, used, mut missing) = claim(head, true);
        // SAFETY: By the invariants, this is a NAPI's poll, and the buffer has the room that a
        // packet needs around its data. The packet takes the buffer, and gives it back to its pool.
        let packet = unsafe {
            let start = bindings::page_address(head.page.as_ptr()).byte_add(head.offset as usize);
            let packet =
                SkBuff::from_raw(bindings::napi_build_skb(start, head.size)).ok_or(ENOMEM)?;
            mem::forget(first.take());
            bindings::skb_mark_for_recycle(packet.as_raw());
            bindings::skb_reserve(packet.as_raw(), Buffer::HEADROOM as c_int);
            bindings::skb_put(packet.as_raw(), used);
            packet
        };

        let mut later = later.iter_mut();
        while missing > 0 {
            let buffer = later.next().and_then(Option::take).ok_or(EINVAL)?;
            let (offset, used);
            (offset, used, missing) = claim(&buffer, false);
            let (page, offset, used) = (buffer.page.as_ptr(), offset as c_int, used as c_int);
            // SAFETY: The packet has room for the fragment, as checked above, and takes the buffer.
            unsafe { bindings::skb_add_rx_page(packet.as_raw(), page, offset, used, buffer.size) };
            mem::forget(buffer);
        }
        Ok(Incoming {
            packet,
            queue: self,
        })
    }
}

/// A frame that has been received. Its head has the Ethernet header.
pub(crate) struct Incoming<'b, 'a> {
    packet: SkBuff,
    queue: &'b mut Receiving<'a>,
}

impl Incoming<'_, '_> {
    /// What the first buffer holds.
    #[inline]
    pub(crate) fn head(&self) -> &[u8] {
        self.packet.head()
    }

    /// For a packet whose TCP or UDP checksum the device has found right.
    #[inline]
    pub(crate) fn set_verified(&mut self) {
        // SAFETY: The packet is ours.
        unsafe { bindings::skb_set_verified(self.packet.as_raw()) };
    }

    /// After [`Self::set_verified`], if the same holds for the packet inside its tunnel.
    pub(crate) fn set_inner_verified(&mut self) {
        // SAFETY: The packet is ours.
        unsafe { bindings::skb_set_inner_verified(self.packet.as_raw()) };
    }

    #[inline]
    pub(crate) fn set_hash(&mut self, hash: u32, covers_ports: bool) {
        let kind = match covers_ports {
            true => bindings::pkt_hash_types_PKT_HASH_TYPE_L4,
            false => bindings::pkt_hash_types_PKT_HASH_TYPE_L3,
        };
        // SAFETY: The packet is ours.
        unsafe { bindings::skb_set_hash(self.packet.as_raw(), hash, kind) };
    }

    /// For the tag that the device has stripped.
    #[inline]
    pub(crate) fn set_vlan_tag(&mut self, tag: VlanTag) {
        let (protocol, tag) = tag.into_parts();
        // SAFETY: The packet is ours.
        unsafe { bindings::vlan_hwaccel_put_tag(self.packet.as_raw(), protocol.to_be(), tag) };
    }

    pub(crate) fn set_time(&mut self, nanoseconds: u64) {
        // SAFETY: The packet is ours.
        unsafe { bindings::skb_set_hardware_time(self.packet.as_raw(), nanoseconds as i64) };
    }

    #[inline]
    pub(crate) fn deliver(self) {
        let Receiving {
            napi,
            index,
            totals,
            ..
        } = self.queue;
        totals.packets = totals.packets.wrapping_add(1);
        totals.bytes = totals.bytes.wrapping_add(self.packet.len() as u64);
        let (packet, napi) = (self.packet.into_raw(), napi.as_raw());
        // SAFETY: The packet is ours and has an Ethernet header, and this is the NAPI's poll.
        unsafe {
            bindings::skb_record_rx_queue(packet, *index);
            bindings::napi_receive_ethernet(napi, packet);
        }
    }
}
