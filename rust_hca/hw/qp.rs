// SPDX-License-Identifier: GPL-2.0

//! QP contexts, and the commands that move a QP between states.

use super::{
    address::QpPath,
    command::{Command, Opcode},
    layout::{layout, Fit},
    translation::Translation,
};
use kernel::{num::Bounded, prelude::*};

layout! {
    /// The input of a transition, and the reply to QUERY_QP.
    ///
    /// A transition always reads the fields that it requires. It reads an optional field only if
    /// the matching `changes_` bit is set.
    #[doc(alias("mlx4_qp_context", "mlx4_qp_optpar"))]
    struct QpContext[0x100] {
        #[doc(alias = "MLX4_QP_OPTPAR_ALT_ADDR_PATH")]
        changes_alternate_path: bool = 0x00[0];
        /// One bit each for remote read, atomic and write.
        #[doc(alias("MLX4_QP_OPTPAR_RRE", "MLX4_QP_OPTPAR_RAE", "MLX4_QP_OPTPAR_RWE"))]
        changes_rights: u32 = 0x00[3:1];
        #[doc(alias = "MLX4_QP_OPTPAR_PKEY_INDEX")]
        changes_pkey_index: bool = 0x00[4];
        #[doc(alias = "MLX4_QP_OPTPAR_Q_KEY")]
        changes_qkey: bool = 0x00[5];
        #[doc(alias = "MLX4_QP_OPTPAR_RNR_TIMEOUT")]
        changes_min_rnr_timer: bool = 0x00[6];
        #[doc(alias = "MLX4_QP_OPTPAR_PRIMARY_ADDR_PATH")]
        changes_primary_path: bool = 0x00[7];
        #[doc(alias = "MLX4_QP_OPTPAR_SRA_MAX")]
        changes_initiator_depth: bool = 0x00[8];
        #[doc(alias = "MLX4_QP_OPTPAR_RRA_MAX")]
        changes_responder_depth: bool = 0x00[9];
        #[doc(alias = "MLX4_QP_OPTPAR_PM_STATE")]
        changes_migration: bool = 0x00[10];
        #[doc(alias = "MLX4_QP_OPTPAR_RETRY_COUNT")]
        changes_retries: bool = 0x00[12];
        #[doc(alias = "MLX4_QP_OPTPAR_RNR_RETRY")]
        changes_rnr_retries: bool = 0x00[13];
        #[doc(alias = "MLX4_QP_OPTPAR_ACK_TIMEOUT")]
        changes_ack_timeout: bool = 0x00[14];
        #[doc(alias = "MLX4_QP_OPTPAR_SCHED_QUEUE")]
        changes_schedule: bool = 0x00[16];
        #[doc(alias = "MLX4_QP_OPTPAR_COUNTER_INDEX")]
        changes_counter: bool = 0x00[20];

        #[doc(alias("flags", "mlx4_state"))]
        state: u8 = 0x08[7:4];
        #[doc(alias("flags", "to_mlx4_st"))]
        transport: u8 = 0x09;
        /// The QP has no rings, and hands frames on as `rss_bytes` says.
        #[doc(alias("flags", "MLX4_RSS_QPC_FLAG_OFFSET"))]
        spreads: bool = 0x08[13];
        #[doc(alias("flags", "path_mig_state"))]
        migration: u8 = 0x0a[4:3];
        pd: u32 = 0x0c[23:0];
        #[doc(alias = "mtu_msgmax")]
        mtu: u8 = 0x10[7:5];
        #[doc(alias = "mtu_msgmax")]
        log_max_message: u8 = 0x10[4:0];
        /// Both of the next two fields, and the bit above them.
        #[doc(alias = "rq_size_stride")]
        receive_geometry: u8 = 0x11;
        #[doc(alias = "rq_size_stride")]
        log_receive_entries: u8 = 0x11[6:3];
        /// Counted from 16 bytes.
        #[doc(alias = "rq_size_stride")]
        log_receive_stride: u8 = 0x11[2:0];
        #[doc(alias = "sq_size_stride")]
        log_send_entries: u8 = 0x12[6:3];
        /// Counted from 16 bytes.
        #[doc(alias = "sq_size_stride")]
        log_send_stride: u8 = 0x12[2:0];
        #[doc(alias("sq_size_stride", "sq_no_prefetch"))]
        no_prefetch: bool = 0x10[15];
        #[doc(alias = "rlkey_roce_mode")]
        may_use_reserved_lkey: bool = 0x10[4];
        #[doc(alias("rlkey_roce_mode", "MLX4_QPC_ROCE_MODE_2"))]
        roce_v2: bool = 0x10[7];
        #[doc(alias = "usr_page")]
        uar: u32 = 0x14[23:0];
        #[doc(alias = "local_qpn")]
        number: u32 = 0x18[23:0];
        #[doc(alias = "remote_qpn")]
        remote_qp: u32 = 0x1c[23:0];
        #[doc(alias = "pri_path")]
        primary_bytes: [u8; 0x2c] = 0x20;
        #[doc(alias = "alt_path")]
        alternate_bytes: [u8; 0x2c] = 0x4c;
        #[doc(alias = "MLX4_RSS_OFFSET_IN_QPC_PRI_PATH")]
        rss_bytes: [u8; 0x38] = 0x44;

        #[doc(alias("params1", "MLX4_IB_ACK_REQ_FREQ"))]
        log_ack_interval: u8 = 0x78[7:4];
        #[doc(alias("params1", "max_rd_atomic"))]
        log_initiator_depth: u8 = 0x79[7:5];
        #[doc(alias("params1", "retry_cnt"))]
        retries: u8 = 0x79[2:0];
        #[doc(alias("params1", "rnr_retry"))]
        rnr_retries: u8 = 0x7a[7:5];
        #[doc(alias = "params1")]
        may_fast_register: bool = 0x78[11];
        #[doc(alias = "next_send_psn")]
        send_psn: u32 = 0x80[23:0];
        #[doc(alias = "cqn_send")]
        send_cq: u32 = 0x84[23:0];
        #[doc(alias = "roce_entropy")]
        udp_source_port: u16 = 0x88;

        #[doc(alias("params2", "max_dest_rd_atomic"))]
        log_responder_depth: u8 = 0x99[7:5];
        #[doc(alias("params2", "MLX4_QP_BIT_RRE"))]
        remote_read: bool = 0x98[15];
        #[doc(alias("params2", "MLX4_QP_BIT_RWE"))]
        remote_write: bool = 0x98[14];
        #[doc(alias("params2", "MLX4_QP_BIT_RAE"))]
        remote_atomic: bool = 0x98[13];
        /// Advertise no end-to-end credits, which a shared queue cannot promise.
        #[doc(alias("params2", "MLX4_QP_BIT_RIC"))]
        no_credits: bool = 0x98[4];
        #[doc(alias = "rnr_nextrecvpsn")]
        min_rnr_timer: u8 = 0x9c[4:0];
        #[doc(alias = "rnr_nextrecvpsn")]
        receive_psn: u32 = 0x9c[23:0];
        xrcd: u32 = 0xa0[15:0];
        #[doc(alias = "cqn_recv")]
        receive_cq: u32 = 0xa4[23:0];
        #[doc(alias = "db_rec_addr")]
        doorbell_record: u64 = 0xa8;
        qkey: u32 = 0xb0;
        /// One bit for each kind of frame, plain or in a tunnel.
        #[doc(alias = "srqn")]
        tunnel_mode: u8 = 0xb4[6:4];
        #[doc(alias = "srqn")]
        has_srq: bool = 0xb4[24];
        #[doc(alias = "srqn")]
        srq: u32 = 0xb4[23:0];
        #[doc(alias = "rq_wqe_counter")]
        receive_counter: u16 = 0xbc;
        #[doc(alias = "sq_wqe_counter")]
        send_counter: u16 = 0xbe;
        #[doc(alias("param3", "MLX4_STRIP_VLAN"))]
        keep_vlan_tags: bool = 0xc8[30];
        #[doc(alias = "param3")]
        keep_fcs: bool = 0xc8[29];
        /// Small messages may be written into their receive descriptor.
        #[doc(alias("param3", "inl_recv_sz"))]
        inline_receive: bool = 0xc8[25];
        log_page_size: u8 = 0xd0;
        #[doc(alias("mtt_base_addr_h", "mtt_base_addr_l"))]
        mtt_address: u64 = 0xd0[39:0];
    }

    /// The input of UPDATE_QP, which changes a QP without a step.
    #[doc(alias = "mlx4_update_qp_context")]
    struct QpUpdate[0xe0] {
        #[doc(alias = "MLX4_UPD_QP_MASK_RATE_LIMIT")]
        changes_rate: bool = 0x00[3];
        #[doc(alias("rate_limit_params", "MLX4_QP_RATE_LIMIT_MBS", "MLX4_QP_RATE_LIMIT_GBS"))]
        rate_unit: u16 = 0xdc[15:14];
        #[doc(alias = "rate_limit_params")]
        rate: u16 = 0xdc[11:0];
    }

    /// How an RSS QP picks one of an aligned run of QPs.
    #[doc(alias = "mlx4_rss_context")]
    struct RssContext[0x38] {
        #[doc(alias = "base_qpn")]
        log_count: u32 = 0x00[27:24];
        #[doc(alias = "base_qpn")]
        first_qp: u32 = 0x00[23:0];
        /// For frames that have nothing to hash.
        #[doc(alias = "default_qpn")]
        default_qp: u32 = 0x04[23:0];
        /// Otherwise XOR.
        #[doc(alias("hash_fn", "MLX4_RSS_HASH_TOP"))]
        toeplitz: bool = 0x08[8];
        /// Of a VXLAN packet.
        #[doc(alias("flags", "MLX4_RSS_BY_INNER_HEADERS"))]
        inner_headers: bool = 0x08[7];
        /// Only if those are IP's, and else the outer ones.
        #[doc(alias("flags", "MLX4_RSS_BY_INNER_HEADERS_IPONLY"))]
        only_inner_ip: bool = 0x08[6];
        #[doc(alias("flags", "MLX4_RSS_IPV4"))]
        ipv4: bool = 0x08[5];
        #[doc(alias("flags", "MLX4_RSS_TCP_IPV4"))]
        tcp_ipv4: bool = 0x08[4];
        #[doc(alias("flags", "MLX4_RSS_IPV6"))]
        ipv6: bool = 0x08[3];
        #[doc(alias("flags", "MLX4_RSS_TCP_IPV6"))]
        tcp_ipv6: bool = 0x08[2];
        #[doc(alias("flags", "MLX4_RSS_UDP_IPV4"))]
        udp_ipv4: bool = 0x08[1];
        #[doc(alias("flags", "MLX4_RSS_UDP_IPV6"))]
        udp_ipv6: bool = 0x08[0];
        #[doc(alias = "rss_key")]
        key: [u8; 40] = 0x0c;
        #[doc(alias = "base_qpn_udp")]
        first_udp_qp: u32 = 0x34[23:0];
    }
}

