// SPDX-License-Identifier: GPL-2.0

//! Attaching XDP programs and AF_XDP sockets, and the other callbacks that serve them.

use super::{
    buffers::{Buffers, Source, XDP_ROOM},
    device::Allocation,
    incoming::{Context, Details},
    operations::Registered,
    socket::Socket,
    Locked, Operations, Refusal,
};
use crate::kernel_ext::{bindings, ordering::InlineAtomic, revoker::ReadSide};
use core::{
    marker::PhantomData,
    ptr::{self, NonNull},
    slice,
};
use kernel::{
    error::{from_result, to_result},
    prelude::*,
    sync::{
        atomic::{Atomic, Full},
        new_mutex, rcu, Mutex,
    },
    types::Opaque,
};

/// The Ethernet header and two VLAN tags.
const HEADERS: u32 = bindings::ETH_HLEN + 2 * 4;

/// A device's program and sockets. They change under its instance lock.
///
/// # Invariants
///
/// `program` is null or a reference. Each socket is mapped, and is bound to the queue of its index.
#[pin_data(PinnedDrop)]
pub(super) struct Attachments {
    program: Atomic<*mut bindings::bpf_prog>,
    #[pin]
    sockets: Mutex<KVec<Option<Socket>>>,
}

impl Attachments {
    pub(super) fn new(queues: u32) -> Result<Pin<KBox<Self>>> {
        let sockets = KVec::from_elem(None, queues as usize, GFP_KERNEL)?;
        let attachments = pin_init!(Self {
            program: Atomic::new(ptr::null_mut()),
            sockets <- new_mutex!(sockets, "Attachments::sockets"),
        });
        KBox::pin_init(attachments, GFP_KERNEL)
    }

    /// It is valid until the reader ends: a program is freed after a grace period.
    #[inline]
    pub(super) fn program(&self, _: ReadSide<'_>) -> Option<NonNull<bindings::bpf_prog>> {
        NonNull::new(self.program.load_acquire())
    }

    /// # Safety
    ///
    /// `program` is null, or a reference to an XDP program that the caller gives up.
    unsafe fn set_program(&self, program: *mut bindings::bpf_prog) {
        let earlier = self.program.xchg(program, Full);
        if !earlier.is_null() {
            // SAFETY: By the type invariant.
            unsafe { bindings::bpf_prog_put(earlier) };
        }
    }

    pub(super) fn socket(&self, queue: u32) -> Option<Socket> {
        *self.sockets.lock().get(queue as usize)?
    }

    /// Returns the one that was there.
    fn set_socket(&self, queue: u16, socket: Option<Socket>) -> Option<Socket> {
        core::mem::replace(self.sockets.lock().get_mut(usize::from(queue))?, socket)
    }

    /// Refuses an MTU whose frames the program or a socket could not take.
    pub(super) fn admit_mtu<T: Operations>(&self, mtu: u32) -> Result<(), Refusal> {
        let size = mtu.saturating_add(HEADERS + bindings::ETH_FCS_LEN);
        let is_too_small = |socket: &Socket| match socket.has_fragments {
            true => size > socket.room.saturating_mul(T::MAX_BUFFERS_PER_FRAME),
            false => size > socket.room,
        };
        if self.sockets.lock().iter().flatten().any(is_too_small) {
            return Refusal::because(
                EINVAL,
                c"The buffers of an AF_XDP socket are too small for this MTU",
            );
        }
        let room = self.room_in_one_piece();
        let guard = rcu::read_lock();
        // SAFETY: The program is valid while the guard lives.
        unsafe { admit(self.program(ReadSide::new(&guard)), mtu, room) }
    }

    /// The longest frame that no queue cuts up.
    fn room_in_one_piece(&self) -> u32 {
        let sockets = self.sockets.lock();
        sockets
            .iter()
            .flatten()
            .fold(XDP_ROOM, |room, socket| room.min(socket.room))
    }
}

#[pinned_drop]
impl PinnedDrop for Attachments {
    /// A bond's program is not taken off a member that is unregistered.
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: It is null.
        unsafe { self.set_program(ptr::null_mut()) };
    }
}

