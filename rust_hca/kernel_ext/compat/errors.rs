// SPDX-License-Identifier: GPL-2.0

//! Error codes.

use kernel::{bindings, error::Error};

const fn error(code: u32) -> Error {
    // SAFETY: An `Error` is nothing but a negative code, and these are the kernel's own.
    unsafe { core::mem::transmute(-(code as i32)) }
}

pub const EMSGSIZE: Error = error(bindings::EMSGSIZE);
pub const EOPNOTSUPP: Error = error(bindings::EOPNOTSUPP);
pub const EPROTO: Error = error(bindings::EPROTO);
