// SPDX-License-Identifier: GPL-2.0

//! User contexts: a UAR each, and the pages that hold a program's doorbell records.

use super::{abi, memory::RecordPages, provider::IbDevice};
use crate::{
    device::{ClockPage, QpRange, Uar},
    kernel_ext::rdma::{
        context::{ContextOps, MmapRequest},
        udata::UData,
    },
};
use kernel::{
    prelude::*,
    sync::{new_mutex, Arc, Mutex},
};

pub(super) struct Context {
    pub(super) uar: Uar,
    pub(super) record_pages: Arc<RecordPages>,
    /// The numbers that were last set aside for its work queues.
    pub(super) wq_numbers: Pin<KBox<Mutex<Option<Arc<QpRange>>>>>,
    clock_page: Option<ClockPage>,
}

impl ContextOps for IbDevice {
    type Context = Context;

    fn open_context(&self, udata: &UData<'_>) -> Result<Context> {
        let context = Context {
            uar: self.hca.alloc_uar()?,
            record_pages: RecordPages::new(&self.hca)?,
            wq_numbers: KBox::pin_init(new_mutex!(None, "Context::wq_numbers"), GFP_KERNEL)?,
            clock_page: self.hca.clock().page(),
        };

        let limits = self.hca.limits();
        let (size, count) = self.hca.blueflame().map_or((0, 0), |blueflame| {
            (blueflame.register_size, blueflame.registers_per_page)
        });
        let common = abi::ContextResponse {
            qp_table_size: limits.qp_table_size,
            blueflame_register_size: size.try_into()?,
            blueflame_registers_per_page: count.try_into()?,
        };
        if abi::has_large_entries(limits) {
            udata.respond(&abi::ContextResponseV4 {
                capabilities: abi::ContextResponseV4::LARGE_ENTRIES,
                common,
                cqe_size: limits.cqe_size,
            })?;
        } else {
            udata.respond(&common)?;
        }
        Ok(context)
    }

    fn mmap<'a>(&'a self, context: &'a Context, request: MmapRequest<'a>) -> Result {
        match request.page_offset() {
            abi::page::DOORBELL => request.map(context.uar.doorbell_page()),
            abi::page::BLUEFLAME => request.map(context.uar.blueflame_page().ok_or(EINVAL)?),
            abi::page::CLOCK => {
                let page = context.clock_page.as_ref().ok_or(EOPNOTSUPP)?;
                // Every context shares this page, and it has other registers in it.
                request.read_only()?.map(page.range())
            }
            _ => Err(EINVAL),
        }
    }
}
