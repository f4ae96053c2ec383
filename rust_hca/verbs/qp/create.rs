// SPDX-License-Identifier: GPL-2.0

//! Creates a QP. The card learns of it only when it leaves the reset state.

use super::{
    events::QpTarget,
    object::{IbQp, QpMemory, Relations, UserQueues},
    queues::KernelQueues,
    shape::QpShape,
};
use crate::{
    device::{
        queues::{Qp, QpRole},
        Hca, Number,
    },
    hw::wqe,
    kernel_ext::rdma::{
        access::Access,
        context::Caller,
        qp::{NewQp, QpInit},
        qp_attr::{QpOption, QpType},
    },
    verbs::{
        abi,
        cq::{Attachment, IbCq},
        flush::FlushWatch,
        memory::UserBuffer,
        provider::IbDevice,
        srq::IbSrq,
    },
};
use kernel::{prelude::*, sync::Arc};

/// The objects that a new QP is tied to, with stand-ins where XRC has none.
#[derive(Clone, Copy)]
struct Partners<'a> {
    pd: &'a Number,
    xrcd: Option<&'a Number>,
    send_cq: &'a IbCq,
    receive_cq: &'a IbCq,
    srq: Option<&'a IbSrq>,
}

impl<'a> Partners<'a> {
    fn of(init: &QpInit<'a, IbDevice>) -> Option<Self> {
        if let Some(xrcd) = init.xrcd {
            return Some(Self {
                pd: &xrcd.pd,
                xrcd: Some(&xrcd.number),
                send_cq: &xrcd.cq,
                receive_cq: &xrcd.cq,
                srq: None,
            });
        }
        let (receive_cq, srq) = match init.kind {
            QpType::XrcTarget => return None,
            QpType::XrcInitiator => (init.send_cq?, None),
            _ => (init.recv_cq?, init.srq),
        };
        Some(Self {
            pd: init.pd?,
            xrcd: None,
            send_cq: init.send_cq?,
            receive_cq,
            srq,
        })
    }

    fn numbers(&self) -> Relations {
        Relations {
            pd: self.pd.get(),
            xrcd: self.xrcd.map_or(0, Number::get),
            send_cq: self.send_cq.number(),
            receive_cq: self.receive_cq.number(),
            srq: self.srq.map(IbSrq::number),
        }
    }
}

fn is_xrc(kind: QpType) -> bool {
    matches!(kind, QpType::XrcInitiator | QpType::XrcTarget)
}

fn check_kind(hca: &Hca, init: &QpInit<'_, IbDevice>, from_user: bool) -> Result {
    if is_xrc(init.kind) && !hca.capabilities().xrc() {
        return Err(EOPNOTSUPP);
    }
    let segments = init.options.contains(QpOption::Segmentation);
    if (from_user && (segments || init.kind.is_special())) || (segments && init.kind != QpType::Ud)
    {
        return Err(EINVAL);
    }
    if segments && hca.limits().max_gso_size == 0 {
        return Err(EOPNOTSUPP);
    }
    if init.options.contains(QpOption::NetworkInterface) && (from_user || init.kind != QpType::Ud) {
        return Err(EINVAL);
    }
    // The kernel sends its frames through the interface.
    if init.kind == QpType::RawPacket && !from_user {
        return Err(EOPNOTSUPP);
    }
    Ok(())
}

pub(super) fn user_queues(
    hca: &Hca,
    Caller { context, udata }: &Caller<'_, IbDevice>,
    request: &abi::CreateQp,
    shape: &QpShape,
) -> Result<UserQueues> {
    let abi::CreateQueue {
        buffer,
        doorbell_record,
    } = request.queue;
    let records = &context.record_pages;
    let record = |_| records.pin(udata, doorbell_record, wqe::RECORD_SIZE);
    let record = shape.receive.map(record).transpose()?;
    let memory = udata.pin(buffer, shape.size() as u64, Access::empty())?;
    Ok(UserQueues {
        buffer: UserBuffer::queue(hca, memory)?,
        record,
        uar: context.uar.index(),
        no_prefetch: request.no_prefetch != 0,
        inline_receive: request.inline_receive_size != 0,
        keeps_fcs: false,
    })
}

/// A request for a QP that has been checked.
struct Plan<'a> {
    device: &'a IbDevice,
    init: &'a QpInit<'a, IbDevice>,
    partners: Partners<'a>,
    shape: QpShape,
    target: Arc<QpTarget>,
    is_twin: bool,
}

