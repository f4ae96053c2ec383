// SPDX-License-Identifier: GPL-2.0

//! Data centre bridging: traffic classes, their share of the link, and flow control by priority.

use super::{operations::Registered, Locked, Operations, Refusal};
use crate::kernel_ext::bindings;
use core::{marker::PhantomData, ptr};
use kernel::{error::from_result, prelude::*};

pub(crate) type Ets = bindings::ieee_ets;
pub(crate) type Qcn = bindings::ieee_qcn;
pub(crate) type QcnStats = bindings::ieee_qcn_stats;

/// There are as many classes.
pub(crate) const PRIORITIES: usize = bindings::IEEE_8021QAZ_MAX_TCS as usize;
/// The value of [`Qcn::cndd_state_machine`] in which frames get a congestion tag.
pub(crate) const INTERIOR_READY: u32 = bindings::DCB_CNDD_INTERIOR_READY;

/// The values of [`Ets::tc_tsa`].
pub(crate) mod selection {
    use super::bindings;

    pub(crate) const STRICT: u8 = bindings::IEEE_8021QAZ_TSA_STRICT as u8;
    pub(crate) const SHARED: u8 = bindings::IEEE_8021QAZ_TSA_ETS as u8;
    pub(crate) const VENDOR: u8 = bindings::IEEE_8021QAZ_TSA_VENDOR as u8;
}

/// The bits of [`Dcb::dcbx`]: who negotiates, and by which standard.
pub(crate) mod dcbx {
    use super::bindings;

    pub(crate) const HOST: u8 = bindings::DCB_CAP_DCBX_HOST as u8;
    pub(crate) const DEVICE: u8 = bindings::DCB_CAP_DCBX_LLD_MANAGED as u8;
    pub(crate) const CEE: u8 = bindings::DCB_CAP_DCBX_VER_CEE as u8;
    pub(crate) const IEEE: u8 = bindings::DCB_CAP_DCBX_VER_IEEE as u8;
}

/// Flow control as CEE sets it, piece by piece, before it takes effect.
#[derive(Clone, Copy, Default)]
pub(crate) struct StagedPfc {
    pub(crate) is_on: bool,
    /// 0 for off, 1 for both directions, 2 for sending, 3 for receiving.
    pub(crate) priorities: [u8; PRIORITIES],
}