impl QpContext {
    pub(crate) const ALL_RIGHTS: u32 = 0b111;

    #[doc(alias = "MLX4_QP_PM_MIGRATED")]
    pub(crate) const MIGRATED: u8 = 3;
    #[doc(alias = "MLX4_QP_PM_REARM")]
    pub(crate) const REARM: u8 = 1;
    #[doc(alias = "MLX4_QP_PM_ARMED")]
    pub(crate) const ARMED: u8 = 0;

    /// The receive geometry of a QP that has no receive queue of its own.
    pub(crate) const NO_RECEIVE_QUEUE: u8 = 0xfc;

    /// For a QP of whole frames, whose only limit is the port's frame size.
    #[doc(alias("MLX4_RAW_QP_MTU", "MLX4_RAW_QP_MSGMAX"))]
    pub(crate) fn carry_frames(&mut self) -> &mut Self {
        self.set_mtu(Bounded::from_expr(0x7))
            .set_log_max_message(Bounded::from_expr(0x1f))
    }

    /// Otherwise, a card that offloads VXLAN gives the QP no such packets.
    pub(crate) fn receive_tunnels(&mut self) -> &mut Self {
        self.set_tunnel_mode(Bounded::from_expr(0x7))
    }

    pub(crate) fn primary(&self) -> QpPath {
        QpPath::from_bytes(self.primary_bytes())
    }