/// # Safety
///
/// The program is valid.
unsafe fn admit(
    program: Option<NonNull<bindings::bpf_prog>>,
    mtu: u32,
    room: u32,
) -> Result<(), Refusal> {
    // SAFETY: By the contract.
    let has_fragments = |raw: NonNull<_>| unsafe { bindings::bpf_prog_has_frags(raw.as_ptr()) };
    match !program.is_none_or(has_fragments) && mtu.saturating_add(HEADERS) > room {
        true => Refusal::because(
            EOPNOTSUPP,
            c"The MTU is too large for an XDP program without xdp.frags",
        ),
        false => Ok(()),
    }
}

/// What a program and the stack learn of a frame's queue, and of where its buffers go back to.
///
/// # Invariants
///
/// It is registered.
pub(super) struct QueueInfo(Pin<KBox<Opaque<bindings::xdp_rxq_info>>>);

impl QueueInfo {
    pub(super) fn new(device: &Allocation, index: u32, buffers: &Buffers) -> Result<Self> {
        let (kind, pool, fragment_size) = match &buffers.source {
            Source::Pages(pool) => (bindings::MEM_TYPE_PAGE_POOL, pool.as_raw(), buffers.size),
            Source::Socket(socket) => (
                bindings::MEM_TYPE_XSK_BUFF_POOL,
                ptr::null_mut(),
                socket.fragment_step,
            ),
        };
        let info = KBox::pin(Opaque::zeroed(), GFP_KERNEL)?;
        // SAFETY: It is zeroed and pinned. It takes a reference to a page pool.
        unsafe {
            let raw = info.get();
            to_result(bindings::__xdp_rxq_info_reg(
                raw,
                device.as_raw(),
                index,
                0,
                fragment_size,
            ))?;
            let info = Self(info);
            to_result(bindings::xdp_rxq_info_reg_mem_model(raw, kind, pool.cast()))?;
            Ok(info)
        }
    }

    pub(super) fn as_raw(&self) -> *mut bindings::xdp_rxq_info {
        self.0.get()
    }
}

impl Drop for QueueInfo {
    fn drop(&mut self) {
        // SAFETY: By the type invariant.
        unsafe { bindings::xdp_rxq_info_unreg(self.as_raw()) };
    }
}

type Raw = *mut bindings::net_device;

fn errno(code: u32) -> c_int {
    -(code as c_int)
}

/// Only the stack calls these, for a device of a [`Registration<T>`](super::Registration).
pub(super) struct Callbacks<T>(PhantomData<T>);

impl<T: Operations> Callbacks<T> {
    /// The driver can only replace its queues all at once, and builds the new ones beside the old.
    /// That is done in the step that the core lets fail, and leaves the other three nothing to do.
    pub(super) const QUEUES: bindings::netdev_queue_mgmt_ops = bindings::netdev_queue_mgmt_ops {
        ndo_queue_mem_alloc: Some(Self::queue_is_ready),
        ndo_queue_stop: Some(Self::queue_replace),
        ndo_queue_start: Some(Self::queue_is_ready),
        ndo_queue_mem_free: Some(Self::queue_is_freed),
        // SAFETY: The rest are numbers and optional functions.
        ..unsafe { core::mem::zeroed() }
    };

    extern "C" fn queue_is_ready(
        _: Raw,
        _: *mut bindings::netdev_queue_config,
        _: *mut c_void,
        _: c_int,
    ) -> c_int {
        0
    }

    extern "C" fn queue_is_freed(_: Raw, _: *mut c_void) {}

    extern "C" fn queue_replace(raw: Raw, _: *mut c_void, _: c_int) -> c_int {
        // SAFETY: This is a callback, and runs under the instance lock.
        from_result(|| unsafe {
            let Registered { driver, device, .. } = Registered::<T>::of(raw);
            driver
                .replace_queues(&Locked::new(device, false))
                .map(|()| 0)
        })
    }

