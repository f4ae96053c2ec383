// SPDX-License-Identifier: GPL-2.0

//! Integer parameters with a range.

use super::{super::bindings, record::record};
use core::{ops::RangeInclusive, ptr};
use kernel::{
    module_param::KernelParam,
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
};

/// A parameter of `N` integers, with commas between them.
pub(crate) struct Number<const N: usize = 1> {
    name: &'static CStr,
    values: [Atomic<i32>; N],
    range: RangeInclusive<i32>,
    gap: Option<RangeInclusive<i32>>,
    default: i32,
    mode: u16,
}

/// Tells the module loader where the values of a parameter with several are.
pub(crate) struct ArrayRecord(bindings::kparam_array);

// SAFETY: It never changes, and points only to statics.
unsafe impl Sync for ArrayRecord {}

impl Number {
    pub(crate) fn get(&self) -> u32 {
        self.get_all()[0]
    }

    pub(crate) fn get_signed(&self) -> i32 {
        self.get() as i32
    }

    /// As a write to its file would.
    pub(crate) fn set(&self, value: u32) {
        self.values[0].store(value as i32, Relaxed);
    }
}

impl<const N: usize> Number<N> {
    pub(crate) const fn new(name: &'static CStr, range: RangeInclusive<i32>, default: i32) -> Self {
        // sysfs prints all values into one page, and does not check that they fit.
        const_assert!(N >= 1 && N * "-2147483648,".len() < kernel::page::PAGE_SIZE);
        let mut values = [const { Atomic::new(0) }; N];
        let mut index = 0;
        while index < N {
            values[index] = Atomic::new(default);
            index += 1;
        }
        Self {
            name,
            values,
            range,
            gap: None,
            default,
            mode: 0o444,
        }
    }

    /// Root may change it through sysfs. A value out of range then counts as the default.
    pub(crate) const fn writable(mut self) -> Self {
        self.mode = 0o644;
        self
    }

    /// Takes `gap` out of the range.
    pub(crate) const fn except(mut self, gap: RangeInclusive<i32>) -> Self {
        self.gap = Some(gap);
        self
    }

    /// The default is valid even if it lies outside the range, where it means "automatic".
    fn valid(&self, value: &Atomic<i32>) -> Option<i32> {
        let value = value.load(Relaxed);
        let is_in_gap = self.gap.as_ref().is_some_and(|gap| gap.contains(&value));
        (value == self.default || self.range.contains(&value) && !is_in_gap).then_some(value)
    }

    pub(crate) fn get_all(&self) -> [u32; N] {
        let valid = |value| self.valid(value).unwrap_or(self.default) as u32;
        self.values.each_ref().map(valid)
    }

    /// Replaces each value that is out of range with the default, and says so.
    pub(crate) fn correct(&self) {
        for value in self
            .values
            .iter()
            .filter(|value| self.valid(value).is_none())
        {
            let (low, high) = (self.range.start(), self.range.end());
            let report = |range: kernel::fmt::Arguments<'_>| {
                pr_warn!(
                    "{}={} is out of range {}, using the default {}\n",
                    self.name,
                    value.xchg(self.default, Relaxed),
                    range,
                    self.default
                )
            };
            match self
                .gap
                .as_ref()
                .map(|gap| (gap.start() - 1, gap.end() + 1))
            {
                Some((below, above)) => report(fmt!("{low} to {below} or {above} to {high}")),
                None => report(fmt!("{low}-{high}")),
            }
        }
    }

    pub(crate) const fn array_record(&'static self) -> ArrayRecord {
        ArrayRecord(bindings::kparam_array {
            max: N as u32,
            elemsize: size_of::<Atomic<i32>>() as u32,
            // So sysfs shows all values, however many were given.
            num: ptr::null_mut(),
            ops: &raw const bindings::param_ops_int,
            elem: self.values.as_ptr().cast_mut().cast(),
        })
    }

    /// The record by which the module loader and sysfs find the values.
    pub(crate) const fn record(&'static self, array: &'static ArrayRecord) -> KernelParam {
        let (ops, arg): (_, *const c_void) = match N {
            1 => (&raw const bindings::param_ops_int, array.0.elem),
            _ => (
                &raw const bindings::param_array_ops,
                ptr::from_ref(&array.0).cast(),
            ),
        };
        // SAFETY: `param_ops_int` gets an `Atomic<i32>`, which it reads and writes in one access.
        // `param_array_ops` gets the record of `N` of those.
        unsafe { record(self.name, self.mode, ops, arg) }
    }
}
