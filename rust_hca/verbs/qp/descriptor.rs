// SPDX-License-Identifier: GPL-2.0

//! Turns a kernel work request into the segments of a send descriptor.

use super::{shape::QpShape, special::SpecialQp};
use crate::{
    hw::{
        layout::Fit,
        wqe::{
            opcode, Control, DatagramSegment, Descriptor, FastRegister, LocalInvalidate, Operands,
            RemoteAddress,
        },
    },
    kernel_ext::{
        hint::cold_path,
        rdma::{
            access::Right,
            qp::QpInit,
            qp_attr::{QpAttr, QpState, QpType},
            request::{
                Operation, Payload, Plain, RegWr, Remote, SendFlag, SendFlags, SendRequest, UdWr,
            },
        },
    },
    verbs::{provider::IbDevice, scatter::push_gather_list, subnet::IbPorts},
};
use kernel::prelude::*;

/// What the descriptors of one QP depend on.
pub(super) struct Encoder {
    kind: QpType,
    /// What every request has, whether it says so or not.
    implied_flags: SendFlags,
    takes_plain_requests: bool,
    max_sges: usize,
    max_inline: usize,
    special: Option<SpecialQp>,
    /// The consumer has put the QP into the error state, so nothing is executed any more.
    flushing: bool,
}

impl Encoder {
    pub(super) fn new(init: &QpInit<'_, IbDevice>, shape: &QpShape, is_twin: bool) -> Self {
        Self {
            kind: init.kind,
            implied_flags: match init.signal_all {
                true => SendFlag::Signaled.into(),
                false => SendFlags::empty(),
            },
            takes_plain_requests: init.kind == QpType::Rc && shape.send.sges > 0,
            max_sges: shape.send.sges as usize,
            max_inline: shape.granted.max_inline_data as usize,
            special: init
                .kind
                .is_special()
                .then(|| SpecialQp::new(init.kind, init.port, is_twin)),
            flushing: false,
        }
    }

    pub(super) fn note_step(&mut self, attr: &QpAttr, to: QpState) {
        self.flushing = to == QpState::Error;
        if let Some(special) = &mut self.special {
            special.note_step(attr);
        }
    }

    #[inline(always)]
    pub(super) fn takes_plain_requests(&self) -> bool {
        self.takes_plain_requests
    }

    /// [`Self::encode`] for a `request` that is `plain`.
    #[inline(always)]
    pub(super) fn encode_plain(
        &self,
        request: &SendRequest<'_, IbDevice>,
        plain: Plain,
        descriptor: &mut Descriptor<'_>,
    ) -> Result {
        let flags = request.flags();
        self.set_completion(flags, &mut descriptor.control);
        let opcode = match plain {
            Plain::Send => opcode::SEND,
            Plain::Write => opcode::WRITE,
            Plain::Read => opcode::READ,
            Plain::Register => push_registration(descriptor, &request.registration()?)?,
            Plain::Invalidate => push_invalidation(descriptor, request.extra())?,
        };
        descriptor.control.set_opcode(opcode.fit()?);
        if let Plain::Write | Plain::Read = plain {
            push_remote(descriptor, request.rdma_target()?)?;
        }
        if let Plain::Send | Plain::Write | Plain::Read = plain {
            let piece = request.only_piece()?;
            descriptor.push_gather(piece.addr, piece.length, piece.lkey)?;
        }
        if flags.contains_any(SendFlag::Fence | SendFlag::Solicited | SendFlag::IpChecksum) {
            cold_path();
            set_fence(flags, &mut descriptor.control);
            set_packet_flags(flags, &mut descriptor.control);
        }
        Ok(())
    }

    #[inline(always)]
    fn set_completion(&self, flags: SendFlags, control: &mut Control) {
        if (flags | self.implied_flags).contains(SendFlag::Signaled) {
            control.set_completion(Control::SIGNALED);
        }
    }

    /// Fills in all of `descriptor` but its place in the ring. A wrong request is `EINVAL`.
    #[inline]
    pub(super) fn encode(
        &mut self,
        ports: &IbPorts,
        request: &SendRequest<'_, IbDevice>,
        descriptor: &mut Descriptor<'_>,
    ) -> Result {
        let flags = request.flags();
        set_fence(flags, &mut descriptor.control);
        self.set_completion(flags, &mut descriptor.control);

        let operation = match request.operation() {
            // The core drains every send queue with an RDMA write, even a datagram QP's.
            Err(_) if self.flushing && self.kind.is_datagram() => {
                descriptor.control.set_opcode(opcode::NOP.fit()?);
                return Ok(());
            }
            operation => operation?,
        };
        let payload = request.payload()?;
        self.check(&operation, &payload)?;

        if let Some(special) = &mut self.special {
            let (Operation::Datagram(datagram), Payload::Gather(pieces)) = (&operation, payload)
            else {
                return Err(EINVAL);
            };
            return special.encode(ports, request, datagram, pieces, descriptor);
        }

        set_packet_flags(flags, &mut descriptor.control);
        let opcode = push_operation(descriptor, &operation)?;
        descriptor.control.set_opcode(opcode.fit()?);
        match payload {
            Payload::Gather(pieces) => push_gather_list(descriptor, pieces),
            Payload::Inline(pieces) => descriptor.push_inline(pieces),
        }
    }

    #[inline]
    fn check(&self, operation: &Operation<'_, IbDevice>, payload: &Payload<'_>) -> Result {
        // These write to their scatter list, and need an answer.
        let fetches = matches!(
            operation,
            Operation::Read(_) | Operation::CompareSwap { .. } | Operation::FetchAdd { .. }
        );
        let transport_allows = match self.kind {
            QpType::Rc => true,
            // A kernel request has no field for the peer's shared queue.
            QpType::XrcInitiator | QpType::XrcTarget => false,
            _ => !fetches,
        };
        let fits = match payload {
            Payload::Gather(pieces) => pieces.len() <= self.max_sges,
            Payload::Inline(pieces) => {
                !fetches && pieces.clone().map(<[u8]>::len).sum::<usize>() <= self.max_inline
            }
        };
        (transport_allows && fits).then_some(()).ok_or(EINVAL)
    }
}

