// SPDX-License-Identifier: GPL-2.0

//! Interrupt vectors that are freed when they are dropped, and not only at unbinding.

use crate::{irq_handler::IrqRequest, pci_driver::raw};
use core::marker::PhantomData;
use kernel::{bindings, device::Bound, error::to_result, pci::Device, prelude::*};

#[derive(Clone, Copy)]
#[repr(u32)]
pub enum IrqType {
    Intx = bindings::PCI_IRQ_INTX,
    MsiX = bindings::PCI_IRQ_MSIX,
}

/// At most one, since nothing asks for a choice.
#[derive(Default)]
pub struct IrqTypes(Option<IrqType>);

impl IrqTypes {
    pub fn with(self, kind: IrqType) -> Self {
        Self(Some(kind))
    }
}

/// # Invariants
///
/// `device` has `count` vectors, which are this value's.
pub struct IrqVectorRegistration<'a> {
    device: &'a Device<Bound>,
    count: usize,
    kind: IrqType,
}

// SAFETY: Any thread may look a device's vectors up, and free them.
unsafe impl Send for IrqVectorRegistration<'_> {}
// SAFETY: As above.
unsafe impl Sync for IrqVectorRegistration<'_> {}

impl<'a> IrqVectorRegistration<'a> {
    /// Stands in for `Device::alloc_irq_vectors()`, whose name the older crate has taken.
    ///
    /// # Safety
    ///
    /// The device has no vectors.
    pub unsafe fn new(
        device: &'a Device<Bound>,
        min: u32,
        max: u32,
        kinds: IrqTypes,
    ) -> Result<Self> {
        let kind = kinds.0.ok_or(EINVAL)?;
        // SAFETY: The device is bound.
        let count = unsafe { bindings::pci_alloc_irq_vectors(raw(device), min, max, kind as u32) };
        to_result(count)?;
        Ok(Self {
            device,
            count: count as usize,
            kind,
        })
    }

    #[expect(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.count
    }

    pub fn irq_type(&self) -> IrqType {
        self.kind
    }

    pub fn index(&self, index: usize) -> Result<IrqVector<'_>> {
        // SAFETY: The device is bound. The function checks the index.
        let number = unsafe { bindings::pci_irq_vector(raw(self.device), index.try_into()?) };
        to_result(number)?;
        Ok(IrqVector(IrqRequest(number as u32, PhantomData)))
    }
}

impl Drop for IrqVectorRegistration<'_> {
    fn drop(&mut self) {
        // SAFETY: By the type invariant, and every handler has borrowed from this.
        unsafe { bindings::pci_free_irq_vectors(raw(self.device)) };
    }
}

pub struct IrqVector<'a>(IrqRequest<'a>);

impl<'a> From<IrqVector<'a>> for IrqRequest<'a> {
    fn from(vector: IrqVector<'a>) -> Self {
        vector.0
    }
}
