// SPDX-License-Identifier: MIT OR Apache-2.0

//! A port's MAC and VLAN tables, and its VLAN and multicast filters.

use crate::bytes::Fields;
use crate::frame::{Frame, Mac};
use crate::violation::Checked;
use std::collections::{BTreeMap, BTreeSet};

const TABLE_ENTRIES: usize = 128;
/// The first two entries stand for untagged frames and for unknown ids.
const FIRST_VLAN_ENTRY: usize = 2;
const VLAN_FILTER_SIZE: usize = 4096 / 8;

#[derive(Default)]
pub struct Filters {
    /// Each address with its place in the table.
    pub macs: BTreeMap<Mac, u32>,
    /// Each id with its place. Only RoCE looks at this table.
    pub vlans: BTreeMap<u16, u32>,
    /// Every id passes until the first SET_VLAN_FLTR, which `mlx4_en` never sends under SR-IOV.
    vlan_filter: Option<[u8; VLAN_FILTER_SIZE]>,
    multicast: BTreeSet<Mac>,
    pub filters_multicast: bool,
}

fn value_at<V: Copy>(table: &BTreeMap<V, u32>, index: u8) -> Option<V> {
    let entry = table.iter().find(|(_, place)| **place == u32::from(index));
    entry.map(|(value, _)| *value)
}

impl Filters {
    pub fn set_mac_table(&mut self, inbox: &[u8]) -> Checked {
        const VALID: u16 = 0x8000;
        let mut macs = BTreeMap::new();
        for (index, entry) in (0..).zip(inbox.chunks(8).take(TABLE_ENTRIES)) {
            require!(
                entry.be16(0) & !VALID == 0,
                BadParameter,
                "entry {index} of the MAC table has reserved bits"
            );
            // `__mlx4_register_mac` counts references instead.
            require!(
                entry.be16(0) == 0 || macs.insert(entry.array(2), index).is_none(),
                BadParameter,
                "entry {index} of the MAC table repeats an address"
            );
        }
        self.macs = macs;
        Ok(())
    }

    pub fn set_vlan_table(&mut self, inbox: &[u8]) -> Checked {
        const VALID: u32 = 1 << 31;
        let mut ids = BTreeMap::new();
        for index in 0..TABLE_ENTRIES {
            let entry = inbox.be32(4 * index);
            let is_new_id =
                entry & !0xfff == VALID && ids.insert(entry as u16, index as u32).is_none();
            require!(
                entry == 0 || (is_new_id && index >= FIRST_VLAN_ENTRY),
                BadParameter,
                "entry {index} of the VLAN table is {entry:#x}"
            );
        }
        self.vlans = ids;
        Ok(())
    }

    pub fn mac_at(&self, index: u8) -> Option<Mac> {
        value_at(&self.macs, index)
    }

    pub fn vlan_at(&self, index: u8) -> Option<u16> {
        value_at(&self.vlans, index)
    }

    /// The mailbox is one big-endian number, with a bit for each id.
    pub fn set_vlan_filter(&mut self, inbox: &[u8]) {
        self.vlan_filter = Some(inbox.array(0));
    }

    fn passes_vlan_id(&self, id: u16) -> bool {
        let byte = VLAN_FILTER_SIZE - 1 - usize::from(id / 8);
        let filter = self.vlan_filter.as_ref();
        filter.is_none_or(|filter| filter[byte] & (1 << (id % 8)) != 0)
    }

    pub fn passing_vlan_ids(&self) -> usize {
        (0..4096).filter(|id| self.passes_vlan_id(*id)).count()
    }

    pub fn passes_vlan(&self, frame: &Frame) -> bool {
        let tag = frame.outer_tag();
        tag.is_none_or(|tag| self.passes_vlan_id(tag.id()))
    }

    pub fn set_multicast_filter(&mut self, mode: u8, input: u64) -> Checked {
        const ADD: u8 = 0;
        const DISABLE: u8 = 1;
        const ENABLE: u8 = 2;
        const CLEAR_FIRST: u64 = 1 << 63;
        match mode {
            ADD => {
                if input & CLEAR_FIRST != 0 {
                    self.multicast.clear();
                }
                self.multicast.insert(input.to_be_bytes().array(2));
            }
            DISABLE | ENABLE => self.filters_multicast = mode == ENABLE,
            other => return Err(violation!(UnknownCommand, "opcode modifier {other}")),
        }
        Ok(())
    }

    /// Broadcast is no exception: `mlx4_en_do_multicast` adds it like any other address.
    pub fn passes_multicast(&self, frame: &Frame) -> bool {
        !frame.is_multicast()
            || !self.filters_multicast
            || self.multicast.contains(&frame.destination())
    }
}
