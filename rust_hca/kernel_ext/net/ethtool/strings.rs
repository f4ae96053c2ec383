// SPDX-License-Identifier: GPL-2.0

//! The names of statistics, self-tests and private flags.

use super::{Ethtool, Visitor};
use crate::kernel_ext::bindings;
use core::slice;
use kernel::{
    fmt::{self, Write},
    prelude::*,
    str::Formatter,
    sync::atomic::{Atomic, Relaxed},
};

const NAME_SIZE: usize = bindings::ETH_GSTRING_LEN as usize;
const SETS: [u32; 3] = [
    bindings::ethtool_stringset_ETH_SS_STATS,
    bindings::ethtool_stringset_ETH_SS_TEST,
    bindings::ethtool_stringset_ETH_SS_PRIV_FLAGS,
];

/// Writes as much of `text` as fits before a NUL.
pub(super) fn write_text(field: &mut [u8], text: fmt::Arguments<'_>) {
    field.fill(0);
    if let Some((_, room)) = field.split_last_mut() {
        let _cut_short = Formatter::new(room).write_fmt(text);
    }
}

fn visit_names(driver: &impl Ethtool, flags: &[&str], set: usize, visit: Visitor<'_>) {
    let names = match set {
        0 => return driver.statistics(false, visit),
        1 => driver.self_tests(),
        _ => flags,
    };
    names.iter().for_each(|name| visit(fmt!("{name}"), 0));
}

/// How many names of each set the core was last told of. It gives their buffer no length.
pub(in crate::kernel_ext::net) struct StringCounts([Atomic<u32>; SETS.len()]);

impl StringCounts {
    pub(in crate::kernel_ext::net) fn new() -> Self {
        Self(SETS.map(|_| Atomic::new(0)))
    }

    pub(super) fn count<T: Ethtool>(&self, driver: &T, set: u32) -> Result<c_int> {
        let set = SETS
            .iter()
            .position(|known| *known == set)
            .ok_or(EOPNOTSUPP)?;
        let mut count = 0u32;
        visit_names(driver, T::PRIVATE_FLAGS, set, &mut |_, _| count += 1);
        self.0[set].store(count, Relaxed);
        Ok(count.try_into()?)
    }

    /// # Safety
    ///
    /// `names` is zeroed room for as many as [`Self::count`] has last given for the set.
    pub(super) unsafe fn write<T: Ethtool>(&self, driver: &T, set: u32, names: *mut u8) {
        let Some(set) = SETS.iter().position(|known| *known == set) else {
            return;
        };
        let size = self.0[set].load(Relaxed) as usize * NAME_SIZE;
        if size == 0 {
            return;
        }
        // SAFETY: By the contract.
        let mut fields = unsafe { slice::from_raw_parts_mut(names, size) }.chunks_mut(NAME_SIZE);
        visit_names(driver, T::PRIVATE_FLAGS, set, &mut |name, _| {
            fields
                .next()
                .into_iter()
                .for_each(|field| write_text(field, name));
        });
    }
}
