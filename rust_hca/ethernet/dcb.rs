// SPDX-License-Identifier: GPL-2.0

//! What `dcb`, `lldpad` and `mqprio` ask of an interface.

use super::{
    config::Pausing,
    interface::{Netdev, State},
};
use crate::{
    device::{EthernetPort, FlowControl},
    hw::{
        ethernet::classes::{ClassSchedule, Reaction},
        qp::QpUpdate,
    },
    kernel_ext::net::{
        dcb::{dcbx, selection, Dcb, Ets, Qcn, QcnStats, StagedPfc, INTERIOR_READY, PRIORITIES},
        Locked, Refusal,
    },
};
use kernel::{
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
    sync::atomic::Relaxed,
};

pub(super) const FIRST_DCBX: u8 = dcbx::HOST | dcbx::CEE | dcbx::IEEE;
const WHOLE_LINK: u8 = 100;

/// The classes of a port.
#[derive(Clone, Copy)]
struct Classes {
    ets: Ets,
    /// In [`ClassSchedule::KILOBITS_PER_STEP`].
    limits: [u16; PRIORITIES],
}

impl Classes {
    /// As `mlx4_en` shows those of firmware.
    fn first() -> Self {
        let ets = Ets {
            prio_tc: core::array::from_fn(|priority| priority as u8),
            tc_tsa: [selection::VENDOR; PRIORITIES],
            ..Ets::default()
        };
        Self {
            ets,
            limits: [0; PRIORITIES],
        }
    }

    fn schedule(&self, port: &EthernetPort) -> Result {
        let Ets {
            tc_tsa, tc_tx_bw, ..
        } = &self.ets;
        port.schedule_classes(core::array::from_fn(|class| {
            // A strict class waits for the strict ones above it.
            let above = tc_tsa[class + 1..]
                .iter()
                .filter(|kind| **kind == selection::STRICT);
            let (group, percent) = match tc_tsa[class] {
                selection::STRICT => (above.count() as u16, WHOLE_LINK),
                selection::SHARED => (ClassSchedule::SHARED_GROUP, tc_tx_bw[class].max(1)),
                _ => (0, WHOLE_LINK),
            };
            ClassSchedule::new(group, percent, self.limits[class])
        }))
    }

    fn apply(&self, port: &EthernetPort) -> Result {
        port.map_priorities(self.ets.prio_tc)?;
        self.schedule(port)
    }
}

/// What the owner has set. Each `None` leaves firmware's own.
#[derive(Default)]
pub(super) struct Bridging {
    classes: Option<Classes>,
    qcn: Option<KBox<Qcn>>,
    staged: StagedPfc,
    /// In Mbit/s, by send queue.
    pub(super) queue_limits: RBTree<u32, u32>,
}

impl Bridging {
    fn classes(&self) -> Classes {
        self.classes.unwrap_or_else(Classes::first)
    }

    /// For a card that has just started.
    pub(super) fn apply(&self, port: &EthernetPort) -> Result {
        self.classes.map_or(Ok(()), |classes| classes.apply(port))?;
        self.qcn
            .as_deref()
            .map_or(Ok(()), |qcn| set_reactions(port, *qcn))
    }
}

/// In the order of [`Reaction::parameter`].
fn parameters(qcn: &mut Qcn) -> [&mut [u32; PRIORITIES]; 10] {
    [
        &mut qcn.rppp_max_rps,
        &mut qcn.rpg_time_reset,
        &mut qcn.rpg_byte_reset,
        &mut qcn.rpg_threshold,
        &mut qcn.rpg_max_rate,
        &mut qcn.rpg_ai_rate,
        &mut qcn.rpg_hai_rate,
        &mut qcn.rpg_gd,
        &mut qcn.rpg_min_dec_fac,
        &mut qcn.rpg_min_rate,
    ]
}

fn set_reactions(port: &EthernetPort, mut qcn: Qcn) -> Result {
    (0..PRIORITIES).try_for_each(|priority| {
        let mut reaction = Reaction::default();
        reaction
            .set_changes(Reaction::ALL_CHANGES)
            .set_is_on(qcn.rpg_enable[priority] != 0)
            .set_tags_frames(qcn.cndd_state_machine[priority] == INTERIOR_READY);
        for (index, values) in parameters(&mut qcn).iter().enumerate() {
            reaction.set_parameter(index, values[priority]);
        }
        port.set_reaction(priority, &reaction)
    })
}

