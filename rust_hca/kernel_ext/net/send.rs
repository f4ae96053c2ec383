// SPDX-License-Identifier: GPL-2.0

//! A send queue: the packets that the device has, their DMA mappings, and the stack's flow control.

use super::{
    device::Allocation,
    in_flight::InFlight,
    napi::{Napi, Poll, Trigger},
    packet::{Outgoing, SkBuff},
    Device, Operations,
};
use crate::kernel_ext::{bindings, ordering::InlineAtomic, pci::Function};
use core::{cell::UnsafeCell, marker::PhantomData, mem::MaybeUninit, ptr, slice};
use kernel::{
    dma::{DataDirection, DmaAddress},
    prelude::*,
    sync::{
        atomic::Atomic,
        barrier::{smp_mb, Full},
        Arc,
    },
};

/// The most pieces of memory that a frame has.
pub(crate) const MAX_PIECES: usize = bindings::CONFIG_MAX_SKB_FRAGS as usize + 1;

/// A driver's send queue. It is dropped before its packets are, and must take them from the device.
pub(crate) trait Transmit: Send + Sync + Sized + 'static {
    /// The state that only [`Self::transmit`] has.
    type Writer: Send;
    /// What is remembered of each packet.
    type Note: Copy + Send;

    /// Whether any one more frame would fit.
    fn has_room(&self) -> bool;

    /// Sends or drops a frame, for which there is room. Must not sleep.
    fn transmit(&self, writer: &mut Self::Writer, frame: Outgoing, queue: Sending<'_, Self>);

    /// Reports the frames that have been sent, and returns whether more may have. Must not sleep.
    fn complete(&self, queue: &mut Completing<'_, Self>) -> bool;

    /// Asks for a pull of the [`Trigger`] once there is a completion, or if there is one already.
    fn arm(&self);

    /// The queue has been stopped for lack of room.
    fn stopped(&self);

    /// The queue has room again.
    fn woken(&self);
}

/// A piece of a frame, mapped for the device to read.
#[derive(Clone, Copy)]
pub(crate) struct Piece {
    pub(crate) address: DmaAddress,
    pub(crate) length: u32,
}

impl Piece {
    /// # Safety
    ///
    /// It is mapped for `function`, and is not used again.
    #[inline]
    unsafe fn unmap(self, function: &Function) {
        let (device, length) = (function.raw_device(), self.length as usize);
        let direction = DataDirection::ToDevice.into();
        // SAFETY: By the contract. This also undoes `dma_map_single()`.
        unsafe { bindings::dma_unmap_page_attrs(device, self.address, length, direction, 0) };
    }
}

struct Sent<N> {
    buffer: SkBuff,
    bytes: u32,
    pieces: u8,
    note: N,
}

/// The packets that the device has, and their pieces in the same order.
struct Lent<N> {
    packets: InFlight<Sent<N>>,
    pieces: InFlight<Piece>,
    function: Function,
}

impl<N> Drop for Lent<N> {
    fn drop(&mut self) {
        for piece in self.pieces.drain() {
            // SAFETY: The ring held it, so it is mapped.
            unsafe { piece.unmap(&self.function) };
        }
    }
}

/// # Invariants
///
/// While the NAPI is enabled, or the queue is in a slot of its device, `raw` is a queue of that
/// device which no other `Core` uses, and whose byte count is that of the packets in `lent`.
pub(super) struct Core<S: Transmit> {
    // In the order of teardown.
    driver: S,
    /// Under the lock of `raw`, as is the writing end of `lent`. The NAPI has the other end.
    writer: UnsafeCell<S::Writer>,
    lent: Lent<S::Note>,
    raw: Atomic<*mut bindings::netdev_queue>,
    /// False once the device has begun to stop the queue, which must then not be woken.
    is_open: Atomic<bool>,
    pub(super) napi: Napi,
}

// SAFETY: A `netdev_queue` may be used from any thread.
unsafe impl<S: Transmit> Send for Core<S> {}
// SAFETY: As above, and `writer` is under a lock.
unsafe impl<S: Transmit> Sync for Core<S> {}

/// A send queue that [`Locked::run`](super::Locked::run) can start. Dropping it sleeps.
pub(crate) struct SendQueue<S: Transmit>(pub(super) KBox<Core<S>>);

impl<S: Transmit> SendQueue<S> {
    /// A queue for up to `packets` at a time, with the driver's part from `build`.
    pub(crate) fn new<T: Operations>(
        device: &Device<T>,
        packets: u32,
        interrupt: Option<u32>,
        build: impl FnOnce(Trigger) -> Result<(S, S::Writer)>,
    ) -> Result<Self> {
        let allocation: &Arc<Allocation> = device.allocation();
        let napi = Napi::new::<Core<S>>(allocation, interrupt)?;
        let lent = Lent {
            packets: InFlight::new(packets)?,
            pieces: InFlight::new(packets.saturating_mul(2).max(2 * MAX_PIECES as u32))?,
            function: allocation.function().clone(),
        };
        let (driver, writer) = build(napi.trigger())?;
        let core = Core {
            driver,
            writer: UnsafeCell::new(writer),
            lent,
            raw: Atomic::new(ptr::null_mut()),
            is_open: Atomic::new(false),
            napi,
        };
        Ok(Self(KBox::new(core, GFP_KERNEL)?))
    }

    pub(crate) fn driver(&self) -> &S {
        &self.0.driver
    }
}

impl<S: Transmit> Core<S> {
    /// # Safety
    ///
    /// `raw` is a stopped queue that no other `Core` uses, and this one has never been opened.
    pub(super) unsafe fn open(&self, raw: *mut bindings::netdev_queue) {
        // SAFETY: By the contract, nothing is counting bytes.
        unsafe { bindings::netdev_tx_reset_queue(raw) };
        self.raw.store_release(raw);
        self.is_open.store_release(true);
    }

    pub(super) fn close(&self) {
        self.is_open.store_release(false);
    }

    pub(super) fn is_idle(&self) -> bool {
        self.lent.packets.is_empty()
    }

    #[inline]
    fn has_room(&self) -> bool {
        let Lent {
            packets, pieces, ..
        } = &self.lent;
        self.driver.has_room() && packets.room() > 0 && pieces.room() >= MAX_PIECES
    }

    /// Gives the packet back if there is no room. The stack's own calls `may_batch`.
    ///
    /// # Safety
    ///
    /// The queue is in a slot of its device, and the caller holds the lock of that slot's queue.
    #[inline]
    pub(super) unsafe fn transmit(&self, buffer: SkBuff, may_batch: bool) -> Result<(), SkBuff> {
        if !self.has_room() {
            self.stop_until_room();
            return Err(buffer);
        }
        let queue = Sending {
            core: self,
            may_batch,
            _locked: PhantomData,
        };
        // SAFETY: The caller holds the lock.
        let writer = unsafe { &mut *self.writer.get() };
        self.driver.transmit(writer, Outgoing::new(buffer), queue);
        Ok(())
    }

    /// Only for a queue that has been opened.
    fn stop_until_room(&self) {
        let raw = self.raw.load_acquire();
        // SAFETY: By the type invariant.
        unsafe { bindings::netif_tx_stop_queue(raw) };
        // Pairs with the barrier in `poll`: it sees the stop, or this sees its room.
        smp_mb(Full);
        if self.has_room() {
            // SAFETY: As above.
            unsafe { bindings::netif_tx_start_queue(raw) };
        } else {
            self.driver.stopped();
        }
    }
}

impl<S: Transmit> Poll for Core<S> {
    unsafe fn poll(&self, budget: u32) -> u32 {
        let mut queue = Completing {
            core: self,
            budget,
            packets: 0,
            bytes: 0,
            _polling: PhantomData,
        };
        let has_more = self.driver.complete(&mut queue);
        let raw = self.raw.load_acquire();
        // SAFETY: By the type invariant, the queue has counted these bytes. Only this poll
        // completes any.
        unsafe {
            bindings::netdev_txq_completed_mb(raw, queue.packets, queue.bytes);
            if bindings::netif_tx_queue_stopped(raw)
                && self.has_room()
                && self.is_open.load_acquire()
            {
                bindings::netif_tx_wake_queue(raw);
                self.driver.woken();
            }
        }
        if has_more {
            budget
        } else {
            0
        }
    }

    fn arm(&self) {
        self.driver.arm();
    }
}

/// The right to send one frame.
///
/// # Invariants
///
/// The queue's lock is held during `'a`, and `lent` has room for one frame.
pub(crate) struct Sending<'a, S: Transmit> {
    core: &'a Core<S>,
    may_batch: bool,
    _locked: PhantomData<*mut ()>,
}

