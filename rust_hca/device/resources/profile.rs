// SPDX-License-Identifier: GPL-2.0

//! The resource profile: how large each of the card's tables is, and where in ICM it lies.
//!
//! ICM (InfiniHost context memory) is the card's own address space, which host memory backs.

use super::{bookkeeping::sizing::MttGeometry, steering_mode::SteeringMode};
use crate::{
    device::{
        failure::{failure, Outcome},
        settings::Settings,
    },
    hw::{
        capabilities::Capabilities,
        entry_format::EntryFormat,
        hca::{HcaSetup, LOG_CMPTS_PER_PART, MTT_ENTRY_SIZE, SPECIAL_QP_BLOCK},
        layout::Fit,
        registers::HW_PAGE_SHIFT,
    },
    kernel_ext::{host, pci::Function},
};
use kernel::{page::PAGE_SIZE, prelude::*};

/// RDMA reads and atomics that one QP serves at once.
pub(super) const LOG_READS_PER_QP: u32 = 4;
/// The top bit of a QP number marks XRC.
pub(super) const QP_NUMBER_BITS: u32 = 23;
/// Every region takes a segment, however small it is.
const LOG_MIN_AUTOMATIC_SEGMENTS: u32 = 20;
const LOG_MULTICAST_ENTRIES: u32 = 13;
#[doc(alias = "MLX4_FS_NUM_MCG")]
const LOG_RULE_ENTRIES: u32 = 17;
const LOG_MAX_EQS: u32 = 7;
/// Firmware keeps contexts for this many event queues, however few the driver may use.
const PHYSICAL_EQS: u32 = 1024;
/// What Ethernet steering keeps after the reserved QPs, unless firmware names a range.
const STEERING_QPS: u32 = 256;
/// The size of every table in a kdump kernel.
const LOG_KDUMP_OBJECTS: u32 = 10;

/// The card's tables, in the order in which they are mapped.
#[derive(Clone, Copy)]
pub(super) enum Table {
    QpControl,
    SrqControl,
    CqControl,
    EqControl,
    Eq,
    Mtt,
    Mpt,
    Qp,
    QpAuxiliary,
    AlternatePath,
    ResponderReads,
    Cq,
    Srq,
    Multicast,
}

pub(super) const TABLE_COUNT: usize = Table::Multicast as usize + 1;

/// Where a table lies.
#[derive(Clone, Copy)]
pub(super) struct Placement {
    pub(super) name: &'static str,
    pub(super) base: u64,
    pub(super) entry_size: u32,
    pub(super) entries: u32,
    /// The leading entries that stay mapped, because firmware uses them.
    pub(super) resident: u32,
}

impl Placement {
    pub(super) fn size(&self) -> u64 {
        u64::from(self.entries) * u64::from(self.entry_size)
    }
}

pub(in crate::device) struct Profile {
    pub(super) log_qps: u32,
    pub(super) log_srqs: u32,
    pub(in crate::device) log_cqs: u32,
    pub(super) log_mpts: u32,
    pub(in crate::device) log_eqs: u32,
    pub(in crate::device) log_multicast_entries: u32,
    pub(in crate::device) multicast_entry_size: usize,
    pub(in crate::device) steering: SteeringMode,
    pub(in crate::device) cqe_format: EntryFormat,
    pub(in crate::device) eqe_format: EntryFormat,
    qos: bool,
    pub(super) mtt: MttGeometry,
    pub(super) reserved_mtt_segments: u32,
    pub(in crate::device) special_qp_base: u32,
    pub(super) tables: [Placement; TABLE_COUNT],
    pub(in crate::device) icm_size: u64,
}

/// Fits the table size that `parameter` asks for between the reserved entries and the card's limit.
fn fit(
    function: &Function,
    parameter: &str,
    wanted: u32,
    most: u32,
    reserved: u32,
) -> Outcome<u32> {
    let log_size = wanted.min(most);
    if 1 << log_size <= reserved {
        return Err(failure!(
            EINVAL,
            "{parameter}={wanted} leaves nothing free: the card holds 2^{most} and keeps {reserved}"
        ));
    }
    if log_size < wanted {
        dev_warn!(
            function,
            "{parameter}={wanted} is more than the card holds, using {log_size}\n"
        );
    }
    Ok(log_size)
}

