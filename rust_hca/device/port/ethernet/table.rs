// SPDX-License-Identifier: GPL-2.0

//! A port's MAC table or VLAN table, whose entries last as long as anyone uses them.

use crate::{
    device::port::link::Link,
    hw::ethernet::filter::{TableValue, LOG_TABLE_SIZE},
};
use core::ops::Range;
use kernel::{
    prelude::*,
    sync::{new_mutex, Arc, Mutex},
};

/// A value, and how many [`Entry`]s there are for it.
type Slot<V> = Option<(V, u32)>;

#[pin_data]
pub(super) struct Table<V> {
    #[pin]
    slots: Mutex<KVec<Slot<V>>>,
    usable: Range<usize>,
    link: Arc<Link>,
}

impl<V: TableValue> Table<V> {
    /// `log_size` is at most [`LOG_TABLE_SIZE`].
    pub(super) fn new(link: &Arc<Link>, first: usize, log_size: u8) -> Result<Arc<Self>> {
        let slots = KVec::from_elem(None, 1 << LOG_TABLE_SIZE, GFP_KERNEL)?;
        let table = pin_init!(Self {
            slots <- new_mutex!(slots, "Table::slots"),
            usable: first..1 << log_size,
            link: link.clone(),
        });
        Arc::pin_init(table, GFP_KERNEL)
    }

    /// Firmware takes only the whole table. If it refuses, the slot stays as it was.
    fn change(&self, slots: &mut [Slot<V>], index: usize, slot: Slot<V>) -> Result {
        let mut entries = KVec::from_elem(0, slots.len() * V::SIZE, GFP_KERNEL)?;
        for (place, entry) in entries.chunks_exact_mut(V::SIZE).enumerate() {
            if let Some((value, _)) = if place == index { slot } else { slots[place] } {
                value.store(entry);
            }
        }
        self.link
            .execute(V::write_table(self.link.number, &entries))?;
        slots[index] = slot;
        Ok(())
    }

    /// `ENOSPC` if the table is full.
    pub(super) fn add(self: &Arc<Self>, value: V) -> Result<Entry<V>> {
        let mut slots = self.slots.lock();
        let holds = |slot: &Slot<V>| slot.is_some_and(|(held, _)| held == value);
        let free = || self.usable.clone().find(|index| slots[*index].is_none());
        let index = slots.iter().position(holds).or_else(free).ok_or(ENOSPC)?;
        match &mut slots[index] {
            Some((_, users)) => *users += 1,
            None => self.change(&mut slots, index, Some((value, 1)))?,
        }
        Ok(Entry {
            table: self.clone(),
            index,
            value,
        })
    }
}

pub(crate) struct Entry<V: TableValue> {
    table: Arc<Table<V>>,
    index: usize,
    value: V,
}

impl<V: TableValue> Entry<V> {
    pub(crate) fn index(&self) -> usize {
        self.index
    }

    pub(crate) fn value(&self) -> V {
        self.value
    }

    /// Puts another value in the same place, for its other users too. `EBUSY` if the table has it.
    pub(super) fn replace(&mut self, value: V) -> Result {
        let mut slots = self.table.slots.lock();
        if slots.iter().flatten().any(|(held, _)| *held == value) {
            return Err(EBUSY);
        }
        let slot = slots[self.index].map(|(_, users)| (value, users));
        self.table.change(&mut slots, self.index, slot)?;
        self.value = value;
        Ok(())
    }
}

impl<V: TableValue> Drop for Entry<V> {
    fn drop(&mut self) {
        let mut slots = self.table.slots.lock();
        match &mut slots[self.index] {
            Some((_, users)) if *users > 1 => *users -= 1,
            _ => {
                // After a refusal, the next write of the table leaves the entry out.
                let _ = self.table.change(&mut slots, self.index, None);
                slots[self.index] = None;
            }
        }
    }
}
