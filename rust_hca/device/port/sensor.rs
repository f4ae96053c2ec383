// SPDX-License-Identifier: GPL-2.0

//! Watches the dual-protocol ports that are not InfiniBand: a cable may come, or a peer wake up.

use super::types::{sense, PortSurvey};
use crate::{
    device::{
        commands::Commands,
        settings::{PortType, PortTypes},
    },
    hw::port::MAX_PORTS,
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
    senses: [bool; MAX_PORTS as usize],
    /// How many ports the card has brought up.
    running: usize,
    #[pin]
    types: Mutex<PortTypes>,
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
        let sensor = try_pin_init!(Self {
            commands: commands.clone(),
            senses: survey.senses,
            running: survey.infiniband.len(),
            types <- new_mutex!(survey.types, "Sensor::types"),
            on_new_port,
        });
        let worker = Worker::new(sensor, c"rust_hca_sensor", static_lock_class!())?;
        if survey.senses.get(worker.running) == Some(&true) {
            worker.schedule(INTERVAL_MS);
        }
        Ok(worker)
    }

    /// As at bring-up, but for the ports that have turned out to be InfiniBand since.
    pub(in crate::device) fn types(&self) -> PortTypes {
        *self.types.lock()
    }

    /// Whether a restart would bring another port up.
    pub(in crate::device) fn has_new_port(&self) -> bool {
        self.types().get(self.running) == Some(&Some(PortType::InfiniBand))
    }
}

impl Job for Sensor {
    fn run(this: &Handle<Self>) {
        for index in (this.running..this.senses.len()).filter(|index| this.senses[*index]) {
            match sense(&this.commands, index as u8 + 1) {
                Ok(None) => (),
                Ok(sensed) => this.types.lock()[index] = sensed,
                Err(_dead) => return,
            }
        }
        if this.has_new_port() {
            (this.on_new_port)();
        }
        this.schedule(INTERVAL_MS);
    }
}
