// SPDX-License-Identifier: GPL-2.0

//! Keeps a receive ring full, and hands its frames on.

use super::{
    parts::{start, Alarm, Site},
    report::{Report, ReportSettings},
    xdp_send::{XdpSender, XdpWriter},
};
use crate::{
    device::{
        queues::{Cq, CqRing, Qp, ReceiveRing, RingLayout},
        Number, QueueBuffer, RingMemory,
    },
    ethernet::{
        config::{Delay, ETHERNET_HEADER, FCS_SIZE},
        counters::ReceiveCounters,
        traffic::TEST_PAYLOAD,
    },
    hw::{
        cq::{syndrome, Cqe},
        layout::Fit,
        wqe::{Data, CHUNK},
    },
    kernel_ext::{
        hint::cold_path,
        net::{Fate, Receive, ReceiveSetup, Receiving, Stock, Trigger},
        ordering::InlineAtomic,
        revoker::ReadSide,
        ring_index::RingIndex,
    },
};
use kernel::{
    prelude::*,
    sync::{atomic::Atomic, rcu, Arc},
};

/// A refill has a fixed cost, so it waits until so many entries have been used.
const REFILL_BATCH: u32 = 16;

/// The poll's view of a ring, which completes in order.
pub(in crate::ethernet) struct Progress {
    /// The next entry to post.
    head: RingIndex,
    /// The next entry to complete.
    tail: RingIndex,
    /// The QP is in the error state, and would only flush what is posted.
    has_failed: bool,
    xdp: Option<XdpWriter>,
}

pub(in crate::ethernet) struct ReceiveQueue {
    qp: Qp<QueueBuffer>,
    cq: Cq<CqRing>,
    ring: ReceiveRing,
    xdp: Option<KBox<XdpSender>>,
    frame_size: u32,
    /// The bytes of FCS that the card writes and the stack does not want.
    trailer: u32,
    /// Of the self-test's frame, in a completion.
    test_length: u32,
    settings: ReportSettings,
    /// The last refill found no memory. An empty ring makes no interrupt that would bring another.
    is_starved: Atomic<bool>,
    counters: Arc<ReceiveCounters>,
    alarm: Arc<dyn Alarm>,
}

impl ReceiveQueue {
    pub(in crate::ethernet) fn setup(site: &Site<'_>, index: u32) -> ReceiveSetup {
        ReceiveSetup {
            index,
            entries: site.shape.receive_entries,
            frame_size: site.shape.frame_size(),
            runs_xdp: site.shape.runs_xdp,
            outbox: XdpSender::limits(site),
            interrupt: site.hca.interrupt_number(index),
        }
    }

    pub(in crate::ethernet) fn new(
        site: &Site<'_>,
        (index, number): (u32, Number),
        trigger: Trigger,
        stock: Stock<'_>,
    ) -> Result<KBox<(Self, Progress)>> {
        let xdp = (site.shape.runs_xdp || stock.is_of_socket())
            .then(|| XdpSender::new(site, index, trigger.clone()))
            .transpose()?;
        Self::with_sender(site, (index, number), trigger, xdp, stock)
    }

    #[inline(never)] // For the stack.
    fn with_sender(
        site: &Site<'_>,
        (index, number): (u32, Number),
        trigger: Trigger,
        xdp: Option<(KBox<XdpSender>, XdpWriter)>,
        mut stock: Stock<'_>,
    ) -> Result<KBox<(Self, Progress)>> {
        let Site { shape, facts, .. } = site;
        let (entries, (xdp, xdp_writer)) = (shape.receive_entries, xdp.unzip());
        let delay = site.traffic.moderation.lock().for_receiving(0);
        let cq = site.open_cq(index, entries, shape.timestamping.receive, delay, trigger)?;
        let mut unused = RingLayout::opaque(1, CHUNK.ilog2());
        let mut layout = RingLayout::receive(entries, stock.rooms().len() as u32, 0);
        RingLayout::share_buffer(&mut unused, &mut layout);
        let memory = site.hca.alloc_queue(unused.size() + layout.size())?;
        let (log_entries, log_stride) = layout.geometry();
        let mut context = site.context(memory.site(), cq.number(), true)?;
        context
            .set_log_receive_entries(log_entries.fit()?)
            .set_log_receive_stride(log_stride.fit()?)
            .set_keep_fcs(facts.card.keeps_fcs());
        if facts.offloads_vxlan {
            context.receive_tunnels();
        }

        let fcs_if = |is_there| if is_there { FCS_SIZE } else { 0 };
        let mut queue = Self {
            counters: site.traffic.counters.receive.of(index)?,
            qp: site.new_qp(number, memory)?,
            cq,
            ring: ReceiveRing(layout),
            xdp,
            frame_size: shape.frame_size(),
            trailer: fcs_if(facts.card.keeps_fcs() && !shape.offloads.keep_fcs),
            test_length: ETHERNET_HEADER
                + TEST_PAYLOAD.len() as u32
                + fcs_if(facts.card.keeps_fcs()),
            settings: ReportSettings::new(site),
            is_starved: Atomic::new(false),
            alarm: site.alarm.clone(),
        };
        let head = queue.prepare_ring(&mut stock, site.domain.key())?;
        start(&mut queue.qp, &mut context)?;
        let progress = Progress {
            head,
            tail: RingIndex::first(entries),
            has_failed: false,
            xdp: xdp_writer,
        };
        Ok(KBox::new((queue, progress), GFP_KERNEL)?)
    }

