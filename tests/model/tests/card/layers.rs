// SPDX-License-Identifier: MIT OR Apache-2.0

//! The model's imports go one way.

use std::fs;
use std::path::Path;

/// A module may name only those before it.
const ORDER: &str = "violation bytes ranges shared profile packet ip frame roce command clock \
    journal pci board memory queues ethernet management transport doorbells chip card fabric Fabric control server";

fn source(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries
            .map(|entry| source(&entry.unwrap().path()))
            .collect(),
        Err(_) => fs::read_to_string(path).unwrap(),
    }
}

#[test]
fn no_module_imports_a_later_one() {
    let rank = |name: &str| {
        let position = ORDER.split_whitespace().position(|known| known == name);
        position.unwrap_or_else(|| panic!("`{name}` has no place in the order"))
    };
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src")).unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        if ["lib", "bin"].contains(&module) {
            continue;
        }
        for rest in source(&path).split("crate::").skip(1) {
            let imported = rest.split(|c: char| !c.is_alphabetic()).next().unwrap();
            assert!(rank(imported) <= rank(module), "{module} uses {imported}");
        }
    }
}
