// SPDX-License-Identifier: GPL-2.0

//! A `net_device`, and the queues that it runs.

use super::{
    ethtool::StringCounts,
    napi::Napi,
    packet::{Outgoing, Segmentation, SkBuff},
    receive::{self, ReceiveQueue},
    send::{self, SendQueue},
    xdp::Attachments,
    Operations,
};
use crate::kernel_ext::{
    bindings, irq::with_soft_interrupts_after, ordering::InlineAtomic, pci::Function,
    revoker::ReadSide,
};
use core::{marker::PhantomData, ops::Deref, ptr, ptr::NonNull};
use kernel::{
    error::to_result,
    fmt,
    prelude::*,
    sync::{atomic::Atomic, new_mutex, Arc, Mutex},
    time::{delay::fsleep, Delta},
};

pub(crate) type Mac = [u8; 6];

/// How long frames that the device has are given to go out, before their queue is dropped.
const DRAIN_MILLISECONDS: u32 = 100;

/// The memory of a `net_device`, whose private area starts with a pointer, and what is attached to it.
pub(super) struct Allocation {
    raw: NonNull<bindings::net_device>,
    function: Function,
    pub(super) xdp: Pin<KBox<Attachments>>,
}

// SAFETY: A `net_device` may be used and freed on any thread.
unsafe impl Send for Allocation {}
// SAFETY: As above.
unsafe impl Sync for Allocation {}

impl Allocation {
    #[inline]
    pub(super) fn as_raw(&self) -> *mut bindings::net_device {
        self.raw.as_ptr()
    }

    pub(super) fn function(&self) -> &Function {
        &self.function
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: A `Registration` and every NAPI hold a reference, so none is left.
        unsafe {
            bindings::netdev_free_cpu_map(self.as_raw());
            bindings::free_netdev(self.as_raw());
        }
    }
}

/// A set of queues, each at its index.
pub(crate) struct Queues<T: Operations> {
    pub(crate) send: KVec<SendQueue<T::Transmit>>,
    pub(crate) receive: KVec<ReceiveQueue<T::Receive>>,
}

impl<T: Operations> Queues<T> {
    fn napis(&self) -> impl Iterator<Item = &Napi> {
        let send = self.send.iter().map(|queue| &queue.0.napi);
        Iterator::chain(send, self.receive.iter().map(|queue| &queue.0.napi))
    }
}

impl<T: Operations> Default for Queues<T> {
    fn default() -> Self {
        Self {
            send: KVec::new(),
            receive: KVec::new(),
        }
    }
}

/// # Invariants
///
/// The queues in `running`, and no others, are enabled, and they were made for this device. There
/// are none unless it is registered. `slots` has an entry for each `netdev_queue`. That is null or
/// points to the running queue of its index, which stays for as long as the holder of that
/// `netdev_queue`'s lock may have seen it. `receivers` is the same for receive queues and RCU
/// readers.
#[pin_data]
struct Shared<T: Operations> {
    #[pin]
    running: Mutex<Queues<T>>,
    slots: KVec<Atomic<*mut send::Core<T::Transmit>>>,
    receivers: KVec<Atomic<*mut receive::Core<T::Receive>>>,
    string_counts: StringCounts,
    allocation: Arc<Allocation>,
}

fn empty_slots<Q>(count: u32) -> Result<KVec<Atomic<*mut Q>>> {
    let mut slots = KVec::with_capacity(count as usize, GFP_KERNEL)?;
    (0..count).try_for_each(|_| slots.push_within_capacity(Atomic::new(ptr::null_mut())))?;
    Ok(slots)
}

/// An Ethernet device, before, during and after its [`Registration`](super::Registration).
///
/// Dropping the last handle sleeps. The PCI function stays bound until then.
pub(crate) struct Device<T: Operations>(Arc<Shared<T>>);

// SAFETY: The queues are `Send` and `Sync`, and the slots only point to them.
unsafe impl<T: Operations> Send for Device<T> {}
// SAFETY: As above.
unsafe impl<T: Operations> Sync for Device<T> {}

