// SPDX-License-Identifier: GPL-2.0

//! The card as its clients see it.

use super::{
    adapter::{Adapter, Facts},
    admission::Admission,
    chip::Chip,
    clock::Clock,
    commands::Commands,
    events::{Client, Clients, Routers, Subscription},
    port::{Multicast, Port},
    resources::{
        Allocators, BlueFlame, KernelUar, Limits, Mtt, Number, ObjectKind, QueueBuffer, Uar,
    },
};
use crate::{
    hw::{
        capabilities::Capabilities,
        firmware::Version,
        hca::{self, Diagnostics},
    },
    kernel_ext::revoker::UntilRevoked,
};
use kernel::{pci, prelude::*, sync::Arc};

/// What clients make their objects from.
///
/// It does not keep the card running. Once that has been stopped, this and every object are inert:
/// nothing reaches the card, requests fail, and dropping them is safe.
pub(crate) struct Hca {
    pub(super) facts: Arc<Facts>,
    pub(super) chip: Arc<Chip>,
    pub(super) commands: Arc<Commands>,
    pub(super) allocators: Arc<Allocators>,
    pub(super) admission: Arc<Admission>,
    pub(super) kernel_uar: Arc<KernelUar>,
    pub(super) multicast: Arc<Multicast>,
    pub(super) routers: Routers,
    clients: Arc<Clients>,
    clock: Arc<Clock>,
    ports: KVec<Arc<Port>>,
}

impl Hca {
    pub(super) fn new(
        adapter: &Adapter,
        kernel_uar: Arc<KernelUar>,
        multicast: Arc<Multicast>,
        routers: Routers,
        clients: Arc<Clients>,
    ) -> Result<Arc<Self>> {
        let Adapter {
            facts,
            clock,
            commands,
            ..
        } = adapter;
        let admission = Admission::new()?;
        let mut ports = KVec::new();
        for (number, sizes) in (1..).zip(&facts.ports.infiniband) {
            let capabilities = &facts.capabilities;
            let port = Port::new(number, *sizes, capabilities, commands, &admission, clock)?;
            ports.push(port, GFP_KERNEL)?;
        }
        let hca = Self {
            facts: facts.clone(),
            chip: commands.chip().clone(),
            commands: commands.clone(),
            allocators: adapter.allocators.clone(),
            admission,
            kernel_uar,
            multicast,
            routers,
            clients,
            clock: clock.clone(),
            ports,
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

    pub(crate) fn firmware_version(&self) -> Version {
        self.facts.firmware.version()
    }

    /// Padded with NULs.
    pub(crate) fn board_id(&self) -> [u8; 64] {
        self.facts.board.board_id()
    }

    /// Whether firmware answers the subnet manager itself, so that the driver sees none of its Sets.
    pub(crate) fn is_secure_host(&self) -> bool {
        self.facts.secure_host
    }

    pub(crate) fn clock(&self) -> &Clock {
        &self.clock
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

    /// The InfiniBand ports, which are numbered from 1.
    pub(crate) fn ports(&self) -> &[Arc<Port>] {
        &self.ports
    }

    pub(crate) fn port(&self, number: u32) -> Result<&Arc<Port>> {
        let index = number.checked_sub(1).ok_or(EINVAL)?;
        self.ports.get(index as usize).ok_or(EINVAL)
    }

    /// Whether the card has died or been stopped, and has let go of all memory. Never sleeps.
    #[inline]
    pub(crate) fn is_dead(&self) -> bool {
        self.chip.is_dead()
    }

    /// Tells `client` of port changes and of the card's death, even if that is past.
    pub(crate) fn subscribe(&self, client: Arc<dyn Client>) -> Result<Subscription> {
        self.clients.subscribe(client)
    }

    /// For memory that a client lends to the card: stopping the card drops it, whoever holds it.
    pub(crate) fn until_stopped<T: Send + Sync>(&self, memory: T) -> Result<UntilRevoked<T>> {
        self.chip.until_stopped(memory)
    }

    pub(super) fn alloc_number(&self, kind: ObjectKind) -> Result<Number> {
        let ticket = self.admission.admit()?;
        self.allocators.numbers.allocate(kind, ticket)
    }

    pub(crate) fn alloc_pd(&self) -> Result<Number> {
        self.alloc_number(ObjectKind::Pd)
    }

    pub(crate) fn alloc_xrcd(&self) -> Result<Number> {
        self.alloc_number(ObjectKind::Xrcd)
    }

    pub(crate) fn alloc_mtt(&self, pages: usize) -> Result<Mtt> {
        let ticket = self.admission.admit()?;
        self.allocators.mtt.allocate(pages, Some(ticket))
    }

    pub(crate) fn alloc_uar(&self) -> Result<Uar> {
        Uar::allocate(&self.allocators.uars)
    }

    /// The ring of a kernel queue, and its doorbell record if it needs one.
    pub(crate) fn alloc_queue(&self, size: usize, with_record: bool) -> Result<QueueBuffer> {
        let ticket = self.admission.admit()?;
        self.allocators.ring(size, with_record, ticket)
    }

    /// Tells firmware the node's description, so that it can send the subnet manager a trap.
    pub(crate) fn set_node_description(&self, description: &[u8; 64]) -> Result {
        let _ticket = self.admission.admit()?;
        let command = hca::set_node_description(description);
        Ok(self.commands.execute(command)?)
    }

    /// The transport error counters of `port`, or of the whole card for port 0.
    pub(crate) fn diagnostics(&self, port: u8) -> Result<Diagnostics> {
        let _ticket = self.admission.admit()?;
        Ok(self.commands.execute(hca::query_diagnostics(port))?)
    }
}
