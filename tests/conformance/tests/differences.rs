// SPDX-License-Identifier: GPL-2.0

//! What the comparison must notice, and what it must not.

use hca_conformance::recording::Recording;
use hca_conformance::{accepted, compare};

fn command(name: &str, modifier: u32, mailbox: &[u8]) -> String {
    let mailbox: Vec<_> = mailbox.iter().map(|byte| format!("{byte:02x}")).collect();
    format!(
        "0 command {name} 0 {:016x}{modifier:08x}{:016x}ffff000000800000 0004080c101418 {}\n",
        0,
        0,
        mailbox.concat()
    )
}

fn cq_context(uar: u8, mtt: u8, record: u8) -> Vec<u8> {
    let mut context = vec![0; 4096];
    (context[15], context[30], context[62]) = (uar, mtt, record);
    context
}

/// Creates a CQ and destroys it.
fn cq_life(number: u32, context: &[u8]) -> String {
    command("SW2HW_CQ", number, context) + &command("HW2SW_CQ", number, &[])
}

fn differences_in(workload: &str, c: &str, rust: &str) -> Vec<String> {
    let [c, rust] = [c, rust].map(|text| {
        format!("0 mark {workload}\n{text}")
            .parse::<Recording>()
            .unwrap()
    });
    compare(&c, &rust).differences.into_keys().collect()
}

fn differences(c: &str, rust: &str) -> Vec<String> {
    differences_in("kernel/case", c, rust)
}

#[test]
fn a_rules_qp_may_differ_and_nothing_else() {
    let mut rule = [0; 64];
    (rule[0], rule[11], rule[16], rule[18], rule[19]) = (0x50, 0x40, 12, 0xe0, 1);
    for offset in 0..rule.len() {
        let mut flipped = rule;
        flipped[offset] ^= 0x10;
        let [c, rust] = [rule, flipped].map(|rule| command("QP_FLOW_STEERING_ATTACH", 16, &rule));
        let found = differences_in("ethernet/rules", &c, &rust);
        assert_eq!(found.is_empty(), (9..12).contains(&offset), "byte {offset}");
    }
}

#[test]
fn polling_counts_except_beside_the_self_test() {
    let differs = |workload, name| {
        let polled = command(name, 1, &[]);
        let by_event = polled.replace("ffff000000800000", "0010000000c00000");
        !differences_in(workload, &polled, &by_event).is_empty()
    };
    assert!(differs("ethernet/settings", "DUMP_ETH_STATS"));
    assert!(!differs("ethernet/self-test", "DUMP_ETH_STATS"));
    assert!(differs("ethernet/self-test", "MAP_EQ"));
}

#[test]
fn numbers_and_addresses_may_differ() {
    assert!(differences(
        &cq_life(0x80, &cq_context(130, 1, 2)),
        &cq_life(0x99, &cq_context(200, 7, 9))
    )
    .is_empty());
}

#[test]
fn every_other_byte_of_a_mailbox_counts() {
    let context = cq_context(130, 1, 2);
    let is_number_or_address = |offset: &usize| matches!(offset, 13..=15 | 27..=31 | 56..=63);
    for workload in ["kernel/case", "fabric/case"] {
        for offset in (0..80)
            .chain([2048, 4095])
            .filter(|offset| !is_number_or_address(offset))
        {
            let mut flipped = context.clone();
            flipped[offset] ^= 0x10;
            let found =
                differences_in(workload, &cq_life(0x80, &context), &cq_life(0x80, &flipped));
            assert!(
                matches!(&found[..], [name] if name.starts_with("SW2HW_CQ.")),
                "byte {offset}: {found:?}"
            );
        }
    }
}

#[test]
fn a_difference_is_named_by_its_field_and_its_bits() {
    let mut flipped = cq_context(130, 1, 2);
    flipped[0x29] = 4;
    assert_eq!(
        differences(
            &cq_life(0x80, &cq_context(130, 1, 2)),
            &cq_life(0x80, &flipped)
        ),
        ["SW2HW_CQ.mailbox+0x28: bits 0x40000"]
    );
}

#[test]
fn relations_between_numbers_count() {
    let two_cqs = |second_uar, destroyed| {
        command("SW2HW_CQ", 0x80, &cq_context(130, 1, 1))
            + &command("SW2HW_CQ", 0x81, &cq_context(second_uar, 2, 2))
            + &command("HW2SW_CQ", destroyed, &[])
    };
    assert_eq!(
        differences(&two_cqs(130, 0x80), &two_cqs(131, 0x80)),
        ["SW2HW_CQ.uar: bits 0x3"]
    );
    assert_eq!(
        differences(&two_cqs(130, 0x80), &two_cqs(130, 0x81)),
        ["HW2SW_CQ.modifier: bits 0x3"]
    );
}

