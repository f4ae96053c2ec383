// SPDX-License-Identifier: GPL-2.0

//! An Ethernet port: its set-up, its link, its cable and its counters.

mod address_rules;
mod addresses;
mod classes;
mod gids;
mod steering;
mod table;
mod vxlan;

pub(in crate::device) use self::vxlan::VxlanUse;
pub(crate) use self::{
    addresses::Addresses, gids::GidTable, steering::Steering, vxlan::VxlanOffload,
};

use self::{table::Table, vxlan::SharedVxlan};
use super::link::{Link, OpenPort};
use crate::{
    device::failure::Outcome,
    hw::{
        capabilities::Capabilities,
        ethernet::{
            cable::{self, refusal, CableRead},
            counters::{self, CounterDump, PauseDump},
            filter::{self, VlanSet, FIRST_VLAN_ENTRY, LOG_TABLE_SIZE},
            link_modes::{self, LinkModes},
            mac_word,
            roce::MAX_GIDS,
            setup::{self, GeneralSetup, WAKE_ON_MAGIC},
            Mac,
        },
        mad::{self, Mad},
        port::{self, PortCapabilities},
    },
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};

/// An address's place in the port's table.
pub(crate) type MacEntry = table::Entry<Mac>;
/// A VLAN id's place in the port's table.
pub(crate) type VlanEntry = table::Entry<u16>;

/// Flow control in one direction.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct FlowControl {
    /// Pauses all priorities together. It has no effect beside `priorities`.
    pub(crate) pause: bool,
    /// One bit for each priority that is paused by itself.
    pub(crate) priorities: u8,
}

impl FlowControl {
    pub(crate) fn pauses_all(self) -> bool {
        self.pause && self.priorities == 0
    }
}

pub(crate) struct EthernetPort {
    link: Arc<Link>,
    /// As at bring-up.
    capabilities: PortCapabilities,
    guid: u64,
    log_macs: u8,
    macs: Arc<Table<Mac>>,
    vlans: Arc<Table<u16>>,
    has_vlan_filter: Atomic<bool>,
    allows_service_tags: Atomic<bool>,
    has_roce_v2: bool,
    vxlan: SharedVxlan,
    /// As [`mac_word`] has it.
    current_mac: Atomic<u64>,
}

impl EthernetPort {
    pub(in crate::device) fn new(
        link: Arc<Link>,
        capabilities: PortCapabilities,
        card: &Capabilities,
        log_max_macs: u8,
        vxlan: &SharedVxlan,
    ) -> Outcome<Arc<Self>> {
        let identity = link.execute(setup::query_identity(link.number));
        let identity = link.commands.optional("the port's id", identity)?;
        let log_macs = capabilities.log_macs().min(log_max_macs);
        let log_vlans = capabilities.log_vlans().min(LOG_TABLE_SIZE);
        let port = Self {
            capabilities,
            guid: identity.map_or(0, |identity| {
                (u64::from(identity.guid_high()) << 32) | u64::from(identity.guid_low())
            }),
            log_macs,
            macs: Table::new(&link, 0, log_macs)?,
            vlans: Table::new(&link, FIRST_VLAN_ENTRY, log_vlans)?,
            has_vlan_filter: Atomic::new(false),
            allows_service_tags: Atomic::new(false),
            has_roce_v2: card.roce_v2(),
            vxlan: vxlan.clone(),
            current_mac: Atomic::new(mac_word(&capabilities.mac())),
            link,
        };
        Ok(Arc::new(port, GFP_KERNEL)?)
    }

    pub(crate) fn number(&self) -> u8 {
        self.link.number
    }

    pub(crate) fn permanent_mac(&self) -> Mac {
        self.capabilities.mac()
    }

    /// The address of the port's interface, which RoCE datagrams come from too.
    pub(crate) fn current_mac(&self) -> Mac {
        let [_, _, mac @ ..] = self.current_mac.load(Relaxed).to_be_bytes();
        mac
    }

