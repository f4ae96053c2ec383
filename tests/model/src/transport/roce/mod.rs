// SPDX-License-Identifier: MIT OR Apache-2.0

//! RoCE: messages are cut into frames for an Ethernet port, and put together again. The peer may
//! be software, so an answer can come at any time, and a request twice.

mod path;
mod receive;
mod send;

pub use receive::Responder;
pub use send::{Awaited, RoceFrame};

use crate::bytes::MASK_24;

/// How far `psn` is ahead of `base`, in a space of 24 bits that wraps.
fn distance(base: u32, psn: u32) -> i32 {
    (((psn.wrapping_sub(base) & MASK_24) << 8) as i32) >> 8
}