impl Plan<'_> {
    fn kernel_memory(&self, number: u32) -> Result<QpMemory> {
        let Self {
            device, partners, ..
        } = self;
        let send_cq = partners.send_cq.memory().kernel()?;
        let receive_cq = partners.receive_cq.memory().kernel()?;
        let srq = partners.srq.map(|srq| srq.memory().kernel().cloned());
        let (queues, mut ends) = KernelQueues::new(
            &device.hca,
            self.init,
            number,
            &self.shape,
            self.is_twin,
            srq.transpose()?,
        )?;

        let second = (!Arc::ptr_eq(send_cq, receive_cq))
            .then(|| Attachment::new(receive_cq, number, ends.split_off_receives()))
            .transpose()?;
        let watch = |_| FlushWatch::new(&device.flusher, self.target.clone());
        Ok(QpMemory::Kernel {
            _watch: partners.srq.map(watch).transpose()?,
            attachments: [Some(Attachment::new(send_cq, number, ends)?), second],
            queues,
        })
    }

    fn carry_out(
        &self,
        user: Option<UserQueues>,
        twin: Option<Pin<KBox<IbQp>>>,
    ) -> Result<NewQp<Pin<KBox<IbQp>>>> {
        let init = self.init;
        let (hca, cap) = (&self.device.hca, &init.cap);
        // Consumers know the special QPs as 0 and 1, and any other as the card does.
        let (role, alias) = match init.kind {
            _ if self.is_twin => (QpRole::Ordinary, None),
            QpType::Smi => (QpRole::Smi(init.port), Some(0)),
            QpType::Gsi => (QpRole::Gsi(init.port), Some(1)),
            QpType::XrcTarget => (QpRole::XrcTarget, None),
            QpType::RawPacket => {
                let (sends, receives) = (
                    cap.max_send_wr != 0,
                    cap.max_recv_wr != 0 || init.srq.is_some(),
                );
                (QpRole::Numbered(hca.alloc_frame_qp(sends, receives)?), None)
            }
            _ if init.options.contains(QpOption::NetworkInterface) => {
                let numbers = self.device.ipoib_qps.as_ref().ok_or(EINVAL)?;
                (QpRole::Numbered(hca.alloc_qp_from(numbers)?), None)
            }
            _ => (QpRole::Ordinary, None),
        };
        let qp = Qp::new(hca, role, self.target.clone(), |number| {
            user.map_or_else(
                || self.kernel_memory(number),
                |user| Ok(QpMemory::User(user)),
            )
        })?;

        let (number, cap) = (alias.unwrap_or(qp.number()), self.shape.granted);
        let (relations, target) = (self.partners.numbers(), self.target.clone());
        let mut qp = IbQp::new(qp, (init.kind, init.options), self.shape, relations, target)?;
        let fields = qp.as_mut().project();
        (*fields.signal_all, *fields.twin, *fields.is_twin) = (init.signal_all, twin, self.is_twin);
        Ok(NewQp { qp, number, cap })
    }
}

#[inline(always)]
pub(super) fn create(
    device: &IbDevice,
    init: &QpInit<'_, IbDevice>,
    caller: Option<&Caller<'_, IbDevice>>,
) -> Result<NewQp<Pin<KBox<IbQp>>>> {
    let (hca, kind) = (&device.hca, init.kind);
    check_kind(hca, init, caller.is_some())?;
    if kind == QpType::Smi {
        hca.port(init.port)?;
    }
    let partners = Partners::of(init).ok_or(EINVAL)?;
    let has_ring = partners.srq.is_none() && !is_xrc(kind);

    let (shape, user) = match caller {
        Some(caller) => {
            let request = caller.udata.request(abi::CreateQp::MINIMUM)?;
            let shape = QpShape::for_user(hca.limits(), &init.cap, has_ring, &request)?;
            (shape, Some(user_queues(hca, caller, &request, &shape)?))
        }
        None => (
            QpShape::for_kernel(hca.limits(), &init.cap, has_ring, kind, init.options)?,
            None,
        ),
    };
    let port = if kind.is_special() { init.port } else { 0 };
    let roce = device.roce_port(port);
    let mut plan = Plan {
        device,
        init,
        partners,
        shape,
        target: QpTarget::new(Some(init.handle.clone()), port)?,
        is_twin: kind == QpType::Gsi && roce.is_some_and(|port| port.has_v2()),
    };
    let twin = plan.is_twin.then(|| plan.carry_out(None, None));
    plan.is_twin = false;
    plan.carry_out(user, twin.transpose()?.map(|twin| twin.qp))
}