    pub(crate) fn note_current_mac(&self, mac: Mac) {
        self.current_mac.store(mac_word(&mac), Relaxed);
    }

    pub(crate) fn gid_count(&self) -> u32 {
        MAX_GIDS.min(1 << self.capabilities.log_gids())
    }

    /// What firmware reports. RoCE uses only the first.
    pub(crate) fn pkey_count(&self) -> u32 {
        1 << self.capabilities.log_pkeys()
    }

    /// An empty one, which takes the place of the port's with its first change.
    pub(crate) fn new_gid_table(&self) -> Result<GidTable> {
        GidTable::new(&self.link, self.gid_count(), self.has_roce_v2)
    }

    pub(crate) fn max_mtu(&self) -> u32 {
        self.capabilities.max_ethernet_mtu().into()
    }

    /// The same for all PCI functions that share the port. Zero if firmware has none.
    pub(crate) fn guid(&self) -> u64 {
        self.guid
    }

    /// Lets the link come up.
    pub(crate) fn open(&self) -> Result<OpenPort> {
        self.link.open()
    }

    /// Repeats INIT_PORT if the port is open. `mlx4_en` gives an open port a new frame size or QP
    /// formula only with that after it.
    pub(crate) fn reinitialise(&self) -> Result {
        let users = self.link.users.lock();
        if *users > 0 {
            self.link.execute(port::open(self.number()))?;
        }
        Ok(())
    }

    /// The link as it is now.
    pub(crate) fn query(&self) -> Result<PortCapabilities> {
        Ok(self.link.execute(port::query(self.number()))?)
    }

    fn configure(&self, setup: &GeneralSetup) -> Result {
        Ok(self.link.execute(setup::configure(self.number(), setup))?)
    }

    /// `frame_size` includes the headers and the FCS.
    pub(crate) fn set_framing(
        &self,
        frame_size: u16,
        send: FlowControl,
        receive: FlowControl,
    ) -> Result {
        self.configure(
            GeneralSetup::default()
                .set_changes_frame_size(true)
                .set_frame_size(frame_size)
                .set_changes_roce_mode(self.has_roce_v2)
                .set_takes_roce_v2(self.has_roce_v2)
                .set_changes_send_pause(true)
                .set_send_pause(send.pauses_all())
                .set_send_priorities(send.priorities)
                .set_changes_receive_pause(true)
                .set_receive_pause(receive.pauses_all())
                .set_receive_priorities(receive.priorities),
        )
    }

    /// Tells a management controller the interface's MTU.
    pub(crate) fn announce_mtu(&self, mtu: u16) -> Result {
        self.configure(
            GeneralSetup::default()
                .set_changes_user_mtu(true)
                .set_user_mtu(mtu),
        )
    }

    /// Tells a management controller the interface's address.
    pub(crate) fn announce_mac(&self, mac: Mac) -> Result {
        self.configure(
            GeneralSetup::default()
                .set_changes_user_mac(true)
                .set_user_mac(mac),
        )
    }

    pub(crate) fn accept_bad_fcs(&self, accept: bool) -> Result {
        self.configure(
            GeneralSetup::default()
                .set_changes_ignore_fcs(true)
                .set_ignore_fcs(accept),
        )
    }

    /// Whether descriptors may ask for an 802.1ad tag.
    pub(crate) fn allow_service_tags(&self, allow: bool) -> Result {
        self.configure(
            GeneralSetup::default()
                .set_changes_service_tags(true)
                .set_service_tags(allow),
        )?;
        self.allows_service_tags.store(allow, Relaxed);
        Ok(())
    }

    /// For the port's next interface, which takes that to be off, as after a reset.
    pub(in crate::device) fn forbid_service_tags(&self) -> Result {
        match self.allows_service_tags.load(Relaxed) {
            true => self.allow_service_tags(false),
            false => Ok(()),
        }
    }

