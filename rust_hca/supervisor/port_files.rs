// SPDX-License-Identifier: GPL-2.0

//! `mlx4_portN` and `mlx4_portN_mtu`, in the PCI function's sysfs folder.

use super::{port_types::PortView, Supervised, Supervisor};
use crate::kernel_ext::{device_files::DeviceFiles, devlink::PortKind};
use kernel::{fmt::Write, prelude::*};

#[derive(Clone, Copy)]
pub(crate) enum Topic {
    Type,
    Mtu,
}

impl DeviceFiles for Supervisor {
    /// With the port's index.
    type File = (Topic, usize);

    const FILES: &'static [(&'static CStr, Self::File)] = &[
        (c"mlx4_port1", (Topic::Type, 0)),
        (c"mlx4_port2", (Topic::Type, 1)),
        (c"mlx4_port1_mtu", (Topic::Mtu, 0)),
        (c"mlx4_port2_mtu", (Topic::Mtu, 1)),
    ];

    fn has(&self, (_, index): Self::File) -> bool {
        index < self.port_count
    }

    fn show(&self, (topic, index): Self::File, out: &mut dyn Write) -> Result {
        let port = PortView::of(&self.worker.state.lock(), index)?;
        let kind = if port.is_infiniband() { "ib" } else { "eth" };
        Ok(match topic {
            Topic::Type if port.follows_cable() => writeln!(out, "auto ({kind})"),
            Topic::Type => writeln!(out, "{kind}"),
            Topic::Mtu => writeln!(out, "{}", port.settings.mtu.bytes()),
        }?)
    }

    fn store(&self, (topic, index): Self::File, text: &str) -> Result {
        Supervised::set_port(&self.worker, index, |port| match (topic, text) {
            (Topic::Type, "ib") => port.with_type(PortKind::InfiniBand),
            (Topic::Type, "eth") => port.with_type(PortKind::Ethernet),
            (Topic::Type, "auto") => port.with_type(PortKind::Automatic),
            (Topic::Type, _) => Err((EINVAL, "the types are ib, eth and auto")),
            (Topic::Mtu, _) => port.with_mtu(text),
        })
    }
}
