// SPDX-License-Identifier: GPL-2.0

//! An interface's queues. Each is a QP with a CQ of its own, and one more QP spreads what comes.

mod parts;
mod receive;
mod report;
mod send;
mod spreader;
mod xdp_send;

pub(super) use self::{
    parts::{Alarm, Domain, Site},
    receive::ReceiveQueue,
    send::{SendQueue, MAX_TSO_HEADERS, MIN_SEND_ENTRIES},
    spreader::Spreader,
};