/// All of these may sleep, but for [`Self::dcbx`].
pub(crate) trait Dcb {
    fn dcbx(&self) -> u8;
    fn set_dcbx(&self, device: &Locked<'_, Self>, mode: u8) -> Result<(), Refusal>
    where
        Self: Operations;

    /// How many classes the port has.
    fn port_classes(&self) -> u8;
    /// Whether each priority has send queues of its own.
    fn has_priority_queues(&self) -> bool;
    fn set_priority_queues(&self, device: &Locked<'_, Self>, are_wanted: bool) -> Result
    where
        Self: Operations;
    /// Zero is no limit. The queue may not be running.
    fn limit_queue(&self, queue: u32, megabits: u32) -> Result;

    /// One bit for each.
    fn paused_priorities(&self) -> u8;
    fn set_paused_priorities(&self, priorities: u8) -> Result;
    fn with_staged_pfc<R>(&self, access: impl FnOnce(&mut StagedPfc) -> R) -> R;
    fn commit_pfc(&self) -> Result;

    // These are used only for a device with [`DeviceInit::has_ets`](super::DeviceInit::has_ets).
    fn ets(&self) -> Ets;
    fn set_ets(&self, wanted: &Ets) -> Result<(), Refusal>;
    /// In kbit/s for each class. Zero is no limit.
    fn class_limits(&self) -> [u64; PRIORITIES];
    fn set_class_limits(&self, limits: [u64; PRIORITIES]) -> Result;
    fn qcn(&self, qcn: &mut Qcn) -> Result;
    fn set_qcn(&self, wanted: &Qcn) -> Result;
    fn qcn_stats(&self, stats: &mut QcnStats) -> Result;
}

type Raw = *mut bindings::net_device;

/// Only the core calls these, for a device of a [`Registration<T>`](super::Registration).
/// Whatever an argument points to is the callback's alone, and is initialised unless it is a `u8`.
pub(super) struct Callbacks<T>(PhantomData<T>);

impl<T: Operations> Callbacks<T> {
    pub(super) const WITHOUT_ETS: bindings::dcbnl_rtnl_ops = bindings::dcbnl_rtnl_ops {
        ieee_getpfc: Some(Self::ieee_getpfc),
        ieee_setpfc: Some(Self::ieee_setpfc),
        getstate: Some(Self::getstate),
        setstate: Some(Self::setstate),
        getpfccfg: Some(Self::getpfccfg),
        setpfccfg: Some(Self::setpfccfg),
        setall: Some(Self::setall),
        getcap: Some(Self::getcap),
        getnumtcs: Some(Self::getnumtcs),
        getpfcstate: Some(Self::getpfcstate),
        setpfcstate: Some(Self::setpfcstate),
        getapp: Some(Self::getapp),
        setapp: Some(Self::setapp),
        getdcbx: Some(Self::getdcbx),
        setdcbx: Some(Self::setdcbx),
        // SAFETY: The rest are optional functions.
        ..unsafe { core::mem::zeroed() }
    };

    pub(super) const WITH_ETS: bindings::dcbnl_rtnl_ops = bindings::dcbnl_rtnl_ops {
        ieee_getets: Some(Self::ieee_getets),
        ieee_setets: Some(Self::ieee_setets),
        ieee_getmaxrate: Some(Self::ieee_getmaxrate),
        ieee_setmaxrate: Some(Self::ieee_setmaxrate),
        ieee_getqcn: Some(Self::ieee_getqcn),
        ieee_setqcn: Some(Self::ieee_setqcn),
        ieee_getqcnstats: Some(Self::ieee_getqcnstats),
        ..Self::WITHOUT_ETS
    };

    /// # Safety
    ///
    /// These are arguments of one of the callbacks.
    unsafe fn with<'a, A>(raw: Raw, argument: *mut A) -> (&'a T, &'a mut A) {
        // SAFETY: By the contract.
        unsafe { (Registered::<T>::driver_of(raw), &mut *argument) }
    }

    extern "C" fn ieee_getpfc(raw: Raw, pfc: *mut bindings::ieee_pfc) -> c_int {
        // SAFETY: As for every callback.
        let (driver, pfc) = unsafe { Self::with(raw, pfc) };
        (pfc.pfc_cap, pfc.pfc_en) = (PRIORITIES as u8, driver.paused_priorities());
        0
    }

    // What a user sets lies in a netlink attribute, which is aligned only to 4 bytes.
    extern "C" fn ieee_setpfc(raw: Raw, pfc: *mut bindings::ieee_pfc) -> c_int {
        // SAFETY: As for every callback.
        let (driver, pfc) = unsafe { (Registered::<T>::driver_of(raw), pfc.read_unaligned()) };
        from_result(|| driver.set_paused_priorities(pfc.pfc_en).map(|()| 0))
    }

    extern "C" fn ieee_getets(raw: Raw, ets: *mut Ets) -> c_int {
        // SAFETY: As for every callback.
        let (driver, ets) = unsafe { Self::with(raw, ets) };
        *ets = driver.ets();
        0
    }

    extern "C" fn ieee_setets(raw: Raw, ets: *mut Ets) -> c_int {
        // SAFETY: As for every callback.
        unsafe {
            let Registered { driver, device, .. } = Registered::<T>::of(raw);
            device.answer(driver.set_ets(&*ets), ptr::null_mut())
        }
    }

    extern "C" fn ieee_getmaxrate(raw: Raw, limits: *mut bindings::ieee_maxrate) -> c_int {
        // SAFETY: As for every callback.
        let (driver, limits) = unsafe { Self::with(raw, limits) };
        limits.tc_maxrate = driver.class_limits();
        0
    }

    extern "C" fn ieee_setmaxrate(raw: Raw, limits: *mut bindings::ieee_maxrate) -> c_int {
        // SAFETY: As for every callback.
        let (driver, limits) =
            unsafe { (Registered::<T>::driver_of(raw), limits.read_unaligned()) };
        from_result(|| driver.set_class_limits(limits.tc_maxrate).map(|()| 0))
    }

    extern "C" fn ieee_getqcn(raw: Raw, qcn: *mut Qcn) -> c_int {
        // SAFETY: As for every callback.
        let (driver, qcn) = unsafe { Self::with(raw, qcn) };
        from_result(|| driver.qcn(qcn).map(|()| 0))
    }

    extern "C" fn ieee_setqcn(raw: Raw, qcn: *mut Qcn) -> c_int {
        // SAFETY: As for every callback.
        let (driver, qcn) = unsafe { Self::with(raw, qcn) };
        from_result(|| driver.set_qcn(qcn).map(|()| 0))
    }

    extern "C" fn ieee_getqcnstats(raw: Raw, stats: *mut QcnStats) -> c_int {
        // SAFETY: As for every callback.
        let (driver, stats) = unsafe { Self::with(raw, stats) };
        from_result(|| driver.qcn_stats(stats).map(|()| 0))
    }

    extern "C" fn getdcbx(raw: Raw) -> u8 {
        // SAFETY: As for every callback.
        unsafe { Registered::<T>::driver_of(raw) }.dcbx()
    }

    // This and the next two report a failure as 1.
    extern "C" fn setdcbx(raw: Raw, mode: u8) -> u8 {
        // SAFETY: As for every callback, and this one runs under the RTNL alone.
        unsafe {
            let Registered { driver, device, .. } = Registered::<T>::of(raw);
            let result = device.with_instance_lock(|device| driver.set_dcbx(device, mode));
            (device.answer(result, ptr::null_mut()) != 0).into()
        }
    }

    extern "C" fn setstate(raw: Raw, state: u8) -> u8 {
        // SAFETY: As for every callback, and this one runs under the RTNL alone.
        unsafe {
            let Registered { driver, device, .. } = Registered::<T>::of(raw);
            let set = |device: &Locked<'_, T>| driver.set_priority_queues(device, state != 0);
            (driver.dcbx() & dcbx::CEE == 0 || device.with_instance_lock(set).is_err()).into()
        }
    }

    extern "C" fn setall(raw: Raw) -> u8 {
        // SAFETY: As for every callback.
        let driver = unsafe { Registered::<T>::driver_of(raw) };
        (driver.dcbx() & dcbx::CEE == 0 || driver.commit_pfc().is_err()).into()
    }

    extern "C" fn getstate(raw: Raw) -> u8 {
        // SAFETY: As for every callback.
        unsafe { Registered::<T>::driver_of(raw) }
            .has_priority_queues()
            .into()
    }

    extern "C" fn getpfcstate(raw: Raw) -> u8 {
        // SAFETY: As for every callback.
        unsafe { Registered::<T>::driver_of(raw) }.with_staged_pfc(|pfc| pfc.is_on.into())
    }

    extern "C" fn setpfcstate(raw: Raw, state: u8) {
        // SAFETY: As for every callback.
        unsafe { Registered::<T>::driver_of(raw) }.with_staged_pfc(|pfc| pfc.is_on = state != 0);
    }

    extern "C" fn getpfccfg(raw: Raw, priority: c_int, setting: *mut u8) {
        // SAFETY: As for every callback.
        unsafe {
            let staged = Registered::<T>::driver_of(raw).with_staged_pfc(|pfc| pfc.priorities);
            setting.write(staged.get(priority as usize).copied().unwrap_or(0));
        }
    }

    extern "C" fn setpfccfg(raw: Raw, priority: c_int, setting: u8) {
        // SAFETY: As for every callback.
        unsafe { Registered::<T>::driver_of(raw) }.with_staged_pfc(|pfc| {
            if let Some(place) = pfc.priorities.get_mut(priority as usize) {
                (*place, pfc.is_on) = (setting, true);
            }
        });
    }

    extern "C" fn getcap(raw: Raw, which: c_int, value: *mut u8) -> u8 {
        // SAFETY: As for every callback.
        unsafe {
            let driver = Registered::<T>::driver_of(raw);
            value.write(match which as u32 {
                bindings::DCB_CAP_ATTR_PFC => 1,
                bindings::DCB_CAP_ATTR_DCBX => driver.dcbx(),
                // Bit 0 stands for one class.
                bindings::DCB_CAP_ATTR_PFC_TCS => 1 << (driver.port_classes().clamp(1, 8) - 1),
                _ => 0,
            });
        }
        0
    }

    extern "C" fn getnumtcs(raw: Raw, which: c_int, count: *mut u8) -> c_int {
        // SAFETY: As for every callback.
        unsafe {
            let driver = Registered::<T>::driver_of(raw);
            if !driver.has_priority_queues() {
                return EINVAL.to_errno();
            }
            let is_for_pfc = which as u32 == bindings::DCB_NUMTCS_ATTR_PFC;
            count.write(if is_for_pfc { driver.port_classes() } else { 0 });
        }
        0
    }

    extern "C" fn getapp(raw: Raw, selector: u8, protocol: u16) -> c_int {
        let mut app = bindings::dcb_app {
            selector,
            priority: 0,
            protocol,
        };
        // SAFETY: As for every callback.
        unsafe {
            match Registered::<T>::driver_of(raw).dcbx() & dcbx::CEE {
                0 => 0,
                _ => bindings::dcb_getapp(raw, &mut app),
            }
        }
    }

    extern "C" fn setapp(raw: Raw, selector: u8, protocol: u16, priority: u8) -> c_int {
        let mut app = bindings::dcb_app {
            selector,
            priority,
            protocol,
        };
        // SAFETY: As for every callback.
        unsafe {
            match Registered::<T>::driver_of(raw).dcbx() & dcbx::CEE {
                0 => EINVAL.to_errno(),
                _ => bindings::dcb_setapp(raw, &mut app),
            }
        }
    }

    pub(super) extern "C" fn setup_tc(
        raw: Raw,
        kind: bindings::tc_setup_type,
        data: *mut c_void,
    ) -> c_int {
        if kind != bindings::TC_SETUP_QDISC_MQPRIO {
            return EOPNOTSUPP.to_errno();
        }
        // SAFETY: As for every callback. This kind comes under both locks, and its data starts so.
        unsafe {
            let (driver, device) = Registered::<T>::locked(raw);
            let options = &mut *data.cast::<bindings::tc_mqprio_qopt>();
            let result = match usize::from(options.num_tc) {
                classes @ (0 | PRIORITIES) => {
                    options.hw = bindings::TC_MQPRIO_HW_OFFLOAD_TCS as u8;
                    driver
                        .set_priority_queues(&device, classes != 0)
                        .map_err(Refusal::from)
                }
                _ => Refusal::because(EINVAL, c"mqprio must have 8 classes, one for each priority"),
            };
            device.answer(result, ptr::null_mut())
        }
    }

    pub(super) extern "C" fn set_tx_maxrate(raw: Raw, queue: c_int, megabits: u32) -> c_int {
        // SAFETY: As for every callback.
        let driver = unsafe { Registered::<T>::driver_of(raw) };
        from_result(|| driver.limit_queue(queue.try_into()?, megabits).map(|()| 0))
    }
}
