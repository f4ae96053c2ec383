// SPDX-License-Identifier: GPL-2.0

//! QP numbers in a row that are set aside for one use.

use super::numbers::{Number, NumberSpace};
use crate::device::admission::Admission;
use core::ops::Range;
use kernel::{
    prelude::*,
    sync::{new_mutex, Arc, Mutex},
};

struct Uses {
    is_taken: KVVec<bool>,
    has_taken_back: bool,
}

/// A number has context memory only while it is taken. The range lasts as long as any is.
pub(crate) struct QpRange {
    numbers: Arc<NumberSpace>,
    range: Range<u32>,
    uses: Pin<KBox<Mutex<Uses>>>,
}

impl QpRange {
    /// `choose` names `count` numbers that are in no other use.
    fn new(
        numbers: &Arc<NumberSpace>,
        count: usize,
        choose: impl FnOnce() -> Result<Range<u32>>,
    ) -> Result<Arc<Self>> {
        let uses = Uses {
            is_taken: KVVec::from_elem(false, count, GFP_KERNEL)?,
            has_taken_back: false,
        };
        let range = Self {
            numbers: numbers.clone(),
            uses: KBox::pin_init(new_mutex!(uses, "QpRange::uses"), GFP_KERNEL)?,
            range: choose()?,
        };
        Ok(Arc::new(range, GFP_KERNEL)?)
    }

    /// Numbers that lie below the pool.
    pub(in crate::device) fn fixed(
        numbers: &Arc<NumberSpace>,
        range: Range<u32>,
    ) -> Result<Arc<Self>> {
        Self::new(numbers, range.len(), || Ok(range))
    }

    /// `count` numbers of the pool, from a multiple of `alignment`.
    pub(in crate::device) fn reserve(
        numbers: &Arc<NumberSpace>,
        count: u32,
        alignment: u32,
    ) -> Result<Arc<Self>> {
        Self::new(numbers, count as usize, || {
            numbers.set_aside(count, |first| first % alignment == 0)
        })
    }

    pub(in crate::device) fn range(&self) -> Range<u32> {
        self.range.clone()
    }

    /// Whether some numbers are free, and follow all that have ever been taken.
    pub(crate) fn is_being_filled(&self) -> bool {
        let uses = self.uses.lock();
        !uses.has_taken_back && uses.is_taken.contains(&false)
    }

    /// The lowest free number that `suits`, or `ENOMEM`.
    pub(in crate::device) fn take(
        self: &Arc<Self>,
        suits: impl Fn(u32) -> bool,
        admission: &Admission,
    ) -> Result<Number> {
        let mut uses = self.uses.lock();
        let mut all = self.range().zip(uses.is_taken.iter_mut());
        let free = all.find(|(number, is_taken)| !**is_taken && suits(*number));
        let (number, is_taken) = free.ok_or(ENOMEM)?;
        *is_taken = true;
        drop(uses);
        self.numbers.map(number, Some(self.clone()), admission)
    }

    #[inline(never)]
    pub(super) fn take_back(self: Arc<Self>, number: u32) {
        let mut uses = self.uses.lock();
        uses.is_taken[(number - self.range.start) as usize] = false;
        uses.has_taken_back = true;
    }
}

impl Drop for QpRange {
    fn drop(&mut self) {
        self.range().for_each(|number| self.numbers.release(number));
    }
}
