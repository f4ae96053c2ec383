// SPDX-License-Identifier: GPL-2.0

//! A receive queue: the way from its buffers to an XDP program and to the stack.

use super::{
    buffers::{Buffers, Stock},
    destinations::Destinations,
    device::Allocation,
    dim::{Dim, Tuned},
    incoming::{Context, Details, Fate, Incoming},
    napi::{Napi, Poll, Trigger},
    outbox::{Outbound, Outbox, SendLimits},
    socket::{Prospects, Socket, Wakeups},
    xdp::QueueInfo,
    Locked, Operations,
};
use crate::kernel_ext::{
    bindings, hint::cold_path, irq::with_soft_interrupts_after, revoker::ReadSide,
};
use core::{cell::UnsafeCell, marker::PhantomData, mem::MaybeUninit};
use kernel::{prelude::*, sync::Arc};

/// A shorter frame is seldom merged with others, and then a packet around its buffer costs least.
const MIN_FRAGMENT_SIZE: u32 = 256;

/// A driver's receive queue. It is dropped before its buffers, and must take them from the device.
pub(crate) trait Receive: Send + Sync + Sized + 'static {
    /// The state that only [`Self::poll`] has.
    type Reader: Send;

    /// Takes up to `budget` completions, and returns how many. It also fills the ring, and sends
    /// what is in the outbox. Must not sleep.
    ///
    /// `WITH_XDP` says whether the queue has a socket, or buffers that suit a program.
    fn poll<const WITH_XDP: bool>(
        &self,
        reader: &mut Self::Reader,
        queue: &mut Receiving<'_>,
        budget: u32,
    ) -> u32;

    /// Asks for a pull of the [`Trigger`] once there is a completion, or if there is one already.
    fn arm(&self, reading: ReadSide<'_>);

    /// Whether [`Self::adapt`] is wanted.
    fn is_adaptive(&self) -> bool;

    /// The packets and the bytes that it has ever received.
    fn totals(&self) -> (u64, u64);

    /// Takes the interrupt delay that suits the present traffic. May sleep, but not for the RTNL
    /// or the instance lock.
    fn adapt(&self, microseconds: u16);
}

pub(crate) struct ReceiveSetup {
    /// Where it is to run. If a socket is bound there, the buffers are that socket's.
    pub(crate) index: u32,
    pub(crate) entries: u32,
    /// The most that the device writes for one frame.
    pub(crate) frame_size: u32,
    /// Whether its buffers suit an XDP program. Those of a socket always do.
    pub(crate) runs_xdp: bool,
    pub(crate) outbox: SendLimits,
    pub(crate) interrupt: Option<u32>,
}

/// What only the poll has. It is dropped while the NAPI is disabled.
struct State {
    context: Context,
    destinations: Destinations,
    buffers: Buffers,
    wakeups: Wakeups,
    /// What dynamic moderation counts.
    events: u16,
}

impl State {
    /// # Safety
    ///
    /// It is that of a [`Receiving`].
    #[cold]
    #[inline(never)]
    unsafe fn receive_gathered(
        &mut self,
        entry: usize,
        length: u32,
        details: impl Details + Copy,
    ) -> Fate {
        let (buffers, has_header) = (&mut self.buffers, length >= bindings::ETH_HLEN);
        let mut fate = Fate::Invalid;
        // SAFETY: By the contract.
        unsafe {
            if has_header {
                if let Some(frame) = Incoming::gather(buffers, &mut self.context, entry, length) {
                    fate = self.destinations.choose(frame, details);
                }
            }
            if buffers.per_frame > 1 || !has_header {
                buffers.finish(entry);
            }
        }
        fate
    }
}

impl Drop for State {
    fn drop(&mut self) {
        // SAFETY: The NAPI is disabled, and an open queue's socket is still bound.
        unsafe {
            self.destinations.outbox.abandon(&mut self.buffers);
            if let Some(socket) = self.buffers.socket().filter(|_| self.buffers.is_open) {
                Wakeups::reset(socket);
            }
        }
    }
}

pub(super) struct Core<R: Receive> {
    // In the order of teardown.
    dim: Dim,
    driver: R,
    state: UnsafeCell<(R::Reader, State)>,
    info: QueueInfo,
    pub(super) napi: Napi,
    index: u32,
    socket: Option<Socket>,
    runs_xdp: bool,
    device: Arc<Allocation>,
}

