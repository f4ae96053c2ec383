// SPDX-License-Identifier: GPL-2.0

//! How often each command has run, and how long it took.

use crate::{
    hw::command::Opcode,
    kernel_ext::{hint::cold_path, ordering::InlineAtomic},
};
use kernel::{
    fmt,
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
};

struct Tally {
    count: Atomic<u64>,
    errors: Atomic<u64>,
    total_nanoseconds: Atomic<u64>,
    longest_nanoseconds: Atomic<u64>,
}

/// One [`Tally`] for each of [`Opcode::ALL`].
pub(super) struct Statistics {
    tallies: [Tally; Opcode::ALL.len()],
}

impl Statistics {
    pub(super) fn new() -> impl Init<Self> {
        init!(Self {
            tallies <- pin_init::init_array_from_fn(|_| Tally {
                count: Atomic::new(0),
                errors: Atomic::new(0),
                total_nanoseconds: Atomic::new(0),
                longest_nanoseconds: Atomic::new(0),
            }),
        })
    }

    #[inline(always)]
    pub(super) fn record(&self, opcode: Opcode, succeeded: bool, nanoseconds: u64) {
        let tally = &self.tallies[opcode as usize];
        tally.count.add(1, Relaxed);
        if !succeeded {
            tally.errors.add(1, Relaxed);
        }
        tally.total_nanoseconds.add(nanoseconds, Relaxed);

        let mut longest = tally.longest_nanoseconds.load_acquire();
        while longest < nanoseconds {
            cold_path();
            match tally
                .longest_nanoseconds
                .cmpxchg(longest, nanoseconds, Relaxed)
            {
                Ok(_) => break,
                Err(current) => longest = current,
            }
        }
    }

    pub(super) fn show(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "command count errors mean_us max_us")?;
        for (opcode, tally) in Opcode::ALL.iter().zip(&self.tallies) {
            let count = tally.count.load(Relaxed);
            if let Some(mean) = tally.total_nanoseconds.load(Relaxed).checked_div(count) {
                let errors = tally.errors.load(Relaxed);
                let longest = tally.longest_nanoseconds.load(Relaxed);
                let name = opcode.name();
                writeln!(
                    f,
                    "{name} {count} {errors} {} {}",
                    mean / 1000,
                    longest / 1000
                )?;
            }
        }
        Ok(())
    }
}
