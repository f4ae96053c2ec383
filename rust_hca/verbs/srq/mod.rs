// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues.

mod post;

pub(super) use self::post::KernelSrq;

use super::{
    abi,
    memory::{UserBuffer, UserRecord},
    provider::IbDevice,
};
use crate::{
    device::{
        queues::{Srq, SrqLayout, SrqSetup},
        EventHandler, QueueSite,
    },
    hw::{event::SrqEventType, wqe},
    kernel_ext::rdma::{
        access::Access,
        context::Caller,
        events::{SrqEvent, SrqHandle},
        request::RecvRequests,
        restrack::Details,
        srq::{NewSrq, SrqAttr, SrqInit, SrqOps},
    },
};
use kernel::{page::PAGE_SIZE, prelude::*, sync::Arc};

pub(super) type IbSrq = Srq<SrqMemory>;

pub(super) enum SrqMemory {
    User {
        buffer: UserBuffer,
        record: UserRecord,
    },
    Kernel(Arc<KernelSrq>),
}

impl SrqMemory {
    fn of_user(device: &IbDevice, caller: &Caller<'_, IbDevice>, size: usize) -> Result<Self> {
        let Caller { context, udata } = caller;
        let request: abi::CreateQueue = udata.request(size_of::<abi::CreateQueue>())?;
        let records = &context.record_pages;
        let record = records.pin(udata, request.doorbell_record, wqe::RECORD_SIZE)?;
        let memory = udata.pin(request.buffer, size as u64, Access::empty())?;
        let buffer = UserBuffer::new(&device.hca, memory, PAGE_SIZE, 0)?;
        Ok(Self::User { buffer, record })
    }

    fn site(&self) -> QueueSite {
        match self {
            Self::User { buffer, record } => QueueSite {
                translation: buffer.translation,
                doorbell_record: record.dma_address,
            },
            Self::Kernel(queue) => queue.site(),
        }
    }

    /// The queue as the kernel posts to it, or `EINVAL` if it is a program's.
    #[inline]
    pub(super) fn kernel(&self) -> Result<&Arc<KernelSrq>> {
        match self {
            Self::Kernel(queue) => Ok(queue),
            Self::User { .. } => Err(EINVAL),
        }
    }
}

impl EventHandler<SrqEventType> for SrqHandle {
    fn handle(&self, event: SrqEventType) {
        self.event(match event {
            SrqEventType::LimitReached => SrqEvent::LimitReached,
            SrqEventType::Fatal => SrqEvent::Error,
        });
    }
}

impl SrqOps for IbDevice {
    type Srq = IbSrq;

    fn create_srq(
        &self,
        init: SrqInit<'_, Self>,
        caller: Option<&Caller<'_, Self>>,
    ) -> Result<NewSrq<IbSrq>> {
        let layout = SrqLayout::new(self.hca.limits(), init.requests, init.scatter_entries)?;
        let memory = match caller {
            Some(caller) => SrqMemory::of_user(self, caller, layout.size())?,
            None if init.xrc.is_some() => return Err(EOPNOTSUPP),
            None => SrqMemory::Kernel(KernelSrq::new(&self.hca, layout)?),
        };
        let setup = SrqSetup {
            site: memory.site(),
            layout,
            pd: init.pd.get(),
            xrc: init.xrc.map(|(xrcd, cq)| (xrcd.number.get(), cq.number())),
        };
        let handler = Arc::new(init.handle, GFP_KERNEL)?;
        let srq = Srq::open(&self.hca, &setup, memory, handler)?;

        let number = srq.number();
        if let Some(caller) = caller {
            caller.udata.respond(&abi::NumberResponse::new(number))?;
        }
        Ok(NewSrq {
            srq,
            number,
            requests: layout.entries - 1,
        })
    }

    fn arm_srq(&self, srq: &IbSrq, limit: u32) -> Result {
        srq.arm(limit)
    }

    fn query_srq(&self, srq: &IbSrq) -> Result<SrqAttr> {
        Ok(SrqAttr {
            max_wr: srq.layout().entries - 1,
            max_sge: srq.layout().sges,
            srq_limit: srq.query()?.limit().into(),
        })
    }

    fn post_srq(&self, srq: &IbSrq, requests: &mut RecvRequests<'_>) -> Result {
        let queue = srq.memory().kernel()?;
        // They would never complete.
        if self.hca.is_dead() {
            return Err(EIO);
        }
        queue.post(requests)
    }

    fn describe_srq(&self, srq: &IbSrq, details: &mut Details<'_>) -> Result {
        details.number(c"hw_srqn", srq.number())?;
        details.number(c"entries", srq.layout().entries)?;
        if let Ok(queue) = srq.memory().kernel() {
            details.number(c"pending", queue.pending())?;
        }
        if let Ok(context) = srq.query() {
            details.number(c"limit", context.limit().into())?;
            details.number(c"hw_counter", context.counter().into())?;
        }
        Ok(())
    }
}
