// SPDX-License-Identifier: GPL-2.0

//! The sizes of a QP's queues, and their places in its buffer.
//!
//! A program's provider lays its buffer out by the same rules, so they are part of the ABI. A size
//! over a limit is `EINVAL`, never a smaller queue: consumers count on what they asked for.

use crate::{
    device::Limits,
    hw::wqe::{self, Control, Data},
    kernel_ext::{
        rdma::qp_attr::{QpCap, QpOption, QpOptions, QpType},
        ring_index::RingIndex,
    },
    verbs::abi,
};
use kernel::prelude::*;

/// The least stride of a send queue that can be posted to.
const MIN_LOG_STRIDE: u32 = wqe::CHUNK.trailing_zeros();

/// The descriptors of a send queue that stay unused, because the card may have prefetched them.
const fn headroom(log_stride: u32) -> u32 {
    (wqe::PREFETCH >> log_stride) + 1
}

/// The most requests of either queue.
pub(in crate::verbs) fn max_requests(limits: &Limits) -> u32 {
    limits.max_wqes.saturating_sub(headroom(MIN_LOG_STRIDE))
}

/// The most scatter entries of a receive descriptor.
pub(in crate::verbs) fn max_receive_sges(limits: &Limits) -> u32 {
    limits
        .max_recv_sges
        .min(limits.max_recv_wqe_size / Data::SIZE as u32)
}

/// The most scatter entries of a request on either queue.
pub(in crate::verbs) fn max_sges(limits: &Limits) -> u32 {
    limits.max_send_sges.min(max_receive_sges(limits))
}

/// The longest message that a program can have written into its receive descriptor.
pub(in crate::verbs) fn max_inline_receive(limits: &Limits) -> u32 {
    max_receive_sges(limits).saturating_mul(Data::SIZE as u32)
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
                wqe::Destination::SIZE + SEGMENTATION
            }
            QpType::Ud => wqe::Destination::SIZE,
            QpType::Smi | QpType::Gsi => RAW_PACKET,
            QpType::XrcInitiator | QpType::XrcTarget => 0,
        }
}

/// One of the two rings in a QP's buffer.
#[derive(Clone, Copy)]
pub(super) struct Ring {
    /// A power of two.
    pub(super) entries: u32,
    pub(super) log_stride: u32,
    /// How many requests may be outstanding.
    pub(super) requests: u32,
    /// How many scatter entries a request may have.
    pub(super) sges: u32,
    start: usize,
}

impl Ring {
    pub(super) fn stride(&self) -> usize {
        1 << self.log_stride
    }

    fn size(&self) -> usize {
        (self.entries as usize) << self.log_stride
    }

    /// Where the descriptor of request `index` starts in the buffer.
    #[inline]
    pub(super) fn offset(&self, index: RingIndex) -> usize {
        self.start + (index.slot(self.entries) << self.log_stride)
    }

    /// A receive ring whose descriptors have at least `min_size` bytes.
    fn receive(requests: u32, sges: u32, min_size: u32) -> Self {
        let entries = requests.next_power_of_two();
        let sges = sges.next_power_of_two();
        Self {
            entries,
            log_stride: (sges * Data::SIZE as u32)
                .trailing_zeros()
                .max(min_size.checked_ilog2().unwrap_or(0)),
            requests: entries,
            sges,
            start: 0,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub(super) send: Ring,
    pub(super) receive: Option<Ring>,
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

impl Shape {
    /// Puts the ring with the larger stride first, which keeps both aligned.
    fn new(mut send: Ring, mut receive: Option<Ring>, descriptor_size: usize, cap: QpCap) -> Self {
        match &mut receive {
            Some(receive) if receive.log_stride > send.log_stride => send.start = receive.size(),
            Some(receive) => receive.start = send.size(),
            None => (),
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

    /// The shape of a program's QP, whose provider has chosen the send ring.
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
        let send = Ring {
            entries,
            log_stride,
            requests: 0,
            sges: 0,
            start: 0,
        };

        let inline = request.inline_receive_size;
        let receive = match (has_receive_ring, cap.max_recv_wr, cap.max_recv_sge) {
            (false, ..) if inline == 0 => None,
            (true, requests @ 1.., sges @ 1..) if inline <= max_inline_receive(limits) => {
                Some(Ring::receive(requests, sges, inline))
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
        let entries = (requests + headroom(log_stride)).next_power_of_two();
        if entries > limits.max_wqes {
            return Err(EINVAL);
        }
        let descriptor_size = longest.min(1 << log_stride);
        let send = Ring {
            entries,
            log_stride,
            requests: entries - headroom(log_stride),
            sges: ((descriptor_size - overhead) / Data::SIZE) as u32,
            start: 0,
        };

        // The special QPs have always been given a spare entry, which virtual functions need.
        let receive_sges = cap.max_recv_sge + u32::from(kind.is_special());
        let receive = has_receive_ring.then(|| {
            let ring = Ring::receive(cap.max_recv_wr, receive_sges.min(max_sges(limits)), 0);
            Ring {
                requests: ring.requests.min(max_requests(limits)),
                ..ring
            }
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
