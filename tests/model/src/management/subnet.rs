// SPDX-License-Identifier: MIT OR Apache-2.0

//! The subnet management agent.

use super::port_info::{PortInfo, PortState};
use super::{Mad, MadError, Port, Ports, DATA, SET};
use crate::bytes::Fields;
use crate::queues::Event;

pub const NOTICE: u16 = 0x02;
const NODE_DESCRIPTION: u16 = 0x10;
const NODE_INFO: u16 = 0x11;
pub const GUID_INFO: u16 = 0x14;
pub const PORT_INFO: u16 = 0x15;
pub const PKEY_TABLE: u16 = 0x16;
const LANE_MAP: u16 = 0x17;
const ARBITRATION: u16 = 0x18;
pub const MODULE_INFO: u16 = 0xff60;
const EXTENDED_PORT_INFO: u16 = 0xff90;

pub const ATTRIBUTES: &[(u16, &str)] = &[
    (NOTICE, "Notice"),
    (NODE_DESCRIPTION, "NodeDescription"),
    (NODE_INFO, "NodeInfo"),
    (GUID_INFO, "GUIDInfo"),
    (PORT_INFO, "PortInfo"),
    (PKEY_TABLE, "P_KeyTable"),
    (LANE_MAP, "SLtoVLMappingTable"),
    (ARBITRATION, "VLArbitrationTable"),
    (MODULE_INFO, "ModuleInfo"),
    (EXTENDED_PORT_INFO, "ExtendedPortInfo"),
];

pub const GUIDS_PER_BLOCK: usize = 8;
pub const PKEYS_PER_BLOCK: usize = 32;

type Attribute = [u8; 64];

/// The entries of one block that exist. QUERY_PORT rounds a table's length up to a power of two,
/// so the blocks up to that length are valid too.
fn block_entries(
    length: usize,
    per_block: usize,
    block: u32,
) -> Result<std::ops::Range<usize>, MadError> {
    let first = (block & 0xffff) as usize * per_block;
    (first < length.next_power_of_two())
        .then(|| first..length.min(first + per_block))
        .ok_or(MadError::BadValue)
}

impl Port {
    pub(super) fn guid_block(&self, block: u32) -> Result<Attribute, MadError> {
        let mut data = [0; 64];
        for index in block_entries(self.guids.len(), GUIDS_PER_BLOCK, block)? {
            data.put64(8 * (index % GUIDS_PER_BLOCK), self.guids[index]);
        }
        Ok(data)
    }

    pub(super) fn pkey_block(&self, block: u32) -> Result<Attribute, MadError> {
        let mut data = [0; 64];
        for index in block_entries(self.pkeys.len(), PKEYS_PER_BLOCK, block)? {
            data.put16(2 * (index % PKEYS_PER_BLOCK), self.pkeys[index]);
        }
        Ok(data)
    }

    /// Returns a bit for each entry of the block that changed. The first GUID is fixed.
    fn set_guids(&mut self, block: u32, data: &[u8]) -> Result<u32, MadError> {
        let entries =
            block_entries(self.guids.len(), GUIDS_PER_BLOCK, block)?.filter(|index| *index != 0);
        Ok(entries.fold(0, |changed, index| {
            let (slot, old) = (index % GUIDS_PER_BLOCK, self.guids[index]);
            self.guids[index] = data.be64(8 * slot);
            changed | (u32::from(self.guids[index] != old) << slot)
        }))
    }

    fn set_pkeys(&mut self, block: u32, data: &[u8]) -> Result<u32, MadError> {
        Ok(
            block_entries(self.pkeys.len(), PKEYS_PER_BLOCK, block)?.fold(0, |changed, index| {
                let (slot, old) = (index % PKEYS_PER_BLOCK, self.pkeys[index]);
                self.pkeys[index] = data.be16(2 * slot);
                changed | (u32::from(self.pkeys[index] != old) << slot)
            }),
        )
    }

    fn arbitration_table(&mut self, modifier: u32) -> Result<&mut [u8; 16], MadError> {
        match modifier >> 16 {
            1 => Ok(&mut self.arbitration[0]),
            3 => Ok(&mut self.arbitration[1]),
            _ => Err(MadError::BadValue),
        }
    }
}

impl Ports {
    pub(super) fn managed_port(&mut self, number: u8) -> Result<&mut Port, MadError> {
        self.port_mut(number.into()).map_err(|_| MadError::BadValue)
    }