/// The special QPs lie above all that firmware and Ethernet steering keep.
fn special_qp_base(capabilities: &Capabilities) -> u32 {
    let kept = match capabilities.steering_qps() {
        Some(numbers) => numbers.end,
        None => (1 << capabilities.log_reserved_qps()) + STEERING_QPS,
    };
    (kept + 1).next_power_of_two()
}

fn mtt_geometry(function: &Function, settings: &Settings, ceiling: u32) -> MttGeometry {
    let per_segment = settings.log_mtts_per_seg;
    let Some(wanted) = settings.log_num_mtt else {
        let floor = LOG_MIN_AUTOMATIC_SEGMENTS.min(ceiling);
        return MttGeometry::for_ram(host::ram_pages(), floor, per_segment);
    };
    let geometry = MttGeometry::fixed(wanted, per_segment);
    if geometry.log_segments < wanted {
        dev_warn!(
            function,
            "log_num_mtt={} with log_mtts_per_seg={} is more than the card holds, using {}\n",
            wanted,
            per_segment,
            geometry.log_segments
        );
    }
    geometry
}

impl Profile {
    pub(in crate::device) fn new(
        function: &Function,
        settings: &Settings,
        caps: &Capabilities,
    ) -> Outcome<Self> {
        let ceiling = if host::is_kdump_kernel() {
            dev_info!(function, "using a small profile in the kdump kernel\n");
            LOG_KDUMP_OBJECTS
        } else {
            u32::MAX
        };
        let sized = |parameter, wanted: u32, most: u8, reserved: u32| {
            let wanted = wanted.min(ceiling.max(reserved.ilog2() + 1));
            fit(function, parameter, wanted, most.into(), reserved)
        };

        let reserved_qps = 1 << caps.log_reserved_qps();
        let reserved_srqs = 1 << caps.log_reserved_srqs();
        let reserved_cqs = 1 << caps.log_reserved_cqs();
        let reserved_mpts = 1 << caps.log_reserved_mpts();
        let special_qp_base = special_qp_base(caps);
        let most_qps = caps.log_max_qps().min(QP_NUMBER_BITS as u8);
        let first_qp = special_qp_base + SPECIAL_QP_BLOCK;

        let log_qps = sized("log_num_qp", settings.log_num_qp, most_qps, first_qp)?;
        let log_srqs = sized(
            "log_num_srq",
            settings.log_num_srq,
            caps.log_max_srqs(),
            reserved_srqs,
        )?;
        let log_cqs = sized(
            "log_num_cq",
            settings.log_num_cq,
            caps.log_max_cqs(),
            reserved_cqs,
        )?;
        let log_mpts = sized(
            "log_num_mpt",
            settings.log_num_mpt,
            caps.log_max_mpts(),
            reserved_mpts,
        )?;
        let (steering, multicast_entry_size) =
            SteeringMode::choose(function, settings.steering, caps);
        let log_multicast_entries = match steering.has_rules() {
            true => LOG_RULE_ENTRIES.min(ceiling),
            false => LOG_MULTICAST_ENTRIES.min(ceiling),
        };

        let mtt = mtt_geometry(function, settings, ceiling);
        let line_entries = host::dma_cache_alignment() / MTT_ENTRY_SIZE as u32;
        let reserved_mtt_segments =
            mtt.reserved_segments(1 << caps.log_reserved_mtts(), line_entries);
        if reserved_mtt_segments >= 1 << mtt.log_segments {
            return Err(failure!(
                EINVAL,
                "firmware keeps all of the translation table; raise log_num_mtt or log_mtts_per_seg"
            ));
        }

        let eqs = match caps.system_eqs() {
            0 => PHYSICAL_EQS,
            count => count.into(),
        };
        let table = |name, entry_size: u16, entries, resident| Placement {
            name,
            base: 0,
            entry_size: entry_size.into(),
            entries,
            resident,
        };
        let per_qp = |name, entry_size| table(name, entry_size, 1 << log_qps, reserved_qps);
        let control = caps.cmpt_entry_size();
        let reserved_mtts = reserved_mtt_segments << mtt.log_segment_entries;
        let groups = 1 << log_multicast_entries;
        let (cqe_format, eqe_format) = if settings.wide_entries {
            EntryFormat::choose(caps, host::cache_line_size())
        } else {
            (EntryFormat::NARROW, EntryFormat::NARROW)
        };

        let mut profile = Self {
            log_qps,
            log_srqs,
            log_cqs,
            log_mpts,
            log_eqs: LOG_MAX_EQS.min(caps.log_max_eqs().into()),
            log_multicast_entries,
            multicast_entry_size,
            steering,
            cqe_format,
            eqe_format,
            qos: settings.qos && caps.ets(),
            mtt,
            reserved_mtt_segments,
            special_qp_base,
            // In the order of `Table`.
            tables: [
                per_qp("qp_cmpt", control),
                table("srq_cmpt", control, 1 << log_srqs, reserved_srqs),
                table("cq_cmpt", control, 1 << log_cqs, reserved_cqs),
                table("eq_cmpt", control, eqs, eqs),
                table("eqc", caps.eqc_entry_size(), eqs, eqs),
                table(
                    "mtt",
                    caps.mtt_entry_size(),
                    1 << mtt.log_entries(),
                    reserved_mtts,
                ),
                table("dmpt", caps.dmpt_entry_size(), 1 << log_mpts, reserved_mpts),
                per_qp("qpc", caps.qpc_entry_size()),
                per_qp("auxc", caps.auxc_entry_size()),
                per_qp("altc", caps.altc_entry_size()),
                per_qp("rdmarc", caps.rdmarc_entry_size() << LOG_READS_PER_QP),
                table("cqc", caps.cqc_entry_size(), 1 << log_cqs, reserved_cqs),
                table("srqc", caps.srqc_entry_size(), 1 << log_srqs, reserved_srqs),
                table("mcg", multicast_entry_size as u16, groups, groups),
            ],
            icm_size: 0,
        };
        profile.place_tables(caps)?;
        Ok(profile)
    }

