// SPDX-License-Identifier: GPL-2.0

//! What an event calls for that takes commands, and so cannot be done in its interrupt.

use crate::{
    device::{hca::Hca, multicast::Multicast, port::Ports},
    hw::multicast::{self, FirmwareRequest, Group},
    kernel_ext::{
        print::dev_warn_ratelimited,
        work::{Handle, Job, Worker},
    },
};
use kernel::{
    prelude::*,
    static_lock_class,
    sync::{
        atomic::{Atomic, Full, Relaxed},
        Arc,
    },
};

pub(in crate::device) struct Chores {
    firmware_requests: Atomic<u32>,
    lanes_are_stale: Atomic<bool>,
    multicast: Arc<Multicast>,
    ports: Arc<Ports>,
    hca: Arc<Hca>,
}

impl Chores {
    pub(in crate::device) fn start(
        hca: &Arc<Hca>,
        ports: &Arc<Ports>,
        multicast: &Arc<Multicast>,
    ) -> Result<Worker<Self>> {
        let chores = Self {
            firmware_requests: Atomic::new(0),
            lanes_are_stale: Atomic::new(false),
            multicast: multicast.clone(),
            ports: ports.clone(),
            hca: hca.clone(),
        };
        Worker::new(Ok(chores), c"rust_hca_chores", static_lock_class!())
    }

    pub(super) fn serve_firmware(this: &Handle<Self>) {
        this.firmware_requests.add(1, Relaxed);
        this.schedule(0);
    }

    /// The subnet manager may have set up a port. Does nothing if the driver would have heard.
    pub(super) fn reread_lanes(this: &Handle<Self>) {
        if this.hca.secure_host && !this.hca.capabilities.sl_to_vl_events() {
            this.lanes_are_stale.store(true, Relaxed);
            this.schedule(0);
        }
    }

    /// Firmware joins multicast groups, for a management controller, through the driver's table.
    fn serve_one_request(&self) -> Result {
        let channel = &self.hca.channel;
        let request = channel.execute_boxed(multicast::fetch_request())?;
        let result = match request.operation() {
            FirmwareRequest::CHANGE_GROUP => {
                self.change_group(&*KBox::new(Group::from_bytes(request.group()), GFP_KERNEL)?)
            }
            _ => Err(EINVAL),
        };
        let errno = result.map_or_else(|error| error.to_errno().unsigned_abs() as u16, |()| 0);
        channel.execute(multicast::answer_request(request.token(), errno))?;
        result
    }

    fn change_group(&self, group: &Group) -> Result {
        if group.protocol() != multicast::INFINIBAND {
            return Err(EOPNOTSUPP);
        }
        group.members().try_for_each(|qp| {
            if group.detach() {
                self.multicast.detach(&group.gid(), qp)
            } else {
                self.multicast.attach(&group.gid(), qp, false)
            }
        })
    }
}

impl Job for Chores {
    fn run(this: &Handle<Self>) {
        let function = this.hca.channel.function();
        for _ in 0..this.firmware_requests.xchg(0, Full) {
            if let Err(error) = this.serve_one_request() {
                dev_warn_ratelimited!(
                    function,
                    "cannot serve a request of the firmware: {:?}\n",
                    error
                );
            }
        }
        if this.lanes_are_stale.xchg(false, Full) {
            // A failure is logged by the channel, and leaves the table as it was.
            let _ = this.ports.iter().try_for_each(|port| port.read_lanes());
        }
    }
}
