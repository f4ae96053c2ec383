// SPDX-License-Identifier: MIT OR Apache-2.0

//! The data path. A whole message moves at once: the requester turns a descriptor into a
//! [`Packet`], the fabric carries it to a responder, and a [`Response`] comes straight back.

mod addressing;
mod completion;
mod counters;
mod datagram;
mod descriptor;
mod in_flight;
mod migration;
mod offload;
mod packet;
mod prefetch;
mod requester;
mod responder;

pub use completion::FlushPoll;
pub use counters::Counters;
pub use descriptor::descriptor_size;
pub use packet::{Packet, Response, Route, PERMISSIVE_LID};
pub use prefetch::REACH as PREFETCH_REACH;
pub use requester::{Requester, Step};
