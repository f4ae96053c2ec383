// SPDX-License-Identifier: GPL-2.0

//! Starts and stops the card of one PCI function, and starts it anew when it has died.

#![forbid(unsafe_code)]

mod devlink;
mod port_files;
mod port_types;
mod probe_order;
mod snapshots;

pub(crate) use self::probe_order::ProbeOrder;
use self::snapshots::Snapshots;
use crate::{
    device::{Card, Client, Outcome, PerPort, PortType, Settings, Step, Subscription, MAX_PORTS},
    ethernet::EthernetClient,
    kernel_ext::{
        devlink::{Devlink, Registration},
        pci::Function,
        work::{shielded_from_signals, Handle, Job, Worker},
    },
    parameters,
    verbs::VerbsClient,
};
use kernel::{
    debugfs::Dir,
    module::this_module,
    prelude::*,
    static_lock_class,
    sync::{new_mutex, Arc, Mutex},
};

/// A card in service, in the order of teardown: its clients stop, and then it does.
struct Service {
    /// `None` while no port can do InfiniBand or RoCE.
    verbs: Option<VerbsClient>,
    _recovery: Subscription,
    card: KBox<Card>,
    death_is_reported: bool,
}

struct CardState {
    service: Option<Service>,
    /// Its interfaces stay while the card is restarted.
    ethernet: EthernetClient,
    /// The owner's, with the types that the ports had last.
    settings: Settings,
    /// Only for devlink to show.
    wants_4k_uars: bool,
    wants_snapshots: bool,
    snapshots: Snapshots,
    /// The type that a port could not take without the other.
    refused_types: PerPort<Option<PortType>>,
    /// The PCI core has had the card stopped, so only that may start it.
    is_held: bool,
}

impl CardState {
    fn card(&self) -> Option<&Card> {
        self.service.as_ref().map(|service| &*service.card)
    }

    /// Hands the card over, and notes the types of its ports for the next start.
    fn stop_clients(&mut self) -> Option<KBox<Card>> {
        let service = self.service.take()?;
        drop(service.verbs);
        self.ethernet.detach();
        // Nobody would collect a later one.
        service.card.set_register_dump(false);
        self.snapshots.collect(&service.card);
        for (port, kind) in self
            .settings
            .ports
            .iter_mut()
            .zip(service.card.port_types())
        {
            port.kind = kind;
        }
        Some(service.card)
    }

    fn stop(&mut self) {
        self.stop_clients();
    }
}

/// A PCI function, from its probe to its unbinding.
#[pin_data]
struct Supervised {
    #[pin]
    state: Mutex<CardState>,
    devlink: Devlink,
    debug_root: Dir,
    function: Function,
}

impl Client for Handle<Supervised> {
    fn port_sensed(&self) {
        self.schedule(0);
    }

    fn card_died(&self) {
        self.schedule(0);
    }
}

impl Supervised {
    fn bring_up(
        this: &Handle<Self>,
        state: &mut CardState,
        after_reset: &dyn Fn(),
    ) -> Outcome<Service> {
        let settings = Settings {
            debug: parameters::settings().debug,
            ..state.settings
        };
        Self::serve(
            this,
            state,
            Card::start(&this.function, &settings, &this.debug_root, after_reset)?,
        )
    }

    /// Starts the clients.
    fn serve(this: &Handle<Self>, state: &mut CardState, card: KBox<Card>) -> Outcome<Service> {
        let recovery = Arc::new(this.clone(), GFP_KERNEL).step("allocating memory")?;
        let recovery = card.hca().subscribe(recovery).step("allocating memory")?;
        let (module, function) = (this_module::<crate::HcaModule>(), &this.function);
        let (ethernet, options) = (&mut state.ethernet, parameters::ethernet_options());
        let attached = ethernet.attach(module, function, &this.devlink, card.hca(), &options);
        let verbs = attached.and_then(|()| this.start_verbs(&card, ethernet));
        let verbs = verbs.inspect_err(|_| ethernet.detach())?;
        card.announce();
        card.set_register_dump(state.wants_snapshots);
        Ok(Service {
            verbs,
            _recovery: recovery,
            card,
            death_is_reported: false,
        })
    }

    /// A failure of RoCE alone does not cost the owner the network.
    fn start_verbs(&self, card: &Card, ethernet: &EthernetClient) -> Outcome<Option<VerbsClient>> {
        let (module, hca) = (this_module::<crate::HcaModule>(), card.hca());
        match VerbsClient::start(module, &self.function, card, &|port| {
            ethernet.net_device(port)
        }) {
            Ok(Some(mut verbs)) => {
                verbs
                    .show_ports(hca, &self.devlink)
                    .step("showing the ports in devlink")?;
                Ok(Some(verbs))
            }
            Err(failure) if hca.ports().is_empty() && !hca.is_dead() => {
                dev_warn!(self.function, "going on without RoCE: {}\n", failure);
                Ok(None)
            }
            outcome => outcome,
        }
    }