    pub(crate) fn alternate(&self) -> QpPath {
        QpPath::from_bytes(self.alternate_bytes())
    }

    pub(crate) fn set_translation(&mut self, translation: Translation) -> Result<&mut Self> {
        Ok(self
            .set_log_page_size(translation.queue_page_size())
            .set_mtt_address(translation.address.fit()?))
    }
}

impl QpUpdate {
    /// Zero is no limit. `EINVAL` for one that the card cannot express.
    pub(crate) fn rate_limit(megabits: u32) -> Result<Self> {
        let (unit, rate) = match megabits {
            0 => (0, 0),
            1..0x1000 => (2, megabits),
            _ => (3, megabits / 1000),
        };
        Ok(*Self::default()
            .set_changes_rate(true)
            .set_rate_unit(unit.fit()?)
            .set_rate(rate.fit()?))
    }
}

/// Set in the number of an XRC target, and ignored when the card looks up its context.
pub(crate) const XRC_TARGET_MARK: u32 = 1 << 23;

/// The card's transports.
#[derive(Clone, Copy)]
pub(crate) enum Transport {
    #[doc(alias = "MLX4_QP_ST_RC")]
    Rc = 0,
    #[doc(alias = "MLX4_QP_ST_UC")]
    Uc = 1,
    #[doc(alias = "MLX4_QP_ST_UD")]
    Ud = 3,
    #[doc(alias = "MLX4_QP_ST_XRC")]
    Xrc = 6,
    /// The driver supplies the packet headers, or on an Ethernet port whole frames.
    #[doc(alias = "MLX4_QP_ST_MLX")]
    Raw = 7,
}

