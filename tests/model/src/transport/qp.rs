// SPDX-License-Identifier: MIT OR Apache-2.0

//! A queue pair's context, and how a transition's mailbox changes it.

use super::ethernet::EthernetQp;
use super::requester::Requester;
use super::roce::Responder;
use crate::bytes::{Fields, MASK_24};
use crate::memory::{Accessor, Pages};
use crate::packet::Service;
use crate::profile::LOG_MAX_WQES;
use crate::violation::Checked;

pub const CONTEXT_SIZE: usize = 248;

const FLAGS: usize = 0;
const MTU_AND_MESSAGE: usize = 8;
const REMOTE_QP: usize = 20;
const PRIMARY_PATH: usize = 24;
const ALTERNATE_PATH: usize = 68;
const PATH_SIZE: usize = 44;
const REQUESTER: usize = 112;
const SEND_PSN: usize = 120;
const UDP_SOURCE_PORT: usize = 128;
const RESPONDER: usize = 144;
const RECEIVE_PSN: usize = 148;
const QKEY: usize = 168;
const SRQ: usize = 172;

const MIGRATION_BITS: u32 = 3 << 11;
const ROCE_MODE_BITS: u32 = 3 << 6;

/// Bits of a transition's optional-parameter mask.
pub mod optional {
    pub const ALTERNATE_PATH: u32 = 1 << 0;
    pub const REMOTE_READ: u32 = 1 << 1;
    pub const ATOMICS: u32 = 1 << 2;
    pub const REMOTE_WRITE: u32 = 1 << 3;
    pub const PKEY_INDEX: u32 = 1 << 4;
    pub const QKEY: u32 = 1 << 5;
    pub const RNR_TIMER: u32 = 1 << 6;
    pub const PRIMARY_PATH: u32 = 1 << 7;
    pub const REQUESTER_DEPTH: u32 = 1 << 8;
    pub const RESPONDER_DEPTH: u32 = 1 << 9;
    pub const MIGRATION: u32 = 1 << 10;
    pub const RETRY_COUNT: u32 = 1 << 12;
    pub const RNR_RETRY: u32 = 1 << 13;
    pub const ACK_TIMEOUT: u32 = 1 << 14;
    pub const SCHEDULE: u32 = 1 << 16;
    pub const COUNTER: u32 = 1 << 20;
    /// No mask has these two: the transition itself implies them.
    pub const CONNECTION: u32 = 1 << 30;
    pub const SEND_PSN: u32 = 1 << 31;
}

