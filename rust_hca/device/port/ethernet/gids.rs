// SPDX-License-Identifier: GPL-2.0

//! A port's table of RoCE addresses.

use crate::{
    device::port::link::Link,
    hw::ethernet::roce::{self, GidEntry},
};
use kernel::{prelude::*, sync::Arc};

pub(crate) struct GidTable {
    link: Arc<Link>,
    has_versions: bool,
    entries: KVec<u8>,
}

impl GidTable {
    pub(super) fn new(link: &Arc<Link>, length: u32, has_versions: bool) -> Result<Self> {
        let size = length as usize * GidEntry::size(has_versions);
        Ok(Self {
            link: link.clone(),
            has_versions,
            entries: KVec::from_elem(0, size, GFP_KERNEL)?,
        })
    }

    fn store(&mut self, index: usize, entry: &GidEntry) -> Result {
        let size = GidEntry::size(self.has_versions);
        let place = self.entries.chunks_exact_mut(size).nth(index);
        place
            .ok_or(EINVAL)?
            .copy_from_slice(&entry.as_bytes()[..size]);
        Ok(())
    }

    /// Firmware takes only the whole table. If it refuses, the next write leaves the entry out.
    pub(crate) fn set(&mut self, index: usize, entry: &GidEntry) -> Result {
        self.store(index, entry)?;
        let command = roce::write_gids(self.link.number, self.has_versions, &self.entries);
        let written = self.link.execute(command);
        written.or_else(|failure| {
            self.store(index, &GidEntry::default())
                .and(Err(failure.into()))
        })
    }
}
