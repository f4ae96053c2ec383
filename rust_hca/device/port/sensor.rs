// SPDX-License-Identifier: GPL-2.0

//! Watches the ports whose type follows their cable: one may come, or a peer wake up.

use super::types::{sense, PortProtocols, PortSurvey};
use crate::{
    device::{
        commands::Commands,
        settings::{PerPort, PortType},
    },
    kernel_ext::work::{Handle, Job, Worker},
};
use kernel::{
    prelude::*,
    static_lock_class,
    sync::{new_mutex, Arc, Mutex},
};

/// As often as Linux's other driver does.
const INTERVAL_MS: u32 = 3000;

#[pin_data]
pub(in crate::device) struct Sensor {
    commands: Arc<Commands>,
    /// What the ports have been set up as.
    running: PerPort<Option<PortProtocols>>,
    #[pin]
    senses: Mutex<PerPort<bool>>,
    #[pin]
    types: Mutex<PerPort<Option<PortType>>>,
    on_new_port: KBox<dyn Fn() + Send + Sync>,
}

impl Sensor {
    /// Calls `on_new_port` after each look that finds [`Self::has_new_port`].
    pub(in crate::device) fn watch(
        commands: &Arc<Commands>,
        survey: &PortSurvey,
        on_new_port: impl Fn() + Send + Sync + 'static,
    ) -> Result<Worker<Self>> {
        let on_new_port: KBox<dyn Fn() + Send + Sync> = KBox::new(on_new_port, GFP_KERNEL)?;
        let senses = survey
            .protocols
            .map(|port| port.is_some_and(|port| port.follows_cable));
        let types = survey.protocols.map(|port| port.map(|port| port.kind));
        let sensor = try_pin_init!(Self {
            commands: commands.clone(),
            running: survey.protocols,
            senses <- new_mutex!(senses, "Sensor::senses"),
            types <- new_mutex!(types, "Sensor::types"),
            on_new_port,
        });
        let worker = Worker::new(sensor, c"rust_hca_sensor", static_lock_class!())?;
        Self::schedule_look(&worker);
        Ok(worker)
    }

    fn schedule_look(this: &Handle<Self>) {
        if this.senses.lock().contains(&true) {
            this.schedule(INTERVAL_MS);
        }
    }

    /// Starts or ends the sensing of a port that can sense.
    pub(in crate::device) fn set_sensing(this: &Handle<Self>, index: usize, senses: bool) {
        this.senses.lock()[index] = senses;
        Self::schedule_look(this);
    }

    /// `None` if the card has no such port.
    pub(in crate::device) fn protocols(&self, index: usize) -> Option<PortProtocols> {
        *self.running.get(index)?
    }

    /// As they were set up, but for the ports that have sensed another type since.
    pub(in crate::device) fn types(&self) -> PerPort<Option<PortType>> {
        *self.types.lock()
    }

    /// Whether a port has sensed another type than it has.
    pub(in crate::device) fn has_new_port(&self) -> bool {
        self.types() != self.running.map(|port| port.map(|port| port.kind))
    }
}

impl Job for Sensor {
    fn run(this: &Handle<Self>) {
        let senses = *this.senses.lock();
        for index in (0..senses.len()).filter(|index| senses[*index]) {
            match sense(&this.commands, index as u8 + 1) {
                Ok(None) => (),
                Ok(sensed) => this.types.lock()[index] = sensed,
                Err(_dead) => return,
            }
        }
        if this.has_new_port() {
            (this.on_new_port)();
        }
        Self::schedule_look(this);
    }
}
