// SPDX-License-Identifier: GPL-2.0

//! The card's limits: read once, checked once, and safe to compute with from then on.

use super::{
    numbers::ObjectKind,
    profile::{Profile, LOG_READS_PER_QP},
};
use crate::{
    device::failure::{plausible, Outcome},
    hw::{
        capabilities::Capabilities, hca::MTT_ENTRY_SIZE, multicast::GroupEntry, port::MAX_PORTS,
        wqe::Data,
    },
};
use kernel::page::PAGE_SHIFT;

/// Object counts are those that can be in use at once. Queue depths include any spare entries.
pub(crate) struct Limits {
    /// The size of the QP table, whose index is the low bits of a QP number.
    pub(crate) qp_table_size: u32,
    pub(crate) max_qps: u32,
    pub(crate) max_cqs: u32,
    pub(crate) max_srqs: u32,
    pub(crate) max_mpts: u32,
    pub(crate) max_pds: u32,
    pub(crate) max_wqes: u32,
    pub(crate) max_srq_wqes: u32,
    pub(crate) max_cqes: u32,
    pub(crate) max_send_sges: u32,
    pub(crate) max_recv_sges: u32,
    pub(crate) max_send_wqe_size: u32,
    pub(crate) max_initiator_depth: u32,
    pub(crate) max_responder_depth: u32,
    pub(crate) max_message_size: u32,
    /// Zero without segmentation offload.
    pub(crate) max_gso_size: u32,
    pub(crate) min_page_size: u32,
    pub(crate) cqe_size: u32,
    pub(crate) multicast_groups: u32,
    pub(crate) qps_per_group: u32,
}

/// Checks every number that is later shifted by, divided by or subtracted from.
pub(in crate::device) fn check_capabilities(caps: &Capabilities) -> Outcome {
    let mtt_entry = MTT_ENTRY_SIZE as u64;
    plausible("the number of ports", caps.ports(), 1..=MAX_PORTS.into())?;
    plausible(
        "log2 of the smallest page",
        caps.log_min_page_size(),
        0..=PAGE_SHIFT as u64,
    )?;
    plausible(
        "log2 of the UAR megabytes",
        caps.log_uar_megabytes(),
        0..=11,
    )?;
    plausible("log2 of the PDs", caps.log_max_pds(), 5..=24)?;
    plausible("log2 of the QP depth", caps.log_max_wqes(), 7..=16)?;
    plausible("log2 of the SRQ depth", caps.log_max_srq_wqes(), 1..=16)?;
    plausible("log2 of the CQ depth", caps.log_max_cqes(), 1..=24)?;
    plausible(
        "log2 of the reads per QP",
        caps.log_max_initiator_depth(),
        0..=7,
    )?;
    plausible("the send scatter entries", caps.max_send_sges(), 2..=255)?;
    plausible("the receive scatter entries", caps.max_recv_sges(), 2..=255)?;
    plausible(
        "the send descriptor size",
        caps.max_send_wqe_size(),
        256..=4096,
    )?;
    plausible(
        "the receive descriptor size",
        caps.max_recv_wqe_size(),
        64..=4096,
    )?;
    plausible("the RDMARC entry size", caps.rdmarc_entry_size(), 1..=1024)?;
    plausible(
        "the MTT entry size",
        caps.mtt_entry_size(),
        mtt_entry..=mtt_entry,
    )?;
    if caps.blueflame() {
        plausible(
            "log2 of a BlueFlame register",
            caps.log_blueflame_register_size(),
            7..=12,
        )?;
    }
    Ok(())
}

impl Limits {
    /// `caps` has passed [`check_capabilities`].
    pub(in crate::device) fn new(caps: &Capabilities, profile: &Profile) -> Self {
        let usable = |kind: ObjectKind| kind.numbering(caps, profile).capacity();
        Self {
            qp_table_size: 1 << profile.log_qps,
            max_qps: usable(ObjectKind::Qp),
            max_cqs: usable(ObjectKind::Cq),
            max_srqs: usable(ObjectKind::Srq),
            max_mpts: usable(ObjectKind::Mpt),
            max_pds: usable(ObjectKind::Pd),
            max_wqes: 1 << caps.log_max_wqes(),
            max_srq_wqes: 1 << caps.log_max_srq_wqes(),
            max_cqes: 1 << caps.log_max_cqes(),
            max_send_sges: caps.max_send_sges().into(),
            max_recv_sges: u32::from(caps.max_recv_sges())
                .min(u32::from(caps.max_recv_wqe_size()) / Data::SIZE as u32),
            max_send_wqe_size: caps.max_send_wqe_size().into(),
            max_initiator_depth: 1 << caps.log_max_initiator_depth(),
            max_responder_depth: 1 << LOG_READS_PER_QP,
            max_message_size: 1 << caps.log_max_message_size(),
            max_gso_size: match caps.log_max_gso_size() {
                0 => 0,
                log_size => 1 << log_size,
            },
            min_page_size: 1 << caps.log_min_page_size(),
            cqe_size: profile.cqe_format.stride() as u32,
            multicast_groups: 1 << profile.log_multicast_entries,
            qps_per_group: match profile.steering.has_rules() {
                true => caps.qps_per_rule().into(),
                false => GroupEntry::capacity(profile.multicast_entry_size) as u32,
            },
        }
    }
}