    pub(super) extern "C" fn bpf(raw: Raw, request: *mut bindings::netdev_bpf) -> c_int {
        // SAFETY: This runs under both locks, and the command says which arguments there are.
        unsafe {
            let (driver, device) = Registered::<T>::locked(raw);
            let arguments = &raw const (*request).__bindgen_anon_1;
            match (*request).command {
                bindings::XDP_SETUP_PROG => {
                    let setup = &(*arguments).__bindgen_anon_1;
                    let result = Self::set_program(driver, &device, NonNull::new(setup.prog));
                    device.answer(result, setup.extack)
                }
                bindings::XDP_SETUP_XSK_POOL => {
                    let setup = &(*arguments).xsk;
                    let Some(pool) = NonNull::new(setup.pool) else {
                        Self::unbind(driver, &device, setup.queue_id);
                        return 0;
                    };
                    from_result(|| Self::bind(driver, &device, setup.queue_id, pool).map(|()| 0))
                }
                _ => EINVAL.to_errno(),
            }
        }
    }

    /// # Safety
    ///
    /// Unless this fails, the caller gives up a reference to the program.
    unsafe fn set_program(
        driver: &T,
        device: &Locked<'_, T>,
        program: Option<NonNull<bindings::bpf_prog>>,
    ) -> Result<(), Refusal> {
        let attachments = &device.allocation().xdp;
        // SAFETY: By the contract, and the locks cover the MTU.
        unsafe {
            admit(
                program,
                (*device.as_raw()).mtu,
                attachments.room_in_one_piece(),
            )?;
            if program.is_some() {
                driver.prepare_for_xdp(device, true)?;
            }
            attachments.set_program(program.map_or(ptr::null_mut(), NonNull::as_ptr));
        }
        if program.is_none() {
            // Detaching must not fail, and queues for a program work without one too.
            let _ = driver.prepare_for_xdp(device, false);
        }
        Ok(())
    }

    /// # Safety
    ///
    /// The core is binding the pool to `queue`, and keeps it until it has called [`Self::unbind`].
    unsafe fn bind(
        driver: &T,
        device: &Locked<'_, T>,
        queue: u16,
        pool: NonNull<bindings::xsk_buff_pool>,
    ) -> Result {
        let allocation = device.allocation();
        // SAFETY: The locks cover the count.
        let queues = unsafe { (*device.as_raw()).real_num_rx_queues };
        if u32::from(queue) >= queues || allocation.xdp.socket(queue.into()).is_some() {
            return Err(EINVAL);
        }
        // SAFETY: By the contract.
        let socket = unsafe { Socket::map(pool, allocation.function()) }?;
        allocation.xdp.set_socket(queue, Some(socket));
        // SAFETY: The locks cover the MTU, and a bind has no `extack`.
        let admitted = unsafe {
            let mtu = (*device.as_raw()).mtu;
            device.answer(allocation.xdp.admit_mtu::<T>(mtu), ptr::null_mut())
        };
        let result = to_result(admitted).and_then(|()| driver.replace_queues(device));
        result.inspect_err(|_| {
            allocation.xdp.set_socket(queue, None);
            // SAFETY: It has just been taken from its place.
            unsafe { Self::release(driver, device, queue, socket) };
        })
    }

    fn unbind(driver: &T, device: &Locked<'_, T>, queue: u16) {
        if let Some(socket) = device.allocation().xdp.set_socket(queue, None) {
            // This must not fail, so `release` has another way.
            let _ = driver.replace_queues(device);
            // SAFETY: It has just been taken from its place.
            unsafe { Self::release(driver, device, queue, socket) };
        }
    }

    /// Takes a socket's memory from the device.
    ///
    /// # Safety
    ///
    /// The socket was the one of `queue` until now, and its pool is valid. The RTNL is held.
    unsafe fn release(driver: &T, device: &Locked<'_, T>, queue: u16, socket: Socket) {
        let is_in_use = || {
            device.with_queues(|queues| {
                queues
                    .receive
                    .get(usize::from(queue))
                    .is_some_and(|queue| queue.0.has_socket())
            })
        };
        if is_in_use() {
            driver.abandon_queues(device);
        }
        if is_in_use() {
            device.stop_queues();
        }
        // SAFETY: Only a running queue is open, and one that was made for it no longer suits.
        unsafe { socket.unmap() };
    }