    /// Gives each table a base that is aligned to its size.
    fn place_tables(&mut self, capabilities: &Capabilities) -> Outcome {
        const CONTROL: [Table; 4] = [
            Table::QpControl,
            Table::SrqControl,
            Table::CqControl,
            Table::EqControl,
        ];

        let odd = |table: &&Placement| !table.entry_size.is_power_of_two();
        if let Some(Placement {
            name, entry_size, ..
        }) = self.tables.iter().find(odd)
        {
            return Err(failure!(
                EPROTO,
                "firmware reports {} entries of {} bytes",
                name,
                entry_size
            ));
        }

        let mut end = 0;
        for part in CONTROL {
            let table = &mut self.tables[part as usize];
            table.base = end;
            end += u64::from(table.entry_size) << LOG_CMPTS_PER_PART;
        }

        // Largest first leaves no gaps. Tables of one size keep this order.
        let mut rest = [
            Table::Qp,
            Table::ResponderReads,
            Table::AlternatePath,
            Table::QpAuxiliary,
            Table::Srq,
            Table::Cq,
            Table::Mpt,
            Table::Mtt,
            Table::Multicast,
        ]
        .map(Some);
        let page = PAGE_SIZE as u64;
        let span = |table: &Placement| table.size().max(page);
        while let Some(table) = rest
            .iter_mut()
            .rev()
            .max_by_key(|table| table.map(|table| span(self.placement(table))))
            .and_then(Option::take)
        {
            let table = &mut self.tables[table as usize];
            table.base = end.next_multiple_of(span(table));
            end = table.base + span(table);
        }

        // Firmware expects only the usable event queues to be counted, though all are mapped. So
        // their table comes last, where it runs into no other.
        let eqs = &mut self.tables[Table::Eq as usize];
        let counted = (u64::from(eqs.entry_size) << self.log_eqs).max(page);
        eqs.base = end.next_multiple_of(counted);
        self.icm_size = eqs.base + counted;

        if self.icm_size > capabilities.max_icm_size() {
            return Err(failure!(
                ENOMEM,
                "the tables need {} MiB of context memory and the card has {} MiB; lower \
                 log_num_qp, log_num_cq, log_num_srq, log_num_mpt, log_num_mtt or log_mtts_per_seg",
                self.icm_size >> 20,
                capabilities.max_icm_size() >> 20
            ));
        }
        Ok(())
    }

    pub(in crate::device) fn log_tables(&self, function: &Function) {
        for table in &self.tables {
            dev_info!(
                function,
                "{}: {} entries of {} bytes at {:#x}, {} resident\n",
                table.name,
                table.entries,
                table.entry_size,
                table.base,
                table.resident
            );
        }
    }

