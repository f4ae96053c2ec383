// SPDX-License-Identifier: GPL-2.0

//! Programs' receive work queues, and the indirection tables by which a queue pair spreads frames
//! over them.

use super::{
    super::bindings,
    context::Caller,
    cq::{self, CqOps},
    device::provider,
    domain::{PdObject, PdOps},
    object::Object,
    udata::UData,
    Builder,
};
use core::slice;
use kernel::{
    error::{from_err_ptr, from_result},
    prelude::*,
};

c_enum! {
    /// The state of a work queue.
    enum WqState {
        Reset = IB_WQS_RESET,
        Ready = IB_WQS_RDY,
        Error = IB_WQS_ERR,
    }
}

/// What a program asks of a new work queue.
pub(crate) struct WqInit<'a, T: WqOps> {
    pub(crate) pd: &'a T::Pd,
    pub(crate) cq: &'a T::Cq,
    pub(crate) requests: u32,
    pub(crate) scatter_entries: u32,
    pub(crate) keeps_fcs: bool,
}

/// A change of a work queue's state, which only the driver keeps.
pub(crate) struct WqChange {
    /// The state that the program takes the queue to be in.
    pub(crate) assumed: Option<WqState>,
    pub(crate) wanted: Option<WqState>,
}

/// The verbs of work queues, which raise no events, and of their tables.
pub(crate) trait WqOps: PdOps + CqOps {
    /// The driver's state of a queue. It outlives its tables.
    type Wq: Send + Sync;
    /// The driver's state of a table. It outlives its queue pairs.
    type Table: Send + Sync;

    /// Also returns the queue's number.
    fn create_wq(
        &self,
        init: WqInit<'_, Self>,
        caller: &Caller<'_, Self>,
    ) -> Result<(Self::Wq, u32)>;

    fn modify_wq(&self, wq: &Self::Wq, change: WqChange, udata: &UData<'_>) -> Result;

    /// There are a power of two of `queues`.
    fn create_table<'a>(
        &self,
        queues: impl ExactSizeIterator<Item = &'a Self::Wq>,
        udata: &UData<'_>,
    ) -> Result<Self::Table>;
}

type WqObject<T> = Object<bindings::ib_wq, <T as WqOps>::Wq>;
pub(super) type TableObject<T> = Object<bindings::ib_rwq_ind_table, <T as WqOps>::Table>;

impl<T: WqOps> Builder<T> {
    /// Installs the verbs of [`WqOps`].
    pub(crate) fn work_queues(mut self) -> Self {
        let ops = self.ops();
        ops.create_wq = Some(create_wq::<T>);
        ops.modify_wq = Some(modify_wq::<T>);
        ops.destroy_wq = Some(destroy_wq::<T>);
        ops.size_ib_rwq_ind_table = TableObject::<T>::SIZE;
        ops.create_rwq_ind_table = Some(create_rwq_ind_table::<T>);
        ops.destroy_rwq_ind_table = Some(destroy_rwq_ind_table::<T>);
        self
    }
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn create_wq<T: WqOps>(
    pd: *mut bindings::ib_pd,
    attr: *mut bindings::ib_wq_init_attr,
    udata: *mut bindings::ib_udata,
) -> *mut bindings::ib_wq {
    // SAFETY: The core passes a live domain of our device, attributes whose CQ is a live one of the
    // same device or, if an ioctl has left it out, an error pointer, and the current call's `udata` or null.
    let create = || unsafe {
        let (device, attr) = ((*pd).device, &*attr);
        let caller = Caller::new(device, udata)?.ok_or(EINVAL)?;
        let flags = attr.create_flags;
        if attr.wq_type != bindings::IB_WQT_RQ || flags & !bindings::IB_WQ_FLAGS_SCATTER_FCS != 0 {
            return Err(EOPNOTSUPP);
        }
        let init = WqInit {
            pd: PdObject::<T>::get(pd),
            cq: cq::queue::<T>(from_err_ptr(attr.cq).map_err(|_| EINVAL)?),
            requests: attr.max_wr,
            scatter_entries: attr.max_sge,
            keeps_fcs: flags != 0,
        };
        let (wq, wq_num) = provider::<T>(device).create_wq(init, &caller)?;
        let raw = bindings::ib_wq {
            device,
            wq_num,
            ..Default::default()
        };
        WqObject::<T>::allocate(raw, wq)
    };
    create().unwrap_or_else(Error::to_ptr)
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn modify_wq<T: WqOps>(
    raw: *mut bindings::ib_wq,
    attr: *mut bindings::ib_wq_attr,
    mask: u32,
    udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The core passes a live queue of our device, initialised attributes, and the current
    // call's `udata` or null.
    let (provider, wq, attr, udata) = unsafe {
        let device = (*raw).device;
        (
            provider::<T>(device),
            WqObject::<T>::get(raw),
            &*attr,
            UData::new(device, udata),
        )
    };
    from_result(|| {
        if mask & !(bindings::IB_WQ_STATE | bindings::IB_WQ_CUR_STATE) != 0 {
            return Err(EOPNOTSUPP);
        }
        let state = |bit, value| {
            (mask & bit != 0)
                .then(|| WqState::try_from(value))
                .transpose()
        };
        let change = WqChange {
            assumed: state(bindings::IB_WQ_CUR_STATE, attr.curr_wq_state)?,
            wanted: state(bindings::IB_WQ_STATE, attr.wq_state)?,
        };
        provider
            .modify_wq(wq, change, &udata.ok_or(EINVAL)?)
            .map(|()| 0)
    })
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn destroy_wq<T: WqOps>(
    raw: *mut bindings::ib_wq,
    _udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The core passes a queue from `create_wq()` that has no users, and then forgets it.
    unsafe { WqObject::<T>::free(raw) };
    0
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn create_rwq_ind_table<T: WqOps>(
    raw: *mut bindings::ib_rwq_ind_table,
    attr: *mut bindings::ib_rwq_ind_table_init_attr,
    udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The core passes a new table of our device, of `size_ib_rwq_ind_table` bytes, so many
    // live queues of the same device, and the current call's `udata` or null.
    from_result(|| unsafe {
        let device = (*raw).device;
        let udata = UData::new(device, udata).ok_or(EINVAL)?;
        let queues = slice::from_raw_parts((*attr).ind_tbl, 1 << (*attr).log_ind_tbl_size);
        let queues = queues.iter().map(|wq| WqObject::<T>::get(*wq));
        TableObject::<T>::create(raw, provider::<T>(device).create_table(queues, &udata)?);
        Ok(0)
    })
}

/// # Safety
///
/// Only the core may call this, through the slot of the same name.
unsafe extern "C" fn destroy_rwq_ind_table<T: WqOps>(
    raw: *mut bindings::ib_rwq_ind_table,
) -> c_int {
    // SAFETY: The core passes a live table of our device that has no users, and frees it next.
    unsafe { TableObject::<T>::destroy(raw) };
    0
}