    /// As under `mlx4_en`, firmware's own filter stands until there is an id to let in.
    pub(crate) fn set_vlan_filter(&self, ids: &VlanSet) -> Result {
        if self.has_vlan_filter.load(Relaxed) || ids.ids().next().is_some() {
            self.link
                .execute(filter::set_vlan_filter(self.number(), ids))?;
            self.has_vlan_filter.store(true, Relaxed);
        }
        Ok(())
    }

    /// `ENOSPC` if the table is full.
    pub(crate) fn add_mac(&self, mac: Mac) -> Result<MacEntry> {
        self.macs.add(mac)
    }

    /// `ENOSPC` if the table is full.
    pub(crate) fn add_vlan(&self, id: u16) -> Result<VlanEntry> {
        self.vlans.add(id)
    }

    fn access(&self, request: &LinkModes) -> Result<LinkModes> {
        let reply = self.link.execute(link_modes::access(request))?;
        (reply.status() == 0).then_some(reply).ok_or(EIO)
    }

    pub(crate) fn link_modes(&self) -> Result<LinkModes> {
        self.access(&LinkModes::query(self.number()))
    }

    /// They take effect when the port is next opened.
    pub(crate) fn set_link_modes(&self, modes: LinkModes) -> Result {
        self.access(&modes.into_write()).map(|_| ())
    }

    /// Fills `bytes` from the cable's EEPROM. `ENXIO` if nothing answers at `i2c_address`.
    pub(crate) fn read_cable(
        &self,
        i2c_address: u8,
        page: u8,
        offset: u16,
        bytes: &mut [u8],
    ) -> Result {
        let offsets = (offset..).step_by(CableRead::MAX_SIZE);
        for (part, offset) in bytes.chunks_mut(CableRead::MAX_SIZE).zip(offsets) {
            let mut read = CableRead::default();
            read.set_i2c_address(i2c_address)
                .set_page(page)
                .set_offset(offset)
                .set_size(part.len() as u16);
            let request = *Mad::get(cable::ATTRIBUTE, 0).set_data(*read.as_bytes());
            let reply = self
                .link
                .execute(mad::process_local(self.number(), &request))?;
            match reply.status().to_be_bytes() {
                [0, 0] => (),
                [refusal::NO_CABLE, _] => return Err(ENODEV),
                [refusal::NO_SUCH_ADDRESS, _] => return Err(ENXIO),
                _ => return Err(EIO),
            }
            part.copy_from_slice(&CableRead::from_bytes(reply.data()).data()[..part.len()]);
        }
        Ok(())
    }

    pub(crate) fn blink(&self, on: bool) -> Result {
        Ok(self.link.execute(setup::blink(self.number(), on))?)
    }

    pub(crate) fn wakes_on_magic(&self) -> Result<bool> {
        let word = self.link.execute(setup::read_wake_on_lan(self.number()))?;
        Ok(word & WAKE_ON_MAGIC == WAKE_ON_MAGIC)
    }

    pub(crate) fn set_wake_on_magic(&self, wakes: bool) -> Result {
        let rest = self.link.execute(setup::read_wake_on_lan(self.number()))? & !WAKE_ON_MAGIC;
        let word = if wakes { rest | WAKE_ON_MAGIC } else { rest };
        Ok(self
            .link
            .execute(setup::write_wake_on_lan(self.number(), word))?)
    }

    /// With `reset`, the counters start again from zero.
    pub(crate) fn read_counters(&self, reset: bool, dump: &mut CounterDump) -> Result {
        Ok(self
            .link
            .execute_into(counters::dump(self.number(), reset), dump)?)
    }

    pub(crate) fn read_pauses(&self, reset: bool, dump: &mut PauseDump) -> Result {
        Ok(self
            .link
            .execute_into(counters::dump_pauses(self.number(), reset), dump)?)
    }
}
