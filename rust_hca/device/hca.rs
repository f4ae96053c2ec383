// SPDX-License-Identifier: GPL-2.0

//! The card as its clients see it.

use super::{
    adapter::{Adapter, Facts},
    admission::Admission,
    chip::Chip,
    clock::{Clock, ClockRegister},
    commands::Commands,
    counter_set::CounterSets,
    events::{Client, Clients, Routers, Subscription},
    failure::Outcome,
    port::{EthernetPort, Link, Multicast, Port, PortSurvey, VxlanUse},
    resources::{
        Allocators, BlueFlame, FrameDoorbell, KernelUar, Limits, Mtt, Number, NumberSpace,
        ObjectKind, QpRange, QueueBuffer, SteeringMode, Uar,
    },
};
use crate::{
    hw::{
        capabilities::Capabilities,
        command::{Command, Reply},
        ethernet::roce::{self, DeviceSetup},
        firmware::{self, Version},
        hca::{self, Diagnostics},
        mad::{self, AttributeData, Mad},
        rule,
    },
    kernel_ext::revoker::UntilRevoked,
};
use kernel::{pci, prelude::*, str::BStr, sync::Arc};

/// What clients make their objects from.
///
/// It does not keep the card running. Once that has been stopped, this and every object are inert:
/// nothing reaches the card, requests fail, and dropping them is safe. After a change of the ports,
/// which needs all objects gone, it makes no more of them.
pub(crate) struct Hca {
    pub(super) facts: Arc<Facts>,
    pub(super) chip: Arc<Chip>,
    pub(super) commands: Arc<Commands>,
    pub(super) allocators: Arc<Allocators>,
    pub(super) admission: Arc<Admission>,
    pub(super) kernel_uar: Arc<KernelUar>,
    pub(super) multicast: Arc<Multicast>,
    pub(super) routers: Routers,
    pub(super) counter_sets: CounterSets,
    /// The numbers to which rules steer fastest, and static ones at all.
    steering_qps: Option<Arc<QpRange>>,
    pub(super) clients: Arc<Clients>,
    clock: Arc<Clock>,
    ports: KVec<Arc<Port>>,
    ethernet_ports: KVec<Arc<EthernetPort>>,
}

impl Hca {
    pub(super) fn new(
        adapter: &Adapter,
        survey: &PortSurvey,
        kernel_uar: Arc<KernelUar>,
        multicast: Arc<Multicast>,
        routers: Routers,
        clients: Arc<Clients>,
        log_max_macs: u8,
    ) -> Outcome<Arc<Self>> {
        let Adapter {
            facts,
            clock,
            commands,
            ..
        } = adapter;
        let admission = Admission::new(&adapter.allocators.uses)?;
        let link = |number| Link::new(number, commands, &admission, clock);
        let mut ports = KVec::new();
        for (number, sizes) in &survey.infiniband {
            let port = Port::new(link(*number)?, *sizes, &facts.capabilities)?;
            ports.push(port, GFP_KERNEL)?;
        }
        let (mut ethernet_ports, vxlan) = (KVec::new(), VxlanUse::shared()?);
        for (number, capabilities) in &survey.ethernet {
            let port = EthernetPort::new(
                link(*number)?,
                *capabilities,
                &facts.capabilities,
                log_max_macs,
                &vxlan,
            )?;
            ethernet_ports.push(port, GFP_KERNEL)?;
        }

        let steering_qps = facts.capabilities.steering_qps();
        let steering_qps = steering_qps
            .filter(|_| facts.profile.steering.has_rules())
            .map(|range| QpRange::fixed(adapter.allocators.numbers.of(ObjectKind::Qp), range));

        let hca = Self {
            steering_qps: steering_qps.transpose()?,
            facts: facts.clone(),
            chip: commands.chip().clone(),
            commands: commands.clone(),
            allocators: adapter.allocators.clone(),
            admission,
            kernel_uar,
            multicast,
            routers,
            counter_sets: CounterSets::new(&facts.capabilities)?,
            clients,
            clock: clock.clone(),
            ports,
            ethernet_ports,
        };
        Ok(Arc::new(hca, GFP_KERNEL)?)
    }

    /// For messages and ids.
    pub(crate) fn pci(&self) -> &pci::Device {
        self.chip.pci()
    }

    pub(crate) fn capabilities(&self) -> &Capabilities {
        &self.facts.capabilities
    }

    #[inline]
    pub(crate) fn limits(&self) -> &Limits {
        &self.facts.limits
    }

    pub(crate) fn steering(&self) -> SteeringMode {
        self.facts.profile.steering
    }

