// SPDX-License-Identifier: GPL-2.0

//! A port's traffic classes: their priorities, their share of the link, and congestion control.

use super::setup::{set_port, Part};
use crate::hw::{
    command::{Command, Opcode},
    layout::{layout, Field},
};

pub(crate) const CLASSES: usize = 8;

layout! {
    #[doc(alias = "mlx4_port_scheduler_tc_cfg_be")]
    struct ClassSchedule[0x08] {
        /// Lower groups go first.
        #[doc(alias = "pg")]
        group: u16 = 0x00;
        /// Of its group's time.
        #[doc(alias = "bw_precentage")]
        percent: u16 = 0x02;
        #[doc(alias = "max_bw_units")]
        limit_unit: u16 = 0x04;
        #[doc(alias = "max_bw_value")]
        limit: u16 = 0x06;
    }

    /// How one priority slows down when a switch reports congestion, by IEEE 802.1Qau.
    #[doc(alias = "mlx4_congestion_control_mb_prio_802_1_qau_params")]
    struct Reaction[0x38] {
        /// One bit for each of the rest.
        #[doc(alias("modify_enable_high", "modify_enable_low"))]
        changes: u64 = 0x00;
        #[doc(alias("extended_enable", "RPG_ENABLE_BIT"))]
        is_on: bool = 0x0c[31];
        #[doc(alias("extended_enable", "CN_TAG_BIT"))]
        tags_frames: bool = 0x0c[30];
    }

    #[doc(alias = "mlx4_congestion_control_mb_prio_802_1_qau_statistics")]
    struct ReactionCounters[0x14] {
        #[doc(alias = "rppp_rp_centiseconds")]
        centiseconds: u64 = 0x00;
        #[doc(alias = "rppp_created_rps")]
        limiters: u32 = 0x10;
    }
}

impl ClassSchedule {
    /// That of the classes which share what the strict ones leave.
    #[doc(alias = "MLX4_EN_TC_ETS")]
    pub(crate) const SHARED_GROUP: u16 = 7;
    pub(crate) const KILOBITS_PER_STEP: u64 = 100_000;

    /// A limit of zero `steps` is none.
    pub(crate) fn new(group: u16, percent: u8, steps: u16) -> Self {
        const IN_STEPS: u16 = 3;
        const IN_GIGABITS: u16 = 4;
        let (unit, limit) = match steps {
            0 => (IN_GIGABITS, 0xff),
            1..=0xff => (IN_STEPS, steps),
            _ => (IN_GIGABITS, steps / 10),
        };
        *Self::default()
            .set_group(group)
            .set_percent(percent.into())
            .set_limit_unit(unit)
            .set_limit(limit)
    }
}

impl Reaction {
    pub(crate) const ALL_CHANGES: u64 = 0xc000_0000_ffc0_0000;
    const PARAMETERS_OFFSET: usize = 0x10;

    /// One of ten, from `rppp_max_rps` to `rpg_min_rate` in the standard's order.
    pub(crate) fn parameter(&self, index: usize) -> u32 {
        Field::load(&self.0, Self::PARAMETERS_OFFSET + 4 * index)
    }

    pub(crate) fn set_parameter(&mut self, index: usize, value: u32) {
        value.store(&mut self.0, Self::PARAMETERS_OFFSET + 4 * index);
    }
}

/// `classes` has four bits for each priority, from the top.
pub(crate) fn map_priorities(port: u8, classes: &[u8; 4]) -> Command<'_> {
    set_port(port, Part::Classes, classes)
}

pub(crate) fn schedule(port: u8, classes: &[[u8; ClassSchedule::SIZE]; CLASSES]) -> Command<'_> {
    set_port(port, Part::Schedule, classes.as_flattened())
}

fn congestion_control<R>(port: u8, priority: usize) -> Command<'static, R> {
    Command::new(Opcode::CongestionCtrl).input_modifier((0x100 << priority) | u32::from(port))
}

pub(crate) fn query_reaction(port: u8, priority: usize) -> Command<'static, Reaction> {
    congestion_control(port, priority)
}

pub(crate) fn query_reaction_counters(
    port: u8,
    priority: usize,
) -> Command<'static, ReactionCounters> {
    congestion_control(port, priority).opcode_modifier(1)
}

pub(crate) fn set_reaction(port: u8, priority: usize, reaction: &Reaction) -> Command<'_> {
    congestion_control(port, priority)
        .opcode_modifier(4)
        .mailbox(reaction.as_bytes())
}
