// SPDX-License-Identifier: GPL-2.0

//! What the subnet manager has set on each port, and how the driver hears of a change.

mod tables;

use self::tables::Tables;
use crate::{
    device::{Hca, Outcome, Port},
    hw::{
        event::PortChange,
        mad::{attribute, method, Mad, PortInfo, SlToVl},
    },
    kernel_ext::{
        rdma::{events::PortEvent, Gid},
        work::{Handle, Job, Worker},
    },
};
use kernel::{
    fmt,
    prelude::*,
    static_lock_class,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};

#[pin_data]
pub(super) struct IbPort {
    pub(super) port: Arc<Port>,
    #[pin]
    tables: Tables,
    /// The SL-to-VL table, which QP1's sends need in any context.
    lanes: Atomic<u64>,
    /// Whether firmware has an event for what a Set changes.
    firmware_reports: bool,
}

/// The InfiniBand ports of a card.
pub(super) struct IbPorts(KVec<Pin<KBox<IbPort>>>);

impl IbPorts {
    pub(super) fn new(hca: &Hca) -> Outcome<Arc<Self>> {
        let mut ports = KVec::new();
        for port in hca.ports() {
            let port = try_pin_init!(IbPort {
                tables <- Tables::new(port),
                port: port.clone(),
                lanes: Atomic::new(0),
                firmware_reports: hca.capabilities().port_management_events(),
            });
            let port = KBox::pin_init(port, GFP_KERNEL)?;
            port.read_lanes()?;
            ports.push(port, GFP_KERNEL)?;
        }
        Ok(Arc::new(Self(ports), GFP_KERNEL)?)
    }

    #[inline]
    pub(super) fn get(&self, number: u32) -> Result<&IbPort> {
        let mut ports = self.0.iter();
        Ok(ports
            .find(|own| u32::from(own.port.number()) == number)
            .ok_or(EINVAL)?)
    }

    pub(super) fn show(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|port| {
            write!(f, "port {}: ", port.port.number())?;
            port.tables.show(f)
        })
    }
}

/// Reads the SL-to-VL tables again, for a card that hides their changes from the driver.
pub(super) struct LaneReader(Arc<IbPorts>);

impl LaneReader {
    pub(super) fn start(ports: &Arc<IbPorts>) -> Result<Worker<Self>> {
        let job = Self(ports.clone());
        Worker::new(Ok(job), c"rust_hca_lanes", static_lock_class!())
    }
}

impl Job for LaneReader {
    fn run(this: &Handle<Self>) {
        let Self(ports) = &**this;
        // It fails only on a dead card.
        let _ = ports.0.iter().try_for_each(|port| port.read_lanes());
    }
}

impl IbPort {
    /// The virtual lane of service level `level`. Never sleeps.
    pub(super) fn lane(&self, level: u8) -> u8 {
        (self.lanes.load(Relaxed) >> (60 - 4 * (level & 0xf))) as u8 & 0xf
    }

    /// If firmware refuses, the table stays as it was, at first with every level on lane 0.
    fn read_lanes(&self) -> Outcome {
        if let Some(data) = self
            .port
            .query_optional("the SL-to-VL table", attribute::SL_TO_VL)?
        {
            self.lanes.store(SlToVl::from_bytes(data).table(), Relaxed);
        }
        Ok(())
    }

    /// Whether a link that reports QDR in fact runs at FDR-10.
    ///
    /// A link changes its speed only by going down, and only an active one has an event for that.
    pub(super) fn is_fdr10(&self, is_active: bool) -> Result<bool> {
        if !is_active {
            self.tables.forget_link();
        }
        Ok(self.tables.link(&self.port)?.fdr10())
    }

    pub(super) fn gid(&self, index: u32) -> Result<Gid> {
        self.tables.gid(&self.port, index)
    }

    pub(super) fn pkey(&self, index: u32) -> Result<u16> {
        self.tables.pkey(&self.port, index)
    }

    /// Forgets what `change` has outdated, and only then reports it. Never sleeps.
    pub(super) fn apply(&self, change: PortChange, report: impl Fn(PortEvent)) {
        match change {
            PortChange::Active | PortChange::Down => {
                self.tables.forget_gids();
                self.tables.forget_pkeys();
                self.tables.forget_link();
                report(match change {
                    PortChange::Active => PortEvent::Active,
                    _ => PortEvent::Error,
                });
            }
            PortChange::Info {
                lid,
                prefix,
                reregister,
            } => {
                if prefix || reregister {
                    self.tables.forget_gids();
                }
                let events = [
                    (lid, PortEvent::LidChange),
                    (prefix, PortEvent::GidChange),
                    (reregister, PortEvent::ClientReregister),
                ];
                for (_, event) in events.into_iter().filter(|(happened, _)| *happened) {
                    report(event);
                }
            }
            PortChange::Guids => {
                self.tables.forget_gids();
                report(PortEvent::GidChange);
            }
            PortChange::Pkeys => {
                self.tables.forget_pkeys();
                report(PortEvent::PkeyChange);
            }
            PortChange::SlToVl(table) => self.lanes.store(table, Relaxed),
        }
    }

    /// Lets `process` hand `request` to firmware, and watches what a Set changes.
    ///
    /// Old firmware has no event for such changes, so they are reported from here.
    pub(super) fn watch(
        &self,
        request: &Mad,
        process: impl FnOnce(&Port) -> Outcome<Mad>,
        report: impl Fn(PortEvent),
    ) -> Result<Mad> {
        let is_set = request.is_subnet_management() && request.method() == method::SET;
        let watch_info =
            is_set && !self.firmware_reports && request.attribute() == attribute::PORT_INFO;
        let before = watch_info.then(|| self.port.info()).transpose()?;

        let reply = process(&self.port)?;
        if !is_set || !reply.succeeded() {
            return Ok(reply);
        }

        let change = match (request.attribute(), before) {
            (attribute::GUID_INFO, _) => PortChange::Guids,
            (attribute::PKEY_TABLE, _) => PortChange::Pkeys,
            (attribute::SL_TO_VL, _) => {
                PortChange::SlToVl(SlToVl::from_bytes(request.data()).table())
            }
            (attribute::PORT_INFO, Some(before)) => {
                let after = PortInfo::from_bytes(request.data());
                PortChange::Info {
                    lid: after.lid() != before.lid(),
                    prefix: after.subnet_prefix() != before.subnet_prefix(),
                    reregister: after.reregister(),
                }
            }
            _ => return Ok(reply),
        };
        self.apply(change, |event| {
            if !self.firmware_reports {
                report(event);
            }
        });
        Ok(reply)
    }
}
