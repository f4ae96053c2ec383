// SPDX-License-Identifier: GPL-2.0

//! A shared receive queue on the card.

use super::srq_ring::SrqLayout;
use crate::{
    device::{
        commands::{Commands, Undo},
        events::{EventHandler, Route},
        hca::Hca,
        resources::{Number, ObjectKind, QueueSite},
    },
    hw::{
        event::SrqEventType,
        layout::Fit,
        srq::{self, SrqContext},
        wqe,
    },
};
use kernel::{prelude::*, sync::Arc};

pub(crate) struct SrqSetup {
    pub(crate) site: QueueSite,
    pub(crate) layout: SrqLayout,
    pub(crate) pd: u32,
    /// For an XRC queue, the numbers of its domain and of its CQ.
    pub(crate) xrc: Option<(u32, u32)>,
}

/// An SRQ whose ring and doorbell record are in an `M`.
pub(crate) struct Srq<M> {
    _open: Undo,
    _route: Route<dyn EventHandler<SrqEventType>>,
    memory: M,
    number: Number,
    layout: SrqLayout,
    commands: Arc<Commands>,
}

impl<M> Srq<M> {
    pub(crate) fn open(
        hca: &Hca,
        setup: &SrqSetup,
        memory: M,
        handler: Arc<dyn EventHandler<SrqEventType>>,
    ) -> Result<Self> {
        let (capabilities, layout) = (hca.capabilities(), setup.layout);
        let number = hca.alloc_number(ObjectKind::Srq)?;
        let (xrcd, cq) = match setup.xrc {
            Some(numbers) => numbers,
            None if capabilities.xrc() => (capabilities.reserved_xrcds().into(), 0),
            None => (0, 0),
        };
        let mut context = SrqContext::default();
        context
            .set_number(number.get().fit()?)
            .set_log_entries(layout.entries.trailing_zeros().fit()?)
            .set_log_stride((layout.stride / wqe::UNIT).trailing_zeros().fit()?)
            .set_pd(setup.pd.fit()?)
            .set_xrcd(xrcd.fit()?)
            .set_cq(cq.fit()?)
            .set_translation(setup.site.translation)?
            .set_doorbell_record(setup.site.doorbell_record);

        let commands = &hca.commands;
        Ok(Self {
            _route: hca.routers.asynchronous.add_srq(number.index(), handler)?,
            _open: commands.execute_guarded(srq::open(&context), srq::close(number.get()))?,
            memory,
            number,
            layout,
            commands: commands.clone(),
        })
    }

    pub(crate) fn number(&self) -> u32 {
        self.number.get()
    }

    #[inline]
    pub(crate) fn memory(&self) -> &M {
        &self.memory
    }

    pub(crate) fn layout(&self) -> SrqLayout {
        self.layout
    }

    /// Asks for one event when fewer than `limit` descriptors are left.
    pub(crate) fn arm(&self, limit: u32) -> Result {
        if limit >= self.layout.entries {
            return Err(EINVAL);
        }
        Ok(self.commands.execute(srq::arm(self.number(), limit))?)
    }

    pub(crate) fn query(&self) -> Result<SrqContext> {
        Ok(self.commands.execute(srq::query(self.number()))?)
    }
}
