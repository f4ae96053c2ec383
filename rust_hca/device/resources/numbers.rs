// SPDX-License-Identifier: GPL-2.0

//! The numbers of PDs, queues and memory regions, each with the context memory that it needs.

use super::{
    bookkeeping::number_pool::{NumberPool, Numbering, Reuse},
    host_memory::zeroed_words,
    icm::{Icm, MappedIcm},
    profile::{Profile, Table, QP_NUMBER_BITS},
    qp_range::QpRange,
};
use crate::{
    device::{
        admission::Ticket,
        failure::{failure, Outcome},
    },
    hw::{capabilities::Capabilities, hca::SPECIAL_QP_BLOCK},
};
use core::ops::Range;
use kernel::{
    prelude::*,
    sync::{new_mutex, Arc, Mutex},
};

const LOG_PDS: u32 = 15;
const LOG_XRCDS: u32 = 16;

/// What a [`Number`] names.
#[derive(Clone, Copy)]
pub(in crate::device) enum ObjectKind {
    Pd,
    Xrcd,
    Qp,
    Cq,
    Srq,
    Mpt,
}

impl ObjectKind {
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
    #[inline(always)]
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

    #[inline(always)]
    pub(super) fn allocate(&self) -> Result<u32> {
        self.pool.lock().allocate().ok_or(ENOMEM)
    }

    #[inline(always)]
    pub(super) fn release(&self, number: u32) {
        self.pool.lock().release(number);
    }
}

/// The numbers of every [`ObjectKind`].
pub(in crate::device) struct Numbers {
    pools: KVec<SharedPool>,
    /// For each kind, the indices below this need no context memory mapped.
    always_mapped: [u32; ObjectKind::ALL.len()],
    special_qp_base: u32,
    icm: Arc<Icm>,
}

impl Numbers {
    pub(super) fn new(
        capabilities: &Capabilities,
        profile: &Profile,
        icm: &MappedIcm,
    ) -> Outcome<Arc<Self>> {
        let mut pools = KVec::with_capacity(ObjectKind::ALL.len(), GFP_KERNEL)?;
        for kind in ObjectKind::ALL {
            let pool = SharedPool::new(kind.numbering(capabilities, profile)).map_err(|error| {
                failure!(
                    error,
                    "no memory to keep track of objects; \
                     lower log_num_qp, log_num_cq, log_num_srq or log_num_mpt"
                )
            })?;
            pools.push(pool, GFP_KERNEL)?;
        }
        let numbers = Self {
            pools,
            always_mapped: ObjectKind::ALL.map(|kind| {
                let tables = kind.tables().iter().map(|table| icm.0.table(*table));
                tables
                    .map(|table| table.always_mapped)
                    .min()
                    .unwrap_or(u32::MAX)
            }),
            special_qp_base: profile.special_qp_base,
            icm: icm.0.clone(),
        };
        Ok(Arc::new(numbers, GFP_KERNEL)?)
    }

    #[inline(always)]
    fn pool(&self, kind: ObjectKind) -> &SharedPool {
        &self.pools[kind as usize]
    }

    /// The place of object `number` in its table. Events may carry no more of a number than this.
    #[inline]
    pub(in crate::device) fn index_of(&self, kind: ObjectKind, number: u32) -> u32 {
        self.pool(kind).numbering.index_of(number)
    }

    #[inline(always)]
    pub(in crate::device) fn allocate(
        self: &Arc<Self>,
        kind: ObjectKind,
        ticket: Ticket,
    ) -> Result<Number> {
        self.map(kind, self.pool(kind).allocate()?, None, ticket)
    }

    /// Each comes back through [`Self::release`].
    pub(super) fn set_qps_aside(
        &self,
        count: u32,
        suits: impl Fn(u32) -> bool,
    ) -> Result<Range<u32>> {
        let mut pool = self.pool(ObjectKind::Qp).pool.lock();
        let first = pool.allocate_run(count, suits).ok_or(ENOMEM)?;
        Ok(first..first + count)
    }

    #[inline(always)]
    pub(super) fn release(&self, kind: ObjectKind, number: u32) {
        // The special QPs, and those for steering, lie below the pool.
        let pool = self.pool(kind);
        if pool.numbering.index_of(number) >= pool.numbering.first {
            pool.release(number);
        }
    }

    /// The numbers of `count` QPs in a row, of which the first `suits`.
    pub(in crate::device) fn qp_run(
        self: &Arc<Self>,
        count: u32,
        suits: impl Fn(u32) -> bool,
        ticket: &Ticket,
    ) -> Result<KVec<Number>> {
        let mut run = KVec::with_capacity(count as usize, GFP_KERNEL)?;
        let mut numbers = self.set_qps_aside(count, suits)?;
        let mapped = numbers.try_for_each(|number| -> Result {
            Ok(run.push_within_capacity(self.map(
                ObjectKind::Qp,
                number,
                None,
                ticket.clone(),
            )?)?)
        });
        // What a failure has left.
        numbers.for_each(|number| self.release(ObjectKind::Qp, number));
        mapped.map(|()| run)
    }

    /// The number of QP0 or, with `gsi`, of QP1, on `port`.
    pub(in crate::device) fn special_qp(
        self: &Arc<Self>,
        port: u8,
        gsi: bool,
        ticket: Ticket,
    ) -> Result<Number> {
        let offset = 2 * u32::from(gsi) + u32::from(port) - 1;
        self.map(ObjectKind::Qp, self.special_qp_base + offset, None, ticket)
    }

    #[inline(always)]
    pub(super) fn map(
        self: &Arc<Self>,
        kind: ObjectKind,
        number: u32,
        home: Option<Arc<QpRange>>,
        ticket: Ticket,
    ) -> Result<Number> {
        let mut number = Number {
            numbers: self.clone(),
            kind,
            number,
            index: self.index_of(kind, number),
            home,
            mapped: 0,
            // The card keeps nothing for a domain, so one that is left needs no reset.
            _ticket: (!kind.tables().is_empty()).then_some(ticket),
        };
        if number.index >= self.always_mapped[kind as usize] {
            number.map_contexts()?;
        }
        Ok(number)
    }
}

/// An object's number. Drop it only once the card has let go of the object.
pub(crate) struct Number {
    numbers: Arc<Numbers>,
    kind: ObjectKind,
    number: u32,
    index: u32,
    /// Where it goes back to, if not to the pool.
    home: Option<Arc<QpRange>>,
    /// How many of the kind's tables have the entry mapped.
    mapped: usize,
    _ticket: Option<Ticket>,
}

impl Number {
    #[inline]
    pub(crate) fn get(&self) -> u32 {
        self.number
    }

    /// The object's place in its table.
    #[inline(always)]
    pub(in crate::device) fn index(&self) -> u32 {
        self.index
    }

    #[inline(never)]
    fn map_contexts(&mut self) -> Result {
        let (icm, entry) = (&*self.numbers.icm, self.index..self.index + 1);
        for table in self.kind.tables() {
            icm.table(*table).acquire(entry.clone())?;
            self.mapped += 1;
        }
        Ok(())
    }

    #[inline(never)]
    fn unmap_contexts(&self) {
        let (icm, entry) = (&*self.numbers.icm, self.index..self.index + 1);
        for table in self.kind.tables()[..self.mapped].iter().rev() {
            icm.table(*table).release(entry.clone());
        }
    }
}

impl Drop for Number {
    #[inline(always)]
    fn drop(&mut self) {
        if self.mapped != 0 {
            self.unmap_contexts();
        }
        match &self.home {
            Some(range) => range.take_back(self.number),
            None => self.numbers.release(self.kind, self.number),
        }
    }
}
