// SPDX-License-Identifier: GPL-2.0

use crate::{bookkeeping::bit_tree::BitTree, words};
use fastrand::Rng;
use std::collections::BTreeSet;

#[test]
fn agrees_with_a_sorted_set_at_every_depth() {
    for capacity in [1, 2, 63, 64, 65, 4096, 4097, 300_000] {
        let mut rng = Rng::with_seed(capacity as u64);
        let mut tree = BitTree::new(capacity, words).unwrap();
        let mut reference = BTreeSet::new();
        for _ in 0..3000 {
            let member = rng.usize(..capacity);
            match reference.range(member..).next().copied() {
                Some(victim) if rng.bool() => {
                    tree.remove(victim);
                    reference.remove(&victim);
                }
                _ => {
                    tree.insert(member);
                    reference.insert(member);
                }
            }
            let from = rng.usize(..capacity + 70);
            assert_eq!(tree.next(from), reference.range(from..).next().copied());
            assert_eq!(tree.contains(from), reference.contains(&from));
        }
    }
}
