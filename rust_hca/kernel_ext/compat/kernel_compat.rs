// SPDX-License-Identifier: GPL-2.0

//! The kernel crate of Linux 7.3, as far as the driver uses it, made from an older one.
//!
//! The driver is compiled with this crate in the place of `kernel` and of `zerocopy`. A name that is
//! defined here hides the older crate's. What has changed shape from release to release is built on
//! the C functions, so that a distribution's backports do not matter.

#![allow(missing_docs)]

mod atomic;
mod barrier;
mod bytes;
mod coherent;
mod errors;
mod irq_handler;
mod methods;
mod pci_driver;
mod registration;
mod spinlock_irq;
mod vectors;

pub use bytes::{FromBytes, Immutable, IntoBytes};
pub use kernel::{pci_device_table as older_pci_device_table, *};

pub mod prelude {
    pub use crate::{
        const_assert,
        errors::{EMSGSIZE, EOPNOTSUPP, EPROTO},
        methods::{DeviceMethods as _, VecMethods as _},
        FromBytes, IntoBytes,
    };
    pub use bytes_derive::{FromBytes, IntoBytes};
    pub use kernel::prelude::*;
}

pub mod build_assert {
    pub use kernel::static_assert;
}

pub mod device {
    pub use kernel::device::*;

    pub type BoundInternal = Bound;
    #[cfg(lacks_core_lifetime)]
    pub type Core<'a> = kernel::device::Core;
}

pub mod dma {
    pub use crate::coherent::Coherent;
    pub use kernel::dma::*;
}

pub mod driver {
    pub use crate::registration::{DriverLayout, Registration, RegistrationOps};
}

pub mod irq {
    pub use crate::irq_handler::{Flags, IrqRequest, ThreadedHandler, ThreadedRegistration};
    pub use kernel::irq::{IrqReturn, ThreadedIrqReturn};
}

pub mod module {
    use kernel::{bindings, ModuleMetadata, ThisModule};

    pub fn this_module<M: ModuleMetadata>() -> &'static ThisModule {
        // SAFETY: This crate is linked into the one module that calls it.
        static THIS: ThisModule = unsafe { ThisModule::from_ptr(&raw mut bindings::__this_module) };
        &THIS
    }
}

pub mod pci {
    pub use crate::{
        pci_driver::{Adapter, Driver},
        vectors::{IrqType, IrqTypes, IrqVectorRegistration},
    };
    pub use kernel::pci::*;
}

pub mod sync {
    pub use crate::{new_spinlock_irq, spinlock_irq::SpinLockIrq};
    pub use kernel::sync::*;

    pub mod atomic {
        pub use crate::atomic::{atomic_store, Atomic};
        pub use kernel::sync::atomic::*;
    }

    pub mod barrier {
        pub use crate::barrier::*;
    }

    pub mod lock {
        pub mod spinlock {
            pub use crate::spinlock_irq::SpinLockIrqGuard;
        }
    }

    pub mod rcu {
        pub use kernel::sync::rcu::*;

        pub fn synchronize_rcu() {
            // SAFETY: It has no precondition for safety.
            unsafe { kernel::bindings::synchronize_rcu() };
        }
    }
}

#[macro_export]
macro_rules! const_assert {
    ($($condition:tt)*) => {
        const { ::core::assert!($($condition)*) }
    };
}
