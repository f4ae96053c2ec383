// SPDX-License-Identifier: GPL-2.0

//! A send queue: the packets that the device has, their DMA mappings, and the stack's flow control.

use super::{
    device::Allocation,
    in_flight::InFlight,
    napi::{Napi, Poll, Trigger},
    packet::{Forwarded, Outgoing, Segmentation, SkBuff, SpentFrames},
    sending::Sending,
    Device, Operations,
};
use crate::kernel_ext::{
    bindings, hint::cold_path, ordering::InlineAtomic, pci::Function, revoker::ReadSide,
};
use core::{
    cell::{Cell, UnsafeCell},
    cmp::Ordering,
    marker::PhantomData,
    ptr,
};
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

    /// How many more frames of any kind would fit.
    fn room(&self) -> u32;

    /// Sends or drops a frame, for which there is room. Must not sleep.
    fn transmit(&self, writer: &mut Self::Writer, frame: Sending<'_, Self, Outgoing>);

    /// As [`Self::transmit`], for a frame that the device is to cut up.
    fn transmit_segments(
        &self,
        writer: &mut Self::Writer,
        frame: Sending<'_, Self, Outgoing>,
        segmentation: Segmentation,
    );

    /// As [`Self::transmit`], but the device need not hear of it before [`Self::flush`].
    fn forward(&self, writer: &mut Self::Writer, frame: Sending<'_, Self, Forwarded>);

    fn flush(&self, writer: &mut Self::Writer, reading: ReadSide<'_>);

    /// Reports the frames that have been sent, and returns whether more may have. Must not sleep.
    fn complete(&self, queue: Completing<'_, Self>, reading: ReadSide<'_>) -> bool;

    /// Asks for a pull of the [`Trigger`] once there is a completion, or if there is one already.
    fn arm(&self, reading: ReadSide<'_>);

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
    /// It is mapped for `device`, and is not used again.
    #[inline]
    pub(super) unsafe fn unmap(self, device: *mut bindings::device) {
        let (length, direction) = (self.length as usize, DataDirection::ToDevice.into());
        // SAFETY: By the contract. This also undoes `dma_map_single()`.
        unsafe { bindings::dma_unmap_page_attrs(device, self.address, length, direction, 0) };
    }
}

pub(super) enum Payload {
    Packet(SkBuff),
    Frame(Forwarded),
}

pub(super) struct Sent<N> {
    pub(super) payload: Payload,
    /// What the stack has counted of it.
    pub(super) bytes: u32,
    pub(super) pieces: u8,
    pub(super) note: N,
}

/// The packets that the device has, and their pieces in the same order.
pub(super) struct Lent<N> {
    pub(super) packets: InFlight<Sent<N>>,
    pub(super) pieces: InFlight<Piece>,
    /// That of `_function`.
    pub(super) device: *mut bindings::device,
    _function: Function,
}

impl<N> Drop for Lent<N> {
    fn drop(&mut self) {
        for piece in self.pieces.drain() {
            // SAFETY: The ring held it, so it is mapped.
            unsafe { piece.unmap(self.device) };
        }
    }
}

/// # Invariants
///
/// While the NAPI is enabled, or the queue is in a slot of its device, `raw` is a queue of that
/// device which no other `Core` uses, and whose byte count is that of the packets in `lent`.
/// `lent` has room for at least `credit` frames.
pub(super) struct Core<S: Transmit> {
    // In the order of teardown.
    driver: S,
    /// Under the lock of `raw`, as is the writing end of `lent`. The NAPI has the other end.
    writer: UnsafeCell<S::Writer>,
    /// Under that lock too. It saves looking at the NAPI's end for each frame.
    credit: Cell<u32>,
    pub(super) lent: Lent<S::Note>,
    /// The NAPI's. The packets and the bytes that this poll has completed.
    completed: Cell<(u32, u32)>,
    /// The NAPI's. What netpoll has completed, since it has interrupts off.
    spent: UnsafeCell<SpentFrames>,
    pub(super) raw: Atomic<*mut bindings::netdev_queue>,
    /// False once the device has begun to stop the queue, which must then not be woken.
    is_open: Atomic<bool>,
    pub(super) napi: Napi,
}

// SAFETY: A `netdev_queue` may be used from any thread.
unsafe impl<S: Transmit> Send for Core<S> {}
// SAFETY: As above, and each cell has one user at a time.
unsafe impl<S: Transmit> Sync for Core<S> {}

/// A send queue that [`Locked::run`](super::Locked::run) can start. Dropping it sleeps.
pub(crate) struct SendQueue<S: Transmit>(pub(super) KBox<Core<S>>);

impl<S: Transmit> SendQueue<S> {
    /// A queue for up to `packets` at a time, with the driver's part from `build`.
    #[inline(never)] // For the stack.
    pub(crate) fn new<T: Operations>(
        device: &Device<T>,
        packets: u32,
        interrupt: Option<u32>,
        build: impl FnOnce(Trigger) -> Result<(S, S::Writer)>,
    ) -> Result<Self> {
        let allocation: &Arc<Allocation> = device.allocation();
        let napi = Napi::new(allocation, interrupt)?;
        let lent = Lent {
            packets: InFlight::new(packets)?,
            pieces: InFlight::new(packets.saturating_mul(2).max(2 * MAX_PIECES as u32))?,
            device: allocation.function().raw_device(),
            _function: allocation.function().clone(),
        };
        let (driver, writer) = build(napi.trigger())?;
        let core = Core {
            driver,
            writer: UnsafeCell::new(writer),
            credit: Cell::new(0),
            lent,
            completed: Cell::default(),
            spent: UnsafeCell::default(),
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

    #[inline(never)]
    fn room(&self) -> u32 {
        let Lent {
            packets, pieces, ..
        } = &self.lent;
        let lent = packets.room().min(pieces.room() / MAX_PIECES as u32);
        lent.min(self.driver.room())
    }

    /// # Safety
    ///
    /// The caller holds the queue's lock.
    #[inline(always)]
    unsafe fn has_credit(&self) -> bool {
        if self.credit.get() != 0 {
            return true;
        }
        cold_path();
        self.credit.set(self.room());
        self.credit.get() != 0
    }

    /// Gives the packet back if there is no room.
    ///
    /// # Safety
    ///
    /// The queue is in a slot of its device, and the caller holds the lock of that slot's queue.
    #[inline(always)]
    pub(super) unsafe fn transmit(
        &self,
        frame: Outgoing,
        segmentation: Option<Segmentation>,
    ) -> Result<(), SkBuff> {
        // SAFETY: The caller holds the lock, and the credit is for this frame.
        unsafe {
            if !self.has_credit() {
                self.stop_until_room();
                return Err(frame.buffer);
            }
            self.credit.set(self.credit.get().wrapping_sub(1));
            let frame = Sending::new(self, frame);
            let writer = &mut *self.writer.get();
            match segmentation {
                Some(segmentation) => self.driver.transmit_segments(writer, frame, segmentation),
                None => self.driver.transmit(writer, frame),
            }
        }
        Ok(())
    }

    /// Takes the first of `frames` for which there is room, and returns how many those are.
    ///
    /// If they fill the queue, the stack's next packet stops it.
    ///
    /// # Safety
    ///
    /// As for [`Self::transmit`], and interrupts are on. The caller gives up the frames taken.
    pub(super) unsafe fn forward(&self, frames: &[*mut bindings::xdp_frame], flush: bool) -> usize {
        let mut taken = 0;
        // SAFETY: By the contract, and each frame has its credit.
        unsafe {
            let writer = &mut *self.writer.get();
            for frame in frames.iter().take_while(|_| self.has_credit()) {
                self.credit.set(self.credit.get().wrapping_sub(1));
                if let Some(frame) = Forwarded::from_raw(*frame) {
                    self.driver.forward(writer, Sending::new(self, frame));
                }
                taken += 1;
            }
            // Nothing else would tell the device of the frames that have filled the queue.
            if flush || !self.has_credit() {
                self.driver.flush(writer, ReadSide::in_atomic_context());
            }
        }
        taken
    }

    /// Stops the queue if the next frame would not fit, and returns whether that was so.
    ///
    /// # Safety
    ///
    /// As for [`Self::transmit`].
    #[inline(always)]
    pub(super) unsafe fn stop_if_full(&self) -> bool {
        // SAFETY: By the contract.
        let is_full = !unsafe { self.has_credit() };
        if is_full {
            self.stop_until_room();
        }
        is_full
    }

    /// Only for a queue that has been opened.
    #[cold]
    fn stop_until_room(&self) {
        let raw = self.raw.load_acquire();
        // SAFETY: By the type invariant.
        unsafe { bindings::netif_tx_stop_queue(raw) };
        // Pairs with the barrier in `poll`: it sees the stop, or this sees its room.
        smp_mb(Full);
        if self.room() != 0 {
            // SAFETY: As above.
            unsafe { bindings::netif_tx_start_queue(raw) };
        } else {
            self.driver.stopped();
        }
    }
}

impl<S: Transmit> Poll for Core<S> {
    #[inline(always)]
    unsafe fn poll(&self, budget: u32, reading: ReadSide<'_>) -> u32 {
        let queue = Completing {
            core: self,
            budget,
            _polling: PhantomData,
        };
        let has_more = self.driver.complete(queue, reading);
        let raw = self.raw.load_acquire();
        // SAFETY: By the type invariant, the queue has counted these bytes. Only this poll
        // completes any, and with a budget it has interrupts on.
        unsafe {
            if budget != 0 {
                (*self.spent.get()).free();
            }
            let (packets, bytes) = self.completed.take();
            if bindings::netdev_txq_completed(raw, packets, bytes)
                && self.room() != 0
                && self.is_open.load_acquire()
            {
                bindings::netif_tx_wake_queue(raw);
                self.driver.woken();
            }
        }
        if has_more {
            cold_path();
            budget
        } else {
            0
        }
    }

    #[inline]
    fn arm(&self, reading: ReadSide<'_>) {
        self.driver.arm(reading);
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
    /// Invariant, so that those of two queues cannot be exchanged.
    _polling: PhantomData<*mut &'a ()>,
}

impl<S: Transmit> Completing<'_, S> {
    /// Frees the oldest frames, up to the one whose `place` is `Equal`, and returns whether there is
    /// one. Those before it are `Less`. A frame that was promised its time gets what `nanoseconds`
    /// says.
    #[inline(always)]
    pub(crate) fn complete_through(
        &mut self,
        place: impl Fn(&S::Note) -> Ordering,
        nanoseconds: impl Fn(&S::Note) -> Option<u64>,
    ) -> bool {
        let lent = &self.core.lent;
        // SAFETY: By the type invariant this is the only reader, and the context is right for the
        // budget. A packet's pieces went into their ring before it did.
        unsafe {
            while let Some(oldest) = lent.packets.oldest() {
                if place(&oldest.get().note).is_gt() {
                    cold_path();
                    break;
                }
                for _ in 0..oldest.get().pieces {
                    lent.pieces.pop().unmap(lent.device);
                }
                let sent = oldest.take();
                match sent.payload {
                    Payload::Packet(packet) => {
                        if let Some(time) = nanoseconds(&sent.note) {
                            bindings::skb_report_hardware_time(packet.as_raw(), time as i64);
                        }
                        let (packets, bytes) = self.core.completed.get();
                        let completed = (packets.wrapping_add(1), bytes.wrapping_add(sent.bytes));
                        self.core.completed.set(completed);
                        bindings::napi_consume_skb(packet.into_raw(), self.budget as c_int);
                    }
                    Payload::Frame(frame) => {
                        cold_path();
                        (*self.core.spent.get()).push(frame);
                    }
                }
                if place(&sent.note).is_eq() {
                    return true;
                }
            }
        }
        false
    }
}
