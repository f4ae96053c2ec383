// SPDX-License-Identifier: GPL-2.0

//! What all kinds of queue are made from.

use crate::{
    device::{
        queues::{ControlWords, Cq, CqRing, CqSetup, FrameRing, FrameWriter, Mpt, Qp, QpRole},
        EthernetPort, EventHandler, FrameDoorbell, Hca, Number, QueueSite,
    },
    ethernet::{
        config::{Delay, Facts, Shape},
        traffic::Traffic,
    },
    hw::{
        address::QpPath,
        event::QpEventType,
        layout::Fit,
        mpt::MptEntry,
        qp::{QpContext, State, Transport},
        wqe::opcode,
    },
    kernel_ext::{listeners::Listener, net::Trigger, revoker::ReadSide},
};
use kernel::{num::Bounded, prelude::*, rbtree::RBTree, sync::Arc};

pub(super) const SEND: Bounded<u8, 5> = Bounded::<u8, 5>::new::<{ opcode::SEND }>();
pub(super) const SEGMENTED_SEND: Bounded<u8, 5> =
    Bounded::<u8, 5>::new::<{ opcode::SEGMENTED_SEND }>();

/// The protection domain of a port's queues, and its key to all memory.
pub(in crate::ethernet) struct Domain {
    memory: Mpt<()>,
    pd: Number,
}

impl Domain {
    pub(in crate::ethernet) fn new(hca: &Hca) -> Result<Self> {
        let pd = hca.alloc_pd()?;
        let entry = *MptEntry::all_memory(pd.get().fit()?).set_local_write(true);
        Ok(Self {
            memory: Mpt::open(hca, &entry, ())?,
            pd,
        })
    }

    pub(super) fn key(&self) -> u32 {
        self.memory.key()
    }
}

/// Hears that a queue has failed for good, and that the interface needs new ones. Must not sleep.
pub(in crate::ethernet) trait Alarm: Send + Sync {
    fn raise(&self, reason: &'static str);
}

struct CqEvents {
    trigger: Trigger,
    alarm: Arc<dyn Alarm>,
}

impl Listener for CqEvents {
    fn notify(&self, _: ReadSide<'_>) {
        self.trigger.pull();
    }

    fn fail(&self) {
        self.alarm.raise("a CQ has failed");
    }
}

struct QpEvents(Arc<dyn Alarm>);

impl EventHandler<QpEventType> for QpEvents {
    /// The events that are no errors are those of connections.
    fn handle(&self, _: QpEventType) {
        self.0.raise("a QP has failed");
    }
}

/// Where queues are built, and for what.
pub(in crate::ethernet) struct Site<'a> {
    pub(in crate::ethernet) hca: &'a Arc<Hca>,
    pub(in crate::ethernet) port: &'a EthernetPort,
    pub(in crate::ethernet) domain: &'a Domain,
    pub(in crate::ethernet) facts: &'a Facts,
    pub(in crate::ethernet) shape: &'a Shape,
    /// In Mbit/s, by send queue.
    pub(in crate::ethernet) queue_limits: &'a RBTree<u32, u32>,
    pub(in crate::ethernet) traffic: &'a Arc<Traffic>,
    pub(in crate::ethernet) alarm: Arc<dyn Alarm>,
}

impl Site<'_> {
    /// The two queues of one `index` share a vector.
    pub(super) fn open_cq(
        &self,
        index: u32,
        entries: u32,
        timestamps: bool,
        delay: Delay,
        trigger: Trigger,
    ) -> Result<Cq<CqRing>> {
        let ring = CqRing::new(self.hca, entries)?;
        let setup = CqSetup {
            site: ring.site(),
            entries,
            vector: index,
            uar: self.hca.kernel_uar_index(),
            timestamps,
        };
        let alarm = self.alarm.clone();
        let cq = Cq::open(
            self.hca,
            self.hca.alloc_cq()?,
            &setup,
            ring,
            CqEvents { trigger, alarm },
        )?;
        cq.moderate(delay.frames, delay.microseconds)?;
        Ok(cq)
    }

    pub(super) fn new_qp<M>(&self, number: Number, memory: M) -> Result<Qp<M>> {
        Qp::new(
            self.hca,
            QpRole::Numbered(number),
            Arc::new(QpEvents(self.alarm.clone()), GFP_KERNEL)?,
            |_| Ok(memory),
        )
    }

    /// What the descriptors of all frames have.
    pub(super) fn send_control(&self) -> ControlWords {
        let loops_back = self.shape.offloads.loopback;
        ControlWords::default()
            .with(|control| control.set_solicited(true).set_force_loopback(loops_back))
    }

    /// A QP that sends descriptors of up to `size` bytes, perhaps with the same `priority` for all.
    pub(super) fn start_send_qp(
        &self,
        cq: &Cq<CqRing>,
        size: usize,
        doorbell: FrameDoorbell,
        priority: Option<u32>,
    ) -> Result<(Qp<FrameRing>, FrameWriter)> {
        let number = self.hca.alloc_frame_qp(true, false)?;
        let (uar, entries) = (doorbell.uar_index(), self.shape.send_entries);
        let ring = FrameRing::new(self.hca, entries, size)?;
        let writer = FrameWriter::new(number.get(), size, doorbell)?;
        let mut context = self.context(ring.site(), cq.number(), true)?;
        context
            .set_uar(uar.fit()?)
            .set_log_send_entries(ring.layout().geometry().0.fit()?);
        if let Some(priority) = priority {
            let mut path = context.primary();
            path.set_priority(priority.fit()?).set_force_priority(true);
            context.set_primary_bytes(*path.as_bytes());
        }
        let mut qp = self.new_qp(number, ring)?;
        start(&mut qp, &mut context)?;
        Ok((qp, writer))
    }

    /// The context of a QP that has one send block and no receive ring.
    pub(super) fn context(&self, memory: QueueSite, cq: u32, has_rings: bool) -> Result<QpContext> {
        const LOG_BLOCK_UNITS: u8 = 2;
        let (card, port) = (&self.facts.card, self.port.number());
        let (own, sink) = (card.counter_index(port), card.sink_counter());
        let checks_source =
            has_rings && card.loopback_source_check() && own.is_some() && own != sink;

        let mut path = QpPath::default();
        path.set_ethernet(true)
            .set_schedule(QpPath::DATA_SCHEDULE)
            .set_port(port.into())
            .set_counter(own.unwrap_or(u8::MAX))
            .set_source_is_counter(checks_source)
            .set_drop_own_multicast(checks_source && !self.shape.offloads.loopback);

        let mut context = QpContext::default();
        context
            .set_transport(Transport::Raw as u8)
            .set_pd(self.domain.pd.get().fit()?)
            .carry_frames()
            .set_log_send_stride(LOG_BLOCK_UNITS.fit()?)
            .set_uar(self.hca.kernel_uar_index().fit()?)
            .set_primary_bytes(*path.as_bytes())
            .set_send_cq(cq.fit()?)
            .set_receive_cq(cq.fit()?)
            .set_doorbell_record(memory.doorbell_record)
            .set_keep_vlan_tags(!self.shape.offloads.strip_tags)
            .set_translation(memory.translation)?;
        Ok(context)
    }
}

/// Takes a new QP to the state in which it sends and receives.
pub(super) fn start<M>(qp: &mut Qp<M>, context: &mut QpContext) -> Result {
    [State::Init, State::ReadyToReceive, State::ReadyToSend]
        .into_iter()
        .try_for_each(|next| qp.modify((qp.state(), next), context, false))
}
