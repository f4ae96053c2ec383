// SPDX-License-Identifier: GPL-2.0

//! An entry of the card's protection table: a memory region or a window.

use crate::{
    device::{
        commands::Commands,
        hca::Hca,
        resources::{Number, ObjectKind},
    },
    hw::mpt::{self, MptEntry},
};
use kernel::{prelude::*, sync::Arc};

/// An entry whose pages and translation entries are in an `M`.
///
/// Close a region before dropping it: if a window is still bound to it then, the card is reset.
pub(crate) struct Mpt<M> {
    /// Whether the card has the entry.
    lent: bool,
    memory: M,
    number: Number,
    commands: Arc<Commands>,
}

impl<M> Mpt<M> {
    /// Gives the card `entry`, under a new number.
    #[inline(always)]
    pub(crate) fn open(hca: &Hca, entry: &MptEntry, memory: M) -> Result<Self> {
        let mut this = Self {
            lent: false,
            number: hca.alloc_number(ObjectKind::Mpt)?,
            memory,
            commands: hca.commands.clone(),
        };
        this.lend(entry)?;
        Ok(this)
    }

    #[inline(always)]
    fn lend(&mut self, entry: &MptEntry) -> Result {
        let entry = *{ *entry }.set_number(self.number.get());
        self.commands.execute(mpt::open(self.index(), &entry))?;
        self.lent = true;
        Ok(())
    }

    /// The key by which work requests name it.
    pub(crate) fn key(&self) -> u32 {
        MptEntry::key(self.number.get())
    }

    /// Its place in the table.
    pub(crate) fn index(&self) -> u32 {
        self.number.index()
    }

    pub(crate) fn memory(&self) -> &M {
        &self.memory
    }

    /// Takes the entry back. Its only error is `EBUSY`, for a region that a window is bound to.
    #[inline(always)]
    pub(crate) fn close(&mut self) -> Result {
        if self.lent {
            self.commands.execute(mpt::close(self.index()))?;
            self.lent = false;
        }
        Ok(())
    }

    /// Exchanges the entry, and perhaps the memory, under the same key.
    ///
    /// If the card refuses the new entry, it has none until a later call succeeds.
    pub(crate) fn replace(&mut self, entry: &MptEntry, memory: Option<M>) -> Result {
        self.close()?;
        self.lend(entry)?;
        if let Some(memory) = memory {
            self.memory = memory;
        }
        Ok(())
    }
}

impl<M> Drop for Mpt<M> {
    fn drop(&mut self) {
        if self.lent {
            self.commands.close(mpt::close(self.index()));
        }
    }
}
