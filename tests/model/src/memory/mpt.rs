// SPDX-License-Identifier: MIT OR Apache-2.0

//! The protection table: the life of memory regions and windows.
//!
//! The card works from its own copy of each entry. A driver may edit an entry in ICM after
//! HW2SW_MPT, and hand it back with SYNC_TPT.

use super::{Memory, Pages, Table};
use crate::bytes::Fields;
use crate::command::{Command, Outcome, Reply, Status};
use crate::violation::Checked;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

const FLAGS: usize = 0;
const QP: usize = 4;
const KEY: usize = 8;
const PD: usize = 12;
const START: usize = 16;
const LENGTH: usize = 24;
const MTT_OFFSET: usize = 44;
const MTT_COUNT: usize = 52;
const PAGE_SHIFT: usize = 56;

const STATUS_FREE: u8 = 0x3;
const STATUS_SOFTWARE: u8 = 0xf;
const RIGHTS: u32 = 0xfc00;

#[derive(Clone, Copy)]
pub struct Binding {
    pub region: u32,
    /// Where the window begins in the region's addresses.
    pub address: u64,
    pub qp: u32,
}

#[derive(Clone, Copy)]
pub enum Kind {
    /// Addresses are bus addresses.
    Physical,
    Paged(Pages),
    /// A work request fills in the pages, up to the count given here.
    FastRegister(Pages),
    Window {
        type_2: bool,
        binding: Option<Binding>,
    },
}

pub struct Mpt {
    context: [u8; 64],
    pub kind: Kind,
    pub key: u32,
    pub pd: u32,
    pub start: u64,
    pub length: u64,
    pub rights: u32,
    pub valid: bool,
    pub bound_windows: u32,
}

#[derive(Default)]
pub struct Mpts {
    pub entries: BTreeMap<u32, Mpt>,
    /// Entries that went back to the driver, and that SYNC_TPT must look at again.
    released: BTreeSet<u32>,
}

impl Mpts {
    pub fn forget_released(&mut self, entries: Range<u64>) {
        if !entries.is_empty() {
            self.released
                .retain(|index| !entries.contains(&u64::from(*index)));
        }
    }
}

impl Mpt {
    fn parse(context: [u8; 64]) -> Checked<Self> {
        const REGION: u32 = 1 << 8;
        const PHYSICAL: u32 = 1 << 9;
        const FAST_REGISTER: u32 = 1 << 27;
        const BOUND_TO_QP: u32 = 1 << 7;

        let (flags, start, length) = (
            context.be32(FLAGS),
            context.be64(START),
            context.be64(LENGTH),
        );
        let kind = if flags & REGION == 0 {
            Kind::Window {
                type_2: context.be32(QP) & BOUND_TO_QP != 0,
                binding: None,
            }
        } else if flags & PHYSICAL != 0 {
            Kind::Physical
        } else if context.be32(PD) & FAST_REGISTER != 0 {
            let bytes = u64::from(context.be32(MTT_COUNT)) << 12;
            // Its pages come and go with work requests, and consumers unmap them in any order.
            Kind::FastRegister(Pages {
                used: (0, 0),
                ..Pages::new(context.be64(MTT_OFFSET), 12, bytes)?
            })
        } else {
            let shift = context.be32(PAGE_SHIFT);
            let lead = start & !u64::MAX.checked_shl(shift).unwrap_or(0);
            let end = length.saturating_add(lead);
            Kind::Paged(Pages {
                used: (lead, end),
                ..Pages::new(context.be64(MTT_OFFSET), shift, end)?
            })
        };
        Ok(Self {
            context,
            kind,
            key: context.be32(KEY).rotate_left(8),
            pd: context.be24(PD),
            start,
            length,
            rights: flags & RIGHTS,
            valid: context.byte(FLAGS) >> 4 != STATUS_FREE,
            bound_windows: 0,
        })
    }

    pub fn pages(&self) -> Pages {
        match self.kind {
            Kind::Paged(pages) | Kind::FastRegister(pages) => pages,
            Kind::Physical | Kind::Window { .. } => Pages::default(),
        }
    }

    pub fn allows_invalidation(&self, remote: bool) -> bool {
        self.context.be32(PD) & (1 << (24 + u32::from(remote))) != 0
    }

