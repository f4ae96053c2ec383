// SPDX-License-Identifier: GPL-2.0

//! What a completion says about a frame, as far as the interface's settings let it count.

use super::parts::Site;
use crate::{
    ethernet::{config::Offloads, traffic::Traffic},
    hw::cq::Cqe,
    kernel_ext::net::{Checked, Details, Protocols, VlanTag},
};
use kernel::sync::Arc;

/// What a receive queue reads its completions by.
pub(super) struct ReportSettings {
    pub(super) offloads: Offloads,
    timestamps: bool,
    offloads_vxlan: bool,
    pub(super) traffic: Arc<Traffic>,
    /// Checksums and hashes are wanted, and times are not.
    are_usual: bool,
}

impl ReportSettings {
    pub(super) fn new(site: &Site<'_>) -> Self {
        let (offloads, timestamps) = (site.shape.offloads, site.shape.timestamping.receive);
        Self {
            offloads,
            timestamps,
            offloads_vxlan: site.facts.offloads_vxlan,
            traffic: site.traffic.clone(),
            are_usual: offloads.checksums && offloads.hash && !timestamps,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Report<'a> {
    pub(super) completion: &'a Cqe,
    pub(super) settings: &'a ReportSettings,
}

impl Details for Report<'_> {
    #[inline(always)]
    fn usual_hash(&self) -> Option<u32> {
        let Self {
            completion,
            settings,
        } = self;
        let is_plain = !(completion.has_customer_tag()
            || completion.has_service_tag()
            || completion.is_tunnelled());
        (settings.are_usual && is_plain && completion.sums_up()).then(|| completion.immediate())
    }

    /// Late firmware also sums other packets, but `mlx4_en` makes no use of that.
    #[inline(always)]
    fn checked(&self) -> Checked {
        let Self {
            completion,
            settings,
        } = self;
        if !settings.offloads.checksums || !completion.sums_up() {
            Checked::None
        } else if completion.is_tunnelled() && settings.offloads_vxlan {
            Checked::Both
        } else {
            Checked::Outer
        }
    }

    #[inline(always)]
    fn hash(&self) -> Option<u32> {
        self.settings
            .offloads
            .hash
            .then(|| self.completion.immediate())
    }

    fn protocols(&self) -> Protocols {
        let completion = self.completion;
        Protocols {
            ipv4: completion.ipv4() || completion.ipv4_fragment(),
            ipv6: completion.ipv6(),
            ipv6_extensions: completion.ipv6() && completion.ipv6_extensions() != 0,
            tcp: completion.tcp(),
            udp: completion.udp(),
        }
    }

    #[inline(always)]
    fn vlan_tag(&self) -> Option<VlanTag> {
        let completion = self.completion;
        match (completion.has_customer_tag(), completion.has_service_tag()) {
            (false, false) => None,
            _ if !self.settings.offloads.strip_tags => None,
            (true, _) => Some(VlanTag::Customer(completion.vlan_tag())),
            (false, true) => Some(VlanTag::Service(completion.vlan_tag())),
        }
    }

    #[inline(always)]
    fn nanoseconds(&self) -> Option<u64> {
        let Self {
            completion,
            settings,
        } = self;
        settings
            .timestamps
            .then(|| settings.traffic.time_of(completion))?
    }
}
