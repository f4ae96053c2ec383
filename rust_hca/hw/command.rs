// SPDX-License-Identifier: GPL-2.0

//! Firmware commands: an opcode, its modifiers and its input, bound to the type of its reply.

use core::marker::PhantomData;
use kernel::{fmt, num::Bounded, prelude::*};

/// The size, and the alignment, of a mailbox.
#[doc(alias = "MLX4_MAILBOX_SIZE")]
pub(crate) const MAILBOX_SIZE: usize = 4096;

macro_rules! opcodes {
    ($($variant:ident = $code:literal $name:literal,)*) => {
        /// The commands that this driver sends.
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub(crate) enum Opcode {
            $($variant,)*
        }

        impl Opcode {
            /// Every opcode, at the index that `as usize` gives.
            pub(crate) const ALL: &[Self] = &[$(Self::$variant,)*];

            /// From a table, since the kernel is built without jump tables.
            #[inline(always)]
            pub(crate) const fn code(self) -> Bounded<u16, 12> {
                const CODES: &[Bounded<u16, 12>] = &[$(Bounded::<u16, 12>::new::<$code>(),)*];
                CODES[self as usize]
            }

            pub(crate) const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

opcodes! {
    QueryDevCap = 0x03 "QUERY_DEV_CAP",
    QueryFw = 0x04 "QUERY_FW",
    QueryAdapter = 0x06 "QUERY_ADAPTER",
    InitHca = 0x07 "INIT_HCA",
    CloseHca = 0x08 "CLOSE_HCA",
    InitPort = 0x09 "INIT_PORT",
    ClosePort = 0x0a "CLOSE_PORT",
    QueryHca = 0x0b "QUERY_HCA",
    SetPort = 0x0c "SET_PORT",
    Sw2HwMpt = 0x0d "SW2HW_MPT",
    Hw2SwMpt = 0x0f "HW2SW_MPT",
    MapEq = 0x12 "MAP_EQ",
    Sw2HwEq = 0x13 "SW2HW_EQ",
    Hw2SwEq = 0x14 "HW2SW_EQ",
    Sw2HwCq = 0x16 "SW2HW_CQ",
    Hw2SwCq = 0x17 "HW2SW_CQ",
    QueryCq = 0x18 "QUERY_CQ",
    Rst2InitQp = 0x19 "RST2INIT_QP",
    Init2RtrQp = 0x1a "INIT2RTR_QP",
    Rtr2RtsQp = 0x1b "RTR2RTS_QP",
    Rts2RtsQp = 0x1c "RTS2RTS_QP",
    Sqerr2RtsQp = 0x1d "SQERR2RTS_QP",
    ToErrQp = 0x1e "2ERR_QP",
    Rts2SqdQp = 0x1f "RTS2SQD_QP",
    Sqd2RtsQp = 0x20 "SQD2RTS_QP",
    ToRstQp = 0x21 "2RST_QP",
    QueryQp = 0x22 "QUERY_QP",
    ConfSpecialQp = 0x23 "CONF_SPECIAL_QP",
    MadIfc = 0x24 "MAD_IFC",
    ReadMcg = 0x25 "READ_MCG",
    WriteMcg = 0x26 "WRITE_MCG",
    MgidHash = 0x27 "MGID_HASH",
    ModifyCq = 0x2c "MODIFY_CQ",
    Init2InitQp = 0x2d "INIT2INIT_QP",
    DiagRprt = 0x30 "DIAG_RPRT",
    Nop = 0x31 "NOP",
    ModStatCfg = 0x34 "MOD_STAT_CFG",
    Sw2HwSrq = 0x35 "SW2HW_SRQ",
    Hw2SwSrq = 0x36 "HW2SW_SRQ",
    QuerySrq = 0x37 "QUERY_SRQ",
    Sqd2SqdQp = 0x38 "SQD2SQD_QP",
    ConfigDev = 0x3a "CONFIG_DEV",
    AccessReg = 0x3b "ACCESS_REG",
    ArmSrq = 0x40 "ARM_SRQ",
    QueryPort = 0x43 "QUERY_PORT",
    SetVlanFltr = 0x47 "SET_VLAN_FLTR",
    SetMcastFltr = 0x48 "SET_MCAST_FLTR",
    DumpEthStats = 0x49 "DUMP_ETH_STATS",
    SensePort = 0x4d "SENSE_PORT",
    HwHealthCheck = 0x50 "HW_HEALTH_CHECK",
    QueryIfStat = 0x54 "QUERY_IF_STAT",
    QueryFunc = 0x56 "QUERY_FUNC",
    GetOpReq = 0x59 "GET_OP_REQ",
    SetNode = 0x5a "SET_NODE",
    UpdateQp = 0x61 "UPDATE_QP",
    FlowSteeringIbUcQpRange = 0x64 "FLOW_STEERING_IB_UC_QP_RANGE",
    QpFlowSteeringAttach = 0x65 "QP_FLOW_STEERING_ATTACH",
    QpFlowSteeringDetach = 0x66 "QP_FLOW_STEERING_DETACH",
    CongestionCtrl = 0x68 "CONGESTION_CTRL",
    WriteLinkEntry = 0xb0 "WRITE_LINK_ENTRY",
    QueryLinkCap = 0xb1 "QUERY_LINK_CAP",
    ConfigLinkTable = 0xb2 "CONFIG_LINK_TABLE",
    ReadLinkEntry = 0xb4 "READ_LINK_ENTRY",
    MadDemux = 0x203 "MAD_DEMUX",
    RunFw = 0xff6 "RUN_FW",
    UnmapIcm = 0xff9 "UNMAP_ICM",
    MapIcm = 0xffa "MAP_ICM",
    UnmapIcmAux = 0xffb "UNMAP_ICM_AUX",
    MapIcmAux = 0xffc "MAP_ICM_AUX",
    SetIcmSize = 0xffd "SET_ICM_SIZE",
    UnmapFa = 0xffe "UNMAP_FA",
    MapFa = 0xfff "MAP_FA",
}

/// What a command carries besides its modifiers.
#[derive(Clone, Copy)]
pub(crate) enum Input<'a> {
    Immediate(u64),
    /// The start of a mailbox whose rest is zero.
    Mailbox(&'a [u8]),
}

/// Where a command's output goes.
pub(crate) enum Destination<'a> {
    Nowhere,
    Immediate(&'a mut u64),
    /// Filled from the start of the output mailbox.
    Mailbox(&'a mut [u8]),
}

/// The output of a command: nothing, an immediate `u64`, or any layout.
pub(crate) trait Reply: Default {
    fn destination(&mut self) -> Destination<'_>;
}

impl Reply for () {
    fn destination(&mut self) -> Destination<'_> {
        Destination::Nowhere
    }
}

impl Reply for u64 {
    fn destination(&mut self) -> Destination<'_> {
        Destination::Immediate(self)
    }
}

/// A command without the type of its reply, as the command channel sees it.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub(crate) opcode: Opcode,
    pub(crate) opcode_modifier: Bounded<u8, 4>,
    pub(crate) input_modifier: u32,
    pub(crate) input: Input<'a>,
    pub(crate) closing: bool,
}

impl Request<'_> {
    /// Whether a refusal with `status` leaves the card with memory that it should have let go of.
    pub(crate) fn is_fatal(&self, status: Status) -> bool {
        self.closing && (self.opcode, status) != (Opcode::Hw2SwMpt, Status::WINDOW_BOUND)
    }
}

