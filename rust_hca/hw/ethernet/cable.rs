// SPDX-License-Identifier: GPL-2.0

//! The EEPROM of a port's cable or transceiver, which firmware reads for a vendor's MAD.

use crate::hw::layout::layout;

pub(crate) const ATTRIBUTE: u16 = 0xff60;

#[doc(alias = "I2C_ADDR_LOW")]
pub(crate) const BASE_ADDRESS: u8 = 0x50;
/// Where an SFP module has its diagnostics, if it has any.
#[doc(alias = "I2C_ADDR_HIGH")]
pub(crate) const DIAGNOSTICS_ADDRESS: u8 = 0x51;

/// What the upper byte of the MAD's status says.
pub(crate) mod refusal {
    #[doc(alias = "CABLE_INF_NOT_CONN")]
    pub(crate) const NO_CABLE: u8 = 3;
    #[doc(alias = "CABLE_INF_I2C_ADDR")]
    pub(crate) const NO_SUCH_ADDRESS: u8 = 7;
}

layout! {
    #[doc(alias = "mlx4_cable_info")]
    struct CableRead[0x40] {
        i2c_address: u8 = 0x00;
        #[doc(alias = "page_num")]
        page: u8 = 0x01;
        #[doc(alias = "dev_mem_address")]
        offset: u16 = 0x02;
        size: u16 = 0x06;
        data: [u8; 48] = 0x10;
    }
}

impl CableRead {
    #[doc(alias = "MODULE_INFO_MAX_READ")]
    pub(crate) const MAX_SIZE: usize = 48;
}
