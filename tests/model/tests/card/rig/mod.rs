// SPDX-License-Identifier: MIT OR Apache-2.0

//! A host with two cards, and the smallest driver that can run them.

pub mod boot;
pub mod ethernet;
pub mod opcodes;
pub mod rules;
pub mod verbs;

pub use hca_model::bytes::Fields;
pub use hca_model::pci::Region;
pub use hca_model::violation::Rule;
pub use opcodes::*;
pub use std::time::Duration;
pub use verbs::*;

use hca_model::pci::HostMemory;
use hca_model::Fabric;
use std::sync::Arc;
use vm_memory::{MmapRegion, VolatileMemory};

/// No outcomes, or no events.
pub const NONE: [u8; 0] = [];
pub const MEMORY: u64 = 256 << 20;
pub const HCR: u64 = 0x80680;
pub const OWNERSHIP: u64 = 0x8069c;
pub const GO: u32 = 1 << 23;
pub const EVENT: u32 = 1 << 22;
pub const TOGGLE: u32 = 1 << 21;
const INBOX: u64 = 0x1000;
pub const OUTBOX: u64 = 0x2000;

#[derive(Clone, Default)]
pub struct Command {
    pub opcode: u16,
    pub op_modifier: u8,
    pub modifier: u32,
    pub input: u64,
    pub inbox: Option<Vec<u8>>,
}

pub fn command(opcode: u16, modifier: u32) -> Command {
    Command {
        opcode,
        modifier,
        ..Command::default()
    }
}

impl Command {
    pub fn inbox(self, bytes: &[u8]) -> Self {
        Self {
            inbox: Some(bytes.to_vec()),
            ..self
        }
    }

    pub fn input(self, input: u64) -> Self {
        Self { input, ..self }
    }

    pub fn variant(self, op_modifier: u8) -> Self {
        Self {
            op_modifier,
            ..self
        }
    }
}

pub struct Reply {
    pub status: u8,
    pub immediate: u64,
    pub outbox: Vec<u8>,
}

/// A ring that a card writes, with 32-byte entries.
#[derive(Clone, Copy, Default)]
pub struct Ring {
    pub address: u64,
    pub size: u32,
    pub consumer: u32,
}

pub struct Rig {
    pub fabric: Fabric,
    pub memory: HostMemory,
    pub now: Duration,
    toggles: [u32; 2],
    next_address: u64,
    next_number: u32,
    next_mtt: u64,
    /// The bus address of each card's ICM, from its first table after the cMPTs.
    pub icm: [u64; 2],
    pub eqs: [Ring; 2],
}

impl Rig {
    pub fn unpowered(profile: &str) -> Self {
        let memory = Arc::new(MmapRegion::new(MEMORY as usize).unwrap());
        // Commands take no time, unless a test asks for it.
        let (name, keys) = profile.split_at(profile.find(',').unwrap_or(profile.len()));
        let profile = format!("{name},jitter_us=0{keys}");
        let mut fabric = Fabric::new(&profile.parse().unwrap(), 2);
        for card in 0..2 {
            fabric.map(card, 0, MEMORY, Arc::clone(&memory), 0, true);
        }
        Self {
            fabric,
            memory,
            now: Duration::ZERO,
            toggles: [0; 2],
            next_address: 1 << 20,
            next_number: 0x110,
            next_mtt: 64,
            icm: [0; 2],
            eqs: Default::default(),
        }
    }

    pub fn wait(&mut self, time: Duration) {
        let end = self.now + time;
        while let Some(deadline) = self
            .fabric
            .next_deadline()
            .filter(|deadline| *deadline <= end)
        {
            self.fabric.advance(deadline);
        }
        self.now = end;
        self.fabric.advance(end);
    }

    /// Naturally aligned, zeroed memory.
    pub fn allocate(&mut self, bytes: u64) -> u64 {
        let size = bytes.next_power_of_two().max(4096);
        let address = self.next_address.next_multiple_of(size);
        self.next_address = address + size;
        address
    }

    /// A number that is free in every table.
    pub fn number(&mut self) -> u32 {
        self.next_number += 1;
        self.next_number
    }

    pub fn poke(&self, address: u64, bytes: &[u8]) {
        self.memory
            .get_slice(address as usize, bytes.len())
            .unwrap()
            .copy_from(bytes);
    }

    pub fn peek(&self, address: u64, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        self.memory
            .get_slice(address as usize, length)
            .unwrap()
            .copy_to(&mut bytes);
        bytes
    }

    pub fn read32(&mut self, card: usize, offset: u64) -> u32 {
        let mut word = [0; 4];
        self.fabric.read(card, Region::Registers, offset, &mut word);
        word.be32(0)
    }

