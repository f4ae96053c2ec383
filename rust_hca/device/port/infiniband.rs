// SPDX-License-Identifier: GPL-2.0

//! An InfiniBand port: its set-up, its link, and firmware's management agents on it.

use super::types::TableSizes;
use crate::{
    device::{
        admission::{Admission, Ticket},
        clock::Clock,
        commands::Commands,
        failure::Outcome,
    },
    hw::{
        capabilities::Capabilities,
        command::{Command, Reply},
        layout::Fit,
        mad::{self, attribute, AttributeData, Mad, PortInfo, ReceivedMad, Sender},
        port::{self, Mtu, PortSetup},
    },
};
use kernel::{
    prelude::*,
    sync::{new_mutex, Arc, Mutex},
};

#[pin_data]
pub(crate) struct Port {
    number: u8,
    sizes: TableSizes,
    counter_index: Option<u8>,
    /// How many [`OpenPort`]s there are. The lock also orders changes of the capability mask.
    #[pin]
    users: Mutex<usize>,
    commands: Arc<Commands>,
    admission: Arc<Admission>,
    clock: Arc<Clock>,
}

fn counter_index(capabilities: &Capabilities, port: u8) -> Option<u8> {
    // The last set is a sink, for QPs without one of their own.
    let sink = capabilities.max_counters().checked_sub(1)?;
    let index = (port - 1).min(sink.try_into().unwrap_or(u8::MAX));
    capabilities.counters().then_some(index)
}

impl Port {
    pub(in crate::device) fn new(
        number: u8,
        sizes: TableSizes,
        capabilities: &Capabilities,
        commands: &Arc<Commands>,
        admission: &Arc<Admission>,
        clock: &Arc<Clock>,
    ) -> Result<Arc<Self>> {
        let port = pin_init!(Self {
            counter_index: counter_index(capabilities, number),
            number,
            sizes,
            users <- new_mutex!(0, "Port::users"),
            commands: commands.clone(),
            admission: admission.clone(),
            clock: clock.clone(),
        });
        Arc::pin_init(port, GFP_KERNEL)
    }

    pub(crate) fn number(&self) -> u8 {
        self.number
    }

    pub(crate) fn gid_count(&self) -> u32 {
        self.sizes.gids
    }

    pub(crate) fn pkey_count(&self) -> u32 {
        self.sizes.pkeys
    }

    /// The counter set that the port's QPs count into, if the card has any.
    pub(crate) fn counter_index(&self) -> Option<u8> {
        self.counter_index
    }

    fn execute<R: Reply>(&self, command: Command<'_, R>) -> Outcome<R> {
        let _ticket = self.admission.admit()?;
        self.commands.execute(command)
    }

    /// Hands firmware's agents a datagram of the host's own.
    pub(crate) fn process_local(&self, request: &Mad) -> Outcome<Mad> {
        self.execute(mad::process_local(self.number, request))
    }

    /// Hands firmware's agents a datagram from the fabric.
    pub(crate) fn process_received(&self, request: &ReceivedMad, sender: Sender) -> Outcome<Mad> {
        self.execute(mad::process_received(self.number, request, sender))
    }

    /// Reads an attribute from the port's own subnet-management agent.
    pub(crate) fn query(&self, attribute: u16, modifier: u32) -> Outcome<AttributeData> {
        Ok(self.process_local(&Mad::get(attribute, modifier))?.data())
    }

    pub(crate) fn info(&self) -> Outcome<PortInfo> {
        self.query(attribute::PORT_INFO, self.number.into())
            .map(PortInfo::from_bytes)
    }

    /// As [`Self::query`], for `what` the port can do without. `None` after a warning.
    pub(crate) fn query_optional(
        &self,
        what: &str,
        attribute: u16,
    ) -> Outcome<Option<AttributeData>> {
        self.commands.optional(what, self.query(attribute, 0))
    }

    /// Asks for `mtu`, and for as many lanes as the port's buffers then allow.
    pub(in crate::device) fn configure(&self, mtu: Mtu) -> Outcome {
        let info = self
            .commands
            .optional("the port's capability mask", self.info())?;
        let mut setup = PortSetup::default();
        setup
            .set_capability_mask(info.map_or(0, |info| info.capability_mask()))
            .set_change_mtu(true)
            .set_mtu(mtu.code().fit()?)
            .set_change_lanes(true);

        let mut lanes = 8u32;
        loop {
            match self.execute(port::configure(self.number, setup.set_lanes(lanes.fit()?))) {
                Err(failure) if failure.error() == ENOMEM && lanes > 1 => lanes /= 2,
                outcome => return outcome,
            }
        }
    }

    /// Sets and then clears bits of the capability mask.
    pub(crate) fn modify(&self, set: u32, clear: u32, reset_qkey_violations: bool) -> Result {
        let _serialised = self.users.lock();
        let mut setup = PortSetup::default();
        setup
            .set_capability_mask((self.info()?.capability_mask() | set) & !clear)
            .set_reset_qkey_violations(reset_qkey_violations);
        Ok(self.execute(port::configure(self.number, &setup))?)
    }

    /// Lets the link come up. QP0 must be ready to receive.
    pub(crate) fn open(self: &Arc<Self>) -> Result<OpenPort> {
        let ticket = self.admission.admit()?;
        let mut users = self.users.lock();
        if *users == 0 {
            self.commands.execute(port::open(self.number))?;
            // Firmware may have retuned the clock. A failure is logged, and the old figure stays.
            let _ = self.clock.read_frequency(&self.commands);
        }
        *users += 1;
        Ok(OpenPort {
            port: self.clone(),
            _ticket: ticket,
        })
    }
}

/// The port closes when the last of these is dropped.
pub(crate) struct OpenPort {
    port: Arc<Port>,
    _ticket: Ticket,
}

impl Drop for OpenPort {
    fn drop(&mut self) {
        let port = &self.port;
        let mut users = port.users.lock();
        *users -= 1;
        if *users == 0 {
            port.commands.close(port::close(port.number));
        }
    }
}
