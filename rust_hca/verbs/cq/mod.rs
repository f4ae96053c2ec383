// SPDX-License-Identifier: GPL-2.0

//! Completion queues: creation, resizing and moderation.

mod decode;
mod poll;

pub(super) use poll::{Attachment, KernelCq};

use super::{
    abi,
    events::Route,
    flush::Watch,
    memory::{UserBuffer, UserRecord},
    Hca,
};
use crate::{
    device::{Kind, Limits, Number, Undo},
    hw::cq::{self, CqContext, Cqe},
    kernel_ext::rdma::{
        access::Right,
        completion::Completions,
        context::Caller,
        cq::{CqInit, CqOps, Notify},
        events::CqHandle,
        restrack::Details,
        udata::UData,
    },
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        atomic::{Atomic, Full, Relaxed},
        Arc, Mutex,
    },
    uaccess::UserSlice,
};

/// The most completions that a queue can hold. One more entry is kept for the mark of a resize.
pub(super) fn max_entries(limits: &Limits) -> u32 {
    limits.max_cqes.saturating_sub(1)
}

/// The entries of a queue that holds `wanted` completions.
fn ring_size(limits: &Limits, wanted: u32) -> Result<u32> {
    if !(1..=max_entries(limits)).contains(&wanted) {
        return Err(EINVAL);
    }
    (wanted + 1).checked_next_power_of_two().ok_or(EINVAL)
}

/// The part of a CQ that its events reach.
pub(super) struct CqTarget {
    /// `None` for a queue that the driver keeps for itself.
    handle: Option<CqHandle>,
    /// See [`cq::Arm::sequence`].
    sequence: Atomic<u32>,
    /// Whether a kernel consumer waits for an event.
    armed: Atomic<bool>,
}

impl CqTarget {
    fn new(handle: Option<CqHandle>) -> Result<Arc<Self>> {
        let target = Self {
            handle,
            sequence: Atomic::new(1),
            armed: Atomic::new(false),
        };
        Ok(Arc::new(target, GFP_KERNEL)?)
    }

    pub(super) fn completed(&self) {
        self.armed.store(false, Relaxed);
        // Fully ordered, so that the arming which answers this event sees both changes.
        self.sequence.fetch_add(1, Full);
        if let Some(handle) = &self.handle {
            handle.completed();
        }
    }

    pub(super) fn failed(&self) {
        if let Some(handle) = &self.handle {
            handle.failed();
        }
    }
}

pub(super) struct Cq {
    _open: Undo,
    _route: Route<Arc<CqTarget>>,
    owner: Owner,
    number: Number,
}

enum Owner {
    User {
        ring: Pin<KBox<Mutex<UserRing>>>,
        _record: UserRecord,
    },
    Kernel {
        _watch: Watch,
        queue: Arc<KernelCq>,
    },
}

struct UserRing {
    buffer: UserBuffer,
    entries: u32,
}

impl UserRing {
    fn new(hca: &Hca, udata: &UData<'_>, address: u64, entries: u32) -> Result<Self> {
        let size = u64::from(entries) * u64::from(hca.card.limits().cqe_size);
        let memory = udata.pin(address, size, Right::LocalWrite.into())?;
        Ok(Self {
            buffer: UserBuffer::queue(&hca.card, memory)?,
            entries,
        })
    }

