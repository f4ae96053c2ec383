// SPDX-License-Identifier: MIT OR Apache-2.0

//! The order in which ports, the special QPs and EQs open and close, as the C driver has it.
//!
//! That driver goes on with its teardown after firmware refuses a step, which excuses the step.

use super::Chip;
use crate::bytes::{Fields, MASK_24};
use crate::command::Command;
use crate::management::{CHANGE_LANES, CHANGE_MTU};
use crate::profile::Protocol;
use crate::violation::Checked;

impl Chip {
    pub(super) fn unclosed_ports(&self) -> impl Iterator<Item = u32> + '_ {
        let is_open = |number: &u32| {
            self.engine
                .ports
                .port(*number)
                .is_ok_and(|port| port.is_open())
        };
        (1..=2)
            .filter(is_open)
            .filter(|_| !self.refused.contains("CLOSE_PORT"))
    }

    fn check_closed(&self, port: u32) -> Checked {
        require!(
            self.unclosed_ports().all(|open| open != port),
            Order,
            "the port is open"
        );
        Ok(())
    }

    fn check_qp0(&self, port: u32) -> Checked {
        let (engine, port) = (&self.engine, self.engine.ports.port(port)?);
        let is_ready = |qp0| engine.qp(qp0).is_some_and(|qp| qp.can_receive());
        require!(
            engine.ports.sense(port) == Some(Protocol::Ethernet)
                || engine.special_qp(0, port.number).is_none_or(is_ready),
            Order,
            "the port's QP0 cannot receive yet"
        );
        Ok(())
    }

    pub(super) fn check_order(&self, command: &Command) -> Checked {
        let number = command.in_modifier;
        match command.name {
            // `mlx4_ib` opens a port once, when its QP0 has become ready for the subnet manager.
            // `mlx4_en` opens its port when it loads, and again when the interface comes up.
            "INIT_PORT" if !self.engine.ports.port(number)?.is_ethernet => {
                self.check_closed(number).and(self.check_qp0(number))?
            }
            // `set_port_ib_mtu` closes the port first.
            "SET_PORT"
                if command.op_modifier == 0
                    && command.inbox.be32(0) & (CHANGE_LANES | CHANGE_MTU) != 0 =>
            {
                self.check_closed(number)?
            }
            // `mlx4_unload_one` closes the ports first.
            "CONF_SPECIAL_QP" if number & MASK_24 == 0 => require!(
                self.unclosed_ports().next().is_none(),
                Order,
                "a port is open"
            ),
            "2RST_QP" if self.refused.is_empty() => {
                self.engine.check_unsteered(number & MASK_24)?
            }
            // `mlx4_cleanup_eq_table` unmaps the events first.
            "HW2SW_EQ" if !self.refused.contains("MAP_EQ") => require!(
                !self.engine.queues.events.has_events_mapped_to(number),
                Order,
                "events are still mapped to this EQ"
            ),
            _ => {}
        }
        Ok(())
    }
}
