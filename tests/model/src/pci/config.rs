// SPDX-License-Identifier: MIT OR Apache-2.0

//! PCI config space, with its capabilities.

use super::{vpd, CONFIG_SIZE, DOORBELLS_SIZE, MSIX_PENDING, MSIX_TABLE, REGISTERS_SIZE};
use crate::bytes::Fields;
use crate::profile::{Profile, VENDOR_ID};

const COMMAND: usize = 0x04;
const STATUS: usize = 0x06;
const POWER: usize = 0x40;
const VPD: usize = 0x48;
const EXPRESS: usize = 0x60;
const MSIX: usize = 0x9c;
const DEVICE_CONTROL: usize = EXPRESS + 0x08;
const EXTENDED: usize = 0x100;
const SERIAL_NUMBER: usize = 0x148;
const BOARD_AER: usize = 0x154;

fn pair(low: u16, high: u16) -> u32 {
    u32::from(low) | (u32::from(high) << 16)
}

pub struct ConfigSpace {
    bytes: Vec<u8>,
    writable: Vec<u8>,
    vpd: Option<Vec<u8>>,
}

impl ConfigSpace {
    pub fn new(profile: &Profile, guid: u64) -> Self {
        let mut space = Self {
            bytes: vec![0; CONFIG_SIZE],
            writable: vec![0; CONFIG_SIZE],
            vpd: profile
                .board_capabilities
                .then(|| vpd::contents(profile, guid)),
        };
        space.define(0x00, pair(VENDOR_ID, profile.device_id), 0);
        space.define(COMMAND, pair(0, 0x0010), 0x0546);
        space.define(0x08, pair(profile.revision.into(), profile.class), 0);
        space.define(0x0c, 0, 0xff);
        space.define_bar(0x10, 0x4, REGISTERS_SIZE);
        space.define_bar(0x18, 0xc, DOORBELLS_SIZE);
        space.define(0x2c, pair(profile.subsystem.0, profile.subsystem.1), 0);
        space.define(0x3c, 0x0100, 0xff);
        space.define_capabilities(profile);
        space.define_extended_capabilities(profile, guid);
        space
    }

    fn define_capabilities(&mut self, profile: &Profile) {
        self.define(POWER, pair(0x01, 0x0003), 0);
        self.define(POWER + 4, 0x0008, 0x0003);

        if self.vpd.is_some() {
            self.define(VPD, pair(0x03, 0), 0xffff_0000);
            self.define(VPD + 4, 0, u32::MAX);
        }

        let function_reset = u32::from(profile.third_generation) << 28;
        let eight_lanes = 0x80 | if profile.third_generation { 3 } else { 2 };
        self.define(EXPRESS, pair(0x10, 0x0002), 0);
        self.define(EXPRESS + 0x04, 0x8001 | function_reset, 0);
        self.define(DEVICE_CONTROL, 0x2000, 0x7fff);
        self.define(EXPRESS + 0x0c, eight_lanes.into(), 0);
        self.define(EXPRESS + 0x10, pair(0, eight_lanes), 0x00cb);

        if let Some(last_vector) = profile.msix_vectors.checked_sub(1) {
            self.define(MSIX, pair(0x11, last_vector), 0xc000_0000);
            self.define(MSIX + 4, MSIX_TABLE as u32, 0);
            self.define(MSIX + 8, MSIX_PENDING as u32, 0);
        }

        let mut link = 0x34;
        for capability in [POWER, VPD, EXPRESS, MSIX] {
            if self.bytes.byte(capability) != 0 {
                self.bytes.put8(link, capability as u8);
                link = capability + 1;
            }
        }
    }

    fn define_extended_capabilities(&mut self, profile: &Profile, guid: u64) {
        let header = |id, version: u16, next: usize| pair(id, ((next as u16) << 4) | version);
        let mut aer = EXTENDED;
        if profile.board_capabilities {
            // The list must begin here. Chosen: alternative routing ids, with no further function.
            self.define(EXTENDED, header(0x000e, 1, SERIAL_NUMBER), 0);
            self.define(SERIAL_NUMBER, header(0x0003, 1, BOARD_AER), 0);
            self.bytes.put(SERIAL_NUMBER + 4, &guid.to_le_bytes());
            aer = BOARD_AER;
        }
        self.define(aer, header(0x0001, 2, 0), 0);
        for mask_or_severity in [0x08, 0x0c, 0x14] {
            self.define(aer + mask_or_severity, 0, u32::MAX);
        }
    }

    /// The card flips the address's top bit when it is done. It ignores writes to the data.
    fn access_vpd(&mut self) {
        const FLAG: u16 = 1 << 15;
        let Some(vpd) = &self.vpd else {
            return;
        };
        let address = u16::from_le_bytes(self.bytes.array(VPD + 2));
        if address & FLAG == 0 {
            self.bytes.put(VPD + 4, &vpd.array::<4>(address.into()));
        }
        self.bytes.put(VPD + 2, &(address ^ FLAG).to_le_bytes());
    }

    fn define(&mut self, offset: usize, value: u32, writable: u32) {
        self.bytes.put(offset, &value.to_le_bytes());
        self.writable.put(offset, &writable.to_le_bytes());
    }

    fn define_bar(&mut self, offset: usize, kind: u32, size: u64) {
        self.define(offset, kind, !(size as u32 - 1));
        self.define(offset + 4, 0, u32::MAX);
    }

    pub fn read(&self, offset: usize, data: &mut [u8], intx_asserted: bool) {
        for (at, byte) in (offset..).zip(data) {
            *byte = self.bytes.byte(at) | (u8::from(at == STATUS && intx_asserted) << 3);
        }
    }

    /// Returns whether the write starts a function-level reset.
    pub fn write(&mut self, offset: usize, data: &[u8]) -> bool {
        let mut reset = false;
        for (at, byte) in (offset..).zip(data) {
            let mask = self.writable.byte(at);
            let kept = self.bytes.byte(at) & !mask;
            self.bytes.put8(at, kept | (byte & mask));
            reset |= at == DEVICE_CONTROL + 1 && byte & 0x80 != 0;
        }
        if (offset..offset + data.len()).contains(&(VPD + 3)) {
            self.access_vpd();
        }
        reset && self.bytes.byte(EXPRESS + 0x07) & 0x10 != 0
    }

    pub fn decodes_memory(&self) -> bool {
        self.bytes.byte(COMMAND) & 0x02 != 0
    }

    pub fn is_bus_master(&self) -> bool {
        self.bytes.byte(COMMAND) & 0x04 != 0
    }

    pub fn intx_disabled(&self) -> bool {
        self.bytes.byte(COMMAND + 1) & 0x04 != 0
    }

    pub fn msix_enabled(&self) -> bool {
        self.bytes.byte(MSIX + 3) & 0x80 != 0
    }
}