    /// Answers a Get or a Set that came in through `local_port`.
    pub(super) fn subnet_agent(&mut self, local_port: u8, mad: &Mad) -> Result<Vec<u8>, MadError> {
        let (attribute, modifier) = (mad.be16(16), mad.be32(20));
        let names_port = matches!(attribute, PORT_INFO | EXTENDED_PORT_INFO) && modifier as u8 != 0;
        let port = if names_port {
            modifier as u8
        } else {
            local_port
        };
        if mad.byte(3) == SET {
            self.set_attribute(port, attribute, modifier, &mad.array(DATA))?;
        }

        let mut data = [0; 64];
        match attribute {
            NODE_DESCRIPTION => match &self.node_description {
                Some(description) => data = *description,
                None => data.put(0, format!("{} model", self.board.profile.name).as_bytes()),
            },
            NODE_INFO => data = self.node_info(local_port),
            GUID_INFO => data = self.managed_port(port)?.guid_block(modifier)?,
            PORT_INFO => data = self.managed_port(port)?.info.get(local_port),
            PKEY_TABLE => data = self.managed_port(port)?.pkey_block(modifier)?,
            LANE_MAP => data.put(0, &self.managed_port(port)?.lanes),
            ARBITRATION => data.put(0, self.managed_port(port)?.arbitration_table(modifier)?),
            // All zeros: FDR10 is not offered.
            EXTENDED_PORT_INFO if self.board.profile.third_generation => {}
            _ => return Err(MadError::Unsupported),
        }
        Ok(data.to_vec())
    }

    fn node_info(&self, local_port: u8) -> Attribute {
        const CHANNEL_ADAPTER: u8 = 1;
        const VENDOR_OUI: u32 = 0x0002c9;
        let mut data = [0; 64];
        data.put(0, &[1, 1, CHANNEL_ADAPTER, self.board.profile.ports]);
        data.put64(4, self.board.guid + 3);
        data.put64(12, self.board.guid);
        data.put64(20, self.board.guid + u64::from(local_port));
        data.put16(28, self.board.profile.pkeys.into());
        data.put16(30, self.board.profile.device_id);
        data.put32(32, self.board.profile.revision.into());
        data.put32(36, (u32::from(local_port) << 24) | VENDOR_OUI);
        data
    }

    pub(super) fn set_attribute(
        &mut self,
        number: u8,
        attribute: u16,
        modifier: u32,
        data: &Attribute,
    ) -> Result<(), MadError> {
        let port = self.managed_port(number)?;
        let mut changed_entries = 0;
        match attribute {
            PORT_INFO => self.set_port_info(number, data)?,
            GUID_INFO => changed_entries = port.set_guids(modifier, data)?,
            PKEY_TABLE => changed_entries = port.set_pkeys(modifier, data)?,
            LANE_MAP => port.lanes = data.array(0),
            ARBITRATION => *port.arbitration_table(modifier)? = data.array(0),
            _ => return Err(MadError::Unsupported),
        }
        if changed_entries != 0 {
            self.report_change(
                number,
                attribute,
                &[
                    (modifier & 0xffff).to_be_bytes(),
                    changed_entries.to_be_bytes(),
                ]
                .concat(),
            );
        }
        Ok(())
    }

    fn set_port_info(&mut self, number: u8, data: &Attribute) -> Result<(), MadError> {
        let info = &mut self.managed_port(number)?.info;
        let old = info.clone();
        info.set(data)?;
        let new = info.clone();

        let changes = [
            old.sm_lid() != new.sm_lid(),
            old.prefix() != new.prefix(),
            (old.lid(), old.lmc()) != (new.lid(), new.lmc()),
            PortInfo::asks_to_reregister(data),
            old.sm_level() != new.sm_level(),
        ];
        let changed: u32 = changes
            .iter()
            .zip(0..)
            .map(|(differs, bit)| u32::from(*differs) << bit)
            .sum();
        if changed != 0 {
            let mut details = [0; 20];
            details.put16(0, new.sm_lid());
            details.put16(2, new.lid());
            details.put32(4, changed);
            details.put8(11, new.sm_level());
            details.put64(12, new.prefix());
            self.report_change(number, PORT_INFO, &details);
        }
        if old.state != new.state && new.state == PortState::Active {
            self.announce(Event::port_change(number, true));
        }
        Ok(())
    }

    fn report_change(&mut self, port: u8, attribute: u16, details: &[u8]) {
        if self.board.profile.port_events {
            self.announce(Event::port_management(port, attribute, details));
        }
    }
}
