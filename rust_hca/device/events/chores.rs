// SPDX-License-Identifier: GPL-2.0

//! Serves firmware's requests. That takes commands, so it cannot be done in the interrupt.

use crate::{
    device::{commands::Commands, port::Multicast},
    hw::multicast::{self, FirmwareRequest, GroupEntry},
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
    requests: Atomic<u32>,
    multicast: Arc<Multicast>,
    commands: Arc<Commands>,
}

impl Chores {
    pub(in crate::device) fn start(
        commands: &Arc<Commands>,
        multicast: &Arc<Multicast>,
    ) -> Result<Worker<Self>> {
        let chores = Self {
            requests: Atomic::new(0),
            multicast: multicast.clone(),
            commands: commands.clone(),
        };
        Worker::new(Ok(chores), c"rust_hca_chores", static_lock_class!())
    }

    pub(super) fn serve_firmware(this: &Handle<Self>) {
        this.requests.add(1, Relaxed);
        this.schedule(0);
    }

    /// Firmware joins multicast groups, for a management controller, through the driver's table.
    fn serve_one_request(&self) -> Result {
        let commands = &self.commands;
        let request = commands.execute_boxed(multicast::fetch_request())?;
        let result = match request.operation() {
            FirmwareRequest::CHANGE_GROUP => GroupEntry::boxed().and_then(|mut group| {
                let bytes = request.group();
                group.as_bytes_mut()[..bytes.len()].copy_from_slice(&bytes);
                self.multicast.change_for_firmware(&group)
            }),
            _ => Err(EINVAL),
        };
        let errno = result.map_or_else(|error| error.to_errno().unsigned_abs() as u16, |()| 0);
        commands.execute(multicast::answer_request(errno))?;
        result
    }
}

impl Job for Chores {
    fn run(this: &Handle<Self>) {
        for _ in 0..this.requests.xchg(0, Full) {
            if let Err(error) = this.serve_one_request() {
                dev_warn_ratelimited!(
                    this.commands.chip().pci(),
                    "cannot serve a request of the firmware: {:?}\n",
                    error
                );
            }
        }
    }
}
