// SPDX-License-Identifier: GPL-2.0

//! Queue pairs: creation, destruction and multicast groups.

mod descriptor;
mod modify;
mod outstanding;
mod query;
mod queues;
mod receive;
mod send;
mod settings;
pub(super) mod shape;
mod special;

pub(super) use outstanding::Outstanding;
pub(super) use queues::KernelQueues;
pub(super) use receive::write_scatter_list;

use super::{
    abi,
    context::Context,
    cq::{Attachment, Cq},
    events::Route,
    memory::{UserBuffer, UserRecord},
    srq::Srq,
    Hca,
};
use crate::{
    device::{Card, Kind, Number},
    hw::{self, translation::Translation, wqe},
    kernel_ext::rdma::{
        access::Access,
        context::Caller,
        events::{QpEvent, QpHandle},
        qp::{MulticastOps, NewQp, QpInit, QpOps},
        qp_attr::{QpChange, QpOption, QpOptions, QpStatus, QpType},
        request::{RecvRequests, SendRequests},
        restrack::Details,
        Gid,
    },
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc, Mutex,
    },
};
use settings::Settings;
use shape::Shape;

/// The part of a QP that its events reach.
pub(super) struct QpTarget {
    handle: QpHandle,
    /// Zero until the consumer has named one.
    port: Atomic<u32>,
    alternate_port: Atomic<u32>,
}

impl QpTarget {
    pub(super) fn event(&self, kind: QpEvent) {
        let alternate = self.alternate_port.load(Relaxed);
        if kind == QpEvent::PathMigrated && alternate != 0 {
            self.port.store(alternate, Relaxed);
        }
        self.handle.event(kind);
    }
}

/// The numbers of the objects that a QP's context names. The core keeps them alive.
struct Relations {
    pd: u32,
    xrcd: u32,
    send_cq: u32,
    receive_cq: u32,
    srq: Option<u32>,
}

/// The objects that a new QP is tied to, with stand-ins where XRC has none.
struct Partners<'a> {
    pd: &'a Number,
    xrcd: Option<&'a Number>,
    send_cq: &'a Cq,
    receive_cq: &'a Cq,
    srq: Option<&'a Srq>,
}

impl<'a> Partners<'a> {
    fn of(init: &QpInit<'a, Hca>) -> Option<Self> {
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
            srq: self.srq.map(Srq::number),
        }
    }
}

struct UserQueues {
    buffer: UserBuffer,
    record: Option<UserRecord>,
    uar: u32,
    no_prefetch: bool,
    inline_receive: bool,
}

impl UserQueues {
    fn new(
        card: &Arc<Card>,
        caller: &Caller<'_, Hca>,
        request: &abi::CreateQp,
        shape: &Shape,
    ) -> Result<Self> {
        let abi::CreateQueue {
            buffer,
            doorbell_record,
        } = request.queue;
        let record = shape
            .receive
            .map(|_| UserRecord::new(caller, doorbell_record, wqe::RECORD_SIZE));
        let record = record.transpose()?;
        let memory = caller
            .udata
            .pin(buffer, shape.size() as u64, Access::empty())?;
        Ok(Self {
            buffer: UserBuffer::queue(card, memory)?,
            record,
            uar: caller.context.uar.index(),
            no_prefetch: request.no_prefetch != 0,
            inline_receive: request.inline_receive_size != 0,
        })
    }
}

enum Owner {
    User(UserQueues),
    Kernel {
        /// The second is there if the two queues complete into different CQs.
        attachments: [Option<Attachment>; 2],
        queues: Arc<KernelQueues>,
    },
}

impl Owner {
    fn kernel(mut outstanding: Outstanding, partners: &Partners<'_>) -> Result<Self> {
        let (send, receive) = (partners.send_cq.kernel()?, partners.receive_cq.kernel()?);
        let queues = outstanding.queues.clone();
        let second = (!Arc::ptr_eq(send, receive))
            .then(|| Attachment::new(receive, outstanding.split_off_receives()))
            .transpose()?;
        let attachments = [Some(Attachment::new(send, outstanding)?), second];
        Ok(Self::Kernel {
            attachments,
            queues,
        })
    }

    fn translation(&self) -> Translation {
        match self {
            Self::User(user) => user.buffer.translation,
            Self::Kernel { queues, .. } => queues.buffer().translation(),
        }
    }

    /// The address of the receive queue's doorbell record, if there is such a queue.
    fn record_address(&self) -> Option<u64> {
        match self {
            Self::User(user) => user.record.as_ref().map(|record| record.dma_address),
            Self::Kernel { queues, .. } => queues.record_address(),
        }
    }
}

#[pin_data]
pub(super) struct Qp {
    card: Arc<Card>,
    /// As the card knows it. Consumers know the special QPs as 0 and 1.
    number: u32,
    kind: QpType,
    options: QpOptions,
    signal_all: bool,
    shape: Shape,
    relations: Relations,
    target: Arc<QpTarget>,
    /// Dropping it takes the QP back from the card, so it comes before the memory.
    #[pin]
    settings: Mutex<Settings>,
    _route: Route<Arc<QpTarget>>,
    owner: Owner,
    _reservation: Number,
}

impl Qp {
    #[inline]
    fn kernel(&self) -> Result<&KernelQueues> {
        match &self.owner {
            Owner::Kernel { queues, .. } => Ok(queues),
            Owner::User(_) => Err(EINVAL),
        }
    }

