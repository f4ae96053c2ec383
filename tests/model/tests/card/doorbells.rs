// SPDX-License-Identifier: MIT OR Apache-2.0

//! UAR ownership, each doorbell's protocol, BlueFlame, and the link table.

use crate::rig::*;

const BLUEFLAME: u64 = 4096 * (1024 + UAR);

fn push(rig: &mut Rig, offset: u64, bytes: &[u8]) {
    for (at, word) in (offset..).step_by(8).zip(bytes.chunks(8)) {
        rig.fabric.write(0, Region::Doorbells, at, word);
    }
}

#[test]
fn another_contexts_uar_rings_nothing() {
    let mut rig = Rig::active("connectx3");
    let (mut near, _) = rig.pair(RC);
    let descriptor = rig.enqueue(&mut near, &request(0, &[]));
    rig.ring_doorbell(&near, UAR + 1);
    push(&mut rig, BLUEFLAME + 4096, &descriptor);
    push(
        &mut rig,
        4096 * (UAR + 1) + 0x20,
        &(u64::from((2 << 24) | near.cq.number) << 32).to_be_bytes(),
    );
    rig.expect(&[Rule::ForeignDoorbell; 3]);
    assert_eq!(rig.outcomes(&mut near), NONE);
}

#[test]
fn blueflame_saves_the_fetch_and_is_not_run_twice() {
    let mut rig = Rig::active("connectx3");
    let (mut near, far) = rig.pair(RC);
    let write = request(WRITE, &[far.remote(0), inline(&[1; 28]), inline(&[2; 20])]);
    let descriptor = rig.enqueue(&mut near, &write);
    push(&mut rig, BLUEFLAME, &descriptor[..120]);
    assert_eq!(rig.outcomes(&mut near), NONE);
    push(&mut rig, BLUEFLAME + 120, &descriptor[120..]);
    assert_eq!(rig.outcomes(&mut near), [0]);
    assert_eq!(rig.peek(far.mr.address + 27, 2), [1, 2]);
    assert_eq!(
        (
            rig.stat("/blueflame_sends"),
            rig.stat("/descriptor_fetches")
        ),
        (1, 0)
    );

    let overtaken = rig.enqueue(&mut near, &write);
    rig.ring_doorbell(&near, UAR);
    push(&mut rig, BLUEFLAME + 256, &overtaken);
    assert_eq!(
        (rig.outcomes(&mut near), rig.stat("/descriptor_fetches")),
        (vec![0], 1)
    );
}

#[test]
fn blueflame_misuse_is_caught() {
    let mut rig = Rig::active("connectx3");
    let (mut near, _) = rig.pair(RC);
    let mut descriptor = rig.enqueue(&mut near, &request(0, &[]));
    push(&mut rig, BLUEFLAME, &descriptor[..16]);
    push(&mut rig, BLUEFLAME, &descriptor[..8]);
    rig.expect(&[Rule::BlueFlame]);
    descriptor[15] = 1;
    push(&mut rig, BLUEFLAME, &descriptor);
    rig.expect(&[Rule::BlueFlame]);

    let mut rig = Rig::open("connectx3,blueflame=0");
    push(&mut rig, BLUEFLAME, &[0; 8]);
    rig.expect(&[Rule::BlueFlame]);
}

#[test]
fn a_busy_card_compares_blueflame_with_the_ring_too() {
    let mistakes: [fn(&mut [u8]); 4] = [
        |copy| copy[15] = 1,
        |copy| copy[0] ^= 0x80,
        |copy| copy[2] += 1,
        |copy| copy[2] -= 1,
    ];
    for mistake in mistakes {
        let mut rig = Rig::active("connectx3");
        let (mut near, _) = rig.pair(RC);
        rig.control("pause");
        let mut copies = [(); 2].map(|()| rig.enqueue(&mut near, &request(0, &[])));
        push(&mut rig, BLUEFLAME, &copies[0]);
        rig.expect(&[]);
        mistake(&mut copies[1]);
        push(&mut rig, BLUEFLAME + 256, &copies[1]);
        rig.expect(&[Rule::BlueFlame]);
    }
}

fn kernel_pair(rig: &mut Rig) -> (End, End) {
    rig.pair_with(RC, |_, near, _| near.context[11] = 0x10)
}

#[test]
fn the_kernel_takes_a_registers_buffers_in_turns() {
    let mut rig = Rig::active("connectx3");
    let (mut near, _) = kernel_pair(&mut rig);
    for (offset, broken) in [
        (0, &[][..]),
        (512, &[]),
        (256, &[]),
        (256, &[Rule::BlueFlame]),
    ] {
        let descriptor = rig.enqueue(&mut near, &request(0, &[]));
        push(&mut rig, BLUEFLAME + offset, &descriptor);
        rig.expect(broken);
    }
}

