// SPDX-License-Identifier: GPL-2.0

//! The list of accepted differences: a name on a line, and under it, indented, why it is safe.

use std::collections::BTreeSet;

pub fn parse(text: &str) -> Result<BTreeSet<String>, String> {
    let is_reason = |line: &&str| line.starts_with(char::is_whitespace);
    let mut lines = text
        .lines()
        .filter(|line| !line.starts_with('#') && !line.trim().is_empty())
        .peekable();
    let mut names = BTreeSet::new();
    while let Some(name) = lines.next() {
        if std::iter::from_fn(|| lines.next_if(is_reason)).count() == 0 {
            return Err(format!("`{name}` has no reason"));
        }
        if !names.insert(name.to_owned()) {
            return Err(format!("`{name}` is listed twice"));
        }
    }
    Ok(names)
}
