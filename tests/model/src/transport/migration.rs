// SPDX-License-Identifier: MIT OR Apache-2.0

//! Automatic path migration.

use super::{Engine, Migration, Path, Qp};
use crate::bytes::Fields;
use crate::packet::{Packet, Route};
use crate::queues::{Event, EventKind};

impl Path {
    /// Whether a packet came in along this path.
    pub(super) fn leads_along(&self, route: &Route) -> bool {
        let is_from_peer = match route.roce {
            Some(roce) => self.0.array(16) == roce.source,
            None => self.remote_lid() == route.source_lid,
        };
        self.port() == route.port && is_from_peer
    }
}

impl Qp {
    /// A QP is armed once its peer shows that it has an alternate path too.
    pub(super) fn hear_migration_state(&mut self, peer_migrated: bool) {
        if self.migration() == Migration::Rearm && !peer_migrated {
            self.set_migration(Migration::Armed);
        }
    }
}

impl Engine {
    pub fn migrate(&mut self, number: u32) {
        if let Some(qp) = self.qp_mut(number) {
            qp.switch_to_alternate_path();
            self.queues
                .raise(Event::about(EventKind::PathMigrated, number));
        }
    }

    /// Returns whether the QP has moved to its alternate path.
    pub(super) fn migrate_if_armed(&mut self, number: u32) -> bool {
        let is_armed = self
            .qp(number)
            .is_some_and(|qp| qp.migration() == Migration::Armed);
        if is_armed {
            self.migrate(number);
        }
        is_armed
    }

    pub(super) fn follow_migration(&mut self, number: u32, packet: &Packet) {
        let Some(qp) = self.qp_mut(number) else {
            return;
        };
        if !packet.migrated || qp.migration() != Migration::Armed {
            qp.hear_migration_state(packet.migrated);
        } else if qp.alternate_path().leads_along(&packet.route) {
            self.migrate(number);
        } else {
            self.queues
                .raise(Event::about(EventKind::PathMigrationFailed, number));
        }
    }
}
