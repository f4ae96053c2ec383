// SPDX-License-Identifier: MIT OR Apache-2.0

//! Bring-up, in the steps that tests stop at.

use super::*;

/// The tables after the 4 GiB of cMPTs, as offsets from [`TABLES`].
pub const TABLES: u64 = 4 << 30;
pub const MTT: u64 = 0x40000;
pub const MPT: u64 = 0x80000;
const TABLES_SIZE: u64 = 1 << 20;
pub const EQ: u32 = 32;
pub const EQ_DOORBELL: u64 = 8 * 4096 + 0x800;

pub fn init_hca() -> Vec<u8> {
    let mut inbox = vec![0; 0x200];
    inbox[0] = 2;
    inbox.put32(0x14, 0x9); // address-vector port checks and IPoIB checksums
    for (field, offset, log_entries) in [
        (0x30, 0, 10), // QPs
        (0x100, MTT, 0),
        (0xf0, MPT, 0),
        (0x60, 0x90000, 0),  // alternate paths
        (0x48, 0xa0000, 10), // SRQs
        (0x50, 0xc0000, 10), // CQs
        (0x90, 0xe0000, 0),  // RDMARC
        (0x80, 0xe8000, 6),  // EQs
        (0xc0, 0xea000, 0),  // multicast
        (0x70, 0xec000, 0),  // auxiliary contexts
    ] {
        inbox.put64(field, (TABLES + offset) | log_entries);
    }
    for (field, value) in [
        (0xd3, 6),
        (0xd7, 5),
        (0xdb, 6),
        (0xf8, 0x80),
        (0xfb, 10),
        (0x12a, 10),
    ] {
        inbox[field] = value;
    }
    inbox
}

pub fn map(opcode: u16, icm: u64, address: u64, bytes: u64) -> Command {
    let entry = [icm, address | u64::from(bytes.ilog2() - 12)].map(u64::to_be_bytes);
    command(opcode, 1).inbox(&entry.concat())
}

pub fn smp(port: u32, method: u8, attribute: u16, modifier: u32, data: &[u8]) -> Command {
    let mut mad = [0; 256];
    mad.put(0, &[1, 1, 1, method]);
    mad.put16(16, attribute);
    mad.put32(20, modifier);
    mad.put(64, data);
    command(MAD_IFC, port).inbox(&mad)
}

pub fn lid(card: usize, port: u32) -> u16 {
    card as u16 + 2 * port as u16 - 1
}

impl Rig {
    pub fn enable(&mut self, card: usize) {
        self.fabric.write(card, Region::Config, 4, &[6, 0]);
    }

    pub fn start_reset(&mut self, card: usize) {
        assert_eq!(self.read32(card, 0xf03fc), 0);
        self.write32(card, 0xf0010, 1);
        self.toggles[card] = 0;
    }

    pub fn reset(&mut self, card: usize) {
        self.start_reset(card);
        self.wait(Duration::from_secs(1));
        self.enable(card);
    }

    pub fn claimed(profile: &str) -> Self {
        let mut rig = Self::unpowered(profile);
        for card in 0..2 {
            rig.enable(card);
            assert_eq!(rig.read32(card, OWNERSHIP), 0);
            rig.reset(card);
        }
        rig
    }

    pub fn lend(&mut self, card: usize, opcode: u16, icm: u64, bytes: u64) -> u64 {
        let address = self.allocate(bytes);
        self.ok(card, map(opcode, icm, address, bytes));
        address
    }

    /// Firmware runs, and all of ICM is mapped.
    pub fn started(profile: &str) -> Self {
        let mut rig = Self::claimed(profile);
        for card in 0..2 {
            rig.lend(card, MAP_FA, 0, 8 << 20);
            rig.ok(card, command(RUN_FW, 0));
            rig.ok(card, command(SET_ICM_SIZE, 0).input(TABLES + TABLES_SIZE));
            rig.lend(card, MAP_ICM_AUX, 0, 16 << 20);
            for quarter in 0..4 {
                rig.lend(card, MAP_ICM, quarter << 30, 64 << 10);
            }
            rig.icm[card] = rig.lend(card, MAP_ICM, TABLES, TABLES_SIZE);
        }
        rig
    }

    /// Writes MTT entries for some pages, and returns their byte offset in the table.
    pub fn write_mtt(&mut self, card: usize, pages: impl Iterator<Item = u64>) -> u64 {
        let first = self.next_mtt;
        for page in pages {
            self.poke(
                self.icm[card] + MTT + 8 * self.next_mtt,
                &(page | 1).to_be_bytes(),
            );
            self.next_mtt += 1;
        }
        8 * first
    }

    /// Returns the address of a new buffer and its MTT offset.
    pub fn buffer(&mut self, card: usize, bytes: u64) -> (u64, u64) {
        let address = self.allocate(bytes);
        (
            address,
            self.write_mtt(card, (address..address + bytes).step_by(4096)),
        )
    }

    /// A ring, and the part of its context that EQs and CQs share.
    pub fn ring(&mut self, card: usize, size: u32) -> (Ring, [u8; 64]) {
        let (address, mtt) = self.buffer(card, 32 * u64::from(size));
        let mut context = [0; 64];
        context[12] = size.ilog2() as u8;
        context.put64(24, mtt);
        (
            Ring {
                address,
                size,
                consumer: 0,
            },
            context,
        )
    }

    /// The HCA is open, and one EQ takes all events.
    pub fn open(profile: &str) -> Self {
        Self::open_with(profile, &init_hca())
    }

    pub fn open_with(profile: &str, init_hca: &[u8]) -> Self {
        let mut rig = Self::started(profile);
        for card in 0..2 {
            rig.ok(card, command(INIT_HCA, 0).inbox(init_hca));
            let (ring, mut context) = rig.ring(card, 64);
            context[2] = 9;
            rig.ok(card, command(SW2HW_EQ, EQ).inbox(&context));
            rig.ok(card, command(MAP_EQ, EQ).input(u64::MAX));
            rig.eqs[card] = ring;
        }
        rig
    }

    pub fn destroy_eq(&mut self) {
        self.ok(0, command(MAP_EQ, (1 << 31) | EQ).input(u64::MAX));
        self.ok(0, command(HW2SW_EQ, EQ));
    }

    pub fn port_info(&mut self, card: usize, port: u32) -> Vec<u8> {
        self.ok(card, smp(port, 1, 0x15, port, &[])).outbox[64..128].to_vec()
    }

    /// Returns the status of the response.
    pub fn set_port_state(&mut self, card: usize, port: u32, state: u8) -> u16 {
        let mut info = self.port_info(card, port);
        info.put16(16, lid(card, port));
        info.put16(18, lid(0, port));
        info.put(32, &[state, 0]);
        self.ok(card, smp(port, 2, 0x15, port, &info))
            .outbox
            .be16(4)
    }

    /// All four ports are active.
    pub fn active(profile: &str) -> Self {
        Self::activated(Self::open(profile))
    }

    pub fn activated(mut rig: Self) -> Self {
        let ports = [(0, 1), (1, 1), (0, 2), (1, 2)];
        for (card, port) in ports {
            rig.ok(card, command(INIT_PORT, port));
        }
        for (card, port) in ports {
            assert_eq!(
                [3, 4].map(|state| rig.set_port_state(card, port, state)),
                [0, 0]
            );
            rig.events(card);
        }
        rig
    }
}
