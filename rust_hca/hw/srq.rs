// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues: contexts and commands.

use super::{
    command::{Command, Opcode},
    layout::{layout, Fit},
    translation::Translation,
};
use kernel::prelude::*;

layout! {
    /// The input of SW2HW_SRQ, and the reply to QUERY_SRQ.
    #[doc(alias = "mlx4_srq_context")]
    struct SrqContext[0x30] {
        #[doc(alias = "state_logsize_srqn")]
        log_entries: u32 = 0x00[27:24];
        #[doc(alias = "state_logsize_srqn")]
        number: u32 = 0x00[23:0];
        /// Counted from 16 bytes.
        #[doc(alias = "logstride")]
        log_stride: u32 = 0x04[26:24];
        xrcd: u32 = 0x04[15:0];
        #[doc(alias = "pg_offset_cqn")]
        cq: u32 = 0x08[23:0];
        log_page_size: u8 = 0x10;
        #[doc(alias("mtt_base_addr_h", "mtt_base_addr_l"))]
        mtt_address: u64 = 0x10[39:0];
        pd: u32 = 0x18[23:0];
        #[doc(alias = "limit_watermark")]
        limit: u16 = 0x1c;
        /// How many descriptors the card has consumed.
        #[doc(alias = "wqe_counter")]
        counter: u16 = 0x22;
        #[doc(alias = "db_rec_addr")]
        doorbell_record: u64 = 0x28;
    }
}

impl SrqContext {
    /// The most descriptors that `log_entries` can say.
    pub(crate) const MAX_ENTRIES: u32 = 1 << 15;

    pub(crate) fn set_translation(&mut self, translation: Translation) -> Result<&mut Self> {
        Ok(self
            .set_log_page_size(translation.queue_page_size())
            .set_mtt_address(translation.address.fit()?))
    }
}

/// The bytes before a descriptor's scatter list. Their first word is the next free descriptor.
#[doc(alias = "mlx4_wqe_srq_next_seg")]
pub(crate) const LINK_SIZE: usize = 16;

pub(crate) fn open(context: &SrqContext) -> Command<'_> {
    Command::new(Opcode::Sw2HwSrq)
        .input_modifier(context.number())
        .mailbox(context.as_bytes())
}

pub(crate) fn close(number: u32) -> Command<'static> {
    const WITHOUT_CONTEXT: u8 = 1;
    Command::new(Opcode::Hw2SwSrq)
        .opcode_modifier(WITHOUT_CONTEXT)
        .input_modifier(number)
        .closing()
}

/// Asks for one event when fewer than `limit` descriptors are left.
pub(crate) fn arm(number: u32, limit: u32) -> Command<'static> {
    Command::new(Opcode::ArmSrq)
        .input_modifier(number)
        .immediate(limit.into())
}

pub(crate) fn query(number: u32) -> Command<'static, SrqContext> {
    Command::new(Opcode::QuerySrq).input_modifier(number)
}
