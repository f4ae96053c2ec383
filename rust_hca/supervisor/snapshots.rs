// SPDX-License-Identifier: GPL-2.0

//! Keeps the registers of cards that have died, in the regions that `mlx4_core` has for that.

use crate::{
    device::{Card, RegisterDump},
    kernel_ext::{
        devlink::{Devlink, Region},
        pci::Function,
    },
};
use kernel::prelude::*;

#[doc(alias = "MAX_NUM_OF_DUMPS_TO_STORE")]
const MAX_SNAPSHOTS: u32 = 8;

pub(super) struct Snapshots {
    registers: Region,
    health_buffer: Region,
    devlink: Devlink,
}

impl Snapshots {
    pub(super) fn new(devlink: &Devlink, function: &Function) -> Result<Self> {
        let region = |name, size| Region::new(devlink, name, size, MAX_SNAPSHOTS);
        Ok(Self {
            registers: region(c"cr-space", RegisterDump::registers_size(function)?)?,
            health_buffer: region(c"fw-health", RegisterDump::HEALTH_BUFFER_SIZE)?,
            devlink: devlink.clone(),
        })
    }

    /// Takes the dump that `card` has left, if any.
    pub(super) fn collect(&self, card: &Card) {
        let Some(dump) = card.take_register_dump() else {
            return;
        };
        let snapshots = [
            (&self.registers, dump.registers),
            (&self.health_buffer, dump.health_buffer),
        ];
        let pci = card.hca().pci();
        match self.devlink.keep_snapshots(snapshots) {
            Ok(id) => dev_info!(pci, "its registers are snapshot {id} in devlink\n"),
            Err(error) if error == ENOSPC => dev_warn!(
                pci,
                "no room for its registers; delete a snapshot with `devlink region del`\n"
            ),
            Err(error) => dev_warn!(pci, "cannot keep its registers: {:?}\n", error),
        }
    }
}
