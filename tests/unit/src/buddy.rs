// SPDX-License-Identifier: GPL-2.0

use crate::{
    bookkeeping::buddy::{Block, Buddy, MAX_ORDER},
    words,
};
use fastrand::Rng;
use std::{
    cell::Cell,
    convert::Infallible,
    ops::{Deref, DerefMut, Range},
};

fn span(block: Block, order: u32) -> Range<usize> {
    let first = block.first_segment() as usize;
    first..first + (1 << order)
}

fn free_blocks(buddy: &Buddy<Vec<u64>>) -> Vec<u32> {
    buddy.census().iter().map(|census| census.free).collect()
}

#[test]
fn agrees_with_a_flag_for_each_segment() {
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let top = rng.u32(0..=10);
        let reserved = rng.u32(0..=(1 << top) / 3);
        let mut buddy = Buddy::new(top, reserved, words).unwrap();
        let pristine = free_blocks(&buddy);
        let mut taken = vec![false; 1 << top];
        taken[..reserved as usize].fill(true);
        let mut live = Vec::new();

        for _ in 0..1000 {
            if !live.is_empty() && rng.u8(..5) < 2 {
                let (block, order) = live.swap_remove(rng.usize(..live.len()));
                buddy.release(block);
                taken[span(block, order)].fill(false);
            } else {
                let order = rng.u32(0..=top + 1).min(rng.u32(0..=top + 1));
                let fits = taken
                    .chunks_exact(1 << order)
                    .any(|run| !run.contains(&true));
                let block = buddy.allocate(order);
                // An allocator that missed a merge would refuse what fits.
                assert_eq!(block.is_some(), fits, "seed {seed}, order {order}");
                if let Some(block) = block {
                    assert_eq!(block.order(), order);
                    assert_eq!(block.first_segment() % (1 << order), 0, "misaligned");
                    assert!(
                        !taken[span(block, order)].contains(&true),
                        "taken or reserved"
                    );
                    taken[span(block, order)].fill(true);
                    live.push((block, order));
                }
            }
            let free = taken.iter().filter(|taken| !**taken).count();
            let used: u32 = buddy.census().iter().map(|census| census.used).sum();
            assert_eq!(
                (buddy.free_segments(), used as usize),
                (free as u64, live.len())
            );
        }

        live.into_iter().for_each(|(block, _)| buddy.release(block));
        assert_eq!(
            free_blocks(&buddy),
            pristine,
            "seed {seed} did not merge completely"
        );
    }
}

#[test]
fn a_fully_reserved_table_gives_nothing() {
    let mut buddy = Buddy::new(4, 16, words).unwrap();
    assert!(buddy.allocate(0).is_none());
}

#[test]
fn the_largest_table_is_handed_out_to_its_end() {
    let mut buddy = Buddy::new(MAX_ORDER, 1, words).unwrap();
    assert!(buddy.allocate(MAX_ORDER).is_none());
    assert!(buddy.allocate(u32::MAX).is_none());
    let upper = buddy.allocate(MAX_ORDER - 1).unwrap();
    assert_eq!(span(upper, MAX_ORDER - 1), 1 << 30..1 << 31);
    buddy.release(upper);
    assert_eq!(buddy.free_segments(), (1 << 31) - 1);
}

/// Counts the accesses to its words, each of which touches one.
struct Metered<'a>(Vec<u64>, &'a Cell<u64>);

impl Deref for Metered<'_> {
    type Target = [u64];

    fn deref(&self) -> &[u64] {
        self.1.set(self.1.get() + 1);
        &self.0
    }
}

impl DerefMut for Metered<'_> {
    fn deref_mut(&mut self) -> &mut [u64] {
        self.1.set(self.1.get() + 1);
        &mut self.0
    }
}

/// The words touched by one small allocation and its release, with the lower half taken.
fn words_per_cycle(top: u32) -> f64 {
    const LIVE: usize = 512;
    const CYCLES: u64 = 5000;

    let meter = Cell::new(0);
    let storage = |count| Ok::<_, Infallible>(Metered(vec![0; count], &meter));
    let mut buddy = Buddy::new(top, 0, storage).unwrap();
    for _ in 0..1 << 12 {
        buddy.allocate(top - 13).unwrap();
    }
    let mut rng = Rng::with_seed(1);
    let mut live: Vec<_> = (0..LIVE)
        .map(|_| buddy.allocate(rng.u32(..4)).unwrap())
        .collect();

    meter.set(0);
    for _ in 0..CYCLES {
        buddy.release(live.swap_remove(rng.usize(..LIVE)));
        live.push(buddy.allocate(rng.u32(..4)).unwrap());
    }
    meter.get() as f64 / CYCLES as f64
}

#[test]
fn the_cost_is_flat_from_2_16_to_2_24_segments() {
    let (small, large) = (words_per_cycle(16), words_per_cycle(24));
    println!("words touched per cycle: {small:.1} at 2^16 segments, {large:.1} at 2^24");
    // The table is 256 times as large, and its tree two levels deeper.
    assert!(
        large < 1.5 * small && large < 32.0,
        "{small} grew to {large}"
    );
}
