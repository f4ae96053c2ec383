// SPDX-License-Identifier: GPL-2.0

//! Protection domains and XRC domains. To the card, each is only a number.

use super::{abi, cq::Cq, Hca};
use crate::{
    device::{Kind, Number},
    kernel_ext::rdma::{
        domain::{PdOps, XrcdOps},
        udata::UData,
    },
};
use kernel::prelude::*;

impl PdOps for Hca {
    type Pd = Number;

    fn alloc_pd(&self, udata: Option<&UData<'_>>) -> Result<Number> {
        let number = self.card.alloc_number(Kind::Pd)?;
        if let Some(udata) = udata {
            udata.respond(&abi::NumberResponse::new(number.get()))?;
        }
        Ok(number)
    }
}

/// An XRC domain. Its target QPs use no PD or CQ, but their contexts must name valid ones.
pub(super) struct Xrcd {
    pub(super) cq: Cq,
    pub(super) pd: Number,
    pub(super) number: Number,
}

impl XrcdOps for Hca {
    type Xrcd = Xrcd;

    fn alloc_xrcd(&self) -> Result<Xrcd> {
        Ok(Xrcd {
            number: self.card.alloc_number(Kind::Xrcd)?,
            pd: self.card.alloc_number(Kind::Pd)?,
            cq: Cq::placeholder(self)?,
        })
    }
}
