// SPDX-License-Identifier: GPL-2.0

use crate::{
    bookkeeping::number_pool::{NumberPool, Numbering, Reuse},
    words,
};
use fastrand::Rng;
use std::iter::from_fn;

fn numbering(number_bits: u32, reuse: Reuse) -> Numbering {
    Numbering {
        index_bits: 4,
        number_bits,
        first: 3,
        reuse,
    }
}

/// The numbers that one object after another gets.
fn succession(numbering: Numbering, count: usize) -> Vec<u32> {
    let mut pool = NumberPool::new(numbering, words).unwrap();
    from_fn(|| pool.allocate().inspect(|number| pool.release(*number)))
        .take(count)
        .collect()
}

#[test]
fn live_numbers_have_distinct_unreserved_indices() {
    for (number_bits, reuse) in [
        (4, Reuse::Soon),
        (32, Reuse::Soon),
        (4, Reuse::Late),
        (6, Reuse::Late),
    ] {
        let numbering = numbering(number_bits, reuse);
        let mut pool = NumberPool::new(numbering, words).unwrap();
        let mut rng = Rng::with_seed(number_bits.into());
        let mut live: Vec<u32> = Vec::new();
        for _ in 0..5000 {
            if !live.is_empty() && rng.u8(..5) < 2 {
                pool.release(live.swap_remove(rng.usize(..live.len())));
                continue;
            }
            let number = pool.allocate();
            assert_eq!(
                number.is_none(),
                live.len() == numbering.capacity() as usize
            );
            if let Some(number) = number {
                let index = number & numbering.index_mask();
                assert!(index >= 3 && u64::from(number) < 1 << number_bits);
                assert!(live
                    .iter()
                    .all(|other| (*other & numbering.index_mask()) != index));
                live.push(number);
            }
        }
    }
}

#[test]
fn a_key_that_is_reused_soon_has_a_new_generation() {
    assert_eq!(
        succession(numbering(32, Reuse::Soon), 3),
        [0x03, 0x13, 0x23]
    );
}

#[test]
fn a_late_number_returns_only_after_every_other() {
    let all: Vec<u32> = (3..16).chain(0x13..0x20).chain(3..5).collect();
    assert_eq!(succession(numbering(5, Reuse::Late), all.len()), all);
}

#[test]
fn runs_are_aligned_and_overlap_no_live_number() {
    let numbering = Numbering {
        index_bits: 6,
        ..numbering(8, Reuse::Late)
    };
    let mut pool = NumberPool::new(numbering, words).unwrap();
    let mut rng = Rng::with_seed(1);
    let mut live: Vec<u32> = Vec::new();
    for _ in 0..5000 {
        let is_free = |index| {
            live.iter()
                .all(|it| (*it & numbering.index_mask()) != index)
        };
        match rng.u8(..8) {
            0 => {
                let count = 1 << rng.u8(..4);
                let lowest = (3..64)
                    .find(|start| start % count == 0 && (*start..start + count).all(is_free));
                assert_eq!(pool.allocate_run(count, |start| start % count == 0), lowest);
                live.extend(lowest.into_iter().flat_map(|start| start..start + count));
            }
            1 => {
                let number = pool.allocate();
                assert_eq!(number.is_some(), (3..64).any(is_free));
                assert!(number.is_none_or(|it| is_free(it & numbering.index_mask())));
                live.extend(number);
            }
            2..6 if !live.is_empty() => pool.release(live.swap_remove(rng.usize(..live.len()))),
            _ => (),
        }
    }
}