    pub fn write32(&mut self, card: usize, offset: u64, value: u32) {
        self.fabric
            .write(card, Region::Registers, offset, &value.to_be_bytes());
    }

    /// Posts a command without waiting; with a token, it completes by event.
    pub fn post(&mut self, card: usize, command: &Command, token: Option<u16>) {
        let mut input = command.input;
        if let Some(inbox) = &command.inbox {
            self.poke(INBOX, &[0; 4096]);
            self.poke(INBOX, inbox);
            input = INBOX;
        }
        self.toggles[card] ^= TOGGLE;
        let control = GO
            | self.toggles[card]
            | token.map_or(0, |_| EVENT)
            | (u32::from(command.op_modifier) << 12)
            | u32::from(command.opcode);
        let words = [
            (input >> 32) as u32,
            input as u32,
            command.modifier,
            0,
            OUTBOX as u32,
            u32::from(token.unwrap_or(0xffff)) << 16,
            control,
        ];
        for (offset, word) in (HCR..).step_by(4).zip(words) {
            self.write32(card, offset, word);
        }
    }

    pub fn is_busy(&mut self, card: usize) -> bool {
        // The first read after a command may be stale.
        self.read32(card, HCR + 0x18);
        self.read32(card, HCR + 0x18) & (GO | TOGGLE) != self.toggles[card]
    }

    pub fn run(&mut self, card: usize, command: Command) -> Reply {
        self.post(card, &command, None);
        while self.is_busy(card) {
            let deadline = self.fabric.next_deadline().expect("the command never ends");
            self.wait(deadline - self.now);
        }
        Reply {
            status: (self.read32(card, HCR + 0x18) >> 24) as u8,
            immediate: (u64::from(self.read32(card, HCR + 0x0c)) << 32)
                | u64::from(self.read32(card, HCR + 0x10)),
            outbox: self.peek(OUTBOX, 512),
        }
    }

    #[track_caller]
    pub fn ok(&mut self, card: usize, command: Command) -> Reply {
        let reply = self.run(card, command);
        self.expect(&[]);
        assert_eq!(reply.status, 0);
        reply
    }

    /// Runs a command on card 0 that must fail, and break exactly that rule.
    #[track_caller]
    pub fn breaks(&mut self, rule: Rule, command: Command) {
        assert_ne!(self.run(0, command).status, 0);
        self.expect(&[rule]);
    }

    #[track_caller]
    pub fn expect(&mut self, rules: &[Rule]) {
        let violations = self.fabric.take_violations();
        let broken: Vec<_> = violations
            .iter()
            .map(|(_, violation)| violation.rule)
            .collect();
        assert_eq!(broken, rules, "{violations:?}");
    }

    #[track_caller]
    pub fn control(&mut self, request: &str) -> String {
        self.fabric.control(request).unwrap()
    }

    /// Takes a page from card 0 for a moment, as a driver does that frees it and allocates again.
    #[track_caller]
    pub fn withdraw(&mut self, address: u64, expected: &[Rule]) {
        let (page, memory) = (address & !0xfff, self.memory.clone());
        self.fabric.unmap(0, page, 4096);
        self.fabric.map(0, page, 4096, memory, page, true);
        self.is_busy(0);
        self.expect(expected);
    }

    /// A count of card 0, by its JSON pointer.
    pub fn stat(&mut self, pointer: &str) -> u64 {
        let stats: serde_json::Value =
            serde_json::from_str(&self.control("stats --card 0")).unwrap();
        stats.pointer(pointer).unwrap().as_u64().unwrap()
    }

    pub fn take_entry(&self, ring: &mut Ring) -> Option<Vec<u8>> {
        let entry = self.peek(ring.address + 32 * u64::from(ring.consumer % ring.size), 32);
        let is_ours = (entry[31] & 0x80 != 0) == (ring.consumer & ring.size != 0);
        ring.consumer += u32::from(is_ours);
        is_ours.then_some(entry)
    }

    /// Empties the card's EQ, and arms it again.
    pub fn events(&mut self, card: usize) -> Vec<Vec<u8>> {
        let mut ring = self.eqs[card];
        let events = std::iter::from_fn(|| self.take_entry(&mut ring)).collect();
        self.eqs[card] = ring;
        self.fabric.write(
            card,
            Region::Doorbells,
            boot::EQ_DOORBELL,
            &((1 << 31) | ring.consumer).to_be_bytes(),
        );
        events
    }

    pub fn event_types(&mut self, card: usize) -> Vec<u8> {
        self.events(card).iter().map(|event| event[1]).collect()
    }
}

/// No test may leave a violation unexplained.
impl Drop for Rig {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.expect(&[]);
        }
    }
}
