// SPDX-License-Identifier: GPL-2.0

//! Abstractions for RDMA providers.
//!
//! A driver implements [`Provider`], and one trait for each group of verbs that it offers. It
//! installs those groups on a [`Builder`], and registers it. The slots of a group that is not
//! installed stay null, so the core refuses its verbs. The module keeps one [`Subsystem`] for all
//! of its devices.
//!
//! The driver's state for an object is a plain value, stored behind the core's C structure. It is
//! built by the create verb and dropped by the destroy verb. Nothing that the driver can keep
//! points into the core's memory, except the handles of [`events`], which are revoked first.
//!
//! A consumer may keep an object past the device's unregistration. None of its handlers runs from
//! then on, but its verbs still reach the provider, which is dropped only after the last object.
//! So the provider and the objects must hold nothing that stopping or unbinding waits for.
//!
//! The files here import one another without a circle. The core's types do point both ways, as a
//! device has the verbs of objects that name their device, but only through the bindings.
//!
//! Like [`kernel::dma`], this trusts the driver with what it tells its device to access, and to
//! report only completions that happened.
//!
//! C header: [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h)

/// Declares a Rust enum over C constants, with a conversion that refuses other values.
macro_rules! c_enum {
    ($(#[$meta:meta])* enum $name:ident { $($variant:ident = $value:ident,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Eq, PartialEq)]
        #[repr(u32)]
        pub(crate) enum $name {
            $($variant = bindings::$value,)+
        }

        impl TryFrom<u32> for $name {
            type Error = Error;

            fn try_from(value: u32) -> Result<Self> {
                match value {
                    $(bindings::$value => Ok(Self::$variant),)+
                    _ => Err(EINVAL),
                }
            }
        }
    };
}

pub(crate) mod access;
pub(crate) mod ah;
mod allocation;
pub(crate) mod backlog;
mod bonded;
pub(crate) mod completion;
pub(crate) mod context;
pub(crate) mod cq;
pub(crate) mod device;
pub(crate) mod domain;
pub(crate) mod events;
pub(crate) mod flow;
mod forwarders;
mod gate;
mod lifeline;
pub(crate) mod mad;
pub(crate) mod mr;
mod object;
pub(crate) mod path;
pub(crate) mod port;
pub(crate) mod posted;
pub(crate) mod qp;
pub(crate) mod qp_attr;
mod qp_gate;
pub(crate) mod request;
pub(crate) mod restrack;
pub(crate) mod roce;
pub(crate) mod srq;
mod subsystem;
pub(crate) mod sysfs;
pub(crate) mod udata;
pub(crate) mod umem;
mod workqueue;
pub(crate) mod wq;

pub(crate) use device::{Builder, Device, Provider, RegisteredDevice};
pub(crate) use path::Gid;
pub(crate) use subsystem::Subsystem;
