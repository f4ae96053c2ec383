// SPDX-License-Identifier: GPL-2.0

//! The running card, which has one owner.

use super::{
    adapter::Adapter,
    chip::{Health, RegisterDump},
    commands::{PastCommand, Undo},
    debugfs::DebugFiles,
    events::{Chores, Clients, Dispatcher, Interrupts},
    failure::{Outcome, Step},
    hca::Hca,
    link_table::LinkTable,
    port::{Multicast, PortProtocols, PortSurvey, Sensor},
    resources::KernelUar,
    settings::{PerPort, PortType, Settings},
};
use crate::{
    hw::hca,
    kernel_ext::{pci::Function, work::Worker},
};
use kernel::{debugfs::Dir, prelude::*, sync::Arc};

/// A card that is up.
///
/// Dropping it stops the card, whoever still holds its [`Hca`] or an object: DMA and interrupts
/// end, lent memory comes back, and the chip is given up.
pub(crate) struct Card {
    hca: Arc<Hca>,
    first_capability_masks: PerPort<Option<u32>>,

    // In the order of teardown. The files are the only other holders of the two counted parts.
    debug_files: DebugFiles,
    sensor: Worker<Sensor>,
    _link_table: Arc<Option<LinkTable>>,
    _special_qps: Undo,
    _chores: Worker<Chores>,
    interrupts: Arc<Interrupts>,
    health: Worker<Health>,
    adapter: Adapter,
}

const ALLOCATING: &str = "allocating memory";

impl Card {
    /// Resets the card and brings it up. Out of line, to leave the stack to ib_core's clients.
    #[inline(never)]
    pub(crate) fn start(
        function: &Function,
        settings: &Settings,
        debug_root: &Dir,
        after_reset: &dyn Fn(),
    ) -> Outcome<KBox<Self>> {
        let (adapter, survey) = Adapter::open(function, settings, after_reset)?;
        let Adapter {
            facts, commands, ..
        } = &adapter;
        let kernel_uar = KernelUar::new(&adapter.allocators.uars, settings.kernel_blueflame)
            .step("mapping the kernel's UAR")?;
        let multicast = Multicast::new(commands, &facts.profile).step(ALLOCATING)?;
        let clients = Clients::new().step(ALLOCATING)?;
        let listeners = clients.clone();
        let health = Health::watch(commands.chip(), &facts.firmware, move || {
            listeners.report_death()
        })
        .step("mapping the error buffer")?;

        // Bound in this order so that, on failure too, chores end before the interrupts do.
        let (interrupts, chores) =
            start_events(&adapter, &multicast, &clients, settings).step("setting up interrupts")?;
        let place_special_qps = hca::place_special_qps(facts.profile.special_qp_base);
        let special_qps = commands
            .execute_guarded(place_special_qps, hca::remove_special_qps())
            .step("placing the special QPs")?;
        let link_table =
            LinkTable::new(commands, &facts.limits).step("setting up the link table")?;
        let link_table = Arc::new(link_table, GFP_KERNEL).step(ALLOCATING)?;

        let sensor = watch_ports(&adapter, &survey, &clients)?;
        let routers = interrupts.routers().step(ALLOCATING)?;
        let hca = Hca::new(
            &adapter,
            &survey,
            kernel_uar,
            multicast,
            routers,
            clients,
            settings.log_max_macs,
        )
        .step("setting up the ports")?;

        let card = Self {
            debug_files: DebugFiles::new(debug_root, &adapter, &interrupts, &link_table)
                .step(ALLOCATING)?,
            hca,
            first_capability_masks: PerPort::default(),
            sensor,
            _link_table: link_table,
            _special_qps: special_qps,
            _chores: chores,
            interrupts,
            health,
            adapter,
        };
        let mut card = KBox::new(card, GFP_KERNEL).step(ALLOCATING)?;
        card.configure_ports(settings)?;
        Ok(card)
    }

    fn configure_ports(&mut self, settings: &Settings) -> Outcome {
        self.hca.ports().iter().try_for_each(|port| {
            let index = usize::from(port.number() - 1);
            port.configure(
                settings.ports[index].mtu,
                &mut self.first_capability_masks[index],
            )
            .step("configuring the ports")
        })
    }

    /// Ends the present [`Hca`]. Returns whether the card lives and has nothing left of its
    /// clients, as [`Self::change_ports`] needs.
    pub(crate) fn release(&self) -> bool {
        let mut ports = self.hca.ethernet_ports().iter();
        ports.all(|port| port.forbid_service_tags().is_ok())
            && self.hca.admission.close()
            && self.check_health()
    }

