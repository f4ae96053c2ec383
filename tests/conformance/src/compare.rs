// SPDX-License-Identifier: GPL-2.0

//! Pairs up the items of two recordings, and collects what differs.

use crate::item::Item;
use crate::normalize::Normalized;
use crate::recording::Recording;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub struct Comparison {
    /// From the name of a difference to a description of each place where it shows.
    pub differences: BTreeMap<String, Vec<String>>,
    /// The pairs that were compared byte by byte.
    pub pairs: usize,
}

/// The pairs of positions of a longest common subsequence, by label.
fn align(c: &[Item], rust: &[Item]) -> Vec<(usize, usize)> {
    // A pair with equal bytes weighs a little more, which settles ties between repeats.
    let weight = |(left, right): (usize, usize)| {
        (c[left].label == rust[right].label)
            .then(|| 1000 + u32::from(c[left].bytes == rust[right].bytes))
    };
    let mut best = vec![vec![0; rust.len() + 1]; c.len() + 1];
    for left in (0..c.len()).rev() {
        for right in (0..rust.len()).rev() {
            let paired =
                weight((left, right)).map_or(0, |weight| weight + best[left + 1][right + 1]);
            best[left][right] = paired.max(best[left + 1][right]).max(best[left][right + 1]);
        }
    }
    let (mut pairs, mut left, mut right) = (Vec::new(), 0, 0);
    while left < c.len() && right < rust.len() {
        if weight((left, right))
            .is_some_and(|weight| best[left][right] == weight + best[left + 1][right + 1])
        {
            pairs.push((left, right));
            (left, right) = (left + 1, right + 1);
        } else if best[left][right] == best[left + 1][right] {
            left += 1;
        } else {
            right += 1;
        }
    }
    pairs
}

fn unpaired(items: &[Item], paired: BTreeSet<usize>) -> Vec<(usize, &Item)> {
    items
        .iter()
        .enumerate()
        .filter(|(position, _)| !paired.contains(position))
        .collect()
}

fn after(items: &[Item], position: usize) -> &str {
    position
        .checked_sub(1)
        .map_or("the start", |previous| &items[previous].label)
}

impl Comparison {
    fn report(&mut self, name: String, place: String) {
        self.differences.entry(name).or_default().push(place);
    }

    fn compare_pair(&mut self, c: &Item, rust: &Item, place: &str) {
        self.pairs += 1;
        for (field, (in_c, in_rust)) in c.differences(rust) {
            // A count of pages is no set of bits, and follows the object numbers.
            let bits = if field == "pages" {
                "count".into()
            } else {
                format!("bits {:#x}", in_c ^ in_rust)
            };
            self.report(
                format!("{}.{field}: {bits}", c.label),
                format!("{place}: C has {in_c:#x}, Rust {in_rust:#x}"),
            );
        }
    }

    fn compare_sequences(&mut self, c: &[Item], rust: &[Item], workload: &str, card: usize) {
        let (place, pairs) = (format!("{workload}, card {card}"), align(c, rust));
        for (left, right) in &pairs {
            self.compare_pair(&c[*left], &rust[*right], &place);
        }

        let mut surplus = BTreeMap::<_, Vec<_>>::new();
        let mut extra = unpaired(rust, pairs.iter().map(|pair| pair.1).collect());
        for (position, item) in unpaired(c, pairs.iter().map(|pair| pair.0).collect()) {
            let (label, in_c) = (&item.label, after(c, position));
            if let Some(moved) = extra.iter().position(|(_, other)| other.label == *label) {
                let (position, other) = extra.remove(moved);
                self.report(
                    format!("{label}: moved during {workload}"),
                    format!(
                        "{place}: after {in_c} in C, after {} in Rust",
                        after(rust, position)
                    ),
                );
                self.compare_pair(item, other, &place);
            } else {
                surplus.entry((label, "C")).or_default().push(in_c);
            }
        }
        for (position, item) in extra {
            surplus
                .entry((&item.label, "Rust"))
                .or_default()
                .push(after(rust, position));
        }
        for ((label, driver), predecessors) in surplus {
            let name = format!(
                "{label}: {} more in {driver} during {workload}",
                predecessors.len()
            );
            self.report(
                name,
                format!("card {card}: first after {}", predecessors[0]),
            );
        }
    }

    /// Each form is compared with the nearest one of the other driver.
    fn compare_forms(&mut self, c: &[(String, Item)], rust: &[(String, Item)], card: usize) {
        for (own, others, is_c) in [(c, rust, true), (rust, c, false)] {
            for (workload, item) in own {
                let place = format!("{workload}, card {card}");
                match others
                    .iter()
                    .map(|(_, other)| other)
                    .min_by_key(|other| item.differences(other).len())
                {
                    None => self.report(
                        format!(
                            "{}: only in {}",
                            item.label,
                            if is_c { "C" } else { "Rust" }
                        ),
                        place,
                    ),
                    Some(nearest) if is_c => self.compare_pair(item, nearest, &place),
                    Some(nearest) if nearest.bytes != item.bytes => {
                        self.compare_pair(nearest, item, &place)
                    }
                    Some(_) => {}
                }
            }
        }
    }
}

/// Every key of either map, with what each has under it.
fn side_by_side<'a, K: Ord, V>(
    c: &'a BTreeMap<K, Vec<V>>,
    rust: &'a BTreeMap<K, Vec<V>>,
) -> impl Iterator<Item = (&'a K, &'a [V], &'a [V])> {
    let keys: BTreeSet<_> = c.keys().chain(rust.keys()).collect();
    let under = |map: &'a BTreeMap<K, Vec<V>>, key: &K| map.get(key).map_or(&[][..], Vec::as_slice);
    keys.into_iter()
        .map(move |key| (key, under(c, key), under(rust, key)))
}

pub fn compare(c: &Recording, rust: &Recording) -> Comparison {
    let (c, rust, mut comparison) = (
        Normalized::of(c),
        Normalized::of(rust),
        Comparison::default(),
    );
    for ((workload, card, _), c, rust) in side_by_side(&c.sequences, &rust.sequences) {
        comparison.compare_sequences(c, rust, workload, *card);
    }
    for ((card, _), c, rust) in side_by_side(&c.forms, &rust.forms) {
        comparison.compare_forms(c, rust, *card);
    }
    comparison
}