#[test]
fn the_kernel_arms_a_cq_in_its_record_and_then_by_doorbell() {
    let mut rig = Rig::active("connectx3");
    let (mut near, _) = kernel_pair(&mut rig);
    rig.attempt(&mut near, &request(0, &[]));
    let any = 2_u32 << 24;
    for (record, command, consumer, broken) in [
        (any | 1, any, 1_u32, &[][..]),
        (any | 1, any, 0, &[]),
        (0, any, 0, &[Rule::Doorbell]),
        (any, any, 1, &[Rule::Doorbell]),
        (any | 2, any, 2, &[Rule::Doorbell]),
        (any | 1, 0, 1, &[Rule::Doorbell]),
    ] {
        rig.poke(near.cq.record + 4, &record.to_be_bytes());
        let doorbell = [command | near.cq.number, consumer].map(u32::to_be_bytes);
        push(&mut rig, 4096 * UAR + 0x20, &doorbell.concat());
        rig.expect(broken);
    }
}

#[test]
fn the_kernels_records_and_send_doorbells_are_possible() {
    let mut rig = Rig::active("connectx3");
    let (mut near, mut far) = kernel_pair(&mut rig);
    push(
        &mut rig,
        4096 * UAR + 0x14,
        &((near.qp << 8) | 1).to_be_bytes(),
    );
    rig.expect(&[Rule::Doorbell]);

    near.posted = DEPTH;
    rig.receive(&mut near, 0, 8);
    rig.send(&mut far, &request(SEND, &[]));
    rig.expect(&[Rule::Doorbell]);

    let mut rig = Rig::active("connectx3");
    let (mut near, _) = kernel_pair(&mut rig);
    rig.poke(near.cq.record, &1_u32.to_be_bytes());
    rig.send(&mut near, &request(0, &[]));
    rig.expect(&[Rule::Doorbell]);
}

#[test]
fn a_kernel_srq_keeps_one_descriptor_spare() {
    for (posted, broken) in [(3_u32, &[][..]), (4, &[Rule::Doorbell])] {
        let mut rig = Rig::active("connectx3");
        let (number, (ring, mtt)) = (rig.number(), rig.buffer(0, 4096));
        let words = [
            (2 << 24) | number,
            1 << 24,
            0,
            0,
            0,
            mtt as u32,
            PD,
            0,
            0,
            0,
            0,
            ring as u32 + 2048,
        ];
        rig.ok(
            0,
            command(SW2HW_SRQ, number).inbox(&words.map(u32::to_be_bytes).concat()),
        );
        let (_, mut far) = rig.pair_with(RC, |_, near, _| {
            near.context[11] = 0x10;
            near.context.put32(172, (1 << 24) | number);
        });
        rig.poke(ring + 2048, &posted.to_be_bytes());
        rig.send(&mut far, &request(SEND, &[]));
        rig.expect(broken);
    }
}

#[test]
fn an_eqs_consumer_never_goes_back() {
    let mut rig = Rig::open("connectx3");
    rig.control("inject event 0x3f --count 2");
    rig.events(0);
    push(&mut rig, boot::EQ_DOORBELL, &1_u32.to_be_bytes());
    rig.expect(&[Rule::EventQueue]);
}

/// A table of the smallest size for one service level.
struct Table {
    entries: Vec<u64>,
    config: [u8; 48],
}

impl Table {
    fn new(rig: &mut Rig, pages: u64, base: u64) -> Self {
        // Pages are chained against the order of their addresses.
        let top = rig.allocate(4096 * pages) + 4096 * (pages - 1);
        let entries = (0..pages)
            .map(|page| (((page + 1) % pages) << 52) | ((top >> 12) - page))
            .collect();
        let mut config = [0; 48];
        config.put64(0, base);
        config.put32(8, pages as u32);
        config.put64(0x10, top);
        config.put32(0x1c, 1);
        config.put64(0x20, top - 4096 * (pages - 1));
        config.put32(0x28, pages as u32 - 1);
        Self { entries, config }
    }

    fn configure(&self, enable: u8) -> Command {
        let mut config = self.config;
        config[0xf] = enable;
        command(CONFIG_LINK_TABLE, 0).inbox(&config)
    }

    fn store(&self, rig: &Rig) {
        rig.poke(
            self.config.be64(0),
            &Vec::from_iter(self.entries.iter().flat_map(|entry| entry.to_le_bytes())),
        );
    }

    fn in_host(rig: &mut Rig) -> Self {
        let base = rig.allocate(4096);
        let table = Self::new(rig, 6, base);
        table.store(rig);
        table
    }

    fn in_sram(rig: &mut Rig) -> Self {
        let table = Self::new(rig, 4, 100 << 3);
        rig.ok(0, table.configure(0));
        for (index, entry) in (100..).zip(&table.entries) {
            rig.ok(0, command(WRITE_LINK_ENTRY, index).input(*entry));
        }
        table
    }
}

const HOST: &str = "extdb-host,service_levels=0,fifo=4";
const SRAM: &str = "extdb-sram,service_levels=0,fifo=4,sram_first=100,sram_count=8";

