// SPDX-License-Identifier: GPL-2.0

//! Starts and stops the card of one PCI function, and starts it anew when it has died.

#![forbid(unsafe_code)]

use crate::{
    device::{Card, Client, Outcome, Step, Subscription},
    kernel_ext::{
        pci::Function,
        work::{Handle, Job, Worker},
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
    _verbs: VerbsClient,
    _recovery: Subscription,
    card: Card,
}

/// A PCI function, from its probe to its unbinding.
#[pin_data]
struct Supervised {
    #[pin]
    service: Mutex<Option<Service>>,
    debug_root: Dir,
    function: Function,
}

impl Client for Handle<Supervised> {
    fn card_died(&self) {
        self.schedule(0);
    }
}

impl Supervised {
    fn bring_up(this: &Handle<Self>) -> Outcome<Service> {
        let card = Card::start(&this.function, &parameters::settings(), &this.debug_root)?;
        let recovery = Arc::new(this.clone(), GFP_KERNEL).step("allocating memory")?;
        let recovery = card.hca().subscribe(recovery).step("allocating memory")?;
        let verbs = VerbsClient::start(this_module::<crate::HcaModule>(), &this.function, &card)?;
        card.announce();
        Ok(Service {
            _verbs: verbs,
            _recovery: recovery,
            card,
        })
    }

    /// Fills an empty `service`, or logs why `occasion` has failed.
    fn start(this: &Handle<Self>, service: &mut Option<Service>, occasion: &str) -> Result {
        if service.is_none() {
            *service = Some(Self::bring_up(this).inspect_err(|failure| {
                dev_err!(this.function, "{} failed: {}\n", occasion, failure);
            })?);
        }
        Ok(())
    }
}

/// Recovery.
impl Job for Supervised {
    fn run(this: &Handle<Self>) {
        let mut service = this.service.lock();
        // The check also waits until the other clients have heard of the death.
        let is_well =
            |service: &Service| !service.card.hca().is_dead() || service.card.check_health();
        if service.as_ref().is_none_or(is_well) {
            return;
        }
        if parameters::recover_after_errors() {
            *service = None;
            if this.function.is_offline() {
                // The PCI core takes it from here: it resets the slot, or removes the device.
                return;
            }
            if Self::start(this, &mut service, "recovery").is_ok() {
                return;
            }
        }
        dev_err!(
            this.function,
            "the card stays stopped; bind the driver again to restart it\n"
        );
    }
}

pub(crate) struct Supervisor(Worker<Supervised>);

impl Supervisor {
    pub(crate) fn probe(function: Function, debug_root: &Dir) -> Result<Self> {
        let slot = try_pin_init!(Supervised {
            service <- new_mutex!(None),
            debug_root: debug_root.clone(),
            function,
        });
        let worker = Worker::new(slot, c"rust_hca_recovery", static_lock_class!())?;
        Supervised::start(&worker, &mut worker.service.lock(), "probe")?;
        worker.function.log_link_status();
        Ok(Self(worker))
    }

    pub(crate) fn start(&self) -> Result {
        Supervised::start(&self.0, &mut self.0.service.lock(), "restart")
    }

    pub(crate) fn stop(&self) {
        self.stop_after(|card| _ = card.check_health());
    }

    /// Stops a card that cannot be trusted to answer.
    pub(crate) fn abandon(&self) {
        self.stop_after(|card| card.kill("PCI error"));
    }

    fn stop_after(&self, prepare: impl Fn(&Card)) {
        let mut service = self.0.service.lock();
        service.iter().for_each(|service| prepare(&service.card));
        *service = None;
    }
}
