// SPDX-License-Identifier: MIT OR Apache-2.0

//! Late firmware's filter, behind which a driver may copy all of BAR 0.

use crate::chip::HEALTH_BUFFER;

/// Its bit 6 turns the filter off.
const CONTROL: u64 = 0xf3f04;
const OFF: u32 = 1 << 6;
const HEALTH_BUFFER_SIZE: u64 = 0x40;
/// While it is 1, the filter keeps the host from registers whose reading has an effect.
const BLOCKER: u64 = HEALTH_BUFFER + HEALTH_BUFFER_SIZE;
pub const BLOCKED: u32 = 0xbada_cce5;

pub struct Filter {
    control: u32,
    blocker: u32,
}

impl Default for Filter {
    /// Chosen, with a bit that the driver has no business with.
    fn default() -> Self {
        Self {
            control: OFF | 1,
            blocker: 0,
        }
    }
}

impl Filter {
    pub fn is_blocking(&self) -> bool {
        self.control & OFF == 0 && self.blocker == 1
    }

    /// Behind the filter, a register that the model does not know holds its own offset.
    pub fn read(&self, offset: u64) -> Option<u32> {
        match offset {
            CONTROL => Some(self.control),
            _ => self.is_blocking().then_some(offset as u32),
        }
    }

    /// Returns whether a driver may write that.
    pub fn write(&mut self, offset: u64, value: u32) -> bool {
        match offset {
            CONTROL if (value ^ self.control) & !OFF == 0 => self.control = value,
            BLOCKER if value <= 1 => self.blocker = value,
            _ => return false,
        }
        true
    }
}