    pub(super) fn placement(&self, table: Table) -> &Placement {
        &self.tables[table as usize]
    }

    /// The input of INIT_HCA, which also turns on each offload that the card has.
    pub(in crate::device) fn hca_setup(&self, caps: &Capabilities) -> Result<HcaSetup> {
        const DRIVER: &[u8] = b"Linux,rust_hca,0.1";

        let base = |table| self.placement(table).base;
        let log_eqs = match caps.system_eqs() {
            0 => self.log_eqs.try_into()?,
            _ => HcaSetup::SYSTEM_EQS,
        };
        let mut driver_version = [0; 0x40];
        if caps.wants_driver_version() {
            driver_version[..DRIVER.len()].copy_from_slice(DRIVER);
        }

        let mut setup = HcaSetup::default();
        setup
            .set_version(HcaSetup::VERSION)
            .set_driver_version(driver_version)
            .set_cache_line((host::cache_line_size().max(16).ilog2() - 4).fit()?)
            .set_cache_line_valid(true)
            .set_big_endian_host(cfg!(target_endian = "big"))
            .set_av_port_check(true)
            .set_ipoib_checksum(caps.ipoib_checksum())
            .set_qos(self.qos)
            .set_counters(caps.counters())
            .set_rss_ip_fragments(caps.rss_ip_fragments())
            .set_recoverable_error_events(caps.recoverable_error_events())
            .set_wide_cqes(self.cqe_format.is_wide())
            .set_wide_eqes(self.eqe_format.is_wide())
            .set_log_cqe_stride(self.cqe_format.log_stride().fit()?)
            .set_log_eqe_stride(self.eqe_format.log_stride().fit()?)
            .set_memory_windows(caps.memory_windows() || caps.type_2_windows())
            .set_log_uars(caps.log_uar_megabytes() + (20 - HW_PAGE_SHIFT as u8));
        setup
            .set_qpc_base(base(Table::Qp))
            .set_log_qps(self.log_qps.try_into()?)
            .set_srqc_base(base(Table::Srq))
            .set_log_srqs(self.log_srqs.try_into()?)
            .set_cqc_base(base(Table::Cq))
            .set_log_cqs(self.log_cqs.try_into()?)
            .set_altc_base(base(Table::AlternatePath))
            .set_auxc_base(base(Table::QpAuxiliary))
            .set_eqc_base(base(Table::Eq))
            .set_log_eqs(log_eqs)
            .set_system_eqs(caps.system_eqs())
            .set_rdmarc_base(base(Table::ResponderReads))
            .set_log_reads_per_qp(LOG_READS_PER_QP.try_into()?)
            .set_dmpt_base(base(Table::Mpt))
            .set_log_mpts(self.log_mpts.try_into()?)
            .set_mtt_base(base(Table::Mtt))
            .set_cmpt_base(base(Table::QpControl));
        self.set_up_steering(&mut setup)?;
        Ok(setup)
    }

    fn set_up_steering(&self, setup: &mut HcaSetup) -> Result {
        const TCP_AND_UDP: u8 = 0b11;
        #[doc(alias = "MLX4_FS_NUM_OF_L2_ADDR")]
        const ADDRESSES: u16 = 8;
        let base = self.placement(Table::Multicast).base;
        let log_size = self.multicast_entry_size.ilog2().try_into()?;
        let log_entries: u8 = self.log_multicast_entries.try_into()?;
        let is_static = self.steering == SteeringMode::StaticRules;
        match self.steering.has_rules() {
            true => setup
                .set_flow_steering(true)
                .set_static_rules(is_static)
                .set_rule_base(base)
                .set_log_rule_entry_size(log_size)
                .set_log_rule_entries(log_entries)
                .set_ethernet_transports(if is_static { 0 } else { TCP_AND_UDP }.fit()?)
                .set_ethernet_addresses(ADDRESSES)
                .set_ipoib_transports(TCP_AND_UDP.fit()?)
                .set_ipoib_addresses(ADDRESSES),
            false => setup
                .set_unicast_steering(self.steering == SteeringMode::Groups)
                .set_multicast_base(base)
                .set_log_multicast_entry_size(log_size)
                .set_log_multicast_entries(log_entries)
                .set_log_multicast_hash_size(log_entries - 1),
        };
        Ok(())
    }
}
