// SPDX-License-Identifier: MIT OR Apache-2.0

//! Receive-side scaling. There is no indirection table: the hash picks among consecutive QPs.

use super::tunnel::Tunnel;
use crate::bytes::Fields;
use crate::ip::{Datagram, TCP, UDP};
use crate::profile::{Profile, LOG_MAX_RSS_QPS};
use crate::violation::Checked;

/// The RSS context lies over the end of the primary path.
const CONTEXT: usize = 60;
const KEY_SIZE: usize = 40;

const UDP_V6: u8 = 1 << 0;
const UDP_V4: u8 = 1 << 1;
const TCP_V6: u8 = 1 << 2;
const IP_V6: u8 = 1 << 3;
const TCP_V4: u8 = 1 << 4;
const IP_V4: u8 = 1 << 5;
/// In a tunnel the inner headers count.
const INNER: u8 = 1 << 7;
/// With that, the outer ones do if there is no IP within.
const ELSE_OUTER: u8 = 1 << 6;

pub struct Rss {
    base: u32,
    udp_base: u32,
    count: u32,
    /// For frames that are not hashed.
    default: u32,
    types: u8,
    /// `None` for XOR.
    key: Option<[u8; KEY_SIZE]>,
}

fn toeplitz(key: &[u8], input: &[u8]) -> u32 {
    let mut hash = 0;
    for (index, byte) in input.iter().enumerate() {
        let window = (u64::from(key.be32(index)) << 8) | u64::from(key.byte(index + 4));
        for bit in (0..8).filter(|bit| byte & (0x80 >> bit) != 0) {
            hash ^= (window >> (8 - bit)) as u32;
        }
    }
    hash
}

/// Silicon's is not public. In this one, every bit of the input reaches the low byte.
fn xor(input: &[u8]) -> u32 {
    let words = input.chunks(4).fold(0, |hash, word| hash ^ word.be32(0));
    let halves = words ^ (words >> 16);
    halves ^ (halves >> 8)
}

impl Rss {
    pub fn parse(context: &[u8], profile: &Profile) -> Checked<Self> {
        const XOR: u8 = 0;
        const TOEPLITZ: u8 = 1;
        let context = &context[CONTEXT..];
        let (log_count, function, types) = (context.byte(0), context.byte(10), context.byte(11));
        require!(
            log_count <= LOG_MAX_RSS_QPS,
            BadParameter,
            "RSS over 2^{log_count} QPs"
        );
        let known_types = match profile.late_firmware {
            true => IP_V4 | IP_V6 | TCP_V4 | TCP_V6 | UDP_V4 | UDP_V6,
            false => IP_V4 | IP_V6 | TCP_V4 | TCP_V6,
        };
        let has_inner = profile.ethernet.vxlan && types & INNER != 0;
        let known_types = known_types | (u8::from(has_inner) * (INNER | ELSE_OUTER));
        require!(
            (function == TOEPLITZ || (function == XOR && profile.late_firmware))
                && types & !known_types == 0,
            BadParameter,
            "this card has no RSS by function {function} on types {types:#x}"
        );
        let (base, hashes_udp) = (context.be24(0), types & (UDP_V4 | UDP_V6) != 0);
        let rss = Self {
            base,
            udp_base: if hashes_udp { context.be24(52) } else { base },
            count: 1 << log_count,
            default: context.be24(4),
            types,
            key: (function == TOEPLITZ).then(|| context.array(12)),
        };
        // `mlx4_en_config_rss_steer` reserves them so, and `mlx4_ib_create_rwq_ind_table` insists.
        require!(
            rss.base % rss.count == 0 && rss.udp_base % rss.count == 0,
            Steering,
            "{} RSS QPs from {:#x} and, for UDP, from {:#x} are not aligned",
            rss.count,
            rss.base,
            rss.udp_base
        );
        Ok(rss)
    }

    pub fn reaches(&self, qp: u32) -> bool {
        let is_among = |base: u32| (base..base + self.count).contains(&qp);
        qp == self.default || is_among(self.base) || is_among(self.udp_base)
    }

    /// The QP for a frame, and the frame's hash if it has one.
    pub fn choose(
        &self,
        frame: &[u8],
        datagram: Option<Datagram>,
        tunnel: Option<Tunnel>,
    ) -> (u32, Option<u32>) {
        let counts = |tunnel: &Tunnel| {
            self.types & INNER != 0 && (tunnel.inner.is_some() || self.types & ELSE_OUTER == 0)
        };
        let (frame, datagram) = match tunnel.filter(counts) {
            Some(tunnel) => (&frame[tunnel.start..], tunnel.inner),
            None => (frame, datagram),
        };
        let Some(datagram) = datagram else {
            return (self.default, None);
        };
        let has = |v4: u8, v6: u8| self.types & if datagram.is_v4 { v4 } else { v6 } != 0;
        let ports: [u8; 4] = frame.array(datagram.transport);
        let (base, ports) = match datagram.protocol {
            Some(TCP) if has(TCP_V4, TCP_V6) => (self.base, &ports[..]),
            Some(UDP) if has(UDP_V4, UDP_V6) => (self.udp_base, &ports[..]),
            _ if has(IP_V4, IP_V6) => (self.base, &[][..]),
            _ => return (self.default, None),
        };
        let input = [datagram.addresses(frame), ports].concat();
        let hash = match &self.key {
            Some(key) => toeplitz(key, &input),
            None => xor(&input),
        };
        (base + hash % self.count, Some(hash))
    }
}
