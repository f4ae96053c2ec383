// SPDX-License-Identifier: MIT OR Apache-2.0

//! A port's RoCE addresses.

use crate::bytes::Fields;
use crate::packet::Gid;
use crate::violation::Checked;
use std::net::Ipv6Addr;

const ENTRIES: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct RoceAddress {
    pub gid: Gid,
    pub is_v2: bool,
}

/// An entry with a zero GID is unused.
#[derive(Default)]
pub struct GidTable(Vec<RoceAddress>);

impl GidTable {
    pub fn of_version_1(inbox: &[u8]) -> Self {
        let address = |entry: &[u8]| RoceAddress {
            gid: entry.array(0),
            is_v2: false,
        };
        Self(inbox.chunks(16).take(ENTRIES).map(address).collect())
    }

    /// See `mlx4_ib_update_gids_v1_v2`.
    pub fn with_versions(inbox: &[u8]) -> Checked<Self> {
        let address = |entry: &[u8]| {
            let (gid, kind, version) = (entry.array(0), entry.byte(26), entry.byte(27));
            let is_v6 = Ipv6Addr::from(gid).to_ipv4_mapped().is_none();
            let is_v2 = version == 2;
            // The C driver leaves an entry's version behind when it clears the GID.
            require!(
                gid == [0; 16] || ((is_v2 || version == 0) && kind == u8::from(is_v2 && is_v6)),
                BadParameter,
                "GID {} has version {version} and type {kind}",
                Ipv6Addr::from(gid)
            );
            Ok(RoceAddress { gid, is_v2 })
        };
        let entries = inbox.chunks(32).take(ENTRIES).map(address);
        entries.collect::<Checked<_>>().map(Self)
    }

    pub fn used(&self) -> impl Iterator<Item = &RoceAddress> {
        self.0.iter().filter(|address| address.gid != [0; 16])
    }

    pub fn get(&self, index: u8) -> Option<RoceAddress> {
        let address = self.0.get(usize::from(index & 0x7f)).copied();
        address.filter(|address| address.gid != [0; 16])
    }
}