// SAFETY: The buffers and the moderation may be used from any thread.
unsafe impl<R: Receive> Send for Core<R> {}
// SAFETY: Only the poll uses those.
unsafe impl<R: Receive> Sync for Core<R> {}

/// Those fields of a [`Core`] that come before the driver's, in its order. They wait off the stack.
struct Parts {
    state: State,
    info: QueueInfo,
    napi: Napi,
    index: u32,
    socket: Option<Socket>,
    runs_xdp: bool,
    device: Arc<Allocation>,
}

impl Parts {
    #[inline(never)]
    fn new<T: Operations>(device: &Locked<'_, T>, setup: &ReceiveSetup) -> Result<KBox<Self>> {
        // A pool may linger, and only an unregistration makes it forget its device.
        if !device.is_registered() || setup.index >= device.max_receive_queues() {
            return Err(ENODEV);
        }
        let allocation = device.allocation();
        let socket = allocation.xdp.socket(setup.index);
        let runs_xdp = setup.runs_xdp || socket.is_some();
        let napi = Napi::new(allocation, setup.interrupt)?;
        // SAFETY: The device is registered and locked. The buffers are dropped first, here, in
        // `Parts` and in `Core`.
        let buffers = unsafe { Buffers::new(allocation, &napi, setup, socket) }?;
        if buffers.per_frame > T::MAX_BUFFERS_PER_FRAME as usize {
            return Err(EINVAL);
        }
        let info = QueueInfo::new(allocation, setup.index, &buffers)?;
        let outbox = Outbox::new(if runs_xdp {
            setup.outbox
        } else {
            SendLimits::default()
        })?;
        let state = State {
            context: Context::new(info.as_raw(), buffers.size),
            destinations: Destinations::new(allocation, &napi, setup.index.try_into()?, outbox),
            buffers,
            wakeups: Wakeups::FIRST,
            events: 0,
        };
        let parts = Self {
            state,
            info,
            napi,
            index: setup.index,
            socket,
            runs_xdp,
            device: allocation.clone(),
        };
        Ok(KBox::new(parts, GFP_KERNEL)?)
    }
}

/// A receive queue that [`Locked::run`](super::Locked::run) can start. Dropping it sleeps.
pub(crate) struct ReceiveQueue<R: Receive>(pub(super) KBox<Core<R>>);

impl<R: Receive> ReceiveQueue<R> {
    /// The driver's part comes from `build`, in a box for the sake of the stack.
    #[inline(never)] // For the stack.
    pub(crate) fn new<T: Operations>(
        device: &Locked<'_, T>,
        setup: &ReceiveSetup,
        build: impl FnOnce(Trigger, Stock<'_>) -> Result<KBox<(R, R::Reader)>>,
    ) -> Result<Self> {
        let (memory, dim) = (KBox::new_uninit(GFP_KERNEL)?, Dim::new::<Core<R>>()?);
        let mut parts = Parts::new(device, setup)?;
        let trigger = parts.napi.trigger();
        // SAFETY: The NAPI is disabled, and this may sleep.
        let stock = unsafe { Stock::new(&mut parts.state.buffers, bindings::GFP_KERNEL) };
        Ok(Self::assemble(memory, dim, build(trigger, stock)?, parts))
    }

    #[inline(never)] // For the stack.
    fn assemble(
        memory: KBox<MaybeUninit<Core<R>>>,
        dim: Dim,
        built: KBox<(R, R::Reader)>,
        parts: KBox<Parts>,
    ) -> Self {
        let ((driver, reader), parts) = (KBox::into_inner(built), KBox::into_inner(parts));
        let core = Core {
            dim,
            driver,
            state: UnsafeCell::new((reader, parts.state)),
            info: parts.info,
            napi: parts.napi,
            index: parts.index,
            socket: parts.socket,
            runs_xdp: parts.runs_xdp,
            device: parts.device,
        };
        let core = KBox::write(memory, core);
        // SAFETY: The moderation is new, and is part of the box, out of which nothing is moved.
        unsafe { core.dim.aim(&*core) };
        Self(core)
    }

    pub(crate) fn driver(&self) -> &R {
        &self.0.driver
    }

    /// Has the queue polled, with or without a completion. May sleep.
    pub(crate) fn poll_soon(&self) {
        with_soft_interrupts_after(|| self.0.napi.schedule());
    }
}

impl<R: Receive> Core<R> {
    /// Whether it was made for `index`, and for the socket that is bound there now, if any is.
    pub(super) fn suits(&self, index: u32) -> bool {
        self.index == index && self.socket == self.device.xdp.socket(index)
    }

