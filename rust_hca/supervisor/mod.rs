// SPDX-License-Identifier: GPL-2.0

//! Starts and stops the card of one PCI function, and starts it anew when it has died or
//! has sensed another type of port.

#![forbid(unsafe_code)]

mod port_files;

use crate::{
    device::{Card, Client, Outcome, PerPort, PortSettings, Settings, Step, Subscription},
    ethernet::EthernetClient,
    kernel_ext::{
        pci::Function,
        work::{shielded_from_signals, Handle, Job, Worker},
    },
    parameters,
    verbs::VerbsClient,
};
use core::mem;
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
    card: Card,
}

struct CardState {
    service: Option<Service>,
    /// Its interfaces stay while the card is restarted.
    ethernet: EthernetClient,
    /// The owner's, with the types that the card had last.
    ports: PerPort<PortSettings>,
}

impl CardState {
    fn card(&self) -> Option<&Card> {
        self.service.as_ref().map(|service| &service.card)
    }

    fn stop(&mut self) {
        if let Some(service) = self.service.take() {
            drop(service.verbs);
            self.ethernet.detach();
            for (port, kind) in self.ports.iter_mut().zip(service.card.port_types()) {
                port.kind = kind;
            }
        }
    }
}

/// A PCI function, from its probe to its unbinding.
#[pin_data]
struct Supervised {
    #[pin]
    state: Mutex<CardState>,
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
    fn bring_up(this: &Handle<Self>, state: &mut CardState) -> Outcome<Service> {
        let settings = Settings {
            ports: state.ports,
            ..parameters::settings()
        };
        let card = Card::start(&this.function, &settings, &this.debug_root)?;
        let recovery = Arc::new(this.clone(), GFP_KERNEL).step("allocating memory")?;
        let recovery = card.hca().subscribe(recovery).step("allocating memory")?;
        let (module, function) = (this_module::<crate::HcaModule>(), &this.function);
        let (ethernet, options) = (&mut state.ethernet, parameters::ethernet_options());
        let attached = ethernet.attach(module, function, card.hca(), &options);
        let verbs = attached.and_then(|()| Self::start_verbs(function, &card, ethernet));
        let verbs = verbs.inspect_err(|_| ethernet.detach())?;
        card.announce();
        Ok(Service {
            verbs,
            _recovery: recovery,
            card,
        })
    }

    /// A failure of RoCE alone does not cost the owner the network.
    fn start_verbs(
        function: &Function,
        card: &Card,
        ethernet: &EthernetClient,
    ) -> Outcome<Option<VerbsClient>> {
        let (module, hca) = (this_module::<crate::HcaModule>(), card.hca());
        match VerbsClient::start(module, function, card, &|port| ethernet.net_device(port)) {
            Err(failure) if hca.ports().is_empty() && !hca.is_dead() => {
                dev_warn!(function, "going on without RoCE: {}\n", failure);
                Ok(None)
            }
            outcome => outcome,
        }
    }

    /// Starts a card that is stopped, or logs why `occasion` has failed.
    fn start(this: &Handle<Self>, state: &mut CardState, occasion: &str) -> Result {
        if state.service.is_none() {
            let service = Self::bring_up(this, state).inspect_err(|failure| {
                dev_err!(this.function, "{} failed: {}\n", occasion, failure);
            })?;
            state.service = Some(service);
        }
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

    /// Restarts the card with other settings for one port, or else with those that it had.
    fn change_port(
        this: &Handle<Self>,
        state: &mut CardState,
        index: usize,
        wanted: PortSettings,
    ) -> Result {
        state.card().map(Card::check_health);
        // Stopping notes the types that the ports had, so it comes first.
        state.stop();
        let earlier = mem::replace(&mut state.ports[index], wanted);
        Self::restart(this, state, "changing the port").inspect_err(|_| {
            state.ports[index] = earlier;
            if Self::restart(this, state, "restart").is_err() {
                this.report_stopped();
            }
        })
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
        let Some(card) = state.card() else {
            return;
        };
        // The check also waits until the other clients have heard of a death.
        let result = match card.check_health() {
            true if !card.has_new_port() => return,
            true => {
                dev_info!(this.function, "restarting for a port's new type\n");
                Self::restart(this, &mut state, "restart")
            }
            false if parameters::recover_after_errors() => {
                Self::restart(this, &mut state, "recovery")
            }
            false => Err(EIO),
        };
        if result.is_err() {
            this.report_stopped();
        }
    }
}

pub(crate) struct Supervisor {
    worker: Worker<Supervised>,
    port_count: usize,
}

impl Supervisor {
    pub(crate) fn probe(function: Function, debug_root: &Dir) -> Result<Self> {
        let slot = try_pin_init!(Supervised {
            state <- new_mutex!(CardState {
                service: None,
                ethernet: EthernetClient::default(),
                ports: parameters::settings().ports,
            }),
            debug_root: debug_root.clone(),
            function,
        });
        let worker = Worker::new(slot, c"rust_hca_recovery", static_lock_class!())?;
        let mut state = worker.state.lock();
        Supervised::start(&worker, &mut state, "probe")?;
        let port_count = state
            .card()
            .map_or(0, |card| card.hca().capabilities().ports().into());
        drop(state);
        worker.function.log_link_status();
        Ok(Self { worker, port_count })
    }

    pub(crate) fn start(&self) -> Result {
        let worker = &*self.worker;
        shielded_from_signals(|| Supervised::start(worker, &mut worker.state.lock(), "restart"))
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
    }
}