    /// Sets the ports of a released card up anew, for another [`Hca`]. After a failure, drop it.
    #[inline(never)]
    pub(crate) fn change_ports(&mut self, settings: &Settings) -> Outcome {
        let (adapter, old) = (&self.adapter, &self.hca);
        let survey = PortSurvey::take(&adapter.commands, old.capabilities(), &settings.ports)
            .step("querying the ports")?;
        self.sensor = watch_ports(adapter, &survey, &old.clients)?;
        self.hca = Hca::new(
            adapter,
            &survey,
            old.kernel_uar.clone(),
            old.multicast.clone(),
            self.interrupts.routers().step(ALLOCATING)?,
            old.clients.clone(),
            settings.log_max_macs,
        )
        .step("setting up the ports")?;
        self.configure_ports(settings)
    }

    pub(crate) fn hca(&self) -> &Arc<Hca> {
        &self.hca
    }

    /// For the clients' files, which must go before the card does.
    pub(crate) fn debug_directory(&self) -> &Dir {
        self.debug_files.directory()
    }

    /// Ends the bring-up, whose failures are reported by its caller. Later ones are logged here.
    pub(crate) fn announce(&self) {
        let hca = &self.hca;
        hca.chip.start_logging();
        dev_info!(
            hca.pci(),
            "firmware {}, {} of {} ports, {}, {} MiB registrable\n",
            hca.firmware_version(),
            hca.ports().len() + hca.ethernet_ports().len(),
            hca.capabilities().ports(),
            &*self.interrupts,
            hca.allocators.mtt.registrable_bytes() >> 20
        );
    }

    /// What the next start should ask for, since a port senses nothing for a while after a reset.
    pub(crate) fn port_types(&self) -> PerPort<Option<PortType>> {
        self.sensor.types()
    }

    /// `None` if the card has no such port.
    pub(crate) fn port_protocols(&self, index: usize) -> Option<PortProtocols> {
        self.sensor.protocols(index)
    }

    /// For a port that can sense its type.
    pub(crate) fn set_sensing(&self, index: usize, senses: bool) {
        Sensor::set_sensing(&self.sensor, index, senses);
    }

    /// Whether a port has sensed another type than it has.
    pub(crate) fn has_new_port(&self) -> bool {
        self.sensor.has_new_port()
    }

    /// Resets the card at once, and tells the clients.
    pub(crate) fn kill(&self, reason: &str) {
        self.hca.kill(reason);
        self.health.check();
    }

    /// As firmware left it when it died. Zero after any other death.
    pub(crate) fn error_buffer(&self) -> impl Iterator<Item = u32> + '_ {
        self.health.last_words()
    }

    /// Whether a death is to leave a dump, if firmware allows one. That delays the reset.
    pub(crate) fn set_register_dump(&self, is_wanted: bool) {
        let offset = self.hca.capabilities().health_buffer();
        self.hca
            .chip
            .dump_at_death(if is_wanted { offset } else { 0 });
    }

    pub(crate) fn take_register_dump(&self) -> Option<RegisterDump> {
        self.hca.chip.take_dump()
    }

    /// Up to the card's death, the oldest first.
    pub(crate) fn last_commands(&self) -> impl Iterator<Item = PastCommand> + '_ {
        self.hca.commands.history()
    }

    /// Looks for a fault now. Returns whether the card lives. If not, every client has been told.
    pub(crate) fn check_health(&self) -> bool {
        self.health.check()
    }
}

impl Drop for Card {
    fn drop(&mut self) {
        // Firmware would refuse to close, or go on using the objects' memory. After the reset, the
        // closing commands of the fields have nothing left to do.
        if !self.hca.admission.close() {
            let chip = &self.hca.chip;
            chip.kill(fmt!("a consumer has not destroyed all of its objects"));
        }
    }
}

fn watch_ports(
    adapter: &Adapter,
    survey: &PortSurvey,
    clients: &Arc<Clients>,
) -> Outcome<Worker<Sensor>> {
    let listeners = clients.clone();
    Sensor::watch(&adapter.commands, survey, move || {
        listeners.report_sensed_port()
    })
    .step(ALLOCATING)
}

fn start_events(
    adapter: &Adapter,
    multicast: &Arc<Multicast>,
    clients: &Arc<Clients>,
    settings: &Settings,
) -> Outcome<(Arc<Interrupts>, Worker<Chores>)> {
    let chores = Chores::start(&adapter.commands, multicast)?;
    let dispatcher = Dispatcher::new(adapter, clients, &chores)?;
    let interrupts = Interrupts::new(adapter, &dispatcher, settings.max_msix_vectors)?;
    Ok((Arc::new(interrupts, GFP_KERNEL)?, chores))
}
