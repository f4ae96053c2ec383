// SPDX-License-Identifier: GPL-2.0

//! The buffers of a receive ring, which are parts of pages or belong to an AF_XDP socket.

use super::{device::Allocation, napi::Napi, page_pool::PagePool, socket::Socket, ReceiveSetup};
use crate::kernel_ext::{bindings, hint::cold_path};
use core::{marker::PhantomData, mem::MaybeUninit, ops::Range, ptr::NonNull};
use kernel::{
    dma::{DataDirection, DmaAddress},
    page::PAGE_SIZE,
    prelude::*,
    sizes::{SZ_2K, SZ_4K},
};

/// The most that the stack needs of a frame's first buffer, around the data.
pub(crate) const RECEIVE_OVERHEAD: u32 = bindings::XDP_RX_HEADROOM + bindings::SKB_RX_TAILROOM;
/// What a program sees of a frame in one piece, unless the buffers are a socket's.
pub(super) const XDP_ROOM: u32 = SZ_4K as u32 - RECEIVE_OVERHEAD;

/// How many buffers are taken from the source at a time.
const BATCH: usize = 64;
const SPARES: usize = 2 * BATCH + PAGE_SIZE / SZ_2K;

/// Whoever has taken one from its [`Buffers`] must give it back there, or to the stack.
///
/// It is laid out as `struct rust_hca_buffer`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Buffer {
    /// The memory itself, or a socket's `xdp_buff_xsk`.
    pub(super) handle: NonNull<c_void>,
    /// Of the memory's start, which an `xdp_buff` calls `data_hard_start`.
    pub(super) address: DmaAddress,
}

impl Buffer {
    /// # Safety
    ///
    /// `raw` has been taken from a socket's pool.
    #[inline]
    pub(super) unsafe fn of_socket(raw: NonNull<bindings::xdp_buff>) -> Self {
        // SAFETY: By the contract, it starts an `xdp_buff_xsk`.
        let data = unsafe { (*raw.cast::<bindings::xdp_buff_xsk>().as_ptr()).dma };
        Self {
            handle: raw.cast(),
            address: data.wrapping_sub(bindings::XDP_RX_HEADROOM.into()),
        }
    }
}

pub(super) enum Source {
    Pages(PagePool),
    Socket(Socket),
}

/// The part of a buffer that the device writes to.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub(super) offset: u32,
    pub(super) room: u32,
}

/// # Invariants
///
/// Each buffer in `slots` and `spares` is this value's own, and has `first` and `later` inside it,
/// the former with the room that the stack needs around it. A socket gives any only if `is_open`,
/// and then stays bound, with no other queue, until this is dropped.
pub(super) struct Buffers {
    /// `per_frame` for each entry of the ring.
    pub(super) slots: KVVec<Option<Buffer>>,
    pub(super) per_frame: usize,
    /// How many of the slots are empty.
    pub(super) vacancies: usize,
    /// The newest is used first, while it is in the cache.
    spares: KVec<Buffer>,
    /// Of a buffer that is part of a page.
    pub(super) size: u32,
    pub(super) first: Window,
    pub(super) later: Window,
    pub(super) needs_sync: bool,
    /// The longest frame that can stay in its slot while a program looks at it.
    pub(super) in_place_limit: u32,
    /// The same for [`Incoming::of_socket`](super::incoming::Incoming::of_socket).
    pub(super) socket_limit: u32,
    pub(super) is_open: bool,
    direction: DataDirection,
    device: *mut bindings::device,
    pub(super) source: Source,
}

