// SPDX-License-Identifier: GPL-2.0

//! A port's RoCE addresses, and the UDP ports that the card knows.

use super::setup::{set_port, Part};
use crate::hw::{
    command::{Command, Opcode},
    layout::layout,
};
use core::net::Ipv6Addr;

#[doc(alias = "MLX4_MAX_PORT_GIDS")]
pub(crate) const MAX_GIDS: u32 = 128;
#[doc(alias = "ROCE_V2_UDP_DPORT")]
pub(crate) const UDP_PORT: u16 = 4791;
/// Source ports have these bits set.
#[doc(alias = "MLX4_ROCEV2_QP1_SPORT")]
pub(crate) const FIRST_SOURCE_PORT: u16 = 0xc000;

layout! {
    /// A card that has only version 1 takes only the GID. An unused entry is zero.
    #[doc(alias = "mlx4_ib_update_gids_v1_v2")]
    struct GidEntry[0x20] {
        gid: [u8; 16] = 0x00;
        #[doc(alias = "type")]
        is_ipv6: bool = 0x18[8];
        #[doc(alias = "version")]
        is_v2: bool = 0x18[1];
    }

    #[doc(alias = "mlx4_config_dev")]
    struct DeviceSetup[0x18] {
        #[doc(alias("update_flags", "MLX4_ROCE_V2_UDP_DPORT"))]
        changes_roce_port: bool = 0x00[3];
        #[doc(alias("update_flags", "MLX4_VXLAN_UDP_DPORT"))]
        changes_vxlan_port: bool = 0x00[0];
        #[doc(alias = "vxlan_udp_dport")]
        vxlan_port: u16 = 0x10;
        #[doc(alias = "roce_v2_udp_dport")]
        roce_port: u16 = 0x16;
    }
}

impl GidEntry {
    pub(crate) fn new(gid: [u8; 16], is_v2: bool) -> Self {
        let is_ipv6 = is_v2 && Ipv6Addr::from(gid).to_ipv4_mapped().is_none();
        *Self::default()
            .set_gid(gid)
            .set_is_v2(is_v2)
            .set_is_ipv6(is_ipv6)
    }

    /// The bytes of it that a card takes.
    pub(crate) fn size(has_versions: bool) -> usize {
        if has_versions {
            Self::SIZE
        } else {
            size_of::<Ipv6Addr>()
        }
    }
}

pub(crate) fn write_gids(port: u8, has_versions: bool, entries: &[u8]) -> Command<'_> {
    match has_versions {
        true => set_port(port, Part::GidsWithVersions, entries),
        false => set_port(port, Part::Gids, entries),
    }
}

pub(crate) fn configure_device(setup: &DeviceSetup) -> Command<'_> {
    Command::new(Opcode::ConfigDev).mailbox(setup.as_bytes())
}

/// The same at both ends of a connection, so that switches keep it on one path.
#[doc(alias = "mlx4_qp_roce_entropy")]
pub(crate) fn source_port(local_qp: u32, remote_qp: u32) -> u16 {
    let both = if local_qp == remote_qp {
        local_qp
    } else {
        local_qp ^ remote_qp
    };
    FIRST_SOURCE_PORT | (both ^ (both >> 16)) as u16
}