/// A command whose reply is an `R`. The functions of `hw` build them, one for each command.
#[derive(Clone, Copy)]
#[must_use]
pub(crate) struct Command<'a, R = ()> {
    request: Request<'a>,
    reply: PhantomData<fn() -> R>,
}

impl<'a, R> Command<'a, R> {
    pub(super) const fn new(opcode: Opcode) -> Self {
        Self {
            request: Request {
                opcode,
                opcode_modifier: Bounded::<u8, 4>::new::<0>(),
                input_modifier: 0,
                input: Input::Immediate(0),
                closing: false,
            },
            reply: PhantomData,
        }
    }

    /// The build fails unless `modifier` is sure to fit.
    #[inline(always)]
    pub(super) fn opcode_modifier(mut self, modifier: u8) -> Self {
        self.request.opcode_modifier = Bounded::from_expr(modifier);
        self
    }

    pub(super) const fn input_modifier(mut self, modifier: u32) -> Self {
        self.request.input_modifier = modifier;
        self
    }

    pub(super) const fn immediate(mut self, value: u64) -> Self {
        self.request.input = Input::Immediate(value);
        self
    }

    pub(super) const fn mailbox(mut self, bytes: &'a [u8]) -> Self {
        self.request.input = Input::Mailbox(bytes);
        self
    }

    /// Marks a command that takes memory back from the card.
    ///
    /// If it fails, the card is reset instead, which has the same effect. So it succeeds on a
    /// dead card, and its only error is HW2SW_MPT's [`Status::WINDOW_BOUND`].
    pub(super) const fn closing(mut self) -> Self {
        self.request.closing = true;
        self
    }

    pub(crate) const fn request(&self) -> &Request<'a> {
        &self.request
    }
}

/// Firmware's verdict on a command.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Status(pub(crate) u8);

impl Status {
    #[doc(alias = "CMD_STAT_OK")]
    pub(crate) const OK: Self = Self(0x00);
    /// A memory region still has a window bound to it: a user's mistake, not the card's.
    #[doc(alias = "CMD_STAT_REG_BOUND")]
    pub(crate) const WINDOW_BOUND: Self = Self(0x21);

    fn meaning(self) -> (&'static str, Error) {
        match self.0 {
            0x01 => ("internal error", EIO),
            0x02 => ("operation not supported", EPERM),
            0x03 => ("bad parameter", EINVAL),
            0x04 => ("bad system state", ENXIO),
            0x05 => ("reserved or unallocated resource", EBADF),
            0x06 => ("resource busy", EBUSY),
            0x08 => ("limit exceeded", ENOMEM),
            0x09 => ("bad resource state", EBADF),
            0x0a => ("index out of range", EBADF),
            0x0b => ("corrupt firmware image", EFAULT),
            0x0c => ("context memory error", ENFILE),
            0x10 => ("bad QP state", EINVAL),
            0x20 => ("bad segment parameter", EFAULT),
            0x21 => ("a window is bound to the region", EBUSY),
            0x22 => ("no attached memory", EAGAIN),
            0x30 => ("bad management packet", EINVAL),
            0x40 => ("bad size", ENOMEM),
            0x50 => ("not the card's primary function", EACCES),
            _ => ("unknown status", EIO),
        }
    }

    /// The error code of a status other than [`Status::OK`].
    pub(crate) fn error(self) -> Error {
        self.meaning().1
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "status {:#04x} ({})", self.0, self.meaning().0)
    }
}