impl Buffers {
    /// With every slot empty.
    ///
    /// # Safety
    ///
    /// `device` is registered and locked. The result is dropped before `napi`, and while that is
    /// disabled.
    pub(super) unsafe fn new(
        device: &Allocation,
        napi: &Napi,
        setup: &ReceiveSetup,
        socket: Option<Socket>,
    ) -> Result<Self> {
        let (headroom, direction) = match setup.runs_xdp || socket.is_some() {
            true => (bindings::XDP_RX_HEADROOM, DataDirection::Bidirectional),
            false => (bindings::SKB_RX_HEADROOM, DataDirection::FromDevice),
        };
        let overhead = headroom + bindings::SKB_RX_TAILROOM;
        // A program may count on room to grow a frame.
        let is_small = !setup.runs_xdp && setup.frame_size <= SZ_2K as u32 - overhead;
        let size = if is_small { SZ_2K } else { SZ_4K } as u32;
        let window = |offset, room| Window { offset, room };
        let (first, later) = match socket {
            Some(Socket { room, .. }) => (window(headroom, room), window(headroom, room)),
            None => (window(headroom, size - overhead), window(0, size)),
        };
        let rest = setup.frame_size.saturating_sub(first.room);
        let per_frame = 1 + rest.div_ceil(later.room.max(1)) as usize;
        // Without fragments, a socket's buffer has no room for their list.
        if per_frame > 1 && socket.is_some_and(|socket| !socket.has_fragments) {
            return Err(EINVAL);
        }

        let count = per_frame * setup.entries as usize;
        let pages = count.div_ceil(PAGE_SIZE / size as usize);
        let source = match socket {
            Some(socket) => Source::Socket(socket),
            // SAFETY: By the contract.
            None => Source::Pages(unsafe {
                PagePool::new(device, napi, (setup.index, pages), direction)
            }?),
        };
        Ok(Self {
            slots: KVVec::from_elem(None, count, GFP_KERNEL)?,
            per_frame,
            vacancies: count,
            spares: KVec::with_capacity(SPARES, GFP_KERNEL)?,
            size,
            first,
            later,
            needs_sync: true,
            in_place_limit: 0,
            socket_limit: 0,
            is_open: false,
            direction,
            device: device.function().raw_device(),
            source,
        })
    }

    #[inline]
    pub(super) fn socket(&self) -> Option<&Socket> {
        match &self.source {
            Source::Socket(socket) => Some(socket),
            Source::Pages(_) => None,
        }
    }

    /// The answer changes when the device first needs a bounce buffer. So ask after a buffer has been
    /// mapped, and before it is posted.
    #[inline]
    fn check_need_for_sync(&mut self) {
        // SAFETY: The device is valid.
        if self.needs_sync == unsafe { bindings::dma_dev_need_sync(self.device) } {
            return;
        }
        cold_path();
        self.needs_sync = !self.needs_sync;
        let limit = if self.needs_sync { 0 } else { self.first.room };
        match self.source {
            Source::Pages(_) => self.in_place_limit = limit,
            Source::Socket(_) if self.per_frame == 1 => self.socket_limit = limit,
            Source::Socket(_) => (),
        }
    }

    /// Hands memory over to the CPU or to the device.
    ///
    /// # Safety
    ///
    /// The range lies in a buffer of the source.
    #[inline]
    pub(super) unsafe fn sync(&self, address: DmaAddress, length: u32, for_cpu: bool) {
        if self.needs_sync {
            let direction = self.direction.into();
            // SAFETY: By the contract, it is mapped in this direction.
            unsafe {
                bindings::dma_sync_buffer(self.device, address, length as usize, direction, for_cpu)
            };
        }
    }

    /// Adds whole pages to the spares, until there are so many of those.
    ///
    /// # Safety
    ///
    /// As for [`Stock::new`]. The pool is the source.
    #[inline(always)]
    unsafe fn fetch_pages(
        &mut self,
        pool: *mut bindings::page_pool,
        wanted: usize,
        flags: bindings::gfp_t,
    ) {
        let parts = PAGE_SIZE
            / if self.size == SZ_2K as u32 {
                SZ_2K
            } else {
                SZ_4K
            };
        let pages = wanted.saturating_sub(self.spares.len()).div_ceil(parts);
        let room = self.spares.spare_capacity_mut();
        let (pages, list) = (pages.min(room.len() / parts), room.as_mut_ptr().cast());
        // SAFETY: By the contract. The list has room for the pages' parts, and is filled up to the
        // end that comes back, with values that are laid out as a `Buffer` and are not null.
        unsafe {
            let end = bindings::page_pool_take(pool, list, pages, self.size, flags);
            self.spares.inc_len(end.offset_from(list) as usize);
        }
    }

