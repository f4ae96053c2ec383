// SPDX-License-Identifier: GPL-2.0

//! What objects are made from: numbers, context memory, translation entries, UARs and rings.

mod allocators;
mod bookkeeping;
mod entry_ring;
mod frame_doorbell;
mod host_memory;
mod icm;
mod limits;
mod loan;
mod mtt;
mod numbers;
mod profile;
mod qp_range;
mod queue_buffer;
mod steering_mode;
mod uar;

pub(super) use self::entry_ring::{EntryReader, EntryRing};
pub(super) use self::{
    allocators::Allocators,
    bookkeeping::{
        number_pool::{NumberPool, Numbering, Reuse},
        sizing::LinkDemand,
    },
    host_memory::{spare_bytes, zeroed_words},
    icm::MappedIcm,
    limits::check_capabilities,
    loan::Loan,
    numbers::{NumberSpace, ObjectKind},
    profile::Profile,
    queue_buffer::EventBuffer,
    uar::{KernelUar, UarAllocator},
};
pub(crate) use self::{
    frame_doorbell::FrameDoorbell,
    limits::Limits,
    mtt::Mtt,
    numbers::Number,
    qp_range::QpRange,
    queue_buffer::{QueueBuffer, QueueSite, RingMemory},
    steering_mode::SteeringMode,
    uar::{BlueFlame, Uar},
};