    /// Whether the card looks into VXLAN packets.
    pub(crate) fn offloads_vxlan(&self) -> bool {
        self.steering().has_rules() && self.capabilities().vxlan()
    }

    /// Whether VXLAN packets need a rule of their own: [`rule::Pattern::tunnels_to`].
    pub(crate) fn has_tunnel_rules(&self) -> bool {
        self.offloads_vxlan() && self.steering() != SteeringMode::StaticRules
    }

    pub(crate) fn firmware_version(&self) -> Version {
        self.facts.firmware.version()
    }

    /// Passes the board's id, which Mellanox calls its PSID, to `show`.
    pub(crate) fn with_board_id<R>(&self, show: impl FnOnce(&BStr) -> R) -> R {
        let padded = self.facts.board.board_id();
        let id = padded.split(|byte| *byte == 0).next();
        show(BStr::from_bytes(id.unwrap_or_default()))
    }

    /// Whether firmware answers the subnet manager itself, so that the driver sees none of its Sets.
    pub(crate) fn is_secure_host(&self) -> bool {
        self.facts.secure_host
    }

    pub(crate) fn clock(&self) -> &Clock {
        &self.clock
    }

    pub(crate) fn map_clock(&self) -> Outcome<ClockRegister> {
        ClockRegister::map(&self.chip, &self.facts.firmware)
    }

    /// `None` if the card has no BlueFlame, or the host no write-combining.
    pub(crate) fn blueflame(&self) -> Option<BlueFlame> {
        self.allocators.uars.blueflame
    }

    /// The number by which contexts name the UAR of kernel queues.
    pub(crate) fn kernel_uar_index(&self) -> u32 {
        self.kernel_uar.index()
    }

    pub(crate) fn completion_vectors(&self) -> usize {
        self.routers.completions.len()
    }

    /// The host's number for the interrupt of a [`CqSetup::vector`](super::queues::CqSetup).
    pub(crate) fn interrupt_number(&self, vector: u32) -> Option<u32> {
        let numbers = &self.routers.interrupts;
        numbers
            .get((vector as usize).checked_rem(numbers.len())?)
            .copied()
    }

    pub(crate) fn ethernet_ports(&self) -> &[Arc<EthernetPort>] {
        &self.ethernet_ports
    }

    /// The InfiniBand ports.
    pub(crate) fn ports(&self) -> &[Arc<Port>] {
        &self.ports
    }

    pub(crate) fn port(&self, number: u32) -> Result<&Arc<Port>> {
        let has_number = |port: &&Arc<Port>| u32::from(port.number()) == number;
        self.ports.iter().find(has_number).ok_or(EINVAL)
    }

    /// Whether the card has died or been stopped, and has let go of all memory. Never sleeps.
    #[inline]
    pub(crate) fn is_dead(&self) -> bool {
        self.chip.is_dead()
    }

    /// Resets the card, which can no longer be kept from an object that is about to go.
    pub(crate) fn kill(&self, reason: &str) {
        self.chip.kill(fmt!("{reason}"));
    }

    /// Tells `client` of port changes and of the card's death, even if that is past.
    pub(crate) fn subscribe(&self, client: Arc<dyn Client>) -> Result<Subscription> {
        self.clients.subscribe(client)
    }

    /// For memory that a client lends to the card: stopping the card drops it, whoever holds it.
    #[inline(always)]
    pub(crate) fn until_stopped<T: Send + Sync>(&self, memory: T) -> Result<UntilRevoked<T>> {
        self.chip.until_stopped(memory)
    }

    #[inline(always)]
    pub(super) fn alloc_number(&self, kind: ObjectKind) -> Result<Number> {
        self.allocators.numbers.of(kind).allocate(&self.admission)
    }

    fn qp_numbers(&self) -> &Arc<NumberSpace> {
        self.allocators.numbers.of(ObjectKind::Qp)
    }

    /// QP numbers in a row, aligned to the power of two that holds them, as RSS needs.
    pub(crate) fn alloc_qp_run(&self, count: u32) -> Result<KVec<Number>> {
        let is_aligned = |first| first % count.next_power_of_two() == 0;
        self.qp_numbers()
            .allocate_run(count, is_aligned, &self.admission)
    }