    /// # Safety
    ///
    /// As for [`Stock::new`]. The pool is the source, and the queue is open.
    #[inline(never)]
    unsafe fn fetch_from_socket(&mut self, pool: *mut bindings::xsk_buff_pool, wanted: usize) {
        let wanted = wanted.saturating_sub(self.spares.len()).min(BATCH) as u32;
        let mut batch = [MaybeUninit::<NonNull<bindings::xdp_buff>>::uninit(); BATCH];
        // SAFETY: By the invariants and the contract, the pool is valid and this thread's. It fills
        // as many places as it says, and the spares have room for a batch.
        unsafe {
            let count = bindings::xsk_buff_alloc_batch(pool, batch.as_mut_ptr().cast(), wanted);
            let batch = &batch[..(count as usize).min(BATCH)];
            let places = self.spares.spare_capacity_mut().iter_mut();
            let added = places
                .zip(batch.iter().rev())
                .map(|(place, raw)| {
                    place.write(Buffer::of_socket(raw.assume_init()));
                })
                .count();
            self.spares.inc_len(added);
        }
    }

    /// Tries to have a spare for each vacancy, or a batch of them.
    ///
    /// # Safety
    ///
    /// As for [`Stock::new`].
    #[inline(never)]
    unsafe fn fetch(&mut self, flags: bindings::gfp_t) {
        let wanted = self.vacancies.min(BATCH);
        // SAFETY: By the contract.
        unsafe {
            match &self.source {
                Source::Pages(pool) => self.fetch_pages(pool.as_raw(), wanted, flags),
                Source::Socket(socket) if self.is_open => {
                    self.fetch_from_socket(socket.as_raw(), wanted)
                }
                Source::Socket(_) => (),
            }
        }
        self.check_need_for_sync();
    }

    /// Takes back a buffer, for the ring if that needs no sync and there is room among the spares.
    ///
    /// # Safety
    ///
    /// The caller owns it, it is of this source, and the device is done with it. This is the poll,
    /// or the NAPI is disabled.
    #[inline]
    pub(super) unsafe fn recycle(&mut self, buffer: Buffer) {
        if self.needs_sync || self.spares.push_within_capacity(buffer).is_err() {
            // SAFETY: By the contract.
            unsafe { self.give_back(buffer) };
        }
    }

    /// # Safety
    ///
    /// As for [`Self::recycle`].
    unsafe fn give_back(&self, buffer: Buffer) {
        let handle = buffer.handle.as_ptr();
        // SAFETY: By the contract and the invariants. A socket's buffer may still have the flag
        // for fragments from its last frame, which would free those of the present one.
        unsafe {
            match &self.source {
                Source::Pages(pool) => bindings::page_pool_give_back(pool.as_raw(), handle),
                Source::Socket(_) => {
                    super::incoming::clear_flags(handle.cast());
                    bindings::xsk_buff_free(handle.cast());
                }
            }
        }
    }

    /// Gives the empty slots among `places` the spares, and tells `post` the place and the address of
    /// each. Returns the first place that is still empty, or else the end.
    #[inline(always)]
    fn fill(&mut self, places: Range<usize>, mut post: impl FnMut(usize, DmaAddress)) -> usize {
        let (mut spares, mut place) = (self.spares.as_slice(), places.start);
        for slot in self.slots.get_mut(places).unwrap_or_default() {
            if slot.is_none() {
                let [rest @ .., buffer] = spares else {
                    break;
                };
                let buffer = *buffer;
                (*slot, spares) = (Some(buffer), rest);
                post(place, buffer.address);
            }
            place = place.wrapping_add(1);
        }
        let left = spares.len();
        self.vacancies = self
            .vacancies
            .wrapping_sub(self.spares.len().wrapping_sub(left));
        self.spares.truncate(left);
        place
    }

    /// Where the slots of `entry` start.
    #[inline]
    pub(super) fn place(&self, entry: usize) -> usize {
        entry.wrapping_mul(self.per_frame)
    }

    #[inline]
    pub(super) fn take(&mut self, place: usize) -> Option<Buffer> {
        let buffer = self.slots.get_mut(place)?.take()?;
        self.vacancies = self.vacancies.wrapping_add(1);
        Some(buffer)
    }

    /// For a buffer that something else has taken.
    ///
    /// # Safety
    ///
    /// There is such a slot.
    #[inline(always)]
    pub(super) unsafe fn vacate(&mut self, place: usize) {
        // SAFETY: By the contract.
        *unsafe { self.slots.get_unchecked_mut(place) } = None;
        self.vacancies = self.vacancies.wrapping_add(1);
    }

