// SPDX-License-Identifier: GPL-2.0

//! The RSS QP, to which a port steers its frames, and which hands each to a receive queue.

use super::{
    parts::{start, Site},
    ReceiveQueue,
};
use crate::{
    device::{queues::Qp, Number, QueueBuffer, Steering},
    hw::{layout::Fit, qp::RssContext, wqe::CHUNK},
    kernel_ext::net::ethtool::RssFunction,
};
use kernel::prelude::*;

/// Drop it before its queues, and once no frames are steered to it.
pub(in crate::ethernet) struct Spreader {
    qp: Qp<QueueBuffer>,
    _neighbours: KVec<Number>,
}

impl Spreader {
    /// One that spreads over the run of queues that starts with `first`.
    pub(in crate::ethernet) fn new(
        site: &Site<'_>,
        steering: &Steering,
        first: &ReceiveQueue,
    ) -> Result<Self> {
        let (shape, qp) = (site.shape, first.qp_number().fit()?);
        let mut rss = RssContext::default();
        rss.set_log_count(shape.rss_queues().trailing_zeros().fit()?)
            .set_first_qp(qp)
            .set_default_qp(qp)
            .set_inner_headers(site.facts.offloads_vxlan)
            .set_ipv4(true)
            .set_ipv6(true)
            .set_tcp_ipv4(true)
            .set_tcp_ipv6(true);
        if site.facts.udp_rss {
            rss.set_udp_ipv4(true)
                .set_udp_ipv6(true)
                .set_first_udp_qp(qp);
        }
        if shape.rss.function == RssFunction::Toeplitz {
            rss.set_toeplitz(true).set_key(shape.rss.key);
        }

        // It has no rings, but its context must name some memory.
        let memory = site.hca.alloc_queue(CHUNK)?;
        let mut context = site.context(memory.site(), first.cq_number(), false)?;
        context.set_spreads(true).set_rss_bytes(*rss.as_bytes());
        let (number, _neighbours) = steering.reserve()?;
        let mut qp = site.new_qp(number, memory)?;
        start(&mut qp, &mut context)?;
        Ok(Self { qp, _neighbours })
    }

    pub(in crate::ethernet) fn number(&self) -> u32 {
        self.qp.number()
    }
}
