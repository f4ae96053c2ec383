// SPDX-License-Identifier: GPL-2.0

//! Safe wrappers for what the kernel crate lacks. Nothing here knows the card.

mod bindings;
pub(crate) mod delay;
pub(crate) mod device_files;
pub(crate) mod devlink;
pub(crate) mod dma;
pub(crate) mod hint;
pub(crate) mod host;
pub(crate) mod io;
pub(crate) mod irq;
pub(crate) mod listeners;
pub(crate) mod net;
pub(crate) mod ordering;
pub(crate) mod parameter;
pub(crate) mod pci;
pub(crate) mod print;
pub(crate) mod rdma;
pub(crate) mod refusal;
pub(crate) mod revoker;
pub(crate) mod ring_index;
pub(crate) mod semaphore;
pub(crate) mod signal;
pub(crate) mod trace;
pub(crate) mod work;
