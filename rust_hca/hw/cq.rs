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
    #[doc(alias = "mlx4_cq_context")]
    struct CqContext[0x40] {
        /// Not zero after an overrun or a failed write.
        #[doc(alias = "flags")]
        status: u8 = 0x00[7:4];
        #[doc(alias = "timestamp_en")]
        timestamps: bool = 0x00[19];
        #[doc(alias = "logsize_usrpage")]
        log_entries: u32 = 0x0c[28:24];
        #[doc(alias = "logsize_usrpage")]
        uar: u32 = 0x0c[23:0];
        #[doc(alias = "cq_period")]
        moderation_period: u16 = 0x10;
        #[doc(alias = "cq_max_count")]
        moderation_count: u16 = 0x12;
        #[doc(alias = "comp_eqn")]
        event_queue: u32 = 0x14[7:0];
        log_page_size: u8 = 0x18;
        #[doc(alias("mtt_base_addr_h", "mtt_base_addr_l"))]
        mtt_address: u64 = 0x18[39:0];
        producer_index: u32 = 0x2c[23:0];
        #[doc(alias = "db_rec_addr")]
        doorbell_record: u64 = 0x38;
    }

    /// A completion. In a 64-byte entry it is the second half.
    #[doc(alias("mlx4_cqe", "mlx4_err_cqe"))]
    struct Cqe[0x20] {
        #[doc(alias = "MLX4_CQE_SVLAN_PRESENT_MASK")]
        has_service_tag: bool = 0x00[30];
        #[doc(alias = "MLX4_CQE_CVLAN_PRESENT_MASK")]
        has_customer_tag: bool = 0x00[29];
        /// The status bits and the checksum are those of the packet inside VXLAN.
        #[doc(alias = "MLX4_CQE_L2_TUNNEL")]
        is_tunnelled: bool = 0x00[27];
        #[doc(alias("vlan_my_qpn", "my_qpn", "MLX4_CQE_QPN_MASK"))]
        qp: u32 = 0x00[23:0];
        /// The immediate data, the key that was invalidated, or a frame's RSS hash.
        #[doc(alias = "immed_rss_invalid")]
        immediate: u32 = 0x04;
        #[doc(alias = "immed_rss_invalid")]
        pkey_index: u16 = 0x06[6:0];
        #[doc(alias = "g_mlpath_rqpn")]
        has_global_header: bool = 0x08[31];
        #[doc(alias = "g_mlpath_rqpn")]
        path_bits: u8 = 0x08[6:0];
        #[doc(alias = "g_mlpath_rqpn")]
        source_qp: u32 = 0x08[23:0];
        #[doc(alias = "sl_vid")]
        service_level: u8 = 0x0c[7:4];
        #[doc(alias = "rlid")]
        source_lid: u16 = 0x0e;
        #[doc(alias = "sl_vid")]
        vlan_tag: u16 = 0x0c;
        /// Of a RoCE packet, in place of the LID and of the status bits below.
        #[doc(alias = "smac")]
        source_mac: [u8; 6] = 0x0e;
        /// In a CQ with timestamps, this takes the place of the three fields above.
        #[doc(alias = "timestamp_hi")]
        timestamp_high: u32 = 0x0c;
        #[doc(alias = "MLX4_CQE_STATUS_IPOK")]
        ip_header_ok: bool = 0x10[28];
        #[doc(alias = "MLX4_CQE_STATUS_UDP")]
        udp: bool = 0x10[27];
        #[doc(alias = "MLX4_CQE_STATUS_TCP")]
        tcp: bool = 0x10[26];
        #[doc(alias = "MLX4_CQE_STATUS_IPV6")]
        ipv6: bool = 0x10[24];
        #[doc(alias = "MLX4_CQE_STATUS_IPV4F")]
        ipv4_fragment: bool = 0x10[23];
        #[doc(alias = "MLX4_CQE_STATUS_IPV4")]
        ipv4: bool = 0x10[22];
        #[doc(alias = "ipv6_ext_mask")]
        ipv6_extensions: u8 = 0x12;
        #[doc(alias("badfcs_enc", "MLX4_CQE_BAD_FCS"))]
        bad_fcs: bool = 0x10[4];
        #[doc(alias("badfcs_enc", "MLX4_CQE_STATUS_L4_CSUM"))]
        transport_checksum_ok: bool = 0x10[2];
        #[doc(alias = "byte_cnt")]
        length: u32 = 0x14;
        #[doc(alias = "wqe_index")]
        descriptor: u16 = 0x18;
        checksum: u16 = 0x1a;
        #[doc(alias = "vendor_err_syndrome")]
        vendor_syndrome: u8 = 0x1a;
        syndrome: u8 = 0x1b;
        #[doc(alias = "timestamp_lo")]
        timestamp_low: u16 = 0x1d;
        #[doc(alias("owner_sr_opcode", "MLX4_CQE_OWNER_MASK"))]
        owner: bool = 0x1c[7];
        #[doc(alias("owner_sr_opcode", "MLX4_CQE_IS_SEND_MASK"))]
        is_send: bool = 0x1c[6];
        #[doc(alias("owner_sr_opcode", "MLX4_CQE_OPCODE_MASK"))]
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
    pub(crate) const TIMESTAMP_BITS: u32 = 48;

    /// What a new queue is filled with, when the driver does that instead of firmware.
    pub(crate) const INITIAL_BYTE: u8 = 0xcc;

    // Opcodes. That of a send's completion is the one of its descriptor.
    #[doc(alias = "MLX4_RECV_OPCODE_RDMA_WRITE_IMM")]
    pub(crate) const RECEIVED_WRITE_IMMEDIATE: u8 = 0x00;
    #[doc(alias = "MLX4_RECV_OPCODE_SEND")]
    pub(crate) const RECEIVED_SEND: u8 = 0x01;
    #[doc(alias = "MLX4_RECV_OPCODE_SEND_IMM")]
    pub(crate) const RECEIVED_SEND_IMMEDIATE: u8 = 0x02;
    #[doc(alias = "MLX4_RECV_OPCODE_SEND_INVAL")]
    pub(crate) const RECEIVED_SEND_INVALIDATE: u8 = 0x03;
    #[doc(alias = "MLX4_CQE_OPCODE_ERROR")]
    pub(crate) const ERROR: u8 = 0x1e;

    /// Whether the card has verified an IP packet's TCP or UDP checksum.
    pub(crate) fn checksum_ok(&self) -> bool {
        self.transport_checksum_ok() || self.sums_up()
    }

    /// Whether it is a TCP or UDP packet whose IP header is right, and whose sum is too.
    #[inline]
    pub(crate) fn sums_up(&self) -> bool {
        self.ip_header_ok() && (self.tcp() || self.udp()) && self.checksum() == 0xffff
    }

    /// The low [`Self::TIMESTAMP_BITS`] of the card's clock.
    pub(crate) fn timestamp(&self) -> u64 {
        // The high part is written before it has had the carry.
        let carry = u64::from(self.timestamp_low() == 0);
        ((u64::from(self.timestamp_high()) + carry) << 16) | u64::from(self.timestamp_low())
    }
}

