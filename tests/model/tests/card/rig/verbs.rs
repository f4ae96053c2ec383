// SPDX-License-Identifier: MIT OR Apache-2.0

//! Regions, queues and work requests.

use super::boot::{lid, EQ};
use super::*;

pub const PD: u32 = 8;
pub const UAR: u64 = 200;
pub const QKEY: u32 = 0x1234;
pub const DEPTH: u32 = 16;
pub const REGION_SIZE: u64 = 16 << 10;
/// Regions are addressed from here, whatever their bus address.
pub const IOVA: u64 = 0x7000_0000;
pub const ALL_RIGHTS: u32 = 0xfc00;

pub const RC: u8 = 0;
pub const UC: u8 = 1;
pub const UD: u8 = 3;

pub const WRITE: u8 = 0x08;
pub const SEND: u8 = 0x0a;
pub const READ: u8 = 0x10;

#[derive(Clone, Copy)]
pub struct Mr {
    pub address: u64,
    pub key: u32,
}

#[derive(Clone, Copy)]
pub struct Cq {
    pub number: u32,
    pub ring: Ring,
    pub record: u64,
}

/// A QP with 128-byte send and 32-byte receive descriptors, its CQ, and a region.
pub struct End {
    pub card: usize,
    pub qp: u32,
    pub cq: Cq,
    pub mr: Mr,
    pub context: [u8; 248],
    pub queues: u64,
    pub sent: u32,
    pub posted: u32,
}

pub fn data(key: u32, address: u64, length: u32) -> Vec<u8> {
    [
        &length.to_be_bytes()[..],
        &key.to_be_bytes(),
        &address.to_be_bytes(),
    ]
    .concat()
}

pub fn remote(key: u32, address: u64) -> Vec<u8> {
    [&address.to_be_bytes()[..], &key.to_be_bytes(), &[0; 4]].concat()
}

pub fn inline(bytes: &[u8]) -> Vec<u8> {
    let mut segment = [&((1 << 31) | bytes.len() as u32).to_be_bytes(), bytes].concat();
    segment.resize(segment.len().next_multiple_of(16), 0);
    segment
}

/// A signaled descriptor.
pub fn request(opcode: u8, segments: &[Vec<u8>]) -> Vec<u8> {
    let mut descriptor = [vec![0; 16], segments.concat()].concat();
    descriptor[3] = opcode;
    descriptor[7] = (descriptor.len() / 16) as u8;
    descriptor[11] = 0xc;
    descriptor
}

pub fn mpt(index: u32, flags: u32, mtt: u64) -> [u8; 64] {
    let mut context = [0; 64];
    context.put32(0, 0xf000_0100 | flags);
    context.put32(8, index);
    context.put32(12, (3 << 24) | PD);
    context.put64(16, IOVA);
    context.put64(24, REGION_SIZE);
    context.put64(44, mtt);
    context.put32(56, 12);
    context
}

impl End {
    pub fn transition(&self, opcode: u16, mask: u32) -> Command {
        command(opcode, self.qp).inbox(&[&mask.to_be_bytes()[..], &[0; 4], &self.context].concat())
    }

    pub fn local(&self, offset: u64, length: u32) -> Vec<u8> {
        data(self.mr.key, IOVA + offset, length)
    }

    pub fn remote(&self, offset: u64) -> Vec<u8> {
        remote(self.mr.key, IOVA + offset)
    }
}

impl Rig {
    pub fn region(&mut self, card: usize, rights: u32) -> Mr {
        let (index, (address, mtt)) = (self.number(), self.buffer(card, REGION_SIZE));
        self.ok(
            card,
            command(SW2HW_MPT, index).inbox(&mpt(index, rights, mtt)),
        );
        Mr {
            address,
            key: index << 8,
        }
    }

    pub fn cq_context(&mut self, card: usize, size: u32) -> (Cq, [u8; 64]) {
        let (ring, mut context) = self.ring(card, size);
        let cq = Cq {
            number: self.number(),
            ring,
            record: self.allocate(8),
        };
        context[15] = UAR as u8;
        context[23] = EQ as u8;
        context.put64(56, cq.record);
        (cq, context)
    }

    pub fn cq(&mut self, card: usize, size: u32) -> Cq {
        let (cq, context) = self.cq_context(card, size);
        self.ok(card, command(SW2HW_CQ, cq.number).inbox(&context));
        cq
    }

