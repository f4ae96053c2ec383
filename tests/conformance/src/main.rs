// SPDX-License-Identifier: GPL-2.0

//! Judges pairs of recordings against the list of accepted differences, and reports in KTAP.

use hca_conformance::recording::Recording;
use hca_conformance::{accepted, compare};
use std::collections::BTreeSet;
use std::path::Path;
use std::process::ExitCode;

const USAGE: &str =
    "usage: hca-conformance ACCEPTED FOLDER...\nEach folder holds the recordings `c` and `rust`.";
const EXAMPLES: usize = 3;

fn load<T>(path: &Path, parse: impl FnOnce(&str) -> Result<T, String>) -> Result<T, String> {
    let text = std::fs::read_to_string(path).map_err(|error| error.to_string());
    text.and_then(|text| parse(&text))
        .map_err(|error| format!("{}: {error}", path.display()))
}

fn verdict(number: usize, passed: bool, description: &str) -> bool {
    println!(
        "{}ok {number} {description}",
        if passed { "" } else { "not " }
    );
    passed
}

fn run(list: &str, folders: &[String]) -> Result<bool, String> {
    let accepted = load(Path::new(list), accepted::parse)?;
    let (mut passed, mut seen) = (true, BTreeSet::new());
    println!("KTAP version 1\n1..{}", folders.len() + 1);
    for (folder, number) in folders.iter().zip(1..) {
        let [c, rust] = ["c", "rust"]
            .map(|driver| load(&Path::new(folder).join(driver), str::parse::<Recording>));
        let comparison = compare(&c?, &rust?);
        let (known, unexplained): (Vec<_>, Vec<_>) = comparison
            .differences
            .iter()
            .partition(|(name, _)| accepted.contains(*name));
        for (name, places) in &unexplained {
            println!("# {name}, {} times", places.len());
            let distinct: BTreeSet<_> = places.iter().collect();
            distinct
                .iter()
                .take(EXAMPLES)
                .for_each(|place| println!("#     {place}"));
        }
        println!(
            "# {} pairs compared; differences: {} accepted, {} unexplained",
            comparison.pairs,
            known.len(),
            unexplained.len()
        );
        passed &= verdict(
            number,
            unexplained.is_empty(),
            &format!("{folder}: no unexplained difference"),
        );
        seen.extend(comparison.differences.into_keys());
    }
    accepted
        .difference(&seen)
        .for_each(|name| println!("# {name} is accepted, but does not occur"));
    Ok(passed
        & verdict(
            folders.len() + 1,
            accepted.is_subset(&seen),
            "every accepted difference occurs",
        ))
}

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let result = match arguments.split_first() {
        Some((list, folders)) if !folders.is_empty() => run(list, folders),
        _ => Err(USAGE.into()),
    };
    result.map_or_else(
        |error| {
            eprintln!("hca-conformance: {error}");
            ExitCode::from(2)
        },
        |passed| ExitCode::from(u8::from(!passed)),
    )
}
