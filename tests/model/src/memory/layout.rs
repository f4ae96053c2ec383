// SPDX-License-Identifier: MIT OR Apache-2.0

//! Where INIT_HCA puts each table in ICM, and the options that it sets.

use super::steering::{self, ManagedSteering};
use crate::bytes::Fields;
use crate::command::{Failure, Status};
use crate::profile::{self, Profile};
use crate::ranges::span;
use crate::violation::Checked;
use rangemap::RangeMap;
use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Table {
    Qp,
    AltPath,
    Aux,
    Rdmarc,
    QpCmpt,
    Srq,
    SrqCmpt,
    Cq,
    CqCmpt,
    Eq,
    EqCmpt,
    Mpt,
    Mtt,
    Multicast,
}

impl Table {
    /// The entry size that QUERY_DEV_CAP reports.
    pub fn unit_size(self) -> u16 {
        match self {
            Self::Qp => 256,
            Self::Srq | Self::Cq | Self::Eq => 128,
            Self::Rdmarc => 32,
            Self::Mtt => 8,
            Self::Aux | Self::Multicast => 1,
            _ => 64,
        }
    }

    /// The table that names the objects whose state this table holds.
    pub fn primary(self) -> Self {
        match self {
            Self::AltPath | Self::Aux | Self::Rdmarc | Self::QpCmpt => Self::Qp,
            Self::SrqCmpt => Self::Srq,
            Self::CqCmpt => Self::Cq,
            Self::EqCmpt => Self::Eq,
            other => other,
        }
    }