    /// The QP is still in RESET.
    pub fn end(&mut self, card: usize, service: u8) -> End {
        let (cq, mr, qp) = (
            self.cq(card, 64),
            self.region(card, ALL_RIGHTS),
            self.number(),
        );
        let (queues, mtt) = self.buffer(card, 4096);
        for slot in 0..u64::from(DEPTH) {
            self.poke(queues + 128 * slot, &[0x80]);
        }
        let mut context = [0; 248];
        context.put(1, &[service, 0x18]); // migrated
        context.put32(4, PD);
        context.put(8, &[(3 << 5) | 30, (4 << 3) | 1, (4 << 3) | 3]); // MTU 1024; queue sizes
        context[10] |= 0x80; // no prefetching, for which the ring is too small
        context.put32(12, UAR as u32);
        context.put32(16, qp);
        context.put16(24 + 6, lid(card ^ 1, 1));
        context.put8(24 + 8, 10 << 3); // an ACK timeout of 4 ms
        context.put8(24 + 32, 0x83); // the scheduling queue for data
        context.put32(112, (8 << 28) | (2 << 16) | (2 << 13)); // two retries of each kind
        context.put32(124, cq.number);
        context.put32(144, (7 << 13) | 0x10); // all remote operations, and no credits
        context.put8(148, 12); // an RNR timer of 0.64 ms
        context.put32(156, cq.number);
        context.put64(160, queues + 4088);
        context.put32(168, QKEY);
        context.put64(200, mtt);
        End {
            card,
            qp,
            cq,
            mr,
            context,
            queues,
            sent: 0,
            posted: 0,
        }
    }

    pub fn make_ready(&mut self, end: &End) {
        for opcode in [RST2INIT_QP, INIT2RTR_QP, RTR2RTS_QP] {
            self.ok(end.card, end.transition(opcode, 0));
        }
    }

    /// Connects a QP on card 0 to one on card 1, after `adjust` has had its say.
    pub fn pair_with(
        &mut self,
        service: u8,
        adjust: impl FnOnce(&mut Self, &mut End, &mut End),
    ) -> (End, End) {
        let (mut near, mut far) = (self.end(0, service), self.end(1, service));
        adjust(self, &mut near, &mut far);
        near.context.put32(20, far.qp);
        far.context.put32(20, near.qp);
        self.make_ready(&near);
        self.make_ready(&far);
        (near, far)
    }

    pub fn pair(&mut self, service: u8) -> (End, End) {
        self.pair_with(service, |_, _, _| {})
    }

    /// Puts a descriptor into the ring, and returns it as BlueFlame would carry it.
    pub fn enqueue(&mut self, end: &mut End, descriptor: &[u8]) -> Vec<u8> {
        let mut descriptor = descriptor.to_vec();
        descriptor[0] = if end.sent & DEPTH == 0 { 0 } else { 0x80 };
        self.poke(end.queues + 128 * u64::from(end.sent % DEPTH), &descriptor);
        descriptor.put16(1, end.sent as u16);
        descriptor.put(4, &end.qp.to_be_bytes()[1..]);
        descriptor.resize(descriptor.len().next_multiple_of(64), 0);
        end.sent += 1;
        descriptor
    }

    pub fn ring_doorbell(&mut self, end: &End, uar: u64) {
        self.fabric.write(
            end.card,
            Region::Doorbells,
            4096 * uar + 0x14,
            &(end.qp << 8).to_be_bytes(),
        );
    }

    pub fn send(&mut self, end: &mut End, descriptor: &[u8]) {
        self.enqueue(end, descriptor);
        self.ring_doorbell(end, UAR);
    }

    pub fn receive(&mut self, end: &mut End, offset: u64, length: u32) {
        let slot = end.queues + 2048 + 32 * u64::from(end.posted % DEPTH);
        self.poke(
            slot,
            &[end.local(offset, length), data(0x100, 0, 0)].concat(),
        );
        end.posted += 1;
        self.poke(end.queues + 4088, &(end.posted & 0xffff).to_be_bytes());
    }

    pub fn poll(&mut self, cq: &mut Cq) -> Vec<Vec<u8>> {
        let entries = std::iter::from_fn(|| self.take_entry(&mut cq.ring)).collect();
        self.poke(cq.record, &cq.ring.consumer.to_be_bytes());
        entries
    }

    /// The syndrome of each new completion, with 0 for success.
    pub fn outcomes(&mut self, end: &mut End) -> Vec<u8> {
        self.poll(&mut end.cq)
            .iter()
            .map(|entry| {
                if entry[31] & 0x1f == 0x1e {
                    entry[27]
                } else {
                    0
                }
            })
            .collect()
    }

    /// Sends one request, and returns its syndrome.
    #[track_caller]
    pub fn attempt(&mut self, end: &mut End, descriptor: &[u8]) -> u8 {
        self.send(end, descriptor);
        let outcomes = self.outcomes(end);
        assert_eq!(outcomes.len(), 1, "{outcomes:?}");
        outcomes[0]
    }

    pub fn query(&mut self, end: &End) -> Vec<u8> {
        self.ok(end.card, command(QUERY_QP, end.qp)).outbox[8..].to_vec()
    }

    pub fn state(&mut self, end: &End) -> u8 {
        self.query(end)[0] >> 4
    }
}
