// SPDX-License-Identifier: GPL-2.0

//! A PTP clock that is made from a free-running counter, and outlives it.

use crate::kernel_ext::{bindings, pci::Function};
use core::{mem::offset_of, ptr::NonNull};
use kernel::{
    error::from_err_ptr,
    prelude::*,
    sync::{new_spinlock_irq, Arc, SpinLockIrq},
    time::msecs_to_jiffies,
    types::Opaque,
};

const NANOSECONDS_PER_SECOND: i64 = 1_000_000_000;
/// The counter may go unread for this long before its conversion overflows.
const MAX_UNREAD_MS: u32 = 60_000;
const READ_INTERVAL_MS: u32 = 5_000;
/// In parts per billion.
const MAX_ADJUSTMENT: i32 = 100_000_000;

pub(crate) trait Counter: Send + 'static {
    /// How many of its low bits count.
    const BITS: u32;

    /// `None` once it has stopped. Must not sleep.
    fn read(&self) -> Option<u64>;
}

fn real_time() -> u64 {
    // SAFETY: It may be called in any context but an NMI.
    unsafe { bindings::ktime_get_with_offset(bindings::tk_offsets_TK_OFFS_REAL) as u64 }
}

/// # Invariants
///
/// It is pinned, and while it has a `counter`, `time` points to `cycles`.
#[repr(C)]
struct State<C> {
    /// The first field, so that its callback finds the rest.
    cycles: bindings::cyclecounter,
    time: bindings::timecounter,
    counter: Option<C>,
    /// What the counter was last seen at.
    reading: u64,
    nominal_multiplier: u32,
    scaled_ppm: c_long,
    /// How far the clock was ahead of the host's when last read, for the next counter to go on.
    lead: u64,
}

// SAFETY: The only pointer is to the state itself.
unsafe impl<C: Counter> Send for State<C> {}

impl<C: Counter> State<C> {
    extern "C" fn last_reading(cycles: *mut bindings::cyclecounter) -> u64 {
        // SAFETY: The caller is a `timecounter` function that a holder of the state has called.
        unsafe { (*cycles.cast::<Self>()).reading }
    }

    fn set(&mut self, nanoseconds: u64) {
        self.lead = nanoseconds.wrapping_sub(real_time());
        if let Some(reading) = self.counter.as_ref().and_then(C::read) {
            self.reading = reading;
        }
        let this = &raw mut *self;
        // SAFETY: Both are valid and pinned, and `cycles` has its callback.
        unsafe { bindings::timecounter_init(&raw mut (*this).time, this.cast(), nanoseconds) };
    }

    /// Without a counter that runs, the clock keeps step with the host's.
    fn now(&mut self) -> u64 {
        let Some(reading) = self.counter.as_ref().and_then(C::read) else {
            return real_time().wrapping_add(self.lead);
        };
        self.reading = reading;
        let this = &raw mut *self;
        // SAFETY: By the type invariant. The pointer is renewed from this borrow.
        let now = unsafe {
            (*this).time.cc = this.cast();
            bindings::timecounter_read(&raw mut (*this).time)
        };
        self.lead = now.wrapping_sub(real_time());
        now
    }

    fn apply_frequency(&mut self) {
        // SAFETY: It only computes.
        let multiplier = unsafe {
            bindings::adjust_by_scaled_ppm(self.nominal_multiplier.into(), self.scaled_ppm)
        };
        self.cycles.mult = multiplier.try_into().unwrap_or(u32::MAX);
    }
}

/// The time of a [`Clock`].
#[pin_data]
pub(crate) struct Time<C> {
    #[pin]
    info: Opaque<bindings::ptp_clock_info>,
    #[pin]
    state: SpinLockIrq<State<C>>,
}

// SAFETY: `info` does not change once it is shared.
unsafe impl<C: Counter> Send for Time<C> {}
// SAFETY: As above, and the rest is under a lock.
unsafe impl<C: Counter> Sync for Time<C> {}

impl<C: Counter + Unpin> Time<C> {
    /// The nanoseconds at which the counter, not long ago, was at `cycles`. Never sleeps.
    pub(crate) fn at(&self, cycles: u64) -> Option<u64> {
        let state = self.state.lock();
        state.counter.as_ref()?;
        // SAFETY: By the invariant of `State`. The conversion does not call the callback.
        Some(unsafe { bindings::timecounter_cyc2time(&state.time, cycles) })
    }

    /// Goes on by another counter, which runs at `khz`, or by none.
    pub(crate) fn set_counter(&self, counter: Option<C>, khz: u32) {
        const NANOSECONDS_PER_MS: u32 = 1_000_000;
        let (mut multiplier, mut shift) = (0, 0);
        // SAFETY: It only computes, and the divisor is not zero.
        unsafe {
            bindings::clocks_calc_mult_shift(
                &mut multiplier,
                &mut shift,
                khz.max(1),
                NANOSECONDS_PER_MS,
                MAX_UNREAD_MS,
            );
        }
        let mut state = self.state.lock();
        let now = state.now();
        let earlier = core::mem::replace(&mut state.counter, counter);
        (state.nominal_multiplier, state.cycles.shift) = (multiplier, shift);
        state.apply_frequency();
        state.set(now);
        // Dropping a counter may sleep.
        drop(state);
        drop(earlier);
    }