    fn port(&self) -> u32 {
        self.target.port.load(Relaxed)
    }
}

impl Hca {
    fn check_qp_kind(&self, init: &QpInit<'_, Self>, from_user: bool) -> Result {
        let is_xrc = matches!(init.kind, QpType::XrcInitiator | QpType::XrcTarget);
        if is_xrc && !self.card.capabilities().xrc() {
            return Err(EOPNOTSUPP);
        }
        let segments = init.options.contains(QpOption::Segmentation);
        if (from_user && (segments || init.kind.is_special()))
            || (segments && init.kind != QpType::Ud)
        {
            return Err(EINVAL);
        }
        if segments && self.card.limits().max_gso_size == 0 {
            return Err(EOPNOTSUPP);
        }
        Ok(())
    }

    /// Takes a number for a new QP, and returns it as the card and as consumers will know it.
    fn reserve_qp(&self, init: &QpInit<'_, Self>) -> Result<(Number, u32, u32)> {
        if init.kind.is_special() {
            let is_gsi = init.kind == QpType::Gsi;
            let reservation = self.card.special_qp(init.port, is_gsi)?;
            let number = reservation.get();
            return Ok((reservation, number, is_gsi.into()));
        }
        let reservation = self.card.alloc_number(Kind::Qp)?;
        let number = match init.kind {
            QpType::XrcTarget => reservation.get() | hw::qp::XRC_TARGET_MARK,
            _ => reservation.get(),
        };
        Ok((reservation, number, number))
    }
}

impl QpOps for Hca {
    type Qp = Pin<KBox<Qp>>;

    /// The card learns of a QP only when it leaves the reset state.
    fn create_qp(
        &self,
        init: QpInit<'_, Self>,
        caller: Option<&Caller<'_, Self>>,
    ) -> Result<NewQp<Self::Qp>> {
        self.check_qp_kind(&init, caller.is_some())?;
        let partners = Partners::of(&init).ok_or(EINVAL)?;
        let (card, limits, kind) = (&self.card, self.card.limits(), init.kind);
        let has_ring =
            partners.srq.is_none() && !matches!(kind, QpType::XrcInitiator | QpType::XrcTarget);

        let (shape, user) = match caller {
            Some(caller) => {
                let request = caller.udata.request(abi::CreateQp::MINIMUM)?;
                let shape = Shape::for_user(limits, &init.cap, has_ring, &request)?;
                (
                    shape,
                    Some(UserQueues::new(card, caller, &request, &shape)?),
                )
            }
            None => (
                Shape::for_kernel(limits, &init.cap, has_ring, kind, init.options)?,
                None,
            ),
        };
        let (reservation, number, public_number) = self.reserve_qp(&init)?;

        let target = QpTarget {
            handle: init.handle.clone(),
            port: Atomic::new(if kind.is_special() { init.port } else { 0 }),
            alternate_port: Atomic::new(0),
        };
        let target = Arc::new(target, GFP_KERNEL)?;
        // This is what refuses a second QP0 or QP1 on a port.
        let route = self.routes.qps.add(number, target.clone())?;
        let owner = match user {
            Some(user) => Owner::User(user),
            None => {
                let srq = partners.srq.map(|srq| srq.kernel().cloned()).transpose()?;
                Owner::kernel(
                    KernelQueues::create(card, &init, number, &shape, srq)?,
                    &partners,
                )?
            }
        };

        let link = (kind == QpType::Smi).then_some(init.port);
        let settings = Settings::new(card, number, link);
        let qp = pin_init!(Qp {
            card: card.clone(),
            number,
            kind,
            options: init.options,
            signal_all: init.signal_all,
            shape,
            relations: partners.numbers(),
            target,
            settings <- new_mutex!(settings, "Qp::settings"),
            _route: route,
            owner,
            _reservation: reservation,
        });
        Ok(NewQp {
            qp: KBox::pin_init(qp, GFP_KERNEL)?,
            number: public_number,
            cap: shape.granted,
        })
    }

    fn modify_qp(&self, qp: &Self::Qp, change: &QpChange, context: Option<&Context>) -> Result {
        qp.modify(self, change, context)
    }

    fn query_qp(&self, qp: &Self::Qp) -> Result<QpStatus> {
        qp.query()
    }

    fn post_send(&self, qp: &Self::Qp, requests: &mut SendRequests<'_, Self>) -> Result {
        let result = qp
            .kernel()?
            .check_open(&self.card)?
            .post_send(&self.card, requests);
        self.flush_if_dead();
        result
    }

    fn post_recv(&self, qp: &Self::Qp, requests: &mut RecvRequests<'_>) -> Result {
        let result = qp.kernel()?.check_open(&self.card)?.post_receive(requests);
        self.flush_if_dead();
        result
    }

    fn describe_qp(&self, qp: &Self::Qp, details: &mut Details<'_>) -> Result {
        qp.describe(details)
    }
}

impl MulticastOps for Hca {
    fn attach_multicast(&self, qp: &Self::Qp, group: &Gid) -> Result {
        let block_loopback = qp.options.contains(QpOption::BlockMulticastLoopback);
        self.card.attach_multicast(group, qp.number, block_loopback)
    }

    fn detach_multicast(&self, qp: &Self::Qp, group: &Gid) -> Result {
        self.card.detach_multicast(group, qp.number)
    }
}
