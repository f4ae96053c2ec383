// SPDX-License-Identifier: GPL-2.0

//! Starts, replaces and stops an interface's queues, with the steering that leads to them.

use super::{
    config::Shape,
    filters::Filters,
    interface::{Attachment, Interface, Netdev, State, Wanted},
    queues::{ReceiveQueue, SendQueue, Site, Spreader},
    service::{Poller, QueueFailure},
};
use crate::{
    device::{EthernetPort, Steering, VlanEntry},
    kernel_ext::{
        net::{self, Locked, Queues},
        work::Worker,
    },
};
use kernel::{
    prelude::*,
    sync::{atomic::Relaxed, Arc},
};

/// What an interface that is up has besides its queues, which must outlive this.
pub(super) struct Running {
    _poller: Worker<Poller>,
    pub(super) failure: Arc<QueueFailure>,
    /// For as many of the ids as the port's table holds. The filter alone lets the rest in.
    pub(super) vlan_entries: KVec<VlanEntry>,
    pub(super) filters: Filters,
    pub(super) steering: Steering,
    spreader: Spreader,
}

impl Running {
    pub(super) fn enter_vlan(&mut self, port: &EthernetPort, id: u16) -> Result {
        match port.add_vlan(id) {
            Err(error) if error == ENOSPC => Ok(()),
            entry => Ok(self.vlan_entries.push(entry?, GFP_KERNEL)?),
        }
    }
}

// The values here are large, and netlink's frames lie above. So each step has a frame of its own,
// and none that holds the results is on the stack while a queue is built.
impl Interface {
    #[inline(never)]
    fn build_queues(device: &Locked<'_, Netdev>, site: &Site<'_>) -> Result<Queues<Netdev>> {
        let (shape, mut queues) = (site.shape, Queues::default());
        let interrupt = |index| site.hca.interrupt_number(index);
        for (index, number) in (0..).zip(site.hca.alloc_qp_run(shape.receive_queues)?) {
            let setup = ReceiveQueue::setup(site, index);
            let queue = net::ReceiveQueue::new(device, &setup, |trigger, stock| {
                ReceiveQueue::new(site, (index, number), trigger, stock)
            })?;
            queues.receive.push(queue, GFP_KERNEL)?;
        }
        for (index, doorbell) in (0..).zip(site.hca.alloc_frame_doorbells(shape.all_send_queues())?)
        {
            let build = |trigger| SendQueue::new(site, index, doorbell, trigger);
            let queue = net::SendQueue::new(device, shape.send_entries, interrupt(index), build)?;
            queues.send.push(queue, GFP_KERNEL)?;
        }
        Ok(queues)
    }

    /// Brings up an interface that has a card and is not running.
    pub(super) fn start(this: &Netdev, device: &Locked<'_, Netdev>, state: &mut State) -> Result {
        let (Some(card @ Attachment { running: None, .. }), wanted) =
            (&mut state.card, &*state.wanted)
        else {
            return Ok(());
        };
        this.has_stalled.store(false, Relaxed);
        let failure = QueueFailure::none_yet(this)?;
        let site = card.site(this, &wanted.shape, wanted, failure.clone());
        let queues = Self::build_queues(device, &site)?;
        drop(site);
        Self::run_queues(this, device, card, wanted, queues, failure)?;
        this.update_carrier(device, state);
        Ok(())
    }

    #[inline(never)]
    fn run_queues(
        this: &Netdev,
        device: &Locked<'_, Netdev>,
        card: &mut Attachment,
        wanted: &Wanted,
        queues: Queues<Netdev>,
        failure: Arc<QueueFailure>,
    ) -> Result {
        let (site, port) = (
            card.site(this, &wanted.shape, wanted, failure.clone()),
            &card.port,
        );
        let steering = Steering::new(&card.hca, port, wanted.addresses.own)?;
        let running = Running {
            spreader: Spreader::new(&site, &steering, queues.receive[0].driver())?,
            steering,
            filters: Filters::new(
                card.destinations(wanted, &queues),
                &wanted.filters,
                &this.accelerator,
            ),
            vlan_entries: KVec::new(),
            failure,
            _poller: Poller::start(this)?,
        };
        let spreader = running.spreader.number();
        let mut running = KBox::new(running, GFP_KERNEL)?;
        // After a failure the port must close before its QP goes.
        let link = card.link.take();
        card.set_mtu(&wanted.shape, wanted.pausing)?;
        running.steering.move_to(spreader)?;
        running.steering.apply(&wanted.addresses)?;
        let all_vlans = wanted.all_vlans();
        port.set_vlan_filter(&all_vlans)?;
        all_vlans
            .ids()
            .try_for_each(|id| running.enter_vlan(port, id))?;

        port.reinitialise()?;
        let link = link.map_or_else(|| port.open(), Ok)?;
        device.run(queues)?;
        (card.link, card.running) = (Some(link), Some(running));
        Ok(())
    }

