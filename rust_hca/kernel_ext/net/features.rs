// SPDX-License-Identifier: GPL-2.0

//! A device's offloads.

use crate::kernel_ext::bindings;
use core::ops::BitOr;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Features(pub(super) u64);

impl Features {
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const SCATTER_GATHER: Self = Self(1 << bindings::NETIF_F_SG_BIT);
    pub(crate) const HIGH_DMA: Self = Self(1 << bindings::NETIF_F_HIGHDMA_BIT);
    /// Of TCP and UDP, over IPv4 and IPv6.
    pub(crate) const SEND_CHECKSUMS: Self =
        Self((1 << bindings::NETIF_F_IP_CSUM_BIT) | (1 << bindings::NETIF_F_IPV6_CSUM_BIT));
    pub(crate) const TSO: Self =
        Self((1 << bindings::NETIF_F_TSO_BIT) | (1 << bindings::NETIF_F_TSO6_BIT));
    /// Of TCP in a UDP tunnel. The stack fills in the tunnel's own checksum.
    pub(crate) const TUNNEL_TSO: Self = Self(
        (1 << bindings::NETIF_F_GSO_UDP_TUNNEL_BIT)
            | (1 << bindings::NETIF_F_GSO_PARTIAL_BIT)
            | Self::TUNNEL_CHECKSUM.0,
    );
    pub(super) const TUNNEL_CHECKSUM: Self = Self(1 << bindings::NETIF_F_GSO_UDP_TUNNEL_CSUM_BIT);
    /// Lets the stack ask for flows to be steered.
    pub(crate) const NTUPLE: Self = Self(1 << bindings::NETIF_F_NTUPLE_BIT);
    pub(crate) const RECEIVE_CHECKSUMS: Self = Self(1 << bindings::NETIF_F_RXCSUM_BIT);
    pub(crate) const RECEIVE_HASH: Self = Self(1 << bindings::NETIF_F_RXHASH_BIT);
    pub(crate) const RECEIVE_FCS: Self = Self(1 << bindings::NETIF_F_RXFCS_BIT);
    pub(crate) const RECEIVE_ALL: Self = Self(1 << bindings::NETIF_F_RXALL_BIT);
    pub(crate) const LOOPBACK: Self = Self(1 << bindings::NETIF_F_LOOPBACK_BIT);
    pub(crate) const INSERT_CTAG: Self = Self(1 << bindings::NETIF_F_HW_VLAN_CTAG_TX_BIT);
    pub(crate) const STRIP_CTAG: Self = Self(1 << bindings::NETIF_F_HW_VLAN_CTAG_RX_BIT);
    pub(crate) const FILTER_CTAG: Self = Self(1 << bindings::NETIF_F_HW_VLAN_CTAG_FILTER_BIT);
    pub(crate) const INSERT_STAG: Self = Self(1 << bindings::NETIF_F_HW_VLAN_STAG_TX_BIT);
    pub(crate) const STRIP_STAG: Self = Self(1 << bindings::NETIF_F_HW_VLAN_STAG_RX_BIT);
    pub(crate) const FILTER_STAG: Self = Self(1 << bindings::NETIF_F_HW_VLAN_STAG_FILTER_BIT);

    #[inline]
    pub(crate) fn has(self, all: Self) -> bool {
        self.0 & all.0 == all.0
    }

    #[must_use]
    pub(crate) fn without(self, others: Self) -> Self {
        Self(self.0 & !others.0)
    }

    /// These, or none.
    #[must_use]
    pub(crate) fn only_if(self, condition: bool) -> Self {
        if condition {
            self
        } else {
            Self::NONE
        }
    }
}

impl BitOr for Features {
    type Output = Self;

    fn bitor(self, others: Self) -> Self {
        Self(self.0 | others.0)
    }
}
