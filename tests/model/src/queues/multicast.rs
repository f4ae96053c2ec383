// SPDX-License-Identifier: MIT OR Apache-2.0

//! The multicast table: hash slots, then overflow entries that the driver chains to them.

use super::Queues;
use crate::bytes::{Fields, MASK_24};
use crate::command::{Command, Outcome, Reply};
use crate::memory::Table;
use crate::violation::Checked;
use std::collections::BTreeMap;

const GID: usize = 16;
const MEMBERS: usize = 32;
const BLOCKS_LOOPBACK: u32 = 1 << 30;

#[derive(Default)]
pub struct MulticastTable {
    /// Entries that were ever written and are not blank.
    pub entries: BTreeMap<u32, Vec<u8>>,
    /// Unlinked overflow entries keep their old members, so only chains count.
    hash_slots: u32,
    /// For Ethernet frames that match no entry: by port, and by whether they are unicast.
    defaults: BTreeMap<(u8, bool), Vec<u8>>,
}

pub struct Member {
    pub qp: u32,
    pub blocks_loopback: bool,
}

fn next_index(entry: &[u8]) -> u32 {
    entry.be32(0) >> 6
}

fn member_count(entry: &[u8]) -> usize {
    entry.be24(4) as usize
}

fn is_ethernet(entry: &[u8]) -> bool {
    entry.be32(4) >> 30 == 1
}

fn members(entry: &[u8]) -> impl Iterator<Item = Member> + '_ {
    let words = (0..member_count(entry)).map(|member| entry.be32(MEMBERS + 4 * member));
    words.map(|word| Member {
        qp: word & MASK_24,
        blocks_loopback: word & BLOCKS_LOOPBACK != 0,
    })
}

impl MulticastTable {
    fn chain(&self, slot: u32) -> impl Iterator<Item = &Vec<u8>> {
        let follow = |entry: &&Vec<u8>| {
            Some(next_index(entry))
                .filter(|next| *next != 0)
                .and_then(|next| self.entries.get(&next))
        };
        // The limit ends a chain that loops.
        std::iter::successors(self.entries.get(&slot), follow).take(self.entries.len())
    }

    fn linked_entries(&self) -> impl Iterator<Item = &Vec<u8>> {
        let slots = self.entries.range(..self.hash_slots);
        slots.flat_map(|(slot, _)| self.chain(*slot))
    }

    pub fn defaults(&self, port: u8, is_unicast: bool) -> Vec<Member> {
        let entry = self.defaults.get(&(port, is_unicast));
        entry.map_or(Vec::new(), |entry| members(entry).collect())
    }

    /// The QPs in all of a port's Ethernet entries.
    pub fn ethernet_members(&self, port: u8) -> impl Iterator<Item = u32> + '_ {
        self.linked_entries()
            .filter(move |entry| is_ethernet(entry) && entry.byte(GID + 5) == port)
            .flat_map(|entry| members(entry).map(|member| member.qp))
    }

    pub fn groups(&self) -> usize {
        self.groups_with(|_| true)
    }

    /// How many groups have a member that `counts` accepts.
    pub fn groups_with(&self, counts: impl Fn(u32) -> bool) -> usize {
        self.linked_entries()
            .filter(|entry| members(entry).any(|member| counts(member.qp)))
            .count()
    }
}

impl Queues {
    /// Silicon's hash is not public, which is why drivers ask for it. This one is FNV-1a.
    /// `find_entry` asks for another hash for Ethernet, where firmware has B0 steering.
    fn hash_gid(&self, gid: &[u8; 16], is_ethernet: bool) -> u32 {
        let salt = u32::from(is_ethernet && self.board.profile.ethernet.b0_steering);
        let hash = gid.iter().fold(0x811c_9dc5 ^ salt, |hash, byte| {
            (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193)
        });
        let bits = self
            .memory
            .layout
            .log_multicast_hash
            .min(self.board.profile.mgid_hash_bits);
        (hash ^ (hash >> 16)) % (1 << bits)
    }

