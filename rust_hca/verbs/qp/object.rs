// SPDX-License-Identifier: GPL-2.0

//! What the driver keeps of a QP.

use super::{
    events::QpTarget, multicast::Groups, queues::KernelQueues, roce::RoceHoldings, rss::Rss,
    shape::QpShape,
};
use crate::{
    device::{queues::Qp, Hca, OpenPort, QueueSite, Rule},
    hw::{qp::State, translation::Translation},
    kernel_ext::rdma::{
        access::Access,
        qp_attr::{QpOption, QpOptions, QpState, QpType},
    },
    verbs::{
        cq::Attachment,
        flush::FlushWatch,
        memory::{UserBuffer, UserRecord},
    },
};
use kernel::{
    prelude::*,
    sync::{new_mutex, Arc, Mutex},
};

/// The numbers of the objects that a QP's context names. `ib_core` keeps them alive.
pub(super) struct Relations {
    pub(super) pd: u32,
    pub(super) xrcd: u32,
    pub(super) send_cq: u32,
    pub(super) receive_cq: u32,
    pub(super) srq: Option<u32>,
}

impl Relations {
    /// For a QP that never sends, whose context must name a send CQ all the same.
    pub(super) fn for_receiving(pd: u32, cq: u32) -> Self {
        Self {
            pd,
            xrcd: 0,
            send_cq: cq,
            receive_cq: cq,
            srq: None,
        }
    }
}

pub(super) struct UserQueues {
    pub(super) buffer: UserBuffer,
    /// `None` without a receive ring.
    pub(super) record: Option<UserRecord>,
    pub(super) uar: u32,
    pub(super) no_prefetch: bool,
    pub(super) inline_receive: bool,
    pub(super) keeps_fcs: bool,
}

pub(super) enum QpMemory {
    User(UserQueues),
    /// An RSS QP has no rings, but its context must name some memory: that of its first queue.
    Borrowed {
        translation: Translation,
        uar: u32,
    },
    Kernel {
        /// With an SRQ.
        _watch: Option<FlushWatch>,
        /// The second is there if the two queues complete into different CQs.
        attachments: [Option<Attachment>; 2],
        queues: Arc<KernelQueues>,
    },
}

impl QpMemory {
    pub(super) fn site(&self) -> QueueSite {
        match self {
            Self::User(user) => QueueSite {
                translation: user.buffer.translation,
                doorbell_record: user.record.as_ref().map_or(0, |record| record.dma_address),
            },
            Self::Borrowed { translation, .. } => QueueSite {
                translation: *translation,
                doorbell_record: 0,
            },
            Self::Kernel { queues, .. } => queues.site(),
        }
    }
}

/// What the control path changes, in the order of teardown.
pub(super) struct QpControl {
    pub(super) groups: Groups,
    /// What brings an IPoIB QP the unicast that no flow takes.
    pub(super) own_rule: Option<Rule>,
    /// A port is open while its QP0 works: a link is of no use unmanaged.
    link: Option<OpenPort>,
    pub(super) qp: Qp<QpMemory>,
    pub(super) roce: RoceHoldings,
    pub(super) remote_qp: u32,
    // The card derives its rights from these two, and a step may name only one.
    pub(super) access: Access,
    pub(super) responder_depth: u8,
}

impl QpControl {
    #[inline]
    fn new(qp: Qp<QpMemory>, options: QpOptions) -> Self {
        Self {
            groups: Groups::new(options.contains(QpOption::BlockMulticastLoopback)),
            own_rule: None,
            link: None,
            qp,
            roce: RoceHoldings::default(),
            remote_qp: 0,
            access: Access::empty(),
            responder_depth: 0,
        }
    }

    /// The last known state.
    pub(super) fn state(&self) -> QpState {
        match self.qp.state() {
            State::Reset => QpState::Reset,
            State::Init => QpState::Init,
            State::ReadyToReceive => QpState::ReadyToReceive,
            State::ReadyToSend => QpState::ReadyToSend,
            State::SendDraining | State::SendDrained => QpState::SendDrained,
            State::SendError => QpState::SendError,
            State::Error => QpState::Error,
        }
    }
}

#[pin_data]
pub(in crate::verbs) struct IbQp {
    pub(super) kind: QpType,
    pub(super) options: QpOptions,
    pub(super) signal_all: bool,
    pub(super) shape: QpShape,
    pub(super) relations: Relations,
    pub(super) target: Arc<QpTarget>,
    /// For the data path, which cannot take the lock. `None` for a program's QP.
    pub(super) queues: Option<Arc<KernelQueues>>,
    /// The QP that sends RoCE v2 for QP1, and that no consumer sees.
    pub(super) twin: Option<Pin<KBox<IbQp>>>,
    pub(super) is_twin: bool,
    #[pin]
    pub(super) control: Mutex<QpControl>,
    /// After the QP, which must be reset before its queues are let go.
    pub(super) rss: Option<Pin<KBox<Rss>>>,
}

impl IbQp {
    /// A QP that is no twin and has none, has no RSS, and signals only the sends that ask.
    #[inline]
    pub(super) fn new(
        qp: Qp<QpMemory>,
        (kind, options): (QpType, QpOptions),
        shape: QpShape,
        relations: Relations,
        target: Arc<QpTarget>,
    ) -> Result<Pin<KBox<Self>>> {
        let queues = match qp.memory() {
            QpMemory::Kernel { queues, .. } => Some(queues.clone()),
            _ => None,
        };
        let control = QpControl::new(qp, options);
        let qp = pin_init!(Self {
            kind,
            options,
            signal_all: false,
            shape,
            relations,
            target,
            queues,
            twin: None,
            is_twin: false,
            control <- new_mutex!(control, "IbQp::control"),
            rss: None,
        });
        KBox::pin_init(qp, GFP_KERNEL)
    }

    #[inline]
    pub(super) fn kernel(&self) -> Result<&KernelQueues> {
        self.queues.as_deref().ok_or(EINVAL)
    }

    /// Opens or closes the port of a QP0 whose state was `before`.
    pub(super) fn follow_with_port(&self, hca: &Hca, control: &mut QpControl, before: QpState) {
        let works = |state| !matches!(state, QpState::Reset | QpState::Init | QpState::Error);
        if !works(control.state()) {
            control.link = None;
        } else if self.kind == QpType::Smi && !works(before) {
            let number = self.target.port();
            match hca.port(number).and_then(|port| port.open()) {
                Ok(link) => control.link = Some(link),
                Err(error) => dev_warn!(hca.pci(), "cannot open port {}: {:?}\n", number, error),
            }
        }
    }
}
