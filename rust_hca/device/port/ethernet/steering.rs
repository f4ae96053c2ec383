// SPDX-License-Identifier: GPL-2.0

//! Takes the frames that an interface wants to one QP.
//!
//! Under B0 steering each address is a group in the multicast table, and two default entries take
//! what matches no group. Under A0 the QP follows from the address's place in the MAC table, so
//! there is one unicast address, and all multicast that passes the port's filter comes too.

use super::{table::Entry, EthernetPort};
use crate::{
    device::{hca::Hca, port::Membership, resources::Number},
    hw::{
        ethernet::{
            filter::{self, MulticastStep, QpFormula, BROADCAST},
            Mac,
        },
        layout::Fit,
        multicast::{self, GroupEntry, ETHERNET},
    },
};
use kernel::{prelude::*, sync::Arc};

/// The frames that an interface wants besides broadcast.
pub(crate) struct Addresses {
    pub(crate) own: Mac,
    pub(crate) unicast: KVVec<Mac>,
    pub(crate) multicast: KVVec<Mac>,
    pub(crate) all_multicast: bool,
    pub(crate) promiscuous: bool,
}

struct Group {
    address: Mac,
    membership: Membership,
    /// A unicast address is in the MAC table too.
    _entry: Option<Entry<Mac>>,
}

enum Method {
    #[doc(alias = "MLX4_STEERING_MODE_A0")]
    Formula {
        own: Entry<Mac>,
        /// `None` until firmware has the formula.
        promiscuous: Option<bool>,
    },
    #[doc(alias = "MLX4_STEERING_MODE_B0")]
    Table {
        groups: KVVec<Group>,
        /// Whether the QP is in the default entry for multicast, and in that for unicast.
        defaults: [bool; 2],
    },
}

#[derive(PartialEq)]
enum MulticastFilter {
    Unknown,
    Off,
    Only(KVVec<Mac>),
}

/// Drop it before its QP. Under A0, close the port first.
pub(crate) struct Steering {
    target: Target,
    method: Method,
    filter: MulticastFilter,
}

struct Target {
    qp: u32,
    port: Arc<EthernetPort>,
    hca: Arc<Hca>,
}

impl Target {
    fn set_formula(&self, own: &Entry<Mac>, promiscuous: bool) -> Result {
        const UNKNOWN_VLAN_ENTRY: u8 = 1;
        let by_table = self.hca.capabilities().multicast_steering();
        let mut formula = QpFormula::default();
        formula
            .set_base((self.qp - own.index() as u32).fit()?)
            .set_log_macs(self.port.log_macs)
            .set_unknown_vlan_entry(UNKNOWN_VLAN_ENTRY)
            .set_promiscuous(promiscuous)
            .set_promiscuous_qp(self.qp.fit()?)
            .set_multicast_by_default(!by_table)
            .set_multicast_by_table(by_table)
            .set_multicast_qp(self.qp.fit()?);
        let command = filter::set_qp_formula(self.port.number(), &formula);
        Ok(self.port.link.execute(command)?)
    }

    fn write_default(&self, unicast: bool, is_member: bool) -> Result {
        let mut members = KBox::new(GroupEntry::default(), GFP_KERNEL)?;
        members.set_protocol(ETHERNET.fit()?);
        if is_member {
            members.add(self.qp, false)?;
        }
        let command = multicast::write_default(self.port.number(), unicast, &members);
        Ok(self.port.link.execute(command)?)
    }

    fn set_default(&self, defaults: &mut [bool; 2], unicast: bool, is_member: bool) -> Result {
        let was_member = &mut defaults[usize::from(unicast)];
        if *was_member != is_member {
            self.write_default(unicast, is_member)?;
            *was_member = is_member;
        }
        Ok(())
    }

    fn join(&self, groups: &mut KVVec<Group>, address: Mac) -> Result {
        if groups.iter().all(|group| group.address != address) {
            let is_unicast = address[0] & 1 == 0;
            let entry = is_unicast
                .then(|| self.port.macs.add(address))
                .transpose()?;
            let table = &self.hca.multicast;
            let group = Group {
                address,
                membership: table.join_ethernet(self.port.number(), &address, self.qp)?,
                _entry: entry,
            };
            groups.push(group, GFP_KERNEL)?;
        }
        Ok(())
    }

    /// Returns whether all multicast is taken. What finds no room is taken by a default entry.
    fn set_groups(
        &self,
        groups: &mut KVVec<Group>,
        defaults: &mut [bool; 2],
        wanted: &Addresses,
    ) -> Result<bool> {
        // A group hides its address from the default entry, so firmware's must be joined as well.
        let mut firmware = KVec::new();
        if wanted.promiscuous || wanted.all_multicast || defaults[0] {
            let table = &self.hca.multicast;
            table.list_firmware_groups(self.port.number(), &mut firmware)?;
        }
        let essential = [wanted.own, BROADCAST];
        let lists: [&[Mac]; 4] = [&essential, &wanted.unicast, &wanted.multicast, &firmware];
        groups.retain(|group| lists.iter().any(|list| list.contains(&group.address)));

        let mut join_all = |list: &[Mac]| list.iter().try_for_each(|mac| self.join(groups, *mac));
        let [essential, unicast, multicast, _] = lists.map(&mut join_all);
        if essential.is_err_and(|error| error != ENOSPC) {
            essential?;
        }
        let promiscuous = wanted.promiscuous || essential.and(unicast).is_err();
        let all_multicast = promiscuous || wanted.all_multicast || multicast.is_err();
        self.set_default(defaults, true, promiscuous)?;
        self.set_default(defaults, false, all_multicast)?;
        Ok(all_multicast)
    }

