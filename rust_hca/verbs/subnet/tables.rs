// SPDX-License-Identifier: GPL-2.0

//! A port's GID and P_Key tables, read a chunk at a time.
//!
//! `ib_core` asks for one entry after another, and one query returns 8 GUIDs or 32 keys.

use crate::{
    device::Port,
    hw::mad::{attribute, AttributeData, ExtendedPortInfo, PortInfo},
};
use kernel::{
    fmt,
    prelude::*,
    sync::{new_spinlock_irq, SpinLockIrq},
};

const GUIDS_PER_CHUNK: usize = size_of::<AttributeData>() / size_of::<u64>();
const PKEYS_PER_CHUNK: usize = size_of::<AttributeData>() / size_of::<u16>();

struct CachedChunks {
    /// Each chunk, with the generation in which it was asked for. Others than the current are void.
    read: KVVec<(u64, AttributeData)>,
    generation: u64,
    queries: u64,
    /// The generations in which anything was asked for, and the last of them.
    refreshes: u64,
    refreshed: u64,
}

/// The chunks of one attribute.
#[pin_data]
struct Cache {
    attribute: u16,
    #[pin]
    chunks: SpinLockIrq<CachedChunks>,
}

impl Cache {
    fn new(attribute: u16, count: usize) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            attribute,
            chunks <- new_spinlock_irq!(CachedChunks {
                read: KVVec::from_elem((0, [0; 64]), count, GFP_KERNEL)?,
                generation: 1,
                queries: 0,
                refreshes: 0,
                refreshed: 0,
            }),
        })
    }

    fn forget(&self) {
        self.chunks.lock().generation += 1;
    }

    /// Chunk `index`, which the agent knows by `modifier`.
    fn get(&self, port: &Port, index: usize, modifier: u32) -> Result<AttributeData> {
        let asked_in = {
            let mut chunks = self.chunks.lock();
            let (generation, data) = chunks.read.get(index).ok_or(EINVAL)?;
            if *generation == chunks.generation {
                return Ok(*data);
            }
            chunks.queries += 1;
            chunks.refreshes += u64::from(chunks.refreshed != chunks.generation);
            chunks.refreshed = chunks.generation;
            chunks.generation
        };

        // A change during the query leaves the answer in an old generation, so it is not used
        // again. The change's event makes the caller ask anew.
        let data = port.query(self.attribute, modifier)?;
        let mut chunks = self.chunks.lock();
        if asked_in == chunks.generation {
            chunks.read[index] = (asked_in, data);
        }
        Ok(data)
    }

    /// Entry `index` of a table of `N`-byte entries.
    fn entry<const N: usize>(&self, port: &Port, index: u32) -> Result<[u8; N]> {
        let offset = index as usize * N;
        let chunk = offset / size_of::<AttributeData>();
        let data = self.get(port, chunk, chunk as u32)?;
        data[offset % data.len()..]
            .first_chunk()
            .copied()
            .ok_or(EINVAL)
    }
}

#[pin_data]
pub(super) struct Tables {
    /// PortInfo, of which only the subnet prefix is used.
    #[pin]
    prefix: Cache,
    #[pin]
    guids: Cache,
    #[pin]
    pkeys: Cache,
    /// What the link was trained to, which `ib_core` asks for in the course of each refresh.
    #[pin]
    link: Cache,
}

impl Tables {
    pub(super) fn new(port: &Port) -> impl PinInit<Self, Error> {
        let (gids, pkeys) = (port.gid_count() as usize, port.pkey_count() as usize);
        try_pin_init!(Self {
            prefix <- Cache::new(attribute::PORT_INFO, 1),
            guids <- Cache::new(attribute::GUID_INFO, gids.div_ceil(GUIDS_PER_CHUNK)),
            pkeys <- Cache::new(attribute::PKEY_TABLE, pkeys.div_ceil(PKEYS_PER_CHUNK)),
            link <- Cache::new(attribute::EXTENDED_PORT_INFO, 1),
        })
    }

    pub(super) fn gid(&self, port: &Port, index: u32) -> Result<[u8; 16]> {
        if index >= port.gid_count() {
            return Err(EINVAL);
        }
        let info = PortInfo::from_bytes(self.prefix.get(port, 0, port.number().into())?);
        let guid = u64::from_be_bytes(self.guids.entry(port, index)?);
        Ok(((u128::from(info.subnet_prefix()) << 64) | u128::from(guid)).to_be_bytes())
    }

    pub(super) fn pkey(&self, port: &Port, index: u32) -> Result<u16> {
        if index >= port.pkey_count() {
            return Err(EINVAL);
        }
        self.pkeys.entry(port, index).map(u16::from_be_bytes)
    }

    pub(super) fn link(&self, port: &Port) -> Result<ExtendedPortInfo> {
        let data = self.link.get(port, 0, port.number().into())?;
        Ok(ExtendedPortInfo::from_bytes(data))
    }

    pub(super) fn forget_link(&self) {
        self.link.forget();
    }

    pub(super) fn forget_gids(&self) {
        self.prefix.forget();
        self.guids.forget();
    }

    pub(super) fn forget_pkeys(&self) {
        self.pkeys.forget();
    }

    pub(super) fn show(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = |cache: &Cache| {
            let chunks = cache.chunks.lock();
            (chunks.queries, chunks.refreshes)
        };
        let (port_info, _) = counts(&self.prefix);
        let (guid_info, gid_refreshes) = counts(&self.guids);
        let (pkey_table, pkey_refreshes) = counts(&self.pkeys);
        writeln!(
            f,
            "port_info={port_info} guid_info={guid_info} pkey_table={pkey_table} refreshes={}",
            gid_refreshes.max(pkey_refreshes)
        )
    }
}
