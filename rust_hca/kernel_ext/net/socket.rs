// SPDX-License-Identifier: GPL-2.0

//! The memory and the rings of an AF_XDP socket in zero-copy mode.

use crate::kernel_ext::{bindings, pci::Function};
use core::ptr::NonNull;
use kernel::{
    error::to_result,
    prelude::*,
    sync::barrier::{smp_mb, Full},
};

/// Names a buffer pool, which is valid only while it is bound to its queue.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Socket {
    raw: NonNull<bindings::xsk_buff_pool>,
    /// How much the device may write to a buffer.
    pub(super) room: u32,
    /// Whether a frame may take more than one.
    pub(super) has_fragments: bool,
    /// The size to which a program may grow a fragment, or zero.
    pub(super) fragment_step: u32,
    uses_need_wakeup: bool,
}

// SAFETY: It is only a name, and the pool may be used on any thread.
unsafe impl Send for Socket {}

impl Socket {
    /// Maps the pool's memory.
    ///
    /// # Safety
    ///
    /// The pool is being bound, under the RTNL.
    pub(super) unsafe fn map(
        raw: NonNull<bindings::xsk_buff_pool>,
        function: &Function,
    ) -> Result<Self> {
        let pool = raw.as_ptr();
        // SAFETY: By the contract. The size of a buffer is known only once they are mapped.
        unsafe {
            to_result(bindings::xsk_pool_dma_map(pool, function.raw_device()))?;
            Ok(Self {
                raw,
                room: bindings::xsk_pool_get_rx_frame_size(pool),
                has_fragments: bindings::xsk_pool_has_frags(pool),
                fragment_step: bindings::xsk_pool_get_rx_frag_step(pool),
                uses_need_wakeup: bindings::xsk_uses_need_wakeup(pool),
            })
        }
    }

    /// # Safety
    ///
    /// The pool is valid and mapped, the RTNL is held, and no queue is open on the pool or will be.
    pub(super) unsafe fn unmap(self) {
        // SAFETY: By the contract.
        unsafe { bindings::xsk_pool_dma_unmap(self.as_raw()) };
    }

    #[inline]
    pub(super) fn as_raw(&self) -> *mut bindings::xsk_buff_pool {
        self.raw.as_ptr()
    }
}

/// What a socket's owner has been told of `need_wakeup`.
pub(super) struct Wakeups {
    for_receiving: bool,
    for_sending: bool,
}

impl Wakeups {
    /// Asks for a system call in both directions, as no queue runs yet or any more.
    ///
    /// # Safety
    ///
    /// The socket is bound, and no other thread runs its queue.
    pub(super) unsafe fn reset(socket: &Socket) -> Self {
        // SAFETY: By the contract.
        unsafe {
            bindings::xsk_rx_need_wakeup(socket.as_raw(), socket.uses_need_wakeup);
            bindings::xsk_tx_need_wakeup(socket.as_raw(), true);
        }
        Self::FIRST
    }

    pub(super) const FIRST: Self = Self {
        for_receiving: true,
        for_sending: true,
    };

    /// Ends a poll, and returns whether there must be another at once.
    ///
    /// # Safety
    ///
    /// The socket is bound, and this is the poll of its queue.
    #[inline]
    pub(super) unsafe fn update(&mut self, socket: &Socket, state: Prospects) -> bool {
        if !socket.uses_need_wakeup {
            // Its owner fills the ring without a word, and no frame can come to say so.
            return state.has_no_buffers;
        }
        let (for_receiving, for_sending) = (state.lacks_buffers, !state.awaits_completion);
        let mut asks_anew = false;
        if for_receiving != self.for_receiving {
            // SAFETY: By the contract.
            unsafe { bindings::xsk_rx_need_wakeup(socket.as_raw(), for_receiving) };
            asks_anew |= for_receiving;
        }
        if for_sending != self.for_sending {
            // SAFETY: By the contract.
            unsafe { bindings::xsk_tx_need_wakeup(socket.as_raw(), for_sending) };
            asks_anew |= for_sending;
        }
        (self.for_receiving, self.for_sending) = (for_receiving, for_sending);
        // The owner may have added to a ring after this poll's look, and before it saw the flag.
        if asks_anew {
            smp_mb(Full);
        }
        asks_anew
    }
}

/// What a poll leaves behind, and so what will bring the next one.
#[derive(Clone, Copy)]
pub(super) struct Prospects {
    pub(super) lacks_buffers: bool,
    pub(super) has_no_buffers: bool,
    pub(super) awaits_completion: bool,
}