/// For each mask bit, the context words that it copies and the bits of each.
const FIELDS: &[(u32, std::ops::Range<usize>, u32)] = {
    const fn word(offset: usize) -> std::ops::Range<usize> {
        offset..offset + 4
    }
    &[
        (
            optional::ALTERNATE_PATH,
            ALTERNATE_PATH..ALTERNATE_PATH + PATH_SIZE,
            u32::MAX,
        ),
        (optional::REMOTE_READ, word(RESPONDER), 1 << 15),
        (optional::REMOTE_WRITE, word(RESPONDER), 1 << 14),
        (optional::ATOMICS, word(RESPONDER), 1 << 13),
        (optional::RESPONDER_DEPTH, word(RESPONDER), 7 << 21),
        (optional::QKEY, word(QKEY), u32::MAX),
        (optional::RNR_TIMER, word(RECEIVE_PSN), 0x1f << 24),
        (optional::PKEY_INDEX, word(PRIMARY_PATH), 0x7f),
        (optional::COUNTER, word(PRIMARY_PATH + 4), !MASK_24),
        (optional::ACK_TIMEOUT, word(PRIMARY_PATH + 8), 0x1f << 27),
        (optional::PRIMARY_PATH, word(PRIMARY_PATH), 0xffff << 16),
        (optional::PRIMARY_PATH, word(PRIMARY_PATH + 8), 7 << 24),
        (optional::PRIMARY_PATH, word(PRIMARY_PATH + 32), MASK_24),
        (
            optional::PRIMARY_PATH,
            PRIMARY_PATH + 36..PRIMARY_PATH + PATH_SIZE,
            u32::MAX,
        ),
        (
            optional::PRIMARY_PATH,
            PRIMARY_PATH + 4..PRIMARY_PATH + 12,
            MASK_24,
        ),
        (
            optional::PRIMARY_PATH,
            PRIMARY_PATH + 12..PRIMARY_PATH + 32,
            u32::MAX,
        ),
        (optional::SCHEDULE, word(PRIMARY_PATH + 32), !MASK_24),
        (optional::REQUESTER_DEPTH, word(REQUESTER), 7 << 21),
        (optional::RETRY_COUNT, word(REQUESTER), 7 << 16),
        (optional::RNR_RETRY, word(REQUESTER), 7 << 13),
        (optional::MIGRATION, word(FLAGS), MIGRATION_BITS),
        (
            optional::CONNECTION,
            word(MTU_AND_MESSAGE),
            !MASK_24 | ROCE_MODE_BITS,
        ),
        (optional::CONNECTION, word(REMOTE_QP), MASK_24),
        (optional::CONNECTION, word(RECEIVE_PSN), MASK_24),
        (optional::SEND_PSN, word(SEND_PSN), MASK_24),
        (optional::SEND_PSN, word(UDP_SOURCE_PORT), 0xffff << 16),
    ]
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QpState {
    Init = 1,
    ReadyToReceive = 2,
    ReadyToSend = 3,
    SendError = 4,
    Drained = 5,
    Error = 6,
    Draining = 7,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Migration {
    Armed = 0,
    Rearm = 1,
    Migrated = 3,
}

/// An address path. A UD address vector has the same layout from byte 5 to byte 31.
#[derive(Clone, Copy)]
pub struct Path(pub [u8; PATH_SIZE]);

impl Path {
    pub fn pkey_index(&self) -> u8 {
        self.0.byte(3) & 0x7f
    }

    pub fn counter(&self) -> u8 {
        self.0.byte(4)
    }

    pub fn remote_lid(&self) -> u16 {
        self.0.be16(6)
    }

    pub fn log_ack_timeout(&self) -> u8 {
        self.0.byte(8) >> 3
    }

    pub fn static_rate(&self) -> u8 {
        self.0.byte(10)
    }

    /// The scheduling queue, without the port.
    pub fn schedule(&self) -> u8 {
        self.0.byte(32) & !0x40
    }

    pub fn port(&self) -> u8 {
        1 + ((self.0.byte(32) >> 6) & 1)
    }

    /// The priority of all that an Ethernet QP sends, if it has `MLX4_FEUP_FORCE_ETH_UP`.
    pub fn forced_priority(&self) -> Option<u8> {
        (self.0.byte(34) & 0x40 != 0).then_some((self.0.byte(32) >> 3) & 7)
    }

    pub fn service_level(&self) -> u8 {
        (self.0.byte(32) >> 2) & 0xf
    }
}

#[derive(Clone, Copy, Default)]
pub struct WorkQueue {
    offset: u64,
    /// Zero if the QP has no such queue.
    pub size: u16,
    pub stride: usize,
    /// The counter of the next descriptor.
    pub next: u16,
}

impl WorkQueue {
    fn parse(size_and_stride: u8, strides: std::ops::RangeInclusive<usize>) -> Checked<Self> {
        let (log_size, stride) = ((size_and_stride >> 3) & 0xf, 16 << (size_and_stride & 7));
        require!(
            log_size <= LOG_MAX_WQES && strides.contains(&stride),
            BadParameter,
            "a queue of 2^{log_size} entries of {stride} bytes"
        );
        Ok(Self {
            offset: 0,
            size: 1 << log_size,
            stride,
            next: 0,
        })
    }

    fn bytes(&self) -> u64 {
        u64::from(self.size) * self.stride as u64
    }

    /// Whether the owner bit of a send descriptor matches the lap that `counter` is on.
    pub fn is_handed_over(&self, counter: u16, descriptor: &[u8]) -> bool {
        (descriptor.byte(0) & 0x80 != 0) == (counter & self.size != 0)
    }

    /// Where the descriptor with that counter lies in the QP's buffer.
    pub fn offset_of(&self, counter: u16) -> u64 {
        self.offset + u64::from(counter & self.size.wrapping_sub(1)) * self.stride as u64
    }
}

fn read_depth(word: u32) -> usize {
    1 << ((word >> 21) & 7)
}

pub fn responder_depth(context: &[u8]) -> usize {
    read_depth(context.be32(RESPONDER))
}

pub struct Qp {
    context: [u8; CONTEXT_SIZE],
    pub number: u32,
    pub state: QpState,
    pub service: Service,
    pub pages: Pages,
    pub send: WorkQueue,
    pub receive: WorkQueue,
    pub requester: Requester,
    pub responder: Responder,
    /// The send queue's counter without its wrap, and that after the last BlueFlame write.
    pub sends_retired: i64,
    pub sends_pushed: i64,
    pub reports_drain: bool,
    pub has_received: bool,
    /// It is an Ethernet QP of a network interface, and not a raw packet QP.
    pub is_netdevs: bool,
    pub ethernet: EthernetQp,
}

impl Qp {
    pub fn parse(number: u32, context: [u8; CONTEXT_SIZE], is_special: bool) -> Checked<Self> {
        let service = match context.byte(1) {
            0 => Service::Reliable,
            1 => Service::Unreliable,
            3 => Service::Datagram,
            6 => Service::Extended,
            // The size of a MAD tells the QP1 of RoCE v2 from an Ethernet QP.
            7 if is_special || context.byte(MTU_AND_MESSAGE) == (5 << 5) | 11 => Service::Raw,
            7 => Service::Ethernet,
            other => return Err(violation!(BadParameter, "service type {other}")),
        };
        // An XRC target never sends, and the C driver gives it a token queue.
        let smallest_stride = if service == Service::Extended { 16 } else { 64 };
        let mut qp = Self {
            context,
            number,
            state: QpState::Init,
            service,
            pages: Pages::default(),
            send: WorkQueue::parse(context.byte(10), smallest_stride..=1024)?,
            receive: WorkQueue::default(),
            requester: Requester::default(),
            responder: Responder::default(),
            sends_retired: 0,
            sends_pushed: 0,
            reports_drain: false,
            has_received: false,
            // Only `mlx4_ib` gives an Ethernet QP a migration state.
            is_netdevs: service == Service::Ethernet && context.be32(FLAGS) & MIGRATION_BITS == 0,
            ethernet: EthernetQp::default(),
        };
        // `mlx4_en` gives a QP that never receives neither room for a ring nor a valid record.
        let never_receives =
            qp.is_ethernet() && context.byte(9) == 0 && (qp.is_netdevs || qp.receive_record() == 0);
        if qp.srq().is_none() && service != Service::Extended && !never_receives {
            qp.receive = WorkQueue::parse(context.byte(9), 16..=512)?;
        }
        // The queue with the larger stride comes first.
        if qp.receive.stride > qp.send.stride {
            qp.send.offset = qp.receive.bytes();
        } else {
            qp.receive.offset = qp.send.bytes();
        }
        qp.pages = Pages::of_queue(&context, 200, qp.send.bytes() + qp.receive.bytes())?;
        Ok(qp)
    }

    fn set_bits(&mut self, offset: usize, bits: u32, value: u32) {
        let kept = self.context.be32(offset) & !bits;
        self.context.put32(offset, kept | (value & bits));
    }

    /// Copies the fields that `mask` selects.
    pub fn update(&mut self, mask: u32, context: &[u8]) {
        for (_, words, bits) in FIELDS.iter().filter(|(bit, ..)| mask & bit != 0) {
            for offset in words.clone().step_by(4) {
                self.set_bits(offset, *bits, context.be32(offset));
            }
        }
    }

    pub fn current_context(&self) -> [u8; CONTEXT_SIZE] {
        let mut context = self.context;
        context.put8(FLAGS, (self.state as u8) << 4);
        context.put16(180, self.receive.next);
        context.put16(182, self.send.next);
        context
    }

    pub fn accessor(&self) -> Accessor {
        Accessor {
            pd: self.context.be24(4),
            qp: self.number,
            may_use_reserved_lkey: self.context.byte(11) & 0x10 != 0,
        }
    }

    /// Only the kernel's QPs may use the reserved key. A mistake in their rings is the driver's.
    pub fn is_kernels(&self) -> bool {
        self.accessor().may_use_reserved_lkey || self.is_netdevs
    }

    pub fn may_prefetch(&self) -> bool {
        self.context.byte(10) & 0x80 == 0
    }

    pub fn may_fast_register(&self) -> bool {
        self.context.be32(REQUESTER) & (1 << 11) != 0
    }

    pub fn mtu(&self) -> usize {
        128 << (self.context.byte(MTU_AND_MESSAGE) >> 5)
    }

    pub fn max_message(&self) -> u64 {
        1 << (self.context.byte(MTU_AND_MESSAGE) & 0x1f).min(crate::profile::LOG_MAX_MESSAGE)
    }

    pub fn is_roce_v2(&self) -> bool {
        self.context.be32(MTU_AND_MESSAGE) & ROCE_MODE_BITS == 2 << 6
    }

    pub fn udp_source_port(&self) -> u16 {
        self.context.be16(UDP_SOURCE_PORT)
    }

    pub fn uar(&self) -> u32 {
        self.context.be24(12)
    }

    pub fn remote_qp(&self) -> u32 {
        self.context.be24(REMOTE_QP)
    }

    pub fn path(&self) -> Path {
        Path(self.context.array(PRIMARY_PATH))
    }

    pub fn alternate_path(&self) -> Path {
        Path(self.context.array(ALTERNATE_PATH))
    }

    pub fn migration(&self) -> Migration {
        match (self.context.be32(FLAGS) & MIGRATION_BITS) >> 11 {
            0 => Migration::Armed,
            1 => Migration::Rearm,
            _ => Migration::Migrated,
        }
    }

    pub fn set_migration(&mut self, state: Migration) {
        self.set_bits(FLAGS, MIGRATION_BITS, (state as u32) << 11);
    }

    pub fn switch_to_alternate_path(&mut self) {
        let alternate = self.alternate_path();
        self.context.put(PRIMARY_PATH, &alternate.0);
        self.set_migration(Migration::Migrated);
    }

    /// How many reads and atomics it may have in flight.
    pub fn requester_depth(&self) -> usize {
        read_depth(self.context.be32(REQUESTER))
    }

    /// How many of the peer's it has room for.
    pub fn responder_depth(&self) -> usize {
        responder_depth(&self.context)
    }

    pub fn retry_limit(&self) -> u32 {
        (self.context.be32(REQUESTER) >> 16) & 7
    }

    /// `None` means for ever.
    pub fn rnr_retry_limit(&self) -> Option<u32> {
        Some((self.context.be32(REQUESTER) >> 13) & 7).filter(|limit| *limit != 7)
    }

    pub fn rnr_timer(&self) -> u8 {
        self.context.byte(RECEIVE_PSN) & 0x1f
    }

    pub fn send_psn(&self) -> u32 {
        self.context.be24(SEND_PSN)
    }

    pub fn set_send_psn(&mut self, psn: u32) {
        self.set_bits(SEND_PSN, MASK_24, psn);
    }

    pub fn receive_psn(&self) -> u32 {
        self.context.be24(RECEIVE_PSN)
    }

    pub fn set_receive_psn(&mut self, psn: u32) {
        self.set_bits(RECEIVE_PSN, MASK_24, psn);
    }

    pub fn allows_reads(&self) -> bool {
        self.context.be32(RESPONDER) & (1 << 15) != 0
    }

    pub fn allows_writes(&self) -> bool {
        self.context.be32(RESPONDER) & (1 << 14) != 0
    }

    pub fn allows_atomics(&self) -> bool {
        self.context.be32(RESPONDER) & (1 << 13) != 0
    }

    pub fn advertises_credits(&self) -> bool {
        self.context.be32(RESPONDER) & (1 << 4) == 0
    }

    pub fn log_ack_interval(&self) -> u8 {
        self.context.byte(REQUESTER) >> 4
    }

    pub fn send_cq(&self) -> u32 {
        self.context.be24(124)
    }

    pub fn receive_cq(&self) -> u32 {
        self.context.be24(156)
    }

    pub fn xrc_domain(&self) -> u16 {
        self.context.be16(154)
    }

    pub fn receive_record(&self) -> u64 {
        self.context.be64(160) & !3
    }

    pub fn qkey(&self) -> u32 {
        self.context.be32(QKEY)
    }

    pub fn srq(&self) -> Option<u32> {
        (self.context.byte(SRQ) & 1 != 0).then(|| self.context.be24(SRQ))
    }

    pub fn can_receive(&self) -> bool {
        !matches!(self.state, QpState::Init | QpState::Error)
    }
}
