// SPDX-License-Identifier: GPL-2.0

//! The objects that clients make: CQs, QPs, SRQs and protection table entries, and the rings of
//! those that the kernel drives.
//!
//! An object owns its memory, of whatever type the client lends. Its fields are in the order of
//! teardown: the card lets go, events stop, the memory is freed, and the number is released last.
//!
//! Rings have no locks. The client serialises each end, and `Documentation/verbs.rst` has the
//! rules for write order.

mod cq;
mod cq_ring;
mod frame_ring;
mod frame_writer;
mod layout;
mod mpt;
mod page_list;
mod qp;
mod receive_ring;
mod send_ring;
mod srq;
mod srq_ring;

pub(crate) use self::{
    cq::{Cq, CqSetup},
    cq_ring::{Completion, CqRing},
    frame_ring::FrameRing,
    frame_writer::{Body, ControlWords, Draft, FrameWriter},
    layout::{headroom, RingLayout},
    mpt::Mpt,
    page_list::PageList,
    qp::{Joined, Qp, QpRole},
    receive_ring::ReceiveRing,
    send_ring::SendRing,
    srq::{Srq, SrqSetup},
    srq_ring::{SrqLayout, SrqRing},
};