impl<T: Operations> Clone for Device<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Operations> Device<T> {
    pub(crate) fn new(
        function: &Function,
        max_send_queues: u32,
        max_receive_queues: u32,
    ) -> Result<Self> {
        let xdp = Attachments::new(max_receive_queues)?;
        #[cfg(not(lacks_rx_mode_async))]
        let private = size_of::<*const ()>() as c_int;
        #[cfg(lacks_rx_mode_async)]
        let private = bindings::NETDEV_PRIVATE_SIZE as c_int;
        // SAFETY: The function checks the counts.
        let raw =
            unsafe { bindings::alloc_etherdev_mqs(private, max_send_queues, max_receive_queues) };
        let allocation = Allocation {
            raw: NonNull::new(raw).ok_or(ENOMEM)?,
            function: function.clone(),
            xdp,
        };
        // SAFETY: The device is valid. Before its registration, this queues no event.
        unsafe { bindings::netif_carrier_off(raw) };
        let shared = try_pin_init!(Shared::<T> {
            running <- new_mutex!(Queues::default(), "Device::running"),
            slots: empty_slots(max_send_queues)?,
            receivers: empty_slots(max_receive_queues)?,
            string_counts: StringCounts::new(),
            allocation: Arc::new(allocation, GFP_KERNEL)?,
        });
        Ok(Self(Arc::pin_init(shared, GFP_KERNEL)?))
    }

    pub(super) fn allocation(&self) -> &Arc<Allocation> {
        &self.0.allocation
    }

    pub(super) fn max_receive_queues(&self) -> u32 {
        self.0.receivers.len() as u32
    }

    pub(super) fn string_counts(&self) -> &StringCounts {
        &self.0.string_counts
    }

    #[inline]
    pub(super) fn as_raw(&self) -> *mut bindings::net_device {
        self.0.allocation.as_raw()
    }

    /// Runs `access` under the RTNL and the instance lock, of which the caller must hold neither.
    pub(crate) fn with_lock<R>(&self, access: impl FnOnce(&Locked<'_, T>) -> R) -> R {
        // SAFETY: The RTNL is held meanwhile.
        unsafe {
            bindings::rtnl_lock();
            let result = self.with_instance_lock(access);
            bindings::rtnl_unlock();
            result
        }
    }

    /// # Safety
    ///
    /// This thread holds the RTNL.
    pub(super) unsafe fn with_instance_lock<R>(
        &self,
        access: impl FnOnce(&Locked<'_, T>) -> R,
    ) -> R {
        // SAFETY: Both locks are held while the proof of them exists.
        unsafe {
            bindings::netdev_lock(self.as_raw());
            let result = access(&Locked::new(self, true));
            bindings::netdev_unlock(self.as_raw());
            result
        }
    }

    /// Runs `access`, which may sleep, on the queues that are running.
    pub(crate) fn with_queues<R>(&self, access: impl FnOnce(&Queues<T>) -> R) -> R {
        access(&self.0.running.lock())
    }

    pub(crate) fn has_carrier(&self) -> bool {
        // SAFETY: The device is valid.
        unsafe { bindings::netif_carrier_ok(self.as_raw()) }
    }

    /// Logs a line under the interface's name.
    pub(crate) fn inform(&self, text: fmt::Arguments<'_>) {
        self.print(bindings::KERN_INFO, text);
    }

    pub(crate) fn warn(&self, text: fmt::Arguments<'_>) {
        self.print(bindings::KERN_WARNING, text);
    }

    fn print(&self, level: &[u8; 3], text: fmt::Arguments<'_>) {
        let text = ptr::from_ref(&text).cast();
        // SAFETY: `level` is one of the kernel's, and `%pA` takes a pointer to such arguments.
        unsafe { bindings::netdev_print(level.as_ptr(), self.as_raw(), text) };
    }

    /// The send queue that runs at `index`.
    ///
    /// # Safety
    ///
    /// The caller holds the lock of the stack's queue `index` while the result lives.
    #[inline]
    pub(super) unsafe fn sender(&self, index: usize) -> Option<&send::Core<T::Transmit>> {
        // SAFETY: By the type invariant and the contract.
        unsafe { self.0.slots.get(index)?.load_acquire().as_ref() }
    }

    /// Gives the packet back if its queue has no room.
    ///
    /// # Safety
    ///
    /// The caller holds the lock of queue `index`.
    #[inline(always)]
    pub(super) unsafe fn transmit(
        &self,
        index: usize,
        packet: Outgoing,
        segmentation: Option<Segmentation>,
    ) -> Result<(), SkBuff> {
        // SAFETY: By the contract.
        unsafe {
            match self.sender(index) {
                Some(queue) => queue.transmit(packet, segmentation),
                None => Ok(()),
            }
        }
    }

    /// The receive queue that runs at `index`.
    pub(super) fn receiver<'a>(
        &'a self,
        index: usize,
        _: ReadSide<'a>,
    ) -> Option<&'a receive::Core<T::Receive>> {
        // SAFETY: By the type invariant.
        unsafe { self.0.receivers.get(index)?.load_acquire().as_ref() }
    }
}