    /// Closes the port and drops the queues.
    pub(super) fn stop(&self, device: &Locked<'_, Netdev>, state: &mut State) {
        device.set_carrier(false);
        if let Some(card) = &mut state.card {
            if card.running.is_some() {
                // What is counted after a failure is lost with the card.
                let _ = card.counters.read(&card.port, &self.traffic.counters);
            }
            card.link = None;
            card.running = None;
        }
        device.stop_queues();
    }

    /// Takes on `shape` with new queues, and leaves the link as it is. If it fails, the old ones
    /// run on.
    pub(super) fn rebuild(
        this: &Netdev,
        device: &Locked<'_, Netdev>,
        state: &mut State,
        shape: Shape,
    ) -> Result {
        let old = state.wanted.shape;
        // Until the exchange, queues of both shapes are in use.
        device.set_queue_counts(
            shape.all_send_queues().max(old.all_send_queues()),
            shape.receive_queues.max(old.receive_queues),
        )?;
        let mut result = Self::replace(this, device, state, shape);
        if result.is_ok() {
            // This also resets XPS, so only if it must be.
            if shape.priorities != old.priorities
                || shape.priorities > 1 && shape.send_queues != old.send_queues
            {
                result = device.set_queue_classes(shape.priorities, shape.send_queues as u16);
            }
        }
        let present = &state.wanted.shape;
        device
            .set_queue_counts(present.all_send_queues(), present.receive_queues)
            .and(result)
    }

    /// As [`Self::rebuild`], for a change that the stack need not hear of.
    pub(super) fn replace(
        this: &Netdev,
        device: &Locked<'_, Netdev>,
        state: &mut State,
        shape: Shape,
    ) -> Result {
        if let Some(card) = &mut state.card {
            if let Some(mut running) = card.running.take() {
                let result =
                    Self::renew_queues(this, device, card, &mut running, &state.wanted, &shape);
                card.running = Some(running);
                result?;
            }
        }
        state.wanted.shape = shape;
        Ok(())
    }

    fn renew_queues(
        this: &Netdev,
        device: &Locked<'_, Netdev>,
        card: &Attachment,
        running: &mut Running,
        wanted: &Wanted,
        new: &Shape,
    ) -> Result {
        let failure = QueueFailure::none_yet(this)?;
        let site = card.site(this, new, wanted, failure.clone());
        let queues = Self::build_queues(device, &site)?;
        Self::exchange_queues(device, card, running, wanted, (&site, queues), failure)
    }

    #[inline(never)]
    fn exchange_queues(
        device: &Locked<'_, Netdev>,
        card: &Attachment,
        running: &mut Running,
        wanted: &Wanted,
        (site, queues): (&Site<'_>, Queues<Netdev>),
        failure: Arc<QueueFailure>,
    ) -> Result {
        let (old, new, pausing) = (&wanted.shape, site.shape, wanted.pausing);
        let spreader = Spreader::new(site, &running.steering, queues.receive[0].driver())?;
        // The port must never take a frame that is larger than the buffers that it goes to.
        let mut switch = |from: &Shape, to: &Shape, spreader: &Spreader, destinations| -> Result {
            if to.mtu < from.mtu {
                card.set_mtu(to, pausing)?;
                card.port.reinitialise()?;
            }
            running.steering.move_to(spreader.number())?;
            running.filters.move_to(destinations, &wanted.filters);
            if to.mtu > from.mtu {
                card.set_mtu(to, pausing)?;
                card.port.reinitialise()?;
            }
            Ok(())
        };
        if let Err(error) = switch(old, new, &spreader, card.destinations(wanted, &queues)) {
            let earlier = device.with_queues(|queues| card.destinations(wanted, queues));
            if switch(new, old, &running.spreader, earlier).is_err() {
                card.hca
                    .kill("a change to an Ethernet port could not be undone");
            }
            return Err(error);
        }
        (running.spreader, running.failure) = (spreader, failure);
        device.run(queues)
    }
}
