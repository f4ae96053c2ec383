// SPDX-License-Identifier: MIT OR Apache-2.0

//! One packet's transport headers and payload, and how a message is cut into those.

use crate::bytes::{Fields, MASK_24};
use crate::packet::{Atomic, Operation, Packet, Remote, Service, Syndrome};

/// The low five bits of an opcode. The first three are each the first of a run.
const SEND: u8 = 0x00;
const WRITE: u8 = 0x06;
const READ_RESPONSE: u8 = 0x0d;
const READ: u8 = 0x0c;
const ACKNOWLEDGE: u8 = 0x11;
const ATOMIC_ACKNOWLEDGE: u8 = 0x12;
const COMPARE_SWAP: u8 = 0x13;
const FETCH_ADD: u8 = 0x14;
const SEND_LAST_INVALIDATE: u8 = 0x16;
const SEND_ONLY_INVALIDATE: u8 = 0x17;
/// Chosen: the vendor's opcodes for masked atomics are not public.
const MASKED_COMPARE_SWAP: u8 = 0x1e;
const MASKED_FETCH_ADD: u8 = 0x1f;

/// The high three bits.
const SERVICES: [(Service, u8); 4] = [
    (Service::Reliable, 0x00),
    (Service::Unreliable, 0x20),
    (Service::Datagram, 0x60),
    (Service::Extended, 0xa0),
];

/// The syndromes of an AETH.
const NO_CREDITS: u8 = 0x1f;
const NOT_READY: u8 = 0x20;
const OUT_OF_SEQUENCE: u8 = 0x60;
const REFUSALS: [(Syndrome, u8); 3] = [
    (Syndrome::RemoteInvalidRequest, 0x61),
    (Syndrome::RemoteAccess, 0x62),
    (Syndrome::RemoteOperation, 0x63),
];

/// A packet's place in its message.
#[derive(Clone, Copy)]
pub struct Place {
    pub is_first: bool,
    pub is_last: bool,
}

impl Place {
    const ONLY: Self = Self::new(true, true);

    const fn new(is_first: bool, is_last: bool) -> Self {
        Self { is_first, is_last }
    }

    /// The pieces of `data`. There is one even if that is empty.
    pub fn cut(data: &[u8], mtu: usize) -> impl Iterator<Item = (Self, &[u8])> {
        let count = data.len().div_ceil(mtu).max(1);
        (0..count).map(move |index| {
            let piece = &data[index * mtu..data.len().min((index + 1) * mtu)];
            (Self::new(index == 0, index + 1 == count), piece)
        })
    }