/// A [`Device`], and the proof that this thread holds its instance lock.
///
/// It holds the RTNL too, except in [`Operations::replace_queues`]. There, what needs that is
/// `EPERM`.
pub(crate) struct Locked<'a, T: Operations>(&'a Device<T>, bool, PhantomData<*mut ()>);

impl<T: Operations> Deref for Locked<'_, T> {
    type Target = Device<T>;

    fn deref(&self) -> &Device<T> {
        self.0
    }
}

impl<'a, T: Operations> Locked<'a, T> {
    /// # Safety
    ///
    /// While the result lives, this thread holds the instance lock, and the RTNL if it says so.
    pub(super) unsafe fn new(device: &'a Device<T>, holds_rtnl: bool) -> Self {
        // SAFETY: The device is valid.
        unsafe { bindings::netdev_assert_locks(device.as_raw(), holds_rtnl) };
        Self(device, holds_rtnl, PhantomData)
    }

    /// For a change that the rest of the stack hears of.
    fn may_reconfigure(&self) -> Result {
        match (self.is_registered(), self.1) {
            (false, _) => Err(ENODEV),
            (true, false) => Err(EPERM),
            (true, true) => Ok(()),
        }
    }

    pub(super) fn is_registered(&self) -> bool {
        // SAFETY: The device is valid.
        unsafe { bindings::netdev_is_registered(self.as_raw()) }
    }

    pub(crate) fn set_carrier(&self, is_up: bool) {
        // SAFETY: The device is valid. Its unregistration takes back the events that this queues,
        // so none is queued after that.
        unsafe {
            match is_up {
                _ if !self.is_registered() => (),
                true => bindings::netif_carrier_on(self.as_raw()),
                false => bindings::netif_carrier_off(self.as_raw()),
            }
        }
    }

    /// Asks [`Operations::fix_features`] again, and sets what it says.
    pub(crate) fn update_features(&self) {
        if self.may_reconfigure().is_ok() {
            // SAFETY: The device is registered, and both locks are held.
            unsafe { bindings::netdev_update_features(self.as_raw()) };
        }
    }

    /// Tells the stack how many queues to use. Only a call that raises a count can fail.
    ///
    /// It holds back the frames for send queues that do not run yet, until [`Self::run`].
    pub(crate) fn set_queue_counts(&self, send: u32, receive: u32) -> Result {
        self.may_reconfigure()?;
        let running = self.with_queues(|queues| queues.send.len() as u32);
        if running > 0 {
            self.hold_back(running, send);
        }
        // SAFETY: The device is registered, both locks are held, and the function checks the counts.
        to_result(unsafe { bindings::netif_set_real_num_queues(self.as_raw(), send, receive) })
            .inspect_err(|_| self.hold_back(running, running))
    }

    /// Gives each of so many traffic `classes` the next `queues` send queues. One class is none.
    pub(crate) fn set_queue_classes(&self, classes: u8, queues: u16) -> Result {
        self.may_reconfigure()?;
        let raw = self.as_raw();
        // SAFETY: The device is valid, the RTNL is held, and the classes name only queues in use.
        unsafe {
            if u32::from(classes) * u32::from(queues) > (*raw).real_num_tx_queues || queues == 0 {
                return Err(EINVAL);
            }
            if classes <= 1 {
                bindings::netdev_reset_tc(raw);
                return Ok(());
            }
            to_result(bindings::netdev_set_num_tc(raw, classes))?;
            (0..classes).try_for_each(|class| {
                let first = u16::from(class).checked_mul(queues).ok_or(EINVAL)?;
                to_result(bindings::netdev_set_tc_queue(raw, class, queues, first))
            })
        }
    }

    /// Of the stack's send queues from `first` on, stops those before `end` and starts the rest,
    /// since the watchdog looks at the unused ones too.
    fn hold_back(&self, first: u32, end: u32) {
        for index in first..self.0 .0.slots.len() as u32 {
            // SAFETY: The device has this queue.
            unsafe {
                let queue = bindings::netdev_get_tx_queue(self.as_raw(), index);
                match index < end {
                    true => bindings::netif_tx_stop_queue(queue),
                    false => bindings::netif_tx_start_queue(queue),
                }
            }
        }
    }

