// SPDX-License-Identifier: GPL-2.0

//! `mlx4_portN` and `mlx4_portN_mtu`, in the PCI function's sysfs folder.

use super::{CardState, Supervised, Supervisor};
use crate::{
    device::{Mtu, PortProtocols, PortSettings, PortType},
    kernel_ext::{device_files::DeviceFiles, work::shielded_from_signals},
};
use kernel::{
    fmt::Write,
    prelude::*,
    str::{parse_int::ParseInt, BStr},
};

#[derive(Clone, Copy)]
pub(crate) enum Topic {
    Type,
    Mtu,
}

/// A port of the running card, and the settings that would bring it up as it is.
struct PortView {
    protocols: PortProtocols,
    settings: PortSettings,
}

impl PortView {
    fn of(state: &CardState, index: usize) -> Result<Self> {
        let protocols = state.card().and_then(|card| card.port_protocols(index));
        let (protocols, asked) = (protocols.ok_or(ENODEV)?, state.ports[index]);
        let settings = PortSettings {
            kind: Some(protocols.kind),
            follows_cable: asked.follows_cable.or(Some(protocols.follows_cable)),
            ..asked
        };
        Ok(Self {
            protocols,
            settings,
        })
    }

    fn follows_cable(&self) -> bool {
        self.settings.follows_cable == Some(true)
    }

    fn is_infiniband(&self) -> bool {
        self.protocols.kind == PortType::InfiniBand
    }

    fn with_type(&self, text: &str) -> Result<PortSettings, Refusal> {
        let mut settings = self.settings;
        match text {
            "ib" if self.protocols.has_infiniband => {
                (settings.kind, settings.follows_cable) = (Some(PortType::InfiniBand), Some(false));
            }
            "auto" if self.protocols.can_sense => settings.follows_cable = Some(true),
            "eth" if self.protocols.has_ethernet => {
                (settings.kind, settings.follows_cable) = (Some(PortType::Ethernet), Some(false));
            }
            "ib" => return Err((EOPNOTSUPP, "firmware has set it to Ethernet; see mstconfig")),
            "auto" => return Err((EOPNOTSUPP, "it cannot sense its type")),
            "eth" => {
                return Err((
                    EOPNOTSUPP,
                    "firmware has set it to InfiniBand; see mstconfig",
                ))
            }
            _ => return Err((EINVAL, "the types are ib, eth and auto")),
        }
        Ok(settings)
    }

    fn with_mtu(&self, text: &str) -> Result<PortSettings, Refusal> {
        if !self.is_infiniband() {
            return Err((EINVAL, "only an InfiniBand port has this MTU"));
        }
        let mtu = <u32 as ParseInt>::from_str(BStr::from_bytes(text.as_bytes())).ok();
        let mtu = mtu.and_then(Mtu::from_bytes);
        Ok(PortSettings {
            mtu: mtu.ok_or((EINVAL, "the MTUs are 256, 512, 1024, 2048 and 4096"))?,
            ..self.settings
        })
    }

    fn needs_restart(&self, wanted: &PortSettings) -> bool {
        (wanted.kind, wanted.mtu) != (self.settings.kind, self.settings.mtu)
    }
}

type Refusal = (Error, &'static str);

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
        shielded_from_signals(|| self.set_port(index, topic, text))
    }
}

impl Supervisor {
    fn set_port(&self, index: usize, topic: Topic, text: &str) -> Result {
        let mut state = self.worker.state.lock();
        let port = PortView::of(&state, index)?;
        let wanted = match topic {
            Topic::Type => port.with_type(text),
            Topic::Mtu => port.with_mtu(text),
        };
        let wanted = wanted.map_err(|(error, reason)| {
            let number = index + 1;
            dev_err!(
                self.worker.function,
                "port {number} stays as it is: {reason}\n"
            );
            error
        })?;

        if port.needs_restart(&wanted) {
            return Supervised::change_port(&self.worker, &mut state, index, wanted);
        }
        state.ports[index] = wanted;
        if let (Some(card), true) = (state.card(), port.protocols.can_sense) {
            card.set_sensing(index, wanted.follows_cable == Some(true));
        }
        Ok(())
    }
}
