// SPDX-License-Identifier: GPL-2.0

//! Allocators and sizing rules. They use only `core`, so `tests/unit` runs them on the host.

pub(crate) mod bit_tree;
pub(crate) mod buddy;
pub(crate) mod number_pool;
pub(crate) mod sizing;