/// Rings `count` doorbells of a paused engine, and checks that they are served in order.
fn burst(rig: &mut Rig, count: usize) {
    let mut ends: Vec<_> = (0..7).map(|_| rig.pair(RC).0).collect();
    rig.control("pause");
    for turn in 0..count {
        rig.ring_doorbell(&ends[turn % 7], UAR);
    }
    // Every QP has work, so a completion shows whose doorbell was served.
    for end in &mut ends {
        rig.enqueue(end, &request(0, &[]));
    }
    for turn in 0..count {
        rig.control("step 1");
        assert_eq!(rig.outcomes(&mut ends[turn % 7]), [0], "doorbell {turn}");
        rig.enqueue(&mut ends[turn % 7], &request(0, &[]));
    }
    rig.control("resume");
    assert!(ends.iter_mut().all(|end| rig.outcomes(end).is_empty()));
}

#[test]
fn doorbells_spill_wrap_and_drain_in_order() {
    for (profile, build) in [
        (HOST, Table::in_host as fn(&mut Rig) -> Table),
        (SRAM, Table::in_sram),
    ] {
        let mut rig = Rig::active(profile);
        let table = build(&mut rig);
        rig.ok(0, table.configure(1));
        assert!(rig
            .control("link-table")
            .contains(&format!("entry 3: {:#018x}\n", table.entries[3])));
        let capacity = 512 * table.entries.len() as u64;
        burst(&mut rig, 4 + capacity as usize + 100);
        let counts = [
            "/doorbells_spilled",
            "/doorbells_drained",
            "/doorbells_stalled",
            "/spill_wraps",
        ]
        .map(|key| rig.stat(key));
        assert_eq!(counts, [capacity + 100, capacity + 100, 100, 1]);
    }
}

#[test]
fn without_a_table_the_writer_stalls_and_nothing_is_lost() {
    let mut rig = Rig::active(HOST);
    burst(&mut rig, 30);
    assert_eq!(
        (
            rig.stat("/doorbells_spilled"),
            rig.stat("/doorbells_stalled")
        ),
        (0, 26)
    );
}

#[test]
fn a_spill_page_that_the_host_reuses_is_caught() {
    let mut rig = Rig::active(HOST);
    let (table, (near, _)) = (Table::in_host(&mut rig), rig.pair(RC));
    rig.ok(0, table.configure(1));
    rig.control("pause");
    (0..6).for_each(|_| rig.ring_doorbell(&near, UAR));
    rig.poke(table.config.be64(0x10) + 8, &[0; 8]);
    rig.control("resume");
    rig.expect(&[Rule::LinkTable]);
}

#[test]
fn an_enabled_table_and_its_pages_stay_mapped() {
    let mut rig = Rig::open(HOST);
    let table = Table::in_host(&mut rig);
    rig.ok(0, table.configure(1));
    for address in [table.config.be64(0), table.config.be64(0x20)] {
        rig.fabric.unmap(0, address, 4096);
        rig.is_busy(0);
        rig.expect(&[Rule::MemoryInUse]);
    }
}

#[test]
fn a_host_table_is_checked_when_it_is_enabled() {
    let mut rig = Rig::open(HOST);
    let mistakes: [fn(&mut Table); 6] = [
        |table| table.entries[2] += 1 << 52,
        |table| table.entries[2] -= 1,
        |table| table.config[0xb] = 5,
        |table| table.config[0xc] = 1,
        |table| table.config[0x1f] = 0,
        |table| table.config[0x2b] = 6,
    ];
    for mistake in mistakes {
        let mut table = Table::in_host(&mut rig);
        mistake(&mut table);
        table.store(&rig);
        rig.breaks(Rule::LinkTable, table.configure(1));
    }
    rig.breaks(Rule::UnknownCommand, command(WRITE_LINK_ENTRY, 0));
}

#[test]
fn sram_is_written_inside_its_window_while_the_table_is_off() {
    let mut rig = Rig::open(SRAM);
    assert_eq!(
        rig.ok(0, command(QUERY_LINK_CAP, 0)).outbox[..8],
        [0, 0, 0, 100, 0, 0, 0, 8]
    );
    rig.breaks(Rule::LinkTable, command(WRITE_LINK_ENTRY, 100));
    let (idle, table) = (rig.stat("/lent_bytes"), Table::in_sram(&mut rig));
    rig.breaks(Rule::LinkTable, command(WRITE_LINK_ENTRY, 99));
    rig.breaks(Rule::LinkTable, command(WRITE_LINK_ENTRY, 108));
    rig.ok(0, table.configure(1));
    assert_eq!(
        rig.ok(0, command(READ_LINK_ENTRY, 102)).immediate,
        table.entries[2]
    );
    assert_eq!(rig.stat("/lent_bytes"), idle + 4 * 4096);
    rig.breaks(Rule::LinkTable, command(WRITE_LINK_ENTRY, 100));
    rig.ok(0, table.configure(0));
    assert_eq!(rig.stat("/lent_bytes"), idle);
}
