// SPDX-License-Identifier: GPL-2.0

//! The tables by which an Ethernet port accepts frames.

use super::{
    mac_word,
    setup::{set_port, Part},
    Mac,
};
use crate::hw::{
    command::{Command, Opcode},
    layout::layout,
};

/// The size of the MAC table and of the VLAN table, unless the port has less.
#[doc(alias("MLX4_MAX_MAC_NUM", "MLX4_MAX_VLAN_NUM"))]
pub(crate) const LOG_TABLE_SIZE: u8 = 7;

/// The VLAN table's entries before this one stand for no tag and for an unknown one.
#[doc(alias = "MLX4_VLAN_REGULAR")]
pub(crate) const FIRST_VLAN_ENTRY: usize = 2;

layout! {
    /// Under A0 steering, where frames go: to a base plus their address's place in the MAC table.
    #[doc(alias = "mlx4_set_port_rqp_calc_context")]
    struct QpFormula[0x1c] {
        #[doc(alias = "base_qpn")]
        base: u32 = 0x00[23:0];
        #[doc(alias = "n_mac")]
        log_macs: u8 = 0x05;
        #[doc(alias("vlan_miss", "MLX4_VLAN_MISS_IDX"))]
        unknown_vlan_entry: u8 = 0x0f;
        #[doc(alias = "promisc")]
        promiscuous: bool = 0x14[31];
        #[doc(alias = "promisc")]
        promiscuous_qp: u32 = 0x14[23:0];
        /// All multicast goes to `multicast_qp`.
        #[doc(alias("mcast", "MCAST_DEFAULT"))]
        multicast_by_default: bool = 0x18[31];
        /// Multicast for which the table has no group does.
        #[doc(alias("mcast", "MCAST_DIRECT"))]
        multicast_by_table: bool = 0x18[30];
        #[doc(alias = "mcast")]
        multicast_qp: u32 = 0x18[23:0];
    }
}

pub(crate) fn set_qp_formula(port: u8, formula: &QpFormula) -> Command<'_> {
    set_port(port, Part::QpFormula, formula.as_bytes())
}

/// What one of a port's two tables holds. An unused entry is zero.
pub(crate) trait TableValue: Copy + PartialEq {
    const SIZE: usize;

    /// Fills in an entry of [`Self::SIZE`] bytes.
    fn store(self, entry: &mut [u8]);
    fn write_table(port: u8, entries: &[u8]) -> Command<'_>;
}

impl TableValue for Mac {
    const SIZE: usize = 8;

    fn store(self, entry: &mut [u8]) {
        #[doc(alias = "MLX4_MAC_VALID")]
        const VALID: u64 = 1 << 63;
        entry.copy_from_slice(&(VALID | mac_word(&self)).to_be_bytes());
    }

    fn write_table(port: u8, entries: &[u8]) -> Command<'_> {
        set_port(port, Part::MacTable, entries)
    }
}

/// A VLAN id.
impl TableValue for u16 {
    const SIZE: usize = 4;

    fn store(self, entry: &mut [u8]) {
        #[doc(alias = "MLX4_VLAN_VALID")]
        const VALID: u32 = 1 << 31;
        entry.copy_from_slice(&(VALID | u32::from(self)).to_be_bytes());
    }

    fn write_table(port: u8, entries: &[u8]) -> Command<'_> {
        set_port(port, Part::VlanTable, entries)
    }
}

/// A set of VLAN ids, as one big-endian number with a bit for each.
#[doc(alias = "mlx4_set_vlan_fltr_mbox")]
pub(crate) struct VlanSet([u8; Self::IDS as usize / 8]);

impl VlanSet {
    const IDS: u16 = 4096;
    pub(crate) const EMPTY: Self = Self([0; Self::IDS as usize / 8]);

    fn locate(id: u16) -> (usize, u8) {
        (usize::from(!id % Self::IDS / 8), 1 << (id % 8))
    }

    pub(crate) fn contains(&self, id: u16) -> bool {
        let (byte, bit) = Self::locate(id);
        self.0[byte] & bit != 0
    }

    pub(crate) fn set(&mut self, id: u16, is_member: bool) {
        let (byte, bit) = Self::locate(id);
        self.0[byte] = (self.0[byte] & !bit) | if is_member { bit } else { 0 };
    }

    pub(crate) fn union(&self, other: &Self) -> Self {
        Self(core::array::from_fn(|byte| self.0[byte] | other.0[byte]))
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = u16> + '_ {
        (0..Self::IDS).filter(|id| self.contains(*id))
    }
}

pub(crate) fn set_vlan_filter(port: u8, ids: &VlanSet) -> Command<'_> {
    Command::new(Opcode::SetVlanFltr)
        .input_modifier(port.into())
        .mailbox(&ids.0)
}

/// A step in setting up the port's multicast filter.
#[derive(Clone, Copy)]
pub(crate) enum MulticastStep {
    /// Lets all multicast pass.
    #[doc(alias = "MLX4_MCAST_DISABLE")]
    Disable,
    /// Leaves only broadcast in the filter.
    #[doc(alias = "MLX4_MCAST_CONFIG")]
    Clear,
    #[doc(alias = "MLX4_MCAST_CONFIG")]
    Add(Mac),
    #[doc(alias = "MLX4_MCAST_ENABLE")]
    Enable,
}

pub(crate) const BROADCAST: Mac = [0xff; 6];

pub(crate) fn change_multicast_filter(port: u8, step: MulticastStep) -> Command<'static> {
    const CLEAR: u64 = 1 << 63;
    let command = Command::new(Opcode::SetMcastFltr).input_modifier(port.into());
    match step {
        MulticastStep::Disable => command.opcode_modifier(1),
        MulticastStep::Clear => command.immediate(CLEAR | mac_word(&BROADCAST)),
        MulticastStep::Add(mac) => command.immediate(mac_word(&mac)),
        MulticastStep::Enable => command.opcode_modifier(2),
    }
}
