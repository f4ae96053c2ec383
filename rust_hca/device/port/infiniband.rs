// SPDX-License-Identifier: GPL-2.0

//! An InfiniBand port: its set-up, its link, and firmware's management agents on it.

use super::{
    link::{Link, OpenPort},
    types::TableSizes,
};
use crate::{
    device::failure::Outcome,
    hw::{
        capabilities::Capabilities,
        layout::Fit,
        mad::{self, attribute, AttributeData, Mad, PortInfo, ReceivedMad, Sender},
        port::{self, Mtu, PortSetup},
    },
};
use kernel::{prelude::*, sync::Arc};

pub(crate) struct Port {
    link: Arc<Link>,
    sizes: TableSizes,
    counter_index: Option<u8>,
}

impl Port {
    pub(in crate::device) fn new(
        link: Arc<Link>,
        sizes: TableSizes,
        capabilities: &Capabilities,
    ) -> Result<Arc<Self>> {
        let port = Self {
            counter_index: capabilities.counter_index(link.number),
            link,
            sizes,
        };
        Ok(Arc::new(port, GFP_KERNEL)?)
    }

    pub(crate) fn number(&self) -> u8 {
        self.link.number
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

    /// Hands firmware's agents a datagram of the host's own.
    pub(crate) fn process_local(&self, request: &Mad) -> Outcome<Mad> {
        self.link
            .execute(mad::process_local(self.number(), request))
    }

    /// Hands firmware's agents a datagram from the fabric.
    pub(crate) fn process_received(&self, request: &ReceivedMad, sender: Sender) -> Outcome<Mad> {
        self.link
            .execute(mad::process_received(self.number(), request, sender))
    }

    /// Reads an attribute from the port's own subnet-management agent.
    pub(crate) fn query(&self, attribute: u16, modifier: u32) -> Outcome<AttributeData> {
        Ok(self.process_local(&Mad::get(attribute, modifier))?.data())
    }

    pub(crate) fn info(&self) -> Outcome<PortInfo> {
        self.query(attribute::PORT_INFO, self.number().into())
            .map(PortInfo::from_bytes)
    }

    /// As [`Self::query`], for `what` the port can do without. `None` after a warning.
    pub(crate) fn query_optional(
        &self,
        what: &str,
        attribute: u16,
    ) -> Outcome<Option<AttributeData>> {
        self.link.commands.optional(what, self.query(attribute, 0))
    }

    /// Asks for `mtu`, and for as many lanes as the port's buffers then allow.
    ///
    /// `first_mask` keeps firmware's own capability mask, to drop the bits of earlier consumers.
    pub(in crate::device) fn configure(&self, mtu: Mtu, first_mask: &mut Option<u32>) -> Outcome {
        if first_mask.is_none() {
            let info = self
                .link
                .commands
                .optional("the port's capability mask", self.info())?;
            *first_mask = info.map(|info| info.capability_mask());
        }
        let mut setup = PortSetup::default();
        setup
            .set_capability_mask(first_mask.unwrap_or(0))
            .set_change_mtu(true)
            .set_mtu(mtu.code().fit()?)
            .set_change_lanes(true);

        let mut lanes = 8u32;
        loop {
            match self.link.execute(port::configure(
                self.number(),
                setup.set_lanes(lanes.fit()?),
            )) {
                Err(failure) if failure.error() == ENOMEM && lanes > 1 => lanes /= 2,
                outcome => return outcome,
            }
        }
    }

    /// Sets and then clears bits of the capability mask.
    pub(crate) fn modify(&self, set: u32, clear: u32, reset_qkey_violations: bool) -> Result {
        let _serialised = self.link.users.lock();
        let mut setup = PortSetup::default();
        setup
            .set_capability_mask((self.info()?.capability_mask() | set) & !clear)
            .set_reset_qkey_violations(reset_qkey_violations);
        Ok(self.link.execute(port::configure(self.number(), &setup))?)
    }

    /// Lets the link come up. QP0 must be ready to receive.
    pub(crate) fn open(&self) -> Result<OpenPort> {
        self.link.open()
    }
}