    fn check_host_keeps_table(&self) -> Checked {
        require!(
            self.memory.layout.managed_steering.is_none(),
            CommandState,
            "steering is device-managed"
        );
        Ok(())
    }

    pub fn mgid_hash(&mut self, command: &Command) -> Outcome {
        self.check_host_keeps_table()?;
        Ok(Reply::Immediate(
            self.hash_gid(&command.inbox.array(0), command.op_modifier == 1)
                .into(),
        ))
    }

    pub fn read_mcg(&mut self, command: &Command) -> Outcome {
        self.check_host_keeps_table()?;
        self.memory
            .check_slot(Table::Multicast, command.in_modifier)?;
        let mut entry = self
            .multicast
            .entries
            .get(&command.in_modifier)
            .cloned()
            .unwrap_or_default();
        entry.resize(
            self.memory.layout.table(Table::Multicast).entry_size as usize,
            0,
        );
        Ok(Reply::Mailbox(entry))
    }

    fn entry_in(&self, command: &Command) -> Checked<Vec<u8>> {
        let mut entry = command.inbox.clone();
        entry.truncate(self.memory.layout.table(Table::Multicast).entry_size as usize);
        let members = member_count(&entry);
        require!(
            MEMBERS + 4 * members <= entry.len(),
            BadParameter,
            "{members} members do not fit"
        );
        Ok(entry)
    }

    /// See `mlx4_WRITE_PROMISC`.
    fn write_default_entry(&mut self, command: &Command) -> Outcome {
        const UNICAST: u32 = 1 << 1;
        let (entry, port) = (self.entry_in(command)?, command.in_modifier >> 16);
        require!(
            self.memory.layout.b0_steering,
            CommandState,
            "a default entry without B0 steering"
        );
        require!(
            (1..=self.board.profile.ports.into()).contains(&port)
                && command.in_modifier & 0xffff & !UNICAST == 0
                && is_ethernet(&entry),
            BadParameter,
            "there is no such default entry"
        );
        let key = (port as u8, command.in_modifier & UNICAST != 0);
        self.multicast.defaults.insert(key, entry);
        Ok(Reply::Done)
    }

    pub fn write_mcg(&mut self, command: &Command) -> Outcome {
        self.check_host_keeps_table()?;
        if command.op_modifier == 1 {
            return self.write_default_entry(command);
        }
        let index = command.in_modifier;
        self.memory.check_slot(Table::Multicast, index)?;
        let table = self.memory.layout.table(Table::Multicast);
        let hash_slots = 1 << self.memory.layout.log_multicast_hash;
        let entry = self.entry_in(command)?;

        let (members, next) = (member_count(&entry), next_index(&entry));
        require!(
            next == 0 || (hash_slots..table.entries as u32).contains(&next),
            BadParameter,
            "next entry {next:#x} is no overflow entry"
        );
        require!(
            members == 0
                || index >= hash_slots
                || self.hash_gid(&entry.array(GID), is_ethernet(&entry)) == index,
            BadParameter,
            "the group does not hash to this slot"
        );

        let multicast = &mut self.multicast;
        multicast.hash_slots = hash_slots;
        if members == 0 && next == 0 {
            multicast.entries.remove(&index);
        } else {
            multicast.entries.insert(index, entry);
        }
        Ok(Reply::Done)
    }

    pub fn multicast_members(&self, gid: &[u8; 16], is_ethernet: bool) -> Vec<Member> {
        let is_group = |entry: &&Vec<u8>| {
            entry.array(GID) == *gid && entry.be32(4) >> 30 == u32::from(is_ethernet)
        };
        let entry = self
            .multicast
            .chain(self.hash_gid(gid, is_ethernet))
            .find(is_group);
        entry.map_or(Vec::new(), |entry| members(entry).collect())
    }
}
