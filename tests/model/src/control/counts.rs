// SPDX-License-Identifier: MIT OR Apache-2.0

//! Sums of the cards' reports, and single counts from them.

use crate::card::Card;
use crate::chip::command_named;
use crate::management::attribute_named;
use serde_json::{json, Value};

/// The reports of `cards`, added up.
pub fn total(cards: &[Card]) -> Value {
    let mut total = Value::Null;
    for card in cards {
        accumulate(&mut total, &card.chip().report());
    }
    total
}

/// The count that a report has under `name`, which is a key or `GROUP.KEY`.
pub fn count(report: &Value, name: &str) -> Option<u64> {
    let or_never_seen = |group: &str, key: &str| report[group][key].as_u64().unwrap_or(0);
    match name.split_once('.') {
        Some(("commands", key)) => command_named(key).map(|key| or_never_seen("commands", key)),
        Some(("mads", key)) => attribute_named(key).map(|key| or_never_seen("mads", key)),
        Some((group, key)) => report[group][key].as_u64(),
        None => match &report[name] {
            Value::Object(group) => group.values().map(Value::as_u64).sum(),
            single => single.as_u64(),
        },
    }
}

fn accumulate(total: &mut Value, report: &Value) {
    match report.as_object() {
        Some(fields) => {
            if total.is_null() {
                *total = json!({});
            }
            for (key, value) in fields {
                accumulate(&mut total[key], value);
            }
        }
        None => *total = json!(total.as_u64().unwrap_or(0) + report.as_u64().unwrap_or(0)),
    }
}