fn check_ets(ets: &Ets) -> Result<(), Refusal> {
    let classes = ets.tc_tsa.iter().zip(ets.tc_tx_bw);
    let shares = classes
        .filter(|(kind, _)| **kind == selection::SHARED)
        .map(|(_, share)| u32::from(share));
    let is_known = |kind| [selection::STRICT, selection::SHARED, selection::VENDOR].contains(kind);
    if ets
        .prio_tc
        .iter()
        .any(|class| usize::from(*class) >= PRIORITIES)
    {
        Refusal::because(EINVAL, c"The traffic classes are 0 to 7")
    } else if !ets.tc_tsa.iter().all(is_known) {
        Refusal::because(EOPNOTSUPP, c"A traffic class is strict, ets or vendor")
    } else if shares
        .reduce(|sum, share| sum + share)
        .is_some_and(|sum| sum != WHOLE_LINK.into())
    {
        Refusal::because(EINVAL, c"The shares of the ets classes must add up to 100")
    } else {
        Ok(())
    }
}

impl State {
    /// Pausing by priority takes the place of pausing as a whole.
    fn pause_priorities(&mut self, send: u8, receive: u8) -> Result {
        let control = |earlier: FlowControl, priorities| FlowControl {
            pause: earlier.pause && send | receive == 0,
            priorities,
        };
        self.set_pausing(Pausing {
            send: control(self.wanted.pausing.send, send),
            receive: control(self.wanted.pausing.receive, receive),
        })
    }
}

impl Dcb for Netdev {
    fn dcbx(&self) -> u8 {
        self.dcbx.load(Relaxed) as u8
    }

    /// A new mode starts with no flow control by priority, and IEEE's with one class.
    fn set_dcbx(&self, device: &Locked<'_, Self>, mode: u8) -> Result<(), Refusal> {
        match mode & (dcbx::HOST | dcbx::DEVICE | dcbx::CEE | dcbx::IEEE) {
            _ if mode == self.dcbx() => return Ok(()),
            bits if bits == dcbx::HOST | dcbx::CEE => self.commit_pfc()?,
            bits if bits & !dcbx::IEEE == dcbx::HOST => {
                if self.facts.card.ets() {
                    self.set_ets(&Ets::default())?;
                }
                self.set_paused_priorities(0)?;
                if bits == dcbx::HOST {
                    self.set_priority_queues(device, false)?;
                }
            }
            _ => {
                return Refusal::because(EINVAL, c"The host negotiates DCB, by either IEEE or CEE")
            }
        }
        self.dcbx.store(mode.into(), Relaxed);
        Ok(())
    }

    fn port_classes(&self) -> u8 {
        self.facts.traffic_classes
    }

    fn has_priority_queues(&self) -> bool {
        self.state.lock().wanted.shape.priorities > 1
    }

    fn set_priority_queues(&self, device: &Locked<'_, Self>, are_wanted: bool) -> Result {
        let priorities = if are_wanted { PRIORITIES as u8 } else { 1 };
        self.reshape(device, |shape| shape.priorities = priorities)?;
        // Also if the queues were there: an `mqprio` without offload takes the classes with it.
        device.set_queue_classes(
            priorities,
            self.state.lock().wanted.shape.send_queues as u16,
        )
    }

    fn limit_queue(&self, queue: u32, megabits: u32) -> Result {
        if self.facts.card.qp_rate_limits() == 0 {
            return Err(EOPNOTSUPP);
        }
        let (update, node) = (
            QpUpdate::rate_limit(megabits)?,
            RBTreeNodeReservation::new(GFP_KERNEL)?,
        );
        let mut state = self.state.lock();
        self.device.with_queues(|queues| {
            queues
                .send
                .get(queue as usize)
                .map_or(Ok(()), |queue| queue.driver().update(&update))
        })?;
        state
            .wanted
            .bridging
            .queue_limits
            .insert(node.into_node(queue, megabits));
        Ok(())
    }

    fn paused_priorities(&self) -> u8 {
        self.state.lock().wanted.pausing.send.priorities
    }

