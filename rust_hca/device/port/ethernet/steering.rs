// SPDX-License-Identifier: GPL-2.0

//! Takes the frames that an interface wants to one QP.
//!
//! Under B0 steering each address is a group in the multicast table, and two default entries take
//! what matches no group. Under A0 the QP follows from the address's place in the MAC table, so
//! there is one unicast address, and all multicast that passes the port's filter comes too. With
//! flow steering, each address and each default is a rule.

use super::{
    address_rules::AddressRules,
    addresses::{Addresses, Places},
    table::Entry,
    EthernetPort,
};
use crate::{
    device::{
        hca::Hca,
        port::Membership,
        resources::{Number, SteeringMode},
    },
    hw::{
        ethernet::{
            filter::{self, MulticastStep, QpFormula},
            Mac,
        },
        layout::Fit,
        multicast::{self, GroupEntry, ETHERNET},
    },
};
use kernel::{prelude::*, sync::Arc};

enum Method {
    Formula {
        own: Entry<Mac>,
        /// `None` until firmware has the formula.
        promiscuous: Option<bool>,
    },
    Table {
        groups: Places<Membership>,
        /// Whether the QP is in the default entry for multicast, and in that for unicast.
        defaults: [bool; 2],
    },
    Rules(AddressRules),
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

pub(super) struct Target {
    pub(super) qp: u32,
    pub(super) port: Arc<EthernetPort>,
    pub(super) hca: Arc<Hca>,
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
        let mut members = GroupEntry::boxed()?;
        members.set_protocol(ETHERNET.fit()?);
        if is_member {
            members.add(self.qp, false, GroupEntry::SIZE)?;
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

    /// Returns whether all multicast is taken.
    fn set_groups(
        &self,
        groups: &mut Places<Membership>,
        defaults: &mut [bool; 2],
        wanted: &Addresses,
    ) -> Result<bool> {
        // A group hides its address from the default entry, so firmware's must be joined as well.
        let (table, mut firmware) = (&self.hca.multicast, KVec::new());
        if wanted.promiscuous || wanted.all_multicast || defaults[0] {
            table.list_firmware_groups(self.port.number(), &mut firmware)?;
        }
        let join = |address: &Mac| table.join_ethernet(self.port.number(), address, self.qp);
        let needed = groups.update(&self.port, wanted, &firmware, join)?;
        self.set_default(defaults, true, needed.promiscuous)?;
        self.set_default(defaults, false, needed.all_multicast)?;
        Ok(needed.all_multicast)
    }

    fn change_filter(&self, step: MulticastStep) -> Result {
        let command = filter::change_multicast_filter(self.port.number(), step);
        Ok(self.port.link.execute(command)?)
    }
}

impl Steering {
    /// It needs a QP from [`Self::move_to`] before [`Self::apply`] takes any frames there.
    pub(crate) fn new(hca: &Arc<Hca>, port: &Arc<EthernetPort>, own: Mac) -> Result<Self> {
        let method = match hca.steering() {
            SteeringMode::Rules | SteeringMode::StaticRules => Method::Rules(AddressRules::new()),
            SteeringMode::Groups => Method::Table {
                groups: Places::new(),
                defaults: [false; 2],
            },
            SteeringMode::Formula => Method::Formula {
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
        let Target { hca, port, .. } = &self.target;
        let Method::Formula { own, .. } = &self.method else {
            return Ok((hca.alloc_frame_qp(false, true)?, KVec::new()));
        };
        let mut run = hca.alloc_qp_run(1 << port.log_macs)?;
        Ok((run.remove(own.index())?, run))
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
                groups.each().try_for_each(|group| group.hand_over(qp))?;
                let mut joined = [false, true]
                    .into_iter()
                    .filter(|unicast| defaults[usize::from(*unicast)]);
                joined.try_for_each(|unicast| target.write_default(unicast, true))
            }
            Method::Rules(rules) => {
                rules.move_to(target);
                Ok(())
            }
        }
    }

    /// Sends only the commands for what has changed. After a failure, another call goes on.
    ///
    /// While [`Self::may_be_stale`], call it now and then.
    pub(crate) fn apply(&mut self, wanted: &Addresses) -> Result {
        let target = &self.target;
        let all_multicast = match &mut self.method {
            Method::Table { groups, defaults } => target.set_groups(groups, defaults, wanted)?,
            Method::Rules(rules) => rules.apply(target, wanted)?,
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

    /// Whether the QP has lost a rule, or wants multicast that a group which firmware may join at
    /// any time would hide from it.
    pub(crate) fn may_be_stale(&self) -> bool {
        match &self.method {
            Method::Formula { .. } => false,
            Method::Table { defaults, .. } => defaults[0],
            Method::Rules(rules) => rules.has_lost_some(),
        }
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
            Method::Formula { .. } | Method::Rules(_) => Ok(()),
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
