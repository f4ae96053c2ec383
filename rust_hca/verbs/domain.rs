// SPDX-License-Identifier: GPL-2.0

//! Protection domains and XRC domains. To the card, each is only a number.

use super::{abi, cq::IbCq, provider::IbDevice};
use crate::{
    device::Number,
    kernel_ext::rdma::{
        domain::{PdOps, XrcdOps},
        udata::UData,
    },
};
use kernel::prelude::*;

impl PdOps for IbDevice {
    type Pd = Number;

    fn alloc_pd(&self, udata: Option<&UData<'_>>) -> Result<Number> {
        let number = self.hca.alloc_pd()?;
        if let Some(udata) = udata {
            udata.respond(&abi::NumberResponse::new(number.get()))?;
        }
        Ok(number)
    }
}

/// An XRC domain. Its target QPs use no PD or CQ, but their contexts must name valid ones.
pub(super) struct Xrcd {
    pub(super) cq: IbCq,
    pub(super) pd: Number,
    pub(super) number: Number,
}

impl XrcdOps for IbDevice {
    type Xrcd = Xrcd;

    fn alloc_xrcd(&self) -> Result<Xrcd> {
        Ok(Xrcd {
            number: self.hca.alloc_xrcd()?,
            pd: self.hca.alloc_pd()?,
            cq: self.placeholder_cq()?,
        })
    }
}
