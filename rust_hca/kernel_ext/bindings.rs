// SPDX-License-Identifier: GPL-2.0

//! [`kernel::bindings`], and the C declarations that it lacks.
//!
//! `Kbuild` generates the latter from `helpers.c` and `bindgen_parameters`.

#![allow(
    clippy::all,
    clippy::as_underscore,
    clippy::cast_lossless,
    clippy::ptr_as_ptr,
    clippy::ref_as_ptr,
    clippy::undocumented_unsafe_blocks,
    dead_code,
    improper_ctypes,
    missing_docs,
    non_camel_case_types,
    non_snake_case,
    non_upper_case_globals,
    unreachable_pub,
    unsafe_op_in_unsafe_fn
)]

pub use kernel::bindings::*;

include!(env!("RUST_HCA_BINDINGS"));
