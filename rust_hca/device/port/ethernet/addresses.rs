// SPDX-License-Identifier: GPL-2.0

//! The addresses that an interface wants, and the place that each has on the card.

use super::{table::Entry, EthernetPort};
use crate::hw::ethernet::{filter::BROADCAST, Mac};
use kernel::prelude::*;

/// The frames that an interface wants besides broadcast.
pub(crate) struct Addresses {
    pub(crate) own: Mac,
    pub(crate) unicast: KVVec<Mac>,
    pub(crate) multicast: KVVec<Mac>,
    pub(crate) all_multicast: bool,
    pub(crate) promiscuous: bool,
}

/// What must be taken without a place of its own.
pub(super) struct Defaults {
    pub(super) promiscuous: bool,
    pub(super) all_multicast: bool,
}

struct Placed<P> {
    address: Mac,
    place: P,
    /// A unicast address is in the MAC table too.
    _entry: Option<Entry<Mac>>,
}

/// A `P`, which is a group or a rule, for each address.
pub(super) struct Places<P>(KVVec<Placed<P>>);

impl<P> Places<P> {
    pub(super) fn new() -> Self {
        Self(KVVec::new())
    }

    pub(super) fn each(&mut self) -> impl Iterator<Item = &mut P> {
        self.0.iter_mut().map(|placed| &mut placed.place)
    }

    pub(super) fn retain(&mut self, mut keeps: impl FnMut(&Mac, &mut P) -> bool) {
        self.0
            .retain(|placed| keeps(&placed.address, &mut placed.place));
    }

    /// Has `place` make those that are missing, and drops the rest. An address that finds no room
    /// is left to a default, unless it is only one of the `extra`.
    pub(super) fn update(
        &mut self,
        port: &EthernetPort,
        wanted: &Addresses,
        extra: &[Mac],
        place: impl Fn(&Mac) -> Result<P>,
    ) -> Result<Defaults> {
        let essential = [wanted.own, BROADCAST];
        let lists: [&[Mac]; 4] = [&essential, &wanted.unicast, &wanted.multicast, extra];
        self.retain(|address, _| lists.iter().any(|list| list.contains(address)));

        let mut add = |address: &Mac| -> Result {
            if self.0.iter().all(|placed| placed.address != *address) {
                let is_unicast = address[0] & 1 == 0;
                let placed = Placed {
                    _entry: is_unicast.then(|| port.macs.add(*address)).transpose()?,
                    place: place(address)?,
                    address: *address,
                };
                self.0.push(placed, GFP_KERNEL)?;
            }
            Ok(())
        };
        let [essential, unicast, multicast, _] =
            lists.map(|list| list.iter().try_for_each(&mut add));
        if essential.is_err_and(|error| error != ENOSPC) {
            essential?;
        }
        let promiscuous = wanted.promiscuous || essential.and(unicast).is_err();
        Ok(Defaults {
            promiscuous,
            all_multicast: promiscuous || wanted.all_multicast || multicast.is_err(),
        })
    }
}
