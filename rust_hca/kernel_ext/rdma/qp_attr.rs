// SPDX-License-Identifier: GPL-2.0

//! The attributes of a queue pair, as they are changed and queried.

use super::{super::bindings, access::Access, path::Path};
use kernel::{impl_flags, prelude::*};

/// The depths and widths of a queue pair.
pub(crate) type QpCap = bindings::ib_qp_cap;

c_enum! {
    /// The transport of a queue pair.
    enum QpType {
        Smi = IB_QPT_SMI,
        Gsi = IB_QPT_GSI,
        Rc = IB_QPT_RC,
        Uc = IB_QPT_UC,
        Ud = IB_QPT_UD,
        RawPacket = IB_QPT_RAW_PACKET,
        XrcInitiator = IB_QPT_XRC_INI,
        XrcTarget = IB_QPT_XRC_TGT,
    }
}

impl QpType {
    /// Whether it is QP0 or QP1.
    pub(crate) fn is_special(self) -> bool {
        matches!(self, Self::Smi | Self::Gsi)
    }

    /// Whether each request names its destination.
    pub(crate) fn is_datagram(self) -> bool {
        self.is_special() || self == Self::Ud
    }
}

c_enum! {
    /// The state of a queue pair.
    enum QpState {
        Reset = IB_QPS_RESET,
        Init = IB_QPS_INIT,
        ReadyToReceive = IB_QPS_RTR,
        ReadyToSend = IB_QPS_RTS,
        SendDrained = IB_QPS_SQD,
        SendError = IB_QPS_SQE,
        Error = IB_QPS_ERR,
    }
}

c_enum! {
    /// The state of automatic path migration.
    enum Migration {
        Migrated = IB_MIG_MIGRATED,
        Rearm = IB_MIG_REARM,
        Armed = IB_MIG_ARMED,
    }
}

impl_flags!(
    /// The options of a new queue pair.
    #[derive(Clone, Copy, PartialEq)]
    pub(crate) struct QpOptions(u32);

    /// An option of a new queue pair.
    #[derive(Clone, Copy)]
    pub(crate) enum QpOption {
        Segmentation = bindings::IB_QP_CREATE_IPOIB_UD_LSO as u32,
        BlockMulticastLoopback = bindings::IB_QP_CREATE_BLOCK_MULTICAST_LOOPBACK as u32,
        NetworkInterface = bindings::IB_QP_CREATE_NETIF_QP as u32,
    }
);

impl QpOptions {
    pub(crate) const NONE: Self = Self(0);

    pub(super) fn from_raw(flags: u32) -> Result<Self> {
        match flags & !Self::all_bits() {
            0 => Ok(Self(flags)),
            _ => Err(EOPNOTSUPP),
        }
    }
}

/// The path that a connection migrates to.
#[derive(Clone, Copy, Default)]
pub(crate) struct AlternatePath {
    pub(crate) path: Path,
    pub(crate) port: u32,
    pub(crate) pkey_index: u16,
    pub(crate) timeout: u8,
}

/// Attributes of a queue pair: those to change, or those that a query found.
///
/// Numbers from a consumer are not checked.
#[derive(Default)]
pub(crate) struct QpAttr {
    pub(crate) state: Option<QpState>,
    /// The state that the consumer takes the pair to be in.
    pub(crate) assumed_state: Option<QpState>,
    /// Raise an event once the send queue has drained.
    pub(crate) notify_drained: bool,
    pub(crate) access: Option<Access>,
    pub(crate) pkey_index: Option<u16>,
    pub(crate) port: Option<u32>,
    pub(crate) qkey: Option<u32>,
    pub(crate) path: Option<Path>,
    pub(crate) alternate: Option<AlternatePath>,
    pub(crate) migration: Option<Migration>,
    /// An `enum ib_mtu`.
    pub(crate) mtu: Option<u32>,
    pub(crate) timeout: Option<u8>,
    pub(crate) retries: Option<u8>,
    pub(crate) rnr_retries: Option<u8>,
    pub(crate) min_rnr_timer: Option<u8>,
    pub(crate) receive_psn: Option<u32>,
    pub(crate) send_psn: Option<u32>,
    /// How many reads and atomics it may have outstanding.
    pub(crate) initiator_depth: Option<u8>,
    /// How many reads and atomics its peer may have outstanding.
    pub(crate) responder_depth: Option<u8>,
    pub(crate) remote_qp: Option<u32>,
}

/// A consumer's request to modify a queue pair.
pub(crate) struct QpChange {
    pub(crate) attr: QpAttr,
    mask: u32,
}

