// SPDX-License-Identifier: GPL-2.0

#[path = "../../../rust_hca/kernel_ext/ring_index.rs"]
mod module;

use fastrand::Rng;
use module::RingIndex;

const SIZES: [u32; 5] = [1, 64, 1 << 15, 1 << 16, 1 << 24];

/// The counts around each at which some field wraps or changes sign: the card's 16 and 24 bits,
/// the count's own 31 and 32, and those of the index, which does not start at zero.
fn critical_counts(entries: u32) -> impl Iterator<Item = u64> {
    let lead = u64::from(RingIndex::first(entries).0.wrapping_neg());
    [1 << 16, 1 << 24, 1 << 31, 1 << 32, 1 << 33]
        .into_iter()
        .flat_map(move |edge: u64| [edge, edge + lead])
        .chain([lead])
        .flat_map(|edge| edge - 70..edge + 70)
}

/// The index after `count` entries, reached in steps that each fit a ring.
fn index_after(entries: u32, count: u64) -> RingIndex {
    const STEP: u64 = 1 << 24;
    let start = RingIndex::first(entries).plus((count % STEP) as u32);
    (0..count / STEP).fold(start, |index, _| index.plus(STEP as u32))
}

#[test]
fn an_index_agrees_with_a_count_that_never_wraps() {
    for entries in SIZES {
        for count in critical_counts(entries) {
            let (index, size) = (index_after(entries, count), u64::from(entries));
            assert_eq!(index.slot(entries) as u64, count % size);
            assert_eq!(index.is_on_odd_pass(entries), count / size % 2 == 1);
            assert_eq!(u64::from(index.low_bits()), count % (1 << 16));
            assert_eq!(u64::from(index.count(entries)), count % (1 << 32));
        }
    }
}

#[test]
fn distances_hold_across_every_wrap() {
    let mut rng = Rng::with_seed(1);
    for entries in SIZES {
        for count in critical_counts(entries) {
            let older = index_after(entries, count);
            for distance in [0, 1, 140, rng.u32(..1 << 16), (1 << 16) - 1] {
                let newer_count = count + u64::from(distance);
                assert_eq!(index_after(entries, newer_count).since(older), distance);
                assert_eq!(older.distance_to(newer_count as u16), distance);
            }
        }
    }
}
