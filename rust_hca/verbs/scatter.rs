// SPDX-License-Identifier: GPL-2.0

//! A kernel request's scatter and gather lists, in the card's terms.

use crate::{
    hw::wqe::{Data, Descriptor},
    kernel_ext::rdma::request::Sge,
};
use kernel::prelude::*;

#[inline]
pub(super) fn scatter_list(pieces: &[Sge]) -> impl ExactSizeIterator<Item = Data> + '_ {
    pieces.iter().map(|piece| {
        *Data::default()
            .set_length(piece.length)
            .set_key(piece.lkey)
            .set_address(piece.addr)
    })
}

#[inline]
pub(super) fn push_gather_list(descriptor: &mut Descriptor<'_>, pieces: &[Sge]) -> Result {
    pieces
        .iter()
        .try_for_each(|piece| descriptor.push_gather(piece.addr, piece.length, piece.lkey))
}
