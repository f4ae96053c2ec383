// SPDX-License-Identifier: GPL-2.0

//! An InfiniBand port: its set-up, its management agent, and what changes on it.

mod discovery;
mod tables;

pub(super) use self::discovery::{discover, PortShape};

use self::tables::Tables;
use super::{channel::Undo, failure::Outcome, hca::Hca};
use crate::hw::{
    command::Command,
    event::PortChange,
    mad::{self, attribute, method, AttributeData, Mad, PortInfo, SlToVl},
    port::{self, PortSetup},
};
use kernel::{
    fmt,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        new_mutex, Arc, Mutex,
    },
};

/// A change that consumers hear of.
#[derive(Clone, Copy)]
pub(crate) enum PortEvent {
    Active,
    Down,
    LidChanged,
    GidsChanged,
    PkeysChanged,
    Reregister,
}

#[pin_data]
pub(crate) struct Port {
    number: u8,
    shape: PortShape,
    #[pin]
    tables: Tables,
    /// The SL-to-VL table, which QP1's sends need in any context.
    lanes: Atomic<u64>,
    /// Closes the port, if it is open. The lock also orders changes of the capability mask.
    #[pin]
    opened: Mutex<Option<Undo>>,
    hca: Arc<Hca>,
}

/// The InfiniBand ports of a card, which are numbered from 1.
pub(super) struct Ports(KVec<Pin<KBox<Port>>>);

impl Ports {
    pub(super) fn new(hca: &Arc<Hca>) -> Result<Arc<Self>> {
        let mut ports = KVec::new();
        for (number, shape) in (1..).zip(&hca.ports) {
            let port = try_pin_init!(Port {
                number,
                shape: *shape,
                tables <- Tables::new(*shape),
                lanes: Atomic::new(0),
                opened <- new_mutex!(None),
                hca: hca.clone(),
            });
            ports.push(KBox::pin_init(port, GFP_KERNEL)?, GFP_KERNEL)?;
        }
        Ok(Arc::new(Self(ports), GFP_KERNEL)?)
    }

    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = &Port> {
        self.0.iter().map(|port| &**port)
    }

    pub(super) fn get(&self, number: u32) -> Option<&Port> {
        Some(self.0.get(number.checked_sub(1)? as usize)?)
    }

    pub(super) fn show(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.iter().try_for_each(|port| {
            write!(f, "port {}: ", port.number)?;
            port.tables.show(f)
        })
    }
}

impl Port {
    pub(crate) fn number(&self) -> u8 {
        self.number
    }

    pub(crate) fn gid_count(&self) -> u32 {
        self.shape.gids
    }

    pub(crate) fn pkey_count(&self) -> u32 {
        self.shape.pkeys
    }

    /// The counter set that the port's QPs count into, if the card has any.
    pub(crate) fn counter_index(&self) -> Option<u8> {
        let capabilities = &self.hca.capabilities;
        // The last set is a sink, for QPs without one of their own.
        let sink = capabilities.max_counters().checked_sub(1)?;
        let index = sink.min(u32::from(self.number) - 1) as u8;
        capabilities.counters().then_some(index)
    }

    /// The virtual lane of service level `level`. Never sleeps.
    pub(crate) fn lane(&self, level: u8) -> u8 {
        (self.lanes.load(Relaxed) >> (60 - 4 * (level & 0xf))) as u8 & 0xf
    }

    /// Reads an attribute from the port's own subnet-management agent.
    pub(super) fn query(&self, attribute: u16, modifier: u32) -> Outcome<AttributeData> {
        let request = Mad::get(attribute, modifier);
        let reply = self
            .hca
            .channel
            .execute(mad::process_local(self.number, &request))?;
        Ok(reply.data())
    }

    fn query_info(&self) -> Outcome<PortInfo> {
        self.query(attribute::PORT_INFO, self.number.into())
            .map(PortInfo::from_bytes)
    }

    pub(crate) fn info(&self) -> Result<PortInfo> {
        Ok(self.query_info()?)
    }

