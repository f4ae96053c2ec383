// SPDX-License-Identifier: GPL-2.0

//! The device's limits and capabilities, from what was read at bring-up.

use super::{abi, cq, provider::IbDevice, qp::shape};
use crate::{
    device::queues::SrqLayout,
    hw::{mpt, wqe},
    kernel_ext::rdma::{
        device::{
            limit, DeviceAttr, DeviceCap, DeviceCaps, KernelCap, KernelCaps, ATOMIC_WITHIN_DEVICE,
            SCATTERS_FCS,
        },
        qp_attr::QpType,
        udata::UData,
        Provider,
    },
};
use kernel::prelude::*;

/// The node revision of the first ConnectX silicon, whose segmentation offload does not work.
const FIRST_SILICON: u32 = 0xa0;

/// The card cannot execute an RDMA read whose descriptor is longer than 512 bytes.
const MAX_READ_SGES: usize =
    (512 - wqe::Control::SIZE - wqe::RemoteAddress::SIZE) / wqe::Data::SIZE;

/// The bits of a completion's timestamp.
const TIMESTAMP_MASK: u64 = (1 << 48) - 1;

const RAW_PACKET_QPS: u32 = 1 << QpType::RawPacket as u32;

impl IbDevice {
    fn device_capabilities(&self) -> DeviceCaps {
        use DeviceCap::*;

        let card = self.hca.capabilities();
        let type_2 = card.type_2_windows();
        let extensions =
            card.fast_registration() && card.local_invalidate() && card.remote_invalidate();
        [
            (BadPkeyCounter, card.bad_pkey_counter()),
            (BadQkeyCounter, card.bad_qkey_counter()),
            (
                AutoPathMigration,
                card.path_migration() && !self.hca.ports().is_empty(),
            ),
            (UdPortEnforced, card.av_port_check()),
            (UdIpChecksum, card.ipoib_checksum()),
            (FlowSteering, self.has_flows()),
            (Xrc, card.xrc()),
            (MemoryManagementExtensions, extensions),
            (MemoryWindow, card.memory_windows()),
            (MemoryWindowType2A, type_2 && !card.type_2b_windows()),
            (MemoryWindowType2B, type_2 && card.type_2b_windows()),
        ]
        .into_iter()
        .filter(|(_, present)| *present)
        .fold(
            ChangePhysicalPort
                | PortActiveEvent
                | SystemImageGuid
                | RnrNakGeneration
                | RawIpChecksum,
            |all, (capability, _)| all | capability,
        )
    }

    fn kernel_capabilities(&self) -> KernelCaps {
        let card = self.hca.capabilities();
        let mut all = KernelCaps::from(KernelCap::BlockMulticastLoopback);
        if card.has_reserved_lkey() {
            all |= KernelCap::LocalDmaLkey;
        }
        if self.hca.limits().max_gso_size != 0
            && card.large_lso_headers()
            && self.identity.revision != FIRST_SILICON
        {
            all |= KernelCap::UdSegmentation;
        }
        all
    }