    /// How many entries at the start belong to firmware, by QUERY_DEV_CAP.
    fn reserved(self, profile: &Profile) -> u32 {
        match self.primary() {
            Self::Qp => profile::RESERVED_QPS,
            Self::Srq => profile::RESERVED_SRQS,
            Self::Cq => profile::RESERVED_CQS,
            Self::Eq => profile.first_usable_eq(),
            Self::Mpt => profile.reserved_mpts,
            Self::Mtt => profile.reserved_mtts,
            _ => 0,
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Placement {
    base: u64,
    pub entry_size: u64,
    pub entries: u64,
    /// How many entries at the start belong to firmware.
    pub reserved: u64,
}

impl Placement {
    /// The ICM addresses of some entries.
    pub fn addresses(&self, entries: Range<u64>) -> Range<u64> {
        let address = |entry: u64| {
            self.base
                .saturating_add(entry.saturating_mul(self.entry_size))
        };
        address(entries.start)..address(entries.end)
    }

    /// The entries that lie, at least in part, at some ICM addresses.
    pub fn entries_at(&self, addresses: &Range<u64>) -> Range<u64> {
        let first = addresses.start.saturating_sub(self.base) / self.entry_size;
        let end = addresses
            .end
            .saturating_sub(self.base)
            .div_ceil(self.entry_size);
        first.min(self.entries)..end.min(self.entries)
    }
}

/// Where the 32 bytes of an EQE or a CQE lie in its ring.
#[derive(Clone, Copy, Default)]
pub struct EntryFormat {
    pub stride: u64,
    pub offset: u64,
}

impl EntryFormat {
    /// A 64-byte entry has its content last, and one with a cache line's stride has it first.
    fn new(is_large: bool, log_stride: u32) -> Self {
        match (is_large, log_stride) {
            (true, 0) => Self {
                stride: 64,
                offset: 32,
            },
            _ => Self {
                stride: 32 << log_stride,
                offset: 0,
            },
        }
    }
}

#[derive(Default)]
pub struct Layout {
    pub mailbox: Vec<u8>,
    pub tables: BTreeMap<Table, Placement>,
    pub eqe: EntryFormat,
    pub cqe: EntryFormat,
    /// The EQs are a share of the system's, and QUERY_FUNC has the limits.
    pub system_eqs: bool,
    pub log_multicast_hash: u8,
    pub checks_av_port: bool,
    pub checks_ipoib_checksums: bool,
    pub big_endian_host: bool,
    pub windows_enabled: bool,
    pub qos_enabled: bool,
    /// The multicast table steers all Ethernet frames, unicast too.
    pub b0_steering: bool,
    /// Firmware keeps rules in the multicast table's place.
    pub managed_steering: Option<ManagedSteering>,
}

/// The UARs that hold EQ doorbells, four each.
pub const EQ_DOORBELL_UARS: u32 = 128;
/// Each kind of object has a quarter of the cMPT table.
const CMPT_QUARTER: u64 = 64 << 24;

fn log_field(
    inbox: &[u8],
    offset: usize,
    what: &str,
    limits: std::ops::RangeInclusive<u8>,
) -> Checked<u8> {
    let log = inbox.byte(offset) & 0x1f;
    require!(
        limits.contains(&log),
        BadParameter,
        "log2 of {what} is {log}, outside {limits:?}"
    );
    Ok(log)
}

impl Layout {
    pub fn parse(inbox: &[u8], profile: &Profile, icm_size: u64) -> Result<Self, Failure> {
        const QOS: u32 = 1 << 2;
        const MANAGED_STEERING: u32 = 1 << 6;
        let (flags, large) = (inbox.be32(0x14), inbox.be32(0x58));
        require!(
            inbox.byte(0) == 2,
            BadParameter,
            "version {}",
            inbox.byte(0)
        );
        require!(
            large & (3 << 29) == 0 || profile.large_entries,
            BadParameter,
            "this card has no 64-byte entries"
        );
        // `mlx4_INIT_HCA` asks for it only where firmware has ETS.
        require!(
            flags & QOS == 0 || profile.late_firmware,
            BadParameter,
            "this card has no enhanced QoS"
        );
        let b0_steering = inbox.byte(0xd8) & (1 << 3) != 0;
        require!(
            !b0_steering || profile.ethernet.b0_steering,
            BadParameter,
            "this card has no B0 steering"
        );
        let strides = large & 0x33;
        require!(
            strides == 0 || profile.late_firmware,
            BadParameter,
            "this card has no entry strides"
        );
        log_field(inbox, 0x12a, "the UARs", 8..=profile.log_uars)?;
        // UAR pages above 4 KiB are not modelled.
        if inbox.byte(0x12b) != 0 {
            return Err(Status::BadParameter.into());
        }

        let managed_steering = (flags & MANAGED_STEERING != 0)
            .then(|| ManagedSteering::parse(inbox, profile))
            .transpose()?;
        let log_groups = match managed_steering {
            Some(_) => log_field(inbox, steering::PARAMETERS + 0x1b, "the rules", 1..=17)?,
            None => log_field(inbox, 0xdb, "the multicast table", 1..=16)?,
        };
        let mut layout = Self {
            mailbox: inbox.array::<0x200>(0).to_vec(),
            tables: BTreeMap::new(),
            eqe: EntryFormat::new(large & (1 << 29) != 0, (strides >> 4) & 3),
            cqe: EntryFormat::new(large & (1 << 30) != 0, strides & 3),
            system_eqs: profile.late_firmware && inbox.byte(0x87) & 0x1f == 0x1f,
            log_multicast_hash: log_field(inbox, 0xd7, "the multicast hash", 0..=log_groups)?,
            checks_av_port: flags & 1 != 0,
            big_endian_host: flags & 2 != 0,
            checks_ipoib_checksums: flags & 8 != 0,
            qos_enabled: flags & QOS != 0,
            b0_steering,
            managed_steering,
            windows_enabled: inbox.byte(0xf8) & 0x80 != 0,
        };
        layout.place_tables(inbox, profile, log_groups)?;
        layout.check_placement(inbox.be64(0x108), icm_size)?;
        Ok(layout)
    }

    fn place_tables(&mut self, inbox: &[u8], profile: &Profile, log_groups: u8) -> Checked {
        let any = 0..=profile::LOG_MAX_OBJECTS;
        let qps = log_field(inbox, 0x37, "the QPs", 0..=profile.log_max_qps)?;
        let srqs = log_field(inbox, 0x4f, "the SRQs", any.clone())?;
        let cqs = log_field(inbox, 0x57, "the CQs", any.clone())?;
        let eqs = if self.system_eqs {
            let count = inbox.be16(0x8a) & 0xfff;
            require!(
                count == profile::SYSTEM_EQS,
                BadParameter,
                "{count} system EQs, and firmware has {}",
                profile::SYSTEM_EQS
            );
            count.ilog2() as u8
        } else {
            log_field(inbox, 0x87, "the EQs", 0..=profile::LOG_MAX_EQS)?
        };
        let mpts = log_field(inbox, 0xfb, "the MPTs", any)?;
        let reads = log_field(inbox, 0x97, "the reads per QP", 0..=7)?;
        // An entry of the rules has room for all the QPs that may share it.
        let (groups, smallest) = match self.managed_steering {
            Some(_) => (steering::PARAMETERS, 9),
            None => (0xc0, 6),
        };
        let group_size = log_field(inbox, groups + 0x13, "a multicast entry", smallest..=12)?;

        // The low bits of a base hold the table's size.
        let base = |offset| inbox.be64(offset) & !0x1f;
        let cmpt = |quarter: u64| base(0x108).saturating_add(quarter * CMPT_QUARTER);
        for (table, base, log_entries, log_units) in [
            (Table::Qp, base(0x30), qps, 0),
            (Table::AltPath, base(0x60), qps, 0),
            (Table::Aux, base(0x70), qps, 0),
            (Table::Rdmarc, base(0x90), qps, reads),
            (Table::QpCmpt, cmpt(0), qps, 0),
            (Table::Srq, base(0x48), srqs, 0),
            (Table::SrqCmpt, cmpt(1), srqs, 0),
            (Table::Cq, base(0x50), cqs, 0),
            (Table::CqCmpt, cmpt(2), cqs, 0),
            (Table::Eq, base(0x80), eqs, 0),
            (Table::EqCmpt, cmpt(3), eqs, 0),
            (Table::Mpt, base(0xf0), mpts, 0),
            (Table::Multicast, base(groups), log_groups, group_size),
            (Table::Mtt, base(0x100), 9, 0),
        ] {
            let entries = 1 << log_entries;
            let reserved = match table.primary() {
                Table::Eq if self.system_eqs => profile::FUNCTION_EQS.start,
                Table::Multicast if self.managed_steering.is_some() => 1 << log_groups,
                _ => table.reserved(profile),
            }
            .into();
            require!(
                entries >= reserved,
                BadParameter,
                "the {table:?} table is smaller than its reserved part"
            );
            let entry_size = u64::from(table.unit_size()) << log_units;
            self.tables.insert(
                table,
                Placement {
                    base,
                    entry_size,
                    entries,
                    reserved,
                },
            );
        }
        Ok(())
    }

    fn check_placement(&mut self, cmpt_base: u64, icm_size: u64) -> Checked {
        require!(
            cmpt_base % (4 * CMPT_QUARTER) == 0,
            BadParameter,
            "the cMPT table is not aligned to its size"
        );
        let mut taken = RangeMap::new();
        for (table, placement) in &self.tables {
            let size = placement.entries * placement.entry_size;
            let range = span(placement.base, size);
            // The C driver plans for 128 EQs, and maps all system EQs from there.
            let planned = match table {
                Table::Eq if self.system_eqs => 128 * placement.entry_size,
                _ => size,
            };
            require!(
                placement.base % planned == 0,
                BadParameter,
                "the {table:?} table is not aligned to its size"
            );
            require!(
                placement.base.saturating_add(planned) <= icm_size,
                BadParameter,
                "the {table:?} table ends beyond the ICM size"
            );
            if let Some((_, other)) = taken.overlapping(&range).next() {
                return Err(violation!(
                    IcmOverlap,
                    "the {table:?} and {other:?} tables overlap"
                ));
            }
            taken.insert(range, *table);
        }

        // The card is not told the size of the MTT table, so it reaches to whatever comes next.
        let start = self.table(Table::Mtt).base;
        let later = self
            .tables
            .values()
            .map(|placement| placement.base)
            .filter(|base| *base > start);
        let end = later.min().unwrap_or(icm_size);
        self.tables
            .entry(Table::Mtt)
            .and_modify(|mtt| mtt.entries = (end - start) / mtt.entry_size);
        Ok(())
    }

    pub fn table(&self, table: Table) -> Placement {
        self.tables.get(&table).copied().unwrap_or_default()
    }

    /// QP numbers and memory keys carry extra bits above their table index.
    pub fn index(&self, table: Table, number: u32) -> u32 {
        number & (self.table(table).entries as u32).wrapping_sub(1)
    }

    /// The entries that the driver may use.
    pub fn usable(&self, table: Table) -> Range<u64> {
        let placement = self.table(table);
        match table {
            Table::Eq if self.system_eqs => placement.reserved..profile::FUNCTION_EQS.end.into(),
            _ => placement.reserved..placement.entries,
        }
    }

    /// With system EQs, the C driver gives queues any UAR that QUERY_FUNC does not reserve. Otherwise
    /// the first 128 hold only EQ doorbells.
    pub fn first_queue_uar(&self) -> u32 {
        if self.system_eqs {
            profile::FUNCTION_RESERVED_UARS
        } else {
            EQ_DOORBELL_UARS
        }
    }

    /// The ICM that must be mapped before INIT_HCA. System EQs are firmware's to share out.
    pub fn reserved_ranges(&self) -> impl Iterator<Item = (Table, Range<u64>)> + '_ {
        self.tables.iter().map(|(table, placement)| {
            let end = match table.primary() {
                Table::Eq if self.system_eqs => placement.entries,
                _ => placement.reserved,
            };
            (*table, placement.addresses(0..end))
        })
    }
}
