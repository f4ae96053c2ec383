// SPDX-License-Identifier: MIT OR Apache-2.0

//! Event, completion, shared receive and work queues, and the commands that manage them.

mod cq;
mod eq;
mod event;
mod multicast;
mod qp;
mod qp_commands;
mod ring;
mod srq;

pub use cq::Cq;
pub use eq::EventQueues;
pub use event::{Event, EventKind};
pub use multicast::MulticastTable;
pub use qp::{Migration, Path, Qp, QpState, Service};
pub use srq::Srq;

use crate::card::Card;
use crate::profile::RESERVED_PDS;
use crate::violation::Checked;

impl Card {
    pub fn check_pd(&self, pd: u32) -> Checked {
        let usable = RESERVED_PDS..1 << self.profile.log_max_pds;
        require!(
            usable.contains(&pd),
            ReservedObject,
            "PD {pd} is reserved or too large"
        );
        Ok(())
    }

    fn check_uar(&self, uar: u32) -> Checked {
        let usable = self.hca.layout.first_queue_uar()..1 << self.profile.log_uars;
        require!(
            usable.contains(&uar),
            ReservedObject,
            "UAR {uar} is outside {usable:?}"
        );
        Ok(())
    }

    /// Reads the counter in a doorbell record.
    pub fn read_record(&self, address: u64) -> Checked<u32> {
        Ok(u32::from_be_bytes(self.dma.read_array(address)?))
    }
}