    #[inline]
    pub(super) fn has_socket(&self) -> bool {
        self.socket.is_some()
    }

    /// # Safety
    ///
    /// The NAPI has never been enabled. Any socket stays bound, with no other open queue, until
    /// this is dropped.
    pub(super) unsafe fn open(&self) {
        // SAFETY: By the contract.
        unsafe {
            let state = &mut (*self.state.get()).1;
            state.buffers.is_open = true;
            if let Some(socket) = &self.socket {
                bindings::xsk_pool_set_rxq_info(socket.as_raw(), self.info.as_raw());
                state.wakeups = Wakeups::reset(socket);
            }
        }
    }
}

impl<R: Receive> Tuned for Core<R> {
    fn tune(&self, microseconds: u16) {
        self.driver.adapt(microseconds);
    }
}

impl<R: Receive> Poll for Core<R> {
    #[inline(always)]
    unsafe fn poll(&self, budget: u32, reading: ReadSide<'_>) -> u32 {
        // SAFETY: By the contract.
        unsafe {
            match self.runs_xdp {
                true => self.poll_with_xdp(budget, reading),
                false => self.poll_as::<false>(budget, reading),
            }
        }
    }

    #[inline(always)]
    fn arm(&self, reading: ReadSide<'_>) {
        self.driver.arm(reading);
    }
}

impl<R: Receive> Core<R> {
    /// Apart, so that neither kind of queue pays for the other's way.
    ///
    /// # Safety
    ///
    /// As for [`Poll::poll`].
    #[inline(never)]
    unsafe fn poll_with_xdp(&self, budget: u32, reading: ReadSide<'_>) -> u32 {
        // SAFETY: By the contract.
        unsafe { self.poll_as::<true>(budget, reading) }
    }

    /// # Safety
    ///
    /// As for [`Poll::poll`].
    #[inline(always)]
    unsafe fn poll_as<const WITH_XDP: bool>(&self, budget: u32, reading: ReadSide<'_>) -> u32 {
        // Netpoll may have interrupts off, which neither a page pool nor XDP allows.
        if budget == 0 {
            cold_path();
            return 0;
        }
        // SAFETY: This is the poll.
        let (reader, state) = unsafe { &mut *self.state.get() };
        if WITH_XDP {
            state.destinations.program = self.device.xdp.program(reading);
        }
        let mut queue = Receiving {
            has_more: false,
            has_no_buffers: false,
            state,
            reading,
            _polling: PhantomData,
        };
        let work = self.driver.poll::<WITH_XDP>(reader, &mut queue, budget);
        if WITH_XDP && queue.finish() {
            return budget;
        }
        if work != 0 && self.driver.is_adaptive() && work < budget {
            state.events = state.events.wrapping_add(1);
            // A sample reads the clock, and the moderation decides only once in 64 events.
            if state.events % 16 == 0 {
                cold_path();
                let (packets, bytes) = self.driver.totals();
                // SAFETY: It was aimed in `ReceiveQueue::new`, and this is the poll.
                unsafe { self.dim.sample(state.events, packets, bytes) };
            }
        }
        work
    }
}

/// The right to take frames from a queue's buffers, and to send those in its outbox.
///
/// # Invariants
///
/// The queue is being polled on this thread, with a budget, during `'a`. Its destinations have the
/// device's program as of this poll, and only if its buffers suit one.
pub(crate) struct Receiving<'a> {
    state: &'a mut State,
    has_more: bool,
    has_no_buffers: bool,
    reading: ReadSide<'a>,
    /// Invariant, so that those of two queues cannot be exchanged.
    _polling: PhantomData<*mut &'a ()>,
}

