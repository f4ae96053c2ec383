// SPDX-License-Identifier: GPL-2.0

//! An adapter whose firmware runs and whose tables are set up: all that objects are made from.

use super::{
    channel::{Channel, Undo},
    chip::Chip,
    failure::{failure, Outcome, Step},
    icm::Icm,
    limits::{self, plausible, Limits},
    loan::Loan,
    mtt::MttAllocator,
    numbers::Pools,
    port::{self, PortShape},
    profile::Profile,
    settings::Settings,
    uar::UarAllocator,
};
use crate::{
    hw::{
        capabilities::{self, Capabilities},
        firmware::{self, AdapterInfo, FirmwareInfo, Purpose, COMMAND_INTERFACE},
        hca,
        registers::{first_eq_after, EQ_DOORBELL_UARS, HW_PAGE_SHIFT},
    },
    kernel_ext::{host, pci::Function},
};
use core::ops::Range;
use kernel::{
    page::PAGE_SHIFT,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};

pub(super) struct Hca {
    pub(super) firmware: KBox<FirmwareInfo>,
    pub(super) adapter: KBox<AdapterInfo>,
    pub(super) capabilities: KBox<Capabilities>,
    pub(super) profile: KBox<Profile>,
    pub(super) limits: Limits,
    pub(super) ports: KVec<PortShape>,
    /// The event queues that the driver may use.
    pub(super) eq_numbers: Range<u32>,
    /// Firmware answers the subnet manager itself, so the driver sees none of its changes.
    pub(super) secure_host: bool,
    clock_khz: Atomic<u32>,
    pub(super) pools: Pools,
    pub(super) mtt: MttAllocator,
    pub(super) uars: UarAllocator,

    // In the order of teardown.
    _open: Undo,
    pub(super) icm: Icm,
    _auxiliary_memory: Loan,
    _firmware_area: Loan,
    pub(super) channel: Arc<Channel>,
}

impl Hca {
    pub(super) fn start(function: &Function, settings: &Settings) -> Outcome<Arc<Self>> {
        let channel = Channel::new(Chip::acquire(function)?).step("allocating mailboxes")?;
        let firmware = query_firmware(&channel).step("querying the firmware")?;
        let firmware_area = run_firmware(&channel, &firmware).step("starting the firmware")?;

        let capabilities = query_capabilities(&channel).step("reading the capabilities")?;
        let ports = port::discover(&channel, &capabilities).step("querying the ports")?;
        let uars = UarAllocator::new(function, &capabilities).step("laying out the UARs")?;
        let profile = Profile::new(function, settings, &capabilities)
            .and_then(|profile| Ok(KBox::new(profile, GFP_KERNEL)?))
            .step("sizing the tables")?;
        let mtt = MttAllocator::new(&profile).step("sizing the tables")?;
        let pools = Pools::new(&capabilities, &profile).step("sizing the tables")?;

        let auxiliary_memory =
            lend_auxiliary(&channel, &profile).step("lending auxiliary memory")?;
        let icm = Icm::new(&channel, &profile).step("mapping context memory")?;
        let open = channel
            .execute_guarded(hca::init(&profile.hca_setup(&capabilities)), hca::close())
            .step("opening the adapter")?;

        let eq_numbers =
            eq_numbers(&channel, &capabilities, &profile).step("counting event queues")?;
        let clock_khz = query_clock(&channel, &capabilities).step("reading the clock")?;
        let adapter = channel
            .execute_boxed(firmware::query_adapter())
            .step("querying the board")?;
        let secure_host = configure_mad_demux(&channel, &capabilities).step("routing MADs")?;

        let hca = Self {
            limits: Limits::new(&capabilities, &profile),
            firmware,
            adapter,
            capabilities,
            profile,
            ports,
            eq_numbers,
            secure_host,
            clock_khz: Atomic::new(clock_khz),
            pools,
            mtt,
            uars,
            _open: open,
            icm,
            _auxiliary_memory: auxiliary_memory,
            _firmware_area: firmware_area,
            channel,
        };
        Arc::new(hca, GFP_KERNEL).step("opening the adapter")
    }

