// SPDX-License-Identifier: GPL-2.0

//! Work requests, as a kernel consumer hands them to a driver.
//!
//! A consumer gets each request back exactly one way: refused by the post, or as a completion.
//! Accepting a request is what moves the list on, and yields the only token that can complete it.

use super::{
    super::{bindings, hint::cold_path},
    access::Access,
    ah::{AhObject, AhOps},
    mr::{self, MrOps},
    posted::{Posted, QueueId},
};
use core::{marker::PhantomData, slice};
use kernel::{error::to_result, impl_flags, prelude::*};

/// A piece of registered memory: an `ib_sge` at any address, since iSER has its in packed structures.
#[derive(Clone, Copy)]
#[repr(C, packed)]
pub(crate) struct Sge {
    pub(crate) addr: u64,
    pub(crate) length: u32,
    pub(crate) lkey: u32,
}

static_assert!(
    size_of::<Sge>() == size_of::<bindings::ib_sge>()
        && core::mem::offset_of!(Sge, length) == core::mem::offset_of!(bindings::ib_sge, length)
        && core::mem::offset_of!(Sge, lkey) == core::mem::offset_of!(bindings::ib_sge, lkey)
);

/// # Safety
///
/// If `count` is positive, `first` must point to that many items that do not change during `'a`.
unsafe fn items<'a, I>(first: *const I, count: c_int) -> Result<&'a [I]> {
    match usize::try_from(count) {
        Ok(0) => Ok(&[]),
        // SAFETY: Guaranteed by the caller.
        Ok(count) if !first.is_null() => Ok(unsafe { slice::from_raw_parts(first, count) }),
        _ => Err(EINVAL),
    }
}

/// The result of a post that stopped at `rest`.
///
/// # Safety
///
/// `refused` must be valid for a write.
unsafe fn conclude<W>(result: Result, rest: *const W, refused: *mut *const W) -> c_int {
    if rest.is_null() {
        return 0;
    }
    cold_path();
    // SAFETY: Guaranteed by the caller.
    unsafe { refused.write(rest) };
    result.err().unwrap_or(EINVAL).to_errno()
}

/// The receive requests of one post that have not been accepted yet.
///
/// # Invariants
///
/// `next` is null or starts a valid list that does not change during `'a`.
pub(crate) struct RecvRequests<'a> {
    queue: QueueId,
    next: *const bindings::ib_recv_wr,
    _post: PhantomData<&'a mut &'a ()>,
}

impl RecvRequests<'_> {
    /// Offers the list at `first` to `post`, and reports the first request that it left.
    ///
    /// # Safety
    ///
    /// `first` and `refused` must be the arguments of a running callback that posts receives to
    /// `queue`.
    pub(super) unsafe fn post(
        queue: QueueId,
        first: *const bindings::ib_recv_wr,
        refused: *mut *const bindings::ib_recv_wr,
        post: impl FnOnce(&mut RecvRequests<'_>) -> Result,
    ) -> c_int {
        // INVARIANT: Guaranteed by the caller.
        let mut list = RecvRequests {
            queue,
            next: first,
            _post: PhantomData,
        };
        let result = post(&mut list);
        // SAFETY: Guaranteed by the caller.
        unsafe { conclude(result, list.next, refused) }
    }

    /// The first request that has not been accepted.
    pub(crate) fn front(&mut self) -> Option<RecvRequest<'_>> {
        // SAFETY: By the type invariant.
        let raw = unsafe { self.next.as_ref() }?;
        Some(RecvRequest {
            queue: self.queue,
            raw,
            cursor: &mut self.next,
        })
    }
}

/// The first of some [`RecvRequests`].
pub(crate) struct RecvRequest<'a> {
    queue: QueueId,
    raw: &'a bindings::ib_recv_wr,
    cursor: &'a mut *const bindings::ib_recv_wr,
}

