// SPDX-License-Identifier: GPL-2.0

//! The running card, as the verbs see it.

use super::{
    channel::Undo,
    events::{Chores, Dispatcher, EventSink, Interrupts},
    failure::{Outcome, Step},
    hca::Hca,
    health::{DeathHook, Health},
    identity::Identity,
    limits::Limits,
    link_table::LinkTable,
    mtt::Mtt,
    multicast::Multicast,
    numbers::{Kind, Number},
    port::{Port, Ports},
    queue_buffer::QueueBuffer,
    regions::Claim,
    settings::Settings,
    uar::{BlueFlame, KernelUar, Uar},
};
use crate::{
    hw::{
        capabilities::Capabilities,
        command::{Command, Reply},
        hca,
        multicast::Gid,
        registers::Location,
    },
    kernel_ext::{
        dma::{DmaPool, DmaRecord},
        io::{BarRange, Uncached},
        pci::Function,
        work::Worker,
    },
};
use kernel::{page::PAGE_SIZE, prelude::*, sync::Arc};

/// A CQ's record has two words, and any other has one.
const DOORBELL_RECORD_SIZE: usize = 8;

/// The words in host memory by which the card follows a kernel queue.
pub(crate) type DoorbellRecord = DmaRecord<DOORBELL_RECORD_SIZE>;

/// A card that is up. Failed probe, removal, shutdown and recovery are all the drop of this value.
pub(crate) struct Card {
    identity: Identity,
    clock_page: Option<Claim<Uncached>>,
    doorbell_records: Arc<DmaPool<DOORBELL_RECORD_SIZE>>,

    // In the order of teardown.
    _chores: Worker<Chores>,
    pub(super) link_table: Option<LinkTable>,
    _special_qps: Undo,
    pub(super) interrupts: Interrupts,
    health: Worker<Health>,
    multicast: Arc<Multicast>,
    pub(super) ports: Arc<Ports>,
    kernel_uar: KernelUar,
    pub(super) hca: Arc<Hca>,
}

impl Card {
    /// Resets the card and brings it up.
    pub(crate) fn start(
        function: &Function,
        settings: &Settings,
        on_death: DeathHook,
    ) -> Outcome<Arc<Self>> {
        let hca = Hca::start(function, settings)?;
        let channel = &hca.channel;
        let kernel_uar =
            KernelUar::new(&hca, settings.kernel_blueflame).step("mapping the kernel's UAR")?;
        let clock_page = claim_clock_page(&hca).step("mapping the clock")?;
        let doorbell_records =
            DmaPool::new(function, c"rust_hca_doorbells").step("allocating memory")?;
        let ports = Ports::new(&hca).step("allocating memory")?;
        let multicast = Multicast::new(&hca).step("allocating memory")?;
        let health = Health::watch(&hca, on_death).step("mapping the error buffer")?;

        // Bound in this order so that, on failure too, chores end before the interrupts do.
        let (interrupts, chores) =
            start_events(&hca, &ports, &multicast, settings).step("setting up interrupts")?;
        let place_special_qps = hca::place_special_qps(hca.profile.special_qp_base);
        let special_qps = channel
            .execute_guarded(place_special_qps, hca::remove_special_qps())
            .step("placing the special QPs")?;
        let link_table = LinkTable::new(&hca).step("setting up the link table")?;

        ports
            .iter()
            .try_for_each(Port::configure)
            .step("configuring the ports")?;
        let identity = Identity::read(&hca, &ports).step("reading the node's identity")?;
        ports
            .iter()
            .try_for_each(Port::read_lanes)
            .step("configuring the ports")?;

        let card = Self {
            identity,
            clock_page,
            doorbell_records,
            _chores: chores,
            link_table,
            _special_qps: special_qps,
            interrupts,
            health,
            multicast,
            ports,
            kernel_uar,
            hca,
        };
        Arc::new(card, GFP_KERNEL).step("allocating memory")
    }

    /// Ends the bring-up, whose failures are reported by its caller. Later ones are logged here.
    pub(crate) fn announce(&self) {
        self.hca.channel.log_failures();
        dev_info!(
            self.function(),
            "firmware {}, {} of {} ports, {}, {} MiB registrable\n",
            self.identity.firmware,
            self.port_count(),
            self.capabilities().ports(),
            self.interrupts,
            self.hca.mtt.registrable_bytes() >> 20
        );
    }

    pub(crate) fn function(&self) -> &Function {
        self.hca.channel.function()
    }

    pub(crate) fn capabilities(&self) -> &Capabilities {
        &self.hca.capabilities
    }

    #[inline]
    pub(crate) fn limits(&self) -> &Limits {
        &self.hca.limits
    }

    pub(crate) fn identity(&self) -> &Identity {
        &self.identity
    }

    /// Runs a command. Signals do not interrupt the wait.
    pub(crate) fn execute<R: Reply>(&self, command: Command<'_, R>) -> Result<R> {
        Ok(self.hca.channel.execute(command)?)
    }

    /// Runs `command`, and returns a guard that runs the closing command `undo`.
    pub(crate) fn execute_guarded(
        &self,
        command: Command<'_>,
        undo: Command<'static>,
    ) -> Result<Undo> {
        Ok(self.hca.channel.execute_guarded(command, undo)?)
    }

