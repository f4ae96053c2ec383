// SPDX-License-Identifier: GPL-2.0

//! Lets cards that are probed side by side go on from their resets one by one, in PCI order.
//!
//! So they get the same names at each boot, and each sizes its tables by the memory that is left.

use crate::kernel_ext::{delay::sleep_precisely, pci::Function};
use kernel::{
    device::Device,
    prelude::*,
    sync::{aref::ARef, new_condvar, new_mutex, CondVar, Mutex},
    time::Delta,
};

/// By then, all probes that began together have joined.
const HEAD_START: Delta = Delta::from_secs(1);

#[pin_data]
pub(crate) struct ProbeOrder {
    #[pin]
    probing: Mutex<KVec<ARef<Device>>>,
    #[pin]
    changed: CondVar,
}

impl ProbeOrder {
    pub(crate) fn new() -> Result<Pin<KBox<Self>>> {
        let order = pin_init!(Self {
            probing <- new_mutex!(KVec::new(), "ProbeOrder::probing"),
            changed <- new_condvar!(),
        });
        KBox::pin_init(order, GFP_KERNEL)
    }

    pub(super) fn join<'a>(&'a self, function: &'a Function) -> Result<Place<'a>> {
        let device: &Device = function.as_ref();
        self.probing.lock().push(device.into(), GFP_KERNEL)?;
        let place = Place {
            order: self,
            address: device.name(),
        };
        // A card with several functions goes to the first that asks, which must be the lowest.
        if function.pci().dev_id() % 8 != 0 {
            sleep_precisely(HEAD_START);
            place.wait_for_turn();
        }
        Ok(place)
    }
}

/// Keeps the cards at higher addresses waiting.
pub(super) struct Place<'a> {
    order: &'a ProbeOrder,
    address: &'a CStr,
}

impl Place<'_> {
    pub(super) fn wait_for_turn(&self) {
        let mut probing = self.order.probing.lock();
        while probing.iter().any(|other| other.name() < self.address) {
            self.order.changed.wait(&mut probing);
        }
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.order
            .probing
            .lock()
            .retain(|other| other.name() != self.address);
        self.order.changed.notify_all();
    }
}
