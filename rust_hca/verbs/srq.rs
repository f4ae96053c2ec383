// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues.

use super::{
    abi,
    events::Route,
    memory::{kernel_queue, UserBuffer, UserRecord},
    qp::{shape::max_receive_sges, write_scatter_list},
    Hca,
};
use crate::{
    device::{Card, DoorbellRecord, Kind, Limits, Number, QueueBuffer, Undo},
    hw::{
        srq::{self, SrqContext},
        wqe,
    },
    kernel_ext::{
        ordering::dma_wmb,
        rdma::{
            access::Access,
            context::Caller,
            events::SrqHandle,
            posted::Posted,
            request::RecvRequests,
            restrack::Details,
            srq::{NewSrq, SrqAttr, SrqInit, SrqOps},
        },
    },
};
use kernel::{
    new_spinlock_irq,
    page::PAGE_SIZE,
    prelude::*,
    sync::{Arc, SpinLockIrq},
};

/// The most requests of a queue. The free list always keeps one more descriptor.
pub(super) fn max_requests(limits: &Limits) -> u32 {
    limits
        .max_srq_wqes
        .min(SrqContext::MAX_ENTRIES)
        .saturating_sub(1)
}

/// The most scatter entries of a request. The link takes the place of one.
pub(super) fn max_sges(limits: &Limits) -> u32 {
    max_receive_sges(limits).saturating_sub(1)
}

#[derive(Clone, Copy)]
struct Shape {
    /// A power of two, at most [`SrqContext::MAX_ENTRIES`].
    entries: u32,
    /// A power of two.
    stride: usize,
    sges: u32,
}

impl Shape {
    fn new(limits: &Limits, requests: u32, sges: u32) -> Result<Self> {
        if requests > max_requests(limits) || sges > max_sges(limits) {
            return Err(EINVAL);
        }
        Ok(Self {
            entries: (requests + 1).next_power_of_two(),
            stride: (srq::LINK_SIZE + sges.max(1) as usize * wqe::Data::SIZE).next_power_of_two(),
            sges,
        })
    }

    fn size(self) -> usize {
        self.entries as usize * self.stride
    }
}

struct Slot {
    request: Option<Posted>,
    /// A copy of the descriptor's link, which is never read back from memory the card can write.
    next: u16,
}

/// The descriptors, which the card and the driver take in the order of one linked list.
struct FreeList {
    slots: KVVec<Slot>,
    head: u16,
    tail: u16,
    posted: u16,
    /// How many slots hold a request.
    pending: usize,
    /// On a dead card, the slots below this have been flushed.
    flushed: usize,
}

impl FreeList {
    fn take_request(&mut self, index: usize) -> Option<Posted> {
        let request = self.slots.get_mut(index)?.request.take()?;
        self.pending -= 1;
        Some(request)
    }
}

/// The kernel's side of a shared receive queue.
#[pin_data]
pub(super) struct KernelSrq {
    buffer: QueueBuffer,
    record: DoorbellRecord,
    shape: Shape,
    #[pin]
    list: SpinLockIrq<FreeList>,
}

impl KernelSrq {
    fn new(card: &Arc<Card>, shape: Shape) -> Result<Arc<Self>> {
        let buffer = kernel_queue(card, shape.size())?;
        let last = u16::try_from(shape.entries - 1)?;
        let mut slots = KVVec::with_capacity(shape.entries as usize, GFP_KERNEL)?;
        for index in 0..=last {
            let next = index.wrapping_add(1) & last;
            let start = usize::from(index) * shape.stride;
            buffer.memory().write32(start, u32::from(next).to_be());
            for offset in (srq::LINK_SIZE..shape.stride).step_by(wqe::Data::SIZE) {
                buffer
                    .memory()
                    .write(start + offset, wqe::Data::terminator().as_bytes());
            }
            slots.push_within_capacity(Slot {
                request: None,
                next,
            })?;
        }
        let list = FreeList {
            slots,
            head: 0,
            tail: last,
            posted: 0,
            pending: 0,
            flushed: 0,
        };
        let queue = try_pin_init!(Self {
            buffer,
            record: card.alloc_doorbell_record()?,
            shape,
            list <- new_spinlock_irq!(list, "KernelSrq::list"),
        });
        Arc::pin_init(queue, GFP_KERNEL)
    }

    fn post(&self, card: &Card, requests: &mut RecvRequests<'_>) -> Result {
        let mut list = self.list.lock();
        // Consumers repost to a shared queue whatever the status, so a flush would never end.
        if card.is_dead() {
            return Err(EIO);
        }
        let before = list.posted;
        let result = self.write_descriptors(&mut list, requests);
        if list.posted != before {
            // The card may take a descriptor as soon as the record counts it.
            dma_wmb();
            self.record.write32(0, u32::from(list.posted).to_be());
        }
        result
    }

    fn write_descriptors(&self, list: &mut FreeList, requests: &mut RecvRequests<'_>) -> Result {
        while let Some(request) = requests.front() {
            let head = usize::from(list.head);
            let slot = list.slots.get_mut(head).filter(|_| list.head != list.tail);
            let slot = slot.ok_or(ENOMEM)?;
            let offset = head * self.shape.stride + srq::LINK_SIZE;
            write_scatter_list(self.buffer.memory(), offset, self.shape.sges, &request)?;
            slot.request = Some(request.accept());
            list.head = slot.next;
            list.posted = list.posted.wrapping_add(1);
            list.pending += 1;
        }
        Ok(())
    }

