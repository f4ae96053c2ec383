// SPDX-License-Identifier: GPL-2.0

//! What the card understands: registers, commands, contexts and queue entries. No I/O.

#![forbid(unsafe_code)]

pub(crate) mod address;
pub(crate) mod capabilities;
pub(crate) mod command;
pub(crate) mod cq;
pub(crate) mod entry_format;
pub(crate) mod ethernet;
pub(crate) mod event;
pub(crate) mod firmware;
pub(crate) mod hca;
pub(crate) mod layout;
pub(crate) mod link_table;
pub(crate) mod mad;
pub(crate) mod mpt;
pub(crate) mod multicast;
pub(crate) mod packet;
pub(crate) mod port;
pub(crate) mod qp;
pub(crate) mod registers;
pub(crate) mod rule;
pub(crate) mod srq;
pub(crate) mod translation;
pub(crate) mod wqe;