    pub fn allows_remote_registration(&self) -> bool {
        self.context.be32(PD) & (1 << 28) != 0
    }

    fn encode(&self, status: u8) -> [u8; 64] {
        let mut context = self.context;
        let other_flags = context.be32(FLAGS) & 0x0fff_ffff & !RIGHTS;
        context.put32(FLAGS, (u32::from(status) << 28) | other_flags | self.rights);
        context.put32(KEY, self.key.rotate_right(8));
        context.put64(START, self.start);
        context.put64(LENGTH, self.length);
        context
    }

    fn current_context(&self) -> [u8; 64] {
        self.encode(if self.valid { 0 } else { STATUS_FREE })
    }
}

impl Memory {
    pub fn mpt_index(&self, key: u32) -> u32 {
        self.layout.index(Table::Mpt, key.rotate_right(8))
    }

    fn adopt_mpt(&mut self, index: u32, context: [u8; 64]) -> Checked {
        let mpt = Mpt::parse(context)?;
        require!(
            self.mpt_index(mpt.key) == index,
            BadParameter,
            "key {:#x} does not name this entry",
            mpt.key
        );
        self.check_pd(mpt.pd)?;
        if let Kind::Window { .. } = mpt.kind {
            require!(
                self.layout.windows_enabled,
                BadParameter,
                "INIT_HCA did not enable memory windows"
            );
        }
        self.board.bus.write(
            self.entry_address(Table::Mpt, index.into())?,
            &mpt.current_context(),
        )?;
        self.claim_mtts(mpt.pages(), Table::Mpt, index)?;
        self.mpts.released.remove(&index);
        self.mpts.entries.insert(index, mpt);
        Ok(())
    }

    pub fn sw2hw_mpt(&mut self, command: &Command) -> Outcome {
        let index = command.in_modifier;
        self.check_slot(Table::Mpt, index)?;
        require!(
            !self.mpts.entries.contains_key(&index),
            ObjectState,
            "the card already owns this MPT"
        );
        self.adopt_mpt(index, command.inbox.array(0))?;
        Ok(Reply::Done)
    }

    fn owned_mpt(&self, index: u32) -> Checked<&Mpt> {
        self.mpts
            .entries
            .get(&index)
            .ok_or_else(|| violation!(ObjectState, "the card does not own this MPT"))
    }

    pub fn query_mpt(&mut self, command: &Command) -> Outcome {
        Ok(Reply::Mailbox(
            self.owned_mpt(command.in_modifier)?
                .current_context()
                .to_vec(),
        ))
    }

    pub fn hw2sw_mpt(&mut self, command: &Command) -> Outcome {
        let index = command.in_modifier;
        let mpt = self.owned_mpt(index)?;
        if mpt.bound_windows > 0 {
            return Err(Status::RegionHasWindows.into());
        }
        let (context, pages) = (mpt.encode(STATUS_SOFTWARE), mpt.pages());
        self.board
            .bus
            .write(self.entry_address(Table::Mpt, index.into())?, &context)?;
        self.unbind_window(index);
        self.release_mtts(pages);
        self.mpts.entries.remove(&index);
        self.mpts.released.insert(index);
        Ok(command.final_context(&context))
    }

    pub fn sync_tpt(&mut self, _: &Command) -> Outcome {
        for index in self.mpts.released.clone() {
            let context: [u8; 64] = self
                .board
                .bus
                .read_array(self.entry_address(Table::Mpt, index.into())?)?;
            if context.byte(FLAGS) >> 4 != STATUS_SOFTWARE {
                self.board
                    .journal
                    .record(|| format!("edited-mpt {index} {}", hex::encode(context)));
                self.adopt_mpt(index, context)?;
            }
        }
        Ok(Reply::Done)
    }

    /// Does nothing unless entry `index` is a bound window.
    pub(super) fn unbind_window(&mut self, index: u32) {
        let entries = &mut self.mpts.entries;
        if let Some(Mpt {
            kind: Kind::Window { binding, .. },
            ..
        }) = entries.get_mut(&index)
        {
            if let Some(region) = binding
                .take()
                .and_then(|binding| entries.get_mut(&binding.region))
            {
                region.bound_windows -= 1;
            }
        }
    }
}