impl RecvRequest<'_> {
    /// Where the message goes.
    pub(crate) fn scatter(&self) -> Result<&[Sge]> {
        // SAFETY: A valid request has this many entries.
        unsafe { items(self.raw.sg_list.cast::<Sge>(), self.raw.num_sge) }
    }

    /// Takes the request off the list.
    pub(crate) fn accept(self) -> Posted {
        *self.cursor = self.raw.next;
        Posted {
            // SAFETY: Both members are plain words.
            wr_id: unsafe { self.raw.__bindgen_anon_1.wr_id },
            queue: self.queue,
        }
    }
}

impl_flags!(
    /// The modifiers of a send request.
    #[derive(Clone, Copy)]
    pub(crate) struct SendFlags(u32);

    /// A modifier of a send request.
    #[derive(Clone, Copy)]
    pub(crate) enum SendFlag {
        Fence = bindings::IB_SEND_FENCE as u32,
        Signaled = bindings::IB_SEND_SIGNALED as u32,
        Solicited = bindings::IB_SEND_SOLICITED as u32,
        IpChecksum = bindings::IB_SEND_IP_CSUM as u32,
    }
);

/// Memory of the peer.
#[derive(Clone, Copy)]
pub(crate) struct Remote {
    pub(crate) address: u64,
    pub(crate) key: u32,
}

/// A send on a datagram queue pair.
pub(crate) struct UdWr<'a, T: AhOps> {
    pub(crate) ah: &'a T::Ah,
    pub(crate) remote_qp: u32,
    pub(crate) remote_qkey: u32,
    /// Only QP1 has one per request. Zero on other pairs.
    pub(crate) pkey_index: u16,
    pub(crate) immediate: Option<u32>,
    /// The headers to repeat in each segment, and the largest payload of one.
    pub(crate) segmentation: Option<(&'a [u8], u16)>,
}

/// The registration of a region whose pages have been mapped.
pub(crate) struct RegWr<'a, T: MrOps> {
    pub(crate) mr: &'a T::Mr,
    pub(crate) key: u32,
    pub(crate) access: Access,
    pub(crate) iova: u64,
    pub(crate) length: u64,
    pub(crate) page_size: u32,
}

/// What a send request asks for. A datagram queue pair sees only [`Operation::Datagram`].
pub(crate) enum Operation<'a, T: AhOps + MrOps> {
    Datagram(UdWr<'a, T>),
    Send,
    SendWithImmediate(u32),
    SendWithInvalidate(u32),
    Write(Remote),
    WriteWithImmediate(Remote, u32),
    Read(Remote),
    CompareSwap {
        remote: Remote,
        compare: u64,
        swap: u64,
        /// Which bits to compare, and which to swap.
        masks: Option<(u64, u64)>,
    },
    FetchAdd {
        remote: Remote,
        add: u64,
        /// The bits out of which no carry goes.
        boundaries: Option<u64>,
    },
    LocalInvalidate(u32),
    Register(RegWr<'a, T>),
}

/// The commonest requests: with one piece of registered memory, or on a key.
#[derive(Clone, Copy)]
pub(crate) enum Plain {
    Send,
    Write,
    Read,
    Register,
    Invalidate,
}

/// The data of a send request.
pub(crate) enum Payload<'a> {
    /// For the device to fetch.
    Gather(&'a [Sge]),
    /// To be copied before the post returns.
    Inline(InlineData<'a>),
}

/// The pieces of an inline payload.
///
/// # Invariants
///
/// Each entry holds the kernel address of bytes that do not change during `'a`.
#[derive(Clone)]
pub(crate) struct InlineData<'a>(slice::Iter<'a, Sge>);

impl<'a> Iterator for InlineData<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let piece = self.0.find(|piece| piece.length != 0)?;
        // SAFETY: By the type invariant.
        Some(unsafe { slice::from_raw_parts(piece.addr as *const u8, piece.length as usize) })
    }
}

/// The send requests of one post that have not been accepted yet.
///
/// # Invariants
///
/// `qp` is a pair of a [`Device<T>`](super::Device), and `next` is null or starts a list of valid
/// requests for it. They and the objects that they name last, unchanged, for `'a`.
pub(crate) struct SendRequests<'a, T> {
    qp: *mut bindings::ib_qp,
    queue: QueueId,
    next: *const bindings::ib_send_wr,
    _post: PhantomData<&'a mut &'a T>,
}

