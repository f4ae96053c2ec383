// SPDX-License-Identifier: MIT OR Apache-2.0

//! The EEPROM in a cable's plug. Its content is made up: a passive copper cable of 1 m.

use crate::bytes::Fields;
use crate::profile::Module;

const LOW_DEVICE: u8 = 0x50;
const DATA: usize = 16;
const LONGEST_READ: usize = 48;

/// The values go in the high byte of a MAD's status.
#[derive(Clone, Copy)]
pub enum ModuleError {
    NotConnected = 3,
    NoEeprom = 4,
    BadPage = 5,
    BadAddress = 6,
    BadDevice = 7,
}

/// The identity, which SFF-8472 and SFF-8436 lay out alike.
fn identity(identifier: u8, connector: u8, part: &str) -> [u8; 128] {
    let mut block = [0; 128];
    block.put(0, &[identifier, 0, connector]);
    block.put8(12, 103); // hundreds of megabaud
    block.put8(18, 1); // metres of copper
    block.put(20, format!("{:16}", "hca-model").as_bytes());
    block.put(40, format!("{part:16}A1").as_bytes());
    block.put(68, format!("{:16}260101  ", "MODEL0001").as_bytes());
    block
}

fn with_check_codes(mut block: [u8; 128]) -> [u8; 128] {
    for covered in [0..63, 64..95] {
        let bytes = block[covered.clone()].iter();
        block[covered.end] = bytes.fold(0, |sum: u8, byte| sum.wrapping_add(*byte));
    }
    block
}

/// The 256 bytes that show when that page is selected.
fn memory(module: Module, page: u8) -> Result<[u8; 256], ModuleError> {
    const SFP: u8 = 0x03;
    const QSFP_PLUS: u8 = 0x0d;
    const COPPER_PIGTAIL: u8 = 0x21;
    let mut memory = [0; 256];
    match (module, page) {
        (Module::Blank, _) => return Err(ModuleError::NoEeprom),
        (Module::Sfp, 0) => {
            let mut block = identity(SFP, COPPER_PIGTAIL, "SFP-DAC-1M");
            block.put8(1, 4); // the serial id is all that there is
            block.put8(8, 4); // a passive cable
            block.put(58, b"  ");
            memory.put(0, &with_check_codes(block));
        }
        (Module::Qsfp, 0..=3) => {
            memory.put8(0, QSFP_PLUS);
            memory.put8(127, page);
            if page == 0 {
                let mut block = identity(QSFP_PLUS, COPPER_PIGTAIL, "QSFP-DAC-1M");
                block.put8(3, 8); // 40GBASE-CR4
                block.put8(19, 0xa0); // copper without an equaliser
                memory.put(128, &with_check_codes(block));
            } else if page == 2 {
                memory.put(128, b"user page");
            }
        }
        _ => return Err(ModuleError::BadPage),
    }
    Ok(memory)
}

/// Answers the attribute that `mlx4_get_module_info` sends. `module` is `None` without a cable.
pub fn read_module(module: Option<Module>, request: &[u8]) -> Result<Vec<u8>, ModuleError> {
    let memory = memory(module.ok_or(ModuleError::NotConnected)?, request.byte(1))?;
    // A passive SFP cable has no diagnostics at the second address.
    if request.byte(0) != LOW_DEVICE {
        return Err(ModuleError::BadDevice);
    }
    let (address, size) = (usize::from(request.be16(2)), usize::from(request.be16(6)));
    let bytes = memory
        .get(address..address + size)
        .filter(|_| (1..=LONGEST_READ).contains(&size));
    Ok([&request[..DATA], bytes.ok_or(ModuleError::BadAddress)?].concat())
}
