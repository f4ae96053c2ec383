// SPDX-License-Identifier: MIT OR Apache-2.0

//! What travels on an Ethernet cable.

mod faults;

pub use faults::{FrameFault, FrameFaults};

use crate::bytes::Fields;
use crate::ip::Datagram;

pub type Mac = [u8; 6];

pub const BROADCAST: Mac = [0xff; 6];
pub const C_TAG: u16 = 0x8100;
pub const S_TAG: u16 = 0x88a8;
pub const FCS_SIZE: usize = 4;
/// Without the FCS.
pub const SHORTEST: usize = 60;
const ETHERTYPE: usize = 12;
const TAG_SIZE: usize = 4;

#[derive(Clone, Copy)]
pub struct Tag {
    pub protocol: u16,
    /// The priority, the drop bit and the VLAN id.
    pub control: u16,
}

impl Tag {
    pub fn id(self) -> u16 {
        self.control & 0xfff
    }
}

#[derive(Clone)]
pub struct Frame {
    /// From the destination address to the end of the padding.
    pub bytes: Vec<u8>,
    pub has_bad_fcs: bool,
}

/// The type behind at most two tags, and where its payload begins.
pub fn ethertype_in(bytes: &[u8]) -> Option<(u16, usize)> {
    let mut places = (ETHERTYPE..).step_by(TAG_SIZE).take(3);
    let at = places.find(|at| ![C_TAG, S_TAG].contains(&bytes.be16(*at)))?;
    Some((bytes.be16(at), at + 2))
}

pub fn datagram_in(bytes: &[u8]) -> Option<Datagram> {
    let (ethertype, start) = ethertype_in(bytes)?;
    Datagram::parse(bytes, ethertype, start)
}

pub fn outer_tag_in(bytes: &[u8]) -> Option<Tag> {
    let protocol = bytes.be16(ETHERTYPE);
    [C_TAG, S_TAG].contains(&protocol).then(|| Tag {
        protocol,
        control: bytes.be16(ETHERTYPE + 2),
    })
}

impl Frame {
    /// As a port sends it: with the tag that it was asked to insert, and padded.
    pub fn new(mut bytes: Vec<u8>, tag: Option<Tag>) -> Self {
        if let Some(tag) = tag {
            let at = ETHERTYPE.min(bytes.len());
            let words = [tag.protocol, tag.control].map(u16::to_be_bytes);
            bytes.splice(at..at, words.concat());
        }
        bytes.resize(bytes.len().max(SHORTEST), 0);
        Self {
            bytes,
            has_bad_fcs: false,
        }
    }

    pub fn destination(&self) -> Mac {
        self.bytes.array(0)
    }

    /// True for broadcast too.
    pub fn is_multicast(&self) -> bool {
        self.bytes.byte(0) & 1 != 0
    }

    /// With the FCS.
    pub fn wire_length(&self) -> usize {
        self.bytes.len() + FCS_SIZE
    }

    pub fn outer_tag(&self) -> Option<Tag> {
        outer_tag_in(&self.bytes)
    }

    /// The frame must have one.
    pub fn without_outer_tag(&self) -> Vec<u8> {
        [
            &self.bytes[..ETHERTYPE],
            &self.bytes[ETHERTYPE + TAG_SIZE..],
        ]
        .concat()
    }

    pub fn fcs(&self) -> [u8; FCS_SIZE] {
        (crc32fast::hash(&self.bytes) ^ u32::from(self.has_bad_fcs)).to_le_bytes()
    }
}
