// SPDX-License-Identifier: GPL-2.0

//! Hints to the compiler.

/// Marks its caller's branch as seldom taken, like `unlikely()`. `core` has it from Rust 1.95 on.
#[cold]
#[inline(always)]
pub(crate) fn cold_path() {}