#[inline(always)]
fn set_fence(flags: SendFlags, control: &mut Control) {
    control.set_fence(flags.contains(SendFlag::Fence));
}

#[inline(always)]
fn set_packet_flags(flags: SendFlags, control: &mut Control) {
    control.set_solicited(flags.contains(SendFlag::Solicited));
    if flags.contains(SendFlag::IpChecksum) {
        control.set_checksums(Control::BOTH_CHECKSUMS);
    }
}

/// Appends the segments that go before the data, and returns the opcode.
#[inline]
fn push_operation(
    descriptor: &mut Descriptor<'_>,
    operation: &Operation<'_, IbDevice>,
) -> Result<u8> {
    Ok(match *operation {
        Operation::Datagram(ref datagram) => push_datagram(descriptor, datagram)?,
        Operation::Send => opcode::SEND,
        Operation::SendWithImmediate(data) => {
            descriptor.control.set_immediate(data);
            opcode::SEND_IMMEDIATE
        }
        Operation::SendWithInvalidate(key) => {
            descriptor.control.set_immediate(key);
            opcode::SEND_INVALIDATE
        }
        Operation::Write(remote) => {
            push_remote(descriptor, remote)?;
            opcode::WRITE
        }
        Operation::WriteWithImmediate(remote, data) => {
            descriptor.control.set_immediate(data);
            push_remote(descriptor, remote)?;
            opcode::WRITE_IMMEDIATE
        }
        Operation::Read(remote) => {
            push_remote(descriptor, remote)?;
            opcode::READ
        }
        Operation::CompareSwap {
            remote,
            compare,
            swap,
            masks,
        } => {
            push_remote(descriptor, remote)?;
            push_operands(descriptor, swap, compare)?;
            match masks {
                Some((compare_mask, swap_mask)) => {
                    push_operands(descriptor, swap_mask, compare_mask)?;
                    opcode::MASKED_COMPARE_SWAP
                }
                None => opcode::COMPARE_SWAP,
            }
        }
        Operation::FetchAdd {
            remote,
            add,
            boundaries,
        } => {
            push_remote(descriptor, remote)?;
            push_operands(descriptor, add, boundaries.unwrap_or(0))?;
            boundaries.map_or(opcode::FETCH_ADD, |_| opcode::MASKED_FETCH_ADD)
        }
        Operation::LocalInvalidate(key) => push_invalidation(descriptor, key)?,
        Operation::Register(ref register) => push_registration(descriptor, register)?,
    })
}

#[inline(always)]
fn push_remote(descriptor: &mut Descriptor<'_>, remote: Remote) -> Result {
    descriptor.push(
        RemoteAddress::default()
            .set_address(remote.address)
            .set_key(remote.key)
            .as_bytes(),
    )
}

fn push_operands(descriptor: &mut Descriptor<'_>, swap_or_add: u64, compare: u64) -> Result {
    descriptor.push(
        Operands::default()
            .set_swap_or_add(swap_or_add)
            .set_compare(compare)
            .as_bytes(),
    )
}

#[inline]
fn push_datagram(descriptor: &mut Descriptor<'_>, datagram: &UdWr<'_, IbDevice>) -> Result<u8> {
    let mut destination = DatagramSegment::default();
    destination
        .set_address_vector(*datagram.ah.vector.as_bytes())
        .set_qp(datagram.remote_qp)
        .set_qkey(datagram.remote_qkey);
    if let Some(route) = datagram.ah.ethernet {
        destination
            .set_vlan_tag(datagram.ah.vlan_tag().unwrap_or(u16::MAX))
            .set_destination_mac(route.destination);
    }
    descriptor.push(destination.as_bytes())?;

    Ok(match (datagram.segmentation, datagram.immediate) {
        (Some((headers, segment_size)), _) => {
            descriptor.push_segmentation(headers, segment_size)?;
            opcode::SEGMENTED_SEND
        }
        (None, Some(data)) => {
            descriptor.control.set_immediate(data);
            opcode::SEND_IMMEDIATE
        }
        (None, None) => opcode::SEND,
    })
}

// This and the next change a key, so they must not overtake a request that still uses it.
#[inline(always)]
fn push_invalidation(descriptor: &mut Descriptor<'_>, key: u32) -> Result<u8> {
    descriptor.control.set_strong_order(true);
    descriptor.push(LocalInvalidate::default().set_key(key).as_bytes())?;
    Ok(opcode::LOCAL_INVALIDATE)
}

#[inline(always)]
fn push_registration(
    descriptor: &mut Descriptor<'_>,
    register: &RegWr<'_, IbDevice>,
) -> Result<u8> {
    let access = register.access;
    let mut segment = FastRegister::default();
    segment
        .set_local_read(true)
        .set_local_write(access.contains(Right::LocalWrite))
        .set_remote_read(access.contains(Right::RemoteRead))
        .set_remote_write(access.contains(Right::RemoteWrite))
        .set_remote_atomic(access.contains(Right::RemoteAtomic))
        .set_key(register.key)
        .set_page_list(register.mr.page_list()?.address())
        .set_start(register.iova)
        .set_length(register.length)
        .set_page_shift(register.page_size.checked_ilog2().ok_or(EINVAL)?);
    descriptor.control.set_strong_order(true);
    descriptor.push(segment.as_bytes())?;
    Ok(opcode::FAST_REGISTER)
}
