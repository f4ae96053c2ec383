// SPDX-License-Identifier: GPL-2.0

//! A card's files in debugfs.

use super::{
    adapter::Adapter, commands::Commands, events::Interrupts, link_table::LinkTable,
    resources::Allocators,
};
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
    _of_commands: [DebugFile<Commands>; 2],
    _of_allocators: [DebugFile<Allocators>; 2],
    _event_queues: DebugFile<Interrupts>,
    _link_table: DebugFile<Option<LinkTable>>,
    directory: Dir,
}

impl DebugFiles {
    pub(super) fn new(
        parent: &Dir,
        Adapter {
            commands,
            allocators,
            ..
        }: &Adapter,
        interrupts: &Arc<Interrupts>,
        link_table: &Arc<Option<LinkTable>>,
    ) -> Result<Self> {
        let dir = parent.subdir(commands.chip().pci().as_ref().name());
        Ok(Self {
            _of_commands: [
                debug_file(&dir, c"mappings", commands, &|all, f| {
                    all.chip().show_mappings(f)
                })?,
                debug_file(&dir, c"commands", commands, &|all, f| all.show(f))?,
            ],
            _of_allocators: [
                debug_file(&dir, c"mtt", allocators, &|all, f| all.mtt.show(f))?,
                debug_file(&dir, c"icm", allocators, &|all, f| all.icm.show(f))?,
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
