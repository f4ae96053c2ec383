// SPDX-License-Identifier: MIT OR Apache-2.0

//! The counts and the live objects, as JSON.

use super::Chip;
use crate::memory::Table;
use serde_json::{json, Value};

impl Chip {
    /// How an Ethernet port is set now.
    fn port_report(&self, number: u8) -> Value {
        let Ok(port) = self.engine.ports.port(number.into()) else {
            return json!({});
        };
        let (settings, filters) = (&port.ethernet.settings, &port.ethernet.filters);
        json!({
            "link": u8::from(port.ethernet.link.is_up()),
            "longest_frame": settings.longest_frame,
            "tx_pause": u8::from(settings.send_control.pause),
            "rx_pause": u8::from(settings.receive_control.pause),
            "s_tags": u8::from(settings.allows_s_tags),
            "pfctx": settings.send_control.priorities,
            "pfcrx": settings.receive_control.priorities,
            "macs": filters.macs.len(),
            "vlans": filters.vlans.len(),
            "gids": port.ethernet.gids.used().count(),
            "vlans_passed": filters.passing_vlan_ids(),
            "promiscuous": self.engine.default_listeners(port, true).len(),
            "vxlan": u8::from(settings.parses_vxlan),
            "beacon": settings.beacon,
            // Both the bit that enables it and the one for magic packets.
            "wol": u8::from((self.wake_on_lan[usize::from(number - 1)] >> 61) == 3),
        })
    }

    /// Each key ends in a priority, or in a class.
    fn dcb_report(&self, number: u8) -> Value {
        let mut report = json!({});
        let Ok(port) = self.engine.ports.port(number.into()) else {
            return report;
        };
        let dcb = &port.ethernet.dcb;
        let sent = self.board.journal.stats().ethernet.by_priority[usize::from(number - 1)];
        for (index, class) in dcb.classes.iter().enumerate() {
            for (key, value) in [
                ("class", dcb.class_of[index].into()),
                ("group", class.group.into()),
                ("share", class.share.into()),
                ("limit", class.limit.into()),
                ("qcn", dcb.has_qcn(index).into()),
                ("sent", sent[index]),
            ] {
                report[format!("{key}{index}")] = json!(value);
            }
        }
        report["ring_limits"] = json!(self.engine.rate_limits(Some(number)).sum::<u32>());
        report
    }

    pub fn report(&self) -> Value {
        let (engine, queues) = (&self.engine, &self.engine.queues);
        let dcb = [1, 2].map(|port| self.dcb_report(port));
        let steering = queues.memory.layout.managed_steering;
        let steering = json!({
            "b0": u8::from(queues.memory.layout.b0_steering),
            "managed": u8::from(steering.is_some()),
            "static": u8::from(steering.is_some_and(|it| it.is_static)),
            "entry_size": queues.memory.layout.table(Table::Multicast).entry_size,
            "vxlan_port": engine.vxlan_udp_port,
        });
        let stats = self.board.journal.stats();
        let ethernet = &stats.ethernet;
        let ethernet = json!({
            "sent": ethernet.sent,
            "looped": ethernet.looped,
            "not_sent": ethernet.not_sent,
            "received": ethernet.received,
            "malformed": ethernet.malformed,
            "filtered": ethernet.filtered,
            "no_buffer": ethernet.no_buffer,
            "short_buffer": ethernet.short_buffer,
            "hashed": ethernet.hashed,
            "tags_stripped": ethernet.tags_stripped,
            "inline": ethernet.inline,
            "segmented": ethernet.segmented,
            "checksummed": ethernet.checksummed,
            "tags_inserted": ethernet.tags_inserted,
            "tunnel_checked": ethernet.tunnel_checked,
            "tunnel_checksummed": ethernet.tunnel_checksummed,
            "tunnel_segmented": ethernet.tunnel_segmented,
            "link_downs": ethernet.link_downs,
        });
        let roce = json!({
            "sent": stats.roce.sent,
            "received": stats.roce.received,
            "version_2": stats.roce.version_2,
            "tagged": stats.roce.tagged,
            "bad_crc": stats.roce.bad_crc,
        });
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
            "faults_armed": self.faults.armed() + self.board.frame_faults.lock().armed(),
            "ethernet": ethernet,
            "roce": roce,
            "port1": self.port_report(1),
            "port2": self.port_report(2),
            "dcb1": dcb[0],
            "dcb2": dcb[1],
            "steering": steering,
            "rules": {
                "programs": engine.rules.count_in(1),
                "ethtool": engine.rules.count_in(2),
                "rfs": engine.rules.count_in(3),
            },
            "violations": stats.violations,
            "objects": {
                "qp": engine.qps.len(),
                "cq": queues.cqs.len(),
                "srq": queues.srqs.len(),
                "eq": queues.events.queues.len(),
                "mpt": queues.memory.mpts.entries.len(),
                "mtt_entries": queues.memory.mtts.entries(),
                "rules": engine.rules.count(),
                "multicast_groups": queues.multicast.groups(),
            },
        })
    }
}
