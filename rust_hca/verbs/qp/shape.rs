// SPDX-License-Identifier: GPL-2.0

//! The sizes of a QP's queues, and their places in its buffer.
//!
//! A program's provider lays its buffer out by the same rules, so they are part of the ABI. A size
//! over a limit is `EINVAL`, never a smaller queue: consumers count on what they asked for.

use crate::{
    device::{
        queues::{headroom, RingLayout},
        Limits,
    },
    hw::wqe::{self, Control, Data},
    kernel_ext::rdma::qp_attr::{QpCap, QpOption, QpOptions, QpType},
    verbs::abi,
};
use kernel::prelude::*;

/// The least stride of a send queue that can be posted to.
const MIN_LOG_STRIDE: u32 = wqe::CHUNK.trailing_zeros();

/// The most requests of either queue.
pub(in crate::verbs) fn max_requests(limits: &Limits) -> u32 {
    limits.max_wqes.saturating_sub(headroom(MIN_LOG_STRIDE))
}

/// The most scatter entries of a request on either queue.
pub(in crate::verbs) fn max_sges(limits: &Limits) -> u32 {
    limits.max_send_sges.min(limits.max_recv_sges)
}

/// The longest message that a program can have written into its receive descriptor.
pub(in crate::verbs) fn max_inline_receive(limits: &Limits) -> u32 {
    limits.max_recv_sges.saturating_mul(Data::SIZE as u32)
}

/// The most bytes that a kernel send descriptor needs besides its data.
fn overhead(kind: QpType, options: QpOptions) -> usize {
    /// For the headers of a segmented send.
    const SEGMENTATION: usize = 128;
    /// For the packet headers and the checksum on the raw transport.
    const RAW_PACKET: usize = 112;

    Control::SIZE
        + match kind {
            QpType::Rc => wqe::RemoteAddress::SIZE + 2 * wqe::Operands::SIZE,
            QpType::Uc => wqe::RemoteAddress::SIZE,
            QpType::Ud if options.contains(QpOption::Segmentation) => {
                wqe::DatagramSegment::SIZE + SEGMENTATION
            }
            QpType::Ud => wqe::DatagramSegment::SIZE,
            QpType::Smi | QpType::Gsi => RAW_PACKET,
            QpType::RawPacket | QpType::XrcInitiator | QpType::XrcTarget => 0,
        }
}

#[derive(Clone, Copy)]
pub(super) struct QpShape {
    pub(super) send: RingLayout,
    pub(super) receive: Option<RingLayout>,
    /// The longest send descriptor that the kernel may build.
    pub(super) descriptor_size: usize,
    /// What the consumer is told.
    pub(super) granted: QpCap,
}

fn check_counts(limits: &Limits, cap: &QpCap, has_receive_ring: bool) -> Result {
    let fits = cap.max_send_wr.max(cap.max_recv_wr) <= max_requests(limits)
        && cap.max_send_sge.max(cap.max_recv_sge) <= max_sges(limits)
        && (has_receive_ring || cap.max_recv_wr == 0);
    fits.then_some(()).ok_or(EINVAL)
}

impl QpShape {
    fn new(
        mut send: RingLayout,
        mut receive: Option<RingLayout>,
        descriptor_size: usize,
        cap: QpCap,
    ) -> Self {
        if let Some(receive) = &mut receive {
            RingLayout::share_buffer(&mut send, receive);
        }
        Self {
            send,
            receive,
            descriptor_size,
            granted: cap,
        }
    }

    /// The bytes of the buffer.
    pub(super) fn size(&self) -> usize {
        self.send.size() + self.receive.map_or(0, |ring| ring.size())
    }

    /// The shape of an RSS QP, whose one send block is never used.
    pub(super) fn without_queues() -> Self {
        Self::new(
            RingLayout::opaque(1, MIN_LOG_STRIDE),
            None,
            0,
            QpCap::default(),
        )
    }

