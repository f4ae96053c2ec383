// SPDX-License-Identifier: MIT OR Apache-2.0

//! The context fields that steer a card's scheduler and its flow control.
//!
//! Whole messages move at once here, so these have no effect that a test could see. They are held
//! to the values that `__mlx4_ib_modify_qp` and `_mlx4_set_path` give a card.

use super::Engine;
use crate::profile::STATIC_RATES;
use crate::violation::Checked;

/// `MLX4_IB_DEFAULT_SCHED_QUEUE`, to which the service level is added.
const DATA_SCHEDULE: u8 = 0x83;
/// `MLX4_IB_DEFAULT_QP0_SCHED_QUEUE`.
const MANAGEMENT_SCHEDULE: u8 = 0x3f;
/// `MLX4_IB_ACK_REQ_FREQ`.
const LOG_ACK_INTERVAL: u8 = 8;
/// 2.5 Gb/s. No card lacks it, so a driver never lowers a rate beyond it.
const SLOWEST_RATE: u8 = 7;

impl Engine {
    /// For a QP that has just been tied to its port.
    pub(super) fn check_tuning(&self, number: u32) -> Checked {
        let Some(qp) = self.qp(number) else {
            return Ok(());
        };
        let (schedule, rate) = (qp.path().schedule(), qp.path().static_rate());
        let expected = match self.special_role(number) {
            Some((0, _)) => MANAGEMENT_SCHEDULE,
            _ => DATA_SCHEDULE | (qp.path().service_level() << 2),
        };
        require!(
            schedule == expected,
            Tuning,
            "scheduling queue {schedule:#x} in place of {expected:#x}"
        );
        require!(
            rate <= SLOWEST_RATE || STATIC_RATES.checked_shr(rate.into()).unwrap_or(0) & 1 != 0,
            Tuning,
            "this card has no static rate {rate}"
        );
        require!(
            qp.log_ack_interval() == LOG_ACK_INTERVAL,
            Tuning,
            "an acknowledgement is asked for every 2^{} packets",
            qp.log_ack_interval()
        );
        require!(
            qp.srq().is_none() || !qp.advertises_credits(),
            Tuning,
            "a QP on an SRQ has no receive credits to advertise"
        );
        self.check_roce_path(qp)
    }
}
