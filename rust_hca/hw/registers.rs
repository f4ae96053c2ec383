// SPDX-License-Identifier: GPL-2.0

//! Where the card's registers are. All of them are big-endian.

use super::layout::{layout, Field};

/// The BAR of the control registers.
pub(crate) const CONTROL_BAR: u32 = 0;
/// The BAR of the UAR pages, which the BlueFlame pages follow.
pub(crate) const UAR_BAR: u32 = 2;

/// The card's unit of UARs and of context memory, whatever the host's page size.
#[doc(alias("MLX4_ICM_PAGE_SHIFT", "DEFAULT_UAR_PAGE_SHIFT"))]
pub(crate) const HW_PAGE_SHIFT: u32 = 12;
#[doc(alias = "MLX4_ICM_PAGE_SIZE")]
pub(crate) const HW_PAGE_SIZE: usize = 1 << HW_PAGE_SHIFT;

/// A range of a BAR.
#[derive(Clone, Copy)]
pub(crate) struct Location {
    pub(crate) bar: u32,
    pub(crate) offset: u64,
    pub(crate) size: usize,
}

impl Location {
    const fn control(offset: u64, size: usize) -> Self {
        Self {
            bar: CONTROL_BAR,
            offset,
            size,
        }
    }
}

/// The command register.
#[doc(alias = "MLX4_HCR_BASE")]
pub(crate) const HCR: Location = Location::control(0x8_0680, Hcr::SIZE);
/// A semaphore: reading zero takes the card, writing zero gives it up.
#[doc(alias = "MLX4_OWNER_BASE")]
pub(crate) const OWNERSHIP: Location = Location::control(0x8_069c, 4);
/// The block that holds [`RESET_TRIGGER`] and [`RESET_SEMAPHORE`].
#[doc(alias = "MLX4_RESET_BASE")]
pub(crate) const RESET: Location = Location::control(0xf_0000, 0x400);
/// Writing 1 resets the chip.
#[doc(alias = "MLX4_RESET_OFFSET")]
pub(crate) const RESET_TRIGGER: usize = 0x10;
/// Reading zero locks out flash updates, until the reset.
#[doc(alias = "MLX4_SEM_OFFSET")]
pub(crate) const RESET_SEMAPHORE: usize = 0x3fc;

/// In the control BAR. Firmware filters the host's accesses while [`UNFILTERED`] is clear.
#[doc(alias = "CR_ENABLE_BIT_OFFSET")]
pub(crate) const ACCESS_FILTER: usize = 0xf_3f04;
#[doc(alias = "CR_ENABLE_BIT")]
pub(crate) const UNFILTERED: u32 = 1 << 6;
/// While the word after the buffer is 1, the filter blocks the reads that have an effect.
pub(crate) const HEALTH_BUFFER_SIZE: usize = 0x40;

/// What every read returns from a card that has left the bus.
pub(crate) const ABSENT: u32 = u32::MAX;

layout! {
    /// The command register. It takes only 32-bit writes, and its last word starts the command.
    struct Hcr[0x1c] {
        #[doc(alias("in_param", "HCR_IN_PARAM_OFFSET"))]
        input: u64 = 0x00;
        #[doc(alias("in_modifier", "HCR_IN_MODIFIER_OFFSET"))]
        input_modifier: u32 = 0x08;
        #[doc(alias("out_param", "HCR_OUT_PARAM_OFFSET"))]
        output: u64 = 0x0c;
        #[doc(alias = "HCR_TOKEN_OFFSET")]
        token: u16 = 0x14;
        #[doc(alias = "HCR_STATUS_OFFSET")]
        control: u32 = 0x18;
        #[doc(alias = "HCR_STATUS_OFFSET")]
        status: u8 = 0x18;
        #[doc(alias = "HCR_GO_BIT")]
        go: bool = 0x18[23];
        #[doc(alias = "HCR_E_BIT")]
        by_event: bool = 0x18[22];
        #[doc(alias = "HCR_T_BIT")]
        toggle: bool = 0x18[21];
        #[doc(alias("op_modifier", "HCR_OPMOD_SHIFT"))]
        opcode_modifier: u8 = 0x1a[7:4];
        #[doc(alias = "op")]
        opcode: u16 = 0x1a[11:0];
    }
}

impl Hcr {
    #[doc(alias = "HCR_OUT_PARAM_OFFSET")]
    pub(crate) const OUTPUT_OFFSET: usize = 0x0c;
    #[doc(alias = "HCR_STATUS_OFFSET")]
    pub(crate) const CONTROL_OFFSET: usize = 0x18;

    /// The words before the control word, with their offsets.
    #[inline(always)]
    pub(crate) fn arguments(&self) -> impl Iterator<Item = (usize, u32)> + '_ {
        let offsets = (0..Self::CONTROL_OFFSET).step_by(4);
        offsets.map(|offset| (offset, Field::load(&self.0, offset)))
    }
}

/// The UARs at the start of the BAR that are kept for event-queue doorbells.
#[doc(alias = "mlx4_get_num_reserved_uar")]
pub(crate) const EQ_DOORBELL_UARS: u32 = 128;
const EQS_PER_UAR: u32 = 4;

/// The first event queue whose doorbell lies beyond the first `uars` UARs.
pub(crate) const fn first_eq_after(uars: u32) -> u32 {
    uars * EQS_PER_UAR
}

/// The doorbell of event queue `number`.
pub(crate) const fn eq_doorbell(number: u32) -> Location {
    let page = (number / EQS_PER_UAR) as u64;
    let slot = (number % EQS_PER_UAR) as u64;
    Location {
        bar: UAR_BAR,
        offset: (page << HW_PAGE_SHIFT) + 0x800 + 8 * slot,
        size: 4,
    }
}
