// SPDX-License-Identifier: GPL-2.0

//! A card's files in debugfs.

use super::{link_table::LinkTable, Card};
use kernel::{
    debugfs::{Dir, Scope},
    prelude::*,
    sync::Arc,
};

/// The directory of one card, which goes when this is dropped.
pub(crate) struct DebugFiles {
    _scope: Pin<KBox<Scope<Arc<Card>>>>,
}

impl DebugFiles {
    pub(crate) fn new(parent: &Dir, card: &Arc<Card>) -> Result<Self> {
        let name = card.function().device().name();
        let scope = parent.scope::<_, Error, _>(Ok(card.clone()), name, |card: &Arc<Card>, dir| {
            dir.read_callback_file(c"mappings", card, &|card, f| {
                card.hca.channel.regions().show(f)
            });
            dir.read_callback_file(c"mtt", card, &|card, f| card.hca.mtt.show(f));
            dir.read_callback_file(c"icm", card, &|card, f| card.hca.icm.show(f));
            dir.read_callback_file(c"commands", card, &|card, f| card.hca.channel.show(f));
            dir.read_callback_file(c"event_queues", card, &|card, f| card.interrupts.show(f));
            dir.read_callback_file(c"port_tables", card, &|card, f| card.ports.show(f));
            dir.read_callback_file(c"link_table", card, &|card, f| {
                LinkTable::show(card.link_table.as_ref(), f)
            });
        });
        Ok(Self {
            _scope: KBox::pin_init(scope, GFP_KERNEL)?,
        })
    }
}
