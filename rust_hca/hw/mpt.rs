// SPDX-License-Identifier: GPL-2.0

//! Entries of the protection table: memory regions and windows.

use super::{
    command::{Command, Opcode},
    layout::layout,
    translation::Translation,
};
use kernel::num::Bounded;

layout! {
    /// The input of SW2HW_MPT.
    #[doc(alias = "mlx4_mpt_entry")]
    struct MptEntry[0x40] {
        #[doc(alias = "flags")]
        status: u8 = 0x00[7:4];
        #[doc(alias = "MLX4_MPT_FLAG_MIO")]
        memory_io: bool = 0x00[17];
        #[doc(alias("MLX4_PERM_BIND_MW", "MLX4_MPT_FLAG_BIND_ENABLE"))]
        bind_windows: bool = 0x00[15];
        #[doc(alias = "MLX4_PERM_ATOMIC")]
        remote_atomic: bool = 0x00[14];
        #[doc(alias = "MLX4_PERM_REMOTE_WRITE")]
        remote_write: bool = 0x00[13];
        #[doc(alias = "MLX4_PERM_REMOTE_READ")]
        remote_read: bool = 0x00[12];
        #[doc(alias = "MLX4_PERM_LOCAL_WRITE")]
        local_write: bool = 0x00[11];
        #[doc(alias = "MLX4_PERM_LOCAL_READ")]
        local_read: bool = 0x00[10];
        #[doc(alias = "MLX4_MPT_FLAG_PHYSICAL")]
        untranslated: bool = 0x00[9];
        #[doc(alias = "MLX4_MPT_FLAG_REGION")]
        is_region: bool = 0x00[8];
        #[doc(alias = "MLX4_MPT_QP_FLAG_BOUND_QP")]
        bound_to_qp: bool = 0x04[7];
        /// The entry's index, with the key's variable byte above it.
        #[doc(alias = "key")]
        number: u32 = 0x08;
        #[doc(alias = "MLX4_MPT_PD_FLAG_RAE")]
        remote_access_allowed: bool = 0x0c[28];
        #[doc(alias = "MLX4_MPT_PD_FLAG_FAST_REG")]
        fast_registration: bool = 0x0c[27];
        /// One bit each for local and remote invalidation.
        #[doc(alias = "MLX4_MPT_PD_FLAG_EN_INV")]
        invalidation: u32 = 0x0c[25:24];
        #[doc(alias = "pd_flags")]
        pd: u32 = 0x0c[23:0];
        start: u64 = 0x10;
        length: u64 = 0x18;
        #[doc(alias = "mtt_addr")]
        mtt_address: u64 = 0x2c;
        #[doc(alias = "mtt_sz")]
        mtt_entries: u32 = 0x34;
        #[doc(alias = "entity_size")]
        page_shift: u32 = 0x38;
    }
}

/// The most pages of one fast registration: its page list may not cross a 4 KiB boundary.
#[doc(alias = "MLX4_MAX_FAST_REG_PAGES")]
pub(crate) const MAX_FAST_PAGES: u32 = 511;

/// Set in each address of a fast registration's page list.
#[doc(alias = "MLX4_MTT_FLAG_PRESENT")]
pub(crate) const PAGE_PRESENT: u64 = 1;

impl MptEntry {
    /// The status with which a valid region is handed over.
    #[doc(alias = "MLX4_MPT_FLAG_SW_OWNS")]
    const SOFTWARE_OWNED: Bounded<u8, 4> = Bounded::<u8, 4>::new::<0xf>();
    /// The status of an entry that a work request will make valid.
    #[doc(alias = "MLX4_MPT_FLAG_FREE")]
    const FREE: Bounded<u8, 4> = Bounded::<u8, 4>::new::<0x3>();
    #[doc(alias = "MLX4_MPT_PD_FLAG_EN_INV")]
    const ANY_INVALIDATION: Bounded<u32, 2> = Bounded::<u32, 2>::new::<0b11>();

    /// The key by which work requests name entry `number`.
    pub(crate) fn key(number: u32) -> u32 {
        number.rotate_left(8)
    }

    fn region(pd: Bounded<u32, 24>, status: Bounded<u8, 4>) -> Self {
        *Self::default()
            .set_status(status)
            .set_memory_io(true)
            .set_is_region(true)
            .set_invalidation(Self::ANY_INVALIDATION)
            .set_pd(pd)
    }

    /// A readable region in which addresses are DMA addresses.
    pub(crate) fn all_memory(pd: Bounded<u32, 24>) -> Self {
        *Self::region(pd, Self::SOFTWARE_OWNED)
            .set_local_read(true)
            .set_untranslated(true)
            .set_length(u64::MAX)
            .set_page_shift(12)
    }

    /// A readable region, still without its range and translation.
    pub(crate) fn translated(pd: Bounded<u32, 24>) -> Self {
        *Self::region(pd, Self::SOFTWARE_OWNED).set_local_read(true)
    }

    /// A region whose translation the card writes, into `entries` entries at `mtt_address`.
    pub(crate) fn fast(pd: Bounded<u32, 24>, mtt_address: u64, entries: u32) -> Self {
        *Self::region(pd, Self::FREE)
            .set_fast_registration(true)
            .set_remote_access_allowed(true)
            .set_mtt_address(mtt_address)
            .set_mtt_entries(entries)
    }

    pub(crate) fn type_1_window(pd: Bounded<u32, 24>) -> Self {
        *Self::default().set_pd(pd)
    }

    pub(crate) fn type_2_window(pd: Bounded<u32, 24>) -> Self {
        *Self::type_1_window(pd)
            .set_status(Self::FREE)
            .set_bound_to_qp(true)
            .set_invalidation(Self::ANY_INVALIDATION)
    }

    pub(crate) fn set_translation(&mut self, translation: Translation) -> &mut Self {
        self.set_mtt_address(translation.address)
            .set_page_shift(translation.page_shift)
    }
}

pub(crate) fn open(index: u32, entry: &MptEntry) -> Command<'_> {
    Command::new(Opcode::Sw2HwMpt)
        .input_modifier(index)
        .mailbox(entry.as_bytes())
}

/// Fails for a region that a window is bound to.
pub(crate) fn close(index: u32) -> Command<'static> {
    const WITHOUT_CONTEXT: u8 = 1;
    Command::new(Opcode::Hw2SwMpt)
        .opcode_modifier(WITHOUT_CONTEXT)
        .input_modifier(index)
        .closing()
}
