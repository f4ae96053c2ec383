// SPDX-License-Identifier: GPL-2.0

//! Gives each flow that RFS asks for a rule. The stack asks where nothing may sleep.

use super::Destinations;
use crate::{
    device::Rule,
    ethernet::interface::Netdev,
    hw::rule::priority,
    kernel_ext::{
        net::{Device, FlowRequest},
        work::{Handle, Job, Worker},
    },
};
use kernel::{
    prelude::*,
    rbtree::RBTree,
    static_lock_class,
    sync::{new_mutex, new_spinlock_irq, Mutex, SpinLockIrq},
};

/// A flow beyond so many that wait is left to RSS.
const MAX_WAITING: usize = 128;
/// Each takes a command, for which the interface's settings wait.
const MAX_FORGOTTEN_AT_ONCE: usize = 256;

struct Flow {
    request: FlowRequest,
    /// Without one the frames come by RSS, and the stack passes them on.
    rule: Option<Rule>,
}

impl Flow {
    fn steer(&mut self, destinations: Option<&Destinations>) {
        // The card takes no second rule for the same flow.
        self.rule = None;
        self.rule = destinations.and_then(|to| {
            let mut head = to.head(priority::RFS, to.qp_of(self.request.queue.into()).ok()?);
            head.set_exclusive(true).set_newest_first(true);
            to.add_rule(&head, &self.request.matching).ok()
        });
    }
}

#[derive(Default)]
struct Table {
    flows: RBTree<u16, Flow>,
    /// `None` while the interface has no queues.
    destinations: Option<Destinations>,
}

#[pin_data]
pub(in crate::ethernet) struct Accelerator {
    #[pin]
    waiting: SpinLockIrq<KVec<FlowRequest>>,
    #[pin]
    table: Mutex<Table>,
}

impl Accelerator {
    pub(in crate::ethernet) fn start() -> Result<Worker<Self>> {
        let accelerator = try_pin_init!(Self {
            waiting <- new_spinlock_irq!(KVec::with_capacity(MAX_WAITING, GFP_KERNEL)?, "Accelerator::waiting"),
            table <- new_mutex!(Table::default(), "Accelerator::table"),
        });
        Worker::new(accelerator, c"rust_hca_flows", static_lock_class!())
    }

    /// Never sleeps.
    pub(in crate::ethernet) fn ask(this: &Handle<Self>, request: FlowRequest) -> Result {
        this.waiting
            .lock()
            .push_within_capacity(request)
            .map_err(|_| EBUSY)?;
        this.schedule(0);
        Ok(())
    }

    pub(super) fn move_to(&self, destinations: Option<Destinations>) {
        let table = &mut *self.table.lock();
        table
            .flows
            .values_mut()
            .for_each(|flow| flow.steer(destinations.as_ref()));
        table.destinations = destinations;
    }

    pub(in crate::ethernet) fn forget_idle(&self, device: &Device<Netdev>) {
        let (mut table, mut allowance) = (self.table.lock(), MAX_FORGOTTEN_AT_ONCE);
        let mut next = table.flows.cursor_front_mut();
        while let Some(cursor) = next.filter(|_| allowance > 0) {
            next = match device.may_forget(&cursor.current().1.request) {
                true => {
                    allowance -= 1;
                    cursor.remove_current().0
                }
                false => cursor.move_next(),
            };
        }
    }

    fn next_request(&self) -> Option<FlowRequest> {
        self.waiting.lock().remove(0).ok()
    }
}

impl Job for Accelerator {
    fn run(this: &Handle<Self>) {
        while let Some(request) = this.next_request() {
            let Table {
                flows,
                destinations,
            } = &mut *this.table.lock();
            flows.remove(&request.id);
            let mut flow = Flow {
                request,
                rule: None,
            };
            flow.steer(destinations.as_ref());
            // Without memory the flow is left to RSS.
            let _ = flows.try_create_and_insert(request.id, flow, GFP_KERNEL);
        }
    }
}
