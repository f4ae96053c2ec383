// SPDX-License-Identifier: GPL-2.0

//! A PCI function's devlink instance: its ports, parameters, regions, reload and one health reporter.
//!
//! Every callback runs under the instance's lock. The driver's own locks and the RTNL come after it.
//!
//! C header: [`include/net/devlink.h`](srctree/include/net/devlink.h)

mod instance;
mod message;
mod operations;
mod parameter;
mod region;

pub(crate) use self::{
    instance::{Devlink, Port},
    message::{Dump, Info},
    operations::{Operations, PortKind, Registration},
    parameter::Parameter,
    region::{Region, SnapshotId},
};
