// SPDX-License-Identifier: GPL-2.0

//! Commands that identify the firmware, start it and lend it memory.

use super::{
    command::{Command, Opcode, MAILBOX_SIZE},
    layout::{layout, Fit},
    registers::{Location, HW_PAGE_SHIFT},
};
use kernel::{fmt, prelude::*};

/// The only revision of the command interface that this driver speaks.
#[doc(alias = "MLX4_COMMAND_INTERFACE_MAX_REV")]
pub(crate) const COMMAND_INTERFACE: u16 = 3;

layout! {
    /// The reply to QUERY_FW.
    #[doc(alias = "mlx4_fw")]
    struct FirmwareInfo[0x100] {
        /// The size of the firmware area, in the card's pages.
        #[doc(alias("fw_pages", "QUERY_FW_SIZE_OFFSET"))]
        area_pages: u16 = 0x00;
        #[doc(alias("fw_ver", "QUERY_FW_VER_OFFSET"))]
        major: u16 = 0x02;
        #[doc(alias("fw_ver", "QUERY_FW_VER_OFFSET"))]
        subminor: u16 = 0x04;
        #[doc(alias("fw_ver", "QUERY_FW_VER_OFFSET"))]
        minor: u16 = 0x06;
        #[doc(alias("cmd_if_rev", "QUERY_FW_CMD_IF_REV_OFFSET"))]
        command_interface: u16 = 0x0a;
        #[doc(alias("max_cmds", "QUERY_FW_MAX_CMD_OFFSET"))]
        log_max_commands: u8 = 0x0f;
        #[doc(alias("clr_int_base", "QUERY_FW_CLR_INT_BASE_OFFSET"))]
        clear_interrupt_offset: u64 = 0x20;
        #[doc(alias("clr_int_bar", "QUERY_FW_CLR_INT_BAR_OFFSET"))]
        clear_interrupt_bar: u8 = 0x28[7:6];
        #[doc(alias("catas_offset", "QUERY_FW_ERR_START_OFFSET"))]
        error_buffer_offset: u64 = 0x30;
        #[doc(alias("catas_size", "QUERY_FW_ERR_SIZE_OFFSET"))]
        error_buffer_words: u32 = 0x38;
        #[doc(alias("catas_bar", "QUERY_FW_ERR_BAR_OFFSET"))]
        error_buffer_bar: u8 = 0x3c[7:6];
        #[doc(alias = "QUERY_FW_CLOCK_OFFSET")]
        clock_offset: u64 = 0x50;
        #[doc(alias = "QUERY_FW_CLOCK_BAR")]
        clock_bar: u8 = 0x58[7:6];
    }

    /// The reply to QUERY_ADAPTER.
    #[doc(alias = "mlx4_adapter")]
    struct AdapterInfo[0x100] {
        /// The bit of the clear-interrupt register that belongs to INTx.
        #[doc(alias("inta_pin", "QUERY_ADAPTER_INTA_PIN_OFFSET"))]
        interrupt_pin: u8 = 0x10;
        #[doc(alias = "VSD_OFFSET_SIG1")]
        first_signature: u16 = 0x20;
        #[doc(alias = "VSD_OFFSET_TS_BOARD_ID")]
        topspin_board_id: [u8; 64] = 0x40;
        #[doc(alias = "VSD_OFFSET_MLX_BOARD_ID")]
        swapped_board_id: [u8; 16] = 0xf0;
        #[doc(alias = "VSD_OFFSET_SIG2")]
        second_signature: u16 = 0xfe;
    }

    /// One entry of a mapping command: a run of pages that is aligned to its size.
    #[doc(alias = "mlx4_map_cmd")]
    struct MapEntry[0x10] {
        #[doc(alias = "virt")]
        icm_address: u64 = 0x00;
        #[doc(alias = "mlx4_icm_addr")]
        dma_address: u64 = 0x08;
        #[doc(alias = "lg")]
        log_pages: u8 = 0x0f[5:0];
    }
}

/// Firmware counts 64-bit BARs, each of which takes two PCI BAR numbers.
fn locate(wide_bar: u8, offset: u64, size: usize) -> Location {
    Location {
        bar: u32::from(wide_bar) * 2,
        offset,
        size,
    }
}

impl FirmwareInfo {
    pub(crate) fn version(&self) -> Version {
        Version([self.major(), self.minor(), self.subminor()])
    }

    pub(crate) fn clear_interrupt(&self) -> Location {
        locate(self.clear_interrupt_bar(), self.clear_interrupt_offset(), 8)
    }

    pub(crate) fn error_buffer(&self) -> Location {
        let size = (self.error_buffer_words() as usize).saturating_mul(4);
        locate(self.error_buffer_bar(), self.error_buffer_offset(), size)
    }