    /// Within the run of opcodes for sends or writes. One more is the same with immediate data.
    fn offset(self) -> u8 {
        match (self.is_first, self.is_last) {
            (true, false) => 0,
            (false, false) => 1,
            (false, true) => 2,
            (true, true) => 4,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Answer {
    Acknowledge,
    Read(Place),
    /// The payload is the old value.
    Atomic,
    NotReady {
        timer: u8,
    },
    OutOfSequence,
    Refuse(Syndrome),
}

#[derive(Clone, Copy)]
pub enum Body {
    /// Only the first packet has an operation's address and `length`, and only the last its
    /// immediate data.
    Request {
        operation: Operation,
        place: Place,
        length: usize,
    },
    /// With the number of messages that the responder has finished.
    Answer(Answer, u32),
}

pub struct Segment {
    pub service: Service,
    pub pkey: u16,
    pub destination_qp: u32,
    pub psn: u32,
    pub solicited: bool,
    pub wants_answer: bool,
    /// Of a datagram.
    pub qkey: u32,
    /// A datagram's source QP, or the SRQ of an XRC request.
    pub other_number: u32,
    pub body: Body,
    pub payload: Vec<u8>,
}

fn put_remote(headers: &mut Vec<u8>, remote: Remote) {
    headers.extend(remote.address.to_be_bytes());
    headers.extend(remote.key.to_be_bytes());
}

fn put_atomic(headers: &mut Vec<u8>, atomic: Atomic) -> u8 {
    let (opcode, operands) = match atomic {
        Atomic::CompareSwap {
            compare,
            compare_mask: u64::MAX,
            swap,
            swap_mask: u64::MAX,
        } => (COMPARE_SWAP, vec![swap, compare]),
        Atomic::CompareSwap {
            compare,
            compare_mask,
            swap,
            swap_mask,
        } => (
            MASKED_COMPARE_SWAP,
            vec![swap, compare, swap_mask, compare_mask],
        ),
        Atomic::FetchAdd { add, boundaries: 0 } => (FETCH_ADD, vec![add, 0]),
        Atomic::FetchAdd { add, boundaries } => (MASKED_FETCH_ADD, vec![add, boundaries]),
    };
    headers.extend(operands.into_iter().flat_map(u64::to_be_bytes));
    opcode
}

/// Returns the low bits of the opcode.
fn put_request(headers: &mut Vec<u8>, operation: Operation, place: Place, length: usize) -> u8 {
    let (run, immediate) = match operation {
        Operation::Send { immediate } => (SEND, immediate),
        Operation::SendInvalidate { key } if place.is_last => {
            headers.extend(key.to_be_bytes());
            return SEND_LAST_INVALIDATE + u8::from(place.is_first);
        }
        Operation::SendInvalidate { .. } => (SEND, None),
        Operation::Write { remote, immediate } => {
            if place.is_first {
                put_remote(headers, remote);
                headers.extend((length as u32).to_be_bytes());
            }
            (WRITE, immediate)
        }
        Operation::Read { remote } => {
            put_remote(headers, remote);
            headers.extend((length as u32).to_be_bytes());
            return READ;
        }
        Operation::Atomic { remote, atomic } => {
            put_remote(headers, remote);
            return put_atomic(headers, atomic);
        }
    };
    let immediate = immediate.filter(|_| place.is_last);
    headers.extend(immediate.into_iter().flat_map(u32::to_be_bytes));
    run + place.offset() + u8::from(immediate.is_some())
}

fn put_answer(headers: &mut Vec<u8>, answer: Answer, messages: u32) -> u8 {
    let (opcode, syndrome) = match answer {
        Answer::Read(place) if place.offset() == 1 => return READ_RESPONSE + 1,
        Answer::Read(place) => (READ_RESPONSE + place.offset().min(3), NO_CREDITS),
        Answer::Atomic => (ATOMIC_ACKNOWLEDGE, NO_CREDITS),
        Answer::Acknowledge => (ACKNOWLEDGE, NO_CREDITS),
        Answer::NotReady { timer } => (ACKNOWLEDGE, NOT_READY | timer),
        Answer::OutOfSequence => (ACKNOWLEDGE, OUT_OF_SEQUENCE),
        Answer::Refuse(reason) => {
            let code = REFUSALS.iter().find(|(known, _)| *known == reason);
            (ACKNOWLEDGE, code.unwrap_or(&REFUSALS[2]).1)
        }
    };
    headers.extend(((u32::from(syndrome) << 24) | (messages & MASK_24)).to_be_bytes());
    opcode
}

/// The headers that are still to be read.
struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (field, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*field)
    }

    fn word(&mut self) -> Option<u32> {
        self.take().map(u32::from_be_bytes)
    }

    fn long(&mut self) -> Option<u64> {
        self.take().map(u64::from_be_bytes)
    }

    fn remote(&mut self) -> Option<Remote> {
        Some(Remote {
            address: self.long()?,
            key: self.word()?,
        })
    }

    fn atomic(&mut self, opcode: u8) -> Option<Operation> {
        let (remote, first, second) = (self.remote()?, self.long()?, self.long()?);
        let mut mask = || match opcode {
            MASKED_COMPARE_SWAP => self.long(),
            _ => Some(u64::MAX),
        };
        let atomic = match opcode {
            FETCH_ADD | MASKED_FETCH_ADD => Atomic::FetchAdd {
                add: first,
                boundaries: if opcode == FETCH_ADD { 0 } else { second },
            },
            _ => Atomic::CompareSwap {
                swap: first,
                compare: second,
                swap_mask: mask()?,
                compare_mask: mask()?,
            },
        };
        Some(Operation::Atomic { remote, atomic })
    }

    fn request(&mut self, opcode: u8) -> Option<Body> {
        let (mut place, mut length) = (Place::ONLY, 0);
        let operation = match opcode {
            SEND..READ => {
                let (is_write, offset) = (opcode >= WRITE, opcode % WRITE);
                place = Place::new(matches!(offset, 0 | 4 | 5), offset >= 2);
                let mut remote = Remote { address: 0, key: 0 };
                if is_write && place.is_first {
                    (remote, length) = (self.remote()?, self.word()?);
                }
                let immediate = match offset {
                    3 | 5 => Some(self.word()?),
                    _ => None,
                };
                match is_write {
                    true => Operation::Write { remote, immediate },
                    false => Operation::Send { immediate },
                }
            }
            READ => {
                let remote = self.remote()?;
                length = self.word()?;
                Operation::Read { remote }
            }
            SEND_LAST_INVALIDATE | SEND_ONLY_INVALIDATE => {
                place.is_first = opcode == SEND_ONLY_INVALIDATE;
                Operation::SendInvalidate { key: self.word()? }
            }
            COMPARE_SWAP | FETCH_ADD | MASKED_COMPARE_SWAP | MASKED_FETCH_ADD => {
                length = 8;
                self.atomic(opcode)?
            }
            _ => return None,
        };
        Some(Body::Request {
            operation,
            place,
            length: length as usize,
        })
    }

    fn answer(&mut self, opcode: u8) -> Option<Body> {
        let offset = opcode - READ_RESPONSE;
        let header = if offset == 1 { 0 } else { self.word()? };
        let answer = match (opcode, (header >> 24) as u8) {
            (ATOMIC_ACKNOWLEDGE, _) => Answer::Atomic,
            (ACKNOWLEDGE, ..NOT_READY) => Answer::Acknowledge,
            (ACKNOWLEDGE, code @ NOT_READY..0x40) => Answer::NotReady {
                timer: code - NOT_READY,
            },
            (ACKNOWLEDGE, OUT_OF_SEQUENCE) => Answer::OutOfSequence,
            (ACKNOWLEDGE, code) => Answer::Refuse(REFUSALS.iter().find(|it| it.1 == code)?.0),
            _ => Answer::Read(Place::new(matches!(offset, 0 | 3), offset >= 2)),
        };
        Some(Body::Answer(answer, header & MASK_24))
    }
}

impl Segment {
    /// The packets of a request.
    pub fn cut(message: &Packet) -> impl Iterator<Item = Self> + '_ {
        let pieces = Place::cut(&message.payload, message.mtu);
        pieces.zip(0..).map(|((place, payload), index)| Self {
            service: message.service,
            pkey: message.pkey,
            destination_qp: message.destination_qp,
            psn: (message.psn + index) & MASK_24,
            solicited: message.solicited && place.is_last,
            wants_answer: message.service.is_reliable() && place.is_last,
            qkey: message.qkey,
            other_number: match message.service {
                Service::Extended => message.xrc_srq,
                _ => message.source_qp,
            },
            body: Body::Request {
                operation: message.operation,
                place,
                length: message.payload.len().max(message.requested),
            },
            payload: payload.to_vec(),
        })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        const MIGRATED: u8 = 1 << 6;
        let mut bytes = vec![0; 12];
        let opcode = match self.body {
            Body::Request {
                operation,
                place,
                length,
            } => {
                if self.service == Service::Datagram {
                    bytes.extend(self.qkey.to_be_bytes());
                }
                if matches!(self.service, Service::Datagram | Service::Extended) {
                    bytes.extend(self.other_number.to_be_bytes());
                }
                put_request(&mut bytes, operation, place, length)
            }
            Body::Answer(answer, messages) => put_answer(&mut bytes, answer, messages),
        };
        let service = SERVICES.iter().find(|(known, _)| *known == self.service);
        let padding = self.payload.len().wrapping_neg() % 4;
        bytes.put8(0, service.map_or(0, |(_, bits)| *bits) | opcode);
        bytes.put8(
            1,
            (u8::from(self.solicited) << 7) | MIGRATED | ((padding as u8) << 4),
        );
        bytes.put16(2, self.pkey);
        bytes.put32(4, self.destination_qp);
        bytes.put32(8, (u32::from(self.wants_answer) << 31) | self.psn);
        bytes.extend(&self.payload);
        bytes.resize(bytes.len() + padding, 0);
        bytes
    }

    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let padding = usize::from(bytes.byte(1) >> 4) & 3;
        let mut reader = Reader(bytes.get(12..bytes.len().checked_sub(padding)?)?);
        let (service, _) = *SERVICES.iter().find(|it| it.1 == bytes.byte(0) & 0xe0)?;
        let (opcode, mut qkey, mut other_number) = (bytes.byte(0) & 0x1f, 0, 0);
        let body = if (READ_RESPONSE..=ATOMIC_ACKNOWLEDGE).contains(&opcode) {
            reader.answer(opcode)?
        } else {
            if service == Service::Datagram {
                qkey = reader.word()?;
            }
            if matches!(service, Service::Datagram | Service::Extended) {
                other_number = reader.word()? & MASK_24;
            }
            reader.request(opcode)?
        };
        Some(Self {
            service,
            pkey: bytes.be16(2),
            destination_qp: bytes.be24(4),
            psn: bytes.be24(8),
            solicited: bytes.byte(1) & 0x80 != 0,
            wants_answer: bytes.byte(8) & 0x80 != 0,
            qkey,
            other_number,
            body,
            payload: reader.0.to_vec(),
        })
    }
}
