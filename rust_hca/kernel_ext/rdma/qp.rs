// SPDX-License-Identifier: GPL-2.0

//! Queue pairs.

use super::{
    super::bindings,
    ah::AhOps,
    context::Caller,
    cq,
    device::provider,
    domain::{PdObject, XrcdObject},
    events::QpHandle,
    mr::MrOps,
    object::Object,
    qp_attr::{QpCap, QpChange, QpOptions, QpStatus, QpType},
    request::{RecvRequests, SendRequests},
    restrack::Details,
    srq::{self, SrqOps},
    wq::{TableObject, WqOps},
    Builder, Gid,
};
use kernel::{error::from_result, prelude::*};

/// What a consumer asks of a new queue pair.
///
/// An XRC target has only `xrcd`, and an XRC initiator has no `recv_cq`. One with a `table`
/// receives into that, and may have no CQ.
pub(crate) struct QpInit<'a, T: QpOps> {
    pub(crate) kind: QpType,
    pub(crate) pd: Option<&'a T::Pd>,
    pub(crate) xrcd: Option<&'a T::Xrcd>,
    pub(crate) send_cq: Option<&'a T::Cq>,
    pub(crate) recv_cq: Option<&'a T::Cq>,
    pub(crate) srq: Option<&'a T::Srq>,
    pub(crate) table: Option<&'a T::Table>,
    pub(crate) cap: QpCap,
    pub(crate) options: QpOptions,
    pub(crate) signal_all: bool,
    /// The port of QP0 or QP1.
    pub(crate) port: u32,
    pub(crate) handle: QpHandle,
}

/// A new queue pair.
pub(crate) struct NewQp<Q> {
    pub(crate) qp: Q,
    pub(crate) number: u32,
    /// The sizes that were granted.
    pub(crate) cap: QpCap,
}

/// The verbs of a queue pair.
///
/// The core drains a queue by moving the pair to the error state and posting one more request, so
/// both must work for as long as the device is registered.
pub(crate) trait QpOps: SrqOps + MrOps + AhOps + WqOps {
    /// The driver's state of a queue pair.
    type Qp: Send + Sync;

    /// Creates a queue pair. An XRC target belongs to its domain, so it has no caller.
    fn create_qp(
        &self,
        init: QpInit<'_, Self>,
        caller: Option<&Caller<'_, Self>>,
    ) -> Result<NewQp<Self::Qp>>;

    /// Changes the state or the attributes, for a program with `context` or else for the kernel.
    fn modify_qp(
        &self,
        qp: &Self::Qp,
        change: &QpChange,
        context: Option<&Self::Context>,
    ) -> Result;

    /// Reads the state and the attributes.
    fn query_qp(&self, qp: &Self::Qp) -> Result<QpStatus>;

    /// Posts to a kernel send queue, until a request is refused. Must not sleep.
    ///
    /// `IS_ALONE` says that there is exactly one.
    fn post_send<const IS_ALONE: bool>(
        &self,
        qp: &Self::Qp,
        requests: &mut SendRequests<'_, Self>,
    ) -> Result;