#[test]
fn missing_extra_and_reordered_commands_count() {
    let script =
        |names: &[&str]| -> String { names.iter().map(|name| command(name, 0, &[])).collect() };
    let c = script(&["QUERY_FW", "RUN_FW", "NOP"]);
    assert_eq!(
        differences(&c, &script(&["QUERY_FW", "NOP"])),
        ["RUN_FW: 1 more in C during kernel/case"]
    );
    assert_eq!(
        differences(&script(&["QUERY_FW", "NOP"]), &c),
        ["RUN_FW: 1 more in Rust during kernel/case"]
    );
    assert_eq!(
        differences(&c, &script(&["NOP", "QUERY_FW", "RUN_FW"])),
        ["NOP: moved during kernel/case"]
    );
}

#[test]
fn the_order_of_register_writes_counts() {
    let nop = command("NOP", 0, &[]);
    assert_eq!(
        differences(&nop, &nop.replace(" 0004", " 0400")),
        ["NOP.write_order: bits 0x404000000000000"]
    );
}

#[test]
fn pages_are_compared_by_their_total() {
    let pages = |logs: &[u8]| {
        let entries = logs
            .iter()
            .flat_map(|log| [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, *log, 0, *log]);
        command("MAP_FA", logs.len() as u32, &Vec::from_iter(entries))
    };
    assert!(differences(&pages(&[2]), &(pages(&[1]) + &pages(&[0, 0]))).is_empty());
    assert_eq!(
        differences(&pages(&[2]), &pages(&[1, 0])),
        ["MAP_FA.pages: count"]
    );
}

#[test]
fn a_descriptor_may_differ_in_its_owner_bit_and_its_page_alone() {
    let send = |owner: u8, flags: u8, address: u64| {
        command("NOP", 0, &[]) + &format!("0 send 5 {owner:02x}00000a00000002000000{flags:02x}000000000000000800008000{address:016x}\n")
    };
    assert!(differences(&send(0, 0xc, 0x5010), &send(0x80, 0xc, 0x9010)).is_empty());
    assert_eq!(
        differences(&send(0, 0xc, 0x5010), &send(0, 0x8c, 0x5018)),
        [
            "send-rc-0a.address: bits 0x8",
            "send-rc-0a.flags: bits 0x80"
        ]
    );
}

#[test]
fn empty_and_damaged_recordings_are_refused() {
    for text in [
        "",
        "0 mark probe\n",
        "0 command NOP 0 zz\n",
        "0 dance\n",
        "\n",
    ] {
        assert!(text.parse::<Recording>().is_err(), "{text}");
    }
}

#[test]
fn each_accepted_difference_needs_one_reason() {
    assert_eq!(
        accepted::parse("# note\nA.b\n\tbecause\n\tof this\n")
            .unwrap()
            .len(),
        1
    );
    assert!(accepted::parse("A.b\nC.d\n\tbecause\n").is_err());
    assert!(accepted::parse("A.b\n\tbecause\nA.b\n\tagain\n").is_err());
}

fn ethernet_send(descriptor: &str) -> String {
    let mut context = [0; 256];
    (context[9], context[16]) = (7, 0xff);
    command("RST2INIT_QP", 0x200, &context) + &format!("0 send 512 {descriptor}\n")
}

#[test]
fn of_an_ethernet_send_only_the_frame_and_its_pieces_may_differ() {
    let gathered = |size: u8, flags: u8, lengths: &[u32]| {
        let segment = |length| format!("{length:08x}00000100{:016x}", 0x5000 + length);
        let segments: Vec<_> = lengths.iter().map(segment).collect();
        let control = format!("0000000a000000{size:02x}000000{flags:02x}00000000");
        ethernet_send(&(control + &segments.concat()))
    };
    let differences = |rust| differences_in("ethernet/case", &gathered(2, 0x3e, &[100]), rust);
    let [pieces, no_checksums, fenced] = [
        gathered(3, 0x3e, &[60, 900]),
        gathered(2, 0x0e, &[100]),
        gathered(0x42, 0x3e, &[100]),
    ];
    assert!(differences(&pieces).is_empty());
    assert_eq!(
        differences(&no_checksums),
        ["send-ethernet-0a.flags: bits 0x30"]
    );
    assert_eq!(differences(&fenced), ["send-ethernet-0a.size: bits 0x40"]);
}

#[test]
fn a_line_of_ethtool_must_show_under_both_drivers() {
    let shown = |line: &str| command("NOP", 0, &[]) + &format!("0 shows ethtool -k {line}\n");
    assert_eq!(
        differences_in("ethernet/case", &shown("rx: on"), &shown("rx: off")),
        [
            "`ethtool -k rx: off`: only in Rust",
            "`ethtool -k rx: on`: only in C"
        ]
    );
}