impl<T: AhOps + MrOps> SendRequests<'_, T> {
    /// Offers the list at `first` to `post`, and reports the first request that it left.
    ///
    /// # Safety
    ///
    /// The pointers must be the arguments of a running `post_send` callback of a `T`, and `queue`
    /// the pair's send queue.
    #[inline(always)]
    pub(super) unsafe fn post(
        qp: *mut bindings::ib_qp,
        queue: QueueId,
        first: *const bindings::ib_send_wr,
        refused: *mut *const bindings::ib_send_wr,
        post: impl FnOnce(&mut SendRequests<'_, T>) -> Result,
    ) -> c_int {
        // INVARIANT: Guaranteed by the caller.
        let mut list = SendRequests {
            qp,
            queue,
            next: first,
            _post: PhantomData,
        };
        let result = post(&mut list);
        // SAFETY: Guaranteed by the caller.
        unsafe { conclude(result, list.next, refused) }
    }

    /// For a call that is out of line, which would otherwise keep `self` from staying in registers.
    #[inline(always)]
    pub(crate) fn lend(&mut self, post: impl FnOnce(&mut Self) -> Result) -> Result {
        // INVARIANT: Follows from ours, and only one of the two is in use at a time.
        let mut lent = Self { ..*self };
        let result = post(&mut lent);
        self.next = lent.next;
        result
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.next.is_null()
    }

    /// The first request that has not been accepted.
    pub(crate) fn front(&mut self) -> Option<SendRequest<'_, T>> {
        // INVARIANT: Follows from ours.
        (!self.next.is_null()).then_some(SendRequest {
            qp: self.qp,
            queue: self.queue,
            cursor: &mut self.next,
            _provider: PhantomData,
        })
    }
}

/// The first of some [`SendRequests`].
///
/// # Invariants
///
/// Those of [`SendRequests`], with `*cursor` as a `next` that is not null.
pub(crate) struct SendRequest<'a, T> {
    qp: *mut bindings::ib_qp,
    queue: QueueId,
    cursor: &'a mut *const bindings::ib_send_wr,
    _provider: PhantomData<&'a T>,
}