    fn fill_attributes(&self, attr: &mut DeviceAttr) -> Result {
        let hca = &self.hca;
        let (limits, identity) = (hca.limits(), &self.identity);

        attr.fw_ver = hca.firmware_version().packed();
        attr.sys_image_guid = identity.system_image_guid.to_be();
        attr.vendor_id = identity.vendor;
        attr.vendor_part_id = hca.pci().device_id().into();
        attr.hw_ver = identity.revision;
        attr.device_cap_flags = self.device_capabilities().into();
        attr.kernel_cap_flags = u32::from(self.kernel_capabilities()).into();
        attr.local_ca_ack_delay = hca.capabilities().ack_delay();
        let pkeys = match self.roce_port(1) {
            Some(roce) => roce.port.pkey_count(),
            None => hca.port(1)?.pkey_count(),
        };
        attr.max_pkeys = pkeys.try_into()?;

        attr.max_pd = limit(limits.max_pds);
        attr.max_ah = limit(u32::MAX);
        attr.max_mr = limit(limits.max_mpts);
        attr.max_mr_size = u64::MAX;
        attr.page_size_cap = limits.min_page_size.wrapping_neg().into();
        attr.max_fast_reg_page_list_len = mpt::MAX_FAST_PAGES;

        attr.max_qp = limit(limits.max_qps);
        attr.max_qp_wr = limit(shape::max_requests(limits));
        attr.max_send_sge = limit(shape::max_sges(limits));
        attr.max_recv_sge = limit(shape::max_sges(limits));
        attr.max_sge_rd = limit(MAX_READ_SGES as u32);
        attr.max_qp_rd_atom = limit(limits.max_responder_depth);
        attr.max_qp_init_rd_atom = limit(limits.max_initiator_depth);
        attr.max_res_rd_atom = limit(limits.max_responder_depth.saturating_mul(limits.max_qps));
        if hca.capabilities().atomics() {
            attr.atomic_cap = ATOMIC_WITHIN_DEVICE;
            attr.masked_atomic_cap = ATOMIC_WITHIN_DEVICE;
        }

        attr.max_srq = limit(limits.max_srqs);
        attr.max_srq_wr = limit(SrqLayout::max_requests(limits));
        attr.max_srq_sge = limit(SrqLayout::max_sges(limits));

        attr.max_cq = limit(limits.max_cqs);
        attr.max_cqe = limit(cq::max_entries(limits));
        attr.cq_caps.max_cq_moderation_count = u16::MAX;
        attr.cq_caps.max_cq_moderation_period = u16::MAX;
        attr.hca_core_clock = hca.clock().khz().into();
        attr.timestamp_mask = TIMESTAMP_MASK;

        attr.max_mcast_grp = limit(limits.multicast_groups);
        attr.max_mcast_qp_attach = limit(limits.qps_per_group);
        attr.max_total_mcast_qp_attach =
            limit(limits.multicast_groups.saturating_mul(limits.qps_per_group));

        if let Some(size) = self.max_rss_queues() {
            attr.max_wq_type_rq = limits.max_qps;
            attr.rss_caps.max_rwq_indirection_tables = limits.max_qps;
            attr.rss_caps.max_rwq_indirection_table_size = size;
            attr.rss_caps.supported_qpts = RAW_PACKET_QPS;
        }
        if self.has_raw_packets() && hca.capabilities().keeps_fcs() {
            attr.raw_packet_caps = SCATTERS_FCS;
        }
        Ok(())
    }

    fn answer_provider(&self, udata: &UData<'_>) -> Result {
        if udata.request_len() != 0 {
            let request: abi::QueryDevice = udata.request(size_of::<abi::QueryDevice>())?;
            if request.extensions != 0 {
                return Err(EOPNOTSUPP);
            }
            if request.reserved != 0 {
                return Err(EINVAL);
            }
        }

        let mut response = abi::QueryDeviceResponse::default();
        let length = abi::QueryDeviceResponse::length_within(udata.response_len());
        response.length = length.try_into()?;
        response.max_inline_receive = shape::max_inline_receive(self.hca.limits());
        let clock_fits = length > core::mem::offset_of!(abi::QueryDeviceResponse, clock_offset);
        if let Some(offset) = self.hca.clock().offset_in_page().filter(|_| clock_fits) {
            response.extensions = abi::QueryDeviceResponse::HAS_CLOCK;
            response.clock_offset = offset as u64;
        }
        if self.max_rss_queues().is_some() {
            (response.hash_fields, response.hash_functions) =
                (self.hash_fields(), abi::hash::TOEPLITZ);
        }
        if let (true, size @ 1..) = (self.has_raw_packets(), self.hca.limits().max_gso_size) {
            (response.max_segmented_size, response.segmenting_qp_types) = (size, RAW_PACKET_QPS);
        }
        udata.respond(&response)
    }
}

impl Provider for IbDevice {
    fn query_device(&self, attr: &mut DeviceAttr, udata: Option<&UData<'_>>) -> Result {
        self.fill_attributes(attr)?;
        udata.map_or(Ok(()), |udata| self.answer_provider(udata))
    }
}