    /// Ends the use of `entry`, which the device is done with.
    ///
    /// Pages wait there for the ring's next pass. A socket may have too few buffers for that.
    ///
    /// # Safety
    ///
    /// This is the poll.
    pub(super) unsafe fn finish(&mut self, entry: usize) {
        if self.socket().is_some() || self.needs_sync {
            for part in 0..self.per_frame {
                if let Some(buffer) = self.take(self.place(entry).wrapping_add(part)) {
                    // SAFETY: By the contract and the invariants.
                    unsafe { self.recycle(buffer) };
                }
            }
        }
    }

    /// Copies what the first buffer of `entry` holds at `offset`.
    #[inline(never)]
    pub(super) fn peek<const N: usize>(&self, entry: usize, offset: u32) -> Option<[u8; N]> {
        let buffer = (*self.slots.get(self.place(entry))?)?;
        let end = offset.checked_add(N.try_into().ok()?)?;
        if end > self.first.room {
            return None;
        }
        // SAFETY: By the invariants, the range is in the buffer. A socket's owner may write to it.
        unsafe {
            self.sync(
                buffer.address + DmaAddress::from(self.first.offset),
                end,
                true,
            );
            let start = match self.source {
                Source::Pages(_) => buffer.handle.as_ptr(),
                Source::Socket(_) => {
                    (*buffer.handle.cast::<bindings::xdp_buff>().as_ptr()).data_hard_start
                }
            };
            let source = start.byte_add((self.first.offset + offset) as usize);
            let mut bytes = [0; N];
            bindings::memcpy(bytes.as_mut_ptr().cast(), source, N);
            Some(bytes)
        }
    }
}

impl Drop for Buffers {
    fn drop(&mut self) {
        for buffer in Iterator::chain(self.slots.iter().flatten(), &self.spares) {
            // SAFETY: By the invariants and the contract of `new`.
            unsafe { self.give_back(*buffer) };
        }
    }
}

/// The right to fill a ring with buffers.
pub(crate) struct Stock<'a> {
    buffers: &'a mut Buffers,
    flags: bindings::gfp_t,
    _context: PhantomData<*mut ()>,
}

impl<'a> Stock<'a> {
    /// # Safety
    ///
    /// During `'a` this thread is the NAPI's poll, or the NAPI is disabled. The context allows
    /// `flags`.
    #[inline]
    pub(super) unsafe fn new(buffers: &'a mut Buffers, flags: bindings::gfp_t) -> Self {
        Self {
            buffers,
            flags: flags | bindings::__GFP_NOWARN,
            _context: PhantomData,
        }
    }

    /// A socket has no buffers for a queue before it runs, and may never have enough.
    #[inline]
    pub(crate) fn is_of_socket(&self) -> bool {
        self.buffers.socket().is_some()
    }

    /// How much the device may write to each of an entry's buffers.
    pub(crate) fn rooms(&self) -> impl ExactSizeIterator<Item = u32> {
        let Buffers {
            first,
            later,
            per_frame,
            ..
        } = *self.buffers;
        (0..per_frame).map(move |part| if part == 0 { first.room } else { later.room })
    }

    /// How many buffers the ring lacks.
    #[inline]
    pub(crate) fn vacancies(&self) -> usize {
        self.buffers.vacancies
    }

    /// Gives `entries` the buffers that they lack, and tells `post` the entry, the part and the
    /// address of each. Returns how many entries are whole now, counted from the first. It stops
    /// early after a batch, and makes no progress only if there are no buffers.
    #[inline(always)]
    pub(crate) fn fill(
        &mut self,
        entries: Range<usize>,
        mut post: impl FnMut(usize, usize, DmaAddress),
    ) -> usize {
        let buffers = &mut *self.buffers;
        if buffers.spares.len() < buffers.vacancies.min(BATCH) {
            // SAFETY: By the contract of `new`.
            unsafe { buffers.fetch(self.flags) };
        }
        let (first, later) = (buffers.first.offset.into(), buffers.later.offset.into());
        let start = entries.start;
        let end = match buffers.per_frame {
            0 | 1 => buffers.fill(entries, |entry, address| {
                post(entry, 0, address.wrapping_add(first))
            }),
            parts => {
                let places = buffers.place(start)..buffers.place(entries.end);
                let end = buffers.fill(places, |place, address| {
                    let offset = if place % parts == 0 { first } else { later };
                    post(place / parts, place % parts, address.wrapping_add(offset))
                });
                end / parts
            }
        };
        end.wrapping_sub(start)
    }
}
