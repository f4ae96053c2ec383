// SPDX-License-Identifier: GPL-2.0

//! The running card.
//!
//! Each step of the bring-up returns a guard that undoes it, and fields are declared in the order
//! of teardown. Memory that is lent to the card sits behind the guard that takes it back.

#![forbid(unsafe_code)]

mod bookkeeping;
mod card;
mod channel;
mod chip;
mod debugfs;
mod events;
mod failure;
mod hca;
mod health;
mod icm;
mod identity;
mod limits;
mod link_table;
mod loan;
mod mtt;
mod multicast;
mod numbers;
mod object_table;
mod port;
mod profile;
mod queue_buffer;
mod regions;
mod settings;
mod uar;

pub(crate) use self::{
    card::{Card, DoorbellRecord, Subscription},
    channel::Undo,
    debugfs::DebugFiles,
    events::EventSink,
    failure::{Outcome, Step},
    limits::Limits,
    mtt::Mtt,
    numbers::{Kind, Number},
    object_table::ObjectTable,
    port::{Port, PortEvent},
    queue_buffer::QueueBuffer,
    settings::Settings,
    uar::Uar,
};

use kernel::prelude::*;

/// Storage for `bookkeeping`, which need not be physically contiguous.
fn zeroed_words(count: usize) -> Result<KVVec<u64>> {
    Ok(KVVec::zeroed(count, GFP_KERNEL | __GFP_NOWARN)?)
}

/// A table of `count` empty places.
fn vacancies<T>(count: usize) -> Result<KVVec<Option<T>>> {
    let mut places = KVVec::with_capacity(count, GFP_KERNEL)?;
    for _ in 0..count {
        places.push_within_capacity(None)?;
    }
    Ok(places)
}
