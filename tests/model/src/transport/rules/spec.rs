// SPDX-License-Identifier: MIT OR Apache-2.0

//! What a rule asks of one header. The layouts are those of `struct _rule_hw`.

use crate::bytes::{Fields, MASK_24};
use crate::frame::{self, Mac};
use crate::ip::{Datagram, TCP, UDP};
use crate::violation::Checked;
use std::ops::Range;

/// A value under a mask.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Pattern {
    value: u128,
    mask: u128,
}

fn number(bytes: &[u8]) -> u128 {
    bytes
        .iter()
        .fold(0, |number, byte| (number << 8) | u128::from(*byte))
}

impl Pattern {
    fn read(spec: &[u8], value: usize, mask: usize, size: usize) -> Self {
        let mask = number(&spec[mask..mask + size]);
        Self {
            value: number(&spec[value..value + size]) & mask,
            mask,
        }
    }

    pub fn matches(self, field: u128) -> bool {
        field & self.mask == self.value
    }

    fn is_any(self) -> bool {
        self.mask == 0
    }

    fn is_partial(self, bits: u32) -> bool {
        !self.is_any() && self.mask != u128::MAX >> (128 - bits)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Spec {
    Ethernet {
        destination: Pattern,
        source: Pattern,
        ethertype: Option<u16>,
        tag: Pattern,
    },
    InfiniBand {
        /// Zero stands for any.
        qp: u32,
        group: Pattern,
    },
    Ipv4 {
        destination: Pattern,
        source: Pattern,
    },
    Ports {
        protocol: u8,
        destination: Pattern,
        source: Pattern,
    },
    Vxlan {
        network: Pattern,
    },
}

pub enum Link {
    Ethernet,
    /// To a QP, or to a multicast group.
    InfiniBand {
        qp: u32,
        group: Option<[u8; 16]>,
    },
}

/// A frame, or the payload of an InfiniBand datagram.
pub struct Headers<'a> {
    pub link: Link,
    pub bytes: &'a [u8],
    pub datagram: Option<Datagram>,
}

impl Spec {
    /// The first of `specs`, and its size.
    pub fn parse(specs: &[u8]) -> Checked<(Self, usize)> {
        let (id, words) = (specs.be16(2), specs.byte(0));
        let (size, reserved): (usize, &[Range<usize>]) = match id {
            0xe001 => (48, &[4..10, 16..18, 24..26, 32..34, 40..41]),
            0xe002 => (24, &[4..8, 1..2]),
            0xe004 | 0xe006 => (24, &[4..10, 12..14, 16..18, 20..22]),
            0xe005 => (48, &[4..8, 8..9]),
            0xe008 => (16, &[4..8, 11..12, 15..16]),
            _ => return Err(violation!(BadParameter, "spec {id:#x}")),
        };
        require!(
            4 * usize::from(words) == size && size <= specs.len(),
            BadParameter,
            "spec {id:#x} has {words} words, in {} bytes",
            specs.len()
        );
        let mut reserved = reserved.iter().cloned().flatten();
        require!(
            specs[1] == 0 && reserved.all(|offset| specs[offset] == 0),
            BadParameter,
            "spec {id:#x} has reserved bits"
        );
        let pattern = |value, mask, size| Pattern::read(specs, value, mask, size);
        let spec = match id {
            0xe001 => Self::Ethernet {
                destination: pattern(10, 18, 6),
                source: pattern(26, 34, 6),
                ethertype: (specs[41] != 0).then(|| specs.be16(42)),
                tag: pattern(46, 44, 2),
            },
            0xe002 => Self::Ipv4 {
                destination: pattern(8, 12, 4),
                source: pattern(16, 20, 4),
            },
            0xe005 => Self::InfiniBand {
                qp: specs.be32(8) & specs.be32(12) & MASK_24,
                group: pattern(16, 32, 16),
            },
            0xe008 => Self::Vxlan {
                network: pattern(8, 12, 3),
            },
            _ => Self::Ports {
                protocol: if id == 0xe004 { TCP } else { UDP },
                destination: pattern(10, 14, 2),
                source: pattern(18, 22, 2),
            },
        };
        Ok((spec, size))
    }

    /// `mlx4_en_validate_flow` lets a field count wholly or not at all.
    pub fn has_partial_mask(&self) -> bool {
        let either =
            |one: Pattern, other: Pattern, bits| one.is_partial(bits) || other.is_partial(bits);
        match *self {
            Self::Ethernet {
                destination,
                source,
                tag,
                ..
            } => either(destination, source, 48) || (tag.is_partial(12) && tag.is_partial(16)),
            Self::InfiniBand { group, .. } => group.is_partial(128),
            Self::Ipv4 {
                destination,
                source,
            } => either(destination, source, 32),
            Self::Ports {
                destination,
                source,
                ..
            } => either(destination, source, 16),
            Self::Vxlan { network } => network.is_partial(24),
        }
    }

    pub fn is_for_unicast_address(&self) -> bool {
        matches!(self, Self::Ethernet { destination, .. } if (destination.value >> 40) & 1 == 0)
    }

    pub fn matches(&self, headers: &Headers) -> bool {
        let (bytes, datagram) = (headers.bytes, headers.datagram);
        match (*self, &headers.link) {
            (
                Self::Ethernet {
                    destination,
                    source,
                    ethertype,
                    tag,
                },
                Link::Ethernet,
            ) => {
                let address = |offset| number(&bytes.array::<{ size_of::<Mac>() }>(offset));
                let has_tag = |found: frame::Tag| tag.matches(found.control.into());
                destination.matches(address(0))
                    && source.matches(address(6))
                    && ethertype.is_none_or(|it| frame::ethertype_in(bytes).unzip().0 == Some(it))
                    && (tag.is_any() || frame::outer_tag_in(bytes).is_some_and(has_tag))
            }
            (Self::InfiniBand { qp, group }, Link::InfiniBand { qp: to, group: gid }) => {
                match gid {
                    Some(gid) => !group.is_any() && group.matches(number(gid)),
                    None => group.is_any() && (qp == 0 || qp == *to),
                }
            }
            (
                Self::Ipv4 {
                    destination,
                    source,
                },
                _,
            ) => datagram.filter(|it| it.is_v4).is_some_and(|datagram| {
                let (from, to) = datagram.addresses(bytes).split_at(4);
                source.matches(number(from)) && destination.matches(number(to))
            }),
            (
                Self::Ports {
                    protocol,
                    destination,
                    source,
                },
                _,
            ) => datagram.is_some_and(|datagram| {
                datagram.protocol == Some(protocol)
                    && source.matches(bytes.be16(datagram.transport).into())
                    && destination.matches(bytes.be16(datagram.transport + 2).into())
            }),
            _ => false,
        }
    }
}