    pub(crate) fn clock(&self) -> Location {
        locate(self.clock_bar(), self.clock_offset(), 8)
    }
}

/// A firmware version: major, minor and subminor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Version([u16; 3]);

impl Version {
    /// The form in which the verbs interface reports it.
    pub(crate) fn packed(self) -> u64 {
        let [major, minor, subminor] = self.0.map(u64::from);
        (major << 32) | (minor << 16) | subminor
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, subminor] = self.0;
        write!(f, "{major}.{minor}.{subminor}")
    }
}

impl AdapterInfo {
    /// The board's name, padded with NULs.
    pub(crate) fn board_id(&self) -> [u8; 64] {
        #[doc(alias = "VSD_SIGNATURE_TOPSPIN")]
        const TOPSPIN: u16 = 0x5ad;

        if self.first_signature() == TOPSPIN && self.second_signature() == TOPSPIN {
            return self.topspin_board_id();
        }
        let mut id = [0; 64];
        id[..16].copy_from_slice(&self.swapped_board_id());
        id.chunks_exact_mut(4).for_each(<[u8]>::reverse);
        id
    }
}

/// What lent memory is for.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    /// The firmware's own code and data.
    FirmwareArea,
    /// The card's page tables for context memory.
    Auxiliary,
    /// Context memory, from this ICM address on.
    Icm(u64),
}

impl MapEntry {
    pub(crate) const PER_COMMAND: usize = MAILBOX_SIZE / Self::SIZE;

    /// Describes the 2^`log_size` bytes at `dma_address`, which lie `offset` bytes into the loan.
    pub(crate) fn new(
        purpose: Purpose,
        offset: u64,
        dma_address: u64,
        log_size: u32,
    ) -> Result<Self> {
        let mut entry = Self::default();
        if let Purpose::Icm(start) = purpose {
            entry.set_icm_address(start + offset);
        }
        Ok(*entry
            .set_dma_address(dma_address)
            .set_log_pages((log_size - HW_PAGE_SHIFT).fit()?))
    }
}

/// Lends memory. `entries` holds at most [`MapEntry::PER_COMMAND`] entries.
pub(crate) fn map(purpose: Purpose, entries: &[u8]) -> Command<'_> {
    let opcode = match purpose {
        Purpose::FirmwareArea => Opcode::MapFa,
        Purpose::Auxiliary => Opcode::MapIcmAux,
        Purpose::Icm(_) => Opcode::MapIcm,
    };
    Command::new(opcode)
        .input_modifier((entries.len() / MapEntry::SIZE) as u32)
        .mailbox(entries)
}

/// Takes back a loan of `size` bytes.
pub(crate) fn unmap(purpose: Purpose, size: usize) -> Command<'static> {
    match purpose {
        Purpose::FirmwareArea => Command::new(Opcode::UnmapFa),
        Purpose::Auxiliary => Command::new(Opcode::UnmapIcmAux),
        Purpose::Icm(start) => Command::new(Opcode::UnmapIcm)
            .immediate(start)
            .input_modifier((size >> HW_PAGE_SHIFT) as u32),
    }
    .closing()
}

pub(crate) fn query() -> Command<'static, FirmwareInfo> {
    Command::new(Opcode::QueryFw)
}

pub(crate) fn query_adapter() -> Command<'static, AdapterInfo> {
    Command::new(Opcode::QueryAdapter)
}

pub(crate) fn run() -> Command<'static> {
    Command::new(Opcode::RunFw)
}

/// Makes QUERY_DEV_CAP report the smallest page that the card can map, whatever its flash says.
pub(crate) fn use_small_pages() -> Command<'static> {
    #[doc(alias = "mlx4_mod_stat_cfg")]
    const OVERRIDE_WITH_LOG_SIZE_ZERO: [u8; 4] = [0, 0, 1, 0];
    Command::new(Opcode::ModStatCfg).mailbox(&OVERRIDE_WITH_LOG_SIZE_ZERO)
}

/// Announces the size of the ICM address space. The reply is the auxiliary pages that it needs.
pub(crate) fn set_icm_size(size: u64) -> Command<'static, u64> {
    Command::new(Opcode::SetIcmSize).immediate(size)
}

/// Does nothing, at once.
pub(crate) fn nop() -> Command<'static> {
    const NO_DELAY: u32 = 0x1f;
    Command::new(Opcode::Nop).input_modifier(NO_DELAY)
}

/// Fails if firmware's check of the chip's registers does.
pub(crate) fn check_health() -> Command<'static> {
    Command::new(Opcode::HwHealthCheck)
}