impl<'a> Receiving<'a> {
    #[inline]
    pub(crate) fn reading(&self) -> ReadSide<'a> {
        self.reading
    }

    #[inline]
    pub(crate) fn stock(&mut self) -> Stock<'_> {
        // SAFETY: This is the poll.
        unsafe { Stock::new(&mut self.state.buffers, bindings::GFP_ATOMIC) }
    }

    /// Says that the device has no buffer at all, so that no frame will bring another poll.
    #[inline]
    pub(crate) fn report_empty_ring(&mut self) {
        self.has_no_buffers = true;
    }

    /// A copy of what the device has written at `offset` of a frame, if that is near its start.
    #[inline(always)]
    pub(crate) fn peek<const N: usize>(&self, entry: usize, offset: u32) -> Option<[u8; N]> {
        self.state.buffers.peek(entry, offset)
    }

    /// For an entry that the device has used, and that has no frame to [`Self::receive`].
    #[inline]
    pub(crate) fn skip(&mut self, entry: usize) {
        // SAFETY: This is the poll.
        unsafe { self.state.buffers.finish(entry) };
    }

    /// Deals with the frame of `length` bytes that the device has written to `entry`. `WITH_XDP`
    /// is that of the poll.
    #[inline(always)]
    pub(crate) fn receive<const WITH_XDP: bool>(
        &mut self,
        entry: usize,
        length: u32,
        details: impl Details + Copy,
    ) -> Fate {
        let state = &mut *self.state;
        // SAFETY: By the invariants, and by what the limit stands for.
        unsafe {
            if !(bindings::ETH_HLEN..=state.buffers.in_place_limit).contains(&length) {
                if WITH_XDP {
                    if let Some(frame) = Incoming::of_socket(&mut state.buffers, entry, length) {
                        return state.destinations.choose(frame, details);
                    }
                }
                return state.receive_gathered(entry, length, details);
            }
            let (destinations, buffers) = (&mut state.destinations, &mut state.buffers);
            if length >= MIN_FRAGMENT_SIZE && !(WITH_XDP && destinations.program.is_some()) {
                return destinations.pass_fragment(buffers, entry, length, details);
            }
            match Incoming::in_place(buffers, &mut state.context, entry, length) {
                Some(frame) if WITH_XDP => destinations.choose(frame, details),
                Some(frame) => destinations.pass(frame, details),
                None => Fate::Invalid,
            }
        }
    }

    /// Adds what the queue's socket wants sent to the outbox, or one poll's share of it.
    #[inline]
    pub(crate) fn collect_from_socket(&mut self) {
        let (buffers, outbox) = (&mut self.state.buffers, &mut self.state.destinations.outbox);
        // SAFETY: This is the poll.
        self.has_more |= unsafe { outbox.collect(buffers) };
    }

    /// Only a socket's queue gets one, since pages are never so few.
    #[inline]
    pub(crate) fn ask_for_another_poll(&mut self) {
        self.has_more = true;
    }

    /// The next piece to send. The rest of its frame follows.
    #[inline]
    pub(crate) fn next_to_send(&mut self) -> Option<Outbound> {
        self.state.destinations.outbox.next()
    }

    #[inline]
    pub(crate) fn has_more_to_send(&self) -> bool {
        self.state.destinations.outbox.has_unposted()
    }

    /// Whether the frame that has just been taken is the last with any bytes.
    #[inline]
    pub(crate) fn has_given_last_frame(&self) -> bool {
        self.state.destinations.outbox.is_at_last_frame()
    }

    /// Stands for all that [`Self::next_to_send`] has given so far.
    #[inline]
    pub(crate) fn mark(&self) -> u32 {
        self.state.destinations.outbox.posted()
    }

    /// Frees what has been sent up to a [`Self::mark`]. Returns false if that is none in flight.
    #[inline]
    pub(crate) fn complete_sends(&mut self, mark: u32) -> bool {
        let (buffers, outbox) = (&mut self.state.buffers, &mut self.state.destinations.outbox);
        // SAFETY: This is the poll.
        unsafe { outbox.complete(buffers, mark) }
    }

    /// Whether a socket is waiting for sends to complete, so that the next completion must pull the
    /// [`Trigger`]. Pages can wait for whatever brings the next poll.
    #[inline]
    pub(crate) fn awaits_completion(&self) -> bool {
        self.state.buffers.socket().is_some() && !self.state.destinations.outbox.is_empty()
    }

    /// Returns whether the queue must be polled again at once.
    #[inline]
    fn finish(self) -> bool {
        // SAFETY: This is still the poll.
        unsafe { self.state.destinations.flush() };
        let prospects = Prospects {
            lacks_buffers: self.state.buffers.vacancies != 0,
            has_no_buffers: self.has_no_buffers,
            awaits_completion: self.awaits_completion(),
        };
        let State {
            buffers, wakeups, ..
        } = self.state;
        buffers.socket().is_some_and(|socket| {
            // SAFETY: This is the poll, so the queue is open and its socket is bound.
            let asks_anew = unsafe { wakeups.update(socket, prospects) };
            asks_anew || self.has_more
        })
    }
}