impl<'a, S: Transmit> Sending<'a, S> {
    /// Takes the frame, and maps nothing of it yet.
    #[inline]
    pub(crate) fn take(self, frame: Outgoing) -> Mapped<'a, S> {
        Mapped {
            pieces: Pieces {
                list: [MaybeUninit::uninit(); MAX_PIECES],
                count: 0,
                function: &self.core.lent.function,
            },
            frame,
            queue: self,
        }
    }
}

/// # Invariants
///
/// The first `count` of `list` are mapped for `function`.
struct Pieces<'a> {
    list: [MaybeUninit<Piece>; MAX_PIECES],
    count: usize,
    function: &'a Function,
}

impl Pieces<'_> {
    #[inline]
    fn as_slice(&self) -> &[Piece] {
        // SAFETY: By the type invariant.
        unsafe { slice::from_raw_parts(self.list.as_ptr().cast(), self.count) }
    }

    /// # Safety
    ///
    /// `map` tries to map `length` bytes for the device that it is given to read.
    #[inline]
    unsafe fn add(
        &mut self,
        length: u32,
        map: impl FnOnce(*mut bindings::device) -> DmaAddress,
    ) -> Result {
        if length == 0 {
            return Ok(());
        }
        let place = self.list.get_mut(self.count).ok_or(E2BIG)?;
        let device = self.function.raw_device();
        let address = map(device);
        // SAFETY: The device is valid.
        if unsafe { bindings::dma_mapping_failed(device, address) } {
            return Err(ENOMEM);
        }
        place.write(Piece { address, length });
        self.count += 1;
        Ok(())
    }
}