    pub(super) extern "C" fn xdp_xmit(
        raw: Raw,
        count: c_int,
        frames: *mut *mut bindings::xdp_frame,
        flags: u32,
    ) -> c_int {
        if flags & !bindings::XDP_XMIT_FLUSHES != 0 {
            return EINVAL.to_errno();
        }
        // SAFETY: This is a callback, with soft interrupts off and hard ones on. It has so many
        // frames, and gives up those that the answer counts. The queue's lock is held meanwhile.
        unsafe {
            let frames = slice::from_raw_parts(frames, count.unsigned_abs() as usize);
            let device = &Registered::<T>::of(raw).device;
            let index = bindings::netif_tx_lock_for_xdp(raw);
            let taken = device
                .sender(index as usize)
                .map(|queue| queue.forward(frames, flags != 0));
            let queue = bindings::netdev_get_tx_queue(raw, index);
            bindings::netif_tx_unlock_for_xdp(queue, matches!(taken, Some(1..)));
            taken.map_or(errno(bindings::ENETDOWN), |taken| taken as c_int)
        }
    }

    pub(super) extern "C" fn xsk_wakeup(raw: Raw, queue: u32, _flags: u32) -> c_int {
        // SAFETY: This is a callback, in a task. Soft interrupts are off while the proof is in use.
        unsafe {
            let device = &Registered::<T>::of(raw).device;
            bindings::local_bh_disable();
            let answer = match device.receiver(queue as usize, ReadSide::in_atomic_context()) {
                None => errno(bindings::ENETDOWN),
                Some(queue) if !queue.has_socket() => ENXIO.to_errno(),
                Some(queue) => {
                    queue.napi.schedule();
                    0
                }
            };
            bindings::local_bh_enable();
            answer
        }
    }
}

/// What a program that is bound to the device can ask about its frame.
pub(super) const METADATA: bindings::xdp_metadata_ops = bindings::xdp_metadata_ops {
    xmo_rx_timestamp: Some(rx_timestamp),
    xmo_rx_hash: Some(rx_hash),
    xmo_rx_vlan_tag: Some(rx_vlan_tag),
};

/// `ENODATA` unless `answer` has one.
///
/// # Safety
///
/// The caller is a function of [`METADATA`], with its own `context`. Such a program runs only in
/// [`Incoming::run`](super::incoming::Incoming::run).
unsafe fn ask(
    context: *const bindings::xdp_md,
    answer: impl FnOnce(&dyn Details) -> Option<()>,
) -> c_int {
    // SAFETY: By the contract.
    let details = unsafe { (*context.cast::<Context>()).details.map(|raw| raw.as_ref()) };
    details
        .and_then(answer)
        .map_or(errno(bindings::ENODATA), |()| 0)
}

extern "C" fn rx_timestamp(context: *const bindings::xdp_md, time: *mut u64) -> c_int {
    // SAFETY: This is such a function, and the verifier has checked where the result goes.
    unsafe {
        ask(context, |details| {
            details
                .nanoseconds()
                .map(|value| time.write_unaligned(value))
        })
    }
}

extern "C" fn rx_hash(
    context: *const bindings::xdp_md,
    hash: *mut u32,
    kind: *mut bindings::xdp_rss_hash_type,
) -> c_int {
    let bits = |details: &dyn Details| {
        let found = details.protocols();
        let bits = [
            (found.ipv4, bindings::XDP_RSS_L3_IPV4),
            (found.ipv6, bindings::XDP_RSS_L3_IPV6),
            (found.ipv6_extensions, bindings::XDP_RSS_L3_DYNHDR),
            (found.tcp, bindings::XDP_RSS_L4 | bindings::XDP_RSS_L4_TCP),
            (found.udp, bindings::XDP_RSS_L4 | bindings::XDP_RSS_L4_UDP),
        ];
        bits.iter()
            .filter(|(is_found, _)| *is_found)
            .fold(0, |all, (_, bit)| all | bit)
    };
    // SAFETY: As in `rx_timestamp`.
    unsafe {
        ask(context, |details| {
            hash.write_unaligned(details.hash()?);
            kind.write_unaligned(bits(details));
            Some(())
        })
    }
}

extern "C" fn rx_vlan_tag(
    context: *const bindings::xdp_md,
    protocol: *mut u16,
    tag: *mut u16,
) -> c_int {
    // SAFETY: As in `rx_timestamp`.
    unsafe {
        ask(context, |details| {
            let parts = details.vlan_tag()?.into_parts();
            protocol.write_unaligned(parts.0.to_be());
            tag.write_unaligned(parts.1);
            Some(())
        })
    }
}