    fn change_filter(&self, step: MulticastStep) -> Result {
        let command = filter::change_multicast_filter(self.port.number(), step);
        Ok(self.port.link.execute(command)?)
    }
}

impl Steering {
    /// It needs a QP from [`Self::move_to`] before [`Self::apply`] takes any frames there.
    pub(crate) fn new(hca: &Arc<Hca>, port: &Arc<EthernetPort>, own: Mac) -> Result<Self> {
        let method = match hca.capabilities().steers_by_table() {
            true => Method::Table {
                groups: KVVec::new(),
                defaults: [false; 2],
            },
            false => Method::Formula {
                own: port.macs.add(own)?,
                promiscuous: None,
            },
        };
        Ok(Self {
            target: Target {
                qp: 0,
                port: port.clone(),
                hca: hca.clone(),
            },
            method,
            filter: MulticastFilter::Unknown,
        })
    }

    /// A number that frames can be steered to, and those that must stay unused while they are.
    pub(crate) fn reserve(&self) -> Result<(Number, KVec<Number>)> {
        let (count, index) = match &self.method {
            Method::Table { .. } => (1, 0),
            Method::Formula { own, .. } => (1 << self.target.port.log_macs, own.index()),
        };
        let mut run = self.target.hca.alloc_qp_run(count)?;
        Ok((run.remove(index)?, run))
    }

    /// Has all frames go to `qp`, from [`Self::reserve`]. After a failure, none goes there.
    pub(crate) fn move_to(&mut self, qp: u32) -> Result {
        let earlier = self.target.qp;
        self.point_at(qp).inspect_err(|_| {
            if let Err(error) = self.point_at(earlier) {
                let chip = &self.target.hca.chip;
                chip.kill(fmt!("frames cannot be taken from QP {qp:#x}: {error:?}"));
            }
        })
    }

    fn point_at(&mut self, qp: u32) -> Result {
        self.target.qp = qp;
        let target = &self.target;
        match &mut self.method {
            Method::Formula { own, promiscuous } => promiscuous.map_or(Ok(()), |promiscuous| {
                target.set_formula(own, promiscuous)?;
                target.port.reinitialise()
            }),
            Method::Table { groups, defaults } => {
                groups
                    .iter_mut()
                    .try_for_each(|group| group.membership.hand_over(qp))?;
                let mut joined = [false, true]
                    .into_iter()
                    .filter(|unicast| defaults[usize::from(*unicast)]);
                joined.try_for_each(|unicast| target.write_default(unicast, true))
            }
        }
    }

    /// Sends only the commands for what has changed. After a failure, another call goes on.
    ///
    /// Firmware joins groups at any time, so while [`Self::follows_firmware`], call it now and then.
    pub(crate) fn apply(&mut self, wanted: &Addresses) -> Result {
        let target = &self.target;
        let all_multicast = match &mut self.method {
            Method::Table { groups, defaults } => target.set_groups(groups, defaults, wanted)?,
            Method::Formula { own, promiscuous } => {
                if own.value() != wanted.own {
                    own.replace(wanted.own)?;
                }
                if *promiscuous != Some(wanted.promiscuous) {
                    target.set_formula(own, wanted.promiscuous)?;
                    *promiscuous = Some(wanted.promiscuous);
                }
                wanted.promiscuous || wanted.all_multicast
            }
        };
        self.set_filter((!all_multicast).then_some(&wanted.multicast))
    }

    /// Whether the QP wants multicast that one of firmware's groups would hide from it.
    pub(crate) fn follows_firmware(&self) -> bool {
        matches!(
            self.method,
            Method::Table {
                defaults: [true, _],
                ..
            }
        )
    }

    fn set_filter(&mut self, only: Option<&[Mac]>) -> Result {
        match (&self.filter, only) {
            (MulticastFilter::Off, None) => return Ok(()),
            (MulticastFilter::Only(held), Some(only)) if **held == *only => return Ok(()),
            _ => self.filter = MulticastFilter::Unknown,
        }
        // While it is off, no group that stays misses a frame.
        self.target.change_filter(MulticastStep::Disable)?;
        self.filter = MulticastFilter::Off;
        if let Some(only) = only {
            let mut held = KVVec::new();
            held.extend_from_slice(only, GFP_KERNEL)?;
            self.target.change_filter(MulticastStep::Clear)?;
            for address in only {
                self.target.change_filter(MulticastStep::Add(*address))?;
            }
            self.target.change_filter(MulticastStep::Enable)?;
            self.filter = MulticastFilter::Only(held);
        }
        Ok(())
    }
}

impl Drop for Steering {
    fn drop(&mut self) {
        let target = &self.target;
        let left = match &mut self.method {
            Method::Table { defaults, .. } => target
                .set_default(defaults, true, false)
                .and_then(|()| target.set_default(defaults, false, false)),
            Method::Formula {
                own,
                promiscuous: Some(true),
            } => target.set_formula(own, false),
            Method::Formula { .. } => Ok(()),
        };
        // The frames would go to the next QP with this number.
        if let Err(error) = left {
            let chip = &target.hca.chip;
            chip.kill(fmt!(
                "QP {:#x} cannot leave promiscuous mode: {:?}",
                target.qp,
                error
            ));
        }
    }
}