    /// The shape of a program's QP, whose provider has chosen the send ring.
    #[inline(always)]
    pub(super) fn for_user(
        limits: &Limits,
        cap: &QpCap,
        has_receive_ring: bool,
        request: &abi::CreateQp,
    ) -> Result<Self> {
        check_counts(limits, cap, has_receive_ring)?;

        let log_stride = u32::from(request.log_send_stride);
        let max_log_stride = limits
            .max_send_wqe_size
            .next_power_of_two()
            .trailing_zeros();
        let entries = 1u32.checked_shl(request.log_send_entries.into());
        let entries = entries
            .filter(|entries| *entries <= limits.max_wqes)
            .ok_or(EINVAL)?;
        if !(MIN_LOG_STRIDE..=max_log_stride).contains(&log_stride) {
            return Err(EINVAL);
        }
        let send = RingLayout::opaque(entries, log_stride);

        let inline = request.inline_receive_size;
        let receive = match (has_receive_ring, cap.max_recv_wr, cap.max_recv_sge) {
            (false, ..) if inline == 0 => None,
            (true, requests @ 1.., sges @ 1..) if inline <= max_inline_receive(limits) => {
                Some(RingLayout::receive(requests, sges, inline))
            }
            _ => return Err(EINVAL),
        };
        let granted = QpCap {
            max_recv_wr: receive.map_or(0, |ring| ring.requests),
            max_recv_sge: receive.map_or(0, |ring| ring.sges),
            ..*cap
        };
        Ok(Self::new(send, receive, 0, granted))
    }

    /// The shape of a kernel QP.
    pub(super) fn for_kernel(
        limits: &Limits,
        cap: &QpCap,
        has_receive_ring: bool,
        kind: QpType,
        options: QpOptions,
    ) -> Result<Self> {
        check_counts(limits, cap, has_receive_ring)?;
        // The headers and the checksum of a raw packet each count as a scatter entry.
        if kind.is_special()
            && (cap.max_inline_data != 0 || cap.max_send_sge + 2 > limits.max_send_sges)
        {
            return Err(EINVAL);
        }

        let overhead = overhead(kind, options);
        let gather = cap.max_send_sge as usize * Data::SIZE;
        let inline = wqe::inline_size(overhead, cap.max_inline_data as usize);
        let needed = overhead.saturating_add(gather.max(inline));
        let longest = (limits.max_send_wqe_size as usize).min(Control::MAX_DESCRIPTOR_SIZE);
        if needed > longest {
            return Err(EINVAL);
        }
        let log_stride = needed.next_power_of_two().trailing_zeros();
        // An XRC target never sends, and its ring is kernel memory that no program is charged for.
        let requests = match kind {
            QpType::XrcTarget => 0,
            _ => cap.max_send_wr,
        };
        let descriptor_size = longest.min(1 << log_stride);
        let sges = ((descriptor_size - overhead) / Data::SIZE) as u32;
        let send = RingLayout::send(requests, log_stride, sges);
        if send.entries > limits.max_wqes {
            return Err(EINVAL);
        }

        // The special QPs have always been given a spare entry, which virtual functions need.
        let receive_sges = cap.max_recv_sge + u32::from(kind.is_special());
        let receive = has_receive_ring.then(|| {
            let mut ring =
                RingLayout::receive(cap.max_recv_wr, receive_sges.min(max_sges(limits)), 0);
            ring.requests = ring.requests.min(max_requests(limits));
            ring
        });
        let granted = QpCap {
            max_send_wr: send.requests,
            max_send_sge: send.sges.min(max_sges(limits)),
            max_recv_wr: receive.map_or(0, |ring| ring.requests),
            max_recv_sge: receive.map_or(0, |ring| ring.sges.min(max_sges(limits))),
            // Consumers send inline whatever fits, so only those that ask are offered it.
            max_inline_data: match cap.max_inline_data {
                0 => 0,
                _ => wqe::inline_capacity(overhead, descriptor_size) as u32,
            },
            ..*cap
        };
        Ok(Self::new(send, receive, descriptor_size, granted))
    }
}