    /// Runs `queues` in place of those that ran, which are dropped. The carrier stays as it is.
    pub(crate) fn run(&self, queues: Queues<T>) -> Result {
        let (shared, raw) = (&*self.0 .0, self.as_raw());
        if !self.is_registered()
            || queues.send.len() > shared.slots.len()
            || queues.receive.len() > shared.receivers.len()
            || !queues.napis().all(|napi| napi.is_of(&shared.allocation))
            || !(0..)
                .zip(&queues.receive)
                .all(|(index, queue)| queue.0.suits(index))
        {
            return Err(EINVAL);
        }

        let mut running = shared.running.lock();
        let mut stopped = self.disable(&mut running);
        // A socket has one queue at a time, and the next one needs the buffers.
        stopped.receive.retain(|queue| !queue.0.has_socket());
        // SAFETY: The queues are this device's, and their indices exist. They have never run,
        // since those that have are dropped. They stay in their boxes, and in `running` until
        // `disable` has them. A socket is still bound to its queue's index, and has no other queue.
        unsafe {
            for ((index, queue), slot) in (0..).zip(&queues.receive).zip(&shared.receivers) {
                let kind = bindings::NETDEV_QUEUE_TYPE_RX;
                queue.0.open();
                queue.0.napi.enable(&*queue.0, Some(index));
                bindings::netif_queue_set_napi(raw, index, kind, queue.0.napi.as_raw());
                slot.store_release(ptr::from_ref(&*queue.0).cast_mut());
            }
            for ((index, queue), slot) in (0..).zip(&queues.send).zip(&shared.slots) {
                let kind = bindings::NETDEV_QUEUE_TYPE_TX;
                let stack_queue = bindings::netdev_get_tx_queue(raw, index);
                queue.0.open(stack_queue);
                queue.0.napi.enable(&*queue.0, None);
                bindings::netif_queue_set_napi(raw, index, kind, queue.0.napi.as_raw());
                slot.store_release(ptr::from_ref(&*queue.0).cast_mut());
                bindings::netif_tx_wake_queue(stack_queue);
            }
            for unused in queues.send.len()..shared.slots.len() {
                bindings::netdev_tx_reset_queue(bindings::netdev_get_tx_queue(raw, unused as u32));
            }
        }
        self.hold_back(queues.send.len() as u32, 0);
        *running = queues;
        // The first poll arms a queue, and takes what has come meanwhile.
        with_soft_interrupts_after(|| running.napis().for_each(Napi::schedule));
        drop(running);
        Ok(())
    }

    /// Stops the queues that run, and drops them.
    pub(crate) fn stop_queues(&self) {
        let stopped = self.disable(&mut self.0 .0.running.lock());
        drop(stopped);
    }

    fn disable(&self, running: &mut Queues<T>) -> Queues<T> {
        let (queues, raw) = (core::mem::take(running), self.as_raw());
        for (queue, slot) in queues.send.iter().zip(&self.0 .0.slots) {
            queue.0.close();
            slot.store_release(ptr::null_mut());
        }
        for slot in &self.0 .0.receivers {
            slot.store_release(ptr::null_mut());
        }
        // SAFETY: The device is valid. This takes each queue's lock, so no sender is left after it.
        unsafe { bindings::netif_tx_disable(raw) };
        for _ in 0..DRAIN_MILLISECONDS {
            if !self.has_carrier() || queues.send.iter().all(|queue| queue.0.is_idle()) {
                break;
            }
            fsleep(Delta::from_millis(1));
        }

        // SAFETY: By the type invariant these queues are enabled, and the instance lock is held.
        unsafe {
            for (index, queue) in (0..).zip(&queues.send) {
                bindings::netif_queue_set_napi(
                    raw,
                    index,
                    bindings::NETDEV_QUEUE_TYPE_TX,
                    ptr::null_mut(),
                );
                queue.0.napi.disable();
            }
            for (index, queue) in (0..).zip(&queues.receive) {
                bindings::netif_queue_set_napi(
                    raw,
                    index,
                    bindings::NETDEV_QUEUE_TYPE_RX,
                    ptr::null_mut(),
                );
                queue.0.napi.disable();
            }
            bindings::synchronize_net();
        }
        queues
    }

    /// Sends `frame` on the first queue, whatever the carrier and the queueing discipline say.
    pub(crate) fn send_directly(&self, frame: &[u8]) -> Result {
        let length = frame.len().try_into()?;
        // SAFETY: The packet is new and has room for the frame. Every device has a first queue,
        // whose lock is held for the sending.
        unsafe {
            let packet = bindings::netdev_alloc_skb(self.as_raw(), length);
            let packet = SkBuff::from_raw(packet).ok_or(ENOMEM)?;
            bindings::skb_put_data(packet.as_raw(), frame.as_ptr().cast(), length);
            let queue = bindings::netdev_get_tx_queue(self.as_raw(), 0);
            bindings::netif_tx_lock_queue(queue);
            // It is still what the stack said of its last packet.
            bindings::netdev_xmit_set_more(false);
            let sent = self.transmit(0, Outgoing::new(packet), None);
            bindings::netif_tx_unlock_queue(queue);
            sent.map_err(|_| EBUSY)
        }
    }
}