    /// Takes the request of descriptor `index`, which the card has consumed, and frees that.
    pub(super) fn retire(&self, index: u16) -> Option<Posted> {
        let mut list = self.list.lock();
        let request = list.take_request(index.into())?;
        let tail = usize::from(core::mem::replace(&mut list.tail, index));
        list.slots.get_mut(tail)?.next = index;
        self.buffer
            .memory()
            .write32(tail * self.shape.stride, u32::from(index).to_be());
        Some(request)
    }

    /// Takes any request from the queue of a dead card.
    pub(super) fn abandon(&self) -> Option<Posted> {
        let mut list = self.list.lock();
        while list.flushed < list.slots.len() {
            let index = list.flushed;
            list.flushed += 1;
            if let Some(request) = list.take_request(index) {
                return Some(request);
            }
        }
        None
    }

    /// How many requests wait for a completion.
    pub(super) fn pending(&self) -> usize {
        self.list.lock().pending
    }
}

enum Owner {
    User {
        _buffer: UserBuffer,
        _record: UserRecord,
    },
    Kernel(Arc<KernelSrq>),
}

pub(super) struct Srq {
    _open: Undo,
    _route: Route<SrqHandle>,
    owner: Owner,
    shape: Shape,
    number: Number,
}

impl Srq {
    pub(super) fn number(&self) -> u32 {
        self.number.get()
    }

    /// The queue as the kernel posts to it, or `EINVAL` if it is a program's.
    pub(super) fn kernel(&self) -> Result<&Arc<KernelSrq>> {
        match &self.owner {
            Owner::Kernel(queue) => Ok(queue),
            Owner::User { .. } => Err(EINVAL),
        }
    }
}

impl Hca {
    /// Finds the memory of a new queue, and enters it into `context`.
    fn srq_memory(
        &self,
        shape: Shape,
        caller: Option<&Caller<'_, Self>>,
        context: &mut SrqContext,
    ) -> Result<Owner> {
        let Some(caller) = caller else {
            let queue = KernelSrq::new(&self.card, shape)?;
            context
                .set_translation(queue.buffer.translation())
                .set_doorbell_record(queue.record.dma_address());
            return Ok(Owner::Kernel(queue));
        };
        let request: abi::CreateQueue = caller.udata.request(size_of::<abi::CreateQueue>())?;
        let record = UserRecord::new(caller, request.doorbell_record, wqe::RECORD_SIZE)?;
        let memory = caller
            .udata
            .pin(request.buffer, shape.size() as u64, Access::empty())?;
        let buffer = UserBuffer::new(&self.card, memory, PAGE_SIZE, 0)?;
        context
            .set_translation(buffer.translation)
            .set_doorbell_record(record.dma_address);
        Ok(Owner::User {
            _buffer: buffer,
            _record: record,
        })
    }
}

impl SrqOps for Hca {
    type Srq = Srq;

    fn create_srq(
        &self,
        init: SrqInit<'_, Self>,
        caller: Option<&Caller<'_, Self>>,
    ) -> Result<NewSrq<Srq>> {
        let shape = Shape::new(self.card.limits(), init.requests, init.scatter_entries)?;
        let capabilities = self.card.capabilities();
        let mut context = SrqContext::default();
        match init.xrc {
            Some(_) if caller.is_none() => return Err(EOPNOTSUPP),
            Some((xrcd, cq)) => context.set_xrcd(xrcd.number.get()).set_cq(cq.number()),
            None if capabilities.xrc() => context.set_xrcd(capabilities.reserved_xrcds().into()),
            None => &mut context,
        };
        let owner = self.srq_memory(shape, caller, &mut context)?;

        let number = self.card.alloc_number(Kind::Srq)?;
        context
            .set_number(number.get())
            .set_log_entries(shape.entries.trailing_zeros())
            .set_log_stride((shape.stride / wqe::UNIT).trailing_zeros())
            .set_pd(init.pd.get());
        let srq = Srq {
            _route: self.routes.srqs.add(number.get(), init.handle)?,
            _open: self
                .card
                .execute_guarded(srq::open(&context), srq::close(number.get()))?,
            owner,
            shape,
            number,
        };
        if let Some(caller) = caller {
            caller
                .udata
                .respond(&abi::NumberResponse::new(srq.number()))?;
        }
        Ok(NewSrq {
            number: srq.number(),
            requests: shape.entries - 1,
            srq,
        })
    }

    fn arm_srq(&self, srq: &Srq, limit: u32) -> Result {
        if limit >= srq.shape.entries {
            return Err(EINVAL);
        }
        self.card.execute(srq::arm(srq.number(), limit))
    }

    fn query_srq(&self, srq: &Srq) -> Result<SrqAttr> {
        Ok(SrqAttr {
            max_wr: srq.shape.entries - 1,
            max_sge: srq.shape.sges,
            srq_limit: self.card.execute(srq::query(srq.number()))?.limit().into(),
        })
    }

    fn post_srq(&self, srq: &Srq, requests: &mut RecvRequests<'_>) -> Result {
        srq.kernel()?.post(&self.card, requests)
    }

    fn describe_srq(&self, srq: &Srq, details: &mut Details<'_>) -> Result {
        details.number(c"hw_srqn", srq.number())?;
        details.number(c"entries", srq.shape.entries)?;
        if let Ok(queue) = srq.kernel() {
            details.number(c"pending", queue.pending().try_into()?)?;
        }
        if let Ok(context) = self.card.execute(srq::query(srq.number())) {
            details.number(c"limit", context.limit().into())?;
            details.number(c"hw_counter", context.counter().into())?;
        }
        Ok(())
    }
}
