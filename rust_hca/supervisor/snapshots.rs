// SPDX-License-Identifier: GPL-2.0

//! Keeps the registers of cards that have died, in the regions that `mlx4_core` has for that.

use crate::{
    device::{Card, RegisterDump},
    kernel_ext::{
        devlink::{Devlink, Region, SnapshotId},
        pci::Function,
    },
};
use kernel::prelude::*;

const REGISTERS: &CStr = c"cr-space";
const HEALTH_BUFFER: &CStr = c"fw-health";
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
            registers: region(REGISTERS, RegisterDump::registers_size(function)?)?,
            health_buffer: region(HEALTH_BUFFER, RegisterDump::HEALTH_BUFFER_SIZE)?,
            devlink: devlink.clone(),
        })
    }

    /// Takes the dump that `card` has left, if any.
    pub(super) fn collect(&self, card: &Card) {
        let Some(dump) = card.take_register_dump() else {
            return;
        };
        let pci = card.hca().pci();
        let Ok(id) = SnapshotId::new(&self.devlink) else {
            return dev_warn!(pci, "no memory for a snapshot of the registers\n");
        };
        for (name, region, bytes) in [
            (REGISTERS, &self.registers, dump.registers),
            (HEALTH_BUFFER, &self.health_buffer, dump.health_buffer),
        ] {
            match region.keep(&id, bytes) {
                Ok(()) => dev_info!(pci, "{} has snapshot {}\n", name, id.get()),
                Err(error) if error == ENOSPC => {
                    dev_warn!(pci, "{} is full; see `devlink region del`\n", name)
                }
                Err(error) => dev_warn!(pci, "{} gets no snapshot: {:?}\n", name, error),
            }
        }
    }
}