impl Drop for Pieces<'_> {
    #[inline]
    fn drop(&mut self) {
        for piece in self.as_slice() {
            // SAFETY: By the type invariant.
            unsafe { piece.unmap(self.function) };
        }
    }
}

/// A frame on its way into the queue. Dropping it drops the frame.
pub(crate) struct Mapped<'a, S: Transmit> {
    // Unmapped before the frame is freed.
    pieces: Pieces<'a>,
    frame: Outgoing,
    queue: Sending<'a, S>,
}

impl<S: Transmit> Mapped<'_, S> {
    #[inline]
    pub(crate) fn frame(&self) -> &Outgoing {
        &self.frame
    }

    /// Maps all of the frame but the first `skipped` bytes of its head.
    #[inline]
    pub(crate) fn map(&mut self, skipped: usize) -> Result {
        let head = self.frame.head().get(skipped..).ok_or(EINVAL)?;
        let (data, shared) = (head.as_ptr().cast_mut().cast(), self.frame.shared);
        // SAFETY: The head and the fragments are the packet's, which outlives the pieces, and the
        // device is bound.
        unsafe {
            self.pieces.add(head.len() as u32, |device| {
                bindings::dma_map_for_sending(device, data, head.len())
            })?;
            for index in 0..usize::from((*shared).nr_frags) {
                let fragment = (&raw const (*shared).frags)
                    .cast::<bindings::skb_frag_t>()
                    .add(index);
                self.pieces.add((*fragment).len, |device| {
                    bindings::skb_frag_dma_map(device, fragment)
                })?;
            }
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn pieces(&self) -> &[Piece] {
        self.pieces.as_slice()
    }

    /// Keeps the frame until it completes, as `bytes` on the wire. [`Transmit::has_room`] must
    /// count it already, and the device must not have it yet.
    ///
    /// Returns whether the device must be told now, since no other frame is about to follow.
    #[inline]
    pub(crate) fn commit(self, bytes: u32, note: S::Note) -> bool {
        /// Far below what the kernel's byte queue limits can count, and above any frame.
        const MAX_BYTES: u32 = 1 << 26;
        let Self {
            mut pieces,
            frame,
            queue: Sending {
                core, may_batch, ..
            },
        } = self;
        let (bytes, raw) = (bytes.clamp(1, MAX_BYTES), core.raw.load_acquire());
        let sent = Sent {
            buffer: frame.buffer,
            bytes,
            pieces: pieces.count as u8,
            note,
        };
        // SAFETY: By the invariants of `Sending` and `Core`, this is the only writer, there is
        // room, and `raw` is valid. The bytes are counted before they can complete.
        unsafe {
            bindings::skb_tx_timestamp(sent.buffer.as_raw());
            for piece in pieces.as_slice() {
                core.lent.pieces.push(*piece);
            }
            pieces.count = 0;
            let mut is_last = true;
            if may_batch {
                is_last = bindings::netdev_tx_sent_last(raw, bytes);
            } else {
                bindings::netdev_tx_sent_queue(raw, bytes);
            }
            core.lent.packets.push(sent);
            if !core.has_room() {
                core.stop_until_room();
                is_last = true;
            }
            is_last
        }
    }
}

/// The right to complete frames.
///
/// # Invariants
///
/// The queue's NAPI is being polled, with `budget`, during `'a`.
pub(crate) struct Completing<'a, S: Transmit> {
    core: &'a Core<S>,
    budget: u32,
    packets: u32,
    bytes: u32,
    /// Invariant, so that those of two queues cannot be exchanged.
    _polling: PhantomData<*mut &'a ()>,
}

impl<S: Transmit> Completing<'_, S> {
    /// Frees the oldest frame if it `is_done`, and returns its note. A frame that was promised its
    /// time gets what `nanoseconds` says.
    #[inline]
    pub(crate) fn complete_if(
        &mut self,
        is_done: impl FnOnce(&S::Note) -> bool,
        nanoseconds: impl FnOnce(&S::Note) -> Option<u64>,
    ) -> Option<S::Note> {
        let lent = &self.core.lent;
        // SAFETY: By the type invariant this is the only reader, and the context is right for the
        // budget. A packet's pieces went into their ring before it did.
        unsafe {
            let sent = lent.packets.pop_if(|sent| is_done(&sent.note))?;
            for _ in 0..sent.pieces {
                if let Some(piece) = lent.pieces.pop_if(|_| true) {
                    piece.unmap(&lent.function);
                }
            }
            if let Some(time) = nanoseconds(&sent.note) {
                bindings::skb_report_hardware_time(sent.buffer.as_raw(), time as i64);
            }
            bindings::napi_consume_skb(sent.buffer.into_raw(), self.budget as c_int);
            self.packets += 1;
            self.bytes = self.bytes.saturating_add(sent.bytes);
            Some(sent.note)
        }
    }
}
