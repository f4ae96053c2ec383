// SPDX-License-Identifier: GPL-2.0

//! Completion queues: contexts, commands, doorbells and entries.

use super::{
    command::{Command, Opcode},
    layout::{layout, Fit},
    translation::Translation,
};
use kernel::prelude::*;

layout! {
    /// The input of SW2HW_CQ and MODIFY_CQ, and the reply to QUERY_CQ.
    struct CqContext[0x40] {
        /// Not zero after an overrun or a failed write.
        status: u8 = 0x00[7:4];
        timestamps: bool = 0x00[19];
        log_entries: u32 = 0x0c[28:24];
        uar: u32 = 0x0c[23:0];
        moderation_period: u16 = 0x10;
        moderation_count: u16 = 0x12;
        event_queue: u32 = 0x14[7:0];
        log_page_size: u8 = 0x18;
        mtt_address: u64 = 0x18[39:0];
        producer_index: u32 = 0x2c[23:0];
        doorbell_record: u64 = 0x38;
    }

    /// A completion. In a 64-byte entry it is the second half.
    struct Cqe[0x20] {
        qp: u32 = 0x00[23:0];
        /// The immediate data, or the key that was invalidated.
        immediate: u32 = 0x04;
        pkey_index: u16 = 0x06[6:0];
        has_global_header: bool = 0x08[31];
        path_bits: u8 = 0x08[6:0];
        source_qp: u32 = 0x08[23:0];
        service_level: u8 = 0x0c[7:4];
        source_lid: u16 = 0x0e;
        ip_header_ok: bool = 0x10[28];
        udp: bool = 0x10[27];
        tcp: bool = 0x10[26];
        transport_checksum_ok: bool = 0x10[2];
        length: u32 = 0x14;
        descriptor: u16 = 0x18;
        checksum: u16 = 0x1a;
        vendor_syndrome: u8 = 0x1a;
        syndrome: u8 = 0x1b;
        owner: bool = 0x1c[7];
        is_send: bool = 0x1c[6];
        opcode: u8 = 0x1f[4:0];
    }
}

impl CqContext {
    pub(crate) fn set_translation(&mut self, translation: Translation) -> Result<&mut Self> {
        Ok(self
            .set_log_page_size(translation.queue_page_size())
            .set_mtt_address(translation.address.fit()?))
    }
}

impl Cqe {
    /// The word with the ownership bit.
    pub(crate) const OWNER_OFFSET: usize = 0x1c;
    /// The card flips this bit on each pass through the queue, starting with 0.
    pub(crate) const OWNER_BIT: u32 = 0x80;

    /// What a new queue is filled with, when the driver does that instead of firmware.
    pub(crate) const INITIAL_BYTE: u8 = 0xcc;

    // Opcodes. That of a send's completion is the one of its descriptor.
    pub(crate) const RECEIVED_WRITE_IMMEDIATE: u8 = 0x00;
    pub(crate) const RECEIVED_SEND: u8 = 0x01;
    pub(crate) const RECEIVED_SEND_IMMEDIATE: u8 = 0x02;
    pub(crate) const RECEIVED_SEND_INVALIDATE: u8 = 0x03;
    pub(crate) const ERROR: u8 = 0x1e;

    /// Whether the card has verified an IP packet's TCP or UDP checksum.
    pub(crate) fn checksum_ok(&self) -> bool {
        self.transport_checksum_ok()
            || (self.ip_header_ok() && (self.tcp() || self.udp()) && self.checksum() == 0xffff)
    }
}

/// The causes in an error completion.
pub(crate) mod syndrome {
    pub(crate) const LOCAL_LENGTH: u8 = 0x01;
    pub(crate) const LOCAL_OPERATION: u8 = 0x02;
    pub(crate) const LOCAL_PROTECTION: u8 = 0x04;
    pub(crate) const FLUSHED: u8 = 0x05;
    pub(crate) const WINDOW_BIND: u8 = 0x06;
    pub(crate) const BAD_RESPONSE: u8 = 0x10;
    pub(crate) const LOCAL_ACCESS: u8 = 0x11;
    pub(crate) const REMOTE_INVALID_REQUEST: u8 = 0x12;
    pub(crate) const REMOTE_ACCESS: u8 = 0x13;
    pub(crate) const REMOTE_OPERATION: u8 = 0x14;
    pub(crate) const RETRIES_EXCEEDED: u8 = 0x15;
    pub(crate) const RNR_RETRIES_EXCEEDED: u8 = 0x16;
    pub(crate) const REMOTE_ABORT: u8 = 0x22;
}

/// The bytes of a CQ's doorbell record: the consumer index, then the arming word.
pub(crate) const RECORD_SIZE: u64 = 8;
pub(crate) const RECORD_CONSUMED: usize = 0;
pub(crate) const RECORD_ARM: usize = 4;

/// The card sees this many bits of a consumer index.
pub(crate) const INDEX_MASK: u32 = 0xff_ffff;

/// The offset of the arming doorbell in a UAR.
pub(crate) const DOORBELL: usize = 0x20;

/// A request for one completion event. It goes to the doorbell record, and then to the doorbell.
#[derive(Clone, Copy)]
pub(crate) struct Arm {
    /// One more than the number of events so far, so the card can tell a stale request.
    pub(crate) sequence: u32,
    pub(crate) solicited_only: bool,
    pub(crate) consumed: u32,
}

impl Arm {
    fn head(self) -> u32 {
        let kind = if self.solicited_only { 1 } else { 2 };
        ((self.sequence & 3) << 28) | (kind << 24)
    }

    pub(crate) fn record(self) -> u32 {
        self.head() | (self.consumed & INDEX_MASK)
    }

    pub(crate) fn doorbell(self, number: u32) -> u64 {
        (u64::from(self.head() | number) << 32) | u64::from(self.consumed & INDEX_MASK)
    }
}

/// Gives a CQ to the card. Unless its entries are `initialised`, firmware writes them.
pub(crate) fn open(number: u32, context: &CqContext, initialised: bool) -> Command<'_> {
    Command::new(Opcode::Sw2HwCq)
        .opcode_modifier(initialised.into())
        .input_modifier(number)
        .mailbox(context.as_bytes())
}

pub(crate) fn close(number: u32) -> Command<'static> {
    const WITHOUT_CONTEXT: u8 = 1;
    Command::new(Opcode::Hw2SwCq)
        .opcode_modifier(WITHOUT_CONTEXT)
        .input_modifier(number)
        .closing()
}

/// Moves a CQ to the memory, and the size, in `context`.
pub(crate) fn resize(number: u32, context: &CqContext) -> Command<'_> {
    Command::new(Opcode::ModifyCq)
        .input_modifier(number)
        .mailbox(context.as_bytes())
}

/// Sets the moderation in `context`.
pub(crate) fn moderate(number: u32, context: &CqContext) -> Command<'_> {
    resize(number, context).opcode_modifier(1)
}

pub(crate) fn query(number: u32) -> Command<'static, CqContext> {
    Command::new(Opcode::QueryCq).input_modifier(number)
}