impl<T: AhOps + MrOps> SendRequest<'_, T> {
    fn raw(&self) -> &bindings::ib_send_wr {
        // SAFETY: By the type invariant.
        unsafe { &**self.cursor }
    }

    /// The structure that the request is the start of.
    ///
    /// # Safety
    ///
    /// `W` must be the structure that the opcode and the transport call for.
    unsafe fn extended<W>(&self) -> &W {
        // SAFETY: By the type invariant the request is valid, so it is embedded in a `W`.
        unsafe { &*self.cursor.cast() }
    }

    /// The request's modifiers.
    pub(crate) fn flags(&self) -> SendFlags {
        // CAST: The flags are a bit mask in an `int`.
        SendFlags(self.raw().send_flags as u32)
    }

    /// The request's data.
    #[inline]
    pub(crate) fn payload(&self) -> Result<Payload<'_>> {
        let raw = self.raw();
        // SAFETY: A valid request has this many entries.
        let entries = unsafe { items(raw.sg_list.cast::<Sge>(), raw.num_sge) }?;
        Ok(match raw.send_flags & bindings::IB_SEND_INLINE {
            0 => Payload::Gather(entries),
            // INVARIANT: That is what the flag says of the entries.
            _ => Payload::Inline(InlineData(entries.iter())),
        })
    }

    /// What the request asks for. `EINVAL` if its opcode is unknown, or not for this transport.
    #[inline]
    pub(crate) fn operation(&self) -> Result<Operation<'_, T>> {
        // SAFETY: The pair is live, and its type never changes.
        match unsafe { (*self.qp).qp_type } {
            bindings::IB_QPT_SMI | bindings::IB_QPT_GSI | bindings::IB_QPT_UD => {
                self.datagram().map(Operation::Datagram)
            }
            _ => self.connected(),
        }
    }

    /// If the request is plain, the next four methods describe it at a fraction of the cost of
    /// [`Self::operation`] and [`Self::payload`].
    #[inline(always)]
    pub(crate) fn plain(&self) -> Option<Plain> {
        let raw = self.raw();
        if raw.send_flags & bindings::IB_SEND_INLINE != 0 {
            return None;
        }
        match (raw.num_sge, raw.opcode) {
            (1, bindings::IB_WR_SEND) => Some(Plain::Send),
            (1, bindings::IB_WR_RDMA_WRITE) => Some(Plain::Write),
            (1, bindings::IB_WR_RDMA_READ) => Some(Plain::Read),
            (0, bindings::IB_WR_REG_MR) => Some(Plain::Register),
            (0, bindings::IB_WR_LOCAL_INV) => Some(Plain::Invalidate),
            _ => None,
        }
    }

    /// `EINVAL` unless the request has one entry.
    #[inline(always)]
    pub(crate) fn only_piece(&self) -> Result<&Sge> {
        let raw = self.raw();
        if raw.num_sge != 1 {
            return Err(EINVAL);
        }
        // SAFETY: A valid request has its one entry.
        unsafe { raw.sg_list.cast::<Sge>().as_ref() }.ok_or(EINVAL)
    }

    /// `EINVAL` unless it is an RDMA write or read on a reliable connection.
    #[inline(always)]
    pub(crate) fn rdma_target(&self) -> Result<Remote> {
        // SAFETY: The pair is live, and its type never changes.
        match (unsafe { (*self.qp).qp_type }, self.raw().opcode) {
            (bindings::IB_QPT_RC, bindings::IB_WR_RDMA_WRITE | bindings::IB_WR_RDMA_READ) => {
                // SAFETY: It is such a request.
                Ok(unsafe { self.remote() })
            }
            _ => Err(EINVAL),
        }
    }

    /// The immediate data, as it is stored, or the key to invalidate.
    #[inline(always)]
    pub(crate) fn extra(&self) -> u32 {
        // SAFETY: Both members are plain words.
        unsafe { self.raw().ex.invalidate_rkey }
    }

    /// What is to be registered. `EINVAL` for any other kind of request.
    #[inline(always)]
    pub(crate) fn registration(&self) -> Result<RegWr<'_, T>> {
        if self.raw().opcode != bindings::IB_WR_REG_MR {
            return Err(EINVAL);
        }
        // SAFETY: The opcode calls for this structure.
        let request = unsafe { self.extended::<bindings::ib_reg_wr>() };
        if request.mr.is_null() {
            return Err(EINVAL);
        }
        // SAFETY: By the type invariant, the region is live and belongs to our device.
        Ok(unsafe {
            RegWr {
                mr: mr::region::<T>(request.mr),
                key: request.key,
                access: Access::from_raw(request.access),
                iova: (*request.mr).iova,
                length: (*request.mr).length,
                page_size: (*request.mr).page_size,
            }
        })
    }

    /// # Safety
    ///
    /// The request must be an RDMA read or write on a connected pair.
    #[inline(always)]
    unsafe fn remote(&self) -> Remote {
        // SAFETY: Such a request is the start of this structure.
        let rdma = unsafe { self.extended::<bindings::ib_rdma_wr>() };
        Remote {
            address: rdma.remote_addr,
            key: rdma.rkey,
        }
    }

    #[inline]
    fn datagram(&self) -> Result<UdWr<'_, T>> {
        let opcode = self.raw().opcode;
        let immediate = match opcode {
            bindings::IB_WR_SEND | bindings::IB_WR_LSO => None,
            bindings::IB_WR_SEND_WITH_IMM => Some(u32::from_be(self.extra())),
            _ => return Err(EINVAL),
        };
        // SAFETY: It is a send on a datagram pair.
        let ud = unsafe { self.extended::<bindings::ib_ud_wr>() };
        if ud.ah.is_null() {
            return Err(EINVAL);
        }
        let segmentation = match opcode {
            bindings::IB_WR_LSO => Some((
                // SAFETY: A valid request of this kind has `hlen` bytes of headers.
                unsafe { items(ud.header.cast::<u8>(), ud.hlen) }?,
                ud.mss.try_into().map_err(|_| EINVAL)?,
            )),
            _ => None,
        };
        // SAFETY: The pair is live, and its type never changes.
        let is_gsi = unsafe { (*self.qp).qp_type } == bindings::IB_QPT_GSI;
        Ok(UdWr {
            // SAFETY: By the type invariant, the handle is live and belongs to our device.
            ah: unsafe { AhObject::<T>::get(ud.ah) },
            remote_qp: ud.remote_qpn,
            remote_qkey: ud.remote_qkey,
            pkey_index: if is_gsi { ud.pkey_index } else { 0 },
            immediate,
            segmentation,
        })
    }

    #[inline]
    fn connected(&self) -> Result<Operation<'_, T>> {
        let opcode = self.raw().opcode;
        let immediate = || u32::from_be(self.extra());
        Ok(match opcode {
            bindings::IB_WR_SEND => Operation::Send,
            bindings::IB_WR_SEND_WITH_IMM => Operation::SendWithImmediate(immediate()),
            bindings::IB_WR_SEND_WITH_INV => Operation::SendWithInvalidate(self.extra()),
            bindings::IB_WR_LOCAL_INV => Operation::LocalInvalidate(self.extra()),
            bindings::IB_WR_RDMA_WRITE
            | bindings::IB_WR_RDMA_WRITE_WITH_IMM
            | bindings::IB_WR_RDMA_READ => {
                // SAFETY: It is an RDMA request.
                let remote = unsafe { self.remote() };
                match opcode {
                    bindings::IB_WR_RDMA_WRITE => Operation::Write(remote),
                    bindings::IB_WR_RDMA_READ => Operation::Read(remote),
                    _ => Operation::WriteWithImmediate(remote, immediate()),
                }
            }
            bindings::IB_WR_ATOMIC_CMP_AND_SWP
            | bindings::IB_WR_ATOMIC_FETCH_AND_ADD
            | bindings::IB_WR_MASKED_ATOMIC_CMP_AND_SWP
            | bindings::IB_WR_MASKED_ATOMIC_FETCH_AND_ADD => {
                // SAFETY: The opcode calls for this structure.
                Self::atomic(unsafe { self.extended() })
            }
            bindings::IB_WR_REG_MR => Operation::Register(self.registration()?),
            _ => return Err(EINVAL),
        })
    }

    fn atomic(request: &bindings::ib_atomic_wr) -> Operation<'_, T> {
        let remote = Remote {
            address: request.remote_addr,
            key: request.rkey,
        };
        let compare_swap = |masks| Operation::CompareSwap {
            remote,
            compare: request.compare_add,
            swap: request.swap,
            masks,
        };
        let fetch_add = |boundaries| Operation::FetchAdd {
            remote,
            add: request.compare_add,
            boundaries,
        };
        match request.wr.opcode {
            bindings::IB_WR_ATOMIC_CMP_AND_SWP => compare_swap(None),
            bindings::IB_WR_MASKED_ATOMIC_CMP_AND_SWP => {
                compare_swap(Some((request.compare_add_mask, request.swap_mask)))
            }
            bindings::IB_WR_ATOMIC_FETCH_AND_ADD => fetch_add(None),
            _ => fetch_add(Some(request.compare_add_mask)),
        }
    }

    /// Looks up a P_Key in the core's cache, for a driver that builds its own packet headers.
    pub(crate) fn cached_pkey(&self, port: u32, index: u16) -> Result<u16> {
        let mut pkey = 0;
        // SAFETY: A device that has a queue pair has its caches. Port and index are checked.
        to_result(unsafe {
            bindings::ib_get_cached_pkey((*self.qp).device, port, index.into(), &mut pkey)
        })?;
        Ok(pkey)
    }

    /// Takes the request off the list.
    pub(crate) fn accept(self) -> Posted {
        let raw = self.raw();
        // SAFETY: Both members are plain words.
        let (wr_id, next) = (unsafe { raw.__bindgen_anon_1.wr_id }, raw.next);
        *self.cursor = next;
        Posted {
            wr_id,
            queue: self.queue,
        }
    }
}
