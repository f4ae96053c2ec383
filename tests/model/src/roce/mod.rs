// SPDX-License-Identifier: MIT OR Apache-2.0

//! RoCE packets as bytes, from annexes A16 and A17 of the InfiniBand specification.

mod envelope;
mod segment;

pub use envelope::{seal, Envelope, CRC_SIZE};
pub use segment::{Answer, Body, Place, Segment};
