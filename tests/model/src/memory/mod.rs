// SPDX-License-Identifier: MIT OR Apache-2.0

//! Memory lent to the card, and the translation and protection of every data access.

mod holdings;
mod icm;
mod layout;
mod mpt;
mod mtt;
mod protection;
mod steering;

pub use holdings::{Holding, Holdings};
pub use icm::LentMemory;
pub use layout::{EntryFormat, Layout, Table, EQ_DOORBELL_UARS};
pub use mpt::Mpts;
pub use mtt::{Extent, MttClaims, Pages};
pub use protection::{Access, AccessError, Accessor, Bind, FastRegistration};
pub use steering::ManagedSteering;

use crate::board::Board;
use crate::profile::RESERVED_PDS;
use crate::violation::Checked;
use std::ops::Range;

pub struct Memory {
    board: Board,
    pub lent: LentMemory,
    pub layout: Layout,
    pub mtts: MttClaims,
    pub mpts: Mpts,
    pub holdings: Holdings,
}

impl Memory {
    pub fn new(board: &Board, lent: LentMemory) -> Self {
        Self {
            board: board.clone(),
            lent,
            layout: Layout::default(),
            mtts: MttClaims::default(),
            mpts: Mpts::default(),
            holdings: Holdings::default(),
        }
    }

    /// Names something of the card's at those bus addresses.
    pub fn owner_of(&self, range: &Range<u64>) -> Option<String> {
        let lent = self.lent.purpose(range).map(String::from);
        lent.or_else(|| Some(self.holdings.any_in(range)?.to_string()))
    }

    pub fn check_pd(&self, pd: u32) -> Checked {
        let usable = RESERVED_PDS..1 << self.board.profile.log_max_pds;
        require!(
            usable.contains(&pd),
            ReservedObject,
            "PD {pd} is reserved or too large"
        );
        Ok(())
    }

    pub fn check_uar(&self, uar: u32) -> Checked {
        let usable = self.layout.first_queue_uar()..1 << self.board.profile.log_uars;
        require!(
            usable.contains(&uar),
            ReservedObject,
            "UAR {uar} is outside {usable:?}"
        );
        Ok(())
    }
}
