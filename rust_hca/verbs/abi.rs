// SPDX-License-Identifier: GPL-2.0

//! The driver data of `rdma/mlx4-abi.h`, which rdma-core's mlx4 provider speaks.

use crate::{
    device::Limits,
    hw::{cq::Cqe, wqe},
};
use core::mem::offset_of;
use kernel::prelude::*;
use zerocopy_derive::Immutable;

/// Whether completion entries are longer than the oldest providers assume.
pub(super) fn has_large_entries(limits: &Limits) -> bool {
    limits.cqe_size as usize > Cqe::SIZE
}

/// Version 4 keeps away the providers that do not know large entries.
pub(super) fn version(limits: &Limits) -> u32 {
    if has_large_entries(limits) {
        4
    } else {
        3
    }
}

/// The `mmap()` offsets, in pages.
pub(super) mod page {
    pub(in super::super) const DOORBELL: usize = 0;
    pub(in super::super) const BLUEFLAME: usize = 1;
    pub(in super::super) const CLOCK: usize = 3;
}

/// The whole response to opening a context in version 3.
#[derive(Immutable, IntoBytes)]
#[repr(C)]
pub(super) struct ContextResponse {
    pub(super) qp_table_size: u32,
    pub(super) blueflame_register_size: u16,
    pub(super) blueflame_registers_per_page: u16,
}

#[derive(Immutable, IntoBytes)]
#[repr(C)]
pub(super) struct ContextResponseV4 {
    pub(super) capabilities: u32,
    pub(super) common: ContextResponse,
    pub(super) cqe_size: u32,
}

impl ContextResponseV4 {
    pub(super) const LARGE_ENTRIES: u32 = 1 << 0;
}

/// The response to creating a PD, a CQ or an SRQ.
#[derive(Immutable, IntoBytes)]
#[repr(C)]
pub(super) struct NumberResponse {
    number: u32,
    reserved: u32,
}

impl NumberResponse {
    pub(super) fn new(number: u32) -> Self {
        Self {
            number,
            reserved: 0,
        }
    }
}

/// The request to create a CQ or an SRQ: two addresses in the program.
#[derive(FromBytes)]
#[repr(C)]
pub(super) struct CreateQueue {
    pub(super) buffer: u64,
    pub(super) doorbell_record: u64,
}

#[derive(FromBytes)]
#[repr(C)]
pub(super) struct ResizeCq {
    pub(super) buffer: u64,
}

#[derive(FromBytes)]
#[repr(C)]
pub(super) struct CreateQp {
    pub(super) queue: CreateQueue,
    pub(super) log_send_entries: u8,
    pub(super) log_send_stride: u8,
    pub(super) no_prefetch: u8,
    reserved: u8,
    pub(super) inline_receive_size: u32,
}

impl CreateQp {
    /// A work queue's buffer is laid out as that of a QP with one send block.
    pub(super) fn for_work_queue(queue: CreateQueue) -> Self {
        Self {
            queue,
            log_send_entries: 0,
            log_send_stride: wqe::CHUNK.ilog2() as u8,
            no_prefetch: 1,
            reserved: 0,
            inline_receive_size: 0,
        }
    }

    /// What the oldest providers send.
    pub(super) const MINIMUM: usize = offset_of!(Self, reserved);
}

#[derive(FromBytes)]
#[repr(C)]
pub(super) struct CreateWq {
    pub(super) queue: CreateQueue,
    /// Of the numbers to set aside for this queue and the next ones.
    pub(super) log_range: u8,
    pub(super) reserved: [u8; 3],
    pub(super) extensions: u32,
}

#[derive(FromBytes)]
#[repr(C)]
pub(super) struct CreateRssQp {
    pub(super) fields: u64,
    pub(super) function: u8,
    pub(super) reserved: [u8; 7],
    pub(super) key: [u8; 40],
    pub(super) extensions: [u32; 2],
}

/// What RSS may hash: each is the source and the destination, which go only together.
pub(super) mod hash {
    pub(in super::super) const IPV4: u64 = 0x03;
    pub(in super::super) const IPV6: u64 = 0x0c;
    pub(in super::super) const TCP: u64 = 0x30;
    pub(in super::super) const UDP: u64 = 0xc0;
    /// Those inside a tunnel.
    pub(in super::super) const INNER: u64 = 1 << 31;
    /// The one function.
    pub(in super::super) const TOEPLITZ: u8 = 1;
}

#[derive(FromBytes)]
#[repr(C)]
pub(super) struct QueryDevice {
    pub(super) extensions: u32,
    pub(super) reserved: u32,
}

#[derive(Default, Immutable, IntoBytes)]
#[repr(C)]
pub(super) struct QueryDeviceResponse {
    pub(super) extensions: u32,
    pub(super) length: u32,
    pub(super) clock_offset: u64,
    pub(super) max_inline_receive: u32,
    reserved: u32,
    pub(super) hash_fields: u64,
    pub(super) hash_functions: u8,
    padding: [u8; 7],
    pub(super) max_segmented_size: u32,
    pub(super) segmenting_qp_types: u32,
}

impl QueryDeviceResponse {
    pub(super) const HAS_CLOCK: u32 = 1 << 0;

    /// The length of the fields that fit whole into `room` bytes, and of at least the first two.
    pub(super) fn length_within(room: usize) -> usize {
        [
            size_of::<Self>(),
            offset_of!(Self, max_segmented_size),
            offset_of!(Self, reserved),
            offset_of!(Self, max_inline_receive),
        ]
        .into_iter()
        .find(|end| *end <= room)
        .unwrap_or(offset_of!(Self, clock_offset))
    }
}