    fn set_paused_priorities(&self, priorities: u8) -> Result {
        self.state.lock().pause_priorities(priorities, priorities)
    }

    fn with_staged_pfc<R>(&self, access: impl FnOnce(&mut StagedPfc) -> R) -> R {
        access(&mut self.state.lock().wanted.bridging.staged)
    }

    fn commit_pfc(&self) -> Result {
        const BOTH: u8 = 1;
        const SEND: u8 = 2;
        const RECEIVE: u8 = 3;
        let mut state = self.state.lock();
        let StagedPfc { is_on, priorities } = state.wanted.bridging.staged;
        let bits = |direction| {
            let pauses = |setting: &u8| is_on && [BOTH, direction].contains(setting);
            priorities
                .iter()
                .rfold(0, |bits, setting| (bits << 1) | u8::from(pauses(setting)))
        };
        state.pause_priorities(bits(SEND), bits(RECEIVE))
    }

    fn ets(&self) -> Ets {
        let Ets {
            cbs,
            tc_tx_bw,
            tc_tsa,
            prio_tc,
            ..
        } = self.state.lock().wanted.bridging.classes().ets;
        Ets {
            ets_cap: PRIORITIES as u8,
            cbs,
            tc_tx_bw,
            tc_tsa,
            prio_tc,
            ..Ets::default()
        }
    }

    fn set_ets(&self, wanted: &Ets) -> Result<(), Refusal> {
        check_ets(wanted)?;
        let mut state = self.state.lock();
        let earlier = state.wanted.bridging.classes();
        let classes = Classes {
            ets: *wanted,
            ..earlier
        };
        if let Ok(card) = state.card() {
            classes
                .apply(&card.port)
                .or_else(|error| earlier.apply(&card.port).and(Err(error)))?;
        }
        state.wanted.bridging.classes = Some(classes);
        Ok(())
    }

    fn class_limits(&self) -> [u64; PRIORITIES] {
        let limits = self.state.lock().wanted.bridging.classes().limits;
        limits.map(|steps| u64::from(steps) * ClassSchedule::KILOBITS_PER_STEP)
    }

    fn set_class_limits(&self, limits: [u64; PRIORITIES]) -> Result {
        let mut state = self.state.lock();
        let mut classes = state.wanted.bridging.classes();
        for (steps, kilobits) in classes.limits.iter_mut().zip(limits) {
            *steps = kilobits
                .div_ceil(ClassSchedule::KILOBITS_PER_STEP)
                .try_into()?;
        }
        state
            .card()
            .map_or(Ok(()), |card| classes.schedule(&card.port))?;
        state.wanted.bridging.classes = Some(classes);
        Ok(())
    }

    fn qcn(&self, qcn: &mut Qcn) -> Result {
        self.facts.card.qcn().then_some(()).ok_or(EOPNOTSUPP)?;
        let state = self.state.lock();
        for priority in 0..PRIORITIES {
            let reaction = state.card()?.port.reaction(priority)?;
            qcn.rpg_enable[priority] = reaction.is_on().into();
            for (index, values) in parameters(qcn).into_iter().enumerate() {
                values[priority] = reaction.parameter(index);
            }
        }
        if let Some(wanted) = &state.wanted.bridging.qcn {
            qcn.cndd_state_machine = wanted.cndd_state_machine;
        }
        Ok(())
    }

    fn set_qcn(&self, wanted: &Qcn) -> Result {
        self.facts.card.qcn().then_some(()).ok_or(EOPNOTSUPP)?;
        let (kept, mut state) = (KBox::new(*wanted, GFP_KERNEL)?, self.state.lock());
        state
            .card()
            .map_or(Ok(()), |card| set_reactions(&card.port, *wanted))?;
        state.wanted.bridging.qcn = Some(kept);
        Ok(())
    }

    fn qcn_stats(&self, stats: &mut QcnStats) -> Result {
        self.facts.card.qcn().then_some(()).ok_or(EOPNOTSUPP)?;
        let state = self.state.lock();
        for priority in 0..PRIORITIES {
            let counters = state.card()?.port.reaction_counters(priority)?;
            stats.rppp_rp_centiseconds[priority] = counters.centiseconds();
            stats.rppp_created_rps[priority] = counters.limiters();
        }
        Ok(())
    }
}