    /// Starts a card that is stopped.
    fn start(this: &Handle<Self>, state: &mut CardState, occasion: &str) -> Result {
        // The job waits for the lock, and then tells devlink how this has ended.
        this.schedule(0);
        if state.service.is_some() {
            return Ok(());
        }
        let service = Self::bring_up(this, state, &|| ());
        this.adopt(state, service, occasion)
    }

    /// Takes the service, or logs why `occasion` has failed.
    fn adopt(&self, state: &mut CardState, service: Outcome<Service>, occasion: &str) -> Result {
        state.service = Some(service.inspect_err(|failure| {
            dev_err!(self.function, "{} failed: {}\n", occasion, failure);
        })?);
        Ok(())
    }

    /// Stops the card and starts it anew, unless the PCI core is about to.
    fn restart(this: &Handle<Self>, state: &mut CardState, occasion: &str) -> Result {
        state.stop();
        // The PCI core takes it from here: it resets the slot, or removes the device.
        if this.function.is_offline() {
            return Ok(());
        }
        Self::start(this, state, occasion)
    }

    /// Restarts a card that is dead or stopped.
    fn revive(this: &Handle<Self>, occasion: &str) -> Result {
        let mut state = this.state.lock();
        match state.card() {
            _ if state.is_held => Err(EBUSY),
            Some(card) if card.check_health() => Ok(()),
            _ => {
                Self::restart(this, &mut state, occasion)?;
                state.card().map(drop).ok_or(ENODEV)
            }
        }
    }

    fn report_stopped(&self) {
        dev_err!(
            self.function,
            "the card stays stopped; bind the driver again to restart it\n"
        );
    }
}

impl Job for Supervised {
    fn run(this: &Handle<Self>) {
        let mut state = this.state.lock();
        let is_held = state.is_held;
        let Some(Service {
            card,
            death_is_reported,
            ..
        }) = &mut state.service
        else {
            if !is_held {
                this.devlink.report_health(false);
            }
            return;
        };
        // The check also waits until the other clients have heard of a death.
        if !card.check_health() {
            if core::mem::replace(death_is_reported, true) {
                return;
            }
            state
                .card()
                .into_iter()
                .for_each(|card| state.snapshots.collect(card));
            drop(state);
            this.devlink.report_error(c"fatal error");
            let state = this.state.lock();
            let is_down = state.card().is_none_or(|card| card.hca().is_dead());
            if is_down && !state.is_held && !this.function.is_offline() {
                this.report_stopped();
            }
        } else if card.has_new_port() {
            dev_info!(this.function, "a port has sensed another type\n");
            Self::follow_cables(this, &mut state);
        } else {
            this.devlink.report_health(true);
        }
    }
}

/// In the order of teardown: the job uses the registration.
pub(crate) struct Supervisor {
    worker: Worker<Supervised>,
    _devlink: Registration<Handle<Supervised>>,
    port_count: usize,
}

impl Supervisor {
    pub(crate) fn probe(function: Function, debug_root: &Dir, order: &ProbeOrder) -> Result<Self> {
        let place = order.join(&function)?;
        let (mut worker, mut port_count) = (None, 0);
        let supervise = |devlink: Devlink| {
            let function = function.clone();
            let state = CardState {
                service: None,
                ethernet: EthernetClient::default(),
                settings: parameters::settings(),
                wants_4k_uars: parameters::wants_4k_uars(),
                wants_snapshots: false,
                snapshots: Snapshots::new(&devlink, &function)?,
                refused_types: PerPort::default(),
                is_held: false,
            };
            let supervised = try_pin_init!(Supervised {
                state <- new_mutex!(state),
                devlink,
                debug_root: debug_root.clone(),
                function,
            });
            let new = Worker::new(supervised, c"rust_hca_recovery", static_lock_class!())?;
            Ok(Handle::clone(worker.insert(new)))
        };
        let start = |this: &Handle<Supervised>| {
            let mut state = this.state.lock();
            let service = Supervised::bring_up(this, &mut state, &|| place.wait_for_turn());
            this.adopt(&mut state, service, "probe")?;
            port_count = state
                .card()
                .map_or(0, |card| card.hca().capabilities().ports().into());
            Ok(port_count)
        };
        let devlink = Registration::new(&function, MAX_PORTS.into(), supervise, start)?;
        function.log_link_status();
        Ok(Self {
            worker: worker.ok_or(ENODEV)?,
            _devlink: devlink,
            port_count,
        })
    }

    pub(crate) fn start(&self) -> Result {
        let worker = &*self.worker;
        shielded_from_signals(|| {
            let mut state = worker.state.lock();
            state.is_held = false;
            Supervised::start(worker, &mut state, "restart")
        })
    }

    pub(crate) fn stop(&self) {
        self.stop_after(|card| _ = card.check_health());
    }

    /// Stops a card that cannot be trusted to answer.
    pub(crate) fn abandon(&self) {
        self.stop_after(|card| card.kill("PCI error"));
    }

    fn stop_after(&self, prepare: impl Fn(&Card)) {
        let mut state = self.worker.state.lock();
        state.card().into_iter().for_each(prepare);
        state.stop();
        state.is_held = true;
    }
}
