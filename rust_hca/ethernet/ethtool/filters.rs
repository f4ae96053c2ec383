// SPDX-License-Identifier: GPL-2.0

//! The owner's receive filters. They stay while the interface is down or its card is restarted.

use crate::{
    ethernet::{filters::LOCATIONS, interface::Interface},
    kernel_ext::net::{filter::Filter, Refusal},
};
use kernel::{prelude::*, rbtree::RBTreeNodeReservation};

fn check_support(interface: &Interface) -> Result<(), Refusal> {
    match interface.facts.steering.has_rules() {
        true => Ok(()),
        false => Refusal::because(
            EINVAL,
            c"Filters need flow steering: log_num_mgm_entry_size=-1, on a ConnectX-3",
        ),
    }
}

pub(super) fn locations(interface: &Interface, room: &mut [u32]) -> Result<u32> {
    check_support(interface).map_err(|refusal| refusal.0)?;
    let filters = &interface.state.lock().wanted.filters;
    room.iter_mut()
        .zip(filters.keys())
        .for_each(|(place, location)| *place = *location);
    Ok(filters.keys().count() as u32)
}

pub(super) fn get(interface: &Interface, location: u32) -> Result<Filter> {
    if check_support(interface).is_err() || location >= LOCATIONS {
        return Err(EINVAL);
    }
    interface
        .state
        .lock()
        .wanted
        .filters
        .get(&location)
        .copied()
        .ok_or(ENOENT)
}

fn check_location(interface: &Interface, location: u32) -> Result<(), Refusal> {
    check_support(interface)?;
    match location < LOCATIONS {
        true => Ok(()),
        false => Refusal::because(EINVAL, c"A filter's location is 0 to 255"),
    }
}

pub(super) fn add(interface: &Interface, filter: Filter) -> Result<(), Refusal> {
    check_location(interface, filter.location())?;
    filter.matching()?;
    let node = RBTreeNodeReservation::new(GFP_KERNEL)?;
    let mut state = interface.state.lock();
    let (running, wanted) = state.split();
    if filter.queue() >= Some(wanted.shape.receive_queues.into()) {
        return Refusal::because(EINVAL, c"There is no such receive queue");
    }
    if let Some(running) = running {
        let filters = &mut running.filters;
        filters
            .add(&filter)
            .inspect_err(|_| filters.complete(&wanted.filters))?;
    }
    wanted
        .filters
        .insert(node.into_node(filter.location(), filter));
    Ok(())
}

pub(super) fn remove(interface: &Interface, location: u32) -> Result<(), Refusal> {
    check_location(interface, location)?;
    let mut state = interface.state.lock();
    let (running, wanted) = state.split();
    wanted.filters.remove(&location).ok_or(ENOENT)?;
    running
        .into_iter()
        .for_each(|running| running.filters.remove(location));
    Ok(())
}
