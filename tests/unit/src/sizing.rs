// SPDX-License-Identifier: GPL-2.0

use crate::{
    bookkeeping::{
        buddy::Buddy,
        sizing::{LinkDemand, MttGeometry, LOG_MAX_MTT_ENTRIES},
    },
    words,
};

const PAGES_PER_GIB: u64 = 1 << 18;

#[test]
fn the_automatic_table_maps_twice_the_ram() {
    for log_segment in 0..=7 {
        let log_entries = |pages| MttGeometry::for_ram(pages, 10, log_segment).log_entries();
        assert_eq!(log_entries(PAGES_PER_GIB / 4), 17);
        assert_eq!(log_entries(4 * PAGES_PER_GIB), 21);
        assert_eq!(log_entries(4 * PAGES_PER_GIB + 1), 22);
        assert_eq!(log_entries(1024 * PAGES_PER_GIB), 29);
        assert_eq!(log_entries(16 * 1024 * PAGES_PER_GIB), LOG_MAX_MTT_ENTRIES);
        assert_eq!(log_entries(u64::MAX), LOG_MAX_MTT_ENTRIES);
    }
}

#[test]
fn the_floor_counts_segments() {
    for log_segment in 0..=7 {
        assert_eq!(MttGeometry::for_ram(1, 20, log_segment).log_segments, 20);
    }
}

#[test]
fn huge_hosts_take_two_bits_for_each_segment() {
    for (tib, most_mib) in [(1, 17), (16, 66)] {
        let geometry = MttGeometry::for_ram(tib * 1024 * PAGES_PER_GIB, 20, 3);
        let storage = |count: usize| {
            assert!(count * 8 <= most_mib << 20, "{count} words for {tib} TiB");
            words(count)
        };
        let mut buddy = Buddy::new(geometry.log_segments, 4, storage).unwrap();
        assert!(buddy
            .allocate(geometry.order_for(1024 * PAGES_PER_GIB))
            .is_some());
    }
}

#[test]
fn a_fixed_table_is_cut_to_what_the_card_addresses() {
    assert_eq!(MttGeometry::fixed(20, 7).log_segments, 20);
    assert_eq!(MttGeometry::fixed(31, 0).log_segments, 31);
    assert_eq!(MttGeometry::fixed(31, 7).log_segments, 24);
}

#[test]
fn reserved_entries_round_up_to_segments_and_cache_lines() {
    let reserved = |log_segment, entries, line| {
        MttGeometry::fixed(16, log_segment).reserved_segments(entries, line)
    };
    assert_eq!(reserved(3, 32, 8), 4);
    assert_eq!(reserved(7, 16, 8), 1);
    assert_eq!(reserved(0, 1, 8), 8);
    assert_eq!(reserved(1, 17, 16), 16);
    assert_eq!(reserved(3, 17, 0), 3);
}

#[test]
fn the_order_changes_just_past_a_segment() {
    let geometry = MttGeometry::fixed(16, 3);
    let orders = [0, 1, 7, 8, 9, 16, 17, u64::MAX].map(|pages| geometry.order_for(pages));
    assert_eq!(orders, [0, 0, 0, 0, 1, 1, 2, 61]);
}

const HOST: LinkDemand = LinkDemand {
    in_sram: false,
    qps: 1 << 18,
    functions: 1,
    service_levels: 8,
    page_size: 4096,
    window: 4096,
};
const SRAM: LinkDemand = LinkDemand {
    in_sram: true,
    ..HOST
};

#[test]
fn only_sram_adds_its_minimum_to_the_size() {
    assert_eq!(HOST.pages(), Ok(512));
    assert_eq!(SRAM.pages(), Ok(512 + 18));
    assert_eq!(
        LinkDemand {
            page_size: 16384,
            ..HOST
        }
        .pages(),
        Ok(128)
    );
}

#[test]
fn no_functions_or_service_levels_count_as_one() {
    let bare = LinkDemand {
        qps: 1,
        functions: 0,
        service_levels: 0,
        ..HOST
    };
    assert_eq!(bare.pages(), Ok(6));
    assert_eq!(
        LinkDemand {
            in_sram: true,
            ..bare
        }
        .pages(),
        Ok(1 + 4)
    );
}

#[test]
fn the_window_caps_the_size_and_must_hold_the_minimum() {
    assert_eq!(
        LinkDemand {
            functions: 8,
            ..HOST
        }
        .pages(),
        Ok(4096)
    );
    assert_eq!(
        LinkDemand {
            functions: 127,
            ..HOST
        }
        .pages(),
        Ok(4096)
    );
    assert_eq!(
        LinkDemand {
            functions: 128,
            ..HOST
        }
        .pages(),
        Err(4098)
    );
    assert_eq!(LinkDemand { window: 18, ..SRAM }.pages(), Ok(18));
    assert_eq!(LinkDemand { window: 17, ..SRAM }.pages(), Err(18));
    let extreme = LinkDemand {
        qps: u32::MAX,
        functions: u16::MAX,
        service_levels: u8::MAX,
        ..SRAM
    };
    assert_eq!(extreme.pages(), Err(2 * 255 * 65535 + 2));
}
