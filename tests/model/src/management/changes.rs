// SPDX-License-Identifier: MIT OR Apache-2.0

//! Table changes that a test makes in a subnet manager's place, at a moment of its choice.

use super::port_info::{LID, PREFIX};
use super::subnet::{GUIDS_PER_BLOCK, GUID_INFO, PKEYS_PER_BLOCK, PKEY_TABLE, PORT_INFO};
use super::{subnet_mad, MadError, Port, Ports, SET};
use crate::bytes::Fields;
use crate::packet::PERMISSIVE_LID;

#[derive(Clone, Copy)]
pub enum Change {
    Pkey { index: usize, value: u16 },
    Guid { index: usize, value: u64 },
    Prefix(u64),
    Lid(u16),
}

pub struct DeferredChange {
    pub port: u8,
    pub change: Change,
    pub after: &'static str,
    /// Counts the Gets of that attribute down.
    pub countdown: u32,
}

impl Change {
    /// The attribute, modifier and data of the Set that makes this change.
    fn as_set(self, port: &Port) -> Result<(u16, u32, [u8; 64]), MadError> {
        let mut data = port.info.neutral_set();
        match self {
            Self::Pkey { index, value } => {
                let block = (index / PKEYS_PER_BLOCK) as u32;
                data = port.pkey_block(block)?;
                data.put16(2 * (index % PKEYS_PER_BLOCK), value);
                return Ok((PKEY_TABLE, block, data));
            }
            Self::Guid { index, value } => {
                let block = (index / GUIDS_PER_BLOCK) as u32;
                data = port.guid_block(block)?;
                data.put64(8 * (index % GUIDS_PER_BLOCK), value);
                return Ok((GUID_INFO, block, data));
            }
            Self::Prefix(prefix) => data.put64(PREFIX, prefix),
            Self::Lid(lid) => data.put16(LID, lid),
        }
        Ok((PORT_INFO, port.number.into(), data))
    }
}

impl Ports {
    /// Returns whether the port has such an entry.
    pub fn make_change(&mut self, port: u8, change: Change) -> bool {
        self.try_change(port, change).is_ok()
    }

    fn try_change(&mut self, number: u8, change: Change) -> Result<(), MadError> {
        let port = self.managed_port(number)?;
        let (attribute, modifier, data) = change.as_set(port)?;
        let (mkey, sm_lid) = (port.info.mkey(), port.info.sm_lid());
        if self.board.profile.port_events {
            return self.set_attribute(number, attribute, modifier, &data);
        }
        // Without events, a driver learns of a change only by passing the Set on to firmware.
        let mut mad = subnet_mad(SET, attribute, modifier, &data);
        mad.put64(24, mkey);
        self.deliver_smp(
            number,
            if sm_lid == 0 { PERMISSIVE_LID } else { sm_lid },
            mad,
        );
        Ok(())
    }

    pub(super) fn count_down_changes(
        &mut self,
        attribute: &str,
        changes: &mut Vec<DeferredChange>,
    ) {
        for mut deferred in std::mem::take(changes) {
            deferred.countdown -= u32::from(deferred.after == attribute);
            if deferred.countdown == 0 {
                self.make_change(deferred.port, deferred.change);
            } else {
                changes.push(deferred);
            }
        }
    }
}
