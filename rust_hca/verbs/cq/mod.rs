// SPDX-License-Identifier: GPL-2.0

//! Completion queues: creation, resizing and moderation.

mod decode;
mod outstanding;
mod poll;
mod sources;

pub(super) use self::{
    outstanding::{Outstanding, Receives},
    poll::Attachment,
};

use self::poll::{Deaf, KernelCq, KernelListener};
use super::{
    abi,
    flush::FlushWatch,
    memory::{Resizable, UserBuffer, UserRecord},
    provider::IbDevice,
};
use crate::{
    device::{
        queues::{Cq, CqSetup},
        Hca, Limits, QueueSite,
    },
    hw::cq::{self, Cqe},
    kernel_ext::{
        hint::cold_path,
        listeners::Listener,
        rdma::{
            access::Right,
            completion::Completions,
            context::Caller,
            cq::{CqInit, CqOps, Notify},
            events::CqHandle,
            restrack::Details,
            udata::UData,
        },
        revoker::ReadSide,
    },
};
use kernel::{
    prelude::*,
    sync::{rcu, Arc},
    uaccess::UserSlice,
};

/// The most completions that a queue can hold. One more entry is kept for the mark of a resize.
pub(super) fn max_entries(limits: &Limits) -> u32 {
    limits.max_cqes.saturating_sub(1)
}

/// The entries of a queue that holds `wanted` completions.
#[inline(always)]
fn ring_size(limits: &Limits, wanted: u32) -> Result<u32> {
    if !(1..=max_entries(limits)).contains(&wanted) {
        return Err(EINVAL);
    }
    (wanted + 1).checked_next_power_of_two().ok_or(EINVAL)
}

pub(super) type IbCq = Cq<CqMemory>;

pub(super) enum CqMemory {
    User {
        ring: Resizable<UserRing>,
        record: UserRecord,
    },
    Kernel {
        watch: FlushWatch,
        queue: Arc<KernelCq>,
    },
}

impl CqMemory {
    /// The queue as the kernel polls it, or `EINVAL` if it is a program's.
    #[inline]
    pub(super) fn kernel(&self) -> Result<&Arc<KernelCq>> {
        match self {
            Self::Kernel { queue, .. } => Ok(queue),
            Self::User { .. } => {
                cold_path();
                Err(EINVAL)
            }
        }
    }
}

pub(super) struct UserRing {
    buffer: UserBuffer,
    entries: u32,
}

impl UserRing {
    fn new(hca: &Hca, udata: &UData<'_>, address: u64, entries: u32) -> Result<Self> {
        let size = u64::from(entries) * u64::from(hca.limits().cqe_size);
        let memory = udata.pin(address, size, Right::LocalWrite.into())?;
        Ok(Self {
            buffer: UserBuffer::queue(hca, memory)?,
            entries,
        })
    }
}

/// Gives the `size` bytes of a program's new queue the contents that firmware would.
fn initialise_user_entries(address: u64, size: usize) -> Result {
    static INITIAL: [u8; 1024] = [Cqe::INITIAL_BYTE; 1024];

    let mut writer = UserSlice::new(UserPtr::from_addr(address.try_into()?), size).writer();
    while !writer.is_empty() {
        writer.write_slice(&INITIAL[..writer.len().min(INITIAL.len())])?;
    }
    Ok(())
}

impl IbDevice {
    /// The smallest queue, for contexts that must name one and never use it.
    pub(super) fn placeholder_cq(&self) -> Result<IbCq> {
        self.kernel_cq(ring_size(self.hca.limits(), 1)?, 0, None, |_| Deaf)
    }

    fn kernel_cq<L: Listener>(
        &self,
        entries: u32,
        vector: u32,
        handle: Option<CqHandle>,
        listener: impl FnOnce(Arc<KernelCq>) -> L,
    ) -> Result<IbCq> {
        let queue = KernelCq::new(&self.hca, entries, handle)?;
        let setup = CqSetup {
            site: queue.ring.site(),
            entries,
            vector,
            uar: self.hca.kernel_uar_index(),
            timestamps: false,
        };
        let memory = CqMemory::Kernel {
            watch: FlushWatch::new(&self.flusher, queue.clone())?,
            queue: queue.clone(),
        };
        Cq::open(
            &self.hca,
            self.hca.alloc_cq()?,
            &setup,
            memory,
            listener(queue),
        )
    }

