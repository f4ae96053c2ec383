// SPDX-License-Identifier: MIT OR Apache-2.0

//! The PortInfo attribute, and the port state machine that a subnet manager drives through it.

use super::port::DEFAULT_PREFIX;
use super::MadError;
use crate::bytes::Fields;
use crate::profile::{Profile, Speed};

pub const PREFIX: usize = 8;
pub const LID: usize = 16;
const SM_LID: usize = 18;
const CAPABILITIES: usize = 20;
const SPEEDS_AND_STATE: usize = 32;
const PHYSICAL_STATE: usize = 33;
const PROTECTION_AND_LMC: usize = 34;
const MTU_AND_SM_LEVEL: usize = 36;
const LANE_CAPABILITY: usize = 37;
const MTU_CAPABILITY: usize = 41;
const LANES_IN_USE: usize = 43;
const BAD_MKEYS: usize = 44;
const BAD_PKEYS: usize = 46;
const BAD_QKEYS: usize = 48;
const SUBNET_TIMEOUT: usize = 51;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum PortState {
    Down = 1,
    Init = 2,
    Armed = 3,
    Active = 4,
}

#[derive(Clone)]
pub struct PortInfo {
    bytes: [u8; 64],
    pub state: PortState,
    pub disabled: bool,
    /// The subnet manager has asked for the link to go down and train again.
    pub retrain: bool,
}

impl PortInfo {
    pub fn new(profile: &Profile) -> Self {
        let (speeds, active_speed) = match profile.speed {
            Speed::Ddr => (3, 2),
            Speed::Qdr | Speed::Fdr => (7, 4),
        };
        let mut bytes = [0; 64];
        bytes.put64(PREFIX, DEFAULT_PREFIX);
        bytes.put32(CAPABILITIES, profile.port_capabilities);
        bytes.put(29, &[profile.width_capability, profile.width_capability, 2]);
        bytes.put8(SPEEDS_AND_STATE, speeds << 4);
        bytes.put8(35, (active_speed << 4) | speeds);
        bytes.put(39, &[8, 8]); // entries in each arbitration table
        bytes.put8(50, profile.gids);
        bytes.put(SUBNET_TIMEOUT, &[18, 16]); // then the response time
        if profile.speed == Speed::Fdr {
            bytes.put(62, &[0x11, 0x01]); // the extended speeds: active and supported, then enabled
        }
        let mut info = Self {
            bytes,
            state: PortState::Down,
            disabled: false,
            retrain: false,
        };
        info.set_limits(Some(4), Some(8));
        info
    }

    pub fn mkey(&self) -> u64 {
        self.bytes.be64(0)
    }

    pub fn guards_reads(&self) -> bool {
        self.bytes.byte(PROTECTION_AND_LMC) >> 6 >= 2
    }

    pub fn prefix(&self) -> u64 {
        self.bytes.be64(PREFIX)
    }

    pub fn lid(&self) -> u16 {
        self.bytes.be16(LID)
    }

    pub fn lmc(&self) -> u8 {
        self.bytes.byte(PROTECTION_AND_LMC) & 7
    }

    pub fn sm_lid(&self) -> u16 {
        self.bytes.be16(SM_LID)
    }

    pub fn sm_level(&self) -> u8 {
        self.bytes.byte(MTU_AND_SM_LEVEL) & 0xf
    }

    pub fn mtu(&self) -> usize {
        128 << (self.bytes.byte(MTU_AND_SM_LEVEL) >> 4)
    }

    pub fn capabilities(&self) -> u32 {
        self.bytes.be32(CAPABILITIES)
    }

    /// Returns whether they changed.
    pub fn set_capabilities(&mut self, mask: u32) -> bool {
        let old = self.capabilities();
        self.bytes.put32(CAPABILITIES, mask);
        old != mask
    }

    fn set_bits(&mut self, offset: usize, bits: u8, value: u8) {
        let kept = self.bytes.byte(offset) & !bits;
        self.bytes.put8(offset, kept | (value & bits));
    }

    /// Takes an MTU code and a count of lanes.
    pub fn set_limits(&mut self, mtu: Option<u8>, lanes: Option<u8>) {
        if let Some(mtu) = mtu {
            self.set_bits(MTU_CAPABILITY, 0x0f, mtu);
            self.set_bits(MTU_AND_SM_LEVEL, 0xf0, mtu << 4);
        }
        if let Some(code) = lanes.map(|lanes| lanes.ilog2() as u8 + 1) {
            self.set_bits(LANE_CAPABILITY, 0xf0, code << 4);
            self.set_bits(LANES_IN_USE, 0xf0, code << 4);
        }
    }

    fn count(&mut self, offset: usize) {
        let count = self.bytes.be16(offset).saturating_add(1);
        self.bytes.put16(offset, count);
    }

    pub fn count_bad_mkey(&mut self) {
        self.count(BAD_MKEYS);
    }

    pub fn count_bad_pkey(&mut self) {
        self.count(BAD_PKEYS);
    }

    pub fn count_bad_qkey(&mut self) {
        self.count(BAD_QKEYS);
    }

    pub fn reset_bad_qkeys(&mut self) {
        self.bytes.put16(BAD_QKEYS, 0);
    }

    /// The attribute, in answer to a request that came in through `local_port`.
    pub fn get(&self, local_port: u8) -> [u8; 64] {
        const POLLING: u8 = 2;
        let physical_state = match self.state {
            _ if self.disabled => 3,
            PortState::Down => POLLING,
            _ => 5,
        };
        let mut bytes = self.bytes;
        bytes[28] = local_port;
        bytes[SPEEDS_AND_STATE] |= self.state as u8;
        bytes[PHYSICAL_STATE] = (physical_state << 4) | POLLING;
        bytes
    }

    /// The attribute as a Set that changes nothing.
    pub fn neutral_set(&self) -> [u8; 64] {
        self.bytes
    }

    pub fn asks_to_reregister(data: &[u8]) -> bool {
        data.byte(SUBNET_TIMEOUT) & 0x80 != 0
    }

    pub(super) fn set(&mut self, data: &[u8]) -> Result<(), MadError> {
        let (state, physical_state) = (
            data.byte(SPEEDS_AND_STATE) & 0xf,
            data.byte(PHYSICAL_STATE) >> 4,
        );
        let mtu = data.byte(MTU_AND_SM_LEVEL) >> 4;
        if physical_state > 3 || !(1..=self.bytes.byte(MTU_CAPABILITY) & 0xf).contains(&mtu) {
            return Err(MadError::BadValue);
        }
        match (state, self.state) {
            (0, _) => {}
            (1, _) => self.retrain = true,
            (3, PortState::Init) => self.state = PortState::Armed,
            (4, PortState::Armed | PortState::Active) => self.state = PortState::Active,
            _ => return Err(MadError::BadValue),
        }
        if physical_state != 0 {
            (self.retrain, self.disabled) = (true, physical_state == 3);
        }

        // The keys, the addresses and the lease; then the violation counters, which can be cleared.
        for offset in (0..CAPABILITIES)
            .chain([26, 27, PROTECTION_AND_LMC, MTU_AND_SM_LEVEL, 38, 53])
            .chain(BAD_MKEYS..BAD_QKEYS + 2)
        {
            self.bytes.put8(offset, data.byte(offset));
        }
        self.set_bits(SUBNET_TIMEOUT, 0x1f, data.byte(SUBNET_TIMEOUT));
        if data.byte(LANES_IN_USE) >> 4 != 0 {
            self.set_bits(LANES_IN_USE, 0xf0, data.byte(LANES_IN_USE));
        }
        Ok(())
    }
}
