// SPDX-License-Identifier: GPL-2.0

//! The numbers of PDs, queues and memory regions, each with the context memory that it needs.

use super::{
    bookkeeping::number_pool::{NumberPool, Numbering, Reuse},
    host_memory::zeroed_words,
    icm::{IcmTable, MappedIcm},
    profile::{Profile, Table, QP_NUMBER_BITS},
    qp_range::QpRange,
};
use crate::{
    device::{
        admission::{Admission, Uses},
        failure::{failure, Outcome},
    },
    hw::{capabilities::Capabilities, hca::SPECIAL_QP_BLOCK},
    kernel_ext::hint::cold_path,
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
pub(super) struct SharedPool(Pin<KBox<Mutex<NumberPool<KVVec<u64>>>>>);

impl SharedPool {
    pub(super) fn new(numbering: Numbering) -> Result<Self> {
        let pool = NumberPool::new(numbering, zeroed_words)?;
        Ok(Self(KBox::pin_init(new_mutex!(pool), GFP_KERNEL)?))
    }

    #[inline(always)]
    pub(super) fn allocate(&self) -> Result<u32> {
        self.0.lock().allocate().ok_or(ENOMEM)
    }

    #[inline(always)]
    pub(super) fn release(&self, number: u32) {
        self.0.lock().release(number);
    }
}

/// The numbers of every [`ObjectKind`].
pub(in crate::device) struct Numbers {
    pds: Arc<NumberSpace>,
    xrcds: Arc<NumberSpace>,
    qps: Arc<NumberSpace>,
    cqs: Arc<NumberSpace>,
    srqs: Arc<NumberSpace>,
    mpts: Arc<NumberSpace>,
    special_qp_base: u32,
}

impl Numbers {
    pub(super) fn new(
        capabilities: &Capabilities,
        profile: &Profile,
        icm: &MappedIcm,
        uses: &Arc<Uses>,
    ) -> Outcome<Self> {
        let space = |kind: ObjectKind| {
            NumberSpace::new(kind, kind.numbering(capabilities, profile), icm, uses)
        };
        Ok(Self {
            pds: space(ObjectKind::Pd)?,
            xrcds: space(ObjectKind::Xrcd)?,
            qps: space(ObjectKind::Qp)?,
            cqs: space(ObjectKind::Cq)?,
            srqs: space(ObjectKind::Srq)?,
            mpts: space(ObjectKind::Mpt)?,
            special_qp_base: profile.special_qp_base,
        })
    }

    #[inline(always)]
    pub(in crate::device) fn of(&self, kind: ObjectKind) -> &Arc<NumberSpace> {
        match kind {
            ObjectKind::Pd => &self.pds,
            ObjectKind::Xrcd => &self.xrcds,
            ObjectKind::Qp => &self.qps,
            ObjectKind::Cq => &self.cqs,
            ObjectKind::Srq => &self.srqs,
            ObjectKind::Mpt => &self.mpts,
        }
    }

    /// The number of QP0 or, with `gsi`, of QP1, on `port`.
    pub(in crate::device) fn special_qp(
        &self,
        port: u8,
        gsi: bool,
        admission: &Admission,
    ) -> Result<Number> {
        let offset = 2 * u32::from(gsi) + u32::from(port) - 1;
        self.qps.map(self.special_qp_base + offset, None, admission)
    }
}

/// The numbers of one [`ObjectKind`].
pub(in crate::device) struct NumberSpace {
    pool: SharedPool,
    /// The special QPs, and those for steering, lie below the pool.
    first_in_pool: u32,
    index_mask: u32,
    tables: KVec<Arc<IcmTable>>,
    /// The indices below this need no context memory mapped.
    always_mapped: u32,
    /// The card keeps nothing for a domain, so one that is left needs no reset.
    uses: Option<Arc<Uses>>,
}

impl NumberSpace {
    fn new(
        kind: ObjectKind,
        numbering: Numbering,
        icm: &MappedIcm,
        uses: &Arc<Uses>,
    ) -> Outcome<Arc<Self>> {
        let pool = SharedPool::new(numbering).map_err(|error| {
            failure!(
                error,
                "no memory to keep track of objects; \
                 lower log_num_qp, log_num_cq, log_num_srq or log_num_mpt"
            )
        })?;
        let mut tables = KVec::new();
        for table in kind.tables() {
            tables.push(icm.table(*table).clone(), GFP_KERNEL)?;
        }
        let always_mapped = tables.iter().map(|table| table.always_mapped).min();
        let space = Self {
            pool,
            first_in_pool: numbering.first,
            index_mask: numbering.index_mask(),
            always_mapped: always_mapped.unwrap_or(u32::MAX),
            uses: (!tables.is_empty()).then(|| uses.clone()),
            tables,
        };
        Ok(Arc::new(space, GFP_KERNEL)?)
    }

    /// The place of object `number` in its table. Events may carry no more of a number than this.
    #[inline(always)]
    pub(in crate::device) fn index_of(&self, number: u32) -> u32 {
        number & self.index_mask
    }

    #[inline(always)]
    pub(in crate::device) fn allocate(self: &Arc<Self>, admission: &Admission) -> Result<Number> {
        self.map(self.pool.allocate()?, None, admission)
    }

    /// Each comes back through [`Self::release`].
    pub(super) fn set_aside(&self, count: u32, suits: impl Fn(u32) -> bool) -> Result<Range<u32>> {
        let first = self.pool.0.lock().allocate_run(count, suits);
        first.map(|first| first..first + count).ok_or(ENOMEM)
    }

    #[inline(always)]
    pub(super) fn release(&self, number: u32) {
        if self.index_of(number) >= self.first_in_pool {
            self.pool.release(number);
        }
    }

    /// `count` numbers in a row, of which the first `suits`.
    pub(in crate::device) fn allocate_run(
        self: &Arc<Self>,
        count: u32,
        suits: impl Fn(u32) -> bool,
        admission: &Admission,
    ) -> Result<KVec<Number>> {
        let mut run = KVec::with_capacity(count as usize, GFP_KERNEL)?;
        let mut numbers = self.set_aside(count, suits)?;
        let mapped = numbers.try_for_each(|number| -> Result {
            Ok(run.push_within_capacity(self.map(number, None, admission)?)?)
        });
        // What a failure has left.
        numbers.for_each(|number| self.release(number));
        mapped.map(|()| run)
    }

    /// Takes `number` over. After a failure it is back at its `home`, or else in the pool.
    #[inline(always)]
    pub(super) fn map(
        self: &Arc<Self>,
        number: u32,
        home: Option<Arc<QpRange>>,
        admission: &Admission,
    ) -> Result<Number> {
        let index = self.index_of(number);
        if let Err(error) = self.begin_use(index, admission) {
            cold_path();
            self.give_back(number, home);
            return Err(error);
        }
        Ok(Number {
            space: self.clone(),
            home,
            number,
            index,
        })
    }

    #[inline(always)]
    fn begin_use(&self, index: u32, admission: &Admission) -> Result {
        let ticket = admission.admit()?;
        if index >= self.always_mapped {
            self.map_contexts(index)?;
        }
        if self.uses.is_some() {
            ticket.keep();
        }
        Ok(())
    }

    #[inline(never)]
    fn map_contexts(&self, index: u32) -> Result {
        let entry = index..index + 1;
        for (mapped, table) in self.tables.iter().enumerate() {
            let undo = |_: &Error| unmap_contexts(&self.tables[..mapped], index);
            table.acquire(entry.clone()).inspect_err(undo)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn give_back(&self, number: u32, home: Option<Arc<QpRange>>) {
        match home {
            Some(range) => range.take_back(number),
            None => self.release(number),
        }
    }
}

#[inline(never)]
fn unmap_contexts(tables: &[Arc<IcmTable>], index: u32) {
    let entry = index..index + 1;
    for table in tables.iter().rev() {
        table.release(entry.clone());
    }
}

/// An object's number. Drop it only once the card has let go of the object.
pub(crate) struct Number {
    space: Arc<NumberSpace>,
    /// Where it goes back to, if not to the pool.
    home: Option<Arc<QpRange>>,
    number: u32,
    index: u32,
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
}

impl Drop for Number {
    #[inline(always)]
    fn drop(&mut self) {
        let space = &*self.space;
        if self.index >= space.always_mapped {
            unmap_contexts(&space.tables, self.index);
        }
        space.give_back(self.number, self.home.take());
        if let Some(uses) = &space.uses {
            uses.end();
        }
    }
}
