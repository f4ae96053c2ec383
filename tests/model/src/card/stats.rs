// SPDX-License-Identifier: MIT OR Apache-2.0

//! Exact counts of what a driver has made the card do.

use super::Card;
use crate::firmware::command_named;
use crate::management::attribute_named;
use serde_json::{json, Value};
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Stats {
    pub commands: BTreeMap<&'static str, u64>,
    pub mads: BTreeMap<&'static str, u64>,
    pub mmio_reads: u64,
    pub mmio_writes: u64,
    pub interrupts: u64,
    pub resets: u64,
    pub blueflame_sends: u64,
    pub descriptor_fetches: u64,
    pub doorbells: u64,
    pub doorbells_spilled: u64,
    pub doorbells_drained: u64,
    pub doorbells_stalled: u64,
    pub spill_pages: u64,
    pub spill_wraps: u64,
    pub requests_served: u64,
    pub requests_refused: u64,
    pub violations: u64,
}

impl Card {
    pub fn report(&self) -> Value {
        let (stats, hca) = (&self.stats, &self.hca);
        json!({
            "commands": stats.commands,
            "mads": stats.mads,
            "mmio_reads": stats.mmio_reads,
            "mmio_writes": stats.mmio_writes,
            "interrupts": stats.interrupts,
            "resets": stats.resets,
            "lent_bytes": self.firmware.lent.bytes() + hca.link_table.lent_bytes(),
            "blueflame_sends": stats.blueflame_sends,
            "descriptor_fetches": stats.descriptor_fetches,
            "doorbells": stats.doorbells,
            "doorbells_spilled": stats.doorbells_spilled,
            "doorbells_drained": stats.doorbells_drained,
            "doorbells_stalled": stats.doorbells_stalled,
            "spill_pages": stats.spill_pages,
            "spill_wraps": stats.spill_wraps,
            "op_requests": {
                "waiting": hca.requests.waiting(),
                "served": stats.requests_served,
                "refused": stats.requests_refused,
            },
            "faults_armed": self.faults.armed(),
            "violations": stats.violations,
            "objects": {
                "qp": hca.qps.len(),
                "cq": hca.cqs.len(),
                "srq": hca.srqs.len(),
                "eq": hca.events.queues.len(),
                "mpt": hca.mpts.entries.len(),
                "mtt_entries": hca.mtts.entries(),
                "multicast_groups": hca.multicast.groups(),
            },
        })
    }
}

/// The reports of `cards`, added up.
pub fn total(cards: &[Card]) -> Value {
    let mut total = Value::Null;
    for card in cards {
        accumulate(&mut total, &card.report());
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
