// SPDX-License-Identifier: GPL-2.0

//! A program's RSS QP, which has no queues, and hands each frame to one of a table's.

use super::{
    events::QpTarget,
    object::{IbQp, QpMemory, Relations},
    shape::QpShape,
    wq::{Binding, Table},
};
use crate::{
    device::queues::{Qp, QpRole},
    hw::{layout::Fit, qp::RssContext},
    kernel_ext::rdma::{
        context::Caller,
        qp::{NewQp, QpInit},
        qp_attr::{QpChange, QpOptions, QpState, QpType},
    },
    verbs::{
        abi::{self, hash},
        provider::IbDevice,
    },
};
use kernel::{
    prelude::*,
    sync::{new_mutex, Mutex},
};

#[pin_data]
pub(super) struct Rss {
    pub(super) hash: RssContext,
    table: Table,
    /// The lock is held through a step, and comes before those of the queues and of any QP.
    #[pin]
    bindings: Mutex<KVVec<Binding>>,
}

impl Rss {
    /// The QP only ever goes to RTR, and its queues get their port on the way.
    pub(super) fn modify(&self, device: &IbDevice, qp: &IbQp, change: &QpChange) -> Result {
        let mut bindings = self.bindings.lock();
        let from = qp.control.lock().state();
        let to = change.attr.state.unwrap_or(from);
        match (from, to, change.attr.port) {
            _ if !change.is_allowed(qp.kind, from, to) => Err(EINVAL),
            (QpState::Reset, QpState::Init, Some(port)) => {
                qp.check_port(device, port, from)?;
                let mut bound = KVVec::with_capacity(self.table.len(), GFP_KERNEL)?;
                for queue in self.table.iter() {
                    bound.push_within_capacity(queue.bind(device, port)?)?;
                }
                qp.modify(device, change, None).map(|()| *bindings = bound)
            }
            (QpState::Init, QpState::ReadyToReceive, _) => qp.modify(device, change, None),
            _ => Err(EOPNOTSUPP),
        }
    }
}

impl IbDevice {
    pub(in crate::verbs) fn hash_fields(&self) -> u64 {
        let inner = if self.hca.offloads_vxlan() {
            hash::INNER
        } else {
            0
        };
        hash::IPV4 | hash::IPV6 | hash::TCP | hash::UDP | inner
    }
}

fn choose_hash(device: &IbDevice, request: &abi::CreateRssQp, table: &Table) -> Result<RssContext> {
    let card = device.hca.capabilities();
    let has = |pair: u64| match request.fields & pair {
        0 => Ok(false),
        both => (both == pair).then_some(true).ok_or(EOPNOTSUPP),
    };
    let (ipv4, ipv6, inner) = (has(hash::IPV4)?, has(hash::IPV6)?, has(hash::INNER)?);
    let (tcp, udp) = (has(hash::TCP)?, has(hash::UDP)?);
    if request.function != hash::TOEPLITZ
        || !card.rss_toeplitz()
        || request.fields & !device.hash_fields() != 0
        || udp && !card.rss_udp()
        || (tcp || udp) && !(ipv4 || ipv6)
    {
        return Err(EOPNOTSUPP);
    }

    let first = table.first().ok_or(EINVAL)?.number;
    Ok(*RssContext::default()
        .set_log_count(table.len().trailing_zeros().fit()?)
        .set_first_qp(first.fit()?)
        .set_default_qp(first.fit()?)
        .set_first_udp_qp(if udp { first } else { 0 }.fit()?)
        .set_toeplitz(true)
        .set_key(request.key)
        .set_ipv4(ipv4)
        .set_ipv6(ipv6)
        .set_tcp_ipv4(tcp && ipv4)
        .set_tcp_ipv6(tcp && ipv6)
        .set_udp_ipv4(udp && ipv4)
        .set_udp_ipv6(udp && ipv6)
        .set_inner_headers(inner)
        .set_only_inner_ip(inner))
}

pub(super) fn create(
    device: &IbDevice,
    init: &QpInit<'_, IbDevice>,
    table: &Table,
    Caller { context, udata }: &Caller<'_, IbDevice>,
) -> Result<NewQp<Pin<KBox<IbQp>>>> {
    let request: abi::CreateRssQp = udata.request(size_of::<abi::CreateRssQp>())?;
    if (request.reserved, request.extensions, udata.response_len()) != ([0; 7], [0; 2], 0)
        || (init.kind, init.options) != (QpType::RawPacket, QpOptions::NONE)
        || init.send_cq.is_some()
        || init.cap.max_send_wr != 0
    {
        return Err(EOPNOTSUPP);
    }
    let rss = try_pin_init!(Rss {
        hash: choose_hash(device, &request, table)?,
        table: table.clone(),
        bindings <- new_mutex!(KVVec::new(), "Rss::bindings"),
    });
    let rss = KBox::pin_init(rss, GFP_KERNEL)?;

    let (hca, first) = (&device.hca, &table.first().ok_or(EINVAL)?.qp);
    let memory = QpMemory::Borrowed {
        translation: first.control.lock().qp.memory().site().translation,
        uar: context.uar.index(),
    };
    let relations =
        Relations::for_receiving(init.pd.ok_or(EINVAL)?.get(), first.relations.receive_cq);
    let target = QpTarget::new(Some(init.handle.clone()), 0)?;
    let role = QpRole::Numbered(hca.alloc_frame_qp(false, true)?);
    let qp = Qp::new(hca, role, target.clone(), |_| Ok(memory))?;
    let (number, shape) = (qp.number(), QpShape::without_queues());
    let mut qp = IbQp::new(qp, (init.kind, init.options), shape, relations, target)?;
    *qp.as_mut().project().rss = Some(rss);
    Ok(NewQp {
        qp,
        number,
        cap: shape.granted,
    })
}