/// The card's QP states.
#[derive(Clone, Copy, PartialEq, Eq)]
#[doc(alias = "mlx4_qp_state")]
pub(crate) enum State {
    #[doc(alias = "MLX4_QP_STATE_RST")]
    Reset = 0,
    #[doc(alias = "MLX4_QP_STATE_INIT")]
    Init = 1,
    #[doc(alias = "MLX4_QP_STATE_RTR")]
    ReadyToReceive = 2,
    #[doc(alias = "MLX4_QP_STATE_RTS")]
    ReadyToSend = 3,
    #[doc(alias = "MLX4_QP_STATE_SQER")]
    SendError = 4,
    #[doc(alias = "MLX4_QP_STATE_SQD")]
    SendDrained = 5,
    #[doc(alias = "MLX4_QP_STATE_ERR")]
    Error = 6,
    #[doc(alias = "MLX4_QP_STATE_SQ_DRAINING")]
    SendDraining = 7,
}

impl State {
    pub(crate) fn decode(code: u8) -> Option<Self> {
        [
            Self::Reset,
            Self::Init,
            Self::ReadyToReceive,
            Self::ReadyToSend,
            Self::SendError,
            Self::SendDrained,
            Self::Error,
            Self::SendDraining,
        ]
        .into_iter()
        .find(|state| *state as u8 == code)
    }
}

/// The command that leads from one state to another, if there is one.
///
/// With `notify_drained`, the step to [`State::SendDrained`] raises an event once it is complete.
pub(crate) fn transition(
    from: State,
    to: State,
    context: &QpContext,
    notify_drained: bool,
) -> Option<Command<'_>> {
    use State::*;

    let opcode = match (from, to) {
        (_, Reset) => return Some(reset(context.number())),
        (_, Error) => Opcode::ToErrQp,
        (Reset, Init) => Opcode::Rst2InitQp,
        (Init, Init) => Opcode::Init2InitQp,
        (Init, ReadyToReceive) => Opcode::Init2RtrQp,
        (ReadyToReceive, ReadyToSend) => Opcode::Rtr2RtsQp,
        (ReadyToSend, ReadyToSend) => Opcode::Rts2RtsQp,
        (ReadyToSend, SendDrained) => Opcode::Rts2SqdQp,
        (SendDrained, ReadyToSend) => Opcode::Sqd2RtsQp,
        (SendDrained, SendDrained) => Opcode::Sqd2SqdQp,
        (SendError, ReadyToSend) => Opcode::Sqerr2RtsQp,
        _ => return None,
    };
    let notify = notify_drained && opcode == Opcode::Rts2SqdQp;
    Some(
        Command::new(opcode)
            .input_modifier(context.number() | (u32::from(notify) << 31))
            .mailbox(context.as_bytes()),
    )
}

/// Takes a QP back from the card, whatever its state.
pub(crate) fn reset(number: u32) -> Command<'static> {
    const WITHOUT_CONTEXT: u8 = 2;
    Command::new(Opcode::ToRstQp)
        .opcode_modifier(WITHOUT_CONTEXT)
        .input_modifier(number)
        .closing()
}

pub(crate) fn update(number: u32, update: &QpUpdate) -> Command<'_> {
    Command::new(Opcode::UpdateQp)
        .input_modifier(number)
        .mailbox(update.as_bytes())
}

pub(crate) fn query(number: u32) -> Command<'static, QpContext> {
    Command::new(Opcode::QueryQp).input_modifier(number)
}