/// The causes in an error completion.
pub(crate) mod syndrome {
    #[doc(alias = "MLX4_CQE_SYNDROME_LOCAL_LENGTH_ERR")]
    pub(crate) const LOCAL_LENGTH: u8 = 0x01;
    #[doc(alias = "MLX4_CQE_SYNDROME_LOCAL_QP_OP_ERR")]
    pub(crate) const LOCAL_OPERATION: u8 = 0x02;
    #[doc(alias = "MLX4_CQE_SYNDROME_LOCAL_PROT_ERR")]
    pub(crate) const LOCAL_PROTECTION: u8 = 0x04;
    #[doc(alias = "MLX4_CQE_SYNDROME_WR_FLUSH_ERR")]
    pub(crate) const FLUSHED: u8 = 0x05;
    #[doc(alias = "MLX4_CQE_SYNDROME_MW_BIND_ERR")]
    pub(crate) const WINDOW_BIND: u8 = 0x06;
    #[doc(alias = "MLX4_CQE_SYNDROME_BAD_RESP_ERR")]
    pub(crate) const BAD_RESPONSE: u8 = 0x10;
    #[doc(alias = "MLX4_CQE_SYNDROME_LOCAL_ACCESS_ERR")]
    pub(crate) const LOCAL_ACCESS: u8 = 0x11;
    #[doc(alias = "MLX4_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR")]
    pub(crate) const REMOTE_INVALID_REQUEST: u8 = 0x12;
    #[doc(alias = "MLX4_CQE_SYNDROME_REMOTE_ACCESS_ERR")]
    pub(crate) const REMOTE_ACCESS: u8 = 0x13;
    #[doc(alias = "MLX4_CQE_SYNDROME_REMOTE_OP_ERR")]
    pub(crate) const REMOTE_OPERATION: u8 = 0x14;
    #[doc(alias = "MLX4_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR")]
    pub(crate) const RETRIES_EXCEEDED: u8 = 0x15;
    #[doc(alias = "MLX4_CQE_SYNDROME_RNR_RETRY_EXC_ERR")]
    pub(crate) const RNR_RETRIES_EXCEEDED: u8 = 0x16;
    #[doc(alias = "MLX4_CQE_SYNDROME_REMOTE_ABORTED_ERR")]
    pub(crate) const REMOTE_ABORT: u8 = 0x22;
}

/// The bytes of a CQ's doorbell record: the consumer index, then the arming word.
pub(crate) const RECORD_SIZE: u64 = 8;
#[doc(alias = "set_ci_db")]
pub(crate) const RECORD_CONSUMED: usize = 0;
#[doc(alias = "arm_db")]
pub(crate) const RECORD_ARM: usize = 4;

/// The card sees this many bits of a consumer index.
pub(crate) const INDEX_MASK: u32 = 0xff_ffff;

/// The offset of the arming doorbell in a UAR.
#[doc(alias = "MLX4_CQ_DOORBELL")]
pub(crate) const DOORBELL: usize = 0x20;

/// A request for one completion event. It goes to the doorbell record, and then to the doorbell.
#[derive(Clone, Copy)]
pub(crate) struct Arm {
    /// So far. The request has the number of the next, so the card can tell a stale one.
    #[doc(alias = "arm_sn")]
    pub(crate) events: u32,
    #[doc(alias = "MLX4_CQ_DB_REQ_NOT_SOL")]
    pub(crate) solicited_only: bool,
    #[doc(alias = "cons_index")]
    pub(crate) consumed: u32,
}

impl Arm {
    fn head(self) -> u32 {
        const NEXT: u32 = 1 << 28;
        let kind = if self.solicited_only {
            1 << 24
        } else {
            2 << 24
        };
        // The sequence number has two bits.
        (self.events << 28).wrapping_add(NEXT | kind) & !(3 << 30)
    }

    pub(crate) fn record(self) -> u32 {
        self.head() | (self.consumed & INDEX_MASK)
    }

    pub(crate) fn doorbell(self, number: u32) -> u64 {
        (u64::from(self.head() | number) << 32) | (u64::from(self.consumed) & u64::from(INDEX_MASK))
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
