// SPDX-License-Identifier: GPL-2.0

//! Starts and stops the card of one PCI function, and starts it anew when it has died.

#![forbid(unsafe_code)]

use crate::{
    device::{Card, DebugFiles, Outcome, Step},
    kernel_ext::{
        pci::Function,
        work::{Handle, Job, Worker},
    },
    parameters, verbs,
};
use kernel::{
    debugfs::Dir,
    module::this_module,
    prelude::*,
    static_lock_class,
    sync::{new_mutex, Arc, Mutex},
};

/// A card in service, in the order of teardown.
struct Service {
    _verbs: verbs::Registration,
    _debug_files: DebugFiles,
    card: Arc<Card>,
}

#[pin_data]
struct Slot {
    #[pin]
    service: Mutex<Option<Service>>,
    debug_root: Dir,
    function: Function,
}

impl Slot {
    fn bring_up(this: &Handle<Self>) -> Outcome<Service> {
        let recovery = this.clone();
        let on_death =
            KBox::new(move || recovery.schedule(0), GFP_KERNEL).step("allocating memory")?;
        let card = Card::start(&this.function, &parameters::settings(), on_death)?;
        let debug_files = DebugFiles::new(&this.debug_root, &card).step("allocating memory")?;
        let verbs = verbs::register(this_module::<crate::HcaModule>(), card.clone())
            .step("registering the IB device")?;
        card.announce();
        Ok(Service {
            _verbs: verbs,
            _debug_files: debug_files,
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
impl Job for Slot {
    fn run(this: &Handle<Self>) {
        let mut service = this.service.lock();
        if !service
            .as_ref()
            .is_some_and(|service| service.card.is_dead())
        {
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

pub(crate) struct Supervisor(Worker<Slot>);

impl Supervisor {
    pub(crate) fn probe(function: Function, debug_root: &Dir) -> Result<Self> {
        let slot = try_pin_init!(Slot {
            service <- new_mutex!(None),
            debug_root: debug_root.clone(),
            function,
        });
        let worker = Worker::new(slot, c"rust_hca_recovery", static_lock_class!())?;
        Slot::start(&worker, &mut worker.service.lock(), "probe")?;
        worker.function.log_link_status();
        Ok(Self(worker))
    }

    pub(crate) fn start(&self) -> Result {
        Slot::start(&self.0, &mut self.0.service.lock(), "restart")
    }

    pub(crate) fn stop(&self) {
        self.stop_after(Card::check_health);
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
