// SPDX-License-Identifier: MIT OR Apache-2.0

//! Send and receive descriptors. A user program writes these, so a bad one is never a violation.

use crate::bytes::Fields;
use crate::memory::{Bind, FastRegistration};
use crate::packet::{Atomic, Operation, Remote, Service, Syndrome};

const SEGMENT: usize = 16;
const INLINE: u32 = 1 << 31;
const END_OF_LIST: u32 = 0x100;

#[derive(Clone, Copy)]
pub struct Buffer {
    pub key: u32,
    pub address: u64,
    pub length: usize,
}

impl Buffer {
    fn parse(segment: &[u8]) -> Self {
        let length = match segment.be32(0) & !INLINE {
            0 => 1 << 31,
            length => length as usize,
        };
        Self {
            key: segment.be32(4),
            address: segment.be64(8),
            length,
        }
    }
}

pub fn scatter_list(descriptor: &[u8]) -> Vec<Buffer> {
    descriptor
        .chunks_exact(SEGMENT)
        .map(Buffer::parse)
        .take_while(|buffer| buffer.key != END_OF_LIST)
        .collect()
}

pub enum Data<'a> {
    Inline(&'a [u8]),
    Memory(Buffer),
}

impl Data<'_> {
    pub fn length(&self) -> usize {
        match self {
            Self::Inline(bytes) => bytes.len(),
            Self::Memory(buffer) => buffer.length,
        }
    }
}

pub enum Action<'a> {
    Nothing,
    Transmit(Operation),
    /// Segmentation offload, with the headers that each segment repeats.
    Segment {
        headers: &'a [u8],
        segment_size: usize,
    },
    Register(FastRegistration),
    Bind(Bind),
    Invalidate {
        key: u32,
    },
}

pub struct Request<'a> {
    pub action: Action<'a>,
    /// The address vector and destination of a UD request.
    pub datagram: &'a [u8],
    pub data: Vec<Data<'a>>,
    pub flags: u32,
}

/// The size in bytes that a control segment declares.
pub fn descriptor_size(control: &[u8]) -> usize {
    usize::from(control.byte(7) & 0x3f) * SEGMENT
}

pub fn opcode(control: &[u8]) -> u8 {
    control.byte(3) & 0x1f
}

pub fn is_signaled(control: &[u8]) -> bool {
    control.be32(8) & 0xc != 0
}

pub fn is_fenced(control: &[u8]) -> bool {
    control.byte(7) & 0x40 != 0
}

pub fn is_strongly_ordered(control: &[u8]) -> bool {
    control.be32(8) & 0x80 != 0
}

/// Whether it is a read or an atomic.
pub fn expects_data(control: &[u8]) -> bool {
    matches!(opcode(control), 0x10..=0x12 | 0x14 | 0x15)
}

/// Whether it is a bind, a fast registration or a local invalidation.
pub fn changes_key(control: &[u8]) -> bool {
    matches!(opcode(control), 0x18 | 0x19 | 0x1b)
}

struct Reader<'a> {
    descriptor: &'a [u8],
    offset: usize,
}

