// SPDX-License-Identifier: GPL-2.0

//! Receive work queues. To the card each is a raw packet QP, on the port of the RSS QPs above it.

use super::{
    create::user_queues,
    events::QpTarget,
    object::{IbQp, QpMemory, Relations},
    shape::QpShape,
};
use crate::{
    device::{
        queues::{Qp, QpRole},
        Hca, Number,
    },
    kernel_ext::rdma::{
        context::Caller,
        qp_attr::{QpAttr, QpCap, QpOptions, QpState, QpType},
        udata::UData,
        wq::{WqChange, WqInit, WqOps, WqState},
    },
    verbs::{abi, context::Context, provider::IbDevice},
};
use kernel::{
    prelude::*,
    sync::{new_mutex, Arc, Mutex},
};

struct Use {
    /// As the program has set it. The card follows only once there is a port.
    state: WqState,
    /// Of the RSS QPs that use the queue, or used it last.
    port: u32,
    users: usize,
}

#[pin_data]
pub(in crate::verbs) struct WorkQueue {
    pub(super) qp: Pin<KBox<IbQp>>,
    pub(super) number: u32,
    #[pin]
    usage: Mutex<Use>,
}

impl WorkQueue {
    fn is_on_card(&self) -> bool {
        self.qp.control.lock().state() != QpState::Reset
    }

    fn tell_card(&self, device: &IbDevice, port: u32, state: WqState) -> Result {
        let control = &mut *self.qp.control.lock();
        let attr = QpAttr {
            port: Some(port),
            ..QpAttr::default()
        };
        let present = control.state();
        let mut step = |to| {
            self.qp
                .step(device, control, &attr, (control.state(), to), None)
        };
        match (present, state) {
            (QpState::Reset, WqState::Ready) => {
                step(QpState::Init)?;
                step(QpState::ReadyToReceive).or_else(|error| step(QpState::Reset).and(Err(error)))
            }
            (QpState::Reset, _) | (_, WqState::Ready) => Ok(()),
            (_, WqState::Reset) => step(QpState::Reset),
            (_, WqState::Error) => step(QpState::Error),
        }
    }

    /// `EINVAL` while the queue serves another port.
    pub(super) fn bind(self: &Arc<Self>, device: &IbDevice, port: u32) -> Result<Binding> {
        let mut usage = self.usage.lock();
        if usage.port != port && (usage.users > 0 || self.is_on_card()) {
            return Err(EINVAL);
        }
        self.tell_card(device, port, usage.state)?;
        usage.port = port;
        usage.users += 1;
        Ok(Binding(self.clone()))
    }
}

/// An RSS QP's use of a queue. The queue runs on after the last, with what has been posted to it.
pub(super) struct Binding(Arc<WorkQueue>);

impl Drop for Binding {
    fn drop(&mut self) {
        self.0.usage.lock().users -= 1;
    }
}

/// A table's queues need numbers in a row, so a program has them set aside with its first queue.
fn take_number(hca: &Hca, context: &Context, count: u32) -> Result<Number> {
    let mut last = context.wq_numbers.lock();
    let range = match last.as_ref().filter(|range| range.is_being_filled()) {
        Some(_) if count != 1 => return Err(EINVAL),
        Some(range) => range,
        None => last.insert(hca.reserve_qps(count)?),
    };
    hca.alloc_qp_from(range)
}

/// Its numbers are an aligned run, as the card has no table.
pub(in crate::verbs) type Table = Arc<KVVec<Arc<WorkQueue>>>;

impl WqOps for IbDevice {
    type Wq = Arc<WorkQueue>;
    type Table = Table;

    fn create_wq(
        &self,
        init: WqInit<'_, Self>,
        caller: &Caller<'_, Self>,
    ) -> Result<(Self::Wq, u32)> {
        let hca = &self.hca;
        let request: abi::CreateWq = caller.udata.request(size_of::<abi::CreateWq>())?;
        if (
            request.reserved,
            request.extensions,
            caller.udata.response_len(),
        ) != ([0; 3], 0, 0)
            || request.log_range > hca.capabilities().log_max_rss_queues()
            || init.keeps_fcs && !hca.capabilities().keeps_fcs()
        {
            return Err(EOPNOTSUPP);
        }
        let cap = QpCap {
            max_recv_wr: init.requests,
            max_recv_sge: init.scatter_entries,
            ..QpCap::default()
        };
        let layout = abi::CreateQp::for_work_queue(request.queue);
        let shape = QpShape::for_user(hca.limits(), &cap, true, &layout)?;
        let mut memory = user_queues(hca, caller, &layout, &shape)?;
        memory.keeps_fcs = init.keeps_fcs;
        let relations = Relations::for_receiving(init.pd.get(), init.cq.number());
        let target = QpTarget::new(None, 0)?;

        let role = QpRole::Numbered(take_number(hca, caller.context, 1 << request.log_range)?);
        let qp = Qp::new(hca, role, target.clone(), |_| Ok(QpMemory::User(memory)))?;
        let number = qp.number();
        let usage = Use {
            state: WqState::Reset,
            port: 0,
            users: 0,
        };
        let qp = IbQp::new(
            qp,
            (QpType::RawPacket, QpOptions::NONE),
            shape,
            relations,
            target,
        )?;
        let queue = pin_init!(WorkQueue {
            qp,
            number,
            usage <- new_mutex!(usage, "WorkQueue::usage"),
        });
        Ok((Arc::pin_init(queue, GFP_KERNEL)?, number))
    }

    fn modify_wq(&self, wq: &Self::Wq, change: WqChange, udata: &UData<'_>) -> Result {
        if udata.request::<[u32; 2]>(size_of::<[u32; 2]>())? != [0; 2] {
            return Err(EOPNOTSUPP);
        }
        let mut usage = wq.usage.lock();
        let assumed = change.assumed.unwrap_or(usage.state);
        let to = change.wanted.unwrap_or(assumed);
        for from in [assumed, usage.state] {
            if let (WqState::Error, WqState::Ready) | (WqState::Reset, WqState::Error) = (from, to)
            {
                return Err(EINVAL);
            }
        }
        if usage.users > 0 || wq.is_on_card() {
            wq.tell_card(self, usage.port, to)?;
        }
        usage.state = to;
        Ok(())
    }

    fn create_table<'a>(
        &self,
        queues: impl ExactSizeIterator<Item = &'a Self::Wq>,
        udata: &UData<'_>,
    ) -> Result<Table> {
        udata.no_request()?;
        let count = u32::try_from(queues.len())?;
        let mut table = KVVec::with_capacity(queues.len(), GFP_KERNEL)?;
        for queue in queues {
            table.push_within_capacity(queue.clone())?;
        }
        let first = table.first().ok_or(EINVAL)?.number;
        let is_run = table
            .iter()
            .map(|queue| queue.number)
            .eq(first..first + count);
        // The response holds only its own length.
        let response = [size_of::<u32>() as u32, 0];
        if Some(count) > self.max_rss_queues()
            || first % count != 0
            || !is_run
            || (1..size_of_val(&response)).contains(&udata.response_len())
        {
            return Err(EINVAL);
        }
        udata.respond(&response)?;
        Ok(Arc::new(table, GFP_KERNEL)?)
    }
}
