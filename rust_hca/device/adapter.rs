// SPDX-License-Identifier: GPL-2.0

//! Takes a chip as far as INIT_HCA: its firmware runs, and its tables are set up.

use super::{
    chip::Ownership,
    clock::Clock,
    commands::{Commands, Undo},
    failure::{failure, plausible, Outcome, Step},
    port::PortSurvey,
    resources::{
        check_capabilities, spare_bytes, Allocators, Limits, Loan, MappedIcm, Profile, UarAllocator,
    },
    settings::Settings,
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
use kernel::{page::PAGE_SHIFT, prelude::*, sync::Arc};

/// What is read or decided at bring-up, and never again.
pub(super) struct Facts {
    pub(super) firmware: KBox<FirmwareInfo>,
    pub(super) board: KBox<AdapterInfo>,
    pub(super) capabilities: KBox<Capabilities>,
    pub(super) profile: KBox<Profile>,
    pub(super) limits: Limits,
    /// The event queues that the driver may use.
    pub(super) eq_numbers: Range<u32>,
    /// Firmware answers the subnet manager itself, so the driver sees none of its changes.
    pub(super) secure_host: bool,
}

/// An open adapter. Dropping it takes back all that was lent, and gives the chip up.
pub(super) struct Adapter {
    pub(super) facts: Arc<Facts>,
    pub(super) clock: Arc<Clock>,
    pub(super) allocators: Arc<Allocators>,
    pub(super) commands: Arc<Commands>,

    // In the order of teardown.
    _open: Undo,
    _icm: MappedIcm,
    _auxiliary_memory: Loan,
    _firmware_area: Loan,
    _ownership: Ownership,
}

impl Adapter {
    /// Also returns what the ports are.
    pub(super) fn open(
        function: &Function,
        settings: &Settings,
        after_reset: &dyn Fn(),
    ) -> Outcome<(Self, PortSurvey)> {
        let ownership = Ownership::acquire(function)?;
        after_reset();
        let chip = ownership.chip();
        let commands = Commands::new(chip).step("allocating mailboxes")?;
        let firmware = query_firmware(&commands).step("querying the firmware")?;
        let firmware_area = run_firmware(&commands, &firmware).step("starting the firmware")?;

        let capabilities = query_capabilities(&commands).step("reading the capabilities")?;
        let ports = PortSurvey::take(&commands, &capabilities, &settings.ports)
            .step("querying the ports")?;
        let uars = UarAllocator::new(chip, &capabilities).step("laying out the UARs")?;
        let profile = Profile::new(function, settings, &capabilities)
            .and_then(|profile| Ok(KBox::new(profile, GFP_KERNEL)?))
            .step("sizing the tables")?;
        if settings.debug {
            log_decisions(function, &firmware, &capabilities, &profile);
        }

        let auxiliary_memory =
            lend_auxiliary(&commands, &profile).step("lending auxiliary memory")?;
        let icm = MappedIcm::new(&commands, &profile).step("mapping context memory")?;
        let allocators =
            Allocators::new(chip, &capabilities, &profile, &icm, uars).step("sizing the tables")?;
        let open = open_hca(&commands, &profile, &capabilities).step("opening the adapter")?;

        let eq_numbers =
            eq_numbers(&commands, &capabilities, &profile).step("counting event queues")?;
        let clock = Clock::new(&commands, &firmware, &capabilities)?;
        let board = commands
            .execute_boxed(firmware::query_adapter())
            .step("querying the board")?;
        let secure_host = configure_mad_demux(&commands, &capabilities).step("routing MADs")?;

        let facts = Facts {
            limits: Limits::new(&capabilities, &profile),
            firmware,
            board,
            capabilities,
            profile,
            eq_numbers,
            secure_host,
        };
        let adapter = Self {
            facts: Arc::new(facts, GFP_KERNEL).step("allocating memory")?,
            clock,
            allocators,
            commands,
            _open: open,
            _icm: icm,
            _auxiliary_memory: auxiliary_memory,
            _firmware_area: firmware_area,
            _ownership: ownership,
        };
        Ok((adapter, ports))
    }
}

fn query_firmware(commands: &Commands) -> Outcome<KBox<FirmwareInfo>> {
    let info = commands.execute_boxed(firmware::query())?;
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

/// In the card's pages.
fn half_of_ram() -> u64 {
    host::ram_pages() << (PAGE_SHIFT as u32 - HW_PAGE_SHIFT) >> 1
}

/// Lends `pages` of the card's pages, a number that firmware chose.
fn lend(commands: &Arc<Commands>, purpose: Purpose, pages: u64) -> Outcome<Loan> {
    plausible("the pages that it needs", pages, 1..=half_of_ram())?;
    Loan::new(commands, purpose, (pages as usize) << HW_PAGE_SHIFT)
}

fn run_firmware(commands: &Arc<Commands>, info: &FirmwareInfo) -> Outcome<Loan> {
    let area = lend(commands, Purpose::FirmwareArea, info.area_pages().into())?;
    commands.execute(firmware::run())?;
    match commands.execute(firmware::use_small_pages()) {
        Err(failure) if commands.chip().is_dead() => return Err(failure),
        // Then the flash's setting stands, and the capabilities say whether it will do.
        Err(failure) => dev_warn!(
            commands.chip().pci(),
            "cannot set the page size: {}\n",
            failure
        ),
        Ok(()) => {}
    }
    Ok(area)
}

fn query_capabilities(commands: &Commands) -> Outcome<KBox<Capabilities>> {
    let capabilities = commands.execute_boxed(capabilities::query())?;
    check_capabilities(&capabilities)?;
    Ok(capabilities)
}

fn log_decisions(function: &Function, info: &FirmwareInfo, caps: &Capabilities, profile: &Profile) {
    dev_info!(
        function,
        "firmware {} takes {} pages and 2^{} commands at once\n",
        info.version(),
        info.area_pages(),
        info.log_max_commands()
    );
    dev_info!(
        function,
        "the card holds 2^{} QPs, 2^{} CQs, 2^{} SRQs, 2^{} MPTs and {} MiB of ICM\n",
        caps.log_max_qps(),
        caps.log_max_cqs(),
        caps.log_max_srqs(),
        caps.log_max_mpts(),
        caps.max_icm_size() >> 20
    );
    profile.log_tables(function);
}

fn lend_auxiliary(commands: &Arc<Commands>, profile: &Profile) -> Outcome<Loan> {
    let pages = commands.execute(firmware::set_icm_size(profile.icm_size))?;
    let spare_pages = (spare_bytes() >> HW_PAGE_SHIFT) as u64;
    if (spare_pages + 1..=half_of_ram()).contains(&pages) {
        return Err(failure!(
            ENOMEM,
            "the tables need {pages} pages, and the host can spare {spare_pages}; lower \
             log_num_qp, log_num_cq, log_num_srq, log_num_mpt, log_num_mtt or log_mtts_per_seg"
        ));
    }
    lend(commands, Purpose::Auxiliary, pages)
}

fn open_hca(
    commands: &Arc<Commands>,
    profile: &Profile,
    capabilities: &Capabilities,
) -> Outcome<Undo> {
    commands.execute_guarded(hca::init(&profile.hca_setup(capabilities)?), hca::close())
}

fn eq_numbers(
    commands: &Commands,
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
        let share = commands.execute(capabilities::query_function())?;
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

/// Lets firmware answer the packets that it asks for. Returns whether the host is a secure one.
fn configure_mad_demux(commands: &Commands, capabilities: &Capabilities) -> Outcome<bool> {
    if !capabilities.mad_demux() {
        return Ok(false);
    }
    let demux = commands.execute_boxed(hca::query_mad_demux())?;
    commands.execute(hca::configure_mad_demux(&demux))?;
    Ok(demux.is_secure_host())
}