impl<'a> Reader<'a> {
    /// Takes `length` bytes, and the padding up to the next segment.
    fn take(&mut self, length: usize) -> Result<&'a [u8], Syndrome> {
        let bytes = self.descriptor.get(self.offset..self.offset + length);
        self.offset += length.next_multiple_of(SEGMENT);
        bytes.ok_or(Syndrome::LocalOperation)
    }

    fn remote(&mut self) -> Result<Remote, Syndrome> {
        let segment = self.take(SEGMENT)?;
        Ok(Remote {
            address: segment.be64(0),
            key: segment.be32(8),
        })
    }

    fn atomic(&mut self, opcode: u8) -> Result<Operation, Syndrome> {
        let (remote, operands) = (self.remote()?, self.take(SEGMENT)?);
        let (first, second) = (operands.be64(0), operands.be64(8));
        let atomic = match opcode {
            0x11 => Atomic::CompareSwap {
                swap: first,
                compare: second,
                swap_mask: u64::MAX,
                compare_mask: u64::MAX,
            },
            0x12 => Atomic::FetchAdd {
                add: first,
                boundaries: 0,
            },
            0x14 => {
                let masks = self.take(SEGMENT)?;
                Atomic::CompareSwap {
                    swap: first,
                    compare: second,
                    swap_mask: masks.be64(0),
                    compare_mask: masks.be64(8),
                }
            }
            _ => Atomic::FetchAdd {
                add: first,
                boundaries: second,
            },
        };
        Ok(Operation::Atomic { remote, atomic })
    }

    fn segmentation(&mut self) -> Result<Action<'a>, Syndrome> {
        let (segment_size, length) = (
            self.descriptor.be16(self.offset),
            self.descriptor.be16(self.offset + 2),
        );
        let segment = self.take(4 + usize::from(length))?;
        // Headers that reach into a second cache line must be announced.
        let announced = self.descriptor.byte(3) & 0x40 != 0;
        if segment_size == 0 || (segment.len() > 64 && !announced) {
            return Err(Syndrome::LocalOperation);
        }
        Ok(Action::Segment {
            headers: &segment[4..],
            segment_size: segment_size.into(),
        })
    }

    fn registration(&mut self) -> Result<Action<'a>, Syndrome> {
        let segment = self.take(3 * SEGMENT)?;
        Ok(Action::Register(FastRegistration {
            rights: rights(segment),
            key: segment.be32(4),
            page_list: segment.be64(8),
            start: segment.be64(16),
            length: segment.be64(24),
            page_shift: segment.be32(36),
        }))
    }

    fn bind(&mut self) -> Result<Action<'a>, Syndrome> {
        let segment = self.take(2 * SEGMENT)?;
        Ok(Action::Bind(Bind {
            rights: rights(segment),
            type_2: segment.byte(4) & 0x80 != 0,
            zero_based: segment.byte(4) & 0x40 != 0,
            key: segment.be32(8),
            region_key: segment.be32(12),
            address: segment.be64(16),
            length: segment.be64(24),
        }))
    }

    fn action(&mut self, control: &[u8], service: Service) -> Result<Action<'a>, Syndrome> {
        let reliable = service.is_reliable();
        let connected = reliable || service == Service::Unreliable;
        let word = control.be32(12);
        Ok(match opcode(control) {
            0x00 => Action::Nothing,
            0x01 if connected => Action::Transmit(Operation::SendInvalidate { key: word }),
            0x08 if connected => Action::Transmit(Operation::Write {
                remote: self.remote()?,
                immediate: None,
            }),
            0x09 if connected => Action::Transmit(Operation::Write {
                remote: self.remote()?,
                immediate: Some(word),
            }),
            0x0a => Action::Transmit(Operation::Send { immediate: None }),
            0x0b => Action::Transmit(Operation::Send {
                immediate: Some(word),
            }),
            0x0e if matches!(service, Service::Datagram | Service::Ethernet) => {
                self.segmentation()?
            }
            0x10 if reliable => Action::Transmit(Operation::Read {
                remote: self.remote()?,
            }),
            opcode @ (0x11 | 0x12 | 0x14 | 0x15) if reliable => {
                Action::Transmit(self.atomic(opcode)?)
            }
            0x18 if connected => self.bind()?,
            0x19 if connected => self.registration()?,
            0x1b if connected => Action::Invalidate {
                key: self.take(2 * SEGMENT)?.be32(8),
            },
            _ => return Err(Syndrome::LocalOperation),
        })
    }

    fn data(&mut self) -> Result<Data<'a>, Syndrome> {
        let count = self.descriptor.be32(self.offset);
        if count & INLINE == 0 {
            return Ok(Data::Memory(Buffer::parse(self.take(SEGMENT)?)));
        }
        let length = 4 + (count & !INLINE) as usize;
        // The card reads 64 bytes at a time, and each piece needs a byte count of its own.
        if self.offset % 64 + length > 64 {
            return Err(Syndrome::LocalOperation);
        }
        Ok(Data::Inline(&self.take(length)?[4..]))
    }
}

/// Moves the five rights of a registration or a bind to their places in an MPT entry.
fn rights(segment: &[u8]) -> u32 {
    (segment.be32(0) >> 27) << 10
}

impl<'a> Request<'a> {
    pub fn parse(descriptor: &'a [u8], service: Service) -> Result<Self, Syndrome> {
        let mut reader = Reader {
            descriptor,
            offset: 0,
        };
        let control = reader.take(SEGMENT)?;
        let has_address = service == Service::Datagram && opcode(control) != 0;
        let datagram = reader.take(if has_address { 3 * SEGMENT } else { 0 })?;
        let action = reader.action(control, service)?;
        let mut data = Vec::new();
        while reader.offset < descriptor.len() {
            data.push(reader.data()?);
        }
        Ok(Self {
            action,
            datagram,
            data,
            flags: control.be32(8),
        })
    }

    pub fn length(&self) -> usize {
        self.data.iter().map(Data::length).sum()
    }

    /// The data that is not inline, which is also where the reply to a read or an atomic goes.
    pub fn buffers(&self) -> Vec<Buffer> {
        let memory = |data: &Data| match data {
            Data::Memory(buffer) => Some(*buffer),
            Data::Inline(_) => None,
        };
        self.data.iter().filter_map(memory).collect()
    }

    pub fn is_solicited(&self) -> bool {
        self.flags & 2 != 0
    }

    pub fn wants_checksums(&self) -> bool {
        self.flags & 0x30 != 0
    }
}
