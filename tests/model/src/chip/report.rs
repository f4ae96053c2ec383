// SPDX-License-Identifier: MIT OR Apache-2.0

//! The counts and the live objects, as JSON.

use super::Chip;
use serde_json::{json, Value};

impl Chip {
    pub fn report(&self) -> Value {
        let (engine, queues) = (&self.engine, &self.engine.queues);
        let stats = self.board.journal.stats();
        json!({
            "commands": stats.commands,
            "mads": stats.mads,
            "mmio_reads": stats.mmio_reads,
            "mmio_writes": stats.mmio_writes,
            "interrupts": stats.interrupts,
            "resets": stats.resets,
            "lent_bytes": self.engine.queues.memory.lent.bytes() + self.doorbells.link_table.lent_bytes(),
            "blueflame_sends": stats.blueflame_sends,
            "descriptor_fetches": stats.descriptor_fetches,
            "doorbells": stats.doorbells,
            "doorbells_spilled": stats.doorbells_spilled,
            "doorbells_drained": stats.doorbells_drained,
            "doorbells_stalled": stats.doorbells_stalled,
            "spill_pages": stats.spill_pages,
            "spill_wraps": stats.spill_wraps,
            "op_requests": {
                "waiting": self.requests.waiting(),
                "served": stats.requests_served,
                "refused": stats.requests_refused,
            },
            "cqe_stride": queues.memory.layout.cqe.stride,
            "eqe_stride": queues.memory.layout.eqe.stride,
            "qos": u8::from(queues.memory.layout.qos_enabled),
            "faults_armed": self.faults.armed(),
            "violations": stats.violations,
            "objects": {
                "qp": engine.qps.len(),
                "cq": queues.cqs.len(),
                "srq": queues.srqs.len(),
                "eq": queues.events.queues.len(),
                "mpt": queues.memory.mpts.entries.len(),
                "mtt_entries": queues.memory.mtts.entries(),
                "multicast_groups": queues.multicast.groups(),
            },
        })
    }
}