    /// Writes all of each descriptor, of which only the addresses ever change, and returns how far
    /// they are posted. A socket's queue starts empty.
    fn prepare_ring(&self, stock: &mut Stock<'_>, key: u32) -> Result<RingIndex> {
        let (buffer, entries) = (self.qp.memory(), self.ring.0.entries);
        let first = RingIndex::first(entries);
        let mut pieces = KVec::new();
        for room in stock.rooms() {
            pieces.push(*Data::default().set_length(room).set_key(key), GFP_KERNEL)?;
        }
        for index in (0..entries).map(|distance| first.plus(distance)) {
            let slot = index.slot(entries);
            let note = |_, part: usize, address| _ = pieces[part].set_address(address);
            if !stock.is_of_socket() && stock.fill(slot..slot + 1, note) == 0 {
                return Err(ENOMEM);
            }
            let guard = rcu::read_lock();
            let memory = buffer.memory(ReadSide::new(&guard))?;
            self.ring.write(memory, index, pieces.iter().copied())?;
        }
        let head = first.plus(if stock.is_of_socket() { 0 } else { entries });
        let guard = rcu::read_lock();
        let memory = buffer.memory(ReadSide::new(&guard))?;
        self.ring.block_sends(memory);
        self.ring.publish(memory, head);
        Ok(head)
    }

    pub(in crate::ethernet) fn qp_number(&self) -> u32 {
        self.qp.number()
    }

    pub(super) fn cq_number(&self) -> u32 {
        self.cq.number()
    }

    pub(in crate::ethernet) fn is_starved(&self) -> bool {
        self.is_starved.load_acquire()
    }

    pub(in crate::ethernet) fn moderate(&self, delay: Delay) -> Result {
        self.cq.moderate(delay.frames, delay.microseconds)
    }

    /// For the frames that this queue sends, if it sends any.
    pub(in crate::ethernet) fn moderate_sends(&self, delay: Delay) -> Result {
        let moderate = |xdp: &XdpSender| xdp.cq().moderate(delay.frames, delay.microseconds);
        self.xdp.as_deref().map_or(Ok(()), moderate)
    }

    /// Posts the entries that have completed, in order, for as long as there are buffers.
    #[inline(always)]
    fn refill(&self, progress: &mut Progress, memory: RingMemory<'_>, mut stock: Stock<'_>) {
        let (ring, entries) = (self.ring, self.ring.0.entries);
        let (mut head, end) = (progress.head, progress.tail.plus(entries));
        let vacancies = stock.vacancies();
        while stock.vacancies() != 0 {
            let first = head.slot(entries);
            let run = first
                ..first
                    .wrapping_add(end.since(head) as usize)
                    .min(entries as usize);
            match stock.fill(run, |entry, part, address| {
                ring.set_address(memory, RingIndex(entry as u32), part, address)
            }) {
                0 => break,
                count => head = head.plus(count as u32),
            }
        }
        let is_starved = stock.vacancies() != 0;
        if !is_starved {
            // The other entries have kept their buffers.
            head = end;
        }
        if !stock.is_of_socket() {
            self.counters
                .buffers
                .add(vacancies.wrapping_sub(stock.vacancies()) as u64);
            if is_starved {
                self.counters.buffer_failures.increment();
            }
        }
        self.is_starved.store_release(is_starved);
        if head != progress.head {
            progress.head = head;
            self.ring.publish(memory, head);
        }
    }

    #[cold]
    fn fail(&self, progress: &mut Progress) {
        progress.has_failed = true;
        self.alarm.raise("a receive queue has failed");
    }

    /// With nothing posted, nothing can complete.
    #[cold]
    fn check_for_strays(&self, progress: &mut Progress, reading: ReadSide<'_>) {
        let entries = self.ring.0.entries;
        if self.cq.memory().consume_up_to(reading, entries, |_| ()) != 0 {
            self.fail(progress);
        }
    }

    /// Takes the frame of the loopback self-test.
    #[cold]
    #[inline(always)]
    fn take_test_frame(&self, entry: usize, queue: &Receiving<'_>) -> bool {
        let is_it = self.settings.traffic.awaits_test_frame.load_acquire()
            && queue.peek(entry, ETHERNET_HEADER).as_ref() == Some(TEST_PAYLOAD);
        if is_it {
            self.settings.traffic.awaits_test_frame.store_release(false);
        }
        is_it
    }