    /// The number of a QP that `sends` frames, or that frames are steered to, or both.
    ///
    /// In a BlueFlame copy of a descriptor, the number lies over the bits that ask for a VLAN tag,
    /// so those must be clear in a sender's.
    #[doc(alias("MLX4_RESERVE_ETH_BF_QP", "MLX4_RESERVE_A0_QP"))]
    pub(crate) fn alloc_frame_qp(&self, sends: bool, is_steered_to: bool) -> Result<Number> {
        #[doc(alias = "MLX4_BF_QP_SKIP_MASK")]
        const TAG_BITS: u32 = 0xc0;
        let suits = |number| !sends || number & TAG_BITS == 0;
        let preferred = self.steering_qps.as_ref().filter(|_| is_steered_to);
        if let Some(Ok(number)) = preferred.map(|range| range.take(suits, &self.admission)) {
            return Ok(number);
        }
        let mut run = self.qp_numbers().allocate_run(1, suits, &self.admission)?;
        run.pop().ok_or(ENOMEM)
    }

    /// Sets `count` numbers aside, aligned as RSS needs.
    pub(crate) fn reserve_qps(&self, count: u32) -> Result<Arc<QpRange>> {
        QpRange::reserve(self.qp_numbers(), count, count)
    }

    /// Sets numbers aside for QPs that get InfiniBand unicast only through rules.
    pub(crate) fn reserve_steered_datagram_qps(&self, count: u32) -> Outcome<Arc<QpRange>> {
        let numbers = QpRange::reserve(self.qp_numbers(), count, 1)?;
        self.execute(rule::steer_datagrams(numbers.range()))?;
        Ok(numbers)
    }

    /// The lowest number of `range` that is free.
    pub(crate) fn alloc_qp_from(&self, range: &Arc<QpRange>) -> Result<Number> {
        range.take(|_| true, &self.admission)
    }

    pub(crate) fn alloc_pd(&self) -> Result<Number> {
        self.alloc_number(ObjectKind::Pd)
    }

    pub(crate) fn alloc_xrcd(&self) -> Result<Number> {
        self.alloc_number(ObjectKind::Xrcd)
    }

    #[inline(always)]
    pub(crate) fn alloc_mtt(&self, pages: usize) -> Result<Mtt> {
        let ticket = self.admission.admit()?;
        self.allocators.mtt.allocate(pages, Some(ticket))
    }

    pub(crate) fn alloc_uar(&self) -> Result<Uar> {
        Uar::allocate(&self.allocators.uars)
    }

    /// For so many Ethernet send rings, with BlueFlame as far as the card has it.
    pub(crate) fn alloc_frame_doorbells(&self, count: u32) -> Result<KVec<FrameDoorbell>> {
        FrameDoorbell::allocate(&self.allocators.uars, &self.kernel_uar, count)
    }

    /// For an Ethernet send ring that has no use for BlueFlame.
    pub(crate) fn plain_frame_doorbell(&self) -> FrameDoorbell {
        FrameDoorbell::plain(&self.kernel_uar)
    }

    /// The ring of a kernel queue, and its doorbell record.
    pub(crate) fn alloc_queue(&self, size: usize) -> Result<QueueBuffer> {
        let ticket = self.admission.admit()?;
        self.allocators.ring(size, ticket)
    }

    pub(super) fn execute<R: Reply>(&self, command: Command<'_, R>) -> Outcome<R> {
        let _ticket = self.admission.admit()?;
        self.commands.execute(command)
    }

    /// An attribute of the whole node, which firmware has whatever the ports' types.
    pub(crate) fn query_node(&self, attribute: u16) -> Outcome<AttributeData> {
        let request = Mad::get(attribute, 0);
        Ok(self.execute(mad::process_local(1, &request))?.data())
    }

    /// Tells firmware the node's description, so that it can send the subnet manager a trap.
    pub(crate) fn set_node_description(&self, description: &[u8; 64]) -> Result {
        Ok(self.execute(hca::set_node_description(description))?)
    }

    /// From here on, the card keeps UDP packets for that port from the interfaces.
    pub(crate) fn claim_roce_udp_port(&self) -> Outcome {
        let mut setup = DeviceSetup::default();
        setup
            .set_changes_roce_port(true)
            .set_roce_port(roce::UDP_PORT);
        self.execute(roce::configure_device(&setup))
    }

    /// Succeeds if a command's completion comes, which it does by interrupt.
    pub(crate) fn test_interrupt(&self) -> Result {
        Ok(self.execute(firmware::nop())?)
    }

    pub(crate) fn test_registers(&self) -> Result {
        Ok(self.execute(firmware::check_health())?)
    }

    /// The transport error counters of `port`, or of the whole card for port 0.
    pub(crate) fn diagnostics(&self, port: u8) -> Result<Diagnostics> {
        Ok(self.execute(hca::query_diagnostics(port))?)
    }
}
