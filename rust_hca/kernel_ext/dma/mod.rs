// SPDX-License-Identifier: GPL-2.0

//! Coherent DMA memory.
//!
//! The device may write this memory at any time, so no reference to it is ever formed.

mod buffer;
mod pool;
mod walk;

pub(crate) use self::{
    buffer::{DmaBuffer, Span, WordWriter},
    pool::{DmaPool, DmaRecord},
    walk::{Stride, Walk},
};