    /// Runs a closing command whose caller can do nothing about a refusal.
    pub(crate) fn close(&self, command: Command<'_>) {
        self.hca.channel.close(command);
    }

    /// Whether the card has been stopped, and has let go of all memory. Never sleeps.
    #[inline]
    pub(crate) fn is_dead(&self) -> bool {
        self.hca.channel.is_dead()
    }

    /// Stops the card at once, and tells the sink.
    pub(crate) fn kill(&self, reason: &str) {
        self.hca.channel.kill(fmt!("{reason}"));
        self.health.report();
    }

    /// Looks for a fault now, so that what follows does not wait for a card that is gone.
    pub(crate) fn check_health(&self) {
        self.health.check();
        self.health.report();
    }

    /// Sends the card's events to `sink`, in place of any other.
    pub(crate) fn subscribe(self: &Arc<Self>, sink: Arc<dyn EventSink>) -> Subscription {
        self.set_sink(Some(&sink));
        Subscription(self.clone())
    }

    fn set_sink(&self, sink: Option<&Arc<dyn EventSink>>) {
        self.interrupts.set_sink(sink);
        self.health.set_sink(sink);
    }

    pub(crate) fn completion_vectors(&self) -> u32 {
        self.interrupts.completion_queues().len() as u32
    }

    /// The event queue of a completion vector.
    pub(crate) fn completion_eq(&self, vector: u32) -> Option<u32> {
        self.interrupts.completion_queues().nth(vector as usize)
    }

    pub(crate) fn port_count(&self) -> u32 {
        self.ports.iter().len() as u32
    }

    #[inline]
    pub(crate) fn port(&self, number: u32) -> Result<&Port> {
        self.ports.get(number).ok_or(EINVAL)
    }

    pub(crate) fn alloc_number(&self, kind: Kind) -> Result<Number> {
        Number::allocate(&self.hca, kind)
    }

    /// The number of a port's QP0 or, with `gsi`, its QP1.
    pub(crate) fn special_qp(&self, port: u32, gsi: bool) -> Result<Number> {
        Number::special_qp(&self.hca, self.port(port)?.number(), gsi)
    }

    pub(crate) fn alloc_mtt(&self, pages: usize) -> Result<Mtt> {
        Mtt::allocate(&self.hca, pages)
    }

    /// A ring of at most `contiguous_up_to` bytes is one large page, if such a block is free.
    pub(crate) fn alloc_queue(&self, size: usize, contiguous_up_to: usize) -> Result<QueueBuffer> {
        QueueBuffer::new(&self.hca, size, contiguous_up_to)
    }

    pub(crate) fn alloc_doorbell_record(&self) -> Result<DoorbellRecord> {
        self.doorbell_records.alloc()
    }

    pub(crate) fn alloc_uar(&self) -> Result<Uar> {
        Uar::allocate(&self.hca)
    }

    #[inline]
    pub(crate) fn kernel_uar(&self) -> &KernelUar {
        &self.kernel_uar
    }

    /// `None` if the card has no BlueFlame, or the host no write-combining.
    pub(crate) fn blueflame(&self) -> Option<BlueFlame> {
        self.hca.uars.blueflame
    }

    /// The frequency of the timestamp clock: zero if there is none.
    pub(crate) fn clock_khz(&self) -> u32 {
        self.hca.clock_khz()
    }

    /// The page in which a process may read the clock, and the clock's offset in it.
    pub(crate) fn clock(&self) -> Option<(&BarRange<Uncached>, usize)> {
        let offset = self.hca.firmware.clock().offset as usize % PAGE_SIZE;
        Some((self.clock_page.as_deref()?, offset))
    }

    pub(crate) fn attach_multicast(&self, gid: &Gid, qp: u32, block_loopback: bool) -> Result {
        self.multicast.attach(gid, qp, block_loopback)
    }

    pub(crate) fn detach_multicast(&self, gid: &Gid, qp: u32) -> Result {
        self.multicast.detach(gid, qp)
    }
}

fn claim_clock_page(hca: &Hca) -> Outcome<Option<Claim<Uncached>>> {
    let clock = hca.firmware.clock();
    let page = Location {
        offset: clock.offset & !(PAGE_SIZE as u64 - 1),
        size: PAGE_SIZE,
        ..clock
    };
    let claim = || hca.channel.regions().claim("clock", page);
    hca.capabilities.user_clock().then(claim).transpose()
}

fn start_events(
    hca: &Arc<Hca>,
    ports: &Arc<Ports>,
    multicast: &Arc<Multicast>,
    settings: &Settings,
) -> Outcome<(Interrupts, Worker<Chores>)> {
    let chores = Chores::start(hca, ports, multicast)?;
    let dispatcher = Dispatcher::new(&hca.channel, ports, &chores)?;
    Ok((
        Interrupts::new(hca, &dispatcher, settings.max_msix_vectors)?,
        chores,
    ))
}

/// Dropping it waits for the sink's running calls, and allows no more.
pub(crate) struct Subscription(Arc<Card>);

impl Drop for Subscription {
    fn drop(&mut self) {
        self.0.set_sink(None);
    }
}