    /// Returns the length of the frame in `entry`, if there is one to hand on.
    #[inline(always)]
    fn admit(
        &self,
        completion: &Cqe,
        entry: usize,
        progress: &mut Progress,
        queue: &Receiving<'_>,
    ) -> Option<u32> {
        let length = completion.length();
        match completion.opcode() {
            Cqe::ERROR if completion.syndrome() == syndrome::FLUSHED => self.fail(progress),
            Cqe::ERROR => self.counters.errors.increment(),
            // The port has counted it.
            _ if completion.bad_fcs() && !self.settings.offloads.accept_bad_fcs => (),
            _ if length > self.frame_size => self.counters.errors.increment(),
            _ if length == self.test_length && self.take_test_frame(entry, queue) => (),
            // Less than the trailer becomes too long for any buffers.
            _ => return Some(length.wrapping_sub(self.trailer)),
        }
        cold_path();
        None
    }

    /// Returns the length of the frame, if it counts as received.
    #[inline(always)]
    fn complete<const WITH_XDP: bool>(
        &self,
        completion: &Cqe,
        progress: &mut Progress,
        queue: &mut Receiving<'_>,
    ) -> Option<u32> {
        let entry = progress.tail.slot(self.ring.0.entries);
        progress.tail = progress.tail.plus(1);
        let Some(length) = self.admit(completion, entry, progress, queue) else {
            queue.skip(entry);
            return None;
        };
        let (settings, counters) = (&self.settings, &self.counters);
        let report = Report {
            completion,
            settings,
        };
        match queue.receive::<WITH_XDP>(entry, length, report) {
            Fate::PassedChecked => counters.verified.increment(),
            Fate::PassedUnchecked => counters.unchecked.increment(),
            Fate::Dropped => counters.xdp_drops.increment(),
            Fate::Redirected => counters.xdp_redirects.increment(),
            Fate::NotRedirected => counters.xdp_redirect_failures.increment(),
            Fate::Returned => counters.xdp_returns.increment(),
            Fate::OutboxFull => counters.xdp_overflows.increment(),
            Fate::NoMemory => {
                cold_path();
                counters.dropped.increment();
                return None;
            }
            Fate::Invalid => {
                cold_path();
                counters.errors.increment();
                return None;
            }
        }
        Some(length)
    }
}

impl Receive for ReceiveQueue {
    type Reader = Progress;

    #[inline(always)]
    fn poll<const WITH_XDP: bool>(
        &self,
        progress: &mut Progress,
        queue: &mut Receiving<'_>,
        budget: u32,
    ) -> u32 {
        let (reading, counters) = (queue.reading(), &self.counters);
        if let (true, Some(sender), Some(writer)) = (WITH_XDP, &self.xdp, &mut progress.xdp) {
            sender.complete(writer, queue, &counters.sent);
        }

        let (cq, posted) = (self.cq.memory(), progress.head.since(progress.tail));
        let (mut refused, mut bytes) = (0u32, 0u32);
        let work = cq.consume_up_to(
            reading,
            budget.min(posted),
            #[inline(always)]
            |completion| match self.complete::<WITH_XDP>(&completion.read(), progress, queue) {
                Some(length) => bytes = bytes.wrapping_add(length),
                None => refused = refused.wrapping_add(1),
            },
        );
        if work == posted {
            self.check_for_strays(progress, reading);
        }
        let counters = &**counters;
        counters.packets.add(work.wrapping_sub(refused));
        counters.bytes.add(bytes);

        let used = progress.tail.plus(self.ring.0.entries).since(progress.head);
        // A socket may have few buffers, and a starved ring says whether it still is.
        if !WITH_XDP && used < REFILL_BATCH && !self.is_starved() {
            return work;
        }
        // The CQ is no larger than the ring, so it has had its entries back first.
        if let (false, Ok(memory)) = (progress.has_failed, self.qp.memory().memory(reading)) {
            self.refill(progress, memory, queue.stock());
            if progress.head == progress.tail {
                queue.report_empty_ring();
            }
        }
        // Last, since a socket's first frame may be answered at once.
        if let (true, Some(sender), Some(writer)) = (WITH_XDP, &self.xdp, &mut progress.xdp) {
            queue.collect_from_socket();
            sender.send(writer, queue, &counters.sent);
        }
        work
    }

    #[inline(always)]
    fn arm(&self, reading: ReadSide<'_>) {
        self.cq.arm(reading, self.cq.memory(), false);
        if let Some(sender) = &self.xdp {
            sender.arm(reading);
        }
    }

    #[inline]
    fn is_adaptive(&self) -> bool {
        self.settings.traffic.is_adaptive.load_acquire()
    }

    #[inline]
    fn totals(&self) -> (u64, u64) {
        (self.counters.packets.get(), self.counters.bytes.get())
    }

    fn adapt(&self, microseconds: u16) {
        let moderation = self.settings.traffic.moderation.lock();
        // A refusal has been logged, and the queue works on with the delay that it had.
        let _ = self.moderate(moderation.for_receiving(microseconds));
    }
}
