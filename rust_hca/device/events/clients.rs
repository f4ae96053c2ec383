// SPDX-License-Identifier: GPL-2.0

//! Takes the events that name no object to every client.

use crate::hw::event::PortChange;
use kernel::{
    prelude::*,
    sync::{new_mutex, new_spinlock_irq, Arc, Mutex, SpinLockIrq},
};

/// A user of the card as a whole.
pub(crate) trait Client: Send + Sync {
    /// Runs in an interrupt. The port may be of any kind, or none that the card has.
    fn port_changed(&self, _port: u8, _change: PortChange) {}

    /// A port has sensed another type than it has. Must not sleep.
    fn port_sensed(&self) {}

    /// The card is dead, and has let go of all memory. Called once, after every event. May sleep.
    fn card_died(&self);
}

#[pin_data]
pub(in crate::device) struct Clients {
    /// The lock is held while clients are told, and while one comes or goes.
    #[pin]
    death_reported: Mutex<bool>,
    #[pin]
    members: SpinLockIrq<KVec<Arc<dyn Client>>>,
}

impl Clients {
    pub(in crate::device) fn new() -> Result<Arc<Self>> {
        let clients = pin_init!(Self {
            death_reported <- new_mutex!(false, "Clients::death_reported"),
            members <- new_spinlock_irq!(KVec::new(), "Clients::members"),
        });
        Arc::pin_init(clients, GFP_KERNEL)
    }

    pub(in crate::device) fn subscribe(
        self: &Arc<Self>,
        client: Arc<dyn Client>,
    ) -> Result<Subscription> {
        let death_reported = self.death_reported.lock();
        let count = self.members.lock().len();
        let mut list = KVec::with_capacity(count + 1, GFP_KERNEL)?;
        {
            let mut members = self.members.lock();
            for member in Iterator::chain(members.iter(), [&client]) {
                list.push_within_capacity(member.clone())?;
            }
            core::mem::swap(&mut *members, &mut list);
        }
        if *death_reported {
            client.card_died();
        }
        Ok(Subscription {
            clients: self.clone(),
            client,
        })
    }

    pub(super) fn report_port_change(&self, port: u8, change: PortChange) {
        for client in self.members.lock().iter() {
            client.port_changed(port, change);
        }
    }

    pub(in crate::device) fn report_sensed_port(&self) {
        for client in self.members.lock().iter() {
            client.port_sensed();
        }
    }

    /// On return every client has been told, by this call or by an earlier one.
    pub(in crate::device) fn report_death(&self) {
        let mut reported = self.death_reported.lock();
        if !core::mem::replace(&mut *reported, true) {
            let member = |index| self.members.lock().get(index).cloned();
            (0..)
                .map_while(member)
                .for_each(|client| client.card_died());
        }
    }
}

/// Dropping it waits for the client's running calls, and allows no more.
pub(crate) struct Subscription {
    clients: Arc<Clients>,
    client: Arc<dyn Client>,
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let _not_reporting = self.clients.death_reported.lock();
        let mut members = self.clients.members.lock();
        members.retain(|member| !Arc::ptr_eq(member, &self.client));
    }
}
