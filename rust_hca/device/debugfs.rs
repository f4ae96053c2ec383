// SPDX-License-Identifier: GPL-2.0

//! A card's files in debugfs.

use super::{events::Interrupts, hca::Hca, link_table::LinkTable};
use kernel::{
    debugfs::{Dir, File},
    fmt,
    prelude::*,
    sync::Arc,
};

/// A file that shows a `T`. Dropping it waits for its readers.
pub(crate) type DebugFile<T> = Pin<KBox<File<Arc<T>>>>;

pub(crate) fn debug_file<T: Send + Sync + 'static>(
    directory: &Dir,
    name: &CStr,
    subject: &Arc<T>,
    show: &'static (impl Fn(&Arc<T>, &mut fmt::Formatter<'_>) -> fmt::Result + Send + Sync),
) -> Result<DebugFile<T>> {
    let file = directory.read_callback_file(name, subject.clone(), show);
    KBox::pin_init(file, GFP_KERNEL)
}

/// The directory of one card, which goes when this is dropped.
pub(super) struct DebugFiles {
    _of_hca: [DebugFile<Hca>; 4],
    _event_queues: DebugFile<Interrupts>,
    _link_table: DebugFile<Option<LinkTable>>,
    directory: Dir,
}

impl DebugFiles {
    pub(super) fn new(
        parent: &Dir,
        hca: &Arc<Hca>,
        interrupts: &Arc<Interrupts>,
        link_table: &Arc<Option<LinkTable>>,
    ) -> Result<Self> {
        let dir = parent.subdir(hca.pci().as_ref().name());
        Ok(Self {
            _of_hca: [
                debug_file(&dir, c"mappings", hca, &|hca, f| hca.chip.show_mappings(f))?,
                debug_file(&dir, c"mtt", hca, &|hca, f| hca.allocators.mtt.show(f))?,
                debug_file(&dir, c"icm", hca, &|hca, f| hca.allocators.icm.show(f))?,
                debug_file(&dir, c"commands", hca, &|hca, f| hca.commands.show(f))?,
            ],
            _event_queues: debug_file(&dir, c"event_queues", interrupts, &|all, f| all.show(f))?,
            _link_table: debug_file(&dir, c"link_table", link_table, &|table, f| {
                LinkTable::show(Option::as_ref(table), f)
            })?,
            directory: dir,
        })
    }

    pub(super) fn directory(&self) -> &Dir {
        &self.directory
    }
}