    #[inline(always)]
    fn user_cq(&self, entries: u32, init: CqInit<'_>, caller: &Caller<'_, Self>) -> Result<IbCq> {
        let (hca, Caller { context, udata }) = (&self.hca, caller);
        let request: abi::CreateQueue = udata.request(size_of::<abi::CreateQueue>())?;
        let records = &context.record_pages;
        let record = records.pin(udata, request.doorbell_record, cq::RECORD_SIZE)?;
        let size = entries as usize * hca.limits().cqe_size as usize;
        let is_ours_to_fill = hca.capabilities().software_cq_init();
        let (memory, is_at_address) = init.buffer.pin_or(request.buffer, size as u64)?;
        // As under `mlx4_ib`: a dma-buf has no address to write to.
        if is_ours_to_fill && !is_at_address {
            return Err(EOPNOTSUPP);
        }
        let ring = UserRing {
            buffer: UserBuffer::queue(hca, memory)?,
            entries,
        };
        if is_ours_to_fill {
            initialise_user_entries(request.buffer, size)?;
        }

        let number = hca.alloc_cq()?;
        udata.respond(&abi::NumberResponse::new(number.get()))?;
        let setup = CqSetup {
            site: QueueSite {
                translation: ring.buffer.translation,
                doorbell_record: record.dma_address,
            },
            entries,
            vector: init.vector,
            uar: context.uar.index(),
            timestamps: init.timestamps,
        };
        let memory = CqMemory::User {
            ring: record.resizable(ring),
            record,
        };
        Cq::open(hca, number, &setup, memory, init.listener)
    }
}

impl CqOps for IbDevice {
    type Cq = IbCq;

    #[inline(always)]
    fn cq_capacity(&self, wanted: u32) -> Result<u32> {
        Ok(ring_size(self.hca.limits(), wanted)? - 1)
    }

    #[inline(always)]
    fn create_cq(&self, init: CqInit<'_>, caller: Option<&Caller<'_, Self>>) -> Result<IbCq> {
        let entries = init.entries + 1;
        match caller {
            Some(caller) => self.user_cq(entries, init, caller),
            // A kernel completion has no field for the timestamp.
            None if init.timestamps => Err(EOPNOTSUPP),
            None => {
                let (handle, consumer) = (init.listener.handle(), init.listener);
                let listener = |queue| KernelListener { queue, consumer };
                self.kernel_cq(entries, init.vector, Some(handle), listener)
            }
        }
    }

    #[inline(always)]
    fn stop_listening(&self, cq: &IbCq) {
        cq.stop_listening();
    }

    fn resize_cq(&self, cq: &IbCq, wanted: u32, udata: &UData<'_>) -> Result<u32> {
        let CqMemory::User { ring, record } = cq.memory() else {
            return Err(EINVAL);
        };
        let entries = ring_size(self.hca.limits(), wanted)?;
        let mut guard = record.lock_resizes();
        let ring = ring.access_mut(&mut guard);
        if entries != ring.entries {
            let request: abi::ResizeCq = udata.request(size_of::<abi::ResizeCq>())?;
            let resized = UserRing::new(&self.hca, udata, request.buffer, entries)?;
            // The provider moves what is left in the old ring.
            match cq.resize(entries, resized.buffer.translation) {
                // More completions have arrived than the new ring holds.
                Err(error) if error == ENOMEM && entries < ring.entries => Err(EINVAL),
                result => result,
            }?;
            *ring = resized;
        }
        Ok(entries - 1)
    }

    fn moderate_cq(&self, cq: &IbCq, count: u16, period: u16) -> Result {
        cq.moderate(count, period)
    }

    #[inline(always)]
    fn poll_cq(&self, cq: &IbCq, completions: &mut Completions<'_>) -> Result {
        cq.memory().kernel()?.poll(|| cq.number(), completions);
        Ok(())
    }

    #[inline(always)]
    fn arm_cq(&self, cq: &IbCq, notify: Notify) -> Result {
        let CqMemory::Kernel { watch, queue } = cq.memory() else {
            cold_path();
            return Err(EINVAL);
        };
        // `card_died` waits for this section, unless that sees the card dead.
        let guard = rcu::read_lock();
        let (queue, reading): (&KernelCq, _) = (queue, ReadSide::new(&guard));
        queue.note_arming();
        if !cq.arm(reading, &queue.ring, notify == Notify::Solicited) && queue.hca.is_dead() {
            watch.announce_soon();
        }
        Ok(())
    }

    fn describe_cq(&self, cq: &IbCq, details: &mut Details<'_>) -> Result {
        details.number(c"hw_cqn", cq.number())?;
        if let Ok(queue) = cq.memory().kernel() {
            queue.describe(details)?;
        }
        // A dead card cannot be asked, and that is when the rest is needed most.
        if let Ok(context) = cq.query() {
            details.text(
                c"hw_state",
                if context.status() == 0 { c"OK" } else { c"ERR" },
            )?;
            details.number(c"eqn", context.event_queue())?;
            details.number(c"hw_produced", context.producer_index())?;
        }
        Ok(())
    }
}