    /// A context with the ring's size and place, and nothing else.
    fn context(&self) -> CqContext {
        *CqContext::default()
            .set_log_entries(self.entries.trailing_zeros())
            .set_translation(self.buffer.translation)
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

impl Cq {
    pub(super) fn number(&self) -> u32 {
        self.number.get()
    }

    /// The queue as the kernel polls it, or `EINVAL` if it is a program's.
    #[inline]
    pub(super) fn kernel(&self) -> Result<&Arc<KernelCq>> {
        match &self.owner {
            Owner::Kernel { queue, .. } => Ok(queue),
            Owner::User { .. } => Err(EINVAL),
        }
    }

    /// The smallest queue, for contexts that must name one and never use it.
    pub(super) fn placeholder(hca: &Hca) -> Result<Self> {
        Self::for_kernel(hca, ring_size(hca.card.limits(), 1)?, 0, None)
    }

    fn for_kernel(hca: &Hca, entries: u32, vector: u32, handle: Option<CqHandle>) -> Result<Self> {
        let number = hca.card.alloc_number(Kind::Cq)?;
        let target = CqTarget::new(handle)?;
        let queue = KernelCq::new(&hca.card, number.get(), entries, target.clone())?;
        let mut context = CqContext::default();
        context
            .set_log_entries(entries.trailing_zeros())
            .set_translation(queue.buffer().translation())
            .set_uar(hca.card.kernel_uar().index())
            .set_doorbell_record(queue.record_address());
        let owner = Owner::Kernel {
            _watch: Watch::new(hca, number.get(), queue.clone())?,
            queue,
        };
        Self::open(hca, context, vector, target, owner, number)
    }

    fn for_user(hca: &Hca, entries: u32, init: CqInit, caller: &Caller<'_, Hca>) -> Result<Self> {
        let request: abi::CreateQueue = caller.udata.request(size_of::<abi::CreateQueue>())?;
        let record = UserRecord::new(caller, request.doorbell_record, cq::RECORD_SIZE)?;
        let ring = UserRing::new(hca, &caller.udata, request.buffer, entries)?;
        if hca.card.capabilities().software_cq_init() {
            let size = entries as usize * hca.card.limits().cqe_size as usize;
            initialise_user_entries(request.buffer, size)?;
        }

        let mut context = ring.context();
        context
            .set_timestamps(init.timestamps)
            .set_uar(caller.context.uar.index())
            .set_doorbell_record(record.dma_address);
        let owner = Owner::User {
            ring: KBox::pin_init(new_mutex!(ring), GFP_KERNEL)?,
            _record: record,
        };
        let target = CqTarget::new(Some(init.handle))?;
        let number = hca.card.alloc_number(Kind::Cq)?;
        let cq = Self::open(hca, context, init.vector, target, owner, number)?;
        caller
            .udata
            .respond(&abi::NumberResponse::new(cq.number()))?;
        Ok(cq)
    }

    fn open(
        hca: &Hca,
        mut context: CqContext,
        vector: u32,
        target: Arc<CqTarget>,
        owner: Owner,
        number: Number,
    ) -> Result<Self> {
        let card = &hca.card;
        let event_queue = vector
            .checked_rem(card.completion_vectors())
            .and_then(|vector| card.completion_eq(vector));
        context.set_event_queue(event_queue.ok_or(EINVAL)?);

        let initialised = card.capabilities().software_cq_init();
        let open = cq::open(number.get(), &context, initialised);
        Ok(Self {
            _route: hca.routes.cqs.add(number.get(), target)?,
            _open: card.execute_guarded(open, cq::close(number.get()))?,
            owner,
            number,
        })
    }
}

impl CqOps for Hca {
    type Cq = Cq;

    fn create_cq(&self, init: CqInit, caller: Option<&Caller<'_, Self>>) -> Result<(Cq, u32)> {
        let entries = ring_size(self.card.limits(), init.entries)?;
        let cq = match caller {
            Some(caller) => Cq::for_user(self, entries, init, caller),
            // A kernel completion has no field for the timestamp.
            None if init.timestamps => Err(EOPNOTSUPP),
            None => Cq::for_kernel(self, entries, init.vector, Some(init.handle)),
        }?;
        Ok((cq, entries - 1))
    }

    fn resize_cq(&self, cq: &Cq, wanted: u32, udata: &UData<'_>) -> Result<u32> {
        let Owner::User { ring, .. } = &cq.owner else {
            return Err(EINVAL);
        };
        let entries = ring_size(self.card.limits(), wanted)?;
        let mut ring = ring.lock();
        if entries != ring.entries {
            let request: abi::ResizeCq = udata.request(size_of::<abi::ResizeCq>())?;
            let resized = UserRing::new(self, udata, request.buffer, entries)?;
            // The card ends the old ring with a mark, and the provider moves what is left.
            match self
                .card
                .execute(cq::resize(cq.number(), &resized.context()))
            {
                // Firmware's "bad size": more completions have arrived than the new ring holds.
                Err(error) if error == ENOMEM && entries < ring.entries => Err(EINVAL),
                result => result,
            }?;
            *ring = resized;
        }
        Ok(entries - 1)
    }

    fn moderate_cq(&self, cq: &Cq, count: u16, period: u16) -> Result {
        let mut context = CqContext::default();
        context
            .set_moderation_count(count)
            .set_moderation_period(period);
        self.card.execute(cq::moderate(cq.number(), &context))
    }

    fn poll_cq(&self, cq: &Cq, completions: &mut Completions<'_>) -> Result {
        cq.kernel()?.poll(completions);
        Ok(())
    }

    fn arm_cq(&self, cq: &Cq, notify: Notify) -> Result {
        cq.kernel()?.arm(notify);
        self.flush_if_dead();
        Ok(())
    }

    fn describe_cq(&self, cq: &Cq, details: &mut Details<'_>) -> Result {
        details.number(c"hw_cqn", cq.number())?;
        if let Ok(queue) = cq.kernel() {
            queue.describe(details)?;
        }
        // A dead card cannot be asked, and that is when the rest is needed most.
        if let Ok(context) = self.card.execute(cq::query(cq.number())) {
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
