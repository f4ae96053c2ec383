// SPDX-License-Identifier: GPL-2.0

//! The numbers of PDs, queues and memory regions, each with the context memory that it needs.

use super::{
    bookkeeping::number_pool::{NumberPool, Numbering, Reuse},
    hca::Hca,
    profile::{Profile, Table, QP_NUMBER_BITS},
    zeroed_words,
};
use crate::hw::{capabilities::Capabilities, hca::SPECIAL_QP_BLOCK};
use kernel::{
    prelude::*,
    sync::{new_mutex, Arc, Mutex},
};

const LOG_PDS: u32 = 15;
const LOG_XRCDS: u32 = 16;

/// What a [`Number`] names.
#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Pd,
    Xrcd,
    Qp,
    Cq,
    Srq,
    Mpt,
}

impl Kind {
    const ALL: [Self; 6] = [
        Self::Pd,
        Self::Xrcd,
        Self::Qp,
        Self::Cq,
        Self::Srq,
        Self::Mpt,
    ];

    pub(super) fn numbering(self, caps: &Capabilities, profile: &Profile) -> Numbering {
        let plain = |index_bits, first, reuse| Numbering {
            index_bits,
            number_bits: index_bits,
            first,
            reuse,
        };
        let dense =
            |index_bits, table| plain(index_bits, profile.placement(table).resident, Reuse::Soon);

        match self {
            Self::Pd => {
                let log_pds = LOG_PDS.min(caps.log_max_pds().into());
                plain(log_pds, caps.reserved_pds().into(), Reuse::Late)
            }
            // Zero in a context means "no XRC domain".
            Self::Xrcd => plain(LOG_XRCDS, u32::from(caps.reserved_xrcds()) + 1, Reuse::Late),
            Self::Qp => Numbering {
                number_bits: QP_NUMBER_BITS,
                ..plain(
                    profile.log_qps,
                    profile.special_qp_base + SPECIAL_QP_BLOCK,
                    Reuse::Late,
                )
            },
            Self::Cq => dense(profile.log_cqs, Table::Cq),
            Self::Srq => dense(profile.log_srqs, Table::Srq),
            Self::Mpt => Numbering {
                number_bits: u32::BITS,
                ..dense(profile.log_mpts, Table::Mpt)
            },
        }
    }

    /// The tables in which an object of this kind has an entry.
    fn tables(self) -> &'static [Table] {
        match self {
            Self::Pd | Self::Xrcd => &[],
            Self::Qp => &[
                Table::Qp,
                Table::QpAuxiliary,
                Table::AlternatePath,
                Table::ResponderReads,
                Table::QpControl,
            ],
            Self::Cq => &[Table::Cq, Table::CqControl],
            Self::Srq => &[Table::Srq, Table::SrqControl],
            Self::Mpt => &[Table::Mpt],
        }
    }
}

/// A pool that threads share.
pub(super) struct SharedPool {
    numbering: Numbering,
    pool: Pin<KBox<Mutex<NumberPool<KVVec<u64>>>>>,
}

impl SharedPool {
    pub(super) fn new(numbering: Numbering) -> Result<Self> {
        let pool = NumberPool::new(numbering, zeroed_words)?;
        Ok(Self {
            numbering,
            pool: KBox::pin_init(new_mutex!(pool), GFP_KERNEL)?,
        })
    }

    pub(super) fn allocate(&self) -> Result<u32> {
        self.pool.lock().allocate().ok_or(ENOMEM)
    }

    pub(super) fn release(&self, number: u32) {
        self.pool.lock().release(number);
    }
}

/// A pool for each [`Kind`].
pub(super) struct Pools(KVec<SharedPool>);

impl Pools {
    pub(super) fn new(capabilities: &Capabilities, profile: &Profile) -> Result<Self> {
        let mut pools = KVec::with_capacity(Kind::ALL.len(), GFP_KERNEL)?;
        for kind in Kind::ALL {
            pools.push_within_capacity(SharedPool::new(kind.numbering(capabilities, profile))?)?;
        }
        Ok(Self(pools))
    }

    fn of(&self, kind: Kind) -> &SharedPool {
        &self.0[kind as usize]
    }
}

/// An object's number. Drop it only once the card has let go of the object.
pub(crate) struct Number {
    hca: Arc<Hca>,
    kind: Kind,
    number: u32,
    /// How many of the kind's tables have the entry mapped.
    mapped: usize,
}

impl Number {
    pub(super) fn allocate(hca: &Arc<Hca>, kind: Kind) -> Result<Self> {
        Self::map(hca, kind, hca.pools.of(kind).allocate()?)
    }

    /// The number of QP0 or, with `gsi`, of QP1, on `port`.
    pub(super) fn special_qp(hca: &Arc<Hca>, port: u8, gsi: bool) -> Result<Self> {
        let offset = 2 * u32::from(gsi) + u32::from(port) - 1;
        Self::map(hca, Kind::Qp, hca.profile.special_qp_base + offset)
    }

    fn map(hca: &Arc<Hca>, kind: Kind, number: u32) -> Result<Self> {
        let mut this = Self {
            hca: hca.clone(),
            kind,
            number,
            mapped: 0,
        };
        let index = this.index();
        for table in kind.tables() {
            hca.icm.table(*table).acquire(index..index + 1)?;
            this.mapped += 1;
        }
        Ok(this)
    }

    pub(crate) fn get(&self) -> u32 {
        self.number
    }

    /// The object's place in its table.
    pub(crate) fn index(&self) -> u32 {
        self.hca.pools.of(self.kind).numbering.index_of(self.number)
    }
}

impl Drop for Number {
    fn drop(&mut self) {
        let index = self.index();
        for table in self.kind.tables().iter().take(self.mapped).rev() {
            self.hca.icm.table(*table).release(index..index + 1);
        }
        // The special QPs lie below the pool.
        let pool = self.hca.pools.of(self.kind);
        if index >= pool.numbering.first {
            pool.release(self.number);
        }
    }
}