    /// Posts to a kernel receive queue, until a request is refused. Must not sleep.
    fn post_recv(&self, qp: &Self::Qp, requests: &mut RecvRequests<'_>) -> Result;

    /// Describes the queue pair for an operator.
    fn describe_qp(&self, qp: &Self::Qp, details: &mut Details<'_>) -> Result;
}

/// The verbs of multicast groups. A queue pair leaves its groups before it is destroyed.
pub(crate) trait MulticastOps: QpOps {
    /// Adds a UD queue pair to `group`.
    fn attach_multicast(&self, qp: &Self::Qp, group: &Gid) -> Result;

    /// Takes a UD queue pair out of `group`.
    fn detach_multicast(&self, qp: &Self::Qp, group: &Gid) -> Result;
}

type QpObject<T> = Object<bindings::ib_qp, (<T as QpOps>::Qp, QpHandle)>;

/// Borrows the provider and the driver's state of a queue pair.
///
/// # Safety
///
/// `raw` must be a pair of a [`Device<T>`](super::Device) that is not destroyed during `'a`.
pub(super) unsafe fn borrow<'a, T: QpOps>(raw: *mut bindings::ib_qp) -> (&'a T, &'a T::Qp) {
    // SAFETY: `raw` may be one of the core's bare handles to a shared XRC target, but `real_qp`
    // always comes from `create_qp()`, and outlives those handles.
    unsafe {
        let state = QpObject::<T>::get((*raw).real_qp);
        (provider::<T>((*raw).device), &state.0)
    }
}

/// # Safety
///
/// As for [`borrow`].
#[inline]
unsafe fn handle<'a, T: QpOps>(raw: *mut bindings::ib_qp) -> &'a QpHandle {
    // SAFETY: As in `borrow()`.
    unsafe { &QpObject::<T>::get((*raw).real_qp).1 }
}

impl<T: QpOps> Builder<T> {
    /// Installs the verbs of [`QpOps`].
    pub(crate) fn queue_pairs(mut self) -> Self {
        let ops = self.ops();
        ops.size_ib_qp = QpObject::<T>::SIZE;
        ops.create_qp = Some(create_qp::<T>);
        ops.destroy_qp = Some(destroy_qp::<T>);
        ops.modify_qp = Some(modify_qp::<T>);
        ops.query_qp = Some(query_qp::<T>);
        ops.post_send = Some(post_send::<T>);
        ops.post_recv = Some(post_recv::<T>);
        ops.fill_res_qp_entry = Some(fill_res_qp_entry::<T>);
        self
    }
}

impl<T: MulticastOps> Builder<T> {
    /// Installs the verbs of [`MulticastOps`].
    pub(crate) fn multicast(mut self) -> Self {
        let ops = self.ops();
        ops.attach_mcast = Some(attach_mcast::<T>);
        ops.detach_mcast = Some(detach_mcast::<T>);
        self
    }
}

fn non_null<C>(pointer: *mut C) -> Option<*mut C> {
    (!pointer.is_null()).then_some(pointer)
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn create_qp<T: QpOps>(
    raw: *mut bindings::ib_qp,
    attr: *mut bindings::ib_qp_init_attr,
    udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The core passes a new pair of our device, attributes that we may update, and the
    // current call's `udata` or null.
    let (provider, attr, caller) = unsafe {
        let device = (*raw).device;
        (
            provider::<T>(device),
            &mut *attr,
            Caller::new(device, udata),
        )
    };
    from_result(|| {
        let kind = QpType::try_from(attr.qp_type).map_err(|_| EOPNOTSUPP)?;
        let options = QpOptions::from_raw(attr.create_flags)?;
        // SAFETY: The SRQ belongs to our device, and the caller holds it during the call.
        let srq = non_null(attr.srq).map(|srq| unsafe { srq::queue_id::<T>(srq) });
        let handle = QpHandle::new(attr.send_cq, attr.recv_cq, srq)?;
        let xrcd = non_null(attr.xrcd).filter(|_| kind == QpType::XrcTarget);
        // SAFETY: These objects belong to our device, and the caller holds them during the call.
        let init = unsafe {
            QpInit {
                kind,
                pd: non_null((*raw).pd).map(|pd| PdObject::<T>::get(pd)),
                xrcd: xrcd.map(|xrcd| XrcdObject::<T>::get(xrcd)),
                send_cq: non_null(attr.send_cq).map(|cq| cq::queue::<T>(cq)),
                recv_cq: non_null(attr.recv_cq).map(|cq| cq::queue::<T>(cq)),
                srq: non_null(attr.srq).map(|srq| srq::borrow::<T>(srq).1),
                table: non_null(attr.rwq_ind_tbl).map(|table| TableObject::<T>::get(table)),
                cap: attr.cap,
                options,
                signal_all: attr.sq_sig_type == bindings::IB_SIGNAL_ALL_WR,
                port: attr.port_num,
                handle: handle.clone(),
            }
        };
        let new = provider.create_qp(init, caller?.as_ref())?;
        attr.cap = QpCap {
            max_rdma_ctxs: attr.cap.max_rdma_ctxs,
            ..new.cap
        };
        // SAFETY: The core allocated `size_ib_qp` bytes, and has not published them. It frees
        // them only after `destroy_qp`, which closes the gate.
        unsafe {
            (*raw).qp_num = new.number;
            QpObject::<T>::create(raw, (new.qp, handle.clone()));
            handle.gate.open(raw);
        }
        Ok(0)
    })
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn destroy_qp<T: QpOps>(
    raw: *mut bindings::ib_qp,
    _udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The core passes a live pair from `create_qp()`. Once its handler has finished it has
    // no users, and the core frees it next.
    unsafe {
        #[cfg(lacks_early_restrack_removal)]
        bindings::rdma_end_descriptions(&raw mut (*raw).res);
        handle::<T>(raw).gate.close();
        QpObject::<T>::destroy(raw);
    }
    0
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn modify_qp<T: QpOps>(
    raw: *mut bindings::ib_qp,
    attr: *mut bindings::ib_qp_attr,
    mask: c_int,
    udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The core passes a live pair of our device, and the current call's `udata` or null.
    let ((provider, qp), caller) =
        unsafe { (borrow::<T>(raw), Caller::<T>::new((*raw).device, udata)) };
    // SAFETY: It passes the attributes that `mask` names, and holds their source GID entries.
    let change = unsafe { QpChange::from_raw(&*attr, mask) };
    from_result(|| {
        let context = caller?.map(|caller| caller.context);
        let change = change.as_ref().map_err(|error| *error)?;
        provider.modify_qp(qp, change, context).map(|()| 0)
    })
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn query_qp<T: QpOps>(
    raw: *mut bindings::ib_qp,
    attr: *mut bindings::ib_qp_attr,
    _mask: c_int,
    init: *mut bindings::ib_qp_init_attr,
) -> c_int {
    // SAFETY: The core passes a live pair of our device.
    let (provider, qp) = unsafe { borrow::<T>(raw) };
    from_result(|| {
        let answer = provider.query_qp(qp)?.to_raw();
        // SAFETY: The core passes room for both. They are written whole, because uverbs copies
        // them to userspace from memory that it has not cleared.
        unsafe {
            attr.write(answer.0);
            init.write(answer.1);
        }
        Ok(0)
    })
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn post_send<T: QpOps>(
    raw: *mut bindings::ib_qp,
    first: *const bindings::ib_send_wr,
    refused: *mut *const bindings::ib_send_wr,
) -> c_int {
    // SAFETY: The consumer passes a list, which may be empty.
    unsafe {
        match first.as_ref().is_some_and(|request| request.next.is_null()) {
            true => post_send_as::<T, true>(raw, first, refused),
            false => post_send_as::<T, false>(raw, first, refused),
        }
    }
}

/// Twice over, so that a single request does not pay for the registers of a loop.
///
/// # Safety
///
/// The arguments are those of [`post_send`].
#[inline(never)]
unsafe fn post_send_as<T: QpOps, const IS_ALONE: bool>(
    raw: *mut bindings::ib_qp,
    first: *const bindings::ib_send_wr,
    refused: *mut *const bindings::ib_send_wr,
) -> c_int {
    // SAFETY: The consumer passes a live pair of our device, a list, and room for a pointer.
    unsafe {
        let (provider, qp) = borrow::<T>(raw);
        let queue = handle::<T>(raw).send_queue();
        SendRequests::post(
            raw,
            queue,
            first,
            refused,
            #[inline(always)]
            |list| provider.post_send::<IS_ALONE>(qp, list),
        )
    }
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn post_recv<T: QpOps>(
    raw: *mut bindings::ib_qp,
    first: *const bindings::ib_recv_wr,
    refused: *mut *const bindings::ib_recv_wr,
) -> c_int {
    // SAFETY: The consumer passes a live pair of our device, a list, and room for a pointer.
    unsafe {
        let (provider, qp) = borrow::<T>(raw);
        let queue = handle::<T>(raw).receive_queue();
        RecvRequests::post(queue, first, refused, |list| provider.post_recv(qp, list))
    }
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn fill_res_qp_entry<T: QpOps>(
    message: *mut bindings::sk_buff,
    raw: *mut bindings::ib_qp,
) -> c_int {
    // SAFETY: The core passes its message, and holds a reference that delays destruction.
    unsafe {
        let (provider, qp) = borrow::<T>(raw);
        Details::append(message, |details| provider.describe_qp(qp, details))
    }
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn attach_mcast<T: MulticastOps>(
    raw: *mut bindings::ib_qp,
    group: *mut bindings::ib_gid,
    _lid: u16,
) -> c_int {
    // SAFETY: The core passes a live pair of our device, and a GID that may be unaligned.
    let ((provider, qp), group) = unsafe { (borrow::<T>(raw), group.cast::<Gid>().read()) };
    from_result(|| provider.attach_multicast(qp, &group).map(|()| 0))
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn detach_mcast<T: MulticastOps>(
    raw: *mut bindings::ib_qp,
    group: *mut bindings::ib_gid,
    _lid: u16,
) -> c_int {
    // SAFETY: The core passes a live pair of our device, and a GID that may be unaligned.
    let ((provider, qp), group) = unsafe { (borrow::<T>(raw), group.cast::<Gid>().read()) };
    from_result(|| provider.detach_multicast(qp, &group).map(|()| 0))
}
