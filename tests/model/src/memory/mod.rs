// SPDX-License-Identifier: MIT OR Apache-2.0

//! Memory lent to the card, and the translation and protection of every data access.

mod holdings;
mod icm;
mod layout;
mod mpt;
mod mtt;
mod protection;

pub use holdings::{Holding, Holdings};
pub use icm::LentMemory;
pub use layout::{EntryFormat, Layout, Table, EQ_DOORBELL_UARS};
pub use mpt::Mpts;
pub use mtt::{Extent, MttClaims, Pages};
pub use protection::{Access, AccessError, Accessor, Bind, FastRegistration};
