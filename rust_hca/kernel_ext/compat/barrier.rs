// SPDX-License-Identifier: GPL-2.0

//! Barriers that take the kind of access as an argument.

extern "C" {
    fn rust_hca_compat_wmb();
    fn rust_hca_compat_dma_rmb();
    fn rust_hca_compat_dma_wmb();
    fn rust_hca_compat_smp_mb();
}

pub struct Full;
pub struct Read;
pub struct Write;

pub trait DmaBarrier {
    const FUNCTION: unsafe extern "C" fn();
}

impl DmaBarrier for Read {
    const FUNCTION: unsafe extern "C" fn() = rust_hca_compat_dma_rmb;
}

impl DmaBarrier for Write {
    const FUNCTION: unsafe extern "C" fn() = rust_hca_compat_dma_wmb;
}

#[inline(always)]
pub fn dma_mb<B: DmaBarrier>(_: B) {
    // SAFETY: It is only a barrier.
    unsafe { B::FUNCTION() };
}

#[inline(always)]
pub fn mb(_: Write) {
    // SAFETY: It is only a barrier.
    unsafe { rust_hca_compat_wmb() };
}

#[inline(always)]
pub fn smp_mb(_: Full) {
    // SAFETY: It is only a barrier.
    unsafe { rust_hca_compat_smp_mb() };
}