    /// The frequency of the timestamp clock: zero if there is none.
    pub(super) fn clock_khz(&self) -> u32 {
        self.clock_khz.load(Relaxed)
    }

    /// Firmware may retune the clock when a port opens.
    pub(super) fn reread_clock(&self) {
        if let Ok(khz) = query_clock(&self.channel, &self.capabilities) {
            self.clock_khz.store(khz, Relaxed);
        }
    }
}

fn query_firmware(channel: &Channel) -> Outcome<KBox<FirmwareInfo>> {
    let info = channel.execute_boxed(firmware::query())?;
    if info.command_interface() != COMMAND_INTERFACE {
        return Err(failure!(
            ENODEV,
            "firmware {} has command interface {} and this driver needs {}; \
             update the firmware, or use mlx4_core",
            info.version(),
            info.command_interface(),
            COMMAND_INTERFACE
        ));
    }
    plausible(
        "log2 of the outstanding commands",
        info.log_max_commands(),
        0..=15,
    )?;
    Ok(info)
}

/// Lends `pages` of the card's pages, a number that firmware chose.
fn lend(channel: &Arc<Channel>, purpose: Purpose, pages: u64) -> Outcome<Loan> {
    let half_of_ram = host::ram_pages() << (PAGE_SHIFT as u32 - HW_PAGE_SHIFT) >> 1;
    plausible("the pages that it needs", pages, 1..=half_of_ram)?;
    Loan::new(channel, purpose, (pages as usize) << HW_PAGE_SHIFT)
}

fn run_firmware(channel: &Arc<Channel>, info: &FirmwareInfo) -> Outcome<Loan> {
    let area = lend(channel, Purpose::FirmwareArea, info.area_pages().into())?;
    channel.execute(firmware::run())?;
    match channel.execute(firmware::use_small_pages()) {
        Err(failure) if channel.is_dead() => return Err(failure),
        // Then the flash's setting stands, and the capabilities say whether it will do.
        Err(failure) => dev_warn!(
            channel.function(),
            "cannot set the page size: {}\n",
            failure
        ),
        Ok(()) => {}
    }
    Ok(area)
}

fn query_capabilities(channel: &Channel) -> Outcome<KBox<Capabilities>> {
    let capabilities = channel.execute_boxed(capabilities::query())?;
    limits::check(&capabilities)?;
    Ok(capabilities)
}

fn lend_auxiliary(channel: &Arc<Channel>, profile: &Profile) -> Outcome<Loan> {
    let pages = channel.execute(firmware::set_icm_size(profile.icm_size))?;
    lend(channel, Purpose::Auxiliary, pages)
}

fn eq_numbers(
    channel: &Channel,
    capabilities: &Capabilities,
    profile: &Profile,
) -> Outcome<Range<u32>> {
    let (first, end) = if capabilities.system_eqs() == 0 {
        // A queue whose doorbell lies in a reserved UAR is of no use.
        let first = first_eq_after(capabilities.reserved_uars().into());
        (
            first.max(1 << capabilities.log_reserved_eqs()),
            1 << profile.log_eqs,
        )
    } else {
        let share = channel.execute(capabilities::query_function())?;
        (share.reserved_eqs().into(), share.max_eqs().into())
    };
    let numbers = first..first_eq_after(EQ_DOORBELL_UARS).min(end);
    if numbers.len() < 2 {
        return Err(failure!(
            ENODEV,
            "firmware keeps {first} of {end}, and the driver needs 2"
        ));
    }
    Ok(numbers)
}

fn query_clock(channel: &Channel, capabilities: &Capabilities) -> Outcome<u32> {
    if !capabilities.timestamps() {
        return Ok(0);
    }
    Ok(u32::from(channel.execute(hca::query())?.clock_megahertz()) * 1000)
}

/// Lets firmware answer the packets that it asks for. Returns whether the host is a secure one.
fn configure_mad_demux(channel: &Channel, capabilities: &Capabilities) -> Outcome<bool> {
    if !capabilities.mad_demux() {
        return Ok(false);
    }
    let demux = channel.execute_boxed(hca::query_mad_demux())?;
    channel.execute(hca::configure_mad_demux(&demux))?;
    Ok(demux.is_secure_host())
}