    /// Whether a link that reports QDR in fact runs at FDR-10.
    ///
    /// A link changes its speed only by going down, and only an active one has an event for that.
    pub(crate) fn is_fdr10(&self, is_active: bool) -> Result<bool> {
        if !is_active {
            self.tables.forget_link();
        }
        Ok(self.tables.link(self)?.fdr10())
    }

    pub(crate) fn gid(&self, index: u32) -> Result<[u8; 16]> {
        self.tables.gid(self, index)
    }

    pub(crate) fn pkey(&self, index: u32) -> Result<u16> {
        self.tables.pkey(self, index)
    }

    pub(super) fn read_lanes(&self) -> Outcome {
        let table = SlToVl::from_bytes(self.query(attribute::SL_TO_VL, 0)?);
        self.lanes.store(table.table(), Relaxed);
        Ok(())
    }

    /// Asks for the largest MTU, and for as many lanes as the port's buffers then allow.
    pub(super) fn configure(&self) -> Outcome {
        let mut setup = PortSetup::default();
        setup
            .set_capability_mask(self.query_info()?.capability_mask())
            .set_change_mtu(true)
            .set_mtu(PortSetup::MTU_4096)
            .set_change_lanes(true);

        let mut lanes = 8;
        loop {
            match self
                .hca
                .channel
                .execute(port::configure(self.number, setup.set_lanes(lanes)))
            {
                Err(failure) if failure.error() == ENOMEM && lanes > 1 => lanes /= 2,
                outcome => return outcome,
            }
        }
    }

    /// Sets and then clears bits of the capability mask.
    pub(crate) fn modify(&self, set: u32, clear: u32, reset_qkey_violations: bool) -> Result {
        let _serialised = self.opened.lock();
        let mut setup = PortSetup::default();
        setup
            .set_capability_mask((self.info()?.capability_mask() | set) & !clear)
            .set_reset_qkey_violations(reset_qkey_violations);
        Ok(self
            .hca
            .channel
            .execute(port::configure(self.number, &setup))?)
    }

    /// Lets the link come up. QP0 must be ready to receive.
    pub(crate) fn open(&self) -> Result {
        let mut opened = self.opened.lock();
        if opened.is_none() {
            let (open, close) = (port::open(self.number), port::close(self.number));
            *opened = Some(self.hca.channel.execute_guarded(open, close)?);
            self.hca.reread_clock();
        }
        Ok(())
    }

    pub(crate) fn close(&self) {
        *self.opened.lock() = None;
    }

    /// Forgets what `change` has outdated, and only then reports it. Never sleeps.
    pub(super) fn apply(&self, change: PortChange, report: impl Fn(PortEvent)) {
        match change {
            PortChange::Active | PortChange::Down => {
                self.tables.forget_gids();
                self.tables.forget_pkeys();
                self.tables.forget_link();
                let active = matches!(change, PortChange::Active);
                report(if active {
                    PortEvent::Active
                } else {
                    PortEvent::Down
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
                    (lid, PortEvent::LidChanged),
                    (prefix, PortEvent::GidsChanged),
                    (reregister, PortEvent::Reregister),
                ];
                for (_, event) in events.into_iter().filter(|(happened, _)| *happened) {
                    report(event);
                }
            }
            PortChange::Guids => {
                self.tables.forget_gids();
                report(PortEvent::GidsChanged);
            }
            PortChange::Pkeys => {
                self.tables.forget_pkeys();
                report(PortEvent::PkeysChanged);
            }
            PortChange::SlToVl(table) => self.lanes.store(table, Relaxed),
        }
    }

    /// Runs `command`, which hands `request` to firmware, and watches what a Set changes.
    ///
    /// Old firmware has no event for such changes, so they are reported from here.
    pub(crate) fn process(
        &self,
        request: &Mad,
        command: Command<'_, Mad>,
        report: impl Fn(PortEvent),
    ) -> Result<Mad> {
        let is_set = request.is_subnet_management() && request.method() == method::SET;
        let firmware_reports = self.hca.capabilities.port_management_events();
        let watch_info = is_set && !firmware_reports && request.attribute() == attribute::PORT_INFO;
        let before = watch_info.then(|| self.info()).transpose()?;

        let reply = self.hca.channel.execute(command)?;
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
            if !firmware_reports {
                report(event);
            }
        });
        Ok(reply)
    }
}
