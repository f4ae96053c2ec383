// SPDX-License-Identifier: GPL-2.0

//! Runs the module's own bookkeeping on the host, against naive references.

#![cfg(test)]

#[path = "../../../rust_hca/device/resources/bookkeeping/mod.rs"]
mod bookkeeping;

mod bit_tree;
mod buddy;
mod number_pool;
mod ring_index;
mod sizing;

use std::convert::Infallible;

fn words(count: usize) -> Result<Vec<u64>, Infallible> {
    Ok(vec![0; count])
}