impl QpChange {
    /// # Safety
    ///
    /// The source GID entry of each path that `mask` names is null or held by the caller.
    #[expect(
        clippy::unnecessary_lazy_evaluations,
        reason = "fields outside the mask may be uninitialised"
    )]
    pub(super) unsafe fn from_raw(raw: &bindings::ib_qp_attr, mask: c_int) -> Result<Self> {
        // CAST: The mask is a set of bits in an `int`.
        let mask = mask as u32;
        if mask & !bindings::IB_QP_ATTR_STANDARD_BITS != 0 {
            return Err(EOPNOTSUPP);
        }
        let has = |bit| mask & bit != 0;
        // SAFETY: Guaranteed by the caller, for the paths that this is called on.
        let path = |raw| unsafe { Path::from_raw(raw) };
        let alternate = || -> Result<AlternatePath> {
            Ok(AlternatePath {
                path: path(&raw.alt_ah_attr)?,
                port: raw.alt_port_num,
                pkey_index: raw.alt_pkey_index,
                timeout: raw.alt_timeout,
            })
        };
        let attr = QpAttr {
            state: has(bindings::IB_QP_STATE)
                .then(|| raw.qp_state.try_into())
                .transpose()?,
            assumed_state: has(bindings::IB_QP_CUR_STATE)
                .then(|| raw.cur_qp_state.try_into())
                .transpose()?,
            notify_drained: has(bindings::IB_QP_EN_SQD_ASYNC_NOTIFY)
                && raw.en_sqd_async_notify != 0,
            access: has(bindings::IB_QP_ACCESS_FLAGS)
                .then(|| Access::from_raw(raw.qp_access_flags)),
            pkey_index: has(bindings::IB_QP_PKEY_INDEX).then(|| raw.pkey_index),
            port: has(bindings::IB_QP_PORT).then(|| raw.port_num),
            qkey: has(bindings::IB_QP_QKEY).then(|| raw.qkey),
            path: has(bindings::IB_QP_AV)
                .then(|| path(&raw.ah_attr))
                .transpose()?,
            alternate: has(bindings::IB_QP_ALT_PATH).then(alternate).transpose()?,
            migration: has(bindings::IB_QP_PATH_MIG_STATE)
                .then(|| raw.path_mig_state.try_into())
                .transpose()?,
            mtu: has(bindings::IB_QP_PATH_MTU).then(|| raw.path_mtu),
            timeout: has(bindings::IB_QP_TIMEOUT).then(|| raw.timeout),
            retries: has(bindings::IB_QP_RETRY_CNT).then(|| raw.retry_cnt),
            rnr_retries: has(bindings::IB_QP_RNR_RETRY).then(|| raw.rnr_retry),
            min_rnr_timer: has(bindings::IB_QP_MIN_RNR_TIMER).then(|| raw.min_rnr_timer),
            receive_psn: has(bindings::IB_QP_RQ_PSN).then(|| raw.rq_psn),
            send_psn: has(bindings::IB_QP_SQ_PSN).then(|| raw.sq_psn),
            initiator_depth: has(bindings::IB_QP_MAX_QP_RD_ATOMIC).then(|| raw.max_rd_atomic),
            responder_depth: has(bindings::IB_QP_MAX_DEST_RD_ATOMIC)
                .then(|| raw.max_dest_rd_atomic),
            remote_qp: has(bindings::IB_QP_DEST_QPN).then(|| raw.dest_qp_num),
        };
        Ok(Self { attr, mask })
    }

    /// Whether the specification allows this transition with exactly these attributes.
    pub(crate) fn is_allowed(&self, kind: QpType, from: QpState, to: QpState) -> bool {
        // SAFETY: The states and the type are members of their C enums, which index its table.
        unsafe { bindings::ib_modify_qp_is_ok(from as u32, to as u32, kind as u32, self.mask) }
    }
}

/// The answer to a query of a queue pair. Attributes that are `None` read as zero.
pub(crate) struct QpStatus {
    pub(crate) attr: QpAttr,
    pub(crate) draining: bool,
    pub(crate) cap: QpCap,
    pub(crate) options: QpOptions,
    pub(crate) signal_all: bool,
}

impl QpStatus {
    pub(super) fn to_raw(&self) -> (bindings::ib_qp_attr, bindings::ib_qp_init_attr) {
        let attr = &self.attr;
        let state = attr.state.unwrap_or(QpState::Reset) as u32;
        let alternate = attr.alternate.unwrap_or_default();
        let raw = bindings::ib_qp_attr {
            qp_state: state,
            cur_qp_state: state,
            sq_draining: self.draining.into(),
            cap: self.cap,
            // CAST: The flags are a bit mask in an `int`.
            qp_access_flags: u32::from(attr.access.unwrap_or_default()) as c_int,
            pkey_index: attr.pkey_index.unwrap_or(0),
            port_num: attr.port.unwrap_or(0),
            qkey: attr.qkey.unwrap_or(0),
            ah_attr: attr.path.unwrap_or_default().to_raw(),
            alt_ah_attr: alternate.path.to_raw(),
            alt_port_num: alternate.port,
            alt_pkey_index: alternate.pkey_index,
            alt_timeout: alternate.timeout,
            path_mig_state: attr.migration.unwrap_or(Migration::Migrated) as u32,
            path_mtu: attr.mtu.unwrap_or(0),
            timeout: attr.timeout.unwrap_or(0),
            retry_cnt: attr.retries.unwrap_or(0),
            rnr_retry: attr.rnr_retries.unwrap_or(0),
            min_rnr_timer: attr.min_rnr_timer.unwrap_or(0),
            rq_psn: attr.receive_psn.unwrap_or(0),
            sq_psn: attr.send_psn.unwrap_or(0),
            max_rd_atomic: attr.initiator_depth.unwrap_or(0),
            max_dest_rd_atomic: attr.responder_depth.unwrap_or(0),
            dest_qp_num: attr.remote_qp.unwrap_or(0),
            ..Default::default()
        };
        let init = bindings::ib_qp_init_attr {
            cap: self.cap,
            create_flags: self.options.into(),
            sq_sig_type: match self.signal_all {
                true => bindings::IB_SIGNAL_ALL_WR,
                false => bindings::IB_SIGNAL_REQ_WR,
            },
            ..Default::default()
        };
        (raw, init)
    }
}