    /// # Safety
    ///
    /// The caller is a callback of `info`, which is that of a `Time<C>`.
    unsafe fn of<'a>(info: *mut bindings::ptp_clock_info) -> &'a Self {
        // SAFETY: By the contract. A `Clock` keeps its time until the callbacks have ended.
        unsafe { &*info.byte_sub(offset_of!(Self, info)).cast() }
    }

    extern "C" fn adjust_frequency(
        info: *mut bindings::ptp_clock_info,
        scaled_ppm: c_long,
    ) -> c_int {
        // SAFETY: This is a callback.
        let mut state = unsafe { Self::of(info) }.state.lock();
        // The time so far has passed at the old rate.
        state.now();
        state.scaled_ppm = scaled_ppm;
        state.apply_frequency();
        0
    }

    extern "C" fn adjust_time(info: *mut bindings::ptp_clock_info, nanoseconds: i64) -> c_int {
        // SAFETY: This is a callback.
        let mut state = unsafe { Self::of(info) }.state.lock();
        state.time.nsec = state.time.nsec.wrapping_add_signed(nanoseconds);
        state.lead = state.lead.wrapping_add_signed(nanoseconds);
        0
    }

    extern "C" fn get_time(
        info: *mut bindings::ptp_clock_info,
        time: *mut bindings::timespec64,
        system: *mut bindings::ptp_system_timestamp,
    ) -> c_int {
        // SAFETY: This is a callback, whose arguments are its own. `system` may be null.
        unsafe {
            let mut state = Self::of(info).state.lock();
            bindings::ptp_read_system_prets(system);
            let now = state.now() as i64;
            bindings::ptp_read_system_postts(system);
            (*time).tv_sec = now.div_euclid(NANOSECONDS_PER_SECOND);
            (*time).tv_nsec = now.rem_euclid(NANOSECONDS_PER_SECOND) as c_long;
        }
        0
    }

    extern "C" fn set_time(
        info: *mut bindings::ptp_clock_info,
        time: *const bindings::timespec64,
    ) -> c_int {
        // SAFETY: This is a callback, whose arguments are its own.
        let (this, time) = unsafe { (Self::of(info), *time) };
        let whole = time.tv_sec.wrapping_mul(NANOSECONDS_PER_SECOND);
        this.state
            .lock()
            .set(whole.wrapping_add(time.tv_nsec as i64) as u64);
        0
    }

    /// Returns when it is to run again.
    extern "C" fn keep_up(info: *mut bindings::ptp_clock_info) -> c_long {
        // SAFETY: This is a callback.
        unsafe { Self::of(info) }.state.lock().now();
        msecs_to_jiffies(READ_INTERVAL_MS) as c_long
    }
}

/// A registered PTP clock. It starts at the host's time, without a counter.
pub(crate) struct Clock<C> {
    raw: NonNull<bindings::ptp_clock>,
    time: Arc<Time<C>>,
    _function: Function,
}

// SAFETY: A clock may be used and unregistered on any thread.
unsafe impl<C: Counter> Send for Clock<C> {}
// SAFETY: As above.
unsafe impl<C: Counter> Sync for Clock<C> {}

impl<C: Counter + Unpin> Clock<C> {
    /// `ENODEV` on a kernel without PTP.
    pub(crate) fn register(
        module: &'static ThisModule,
        function: &Function,
        name: &str,
    ) -> Result<Self> {
        let mut info = bindings::ptp_clock_info {
            owner: module.as_ptr(),
            max_adj: MAX_ADJUSTMENT,
            adjfine: Some(Time::<C>::adjust_frequency),
            adjtime: Some(Time::<C>::adjust_time),
            gettimex64: Some(Time::<C>::get_time),
            settime64: Some(Time::<C>::set_time),
            do_aux_work: Some(Time::<C>::keep_up),
            ..Default::default()
        };
        let room = info.name.len() - 1;
        info.name
            .iter_mut()
            .take(room)
            .zip(name.bytes())
            .for_each(|(place, byte)| *place = byte);
        let state = State {
            cycles: bindings::cyclecounter {
                read: Some(State::<C>::last_reading),
                mask: u64::MAX >> (u64::BITS - C::BITS),
                ..Default::default()
            },
            time: Default::default(),
            counter: None,
            reading: 0,
            nominal_multiplier: 0,
            scaled_ppm: 0,
            lead: 0,
        };
        let time = pin_init!(Time::<C> {
            info: Opaque::new(info),
            state <- new_spinlock_irq!(state, "Time::state"),
        });
        let time = Arc::pin_init(time, GFP_KERNEL)?;
        // SAFETY: `info` is filled in, and it and the device outlive the registration.
        let raw = unsafe { bindings::ptp_clock_register(time.info.get(), function.raw_device()) };
        let raw = NonNull::new(from_err_ptr(raw)?).ok_or(ENODEV)?;
        // SAFETY: The clock is registered, with a worker.
        unsafe { bindings::ptp_schedule_worker(raw.as_ptr(), 0) };
        Ok(Self {
            raw,
            time,
            _function: function.clone(),
        })
    }

    /// The N of `/dev/ptpN`.
    pub(crate) fn index(&self) -> u32 {
        // SAFETY: The clock is registered.
        unsafe { bindings::ptp_clock_index(self.raw.as_ptr()) }.unsigned_abs()
    }

    pub(crate) fn time(&self) -> &Arc<Time<C>> {
        &self.time
    }
}

impl<C> Drop for Clock<C> {
    fn drop(&mut self) {
        // SAFETY: The clock is registered. This waits for its callbacks and its worker.
        unsafe { bindings::ptp_clock_unregister(self.raw.as_ptr()) };
    }
}
